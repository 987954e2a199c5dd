"""The energy of each frame."""

from typing import Annotated

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.settings import AudioStreamSettings, FloatType, described
from speechpack.features.spectral_settings import Linear
from speechpack.features.spectrum import Block
from speechpack.streams.kind import Kind
from speechpack.streams.recipe import Recipe
from speechpack.streams.spectral import SpectralMaker


class Energy(AudioStreamSettings, frozen=True, kw_only=True):
    """For each frame, the L2 norm of its magnitude spectrum, as FastSpeech 2 defines energy."""

    align: Annotated[str | None, described("The spectral stream whose frames to use; by default the first.")] = None
    dtype: FloatType = "float32"


class EnergyMaker(SpectralMaker):
    def __init__(self, name: str, settings: Energy, recipe: Recipe) -> None:
        super().__init__(name, recipe.spectrum(settings.align), recipe)
        self.borrowed = self.frames, self.folder
        frame_rate = recipe.audio.sample_rate / self.frames.hop
        self.stream = StreamInfo("energy", np.dtype(settings.dtype), (1,), 1, frame_rate=frame_rate)

    def finish(self, block: Block) -> Array:
        energy: Array = np.sqrt((block.spectrum ** (2 / self.frames.power)).sum(axis=1, keepdims=True))
        return energy


KIND = Kind(
    settings=Energy,
    maker=EnergyMaker,
    conflicts=lambda settings, recipe: recipe.align_conflicts(settings.align, Linear),
)
