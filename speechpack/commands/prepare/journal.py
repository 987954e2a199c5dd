"""What has been computed, and where its rows are: the one mechanism behind resuming and reuse.

An entry is only a hint. Before its rows are used, the source's digest, the fingerprints and the rows' checksums
must match. Each shard has a folder with a log for each run, and one for each bundle that is reused.
"""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from speechpack.audio.header import Note
from speechpack.bundle.schema import Store
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.storage.files import PathLike
from speechpack.storage.log import Log
from speechpack.streams.extractor import NUMERICS, Extractor
from speechpack.streams.fingerprints import chain_fingerprint, current_revisions, fingerprints

SUFFIX = ".journal"
_HOLD_S = 0.05

Pointer: TypeAlias = tuple[str, int]
"""An entry's file, and its offset there."""


class Fingerprints(NamedTuple):
    """How this run makes its rows. Earlier rows are copied only if they were made in the same way."""

    chain: str
    streams: dict[str, str]

    @classmethod
    def of(cls, extractor: Extractor) -> "Fingerprints":
        streams = fingerprints(extractor, current_revisions(extractor.recipe), extractor.kernel_streams)
        return cls(chain_fingerprint(extractor.chain, NUMERICS), streams)


class StoredRows(Struct, array_like=True, gc=False):
    """Where one stream of one utterance is, and how it was made."""

    fingerprint: str
    offset: int
    crc: int
    store: Store = "plain"


class Outcome(Struct, array_like=True, gc=False):
    """What came of one utterance's audio: a worker's answer, and an entry of the journal."""

    id: str
    chain: str = ""
    """The fingerprint of the audio chain."""
    facts: dict[str, Any] = {}
    """Empty if the audio had a fault."""
    notes: list[Note] | None = None
    """None if they are not known, so that the audio must be decoded to find them."""
    file: bytes = b""
    rows: dict[str, StoredRows] = {}
    """The streams in ``file``. Empty if the utterance was only measured."""
    computed: list[str] = []
    """The streams that were computed, and not copied."""
    by_kernel: bool = False
    """Whether the kernel took the quality measures in ``facts``."""
    is_spooled: bool = False
    """Whether ``file`` is a spool, in which rows wait until they have a place in a draft."""
    sizes: dict[str, int] = {}
    """The bytes of each encoded stream."""


def opened(path: PathLike) -> Log[Outcome]:
    return Log(path, Outcome, hold_s=_HOLD_S)


def read(pointers: Iterable[Pointer]) -> Iterator[Outcome]:
    return filter(None, (opened(path).read(offset) for path, offset in pointers))


def new_path(folder: Path) -> Path:
    return folder / f"{time.time_ns()}{SUFFIX}"


def adopted_path(folder: Path, source: int) -> Path:
    """The entries for the rows of a bundle that is reused. Its name sorts before those of a run's own entries."""
    return folder / f"0-{source}{SUFFIX}"


def forget_adopted(folder: Path) -> None:
    for path in folder.glob(f"0-*{SUFFIX}"):
        path.unlink()


class Index:
    """Finds the entries of a shard's utterances: the last one in each file."""

    def __init__(self, folder: Path, ids: Texts) -> None:
        """The ids are in order."""
        self._offsets: dict[str, Array] = {}
        self.was_fault = np.zeros(len(ids), bool)
        paths = sorted(map(str, folder.glob(f"*{SUFFIX}")))
        in_order = list(ids) if paths else []
        for path in paths:
            offsets = self._offsets[path] = np.full(len(ids), -1)
            for offset, outcome in opened(path).with_offsets():
                index = bisect_left(in_order, outcome.id)
                if index < len(ids) and in_order[index] == outcome.id:
                    self.was_fault[index] = not outcome.facts
                    if outcome.facts:
                        offsets[index] = offset

    def __bool__(self) -> bool:
        return bool(self._offsets)

    def __getitem__(self, index: int) -> list[Pointer]:
        """The entries of an utterance, newest first."""
        return [(path, at) for path, offsets in reversed(self._offsets.items()) if (at := offsets.item(index)) >= 0]
