"""All of a recipe's streams that are made from audio. Packing and inference both go through here."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from speechpack.arrays import Array
from speechpack.errors import Fault, require
from speechpack.features.chain import Signal
from speechpack.recipe.settings import Codes, Energy, Linear, Loudness, Recipe, Text, Waveform
from speechpack.streams import sound, spectral
from speechpack.streams.producer import Producer
from speechpack.text import phonemes

NUMERICS = 1
"""The revision of all that decides stored values. Raise it with any such fix, so that no old row is reused."""

_FAMILIES: dict[Any, Callable[[Any, Recipe], Iterator[Producer]]] = {
    Linear | Energy: spectral.producers,
    Waveform | Codes: sound.producers,
}


class Extractor:
    """It holds buffers, so one thread uses it at a time."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.producers = [
            producer
            for kinds, make in _FAMILIES.items()
            for producer in make({n: s for n, s in recipe.streams.items() if isinstance(s, kinds)}, recipe)
        ]
        self.streams = {name: stream for p in self.producers for name, stream in p.streams.items()}
        spectra = [stream for stream in recipe.streams.values() if isinstance(stream, Linear)]
        mirrored = [max(stream.pad) + 1 for stream in spectra if stream.pad_mode != "zeros"]
        self._least_samples = max([1, *mirrored, *(stream.win for stream in spectra)])

    def count_rows(self, num_samples: int) -> dict[str, int]:
        """The rows of each stream, for this many samples after trimming and before any fixed length."""
        if num_samples < self._least_samples:
            raise Fault(
                "too_short",
                f"{num_samples} samples are fewer than the {self._least_samples} of one window; check the file",
            )
        length = self.recipe.audio.length or num_samples
        return {name: producer.count_rows(length) for producer in self.producers for name in producer.streams}

    def blocks(self, signals: Mapping[str | None, Signal]) -> Iterator[tuple[str, Array]]:
        """``signals`` holds the corpus's audio under None, and paired audio under its folder's name."""
        for producer in self.producers:
            yield from producer.blocks(signals[producer.folder])

    def facts(self, signals: Mapping[str | None, Signal]) -> dict[str, int]:
        return {key: value for p in self.producers for key, value in p.facts(signals[p.folder]).items()}


def check_extras(recipe: Recipe) -> None:
    """Find out before any slow work whether what the recipe needs is installed."""
    if isinstance(recipe.audio.normalize, Loudness) and recipe.audio.normalize.lufs is not None:
        require("pyloudnorm", "loudness", "LUFS loudness")
    for stream in recipe.streams.values():
        if isinstance(stream, Text) and phonemes.needs_espeak(stream):
            phonemes.espeak_version(stream.language)
        if isinstance(stream, Text) and stream.units == "subwords":
            require("sentencepiece", "subwords", "subwords")
