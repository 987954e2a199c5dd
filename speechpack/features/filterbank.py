"""From a spectrum to stored features: mel filters, logarithm, cepstra and deltas."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from speechpack.core.arrays import Array
from speechpack.features.framing import Linear, Mel, Mfcc
from speechpack.features.standard import standardized

_SLANEY_STEP = np.log(6.4) / 27
_USUAL_DEVIATION_DB = 13


def hz_to_mel(hz: Array, scale: str) -> Array:
    slaney = np.where(hz < 1000, 3 * hz / 200, 15 + np.log(np.maximum(hz, 1000) / 1000) / _SLANEY_STEP)
    mel: Array = 1127 * np.log1p(hz / 700) if scale == "htk" else slaney
    return mel


def mel_to_hz(mel: Array, scale: str) -> Array:
    if scale == "htk":
        hz: Array = 700 * np.expm1(mel / 1127)
    else:
        hz = np.where(mel < 15, 200 * mel / 3, 1000 * np.exp((mel - 15) * _SLANEY_STEP))
    return hz


@lru_cache(maxsize=2)
def mel_filters(settings: Mel, sample_rate: int) -> Array:
    """The weights, as (bins, n_mels). Callers share them, and must not change them."""
    scale, sample_rate = settings.mel_scale, settings.mel_rate or sample_rate
    low, high = hz_to_mel(np.array([settings.fmin, settings.fmax or sample_rate / 2]), scale)
    corners = np.linspace(low, high, settings.n_mels + 2)
    corners_hz = mel_to_hz(corners, scale)
    bins = np.arange(settings.n_fft // 2 + 1)[:, None] * (sample_rate / settings.n_fft)
    places, corners = (bins, corners_hz) if settings.mel_slope == "hz" else (hz_to_mel(bins, scale), corners)
    rising = (places - corners[:-2]) / (corners[1:-1] - corners[:-2])
    falling = (corners[2:] - places) / (corners[2:] - corners[1:-1])
    weights: Array = np.maximum(0, np.minimum(rising, falling))
    return weights * (2 / (corners_hz[2:] - corners_hz[:-2])) if settings.mel_norm else weights


def cepstral_matrix(settings: Mfcc) -> Array:
    """The orthonormal DCT-II with the lifter folded in, as (n_mels, n_ceps)."""
    mels, ceps = np.arange(settings.n_mels)[:, None], np.arange(settings.n_ceps)
    matrix: Array = np.sqrt(2 / settings.n_mels) * np.cos(np.pi * (mels + 0.5) * ceps / settings.n_mels)
    matrix[:, 0] /= np.sqrt(2)
    if settings.lifter:
        matrix *= 1 + settings.lifter / 2 * np.sin(np.pi * ceps / settings.lifter)
    return matrix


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
    values = values + np.float32(settings.log_eps) if settings.log_eps else values
    floored: Array = values.clip(np.float32(settings.floor), np.float32(np.inf))  # quicker than np.maximum
    (np.log if settings.log == "ln" else np.log10)(floored, out=floored)
    return floored


def rescale(values: Array, settings: Linear) -> Array:
    """Apply ``top``, ``gain``, ``offset`` and ``clip`` in place. ``top`` needs the whole utterance."""
    if settings.top is not None:
        values.clip(values.max() - np.float32(settings.top), np.float32(np.inf), out=values)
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


def stored_rows(static: Array, settings: Linear) -> Array:
    """The last steps, which need the whole utterance unless they do nothing."""
    if settings.standardize:
        static = standardized(static, settings.standardize)
    frames = with_deltas(static, settings.deltas)
    if settings.has_row_for_each_frame:
        return frames
    count = len(frames) - len(frames) % (settings.stack * settings.row_multiple)
    return frames[:count].reshape(-1, settings.stack * frames.shape[1])


def static_frames(rows: Array, settings: Linear) -> Array:
    """Undo ``stored_rows``. Where standardising has lost a band's spread, it gets one that is usual in speech."""
    frames = rows.reshape(-1, rows.shape[1] // settings.stack)
    frames = frames[:, : frames.shape[1] // (settings.deltas + 1)]
    if settings.standardize and settings.standardize.variance and settings.log and not isinstance(settings, Mfcc):
        decades = _USUAL_DEVIATION_DB / 20 * settings.power
        return frames * np.float32(settings.gain * decades * (np.log(10) if settings.log == "ln" else 1))
    return frames


def silent_row(settings: Linear) -> Array:
    """The features of a spectrum of zeros. The logarithm is of float64, as that of float32 depends on the CPU."""
    width = settings.n_mels if isinstance(settings, Mel) else settings.n_fft // 2 + 1
    frame = rescale(logarithm(np.zeros((1, width)), settings).astype(np.float32), settings)
    if isinstance(settings, Mfcc):
        frame = cepstra(frame, np.zeros(1, np.float32), cepstral_matrix(settings), settings)
    if settings.standardize:  # silence has no fixed value then, and models pad with the mean
        frame = np.zeros_like(frame)
    return np.tile(np.pad(frame[0], (0, frame.shape[1] * settings.deltas)), settings.stack)
