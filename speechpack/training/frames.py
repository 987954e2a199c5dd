"""Blocks of frames for frame-level training, shuffled across utterances in bounded memory."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import UsageError
from speechpack.storage.hdf import decoded
from speechpack.training.batch import Batch, new_batch
from speechpack.training.options import Options
from speechpack.training.order import MIXING, chosen, even_out, repeated, select
from speechpack.training.source import Loader
from speechpack.training.stretches import ReadAhead, Stretches


def labels_frames(bundle: BundleReader, name: str, main: str) -> bool:
    """Whether a stream has a row for each frame, or one for the whole utterance."""
    lengths = bundle.lengths[name]
    return np.array_equal(lengths, bundle.lengths[main]) or bool((lengths == 1).all())


class _Pool(NamedTuple):
    """The frames of several consecutive blocks, in the order in which they are returned."""

    number: int
    utterances: Array
    offsets: Array
    rows: dict[str, Array]
    places: dict[str, Array]
    """Each frame's row."""


class FrameBlocks:
    """An epoch as blocks of frames, cut from the joined utterances. Frames are shuffled within a pool of blocks."""

    def __init__(self, bundle: BundleReader, options: Options, loaders: Mapping[str, Loader]) -> None:
        assert options.frames
        self.bundle, self.options, self.loaders = bundle, options, loaders
        for name in loaders:
            if not labels_frames(bundle, name, options.sort_by):
                raise UsageError(
                    f"batches: stream {name!r} does not have a row for each frame of {options.sort_by!r}; leave it out"
                )
        utterances = repeated(bundle, chosen(bundle, options), options).utterances
        stretches = Stretches(bundle) if options.order == "shards" else None
        groups = stretches.groups(utterances, options) if stretches else None
        self._utterances = utterances[select(bundle.lengths[options.sort_by][utterances], options, groups)]
        self._starts = boundaries(bundle.lengths[options.sort_by][self._utterances])
        total = int(self._starts[-1])
        if options.drop_last:
            total -= total % (options.frames * options.world_size)
        bounds = np.append(np.arange(0, total, options.frames), total)
        bounds = bounds if options.drop_last else even_out(bounds, options)
        count = (len(bounds) - 1) // options.world_size
        self._bounds = bounds[options.rank * count :][: count + 1]
        self._pool_blocks = max(1, options.buffer_frames // options.frames) if options.shuffled else 1
        self._pool: _Pool | None = None
        self._ahead = self._read_ahead(stretches) if stretches else None

    def _read_ahead(self, stretches: Stretches) -> ReadAhead:
        are_own = (self._starts[1:] > self._bounds[0]) & (self._starts[:-1] < self._bounds[-1])
        blocks = np.maximum(np.searchsorted(self._bounds, self._starts[:-1][are_own], "right") - 1, 0)
        pools = blocks // self._pool_blocks
        return ReadAhead(stretches, self._utterances[are_own], pools, list(self.loaders), self.options.world_size)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, number: int) -> Batch:
        pool = self._pool
        if pool is None or pool.number != number // self._pool_blocks:
            self._pool = pool = None  # one pool in memory, not two
            self._pool = pool = self._fill(number // self._pool_blocks)
        chosen = slice(*(self._bounds[number : number + 2] - self._bounds[pool.number * self._pool_blocks]))
        arrays = {"offsets": pool.offsets[chosen].copy()}
        for name, loader in self.loaders.items():
            places, context = pool.places[name][chosen], loader.context
            values = pool.rows[name][places[:, None] + np.arange(-context, context + 1) if context else places]
            arrays[name] = loader.finish(values.reshape(len(places), -1) if context else values)
        return new_batch(arrays, ids=decoded(self.bundle.tags[pool.utterances[chosen]]))

    def _fill(self, number: int) -> _Pool:
        if self._ahead:
            self._ahead.at(number)
        start, stop = self._bounds[[number * self._pool_blocks, min((number + 1) * self._pool_blocks, len(self))]]
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        utterances, own_starts = self._utterances[first : last + 1], self._starts[first : last + 2]
        firsts = np.maximum(start - own_starts[:-1], 0)
        counts = np.minimum(own_starts[1:], stop) - own_starts[:-1] - firsts
        order = np.arange(stop - start)
        if self.options.shuffled:
            order = self.options.random(MIXING, int(start)).permutation(order)
        owners = np.arange(len(counts)).repeat(counts)[order]
        rows, places = {}, {}
        for name, loader in self.loaders.items():
            if np.array_equal(self.bundle.lengths[name][utterances], np.diff(own_starts)):
                starts, stops = firsts - loader.context, firsts + counts + loader.context
                places[name] = order + (2 * owners + 1) * loader.context
            else:
                starts, stops, places[name] = np.zeros_like(firsts), np.ones_like(firsts), owners
            pieces = zip(utterances[:, None], starts[:, None], stops[:, None], (stops - starts).tolist(), strict=True)
            rows[name] = np.concatenate([loader.load(*piece)[0] for piece in pieces])
        return _Pool(number, utterances[owners], start + order - own_starts[owners], rows, places)
