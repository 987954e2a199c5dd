"""The numbers that a bundle keeps about each utterance's audio."""

from typing import Any

import numpy as np

from speechpack.arrays import Array
from speechpack.audio.quality import Quality
from speechpack.bundle.columns import Table
from speechpack.bundle.part import Part
from speechpack.recipe.settings import Codes, Recipe

_DIGEST = "V16"


def facts_dtype(recipe: Recipe) -> np.dtype[Any]:
    streams = recipe.audio_streams()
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
        **{f"zero_code/{name}": "<i4" for name, stream in streams.items() if isinstance(stream, Codes)},
        **({"paired_digest": _DIGEST} if recipe.paired_folders() else {}),
    }
    return np.dtype(list(columns.items()))


def to_table(facts: Array, positions: Array) -> Table:
    columns = {name: facts[name][positions] for name in facts.dtype.names or ()}
    return {name: c.view(np.uint8).reshape(-1, 16) if c.dtype == _DIGEST else c for name, c in columns.items()}


def from_part(part: Part, recipe: Recipe) -> Array:
    facts = np.zeros(len(part), facts_dtype(recipe))
    for name in facts.dtype.names or ():
        column = np.asarray(part.column(name))
        facts[name] = column.view(_DIGEST)[:, 0] if facts.dtype[name] == _DIGEST else column
    return facts
