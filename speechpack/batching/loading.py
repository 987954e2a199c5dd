"""Reads windows of one stream into a padded array, in the type and scale that a model takes."""

from collections.abc import Mapping

import numpy as np

from speechpack.arrays import Array
from speechpack.batching.normalizing import scales_for
from speechpack.batching.options import Options
from speechpack.bundle.reader import Bundle
from speechpack.errors import UsageError
from speechpack.statistics.reading import Scales


class Loader:
    def __init__(self, bundle: Bundle, name: str, options: Options, scales: Scales | None) -> None:
        self.bundle, self.name, self.scales = bundle, name, scales
        self.stream = stream = bundle.stream(name)
        self.context = options.context * (name == options.sort_by)
        self.pad = options.pad.get(name) if isinstance(options.pad, Mapping) else options.pad
        are_ids = stream.sparse or stream.kind == "codes"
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
        stream, lengths = self.stream, self.bundle.lengths[self.name][utterances]
        firsts = np.clip(starts, 0, lengths)
        lefts = np.clip(firsts - starts, 0, width)
        rights = (lefts + np.maximum(np.minimum(stops, lengths) - firsts, 0)).tolist()
        is_as_stored = self.dtype == stream.dtype and not self.scales
        out = (np.empty if is_as_stored else np.zeros)((len(utterances), width, *stream.shape), stream.dtype)
        places = list(zip(out, lefts.tolist(), rights, strict=True))
        self.bundle.read_many(self.name, utterances, firsts, [row[left:right] for row, left, right in places])
        out = out.astype(self.dtype, copy=False)
        if stream.full_scale != 1:
            out /= stream.full_scale
        pads = self._silence(utterances)
        if self.scales:
            mean, std = scales_for(self.bundle, self.scales, utterances)
            out -= mean[:, None]
            out /= std[:, None]
            pads = (pads - mean) / std
        if self.pad is not None:
            pads = np.full((1,), self.pad)
        pads = pads.astype(self.dtype)
        for number, (_, left, right) in enumerate(places):
            pad = pads[number % len(pads)]
            if left:
                out[number, :left] = pad
            out[number, right:] = pad
        return out

    def _silence(self, utterances: Array) -> Array:
        """The silence of each utterance, or one for all."""
        shape = (-1, *(1 for _ in self.stream.shape))
        codes = self.bundle.numbers(f"zero_code/{self.name}") if self.stream.kind == "codes" else None
        if codes is not None:
            return codes[utterances].reshape(shape)
        if self.stream.kind == "strings":
            return np.array([b""])
        pad = np.array([self.stream.pad])
        return pad.reshape(shape) if pad.ndim == 1 and self.scales else pad

    def finish(self, values: Array) -> Array:
        """One-hot ids, where asked. A pad value that is no id gives a row of zeros."""
        if not self.one_hot:
            return values
        classes = self.stream.levels or self.stream.dim
        if values.max(initial=0) >= classes and self.pad is None:
            raise UsageError(
                f"one_hot: {self.name!r} has ids beyond its declared {classes}; `speechpack import` mends that"
            )
        hot: Array = (values[..., None] == np.arange(classes)).astype(np.float32)
        return hot
