"""Tells copies of one take from other takes of the same words, by their ``levels``.

Two takes may have the same outline, but their bands flutter differently from frame to frame. A copy keeps that flutter.
``likely_pairs`` searches many takes by the flutter at a few landmarks, and ``is_same_take`` compares all of it for
two. ``benchmarks/takes.py`` measures the effect of the limits.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array

NEIGHBOURS = 8
"""How many partners ``likely_pairs`` finds for a landmark."""
MISSES = 3
"""A take is given up after so many comparisons that fail, which bounds the work."""
TAKES_HELD = 512


class _Limits(NamedTuple):
    likeness: float
    likeness_in_one_timbre: float
    drift_frames: float


_FINE, _COARSE = _Limits(0.7, 0.55, 0.1), _Limits(0.8, 0.65, 0.15)
_FEW_BANDS = 24  # so few are coarse: like cepstra, they hide the pitch
_SAME_TIMBRE_DB = 0.4
_LOUD_DB, _OUTLINE_DB, _FLUTTER_DB = 30, 40, 55  # down from the loudest level
_FULL_FLUTTER_DB = 1.5
_LEAST_FLUTTER = 0.02  # a steady tone has none, and is like nothing
_LEAST_FRAMES = 10
_LONG_FRAMES = 100
_LEAST_SHARE = 0.5  # of the shorter take, which must be in the other

_LANDMARKS = 8
_LANDMARK_FRAMES = np.arange(-4, 5, 2)
_LEAST_SIMILARITY = 0.55
_LEAF = 512
_WINDOW_FRAMES = 250  # each such stretch of a take has landmarks of its own, by which its pieces are found


def sounding(levels: Array) -> Array:
    """Levels relative to the loudest, without the silence at each end."""
    if not levels.size:
        return levels
    loudest = levels.max(axis=1)
    heard = np.flatnonzero(loudest >= loudest.max() - _OUTLINE_DB)
    return np.asarray(levels[max(heard[0] - 2, 0) : heard[-1] + 3] - loudest.max())


def _outline(take: Array) -> Array:
    return np.asarray(np.maximum(take + _OUTLINE_DB, 0))


def is_same_take(one: Array, other: Array) -> bool:
    """Whether two results of ``sounding`` come from one take."""
    shorter = min(len(one), len(other))
    if shorter < _LEAST_FRAMES or not one.size:
        return False
    one, other = _aligned(one, other)
    if len(one) < max(_LEAST_FRAMES - 1, _LEAST_SHARE * shorter):
        return False
    one, other = one - one.max(), other - other.max()
    limits = _COARSE if one.shape[1] < _FEW_BANDS else _FINE
    likeness = _likeness(one, other)
    if likeness < limits.likeness_in_one_timbre or _drift(one, other) > limits.drift_frames:
        return False
    return likeness >= limits.likeness or _timbre_difference_db(one, other) < _SAME_TIMBRE_DB


def lag(one: Array, other: Array) -> float:
    """The frame of one take at which the other begins, where they fit best. It is negative if that begins first."""
    size = 1 << (len(one) + len(other)).bit_length()
    outlines = (_outline(take[:, ::2] - take.max()) for take in (one, other))
    ours, theirs = (np.fft.rfft(np.diff(outline, axis=0), size, axis=0) for outline in outlines)
    fits = np.fft.irfft((ours * theirs.conj()).sum(axis=1), size)
    best = int(fits.argmax())
    before, peak, after = fits.take([best - 1, best, best + 1], mode="wrap").tolist()
    fraction = (after - before) / (2 * (2 * peak - before - after) + 1e-9)  # the top of a parabola through the three
    return float((best if best < len(one) else best - size) + fraction)


def _aligned(one: Array, other: Array) -> tuple[Array, Array]:
    """The stretch that is in both, to a fraction of a frame."""
    frames = lag(one, other)
    whole, fraction = round(frames), frames - round(frames)
    one, other = one[max(whole, 0) :], other[max(-whole, 0) :]
    count = min(len(one), len(other))
    return _between(one[:count], (1 + fraction) / 2), _between(other[:count], (1 - fraction) / 2)


def _between(take: Array, share: float) -> Array:
    return take[:-1] * (1 - share) + take[1:] * share


def _weights(one: Array, other: Array, range_db: float) -> Array:
    """More for each level that is louder in both takes."""
    return np.asarray(np.maximum(np.minimum(one, other) + range_db, 0))


def _likeness(one: Array, other: Array) -> float:
    """Fisher's z of the correlation of two takes' flutter. It is lowered for short ones, which agree more by chance."""
    weights = _weights(one, other, _FLUTTER_DB)
    loud_frames = np.count_nonzero(weights.max(axis=1) > _FLUTTER_DB - _LOUD_DB)
    weights = np.minimum(np.minimum(weights[4:], weights[:-4]), weights[2:-2])
    ours, theirs = _flutter(one, weights), _flutter(other, weights)
    spread = np.sqrt(np.vdot(weights * ours, ours) * np.vdot(weights * theirs, theirs))
    correlation = np.vdot(weights * ours, theirs) / (spread + _LEAST_FLUTTER * weights.sum() + 1e-3)
    return float(np.arctanh(correlation) * min(loud_frames / _LONG_FRAMES, 1) ** 0.25)


def _flutter(take: Array, weights: Array) -> Array:
    """How each band bends in time, apart from what all bands do. It is limited, so that no one onset decides."""
    take = np.maximum(take, -_FLUTTER_DB - 10)
    bends = take[4:] + take[:-4] - 2 * take[2:-2]
    bends -= (bends * weights).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1e-9)
    return np.asarray(np.tanh(bends / _FULL_FLUTTER_DB))


def _drift(one: Array, other: Array) -> float:
    """The spread, in frames, of a delay that grows with time, as that of a synthesiser at another speed does."""
    weights = _weights(one, other, _OUTLINE_DB)[1:-1]
    slopes = ((one + other)[2:] - (one + other)[:-2]).clip(-16, 16) / 4
    differences = (one - other)[1:-1]
    differences -= (weights * differences).sum(axis=0) / (weights.sum(axis=0) + 1e-9)
    # A delay makes a difference in proportion to the slope.
    certainties = (weights * slopes**2).sum(axis=1) + 1e-9
    delays = (weights * slopes * differences.clip(-2, 2)).sum(axis=1) / certainties
    (variance, covariance), _ = np.cov(np.arange(len(delays)), delays, aweights=certainties, bias=True)
    return float(abs(covariance) / np.sqrt(variance + 1e-9))


def _timbre_difference_db(one: Array, other: Array) -> float:
    """How far the bands' mean levels differ, apart from a gain."""
    weights = _weights(one, other, _LOUD_DB) + 1e-9
    differences = one - other
    differences -= np.average(differences, weights=weights)
    return float(np.abs((weights * differences).sum(axis=0)).sum() / weights.sum())


def likely_pairs(takes: Iterable[Array]) -> Iterator[tuple[int, int]]:
    """A few partners for each take, by their positions. Those with the most similar landmarks come first."""
    found = list(map(_landmarks, takes))
    owners = np.repeat(np.arange(len(found)), list(map(len, found)))
    landmarks = np.concatenate(found)
    random = np.random.default_rng(0)
    trees = 1 + (len(owners) // _LEAF).bit_length()  # each halving may part a pair
    leaves = (leaf for _ in range(trees) for leaf in _leaves(landmarks, np.arange(len(owners)), random))
    neighbours = [_neighbours(landmarks[leaf], owners[leaf]) for leaf in leaves]
    ones, others, similarities = map(np.concatenate, zip(*neighbours, strict=True))
    pairs = np.minimum(ones, others) * len(found) + np.maximum(ones, others)
    pairs = pairs[np.argsort(-similarities, kind="stable")]
    for pair in pairs[np.sort(np.unique(pairs, return_index=True)[1])]:
        yield divmod(int(pair), len(found))


def common_stretches(levels: Callable[[int], Array], first_new: int, count: int) -> Iterator[tuple[int, int, float]]:
    """Pairs of an old take and a new one that have sound in common, whatever their lengths, each with its ``lag``."""
    read = lru_cache(TAKES_HELD)(levels)
    owners, misses, compared = list[int](), Counter[int](), set[tuple[int, int]]()

    def windows() -> Iterator[Array]:
        for number in range(count):
            take = sounding(read(number))
            for window in np.array_split(take, max(1, len(take) // _WINDOW_FRAMES)):
                owners.append(number)
                yield window

    for one, other in likely_pairs(windows()):
        old, new = owners[one], owners[other]
        if old < first_new <= new and (old, new) not in compared and min(misses[old], misses[new]) < MISSES:
            compared.add((old, new))
            if is_same_take(sounding(read(old)), sounding(read(new))):
                yield old, new, lag(read(old), read(new))
            else:
                misses.update((old, new))


def _landmarks(take: Array) -> Array:
    """The flutter around a take's steepest onsets, as unit vectors. Cutting its ends leaves most of them alone."""
    width = len(_LANDMARK_FRAMES) * take.shape[1]
    if len(take) < _LEAST_FRAMES or not width:
        return np.zeros((0, width), np.float16)
    take = _between(take, 0.5)
    weights = _outline(take[2:-2])
    rises = np.diff(_outline(take[1:-2]).sum(axis=1))
    peaks = 1 + np.flatnonzero((rises[1:-1] > rises[:-2]) & (rises[1:-1] >= rises[2:]))
    peaks = peaks[np.argsort(-rises[peaks], kind="stable")[:_LANDMARKS]]
    flutter = _flutter(take, weights) * np.sqrt(weights)
    vectors = flutter.take(peaks[:, None] + _LANDMARK_FRAMES, axis=0, mode="clip").reshape(-1, width)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9), np.float16)


def _leaves(vectors: Array, members: Array, random: np.random.Generator) -> Iterator[Array]:
    """Halve the members along random directions until they are few. Near ones mostly stay together."""
    if len(members) <= _LEAF:
        yield members
        return
    start, end = vectors[random.choice(members, 2, replace=False)].astype(np.float32)
    order = np.argsort(np.einsum("ij,j->i", vectors[members], end - start), kind="stable")
    for half in np.array_split(members[order], 2):
        yield from _leaves(vectors, half, random)


def _neighbours(vectors: Array, owners: Array) -> tuple[Array, Array, Array]:
    """Pairs of different owners whose vectors are among each other's nearest, and how similar those are."""
    vectors = vectors.astype(np.float32)
    similarities = np.where(owners[:, None] == owners, 0, vectors @ vectors.T)
    count = min(NEIGHBOURS, len(owners))
    nearest = np.argpartition(-similarities, count - 1, axis=1)[:, :count]
    similarities = np.take_along_axis(similarities, nearest, axis=1)
    rows, columns = np.nonzero(similarities > _LEAST_SIMILARITY)
    return owners[rows], owners[nearest[rows, columns]], similarities[rows, columns]
