"""Finds roughly where a script lies in what was heard, so that alignment takes time in proportion to their length."""

import math
from bisect import bisect_left
from typing import NamedTuple, TypeAlias

import numpy as np

from speechpack.core.arrays import Array

_RUN_BITS = 57  # a run of 12 English letters
_MAX_PLACES = 50  # a run that the script has more often says little about the place

_Link: TypeAlias = "tuple[int, int, _Link] | None"


class Anchors(NamedTuple):
    """Runs of letters that were heard as the script has them. Both arrays rise."""

    heard: Array
    written: Array


class ScriptIndex:
    """Where each run of a few letters is in a script."""

    def __init__(self, letters: Array) -> None:
        self._run = max(3, round(_RUN_BITS / math.log2(max(len(np.unique(letters)), 27))))
        self._run = min(self._run, max(1, len(letters) // 2))
        hashes = self._hashes(letters)
        self._places = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._places]

    def _hashes(self, letters: Array) -> Array:
        count = max(0, len(letters) - self._run + 1)
        hashes = np.zeros(count, np.uint64)
        for offset in range(self._run):
            hashes = hashes * np.uint64(1_000_003) + letters[offset : offset + count].astype(np.uint64)
        return hashes

    def anchors(self, heard: Array) -> Anchors:
        """The longest chain of matching runs that moves forward in both texts, with one anchor for two runs' length."""
        hashes = self._hashes(heard)
        firsts, stops = np.searchsorted(self._sorted, hashes), np.searchsorted(self._sorted, hashes, "right")
        ends: list[int] = []  # for each length of chain, the earliest place in the script at which one ends
        links: list[_Link] = [None]
        for position in np.flatnonzero((firsts < stops) & (stops - firsts <= _MAX_PLACES)).tolist():
            for place in self._places[firsts[position] : stops[position]][::-1].tolist():
                length = bisect_left(ends, place)
                if length == len(ends) or place < ends[length]:
                    ends[length : length + 1] = [place]
                    links[length + 1 : length + 2] = [(position, place, links[length])]
        kept: list[tuple[int, int]] = []
        link = links[-1]
        while link:
            position, place, link = link
            if not kept or kept[-1][0] - position >= 2 * self._run or kept[-1][1] - place >= 2 * self._run:
                kept.append((position, place))
        return Anchors(*np.array(kept[::-1], np.int64).reshape(-1, 2).T)
