"""A table of start, end and text about one recording: Audacity's labels, or any list with no column of files."""

import re
from collections.abc import Iterator
from itertools import pairwise

from speechpack.corpus.files import SAMPLE_LINES, Corpus
from speechpack.corpus.lists.clock import is_time, parse_time
from speechpack.corpus.lists.columns import by_names
from speechpack.corpus.lists.delimited import Row, read_rows
from speechpack.corpus.lists.guessing import is_prose, most
from speechpack.corpus.lists.tables import CELLS, read_cells, times_column
from speechpack.corpus.lists.workbook import is_workbook, sheets
from speechpack.corpus.record import ListedUtterance, extra

_TIME = r"(?:\d+[.,]\d+|(?:\d+:){1,2}\d+(?:[.,]\d+)?)"
_SPACED = re.compile(rf"\[?({_TIME})(?: *(?:-->|-|\u2013) *| +)({_TIME})(?:\]:?\s*|:?\s+|$)(.*)")
_AUDACITY_TIME = re.compile(r"\d+[.,]\d{6}")
_FREQUENCIES = "\\"  # Audacity begins a line with this, under a label that has a range of them
_SPEAKER = re.compile(r"(speaker|spk)[ _-]?(\d+|[a-z])", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D+|0*)(\d{1,6})")


def separator_of(corpus: Corpus, path: str) -> str | None:
    """What separates the columns of a timed transcript, or None if the file is not one."""
    if is_workbook(path):
        rows = next(iter(corpus.once(sheets, path).values()), [])
        return CELLS if _is_transcript(corpus, [row.cells for row in rows[:SAMPLE_LINES]], CELLS) else None
    lines = [line.strip(' "') for line in corpus.first_lines(path) if not line.startswith(_FREQUENCIES)]
    for separator in [corpus.options.separator] if corpus.options.separator else "\t;| ,":
        cells = (_split_at_spaces(line) if separator == " " else line.split(separator) for line in lines)
        if _is_transcript(corpus, [[cell.strip(' "') for cell in row] for row in cells], separator):
            return separator
    return None


def _split_at_spaces(line: str) -> list[str]:
    return list(match.groups()) if (match := _SPACED.fullmatch(line)) else [line]


def _is_transcript(corpus: Corpus, rows: list[list[str]], separator: str) -> bool:
    for number, header in enumerate(rows[:3]):
        roles = by_names(header, {}, has_chosen_text=False)
        if "start" in roles and roles.keys() & {"end", "duration"} and "text" in roles:
            text = header.index(roles["text"])
            texts = ["".join(row[text : text + 1]) for row in rows[number + 1 :]]
            return not _is_alignment(rows[number + 1 :], header.index(roles["start"]), texts)
    names_audio = 2 * sum(any(map(corpus.tree.knows, row[:3])) for row in rows) >= len(rows)
    if (column := times_column(rows)) is None or names_audio:
        return False
    texts = [" ".join(row[column + 2 :]) for row in rows]
    if most((row[0] for row in rows), _AUDACITY_TIME.fullmatch) and separator == "\t" and max(map(len, rows)) == 3:
        return not _is_alignment(rows, column, texts)
    may_be_counting = len(rows) == 1 and separator != "\t" and rows[0][column].isdecimal()  # "1, 2, three"
    has_words = most(texts, lambda text: re.search(r"[^\W\d_]{2}", text))
    return has_words and not may_be_counting and not _is_alignment(rows, column, texts)


def _is_alignment(rows: list[list[str]], column: int, texts: list[str]) -> bool:
    """Words and phones are single labels, most of which begin where the last one ended."""
    spans = [row[column : column + 2] for row in rows if len(row) > column + 1]
    times = [list(map(parse_time, span)) for span in spans if all(map(is_time, span))]
    touching = sum(first[1] == second[0] for first, second in pairwise(times))
    return len(times) > 3 and 2 * touching > len(times) and not any(map(is_prose, texts))


def read_timed_table(corpus: Corpus, path: str, separator: str, recording: str) -> list[ListedUtterance]:
    rows = (row for row in _rows(corpus, path, separator) if row.cells[0] != _FREQUENCIES)
    utterances = list(read_cells(corpus, path, rows, CELLS if separator == " " else separator, recording))
    labels = [utterance.transcript or "" for utterance in utterances]
    if corpus.options.time_unit != "none" and any(labels) and not any(utterance.times for utterance in utterances):
        problem = "its times cannot be read; write seconds or 00:01:02.500, not frames as in 00:01:02:12"
        raise corpus.refusal(corpus.name(path), problem)
    if labels and all(map(_SPEAKER.fullmatch, labels)):
        corpus.note("labels such as `SPEAKER_01` are read as speakers, and not as text")
        for utterance in utterances:
            utterance.speaker, utterance.transcript = utterance.transcript, None
    elif _are_numbered(labels):
        corpus.note("labels that only count the segments, such as `Sound 1`, are kept as the column `label`")
        for utterance in utterances:
            utterance.extra, utterance.transcript = extra({"label": utterance.transcript}), None
    return utterances


def _rows(corpus: Corpus, path: str, separator: str) -> Iterator[Row]:
    if separator == CELLS:
        return iter(next(iter(corpus.once(sheets, path).values())))
    if separator == " ":
        return (Row(number, _split_at_spaces(line)) for number, line in corpus.lines(path))
    return read_rows(corpus, path, separator)


def _are_numbered(labels: list[str]) -> bool:
    """
    >>> _are_numbered(["Sound 1", "Sound 2"]), _are_numbered(["press 1", "press 7"]), _are_numbered(["1", "2"])
    (True, False, False)
    """
    matches = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
    if len(matches) < max(len(labels), 2) or not matches[0][1] or len({m[1].strip("0") for m in matches}) > 1:
        return False
    return [int(match[2]) for match in matches] == list(range(1, len(matches) + 1))
