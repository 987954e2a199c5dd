"""A file of typed records, in which a stopped run finds what it had done.

Each record is a mark, a size, a CRC-32 and a ``Struct`` in MessagePack. A reader passes over whatever is not a whole
record and goes on at the next mark, so a log needs no syncing and no repair, whatever happened to it. The mark is a
digest of the type's name and fields, so that the records of another type or release are passed over too.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Generic, Self, TypeVar

import msgspec
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.storage import system
from speechpack.storage.files import PathLike

R = TypeVar("R", bound=msgspec.Struct)

_FRONT = struct.Struct("<8sII")
_SEARCH_BYTES = 1 << 16


class Log(Generic[R]):
    """Several processes can add to one file. A file that is missing is an empty log."""

    def __init__(self, path: PathLike, record_type: type[R], *, hold_s: float = 0.0) -> None:
        """Records that come within ``hold_s`` of the last write wait for the next, or for the end of a ``with``."""
        self._path, self._type, self._hold_s = path, record_type, hold_s
        self._mark = xxhash.xxh3_64_digest(" ".join([record_type.__name__, *record_type.__struct_fields__]).encode())
        self._held, self._written_at = bytearray(), time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._write_held()

    def add(self, record: R) -> None:
        data = msgspec.msgpack.encode(record)
        self._held += _FRONT.pack(self._mark, len(data), crc32(data)) + data
        if time.monotonic() - self._written_at >= self._hold_s:
            self._write_held()

    def _write_held(self) -> None:
        held, self._held, self._written_at = self._held, bytearray(), time.monotonic()
        if held:
            descriptor = system.open_for_appending(self._path)
            try:
                while held:  # a full disk takes a part of the first write, and refuses the second
                    del held[: os.write(descriptor, held)]
            finally:
                os.close(descriptor)

    def __iter__(self) -> Iterator[R]:
        return (record for _, record in self.with_offsets())

    def with_offsets(self) -> Iterator[tuple[int, R]]:
        """The whole records, oldest first, each after the offset at which ``read`` finds it again."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            while (offset := file.tell()) < size:
                if (record := self._read_next(file, size - offset)) is None:
                    self._seek_mark(file, offset + 1, size)
                else:
                    yield offset, record

    def read(self, offset: int) -> R | None:
        """The record at an offset, if it is still whole."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            file.seek(offset)
            return self._read_next(file, os.fstat(file.fileno()).st_size - offset)
        return None

    def _read_next(self, file: IO[bytes], most_bytes: int) -> R | None:
        try:
            mark, size, crc = _FRONT.unpack(file.read(_FRONT.size))
            if mark == self._mark and _FRONT.size + size <= most_bytes and crc32(data := file.read(size)) == crc:
                return msgspec.msgpack.decode(data, type=self._type)
        except (struct.error, msgspec.DecodeError):
            pass
        return None

    def _seek_mark(self, file: IO[bytes], start: int, size: int) -> None:
        """Go to the first mark from ``start`` on, or else to the end."""
        for offset in range(start, size, _SEARCH_BYTES):
            file.seek(offset)
            if (found := file.read(_SEARCH_BYTES + len(self._mark)).find(self._mark)) >= 0:
                file.seek(offset + found)
                return
        file.seek(size)
