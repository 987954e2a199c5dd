"""HDF5 files opened with care: they may be damaged, replaced while in use, or point at other files."""

import json
import mmap
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.storage.files import Bytes, FileSlice, open_regular, read_at

_MAX_COMPRESSION = 1100  # what deflate reaches on zeros
_SIGNATURE = b"\x89HDF\r\n\x1a\n"

Identity = tuple[int, int, int]


def _identity(status: os.stat_result) -> Identity:
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_hdf(path: Path) -> bool:
    """Whether a file has the HDF5 signature, at its start or after a user block."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return any(os.pread(file.fileno(), 8, at) == _SIGNATURE for at in (0, *(512 << n for n in range(12))))


class _GuardedSlice(FileSlice):
    """Checks each heap of variable-length strings as HDF5 asks for it, since a damaged one makes HDF5 loop for ever."""

    def readinto(self, buffer: Bytes) -> int:
        start, count = self.position, super().readinto(buffer)
        if count >= 16 and bytes(buffer[:8]) == b"GCOL\1\0\0\0":
            heap = os.pread(self.descriptor, min(int.from_bytes(buffer[8:16], "little"), self.size), start)
            position = 16
            while position + 16 <= len(heap):
                index, size = struct.unpack_from("<H6xQ", heap, position)
                if size > len(heap) or not (index or size):
                    raise OSError("a heap of strings is malformed")
                position += 16 + size + -size % 8 if index else size  # object 0 is the free space, head included
        return count


class HdfFile:
    """One file, read through one descriptor with ``pread``.

    It therefore takes no HDF5 lock, survives a fork, and goes on giving the old data if it is renamed over.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.descriptor, status = open_regular(path)
        except OSError as error:
            raise BundleError(f"{path}: {error.strerror}; check the path") from error
        self.identity, self.size = _identity(status), status.st_size
        # This runs at exit too. Left to itself, HDF5 would close the file after Python is gone, and crash.
        resources = ExitStack()
        resources.callback(os.close, self.descriptor)
        self.close = weakref.finalize(self, resources.close)
        if not is_hdf(path):
            raise BundleError(
                f"{path} is not a bundle (it is no HDF5 file); make one with `speechpack prepare` "
                "or `speechpack import`"
            )
        with self.reading():
            self.h5 = resources.enter_context(h5py.File(_GuardedSlice(self.descriptor, self.size), "r"))
            self._refuse_links()

    def _refuse_links(self) -> None:
        def leads_outside(name: bytes, link: Any) -> bytes | None:
            return None if link.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT) else name

        if name := self.h5.id.links.visit(leads_outside, info=True):
            raise self._outside(name.decode(errors="replace"))

    def _outside(self, name: str) -> BundleError:
        return BundleError(
            f"{self.path}: {name} links to another file, which speechpack does not follow; "
            "copy the data into one file first"
        )

    def damaged(self, what: object) -> BundleError:
        return BundleError(f"{self.path} is damaged or cut short ({what}); copy or build it again")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn the many errors that a malformed file can cause into one of ours."""
        self.check()
        try:
            yield
        except SpeechpackError:
            raise
        except Exception as error:
            raise self.damaged(" ".join(str(error).split())[:160]) from error

    def check(self) -> None:
        """Refuse to go on if the file was written over, which would mix old data and new."""
        if not self.close.alive:
            raise BundleError(f"{self.path} was closed; read it inside the `with` block, or open it again")
        if _identity(os.fstat(self.descriptor)) != self.identity:
            raise BundleError(f"{self.path} was changed after it was opened; open it again")

    def dataset(self, name: str) -> Any:
        """A dataset whose data is in this file, and whose size is believable."""
        dataset = self.h5[name]
        if dataset.external or dataset.is_virtual:
            raise self._outside(name)
        if dataset.nbytes > self.size * (_MAX_COMPRESSION if dataset.chunks else 1):
            raise self.damaged(f"{name} claims more data than the file can hold")
        return dataset

    def array(self, name: str) -> Array:
        with self.reading():
            return np.asarray(self.dataset(name)[()])

    def byte_strings(self, name: str) -> Array:
        """Strings of fixed or variable length, at a fixed width."""
        values = self.array(name)
        with self.reading():
            return values if values.dtype.kind == "S" else np.array(values.tolist(), dtype=bytes)

    def strings(self, name: str) -> list[str]:
        return decoded(self.byte_strings(name))

    def document(self, name: str) -> Any:
        with self.reading():
            return json.loads(self.array(name).tobytes())

    def read_into(self, out: Array, offset: int) -> None:
        if read_at(self.descriptor, out, offset) < out.nbytes:
            self.check()
            raise self.damaged("rows are missing at its end")

    def memory(self) -> mmap.mmap:
        return mmap.mmap(self.descriptor, self.size, access=mmap.ACCESS_READ)


def decoded(values: Array) -> list[str]:
    return [value.partition(b"\0")[0].decode(errors="backslashreplace") for value in values.ravel().tolist()]
