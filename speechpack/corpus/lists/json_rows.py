"""Rows that are objects: from JSON, or with their audio from Parquet files and tar shards."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

from speechpack.core.errors import CorpusError, Fault
from speechpack.core.split_names import split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.rows import OWN_AUDIO, RowReader
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.formats.json_files import json_items, leaves
from speechpack.formats.tables.headers import by_names, names_text
from speechpack.formats.tables.rows import SAMPLE_ROWS
from speechpack.formats.timed.times import is_time
from speechpack.storage.files import Damaged, digest_of_open
from speechpack.storage.locations import Location

Objects: TypeAlias = Iterable[tuple[int, dict[str, Any] | ListedUtterance]]

_HIDDEN = ("offset", "duration")
_TIMES = ("timestamp", "timestamps", "time", "times", "segment", "span")
_MAIN_KEYS = {"audio": ("path", "file"), "wav": ("path", "file"), "speaker": ("id", "name")}
_TEXT_INSIDE = re.compile(r'"\w*((?<!con)text|transcri|sentence)\w*": \[?"[^"]', re.IGNORECASE)


def json_objects(corpus: Corpus, path: str) -> Iterator[tuple[int, dict[str, Any] | ListedUtterance]]:
    """The objects of a file, each with its line or position. Any other value is yielded as a malformed line."""
    return _as_objects(json_items(corpus.file(path)))


def _as_objects(values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, dict[str, Any] | ListedUtterance]]:
    problem = "expected a JSON object; fix it"
    return ((number, value if isinstance(value, dict) else malformed(number, problem)) for number, value in values)


def json_rows(corpus: Corpus, path: str) -> Objects:
    """Each row of a JSON file, with its line or position."""
    objects = json_objects(corpus, path)
    first = list(islice(objects, 2))
    if len(first) != 1 or not isinstance(document := first[0][1], dict):
        return chain(first, objects)
    rows = _rows_inside(corpus, document)
    return first if rows is None else _as_objects(enumerate(rows, start=1))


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
    if not table:
        problem = "the first rows have no keys; fix them"
        return (malformed(line, problem) if isinstance(row, dict) else row for line, row in chain(first, rows))
    reader = RowReader(corpus, path, table, audio=audio, hidden=_HIDDEN)
    if not (reader.columns.text or reader.columns.text_file) and (key := key_above_text(sample[0])):
        raise corpus.refusal(corpus.name(path), f"its transcripts seem to lie deeper, inside `{key}`")
    if "annotation_id" in keys and any(key.endswith(".0.start") for row in sample for key, _ in leaves(row)):
        problem = "Label Studio's JSON-MIN does not say which region a text belongs to; export the tasks as JSON"
        raise CorpusError(f"{corpus.name(path)}: {problem}")
    return reader.read(chain(first, rows))


def flat_rows(row: dict[str, Any]) -> list[dict[str, Any]]:
    """A row with its nested values lifted. A recording that has text only in its segments gives a row for each."""
    if not any(isinstance(value, dict | list) for value in row.values()):
        return [row]
    row = _lifted(row)
    if names_text(key for key, value in row.items() if isinstance(value, str)):
        return [row]
    for key, value in row.items():
        segments = [_lifted(item) for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        if segments and {"text", "start"} <= by_names(list(segments[0])).keys():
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
            roles = by_names(list(value))
            for name in (roles[role] for role in ("start", "end", "duration") if role in roles and "start" in roles):
                flat.setdefault(name, value[name])
    return flat


def key_above_text(row: dict[str, Any]) -> str | None:
    nested = (key for key, value in row.items() if isinstance(value, dict | list))
    return next((key for key in nested if _TEXT_INSIDE.search(json.dumps({key: row[key]}))), None)


def _text(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


class Sample(Struct, gc=False):
    """One recording and its columns."""

    audio: Location | str | AudioName | Fault
    columns: dict[str, Any] | None
    """None if they cannot be read."""
    name: str
    """What the audio was called, without its suffix. It may be empty, and need not be unique."""
    file: str
    line: int
    split: str | None = None
    speaker: str | None = None


def read_samples(corpus: Corpus, what: str, samples: Iterable[Sample]) -> list[ListedUtterance]:
    """Read all of a corpus's samples as one list, which messages call ``what``. Each gets an id of its own."""
    ours, theirs = tee(row for sample in samples for row in _rows(sample))
    utterances, names = [], []
    found = read_flat_rows(corpus, f"{corpus.root}/{what}", ((0, row) for _, _, row in theirs), audio=OWN_AUDIO)
    for (sample, name, _), utterance in zip(ours, found, strict=True):
        if not isinstance(utterance.audio, Fault):
            utterance.audio = sample.audio
        utterance.file, utterance.line = sample.file, sample.line
        utterance.split, utterance.speaker = utterance.split or sample.split, utterance.speaker or sample.speaker
        utterances.append(utterance)
        names.append(name)
    _choose_ids(corpus, utterances, names)
    return utterances


def _rows(sample: Sample) -> Iterator[tuple[Sample, str, dict[str, Any] | ListedUtterance]]:
    """A sample's row, or one for each of its segments, with a name for each."""
    if sample.columns is None:
        yield sample, sample.name, ListedUtterance("", sample.audio)
        return
    rows = flat_rows(sample.columns)
    for number, row in enumerate(rows):
        name = f"{sample.name or sample.line}-{number}" if len(rows) > 1 else sample.name
        yield sample, name, row | {OWN_AUDIO: sample.name or OWN_AUDIO}


def _choose_ids(corpus: Corpus, utterances: list[ListedUtterance], names: list[str]) -> None:
    """Use the first way of naming that tells all usable rows apart. An id may be a sentence's, or a shard's own."""

    def in_file(utterance: ListedUtterance, name: object) -> str:
        return f"{os.path.splitext(utterance.file)[0]}/{name}"

    namings: dict[str, Callable[[ListedUtterance, str], str]] = {
        "": lambda utterance, name: utterance.id,
        "the names of their audio": lambda utterance, name: name,
        "their files and names": lambda utterance, name: name and in_file(utterance, name),
        "their files and rows": lambda utterance, name: in_file(utterance, f"{utterance.line:06}"),
    }
    usable = [pair for pair in zip(utterances, names, strict=True) if not isinstance(pair[0].audio, Fault)]
    for description, naming in namings.items():  # noqa: B007
        if len({naming(*pair) for pair in usable} - {""}) == len(usable):
            break
    if description:
        corpus.copies += _find_copies(usable)
    has_ids = any(utterance.id for utterance, _ in usable)
    if description and (has_ids or naming is not namings["the names of their audio"]):
        corpus.note(f"the rows have no ids that tell them apart, so they are known by {description}")
    for utterance, name in zip(utterances, names, strict=True):
        if description and utterance.id:
            utterance.extra = extra({"id": utterance.id} | utterance.extras())
        utterance.id = naming(utterance, name) or name


def _find_copies(rows: list[tuple[ListedUtterance, str]]) -> list[list[ListedUtterance]]:
    """A data set may list the same utterances again, in a configuration that joins the others."""
    keys = [(own.id, name, own.transcript, own.speaker, own.times and astuple(own.times)[1:]) for own, name in rows]
    files = defaultdict[object, set[str]](set)
    for key, (own, _) in zip(keys, rows, strict=True):
        files[key].add(own.file)
    copies = defaultdict[object, list[ListedUtterance]](list)
    for key, (own, name) in zip(keys, rows, strict=True):
        if len(files[key]) > 1 and (own.id or name or own.transcript) and (digest := _digest_of_audio(own)):
            copies[key, digest].append(own)

    return list(copies.values())


def _digest_of_audio(utterance: ListedUtterance) -> object:
    if isinstance(utterance.audio, AudioName):
        return utterance.audio.name
    with suppress(Damaged, OSError), utterance.location.open() as file:
        return digest_of_open(file)
    return None
