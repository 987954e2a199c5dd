"""The bytes of one recording, wherever it lies. An error in reading them is a fault of that recording."""

import errno
import io
from typing import IO

import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.core.errors import Fault
from speechpack.storage.files import Damaged
from speechpack.storage.locations import Location

_CACHE_BYTES = 1 << 23
_HEAD_BYTES = 4096
_ONE_READ_BYTES = 1 << 14  # copying so many costs less than a second call


class AudioBytes:
    """Random access to the bytes at a location. A small file is read once."""

    _digest: bytes | None = None

    def __init__(self, location: Location) -> None:
        try:
            self._content = location.content()
        except OSError as error:
            raise _unreadable(error) from None
        self.size = self._content.size
        try:
            self.head = self._fetch(0, self.size if self.size <= _ONE_READ_BYTES else _HEAD_BYTES)
            """The first few thousand bytes, or all of them."""
        except Fault:
            self.close()
            raise

    def close(self) -> None:
        self._content.close()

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

    def whole_if_small(self) -> bytes:
        """All bytes, or of a large file on disk the first few thousand."""
        if len(self.head) < self.size and (self.size <= _CACHE_BYTES or self._content.is_in_memory):
            self.head = self._fetch(0, self.size)
        return self.head

    def new_descriptor(self) -> int | None:
        """For a decoding library, which closes it, if the bytes are a whole file on disk."""
        return self._content.new_descriptor()

    def file(self) -> IO[bytes]:
        """A file object for a decoding library, without a file name that could suggest the wrong format."""
        if self._content.is_in_memory:
            self.whole_if_small()
        return io.BytesIO(self.head) if len(self.head) == self.size else self._content.file()

    def digest(self) -> bytes:
        """A 128-bit hash of all bytes, which are also checked if their container has a checksum."""
        if self._digest is None:
            is_held, expected = len(self.whole_if_small()) == self.size, self._content.crc
            self._digest = xxhash.xxh3_128_digest(self.head) if is_held and expected is None else self._checked_digest()
        return self._digest

    def _checked_digest(self) -> bytes:
        hasher, crc, expected = xxhash.xxh3_128(), 0, self._content.crc
        for offset in range(0, self.size, _CACHE_BYTES):
            hasher.update(piece := self.view(offset, _CACHE_BYTES))
            crc = 0 if expected is None else crc32(piece, crc)
        if crc != (expected or 0):
            raise Fault("corrupt", "it does not match its container's checksum; fetch the file again")
        return hasher.digest()

    def _fetch(self, offset: int, count: int) -> bytes:
        try:
            return self._content.read(offset, count) if count > 0 else b""
        except OSError as error:
            raise _unreadable(error) from error


def _unreadable(error: OSError) -> Fault:
    """The wording is fixed, so that the ledger is the same on any machine."""
    if isinstance(error, Damaged):
        return Fault("corrupt", f"{error}; fetch the file again")
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return Fault("missing_audio", "the audio file does not exist; add it, or remove the line")
    return Fault("unreadable", "the audio is not a regular file or cannot be read; check its permissions")
