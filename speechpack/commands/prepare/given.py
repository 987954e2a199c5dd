"""Which rows of the tables that a run is given are new, and which only repeat what was decided before."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import xxhash

from speechpack.bundle.corrections import GivenRow, GivenTable
from speechpack.bundle.decisions import Decision, Decisions, GivenFile
from speechpack.bundle.places import relative_place
from speechpack.core.errors import CorpusError
from speechpack.storage.paths import basename

_UNKNOWN_PLACE = "?"
_ALIKE = 0.6  # the share of two texts that they have in common


class SortedRows(NamedTuple):
    new: list[GivenRow]
    repeated: list[GivenRow]
    withdrawn: set[str]
    """The digests of the rows that a file had last time, and has no more."""


class GivenFiles:
    """Remembers what each file said when it was last given, so that an old command cannot undo a later decision."""

    def __init__(self, stored: Decisions, tables: Sequence[GivenTable], folder: Path) -> None:
        """``folder`` is the bundle's."""
        self.files, self.tables, self._folder = [*stored.files, *_files_behind(stored.clips)], tables, folder
        self._names = {file.name for file in self.files} | {table.path.name for table in tables if table.path}
        self._places = {file.place for file in self.files} | {self._place(table.path) for table in tables}

    def _place(self, path: Path | str | None) -> str:
        return xxhash.xxh3_64_hexdigest(ascii(relative_place(path, self._folder)).encode()) if path else ""

    def includes(self, path: str) -> bool:
        """Whether decisions are given in this file, or ever were."""
        return basename(path) in self._names and self._place(path) in self._places

    def sort_rows(self, recorded: Collection[Decision], ids: set[str]) -> SortedRows:
        """``ids`` are all that a row may mean."""
        rows, changed, behind = SortedRows([], [], set()), set[str](), {decision.row for decision in recorded}
        ever_given = {digest for file in self.files for digest in file.rows} if self.tables else set()
        for table in self.tables:
            self._add_texts_of_drops(table)
            now = self._as_given(table)
            last = self._replace(now, table.path)
            before = set(last.rows)
            withdrawn = before.difference(now.rows)
            rows.withdrawn.update(withdrawn if last.place != _UNKNOWN_PLACE else ())
            if now.columns and last.columns == now.columns and 2 * len(withdrawn) > len(before):
                before = set()  # the table was made anew, and a row that is still the same is so by chance
            as_listed, own = _as_listed([row.id for row in table.rows], ids), SortedRows([], [], set())
            for row in table.rows:
                if not ids.isdisjoint(row.swallowed_ids):
                    raise CorpusError(f"{row.origin}: the text runs on into the rows below it; close its quotes")
                is_repeated = row.digest in (ever_given if row.event else before)
                if not is_repeated and last.columns and last.columns != now.columns:
                    _drop_repeated_cells(row, last.columns, before)
                row.id = as_listed.get(row.id, row.id)
                is_repeated |= row.digest in behind and row.id not in changed
                (own.repeated if is_repeated else own.new).append(row)
            _renew_if_renumbered(own, recorded)
            _refuse_edits_of_shifted_rows(own, recorded, withdrawn)
            if table.path:
                added = [row for row in own.repeated if row.digest not in before and row.id in ids]
                self._refuse_chance_repeats(added, now, recorded)
            rows.new.extend(own.new)
            rows.repeated.extend(own.repeated)
            changed.update(row.id for row in own.new if row.action)
        return rows

    def _refuse_chance_repeats(self, rows: Sequence[GivenRow], file: GivenFile, recorded: Iterable[Decision]) -> None:
        """A row that is new to its file may equal an old one whose id has shifted. Only in a copy is it that one."""
        standing = {own.row: own for own in recorded if own.action and not own.is_set_aside and own.given_id}
        digests = set(file.rows)
        copied = [set(own.rows) for own in self.files if own is not file and digests.issuperset(own.rows)]
        for row in (row for row in rows if row.digest in standing and not row.sound and not row.event):
            if (own := standing[row.digest]).id == row.id:
                continue
            is_in_place = own.origin.rpartition(":")[2] == row.origin.rpartition(":")[2]
            if not any(row.digest in other and (is_in_place or len(other) == len(digests)) for other in copied):
                raise CorpusError(
                    f"{row.origin or file.name}: an earlier file had this row too, when {row.id!r} was the clip that "
                    f"is now {own.id!r}. If you mean that one, take the row out, since its decision stands. If you "
                    f"mean today's {row.id!r}, give the row to --corrections with `new` in a column `sound`"
                )

    def _add_texts_of_drops(self, table: GivenTable) -> None:
        """The ledger of 0.2.0 does not show the text of a row that drops its clip."""
        name = table.path and table.path.name
        for file in (own for own in self.files if (own.name, own.place) == (name, _UNKNOWN_PLACE)):
            whole = {GivenRow(row.id, "", row.action).digest: row.digest for row in table.rows if row.action == "drop"}
            file.rows = sorted(whole.get(digest, digest) for digest in file.rows)

    def _as_given(self, table: GivenTable) -> GivenFile:
        rows, columns = {row.digest for row in table.rows}, {name for row in table.rows for name in row.columns}
        return GivenFile(table.path.name if table.path else "", self._place(table.path), sorted(rows), sorted(columns))

    def _has_left(self, file: GivenFile, near: Path) -> bool:
        """Whether a file is no longer where it was given, if that was in one of the likely folders."""
        paths = (folder / file.name for folder in (near.parent, near.absolute().parent.parent, self._folder, Path()))
        return any(self._place(path) == file.place and not path.exists() for path in paths)

    def _replace(self, file: GivenFile, path: Path | None) -> GivenFile:
        """Returns what a file was last time. One that was moved or renamed, or has no place, is known by its rows."""

        def is_mostly_in_file(own: GivenFile) -> bool:
            return own.name in ("", file.name) and 2 * len(set(own.rows).intersection(file.rows)) > len(own.rows)

        in_place = (own for own in self.files if own.place == file.place)
        unplaced = (own for own in self.files if own.place == _UNKNOWN_PLACE and is_mostly_in_file(own))
        moved = (own for own in self.files if (own.name, own.rows) == (file.name, file.rows))
        alike = (own for own in self.files if own.rows == file.rows and not file.columns)
        renamed = (own for own in alike if path and self._has_left(own, path))
        last = next(chain(in_place, unplaced), None)
        before = last or next(chain(moved, renamed), GivenFile(file.name, file.place, []))
        self.files = sorted([*(own for own in self.files if own is not last), file], key=lambda own: own.place)
        return before


def _files_behind(decisions: Iterable[Decision]) -> list[GivenFile]:
    """The files that 0.2.0 was given, as far as its ledger shows them. It does not name those of exclusions."""
    rows = defaultdict[str, list[str]](list)
    for own in decisions:
        if own.action and not own.row:
            own.row = GivenRow(own.id, own.origin, own.action, own.text).digest
            rows[own.origin.rpartition(":")[0]].append(own.row)
    return [GivenFile(name, _UNKNOWN_PLACE, sorted(digests)) for name, digests in sorted(rows.items())]


def _drop_repeated_cells(row: GivenRow, columns: Collection[str], before: Collection[str]) -> None:
    """A row that has only gained columns says nothing new in those that it had."""
    earlier = {name: value for name, value in row.columns.items() if name in columns}
    if GivenRow(row.id, row.origin, columns=earlier).digest in before:
        row.columns = {name: value for name, value in row.columns.items() if name not in earlier}


def _renew_if_renumbered(rows: SortedRows, recorded: Iterable[Decision]) -> None:
    """Where a file now names an earlier row's clip by its new id, that row's id means the clip that has it now."""
    if not rows.new or not rows.repeated:
        return
    by_id = {own.id: own for own in recorded if own.action and not own.is_set_aside}
    repeated = {row.digest: row for row in rows.repeated}
    for row in rows.new:  # which grows
        own = by_id.get(row.id)
        if own and own.action == row.action and own.row in repeated and repeated[own.row].id != row.id:
            rows.new.append(repeated.pop(own.row))
    rows.repeated[:] = repeated.values()


def _refuse_edits_of_shifted_rows(rows: SortedRows, recorded: Iterable[Decision], withdrawn: Collection[str]) -> None:
    """A row that was changed in place may mean the clip that its id named before, or the one that has it now."""
    named = {row.id for row in rows.new}
    moved = {own.given_id: own for own in recorded if own.row in withdrawn and own.id not in named}
    for row in rows.new:
        if (own := moved.get(row.id)) and not row.sound and not row.event:
            is_alike = own.text and SequenceMatcher(None, own.text[:500], row.text[:500]).ratio() > _ALIKE
            if rows.repeated or is_alike:
                raise CorpusError(
                    f"{row.origin}: this file's {row.id!r} meant the clip that is now {own.id!r}. Write that id to "
                    f"change its decision, or put the row in a file of another name if you mean today's {row.id!r}"
                )


def _as_listed(given: Iterable[str], ids: set[str]) -> dict[str, str]:
    """An id may have lost its spaces, or in a spreadsheet its leading zeros. It counts if just one id was like it.

    >>> _as_listed(["7", "1"], {"007", "01", "001"})
    {'7': '007'}
    """
    named, alike = set(given), defaultdict[str, list[str]](list)
    for id in ids - named if named - ids else ():
        alike[str(int(id)) if id.isascii() and id.isdecimal() else id.strip()].append(id)
    return {id: alike[id][0] for id in named - ids if len(alike[id]) == 1}
