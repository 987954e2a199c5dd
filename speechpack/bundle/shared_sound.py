"""Finds the utterances that share sound: the same samples, or overlapping segments of one recording."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from speechpack.bundle.groups import numbered
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array

_ROUNDING_S = 0.0105
_MIX = -1


def shared_sound(bundle: BundleReader) -> Array:
    """For each utterance, the position of the first that it shares sound with, directly or through others."""
    pairs = [(overlap.earlier, overlap.later) for overlap in overlaps(bundle)]
    return joined_up(same_samples(bundle), pairs)


def joined_up(firsts: Array, pairs: Iterable[tuple[int, int]]) -> Array:
    """Merge the ``numbered`` groups that these pairs of positions connect.

    >>> joined_up(np.array([0, 1, 2, 1]), [(3, 2)]).tolist()
    [0, 1, 1, 1]
    """
    parents = firsts.tolist()

    def first_of(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for pair in pairs:
        first, second = sorted(map(first_of, pair))
        parents[second] = first
    return np.fromiter(map(first_of, range(len(parents))), np.int64)


def same_samples(bundle: BundleReader) -> Array:
    """The ``numbered`` digests of the samples, or in another tool's file those of the rows."""
    digests = bundle.numbers("samples_digest")
    if digests is not None and digests.any(axis=1).all():
        return numbered(map(bytes, digests))
    name = bundle.main_stream
    _, inverse, counts = np.unique(bundle.lengths[name], return_inverse=True, return_counts=True)
    stream = bundle.streams[name]

    def digest(index: int) -> bytes:
        hasher = hashlib.sha256()
        for block in bundle.blocks(name, index):
            hasher.update(block.data)
        return hasher.digest()[:16]

    could_repeat = (counts[inverse] > 1) & (stream.dense or stream.sound)
    return numbered(digest(index) if could_repeat[index] else b"" for index in range(len(bundle)))


class Overlap(NamedTuple):
    """Two segments of one recording, and the time that is in both."""

    earlier: int
    later: int
    seconds: float


def overlaps(bundle: BundleReader) -> Iterator[Overlap]:
    """Pair each segment with the earlier one that reaches furthest into it, on each channel that it hears."""
    names = ("source_digest", "segment_start", "segment_end", "channel", "source_s")
    digests, starts, ends, channels, lengths = map(bundle.numbers, names)
    if digests is None or starts is None or ends is None or channels is None or lengths is None:
        return
    ends = np.where(ends < 0, starts + lengths, ends)
    recordings = numbered(bytes(digest) if digest.any() else b"" for digest in digests)
    shared = np.flatnonzero(np.bincount(recordings)[recordings] > 1)
    order = shared[np.lexsort((-ends[shared], starts[shared], recordings[shared]))]
    for _, segments in groupby(order.tolist(), recordings.item):
        furthest: dict[int, int] = {}
        for index in segments:
            channel, start, end = channels.item(index), starts.item(index), ends.item(index)
            for its_channel, earlier in furthest.items():
                seconds = min(end, ends.item(earlier)) - start
                if seconds > _ROUNDING_S and (channel == its_channel or _MIX in (channel, its_channel)):
                    yield Overlap(earlier, index, seconds)
            furthest[channel] = max(furthest.get(channel, index), index, key=ends.item)
