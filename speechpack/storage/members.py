"""Files inside other files. A member of ``a.zip`` has a path as if that were a folder: ``a.zip/wavs/7.wav``."""

import io
import os
import struct
from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import IO, NamedTuple, cast

from speechpack.storage import system
from speechpack.storage.files import FileSlice, PathLike, open_regular
from speechpack.storage.paths import normal

ENCRYPTED = -1
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class DamagedMember(OSError):
    """A member cannot be read. The message says why, in words that are the same on any machine."""


class Zipped(NamedTuple):
    """How a member of a zip is stored."""

    method: int
    """zipfile's number for its compression, or ``ENCRYPTED``."""
    stored_size: int


class Member(NamedTuple):
    """A stretch of bytes in a file on disk."""

    path: str
    """Its own absolute name."""
    container: str
    """The file on disk."""
    offset: int
    """Where its bytes start, or in a zip its header."""
    size: int
    crc: int | None = None
    zipped: Zipped | None = None
    pcm: tuple[int, str] | None = None
    """The rate and type of the samples, if it holds those of one channel with no header."""

    @property
    def order(self) -> tuple[str, int, int]:
        """Sorts members in the order in which they are best read."""
        return self.container, self.offset, 0

    @property
    def is_compressed(self) -> bool:
        return bool(self.zipped and self.zipped.method)

    def start(self, descriptor: int) -> int:
        """Where its stored bytes start in the open container."""
        if self.zipped is None:
            return self.offset
        head = system.pread(descriptor, _LOCAL_HEADER.size, self.offset) if 0 <= self.offset < 1 << 62 else b""
        if len(head) < _LOCAL_HEADER.size or not head.startswith(b"PK\3\4"):
            raise DamagedMember("its header in the zip is damaged")
        _, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(head)
        return int(self.offset + _LOCAL_HEADER.size + name_bytes + extra_bytes)

    def open(self) -> IO[bytes]:
        """Its bytes, decompressed. Reading raises ``DamagedMember`` if they are cut short or fail a zip's check."""
        return cast(IO[bytes], io.BufferedReader(_MemberFile(self)))


class _MemberFile(io.RawIOBase):
    _descriptor = -1

    def __init__(self, member: Member) -> None:
        self._member, (self._descriptor, status) = member, open_regular(member.container)
        start, zipped = member.start(self._descriptor), member.zipped
        stored_size = zipped.stored_size if zipped else member.size
        self._is_cut = start + stored_size > status.st_size
        self._file = cast(IO[bytes], FileSlice(self._descriptor, min(stored_size, status.st_size - start), start))
        if zipped:
            self._file = _unzipped(self._file, member, zipped)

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
            raise DamagedMember("it is damaged inside its archive") from error
        if not data and self._is_cut:
            raise DamagedMember("its archive ends inside it")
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
        raise DamagedMember("it is encrypted, or compressed in a way that Python cannot read") from error


def whole_file(path: str) -> Member:
    return Member(path, path, 0, os.path.getsize(path))


MEMBERS: ContextVar[Mapping[str, Member]] = ContextVar("members", default=MappingProxyType({}))
"""By their paths, the members of the archives that the current run has entered."""


def member_at(path: PathLike) -> Member | None:
    members = MEMBERS.get()
    return members.get(normal(path)) if members else None


def is_file(path: PathLike) -> bool:
    """Whether a file is on disk, or in an archive that was entered."""
    return member_at(path) is not None or os.path.isfile(path)


def open_file(path: PathLike) -> IO[bytes]:
    member = member_at(path)
    return member.open() if member else open(open_regular(path)[0], "rb")
