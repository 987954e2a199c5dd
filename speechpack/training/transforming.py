"""Rows that have gone through transforms, an utterance at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, UsageError, some
from speechpack.training.drawing import Uses
from speechpack.training.loading import Form, Loader, floor_depth, pad_into
from speechpack.training.options import Options
from speechpack.training.source import Rows, Source
from speechpack.training.transform import Arrays, Function, Streams, Transform, described


def stages(stored: Streams, transforms: Sequence[Function]) -> list[Streams]:
    """The streams before each transform and after the last, but for what the user's own ones add or remove."""
    found, is_certain = [stored], True
    for transform in transforms:
        if not callable(transform) or isinstance(transform, type):
            raise UsageError(
                f"batches: {transform!r:.80} is no transform; give a function, or an object such as Gain()"
            )
        if isinstance(transform, Transform) and is_certain:
            transform.targets(found[-1])
        is_certain &= isinstance(transform, Transform)
        found.append(transform.streams_after(found[-1]) if isinstance(transform, Transform) else found[-1])
    return found


class TransformedSource(Source):
    def __init__(
        self, bundle: BundleReader, options: Options, loaders: Mapping[str, Loader], hidden: Sequence[str]
    ) -> None:
        """The ``hidden`` streams are loaded only for the transforms."""
        super().__init__(bundle, options, loaders)
        self.hidden = hidden
        self._stages = stages({name: loader.stream for name, loader in loaders.items()}, options.transform)
        self.streams = dict(self._stages[-1])
        self._last: dict[tuple[int, int], dict[str, Array]] = {}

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

    def rows(self, uses: Uses) -> Rows:
        """With windows, the next batch often has the same utterances, so those are kept."""
        keys, known = list(zip(uses.utterances.tolist(), uses.repeats.tolist(), strict=True)), self._last
        new = {key: place for place, key in enumerate(keys) if key not in known}
        made = known | dict(zip(new, self._transformed(uses.take(np.fromiter(new.values(), int))), strict=True))
        self._last = {key: made[key] for key in keys} if self.options.window else {}
        return _TransformedRows(self, uses, [made[key] for key in keys])

    def _transformed(self, uses: Uses) -> list[dict[str, Array]]:
        if not len(uses.utterances):
            return []
        stored = {name: loader.whole(uses.utterances) for name, loader in self.loaders.items()}
        steps, results = list(self._steps(uses)), []
        for place, (utterance, repeat) in enumerate(zip(uses.utterances.tolist(), uses.repeats.tolist(), strict=True)):
            arrays = {name: pieces[place] for name, pieces in stored.items()}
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
            results.append({name: np.asarray(values) for name, values in arrays.items()})
        return results

    def form_of(self, name: str, streams: Streams) -> Form:
        if name in self.loaders and self.loaders[name].stream is streams[name]:
            return self.loaders[name]
        ours = (transform for transform in self.options.transform if isinstance(transform, Transform))
        recipe = next((transform.recipe for transform in ours if transform.made.get(name) is streams[name]), None)
        return Form(name, streams[name], self.options, floor_depth(recipe, name))


def _applied(
    transform: Function, arrays: dict[str, Any], streams: Streams, rng: np.random.Generator, draw: float
) -> dict[str, Any]:
    if isinstance(transform, Transform):
        transform.apply(arrays, described(arrays, streams), rng, draw)
        return arrays
    given = Arrays(arrays)
    given.streams = streams
    if not isinstance(result := transform(given, rng), Mapping):
        raise UsageError(f"batches: the transform {transform!r:.80} must return a dict of arrays, not {result!r:.40}")
    return dict(result)


class _TransformedRows:
    def __init__(self, source: TransformedSource, uses: Uses, utterances: list[dict[str, Array]]) -> None:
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
        pieces = [
            rows[max(start, 0) : stop]
            for rows, start, stop in zip(wholes, starts.tolist(), stops.tolist(), strict=True)
        ]
        dtype, shape = np.result_type(*{rows.dtype for rows in wholes}), wholes[0].shape[1:]
        pads = form.silence(self._uses.utterances) if isinstance(form, Loader) else form.silence_after(wholes)
        if pads.shape[1:] not in ((), (1,), shape):  # the user's transform has changed the stream's width
            pads = np.zeros(1)
        if dtype == np.float64 and form.stream.dtype != np.float64:  # as numpy's random numbers make it
            dtype = np.dtype(np.float32)
        return pad_into(np.empty((len(pieces), width, *shape), dtype), pieces, np.maximum(-starts, 0), pads)


def _shapes(arrays: Mapping[str, Array]) -> dict[str, tuple[int, tuple[int, ...]]]:
    return {name: (values.ndim, values.shape[1:]) for name, values in arrays.items()}
