"""What a worker can learn about an utterance's audio without decoding it: its header and its digest."""

from collections.abc import Mapping, Sequence
from typing import Any

import xxhash
from msgspec import Struct

from speechpack.audio.checks import check_channel
from speechpack.audio.header import Note
from speechpack.audio.recording import Recording, Segment, channel_notes, measure
from speechpack.audio.source import Location
from speechpack.bundle.rows import Slot
from speechpack.commands.prepare.facts import PAIRED_DIGEST
from speechpack.commands.prepare.journal import Pointer
from speechpack.core.errors import Fault, attempt
from speechpack.core.limits import check_duration


class Task(Struct, gc=False):
    """One utterance, as a worker needs it."""

    position: int
    id: str
    location: Location
    segment: Segment
    partners: Mapping[str, tuple[Location, Segment]] | None = None
    """Paired audio, by its folder's name."""
    identity: dict[str, Any] | None = None
    """The result of ``identify``, if this run has it already."""
    earlier: Sequence[Pointer] = ()
    slots: Mapping[str, Slot] | None = None
    num_samples: int | None = None
    """The length for which the slots were laid out."""


class OpenRecordings:
    """Keeps the last recording of each folder open, so that segments of one recording open it once."""

    def __init__(self, raw_rate: int | None) -> None:
        self._raw_rate = raw_rate
        self._open: dict[str | None, tuple[Location, Recording | Fault]] = {}

    def __enter__(self) -> "OpenRecordings":
        return self

    def __exit__(self, *exception: object) -> None:
        for _, recording in self._open.values():
            if isinstance(recording, Recording):
                recording.close()

    def get(self, folder: str | None, location: Location) -> Recording:
        last_location, recording = self._open.get(folder, (None, None))
        if recording is None or last_location != location:
            if isinstance(recording, Recording):
                del self._open[folder]
                recording.close()
            recording = attempt(Recording, location, self._raw_rate)
            self._open[folder] = location, recording
        if isinstance(recording, Fault):
            raise in_folder(folder, recording)
        return recording


def in_folder(folder: str | None, fault: Fault) -> Fault:
    return Fault(fault.reason, f"in the folder {folder!r}: {fault.detail}" if folder else fault.detail)


class AudioInfo(Struct, gc=False):
    """What a header says about an utterance."""

    samples: int
    rate: int
    exact: bool
    notes: list[Note]


def read_headers(raw_rate: int | None, tasks: Sequence[Task]) -> list[AudioInfo | Fault]:
    def read(task: Task) -> AudioInfo:
        segment, header = task.segment, recordings.get(None, task.location).header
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


def count_seconds(raw_rate: int | None, tasks: Sequence[Task]) -> list[float | Fault]:
    """Decode whole files whose headers give only an estimate of their length."""

    def count(task: Task) -> float:
        with Recording(task.location, raw_rate) as recording:
            return sum(map(len, recording.blocks(task.segment, []))) / recording.header.rate

    return [attempt(count, task) for task in tasks]


def identify(task: Task, recordings: OpenRecordings) -> dict[str, Any]:
    """The facts that decide whether earlier rows are still right."""
    segment, recording = task.segment, recordings.get(None, task.location)
    channel = segment.channel_in(recording.header)
    identity = {
        "source_digest": recording.source.digest(),
        "source_rate": recording.header.rate,
        "segment_start": segment.start,
        "segment_end": -1.0 if segment.end is None else segment.end,
        "channel": -1 if channel is None else channel,
    }
    if task.partners:
        identity[PAIRED_DIGEST] = _paired_digest(task.partners, recordings)
    return identity


def _paired_digest(partners: Mapping[str, tuple[Location, Segment]], recordings: OpenRecordings) -> bytes:
    """Bundles store this digest, so the text that it is made from must not change."""
    described = []
    for folder, (location, segment) in partners.items():
        recording = recordings.get(folder, location)
        part = f"start={segment.start!r}, end={segment.end!r}, channel={segment.channel_in(recording.header)!r}"
        described.append(f"({recording.source.digest()!r}, Segment({part}))")
    return xxhash.xxh3_128_digest(f"[{', '.join(described)}]".encode())


def identify_all(raw_rate: int | None, tasks: Sequence[Task]) -> list[dict[str, Any] | Fault]:
    with OpenRecordings(raw_rate) as recordings:
        return [attempt(identify, task, recordings) for task in tasks]
