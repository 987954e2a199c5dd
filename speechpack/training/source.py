"""Where the rows of batches come from: the stored ones, or those that transforms make of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import TAIL, StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, UsageError, some
from speechpack.formats.statistics import Scale, Scales
from speechpack.training.normalize import scales_for
from speechpack.training.options import Options
from speechpack.training.order import Draws, Uses
from speechpack.training.transform import Arrays, Ending, Function, Streams, Transform, described

if TYPE_CHECKING:
    from speechpack.features.tail import Tail

_EDGE_FRAMES = 3  # by which a model's frames may differ from the duration times their rate


def _tail_of(recipe: Mapping[str, Any] | None, name: str, options: Options) -> "Tail | None":
    settings = (recipe or {}).get("streams", {}).get(name) or {}
    if not options.pad_to or settings.get("top") is None:
        return None
    from speechpack.features.tail import Tail

    return Tail.of_stored(settings)


def as_transforms_see_it(stream: StreamInfo, settings: Mapping[str, Any]) -> StreamInfo:
    stream = replace(stream, blocks=(1 + settings.get("deltas", 0)) * settings.get("stack", 1))
    return replace(stream, traits=stream.traits | {"standardized"}) if settings.get("standardize") else stream


class Form:
    """How one stream looks in a batch, wherever its rows come from."""

    def __init__(self, name: str, stream: StreamInfo, options: Options, tail: "Tail | None" = None) -> None:
        self.name, self.stream = name, stream
        self.context = options.context if name == options.sort_by else 0
        self.pad = options.pad.get(name) if isinstance(options.pad, Mapping) else options.pad
        self.tail = tail
        self.has_tail = bool(tail) and name in options.pad_to and self.pad is None
        """Whether its rows run on into their padding, as the features of a padded sound do."""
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
        if self.tail is None:
            return np.array([self.stream.pad])
        return np.array([np.maximum(self.tail.floor_of(piece), self.stream.pad) for piece in pieces])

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


def _pad_into(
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


def loaded_stream(bundle: BundleReader, name: str) -> StreamInfo:
    """A stored stream with what its recipe adds: whether it is of another folder's audio, and what durations count."""
    stream, settings = bundle.stream(name), (bundle.recipe or {}).get("streams", {}).get(name) or {}
    if settings and stream.kind == "durations":
        frames = bundle.streams.get(settings["align"] or bundle.main_stream)
        return replace(stream, counted_rate=frames.frame_rate if frames else None)
    if bundle.is_embedding(name):
        return replace(stream, kind="embedding")
    if not settings and not stream.frame_rate and _grows_with_sound(bundle, name):
        return replace(stream, traits=stream.traits | {"timed"})
    stream = as_transforms_see_it(stream, settings)
    is_paired = settings.get("folder") and settings["kind"] != "alignment"
    return replace(stream, traits=stream.traits | {"paired"}) if is_paired else stream


def _grows_with_sound(bundle: BundleReader, name: str) -> bool:
    """Whether a stream that was written without its frame rate evidently has one."""
    if not bundle.own_waveform:
        return False
    rows, samples = bundle.lengths[name], bundle.lengths[bundle.own_waveform]
    errors = np.abs(rows - samples * (rows.sum() / samples.sum()))
    return bool(errors.max() <= _EDGE_FRAMES < np.ptp(rows) / 4)


class Loader(Form):
    """Loads one stored stream."""

    def __init__(self, bundle: BundleReader, name: str, options: Options, scales: Scales | None) -> None:
        super().__init__(name, loaded_stream(bundle, name), options, _tail_of(bundle.recipe, name, options))
        self.bundle, self.scales, self.dtype = bundle, scales, batch_dtype(self.stream, bool(scales))
        self.has_tails = self.has_tail and bundle.has_column(f"{TAIL}/{name}")
        """Whether any are stored."""

    def load(self, utterances: Array, starts: Array, stops: Array, width: int) -> Array:
        """Rows ``starts`` to ``stops`` of each utterance, as (utterances, width, ...). What they lack is silence."""
        lengths = self.bundle.lengths[self.name][utterances]
        firsts = np.minimum(np.maximum(starts, 0), lengths)
        pieces = self.bundle.views(self.name, utterances, firsts, np.maximum(np.minimum(stops, lengths), firsts))
        scales = self._scales_for(utterances)
        if self.has_tail:
            pieces = self._with_tails(pieces, utterances, width - 2 * self.context)
        out = np.empty((len(utterances), width, *self.stream.shape), self.dtype)
        rescale = partial(self._rescale, scales) if scales or self.stream.full_scale != 1 else None
        _pad_into(out, pieces, np.maximum(-starts, 0), self._silence(utterances, scales, pieces), rescale)
        self.bundle.check(utterances)
        return out

    def whole(self, utterances: Array) -> list[Array]:
        """Each utterance's rows, in an array of its own."""
        pieces, scales = [piece.astype(self.dtype) for piece in self._views(utterances)], self._scales_for(utterances)
        self.bundle.check(utterances)
        for number, piece in enumerate(pieces):
            self._rescale(scales, piece, number)
        return pieces

    def silence(self, utterances: Array, width: int) -> Array:
        pieces = self._with_tails(self._views(utterances), utterances, width) if self.has_tail else []
        return self._silence(utterances, self._scales_for(utterances), pieces)

    def tail_of(self, utterance: int) -> Array | None:
        """Its bytes are zeros in a copy of a mix, where a corpus lacks them."""
        tail = self.bundle.value_of(f"{TAIL}/{self.name}", utterance) if self.has_tails else None
        return None if tail is None or not tail.any() else tail.view("<f4")

    def _with_tails(self, pieces: list[Array], utterances: Array, width: int) -> list[Array]:
        assert self.tail
        tails = map(self.tail_of, utterances.tolist())
        return [self.tail.joined(rows, own, width) for rows, own in zip(pieces, tails, strict=True)]

    def _views(self, utterances: Array) -> list[Array]:
        lengths = self.bundle.lengths[self.name][utterances]
        return self.bundle.views(self.name, utterances, np.zeros_like(lengths), lengths)

    def _scales_for(self, utterances: Array) -> Scale | None:
        return scales_for(self.bundle, self.scales, utterances) if self.scales else None

    def _silence(self, utterances: Array, scales: Scale | None, with_tails: list[Array]) -> Array:
        has_rows = self.has_tail and all(map(len, with_tails))
        pads = self.silence_after(with_tails if has_rows else self._views(utterances) if self.tail else ())
        if self.pad is not None or self.stream.has_gaps:
            return pads
        if self.stream.kind == "codes":
            codes = (self.bundle.value_of(f"zero_code/{self.name}", index) for index in utterances.tolist())
            return np.array([self.stream.pad if code is None else code for code in codes])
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


class BatchStreams(Protocol):
    """The streams of one batch's utterances."""

    lengths: dict[str, Array]
    """Of each stream in the batch, and of the one that measures time."""
    forms: Mapping[str, Form]
    constants: dict[str, Array]
    """Values with no time axis, which a transform has added."""

    def load(self, name: str, starts: Array, stops: Array, width: int) -> Array: ...


class Source:
    hidden: Sequence[str] = ()
    """The streams that are loaded only for transforms."""

    def __init__(self, bundle: BundleReader, options: Options, loaders: Mapping[str, Loader]) -> None:
        self.bundle, self.options, self.loaders, self.draws = bundle, options, loaders, Draws(bundle, options)
        self.streams: dict[str, StreamInfo] = {name: bundle.streams[name] for name in bundle.streams if name in loaders}
        """Those in the batches, as far as they are known before any is made, and the one that measures time."""
        if options.sort_by in bundle.streams:
            self.streams[options.sort_by] = bundle.streams[options.sort_by]

    def planned_lengths(self, name: str, uses: Uses) -> Array:
        return self.bundle.lengths[name][uses.utterances]

    def rows(self, uses: Uses) -> BatchStreams:
        return _StoredStreams(self, uses)


class _StoredStreams:
    def __init__(self, source: Source, uses: Uses) -> None:
        self._loaders, self._utterances = source.loaders, uses.utterances
        self.lengths = {name: source.planned_lengths(name, uses) for name in source.streams}
        self.forms: Mapping[str, Form] = source.loaders
        self.constants: dict[str, Array] = {}

    def load(self, name: str, starts: Array, stops: Array, width: int) -> Array:
        return self._loaders[name].load(self._utterances, starts, stops, width)


def stages(stored: Streams, transforms: Sequence[Function]) -> list[Streams]:
    """The streams before each transform and after the last, but for what the user's own ones add or remove."""
    found, is_certain = [stored], True
    for number, transform in enumerate(transforms):
        if not callable(transform) or isinstance(transform, type):
            raise UsageError(
                f"batches: {transform!r:.80} is no transform; give a function, or an object such as Gain()"
            )
        if isinstance(transform, Transform) and is_certain:
            transform.check(found[-1], transforms[:number])
        is_certain &= isinstance(transform, Transform)
        found.append(transform.streams_after(found[-1]) if isinstance(transform, Transform) else found[-1])
    return found


class TransformedSource(Source):
    def __init__(
        self, bundle: BundleReader, options: Options, loaders: Mapping[str, Loader], hidden: Sequence[str]
    ) -> None:
        super().__init__(bundle, options, loaders)
        self.hidden = hidden
        self._stages = stages({name: loader.stream for name, loader in loaders.items()}, options.transform)
        self.streams = dict(self._stages[-1])
        self._last: dict[tuple[int, int], Arrays] = {}

    def planned_lengths(self, name: str, uses: Uses) -> Array:
        lengths = {stored: self.bundle.lengths[stored][uses.utterances] for stored in self.loaders}
        for transform, streams, draws in self._steps(uses):
            if isinstance(transform, Transform):
                lengths = transform.lengths_after(lengths, streams, draws)
        return lengths[name]

    def _steps(self, uses: Uses) -> Iterator[tuple[Function, Streams, Array]]:
        """Each transform, with the streams before it and its draws. The plan and the batches must have the same."""
        for number, transform in enumerate(self.options.transform):
            yield transform, self._stages[number], self.draws.uniform(uses, f"transform {number}")

    def rows(self, uses: Uses) -> BatchStreams:
        """With windows, the next batch often has the same utterances, so those are kept."""
        keys, known = list(zip(uses.utterances.tolist(), uses.repeats.tolist(), strict=True)), self._last
        new = {key: place for place, key in enumerate(keys) if key not in known}
        made = known | dict(zip(new, self._transformed(uses.take(np.fromiter(new.values(), int))), strict=True))
        self._last = {key: made[key] for key in keys} if self.options.window else {}
        return _TransformedStreams(self, uses, [made[key] for key in keys])

    def _transformed(self, uses: Uses) -> list[Arrays]:
        if not len(uses.utterances):
            return []
        stored = {name: loader.whole(uses.utterances) for name, loader in self.loaders.items()}
        steps, results = list(self._steps(uses)), []
        for place, (utterance, repeat) in enumerate(zip(uses.utterances.tolist(), uses.repeats.tolist(), strict=True)):
            arrays = Arrays({name: pieces[place] for name, pieces in stored.items()})
            arrays.endings = {
                name: Ending(tail, arrays[name][-1].copy())
                for name, loader in self.loaders.items()
                if not loader.scales and (tail := loader.tail_of(utterance)) is not None
            }
            rng = self.draws.generator(utterance, repeat)
            try:
                for transform, streams, draws in steps:
                    arrays = _applied(transform, arrays, streams, rng, draws.item(place))
            except Fault as fault:
                raise SpeechpackError(
                    f"batches: {self.bundle[utterance].id!r} cannot be transformed: {fault}"
                ) from None
            except Exception as error:
                error.add_note(f"while the utterance {self.bundle[utterance].id!r} was transformed")
                raise
            arrays |= {name: np.asarray(values) for name, values in arrays.items()}
            results.append(arrays)
        return results

    def form_of(self, name: str, streams: Streams) -> Form:
        if name in self.loaders and self.loaders[name].stream is streams[name]:
            return self.loaders[name]
        ours = (transform for transform in self.options.transform if isinstance(transform, Transform))
        recipe = next((transform.recipe for transform in ours if transform.made.get(name) is streams[name]), None)
        return Form(name, streams[name], self.options, _tail_of(recipe, name, self.options))


def _applied(transform: Function, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> Arrays:
    if isinstance(transform, Transform):
        transform.apply(arrays, described(arrays, streams), rng, draw)
        return arrays
    arrays.streams = streams
    if not isinstance(returned := transform(arrays, rng), Mapping):
        raise UsageError(f"batches: the transform {transform!r:.80} must return a dict of arrays, not {returned!r:.40}")
    result = Arrays(returned)
    result.endings = arrays.endings
    return result


def _tail_after_transforms(arrays: Arrays, name: str) -> Array | None:
    ending = arrays.endings.get(name)
    return ending.tail if ending and np.array_equal(arrays[name][-1], ending.last_row) else None


class _TransformedStreams:
    def __init__(self, source: TransformedSource, uses: Uses, utterances: list[Arrays]) -> None:
        self._uses, self._utterances, first = uses, utterances, utterances[0]
        main = source.options.sort_by
        for number, arrays in zip(uses.utterances.tolist(), utterances, strict=True):
            if main not in arrays:
                raise UsageError(
                    f"batches: a transform has removed {main!r}, which measures time; keep it, or see sort_by"
                )
            if _shapes(arrays) != _shapes(first):
                shapes = (some(f"{name} {values.shape}" for name, values in own.items()) for own in (arrays, first))
                raise UsageError(
                    f"batches: the transforms must give all utterances the same arrays, with time first; "
                    f"{source.bundle[number].id!r} has {' where another has '.join(shapes)}"
                )
        streams = described(first, source.streams)
        timed = [name for name, values in first.items() if values.ndim]
        self.lengths = {name: np.array([len(arrays[name]) for arrays in utterances], np.int64) for name in timed}
        self.forms: Mapping[str, Form] = {
            name: source.form_of(name, streams) for name in timed if name not in source.hidden
        }
        self.constants = {name: np.stack([own[name] for own in utterances]) for name in first if name not in timed}

    def load(self, name: str, starts: Array, stops: Array, width: int) -> Array:
        form, wholes = self.forms[name], [arrays[name] for arrays in self._utterances]
        if form.tail and form.has_tail and (stops > starts).all():
            tails = (_tail_after_transforms(arrays, name) for arrays in self._utterances)
            wholes = [
                form.tail.joined(rows, own, width - 2 * form.context) for rows, own in zip(wholes, tails, strict=True)
            ]
            stops = np.array(list(map(len, wholes)))
        pieces = [
            rows[max(start, 0) : stop]
            for rows, start, stop in zip(wholes, starts.tolist(), stops.tolist(), strict=True)
        ]
        dtype, shape = np.result_type(*{rows.dtype for rows in wholes}), wholes[0].shape[1:]
        pads = form.silence(self._uses.utterances, width) if isinstance(form, Loader) else form.silence_after(wholes)
        if pads.shape[1:] not in ((), (1,), shape):  # the user's transform has changed the stream's width
            pads = np.zeros(1)
        if dtype == np.float64 and form.stream.dtype != np.float64:  # as numpy's random numbers make it
            dtype = np.dtype(np.float32)
        return _pad_into(np.empty((len(pieces), width, *shape), dtype), pieces, np.maximum(-starts, 0), pads)


def _shapes(arrays: Mapping[str, Array]) -> dict[str, tuple[int, tuple[int, ...]]]:
    return {name: (values.ndim, values.shape[1:]) for name, values in arrays.items()}
