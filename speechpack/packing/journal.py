"""What has been computed, and where its rows lie: the one mechanism behind resuming and reuse.

An entry is only ever a hint. Before its rows are used, the source's digest and the rows' checksums must
match, so the journal needs no syncing and survives any crash.
"""

import os
import struct
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from speechpack.audio.header import Note

_SIZE = struct.Struct("<I")
_MAX_ENTRY_BYTES = 1 << 20


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """What became of one utterance's audio."""

    id: str
    facts: dict[str, Any] = {}
    notes: list[Note] = []
    fault: Note | None = None
    file: bytes = b""
    rows: dict[str, tuple[int, int]] = {}
    """For each stream, its offset in ``file`` and its CRC-32. Empty if the utterance was only measured."""
    reused: bool = False


class Pointer(NamedTuple):
    path: str
    offset: int

    def read(self) -> Outcome | None:
        return next((outcome for _, outcome in _entries(self.path, self.offset)), None)


_decode = msgspec.msgpack.Decoder(Outcome).decode


def _entries(path: str, offset: int = 0) -> Iterator[tuple[int, Outcome]]:
    """Read up to the end of a file, or to an entry that a crash tore."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            while (size := _SIZE.unpack(file.read(_SIZE.size))[0]) < _MAX_ENTRY_BYTES:
                yield offset, _decode(file.read(size))
                offset += _SIZE.size + size
    except (struct.error, ValueError, FileNotFoundError):
        return


def append(path: str, outcomes: Iterable[Outcome]) -> None:
    """Add entries, each in one write, so that several processes can share a file."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        for outcome in outcomes:
            entry = msgspec.msgpack.encode(outcome)
            os.write(descriptor, _SIZE.pack(len(entry)) + entry)
    finally:
        os.close(descriptor)


def adopted_path(folder: Path, shard: int) -> Path:
    """The entries for the rows of the bundle that is being replaced. All others come later, and win."""
    return folder / f"{shard:05}-0.journal"


def new_path(folder: Path, shard: int) -> Path:
    return folder / f"{shard:05}-{time.time_ns()}.journal"


class Index:
    """The latest entry of each of a shard's utterances."""

    def __init__(self, folder: Path, shard: int, ids: Sequence[str]) -> None:
        self._paths = sorted(map(str, folder.glob(f"{shard:05}-*.journal")))
        self._places = np.full((len(ids), 2), -1)
        self.was_fault = np.zeros(len(ids), bool)
        exists = cache(os.path.exists)
        for number, path in enumerate(self._paths):
            for offset, outcome in _entries(path):
                index = bisect_left(ids, outcome.id)
                if index < len(ids) and ids[index] == outcome.id and (not outcome.file or exists(outcome.file)):
                    self._places[index] = number, offset
                    self.was_fault[index] = outcome.fault is not None

    def __getitem__(self, index: int) -> Pointer | None:
        number, offset = self._places[index].tolist()
        return None if number < 0 else Pointer(self._paths[number], offset)
