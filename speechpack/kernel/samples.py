"""Passes over samples that give the same result in the kernel and in numpy."""

import numpy as np

from speechpack import kernel
from speechpack.core.arrays import Array


def from_integers(data: memoryview, width: int, order: str = "<") -> Array:
    """Signed integers of ``width`` bytes as float32 in -1..1.

    >>> from_integers(memoryview(bytes([0, 0, 64, 0, 0, 128])), 3).tolist()
    [0.5, -1.0]
    """
    if order == "<" and width > 1 and (engine := kernel.last_chosen()):
        return engine.convert(data, width)
    if width == 3:
        triples = np.frombuffer(data, np.uint8).reshape(-1, 3)
        wide = np.zeros((len(triples), 4), np.uint8)
        wide[:, 1:] = triples if order == "<" else triples[:, ::-1]
        return from_integers(wide.ravel().data, 4)
    samples = np.frombuffer(data, f"{order}i{width}").astype(np.float32)
    samples *= np.float32(2.0 ** (1 - 8 * width))
    return samples


def extremes(samples: Array) -> tuple[float, float]:
    """The least and the greatest of contiguous float32 samples. Both are NaN if any sample is."""
    if engine := kernel.last_chosen():
        return engine.extremes(samples)
    return float(samples.min()), float(samples.max())
