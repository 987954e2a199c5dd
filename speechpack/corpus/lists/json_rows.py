"""Rows from JSON: lines, an array, an object keyed by id, or one of these inside an object."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.lists.clock import is_time
from speechpack.corpus.lists.columns import by_names, names_text
from speechpack.corpus.lists.rows import SAMPLE_ROWS, RowReader
from speechpack.corpus.record import ListedUtterance, malformed

Objects: TypeAlias = Iterable[tuple[int, dict[str, Any] | ListedUtterance]]

_HIDDEN = ("offset", "duration")
_TIMES = ("timestamp", "timestamps", "time", "times", "segment", "span")
_MAIN_KEYS = {"audio": ("path", "file"), "wav": ("path", "file"), "speaker": ("id", "name")}
_TEXT_INSIDE = re.compile(r'"\w*((?<!con)text|transcri|sentence)\w*": \[?"[^"]', re.IGNORECASE)


def json_rows(corpus: Corpus, path: str) -> Objects:
    """Each row of a JSON file, with its line or position."""
    objects = corpus.objects(path)
    first = list(islice(objects, 2))
    if len(first) != 1 or not isinstance(document := first[0][1], dict):
        return chain(first, objects)
    rows = _rows_inside(corpus, document)
    if rows is None:
        return first
    problem = "expected a JSON object; fix it"
    return ((n, row if isinstance(row, dict) else malformed(n, problem)) for n, row in enumerate(rows, start=1))


def _rows_inside(corpus: Corpus, document: dict[str, Any]) -> list[Any] | None:
    """The rows that a file's only object holds, unless it is a row itself."""
    if any(isinstance(value, str) and corpus.tree.knows(value) for value in document.values()):
        return None
    if names_text(document) and (rows := _from_columns(list(document.values()))):
        return [dict(zip(document, values, strict=True)) for values in rows]
    if len(document) == 1 and isinstance(inner := next(iter(document.values())), dict) and _are_rows([*inner.values()]):
        document = inner
    if any(map(corpus.tree.knows, islice(document, SAMPLE_ROWS))) or _are_rows(list(document.values())):
        return [{"id": id, **row} if isinstance(row, dict) else {"id": id, "text": row} for id, row in document.items()]
    tables = {key: value for key, value in document.items() if isinstance(value, list) and _are_rows(value)}
    if len(tables) == 1:
        return next(iter(tables.values()))
    if tables and all(map(split_named, tables)):
        return [
            {"split": split_named(key), **row} for key, rows in tables.items() for row in rows if isinstance(row, dict)
        ]
    return None


def _from_columns(columns: list[Any]) -> list[tuple[Any, ...]]:
    """The rows of a table that is stored column by column, as pandas does it. There are none if it is no such table."""
    columns = [list(column.values()) if isinstance(column, dict) else column for column in columns]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns) or len(columns) < 2:
        return []
    return list(zip(*columns, strict=True))


def _are_rows(values: list[Any]) -> bool:
    return bool(values) and 2 * sum(isinstance(value, dict) for value in values) > len(values)


def read_objects(corpus: Corpus, path: str, objects: Objects, audio: str | None = None) -> Iterator[ListedUtterance]:
    """Read rows whose keys name their columns. ``audio`` is the key of the audio, if that is known."""
    rows = ((line, flat) for line, row in objects for flat in (flat_rows(row) if isinstance(row, dict) else [row]))
    return read_flat_rows(corpus, path, rows, audio)


def read_flat_rows(corpus: Corpus, path: str, rows: Objects, audio: str | None) -> Iterator[ListedUtterance]:
    """One utterance for each row that ``flat_rows`` gave."""
    rows = iter(rows)
    first = list(islice(rows, SAMPLE_ROWS))
    sample = [row for _, row in first if isinstance(row, dict)]
    keys = dict.fromkeys(key for row in sample for key in row)
    table = {key: [_text(row.get(key)) for row in sample] for key in keys}
    reader = RowReader(corpus, path, table, audio=audio, hidden=_HIDDEN) if table else None
    if reader and not (reader.columns.text or reader.columns.text_file) and (key := _key_above_text(sample[0])):
        problem = f"its transcripts seem to lie deeper, inside `{key}`; write one flat object for each utterance"
        raise corpus.refusal(corpus.name(path), problem, ["--layout", "audio"])
    for line, row in chain(first, rows):
        if isinstance(row, ListedUtterance):
            yield row
        else:
            yield reader.read(line, row) if reader else malformed(line, "the first rows have no keys; fix them")


def flat_rows(row: dict[str, Any]) -> list[dict[str, Any]]:
    """A row with its nested values lifted. A recording that has text only in its segments gives a row for each."""
    if not any(isinstance(value, dict | list) for value in row.values()):
        return [row]
    row = _lifted(row)
    if names_text(key for key, value in row.items() if isinstance(value, str)):
        return [row]
    for key, value in row.items():
        segments = [_lifted(item) for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        if segments and {"text", "start"} <= by_names(list(segments[0]), {}, has_chosen_text=False).keys():
            shared = {name: value for name, value in row.items() if name not in (key, "id", "key", "duration")}
            return [shared | segment for segment in segments]
    return [row]


def _lifted(row: dict[str, Any]) -> dict[str, Any]:
    """Lift a nested file, speaker and times to the row itself.

    >>> _lifted({"audio": {"path": "a.wav", "start_time": 1, "sampling_rate": 8000}, "speaker": {"id": "ann"}})
    {'audio': 'a.wav', 'speaker': 'ann', 'start_time': 1}
    >>> _lifted({"timestamp": [1, 2.5]})
    {'timestamp': [1, 2.5], 'start': 1, 'end': 2.5}
    """
    flat = dict(row)
    for key, value in row.items():
        if key in _TIMES and isinstance(value, list) and len(value) == 2 and all(map(is_time, value)):
            value = {"start": value[0], "end": value[1]}
        if isinstance(value, dict) and (key in _TIMES or key in _MAIN_KEYS):
            flat[key] = next((value[name] for name in _MAIN_KEYS.get(key, ()) if name in value), row[key])
            roles = by_names(list(value), {}, has_chosen_text=False)
            for name in (roles[role] for role in ("start", "end", "duration") if role in roles and "start" in roles):
                flat.setdefault(name, value[name])
    return flat


def _key_above_text(row: dict[str, Any]) -> str | None:
    nested = (key for key, value in row.items() if isinstance(value, dict | list))
    return next((key for key in nested if _TEXT_INSIDE.search(json.dumps(row[key]))), None)


def _text(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
