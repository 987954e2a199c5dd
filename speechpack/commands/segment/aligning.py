"""Finds the frames of each word of a script that was read in a recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from speechpack.commands.segment.script import Script
from speechpack.core.arrays import Array
from speechpack.listening.emissions import Emissions
from speechpack.listening.viterbi import BAND_FRAMES, Band, States, best_path

_REACH_LETTERS = 400  # a line that is further from every anchor was not read
_BAND_ANCHORS = 2
_RUN_ON_MS = 200  # letters that are closer are in one breath
_UNSURE_RUN_ON_MS = 300


@dataclass
class Alignment:
    """The words that were placed, in order. The first five arrays have a value for each."""

    lines: Array
    """Its line's position in the script."""
    words: Array
    """Its position in that line."""
    firsts: Array
    stops: Array
    """Its frames. At the edge of a line, they include any other speech that runs into it."""
    is_sure: Array
    """Whether it is said as it is spelled: because words like it always are, or because it was heard so."""
    costs: Array
    """For each frame, by how many nats the script is less likely than what was heard. It is 0 in unsure words."""
    is_blank: Array
    """For each frame, whether the script has no letter there."""


def align(emissions: Emissions, script: Script) -> Alignment | None:
    """None if no part of the script was heard."""
    anchors = script.index.anchors(emissions.letters(0, len(emissions.frames)))
    if not len(anchors.heard):
        return None
    starts, stops = script.line_starts[:-1], script.line_starts[1:]
    before, after = np.searchsorted(anchors.written, [starts - _REACH_LETTERS, stops + _REACH_LETTERS])
    near = np.flatnonzero(before < after)
    lines = [script.lines[position].words for position in near]
    states = States.of(lines, emissions.blank)
    anchor_lines = np.searchsorted(starts[near], anchors.written, "right") - 1
    bands = _bands(emissions.letter_frames[anchors.heard], anchor_lines, len(emissions.frames), states)
    path, costs = best_path(emissions, states, list(bands))

    in_words = np.flatnonzero(path % 2)
    placed, first_indices = np.unique(states.words[path[in_words]], return_index=True)
    word_starts = np.cumsum([0, *map(len, lines)])
    own_lines = np.searchsorted(word_starts, placed, "right") - 1
    alignment = Alignment(
        near[own_lines],
        placed - word_starts[own_lines],
        in_words[first_indices],
        in_words[np.append(first_indices[1:], len(in_words))[: len(placed)] - 1] + 1,
        states.is_sure[path[in_words[first_indices]]],
        costs,
        path % 2 == 0,
    )
    _take_in_adjoining_speech(alignment, emissions)
    for word in np.flatnonzero(~alignment.is_sure):
        spelled = lines[own_lines[word]][alignment.words[word]].tokens
        alignment.is_sure[word] = tuple(emissions.letters(alignment.firsts[word], alignment.stops[word])) == spelled
    return alignment


def _bands(anchor_frames: Array, anchor_lines: Array, frame_count: int, states: States) -> Iterator[Band]:
    """Between two anchors, the path keeps to the lines of the few anchors around them."""
    gaps = np.flatnonzero(states.is_gap).tolist()
    margin = _BAND_ANCHORS + 1
    lines = [0] * margin + anchor_lines.tolist() + [len(gaps) - 2] * margin
    for number, (first, stop) in enumerate(pairwise([0, *anchor_frames.tolist(), frame_count])):
        own = gaps[lines[number]], gaps[lines[number + 2 * margin - 1] + 1] + 1
        yield from (Band(start, min(start + BAND_FRAMES, stop), *own) for start in range(first, stop, BAND_FRAMES))


def _take_in_adjoining_speech(alignment: Alignment, emissions: Emissions) -> None:
    """An unsure word takes the letters beside it as its own. At the edge of a line, they count against other words."""
    is_edge = np.diff(alignment.lines, prepend=-1, append=-1) != 0
    is_heard, firsts, stops = emissions.best != emissions.blank, alignment.firsts, alignment.stops

    def widen(word: int, run_on_ms: int, *, backward: bool, forward: bool) -> None:
        low, high = stops[word - 1] if word else 0, firsts[word + 1] if word + 1 < len(firsts) else len(is_heard)
        reach = run_on_ms // emissions.frame_ms
        firsts[word] -= _adjoining(is_heard[low : firsts[word]][::-1], reach) if backward else 0
        stops[word] += _adjoining(is_heard[stops[word] : high], reach) if forward else 0

    for word in np.flatnonzero(~alignment.is_sure).tolist():
        alignment.costs[firsts[word] : stops[word]] = 0
        if len(own := firsts[word] + np.flatnonzero(is_heard[firsts[word] : stops[word]])):
            firsts[word], stops[word] = own[0], own[-1] + 1
        widen(word, _UNSURE_RUN_ON_MS, backward=True, forward=True)
        alignment.costs[firsts[word] : stops[word]] = 0
    for word in np.flatnonzero(alignment.is_sure & (is_edge[:-1] | is_edge[1:])).tolist():
        widen(word, _RUN_ON_MS, backward=is_edge[word], forward=is_edge[word + 1])


def _adjoining(is_heard: Array, reach: int) -> int:
    """How many of the first frames lie before a silence of ``reach`` frames."""
    count = 0
    while len(found := np.flatnonzero(is_heard[count : count + reach])):
        count += int(found[-1]) + 1
    return count
