"""Computes all of a recipe's streams that are made from audio. ``prepare`` and ``FrontEnd`` both go through here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeAlias, cast

import numpy as np

from speechpack import kernel
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, one_blas_thread
from speechpack.core.errors import Fault, require, some
from speechpack.features.chain import Chain, Loudness, Signal, run_chain
from speechpack.features.quantizers import Codes
from speechpack.streams.kind import Maker
from speechpack.streams.kinds import kind_of
from speechpack.streams.kinds.spectral import SharedTransform, SpectralMaker
from speechpack.streams.recipe import Filters, Recipe

NUMERICS = 2
"""The revision of decoding and of the audio chain. Raise it when their results change, so that no old row is reused."""

Signals: TypeAlias = Mapping[str | None, Signal]
"""The corpus's audio under None, and paired audio under its folder's name."""

_Source: TypeAlias = tuple[Callable[[Signal], Iterator[tuple[str, Array]]], str | None]
"""What makes the blocks of one or more streams, and the folder of its audio."""


class Extractor:
    """Computes a recipe's audio streams. Not thread-safe."""

    def __init__(self, recipe: Recipe, *, use_kernel: bool = True) -> None:
        self.recipe, self.chain = recipe, chain_of(recipe)
        self.makers: dict[str, Maker] = {}
        self.streams: dict[str, StreamInfo] = {}
        for name, settings in recipe.audio_streams().items():
            kind = kind_of(settings)
            self.makers[name] = cast(Callable[..., Maker], kind.maker)(name, settings, recipe)
            self.streams[name] = replace(self.makers[name].stream, traits=kind.traits)
        self.kernel = kernel.choose() if use_kernel else None
        for maker in self.makers.values():
            maker.kernel = self.kernel if self.kernel and maker.can_use(self.kernel) else None
        self.kernel_streams = [name for name, maker in self.makers.items() if maker.kernel]
        self.has_filters = recipe.filters != Filters()
        self._with_facts = {name: maker for name, maker in self.makers.items() if maker.columns}
        self.least_samples = max(maker.least_samples for maker in self.makers.values())
        self._sources: dict[tuple[str, ...], list[_Source]] = {}

    def notes_on_speed(self) -> list[str]:
        """What the user could change to get the kernel's speed."""
        if not kernel.is_installed():
            return [f"speechpack was installed without its compiled kernel, so it is slower; {kernel.HOW_TO_BUILD}"]
        spectral = [name for name, maker in self.makers.items() if isinstance(maker, SpectralMaker)]
        if self.kernel and (left := [name for name in spectral if name not in self.kernel_streams]):
            needs = "a power of 1 or 2, and an even n_fft above 16 with no prime factor over 7"
            return [f"{some(left)} is computed with numpy, which is slower; the compiled kernel needs {needs}"]
        return []

    def count_rows(self, num_samples: int) -> dict[str, int]:
        """The rows of each stream, for this many samples after trimming and before any fixed length."""
        length = self.recipe.audio.length or num_samples
        return {name: maker.count_rows(length) for name, maker in self.makers.items()}

    def count_rows_of_many(self, num_samples: Array) -> dict[str, Array]:
        fixed = self.recipe.audio.length
        lengths, which = np.unique(np.full_like(num_samples, fixed) if fixed else num_samples, return_inverse=True)
        return {
            name: np.fromiter(map(maker.count_rows, lengths.tolist()), np.int64)[which]
            for name, maker in self.makers.items()
        }

    def check_length(self, num_samples: int, *, with_filters: bool = True) -> None:
        """Raise the fault of an utterance that is too short, or that a filter leaves out."""
        if num_samples < self.least_samples:
            raise Fault(
                "too_short",
                f"{num_samples} samples are fewer than the {self.least_samples} of one window; check the file",
            )
        if with_filters and self.has_filters:
            recipe = self.recipe
            frames = self.count_rows(num_samples)[recipe.main_stream()]
            recipe.filters.check(duration_s=num_samples / recipe.audio.sample_rate, frames=frames)

    def blocks(self, signals: Signals, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        """Yield the rows of the named streams, a few at a time."""
        names = tuple(names)
        if names not in self._sources:
            self._sources[names] = self._sources_of(names)
        return chain.from_iterable([blocks(signals[folder]) for blocks, folder in self._sources[names]])

    def signals_of(self, samples: Array, peak: float) -> Signals:
        """From float32 samples at the recipe's rate. The filters do not apply."""
        signal = run_chain(samples, self.chain, peak)
        self.check_length(signal.stop - signal.start, with_filters=False)
        return dict.fromkeys([None, *self.recipe.paired_folders()], signal)

    def extract(self, signals: Signals) -> dict[str, Array]:
        """All streams, whole."""
        blocks = defaultdict(list)
        with one_blas_thread():
            for name, block in self.blocks(signals, self.streams):
                blocks[name].append(block)
        return {name: np.concatenate(blocks[name]) for name in self.streams}

    def _sources_of(self, names: Iterable[str]) -> list[_Source]:
        groups = defaultdict(list)
        others: list[_Source] = []
        for name in names:
            if isinstance(maker := self.makers[name], SpectralMaker):
                groups[maker.frames, maker.folder].append(maker)
            else:
                others.append((partial(_named_blocks, name, maker), maker.folder))
        return [
            (SharedTransform(makers, makers[0].kernel).blocks, folder) for (_, folder), makers in groups.items()
        ] + others

    def columns(self) -> dict[str, str]:
        """The keys of ``facts``, and their types."""
        makers = self._with_facts.items()
        return {f"{column}/{name}": dtype for name, maker in makers for column, dtype in maker.columns.items()}

    def facts(self, signals: Signals) -> dict[str, int | bytes]:
        return {
            f"{column}/{name}": value
            for name, maker in self._with_facts.items()
            for column, value in maker.facts(signals[maker.folder]).items()
        }


def _named_blocks(name: str, maker: Maker, signal: Signal) -> Iterator[tuple[str, Array]]:
    return ((name, rows) for rows in maker.blocks(signal))


def chain_of(recipe: Recipe) -> Chain:
    streams = recipe.streams.values()
    gate_codes = None
    if recipe.audio.gate is not None:
        first = next(stream for stream in streams if isinstance(stream, Codes))
        gate_codes = Codes(mu=first.mu, levels=first.levels, rounding=first.rounding)
    return Chain(recipe.audio, gate_codes, any(kind_of(stream).stores_integer_samples(stream) for stream in streams))


def required_tools(recipe: Recipe) -> dict[str, str]:
    """Check that the recipe's extras are installed. Returns the versions of the outside programs that it runs."""
    if isinstance(recipe.audio.normalize, Loudness) and recipe.audio.normalize.lufs is not None:
        require("pyloudnorm", "loudness", "LUFS loudness")
    tools: dict[str, str] = {}
    for stream in recipe.streams.values():
        tools |= kind_of(stream).tools(stream)
    return tools
