"""An epoch as a list of items, each a few rows of utterances. No data is read."""

import heapq
from typing import NamedTuple

import numpy as np

from speechpack.batching import ordering
from speechpack.batching.options import Options
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import UsageError


class BatchRows(NamedTuple):
    """The utterance and the offset of each row in a batch."""

    utterances: Array
    offsets: Array
    """The frame at which each row starts."""


class Plan:
    """This rank's items. A row is an utterance, or a window of one."""

    def __init__(self, bundle: BundleReader, options: Options, grain: int) -> None:
        """Plan the epoch. Crops start at multiples of ``grain`` frames, where every stream has a row."""
        self.options = options
        all_lengths = bundle.lengths[options.sort_by]
        utterances = ordering.select(bundle, options)
        offsets, lengths = np.zeros(len(utterances), np.int64), all_lengths[utterances]
        if options.chunk:
            step = options.chunk_step or options.chunk
            counts = 1 + np.maximum(0, -((options.chunk - lengths) // step))
            utterances = utterances.repeat(counts)
            offsets = (np.arange(len(utterances)) - boundaries(counts)[:-1].repeat(counts)) * step
        elif options.crop:
            draws = options.random(ordering.CROPPING).random(len(bundle))[utterances]
            offsets = (draws * (np.maximum(lengths - options.crop, 0) // grain + 1)).astype(np.int64) * grain
        sizes = lengths + -lengths % options.reduction_factor
        if options.window:
            sizes = np.full(len(utterances), options.window + options.overlap)
        if options.max_frames and sizes.max(initial=0) > options.max_frames:
            raise UsageError(
                f"batches: {bundle[int(utterances[sizes.argmax()])].id!r} takes {sizes.max()} frames of "
                f"{options.sort_by!r}, above max_frames ({options.max_frames}); raise it, or leave that id out"
            )
        order, bounds = ordering.arrange(sizes if options.chunk or options.crop else lengths, sizes, options)
        self._utterances, self._offsets = utterances[order], offsets[order]
        if options.bptt:
            self._bounds = ordering.divide(bounds, options.world_size, options) if len(order) else bounds
            self._batches, self._steps = self._deal_steps(lengths[order], options.bptt)
        else:
            self._bounds = bounds if options.drop_last else ordering.even_out(bounds, options)
            turns = self._turns()
            self._batches = turns[: len(turns) - len(turns) % options.world_size][options.rank :: options.world_size]
            self._steps = np.zeros(len(self._batches), np.int64)

    def _turns(self) -> Array:
        count = len(self._bounds) - 1
        return self.options.random(ordering.DEALING).permutation(count) if self.options.shuffled else np.arange(count)

    def _deal_steps(self, lengths: Array, size: int) -> tuple[Array, Array]:
        """Give each batch to the rank with the fewest steps. Masked steps after a rank's last batch equalise them."""
        if not len(lengths):
            return lengths, lengths
        steps = np.maximum(1, -(-np.maximum.reduceat(lengths, self._bounds[:-1]) // size))
        loads, own = [(0, rank) for rank in range(self.options.world_size)], []
        for batch in self._turns().tolist():
            load, rank = loads[0]
            heapq.heapreplace(loads, (load + steps.item(batch), rank))
            if rank == self.options.rank:
                own.append(batch)
        counts = steps[own]
        counts[-1] += max(loads)[0] - counts.sum()
        return np.repeat(own, counts), np.arange(counts.sum()) - boundaries(counts)[:-1].repeat(counts)

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, number: int) -> BatchRows:
        batch = self._batches.item(number)
        rows = slice(self._bounds.item(batch), self._bounds.item(batch + 1))
        return BatchRows(
            self._utterances[rows], self._offsets[rows] + self._steps.item(number) * (self.options.bptt or 0)
        )
