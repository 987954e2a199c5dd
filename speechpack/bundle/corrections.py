"""The tables in which an owner gives decisions: corrections, ids to exclude, and further columns."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import xxhash
from msgspec import Struct

from speechpack.core.errors import CorpusError, hint
from speechpack.core.limits import MAX_TRANSCRIPT_CHARACTERS
from speechpack.core.where import NAMES
from speechpack.features.measures import MEASURES
from speechpack.formats.tables.cells import CELLS, CellRow, TableFile, best_separator
from speechpack.formats.tables.spreadsheets import SPREADSHEET_ERROR, unescaped
from speechpack.formats.tables.workbook import is_workbook
from speechpack.storage.files import local_path
from speechpack.storage.locations import DiskFile
from speechpack.storage.paths import absolute, basename, nfc
from speechpack.storage.textfiles import Ids, TextFile, files_among, filled_lines
from speechpack.text.lost_letters import is_garbled

_COLUMNS = ("id", "action", "text")
_REMARKS = re.compile(r"note|comment|reason|why|old|orig|before")
_LIKE_TEXT = re.compile(r"text|transcri|sentence|correct")
_SWALLOWED_ROW = re.compile(r"\n([^,;\t|\n]+)[,;\t|](?:keep|drop)[,;\t|]", re.IGNORECASE)
_SOUND = re.compile(
    r"(?:xxh3:(?P<digest>[0-9a-f]{16,32})(?:-(?P<twin>[0-9a-f]{12}))?)?"
    r" ?(?P<event>new(?::\d{1,9}\.\d{1,9}|\d{0,9})|old:[0-9a-f]{8})?"
)
_ACTIONS = ("keep", "drop")
_HEADER_ROWS = 12


class GivenRow(Struct, gc=False):
    """What one line says about one clip."""

    id: str
    origin: str
    action: str = ""
    text: str = ""
    sound: str = ""
    """The start of the digest of the clip's samples, if the table has it."""
    twin: str = ""
    """Its ``twin_mark``, if other clips had that sound too."""
    columns: dict[str, str] = {}
    event: str = ""
    """From the review page: ``new:`` with its ``order``, or else ``old_event``. A user may type ``new`` or ``new2``."""
    digest: str = ""
    """Of all that it says, so the same wherever it stands."""

    def __post_init__(self) -> None:
        said = self.id, self.action, self.text, self.sound + self.twin, sorted(self.columns.items()), self.event
        self.digest = xxhash.xxh3_64_hexdigest(ascii(said).encode())

    @property
    def order(self) -> list[int]:
        """The numbers of a new decision from the page. Those of a later one on that clip are greater."""
        return list(map(int, self.event.removeprefix("new:").split("."))) if self.event.startswith("new:") else []

    @property
    def is_carried(self) -> bool:
        """Whether it only says what the page's bundle had, which nobody has edited since."""
        return bool(self.event) and self.event == old_event(self.action, self.text)

    @property
    def swallowed_ids(self) -> list[str]:
        """Those of the rows that its text holds, if its quotes were not closed."""
        return [nfc(id.strip()) for id in _SWALLOWED_ROW.findall(self.text)]


def old_event(action: str, text: str) -> str:
    return f"old:{xxhash.xxh32_hexdigest(ascii((action, text)).encode())}"


class GivenTable(NamedTuple):
    path: Path | None
    """None for ids that were given in Python."""
    rows: list[GivenRow]


def read_corrections(path: Path, encoding: str | None) -> GivenTable:
    rows = _rows(absolute(path), encoding, _is_header)
    first, names = _header(rows, _is_header)
    if not first:
        raise CorpusError(f"{path} has no header; write `id,action,text`, and then rows such as `a7,drop,`")
    lowered = [name.lower() for name in names]
    for number, name in enumerate(lowered):
        is_filled = any("".join(row.cells[number : number + 1]).strip() for row in rows[first:])
        if is_filled and _may_hold_decisions(name, lowered):
            advice = "name it `action` or `text`, or `notes` if it is not to be read"
            raise CorpusError(f"{path}: the column {name or number + 1!r} would not be read; {advice}")
    parsed = (own for origin, cells in _body(path, rows[first:], names) for own in _parse(origin, lowered, cells))
    return GivenTable(path, _checked(parsed, encoding))


def read_columns(path: Path, encoding: str | None) -> GivenTable:
    def is_header(names: list[str]) -> bool:
        return "id" in names and len(names) > 1

    rows = _rows(absolute(path), encoding, is_header)
    first, names = _header(rows, is_header)
    if not first:
        raise CorpusError(f"{path} has no header with the column `id`; write one such as `id,score`")
    names = ["id" if name.lower() == "id" else nfc(name) for name in names]
    for name in filter(None, names):
        if names.count(name) > 1 or (name != "id" and name in (*NAMES, *MEASURES)):
            why = "is there twice" if names.count(name) > 1 else "has a name that speechpack gives its own value"
            raise CorpusError(f"{path}: the column {name!r} {why}; rename it, as in `my_{name}`, or remove it")
    return GivenTable(path, _checked(_with_columns(path, rows[first:], names), encoding))


def _with_columns(path: Path, rows: list[CellRow], names: list[str]) -> Iterator[GivenRow]:
    """A column without a name, such as the row numbers that pandas writes, is not read."""
    for origin, cells in _body(path, rows, names):
        if "".join(cells[len(names) :]).strip() or len(cells) == 1:
            raise _wrong_width(origin, names)
        values = {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name and cell.strip()}
        if "id" not in values:
            raise CorpusError(f"{origin}: the id is empty; type it again")
        yield GivenRow(nfc(unescaped(values.pop("id"))), origin, columns=values)


def read_exclusions(ids: Ids) -> list[GivenTable]:
    """A table for each file, and one for the ids that are given as such."""
    given = [local_path(ids)] if isinstance(ids, str | os.PathLike) else list(ids)
    tables = []
    for path in files_among(given):
        rows = [GivenRow(nfc(id), f"{path.name}:{number}", "exclude") for number, id in filled_lines(path)]
        tables.append(GivenTable(path, rows))
    plain = [GivenRow(nfc(str(id)), "", "exclude") for id in given if not isinstance(id, os.PathLike)]
    return [*tables, GivenTable(None, plain)] if plain else tables


def _checked(rows: Iterator[GivenRow], encoding: str | None) -> list[GivenRow]:
    """Each row once."""
    found: dict[tuple[str, str], GivenRow] = {}
    for row in rows:
        if encoding and is_garbled(row.text):
            advice = "save it with a BOM, as a spreadsheet's 'CSV UTF-8' has"
            raise CorpusError(f"{row.origin}: it seems to be UTF-8, but is read as {encoding}; {advice}")
        if "\0" in row.text or len(row.text) > MAX_TRANSCRIPT_CHARACTERS:
            raise CorpusError(f"{row.origin}: the text holds a NUL, or has over 100,000 characters; type it again")
        first = found.setdefault((row.id, row.sound), row)
        if first.is_carried:
            found[row.id, row.sound] = row
        elif not row.is_carried and (first.action, first.text, first.columns) != (row.action, row.text, row.columns):
            raise CorpusError(f"{row.origin}: {first.origin} says otherwise of {row.id!r}; remove one of them")
    return list(found.values())


def _rows(path: str, encoding: str | None, is_header: Callable[[list[str]], bool]) -> list[CellRow]:
    file = TextFile(DiskFile(path), encoding, basename(path), note=lambda text: None)
    table = TableFile(file, quoting="csv", keeps_line_breaks=True)
    if is_workbook(path):
        return list(table.rows(CELLS))

    def fit(rows: list[list[str]], sign: str) -> int:
        return len(rows) * any(is_header([cell.strip(",; ").lower() for cell in row]) for row in rows)

    return list(table.rows(best_separator(file.sample, "\t|;,", fit).sign))


def _header(rows: list[CellRow], is_header: Callable[[list[str]], bool]) -> tuple[int, list[str]]:
    """The number of rows up to the header's end, which is 0 if there is none, and its names."""
    for number, row in enumerate(rows[:_HEADER_ROWS], start=1):
        names = [cell.strip() for cell in row.cells]
        if is_header([name.lower() for name in names]):
            return number, names
    return 0, []


def _body(path: Path, rows: list[CellRow], names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each row's origin and cells. Files that were joined repeat their header."""
    header = [name.lower() for name in names]
    for row in rows:
        if [cell.strip().lower() for cell in row.cells] != header:
            yield f"{basename(absolute(path))}:{row.line}", row.cells


def _is_header(names: list[str]) -> bool:
    return "id" in names and ("action" in names or "text" in names)


def _wrong_width(origin: str, names: list[str]) -> CorpusError:
    problem = f"expected the {len(names)} columns {', '.join(names)}"
    return CorpusError(f"{origin}: {problem}; put a text with commas in quotes, and double the quotes inside it")


def _may_hold_decisions(name: str, names: list[str]) -> bool:
    """Whether a column that is not read looks like one that should be."""
    if name in (*_COLUMNS, "sound"):
        return names.count(name) > 1
    return not _REMARKS.search(name) and (not set(_COLUMNS) <= set(names) or bool(_LIKE_TEXT.search(name)))


def _parse(origin: str, names: list[str], cells: list[str]) -> Iterator[GivenRow]:
    after_text = "".join(cells[names.index("text") + 1 :][:1]) if "text" in names else ""
    is_cut = after_text.startswith(" ") and after_text.strip() and not cells[names.index("text")].startswith(" ")
    if is_cut or "".join(cells[len(names) :]).strip() or (len(cells) == 1 and cells[0].strip()):
        raise _wrong_width(origin, names)
    values = dict(zip(names, map(str.strip, cells), strict=False))
    id, action, text = (values.get(name, "") for name in _COLUMNS)
    if not (sound := _SOUND.fullmatch(values.get("sound", "").lower())):
        advice = "restore it, empty it, or name the column `notes` if it is not to be read"
        raise CorpusError(f"{origin}: its `sound` is not as the review page writes it; {advice}")
    if action and action.lower() not in _ACTIONS:
        raise CorpusError(f"{origin}: the action {action[:50]!r} is unknown; {hint(action.lower(), _ACTIONS)}")
    if SPREADSHEET_ERROR.fullmatch(text) or not id:
        raise CorpusError(f"{origin}: {'the text is a spreadsheet error' if id else 'the id is empty'}; type it again")
    if action or text:
        id, action, text = nfc(unescaped(id)), action.lower() or "keep", unescaped(text)
        yield GivenRow(id, origin, action, text, sound["digest"] or "", sound["twin"] or "", event=sound["event"] or "")
