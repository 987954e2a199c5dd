"""Waveforms, as samples or as codes."""

from collections.abc import Iterator, Mapping

import numpy as np

from speechpack.arrays import Array, spans
from speechpack.bundle.schema import Stream
from speechpack.features.chain import BLOCK_SAMPLES, Signal
from speechpack.features.framing import count_frames
from speechpack.features.quantizing import code_dtype, quantize, to_int16
from speechpack.recipe.settings import Codes, Recipe, Waveform
from speechpack.streams.producer import Producer


class _Sound(Producer):
    frame_size = 1

    def __init__(self, name: str, settings: Waveform | Codes, recipe: Recipe) -> None:
        self.name, self.folder = name, settings.folder
        self.frames = recipe.spectrum(settings.align) if settings.align else None

    def count_samples(self, num_samples: int) -> int:
        return count_frames(num_samples, self.frames) * self.frames.hop if self.frames else num_samples

    def count_rows(self, num_samples: int) -> int:
        return -(-self.count_samples(num_samples) // self.frame_size)

    def pieces(self, signal: Signal, dtype: type[np.floating]) -> Iterator[Array]:
        size = self.frame_size
        for start, stop in spans(self.count_rows(signal.length) * size, BLOCK_SAMPLES // size * size):
            yield signal.waveform(start, stop, dtype)


class WaveformProducer(_Sound):
    def __init__(self, name: str, settings: Waveform, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        self.dtype = np.dtype(settings.dtype)
        self.streams = {name: Stream("waveform", self.dtype, (1,), 1, frame_rate=recipe.audio.sample_rate)}

    def blocks(self, signal: Signal) -> Iterator[tuple[str, Array]]:
        for samples in self.pieces(signal, np.float32):
            rows = to_int16(samples) if self.dtype.kind == "i" else samples.astype(self.dtype, copy=False)
            yield self.name, rows[:, None]


class CodesProducer(_Sound):
    def __init__(self, name: str, settings: Codes, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        self.settings, self.frame_size = settings, settings.frame_size
        self.shape = (self.frame_size,) if self.frame_size > 1 else ()
        stream = Stream(
            "codes",
            code_dtype(settings),
            self.shape,
            self.frame_size if self.shape else settings.levels,
            labels=None if self.shape else [str(code) for code in range(settings.levels)],
            frame_rate=recipe.audio.sample_rate / self.frame_size,
            pad=int(quantize(np.zeros(1), settings)[0]),
            levels=settings.levels,
        )
        self.streams = {name: stream}

    def blocks(self, signal: Signal) -> Iterator[tuple[str, Array]]:
        for samples in self.pieces(signal, np.float64):
            yield self.name, quantize(samples, self.settings).reshape(-1, *self.shape)

    def facts(self, signal: Signal) -> dict[str, int]:
        return {f"zero_code/{self.name}": int(quantize(signal.level(np.zeros(1)), self.settings)[0])}


def producers(streams: Mapping[str, Waveform | Codes], recipe: Recipe) -> Iterator[Producer]:
    for name, settings in streams.items():
        if isinstance(settings, Codes):
            yield CodesProducer(name, settings, recipe)
        else:
            yield WaveformProducer(name, settings, recipe)
