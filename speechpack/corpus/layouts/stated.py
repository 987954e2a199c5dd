"""Reads a corpus as a layout file states it: everything is a table of fields, joined on the fields that they share."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, islice
from operator import attrgetter
from typing import Any, TypeAlias

from speechpack.audio.names import clean_path, without_audio_suffix
from speechpack.core.errors import CorpusError, Fault, SpeechpackError, UsageError, hint, some
from speechpack.core.split_names import is_held_out
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts.rows import is_kept, note_idle_fields, utterance_of
from speechpack.corpus.record import AudioName, ListedUtterance, TimeColumns
from speechpack.formats.tables.workbook import is_workbook
from speechpack.formats.timed.files import CUE_READERS
from speechpack.layout.language import ROLES, Changes, LayoutFile, ListEntry
from speechpack.layout.lists import DOUBTS, Fields, ListReader, Rows
from speechpack.layout.paths import Found, fitting, unpacked
from speechpack.layout.patterns import Pattern, filled, first_match, names_in
from speechpack.storage.paths import basename, dirname, nfc, parents

_Row: TypeAlias = tuple[Any, ...]
"""The names of its fields, and then their values."""

_FILE, _TOP = "(file)", "(top)"
_MOST_ABOVE = 3
_SAMPLE_FILES, _SAMPLE_ROWS = 200, 50


class _Table:
    """Rows that are looked up by the fields which they share with another. As tuples, millions stay small."""

    def __init__(self, rows: Iterable[Fields]) -> None:
        headings: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._rows: list[_Row] = [(headings.setdefault(names := tuple(row), names), *row.values()) for row in rows]
        first = (name for name in next(iter(headings), ()) if name not in (_FILE, DOUBTS))
        self.names = [name for name in first if all(name in own for own in headings)]
        self._indexes: dict[tuple[str, ...], dict[str, _Row | list[_Row]]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Fields]:
        return map(_as_fields, self._rows)

    def shared(self, row: Fields) -> tuple[str, ...]:
        return tuple(filter(row.__contains__, self.names))

    def fitting(self, row: Fields) -> list[Fields]:
        if (shared := self.shared(row)) not in self._indexes:
            index = self._indexes[shared] = {}
            for own in self._rows:
                if isinstance(first := index.setdefault(key := _key(_as_fields(own), shared), own), list):
                    first.append(own)
                elif first is not own:
                    index[key] = [first, own]
        rows = self._indexes[shared].get(_key(row, shared), [])
        found = list(map(_as_fields, rows)) if isinstance(rows, list) else [_as_fields(rows)]
        if "file" in shared:  # one of two paths may lack the first folders of the other
            ours = f"/{without_audio_suffix(clean_path(str(row['file'])))}"
            paths = (f"/{without_audio_suffix(clean_path(str(other['file'])))}" for other in found)
            return [own for own, path in zip(found, paths, strict=True) if path.endswith(ours) or ours.endswith(path)]
        return found


def _as_fields(row: _Row) -> Fields:
    return dict(zip(row[0], row[1:], strict=True))


def _key(row: Fields, names: Iterable[str]) -> str:
    return "\0".join([_as_key(name, str(row[name])) for name in names])


def _as_key(name: str, value: str) -> str:
    if name in ("id", "file") and ("." in value or "\\" in value):
        value = without_audio_suffix(clean_path(value))
    return basename(value) if name == "file" else nfc(value)


class Reading:
    """One corpus under one layout."""

    def __init__(self, layout: LayoutFile, corpus: Corpus) -> None:
        self._layout, self._corpus = layout, corpus
        self._readers = {entry: ListReader(entry, corpus.options.separator) for entry in layout.lists}
        self._folders_with_audio: set[str] = set()
        self._faults: list[ListedUtterance] = []
        """Those of the later lists."""
        self._passed_over = 0
        self._failing: set[str] = set()
        """Some of the values that did not meet a condition."""

    def _fitting(self, patterns: list[Pattern], paths: Iterable[str], root: str) -> Iterator[Found]:
        top = None if self._layout.is_builtin else f"{root.rstrip('/')}/"
        return fitting(patterns, paths, top, in_archives=bool(self._corpus.archives.indexes))

    def _files(self, entry: ListEntry) -> Iterator[Found]:
        corpus, layout = self._corpus, self._layout
        if corpus.given and entry is layout.lists[0]:
            found = list(self._fitting(entry.files, [corpus.given], corpus.root))
            yield from found if found or layout.is_builtin else [Found(corpus.given, {}, 0, "")]
            return
        paths = corpus.list_files()
        if entry.format == "path":
            paths = [*map(corpus.tree.absolute, corpus.tree.visible_audio()), *paths]
        elif layout.is_builtin and entry.is_optional:  # a table of speakers lies above a subset that was named alone
            above = (f"{folder}/{basename(entry.files[0].text)}" for folder in parents(corpus.root)[:_MOST_ABOVE])
            paths = [*paths, *filter(os.path.isfile, above)]
        yield from self._fitting(entry.files, paths, corpus.root)

    def _audio_rows(self) -> Iterator[Fields]:
        """Of files with the same fields, only those that fit the earliest pattern count."""
        patterns, tree = self._layout.audio, self._corpus.tree
        has_odd_suffix = any(re.search(r"\.\w+$", without_audio_suffix(own.text)) for own in patterns)
        paths = map(tree.absolute, chain(tree.visible_audio(), tree.others if has_odd_suffix else ()))
        found: Iterable[Found] = self._fitting(patterns, paths, tree.root)
        ranks: dict[object, int] = {}
        if len(patterns) > 1:
            found = sorted(found, key=attrgetter("rank"))
        for path, fields, rank, _ in found:
            file = tree.relative(path) or ""
            is_any_format = tree.twins and patterns[rank].text.endswith(".*")
            twins = tree.twins.get(nfc(without_audio_suffix(file))) if is_any_format else None
            is_best = len(patterns) == 1 or ranks.setdefault(frozenset(fields.items()), rank) == rank
            if is_best and (not twins or file == twins[0]):  # of one take in several formats, the listing chooses
                yield {"file": file, _FILE: without_audio_suffix(file) if twins else file, **fields}

    def _path(self, audio: Fields) -> str:
        return self._corpus.tree.absolute(audio[_FILE])

    def _rows(self, entry: ListEntry, file: Found) -> Rows:
        own: Fields = file.fields | ({_TOP: file.top} if self._layout.is_builtin else {})
        table = self._corpus.table(file.path)
        table.file.encoding = entry.options.get("encoding", table.file.encoding)
        table.quoting = entry.options.get("quoting", table.quoting)
        if entry.format == "table" and not is_workbook(file.path):
            self._corpus.used_options.update({"separator", "quoting"} - entry.options.keys())
        for line, row in self._readers[entry].rows(table):
            if not isinstance(row, Fault):
                row = self._changed(own | row if own else row, entry.changes)
            if not isinstance(row, Fault) and entry.where:
                if unknown := set(entry.where.names) - row.keys():
                    raise _no_field(entry.places["where"], min(unknown), row)
                if not entry.where(row):
                    self._passed_over += 1
                    self._failing.update([_shown(row, entry.where.names)] if len(self._failing) < _SAMPLE_ROWS else ())
                    continue
            yield line, row

    @staticmethod
    def _changed(row: Fields, changes: Changes) -> Fields | Fault:
        for name, patterns in changes.parts.items():
            if name not in row:
                raise _no_field(changes.place, name, row)
            if (parts := first_match(patterns, nfc(str(row[name])))) is None:
                return Fault(
                    "malformed_line", f"its {name} {row[name]!r:.60} does not fit {patterns[0].text!r}; fix it"
                )
            row |= parts
        for name, template in changes.templates.items():
            if unknown := set(names_in(template)) - row.keys():
                raise _no_field(changes.place, min(unknown), row)
            row[name] = filled(template, row)
        return row

    def _audio_of(self, row: Fields, audio: _Table) -> list[Fields]:
        """A built-in layout may fit several corpora in one folder. Each that has audio keeps to its own."""
        found = audio.fitting(row)
        if (top := row.get(_TOP)) is None:
            return found
        if not self._folders_with_audio:
            folders = {unpacked(nfc(dirname(self._path(own))) + "/") for own in audio}
            self._folders_with_audio = {own[: slash.end()] for own in folders for slash in re.finditer("/", own)}
        return [
            own
            for own in found
            if top not in self._folders_with_audio or unpacked(nfc(self._path(own))).startswith(top)
        ]

    def has_evidence(self) -> bool:
        """Whether every list is there, and the first rows of the first have their fields, and some row has audio."""
        if not self._layout.lists:
            return any(self._audio_rows())
        first, *later = self._layout.lists
        files = list(self._files(first))
        files = files[:: 1 + len(files) // _SAMPLE_FILES]  # only some speakers' audio may have been fetched
        if (
            first.rows and first.rows[0].isidentifier()
        ):  # else a large file of another kind would be searched to its end
            files = [own for own in files if f'"{first.rows[0]}"' in "".join(self._corpus.sample(own.path))]
        if not files:
            return False
        if not all(entry.is_optional or any(self._files(entry)) for entry in later):
            return False
        audio, knows = _Table(self._audio_rows() if self._layout.audio else ()), self._corpus.tree.knows
        if self._layout.audio and not audio:
            return False
        for file in files:
            with suppress(SpeechpackError):
                rows = (row for _, row in self._rows(first, file))
                sample = list(islice(rows, _SAMPLE_ROWS))
                self._readers[first].refuse_unseen_fields()
                if 2 * sum(isinstance(row, Fault) for row in sample) < len(sample):
                    whole = (row for row in chain(sample, rows) if not isinstance(row, Fault))
                    if any(self._audio_of(row, audio) if audio else knows(str(row.get("file"))) for row in whole):
                        return True
        return False

    def utterances(self) -> list[ListedUtterance]:
        utterances, tree = self._joined(), self._corpus.tree
        self._choose_ids(utterances)
        for own in utterances if self._layout.audio else ():
            if isinstance(own.audio, AudioName):
                path = tree.absolute(own.audio.name)
                own.audio = path if own.id and not tree.twins else AudioName(path, tree.root)  # else it needs no search
        self._describe()
        return utterances + self._faults

    def _joined(self) -> list[ListedUtterance]:
        """The files that `audio` gives have relative names. The tables are large, and are freed after this."""
        layout, corpus = self._layout, self._corpus
        audio = _Table(self._audio_rows()) if layout.audio else None
        if layout.audio and not audio:
            raise self._no_file(layout.audio_place, layout.audio[0], list(corpus.tree.visible_audio()))
        later = {entry: self._later_table(entry) for entry in layout.lists[1:]}
        adds_text = any("text" in table.names for table in later.values())
        is_timed = bool(layout.lists) and layout.lists[0].format in CUE_READERS
        times = {unit: TimeColumns(layout.name, "start", "end", "duration", unit=unit) for unit in ("s", layout.unit)}
        utterances, matched, first, usable = [], Counter[ListEntry](), None, 0
        for file, line, row, source in self._with_audio(audio):
            if not isinstance(row, Fault) and not isinstance(source, Fault):
                first, usable = first or dict(row), usable + 1
                for entry, table in later.items():
                    matched[entry] += self._add_fields(row, entry, table)
                row = self._changed({"text": ""} | row if adds_text else row, layout.changes)
            if isinstance(row, Fault):
                utterance = ListedUtterance("", row)
            else:
                utterance = utterance_of(row, source, times["s" if is_timed else layout.unit], times["s"])
                if isinstance(source, Fault) and not utterance.id and audio:
                    utterance.id = _key(row, audio.shared(row)).replace("\0", "/")
            utterance.file, utterance.line = file, line
            utterances.append(utterance)
        for entry, table in later.items():
            if first and not matched[entry] and not entry.is_optional:
                problem = "no utterance has a row in this list, and only the first item adds utterances"
                raise _no_match(entry.places["files"], problem, first, table)
            if (lacking := usable - matched[entry]) and not entry.is_optional:
                corpus.note(f"{lacking} utterances have no row in {entry.files[0].text}, and so lack its fields")
        return utterances

    def _with_audio(self, audio: _Table | None) -> Iterator[tuple[str, int, Fields | Fault, AudioName | Fault]]:
        """Each row of the first list with its file and line, once for each of its recordings."""
        layout, root = self._layout, self._corpus.tree.root
        if not layout.lists:
            assert audio
            yield from ((own["file"], 0, dict(own), AudioName(own[_FILE], root)) for own in audio)
            return
        entry, first, joined = layout.lists[0], None, 0
        for file, name, line, row in self._all_rows(entry):
            if isinstance(row, Fault):
                yield name, line, row, row
            elif audio is None:
                if "file" not in row:
                    raise UsageError(f"{entry.places['files']}: nothing names the audio; add `audio` or a field `file`")
                yield name, line, row, AudioName(str(row["file"]), dirname(file.path))
            else:
                if (first or entry.fields) and len(audio) > 1 and not audio.shared(row):
                    raise _no_match(layout.audio_place, "the audio and the first list share no field", row, audio)
                first, found = first or row, self._audio_of(row, audio)
                joined += bool(found)
                if len(found) > 1 and layout.is_builtin:
                    detail = f"several files fit it ({some(own['file'] for own in found)}); keep one copy in the corpus"
                    yield name, line, row, Fault("ambiguous_audio", detail)
                elif not found:
                    wanted = filled(layout.audio[0].text, {own: _as_key(own, str(row[own])) for own in row})
                    detail = f"no file fits {wanted[:200]!r}; add it, or correct the row"
                    yield name, line, row, Fault("missing_audio", detail)
                else:
                    yield from ((name, line, row | own, AudioName(own[_FILE], root)) for own in found)
        if audio and first and not joined:
            raise _no_match(layout.audio_place, "no row of the first list has audio", first, audio)

    def _all_rows(self, entry: ListEntry) -> Iterator[tuple[Found, str, int, Fields | Fault]]:
        corpus, files, reader = self._corpus, list(self._files(entry)), self._readers[entry]
        are_named = not corpus.given and not any(re.search(r"[{*]", own.text) for own in entry.files)
        ranks = {file.rank for file in files}
        for rank, pattern in enumerate(entry.files) if not entry.is_optional else ():
            if not files or (are_named and rank not in ranks):
                raise self._no_file(entry.places["files"], pattern, list(map(corpus.name, corpus.list_files())))
        corpus.explained.update(file.path for file in files)
        whole, misfit = 0, ""
        for file in files:
            count, name = self._passed_over, corpus.name(file.path)
            for line, row in self._rows(entry, file):
                count += 1
                if not isinstance(row, Fault) or row.reason != "malformed_line":
                    whole += 1
                else:
                    misfit = misfit or f"{name}:{line}: {row}"
                yield file, name, line, row
            if count == self._passed_over and not any(corpus.first_lines(file.path)):
                yield file, name, 0, Fault("damaged_container", "the list is empty; fetch it again")
        reader.refuse_unseen_fields()
        if not whole and not entry.is_optional and entry.where and self._failing:
            raise UsageError(f"{entry.places['where']}: no row meets it; rows have {some(sorted(self._failing), 20)}")
        if not whole and not entry.is_optional and not misfit and entry.skipped_lines:
            raise UsageError(f"{entry.places['skip']}: every line fits it, and so is passed over; make it narrower")
        if not whole and not entry.is_optional and (misfit or reader.without_rows):
            place = entry.places["line" if entry.lines else "fields"]
            raise UsageError(reader.without_rows or f"{place}: no row fits, such as {misfit}")

    def _later_table(self, entry: ListEntry) -> _Table:
        rows = []
        for _, name, line, row in self._all_rows(entry):
            if not isinstance(row, Fault):
                rows.append(row)
            elif not entry.is_optional:
                self._faults.append(ListedUtterance("", row, file=name, line=line))
        return _Table(rows)

    @staticmethod
    def _add_fields(row: Fields, entry: ListEntry, table: _Table) -> bool:
        """Of rows that differ, a split that is held out wins. Any other difference is in doubt."""
        if (len(table) > 1 or "text" in entry.fields) and not set(table.shared(row)) - {_TOP}:
            raise _no_match(entry.places["files"], "this list shares no field with the utterances", row, table)
        if not (found := table.fitting(row)):
            return False
        if row.keys() >= set(table.names) and not entry.is_optional:
            advice = "for more utterances, name its files in the first item; for other texts, give --corrections"
            raise UsageError(f"{entry.places['files']}: this list has no field that is new; {advice}")
        chosen = max(found, key=lambda own: is_held_out(str(own.get("split", ""))))
        doubts = (*row.get(DOUBTS, ()), *chosen.get(DOUBTS, ()))
        compared = ROLES if entry.is_optional else filter(is_kept, chosen)
        for role in (role for role in compared if role in chosen and role not in row and role != "split"):
            if other := next((own for own in found if own.get(role) != chosen[role]), None):
                what = f"the list of {entry.places['files']} gives it the {role} {other.get(role)!r:.60} too"
                doubts += (("duplicate_id", f"{what}; remove the wrong row"),)
        row |= {name: value for name, value in chosen.items() if name not in row} | {DOUBTS: doubts}
        return True

    def _choose_ids(self, utterances: list[ListedUtterance]) -> None:
        """A field ``id`` in the audio's path may be that of several files, or of a recording with several rows."""
        if not any("id" in pattern.names for pattern in self._layout.audio) or "id" in self._layout.changes.templates:
            return
        usable = [own for own in utterances if isinstance(own.audio, AudioName)]
        firsts: dict[str, object] = {}
        if any(own.times and own.times.start is not None for own in usable):
            self._corpus.note("`id` names a recording, so each segment's id is its file's path and its start")
        elif any(firsts.setdefault(own.id, own.audio) != own.audio for own in usable):
            self._corpus.note("several files have one `id`, so each utterance's id is its file's path")
        else:
            return
        for utterance in usable:
            utterance.id = ""

    def _describe(self) -> None:
        layout, corpus = self._layout, self._corpus
        origins = {name: f"the path {own.text}" for own in layout.audio[::-1] for name in own.names}
        for entry in layout.lists:
            inside = [*entry.fields, *(name for own in entry.lines for name in own.names)]
            inside = inside or {"text": ["text"], "path": []}.get(entry.format, list(ROLES))
            in_path = dict.fromkeys(entry.files[0].names, f"the path {entry.files[0].text}")
            origins = dict.fromkeys(inside, entry.files[0].text) | in_path | origins
        for changes in [*(entry.changes for entry in layout.lists), layout.changes]:
            made = (name for patterns in changes.parts.values() for own in patterns for name in own.names)
            origins |= dict.fromkeys([*made, *changes.templates], f"other fields (see {changes.place})")
        for role in ("text", "speaker", "split", "start"):
            corpus.origins[role] = [origins.get(role, layout.name)]
        note_idle_fields(corpus, origins)
        if self._passed_over:
            corpus.note(f"{self._passed_over} rows do not meet a `where` of {layout.name}, and are not read")

    def _no_file(self, place: str, pattern: Pattern, names: Sequence[str]) -> CorpusError:
        plain = re.sub(r"[{}*]", "", pattern.text)
        nearest = get_close_matches(plain, names[:: 1 + len(names) // 2000], n=1, cutoff=0)
        example = f"the nearest is {nearest[0]!r}" if nearest else f"it has {self._corpus.tree.describe()}"
        return CorpusError(f"{place}: no file of {self._corpus.root} fits {pattern.text!r}; {example}")


def _shown(row: Fields, names: Iterable[str]) -> str:
    return ", ".join(f"{name}={row[name]!r:.40}" for name in names if name[0] != "(" and name != DOUBTS) or "no field"


def _no_field(place: str, name: str, row: Fields) -> UsageError:
    return UsageError(f"{place}: there is no field {name!r}; {hint(name, filter(is_kept, row))}")


def _no_match(place: str, problem: str, row: Fields, table: _Table) -> UsageError:
    shared, other = table.shared(row), next(iter(table), {})
    advice = (
        "make them agree, with `parts`, `set`, or {name:d} for a number with leading zeros"
        if set(shared) - {_TOP}
        else "give what they have in common one name"
    )
    if not set(shared) - {_TOP}:
        shared = ()
    sides = f"one side has {_shown(row, shared or row)}, and the other {_shown(other, shared or other)}"
    return UsageError(f"{place}: {problem}: {sides}; {advice}")
