"""Turns the planned rows into a batch."""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from speechpack.batching.batch import Batch, Padding, new_batch
from speechpack.batching.loading import Loader
from speechpack.batching.options import Options
from speechpack.batching.plan import BatchRows, Plan
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError
from speechpack.storage.hdf import decoded

_SLACK_FRAMES = 3  # tools differ by so many in how they frame the ends


def rows_per_frame(bundle: BundleReader, name: str, main: str) -> Fraction | None:
    """How a stream keeps step with the main one, if it follows time at all."""
    rate, main_rate = bundle.streams[name].frame_rate, bundle.streams[main].frame_rate
    is_sequence = bundle.streams[name].is_sequence
    if name == main or (not is_sequence and np.array_equal(bundle.lengths[name], bundle.lengths[main])):
        return Fraction(1)
    if rate and main_rate:
        return Fraction(rate / main_rate).limit_denominator(1 << 17)
    lengths, frames = bundle.lengths[name], bundle.lengths[main]
    if not is_sequence and np.abs(lengths - frames).max() <= _SLACK_FRAMES:
        return Fraction(1)
    multiple = int(lengths[0] // max(frames[0], 1))  # another tool's waveform shows its hop by its lengths alone
    return Fraction(multiple) if not is_sequence and multiple and np.array_equal(lengths, frames * multiple) else None


class Collator:
    """Batches whose rows are utterances, or windows of them."""

    def __init__(self, bundle: BundleReader, options: Options, loaders: Mapping[str, Loader]) -> None:
        self.bundle, self.options, self.loaders = bundle, options, loaders
        main = options.sort_by
        ratios = {name: ratio for name in {main, *loaders} if (ratio := rows_per_frame(bundle, name, main))}
        for name, ratio in ratios.items():
            sizes = (options.window, options.overlap, options.chunk_step)
            if options.window and any((size or 0) * ratio % 1 for size in sizes):
                raise UsageError(
                    f"batches: a row of {name!r} spans {1 / ratio} of {main!r}, so it cannot follow these windows; "
                    f"make their sizes multiples of that, count in sort_by={name!r}, or leave it out of streams"
                )
        self.plan = Plan(bundle, options, math.lcm(*(ratio.denominator for ratio in ratios.values())))
        window = options.window and options.window + options.overlap
        self.padding = Padding(main, ratios, options.reduction_factor, window, options.time_first)

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, number: int) -> Batch:
        options, item = self.options, self.plan[number]
        spans = {name: self._span(name, item) for name in {options.sort_by, *self.loaders}}
        widths = self.padding.widths({name: int(lengths.max()) for name, (_, _, lengths) in spans.items()})
        arrays, timed = {}, {}
        for name, loader in self.loaders.items():
            starts, overlap, lengths = spans[name]
            steps = np.arange(widths[name], dtype=np.min_scalar_type(widths[name]))
            mask = steps < (lengths + overlap).astype(steps.dtype)[:, None]  # a narrow type compares faster
            values = _load(loader, item.utterances, starts - overlap, starts + lengths, mask)
            mask[:, :overlap] = False  # context is never a target
            timed[name], timed[f"{name}_mask"] = loader.finish(values), mask
            arrays[f"{name}_lengths"] = lengths
        if options.stop_tokens:
            last = self.bundle.lengths[options.sort_by][item.utterances] - 1 - item.offsets + options.overlap
            timed["stop_tokens"] = (np.arange(widths[options.sort_by]) >= last[:, None]).astype(np.float32)
        if options.window:
            arrays["offsets"] = item.offsets
        if options.bptt:
            arrays["reset"] = np.array(not item.offsets[0])
        if options.time_first:
            timed = {key: np.ascontiguousarray(values.swapaxes(0, 1)) for key, values in timed.items()}
        return new_batch(timed | arrays, decoded(self.bundle.tags[item.utterances]), self.padding)

    def _span(self, name: str, item: BatchRows) -> tuple[Array, int, Array]:
        """Where each row's own steps start, how many steps of overlap come before them, and their count."""
        options, lengths = self.options, self.bundle.lengths[name][item.utterances]
        ratio = self.padding.ratios.get(name)
        if not options.window or ratio is None:
            return np.zeros_like(lengths), 0, lengths
        starts = item.offsets * ratio.numerator // ratio.denominator
        return starts, int(options.overlap * ratio), np.clip(lengths - starts, 0, int(options.window * ratio))


def _load(loader: Loader, utterances: Array, starts: Array, stops: Array, filled: Array) -> Array:
    """Load rows, each step with its context side by side, earliest first."""
    context, width = loader.context, filled.shape[1]
    values = loader.load(utterances, starts - context, stops + context, width + 2 * context)
    if not context:
        return values
    stacked = values[:, np.arange(width)[:, None] + np.arange(2 * context + 1)]
    silence = loader.load(utterances, stops, stops, 1)
    stacked = np.where(filled.reshape(*filled.shape, *(1,) * (stacked.ndim - 2)), stacked, silence[:, None])
    return stacked.reshape(len(utterances), width, -1)
