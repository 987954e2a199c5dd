"""Where to cut a row of pieces of speech, so that every segment has an allowed length, and what comes of it.

Times are in ms.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from speechpack.core.arrays import Array

_COST_OF_SILENCE = 0.002  # for each ms that a short segment is padded by
_COST_OF_LOSS = 1000


class Lengths(NamedTuple):
    least: int
    most: int


@dataclass
class Pieces:
    """Each array has a value for each piece. A segment is a run of pieces."""

    starts: Array
    ends: Array
    """With the usual silence around the speech."""
    earliest: Array
    latest: Array
    """How far a segment that is too short may reach."""
    cut_costs: Array
    """The cost of a cut after the piece. It is negative where a cut is wanted."""


class Cut(NamedTuple):
    """The pieces from ``first`` to ``last``, both included."""

    first: int
    last: int
    start: int
    end: int


def choose_cuts(pieces: Pieces, lengths: Lengths) -> list[Cut]:
    """The cheapest segments that hold all pieces. A length that is not allowed is the last resort."""
    count = len(pieces.starts)
    totals, firsts = np.zeros(count + 1), np.zeros(count, int)
    reach = np.minimum(np.searchsorted(pieces.starts, pieces.ends - lengths.most), np.arange(count))
    for last in range(count):
        own = slice(reach[last], last + 1)
        lacking = np.maximum(lengths.least - (pieces.ends[last] - pieces.starts[own]), 0)
        is_lost = pieces.latest[last] - pieces.earliest[own] < lengths.least
        costs = totals[own] + _COST_OF_SILENCE * lacking + _COST_OF_LOSS * is_lost
        firsts[last] = own.start + costs.argmin()
        totals[last + 1] = costs.min() + pieces.cut_costs[last]
    cuts, last = [], count - 1
    while last >= 0:
        cuts.append(_padded(pieces, int(firsts[last]), last, lengths.least))
        last = cuts[-1].first - 1
    return cuts[::-1]


def _padded(pieces: Pieces, first: int, last: int, least: int) -> Cut:
    start, end = int(pieces.starts[first]), int(pieces.ends[last])
    if end - start < least:
        earliest, latest = int(pieces.earliest[first]), int(pieces.latest[last])
        start = max(earliest, min((start + end - least) // 2, latest - least))
        end = min(latest, start + least)
    return Cut(first, last, start, end)


class Span(Struct, array_like=True):
    start: int
    end: int
    text: str | None = None
    score: float | None = None


class Rejected(Struct):
    """Words of a script that were placed in the recording, and then left out."""

    line: int
    """Their line's position in the script."""
    span: Span
    heard: str
    reason: str


class Segmentation(Struct):
    """What became of one source, by any method."""

    duration: int
    segments: list[Span] = []
    left_out: list[tuple[Span, str]] = []
    """Speech that was found at pauses and is in no segment, with the reason."""
    warnings: list[tuple[str, str]] = []
    placed: list[int] = []
    """The positions of the script's lines that are in ``segments`` or ``rejected``."""
    rejected: list[Rejected] = []
    unscripted: list[Span] = []
