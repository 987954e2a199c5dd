"""Reads the audio of sources in blocks. A recording stays open for as long as the sources move forward in it."""

from collections.abc import Iterator

from speechpack.audio.header import Note
from speechpack.audio.recording import Recording, Segment
from speechpack.audio.source import Location
from speechpack.audio.streaming import one_channel
from speechpack.core.arrays import Array
from speechpack.core.interrupts import between_interrupts, interrupt_deferred


class AudioReader:
    def __init__(self) -> None:
        self._open: tuple[Location, Recording] | None = None
        self._position_s = 0.0

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open, self._position_s = None, 0.0

    def recording(self, location: Location) -> Recording:
        if not self._open or self._open[0] != location:
            self.close()
            with interrupt_deferred():
                self._open = location, Recording(location)
        return self._open[1]

    def duration_s(self, location: Location, segment: Segment) -> float:
        """By the header, which for some formats is an estimate."""
        header = self.recording(location).header
        return max(0, (header.frames / header.rate if segment.end is None else segment.end) - segment.start)

    def blocks(self, location: Location, segment: Segment, notes: list[Note]) -> Iterator[Array]:
        """One channel at the file's own rate. ``notes`` gets the warnings."""
        if segment.start < self._position_s:
            self.close()
        recording = self.recording(location)
        self._position_s = float("inf") if segment.end is None else segment.end
        return one_channel(between_interrupts(recording.blocks(segment, notes)), segment.channel_in(recording.header))
