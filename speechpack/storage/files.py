"""One file on disk: its identity, and reads and writes at a position, which threads and processes can share."""

import errno
import hashlib
import io
import os
import re
import stat
import sys
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import xxhash

from speechpack.core.errors import UsageError
from speechpack.storage import system

PathLike: TypeAlias = str | os.PathLike[str]
Bytes: TypeAlias = Any  # anything with the buffer protocol, contiguous
Version: TypeAlias = tuple[int, int, int]
"""Changes when a file is written to or replaced."""

_SCHEME = re.compile(r"(?!ark:|scp:)([A-Za-z][A-Za-z0-9+.-]+):/")  # the two are Kaldi's names for local files
UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK}
"""How a file system says that it does not have a feature."""
_JOINED_BYTES = 1 << 18
_SAVE_EVERY_BYTES = 1 << 22
_DROP_BEHIND_BYTES = 1 << 27
_KEEP_CACHED_BYTES = 1 << 28


class Damaged(OSError):
    """What lies inside another file cannot be read. The message says why, in words that are the same on any machine."""


def is_url(path: PathLike) -> bool:
    scheme = _SCHEME.match(text := os.fspath(path))
    return bool(scheme and text.startswith("/", scheme.end()))


def shown_url(url: str) -> str:
    """Without what may hold credentials.

    >>> shown_url("https://me:p@ss@host/shards?signature=1")
    'https://host/shards'
    """
    return re.sub(r"//[^/]*:.*@", "//", re.sub(r"\?.*", "", url))


def local_path(path: PathLike) -> Path:
    """A path that the user gave. A URL is refused, since it would silently become a local folder named ``s3:``."""
    text = os.fspath(path)
    scheme = _SCHEME.match(text)  # pathlib has made one slash of two, if the caller used it
    if scheme and (text.startswith("/", scheme.end()) or not os.path.lexists(f"{scheme[1]}:")):
        raise UsageError(
            f"{shown_url(text)} is a URL, and here speechpack reads and writes only local files; "
            "download or upload it with another tool, or read a bundle there with `speechpack.open`"
        )
    return Path(text)


def open_regular(path: PathLike) -> tuple[int, os.stat_result]:
    """Open a file for reading, refusing folders, and pipes or devices that could block for ever."""
    descriptor = system.open_for_reading(path)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file", os.fspath(path))
    return descriptor, status


def open_buffered(path: PathLike) -> IO[bytes]:
    return open(open_regular(path)[0], "rb")


def file_id(path: PathLike) -> tuple[int, int]:
    """The same for every name of one file."""
    status = os.stat(path)
    return status.st_dev, status.st_ino


def version_of(status: os.stat_result) -> Version:
    return status.st_ino, status.st_size, status.st_mtime_ns


def digest_of(path: Path) -> bytes:
    """The XXH3-128 of a file's bytes, as bundles keep it of their sources."""
    with path.open("rb") as file:
        return digest_of_open(file)


def digest_of_open(file: IO[bytes]) -> bytes:
    return bytes(hashlib.file_digest(cast(Any, file), cast(Any, xxhash.xxh3_128)).digest())


def _flat(data: Bytes) -> memoryview:
    view = memoryview(data)
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def read_at(descriptor: int, out: Bytes, offset: int) -> int:
    """Fill ``out``, and return the count of bytes, which is lower only at the end of the file."""
    view, done = _flat(out), 0
    while done < len(view) and (count := system.pread_into(descriptor, view[done:], offset + done)):
        done += count
    return done


def write_at(descriptor: int, data: Bytes, offset: int) -> None:
    view, done = _flat(data), 0
    while done < len(view):
        done += system.pwrite(descriptor, view[done:], offset + done)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on disk. Some file systems cannot do that for a folder."""
    try:
        descriptor = system.open_for_syncing(path)
        try:
            system.sync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED | {errno.EACCES, errno.EBADF} or not path.is_dir():
            raise


class FileSlice(io.RawIOBase):
    """A stretch of an open file, as a file object with a position of its own."""

    def __init__(self, descriptor: int, size: int, offset: int = 0) -> None:
        self.descriptor, self.size, self.offset = descriptor, size, offset
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Bytes) -> int:
        wanted = _flat(buffer)[: max(0, self.size - self.position)]
        count = read_at(self.descriptor, wanted, self.offset + self.position)
        self.position += count
        return count


class JoinedWrites:
    """Joins small writes that follow each other, since a system call costs as much as copying many kilobytes."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._start, self._held = descriptor, 0, bytearray()

    def write(self, data: memoryview, offset: int) -> None:
        is_small = data.nbytes < _JOINED_BYTES // 4
        if not (is_small and offset - self._start == len(self._held) < _JOINED_BYTES):
            self._write_held()
            self._start = offset
        if is_small:
            self._held += data
        else:
            self._write(data, offset, offset + data.nbytes)

    def flush(self) -> None:
        self._write_held()

    def _write_held(self) -> None:
        if held := self._held:
            self._held = bytearray()
            self._write(held, self._start, self._start + len(held))

    def _write(self, data: Bytes, start: int, stop: int) -> None:
        write_at(self.descriptor, data, start)


class EagerWrites(JoinedWrites):
    """Also has the system start to save what is written, so that the final sync has little to do."""

    _unsaved = range(0)

    def flush(self) -> None:
        super().flush()
        self._start_saving()

    def _write(self, data: Bytes, start: int, stop: int) -> None:
        super()._write(data, start, stop)
        if start != self._unsaved.stop or len(self._unsaved) >= _SAVE_EVERY_BYTES:
            self._start_saving()
            self._unsaved = range(start, start)
        self._unsaved = range(self._unsaved.start, stop)

    def _start_saving(self) -> None:
        """The same advice drops pages that are saved already.

        Far into a file it reaches back to those, since using the same pages again is much cheaper than filling all
        of memory once.
        """
        start, stop = self._unsaved.start, self._unsaved.stop
        if stop - start >= _JOINED_BYTES and sys.platform == "linux":
            start -= _DROP_BEHIND_BYTES * (start > _KEEP_CACHED_BYTES)
            os.posix_fadvise(self.descriptor, start, stop - start, os.POSIX_FADV_DONTNEED)
