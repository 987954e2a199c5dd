"""Finds the clips that were cut out of others, or joined from them, by the words that lie inside other words."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeAlias
from zlib import crc32

import numpy as np

from speechpack.bundle.groups import sentence_key
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shared_sound import same_samples, same_takes

Trace: TypeAlias = tuple[int, ...]
Traces: TypeAlias = Callable[[], Iterable[tuple[int, Trace]]]
"""Makes them anew, each with a number. Those of a large corpus are too many to keep."""

_LEAST_LETTERS = 10


def trace_of(text: str) -> Trace:
    """It shows where one text lies inside another, without holding the words. One of under ten letters has none."""
    letters = sentence_key(text)
    starts = range(len(letters) - _LEAST_LETTERS + 1)
    return tuple(crc32(letters[start : start + _LEAST_LETTERS].encode(errors="replace")) for start in starts)


def traces_at(bundle: BundleReader, indices: Collection[int]) -> Traces:
    texts = bundle.texts("transcript")
    return lambda: ((index, trace_of(texts[index])) for index in indices) if texts else ()


def nested(ones: Traces, others: Traces) -> Iterator[tuple[int, int]]:
    """The pairs of one and another in which either text is a stretch of the longer one.

    >>> ones = {0: trace_of("Thanks, Anna!"), 1: trace_of("Thanks"), 2: trace_of("Oh, thanks, Anna, and goodbye")}
    >>> list(nested(ones.items, {7: trace_of("oh thanks anna")}.items))
    [(0, 7), (2, 7)]
    """
    yield from _stretches(ones(), others())
    yield from ((one, other) for other, one in _stretches(others(), ones()))


def _stretches(pieces: Iterable[tuple[int, Trace]], wholes: Iterable[tuple[int, Trace]]) -> Iterator[tuple[int, int]]:
    numbers, lengths = defaultdict[int, list[int]](list), defaultdict[int, set[int]](set)
    for number, trace in pieces:
        if trace:
            numbers[hash(trace)].append(number)
            lengths[trace[0]].add(len(trace))
    for whole, trace in wholes if numbers else ():
        for first, start in enumerate(trace):
            for length in lengths.get(start, ()):
                if length < len(trace):
                    yield from ((piece, whole) for piece in numbers.get(hash(trace[first : first + length]), ()))


def heard_in(bundle: BundleReader, new: Collection[int], held: Collection[int]) -> list[tuple[int, int]]:
    """The pairs of a new utterance and a held one whose texts are ``nested``, and which come from one take."""
    pairs = sorted(set(nested(traces_at(bundle, new), traces_at(bundle, held)))) if new and held else []
    if not pairs:
        return []
    indices, positions = np.unique(np.ravel(pairs), return_inverse=True)
    chosen, positions = bundle.select(indices), positions.reshape(-1, 2)
    takes = same_takes(chosen, same_samples(chosen), positions.tolist()).firsts()[positions]
    return [pair for pair, (one, other) in zip(pairs, takes, strict=True) if one == other]
