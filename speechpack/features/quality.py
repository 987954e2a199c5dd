"""Cheap measures of a clip, taken while it is in memory. ``inspect`` uses them to find bad clips.

native/quality.c does the same in the kernel, so change the two together.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from speechpack import kernel
from speechpack.core.arrays import Array, fit
from speechpack.features.framing import as_frames
from speechpack.features.measures import Quality
from speechpack.kernel import Kernel

_FRAME_S = 0.02
_ACTIVE = 10 ** (-25 / 10)  # of the speech level
_SPECTRUM_FRAMES = 16
_SPECTRUM_SIZE = 256
_TAPER = np.blackman(_SPECTRUM_SIZE).astype(np.float32)
_EMPTY_BAND = 10 ** (-70 / 10)  # of the strongest band


class _Counts(NamedTuple):
    """The measures before they get their units. Levels are mean squares, and times are counted in frames."""

    dc: float
    speech: float
    noise: float
    end: float
    clipped: int
    active: int
    lead: int
    tail: int
    highest_bin: int


def measure_quality(samples: Array, rate: int, low: float, high: float, engine: Kernel | None) -> Quality:
    """Measure contiguous float32 samples of one channel, whose least and greatest values are ``low`` and ``high``."""
    size = min(round(_FRAME_S * rate), len(samples))
    counts = (
        engine.quality(_bandwidth_plan(engine), samples, size, low, high)
        if engine
        else _count(samples, size, low, high)
    )
    dc, speech, noise, end, clipped, active, lead, tail, highest_bin = counts
    seconds = size / rate
    return {
        "peak": max(high, -low),
        "dc": dc,
        "clipped": clipped / len(samples),
        "speech_db": _decibels(speech),
        "noise_db": _decibels(noise),
        "end_db": _decibels(end),
        "source_s": len(samples) / rate,
        "active_s": active * seconds,
        "lead_s": lead * seconds,
        "tail_s": tail * seconds,
        "bandwidth_hz": highest_bin * rate / _SPECTRUM_SIZE,
    }


def _decibels(energy: float) -> float:
    return 10 * math.log10(max(energy, 1e-12))


@cache
def _bandwidth_plan(engine: Kernel) -> object:
    framing = kernel.Framing(win=_SPECTRUM_SIZE, hop=_SPECTRUM_SIZE, n_fft=_SPECTRUM_SIZE, power=2)
    return engine.plan(framing, _TAPER, (kernel.Output(_SPECTRUM_SIZE // 2 + 1),))


def _count(samples: Array, size: int, low: float, high: float) -> _Counts:
    frames = samples[len(samples) % size :].reshape(-1, size)  # the last frame ends with the clip
    means = np.vecdot(frames, np.ones(size, np.float32)) / size
    energies = np.vecdot(frames, frames) / size - means * means
    ranked = np.sort(energies)
    speech = max(ranked.item(len(ranked) * 9 // 10), ranked.item(-1) * _ACTIVE)
    active = np.flatnonzero(energies >= min(speech * _ACTIVE, ranked.item(-1)))
    margin = 0.005 * (high - low)
    return _Counts(
        dc=float(means.sum()) / len(means),
        speech=speech,
        noise=ranked.item(len(ranked) // 20),
        end=energies.item(-1),
        clipped=int(np.count_nonzero(samples >= high - margin) + np.count_nonzero(samples <= low + margin)),
        active=len(active),
        lead=active.item(0),
        tail=len(frames) - 1 - active.item(-1),
        highest_bin=_highest_bin(samples, active[:: 1 + len(active) // _SPECTRUM_FRAMES] * size),
    )


def _highest_bin(samples: Array, starts: Array) -> int:
    """The highest frequency with any real energy, in a few frames of speech."""
    windows = as_frames(fit(samples, max(len(samples), _SPECTRUM_SIZE)), _SPECTRUM_SIZE, 1)
    frames = windows[np.minimum(starts, len(windows) - 1)] * _TAPER
    power = np.square(np.abs(np.fft.rfft(frames, norm="forward"))).sum(axis=0)
    return int(np.flatnonzero(power >= power[3:].max() * _EMPTY_BAND)[-1])
