"""The bytes of one recording: a file, or a member of an archive."""

import errno
import io
import os
import zlib
from typing import IO, NamedTuple, TypeAlias, cast

import xxhash

from speechpack.core.errors import Fault
from speechpack.storage.files import FileSlice, open_regular

_CACHE_BYTES = 1 << 23
_HEAD_BYTES = 4096
_MAX_INFLATED_BYTES = 1 << 29


class Member(NamedTuple):
    """Audio inside a zip or a Kaldi archive."""

    path: str
    name: str
    offset: int
    size: int
    deflated: bool = False


Location: TypeAlias = str | Member


def path_of(location: Location) -> str:
    return location if isinstance(location, str) else location.path


def unreadable(error: OSError) -> Fault:
    """Turn a system error into a fault with fixed wording, so that the ledger is the same on any machine."""
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return Fault("missing_audio", "the audio file does not exist; add it, or remove the line")
    return Fault("unreadable", "the audio is not a regular file or cannot be read; check its permissions")


class AudioBytes:
    """Random access to the bytes of a file or of an archive member."""

    def __init__(self, location: Location) -> None:
        try:
            self._descriptor, status = open_regular(path_of(location))
        except OSError as error:
            raise unreadable(error) from error
        self._offset, self.size = 0, status.st_size
        self._digest: bytes | None = None
        self.head = b""
        """The first few thousand bytes, or all of them."""
        try:
            if isinstance(location, Member):
                self._enter(location)
            self.head = self.head or self._fetch(0, min(self.size, _HEAD_BYTES))
        except Fault:
            self.close()
            raise

    def _enter(self, member: Member) -> None:
        self._offset, self.size = member.offset, max(0, min(member.size, self.size - member.offset))
        if member.deflated:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            try:
                self.head = inflater.decompress(self.read(0, self.size), _MAX_INFLATED_BYTES)
            except zlib.error as error:
                raise Fault("corrupt", "the archive's member is damaged; fetch the archive again") from error
            if not inflater.eof:
                raise Fault("corrupt", "the archive's member is cut short or over 512 MB; unpack the archive")
            self.size = len(self.head)

    def close(self) -> None:
        os.close(self._descriptor)

    def _fetch(self, offset: int, count: int) -> bytes:
        try:
            return os.pread(self._descriptor, count, self._offset + offset) if count > 0 else b""
        except OSError as error:
            raise unreadable(error) from error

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
        if len(self.head) < self.size <= _CACHE_BYTES:
            self.head = self._fetch(0, self.size)

    def file(self) -> IO[bytes]:
        """A file object for a decoding library, without a file name that could suggest the wrong format."""
        if len(self.head) == self.size:
            return io.BytesIO(self.head)
        return cast(IO[bytes], FileSlice(self._descriptor, self.size, self._offset))

    def digest(self) -> bytes:
        """A 128-bit hash of the whole file. A small file stays in memory for decoding."""
        if self._digest is None:
            self._load()
            hasher = xxhash.xxh3_128(self.head)
            for offset in range(len(self.head), self.size, _CACHE_BYTES):
                hasher.update(self.view(offset, _CACHE_BYTES))
            self._digest = hasher.digest()
        return self._digest
