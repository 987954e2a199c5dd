"""Reads windows of one stream into a padded array, in the type and scale that a model takes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError
from speechpack.formats.statistics_reader import Scale, Scales
from speechpack.training.normalizing import scales_for
from speechpack.training.options import Options


def floor_depth(recipe: Mapping[str, Any] | None, name: str) -> float | None:
    """How far below an utterance's highest value its silence lies, if the recipe limits that, as Whisper's does."""
    settings = (recipe or {}).get("streams", {}).get(name) or {}
    has_floor = settings.get("top") is not None and settings["kind"] != "mfcc" and not settings["deltas"]
    return settings["top"] * settings["gain"] if has_floor and settings["gain"] > 0 else None


class Form:
    """How one stream looks in a batch, wherever its rows come from."""

    def __init__(self, name: str, stream: StreamInfo, options: Options, depth: float | None = None) -> None:
        self.name, self.stream = name, stream
        self.context = options.context if name == options.sort_by else 0
        self.pad = options.pad.get(name) if isinstance(options.pad, Mapping) else options.pad
        self.depth = depth if options.pad_to else None
        are_ids = stream.holds_ids
        if are_ids and self.pad is not None and not float(self.pad).is_integer():
            self.pad = None  # a value for spectra is not an id
        self.one_hot = are_ids and not stream.shape if options.one_hot is True else name in (options.one_hot or ())
        if self.one_hot and not are_ids:
            raise UsageError(f"one_hot: stream {name!r} holds no ids")

    def silence_after(self, pieces: Sequence[Array]) -> Array:
        """What pads each of some whole utterances, or one value for all."""
        if self.pad is not None or self.stream.kind == "strings":
            return np.array([b"" if self.pad is None else self.pad])
        if self.depth is None:
            return np.array([self.stream.pad])
        return np.array([np.maximum(piece.max() - np.float32(self.depth), self.stream.pad) for piece in pieces])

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


def batch_dtype(stream: StreamInfo, is_scaled: bool = False) -> np.dtype[Any]:
    if stream.holds_ids or stream.kind == "durations":
        return np.dtype(np.int64)
    is_converted = stream.dtype == np.float16 or stream.full_scale != 1 or (is_scaled and stream.dtype.kind != "f")
    return np.dtype(np.float32) if is_converted else stream.dtype


def pad_into(
    out: Array, pieces: Sequence[Array], lefts: Array, pads: Array, rescale: Callable[[Array, int], None] | None = None
) -> Array:
    """Put each piece into its row, after so many steps of padding. ``rescale`` changes it while it is in the cache."""
    width = out.shape[1]
    for number, (piece, left, pad) in enumerate(zip(pieces, lefts.tolist(), cycle(pads.astype(out.dtype)))):
        right = left + len(piece)
        out[number, left:right] = piece
        if rescale:
            rescale(out[number, left:right], number)
        if left:
            out[number, :left] = pad
        if right < width:
            out[number, right:] = pad
    return out


class Loader(Form):
    """Loads one stored stream."""

    def __init__(self, bundle: BundleReader, name: str, options: Options, scales: Scales | None) -> None:
        super().__init__(name, bundle.stream(name), options, floor_depth(bundle.recipe, name))
        self.bundle, self.scales, self.dtype = bundle, scales, batch_dtype(self.stream, bool(scales))

    def load(self, utterances: Array, starts: Array, stops: Array, width: int) -> Array:
        """Rows ``starts`` to ``stops`` of each utterance, as (utterances, width, ...). What they lack is silence."""
        lengths = self.bundle.lengths[self.name][utterances]
        firsts = np.minimum(np.maximum(starts, 0), lengths)
        pieces = self.bundle.views(self.name, utterances, firsts, np.maximum(np.minimum(stops, lengths), firsts))
        scales = self._scales_for(utterances)
        out = np.empty((len(utterances), width, *self.stream.shape), self.dtype)
        rescale = partial(self._rescale, scales) if scales or self.stream.full_scale != 1 else None
        pad_into(out, pieces, np.maximum(-starts, 0), self._silence(utterances, scales), rescale)
        self.bundle.check(utterances)
        return out

    def whole(self, utterances: Array) -> list[Array]:
        """Each utterance's rows, in an array of its own."""
        pieces, scales = [piece.astype(self.dtype) for piece in self._views(utterances)], self._scales_for(utterances)
        self.bundle.check(utterances)
        for number, piece in enumerate(pieces):
            self._rescale(scales, piece, number)
        return pieces

    def silence(self, utterances: Array) -> Array:
        return self._silence(utterances, self._scales_for(utterances))

    def _views(self, utterances: Array) -> list[Array]:
        lengths = self.bundle.lengths[self.name][utterances]
        return self.bundle.views(self.name, utterances, np.zeros_like(lengths), lengths)

    def _scales_for(self, utterances: Array) -> Scale | None:
        return scales_for(self.bundle, self.scales, utterances) if self.scales else None

    def _silence(self, utterances: Array, scales: Scale | None) -> Array:
        pads = self.silence_after(() if self.depth is None else self._views(utterances))
        if self.pad is not None or self.stream.has_gaps:
            return pads
        if self.stream.kind == "codes" and (codes := self.bundle.numbers(f"zero_code/{self.name}")) is not None:
            return codes[utterances]
        if not scales:
            return pads
        pads = pads.reshape(-1, *(1,) * len(self.stream.shape)) if pads.ndim == 1 else pads
        return np.asarray((pads - scales.mean) / scales.std)

    def _rescale(self, scales: Scale | None, rows: Array, number: int) -> None:
        if self.stream.full_scale != 1:
            rows /= self.stream.full_scale
        if scales:
            has_value = rows != 0 if self.stream.has_gaps else True
            np.subtract(rows, scales.mean[number % len(scales.mean)], out=rows, where=has_value)
            rows /= scales.std[number % len(scales.std)]
