"""The one path from rows to utterances, whatever the syntax of their list."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

from speechpack.audio.names import audio_stem, clean_path, is_audio_name, is_file_name, without_audio_suffix
from speechpack.core.errors import CorpusError, Fault, some
from speechpack.core.split_names import split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.columns import (
    Columns,
    ColumnValues,
    chosen,
    guess_text,
    is_prose,
    names_text_files,
    rising_columns,
)
from speechpack.corpus.record import AudioName, ListedTimes, ListedUtterance, TimeColumns, extra, malformed
from speechpack.formats.manifest import MANIFEST
from speechpack.formats.tables.headers import by_names, describes, is_reference, plain_name
from speechpack.formats.tables.spreadsheets import unescaped
from speechpack.formats.timed.times import is_time, parse_time
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.paths import basename, dirname
from speechpack.storage.system import with_slashes
from speechpack.text.likeness import say_the_same
from speechpack.text.sentences import most

OWN_AUDIO = "(audio)"
"""The column that is added to rows which name no audio, because their file lies beside it."""

SEGMENT_COLUMNS = ("id", "file", "start", "end")
"""The first columns of the list that ``segment`` writes."""
_DIVISIONS = ("set", "subset", "partition", "part", "fold", "dataset", "data_split", "split_name", "usage")
_SKIP_MARK = "_skipme"  # NeMo's
_text_columns = attrgetter("audio", "id", "text", "raw", "text_file", "speaker", "split")
_time_columns = attrgetter("start", "end", "duration")
_ROLE_WORDS = {"raw": "raw text", "text_file": "text file"}


class RowReader:
    """Decides what the columns of one list mean, and turns its rows into utterances."""

    def __init__(
        self,
        corpus: Corpus,
        path: str,
        table: ColumnValues,
        *,
        is_named: bool = True,
        is_piped: bool = False,
        is_known_shape: bool = False,
        audio: str | None = None,
        hidden: Collection[str] = (),
    ) -> None:
        """``table`` has the first rows. ``audio`` fixes that column. ``hidden`` columns are not kept as extras."""
        self._corpus, self._table, self._hidden = corpus, table, hidden
        self._file, self._folder = corpus.name(path), dirname(path)
        self._split, self._last_audio = split_named(self._file), AudioName("", self._folder)
        self._show_first_row({})
        self._known = chosen(list(table), corpus.options, self._file) | ({"audio": audio} if audio else {})
        roles = self._with_audio(self._named_roles() if is_named else dict(self._known), is_named=is_named)
        self._times = TimeColumns(self._file)
        if not roles.keys() & {"start", "end"}:
            roles |= self._unnamed_times(roles)
        if not roles.keys() & {"text", "text_file"}:
            roles = self._guess_text(roles, is_named=is_named, is_piped=is_piped) | roles
        if "text" in roles and names_text_files(table[roles["text"]]):
            roles["text_file"] = roles.pop("text")
        self.columns = Columns(**roles)
        self._show_first_row(roles)
        self._refuse_unlike_texts()
        corpus.used_options.update(("id_column", "text_column", "speaker_column", "time_unit"))
        for role, name in roles.items():
            column = name.replace("_", " ") if re.fullmatch(r"column_\d+", name) else f"`{name}`"
            corpus.comes_from(role.removesuffix("_file"), f"{column} of {self._file}")
        if is_named and not is_known_shape:
            self._explain_other_columns([name for name in table if name not in roles.values()])
        self._columns_by_keys = {tuple(table): self.columns}
        self._is_escaped = set(map(plain_name, table)) >= set(SEGMENT_COLUMNS)  # however it was edited since

    def _free(self, roles: Mapping[str, str]) -> list[str]:
        """The columns whose role is left to a guess."""
        return [name for name in self._table if name not in roles.values() and not describes(name)]

    def _show_first_row(self, roles: Mapping[str, str]) -> None:
        role_of = {name: _ROLE_WORDS.get(role, role) for role, name in roles.items()}
        cells = []
        for number, (name, values) in enumerate(islice(self._table.items(), 20), start=1):
            label = "" if name == f"column_{number}" else f"{name[:30]}="
            role = f" ({role_of[name]})" if name in role_of else ""
            cells.append(f"[{number}] {label}{''.join(values[:1])[:50]!r}{role}")
        self._corpus.first_rows[self._file] = ", ".join(cells)

    @cached_property
    def _hits(self) -> dict[str, int]:
        """How many different audio files each column names."""
        knows = self._corpus.tree.knows
        return {name: len(set(filter(knows, set(values)))) for name, values in self._table.items()}

    def _named_roles(self) -> dict[str, str]:
        roles = by_names(list(self._table), self._known)
        if "speaker_name" in self._table and self._corpus.archives.is_file(f"{self._folder}/{MANIFEST}"):
            roles["speaker"] = self._known.get("speaker", "speaker_name")  # `export` has numbered them for NeMo
            self._hidden = {*self._hidden, "speaker", "speaker_name"}
        divisions = (name for name in self._table if plain_name(name) in _DIVISIONS)
        if name := next((name for name in divisions if most(self._table[name], split_named)), None):
            roles.setdefault("split", name)
        for role in ("start", "end", "duration"):  # a column `from` may as well hold a place
            values = self._table.get(roles.get(role, ""), ())
            if any(values) and not any(map(is_time, values)):
                del roles[role]
        return roles

    def _with_audio(self, roles: dict[str, str], *, is_named: bool) -> dict[str, str]:
        """The column that is named for the audio has it, unless its values name no files and another's do."""
        named, id = roles.get("audio", ""), roles.get("id")
        if "audio" in self._known or self._hits.get(named) or self._has_paths(named):
            return roles
        is_chosen = id and "id" in self._known and (self._hits[id] or not is_named)
        first = None if is_named else next(iter(self._table))
        if not (audio := id if is_chosen else self._naming_audio(roles, id or first) or named or id or first):
            problem = "no column names the audio; choose one with --id-column"
            raise self._corpus.refusal(self._file, problem, ["--id-column", "1"])
        return {role: name for role, name in roles.items() if (role, name) != ("id", audio)} | {"audio": audio}

    def _naming_audio(self, roles: Mapping[str, str], id: str | None) -> str | None:
        """Beside paths, numbers name clips only by accident. Of columns that name different files, `id` counts."""
        table = self._table
        hits = {name: self._hits[name] for name in table if name == id or name not in roles.values()}
        hits = {name: count for name, count in hits.items() if count and not is_reference(name)} or self._hits
        likely = [name for name, count in hits.items() if 2 * count > max(hits.values())]
        if all(most(table[name], str.isdecimal) for name in likely) and id not in likely:
            likely += [name for name in table if most(table[name], is_audio_name) and not is_reference(name)][:1]
        if paths := [name for name in likely if most(table[name], is_file_name)]:
            likely = [
                own
                for own in likely
                if not most(table[own], str.isdecimal) or (own == id and not _counts_rows(table[own]))
            ]
        if all(_agree(table[likely[0]], table[name]) for name in likely[1:]):
            return next(iter(paths or likely), None)
        if id in likely and ("id" in roles or not _counts_rows(table[id])):
            return id
        numbers = [str(list(table).index(name) + 1) for name in likely]
        problem = f"columns {' and '.join(numbers)} both name audio files; choose one with --id-column"
        raise self._corpus.refusal(self._file, problem, *(["--id-column", number] for number in numbers))

    def _unnamed_times(self, roles: Mapping[str, str]) -> dict[str, str]:
        """Where rows share recordings, two columns of rising numbers are their times. Otherwise nothing shows that."""
        files = self._table[roles["audio"]]
        for first, second in rising_columns(self._table, self._free(roles)):
            if len(set(files)) < len(files) and len(set(self._table[first])) > 1:
                return {"start": first, "end": second}
            if not all(map(str.isdecimal, self._table[second])) and self._corpus.options.time_unit != "none":
                if self._corpus.options.time_unit:
                    return {"start": first, "end": second}
                problem = f"`{first}` and `{second}` look like the start and end of segments, but are not named so"
                advice = "give their unit with --time-unit, or --time-unit none to pack whole files"
                raise self._corpus.refusal(
                    self._file, f"{problem}; {advice}", ["--time-unit", "s"], ["--time-unit", "none"]
                )
        return {}

    def _has_paths(self, name: str) -> bool:
        """Whether a column names files that exist, though outside the corpus's folder."""
        paths = (os.path.join(self._folder, clean_path(value)) for value in self._table.get(name, ())[:20] if value)
        return any(map(os.path.isfile, paths))

    def _guess_text(self, roles: Mapping[str, str], *, is_named: bool, is_piped: bool) -> dict[str, str]:
        corpus, table, free = self._corpus, self._table, self._free(roles)
        if is_named and not self._may_hold_text(free):
            corpus.note(f"{self._file}: no column holds text ({some(table, 20)}); --text-column chooses one")
            return {}
        guessed = guess_text(table, free, roles["audio"], is_piped=is_piped)
        if guessed is None or (is_named and "translat" in guessed.get("text", "").lower()):
            raise self._ambiguous_text([name for name in free if most(table[name], is_prose)] or free)
        if is_named:  # a header names its speakers, or has none
            guessed.pop("speaker", None)
        if len(table) > 2 or is_named:
            found = {"audio": roles["audio"]} | guessed | dict(roles)
            summary = ", ".join(f"{name.replace('_', ' ')} is the {role}" for role, name in found.items())
            corpus.note(f"{self._file}: {summary} (--text-column and --speaker-column override this)")
        return guessed

    def _may_hold_text(self, names: list[str]) -> bool:
        """Whether an unknown column looks like text. Single words count only if it is the one beside the audio."""
        values = [value for name in names for value in self._table[name]]
        if any(map(is_prose, values)) or any(names_text_files(self._table[name]) for name in names):
            return True
        return len(self._table) == 2 and any(map(str.isalpha, "".join(values)))

    def _ambiguous_text(self, candidates: list[str]) -> CorpusError:
        numbers = [str(list(self._table).index(name) + 1) for name in candidates[:4]]
        problem = (
            f"its values do not show whether column {' or '.join(numbers)} is the transcript; "
            "choose with --text-column N, and --speaker-column N if there is one"
        )
        return self._corpus.refusal(self._file, problem, *(["--text-column", number] for number in numbers))

    def _refuse_unlike_texts(self) -> None:
        """Of two columns that could both be the transcript, one may be a translation or a question."""
        text, raw = self.columns.text, self.columns.raw
        if not text or not raw or "normali" in text.lower() or "raw" in raw.lower():
            return
        first, second = self._table[raw], self._table[text]
        are_sentences = most(first, is_prose) and most(second, is_prose)
        if are_sentences and not say_the_same(first, second) and not say_the_same(second, first):
            raise self._ambiguous_text([name for name in self._table if name in (text, raw)])

    def _explain_other_columns(self, others: list[str]) -> None:
        """Say which columns could have had a role, and refuse a text that is the same instruction in every row."""
        table, columns, note = self._table, self.columns, self._corpus.note
        for name in others:
            values = table[name]
            is_varied = 2 * len(set(values)) > len(values)
            if 2 * self._hits[name] > self._hits[columns.audio] > 0 and most(values, is_file_name):
                if not _agree(values, table[columns.audio]) and columns.audio != OWN_AUDIO:
                    note(f"{self._file}: `{name}` names other audio, but `{columns.audio}` is packed")
            elif columns.text and "text" not in self._known and is_varied and most(values, is_prose):
                if 2 * len(set(table[columns.text])) <= len(set(values)) and plain_name(columns.text) == "prompt":
                    raise self._ambiguous_text([name, columns.text])
                note(f"{self._file}: `{columns.text}` is the transcript, not `{name}` (--text-column overrides this)")

    def _columns_of(self, keys: tuple[str, ...]) -> Columns:
        """JSON rows may differ in their keys."""
        if keys not in self._columns_by_keys:
            own = by_names(keys, self._known)
            usual = self.columns.roles()
            lacking = {role: name for role, name in own.items() if usual.get(role) not in keys}
            # A usual role that this row lacks may be there under another name, such as `audio_filename`.
            found = {
                r: n for r, n in lacking.items() if n not in usual.values() and (r in usual or n not in self._table)
            }
            self._columns_by_keys[keys] = Columns(**(usual | found))
        return self._columns_by_keys[keys]

    def read(self, rows: Iterable[tuple[int, Mapping[str, Any] | ListedUtterance]]) -> Iterator[ListedUtterance]:
        """An utterance for each row and its line. One that is an utterance already, such as a fault, is passed on."""
        waiting: list[tuple[ListedUtterance, str]] = []  # the files of transcripts are found for the whole list at once
        for line, row in rows:
            utterance, text_file = (row, "") if isinstance(row, ListedUtterance) else self._read_line(line, row)
            if text_file or waiting:
                waiting.append((utterance, text_file.replace("\\", "/").replace("\0", "")))
            else:
                yield utterance
        names, corpus = (name for _, name in waiting if name), self._corpus
        files = locate_listed(names, self._folder, corpus.tree, corpus.archives.is_file)
        for utterance, name in waiting:
            if name:
                self._read_text_file(utterance, name, files.get(name))
            yield utterance

    def _read_line(self, line: int, row: Mapping[str, Any]) -> tuple[ListedUtterance, str]:
        try:
            utterance, text_file = self._read_row(self._columns_of(tuple(row)), row)
        except ValueError as error:
            utterance, text_file = malformed(line, f"{error}; fix the line"), ""
        utterance.line, utterance.split = line, utterance.split or self._split
        return utterance, text_file

    def _read_row(self, columns: Columns, row: Mapping[str, Any]) -> tuple[ListedUtterance, str]:
        """The utterance, and the file with its transcript if it needs one. Columns with no role become its extras."""
        names = _text_columns(columns)
        audio, id, text, raw, text_file, speaker, split = [_as_text(row.get(name)) if name else "" for name in names]
        if self._is_escaped:
            audio, id, text, speaker, split = map(unescaped, (audio, id, text, speaker, split))
        if not audio:
            raise ValueError("the id or audio file is missing")
        others = {name: value for name, value in row.items() if name not in names and name not in self._hidden}
        if columns.language in others:
            others["language"] = others.pop(columns.language)
        utterance = ListedUtterance(
            id and without_audio_suffix(clean_path(id)),
            self._audio_named(audio),
            (text or raw) if columns.text or columns.text_file else None,
            raw if raw and text and raw != text else None,
            sys.intern(speaker) or None,
            sys.intern(split) or None,
            extra=extra(others) if others else None,
            times=self._read_times(columns, row),
        )
        if str(row.get(_SKIP_MARK) or "").strip().lower() not in ("", "0", "false"):
            utterance.doubt("marked_to_skip", f"its `{_SKIP_MARK}` is {row[_SKIP_MARK]!r:.100}")
        return utterance, "" if utterance.transcript else text_file

    def _audio_named(self, name: str) -> AudioName:
        """The segments of a recording share one."""
        if name != self._last_audio.name:
            self._last_audio = AudioName(name, self._folder)
        return self._last_audio

    def _read_times(self, columns: Columns, row: Mapping[str, Any]) -> ListedTimes | None:
        if self._corpus.options.time_unit == "none" or not (columns.start or columns.end or columns.duration):
            return None
        times = self._times
        times.start, times.end = times.start or columns.start, times.end or columns.end
        times.duration = times.duration or columns.duration
        start, end, duration = [row.get(name) if name else None for name in _time_columns(columns)]
        times.has_clock |= (isinstance(start, str) and ":" in start) or (isinstance(end, str) and ":" in end)
        if start in (None, "") and not is_time(duration):  # it only describes the file, so the row can do without it
            duration = None
        return ListedTimes(times, parse_time(start), parse_time(end), parse_time(duration))

    def _read_text_file(self, utterance: ListedUtterance, name: str, path: Path | None) -> None:
        if path:
            self._corpus.read_sidecar(utterance, with_slashes(str(path))).file = ""
        else:
            utterance.audio = Fault("missing_transcript", f"there is no file {basename(name)!r}; correct its path")
        if isinstance(utterance.audio, Fault):
            utterance.id = utterance.id or os.path.splitext(basename(name))[0]


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict | bytes):
        raise ValueError("a value that should be text is a list or an object")
    return "" if value is None else str(value).strip()


def _counts_rows(values: Sequence[str]) -> bool:
    return len(values) > 2 and any(all(own == str(n) for n, own in enumerate(values, first)) for first in (0, 1))


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns name the same file in most of their first rows."""
    return 2 * sum(map(str.__eq__, map(audio_stem, first[:50]), map(audio_stem, second))) > len(first[:50])
