"""Groups of utterances that must stay together, and their order by hash."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array


def numbered(keys: Iterable[Hashable]) -> Array:
    """For each key the position of its first occurrence. An empty key is unknown, and so like no other."""
    first: dict[Hashable, int] = {}
    return np.fromiter((first.setdefault(key, n) if key else n for n, key in enumerate(keys)), np.int64)


def hashes(keys: Iterable[str], seed: int) -> Array:
    """Numbers that depend on the seed and the key alone, on any machine."""
    digests = (hashlib.sha256(f"{seed}\0{key}".encode()).digest() for key in keys)
    return np.fromiter((int.from_bytes(digest[:8], "big") for digest in digests), np.uint64)


class Groups(NamedTuple):
    """Groups are numbered in the order of their hashes."""

    of: Array
    """Each utterance's group."""
    total: int

    def sums(self, weights: Array) -> Array:
        return np.bincount(self.of, weights, self.total)


def link(keys: Sequence[Array], ranks: Array) -> Groups:
    """Join utterances that share any of the ``numbered`` keys. A group ranks as its lowest member does."""
    lowest = np.unique(ranks, return_inverse=True)[1]
    while True:
        before = lowest
        for key in keys:
            least = np.full(len(key), len(key))
            np.minimum.at(least, key, lowest)
            lowest = least[key]
        if np.array_equal(lowest, before):
            found, groups = np.unique(lowest, return_inverse=True)
            return Groups(groups, len(found))
