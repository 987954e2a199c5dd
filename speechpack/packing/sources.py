"""What a worker can learn about an utterance's audio without decoding it: its header and its digest."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import xxhash

from speechpack.audio.checks import check_channel
from speechpack.audio.header import Note
from speechpack.audio.recording import Recording, Segment, channel_notes, measure
from speechpack.audio.source import Location
from speechpack.bundle.rows import Slot
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, attempt
from speechpack.core.limits import check_duration
from speechpack.packing.facts import PAIRED_DIGEST
from speechpack.packing.journal import Pointer


class Task(NamedTuple):
    """One utterance, as a worker needs it."""

    position: int
    id: str
    sources: Mapping[str | None, tuple[Location, Segment]]
    """The corpus's audio under None, and paired audio under its folder's name."""
    identity: dict[str, Any] | None = None
    """The result of ``identify``, if this run has it already."""
    earlier: Sequence[Pointer] = ()
    slots: Mapping[str, Slot] = {}
    labels: Mapping[str, Array] = {}


class OpenRecordings:
    """Keeps the last recording of each folder open, so that segments of one recording open it once."""

    def __init__(self, raw_rate: int | None) -> None:
        self._raw_rate = raw_rate
        self._open: dict[str | None, tuple[Location, Recording | Fault]] = {}

    def __enter__(self) -> "OpenRecordings":
        return self

    def __exit__(self, *exception: object) -> None:
        for folder in list(self._open):
            self._close(folder)

    def _close(self, folder: str | None) -> None:
        _, recording = self._open.pop(folder, (None, None))
        if isinstance(recording, Recording):
            recording.close()

    def get(self, folder: str | None, location: Location) -> Recording:
        if folder not in self._open or self._open[folder][0] != location:
            self._close(folder)
            self._open[folder] = location, attempt(Recording, location, self._raw_rate)
        recording = self._open[folder][1]
        if isinstance(recording, Fault):
            raise in_folder(folder, recording)
        return recording


def in_folder(folder: str | None, fault: Fault) -> Fault:
    return Fault(fault.reason, f"in the folder {folder!r}: {fault.detail}" if folder else fault.detail)


class AudioInfo(NamedTuple):
    """What a header says about an utterance."""

    samples: int
    rate: int
    exact: bool
    notes: list[Note]


def read_headers(raw_rate: int | None, tasks: Sequence[Task]) -> list[AudioInfo | Fault]:
    def read(task: Task) -> AudioInfo:
        location, segment = task.sources[None]
        header = recordings.get(None, location).header
        check_channel(segment.channel_in(header), header.channels)
        if header.exact or header.declared not in (None, header.frames):
            count, notes = measure(header, segment, header.frames)
            return AudioInfo(count, header.rate, header.exact, notes)
        end = header.frames if segment.end is None else round(segment.end * header.rate)
        count = max(0, end - round(segment.start * header.rate))
        if header.declared:
            check_duration(max(count / header.rate, 1))
        return AudioInfo(count, header.rate, False, [*header.notes, *channel_notes(header, segment)])

    with OpenRecordings(raw_rate) as recordings:
        return [attempt(read, task) for task in tasks]


class _Part(NamedTuple):
    """The fields of a segment that decide its samples."""

    start: float
    end: float | None
    channel: int | None

    def __repr__(self) -> str:
        """Stored digests of paired audio are made from this text, so it must not change."""
        return f"Segment(start={self.start!r}, end={self.end!r}, channel={self.channel!r})"


def _part(recording: Recording, segment: Segment) -> _Part:
    return _Part(segment.start, segment.end, segment.channel_in(recording.header))


def identify(task: Task, recordings: OpenRecordings) -> dict[str, Any]:
    """The facts that decide whether earlier rows are still right."""
    opened = {folder: recordings.get(folder, location) for folder, (location, _) in task.sources.items()}
    own = opened.pop(None)
    start, end, channel = _part(own, task.sources[None][1])
    identity = {
        "source_digest": own.source.digest(),
        "source_rate": own.header.rate,
        "segment_start": start,
        "segment_end": -1.0 if end is None else end,
        "channel": -1 if channel is None else channel,
    }
    if opened:
        paired = [(other.source.digest(), _part(other, task.sources[folder][1])) for folder, other in opened.items()]
        identity[PAIRED_DIGEST] = xxhash.xxh3_128_digest(repr(paired).encode())
    return identity


def identify_all(raw_rate: int | None, tasks: Sequence[Task]) -> list[dict[str, Any] | Fault]:
    with OpenRecordings(raw_rate) as recordings:
        return [attempt(identify, task, recordings) for task in tasks]
