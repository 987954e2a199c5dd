"""Which rows of the tables that a run is given are new, and which only repeat what was decided before."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash

from speechpack.bundle.decisions import GivenFile
from speechpack.bundle.places import relative_place
from speechpack.core.errors import CorpusError
from speechpack.corpus.corrections import GivenRow, GivenTable
from speechpack.storage.paths import basename


class SortedRows(NamedTuple):
    new: list[GivenRow]
    repeated: list[GivenRow]
    withdrawn: set[str]
    """The digests of the rows that a file had last time, and has no more."""


class GivenFiles:
    """Remembers what each file said when it was last given, so that an old command cannot undo a later decision."""

    def __init__(self, stored: Sequence[GivenFile], tables: Sequence[GivenTable], folder: Path) -> None:
        """``folder`` is the bundle's."""
        self.files, self.tables, self._folder = list(stored), tables, folder
        self._names = {file.name for file in stored} | {table.path.name for table in tables if table.path}
        self._places = {file.place for file in stored} | {self._place(table.path) for table in tables}

    def _place(self, path: Path | str | None) -> str:
        return xxhash.xxh3_64_hexdigest(ascii(relative_place(path, self._folder)).encode()) if path else ""

    def includes(self, path: str) -> bool:
        """Whether decisions are given in this file, or ever were."""
        return basename(path) in self._names and self._place(path) in self._places

    def sort_rows(self, recorded: Collection[str], ids: set[str]) -> SortedRows:
        """``recorded`` are the digests of the rows behind the decisions so far, and ``ids`` all that a row may mean."""
        rows, changed = SortedRows([], [], set()), set[str]()
        for table in self.tables:
            now = {row.digest for row in table.rows}
            before = self._replace(
                GivenFile(table.path.name if table.path else "", self._place(table.path), sorted(now))
            )
            rows.withdrawn.update(before - now)
            as_listed = _as_listed([row.id for row in table.rows], ids)
            for row in table.rows:
                if not ids.isdisjoint(row.swallowed_ids):
                    raise CorpusError(f"{row.origin}: the text runs on into the rows below it; close its quotes")
                row.id = as_listed.get(row.id, row.id)
                is_repeated = row.digest in before or (row.digest in recorded and row.id not in changed)
                (rows.repeated if is_repeated else rows.new).append(row)
            changed.update(row.id for row in rows.new if row.action)
        return rows

    def _replace(self, file: GivenFile) -> set[str]:
        """Returns the rows that a file had last time. One that has moved is known by its name and its rows."""
        in_place = (own for own in self.files if own.place == file.place)
        moved = (own for own in self.files if (own.name, own.rows) == (file.name, file.rows))
        last = next(in_place, None)
        before = set(own.rows) if (own := last or next(moved, None)) else set()
        self.files = sorted([*(own for own in self.files if own is not last), file], key=lambda own: own.place)
        return before


def _as_listed(given: Iterable[str], ids: set[str]) -> dict[str, str]:
    """An id may have lost its spaces, or in a spreadsheet its leading zeros. It counts if just one id was like it.

    >>> _as_listed(["7", "1"], {"007", "01", "001"})
    {'7': '007'}
    """
    named, alike = set(given), defaultdict[str, list[str]](list)
    for id in ids - named if named - ids else ():
        alike[str(int(id)) if id.isascii() and id.isdecimal() else id.strip()].append(id)
    return {id: alike[id][0] for id in named - ids if len(alike[id]) == 1}
