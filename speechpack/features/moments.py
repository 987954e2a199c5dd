"""Count, mean, M2 and extremes per dimension, in float64, accurate for a mean far from zero."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array
from speechpack.kernel import Kernel

_LANES = 8  # rows are reduced this many at a time, since numpy is slow on short inner loops
_EXACT_IN_FLOAT32 = frozenset(map(np.dtype, ("float32", "float16", "int16", "uint8")))


class Moments(NamedTuple):
    """The statistics of a set of frames, per dimension."""

    frames: int
    mean: Array
    m2: Array
    """The sum of squared deviations from the mean."""
    minimum: Array
    maximum: Array

    @property
    def std(self) -> Array:
        """The population standard deviation."""
        std: Array = np.sqrt(self.m2 / max(self.frames, 1))
        return std

    @classmethod
    def empty(cls, width: int) -> "Moments":
        return cls(0, np.zeros(width), np.zeros(width), np.full(width, np.inf), np.full(width, -np.inf))

    @classmethod
    @np.errstate(all="ignore")  # another tool's file may hold NaN
    def of(cls, block: Array) -> "Moments":
        """Measure a block of at least one row."""
        count = len(block)
        rows = block.reshape(count, -1)
        # Sums are taken around the first row, so nothing large cancels.
        origin = rows[0].astype(np.float64)
        shifted = rows.astype(np.float64)
        shifted -= origin
        total = np.einsum("ij->j", shifted)
        m2 = np.maximum(np.einsum("ij,ij->j", shifted, shifted) - total * total / count, 0)
        return cls(count, origin + total / count, m2, _extreme(np.minimum, rows), _extreme(np.maximum, rows))

    def merge(self, other: "Moments") -> "Moments":
        if not self.frames or not other.frames:
            return self if self.frames else other
        frames, step = self.frames + other.frames, other.mean - self.mean
        return Moments(
            frames,
            self.mean + step * (other.frames / frames),
            self.m2 + other.m2 + step * step * (self.frames * other.frames / frames),
            np.minimum(self.minimum, other.minimum),
            np.maximum(self.maximum, other.maximum),
        )


class Tally:
    """Adds up the moments of blocks of rows. The last bits depend on the blocks' sizes, and on the engine."""

    def __init__(self, width: int, kernel: Kernel | None) -> None:
        self.frames, self._kernel = 0, kernel
        self.values = np.empty((4, width))
        """The mean, M2, minimum and maximum, once there is a row."""

    def add(self, block: Array) -> None:
        """Add a contiguous block of at least one row."""
        if not self._add_in_kernel(block):
            self.values[:] = self.moments().merge(Moments.of(block))[1:]
        self.frames += len(block)

    def _add_in_kernel(self, block: Array) -> bool:
        if not self._kernel or block.dtype not in _EXACT_IN_FLOAT32 or not block.size:
            return False
        rows = block.reshape(len(block), -1).astype(np.float32, copy=False)
        return self._kernel.add_moments(rows, self.frames, self.values)

    def moments(self) -> Moments:
        return Moments(self.frames, *self.values) if self.frames else Moments.empty(self.values.shape[1])


def _extreme(pick: np.ufunc, rows: Array) -> Array:
    count, width = rows.shape
    if 1 < width < 256 and count > 4 * _LANES:
        lanes = pick.reduce(rows[: count - count % _LANES].reshape(-1, _LANES * width))
        rows = pick(lanes.reshape(_LANES, width), rows[-_LANES:])
    extreme: Array = pick.reduce(rows).astype(np.float64)
    return extreme


def pooled(frames: Array, stacked: Array) -> Moments:
    """Merge many at once. ``stacked`` is (count, 4, width): mean, M2, minimum and maximum."""
    if not frames.any():
        return Moments.empty(stacked.shape[2])
    mean, m2, minimum, maximum = (stacked if frames.all() else stacked[frames > 0]).transpose(1, 0, 2)
    weights = frames[frames > 0, None].astype(np.float64)
    centre = mean[0] + (weights * (mean - mean[0])).sum(0) / weights.sum()
    spread = (weights * (mean - centre) ** 2).sum(0)
    return Moments(int(frames.sum()), centre, m2.sum(0) + spread, minimum.min(0), maximum.max(0))


def merged(many: Iterable[Moments], width: int) -> Moments:
    result = Moments.empty(width)
    for moments in many:
        result = result.merge(moments)
    return result
