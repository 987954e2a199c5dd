"""Open files that close by themselves, and a bound on how many stay open."""

import os
import weakref
from collections import deque

from speechpack.storage import system
from speechpack.storage.files import PathLike, open_regular

_MOST_DESCRIPTORS = 256
_MOST_HDF_FILES = 8  # HDF5 keeps about 0.7 MB for each


class Descriptor:
    """A regular file, open for reading. It closes when the last reference to it goes, so never under a reader."""

    def __init__(self, path: PathLike) -> None:
        self.number, self.status = open_regular(path)
        self.close = weakref.finalize(self, os.close, self.number)


class OpenFiles:
    """Keeps the files that were opened last from closing. Threads and forked processes can share it."""

    def __init__(self) -> None:
        # A mapped file takes two descriptors, and a program may have several bundles open.
        self.limit = min(max(system.most_open_files() // 8, 1), _MOST_DESCRIPTORS)
        self.descriptors: deque[Descriptor] = deque(maxlen=self.limit)
        self.hdf_files: deque[object] = deque(maxlen=min(self.limit, _MOST_HDF_FILES))
