"""What has been computed, and where its rows are: the one mechanism behind resuming and reuse.

An entry is only a hint. Before its rows are used, the source's digest, the fingerprints and the rows' checksums
must match, so the journal needs no syncing and survives any crash. Each shard has a folder of journal files.
"""

import os
import struct
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from speechpack.audio.header import Note
from speechpack.core.arrays import Array

_SIZE = struct.Struct("<I")
_MAX_ENTRY_BYTES = 1 << 20


class StoredRows(NamedTuple):
    """Where one stream of one utterance is, and how it was made."""

    fingerprint: str
    offset: int
    crc: int


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """The result of processing one utterance's audio."""

    id: str
    chain: str = ""
    """The fingerprint of the audio chain."""
    facts: dict[str, Any] = {}
    notes: list[Note] | None = None
    """None if they are not known, so that the audio must be decoded to find them."""
    fault: tuple[str, str] | None = None
    file: bytes = b""
    rows: dict[str, StoredRows] = {}
    """The streams in ``file``. Empty if the utterance was only measured."""
    computed: list[str] = []
    """The streams that were computed, and not copied."""
    by_kernel: bool = False
    """Whether the kernel took the quality measures in ``facts``."""


class Pointer(NamedTuple):
    """Where an entry is."""

    path: str
    offset: int

    def read(self) -> Outcome | None:
        return next((outcome for _, outcome in _entries(self.path, self.offset)), None)


_decode = msgspec.msgpack.Decoder(Outcome).decode


def _entries(path: str, offset: int = 0) -> Iterator[tuple[int, Outcome]]:
    """Read up to the end of a file, or to an entry that a crash cut short."""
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


def adopted_path(folder: Path, source: int) -> Path:
    """The entries for the rows of a bundle that is reused. Its name sorts before those of a run's own entries."""
    return folder / f"0-{source}.journal"


def forget_adopted(folder: Path) -> None:
    for path in folder.glob("0-*.journal"):
        path.unlink()


def new_path(folder: Path) -> Path:
    return folder / f"{time.time_ns()}.journal"


class Index:
    """Finds the entries of a shard's utterances: the last one in each journal file."""

    def __init__(self, folder: Path, ids: Sequence[str]) -> None:
        self._offsets: dict[str, Array] = {}
        self.was_fault = np.zeros(len(ids), bool)
        for path in sorted(map(str, folder.glob("*.journal"))):
            offsets = self._offsets[path] = np.full(len(ids), -1)
            for offset, outcome in _entries(path):
                index = bisect_left(ids, outcome.id)
                if index < len(ids) and ids[index] == outcome.id:
                    self.was_fault[index] = outcome.fault is not None
                    if outcome.fault is None:
                        offsets[index] = offset

    def __getitem__(self, index: int) -> list[Pointer]:
        """The entries of an utterance, newest first."""
        found = ((path, offsets.item(index)) for path, offsets in reversed(self._offsets.items()))
        return [Pointer(path, offset) for path, offset in found if offset >= 0]
