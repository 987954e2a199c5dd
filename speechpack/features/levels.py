"""Turns any stored form of speech into levels: (frames, bands) in dB, in the range that a telephone carries.

Resampling and codecs leave that range alone, so copies of a take have nearly the same levels.
"""

import math
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from speechpack.core.arrays import Array, spans
from speechpack.features.filterbank import cepstral_matrix, hz_to_mel, mel_filters, mel_to_hz, static_frames
from speechpack.features.framing import Linear, Mel, Mfcc, as_frames, window

GUESSED_RATE = 22050
"""The sample rate that goes with ``guess_settings``."""

_FRAME_RATE = 100
_LOW_HZ, _HIGH_HZ = 100, 3400
_BANDS = 48
_WINDOW_S = 0.032
_BLOCK_FRAMES = 512
_LEAST_POWER = 1e-20
_DB_PER_LOG = {"ln": 10 / math.log(10), "log10": 10}
_USUAL_STEP_DB = 3  # from one frame of speech to the next
_LEAST_BINS = 129
_LEAST_CEPSTRA, _MOST_CEPSTRA = 12, 64


def levels_of_samples(samples: Array, rate: int) -> Array:
    win, hop = round(_WINDOW_S * rate), round(rate / _FRAME_RATE)
    if len(samples) < win:
        return np.zeros((0, _BANDS), np.float32)
    n_fft = 1 << (win - 1).bit_length()
    frames, taper = as_frames(samples, win, hop), window(Linear(win=win)).astype(np.float32)
    blocks = (frames[start:stop] * taper for start, stop in spans(len(frames), _BLOCK_FRAMES))
    spectra = (np.fft.rfft(block, n_fft, norm="forward") for block in blocks)  # with a norm, numpy stays in float32
    filters = _filters(n_fft, rate)
    return np.concatenate([_decibels(np.abs(spectrum[:, : len(filters)]) ** 2 @ filters) for spectrum in spectra])


def levels_of_features(rows: Array, settings: Linear, rate: int) -> Array:
    """From a linear or mel spectrum, or from cepstra, that was made with these settings."""
    values = static_frames(rows, settings).astype(np.float32, copy=False)
    if not np.isfinite(values).all():  # another tool took the logarithm of silence
        values = np.where(np.isfinite(values), values, values.min(where=np.isfinite(values), initial=0))
    if isinstance(settings, Mfcc):
        values = _smooth_mels(values, settings)
    if isinstance(settings, Mel):
        levels = _stored_decibels(values[:, _wanted_mels(settings, rate)], settings)
    else:
        filters = _filters(settings.n_fft, rate)
        bins = _stored_decibels(values[:, : len(filters)], settings)
        levels = _decibels(10 ** ((bins - bins.max()) / 10) @ filters)
    step = _frames_in_one(rate / settings.hop)
    count = len(levels) // step
    return levels if step == 1 else levels[: count * step].reshape(count, step, levels.shape[1]).mean(axis=1)


def _frames_in_one(frame_rate: float) -> int:
    return max(1, round(frame_rate / _FRAME_RATE))


def seconds_per_frame(frame_rate: float) -> float:
    """Of the levels of a stream that has so many frames or samples in a second."""
    return _frames_in_one(frame_rate) / frame_rate


def guess_settings(rows: Array, frame_rate: float | None) -> Linear | None:
    """Settings that could have made some frames of speech, if they look like a spectrum or like cepstra."""
    rows = rows[np.isfinite(rows).all(axis=1)].astype(np.float32)
    width, hop = rows.shape[1], max(1, round(GUESSED_RATE / (frame_rate or _FRAME_RATE)))
    if len(rows) < 2 or width < _LEAST_CEPSTRA:
        return None
    is_logarithmic = rows.min() < 0 or rows.mean() < 2 * np.median(rows)
    values = rows if is_logarithmic else _decibels(rows)
    spreads = values.std(axis=0) + 1e-9
    standard = (values - values.mean(axis=0)) / spreads
    settings: Linear
    if np.median((standard[:, 1:] * standard[:, :-1]).mean(axis=0)) > 0.6:  # neighbouring bands move together
        is_linear = width >= _LEAST_BINS and width % 2 == 1
        settings = Linear(n_fft=2 * (width - 1)) if is_linear else Mel(n_mels=width)
    elif width <= _MOST_CEPSTRA:
        is_kaldi = bool(spreads[8:12].mean() > 0.5 * spreads[1:3].mean())  # its lifter makes the later ones large
        settings = Mfcc(n_mels=23, n_ceps=_LEAST_CEPSTRA, lifter=22 * is_kaldi, energy_c0=is_kaldi)
        values = _smooth_mels(values, settings)
    else:
        return None
    steps = np.abs(np.diff(values, axis=0))
    if not steps.any():
        return None
    per_decibel = float(np.median(steps[steps > 0])) / _USUAL_STEP_DB
    if is_logarithmic:
        return replace(settings, hop=hop, log="log10", power=2, gain=10 * per_decibel)
    return replace(settings, hop=hop, log=None, power=2 * per_decibel)


def _decibels(power: Array) -> Array:
    return np.asarray(10 * np.log10(np.maximum(power, _LEAST_POWER)))


def _stored_decibels(values: Array, settings: Linear) -> Array:
    values = (values - settings.offset) / settings.gain
    decibels = _decibels(values) if settings.log is None else values * _DB_PER_LOG[settings.log]
    return decibels * (2 / settings.power)


@lru_cache(maxsize=2)
def _filters(n_fft: int, rate: int) -> Array:
    """As (bins, bands), without the bins above the last band."""
    filters = mel_filters(Mel(n_fft=n_fft, n_mels=_BANDS, fmin=_LOW_HZ, fmax=_HIGH_HZ, mel_norm=False), rate)
    return filters[: 1 + _HIGH_HZ * n_fft // rate].astype(np.float32)


@lru_cache(maxsize=2)
def _wanted_mels(settings: Mel, rate: int) -> slice:
    assumed = settings.mel_rate or rate
    low, high = hz_to_mel(np.array([settings.fmin, settings.fmax or assumed / 2]), settings.mel_scale)
    corners = mel_to_hz(np.linspace(low, high, settings.n_mels + 2), settings.mel_scale) * (rate / assumed)
    return slice(int((corners[1:-1] < _LOW_HZ).sum()), int((corners[1:-1] < _HIGH_HZ).sum()))


@lru_cache(maxsize=2)
def _from_cepstra(settings: Mfcc) -> Array:
    return np.linalg.pinv(cepstral_matrix(settings)).astype(np.float32)


def _smooth_mels(cepstra: Array, settings: Mfcc) -> Array:
    mels: Array = cepstra[:, : settings.n_ceps] @ _from_cepstra(settings)
    if settings.energy_c0:  # the level is then not in the cepstra
        mels += cepstra[:, :1] - mels[:, : settings.n_mels // 2].max(axis=1, keepdims=True)
    return mels
