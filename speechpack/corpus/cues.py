"""Cues as utterances, and the tables of times and texts that lie beside one recording, such as Audacity's labels."""

import re
from itertools import islice

from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.columns import is_prose
from speechpack.corpus.lists.tables import read_cells
from speechpack.corpus.record import AudioName, ListedUtterance, extra, with_segment
from speechpack.formats.tables.cells import CELLS, SPANS, best_separator
from speechpack.formats.tables.headers import by_names
from speechpack.formats.tables.rows import times_column
from speechpack.formats.tables.workbook import is_workbook
from speechpack.formats.timed.cue import BadCue, Cue
from speechpack.formats.timed.names import take_names
from speechpack.formats.timed.times import Interval, is_alignment, is_time, parse_time
from speechpack.storage.textfiles import SAMPLE_LINES
from speechpack.text.sentences import most


def as_utterance(cue: Cue | BadCue, audio: AudioName, *, needs_words: bool = True) -> ListedUtterance:
    if isinstance(cue, BadCue):
        return ListedUtterance("", Fault(cue.reason, cue.problem), line=cue.line)
    if needs_words and not cue.is_speech:
        return ListedUtterance("", Fault("not_speech", f"the cue is only {cue.text[:100]!r}"), line=cue.line)
    utterance = ListedUtterance("", audio, cue.text or None, None, cue.speaker, extra=extra(cue.columns), line=cue.line)
    utterance.listed_s, utterance.doubts = cue.recording_s, cue.doubts
    return with_segment(utterance, cue.start, cue.end)


_AUDACITY_TIME = re.compile(r"\d+[.,]\d{6}")
_FREQUENCIES = "\\"  # Audacity begins a line with this, under a label that has a range of them
_SPEAKER = re.compile(r"(speaker|spk)[ _-]?(\d+|[a-z])", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D+|0*)(\d{1,6})")


def separator_of(corpus: Corpus, path: str) -> str | None:
    """What separates the columns of a timed transcript, or None if the file is not one."""
    if is_workbook(path):
        rows = [row.cells for row in islice(corpus.table(path).rows(CELLS), SAMPLE_LINES)]
        return CELLS if _is_transcript(corpus, rows, CELLS) else None
    lines = [line for line in corpus.first_lines(path) if not line.startswith(_FREQUENCIES)]
    signs = (SPANS if sign == " " else sign for sign in corpus.options.separator or "\t;| ,")
    best = best_separator(lines, signs, lambda rows, sign: len(rows) * _is_transcript(corpus, rows, sign))
    return best.sign if best.fit else None


def _is_transcript(corpus: Corpus, rows: list[list[str]], separator: str) -> bool:
    for number, header in enumerate(rows[:3]):
        roles = by_names(header)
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
    """The unit is not known yet, so in a script without spaces no length tells a word from a sentence."""
    spans = ((row[column : column + 2], text) for row, text in zip(rows, texts, strict=True) if len(row) > column + 1)
    intervals = [
        Interval(parse_time(start) or 0, parse_time(end) or 0, text)
        for (start, end), text in spans
        if is_time(start) and is_time(end)
    ]
    return is_alignment(intervals) and not any(map(is_prose, texts))


def read_timed_table(corpus: Corpus, path: str, separator: str, recording: str) -> list[ListedUtterance]:
    corpus.used_options.update(("separator", "quoting") if separator not in (CELLS, SPANS) else ())
    rows = (row for row in corpus.table(path).rows(separator) if row.cells[0] != _FREQUENCIES)
    utterances = list(read_cells(corpus, path, rows, CELLS if separator == SPANS else separator, recording))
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
    else:
        cues = [Cue(own.line, 0, None, own.transcript or "", own.speaker) for own in utterances]
        take_names(corpus.file(path), cues)
        for own, cue in zip(utterances, cues, strict=True):
            own.transcript, own.speaker = own.transcript and cue.text, cue.speaker
    return utterances


def _are_numbered(labels: list[str]) -> bool:
    """
    >>> _are_numbered(["Sound 1", "Sound 2"]), _are_numbered(["press 1", "press 7"]), _are_numbered(["1", "2"])
    (True, False, False)
    """
    matches = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
    if len(matches) < max(len(labels), 2) or not matches[0][1] or len({m[1].strip("0") for m in matches}) > 1:
        return False
    return [int(match[2]) for match in matches] == list(range(1, len(matches) + 1))
