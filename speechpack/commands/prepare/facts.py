"""The numbers that a bundle keeps about each utterance's audio."""

from collections.abc import Mapping
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from speechpack.bundle.columns import Table
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.features.measures import Quality
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe

_DIGEST = "V16"
SOURCE_FACTS = {
    "source_digest": _DIGEST,
    "source_rate": "<i4",
    "segment_start": "<f8",
    "segment_end": "<f8",
    "channel": "<i2",
}
"""Which audio an utterance is made from."""
PAIRED_DIGEST = "paired_digest"
"""The same for all of its paired audio."""
NUM_WARNINGS = "num_warnings"
"""How many warnings its audio gave. If the ledger at hand has another number, the audio is read again."""


def identity_dtype(recipe: Recipe) -> np.dtype[Any]:
    """The facts that decide whether an utterance's sources are unchanged."""
    columns = SOURCE_FACTS | ({PAIRED_DIGEST: _DIGEST} if recipe.paired_folders() else {})
    return np.dtype(list(columns.items()))


def facts_dtype(extractor: Extractor) -> np.dtype[Any]:
    columns = {
        "samples_digest": _DIGEST,
        "num_samples": "<i8",
        "trim_start": "<i8",
        "trim_stop": "<i8",
        NUM_WARNINGS: "<u2",
        **dict.fromkeys(Quality.__annotations__, "<f4"),
        **dict.fromkeys(extractor.columns(), "<i4"),
    }
    return np.dtype([*identity_dtype(extractor.recipe).descr, *columns.items()])


def as_dict(records: Array, position: int) -> dict[str, Any]:
    return dict(zip(records.dtype.names or (), records.item(position), strict=True))


def store(records: Array, position: int, values: Mapping[str, Any]) -> None:
    records[position] = itemgetter(*records.dtype.names or ())(values)


def to_table(facts: Array, positions: Array) -> Table:
    columns = {name: facts[name][positions] for name in facts.dtype.names or ()}
    return {name: c.view(np.uint8).reshape(-1, 16) if c.dtype == _DIGEST else c for name, c in columns.items()}


def read_facts(bundle: BundleReader, dtype: np.dtype[Any]) -> Array | None:
    """A bundle's facts, or None if it lacks some."""
    facts = np.zeros(len(bundle), dtype)
    for file, (start, stop) in zip(bundle.files, pairwise(bundle.files.firsts), strict=True):
        for name in dtype.names or ():
            if isinstance(column := file.read_column(name), np.ndarray):
                facts[name][start:stop] = column.view(_DIGEST)[:, 0] if dtype[name] == _DIGEST else column
            elif name != NUM_WARNINGS:  # the first release had no such column, and read some faulty files otherwise
                return None
    return facts
