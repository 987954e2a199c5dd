"""Streams that are made from a short-time spectrum. Those with the same frames share one transform."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.features.chain import Signal
from speechpack.features.framing import count_frames
from speechpack.features.spectral_settings import Linear
from speechpack.features.spectrum import Block, KernelAnalyser, NumpyAnalyser, Request, framing_of, kernel_can_analyse
from speechpack.kernel import Kernel
from speechpack.streams.maker import Maker
from speechpack.streams.recipe import Recipe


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
        analyser = partial(KernelAnalyser, kernel) if kernel else NumpyAnalyser
        self.analyse = analyser(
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
    spectrum = np.concatenate([block.spectrum for block in blocks])
    return Block(spectrum, np.concatenate(energies) if energies else None)
