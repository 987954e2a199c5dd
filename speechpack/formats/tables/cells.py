"""A table as rows of cells: a text file with one separator and one quoting style throughout, or a workbook."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from speechpack.audio.names import audio_stem, without_audio_suffix
from speechpack.formats.tables.workbook import read_sheets
from speechpack.formats.timed.times import EVIDENT_TIME, is_time
from speechpack.storage.textfiles import SAMPLE_LINES, TextFile

SEPARATORS = {"\t": "tab", "|": "|", ";": "semicolon", ",": "comma", ":": "colon", " ": "space"}
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "colon": ":", "pipe": "|"}
CELLS = "cell"
"""The separator of a workbook's rows, whose cells are apart already."""
SPANS = "span"
"""That of lines such as ``[0.5 --> 1.25] some words``, which have a start, an end and a text."""
_FREE_TEXT = ": "  # after these, the rest of the line is the text
_SPAN = re.compile(rf"\[?({EVIDENT_TIME})s?(?:\s*(?:--?>|-|\u2013)\s*|\s+)({EVIDENT_TIME})s?(?:\]:?\s*|:?\s+|$)(.*)")
_MARK = re.compile(r"[-=:>\u2013\u2014\u2192]{1,3} ")
_MAX_CELL_LINES, _MAX_TEXT_LINES = 50, 2000
_ONE_CELL = re.compile(r'"((?:[^"]|"")*+)"[,;]*')


class CellRow(Struct, gc=False):
    line: int
    cells: list[str]
    """As written, with the spaces around them."""


class Separator(NamedTuple):
    """What separates the columns of a table."""

    sign: str
    fit: int
    """How many of the table's first lines speak for it."""


def _split(line: str, separator: str) -> list[str]:
    if separator == SPANS:
        return list(span.groups()) if (span := _SPAN.fullmatch(line.strip())) else [line]
    if separator == " ":
        return line.split(maxsplit=1)
    return line.split(separator, 1 if separator in _FREE_TEXT else -1)


def split_at_any(line: str) -> list[str]:
    """The cells of a line in a table whose separator is not known yet."""
    return re.split(r"[\t|;,]", line)


def best_separator(lines: list[str], signs: Iterable[str], fit: Callable[[list[list[str]], str], int]) -> Separator:
    """The first of the signs with which the most lines fit. ``fit`` counts those, given their cells and the sign."""
    tried = []
    for sign in signs:
        tried.append(Separator(sign, fit([[cell.strip(' "') for cell in _split(line, sign)] for line in lines], sign)))
        if tried[-1].fit == len(lines):
            break
    # Spaces occur in most files with other separators too, so a space needs far more evidence to win.
    return max(tried, key=lambda separator: separator.fit / (3 if separator.sign == " " else 1))


@dataclass
class TableFile:
    file: TextFile
    quoting: str | None = None
    """``csv`` or ``none``, unless it is to be detected."""
    is_key: Callable[[str], bool] = lambda cell: False
    """Whether a cell names an audio file. A line with one is never a comment, nor part of a quoted cell."""
    keeps_line_breaks: bool = False
    """In a corpus's list, one within a cell is only the cell's wrapping. In a correction it is text."""

    def rows(self, separator: str) -> Iterator[CellRow]:
        """The rows that are neither blank nor comments. Of a workbook, those of the first of its ``sheets``."""
        if separator == CELLS:
            return iter(next(iter(self.sheets.values()), []))
        if separator == SPANS:
            return (CellRow(number, _split(line, SPANS)) for number, line in self.file.lines())
        return self._delimited_rows(separator)

    @cached_property
    def sheets(self) -> dict[str, list[CellRow]]:
        """The rows of each visible sheet that names audio. If none does, those of the first that has any."""
        found = {name: rows for name, own in read_sheets(self.file.location).items() if (rows := _sheet_rows(own))}
        return {name: rows for name, rows in found.items() if self.names_audio(rows)} or dict(islice(found.items(), 1))

    def names_audio(self, rows: list[CellRow]) -> bool:
        """Whether some column has the names of audio files in a good share of its first rows."""
        first = [row.cells for row in rows[:SAMPLE_LINES]]
        return 4 * count_keys(first, self.is_key) >= len(first)

    def _note(self, text: str) -> None:
        self.file.note(f"{self.file.name}: {text}")

    def _delimited_rows(self, separator: str) -> Iterator[CellRow]:
        is_quoted, comments = (self.quoting or self._detect_quoting(separator)) == "csv", 0
        for row in self._quoted_rows(separator) if is_quoted else self._plain_rows(separator):
            first = row.cells[0].strip() if row.cells else ""
            is_comment = first.startswith(("# ", ";")) or (first.startswith("#") and len(row.cells) == 1)
            if is_comment and not self._is_an_utterance(row):
                comments += 1
            elif "".join(row.cells).strip() and not (row.line == 1 and first.lower().startswith("sep=")):
                yield row
        if comments:
            self._note(f"{comments} comment lines were ignored")

    def _is_an_utterance(self, row: CellRow) -> bool:
        """Whether a row names audio: in its first cell or, after an id that begins like that name, in its second."""
        first, file = row.cells[0].strip(), "".join(row.cells[1:2])
        return self.is_key(first) or (without_audio_suffix(file) != file and first.startswith(audio_stem(file)))

    def _lines(self, separator: str) -> Iterator[tuple[int, str]]:
        """The lines, without what a spreadsheet adds when it takes the list for its own CSV and saves it again."""
        may_unquote = self.quoting != "none"
        foreign = _spreadsheet_separator(self.file.sample) if separator in "|\t" and may_unquote else None
        if foreign:
            self._note(f"a spreadsheet has padded its lines with {foreign!r}, which is ignored")
        for number, line in self.file.numbered_lines():
            if foreign and (cells := _parse_quoted(line, _cell_pattern(foreign))):
                line = foreign.join(cells).rstrip(foreign)
            elif line.startswith('"') and may_unquote and (whole := _ONE_CELL.fullmatch(line)):
                head, has_separator, _ = whole[1].partition(separator)
                if has_separator and (separator in "|\t" or self.is_key(head)):
                    line = whole[1].replace('""', '"')
            yield number, line

    def _plain_rows(self, separator: str) -> Iterator[CellRow]:
        if mark := _mark_before_texts(self.file.sample, separator):
            self._note(f"the {mark.strip()!r} before each text is read as part of the separator")
        for number, line in self._lines(separator):
            cells = _split(line, separator)
            yield CellRow(number, [cells[0], cells[1].removeprefix(mark)] if mark and len(cells) == 2 else cells)

    def _records(self, separator: str) -> Iterator[tuple[int, str, list[str] | None]]:
        """Read with a spreadsheet's quoting: each record's line, its text, and its cells if it is well formed.

        A quoted cell may span lines, but never includes a line that begins another utterance.
        """
        cell = _cell_pattern(separator)
        held: list[tuple[int, str]] = []
        most_lines = _MAX_TEXT_LINES if self.keeps_line_breaks else _MAX_CELL_LINES
        for number, line in self._lines(separator):
            if held and (len(held) > most_lines or self._begins_a_row(line.split(separator, 2))):
                yield from ((at, text, None) for at, text in held)
                held = []
            if not held and '"' not in line:
                yield number, line, line.split(separator)
                continue
            held.append((number, line))
            text = "\n".join(text for _, text in held)
            if (cells := _parse_quoted(text, cell)) is not None:
                yield held[0][0], text, cells
                held = []
            elif _parse_quoted(text + '"', cell) is None:  # else a cell is still open
                yield from ((at, text, None) for at, text in held)
                held = []
        yield from ((at, text, None) for at, text in held)

    def _begins_a_row(self, cells: list[str]) -> bool:
        """Whether one of the first two cells names audio, or both are times."""
        heads = [cell.strip(' "') for cell in cells[:-1]]
        return any(map(self.is_key, heads)) or (len(heads) == 2 and all(map(is_time, heads)))

    def _quoted_rows(self, separator: str) -> Iterator[CellRow]:
        """A line whose quotes are out of place is kept whole, and so is reported as malformed."""
        for number, text, cells in self._records(separator):
            if cells is None and separator == "\t" and '""' not in text:  # someone typed them into the file
                cells = text.split(separator)
            if cells and not self.keeps_line_breaks:
                cells = [re.sub(r" *\n\s*", " ", cell) for cell in cells]
            yield CellRow(number, [text] if cells is None else cells)

    def _detect_quoting(self, separator: str) -> str:
        """Choose "csv" if the quotes are well formed and evidently not part of the text, and otherwise "none"."""
        if separator in _FREE_TEXT:
            return "none"
        wrapped = needed = doubled = stray = 0
        for _, text, cells in self._records(separator):
            if cells is None:
                stray += separator in text
            elif '"' in text and separator in text:
                wrapped += 1
                is_needed = any(mark in cell for cell in cells for mark in ('"', "\n", separator))
                doubled += any('"' in cell for cell in cells)
                needed += is_needed or text.lstrip().startswith('"')
        # Commas and semicolons come from spreadsheets, so one broken row does not change how the rest are read.
        if (wrapped > stray) if separator in ",;" else (needed and not stray) or (separator == "\t" and doubled):
            self._note("quotes are read as CSV quoting (--quoting none keeps them as text)")
            return "csv"
        if wrapped:
            self._note("quotes are kept as text (--quoting csv reads them as CSV quoting)")
        return "none"


def count_keys(rows: Iterable[list[str]], is_key: Callable[[str], bool]) -> int:
    """How many rows name an audio file, in the column in which most do."""
    hits = Counter(n for cells in rows for n, cell in enumerate(cells[:12]) if is_key(cell))
    return max(hits.values(), default=0)


def _spreadsheet_separator(sample: list[str]) -> str | None:
    """The comma or semicolon of which every line has equally many, some of them only as padding at its end."""
    lines = [line for line in sample if len(line) < 2000]
    for separator in ",;":
        padded = [line for line in lines if line.endswith(separator)]
        is_evident = len(lines) > 3 or any(re.search(r'[.?!",;]$', line[:-1]) for line in padded)
        if padded and is_evident:
            widths = {len(_parse_quoted(line, _cell_pattern(separator)) or ()) for line in lines}
            if len(widths) == 1 and widths != {0}:
                return separator
    return None


def _mark_before_texts(sample: list[str], separator: str) -> str:
    """The rest of a separator such as `` - `` or `` :: ``, if every text of several begins with it."""
    rows = [cells for line in sample if len(cells := _split(line, separator)) == 2]
    marks = {match[0] if (match := _MARK.match(text)) else "" for _, text in rows}
    return marks.pop() if separator in _FREE_TEXT and len(rows) > 1 and len(marks) == 1 else ""


def _sheet_rows(cells: list[list[str]]) -> list[CellRow]:
    """The rows that are not blank, without the blank columns at the left."""
    rows = [CellRow(number, row) for number, row in enumerate(cells, start=1) if "".join(row).strip()]
    margin = min((next(n for n, cell in enumerate(row.cells) if cell.strip()) for row in rows), default=0)
    return [CellRow(row.line, row.cells[margin:]) for row in rows]


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    escaped = re.escape(separator)
    return re.compile(rf'(?: *+"((?:[^"]|"")*+)" *|([^"{escaped}]*+))({escaped}|\Z)')


def _parse_quoted(text: str, cell: re.Pattern[str]) -> list[str] | None:
    """The cells, or None if a quote is out of place."""
    cells, position = [], 0
    while match := cell.match(text, position):
        cells.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        if not match[3]:
            return cells
        position = match.end()
    return None
