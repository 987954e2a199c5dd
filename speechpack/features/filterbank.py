"""Mel filters and the cepstral transform, built in float64."""

from functools import lru_cache

import numpy as np

from speechpack.core.arrays import Array
from speechpack.features.spectral_settings import Mel, Mfcc

_SLANEY_STEP = np.log(6.4) / 27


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
    scale = settings.mel_scale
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
