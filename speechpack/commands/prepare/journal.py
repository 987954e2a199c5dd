"""What has been computed, and where its rows are: the one mechanism behind resuming and reuse.

An entry is only a hint. Before its rows are used, the source's digest, the fingerprints and the rows' checksums
must match, so the journal needs no syncing and survives any crash. Each shard has a folder of journal files.
"""

import struct
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from speechpack.audio.header import Note
from speechpack.core.arrays import Array
from speechpack.storage.files import append

_SIZE = struct.Struct("<I")
_MAX_ENTRY_BYTES = 1 << 20
_WRITE_EVERY_S = 0.05


class StoredRows(msgspec.Struct, array_like=True, gc=False):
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
    is_spooled: bool = False
    """Whether ``file`` is a spool, in which rows wait until they have a place in a draft."""


class Pointer(msgspec.Struct, gc=False):
    """Where an entry is."""

    path: str
    offset: int

    def read(self) -> Outcome | None:
        return next((outcome for _, outcome in _entries(self.path, self.offset)), None)


_encode = msgspec.msgpack.Encoder().encode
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


class Appender:
    """Adds entries to a file, several in one write. Processes can share the file."""

    def __init__(self, path: str) -> None:
        self._path, self._held, self._written_at = path, bytearray(), time.monotonic()

    def __enter__(self) -> "Appender":
        return self

    def __exit__(self, *exception: object) -> None:
        self._flush()

    def add(self, outcome: Outcome) -> None:
        entry = _encode(outcome)
        self._held += _SIZE.pack(len(entry)) + entry
        if time.monotonic() - self._written_at > _WRITE_EVERY_S:
            self._flush()

    def _flush(self) -> None:
        held, self._held, self._written_at = self._held, bytearray(), time.monotonic()
        if held:
            append(self._path, held)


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

    def __bool__(self) -> bool:
        return bool(self._offsets)

    def __getitem__(self, index: int) -> list[Pointer]:
        """The entries of an utterance, newest first."""
        return [
            Pointer(path, at) for path, offsets in reversed(self._offsets.items()) if (at := offsets.item(index)) >= 0
        ]
