"""Where a cut lies in another version of its recording, whose times an edit may have shifted."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from speechpack.bundle.clips import KnownClip, Source

CODEC_PADDING_S = 0.06


def is_cut(clip: KnownClip) -> bool:
    return bool(clip.source and (clip.source.start or clip.source.end is not None))


def is_as_long(one: KnownClip, other: KnownClip) -> bool:
    return abs(one.seconds - other.seconds) <= CODEC_PADDING_S


class _Landmark(NamedTuple):
    start: float
    end: float
    there: Source

    @property
    def shift(self) -> float:
        return self.there.start - self.start

    def agrees_with(self, other: "_Landmark") -> bool:
        return self.there.digest == other.there.digest and abs(self.shift - other.shift) <= CODEC_PADDING_S

    def moved(self, start: float, end: float) -> Source:
        return replace(self.there, start=round(start + self.shift, 6), end=round(end + self.shift, 6))


class Shifts:
    """It goes by landmarks: the cuts that are known in both versions, each as a pair from this one to the other.

    An edit may lie anywhere between two landmarks, so the shifts of both apply there.
    """

    def __init__(self, pairs: Iterable[tuple[KnownClip, KnownClip]]) -> None:
        landmarks = defaultdict[str, list[_Landmark]](list)
        for here, there in pairs:
            is_same_cut = is_cut(here) and is_cut(there) and is_as_long(here, there)
            if is_same_cut and here.source and there.source and here.source.digest != there.source.digest:
                start = here.source.start
                landmarks[here.source.digest].append(_Landmark(start, start + here.seconds, there.source))
        self._reaches = {digest: list(_reaches(_without_strays(own))) for digest, own in landmarks.items()}

    def _within(self, clip: KnownClip) -> Iterator[tuple[_Landmark, float, float]]:
        """Each landmark whose shift applies to some of a clip, with the start and end of that stretch."""
        if clip.source and is_cut(clip):
            reaches = self._reaches.get(clip.source.digest, [])
            start, end = clip.source.start, clip.source.start + clip.seconds
            first = bisect_right(reaches, start + CODEC_PADDING_S, key=lambda own: own[2])
            last = bisect_left(reaches, end - CODEC_PADDING_S, key=lambda own: own[1])
            yield from ((own, max(start, low), min(end, high)) for own, low, high in reaches[first:last])

    def stretches_of(self, clip: KnownClip) -> list[Source]:
        """Those of the other version that it may hold, without their uncertain edges."""
        return [own.moved(start + CODEC_PADDING_S, end - CODEC_PADDING_S) for own, start, end in self._within(clip)]

    def place_of(self, clip: KnownClip) -> Source | None:
        """Where the whole clip lies there, if that is certain."""
        near = [own for own, _, _ in self._within(clip)]
        if not near or not clip.source or not all(map(near[0].agrees_with, near)):
            return None
        return near[0].moved(clip.source.start, clip.source.start + clip.seconds)


def _without_strays(landmarks: list[_Landmark]) -> list[_Landmark]:
    """In order, and without one that lies between two which agree only with each other, as a jingle's copy may."""
    ordered = sorted(landmarks, key=lambda own: own.start)
    triples = zip(ordered, ordered[1:], ordered[2:], strict=False)
    strays = {own for before, own, after in triples if before.agrees_with(after) and not before.agrees_with(own)}
    return [own for own in ordered if own not in strays]


def _reaches(landmarks: list[_Landmark]) -> Iterator[tuple[_Landmark, float, float]]:
    """Each landmark, with the stretch from the end of those before it to the start of the next."""
    ends = [-math.inf, *accumulate((own.end for own in landmarks), max)]
    starts = [*(own.start for own in landmarks), math.inf]
    for number, own in enumerate(landmarks):
        yield own, min(own.start, ends[number]), max(ends[number + 1], starts[number + 1])
