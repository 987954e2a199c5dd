"""Writes utterances' rows into their places in a draft. Any number of processes may do so at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack import kernel
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, spans
from speechpack.core.errors import BundleError
from speechpack.core.limits import MAX_CLASSES
from speechpack.features.moments import Moments, Tally, merged
from speechpack.storage.files import read_at
from speechpack.storage.writes import EagerWrites, JoinedWrites


class Slot(NamedTuple):
    """The place of one utterance's rows of one stream."""

    offset: int
    rows: int
    tally_offset: int = 0


def tallies_path(draft: Path) -> Path:
    """The side file with each utterance's moments, which are too many to keep in memory."""
    return draft.with_suffix(".tallies")


def read_blocks(descriptor: int, stream: StreamInfo, offset: int, rows: int) -> Iterator[Array]:
    """Read consecutive rows a few at a time. If the file ends early, so do they."""
    for start, stop in spans(rows, stream.block_rows):
        block = np.empty((stop - start, *stream.shape), stream.dtype)
        if read_at(descriptor, block, offset + start * stream.row_bytes) < block.nbytes:
            return
        yield block


class RowWriter:
    """Writes rows into a draft, and measures their checksums and moments. Some are held back until it is closed.

    The rows of a ``temporary`` file will be copied again, so they get no moments and are not hurried to the disk.
    """

    def __init__(self, path: Path, streams: Mapping[str, StreamInfo], *, temporary: bool = False) -> None:
        self.path = path
        with ExitStack() as stack:
            rows = stack.enter_context(path.open("r+b", buffering=0)).fileno()
            tallies = None if temporary else stack.enter_context(tallies_path(path).open("r+b", buffering=0)).fileno()
            self._sinks = {name: _Sink(stream, rows, tallies) for name, stream in streams.items()}
            self._files = stack.pop_all()

    def __enter__(self) -> "RowWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._files:
            for sink in self._sinks.values():
                sink.flush()

    def write(
        self, slots: Mapping[str, Slot], blocks: Iterable[tuple[str, Array]], *, in_place: bool = False
    ) -> dict[str, int | None]:
        """Store blocks, which may come in any size and with their streams mixed.

        Returns the CRC-32 of each stream, or None where the blocks did not fill its slot.
        With ``in_place`` the rows are there already, and are only measured.
        """
        sinks = self._sinks
        for name, slot in slots.items():
            sinks[name].start(slot, in_place)
        for name, block in blocks:
            sinks[name].add(block)
        return {name: sinks[name].finish() for name in slots}

    def write_joined(self, name: str, slots: Sequence[Slot], rows: Array) -> None:
        """Store one stream's rows for utterances that follow each other, without taking their checksums."""
        sink = self._sinks[name]
        assert len(rows) == sum(slot.rows for slot in slots)
        sink.rows.write(rows.data, slots[0].offset)
        for slot in slots if sink.tallies else ():
            self.write({name: slot}, [(name, rows[: slot.rows])], in_place=True)
            rows = rows[slot.rows :]


class _Sink:
    """Takes one stream's rows, an utterance at a time.

    It regroups them into blocks of a fixed size, so that moments do not depend on how they arrived.
    """

    def __init__(self, stream: StreamInfo, rows_file: int, tallies_file: int | None) -> None:
        self.stream, self.block_rows, self.row_bytes = stream, stream.block_rows, stream.row_bytes
        self.rows = JoinedWrites(rows_file) if tallies_file is None else EagerWrites(rows_file)
        self.tallies = JoinedWrites(tallies_file) if tallies_file is not None and stream.is_tallied else None
        self.tally = Tally(stream.width, kernel.choose())
        self.pending: Array | None = None

    def start(self, slot: Slot, in_place: bool) -> None:
        self.slot, self.in_place = slot, in_place
        self.done = self.held = self.crc = self.tally.frames = 0

    def add(self, rows: Array) -> None:
        assert self.done + self.held + len(rows) <= self.slot.rows, "more rows than were counted"
        assert rows.dtype == self.stream.dtype and rows.shape[1:] == self.stream.shape
        if 0 < len(rows) == self.slot.rows <= self.block_rows:
            self._store(np.ascontiguousarray(rows))
            return
        while len(rows):
            size = min(self.block_rows, self.slot.rows - self.done)
            piece, rows = rows[: size - self.held], rows[size - self.held :]
            if len(piece) == size:
                self._store(np.ascontiguousarray(piece))
                continue
            if self.pending is None or len(self.pending) < size:
                self.pending = np.empty((size, *self.stream.shape), self.stream.dtype)
            self.pending[self.held : self.held + len(piece)] = piece
            self.held += len(piece)
            if self.held == size:
                self._store(self.pending[:size])

    def _store(self, block: Array) -> None:
        data = block.data
        self.crc = crc32(data, self.crc)
        if self.tallies:
            self.tally.add(block)
        if not self.in_place:
            self.rows.write(data, self.slot.offset + self.done * self.row_bytes)
        self.done, self.held = self.done + len(block), 0

    def finish(self) -> int | None:
        slot = self.slot
        if self.tallies and self.done:
            self.tallies.write(self.tally.values.data, slot.tally_offset)
        return self.crc if self.done == slot.rows else None

    def flush(self) -> None:
        self.rows.flush()
        if self.tallies:
            self.tallies.flush()


def count_labels(blocks: Iterable[Array], classes: int) -> Array:
    """How often each id occurs. Negative ids, which some tools use for "none", are not counted."""
    counts = np.zeros(classes, np.int64)
    for block in blocks:
        if block.max(initial=0) >= MAX_CLASSES:
            raise BundleError(f"the class id {block.max()} is over the limit of {MAX_CLASSES:,}; check the file")
        found = np.bincount((block if block.dtype.kind == "u" else block[block >= 0]).astype(np.intp))
        if len(found) > len(counts):
            counts = np.pad(counts, (0, len(found) - len(counts)))
        counts[: len(found)] += found
    return counts


def measure_blocks(blocks: Iterable[Array], stream: StreamInfo) -> Moments:
    if stream.has_gaps:
        blocks = (block[block.any(axis=1)] for block in blocks)
    return merged((Moments.of(block) for block in blocks if len(block)), stream.width)
