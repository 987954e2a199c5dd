"""Waveforms."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, as_samples
from speechpack.core.settings import AlignedTo, AudioStreamSettings, FolderName, described
from speechpack.features.chain import Signal
from speechpack.features.quantizing import to_int16
from speechpack.streams.kind import Kind
from speechpack.streams.recipe import Recipe
from speechpack.streams.sound import SoundMaker, sound_conflicts


class Waveform(AudioStreamSettings, frozen=True, kw_only=True):
    """Samples, stored as (samples, 1)."""

    dtype: Annotated[Literal["float32", "float16", "int16"], described("The stored type.")] = "float32"
    align: AlignedTo = None
    folder: FolderName = None


class WaveformMaker(SoundMaker):
    def __init__(self, name: str, settings: Waveform, recipe: Recipe) -> None:
        super().__init__(settings.align, settings.folder, recipe)
        self.stream = StreamInfo("waveform", np.dtype(settings.dtype), (1,), 1, frame_rate=recipe.audio.sample_rate)

    def blocks(self, signal: Signal) -> Iterator[Array]:
        dtype = self.stream.dtype
        for samples in self.pieces(signal, np.float32):
            rows = to_int16(samples) if dtype.kind == "i" else samples.astype(dtype, copy=False)
            yield rows[:, None]


KIND = Kind(
    settings=Waveform,
    maker=WaveformMaker,
    traits=frozenset({"sound"}),
    conflicts=lambda settings, recipe: sound_conflicts(settings.align, recipe),
    stores_integer_samples=lambda settings: settings.dtype == "int16",
    inverse=lambda rows, settings, audio: as_samples(rows),
    fidelity=4,
)
