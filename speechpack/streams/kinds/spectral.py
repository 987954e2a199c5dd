"""Linear spectra, mels, cepstra and energy. Streams with the same frames share one transform."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

import numpy as np

from speechpack.bundle.schema import TAIL, StreamInfo
from speechpack.core.arrays import Array, joined
from speechpack.core.errors import Fault
from speechpack.core.settings import AudioStreamSettings, Conflicts, FloatType, described
from speechpack.features import filterbank
from speechpack.features.chain import Signal
from speechpack.features.compact import step_for
from speechpack.features.filterbank import cepstra, cepstral_matrix, mel_filters
from speechpack.features.framing import (
    MAX_FILTER_WEIGHTS,
    MAX_VALUES_PER_LENGTH,
    MAX_VALUES_PER_SECOND,
    Linear,
    Mel,
    Mfcc,
    count_frames,
    count_rows,
)
from speechpack.features.inversion import spectrum_to_sound
from speechpack.features.spectrum import Analyser, Block, Request, framing_of, kernel_can_analyse, new_analyser
from speechpack.features.standard import Standardize
from speechpack.features.tail import Tail
from speechpack.kernel import Kernel
from speechpack.streams.kind import Kind, Maker
from speechpack.streams.recipe import Recipe

_MOST_VALUES_OF_TAIL = 1024  # a run keeps them in memory for each utterance


class SpectralMaker(Maker):
    """Computes one stream from blocks of a transform."""

    needs_energy = False
    needs_all_frames = False
    """Whether ``finish`` must be given the whole utterance at once."""

    def __init__(self, name: str, spectrum: Linear, recipe: Recipe) -> None:
        self.name, self.folder, self.scale = name, spectrum.folder, recipe.audio.scale
        self.frames = framing_of(spectrum)
        self.request = Request(spectrum.n_fft // 2 + 1)
        """What ``finish`` is given: by default, the whole spectrum as it is."""
        mirrored = 0 if spectrum.pad_mode == "zeros" else max(spectrum.pad) + 1
        self.least_samples = max(spectrum.win, mirrored)

    def count_rows(self, num_samples: int) -> int:
        return count_frames(num_samples, self.frames)

    def blocks(self, signal: Signal) -> Iterator[Array]:
        return (rows for _, rows in SharedTransform([self], self.kernel).blocks(signal))

    def can_use(self, kernel: Kernel) -> bool:
        return kernel_can_analyse(kernel, self.frames)

    @abstractmethod
    def finish(self, block: Block) -> Array: ...

    def stored(self, block: Block) -> Array:
        """Finish rows, in their stored type. Within a recipe's limits, float32 overflows only above the power 2."""
        rows, dtype = self.finish(block), self.stream.dtype
        if dtype != rows.dtype or self.frames.power > 2:
            with np.errstate(over="ignore"):
                rows = rows.astype(dtype, copy=False)
            if not np.isfinite(rows).all():
                detail = f"stream {self.name!r} has values that {dtype} cannot hold; change the recipe"
                raise Fault("not_finite", detail)
        return rows


class SharedTransform:
    """Runs one transform for several streams that have the same frames: in the kernel, if one is given."""

    def __init__(self, makers: Sequence[SpectralMaker], kernel: Kernel | None) -> None:
        self.makers = makers
        self.analyse = new_analyser(
            kernel,
            makers[0].frames,
            [maker.request for maker in makers],
            scale=makers[0].scale,
            with_energy=any(maker.needs_energy for maker in makers),
        )

    def blocks(self, signal: Signal) -> Iterator[tuple[str, Array]]:
        held: dict[SpectralMaker, list[Block]] = {}
        for blocks in self.analyse(signal.spectral()):
            for maker, block in zip(self.makers, blocks, strict=True):
                if maker.needs_all_frames:
                    held.setdefault(maker, []).append(block)
                else:
                    yield maker.name, maker.stored(block)
        for maker in list(held):
            yield maker.name, maker.stored(_joined(held.pop(maker)))


def _joined(blocks: list[Block]) -> Block:
    energies = [block.energy for block in blocks if block.energy is not None]
    spectrum = joined([block.spectrum for block in blocks])
    return Block(spectrum, joined(energies) if energies else None)


class LinearMaker(SpectralMaker):
    def __init__(self, name: str, settings: Linear, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        self.settings = settings
        self.request = self.request._replace(scaling=settings)
        self.needs_all_frames = settings.top is not None or settings.deltas > 0 or not settings.has_plain_rows
        frames = max(settings.stack * settings.row_multiple, 1 + (settings.standardize or Standardize()).ddof)
        self.least_samples = max(self.least_samples, settings.win + (frames - 1) * settings.hop - sum(settings.pad))
        silence = filterbank.silent_row(settings).tolist()
        tail = None if recipe.audio.length else Tail.of(settings)
        self._tail = tail if tail and tail.frames * len(silence) <= _MOST_VALUES_OF_TAIL else None
        self.columns = {TAIL: f"V{4 * self._tail.frames * len(silence)}"} if self._tail else {}
        self.stream = StreamInfo(
            type(settings).__name__.lower(),
            np.dtype(settings.dtype),
            (len(silence),),
            len(silence),
            frame_rate=recipe.audio.sample_rate / (settings.hop * settings.stack),
            pad=silence if len(set(silence)) > 1 else silence[0],
            store=settings.store,
            step=step_for(settings) if settings.store == "compact" else 0,
        )

    def count_rows(self, num_samples: int) -> int:
        return count_rows(num_samples, self.settings)

    def facts(self, signal: Signal) -> dict[str, int | bytes]:
        assert self._tail
        return {TAIL: self._tail.rows(signal.spectral(), self._analyse_tail).tobytes()}

    @cached_property
    def _tail_analyser(self) -> Analyser:
        assert self._tail
        settings = self._tail.unpadded
        return new_analyser(self.kernel, settings, [self.request._replace(scaling=settings)], scale=self.scale)

    def _analyse_tail(self, samples: Array) -> Array:
        return joined([block.spectrum for (block,) in self._tail_analyser(samples)])

    def static_rows(self, block: Block) -> Array:
        """The features without their deltas."""
        return block.spectrum if self.settings.top is None else filterbank.rescale(block.spectrum, self.settings)

    def finish(self, block: Block) -> Array:
        return filterbank.stored_rows(self.static_rows(block), self.settings)


def _spectrum_conflicts(settings: Linear, recipe: Recipe, width: int | None = None) -> Conflicts:
    """``width`` counts the values in a row without its deltas, where those are not the bins."""
    length = recipe.audio.length
    if settings.win > settings.n_fft:
        yield "win", f"the window ({settings.win}) is longer than n_fft ({settings.n_fft}); raise n_fft"
    if settings.store == "compact" and settings.log is None:
        yield "store", "`compact` is for logarithms, and this stream has `log: null`; leave it `plain`"
    if settings.clip and not settings.clip[0] < settings.clip[1]:
        yield "clip", "give the least value, then the greatest"
    if length is not None and length < max(settings.win, max(settings.pad) + 1):
        yield "win", f"audio.length ({length}) is shorter than the window or its padding"
    elif length is not None and count_rows(length, settings) <= (settings.standardize or Standardize()).ddof:
        yield "hop", f"audio.length ({length}) gives too few frames for a row; raise it"
    bins = settings.n_fft // 2 + 1
    row = (width or bins) * (1 + settings.deltas)
    per_second = max(bins, row) * recipe.audio.sample_rate // settings.hop
    if per_second > MAX_VALUES_PER_SECOND:
        what = f"n_fft {settings.n_fft} with hop {settings.hop} gives {per_second:,} values for each second of audio"
        yield "hop", f"{what}, over the limit of {MAX_VALUES_PER_SECOND:,}; raise hop or lower n_fft"
    if length is not None and (total := length // settings.hop * row) > MAX_VALUES_PER_LENGTH:
        what = f"audio.length ({length}) gives {total:,} values for each utterance"
        yield "hop", f"{what}, over the limit of {MAX_VALUES_PER_LENGTH:,}; raise hop or lower audio.length"


LINEAR = Kind(
    settings=Linear,
    maker=LinearMaker,
    traits=frozenset({"spectral"}),
    conflicts=_spectrum_conflicts,
    inverse=spectrum_to_sound,
    fidelity=2,
)


class MelMaker(LinearMaker):
    def __init__(self, name: str, settings: Mel, recipe: Recipe) -> None:
        super().__init__(name, settings, recipe)
        filters = mel_filters(settings, recipe.audio.sample_rate).astype(np.float32)
        self.request = self.request._replace(filters=filters)


def _mel_conflicts(settings: Mel, recipe: Recipe) -> Conflicts:
    yield from _spectrum_conflicts(settings, recipe, settings.n_mels)
    nyquist = (settings.mel_rate or recipe.audio.sample_rate) / 2
    if (settings.fmax or 0) > nyquist:
        yield "fmax", f"{settings.fmax:g} Hz is above Nyquist ({nyquist:g} Hz); lower it, or raise audio.sample_rate"
    if settings.fmin >= (settings.fmax or nyquist):
        yield "fmin", f"{settings.fmin:g} Hz is not below fmax; lower it"
    if (weights := settings.n_mels * (settings.n_fft // 2 + 1)) > MAX_FILTER_WEIGHTS:
        what = f"{settings.n_mels} filters for n_fft {settings.n_fft} have {weights:,} weights"
        yield "n_mels", f"{what}, over the limit of {MAX_FILTER_WEIGHTS:,}; lower n_mels or n_fft"
    elif empty := int((~mel_filters(settings, recipe.audio.sample_rate).any(axis=0)).sum()):
        yield "n_mels", f"{empty} mel filters would be empty, falling between bins; lower n_mels or raise n_fft"


MEL = Kind(
    settings=Mel,
    maker=MelMaker,
    traits=frozenset({"spectral"}),
    conflicts=_mel_conflicts,
    inverse=spectrum_to_sound,
    fidelity=1,
)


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
    yield from _mel_conflicts(settings, recipe)


MFCC = Kind(settings=Mfcc, maker=MfccMaker, traits=frozenset({"spectral"}), conflicts=_conflicts)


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


ENERGY = Kind(
    settings=Energy,
    maker=EnergyMaker,
    conflicts=lambda settings, recipe: recipe.align_conflicts(settings.align, Linear),
)
