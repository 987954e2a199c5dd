"""Streams that hold the samples themselves."""

from collections.abc import Iterator

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.core.settings import Conflicts
from speechpack.features.chain import BLOCK_SAMPLES, Signal
from speechpack.features.framing import count_frames
from speechpack.features.spectral_settings import Linear
from speechpack.streams.maker import Maker
from speechpack.streams.recipe import Recipe


class SoundMaker(Maker):
    frame_size = 1
    """Samples in a row."""

    def __init__(self, align: str | None, folder: str | None, recipe: Recipe) -> None:
        self.folder = folder
        self.frames = recipe.spectrum(align) if align else None
        self.borrowed = self.frames and (self.frames.win, self.frames.hop, self.frames.pad)

    def count_rows(self, num_samples: int) -> int:
        if self.frames:
            num_samples = count_frames(num_samples, self.frames) * self.frames.hop
        return -(-num_samples // self.frame_size)

    def pieces(self, signal: Signal, dtype: type[np.floating]) -> Iterator[Array]:
        """Yield the samples in pieces of whole rows."""
        size = self.frame_size
        for start, stop in spans(self.count_rows(signal.length) * size, BLOCK_SAMPLES // size * size):
            yield signal.waveform(start, stop, dtype)


def sound_conflicts(align: str | None, recipe: Recipe) -> Conflicts:
    if align is not None:
        yield from recipe.align_conflicts(align, Linear)
