"""Converts stored rows back to audio."""

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.features.chain import Audio
from speechpack.features.filterbank import mel_filters, static_frames
from speechpack.features.framing import Linear, Mel, as_frames, window

_ITERATIONS = 48
_MOMENTUM = 0.99
_PIECE_FRAMES = 6000  # longer utterances are rebuilt piece by piece, to bound memory


def spectrum_to_sound(rows: Array, settings: Linear, audio: Audio) -> Array:
    """Rebuild samples from a linear or mel spectrum by Griffin-Lim. They sound rough, but are intelligible."""
    static = static_frames(rows, settings)
    padded = np.zeros((len(static) - 1) * settings.hop + settings.win, np.float32)
    for start, stop in spans(len(static), _PIECE_FRAMES):
        piece = _griffin_lim(_magnitudes(static[start:stop], settings, audio), settings)
        padded[start * settings.hop :][: len(piece)] = piece
    sound = padded[settings.pad[0] :][: len(static) * settings.hop]
    for factor in filter(None, (audio.preemphasis, settings.frame_preemphasis)):
        sound = np.convolve(sound, min(factor, 0.99) ** np.arange(1000))[: len(sound)]
    peak = np.abs(sound).max(initial=0)
    result: Array = (sound * (0.99 / peak if peak > 0.99 or (peak and settings.standardize) else 1)).astype(np.float32)
    return result


def _magnitudes(rows: Array, settings: Linear, audio: Audio) -> Array:
    values = (rows.astype(np.float64) - settings.offset) / settings.gain
    if settings.log:
        values = np.exp(values) if settings.log == "ln" else 10**values
    if isinstance(settings, Mel):
        # Non-negative least squares by multiplicative updates, from a flat spectrum under each filter.
        filters = mel_filters(settings, audio.sample_rate)
        filters_of_one = filters / filters.sum(axis=0)
        target = values / filters.sum(axis=0) @ filters_of_one.T
        values = target / np.maximum(filters_of_one.sum(axis=1), 1e-30)
        for _ in range(30):
            values *= target / np.maximum(values @ filters_of_one @ filters_of_one.T, 1e-30)
    magnitudes: Array = (np.maximum(values, 0) ** (1 / settings.power) / audio.scale).astype(np.float32)
    return magnitudes


def _griffin_lim(magnitudes: Array, settings: Linear) -> Array:
    """The fast variant, with momentum, from a fixed random phase."""
    taper = window(settings).astype(np.float32)
    weight = _overlap_add(np.broadcast_to(taper**2, (len(magnitudes), settings.win)), settings.hop)
    weight = np.maximum(weight, 0.05 * weight.max())

    def synthesize(phases: Array) -> Array:
        frames = np.fft.irfft(magnitudes * phases, settings.n_fft)[:, : settings.win]
        return np.asarray(_overlap_add(frames * taper, settings.hop) / weight)

    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(magnitudes.shape)).astype(np.complex64)
    previous = np.zeros_like(phases)
    for _ in range(_ITERATIONS):
        frames = as_frames(synthesize(phases), settings.win, settings.hop) * taper
        rebuilt = np.fft.rfft(frames, settings.n_fft, norm="forward")
        phases, previous = rebuilt - _MOMENTUM / (1 + _MOMENTUM) * previous, rebuilt
        phases /= np.abs(phases) + 1e-20
    return synthesize(phases)


def _overlap_add(frames: Array, hop: int) -> Array:
    count, win = frames.shape
    hops = np.zeros((count + win // hop, hop), np.float32)
    for shift, (start, stop) in enumerate(spans(win, hop)):
        hops[shift : shift + count, : stop - start] += frames[:, start:stop]
    return hops.reshape(-1)[: (count - 1) * hop + win]
