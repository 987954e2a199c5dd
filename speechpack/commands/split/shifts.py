"""Where a cut lies in another version of its recording, whose times an edit may have shifted."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np
from msgspec.structs import replace

from speechpack.bundle.clips import KnownClip, Source

CODEC_PADDING_S = 0.06


def is_cut(clip: KnownClip) -> bool:
    return bool(clip.source and (clip.source.start or clip.source.end is not None))


def is_as_long(one: KnownClip, other: KnownClip) -> bool:
    return abs(one.seconds - other.seconds) <= CODEC_PADDING_S


class Shifts:
    """It goes by landmarks: the cuts that are known in both versions, each as a pair from this one to the other."""

    def __init__(self, pairs: Iterable[tuple[KnownClip, KnownClip]]) -> None:
        landmarks = defaultdict[str, list[tuple[Source, Source]]](list)
        for here, there in pairs:
            is_same_cut = is_cut(here) and is_cut(there) and is_as_long(here, there)
            if is_same_cut and here.source and there.source and here.source.digest != there.source.digest:
                landmarks[here.source.digest].append((here.source, there.source))
        self._landmarks = {digest: _agreeing(sorted(own, key=_start)) for digest, own in landmarks.items()}

    def places_of(self, clip: KnownClip) -> list[Source]:
        """Its place by its own landmark, or else by each of those beside it. Without landmarks there is none."""
        if not clip.source or not is_cut(clip):
            return []
        known, start = self._landmarks.get(clip.source.digest, []), clip.source.start
        after = bisect_left(known, start, key=_start)
        is_landmark = after < len(known) and _start(known[after]) == start
        beside = known[after if is_landmark else max(after - 1, 0) : after + 1]
        starts = ((there, round(start + there.start - here.start, 6)) for here, there in beside)
        return [replace(there, start=own, end=round(own + clip.seconds, 6)) for there, own in starts]


def _start(landmark: tuple[Source, Source]) -> float:
    return landmark[0].start


def _agreeing(landmarks: list[tuple[Source, Source]]) -> list[tuple[Source, Source]]:
    """Those with the shift of one beside them, if there are any. A jingle may be found again in another place."""
    agrees = np.abs(np.diff([there.start - here.start for here, there in landmarks])) <= CODEC_PADDING_S
    return list(compress(landmarks, np.append(agrees, False) | np.append(False, agrees))) or landmarks
