"""A table's rows by the names of its columns, and what shows that one is broken."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from speechpack.core.errors import Unexplained
from speechpack.formats.tables.cells import CELLS, SEPARATORS, CellRow, TableFile
from speechpack.formats.timed.times import is_time, parse_time
from speechpack.text.sentences import ends_a_sentence, most, sentence_key

SAMPLE_ROWS = 1000
"""How many rows are looked at to decide the columns."""
TITLE_ROWS = 12
_MANY_ROWS = 10
_END = CellRow(0, [""])


class Heading(NamedTuple):
    """The names of a table's columns."""

    names: list[str]
    header: CellRow | None
    text: str | None
    last_needed: str
    """A row may lack the columns after this one."""


def named_rows(
    table: TableFile, separator: str, heading: Heading, sample: list[CellRow], rest: Iterable[CellRow]
) -> Iterator[tuple[int, dict[str, str] | str, str | None]]:
    """Each row's line, its cells by name or else what is wrong with it, and why its text seems cut, if it does."""
    names, full = heading.names, [row.cells for row in sample if len(row.cells) > 1]
    heads = [cell.strip() for cell in heading.header.cells] if heading.header else []
    last_cells = [cells[len(names) - 1].strip() for cells in full if len(cells) >= len(names)]
    if names[-1] != heading.text and 2 * len(last_cells) > len(full) and all(last_cells):
        heading = heading._replace(last_needed=names[-1])  # where others fill the last, a short row has shifted
    find_cut = _CutFinder(table, heading, full, separator)
    for row, following in pairwise(chain(sample, rest, [_END])):
        if isinstance(cells := _fit(row.cells, heading, separator), str):
            yield row.line, cells, None
        elif (values := list(map(str.strip, cells))) != heads[: len(values)]:  # joined files repeat their header
            if _is_another_header(values, heads) and not any(map(table.is_key, values)):
                problem = f"line {row.line} is a header with other columns; give all rows those of the first"
                raise Unexplained(f"{table.file.name}: {problem}", table.file.name)
            yield row.line, dict(zip_longest(names, values, fillvalue="")), find_cut(row, cells, following)


def _is_another_header(cells: list[str], heads: list[str]) -> bool:
    """As where lists were joined whose columns are in another order."""
    return bool(cells[0]) and cells[0] in heads and sum(cell in heads for cell in filter(None, cells)) > 1


class _CutFinder:
    """Says why a row's text seems to go on in the next cell or on the next line, if it does."""

    def __init__(self, table: TableFile, heading: Heading, sample: list[list[str]], separator: str) -> None:
        self._is_key, names = table.is_key, heading.names
        self._column = names.index(heading.text) if heading.text in names else len(names)
        texts, others = ([own[n] for own in sample if len(own) > n] for n in (self._column, self._column + 1))
        self._has_lines = separator != CELLS and self._column > 0
        self._is_long = len(texts) > _MANY_ROWS
        self._next_cells, self._width = set(others), len(names)
        self._are_even = len(sample) > 5 * sum(len(own) > len(names) for own in sample) and separator == "\t"
        self._has_tight_commas = separator == "," and not most([*texts, *others], lambda cell: cell.startswith(" "))

    def __call__(self, row: CellRow, cells: list[str], following: CellRow) -> str | None:
        text, after, *_ = *cells[self._column : self._column + 2], "", ""
        if self._are_even and "".join(row.cells[self._width :]).strip():
            return "it has a tab more than the other rows, so its text may hold another cell; remove that"
        is_whole = ends_a_sentence(text)
        is_new = after.startswith(" ") and after.strip() and after.strip() not in self._next_cells
        if self._has_tight_commas and is_new and not is_whole:
            return f"its text seems to go on after a comma, with {after[:60]!r}; put it in quotes"
        if self._has_lines and text.strip() and self._is_a_rest(following.cells, is_whole=is_whole):
            return f"its text seems to go on in line {following.line}; join them, or put it in quotes"
        return None

    def _is_a_rest(self, cells: list[str], *, is_whole: bool) -> bool:
        """Whether a line is the end of a text, and no row of its own. After a whole sentence, it must be one too."""
        is_prose = " " in cells[0].strip() and all(cell.startswith(" ") for cell in cells[1:])
        line = "".join(cells) if is_prose else cells[0]
        if ends_a_sentence(line):
            is_text = not is_whole or line.count(" ") > 1
        else:
            is_text = self._is_long and not is_whole and (is_prose or len(cells) == 1) and sentence_key(line).isalpha()
        return is_text and not any(map(self._is_key, [*cells, *line.split()[:1]]))


def usual_width(rows: list[CellRow], separator: str) -> int:
    """How many columns a file without a header has. Further separators belong to its text."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    total = widths.total()
    if separator in ("|", CELLS):
        return max((width for width, count in widths.items() if 2 * count >= total), default=max(widths, default=2))
    width, count = widths.most_common(1)[0] if widths else (2, 0)
    is_prose = any(r.cells[2][:1] == " " != r.cells[1][:1] for r in rows if len(r.cells) > 2 and separator != "\t")
    return width if total > 1 and count >= 0.9 * total and not is_prose else 2


def _fit(cells: list[str], heading: Heading, separator: str) -> list[str] | str:
    """A row's cells for the columns, or what is wrong with it."""
    names, last = heading.names, heading.last_needed
    if len(cells) == len(names):
        return cells
    name = SEPARATORS.get(separator, repr(separator))
    if separator == "|" and len(cells) > len(names):  # EveryVoice writes a pipe in a text as `\|`
        cells = [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", "|".join(cells))]
    needed = names.index(last) + 1 if last in names else 0
    if len(cells) < max(needed, min(2, len(names))):
        if len(cells) == 1 and separator in cells[0]:
            return "a quote is out of place; double the quotes inside a quoted cell, or give --quoting none"
        return f"expected {len(names)} columns separated by {name}, found {len(cells)}; fix the line"
    surplus = cells[len(names) :]
    runs_on = heading.text == names[-1] and separator not in ("|", CELLS)
    if not "".join(surplus).strip() and not (runs_on and len(surplus) == 1 and separator in ",;"):
        return cells[: len(names)]
    if not runs_on:
        return f"expected {len(names)} columns separated by {name}, found {len(cells)}; fix the line"
    return [*cells[: len(names) - 1], separator.join(cells[len(names) - 1 :])]


def times_column(rows: list[list[str]]) -> int | None:
    """The first of two neighbouring columns in which most rows have a start and a later end."""

    def is_span(cells: list[str]) -> bool:
        times = [parse_time(cell) or 0 for cell in cells if is_time(cell)]
        return len(times) == 2 and times[0] <= times[1]

    counts = {column: sum(is_span(row[column : column + 2]) for row in rows) for column in range(3)}
    is_numbered = all(row[0].strip().isdecimal() for row in rows[1:]) and counts[1] >= counts[0]
    return next((n for n, count in counts.items() if 0 < len(rows) <= 2 * count and not (n == 0 and is_numbered)), None)
