"""Linear spectra, mels, cepstra and energy. Those with the same frames share one transform."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from speechpack.arrays import Array
from speechpack.bundle.schema import Stream
from speechpack.errors import Fault
from speechpack.features import scaling
from speechpack.features.chain import Signal
from speechpack.features.filterbank import cepstral_matrix
from speechpack.features.framing import count_frames
from speechpack.features.spectrum import Analyser, Block, framing_of
from speechpack.recipe.settings import Energy, Linear, Mel, Mfcc, Recipe
from speechpack.streams.producer import Producer


class _Spectrum:
    """What one stream makes of the shared transform."""

    def __init__(self, settings: Linear, sample_rate: int) -> None:
        self.settings = settings
        self.filters = scaling.BandedFilters(settings, sample_rate) if isinstance(settings, Mel) else None
        self.cepstral = cepstral_matrix(settings) if isinstance(settings, Mfcc) else None
        self.bins = self.filters.bins if self.filters else settings.n_fft // 2 + 1
        self.needs_all_frames = settings.top is not None or settings.deltas > 0
        silence = scaling.silent_frame(settings).tolist()
        self.stream = Stream(
            type(settings).__name__.lower(),
            np.dtype(settings.dtype),
            (len(silence),),
            len(silence),
            frame_rate=sample_rate / settings.hop,
            pad=silence if len(set(silence)) > 1 else silence[0],
        )

    def begin(self, block: Block) -> Block:
        values = self.filters(block.spectrum) if self.filters else block.spectrum
        return Block(scaling.logarithm(values, self.settings), block.energy)

    def finish(self, block: Block) -> Array:
        rows = scaling.rescale(block.spectrum, self.settings)
        if isinstance(self.settings, Mfcc) and self.cepstral is not None:
            rows = scaling.cepstra(rows, block.energy, self.cepstral, self.settings)
        return scaling.with_deltas(rows, self.settings.deltas)


class _Energy:
    needs_all_frames = False

    def __init__(self, settings: Energy, frames: Linear, sample_rate: int) -> None:
        self.exponent, self.bins = 2 / frames.power, frames.n_fft // 2 + 1
        self.stream = Stream("energy", np.dtype(settings.dtype), (1,), 1, frame_rate=sample_rate / frames.hop)

    def begin(self, block: Block) -> Block:
        return block

    def finish(self, block: Block) -> Array:
        energy: Array = np.sqrt((block.spectrum**self.exponent).sum(axis=1, keepdims=True))
        return energy


class SpectralProducer(Producer):
    def __init__(self, frames: Linear, folder: str | None, names: list[str], recipe: Recipe) -> None:
        self.frames, self.folder = frames, folder
        self.outputs: dict[str, _Spectrum | _Energy] = {}
        rate, members = recipe.audio.sample_rate, [recipe.streams[name] for name in names]
        for name, settings in zip(names, members, strict=True):
            assert isinstance(settings, Linear | Energy)
            self.outputs[name] = (
                _Spectrum(settings, rate) if isinstance(settings, Linear) else _Energy(settings, frames, rate)
            )
        self.streams = {name: output.stream for name, output in self.outputs.items()}
        self.analyse = Analyser(
            frames,
            scale=recipe.audio.scale,
            bins=max(output.bins for output in self.outputs.values()),
            with_energy=any(isinstance(settings, Mfcc) and settings.energy_c0 for settings in members),
        )

    def count_rows(self, num_samples: int) -> int:
        return count_frames(num_samples, self.frames)

    def blocks(self, signal: Signal) -> Iterator[tuple[str, Array]]:
        held: dict[str, list[Block]] = defaultdict(list)
        for block in self.analyse(signal.spectral()):
            for name, output in self.outputs.items():
                if output.needs_all_frames:
                    held[name].append(output.begin(block))
                else:
                    yield self._cast(name, output.finish(output.begin(block)))
        for name in list(held):
            yield self._cast(name, self.outputs[name].finish(_joined(held.pop(name))))

    def _cast(self, name: str, rows: Array) -> tuple[str, Array]:
        """Give rows their stored type. Within a recipe's limits, float32 can overflow only above the power 2."""
        dtype = self.streams[name].dtype
        if dtype != rows.dtype or self.frames.power > 2:
            with np.errstate(over="ignore"):
                rows = rows.astype(dtype, copy=False)
            if not np.isfinite(rows).all():
                raise Fault("not_finite", f"stream {name!r} has values that {dtype} cannot hold; change the recipe")
        return name, rows


def _joined(blocks: list[Block]) -> Block:
    energies = [block.energy for block in blocks if block.energy is not None]
    spectrum = np.concatenate([block.spectrum for block in blocks])
    return Block(spectrum, np.concatenate(energies) if energies else None)


def producers(streams: Mapping[str, Linear | Energy], recipe: Recipe) -> Iterator[Producer]:
    groups: dict[tuple[Linear, str | None], list[str]] = defaultdict(list)
    for name, settings in streams.items():
        spectrum = recipe.spectrum(settings.align) if isinstance(settings, Energy) else settings
        groups[framing_of(spectrum), spectrum.folder].append(name)
    return (SpectralProducer(frames, folder, names, recipe) for (frames, folder), names in groups.items())
