"""From samples to the rows that streams take from their spectra. numpy is the reference, and the kernel is faster."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from speechpack import kernel
from speechpack.core.arrays import Array, spans
from speechpack.features.filterbank import BandedFilters, logarithm, rescale
from speechpack.features.framing import Linear, as_frames, count_frames, padded_slice, window
from speechpack.kernel import Kernel

_BLOCK_VALUES = 1 << 17  # a block stays in the second-level cache
_LEAST_KERNEL_FRAMES = 128
_LOG_FACTORS = {None: 0.0, "ln": 1.0, "log10": 1 / math.log(10)}
_FRAMING = ("win", "hop", "n_fft", "pad", "pad_mode", "remove_dc", "frame_preemphasis", "window", "power", "eps")


def framing_of(settings: Linear) -> Linear:
    """The settings that shape the spectrum itself. Streams that agree on them share one transform."""
    return Linear(**{key: getattr(settings, key) for key in _FRAMING})


class Request(NamedTuple):
    """What one stream takes from a transform."""

    bins: int
    """How many of the lowest bins, if there are no filters."""
    filters: Array | None = None
    """(bins, filters) of float32."""
    scaling: Linear | None = None
    """Its logarithm is taken. Its gain, offset and clip follow, unless ``top`` must come before them."""

    @property
    def width(self) -> int:
        return self.bins if self.filters is None else int(self.filters.shape[1])


class Block(Struct, frozen=True, gc=False):
    """Consecutive frames, as one stream requested them."""

    spectrum: Array
    """(frames, width) of (re² + im² + eps) ** (power / 2), after any filters and scaling."""
    energy: Array | None
    """Each frame's sum of squares, before pre-emphasis and window."""


def kernel_can_analyse(engine: Kernel, settings: Linear) -> bool:
    return settings.power in (1, 2) and engine.can_transform(settings.n_fft)


class KernelAnalyser:
    """Computes a short-time spectrum in the kernel. No frame's result depends on another's."""

    def __init__(
        self, engine: Kernel, settings: Linear, requests: Sequence[Request], *, scale: float, with_energy: bool
    ) -> None:
        self.engine, self.settings, self.scale, self.with_energy = engine, settings, scale, with_energy
        s = settings
        padding = s.pad[0], kernel.PAD_MODES.index(s.pad_mode)
        framing = kernel.Framing(s.win, s.hop, s.n_fft, *padding, s.remove_dc, s.frame_preemphasis, int(s.power), s.eps)
        self._plan = engine.plan(framing, (window(s) * scale).astype(np.float32), tuple(map(_as_output, requests)))
        self._widths = [request.width for request in requests]
        self._block_frames = max(_LEAST_KERNEL_FRAMES, _BLOCK_VALUES >> (max(self._widths) - 1).bit_length())

    def __call__(self, samples: Array) -> Iterator[list[Block]]:
        """Yield a block for each request, a few frames at a time."""
        frames = count_frames(len(samples), self.settings)
        for first in range(0, frames, self._block_frames):
            count = min(frames - first, self._block_frames)
            rows = tuple([np.empty((count, width), np.float32) for width in self._widths])
            energy = np.empty(count, np.float32) if self.with_energy else None
            self.engine.analyse(self._plan, samples, first, rows, energy)
            if energy is not None:
                energy *= np.float32(self.scale**2)
            yield [Block(spectrum, energy) for spectrum in rows]


def _as_output(request: Request) -> kernel.Output:
    output = kernel.Output(request.width, None if request.filters is None else request.filters.T.copy())
    if (s := request.scaling) is None:
        return output
    factor = _LOG_FACTORS[s.log]
    output = output._replace(log_factor=factor, log_eps=s.log_eps, log_floor=factor * math.log(s.floor))
    if s.top is not None:
        return output
    least, most = s.clip or (output.least, output.most)
    return output._replace(gain=s.gain, offset=s.offset, least=least, most=most)


class NumpyAnalyser:
    """Computes a short-time spectrum with numpy. It reuses its buffers, so it is not thread-safe.

    Blocks have a fixed size and start at an utterance's first frame, so other utterances never affect the result.
    """

    def __init__(self, settings: Linear, requests: Sequence[Request], *, scale: float, with_energy: bool) -> None:
        self.settings, self.requests, self.scale, self.with_energy = settings, requests, scale, with_energy
        self._filters = [None if request.filters is None else BandedFilters(request.filters) for request in requests]
        self.bins = max((bank or request).bins for bank, request in zip(self._filters, requests, strict=True))
        # numpy keeps a transform in float32 only under norm="forward", whose 1/n the window undoes.
        self.window = (window(settings) * scale * settings.n_fft).astype(np.float32)
        size = max(1, _BLOCK_VALUES // settings.n_fft)
        self._frames = np.zeros((size, settings.n_fft), np.float32)
        self._transform: Array = np.empty((size, settings.n_fft // 2 + 1), np.complex64)
        self._spectrum = np.empty((size, self.bins), np.float32)

    def __call__(self, samples: Array) -> Iterator[list[Block]]:
        """Yield a block for each request, a few frames at a time."""
        s = self.settings
        for first, stop in spans(count_frames(len(samples), s), len(self._frames)):
            start = first * s.hop - s.pad[0]
            count = stop - first
            energy = self._fill(padded_slice(samples, start, start + (count - 1) * s.hop + s.win, s.pad_mode))
            transform = np.fft.rfft(self._frames[:count], norm="forward", out=self._transform[:count])
            spectrum = self._apply_power(np.abs(transform[:, : self.bins], out=self._spectrum[:count]))
            yield [
                Block(_scaled(bank(spectrum) if bank else spectrum[:, : request.bins], request.scaling), energy)
                for bank, request in zip(self._filters, self.requests, strict=True)
            ]

    def _fill(self, samples: Array) -> Array | None:
        """Put windowed frames in the buffer."""
        s = self.settings
        frames = as_frames(samples, s.win, s.hop)
        if s.remove_dc:
            frames = frames - np.einsum("ij->i", frames)[:, None] / np.float32(s.win)
        energy = np.einsum("ij,ij->i", frames, frames) * np.float32(self.scale**2) if self.with_energy else None
        if s.frame_preemphasis:
            firsts = frames[:, 0] - np.float32(s.frame_preemphasis) * frames[:, 0]  # each is its own predecessor
            frames = preemphasize(frames.ravel(), s.frame_preemphasis).reshape(frames.shape)
            frames[:, 0] = firsts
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


Analyser: TypeAlias = KernelAnalyser | NumpyAnalyser


def new_analyser(
    engine: Kernel | None, settings: Linear, requests: Sequence[Request], *, scale: float = 1, with_energy: bool = False
) -> Analyser:
    if engine:
        return KernelAnalyser(engine, settings, requests, scale=scale, with_energy=with_energy)
    return NumpyAnalyser(settings, requests, scale=scale, with_energy=with_energy)


def _scaled(values: Array, settings: Linear | None) -> Array:
    """A new array."""
    if settings is None:
        return values.copy()
    values = logarithm(values, settings)
    return rescale(values, settings) if settings.top is None else values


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
