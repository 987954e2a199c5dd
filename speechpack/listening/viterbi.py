"""The best path through a CTC model's frames that spells some lines of text.

States alternate: the even ones are blanks, and the odd ones are the tokens of the text. The blank before each line,
and the last one, are *gaps*. A gap may hear other speech at a price, and may jump over lines that were not read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.listening.emissions import Emissions
from speechpack.listening.spelling import Word

BAND_FRAMES = 500
"""A band should have no more, since its table is held in memory."""
_ANY_LETTER = 3.0  # nats, for each frame in which a gap or an unsure word hears something else
# An unsure word gains little from its own letters, and pays for its length, so that it does not reach for other speech.
_UNSURE_LETTER, _UNSURE_FRAME = 1.5, 0.2


@dataclass
class States:
    """Each array has a value for each state."""

    tokens: Array
    words: Array
    """The number of its word, counted through all lines. A blank before a word has that word's."""
    is_sure: Array
    """False for the tokens of an unsure word, and the blanks beside them."""
    is_gap: Array
    may_skip: bool = True
    """Without it, gaps are plain blanks, so every line is said and nothing else."""

    @classmethod
    def of(cls, lines: Sequence[Sequence[Word]], blank: int) -> "States":
        words = [word for line in lines for word in line]
        sizes = [len(word.tokens) for word in words]
        tokens = np.full(2 * sum(sizes) + 1, blank, np.int32)
        tokens[1::2] = [token for word in words for token in word.tokens]
        numbers = np.repeat(np.arange(len(words) + 1), [2 * size for size in sizes] + [1])
        is_gap = np.zeros(len(tokens), bool)
        is_gap[np.cumsum([0, *(2 * sum(len(word.tokens) for word in line) for line in lines)])] = True
        is_sure = np.array([*(word.is_sure for word in words), True])[numbers]
        is_sure[2::2] &= is_sure[1::2]
        return cls(tokens, numbers, is_sure, is_gap)


class Band(NamedTuple):
    """The states that the path may take in some frames. They begin and end with a gap, and never move back."""

    first_frame: int
    stop_frame: int
    first_state: int
    stop_state: int


def best_path(emissions: Emissions, states: States, bands: Sequence[Band]) -> tuple[Array, Array]:
    """The state of each frame, and the cost of its token in nats.

    Only the costs at the start of each band are kept, and its table is filled again on the way back. So memory does
    not grow with the product of frames and states.
    """
    entries, last, offset = [], np.zeros(1), 0
    for band in bands:
        entry = np.full(band.stop_state - band.first_state, np.inf)
        carried = last[band.first_state - offset :]
        entry[: len(carried)] = carried
        entries.append(entry)
        last, offset = _Table(emissions, states, band, entry).totals[-1, 2:].copy(), band.first_state
    path, costs = np.zeros(len(emissions.frames), np.int32), np.zeros(len(emissions.frames), np.float32)
    is_gap = states.is_gap[offset : offset + len(last)].copy()
    is_gap[:-1] &= states.may_skip
    may_end = is_gap | np.append(is_gap[1:], False)
    state = offset + int(np.where(may_end, last, np.inf).argmin())
    for band, entry in zip(reversed(bands), reversed(entries), strict=True):
        table = _Table(emissions, states, band, entry)
        own, state = table.trace(state - band.first_state)
        path[band.first_frame : band.stop_frame] = own + band.first_state
        costs[band.first_frame : band.stop_frame] = table.costs[np.arange(len(own)), own]
        state += band.first_state
    return path, costs


def forced_path(
    emissions: Emissions, first: int, stop: int, words: Sequence[Word]
) -> tuple[States, Array, Array] | None:
    """The states, the path and its costs in frames that must say just these words. None if they are too few."""
    part = replace(emissions, frames=emissions.frames[first:stop])
    states = replace(States.of([words], emissions.blank), may_skip=False)
    count = len(part.frames)
    if count < len(states.tokens) // 2 + np.count_nonzero(states.tokens[3::2] == states.tokens[1:-2:2]):
        return None
    bands = [Band(start, end, 0, len(states.tokens)) for start, end in spans(count, BAND_FRAMES)]
    return states, *best_path(part, states, bands)


class _Table:
    """``totals[n, 2 + s]`` is the least cost of being in a band's state ``s`` after ``n`` of its frames."""

    def __init__(self, emissions: Emissions, states: States, band: Band, entry: Array) -> None:
        own = slice(band.first_state, band.stop_state)
        tokens, self._is_gap = states.tokens[own], states.is_gap[own] & states.may_skip
        is_sure = states.is_sure[own] | self._is_gap
        self.costs = emissions.costs(band.first_frame, band.stop_frame, tokens)
        of_anything = np.minimum(self.costs[:, :1], _ANY_LETTER)
        prices = np.where(self._is_gap, of_anything, self.costs).astype(np.float64)
        prices[:, ~is_sure] = np.minimum(self.costs[:, ~is_sure] + _UNSURE_LETTER, of_anything) + _UNSURE_FRAME
        self._skips = np.full(len(tokens), np.inf)  # a blank may be left out between tokens that differ
        self._skips[3::2] = np.where(tokens[3::2] != tokens[1:-2:2], 0, np.inf)
        self._gaps = gaps = np.flatnonzero(self._is_gap)
        self.totals = totals = np.full((len(prices) + 1, len(tokens) + 2), np.inf)
        totals[0, 2:] = entry
        totals[0, 2 + gaps] = np.minimum.accumulate(entry[gaps])
        for before, row, price in zip(totals, totals[1:, 2:], prices, strict=False):
            np.add(before[:-2], self._skips, out=row)
            np.minimum(row, before[1:-1], out=row)
            np.minimum(row, before[2:], out=row)
            row += price
            row[gaps] = np.minimum.accumulate(row[gaps])

    def trace(self, state: int) -> tuple[Array, int]:
        """The states of the frames, given the last one, and the state before the first."""
        path = np.zeros(len(self.costs), np.int32)
        for frame in reversed(range(len(path))):
            path[frame] = state = self._before_jumps(frame + 1, state)
            skipped, moved, stayed = self.totals[frame, state : state + 3].tolist()
            if min(moved, skipped + self._skips[state]) < stayed:
                state -= 1 if moved <= skipped + self._skips[state] else 2
        return path, self._before_jumps(0, state)

    def _before_jumps(self, row: int, state: int) -> int:
        if not self._is_gap[state]:
            return state
        return int(self._gaps[np.argmax(self.totals[row, 2 + self._gaps] <= self.totals[row, 2 + state])])
