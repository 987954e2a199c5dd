"""Mel spectra."""

import numpy as np

from speechpack.core.settings import Conflicts
from speechpack.features.filterbank import mel_filters
from speechpack.features.inversion import spectrum_to_sound
from speechpack.features.spectral_settings import MAX_FILTER_WEIGHTS, Mel
from speechpack.streams.kind import Kind
from speechpack.streams.kinds.linear import LinearMaker, spectrum_conflicts
from speechpack.streams.recipe import Recipe


class MelMaker(LinearMaker):
    def __init__(self, name: str, settings: Mel, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        filters = mel_filters(settings, recipe.audio.sample_rate).astype(np.float32)
        self.request = self.request._replace(filters=filters)


def mel_conflicts(settings: Mel, recipe: Recipe) -> Conflicts:
    yield from spectrum_conflicts(settings, recipe, settings.n_mels)
    nyquist = recipe.audio.sample_rate / 2
    if (settings.fmax or 0) > nyquist:
        yield "fmax", f"{settings.fmax:g} Hz is above Nyquist ({nyquist:g} Hz); lower it, or raise audio.sample_rate"
    if settings.fmin >= (settings.fmax or nyquist):
        yield "fmin", f"{settings.fmin:g} Hz is not below fmax; lower it"
    if (weights := settings.n_mels * (settings.n_fft // 2 + 1)) > MAX_FILTER_WEIGHTS:
        what = f"{settings.n_mels} filters for n_fft {settings.n_fft} have {weights:,} weights"
        yield "n_mels", f"{what}, over the limit of {MAX_FILTER_WEIGHTS:,}; lower n_mels or n_fft"
    elif empty := int((~mel_filters(settings, recipe.audio.sample_rate).any(axis=0)).sum()):
        yield "n_mels", f"{empty} mel filters would be empty, falling between bins; lower n_mels or raise n_fft"


KIND = Kind(
    settings=Mel,
    maker=MelMaker,
    traits=frozenset({"spectral"}),
    conflicts=mel_conflicts,
    inverse=spectrum_to_sound,
    fidelity=1,
)
