"""Rows that wait on disk. A draft can be laid out only once all lengths are known, and often the rows come first."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.copy import Rows
from speechpack.bundle.draft import read_blocks
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.core.limits import MAX_CLASSES
from speechpack.storage import system
from speechpack.storage.files import JoinedWrites


class Spooled(Struct, array_like=True, gc=False):
    """Where one stream of one utterance is in a spool."""

    offset: int
    length: int
    crc: int = 0


class Spool:
    """A file of bare rows. Whoever adds some keeps their place: in memory, or in a log, to find them after a stop."""

    def __init__(self, folder: Path, streams: Mapping[str, StreamInfo], name: str | None = None) -> None:
        """A spool with a ``name`` continues that of an earlier run. Any other is new."""
        self.path, self.streams = folder / f"{name or os.urandom(8).hex()}.spool", streams

    def __enter__(self) -> Self:
        self._descriptor = system.open_for_update(self.path)
        self._writes, self._size = JoinedWrites(self._descriptor), os.fstat(self._descriptor).st_size
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.flush()
        finally:
            os.close(self._descriptor)

    def flush(self) -> None:
        """Write the small blocks that were held back."""
        self._writes.flush()

    def add(self, rows: Mapping[str, Array]) -> dict[str, Spooled]:
        """Append an utterance's streams."""
        return self.add_blocks({name: len(own) for name, own in rows.items()}, rows.items())

    def add_blocks(self, lengths: Mapping[str, int], blocks: Iterable[tuple[str, Array]]) -> dict[str, Spooled]:
        """The same from stored blocks, whose streams may be mixed. If it fails, the next utterance takes the room."""
        places, end = {}, self._size
        for name, length in lengths.items():
            places[name] = Spooled(end, 0)
            end += length * self.streams[name].as_stored.row_bytes
        for name, block in blocks:
            place, data = places[name], np.ascontiguousarray(block).data
            self._writes.write(data, place.offset + place.length * self.streams[name].as_stored.row_bytes)
            place.length, place.crc = place.length + len(block), crc32(data, place.crc)
        assert all(place.length <= lengths[name] for name, place in places.items()), "more rows than were counted"
        self._size = end
        return places

    def blocks(self, name: str, place: Spooled) -> Iterator[Array]:
        self.flush()
        return read_blocks(self._descriptor, self.streams[name], place.offset, place.length)

    def holds(self, name: str, place: Spooled) -> bool:
        """Whether rows that an earlier run added are still whole."""
        length = crc = 0
        for block in self.blocks(name, place):
            length, crc = length + len(block), crc32(block.data, crc)
        return (length, crc) == (place.length, place.crc)


def as_rows(stream: StreamInfo, lengths: Iterable[int], blocks: Callable[[int], Iterable[Array]]) -> Rows:
    """A stream whose rows have all arrived. Ids whose number of classes was left open take it from the highest."""
    counts = np.fromiter(lengths, np.int64)

    def count_classes() -> int:
        return 1 + max(int(block.max()) for index in range(len(counts)) for block in blocks(index))

    if stream.has_codebooks:
        stream = replace(stream, levels=stream.levels or count_classes())
    elif stream.sparse:
        stream = stream.with_classes(stream.dim or count_classes())
    return Rows(stream, counts, blocks)


def conform(name: str, stream: StreamInfo, values: object) -> Array:
    """The rows as they will be stored, or a fault if they cannot be."""
    what = f"stream {name!r}"
    try:
        rows = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Fault("bad_shape", f"{what} needs an array of numbers ({error})") from error
    if rows.ndim == 1 and stream.shape == (1,):
        rows = rows[:, None]
    if rows.ndim < 1 or rows.shape[1:] != stream.shape or rows.dtype.kind not in "fiub":
        wanted = ", ".join(["rows", *map(str, stream.shape)])
        raise Fault(
            "bad_shape",
            f"{what} holds numbers of shape ({wanted}), not {rows.dtype} {rows.shape}; time comes first",
        )
    if not rows.size:
        raise Fault("empty", f"{what} has no rows")
    with np.errstate(all="ignore"):
        stored = np.ascontiguousarray(rows, stream.dtype)
    if not np.isfinite(rows).all() or not np.isfinite(stored).all():
        raise Fault("not_finite", f"{what} has values that are NaN, infinite or too large for {stream.dtype}")
    if stream.dtype.kind != "f" and not np.array_equal(stored, rows):
        raise Fault("out_of_range", f"{what} has values that {stream.dtype} cannot hold")
    limit = (stream.levels if stream.has_codebooks else stream.dim) or MAX_CLASSES
    if (stream.sparse or stream.has_codebooks) and not 0 <= stored.min() <= stored.max() < limit:
        raise Fault(
            "out_of_range",
            f"{what} has ids from {stored.min()} to {stored.max()}, not within 0..{limit - 1}",
        )
    return stored
