"""From a spectrum to stored features: mel filters, logarithm, cepstra and deltas."""

from itertools import pairwise

import numpy as np

from speechpack.core.arrays import Array
from speechpack.features.filterbank import cepstral_matrix
from speechpack.features.spectral_settings import Linear, Mel, Mfcc

_BAND = 16
_DELTA_TAPS = np.arange(-2, 3) / 10


class BandedFilters:
    """Multiplies by a mel bank a few filters at a time, which skips most of its zeros."""

    def __init__(self, weights: Array) -> None:
        self.count = weights.shape[1]
        self.bands = []
        for first, stop in pairwise([*range(0, self.count, _BAND), self.count]):
            used = np.flatnonzero(weights[:, first:stop].any(axis=1))
            bins, filters = slice(used[0], used[-1] + 1), slice(first, stop)
            self.bands.append((bins, filters, weights[bins, filters].copy()))
        self.bins = int(self.bands[-1][0].stop)

    def __call__(self, spectrum: Array) -> Array:
        mels = np.empty((len(spectrum), self.count), np.float32)
        for bins, filters, weights in self.bands:
            np.matmul(spectrum[:, bins], weights, out=mels[:, filters])
        return mels


def logarithm(values: Array, settings: Linear) -> Array:
    """A new array of floored logarithms, or a copy where there is no logarithm."""
    if settings.log is None:
        return values.copy()
    floored: Array = values.clip(np.float32(settings.floor), np.float32(np.inf))  # quicker than np.maximum
    (np.log if settings.log == "ln" else np.log10)(floored, out=floored)
    return floored


def rescale(values: Array, settings: Linear) -> Array:
    """Apply ``top``, ``gain``, ``offset`` and ``clip`` in place. ``top`` needs the whole utterance."""
    if settings.top is not None:
        np.maximum(values, values.max() - np.float32(settings.top), out=values)
    if settings.gain != 1:
        values *= np.float32(settings.gain)
    if settings.offset:
        values += np.float32(settings.offset)
    if settings.clip:
        values.clip(np.float32(settings.clip[0]), np.float32(settings.clip[1]), out=values)
    return values


def cepstra(mels: Array, energy: Array | None, matrix: Array, settings: Mfcc) -> Array:
    result: Array = (mels @ matrix).astype(np.float32)
    if settings.energy_c0:
        assert energy is not None
        result[:, 0] = np.log(np.maximum(energy, np.float32(settings.floor)))
    return result


def with_deltas(static: Array, order: int) -> Array:
    """Append Kaldi's deltas: each order filters the static features, whose end frames repeat."""
    if not order:
        return static
    columns, taps = [static], np.ones(1)
    for _ in range(order):
        taps = np.convolve(taps, _DELTA_TAPS)
        padded = np.pad(static, ((len(taps) // 2,) * 2, (0, 0)), mode="edge")
        delta = np.zeros_like(static)
        for shift, tap in enumerate(taps):
            delta += np.float32(tap) * padded[shift : shift + len(static)]
        columns.append(delta)
    return np.concatenate(columns, axis=1)


def silent_frame(settings: Linear) -> Array:
    """The features of a spectrum of zeros."""
    width = settings.n_mels if isinstance(settings, Mel) else settings.n_fft // 2 + 1
    frame = rescale(logarithm(np.zeros((1, width), np.float32), settings), settings)
    if isinstance(settings, Mfcc):
        frame = cepstra(frame, np.zeros(1, np.float32), cepstral_matrix(settings), settings)
    return np.pad(frame[0], (0, frame.shape[1] * settings.deltas))
