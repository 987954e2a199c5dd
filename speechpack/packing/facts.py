"""The numbers that a bundle keeps about each utterance's audio."""

from typing import Any

import numpy as np

from speechpack.bundle.columns import Table
from speechpack.bundle.file import BundleFile
from speechpack.core.arrays import Array
from speechpack.features.quality import Quality
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe

_DIGEST = "V16"


def facts_dtype(extractor: Extractor) -> np.dtype[Any]:
    columns = {
        "source_digest": _DIGEST,
        "source_rate": "<i4",
        "segment_start": "<f8",
        "segment_end": "<f8",
        "channel": "<i2",
        "samples_digest": _DIGEST,
        "num_samples": "<i8",
        "trim_start": "<i8",
        "trim_stop": "<i8",
        **dict.fromkeys(Quality._fields, "<f4"),
        **dict.fromkeys(extractor.columns(), "<i4"),
        **({"paired_digest": _DIGEST} if extractor.recipe.paired_folders() else {}),
    }
    return np.dtype(list(columns.items()))


def to_table(facts: Array, positions: Array) -> Table:
    columns = {name: facts[name][positions] for name in facts.dtype.names or ()}
    return {name: c.view(np.uint8).reshape(-1, 16) if c.dtype == _DIGEST else c for name, c in columns.items()}


def from_part(part: BundleFile, recipe: Recipe) -> Array:
    facts = np.zeros(len(part), facts_dtype(Extractor(recipe)))
    for name in facts.dtype.names or ():
        column = np.asarray(part.column(name))
        facts[name] = column.view(_DIGEST)[:, 0] if facts.dtype[name] == _DIGEST else column
    return facts
