"""From a row whose fields are stated, by a layout file or by a program, to an utterance."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from speechpack.audio.names import clean_path, without_audio_suffix
from speechpack.core.errors import Fault, UsageError, hint
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedTimes, ListedUtterance, TimeColumns, extra
from speechpack.formats.json_files import as_field
from speechpack.formats.tables.headers import by_names
from speechpack.formats.timed.times import parse_time
from speechpack.layout.language import ROLES
from speechpack.layout.lists import DOUBTS, NO_SPEECH, RECORDING_S, Fields

ROWS = "rows"
"""The name of the layout, and of the list, for rows from Python."""

_TEXTS = ("id", "text", "raw_text", "speaker", "split")
_TIMES = ("start", "end", "duration")
_NO_TEXT = list, dict, bytes
_NO_COLUMNS = {"file", *_TEXTS, *_TIMES}


def is_kept(name: str) -> bool:
    """A field that begins with ``_`` serves only to join tables."""
    return not name.startswith(("_", "("))


def utterance_of(
    row: Fields, audio: AudioName | Fault, times: TimeColumns, clock_times: TimeColumns
) -> ListedUtterance:
    """``clock_times`` serves for times such as ``00:01:07``, which are seconds whatever the unit is."""
    for name in _TEXTS:
        if isinstance(row.get(name), _NO_TEXT):
            return ListedUtterance("", Fault("malformed_line", f"its {name} is no text, but {row[name]!r:.60}; fix it"))
    if NO_SPEECH in row:
        return ListedUtterance("", Fault("not_speech", f"the cue is only {row.get('text', '')!r:.100}"))
    if isinstance(audio, AudioName) and not audio.name:
        return ListedUtterance("", Fault("malformed_line", "its file is missing; fix it"))
    id, text, raw, speaker, split = [str(row.get(name, "")) for name in _TEXTS]
    columns = {name: row[name] for name in row.keys() - _NO_COLUMNS if is_kept(name)}
    utterance = ListedUtterance(
        id and without_audio_suffix(clean_path(id)),
        audio,
        text or raw if "text" in row or raw else None,
        raw if text and raw and raw != text else None,
        speaker or None,
        split.lower() if split in ("TRAIN", "DEV", "TEST") else split or None,
        extra=extra(columns) if columns else None,
        listed_s=row.get(RECORDING_S),
        doubts=tuple(row.get(DOUBTS, ())),
    )
    if not row.keys().isdisjoint(_TIMES):
        values = [row.get(name) for name in _TIMES]
        try:
            has_clock = any(isinstance(value, str) and ":" in value for value in values)
            utterance.times = ListedTimes(clock_times if has_clock else times, *map(parse_time, values))
        except ValueError as error:
            utterance.audio = Fault("malformed_line", f"{error}; fix it")
    return utterance


def plain_rows(rows: Iterable[Mapping[str, Any]]) -> list[Fields]:
    """A program's rows, with paths and numpy's numbers as plain values."""
    found, checked = [], set()
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, Mapping):
            raise UsageError(f"row {number} is {row!r:.60}; give the path of a corpus, or dicts with `file` and `text`")
        if "file" not in row:
            raise UsageError(f"row {number} has no key 'file' for its audio; {hint('file', map(str, row))}")
        if tuple(row) not in checked:
            checked.add(tuple(row))
            _refuse_other_names(number, list(map(str, row)))
        found.append({str(name): as_field(_plain(value)) for name, value in row.items()})
    return found


def _refuse_other_names(number: int, keys: list[str]) -> None:
    """As a column, a key such as `start_time` would leave a whole recording with the text of one segment."""
    roles = by_names(keys)
    for role in ("start", "end") if "start" in roles else ():
        if role in roles and role not in keys:
            advice = f"call it {role!r} to cut there, or give it a name such as 'source_{role}'"
            raise UsageError(f"row {number} has the key {roles[role]!r}; {advice}")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def note_idle_fields(corpus: Corpus, names: Collection[str]) -> None:
    """Of those that are named much like a role which no field has."""
    free = set(ROLES).difference(names)
    for name in sorted(filter(is_kept, set(names).difference(ROLES))):
        for role in get_close_matches(name.lower(), free, n=1, cutoff=0.8) or free.intersection(by_names([name])):
            corpus.note(f"the field `{name}` is only a column; for that role, name it `{role}`")


def read_plain_rows(rows: list[Fields], corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    note_idle_fields(corpus, set().union(*rows))
    times = TimeColumns(ROWS, *_TIMES, unit="s")
    for number, row in enumerate(rows, start=1):
        utterance = utterance_of(row, AudioName(str(row["file"]), root), times, times)
        utterance.file, utterance.line = ROWS, number
        yield utterance
