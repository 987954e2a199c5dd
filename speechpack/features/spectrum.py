"""From samples to a spectrum: the hot loop, and the one function that a compiled kernel would replace."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.features.framing import as_frames, count_frames, padded_slice, window
from speechpack.features.spectral_settings import Linear

_BLOCK_SAMPLES = 1 << 17  # a block's frames and spectra stay in the second-level cache
_FRAMING = (
    "win",
    "hop",
    "n_fft",
    "pad",
    "pad_mode",
    "remove_dc",
    "frame_preemphasis",
    "window",
    "power",
    "eps",
)


def framing_of(settings: Linear) -> Linear:
    """The settings that shape the spectrum itself. Streams that agree on them share one transform."""
    return Linear(**{key: getattr(settings, key) for key in _FRAMING})


class Block(NamedTuple):
    spectrum: Array
    """(frames, bins) of (re² + im² + eps) ** (power / 2)."""
    energy: Array | None
    """Each frame's sum of squares, before pre-emphasis and window."""


class Analyser:
    """Computes a short-time spectrum. It reuses its buffers, so it is not thread-safe.

    Blocks have a fixed size and start at an utterance's first frame, so other utterances never affect the result.
    """

    def __init__(self, settings: Linear, *, scale: float, bins: int, with_energy: bool) -> None:
        self.settings, self.scale, self.bins, self.with_energy = settings, scale, bins, with_energy
        # numpy keeps a transform in float32 only under norm="forward", whose 1/n the window undoes.
        self.window = (window(settings) * scale * settings.n_fft).astype(np.float32)
        size = max(1, _BLOCK_SAMPLES // settings.n_fft)
        self._frames = np.zeros((size, settings.n_fft), np.float32)
        self._transform: Array = np.empty((size, settings.n_fft // 2 + 1), np.complex64)
        self._spectrum = np.empty((size, bins), np.float32)

    def __call__(self, samples: Array) -> Iterator[Block]:
        """Yield the spectrum of float32 samples block by block. The next block overwrites the last."""
        s = self.settings
        for first, stop in spans(count_frames(len(samples), s), len(self._frames)):
            start = first * s.hop - s.pad[0]
            count = stop - first
            energy = self._fill(padded_slice(samples, start, start + (count - 1) * s.hop + s.win, s.pad_mode))
            transform = np.fft.rfft(self._frames[:count], norm="forward", out=self._transform[:count])
            yield Block(self._apply_power(np.abs(transform[:, : self.bins], out=self._spectrum[:count])), energy)

    def _fill(self, samples: Array) -> Array | None:
        """Put windowed frames in the buffer."""
        s = self.settings
        frames = as_frames(samples, s.win, s.hop)
        if s.remove_dc:
            frames = frames - np.einsum("ij->i", frames)[:, None] / np.float32(s.win)
        energy = np.einsum("ij,ij->i", frames, frames) * np.float32(self.scale**2) if self.with_energy else None
        if s.frame_preemphasis:
            # Filtering the joined frames changes only each frame's first sample, which both windows set to zero.
            frames = preemphasize(frames.ravel(), s.frame_preemphasis).reshape(frames.shape)
        np.multiply(frames, self.window, out=self._frames[: len(frames), : s.win])
        return energy

    def _apply_power(self, magnitudes: Array) -> Array:
        s = self.settings
        if s.power == 1 and not s.eps:
            return magnitudes
        np.square(magnitudes, out=magnitudes)
        if s.eps:
            magnitudes += np.float32(s.eps)
        if s.power == 1:
            np.sqrt(magnitudes, out=magnitudes)
        elif s.power != 2:
            magnitudes **= np.float32(s.power / 2)
        return magnitudes


def preemphasize(samples: Array, factor: float) -> Array:
    """x[n] - factor * x[n-1], with x[-1] = 0.

    >>> preemphasize(np.array([1.0, 1.0, 0.0]), 0.5).tolist()
    [1.0, 0.5, -0.5]
    """
    result = np.empty_like(samples)
    result[0] = samples[0]
    np.multiply(samples[:-1], -factor, out=result[1:])
    result[1:] += samples[1:]
    return result
