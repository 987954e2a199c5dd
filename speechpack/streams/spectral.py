"""Streams that are made from a short-time spectrum. Those with the same frames share one transform."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.features.chain import Signal
from speechpack.features.framing import count_frames
from speechpack.features.spectral_settings import Linear
from speechpack.features.spectrum import Analyser, Block, framing_of
from speechpack.streams.maker import Maker
from speechpack.streams.recipe import Recipe


class SpectralMaker(Maker):
    """Computes one stream from blocks of a transform."""

    bins: int
    """How many of the lowest bins it needs."""
    needs_energy = False
    needs_all_frames = False
    """Whether ``finish`` must be given the whole utterance at once."""

    def __init__(self, name: str, spectrum: Linear, recipe: Recipe) -> None:
        self.name, self.folder, self.scale = name, spectrum.folder, recipe.audio.scale
        self.frames = framing_of(spectrum)
        mirrored = 0 if spectrum.pad_mode == "zeros" else max(spectrum.pad) + 1
        self.least_samples = max(spectrum.win, mirrored)

    def count_rows(self, num_samples: int) -> int:
        return count_frames(num_samples, self.frames)

    def blocks(self, signal: Signal) -> Iterator[Array]:
        return (rows for _, rows in SharedTransform([self]).blocks(signal))

    def begin(self, block: Block) -> Block:
        """The first step, which is taken block by block."""
        return block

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
    """Runs one transform for several streams that have the same frames."""

    def __init__(self, makers: Sequence[SpectralMaker]) -> None:
        self.makers = makers
        self.analyse = Analyser(
            makers[0].frames,
            scale=makers[0].scale,
            bins=max(maker.bins for maker in makers),
            with_energy=any(maker.needs_energy for maker in makers),
        )

    def blocks(self, signal: Signal) -> Iterator[tuple[str, Array]]:
        held: dict[SpectralMaker, list[Block]] = defaultdict(list)
        for block in self.analyse(signal.spectral()):
            for maker in self.makers:
                if maker.needs_all_frames:
                    held[maker].append(maker.begin(block))
                else:
                    yield maker.name, maker.stored(maker.begin(block))
        for maker in list(held):
            yield maker.name, maker.stored(_joined(held.pop(maker)))


def _joined(blocks: list[Block]) -> Block:
    energies = [block.energy for block in blocks if block.energy is not None]
    spectrum = np.concatenate([block.spectrum for block in blocks])
    return Block(spectrum, np.concatenate(energies) if energies else None)
