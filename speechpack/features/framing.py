"""Cuts samples into overlapping frames."""

import numpy as np

from speechpack.core.arrays import Array
from speechpack.features.spectral_settings import Linear


def count_frames(num_samples: int, settings: Linear) -> int:
    """Count the whole windows that fit in the padded signal.

    >>> count_frames(16_000, Linear(win=400, hop=160))
    98
    """
    return max(0, 1 + (num_samples + sum(settings.pad) - settings.win) // settings.hop)


def padded_slice(samples: Array, start: int, stop: int, mode: str) -> Array:
    """``samples[start:stop]``, with what lies outside mirrored or zero. A mirror must fit in the signal.

    >>> padded_slice(np.array([1, 2, 3]), -2, 4, "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    >>> padded_slice(np.array([1, 2, 3]), -2, 4, "symmetric").tolist()
    [2, 1, 1, 2, 3, 3]
    """
    count = len(samples)
    inside = samples[max(start, 0) : max(stop, 0)]
    if start >= 0 and stop <= count:
        return inside
    before, after = max(0, min(stop, 0) - start), max(0, stop - max(start, count))
    if mode == "zeros":
        return np.concatenate([np.zeros(before, samples.dtype), inside, np.zeros(after, samples.dtype)])
    edge = int(mode == "reflect")  # a reflection does not repeat the edge
    left_end, right_start = max(-start, 0) + edge, max(start - count, 0) + edge
    left, right = samples[left_end - before : left_end], samples[::-1][right_start : right_start + after]
    return np.concatenate([left[::-1], inside, right])


def as_frames(samples: Array, win: int, hop: int) -> Array:
    """A (frames, win) view of contiguous samples."""
    size = samples.itemsize
    return np.ndarray((1 + (len(samples) - win) // hop, win), samples.dtype, samples, 0, (hop * size, size))


def window(settings: Linear) -> Array:
    steps = np.arange(settings.win)
    if settings.window == "povey":
        return (0.5 - 0.5 * np.cos(2 * np.pi * steps / (settings.win - 1))) ** 0.85
    return 0.5 - 0.5 * np.cos(2 * np.pi * steps / settings.win)
