"""Splits a list into rows of cells, with one separator and one quoting style for the whole file."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.clock import is_time
from speechpack.storage.paths import audio_stem, without_audio_suffix
from speechpack.storage.textfiles import numbered_lines

SEPARATORS = {"\t": "tab", "|": "|", ";": "semicolon", ",": "comma", ":": "colon", " ": "space"}
_FREE_TEXT = ": "  # after these, the rest of the line is the text
_MARK = re.compile(r"[-=:>\u2013\u2014\u2192]{1,3} ")
_MAX_CELL_LINES = 50
_ONE_CELL = re.compile(r'"((?:[^"]|"")*+)"[,;]*')


class Row(Struct, gc=False):
    line: int
    cells: list[str]
    """As written, with the spaces around them."""


class DetectedSeparator(NamedTuple):
    """The column separator that was detected in a list."""

    separator: str
    matches: int
    """How many of the sampled lines name an audio file."""


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split(maxsplit=1)
    return line.split(separator, 1 if separator in _FREE_TEXT else -1)


def sniff(corpus: Corpus, path: str) -> DetectedSeparator | None:
    """Detect the separator: the one with which most lines name existing audio, or else one that most lines contain."""
    lines = corpus.sample(path)
    if corpus.is_json(path):
        return None
    scores = {}
    for separator in [corpus.options.separator] if corpus.options.separator else SEPARATORS:
        rows = (cells for line in lines if len(cells := _split(line, separator)) > 1)
        hits = Counter(n for cells in rows for n, cell in enumerate(cells[:12]) if corpus.tree.knows(cell.strip(' "')))
        # Spaces occur in most files with other separators too, so a space needs a much higher score to win.
        scores[separator] = max(hits.values(), default=0), 3 if separator == " " else 1
    best = max(scores, key=lambda separator: scores[separator][0] / scores[separator][1])
    if scores[best][0] or corpus.options.separator:
        return DetectedSeparator(best, scores[best][0])
    common = (s for s in SEPARATORS if s != " " and 2 * sum(s in line for line in lines) >= max(len(lines), 1))
    return next((DetectedSeparator(separator, 0) for separator in common), None)


def read_rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    """Yield the rows that are neither blank nor comments."""
    quoting = corpus.options.quoting or _detect_quoting(corpus, path, separator)
    comments = 0
    for row in _quoted_rows(corpus, path, separator) if quoting == "csv" else _plain_rows(corpus, path, separator):
        first = row.cells[0].strip() if row.cells else ""
        is_comment = first.startswith("# ") or (first.startswith("#") and len(row.cells) == 1)
        if (is_comment or first.startswith(";")) and not _is_header(row) and not _names_audio(corpus, row):
            comments += 1
        elif "".join(row.cells).strip() and not (row.line == 1 and first.lower().startswith("sep=")):
            yield row
    if comments:
        corpus.note(f"{corpus.name(path)}: {comments} comment lines were ignored")


def _names_audio(corpus: Corpus, row: Row) -> bool:
    """By its first cell or, after an id that begins like that file's name, by its second."""
    first, file = row.cells[0].strip(), "".join(row.cells[1:2])
    return corpus.tree.knows(first) or (without_audio_suffix(file) != file and first.startswith(audio_stem(file)))


def _is_header(row: Row) -> bool:
    return row.cells[0].strip() == "#" and len(row.cells) > 1


def _lines(corpus: Corpus, path: str, separator: str) -> Iterator[tuple[int, str]]:
    """A list's lines, without what a spreadsheet adds when it takes the list for its own CSV and saves it again."""
    foreign = _spreadsheet_separator(corpus, path) if separator in "|\t" else None
    if foreign:
        corpus.note(f"{corpus.name(path)}: a spreadsheet has padded its lines with {foreign!r}, which is ignored")
    for number, line in numbered_lines(path, corpus.options.encoding):
        if foreign and (cells := _parse_quoted(line, _cell_pattern(foreign))):
            line = foreign.join(cells).rstrip(foreign)
        elif line.startswith('"') and corpus.options.quoting != "none" and (whole := _ONE_CELL.fullmatch(line)):
            head, has_separator, _ = whole[1].partition(separator)
            if has_separator and (separator in "|\t" or corpus.tree.knows(head)):
                line = whole[1].replace('""', '"')
        yield number, line


def _spreadsheet_separator(corpus: Corpus, path: str) -> str | None:
    """The comma or semicolon of which every line has equally many, some of them only as padding at its end."""
    lines = [line for line in corpus.sample(path) if len(line) < 2000]
    for separator in ",;":
        padded = [line for line in lines if line.endswith(separator)]
        is_evident = len(lines) > 3 or any(re.search(r'[.?!",;]$', line[:-1]) for line in padded)
        if padded and is_evident and corpus.options.quoting != "none":
            widths = {len(_parse_quoted(line, _cell_pattern(separator)) or ()) for line in lines}
            if len(widths) == 1 and widths != {0}:
                return separator
    return None


def _plain_rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    mark = _mark_before_texts(corpus, path, separator)
    for number, line in _lines(corpus, path, separator):
        cells = _split(line, separator)
        yield Row(number, [cells[0], cells[1].removeprefix(mark)] if mark and len(cells) == 2 else cells)


def _mark_before_texts(corpus: Corpus, path: str, separator: str) -> str:
    """The rest of a separator such as `` - `` or `` :: ``, if every text of several begins with it."""
    rows = [cells for line in corpus.sample(path) if len(cells := _split(line, separator)) == 2]
    marks = {match[0] if (match := _MARK.match(text)) else "" for _, text in rows}
    if separator not in _FREE_TEXT or len(rows) < 2 or len(marks) > 1 or marks == {""}:
        return ""
    corpus.note(f"{corpus.name(path)}: the {min(marks).strip()!r} before each text is read as part of the separator")
    return min(marks)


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


def _records(corpus: Corpus, path: str, separator: str) -> Iterator[tuple[int, str, list[str] | None]]:
    """Read with a spreadsheet's quoting: each record's line, its text, and its cells if it is well formed.

    A quoted cell may span lines, but never includes a line that begins another utterance.
    """
    cell = _cell_pattern(separator)
    held: list[tuple[int, str]] = []
    for number, line in _lines(corpus, path, separator):
        if held and (len(held) > _MAX_CELL_LINES or _begins_a_row(corpus, line.split(separator, 2))):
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


def _begins_a_row(corpus: Corpus, cells: list[str]) -> bool:
    """Whether one of the first two cells names audio, or both are times."""
    heads = [cell.strip(' "') for cell in cells[:-1]]
    return any(map(corpus.tree.knows, heads)) or (len(heads) == 2 and all(map(is_time, heads)))


def _quoted_rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    """A line whose quotes are out of place is kept whole, and so is reported as malformed."""
    for number, text, cells in _records(corpus, path, separator):
        if cells is None and separator == "\t" and '""' not in text:  # someone typed them into the file
            cells = text.split(separator)
        yield Row(number, [text] if cells is None else [re.sub(r" *\n\s*", " ", cell) for cell in cells])


def _detect_quoting(corpus: Corpus, path: str, separator: str) -> str:
    """Choose "csv" if the quotes are well formed and evidently not part of the text, and otherwise "none"."""
    if separator in _FREE_TEXT:
        return "none"
    wrapped = needed = doubled = stray = 0
    for _, text, cells in _records(corpus, path, separator):
        if cells is None:
            stray += separator in text
        elif '"' in text and separator in text:
            wrapped += 1
            is_needed = any(mark in cell for cell in cells for mark in ('"', "\n", separator))
            doubled += any('"' in cell for cell in cells)
            needed += is_needed or text.lstrip().startswith('"')
    name = corpus.name(path)
    # Commas and semicolons come from spreadsheets, so one broken row does not change how the rest are read.
    if (wrapped > stray) if separator in ",;" else (needed and not stray) or (separator == "\t" and doubled):
        corpus.note(f"{name}: quotes are read as CSV quoting (--quoting none keeps them as text)")
        return "csv"
    if wrapped:
        corpus.note(f"{name}: quotes are kept as text (--quoting csv reads them as CSV quoting)")
    return "none"
