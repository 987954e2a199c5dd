"""Linear spectra."""

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.settings import Conflicts
from speechpack.features import scaling
from speechpack.features.inversion import spectrum_to_sound
from speechpack.features.spectral_settings import MAX_VALUES_PER_LENGTH, MAX_VALUES_PER_SECOND, Linear
from speechpack.features.spectrum import Block
from speechpack.streams.kind import Kind
from speechpack.streams.recipe import Recipe
from speechpack.streams.spectral import SpectralMaker


class LinearMaker(SpectralMaker):
    def __init__(self, name: str, settings: Linear, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        self.settings = settings
        self.request = self.request._replace(scaling=settings)
        self.needs_all_frames = settings.top is not None or settings.deltas > 0
        silence = scaling.silent_frame(settings).tolist()
        self.stream = StreamInfo(
            type(settings).__name__.lower(),
            np.dtype(settings.dtype),
            (len(silence),),
            len(silence),
            frame_rate=recipe.audio.sample_rate / settings.hop,
            pad=silence if len(set(silence)) > 1 else silence[0],
        )

    def static_rows(self, block: Block) -> Array:
        """The features without their deltas."""
        return block.spectrum if self.settings.top is None else scaling.rescale(block.spectrum, self.settings)

    def finish(self, block: Block) -> Array:
        return scaling.with_deltas(self.static_rows(block), self.settings.deltas)


def spectrum_conflicts(settings: Linear, recipe: Recipe, width: int | None = None) -> Conflicts:
    """``width`` counts the values in a row without its deltas, where those are not the bins."""
    length = recipe.audio.length
    if settings.win > settings.n_fft:
        yield "win", f"the window ({settings.win}) is longer than n_fft ({settings.n_fft}); raise n_fft"
    if settings.clip and not settings.clip[0] < settings.clip[1]:
        yield "clip", "give the least value, then the greatest"
    if length is not None and length < max(settings.win, max(settings.pad) + 1):
        yield "win", f"audio.length ({length}) is shorter than the window or its padding"
    bins = settings.n_fft // 2 + 1
    row = (width or bins) * (1 + settings.deltas)
    per_second = max(bins, row) * recipe.audio.sample_rate // settings.hop
    if per_second > MAX_VALUES_PER_SECOND:
        what = f"n_fft {settings.n_fft} with hop {settings.hop} gives {per_second:,} values for each second of audio"
        yield "hop", f"{what}, over the limit of {MAX_VALUES_PER_SECOND:,}; raise hop or lower n_fft"
    if length is not None and (total := length // settings.hop * row) > MAX_VALUES_PER_LENGTH:
        what = f"audio.length ({length}) gives {total:,} values for each utterance"
        yield "hop", f"{what}, over the limit of {MAX_VALUES_PER_LENGTH:,}; raise hop or lower audio.length"


KIND = Kind(
    settings=Linear,
    maker=LinearMaker,
    traits=frozenset({"spectral"}),
    conflicts=spectrum_conflicts,
    inverse=spectrum_to_sound,
    fidelity=2,
)
