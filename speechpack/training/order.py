"""Which utterances an epoch has, in what order and in which batches, and the random choices of each use."""

import heapq
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xxhash

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array, steps_within
from speechpack.core.errors import UsageError
from speechpack.training.options import Options

_STIRRING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))  # SplitMix64's shifts and factors


class Uses(NamedTuple):
    """Utterances as an epoch uses them."""

    utterances: Array
    repeats: Array
    """How often the epoch has used each before. It is above 0 only in a mix."""

    @classmethod
    def once(cls, utterances: Array) -> "Uses":
        return cls(utterances, np.zeros_like(utterances))

    def take(self, places: Array | slice) -> "Uses":
        return Uses(self.utterances[places], self.repeats[places])


class Draws:
    def __init__(self, bundle: BundleReader, options: Options) -> None:
        self._bundle, self._seeds = bundle, (int(options.seed), int(options.whole_epoch))

    @cached_property
    def _digests(self) -> Array:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, self._bundle.tags.tolist()), np.uint64, len(self._bundle))

    def uniform(self, uses: Uses, purpose: str) -> Array:
        """A number in [0, 1) for each. A plan needs millions, which generators would be too slow for."""
        bits = self._digests[uses.utterances]
        for salt in (np.uint64(xxhash.xxh3_64_intdigest(f"{self._seeds} {purpose}".encode())), uses.repeats):
            bits = bits + salt.astype(np.uint64)
            for shift, factor in _STIRRING:
                bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return np.asarray((bits >> np.uint64(11)) / 2.0**53)

    def generator(self, utterance: int, repeat: int) -> np.random.Generator:
        key = repr((self._seeds, self._bundle.tags.item(utterance), repeat))
        return np.random.default_rng(xxhash.xxh3_128_intdigest(key.encode()))


_BUCKET_NOISE = 0.03  # of the mean length: enough to vary the batches, with little extra padding
SELECTING, BUCKETING, DEALING, MIXING, REPEATING = 0, 1, 2, 4, 5  # seeds: other numbers would change every epoch


def chosen(bundle: BundleReader, options: Options) -> Array:
    """The utterances that ``ids`` allows."""
    if options.ids is None:
        return np.arange(len(bundle))
    indices = np.array([bundle.index(id) for id in options.ids], np.int64)
    if len(indices) and (uses := np.bincount(indices)).max() > 1:
        raise UsageError(f"batches: ids has {bundle[int(uses.argmax())].id!r} twice; list each once")
    return indices


def repeated(bundle: BundleReader, indices: Array, options: Options) -> Uses:
    """The uses of a whole epoch. Each epoch takes the next stretch of a corpus, from a ring in a fixed order."""
    if not (groups := bundle.repeats()):
        return Uses.once(indices)
    counts = np.zeros(len(bundle), np.int64)
    for number, (group, times) in enumerate(groups):
        ring = options.random(REPEATING, number, epoch=0).permutation(np.intersect1d(group, indices))
        start, stop = (math.floor(round((options.whole_epoch + n) * times * len(ring), 6)) for n in (0, 1))
        counts[ring] = np.bincount(np.arange(start, stop) % max(len(ring), 1), minlength=len(ring))
    counts = counts[indices]
    return Uses(indices.repeat(counts), steps_within(counts))


def select(lengths: Array, options: Options, groups: Array | None = None) -> Array:
    """The places of this epoch's uses: in their final order, unless bucketing reorders them later.

    Here and below, uses that have ``groups`` are shuffled only within those.
    """
    places, part = np.arange(len(lengths)), options.epoch % options.sub_epochs
    if options.shuffled:
        places = options.random(SELECTING, epoch=options.whole_epoch).permutation(places)
        places = places if groups is None else places[np.argsort(groups[places], kind="stable")]
    elif options.order != "stored":
        places = np.argsort(lengths * (1 if options.order == "ascending" else -1), kind="stable")
    if options.sub_epochs > max(len(places), 1):
        raise UsageError(f"batches: {len(places)} utterances cannot fill {options.sub_epochs} sub-epochs")
    places = places[len(places) * part // options.sub_epochs : len(places) * (part + 1) // options.sub_epochs]
    if options.max_total_frames:
        places = places[: np.searchsorted(np.cumsum(lengths[places]), options.max_total_frames, side="right")]
        if not len(places):
            raise UsageError(f"batches: max_total_frames ({options.max_total_frames}) leaves no utterance; raise it")
    return places


def arrange(lengths: Array, sizes: Array, options: Options, groups: Array | None = None) -> tuple[Array, Array]:
    """Order rows of these ``lengths``, which pad to at least ``sizes``. Returns the order and the batches' bounds."""
    count, order = len(lengths), np.arange(len(lengths))
    random = options.random(BUCKETING)
    if options.shuffled and options.chunk:
        order = random.permutation(count)
    if options.batch_size and options.drop_last:  # before bucketing, so that the longest are not always lost
        count -= count % (options.batch_size * options.world_size)
        order = order[:count]
    if options.order == "bucketed" and count:
        noise = random.uniform(-1, 1, count) * (_BUCKET_NOISE * lengths.mean())
        order = order[np.argsort(lengths[order] + noise, kind="stable")]
    if groups is not None and count:  # up in one group and down in the next, so that a batch may take from both
        noisy = lengths[order] + random.uniform(-1, 1, count) * (_BUCKET_NOISE * lengths.mean())
        order = order[np.lexsort((np.where(groups[order] % 2, -noisy, noisy), groups[order]))]
    if options.batch_size is None:
        return order, _by_budget(sizes[order], options.max_frames or 0, options.max_batch_size or count)
    counts = np.full(count // options.batch_size, options.batch_size)
    if rest := count % options.batch_size:  # anywhere among the buckets, which moves their edges
        counts = np.insert(
            counts, random.integers(len(counts) + 1) if options.order == "bucketed" else len(counts), rest
        )
    return order, np.concatenate([[0], np.cumsum(counts)])


def _by_budget(sizes: Array, budget: int, most_rows: int) -> Array:
    bounds, rows, longest = [0], 0, 1
    for size in sizes.tolist():
        rows += 1
        if size > longest:
            longest = size
        if rows * longest > budget or rows > most_rows:
            bounds.append(bounds[-1] + rows - 1)
            rows, longest = 1, max(size, 1)
    if rows:
        bounds.append(len(sizes))
    return np.array(bounds)


def divide(bounds: Array, wanted: int, options: Options) -> Array:
    """Halve the largest batches until there are ``wanted``."""
    if wanted > bounds[-1]:
        raise UsageError(
            f"batches: {options.world_size} ranks cannot get equally many batches from {bounds[-1]} rows without "
            "repeating some; make batches larger, use fewer ranks, or allow drop_last"
        )
    lacking = wanted - (len(bounds) - 1)
    sizes = np.diff(bounds)
    largest = np.argsort(sizes, kind="stable")[::-1][: max(lacking, 0)]
    heap = [(-int(sizes[n]), int(bounds[n])) for n in largest]
    heapq.heapify(heap)
    cuts = []
    for _ in range(lacking):
        negative, start = heapq.heappop(heap)
        cuts.append(middle := start + (1 - negative) // 2)
        heapq.heappush(heap, (start - middle, start))
        heapq.heappush(heap, (negative + middle - start, middle))
    return np.sort(np.concatenate([bounds, cuts]).astype(np.int64))


def even_out(bounds: Array, options: Options) -> Array:
    """Make the number of batches a multiple of the number of ranks."""
    count = len(bounds) - 1
    steps = min(options.steps, bounds.item(-1) // options.world_size)
    return divide(bounds, max(count + -count % options.world_size, steps * options.world_size), options)
