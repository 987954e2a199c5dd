"""Finds the clips that were cut out of others, or joined from them, by the words that lie inside other words."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shared_sound import same_samples, same_takes
from speechpack.text.sentences import sentence_key

Trace: TypeAlias = tuple[int, ...]
Traces: TypeAlias = Callable[[], Iterable[tuple[int, Trace]]]
"""Makes them anew, each with a number. Those of a large corpus are too many to keep."""

_LEAST_LETTERS = 10
_LEAST_STRADDLE = 3  # entries of a trace, so twelve letters
_SURE_STRADDLE = 31  # forty letters
_MOST_PLACES = 3  # words that a speaker says more often are a common phrase, and show nothing


def trace_of(text: str, speaker: str = "") -> Trace:
    """It shows where a speaker's text lies inside another, without holding the words. It needs ten letters."""
    letters, seed = sentence_key(text), crc32(speaker.encode(errors="replace"))
    starts = range(len(letters) - _LEAST_LETTERS + 1)
    return tuple(crc32(letters[start : start + _LEAST_LETTERS].encode(errors="replace"), seed) for start in starts)


def traces_at(bundle: BundleReader, indices: Collection[int]) -> Traces:
    texts, speakers = bundle.texts("transcript"), bundle.texts("speaker")
    return lambda: ((n, trace_of(texts[n], speakers[n] if speakers else "")) for n in indices) if texts else ()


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
    places = defaultdict[int, set[int]](set)
    for whole, trace in wholes if numbers else ():
        for first, start in enumerate(trace):
            for length in lengths.get(start, ()):
                key = hash(trace[first : first + length])
                if length < len(trace) and key in numbers and len(places[key]) <= _MOST_PLACES:
                    places[key].add(whole)
    for key, found in places.items():
        if max(len(found), len(numbers[key])) <= _MOST_PLACES:
            yield from product(numbers[key], found)


def straddling(ones: Traces, others: Sequence[Trace]) -> Iterator[tuple[int, int]]:
    """The pairs of one and another in which either text ends as the other begins, as when a cut has been moved.

    Unrelated texts do so by chance. A moved cut loses no words, so the rest of them must be in the other texts.

    >>> before = [trace_of("It was getting late."), trace_of("The ferry had gone by nine")]
    >>> sorted(straddling({0: trace_of("It was getting late. The ferry had gone")}.items, before))
    [(0, 0), (0, 1)]
    >>> list(straddling({0: trace_of("Nobody told us that the ferry had gone")}.items, before))
    []
    """
    if not (overlaps := list(_overlaps(ones, others))):
        return
    in_others, wanted = set[int]().union(*others), {one for one, _, _ in overlaps}
    in_both = {entry for _, trace in ones() for entry in trace if entry in in_others}
    new_letters = {one: _letters_outside(trace, in_both) for one, trace in ones() if one in wanted}
    for one, other, entries in overlaps:
        fewer, more = sorted([new_letters[one], _letters_outside(others[other], in_both)])
        if entries >= _SURE_STRADDLE or not fewer or more < _LEAST_LETTERS:
            yield one, other


def _letters_outside(trace: Trace, known: Collection[int]) -> int:
    """How many letters of a text lie in none of the known stretches."""
    starts = [first for first, entry in enumerate(trace) if entry in known]
    edges = [-_LEAST_LETTERS, *starts, len(trace) + _LEAST_LETTERS - 1]
    return sum(max(0, after - first - _LEAST_LETTERS) for first, after in pairwise(edges))


def _overlaps(ones: Traces, others: Sequence[Trace]) -> Iterator[tuple[int, int, int]]:
    """Each pair of which one text ends as the other begins, and how many entries of their traces that is."""
    for step in (1, -1):
        by_start = defaultdict[Trace, list[tuple[int, Trace]]](list)
        for number, other in enumerate(others):
            by_start[other[::step][:_LEAST_STRADDLE]].append((number, other[::step]))
        for one, trace in ((one, trace[::step]) for one, trace in ones()):
            for first in range(1, len(trace) - _LEAST_STRADDLE + 1):
                alike, end = by_start.get(trace[first : first + _LEAST_STRADDLE], []), trace[first:]
                if len(alike) <= _MOST_PLACES:
                    yield from ((one, number, len(end)) for number, other in alike if other[: len(end)] == end)


def heard_in(bundle: BundleReader, new: Collection[int], old: Collection[int]) -> list[tuple[int, int]]:
    """The pairs of a new utterance and an old one whose texts are ``nested``, and which come from one take."""
    pairs = sorted(set(nested(traces_at(bundle, new), traces_at(bundle, old)))) if new and old else []
    if not pairs:
        return []
    indices, positions = np.unique(np.ravel(pairs), return_inverse=True)
    chosen, positions = bundle.select(indices), positions.reshape(-1, 2)
    takes = same_takes(chosen, same_samples(chosen), positions.tolist()).firsts()[positions]
    return [pair for pair, (one, other) in zip(pairs, takes, strict=True) if one == other]
