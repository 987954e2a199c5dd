"""Mel-frequency cepstra."""

from speechpack.core.arrays import Array
from speechpack.core.settings import Conflicts
from speechpack.features.filterbank import cepstral_matrix
from speechpack.features.scaling import cepstra
from speechpack.features.spectral_settings import Mfcc
from speechpack.features.spectrum import Block
from speechpack.streams.kind import Kind
from speechpack.streams.kinds.mel import MelMaker, mel_conflicts
from speechpack.streams.recipe import Recipe


class MfccMaker(MelMaker):
    settings: Mfcc

    def __init__(self, name: str, settings: Mfcc, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        self.matrix = cepstral_matrix(settings)
        self.needs_energy = settings.energy_c0

    def static_rows(self, block: Block) -> Array:
        return cepstra(super().static_rows(block), block.energy, self.matrix, self.settings)


def _conflicts(settings: Mfcc, recipe: Recipe) -> Conflicts:
    if settings.n_ceps > settings.n_mels:
        yield "n_ceps", f"there cannot be more cepstra than n_mels ({settings.n_mels})"
    yield from mel_conflicts(settings, recipe)


KIND = Kind(settings=Mfcc, maker=MfccMaker, traits=frozenset({"spectral"}), conflicts=_conflicts)
