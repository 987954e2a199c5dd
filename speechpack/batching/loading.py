"""Reads windows of one stream into a padded array, in the type and scale that a model takes."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np

from speechpack.batching.normalizing import scales_for
from speechpack.batching.options import Options
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError
from speechpack.formats.statistics_reader import Scale, Scales


class Loader:
    """Loads one stream."""

    def __init__(self, bundle: BundleReader, name: str, options: Options, scales: Scales | None) -> None:
        self.bundle, self.name, self.scales = bundle, name, scales
        self.stream = stream = bundle.stream(name)
        self.context = options.context if name == options.sort_by else 0
        self.pad = options.pad.get(name) if isinstance(options.pad, Mapping) else options.pad
        are_ids = stream.holds_ids
        if are_ids and self.pad is not None and not float(self.pad).is_integer():
            self.pad = None  # a value for spectra is not an id
        self.one_hot = are_ids and not stream.shape if options.one_hot is True else name in (options.one_hot or ())
        if self.one_hot and not are_ids:
            raise UsageError(f"one_hot: stream {name!r} holds no ids")
        self.dtype = stream.dtype
        if are_ids or stream.kind == "durations":
            self.dtype = np.dtype(np.int64)
        elif stream.dtype == np.float16 or stream.full_scale != 1 or (scales and stream.dtype.kind != "f"):
            self.dtype = np.dtype(np.float32)

    def load(self, utterances: Array, starts: Array, stops: Array, width: int) -> Array:
        """Rows ``starts`` to ``stops`` of each utterance, as (utterances, width, ...). What they lack is silence."""
        lengths = self.bundle.lengths[self.name][utterances]
        firsts = np.minimum(np.maximum(starts, 0), lengths)
        pieces = self.bundle.views(self.name, utterances, firsts, np.maximum(np.minimum(stops, lengths), firsts))
        lefts = np.maximum(-starts, 0).tolist()
        scales = scales_for(self.bundle, self.scales, utterances) if self.scales else None
        pads, unit = self._silence(utterances, scales), self.stream.full_scale
        out = np.empty((len(utterances), width, *self.stream.shape), self.dtype)
        is_scaled = unit != 1 or scales is not None
        for number, (piece, left, pad) in enumerate(zip(pieces, lefts, cycle(pads))):
            right = left + len(piece)
            out[number, left:right] = piece
            if is_scaled:
                _rescale(out[number, left:right], unit, scales, number)
            if left:
                out[number, :left] = pad
            if right < width:
                out[number, right:] = pad
        self.bundle.check(utterances)
        return out

    def _silence(self, utterances: Array, scales: Scale | None) -> Array:
        """What pads each utterance, or one value for all."""
        if self.pad is not None or self.stream.kind == "strings":
            return np.array([b"" if self.pad is None else self.pad]).astype(self.dtype)
        codes = self.bundle.numbers(f"zero_code/{self.name}") if self.stream.kind == "codes" else None
        pads = np.array([self.stream.pad]) if codes is None else codes[utterances]
        return ((pads - scales.mean) / scales.std if scales else pads).astype(self.dtype)

    def finish(self, values: Array) -> Array:
        """One-hot ids, where asked. A pad value that is not an id gives a row of zeros."""
        if not self.one_hot:
            return values
        classes = self.stream.levels or self.stream.dim
        if values.max(initial=0) >= classes and self.pad is None:
            raise UsageError(
                f"one_hot: {self.name!r} has ids beyond its declared {classes}; `speechpack import` corrects that"
            )
        hot: Array = (values[..., None] == np.arange(classes)).astype(np.float32)
        return hot


def _rescale(rows: Array, unit: int, scales: Scale | None, number: int) -> None:
    """In place, while the rows are still in the cache."""
    if unit != 1:
        rows /= unit
    if scales:
        rows -= scales.mean[number % len(scales.mean)]
        rows /= scales.std[number % len(scales.std)]
