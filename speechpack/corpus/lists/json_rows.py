"""Rows from JSON: lines, an array, an object keyed by id, or one of these inside an object."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.lists.rows import SAMPLE_ROWS, RowReader
from speechpack.corpus.record import ListedUtterance, malformed

Objects: TypeAlias = Iterable[tuple[int, dict[str, Any] | ListedUtterance]]

_HIDDEN = ("offset", "duration")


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


def _are_rows(values: list[Any]) -> bool:
    return bool(values) and 2 * sum(isinstance(value, dict) for value in values) > len(values)


def read_objects(corpus: Corpus, path: str, objects: Objects, audio: str | None = None) -> Iterator[ListedUtterance]:
    """Read rows whose keys name their columns. ``audio`` is the key of the audio, if that is known."""
    rows = ((line, _flat(row) if isinstance(row, dict) else row) for line, row in objects)
    first = list(islice(rows, SAMPLE_ROWS))
    sample = [row for _, row in first if isinstance(row, dict)]
    keys = dict.fromkeys(key for row in sample for key in row)
    table = {key: [_text(row.get(key)) for row in sample] for key in keys}
    reader = RowReader(corpus, path, table, audio=audio, hidden=_HIDDEN) if table else None
    for line, row in chain(first, rows):
        if isinstance(row, ListedUtterance):
            yield row
        else:
            yield reader.read(line, row) if reader else malformed(line, "the first rows have no keys; fix them")


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """Hugging Face writes a file's name as ``"audio": {"path": ...}``."""
    audio = row.get("audio")
    return row | {"audio": audio["path"]} if isinstance(audio, dict) and "path" in audio else row


def _text(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
