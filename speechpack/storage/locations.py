"""Where a file's bytes lie: on disk, in an archive (``members``), or in a table (``cells``).

A location is a small value that can be compared and sent to a worker. Its readers need not know which kind it is.
"""

import io
import os
from collections.abc import Callable
from typing import IO, Protocol, cast

from msgspec import Struct

from speechpack.storage import system
from speechpack.storage.files import FileSlice, Version, open_buffered, open_regular, version_of


class Content(Protocol):
    """The bytes at a location, open for reading in any order."""

    size: int
    crc: int | None
    """Their CRC-32, if their container has one."""
    is_in_memory: bool
    """Whether reading more than their start holds all of them in memory."""

    def read(self, offset: int, count: int) -> bytes: ...

    def file(self) -> IO[bytes]: ...

    def new_descriptor(self) -> int | None:
        """See ``system.descriptor_for_library``. There is none for a part of a file."""

    def close(self) -> None: ...


class Location(Protocol):
    """Reading raises ``OSError``, which may be ``Damaged``, or a ``Fault``."""

    @property
    def path(self) -> str:
        """Its own name. What lies inside a file is named as if that were a folder: ``a.zip/wavs/7.wav``."""

    @property
    def container(self) -> str:
        """The file on disk. For a plain file, that is ``path``."""

    @property
    def order(self) -> tuple[str, int, int]:
        """Sorts locations in the order in which they are best read."""

    @property
    def is_sequential(self) -> bool:
        """Whether it is reached only by reading those before it whose ``order`` differs in just the last item."""

    def version(self) -> Version:
        """Changes when the bytes may have changed."""

    def open(self) -> IO[bytes]:
        """Its bytes, to be read from the start."""

    def content(self) -> Content: ...


class DiskFile(Struct, frozen=True, gc=False):
    path: str

    is_sequential = False

    @property
    def container(self) -> str:
        return self.path

    @property
    def order(self) -> tuple[str, int, int]:
        return self.path, 0, 0

    def version(self) -> Version:
        return version_of(os.stat(self.path))

    def open(self) -> IO[bytes]:
        return open_buffered(self.path)

    def content(self) -> Content:
        return OnDisk(self.path)


class OnDisk:
    """A stretch of a file. At first it is the whole file."""

    offset = 0
    crc: int | None = None
    is_in_memory = False

    def __init__(self, path: str) -> None:
        self.descriptor, status = open_regular(path)
        self.size = self._file_size = status.st_size

    def read(self, offset: int, count: int) -> bytes:
        return system.pread(self.descriptor, count, self.offset + offset)

    def file(self) -> IO[bytes]:
        return cast(IO[bytes], FileSlice(self.descriptor, self.size, self.offset))

    def new_descriptor(self) -> int | None:
        return system.descriptor_for_library(self.descriptor) if self.size == self._file_size else None

    def close(self) -> None:
        os.close(self.descriptor)


class InMemory:
    """Bytes of which ``start`` is at hand. ``load`` gives all of them, when more is needed."""

    is_in_memory = True

    def __init__(self, start: bytes, size: int, load: Callable[[], bytes], crc: int | None = None) -> None:
        self._data, self.size, self._load, self.crc = start, size, load, crc

    def read(self, offset: int, count: int) -> bytes:
        if len(self._data) < offset + count:
            self._data = self._load()
        return self._data[offset : offset + count]

    def file(self) -> IO[bytes]:
        return io.BytesIO(self.read(0, self.size))

    def new_descriptor(self) -> int | None:
        return None

    def close(self) -> None:
        pass
