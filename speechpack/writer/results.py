"""What a ``Writer`` has been given: in a log that outlives a killed run, or in its earlier output."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.rows import read_blocks
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.verifying import checked_blocks
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError
from speechpack.storage import system
from speechpack.storage.files import FileSlice, write_at

DIGEST_COLUMN = "cache_digest"
SKIPPED = "left_out_by_writer"
_FRONT = struct.Struct("<III")  # the size of a record's description, and the CRC-32 of that and of its rows


class Result(msgspec.Struct, array_like=True, gc=False):
    """One utterance's rows, or why it has none."""

    id: str
    digest: bytes
    """Of all that it was made from, if there is a cache."""
    lengths: list[int] = []
    """For each declared stream."""
    why_skipped: str | None = None
    place: int = 0
    """The offset of its rows in the log, or its position in the earlier output."""
    is_earlier: bool = False


class Log:
    """Records that each go to the system at once, so a killed run loses at most the last."""

    def __init__(self, path: Path, streams: Mapping[str, StreamInfo]) -> None:
        self._streams, self._end = streams, 0
        self._descriptor = system.open_for_update(path)

    def close(self) -> None:
        os.close(self._descriptor)

    def _sizes(self, lengths: Iterable[int]) -> list[int]:
        return [rows * stream.row_bytes for rows, stream in zip(lengths, self._streams.values(), strict=False)]

    def recover(self) -> Iterator[Result]:
        """Read the whole records. What follows the first that is not is removed."""
        size = os.fstat(self._descriptor).st_size
        file = FileSlice(self._descriptor, size)
        while len(front := file.read(_FRONT.size)) == _FRONT.size:
            described, description_crc, rows_crc = _FRONT.unpack(front)
            if not 0 < described <= size - self._end or crc32(description := file.read(described)) != description_crc:
                break
            result = msgspec.msgpack.decode(description, type=Result)
            result.place = file.tell()
            if crc32(file.read(sum(self._sizes(result.lengths)))) != rows_crc:
                break
            self._end = file.tell()
            yield result
        os.ftruncate(self._descriptor, self._end)

    def add(self, result: Result, rows: Iterable[Array]) -> None:
        """If this fails, the next record takes its place."""
        description, data = msgspec.msgpack.encode(result), b"".join(block.data for block in rows)
        front = _FRONT.pack(len(description), crc32(description), crc32(data)) + description
        write_at(self._descriptor, front + data, self._end)
        result.place = self._end + len(front)
        self._end = result.place + len(data)

    def blocks(self, name: str, result: Result) -> Iterator[Array]:
        number = list(self._streams).index(name)
        offset = result.place + sum(self._sizes(result.lengths)[:number])
        return read_blocks(self._descriptor, self._streams[name], offset, result.lengths[number])


def earlier_results(
    output: BundleReader, names: list[str], is_wanted: Callable[[str, bytes], bool]
) -> Iterator[Result]:
    """Those of a cached run's bundle that are wanted, by their id and digest, and are undamaged."""
    assert output.header and output.header.cache
    digests = output.numbers(DIGEST_COLUMN)
    for index, (id, digest) in enumerate(zip(output.ids, map(bytes, () if digests is None else digests), strict=False)):
        if is_wanted(id, digest):
            with suppress(BundleError):
                lengths = [sum(map(len, checked_blocks(output, name, index))) for name in names]
                yield Result(id, digest, lengths, place=index, is_earlier=True)
    reasons = {entry.id: entry.detail for entry in output.ledger().skipped if entry.reason == SKIPPED}
    for id, digest in output.header.cache["skipped"].items():
        if id in reasons and is_wanted(id, bytes.fromhex(digest)):
            yield Result(id, bytes.fromhex(digest), why_skipped=reasons[id])
