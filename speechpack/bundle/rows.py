"""Writes utterances' rows into their places in a draft. Any number of processes may do so at once."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack import kernel
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, spans
from speechpack.core.errors import BundleError
from speechpack.core.limits import MAX_CLASSES
from speechpack.features.moments import Tally
from speechpack.storage.files import read_at, write_at

_SAVE_EVERY_BYTES = 1 << 22
_DROP_BEHIND_BYTES = 1 << 27
_KEEP_CACHED_BYTES = 1 << 28


class Slot(NamedTuple):
    """The place of one utterance's rows of one stream."""

    offset: int
    rows: int
    tally_offset: int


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
    """Writes rows into a draft, and measures their checksums and moments."""

    def __init__(self, draft: Path, streams: Mapping[str, StreamInfo]) -> None:
        self.path, self.streams, self.kernel = draft, streams, kernel.current()
        self._unsaved: dict[str, int] = {}
        self.rows = os.open(draft, os.O_RDWR)
        self.tallies = os.open(tallies_path(draft), os.O_RDWR)

    def __enter__(self) -> "RowWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self.rows)
        os.close(self.tallies)

    def write(
        self, slots: Mapping[str, Slot], blocks: Iterable[tuple[str, Array]], *, in_place: bool = False
    ) -> dict[str, int | None]:
        """Store blocks, which may come in any size and with their streams mixed.

        Returns the CRC-32 of each stream, or None where the blocks did not fill its slot.
        With ``in_place`` the rows are there already, and are only measured.
        """
        sinks = {name: _Sink(self, self.streams[name], slot, in_place) for name, slot in slots.items()}
        for name, block in blocks:
            sinks[name].add(block)
        for name, slot in slots.items():
            self._start_saving(name, slot.offset, slot.offset + slot.rows * self.streams[name].row_bytes)
        return {name: sink.finish() for name, sink in sinks.items()}

    def _start_saving(self, name: str, start: int, stop: int) -> None:
        """Have the system write rows out as they come, so that the final sync has little to do.

        The same advice drops pages that are saved already. Far into a file it reaches back to those, since
        using the same pages again is much cheaper than filling all of memory once.
        """
        start = self._unsaved.setdefault(name, start)
        if not 0 <= stop - start < _SAVE_EVERY_BYTES:
            self._unsaved[name] = stop
            start -= _DROP_BEHIND_BYTES * (start > _KEEP_CACHED_BYTES)
            if start < stop and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(self.rows, start, stop - start, os.POSIX_FADV_DONTNEED)


class _Sink:
    """Regroups rows into blocks of a fixed size, so that moments do not depend on how they arrived."""

    def __init__(self, writer: RowWriter, stream: StreamInfo, slot: Slot, in_place: bool) -> None:
        self.writer, self.stream, self.slot, self.in_place = writer, stream, slot, in_place
        self.block_rows = stream.block_rows
        self.pending: Array | None = None
        self.done = self.held = self.crc = 0
        self.tally = Tally(stream.width, writer.kernel) if stream.dense else None

    def add(self, rows: Array) -> None:
        assert self.done + self.held + len(rows) <= self.slot.rows, "more rows than were counted"
        assert rows.dtype == self.stream.dtype and rows.shape[1:] == self.stream.shape
        while len(rows):
            size = min(self.block_rows, self.slot.rows - self.done)
            piece, rows = rows[: size - self.held], rows[size - self.held :]
            if len(piece) == size:
                self._store(np.ascontiguousarray(piece))
                continue
            if self.pending is None:
                self.pending = np.empty((size, *self.stream.shape), self.stream.dtype)
            self.pending[self.held : self.held + len(piece)] = piece
            self.held += len(piece)
            if self.held == size:
                self._store(self.pending[:size])

    def _store(self, block: Array) -> None:
        if not self.in_place:
            write_at(self.writer.rows, block, self.slot.offset + self.done * self.stream.row_bytes)
        self.crc = crc32(block.data, self.crc)
        if self.tally:
            self.tally.add(block)
        self.done, self.held = self.done + len(block), 0

    def finish(self) -> int | None:
        if self.tally and self.tally.frames:
            write_at(self.writer.tallies, self.tally.values, self.slot.tally_offset)
        return self.crc if self.done == self.slot.rows else None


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
