"""An unfinished bundle file. Its rows get their places first; the HDF5 structure is written around them last.

A ``Draft`` gives each utterance a ``Slot`` in each stream, any number of processes fill those through a ``RowWriter``,
and ``Draft.seal`` makes the file a bundle.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from msgspec import Struct
from zlib_ng.zlib_ng import crc32

from speechpack import kernel
from speechpack.bundle import schema, stores
from speechpack.bundle.checksums import checksums
from speechpack.bundle.schema import BundleHeader, StreamInfo
from speechpack.bundle.statistics import count_labels, measure_blocks
from speechpack.core.arrays import Array, boundaries, spans
from speechpack.core.columns import Table, Texts, fixed_width
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments, Tally, merged, pooled
from speechpack.storage.files import Bytes, EagerWrites, FileSlice, JoinedWrites, read_at, write_at

_TALLY_BYTES_AT_ONCE = 1 << 18


class Slot(Struct, frozen=True, gc=False):
    """The place of one utterance's rows of one stream."""

    offset: int
    rows: int
    """Of an encoded stream, its bytes."""
    tally_offset: int = 0


def as_slots(places: Array) -> list[Slot]:
    return list(map(Slot, *places.T.tolist()))


def _tallies_path(draft: Path) -> Path:
    """The side file with each utterance's moments, which are too many to keep in memory."""
    return draft.with_suffix(".tallies")


def read_blocks(descriptor: int, stream: StreamInfo, offset: int, rows: int) -> Iterator[Array]:
    """Read consecutive rows as they are stored, a few at a time. If the file ends early, so do they."""
    stream = stream.as_stored
    for start, stop in spans(rows, stream.block_rows):
        block = np.empty((stop - start, *stream.shape), stream.dtype)
        if read_at(descriptor, block, offset + start * stream.row_bytes) < block.nbytes:
            return
        yield block


class RowWriter:
    """Writes rows into a draft, and measures their checksums and moments. Some are held back until it is closed."""

    def __init__(self, path: Path, streams: Mapping[str, StreamInfo]) -> None:
        with ExitStack() as stack:
            rows = stack.enter_context(path.open("r+b", buffering=0)).fileno()
            tallies = stack.enter_context(_tallies_path(path).open("r+b", buffering=0)).fileno()
            self._sinks = {
                name: (_EncodedSink if stream.is_encoded else _Sink)(stream, rows, tallies)
                for name, stream in streams.items()
            }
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

    def write_joined(self, name: str, places: Array, rows: Array) -> None:
        """Store one stream's rows for utterances that follow each other, without taking their checksums."""
        sink = self._sinks[name]
        offsets, counts, _ = places.T
        assert len(rows) == counts.sum()
        sink.rows.write(rows.data, offsets.item(0))
        for slot in as_slots(places) if sink.tallies else ():
            self.write({name: slot}, [(name, rows[: slot.rows])], in_place=True)
            rows = rows[slot.rows :]


class _Sink:
    """Takes one stream's rows, an utterance at a time.

    It regroups them into blocks of a fixed size, so that moments do not depend on how they arrived.
    """

    def __init__(self, stream: StreamInfo, rows_file: int, tallies_file: int) -> None:
        self.stream, self.block_rows, self.row_bytes = stream, stream.block_rows, stream.row_bytes
        self.rows = EagerWrites(rows_file)
        self.tallies = JoinedWrites(tallies_file) if stream.is_tallied else None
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


class _EncodedSink(_Sink):
    """Takes an utterance's bytes, and stores them once they are all there."""

    def start(self, slot: Slot, in_place: bool) -> None:
        self.slot, self.in_place, self.pieces = slot, in_place, [np.zeros(0, np.uint8)]

    def add(self, rows: Array) -> None:
        self.pieces.append(rows)

    def finish(self) -> int | None:
        assert self.tallies
        data, self.pieces = np.concatenate(self.pieces), []
        try:
            tally = stores.tally_of(self.stream, data) if len(data) == self.slot.rows else None
        except stores.Malformed:
            tally = None
        if tally is None:
            return None
        if not self.in_place:
            self.rows.write(data.data, self.slot.offset)
        self.tallies.write(tally.data, self.slot.tally_offset)
        return crc32(data)


class Draft:
    """A file in which every utterance's rows have their place."""

    positions: Array | None = None

    def __init__(
        self,
        path: Path,
        streams: Mapping[str, StreamInfo],
        inputs: str | None,
        lengths: Mapping[str, Array],
        sizes: Mapping[str, Array],
    ) -> None:
        """Lay the rows out. If the file exists, the rows in it stay. ``sizes`` are the bytes of encoded streams."""
        self.path, self.streams, self.inputs, self.lengths, self.sizes = path, dict(streams), inputs, lengths, sizes
        self.starts = {name: boundaries(sizes.get(name, lengths[name])) for name in streams}
        with _creating(_Discard()) as h5:
            self.offsets = self._allocate(h5)
        widths = np.array([4 * 8 * stream.width * stream.is_tallied for stream in streams.values()])
        count = len(next(iter(lengths.values())))
        self._tally_bytes = dict(zip(streams, widths.tolist(), strict=True))
        self._tally_offsets = dict(zip(streams, (boundaries(widths)[:-1] * count).tolist(), strict=True))
        path.touch()
        _tallies_path(path).touch()

    def _allocate(self, h5: Any) -> dict[str, int]:
        offsets = {}
        for name, stream in self.streams.items():
            creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            path, stored = schema.rows_path(name, self.inputs), stream.as_stored
            if stream.is_encoded:  # its usual place shows only the type of its rows
                h5.create_dataset(path, (0, *stream.shape), stream.dtype)
                path = schema.encoded_path(name)
            dataset = h5.create_dataset(path, (self._count_stored(name), *stored.shape), stored.dtype, dcpl=creation)
            offsets[name] = dataset.id.get_offset() or 0
        return offsets

    def _count_stored(self, name: str) -> int:
        return int(self.starts[name][-1])

    def places(self, name: str, indices: Array) -> Array:
        """The slots of one stream for some utterances, each as a row of its fields."""
        starts = self.starts[name]
        offsets = self.offsets[name] + starts[indices] * self.streams[name].as_stored.row_bytes
        tally_offsets = self._tally_offsets[name] + indices * self._tally_bytes[name]
        return np.stack([offsets, starts[indices + 1] - starts[indices], tally_offsets], axis=1, dtype=np.int64)

    def all_slots(self, names: Collection[str], indices: Array) -> list[dict[str, Slot]]:
        """For each of some utterances, the places of several streams' rows."""
        by_stream = [as_slots(self.places(name, indices)) for name in names]
        return [dict(zip(names, slots, strict=True)) for slots in zip(*by_stream, strict=True)]

    def moments(self) -> dict[str, Moments]:
        """The moments of each stream that has a mean, merged in order of id, once all rows are written."""
        with _tallies_path(self.path).open("rb") as file:
            return {
                name: merged(self._tallies(file.fileno(), name), stream.width)
                if stream.is_tallied
                else measure_blocks(self._blocks(name), stream)
                for name, stream in self.streams.items()
                if stream.has_mean
            }

    def _blocks(self, name: str) -> Iterator[Array]:
        with self.path.open("rb") as file:
            yield from read_blocks(file.fileno(), self.streams[name], self.offsets[name], int(self.starts[name][-1]))

    def read(self, name: str, index: int) -> Array:
        """An utterance's rows, once they are written."""
        (slot,), stream = as_slots(self.places(name, np.array([index]))), self.streams[name]
        with self.path.open("rb") as file:
            blocks = read_blocks(file.fileno(), stream, slot.offset, slot.rows)
            return np.concatenate(list(stores.converted(blocks, stream, stream.stored_as("plain"))))

    def _tallies(self, descriptor: int, name: str) -> Iterator[Moments]:
        stream, lengths = self.streams[name], self.lengths[name]
        for start, stop in spans(len(lengths), max(1, _TALLY_BYTES_AT_ONCE // self._tally_bytes[name])):
            stacked = np.zeros((stop - start, 4, stream.width))
            read_at(descriptor, stacked, self._tally_offsets[name] + start * self._tally_bytes[name])
            yield pooled(lengths[start:stop], stacked)

    def seal(
        self,
        tags: Array,
        table: Table,
        header: BundleHeader,
        ledger: Ledger,
        train_moments: Mapping[str, Moments] | None = None,
        record: bytes | None = None,
    ) -> None:
        """Make the file a bundle, by writing everything but the rows. It may be sealed again."""
        moments, counts = self.moments(), self.label_counts()
        version = 2 if self.sizes or self.positions is not None else 1
        table = table | {f"{schema.SIZE}/{name}": sizes.astype("<i8") for name, sizes in self.sizes.items()}
        with self.path.open("r+b", buffering=0) as file:
            self._clear_around_rows(file.fileno())
            target = _WriteThrough(file.fileno())
            with _creating(target) as h5:
                offsets = self._allocate(h5)
                assert offsets == self.offsets
                lengths_path = schema.LENGTHS if version == 1 else schema.OWN_LENGTHS
                _write_returnn(h5, self.streams, self.inputs, tags, self.lengths, lengths_path)
                h5.require_group(schema.ROOT).attrs[schema.VERSION] = version
                if self.positions is not None:
                    h5[schema.POSITIONS] = self.positions.astype("<i8")
                described = {name: stream.described() for name, stream in self.streams.items()}
                _write_json(h5, schema.HEADER, {**header.document(), "inputs": self.inputs, "streams": described})
                _write_json(h5, schema.LEDGER, ledger.document())
                if record:
                    h5[schema.RECORD] = np.frombuffer(record, np.uint8)
                for name, stream in self.streams.items():
                    group = h5.require_group(f"{schema.STREAMS}/{name}")
                    _write_moments(group, "moments", moments.get(name))
                    _write_moments(group, "train_moments", (train_moments or {}).get(name))
                    if stream.sparse:
                        group["label_counts"] = counts[name]
                    if stream.model:
                        group["model"] = np.frombuffer(stream.model, np.uint8)
                _write_table(h5.create_group(schema.UTTERANCES), table)
                _write_json(h5, schema.CHECKSUMS, checksums(h5))
            os.ftruncate(file.fileno(), target.size)

    def _clear_around_rows(self, descriptor: int) -> None:
        """Remove what an earlier attempt at sealing left."""
        position = 0
        for name in sorted(self.streams, key=self.offsets.__getitem__):
            if size := self._count_stored(name) * self.streams[name].as_stored.row_bytes:
                write_at(descriptor, bytes(self.offsets[name] - position), position)
                position = self.offsets[name] + size
        os.ftruncate(descriptor, position)

    def label_counts(self) -> dict[str, Array]:
        """How often each id of each sparse stream occurs, once all rows are written."""
        sparse = {name: stream for name, stream in self.streams.items() if stream.sparse}
        return {name: count_labels(self._blocks(name), stream.dim) for name, stream in sparse.items()}


class Pointers(Draft):
    """A part whose rows stay in the bundle that has them. They are only measured: write them ``in_place``."""

    def __init__(self, *layout: Any, positions: Array, blocks: Callable[[str], Iterator[Array]]) -> None:
        super().__init__(*layout)
        self.positions, self._blocks_elsewhere = positions, blocks

    def _count_stored(self, name: str) -> int:
        return 0

    def _blocks(self, name: str) -> Iterator[Array]:
        return self._blocks_elsewhere(name)


class _Discard(FileSlice):
    """An empty file that stays empty, to learn where HDF5 puts things."""

    def __init__(self, descriptor: int = -1) -> None:
        super().__init__(descriptor, 0)
        self.error: OSError | None = None

    def write(self, data: Bytes) -> int:
        count = memoryview(data).nbytes
        self.position += count
        self.size = max(self.size, self.position)
        return count

    def truncate(self, size: int | None = None) -> int:
        self.size = size or 0
        return self.size


class _WriteThrough(_Discard):
    """A file that looks empty to HDF5. HDF5 can crash on a failed write, so errors are kept from it."""

    def write(self, data: Bytes) -> int:
        try:
            write_at(self.descriptor, data, self.position)
        except OSError as error:
            self.error = self.error or error
        return super().write(data)


@contextmanager
def _creating(target: _Discard) -> Iterator[Any]:
    try:
        with h5py.File(target, "w", alignment_threshold=1, alignment_interval=64) as h5:
            yield h5
    finally:
        if target.error:
            raise target.error


def _write_returnn(
    h5: Any, streams: Mapping[str, StreamInfo], inputs: str | None, tags: Array, lengths: Mapping[str, Array], path: str
) -> None:
    table = np.stack([lengths[name] for name in schema.length_columns(list(streams), inputs)], axis=1)
    h5[path] = table.astype(np.int32 if table.max() < 2**31 else np.int64)
    _write_strings(h5, schema.TAGS, tags.astype(f"S{max(1, np.strings.str_len(tags).max())}"))
    for group in (schema.TARGETS, schema.TARGET_SIZES, schema.TARGET_LABELS):
        h5.require_group(group)
    for name, stream in streams.items():
        labels = fixed_width(stream.labels or () if stream.sparse else map(str, range(stream.dim)))
        if name != inputs:
            h5[schema.TARGET_SIZES].attrs[name] = [stream.dim, 1 + len(stream.shape)]
            _write_strings(h5, f"{schema.TARGET_LABELS}/{name}", labels)
        elif stream.sparse or len(streams) == 1:  # the oldest readers want this list where there is no target
            _write_strings(h5, schema.INPUT_LABELS, labels if stream.sparse else labels[:0])
    h5.attrs[schema.INPUT_DIM] = streams[inputs].dim if inputs else 0
    h5.attrs["numSeqs"] = len(tags)
    h5.attrs["numTimesteps"] = int(table[:, 0].sum())


def _write_strings(h5: Any, path: str, values: Array) -> None:
    h5[path] = values.view(h5py.string_dtype("utf-8", values.itemsize))


def _write_json(h5: Any, path: str, document: object) -> None:
    h5[path] = np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)


def _write_moments(group: Any, name: str, moments: Moments | None) -> None:
    if moments is not None:
        group[name] = np.stack(moments[1:])
        group[name].attrs["frames"] = moments.frames


def _write_table(group: Any, table: Table) -> None:
    for name, column in sorted(table.items()):
        if isinstance(column, Texts):
            group[f"{name}/utf8"], group[f"{name}/ends"] = column.data, column.ends
        else:
            group[name] = column
