"""Groups of utterances that must stay together, and their order by hash."""

import hashlib
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array


class _Unpunctuated(dict[int, int | None]):
    """A table for ``str.translate`` that keeps letters, marks and digits."""

    def __missing__(self, code: int) -> int | None:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else None
        return self[code]


_UNPUNCTUATED = _Unpunctuated()


def sentence_key(text: str) -> str:
    """
    >>> sentence_key("Don't go, Ann!") == sentence_key("dont  go ann")
    True
    """
    return unicodedata.normalize("NFKC", text).casefold().translate(_UNPUNCTUATED) or text.strip()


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
