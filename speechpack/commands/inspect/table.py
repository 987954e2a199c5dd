"""The rows and columns of the review page's table."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import extras_of
from speechpack.commands.inspect.findings import Measures
from speechpack.core.arrays import Array
from speechpack.core.where import as_number

MAX_EXTRA_COLUMNS = 20
_MAX_CELL = 200
_BYTES_PER_ROW = 160


class Column(NamedTuple):
    title: str
    values: list[Any]
    is_number: bool
    has_histogram: bool = False


def rows_that_fit(bundle: BundleReader, by_priority: Iterable[int], most_bytes: int) -> set[int]:
    """The positions of as many utterances as there is room for."""
    sizes = np.char.str_len(bundle.tags) + _BYTES_PER_ROW
    for texts in filter(None, map(bundle.texts, ("transcript", "speaker", "source", "extra"))):
        sizes += np.diff(texts.ends, prepend=0)
    order = np.fromiter(dict.fromkeys(by_priority), np.int64)
    return set(order[: max(1, np.searchsorted(np.cumsum(sizes[order]), most_bytes))].tolist())


def texts_of(bundle: BundleReader, name: str, rows: Sequence[int]) -> list[str]:
    texts = bundle.texts(name)
    return [shortened(texts[row], _MAX_CELL) for row in rows] if texts else [""] * len(rows)


def shortened(text: str, most: int) -> str:
    return f"{text[:most]}…" if len(text) > most else text


def rounded(values: Array | None, rows: Sequence[int], decimals: int) -> list[float | None]:
    if values is None:
        return [None] * len(rows)
    return [round(value, decimals) if math.isfinite(value) else None for value in values[list(rows)].tolist()]


def measure_columns(bundle: BundleReader, rows: Sequence[int]) -> list[Column]:
    m, texts, durations = Measures(bundle), bundle.texts("transcript"), bundle.durations
    measures: list[tuple[str, Array | None, int]] = []
    if durations is None:
        measures.append(("Frames", bundle.lengths[bundle.main_stream], 0))
    elif texts is not None:
        measures.append(("Characters/s", np.fromiter(map(len, texts), float) / np.maximum(durations, 1e-3), 1))
    measures += [("Speech dB", m["speech_db"], 1), ("SNR dB", m["snr_db"], 1), ("Peak", m["peak"], 2)]
    measures += [("Edge silence s", np.maximum(*m.edge_silences()), 2), ("Bandwidth Hz", m["bandwidth_hz"], 0)]
    measures += [("Clipped %", 100 * m["clipped"], 2), ("DC", m["dc"], 3)]
    columns = [Column(title, rounded(values, rows, decimals), True, True) for title, values, decimals in measures]
    return [column for column in columns if any(value is not None for value in column.values)]


def corpus_columns(bundle: BundleReader, rows: Sequence[int]) -> tuple[list[Column], int]:
    """The corpus's most common columns, and how many it has in all."""
    shown = set(rows)
    by_index = {index: extra for index, extra in enumerate(extras_of(bundle)) if index in shown}
    extras = [by_index[index] for index in rows]
    names = Counter(name for extra in extras for name in extra)
    columns = [Column("Split", texts_of(bundle, "split", rows), False)] if bundle.texts("split") else []
    for name, _ in names.most_common(MAX_EXTRA_COLUMNS):
        values = [extra.get(name) for extra in extras]
        if all(_is_plain_number(value) for value in values if value is not None):
            columns.append(Column(shortened(name, _MAX_CELL), list(map(as_number, values)), True, True))
        else:
            texts = (
                v if isinstance(v, str) else "" if v is None else json.dumps(v, ensure_ascii=False) for v in values
            )
            columns.append(Column(shortened(name, _MAX_CELL), [shortened(text, _MAX_CELL) for text in texts], False))
    return columns, len(names)


def _is_plain_number(value: object) -> bool:
    """A code such as 007 is none, and a browser would round a long one."""
    number = None if isinstance(value, bool) else as_number(value)
    return number is not None and abs(number) < 1e15 and not (str(value).isdecimal() and str(value) != str(number))
