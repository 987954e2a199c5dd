"""Reads a delimited list in any common form, with or without a header. Several layouts share this."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from speechpack.core.errors import CorpusError
from speechpack.corpus import columns
from speechpack.corpus.columns import Columns
from speechpack.corpus.delimited import SEPARATORS, Row, read_rows, sniff
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import ListedUtterance, malformed, seconds, with_segment
from speechpack.storage.textfiles import numbered_lines
from speechpack.storage.tree import dirname, without_audio_suffix

_SAMPLE_ROWS = 1000
_MAX_TITLE_ROWS = 12


def read_table(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    sniffed = sniff(corpus, path)
    if sniffed is None:
        for _ in numbered_lines(path, corpus.options.encoding):
            pass  # a wrong encoding is the most likely cause, and reading raises its own error for that
        raise CorpusError(
            f"{path}: no lines of an id and a text were found; write `id<TAB>text`, or give --separator or --layout"
        )
    separator = sniffed.separator
    rows = read_rows(corpus, path, separator)
    header, sample = _take_header(corpus, path, list(islice(rows, _SAMPLE_ROWS)))
    if sample and sample[0].cells[0].endswith(".npy"):
        raise CorpusError(f"{path} lists features, not audio; pack them with `speechpack import`")
    names, roles = _plan(corpus, path, separator, header, sample)
    times = _time_columns(names, roles, sample)
    folder, split = dirname(path), split_named(corpus.name(path))
    for row in chain(sample, rows):
        cells = _fit(row.cells, names, roles, separator)
        if isinstance(cells, str):
            utterance = malformed(row.line, cells)
        elif header and [cell.strip() for cell in cells] == [cell.strip() for cell in header.cells[: len(cells)]]:
            continue  # files that were joined repeat their header
        else:
            values = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
            utterance = roles.listed(values, folder, row.line)
            try:
                if times:
                    with_segment(utterance, seconds(values.get(times[0])), seconds(values.get(times[1])))
            except ValueError as error:
                utterance = malformed(row.line, f"{error}; fix the line")
        utterance.split = utterance.split or split
        yield utterance


def _time_columns(names: list[str], roles: Columns, rows: list[Row]) -> list[str] | None:
    """The start and end columns, if rows share a file. Otherwise the times may refer to a clip's original recording."""
    times = [name for edge in ("start", "end") for name in names if name.lower() in (edge, f"{edge}_time", f"{edge}_s")]
    files = ["".join(row.cells[names.index(roles.audio) :][:1]) for row in rows]
    return times if len(times) == 2 and len(set(files)) < len(files) else None


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _take_header(corpus: Corpus, path: str, rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """Separate the header from the data, skipping any title lines at the top."""
    header, start = None, 0
    for number, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if any(corpus.tree.knows(cell) for cell in row.cells[:2]):
            break
        if _filled(row) > 1 and columns.looks_like_header(row.cells, corpus.options):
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


def _width(rows: list[Row], separator: str) -> int:
    """How many columns a file without a header has. Further separators belong to its text."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    total = widths.total()
    if separator == "|":
        return max((width for width, count in widths.items() if 2 * count >= total), default=max(widths, default=2))
    width, count = widths.most_common(1)[0] if widths else (2, 0)
    is_prose = any(r.cells[2][:1] == " " != r.cells[1][:1] for r in rows if len(r.cells) > 2 and separator != "\t")
    return width if total > 1 and count >= 0.9 * total and not is_prose else 2


def _plan(corpus: Corpus, path: str, separator: str, header: Row | None, rows: list[Row]) -> tuple[list[str], Columns]:
    """Name the columns, and give each its role."""
    options, where = corpus.options, corpus.name(path)
    asked = [int(n) for n in (options.id_column, options.text_column, options.speaker_column) if str(n).isdigit() and n]
    widest = max((len(row.cells) for row in rows), default=2)
    cells = header.cells if header else [""] * max(_width(rows, separator), *(min(n, widest) for n in [2, *asked]))
    names: list[str] = []
    for number, cell in enumerate(cells, start=1):
        names.append(cell.strip() if cell.strip() not in ("", *names) else f"column_{number}")
    rows = [row for row in rows if len(row.cells) > 1]
    table = {name: ["".join(row.cells[n : n + 1]).strip() for row in rows] for n, name in enumerate(names)}
    hits = {name: len(set(filter(corpus.tree.knows, values))) for name, values in table.items()}
    if header:
        roles = columns.by_names(names, options, where, hits)
        if roles.text:
            return names, roles
        known = {role: name for role, name in roles._asdict().items() if name}
        worded = [name for name in names if name not in known.values() and any(map(str.isalpha, "".join(table[name])))]
        is_plain = len(names) == 2 or any(" " in value for name in worded for value in table[name])
        if not worded or not is_plain:
            corpus.note(f"{where}: no column holds text ({', '.join(names)}); --text-column chooses one")
            return names, roles
    else:
        # A column of row numbers or speakers may match some files too, so prefer paths, then the first column.
        likely = [name for name in names if 2 * hits[name] >= max(hits.values())]
        audio = max(likely, key=lambda name: any(without_audio_suffix(value) != value for value in table[name]))
        known = columns.chosen(names, options, where)
        known["audio"] = known.pop("id", audio)
    guessed = columns.by_values(table, known, is_piped=separator == "|")
    if guessed is None and separator == "\t" and not header and known == {"audio": names[0]}:
        corpus.note(f"{where}: the text is everything after the first tab (--text-column chooses one column)")
        return names[:2], Columns(names[0], text=names[1])
    if guessed is None:
        raise CorpusError(
            f"{path}: cannot determine from the values which of its {len(names)} columns is the transcript; "
            "choose with --text-column N, and --speaker-column N if there is one"
        )
    if len(names) > 2 or header:
        summary = ", ".join(
            f"{name.replace('_', ' ')} is the {role}" for role, name in guessed._asdict().items() if name
        )
        corpus.note(f"{where}: {summary} (--text-column and --speaker-column override this)")
    return names, guessed


def _fit(cells: list[str], names: list[str], roles: Columns, separator: str) -> list[str] | str:
    """A row's cells for the columns, or what is wrong with it."""
    name = SEPARATORS.get(separator, repr(separator))
    needed = names.index(roles.raw or roles.text or roles.audio) + 1
    if len(cells) < max(needed, min(2, len(names))):
        if len(cells) == 1 and separator in cells[0]:
            return "a quote is out of place; double the quotes inside a quoted cell, or give --quoting none"
        return f"expected {len(names)} columns separated by {name}, found {len(cells)}; fix the line"
    surplus = cells[len(names) :]
    runs_on = roles.text == names[-1] and separator != "|"
    if not any(cell.strip() for cell in surplus) and not (runs_on and len(surplus) == 1 and separator in ",;"):
        return cells[: len(names)]
    if not runs_on:
        return (
            f"expected {len(names)} columns separated by {name}, found {len(cells)}; quote or remove the extra {name}"
        )
    return [*cells[: len(names) - 1], separator.join(cells[len(names) - 1 :])]
