"""Some of a bundle's utterances, read as a bundle. Nothing is copied."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from speechpack.bundle import columns
from speechpack.bundle.files import BundleFile
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import BundleHeader, StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, option
from speechpack.core.ledger import Ledger
from speechpack.core.where import NAMES, Condition
from speechpack.features.measures import Quality
from speechpack.features.moments import Moments
from speechpack.storage.files import PathLike

MEASURES = (*Quality.__annotations__, "source_rate", "snr_db")


class Selection(BundleReader):
    """It shares the files of the whole bundle, and they stay open until that is closed."""

    def __init__(self, whole: BundleReader, indices: Array) -> None:
        if isinstance(whole, Selection):
            indices, whole = whole.indices[indices], whole.whole
        self.whole: BundleReader = whole
        self.indices: Array = indices
        self.name, self.paths, self.audio_root = f"{whole.name} (a selection)", whole.paths, whole.audio_root
        self._columns = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.whole, self.indices)

    @cached_property
    def files(self) -> Any:
        return self.whole.files

    @property
    def is_whole(self) -> bool:
        return self.whole.is_whole and len(self) == len(self.whole)

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return self.whole.streams

    @property
    def inputs(self) -> str | None:
        return self.whole.inputs

    @property
    def header(self) -> BundleHeader | None:
        return self.whole.header

    def train_moments(self) -> dict[str, Moments]:
        return self.whole.train_moments()

    def ledger(self) -> Ledger:
        return self.whole.ledger()

    def refuse_as_output(self, output: PathLike) -> None:
        self.whole.refuse_as_output(output)

    def repeats(self) -> list[tuple[Array, float]]:
        return [(np.flatnonzero(np.isin(self.indices, group)), times) for group, times in self.whole.repeats()]

    def close(self) -> None:
        pass

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def lengths(self) -> dict[str, Array]:
        return {name: lengths[self.indices] for name, lengths in self.whole.lengths.items()}

    @cached_property
    def tags(self) -> Array:
        return np.asarray(self.whole.tags[self.indices])

    def locate(self, index: int) -> tuple[BundleFile, int]:
        return self.whole.locate(self.indices.item(index))

    def id_of(self, index: int) -> str:
        return self.whole.id_of(self.indices.item(index))

    def text_of(self, name: str, index: int) -> str | None:
        return self.whole.text_of(name, self.indices.item(index))

    def read(self, name: str, index: int, start: int = 0, stop: int | None = None) -> Array:
        return self.whole.read(name, self.indices.item(index), start, stop)

    def check(self, indices: Array) -> None:
        self.whole.check(self.indices[indices])

    def audio(self, index: int) -> Array:
        return self.whole.audio(self.indices.item(index))

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        return self.whole.views(name, self.indices[indices], starts, stops)

    def load_columns(self, names: Iterable[str]) -> None:
        names = [name for name in names if name not in self._columns]
        self.whole.load_columns(names)
        for name in names:
            column = self.whole.column(name)
            self._columns[name] = None if column is None else columns.take(column, self.indices)


def measure(bundle: BundleReader, name: str) -> Array | None:
    """One of the ``MEASURES`` for each utterance, if the bundle has it."""
    if name != "snr_db":
        return bundle.numbers(name)
    speech, noise = bundle.numbers("speech_db"), bundle.numbers("noise_db")
    return None if speech is None or noise is None else speech - noise


def extras_of(bundle: BundleReader) -> Iterator[dict[str, Any]]:
    """The corpus's own columns, for each utterance."""
    texts = bundle.texts("extra")
    for index in range(len(bundle)):
        try:
            yield dict(json.loads(texts[index] or "{}")) if texts else {}
        except (ValueError, TypeError, RecursionError):
            yield bundle[index].extra  # it raises the error for a damaged file


def matching(bundle: BundleReader, condition: Condition) -> Array:
    """The positions of the utterances that meet a condition. There must be some."""
    own: dict[str, Any] = {"id": bundle.ids}
    for name in set(condition.names) - {"id"}:
        if name in MEASURES or name == "duration":
            values = bundle.durations if name == "duration" else measure(bundle, name)
            own |= {} if values is None else {name: values.tolist()}
        elif name in NAMES:
            own[name] = bundle.texts(name) or [None] * len(bundle)
    needs_extras = not own.keys() >= set(condition.names)
    if needs_extras:
        measured = [name for name in MEASURES if measure(bundle, name) is not None]
        known = [name for name in NAMES if name != "duration" or bundle.durations is not None]
        condition.check_names([*known, *measured, *sorted({name for extra in extras_of(bundle) for name in extra})])
    extras = extras_of(bundle) if needs_extras else ({} for _ in range(len(bundle)))
    rows = (extra | {name: values[index] for name, values in own.items()} for index, extra in enumerate(extras))
    indices = np.flatnonzero(np.fromiter(map(condition, rows), bool, len(bundle)))
    if not len(indices):
        raise SpeechpackError(f"{option('where', condition.text[:200])} is true of no utterance in {bundle.name}")
    return indices
