"""Reads a table as people save it, with or without a header: a delimited list, or a sheet of a workbook."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import structs

from speechpack.core.errors import CorpusError, Unexplained
from speechpack.core.split_names import split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.columns import shape_of
from speechpack.corpus.lists.rows import OWN_AUDIO, RowReader
from speechpack.corpus.record import ListedUtterance, malformed
from speechpack.formats.json_files import is_json
from speechpack.formats.tables.cells import (
    CELLS,
    SEPARATORS,
    CellRow,
    Separator,
    best_separator,
    count_keys,
    split_at_any,
)
from speechpack.formats.tables.headers import by_names, header_names, looks_like_header
from speechpack.formats.tables.rows import SAMPLE_ROWS, TITLE_ROWS, Heading, named_rows, times_column, usual_width
from speechpack.formats.timed.times import is_time


def sniff(corpus: Corpus, path: str) -> Separator | None:
    """A list's separator: the one with which most lines name existing audio, or else one that most lines contain."""

    def fit(rows: list[list[str]], sign: str) -> int:
        return count_keys((cells for cells in rows if len(cells) > 1), corpus.tree.knows)

    if is_json(corpus.sample(path)):
        return None
    lines, asked = corpus.sample(path), corpus.options.separator
    if (best := best_separator(lines, asked or SEPARATORS, fit)).fit or asked:
        return best
    common = (s for s in SEPARATORS if s != " " and 2 * sum(s in line for line in lines) >= max(len(lines), 1))
    return next((Separator(sign, 0) for sign in common), None)


def read_table(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    """The utterances of a delimited list."""
    sniffed = sniff(corpus, path)
    if sniffed is None:
        if not sum(1 for _ in corpus.lines(path)):  # reading it also reports a wrong encoding
            raise CorpusError(f"{path} is empty; write a line of `id<TAB>text` for each utterance")
        raise Unexplained(
            f"{path}: no lines of an id and a text were found; write `id<TAB>text`, or give --separator or --layout. "
            f"Its first line is {''.join(corpus.sample(path)[:1])[:80]!r}"
        )
    corpus.used_options.update(("separator", "quoting"))
    return read_cells(corpus, path, corpus.table(path).rows(sniffed.sign), sniffed.sign)


def has_column_of_files(corpus: Corpus, path: str) -> bool:
    """Whether a delimited list has a header that names its audio."""
    rows = map(split_at_any, corpus.first_lines(path)[:TITLE_ROWS])
    headers = (by_names(row) for row in rows if not any(map(is_time, row)))
    return any({"audio", "start"} <= roles.keys() for roles in headers)


def read_cells(
    corpus: Corpus, path: str, rows: Iterator[CellRow], separator: str, recording: str | None = None
) -> Iterator[ListedUtterance]:
    """``recording`` is the audio of all rows, if they name none and have times."""
    header, sample = _take_header(corpus, path, list(islice(rows, SAMPLE_ROWS)))
    if sample and sample[0].cells[0].endswith(".npy"):
        raise CorpusError(f"{path} lists features, not audio; pack them with `speechpack import`")
    full = [row.cells for row in sample if len(row.cells) > 1]
    shape = None if header or recording else shape_of(full, separator)
    if shape:
        corpus.note(f"{corpus.name(path)}: it has the columns of {shape.name} ({', '.join(shape.columns)})")
    names = list(shape.columns) if shape else _column_names(corpus, header, sample, separator)
    names = _with_times(names, full) if recording else names
    own = {OWN_AUDIO: recording} if recording else {}
    table = {name: ["".join(cells[n : n + 1]).strip() for cells in full] for n, name in enumerate(names)}
    reader = RowReader(
        corpus,
        path,
        table | {name: [value] * len(full) for name, value in own.items()},
        is_named=bool(header or shape or recording),
        is_piped=separator == "|",
        is_known_shape=bool(shape),
        audio=OWN_AUDIO if recording else None,
    )
    cuts: dict[int, str] = {}

    def named() -> Iterator[tuple[int, dict[str, str] | ListedUtterance]]:
        roles = reader.columns
        heading = Heading(names, header, roles.text, roles.raw or roles.text or roles.text_file or roles.audio)
        for line, row, cut in named_rows(corpus.table(path), separator, heading, sample, rows):
            if isinstance(row, str):
                yield line, structs.replace(malformed(line, row), split=split_named(corpus.name(path)))
            else:
                if cut:
                    cuts[line] = cut
                yield line, row | own if own else row

    for utterance in reader.read(named()):
        if cuts and utterance.line in cuts:
            utterance.doubt("broken_row", cuts.pop(utterance.line))
        yield utterance


def _with_times(names: list[str], rows: list[list[str]]) -> list[str]:
    """Name the columns of a table of times whose header is absent, or is in a language that we do not know."""
    column = times_column(rows)
    if "start" in by_names(names) or column is None:
        return names
    rest = names[column + 2 :]
    return [*names[:column], "start", "end", *(rest if len(rest) > 1 else ["text"])]


def _filled(row: CellRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _heads_times(row: CellRow, following: list[CellRow]) -> bool:
    """Whether a row has words where the next rows have numbers in two columns, as a header in any language does."""
    columns = zip(row.cells, *(other.cells for other in following[:3]), strict=False)
    headed = sum(not re.search(r"\d", head) and bool(cells) and all(map(is_time, cells)) for head, *cells in columns)
    return headed >= 2 and _filled(row) == len(row.cells)


def _take_header(corpus: Corpus, path: str, rows: list[CellRow]) -> tuple[CellRow | None, list[CellRow]]:
    """Separate the header from the data, skipping any title lines at the top."""
    header, start, options = None, 0, corpus.options
    asked = {options.id_column, options.text_column, options.speaker_column}
    for number, row in enumerate(rows[:TITLE_ROWS]):
        if any(corpus.tree.knows(cell) for cell in row.cells[:2]):
            break
        is_foreign_header = not header and _heads_times(row, rows[number + 1 :])
        if _filled(row) > 1 and (looks_like_header(row.cells, asked) or is_foreign_header):
            header, start = row, number + 1
        elif header:
            break
        elif (
            row is not rows[-1] and rows[number + 1].line > row.line + 1 and max(map(_filled, rows[: number + 1])) == 1
        ):
            start = number + 1
    titles = start - 1 if header else start
    if titles:
        corpus.note(f"{corpus.name(path)}: {titles} title lines were ignored")
    return header, rows[start:]


def _column_names(corpus: Corpus, header: CellRow | None, rows: list[CellRow], separator: str) -> list[str]:
    options = corpus.options
    asked = [int(n) for n in (options.id_column, options.text_column, options.speaker_column) if str(n).isdigit() and n]
    widest = max((len(row.cells) for row in rows), default=2)
    cells = header.cells if header else [""] * max(usual_width(rows, separator), *(min(n, widest) for n in [2, *asked]))
    return header_names(cells)


def read_workbook(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    found = corpus.table(path).sheets
    if not found:
        raise CorpusError(f"{path} is empty; write a row with a file and its text for each utterance")
    for name, rows in found.items():
        # With several, each sheet is named like a file beside the workbook, so that `train` gives a split.
        sheet = path if len(found) == 1 else f"{path}[{name}]"
        for utterance in read_cells(corpus, sheet, iter(rows), CELLS):
            utterance.file = corpus.name(sheet)
            yield utterance
