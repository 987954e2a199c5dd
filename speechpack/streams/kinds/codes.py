"""Quantised waveforms, such as mu-law codes."""

from collections.abc import Iterator

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.features.chain import Signal
from speechpack.features.quantizing import Codes, code_dtype, dequantize, quantize
from speechpack.streams.kind import Kind
from speechpack.streams.recipe import Recipe
from speechpack.streams.sound import SoundMaker, sound_conflicts


class CodesMaker(SoundMaker):
    columns = ("zero_code",)

    def __init__(self, name: str, settings: Codes, recipe: Recipe) -> None:
        super().__init__(settings.align, settings.folder, recipe)
        self.settings, self.frame_size = settings, settings.frame_size
        is_framed = self.frame_size > 1
        self.stream = StreamInfo(
            "codes",
            code_dtype(settings),
            (self.frame_size,) if is_framed else (),
            self.frame_size if is_framed else settings.levels,
            labels=None if is_framed else [str(code) for code in range(settings.levels)],
            frame_rate=recipe.audio.sample_rate / self.frame_size,
            pad=int(quantize(np.zeros(1), settings)[0]),
            levels=settings.levels,
        )

    def blocks(self, signal: Signal) -> Iterator[Array]:
        for samples in self.pieces(signal, np.float64):
            yield quantize(samples, self.settings).reshape(-1, *self.stream.shape)

    def facts(self, signal: Signal) -> dict[str, int]:
        return {"zero_code": int(quantize(signal.level(np.zeros(1)), self.settings)[0])}


KIND = Kind(
    settings=Codes,
    maker=CodesMaker,
    traits=frozenset({"sound", "ids"}),
    conflicts=lambda settings, recipe: sound_conflicts(settings.align, recipe),
    stores_integer_samples=lambda settings: True,
    inverse=lambda rows, settings, audio: dequantize(rows.reshape(-1), settings),
    fidelity=3,
)
