"""Many positioned writes to one file, made with few system calls."""

import os
import sys

from speechpack.storage.files import Bytes, write_at

_JOINED_BYTES = 1 << 18
_SAVE_EVERY_BYTES = 1 << 22
_DROP_BEHIND_BYTES = 1 << 27
_KEEP_CACHED_BYTES = 1 << 28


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
