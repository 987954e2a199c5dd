"""HDF5 files opened with care: they may be damaged, replaced while in use, or point at other files."""

import json
import math
import mmap
import os
import struct
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.storage import system
from speechpack.storage.files import Bytes, FileSlice, PathLike, Version, open_regular, read_at, version_of

_MAX_COMPRESSION = 1100  # what deflate reaches on zeros
_MOST_DESCRIPTORS = 256
_MOST_HDF_FILES = 8  # HDF5 keeps about 0.7 MB for each
_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def is_hdf(path: Path) -> bool:
    """Whether a file has the HDF5 signature, at its start or after a user block."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _has_signature(file.fileno())


def _has_signature(descriptor: int) -> bool:
    return any(system.pread(descriptor, 8, at) == _SIGNATURE for at in (0, *(512 << n for n in range(12))))


class Descriptor:
    """A regular file, open for reading. It closes when the last reference to it goes, so never under a reader."""

    def __init__(self, path: PathLike) -> None:
        self.number, self.status = open_regular(path)
        self.close = weakref.finalize(self, os.close, self.number)


class OpenFiles:
    """Keeps the files that were opened last from closing. Threads and forked processes can share it."""

    def __init__(self, most: int = _MOST_DESCRIPTORS) -> None:
        # A mapped file takes two descriptors, and a program may have several bundles open.
        self.limit = min(max(system.most_open_files() // 8, 1), most)
        self.descriptors: deque[Descriptor] = deque(maxlen=self.limit)
        self.hdf_files: deque[object] = deque(maxlen=min(self.limit, _MOST_HDF_FILES))


class _GuardedSlice(FileSlice):
    """Checks each heap of variable-length strings as HDF5 asks for it, since a damaged one makes HDF5 loop for ever."""

    def readinto(self, buffer: Bytes) -> int:
        start, count = self.position, super().readinto(buffer)
        if count >= 16 and bytes(buffer[:8]) == b"GCOL\1\0\0\0":
            heap = system.pread(self.descriptor, min(int.from_bytes(buffer[8:16], "little"), self.size), start)
            position = 16
            while position + 16 <= len(heap):
                index, size = struct.unpack_from("<H6xQ", heap, position)
                if size > len(heap) or not (index or size):
                    raise OSError("a heap of strings is malformed")
                position += 16 + size + -size % 8 if index else size  # object 0 is the free space, head included
        return count


class _OpenHdf:
    """HDF5's own view of a file. It closes when the last reference to it goes."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.h5 = h5py.File(_GuardedSlice(descriptor.number, descriptor.status.st_size), "r")
        # This runs at exit too. Left to itself, HDF5 would close the file after Python is gone, and crash.
        self.close = weakref.finalize(self, self._close, self.h5, descriptor)

    @staticmethod
    def _close(h5: Any, descriptor: Descriptor) -> None:
        """Takes the descriptor only to keep it open until HDF5 is done."""
        h5.close()


class HdfFile:
    """One HDF5 file, read with ``pread``, so that it takes no lock and survives a fork.

    It opens when it is used, and stays open while ``open_files`` keeps it. If another file takes its name, it goes on
    giving the old data while it is open, and an error after that.
    """

    can_map = True
    """Whether it may be mapped into memory, which keeps it open."""
    is_remote = False
    room = 0
    """For a file behind a URL, the bytes of the cache into which it is fetched."""

    def __init__(self, path: Path, open_files: OpenFiles | None = None) -> None:
        self.path, self.absolute_path = path, path.absolute()
        self._open_files = open_files or OpenFiles()
        self._descriptor: Callable[[], Descriptor | None] = lambda: None
        self._hdf: Callable[[], _OpenHdf | None] = lambda: None
        self._opening = threading.Lock()
        self._is_closed = self._is_checked = False
        self.identity, self.size, self.file_id = self._look()

    def _look(self) -> tuple[Version, int, tuple[int, int]]:
        try:
            status = self.path.stat()
        except OSError as error:
            raise BundleError(f"{self}: {error.strerror}; check the path") from error
        return version_of(status), status.st_size, (status.st_dev, status.st_ino)

    def __str__(self) -> str:
        return str(self.path)

    def close(self) -> None:
        self._is_closed = True
        for handle in (self._hdf(), self._descriptor()):
            if handle:
                handle.close()

    def descriptor(self) -> Descriptor:
        """The open file. Hold on to the result while you use its number."""
        if self._is_closed:
            raise BundleError(f"{self} was closed; read it inside the `with` block, or open it again")
        descriptor = self._descriptor()
        if descriptor is None:
            descriptor = self._open()
            self._descriptor = weakref.ref(descriptor)
            self._open_files.descriptors.append(descriptor)
        return descriptor

    def _open(self) -> Descriptor:
        try:
            descriptor = Descriptor(self.absolute_path)
        except OSError as error:
            raise BundleError(f"{self}: {error.strerror}; check the path") from error
        if version_of(descriptor.status) != self.identity:
            raise BundleError(f"{self} was replaced after it was opened; open it again")
        return descriptor

    def _open_hdf(self) -> _OpenHdf:
        with self._opening:  # a thread's datasets must come from the one view that its ``reading`` keeps open
            hdf = self._hdf()
            if hdf is None:
                descriptor = self.descriptor()
                if not self._is_checked and not _has_signature(descriptor.number):
                    raise BundleError(
                        f"{self} is not a bundle (it is not an HDF5 file); make one with `speechpack prepare` "
                        "or `speechpack import`"
                    )
                hdf = _OpenHdf(descriptor)
                if not self._is_checked:
                    self._refuse_links(hdf.h5)
                self._hdf, self._is_checked = weakref.ref(hdf), True
                self._open_files.hdf_files.append(hdf)
            return hdf

    def _refuse_links(self, h5: Any) -> None:
        def leads_outside(name: bytes, link: Any) -> bytes | None:
            return None if link.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT) else name

        if name := h5.id.links.visit(leads_outside, info=True):
            raise self._outside(name.decode(errors="replace"))

    def _outside(self, name: str) -> BundleError:
        return BundleError(
            f"{self}: {name} links to another file, which speechpack does not follow; copy the data into one file first"
        )

    def damaged(self, what: object) -> BundleError:
        return BundleError(f"{self} is damaged or cut short ({what}); copy or build it again")

    @contextmanager
    def reading(self) -> Iterator[Any]:
        """Yield the ``h5py.File``, and turn the many errors that a malformed file can cause into one of ours."""
        self.check()
        try:
            hdf = self._open_hdf()
            yield hdf.h5
        except SpeechpackError:
            raise
        except Exception as error:
            raise self.damaged(" ".join(str(error).split())[:160]) from error

    def check(self) -> None:
        """Refuse to go on if the file was written over, which would mix old data and new."""
        descriptor = self.descriptor()
        if version_of(os.fstat(descriptor.number)) != self.identity:
            raise BundleError(f"{self} was changed after it was opened; open it again")

    def dataset(self, name: str) -> Any:
        """A dataset whose data is in this file, and whose size is believable. Use it within ``reading``."""
        dataset = self._open_hdf().h5[name]
        if dataset.external or dataset.is_virtual:
            raise self._outside(name)
        if dataset.nbytes > self.size * (_MAX_COMPRESSION if dataset.chunks else 1):
            raise self.damaged(f"{name} claims more data than the file can hold")
        return dataset

    def array(self, name: str) -> Array:
        with self.reading() as h5:
            # h5py's own objects cost several times as much as this, which adds up over thousands of shards.
            dataset = h5py.h5d.open(h5.id, name.encode())
            dtype, shape, offset = dataset.dtype, dataset.shape, dataset.get_offset()
            size = math.prod(shape) * dtype.itemsize
            if not (offset and dtype.kind in "fiu" and 0 < size == dataset.get_storage_size() <= self.size):
                return np.asarray(self.dataset(name)[()])
            values = np.empty(shape, dtype)
            self.read_into(values, offset)
            return values

    def byte_strings(self, name: str) -> Array:
        """Strings of fixed or variable length, at a fixed width."""
        values = self.array(name)
        if values.dtype.kind == "S":
            return values
        with self.reading():
            return np.array(values.tolist(), dtype=bytes)

    def strings(self, name: str) -> list[str]:
        return decoded(self.byte_strings(name))

    def document(self, name: str) -> Any:
        with self.reading():
            return json.loads(self.array(name).tobytes())

    def read_into(self, out: Array, offset: int) -> None:
        descriptor = self.descriptor()
        if read_at(descriptor.number, out, offset) < out.nbytes:
            self.check()
            raise self.damaged("rows are missing at its end")

    def read_bytes(self, offset: int, start: int, stop: int) -> Array:
        """A stretch of the bytes that follow an offset."""
        data = np.empty(stop - start, np.uint8)
        self.read_into(data, offset + start)
        return data

    def fetch_ahead(self, files: Sequence["HdfFile"]) -> list["HdfFile"]:
        """Begin to fetch those of some files that come from this one's URL, and return the others."""
        return [file for file in files if file is not self]

    def memory(self) -> mmap.mmap:
        descriptor = self.descriptor()
        return mmap.mmap(descriptor.number, self.size, access=mmap.ACCESS_READ)


def decoded(values: Array) -> list[str]:
    return [value.partition(b"\0")[0].decode(errors="backslashreplace") for value in values.ravel().tolist()]
