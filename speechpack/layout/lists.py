"""One file of a layout's list as rows of fields, in each format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeAlias

from speechpack.core.errors import Fault, UsageError, attempt, hint
from speechpack.formats.json_files import ABSENT, as_field, json_documents, leaves, look_up, rows_in
from speechpack.formats.tables.arrow import parquet_rows
from speechpack.formats.tables.cells import CELLS, CellRow, TableFile, best_separator
from speechpack.formats.tables.headers import by_names, header_names, plain_name
from speechpack.formats.tables.rows import SAMPLE_ROWS, TITLE_ROWS, Heading, named_rows, usual_width
from speechpack.formats.tables.workbook import is_workbook
from speechpack.formats.timed.cue import BadCue
from speechpack.formats.timed.files import CUE_READERS
from speechpack.formats.transcript import read_transcript
from speechpack.layout.language import ROLES, ListEntry, Source
from speechpack.layout.patterns import first_match
from speechpack.storage.paths import nfc
from speechpack.storage.textfiles import TextFile

Fields: TypeAlias = dict[str, Any]
Rows: TypeAlias = Iterator[tuple[int, Fields | Fault]]
"""Each with its line or position."""

DOUBTS, RECORDING_S, NO_SPEECH = "_doubts", "_recording_s", "_no_speech"
"""Fields that a format adds for the reading."""

_ROLE_NAMES = {"audio": "file", "raw": "raw_text"}


class ListReader:
    """Reads the files of one item of ``lists``, and remembers whether its fields were ever there."""

    def __init__(self, entry: ListEntry, separator: str | None) -> None:
        """``separator`` is that of the option, for which the item may have its own."""
        self._entry, self._separators = entry, entry.options.get("separator") or separator or "\t|;,"
        self._unseen = {name for name, sources in entry.fields.items() if None not in sources}
        self._example: tuple[str, Sequence[Any]] | None = None
        """A file of JSON, and its first row with the objects around that."""
        self.without_rows: str | None = None
        """What to say if no file of JSON has any."""

    def rows(self, table: TableFile) -> Rows:
        format, file = self._entry.format, table.file
        if format == "table" and file.path.lower().endswith(".parquet"):
            return self._objects(file, parquet_rows(file.location))
        if format == "table":
            return self._table(table)
        if format == "json":
            return self._objects(file, json_documents(file, self._entry.rows))
        if format == "path":
            return iter([(0, {})])
        return {"lines": self._lines, "text": self._text}.get(format, self._cues)(file)

    def refuse_unseen_fields(self) -> None:
        if self._example and (name := min(self._unseen, default=None)):
            (file, scopes), source = self._example, self._entry.fields[name][0]
            keys = list(dict.fromkeys(key for scope in scopes for key, _ in leaves(scope)))
            problem = f"no row of {file} has {source!r}; {hint(source, keys)}"
            raise UsageError(f"{self._entry.places[f'fields.{name}']}: {problem}. The first is {_shown(scopes[0])}")

    def _text(self, file: TextFile) -> Rows:
        text = attempt(partial(read_transcript, file, first_line=self._entry.has_first_line_only))
        yield 0, text if isinstance(text, Fault) else {"text": text}

    def _lines(self, file: TextFile) -> Rows:
        entry = self._entry
        blank = {name: "" for pattern in entry.lines[:-1] for name in pattern.names}
        for number, line in file.lines():
            if entry.skipped_lines and first_match(entry.skipped_lines, line) is not None:
                continue
            if (fields := first_match(entry.lines, line)) is None:
                fields = first_match(entry.lines, nfc(line))
            if fields is None:
                yield number, Fault("malformed_line", f"{line[:60]!r} does not fit {entry.lines[0].text!r}; fix it")
            else:
                yield number, blank | fields if blank else fields

    def _cues(self, file: TextFile) -> Rows:
        where = self._entry.where
        for cue in CUE_READERS[self._entry.format](file):
            if isinstance(cue, BadCue):
                is_wanted = not cue.tier or not where or set(where.names) != {"tier"} or where({"tier": cue.tier})
                yield from [(cue.line, Fault(cue.reason, cue.problem))] if is_wanted else ()
            else:
                fields: Fields = {"start": cue.start, "end": -1 if cue.end is None else cue.end}
                fields |= {"text": cue.text} if cue.text else {}
                fields |= {"speaker": cue.speaker} if cue.speaker else {}
                fields |= {} if cue.is_speech or self._entry.format == "rttm" else {NO_SPEECH: True}
                columns = {name: value for name, value in cue.columns.items() if value is not None}
                yield cue.line, columns | fields | {DOUBTS: cue.doubts, RECORDING_S: cue.recording_s}

    def _table(self, table: TableFile) -> Rows:
        separator = self._separator(table.file)
        rows = table.rows(separator)
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            return
        names, header, columns = self._columns(table.file, sample, separator)
        sample = sample[sample.index(header) + 1 :] if header else sample
        last = max(columns.values(), key=names.index, default=names[0])
        text = last if columns.get("text") == last else None
        heading = Heading(names, header, text, (text and columns.get("raw_text")) or last)
        for line, row, doubt in named_rows(table, separator, heading, sample, rows):
            if isinstance(row, str):
                yield line, Fault("malformed_line", row)
            else:
                fields = {name: row[column] for name, column in columns.items()}
                yield line, fields | {DOUBTS: (("broken_row", doubt),)} if doubt else fields

    def _separator(self, file: TextFile) -> str:
        """The first with which the columns are there."""
        if is_workbook(file.path):
            return CELLS
        width = max((own for own in self._required() if isinstance(own, int)), default=2)
        heads = {plain_name(own) for own in self._required() if isinstance(own, str)}

        def fit(rows: list[list[str]], sign: str) -> int:
            if heads:
                found = max((len(heads.intersection(map(plain_name, row))) for row in rows[:TITLE_ROWS]), default=0)
                return len(rows) * found // len(heads) if found else -1 + (len(rows[0]) > 1 if rows else 0)
            return sum(len(row) >= width for row in rows)

        return best_separator(file.sample, self._separators, fit).sign

    def _required(self) -> list[Source]:
        return [sources[0] for sources in self._entry.fields.values() if None not in sources]

    def _columns(
        self, file: TextFile, sample: list[CellRow], separator: str
    ) -> tuple[list[str], CellRow | None, dict[str, str]]:
        """The names of a table's columns, its header, and the column of each field."""
        entry = self._entry
        header = None
        if any(isinstance(source, int) for sources in entry.fields.values() for source in sources):
            needed = max((own for own in self._required() if isinstance(own, int)), default=1)
            widths = [len(row.cells) for row in sample if len(row.cells) > 1] or [1]
            usual = usual_width(sample, "|" if separator == "\t" else separator)  # only commas are usual in a text
            is_prose = separator in ",;" and any("".join(row.cells[needed : needed + 1])[:1] == " " for row in sample)
            width = min(max(usual, needed, 0 if is_prose else min(widths)), max(widths))
            names = [str(number) for number in range(1, width + 1)]
        else:
            heads = {plain_name(str(own)) for own in self._required()}
            header = max(sample[:TITLE_ROWS], key=lambda row: len(heads.intersection(map(plain_name, row.cells))))
            names = header_names(header.cells)
        if not entry.fields:
            return names, header, _usual_fields(tuple(names))
        plain, columns = {plain_name(name): name for name in reversed(names)} | {name: name for name in names}, {}
        for name, sources in entry.fields.items():
            found = (plain.get(str(own)) or plain.get(plain_name(str(own))) for own in sources if own is not None)
            if column := next(filter(None, found), None):
                columns[name] = column
            elif None not in sources:
                advice = hint(sources[0], names) if header else f"it has {len(names)}, so check `separator`"
                problem = f"{file.name} has no column {sources[0]!r}; {advice}"
                row = _shown((header or sample[0]).cells)
                raise UsageError(f"{entry.places[f'fields.{name}']}: {problem}. Its first row is {row}")
        return names, header, columns

    def _objects(self, file: TextFile, documents: Iterable[tuple[int, Any]]) -> Rows:
        entry, position, first = self._entry, 0, None
        for line, document in documents:
            if document is None:
                yield line, Fault("malformed_line", "this is not valid JSON; fix the line")
                continue
            first = document if first is None else first
            rows = list(rows_in(document, entry.rows, []))
            depths = {name: _least_depth(rows, sources) for name, sources in entry.fields.items()} if rows[1:] else {}
            for scopes in rows:
                position = max(position + 1, line)
                self._example = self._example or (file.name, scopes)
                yield position, self._fields_of(scopes, depths)
        if first is not None and not position and entry.rows and not self._example:
            arrays = list(dict.fromkeys(key.rpartition(".")[0] for key, _ in leaves(first, numbered=False)))
            steps = ".".join(entry.rows)
            problem = f"{file.name} has no rows at {steps!r}; {hint(steps, filter(None, arrays))}"
            self.without_rows = f"{entry.places['rows']}: {problem}. It begins {_shown(first)}"

    def _fields_of(self, scopes: list[Any], depths: dict[str, int]) -> Fields:
        if not self._entry.fields:
            row = scopes[0] if isinstance(scopes[0], dict) else {}
            return {name: as_field(row[key]) for name, key in _usual_fields(tuple(row)).items()}
        fields = {}
        for name, sources in self._entry.fields.items():
            near = scopes[: depths.get(name, len(scopes)) + 1]
            values = (look_up(scope, str(source)) for source in sources if source is not None for scope in near)
            if (value := next((own for own in values if own is not ABSENT), ABSENT)) is not ABSENT:
                self._unseen.discard(name)
            fields[name] = "" if value is ABSENT else as_field(value)
        return fields


@lru_cache(maxsize=64)
def _usual_fields(names: tuple[str, ...]) -> dict[str, str]:
    """Without ``fields``, names have the roles that they have in any list."""
    known = {"audio": "file"} if "file" in names else {}
    roles = {_ROLE_NAMES.get(role, role): name for role, name in by_names(names, known).items()}
    return {name: name for name in names if name not in roles.values() and name not in ROLES[:6]} | roles


def _least_depth(rows: list[list[Any]], sources: list[Source]) -> int:
    """How far out the nearest of some rows has a field. One that lacks its own text must not get the recording's."""
    paths, most = [str(source) for source in sources if source is not None], max(map(len, rows))
    for depth in range(most):
        if any(look_up(own[depth], path) is not ABSENT for own in rows if len(own) > depth for path in paths):
            return depth
    return most


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 200 else f"{text[:200]}..."
