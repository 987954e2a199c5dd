"""An epoch as a list of items, each a few rows of utterances. No data is read."""

import heapq
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, steps_within
from speechpack.core.errors import UsageError
from speechpack.training.options import Options
from speechpack.training.order import DEALING, Uses, arrange, chosen, divide, even_out, repeated, select
from speechpack.training.source import Source
from speechpack.training.stretches import ReadAhead, Stretches


class BatchRows(NamedTuple):
    uses: Uses
    offsets: Array
    """The frame at which each row starts."""


def fitting(source: Source, uses: Uses, options: Options) -> Array:
    """Whether each is within ``max_frames`` and ``pad_to``. Without ``skip_long``, one that is not is an error."""
    limits = [("pad_to", name, limit) for name, limit in options.pad_to.items()]
    if options.max_frames and not options.window:
        limits.append(("max_frames", options.sort_by, options.max_frames))
    fits = np.ones(len(uses.utterances), bool)
    for option, name, limit in limits:
        sizes = source.planned_lengths(name, uses)
        sizes = sizes + -sizes % (options.reduction_factor if name == options.sort_by else 1)
        if not options.skip_long and sizes.max(initial=0) > limit:
            raise UsageError(
                f"batches: {source.bundle[uses.utterances.item(sizes.argmax())].id!r} takes {sizes.max()} frames of "
                f"{name!r}, above {option} ({limit}); raise it, or leave such utterances out with skip_long=True"
            )
        fits &= sizes <= limit
    return fits


class Plan:
    """This rank's items. A row is an utterance, or a window of one."""

    def __init__(self, source: Source, options: Options, grain: int, usable: Array) -> None:
        """Plan an epoch of the ``usable`` utterances. Crops start at multiples of ``grain``, where all streams do."""
        self.options = options
        uses = repeated(source.bundle, chosen(source.bundle, options), options)
        fits = fitting(source, uses, options)
        kept = fits & usable[uses.utterances]
        self.too_long, self.left_out = np.unique(uses.utterances[~fits]), np.unique(uses.utterances[~kept])
        uses = uses.take(kept)
        lengths = source.planned_lengths(options.sort_by, uses)
        stretches = Stretches(source.bundle) if options.order == "shards" else None
        groups = stretches.groups(uses.utterances, options) if stretches else None
        places = select(lengths, options, groups)
        uses, lengths, groups = uses.take(places), lengths[places], None if groups is None else groups[places]
        offsets = np.zeros(len(lengths), np.int64)
        if options.chunk:
            step = options.chunk_step or options.chunk
            counts = 1 + np.maximum(0, -((options.chunk - lengths) // step))
            uses = uses.take(np.arange(len(lengths)).repeat(counts))
            offsets, groups = steps_within(counts) * step, None if groups is None else groups.repeat(counts)
        elif options.crop:
            draws = source.draws.uniform(uses, "crop")
            offsets = (draws * (np.maximum(lengths - options.crop, 0) // grain + 1)).astype(np.int64) * grain
        sizes = self._sizes(lengths, len(offsets))
        order, bounds = arrange(sizes if options.chunk or options.crop else lengths, sizes, options, groups)
        self._uses, self._offsets = uses.take(order), offsets[order]
        self._groups = None if groups is None else groups[order]
        if options.bptt:
            self._bounds = divide(bounds, options.world_size, options) if len(order) else bounds
            self._batches, self._steps = self._deal_steps(lengths[order], options.bptt)
        else:
            self._bounds = self._evened(bounds)
            self._batches = self._deal(sizes[order])
            self._steps = np.zeros(len(self._batches), np.int64)
        self._ahead = self._read_ahead(stretches, source) if stretches else None

    def _read_ahead(self, stretches: Stretches, source: Source) -> ReadAhead:
        counts = np.diff(self._bounds)[self._batches]
        utterances = self._uses.utterances[self._bounds[self._batches].repeat(counts) + steps_within(counts)]
        steps = np.arange(len(counts)).repeat(counts)
        return ReadAhead(stretches, utterances, steps, list(source.loaders), self.options.world_size)

    def _evened(self, bounds: Array) -> Array:
        options = self.options
        if not options.drop_last:
            return even_out(bounds, options)
        wanted = min(options.steps, bounds.item(-1) // options.world_size) * options.world_size
        return bounds if options.keeps_batches_whole else divide(bounds, wanted, options)

    def _sizes(self, lengths: Array, count: int) -> Array:
        """The frames that each of ``count`` rows takes at least, once it is padded."""
        options = self.options
        fixed = options.window + options.overlap if options.window else options.pad_to.get(options.sort_by)
        if not fixed:
            return np.asarray(lengths + -lengths % options.reduction_factor)
        if options.max_frames and fixed > options.max_frames:
            raise UsageError(
                f"batches: each row takes {fixed} frames of {options.sort_by!r}, above max_frames "
                f"({options.max_frames}); raise it"
            )
        return np.full(count, fixed)

    def _turns(self) -> Array:
        count = len(self._bounds) - 1
        turns = self.options.random(DEALING).permutation(count) if self.options.shuffled else np.arange(count)
        if self._groups is None:
            return turns
        middles = self._groups[self._bounds[:-1]] + self._groups[self._bounds[1:] - 1]
        return turns[np.argsort(middles[turns], kind="stable")]

    def _deal(self, sizes: Array) -> Array:
        """This rank's batches. Each step has one for every rank."""
        options, turns = self.options, self._turns()
        steps = turns[: len(turns) - len(turns) % options.world_size].reshape(-1, options.world_size)
        if self._groups is not None:  # each rank takes a run of groups
            return np.asarray(steps.reshape(options.world_size, -1)[options.rank])
        if options.balance_ranks and len(steps):
            longest = np.maximum.reduceat(sizes, self._bounds[:-1])
            costs = (longest * (1 if options.max_frames else np.diff(self._bounds)))[steps.ravel()]
            alike = np.argsort(costs, kind="stable").reshape(steps.shape)
            # The turns still decide the order of the steps, and of the ranks within each.
            steps = steps.ravel()[np.sort(alike[np.argsort(alike[:, 0])], axis=1)]
        return steps[:, options.rank]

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
        counts[-1] += max(max(loads)[0], self.options.steps) - counts.sum()
        return np.repeat(own, counts), steps_within(counts)

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, number: int) -> BatchRows:
        batch = self._batches.item(number)
        if self._ahead:
            self._ahead.at(number)
        rows = slice(self._bounds.item(batch), self._bounds.item(batch + 1))
        return BatchRows(
            self._uses.take(rows), self._offsets[rows] + self._steps.item(number) * (self.options.bptt or 0)
        )
