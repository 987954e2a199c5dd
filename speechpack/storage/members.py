"""The location of a stretch of bytes inside a file on disk, such as a member of a zip or a tar."""

import io
import os
import struct
from typing import IO, NamedTuple, cast

from msgspec import Struct

from speechpack.core.errors import Fault
from speechpack.storage import system
from speechpack.storage.files import Damaged, FileSlice, Version, open_regular, version_of
from speechpack.storage.locations import Content, InMemory, OnDisk

ENCRYPTED = -1
_METHODS = (0, 8, 12, 14)  # stored, deflate, bzip2 and LZMA
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_START_BYTES = 4096
_CHUNK_BYTES = 1 << 20
_MAX_INFLATED_BYTES = 1 << 29


class Zipped(NamedTuple):
    """How a member of a zip is stored."""

    method: int
    """zipfile's number for its compression, or ``ENCRYPTED``."""
    stored_size: int


class Member(Struct, frozen=True, gc=False):
    path: str
    container: str
    offset: int
    """Where its bytes start, or in a zip its header."""
    size: int
    crc: int | None = None
    zipped: Zipped | None = None

    is_sequential = False

    @property
    def order(self) -> tuple[str, int, int]:
        return self.container, self.offset, 0

    @property
    def is_compressed(self) -> bool:
        return bool(self.zipped and self.zipped.method)

    @property
    def stored_size(self) -> int:
        return self.zipped.stored_size if self.zipped else self.size

    def version(self) -> Version:
        return version_of(os.stat(self.container))

    def start(self, descriptor: int) -> int:
        """Where its stored bytes start in the open container."""
        if self.zipped is None:
            return self.offset
        head = system.pread(descriptor, _LOCAL_HEADER.size, self.offset) if 0 <= self.offset < 1 << 62 else b""
        if len(head) < _LOCAL_HEADER.size or not head.startswith(b"PK\3\4"):
            raise Damaged("its header in the zip is damaged")
        _, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(head)
        return int(self.offset + _LOCAL_HEADER.size + name_bytes + extra_bytes)

    def open(self) -> IO[bytes]:
        """Its bytes, decompressed. Reading raises ``Damaged`` if they are cut short or fail a zip's check."""
        return cast(IO[bytes], io.BufferedReader(_MemberFile(self)))

    def content(self) -> Content:
        stored = OnDisk(self.container)
        try:
            self._narrow(stored)
        except BaseException:
            stored.close()
            raise
        if not self.is_compressed:
            return stored
        stored.close()
        with self.open() as file:
            return InMemory(file.read(_START_BYTES), self.size, self._inflate, self.crc)

    def _narrow(self, file: OnDisk) -> None:
        if self.zipped and self.zipped.method not in _METHODS:
            what = "is encrypted" if self.zipped.method == ENCRYPTED else "has a compression that Python cannot read"
            raise Fault("unsupported_source", f"the zip's member {what}; unpack the archive")
        start = self.start(file.descriptor)
        if start + self.stored_size > file.size:
            raise Fault("truncated", "its container ends inside it; the file was cut short, so fetch it again")
        if not self.is_compressed and self.stored_size != self.size:
            raise Damaged("its sizes in the zip disagree")
        file.offset, file.size, file.crc = start, self.stored_size, self.crc

    def _inflate(self) -> bytes:
        if self.size > _MAX_INFLATED_BYTES:
            raise Fault("corrupt", "the archive's member is over 512 MB; unpack the archive")
        with self.open() as file:
            data = b"".join(iter(lambda: file.read(_CHUNK_BYTES), b""))
        if len(data) != self.size:
            raise Damaged("it is shorter than its archive says")
        return data


def whole_file(path: str) -> Member:
    return Member(path, path, 0, os.path.getsize(path))


class _MemberFile(io.RawIOBase):
    _descriptor = -1

    def __init__(self, member: Member) -> None:
        self._descriptor, status = open_regular(member.container)
        start, stored_size = member.start(self._descriptor), member.stored_size
        self._is_cut = start + stored_size > status.st_size
        self._file = cast(IO[bytes], FileSlice(self._descriptor, min(stored_size, status.st_size - start), start))
        if member.zipped:
            self._file = _unzipped(self._file, member, member.zipped)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._file.read(len(buffer))
        except Exception as error:  # each decompressor has errors of its own
            raise Damaged("it is damaged inside its archive") from error
        if not data and self._is_cut:
            raise Damaged("its archive ends inside it")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed and self._descriptor >= 0:
            os.close(self._descriptor)
        super().close()


def _unzipped(stored: IO[bytes], member: Member, zipped: Zipped) -> IO[bytes]:
    import zipfile

    info = zipfile.ZipInfo()
    info.compress_type, info.compress_size = zipped
    info.file_size, info.CRC = member.size, member.crc or 0
    try:
        return cast(IO[bytes], zipfile.ZipExtFile(stored, "r", info))
    except (NotImplementedError, RuntimeError) as error:
        raise Damaged("it is encrypted, or compressed in a way that Python cannot read") from error
