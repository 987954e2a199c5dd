"""Splits a list into rows of cells, settling its separator and quoting for the whole file."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from speechpack.corpus.files import Corpus
from speechpack.storage.textfiles import numbered_lines

SEPARATORS = {"\t": "tab", "|": "|", ";": "semicolon", ",": "comma", ":": "colon", " ": "space"}
_FREE_TEXT = ": "  # after these, the rest of the line is the text
_MAX_CELL_LINES = 50
_JSON = re.compile(r'\{\s*"\w+"\s*:')


class Row(NamedTuple):
    line: int
    cells: list[str]
    """As written, with the spaces around them."""


class Sniffed(NamedTuple):
    separator: str
    matches: int
    """How many of the sampled lines name an audio file."""


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split(maxsplit=1)
    return line.split(separator, 1 if separator in _FREE_TEXT else -1)


def sniff(corpus: Corpus, path: str) -> Sniffed | None:
    """Find the separator by which most lines name audio that exists, or else one that most lines hold."""
    lines = corpus.sample(path)
    if corpus.mostly(path, _JSON):
        return None
    scores = {}
    for separator in [corpus.options.separator] if corpus.options.separator else SEPARATORS:
        rows = (cells for line in lines if len(cells := _split(line, separator)) > 1)
        hits = Counter(n for cells in rows for n, cell in enumerate(cells[:12]) if corpus.tree.knows(cell.strip(' "')))
        # Spaces also part the cells of most other files, so they must do far better to count.
        scores[separator] = max(hits.values(), default=0), 3 if separator == " " else 1
    best = max(scores, key=lambda separator: scores[separator][0] / scores[separator][1])
    if scores[best][0] or corpus.options.separator:
        return Sniffed(best, scores[best][0])
    common = (s for s in SEPARATORS if s != " " and 2 * sum(s in line for line in lines) >= max(len(lines), 1))
    return next((Sniffed(separator, 0) for separator in common), None)


def read_rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    """Yield the rows that are neither blank nor comments."""
    quoting = corpus.options.quoting or _settle_quoting(corpus, path, separator)
    comments = 0
    for row in _quoted_rows(corpus, path, separator) if quoting == "csv" else _plain_rows(corpus, path, separator):
        first = row.cells[0].strip() if row.cells else ""
        is_remark = first.startswith("# ") or (first.startswith("#") and len(row.cells) == 1)
        if (is_remark or first.startswith(";")) and not corpus.tree.knows(first) and not _is_header(row):
            comments += 1
        elif any(cell.strip() for cell in row.cells) and not (row.line == 1 and first.lower().startswith("sep=")):
            yield row
    if comments:
        corpus.note(f"{corpus.name(path)}: {comments} comment lines were passed over")


def _is_header(row: Row) -> bool:
    return row.cells[0].strip() == "#" and len(row.cells) > 1


def _plain_rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    return (Row(number, _split(line, separator)) for number, line in numbered_lines(path, corpus.options.encoding))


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

    A quoted cell may span lines, but never swallows a line that begins another utterance.
    """
    cell = _cell_pattern(separator)
    held: list[tuple[int, str]] = []
    for number, line in numbered_lines(path, corpus.options.encoding):
        head, parted, _ = line.partition(separator)
        if held and (len(held) > _MAX_CELL_LINES or (parted and corpus.tree.knows(head.strip(' "')))):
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


def _quoted_rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    """A line whose quotes are out of place is kept whole, and so is reported as malformed."""
    for number, text, cells in _records(corpus, path, separator):
        yield Row(number, [text] if cells is None else [re.sub(r" *\n\s*", " ", cell) for cell in cells])


def _settle_quoting(corpus: Corpus, path: str, separator: str) -> str:
    """Quotes are a spreadsheet's only if they are in place, and something shows that they are not the text's."""
    if separator in _FREE_TEXT:
        return "none"
    wrapped = needed = stray = 0
    for _, text, cells in _records(corpus, path, separator):
        if cells is None:
            stray += separator in text
        elif '"' in text and separator in text:
            wrapped += 1
            is_needed = any(mark in cell for cell in cells for mark in ('"', "\n", separator))
            needed += is_needed or text.lstrip().startswith('"')
    name = corpus.name(path)
    # Commas and semicolons come from spreadsheets, so one broken row does not change how the rest are read.
    if (wrapped > stray) if separator in ",;" else (needed and not stray):
        corpus.note(f"{name}: quotes are read as a spreadsheet's (--quoting none keeps them as text)")
        return "csv"
    if wrapped:
        corpus.note(f"{name}: quotes are kept as text (--quoting csv reads them as a spreadsheet's)")
    return "none"
