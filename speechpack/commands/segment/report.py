"""Gathers the results of a run's sources into the rows of its list and its report."""

from collections import Counter
from typing import TypedDict

from speechpack.commands.segment.cuts import Segmentation, Span
from speechpack.commands.segment.list_file import ListedSegment
from speechpack.commands.segment.script import Script
from speechpack.core.ledger import Entry, Ledger, LedgerReport
from speechpack.corpus.record import ListedUtterance

_LEFT_OUT = {
    "filtered_duration": "is under --min-duration, and its recording has no other speech near enough to join it",
    "nothing_heard": "has no words that the model hears",
    "unfinished_text": "has more text than the model can write at once; lower --max-duration",
    "made_up_text": "got more text than anyone can say in that time",
}


class UnreadLine(TypedDict):
    """A sentence of a script, or a part of one, that is in no segment.

    Attributes:
        script: The script's file.
        line: The number of the line in which the sentence begins.
        text: Its text.
        reason: `not_found`; `differs`, if the speech in its place has other words; `too_short` or `too_long`.
        recording: Unless it was not found, the id of the recording in which it was placed.
        start: Its start there, in seconds.
        end: Its end.
        heard: What the model heard there.
    """

    script: str
    line: int
    text: str
    reason: str
    recording: str | None
    start: float | None
    end: float | None
    heard: str | None


class UnscriptedSpeech(TypedDict):
    """A stretch of speech that is in no line of the script.

    Attributes:
        recording: The recording's id.
        start: Seconds from the start of its file.
        end: The same.
        heard: What the model heard.
    """

    recording: str
    start: float
    end: float
    heard: str


class SegmentReport(LedgerReport):
    """What `segment` returns. Its ledger is about the recordings, and about speech that was left out.

    Attributes:
        output: The list's path.
        notes: The choices that were made in reading the source, and other remarks.
        vad: How pauses were found: `energy` or `silero`. With `align` it is None.
        recordings: The number of recordings, or utterances of a corpus, that were cut.
        reused: How many of those a stopped run had finished.
        segments: The number of segments in the list.
        hours: Their length.
        source_hours: The length of the recordings.
        unread: With `align`, the parts of the scripts that are in no segment.
        unscripted: With `align`, the speech that is in no line.
    """

    output: str
    notes: list[str]
    vad: str | None
    recordings: int
    reused: int
    segments: int
    hours: float
    source_hours: float
    unread: list[UnreadLine]
    unscripted: list[UnscriptedSpeech]


def _seconds(source: ListedUtterance, span: Span) -> tuple[float, float]:
    """From the start of the source's file."""
    return round(source.segment.start + span.start / 1000, 3), round(source.segment.start + span.end / 1000, 3)


def _id(source: ListedUtterance, span: Span) -> str:
    return f"{source.id}_{round(1000 * _seconds(source, span)[0]):08}"


class Totals:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.rows: list[ListedSegment] = []
        self.counts = Counter[str]()
        self._unscripted: list[UnscriptedSpeech] = []
        self._rejected: list[UnreadLine] = []
        self._not_found: dict[str, dict[int, tuple[int, str]]] = {}

    def add(self, source: ListedUtterance, result: Segmentation) -> None:
        self.counts.update(recordings=1, source_ms=result.duration)
        self.ledger.warnings += [Entry(source.id, reason, detail) for reason, detail in result.warnings]
        for span in result.segments:
            is_whole = (span.start, span.end) == (0, result.duration) and span.score is None and span.text
            id = source.id if is_whole else _id(source, span)
            self.rows.append(ListedSegment(id, source, *_seconds(source, span), span.text, span.score))
        for span, reason in result.left_out:
            start, end = _seconds(source, span)
            self.ledger.skip(_id(source, span), reason, f"the sound from {start} to {end} s {_LEFT_OUT[reason]}")
        for span in result.unscripted:
            start, end = _seconds(source, span)
            self._unscripted.append({"recording": source.id, "start": start, "end": end, "heard": span.text or ""})

    def add_script(self, name: str, script: Script, source: ListedUtterance, result: Segmentation) -> None:
        """Several recordings may share a script, whose lines are then unread if none has them."""
        if name not in self._not_found:
            self._not_found[name] = {position: (line.number, line.text) for position, line in enumerate(script.lines)}
        for position in result.placed:
            self._not_found[name].pop(position, None)
        for rejected in result.rejected:
            start, end = _seconds(source, rejected.span)
            line = _unread(name, script.lines[rejected.line].number, rejected.span.text or "", rejected.reason)
            self._rejected.append(line | {"recording": source.id, "start": start, "end": end, "heard": rejected.heard})

    def report(self, output: str, notes: list[str], vad: str | None) -> SegmentReport:
        not_found = [
            _unread(name, *line, "not_found") for name, own in self._not_found.items() for line in own.values()
        ]
        return {
            "output": output,
            "notes": notes,
            "vad": vad,
            "recordings": self.counts["recordings"],
            "reused": self.counts["reused"],
            "segments": len(self.rows),
            "hours": sum(row.end - row.start for row in self.rows) / 3600,
            "source_hours": self.counts["source_ms"] / 3_600_000,
            "unread": sorted(self._rejected + not_found, key=lambda line: (line["script"], line["line"])),
            "unscripted": self._unscripted,
            **self.ledger.document(),
        }


def _unread(script: str, line: int, text: str, reason: str) -> UnreadLine:
    return UnreadLine(
        script=script, line=line, text=text, reason=reason, recording=None, start=None, end=None, heard=None
    )
