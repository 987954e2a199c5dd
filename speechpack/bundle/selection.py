"""The utterances of a bundle that meet a condition, and the values that a condition can name."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.core.errors import SpeechpackError, option
from speechpack.core.where import NAMES, Condition
from speechpack.features.measures import MEASURES
from speechpack.formats.timed.times import WORD_TIMES, word_times


def measure(bundle: BundleReader, name: str) -> Array | None:
    """One of the ``MEASURES`` for each utterance, if the bundle has it."""
    if name != "snr_db":
        return bundle.numbers(name)
    speech, noise = bundle.numbers("speech_db"), bundle.numbers("noise_db")
    return None if speech is None or noise is None else speech - noise


def extras_of(bundle: BundleReader) -> Iterator[dict[str, Any]]:
    """The corpus's own columns, for each utterance."""
    texts = bundle.texts("extra")
    return (_extra(bundle, texts, index) for index in range(len(bundle)))


def _extra(bundle: BundleReader, texts: Texts | None, index: int) -> dict[str, Any]:
    try:
        return dict(json.loads(texts[index] or "{}")) if texts else {}
    except (ValueError, TypeError, RecursionError):
        return bundle[index].extra  # it raises the error for a damaged file


def trimmed_word_times(bundle: BundleReader, index: int, listed: object) -> list[tuple[str, float, float]]:
    """Counted from the start of the stored sound, and cut to its end."""
    starts, recipe = bundle.numbers("trim_start"), bundle.recipe_at(index)
    if starts is None or recipe is None or bundle.durations is None:
        return word_times(listed, 0)
    last = round(float(bundle.durations[index]), 3)
    words = word_times(listed, starts.item(index) / recipe["audio"]["sample_rate"])
    return [(word, min(start, last), min(end, last)) for word, start, end in words]


class Columns:
    """The values that some names have for each utterance. The corpus's own column comes before a measure."""

    def __init__(self, bundle: BundleReader, names: Iterable[str]) -> None:
        self._bundle, self._names = bundle, list(names)
        self._own: dict[str, Sequence[Any] | Texts] = {}
        listed = _listed_among(bundle, set(self._names) - set(NAMES))
        for name in set(self._names) - listed:
            if name in MEASURES or name == "duration":
                values = bundle.durations if name == "duration" else measure(bundle, name)
                self._own |= {} if values is None else {name: values.tolist()}
            elif name in NAMES:
                self._own[name] = bundle.ids if name == "id" else bundle.texts(name) or [None] * len(bundle)
        self.unknown = sorted(set(self._names) - listed - self._own.keys())
        self._extras = bundle.texts("extra") if listed else None

    def all_names(self) -> list[str]:
        bundle = self._bundle
        measured = [name for name in MEASURES if measure(bundle, name) is not None]
        known = [name for name in NAMES if name != "duration" or bundle.durations is not None]
        return [*known, *measured, *sorted({name for extra in extras_of(bundle) for name in extra})]

    def row(self, index: int) -> dict[str, Any]:
        extra = _extra(self._bundle, self._extras, index)
        return extra | {name: values[index] for name, values in self._own.items()}

    def of(self, indices: Array) -> dict[str, list[Any]]:
        """None stands for an empty value."""
        rows = list(map(self.row, indices.tolist()))
        for index, row in zip(indices.tolist(), rows, strict=True) if WORD_TIMES in self._names else ():
            row[WORD_TIMES] = trimmed_word_times(self._bundle, index, row.get(WORD_TIMES)) or None
        return {name: [None if row.get(name) == "" else row.get(name) for row in rows] for name in self._names}


def _listed_among(bundle: BundleReader, names: set[str]) -> set[str]:
    found: set[str] = set()
    for extra in extras_of(bundle) if names else ():
        found |= names.intersection(extra)
        if found == names:
            break
    return found


def matching(bundle: BundleReader, condition: Condition) -> Array:
    """The positions of the utterances that meet a condition. There must be some."""
    columns = Columns(bundle, condition.names)
    if columns.unknown:
        condition.check_names(columns.all_names())
    indices = np.flatnonzero(np.fromiter(map(condition, map(columns.row, range(len(bundle)))), bool, len(bundle)))
    if not len(indices):
        raise SpeechpackError(f"{option('where', condition.text[:200])} is true of no utterance in {bundle.name}")
    return indices
