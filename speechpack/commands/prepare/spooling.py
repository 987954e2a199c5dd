"""Rows that wait for their place in a draft, because their length was not known until the audio was decoded.

Each batch has a spool file of its own, which is removed once its rows are copied. So a run needs little more room
than its bundle does.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from speechpack.bundle.rows import RowWriter, Slot
from speechpack.bundle.schema import StreamInfo


class Spool:
    """A new file to which one worker adds rows."""

    def __init__(self, folder: Path, streams: Mapping[str, StreamInfo]) -> None:
        path = folder / f"{os.urandom(8).hex()}.spool"
        path.touch()
        self.file, self.writer = os.fsencode(path), RowWriter(path, streams, temporary=True)
        self._streams, self._size = streams, 0

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *exception: object) -> None:
        self.writer.__exit__(*exception)

    def reserve(self, rows: Mapping[str, int]) -> dict[str, Slot]:
        slots = {}
        for name, count in rows.items():
            slots[name] = Slot(self._size, count)
            self._size += count * self._streams[name].row_bytes
        return slots


class Spools:
    """Knows which of a shard's utterances wait in which spool, and removes a spool in which none waits."""

    def __init__(self, count: int) -> None:
        self._spool_of = np.full(count, -1, np.int32)
        self._numbers: dict[bytes, int] = {}
        self._files: list[bytes] = []
        self._waiting: list[int] = []

    def __contains__(self, position: int) -> bool:
        return bool(self._files) and self._spool_of.item(position) >= 0

    def add(self, position: int, file: bytes) -> None:
        self.release(position)
        number = self._spool_of[position] = self._numbers.setdefault(file, len(self._files))
        if number == len(self._files):
            self._files.append(file)
            self._waiting.append(0)
        self._waiting[number] += 1

    def release(self, position: int) -> None:
        if position not in self:
            return
        number, self._spool_of[position] = self._spool_of.item(position), -1
        self._waiting[number] -= 1
        if not self._waiting[number]:
            with suppress(FileNotFoundError):
                os.unlink(self._files[number])
