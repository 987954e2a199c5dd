"""The one record that every layout yields."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, structs

from speechpack.audio.recording import Segment
from speechpack.core.errors import Fault
from speechpack.storage.locations import DiskFile, Location

WHOLE = Segment()
_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


class AudioName(Struct, frozen=True, gc=False):
    """Audio as a list names it: an id or a path, relative to a folder."""

    name: str
    folder: str


@dataclass(eq=False)
class TimeColumns:
    """The columns of one list that hold times."""

    file: str
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    unit: str | None = None
    """If a layout file or a program has stated it."""
    has_clock: bool = False
    """Whether a value was written like ``00:01:07.2``, so that all are seconds."""


class ListedTimes(Struct, frozen=True, gc=False):
    """One row's times, in its list's own unit."""

    columns: TimeColumns
    start: float | None
    end: float | None
    duration: float | None


class ListedUtterance(Struct, gc=False):
    """An utterance that a corpus lists, whether or not it can be used."""

    id: str
    """Empty where the corpus has none; it is then made from the audio's path."""
    audio: Location | str | AudioName | Fault
    """A plain file is held as just its path, since there may be millions."""
    transcript: str | None = None
    raw_transcript: str | None = None
    speaker: str | None = None
    split: str | None = None
    segment: Segment = WHOLE
    extra: str | None = None
    """Other columns, as JSON."""
    file: str = ""
    line: int = 0
    times: ListedTimes | None = None
    """Its list's times, until their meaning is decided."""
    listed_s: float | None = None
    """How long its list says that the whole file is."""
    rank: int = 0
    """Its place among all that the corpus lists."""
    official_split: str | None = None
    """The split that another list gives it, if that says more than its own, as `test` does beside `all`."""
    doubts: tuple[tuple[str, str], ...] = ()
    """The reason and the detail of each that its list gives."""
    is_reviewed: bool = False
    """Whether its owner has kept or corrected it."""

    def doubt(self, reason: str, detail: str) -> None:
        if all(reason != known for known, _ in self.doubts):
            self.doubts += ((reason, detail),)

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def location(self) -> Location:
        """Where the audio is, once it has been found."""
        if isinstance(self.audio, str):
            return DiskFile(self.audio)
        assert not isinstance(self.audio, (AudioName, Fault))
        return self.audio

    @property
    def path(self) -> str:
        """That of its location, without the cost of making one."""
        return self.audio if isinstance(self.audio, str) else self.location.path

    @property
    def is_cut(self) -> bool:
        return bool(self.segment.start) or self.segment.end is not None

    def extras(self) -> dict[str, Any]:
        return extras_of(self.extra)


def extras_of(encoded: str | None) -> dict[str, Any]:
    return dict(json.loads(encoded)) if encoded else {}


def extra(columns: Mapping[str, Any]) -> str | None:
    """Encode other columns, without the empty ones."""
    filled = {
        key: value
        for key, value in columns.items()
        if value is not None and value != "" and not (isinstance(value, float) and not math.isfinite(value))
    }
    return sys.intern(_as_json(filled)) if filled else None


def malformed(line: int, problem: str) -> ListedUtterance:
    return ListedUtterance("", Fault("malformed_line", problem), line=line)


def with_segment(
    utterance: ListedUtterance, start: float, end: float | None, channel: int | None = None
) -> ListedUtterance:
    if start < 0 or (end is not None and end <= start):
        utterance.audio = Fault("bad_segment", f"the segment runs from {start:g} to {end} s; correct its times")
    utterance.segment = structs.replace(utterance.segment, start=start, end=end, channel=channel)
    return utterance
