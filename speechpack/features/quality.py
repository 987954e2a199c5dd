"""Cheap measures of a clip, taken while it is in memory. ``inspect`` uses them to find bad clips."""

import math
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, fit
from speechpack.features.framing import as_frames

_FRAME_S = 0.02
_ACTIVE = 10 ** (-25 / 10)  # of the speech level
_SPECTRUM_FRAMES = 16
_SPECTRUM_SIZE = 256
_TAPER = np.blackman(_SPECTRUM_SIZE).astype(np.float32)
_EMPTY_BAND = 10 ** (-70 / 10)  # of the strongest band


class Quality(NamedTuple):
    """The quality measures of one clip."""

    peak: float
    dc: float
    clipped: float
    """The share of samples within 1% of the highest or lowest."""
    speech_db: float
    """The level of the loud frames (the 90th percentile), in dBFS."""
    noise_db: float
    """The level of the quiet frames (the 5th percentile)."""
    end_db: float
    """The level of the last frame."""
    source_s: float
    active_s: float
    lead_s: float
    tail_s: float
    bandwidth_hz: float


def measure_quality(samples: Array, rate: int, low: float, high: float) -> Quality:
    """Measure mono float32 samples, whose least and greatest values are ``low`` and ``high``."""
    size = min(round(_FRAME_S * rate), len(samples))
    frames = samples[len(samples) % size :].reshape(-1, size)  # the last frame ends with the clip
    means = np.vecdot(frames, np.ones(size, np.float32)) / size
    energies = np.vecdot(frames, frames) / size - means * means
    ranked = np.sort(energies)
    speech = max(ranked.item(len(ranked) * 9 // 10), ranked.item(-1) * _ACTIVE)
    active = np.flatnonzero(energies >= min(speech * _ACTIVE, ranked.item(-1)))
    margin = 0.005 * (high - low)
    clipped = np.count_nonzero(samples >= high - margin) + np.count_nonzero(samples <= low + margin)
    seconds = size / rate
    return Quality(
        peak=max(high, -low),
        dc=float(means.sum()) / len(means),
        clipped=int(clipped) / len(samples),
        speech_db=_decibels(speech),
        noise_db=_decibels(ranked.item(len(ranked) // 20)),
        end_db=_decibels(energies.item(-1)),
        source_s=len(samples) / rate,
        active_s=len(active) * seconds,
        lead_s=active.item(0) * seconds,
        tail_s=(len(frames) - 1 - active.item(-1)) * seconds,
        bandwidth_hz=_bandwidth(samples, rate, active[:: 1 + len(active) // _SPECTRUM_FRAMES] * size),
    )


def _decibels(energy: float) -> float:
    return 10 * math.log10(max(energy, 1e-12))


def _bandwidth(samples: Array, rate: int, starts: Array) -> float:
    """The highest frequency with any real energy, in a few frames of speech."""
    windows = as_frames(fit(samples, max(len(samples), _SPECTRUM_SIZE)), _SPECTRUM_SIZE, 1)
    frames = windows[np.minimum(starts, len(windows) - 1)] * _TAPER
    power = np.square(np.abs(np.fft.rfft(frames, norm="forward"))).sum(axis=0)
    return float(np.flatnonzero(power >= power[3:].max() * _EMPTY_BAND)[-1]) * rate / _SPECTRUM_SIZE
