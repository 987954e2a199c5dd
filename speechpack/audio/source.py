"""The bytes of one recording: a file, a member of an archive, or a cell of a table."""

import errno
import io
import os
from typing import IO, TypeAlias, cast

import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.core.errors import Fault
from speechpack.storage import system
from speechpack.storage.cells import Cell
from speechpack.storage.files import FileSlice, open_regular
from speechpack.storage.members import ENCRYPTED, DamagedMember, Member

_CACHE_BYTES = 1 << 23
_HEAD_BYTES = 4096
_MAX_INFLATED_BYTES = 1 << 29
_ZIP_METHODS = (0, 8, 12, 14)  # stored, deflate, bzip2 and LZMA

Location: TypeAlias = str | Member | Cell
"""The path of a file, or something inside one that has a ``path``, a ``container`` and an ``order``."""


def path_of(location: Location) -> str:
    return location if isinstance(location, str) else location.path


def container_of(location: Location) -> str:
    """The file on disk that holds the audio."""
    return location if isinstance(location, str) else location.container


def order_of(location: Location) -> tuple[str, int, int]:
    """Sorts locations in the order in which they are best read."""
    return (location, 0, 0) if isinstance(location, str) else location.order


def unreadable(error: OSError) -> Fault:
    """Turn a system error into a fault with fixed wording, so that the ledger is the same on any machine."""
    if isinstance(error, DamagedMember):
        return Fault("corrupt", f"{error}; fetch the file again")
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return Fault("missing_audio", "the audio file does not exist; add it, or remove the line")
    return Fault("unreadable", "the audio is not a regular file or cannot be read; check its permissions")


class AudioBytes:
    """Random access to the bytes at a location."""

    _descriptor = -1
    _offset = 0
    _crc: int | None = None
    _digest: bytes | None = None
    _compressed: Member | None = None

    def __init__(self, location: Location) -> None:
        self.head = b""
        """The first few thousand bytes, or all of them."""
        try:
            if isinstance(location, Cell):
                self.head = location.read()
                self.size = len(self.head)
                return
            self._descriptor, status = open_regular(container_of(location))
            self.size = status.st_size
            if isinstance(location, Member):
                self._enter(location)
            self.head = self.head or self._fetch(0, min(self.size, _HEAD_BYTES))
        except (OSError, Fault) as error:
            self.close()
            raise unreadable(error) if isinstance(error, OSError) else error from None

    def _enter(self, member: Member) -> None:
        if member.zipped and member.zipped.method not in _ZIP_METHODS:
            what = "is encrypted" if member.zipped.method == ENCRYPTED else "has a compression that Python cannot read"
            raise Fault("unsupported_source", f"the zip's member {what}; unpack the archive")
        self._offset = member.start(self._descriptor)
        if self._offset + (member.zipped.stored_size if member.zipped else member.size) > self.size:
            raise Fault("truncated", "its container ends inside it; the file was cut short, so fetch it again")
        self.size, self._crc = member.size, member.crc
        if member.is_compressed:
            self._compressed = member
            with member.open() as file:
                self.head = file.read(_HEAD_BYTES)
        elif member.zipped and member.zipped.stored_size != member.size:
            raise DamagedMember("its sizes in the zip disagree")

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def _fetch(self, offset: int, count: int) -> bytes:
        try:
            if self._compressed:
                return self._inflate(self._compressed)[offset : offset + max(count, 0)]
            return system.pread(self._descriptor, count, self._offset + offset) if count > 0 else b""
        except OSError as error:
            raise unreadable(error) from error

    def _inflate(self, member: Member) -> bytes:
        if len(self.head) < self.size:
            if self.size > _MAX_INFLATED_BYTES:
                raise Fault("corrupt", "the archive's member is over 512 MB; unpack the archive")
            with member.open() as file:
                self.head = b"".join(iter(lambda: file.read(_CACHE_BYTES // 8), b""))
            if len(self.head) != self.size:
                raise DamagedMember("it is shorter than its archive says")
        return self.head

    def view(self, offset: int, count: int) -> memoryview:
        """Up to ``count`` bytes, without a copy where they are in memory."""
        count = min(count, self.size - offset)
        if 0 <= offset <= offset + count <= len(self.head):
            return memoryview(self.head)[offset : offset + count]
        return memoryview(self._fetch(offset, count))

    def read(self, offset: int, count: int) -> bytes:
        if 0 <= offset <= offset + count <= len(self.head):
            return self.head[offset : offset + count]
        return bytes(self.view(offset, count))

    def count(self, marker: bytes) -> int:
        """Count the occurrences of ``marker`` in a small file. A large file is not searched."""
        self._load()
        return self.head.count(marker)

    def _load(self) -> None:
        if len(self.head) < self.size and (self.size <= _CACHE_BYTES or self._compressed):
            self.head = self._fetch(0, self.size)

    def file(self) -> IO[bytes]:
        """A file object for a decoding library, without a file name that could suggest the wrong format."""
        if self._compressed:
            self._load()
        if len(self.head) == self.size:
            return io.BytesIO(self.head)
        return cast(IO[bytes], FileSlice(self._descriptor, self.size, self._offset))

    def digest(self) -> bytes:
        """A 128-bit hash of all bytes, which are also checked if their container has a checksum.

        A small file stays in memory for decoding.
        """
        if self._digest is None:
            self._load()
            hasher, crc = xxhash.xxh3_128(), 0
            for offset in range(0, self.size, _CACHE_BYTES):
                hasher.update(piece := self.view(offset, _CACHE_BYTES))
                crc = 0 if self._crc is None else crc32(piece, crc)
            if crc != (self._crc or 0):
                raise Fault("corrupt", "it does not match its container's checksum; fetch the file again")
            self._digest = hasher.digest()
        return self._digest
