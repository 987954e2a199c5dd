"""What has been computed, and where its rows are: the one mechanism behind resuming and reuse.

An entry is only a hint. Before its rows are used, the source's digest, the fingerprints and the rows' checksums
must match, so the journal needs no syncing and survives any crash. Each shard has a folder of journal files.
"""

import time
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np

from speechpack.audio.header import Note
from speechpack.core.arrays import Array
from speechpack.storage.files import PathLike
from speechpack.storage.log import Log

_HOLD_S = 0.05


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


Pointer: TypeAlias = tuple[str, int]
"""An entry's file, and its offset there."""


def opened(path: PathLike) -> Log[Outcome]:
    return Log(path, Outcome, hold_s=_HOLD_S)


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
            for offset, outcome in opened(path).with_offsets():
                index = bisect_left(ids, outcome.id)
                if index < len(ids) and ids[index] == outcome.id:
                    self.was_fault[index] = outcome.fault is not None
                    if outcome.fault is None:
                        offsets[index] = offset

    def __bool__(self) -> bool:
        return bool(self._offsets)

    def __getitem__(self, index: int) -> list[Pointer]:
        """The entries of an utterance, newest first."""
        return [(path, at) for path, offsets in reversed(self._offsets.items()) if (at := offsets.item(index)) >= 0]
