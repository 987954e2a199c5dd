"""Decompresses an archive into one plain file in a work folder. No member ever becomes a file, so none can escape."""

import bz2
import gzip
import lzma
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import xxhash

from speechpack.core.errors import SpeechpackError
from speechpack.core.progress import Advance
from speechpack.core.sizes import format_bytes
from speechpack.storage.files import write_at
from speechpack.storage.indexing import TarBytes
from speechpack.storage.members import Member

DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\0": lzma.LZMAFile,
}
DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_CHUNK_BYTES = 1 << 20
_SPARE_BYTES = 1 << 24
_BOMB_RATIO = 100


def decompressor_for(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((opener for signature, opener in DECOMPRESSORS.items() if head.startswith(signature)), None)


class Unpacking(TarBytes):
    """A file that grows as it is read. So a header that claims more than the disk holds is refused at once."""

    def __init__(self, source: Member, stored: IO[bytes], target: IO[bytes], advance: Advance) -> None:
        super().__init__(target.fileno(), 0)
        opener = decompressor_for(stored.read(8))
        stored.seek(0)
        self._source, self._stored, self._advance = source, stored, advance
        self._stream: Any = opener(stored) if opener else stored
        self._folder = Path(target.name).parent
        self._room = shutil.disk_usage(self._folder).free - _SPARE_BYTES
        self._consumed = 0
        self._has_ended = False
        self.is_corrupt = False
        """Whether it failed a check, so that any of its bytes may be wrong. One that is only cut short has not."""
        self._require(source.size)
        self.reach(1)

    def _require(self, size: float) -> None:
        if size > self._room:
            raise SpeechpackError(
                f"{self._source.path} needs at least {format_bytes(int(size))} to be unpacked, and the disk of "
                f"{self._folder} has {format_bytes(max(self._room, 0))} free; make room, or put the output elsewhere"
            )

    def reach(self, position: int) -> None:
        if not self._has_ended:
            self._require(position)
        while self.size <= position and not self._has_ended:
            self._grow()

    def finish(self) -> None:
        """Read to the end, where the checksum is."""
        while not self._has_ended:
            self._grow()

    def _grow(self) -> None:
        chunk = bytearray()
        try:
            while len(chunk) < _CHUNK_BYTES and not self._has_ended:
                piece = self._stream.read1(_CHUNK_BYTES)
                chunk += piece
                self._has_ended = not piece
            consumed = self._stored.tell()
        except DECOMPRESSION_ERRORS as error:
            self._has_ended = self.is_unchecked = True
            self.is_corrupt, consumed = not isinstance(error, EOFError), self._source.size
        self._require(self.size + len(chunk) + self._source.size - consumed)
        # The ratio so far is trusted once a good part is read, or if no real audio could have it.
        if 10 * consumed > self._source.size + 10 * _CHUNK_BYTES or self.size > _BOMB_RATIO * max(
            consumed, _CHUNK_BYTES
        ):
            self._require(0.8 * self.size / consumed * self._source.size)
        write_at(self.descriptor, chunk, self.size)
        self.size += len(chunk)
        self._advance(consumed - self._consumed)
        self._consumed = consumed


def unpacked_name(source: Member) -> str:
    """The same for as long as the archive is unchanged, so that a run that was stopped finds its work again."""
    changed = os.stat(source.container).st_mtime_ns
    return xxhash.xxh3_64_hexdigest(repr((source.path, source.size, changed)).encode(errors="backslashreplace"))
