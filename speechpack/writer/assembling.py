"""Joins what a ``Writer`` was given, and its base, into the contents of a bundle."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechpack.bundle.columns import Texts, fixed_width
from speechpack.bundle.copying import Contents, Rows
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.ledger import WHOLE_CORPUS
from speechpack.writer.results import DIGEST_COLUMN, Result


class Facts(NamedTuple):
    """What the user says of an utterance that comes from no base."""

    transcript: str | None
    speaker: str | None
    split: str | None
    extra: str | None
    duration: float | None


def new_rows(
    streams: Mapping[str, StreamInfo], results: Sequence[Result], blocks: Callable[[str, Result], Iterable[Array]]
) -> dict[str, Rows]:
    """Ids whose number of classes was not declared take it from the highest."""

    def rows_of(number: int, name: str, stream: StreamInfo) -> Rows:
        classes = stream.levels if stream.has_codebooks else stream.dim
        classes = classes or 1 + max(int(block.max()) for result in results for block in blocks(name, result))
        if stream.has_codebooks:
            stream = replace(stream, levels=classes)
        elif stream.sparse:
            stream = stream.with_classes(classes)
        lengths = np.array([result.lengths[number] if result.lengths else 0 for result in results], np.int64)
        return Rows(stream, lengths, lambda index: blocks(name, results[index]))

    return {name: rows_of(number, name, stream) for number, (name, stream) in enumerate(streams.items())}


def without_base(rows: dict[str, Rows], results: Sequence[Result], facts: Mapping[str, Facts]) -> Contents:
    contents = Contents(fixed_width(result.id for result in results), rows, None)
    *texts, durations = zip(*(facts[result.id] for result in results), strict=True)
    contents.table = {name: Texts.of(own) for name, own in zip(Facts._fields, texts, strict=False) if any(own)}
    if any(durations):
        contents.table["duration"] = np.array(durations, float)
    return contents


def with_base(rows: dict[str, Rows], base: BundleReader) -> Contents:
    """The new rows are in the base's order. They replace its streams of the same names."""
    contents = Contents.of(base)
    contents.rows |= rows
    contents.train_moments = {name: moments for name, moments in base.train_moments().items() if name not in rows}
    for column in (DIGEST_COLUMN, *(f"zero_code/{name}" for name in rows)):
        contents.table.pop(column, None)
    for name in sorted(rows.keys() & (base.recipe or {}).get("streams", {}).keys()):
        replaced = sorted({name, *(contents.header.replaced or ())})
        contents.header = replace(contents.header, numerics=None, replaced=replaced)
        warning = WHOLE_CORPUS, "replaced_stream", f"a Writer replaced stream {name!r}, so it is not the recipe's"
        if warning not in contents.ledger.warnings:
            contents.ledger.warn(*warning)
    return contents
