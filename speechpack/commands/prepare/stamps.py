"""Tells that a file is unchanged without reading it, as git does: by its size, its two times and its inode.

What earlier runs have read is in the user's cache, since a bundle holds nothing of the machine. Without it a run is
slower, and gives the same result.
"""

import os
import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, repeat
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from speechpack import kernel
from speechpack.commands.prepare.batch import Batch
from speechpack.commands.prepare.pool import Pool
from speechpack.core.arrays import Array, joined, spans
from speechpack.core.errors import Fault, SpeechpackError
from speechpack.core.version import __version__
from speechpack.storage import system
from speechpack.storage.cache import cache_folder, read_cached, write_with_digest
from speechpack.storage.paths import real
from speechpack.streams.extractor import NUMERICS

STAMP = np.dtype("S16")
"""It is empty for a file that cannot be vouched for."""

_SECOND_NS = 10**9
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2 * _SECOND_NS  # within which a second write may leave a file's times alone
_WORTH_WAITING_BYTES = 1 << 28
_KEPT_S = 90 * 24 * 3600
_AT_ONCE = 1 << 14
_TIMES = struct.Struct("<2d")


def _unsettled_ns(status: os.stat_result) -> int:
    """For how long a write might still go unseen."""
    tick = _TICK_NS if status.st_ctime_ns % _SECOND_NS else _COARSE_TICK_NS
    return status.st_ctime_ns + tick - time.time_ns()


def _stamp(paths: Iterable[str | Path], *facts: object) -> bytes:
    try:
        statuses = list(map(os.stat, paths))
    except OSError:
        return b""
    if not system.HAS_CHANGE_TIME or max(map(_unsettled_ns, statuses)) > 0:
        return b""
    versions = [(own.st_ino, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for own in statuses]
    return xxhash.xxh3_128_digest(ascii((versions, facts)).encode())


def _stamp_sources(batch: Batch) -> Array:
    """For each utterance, the stamp of its files and of what it takes from them."""
    sounds, stamps = batch.sounds, list[bytes]()
    partners = zip(*batch.partners.values(), strict=True) if batch.partners else repeat((), len(batch))
    shared = batch.raw_rate, batch.channel, list(batch.partners), kernel.choose() is None
    times = map(_TIMES.pack, sounds.starts.tolist(), sounds.ends.tolist())
    sources = zip(sounds.paths, sounds.inside, sounds.rules, partners, strict=True)
    for (path, inside, rule, paired), run in groupby(sources):
        files = [inside.container if inside else path, *(own for own, _ in paired)]
        stamp = _stamp(files, path, inside, rule, paired, shared)
        stamps += [stamp and xxhash.xxh3_128_digest(stamp + own) for _, own in zip(run, times, strict=False)]
    return np.array(stamps, STAMP)


def fault_digest(id: str, fault: Fault, recipe: object) -> int:
    return xxhash.xxh3_64_intdigest(ascii((id, fault.reason, fault.detail, recipe)).encode())


class Stamps:
    """What earlier runs found in their sources and left as their output, and what this run adds to that."""

    def __init__(self, output: Path, earlier: Sequence[Path], identity: np.dtype[Any]) -> None:
        """``earlier`` are the outputs whose runs are believed. ``identity`` has the facts of a source's bytes."""
        self._output, self._earlier, self._records = output, earlier, list[Array]()
        header = [("samples", "<i8"), ("rate", "<i4"), ("exact", "?")]
        self._dtype = np.dtype([("stamp", STAMP), *header, ("fault", "<u8"), *identity.descr])

    def look_up(self, batches: Iterable[Batch], count: int, pool: Pool) -> Array:
        """A record for each utterance: what its header says, its identity, and the ``fault_digest`` of any fault.

        What is not known is 0. Fill it in, and ``save`` keeps it.
        """
        self._records.append(records := np.zeros(count, self._dtype))
        for batch, stamps in pool.map_batches(_stamp_sources, batches):
            records["stamp"][batch.positions] = b"" if isinstance(stamps, Fault) else stamps
        for known in self._read(self._dtype):
            stamps = np.ascontiguousarray(known["stamp"])
            for own in (records[start:stop] for start, stop in spans(count, _AT_ONCE)):
                nearest = np.minimum(np.searchsorted(stamps, own["stamp"]), len(known) - 1)
                is_new = (stamps[nearest] == own["stamp"]) & ~_has_facts(own)
                own[is_new] = known[nearest[is_new]]
        return records

    def vouched(self, files: Iterable[Path]) -> set[Path]:
        """Those of a bundle's files that are as a run left them."""
        known = {stamp for stamps in self._read(STAMP) for stamp in stamps.tolist()} - {b""}
        return {path for path in files if _stamp([path]).rstrip(b"\0") in known}

    def _read(self, contents: np.dtype[Any]) -> Iterator[Array]:
        for output in self._earlier:
            with suppress(SpeechpackError):
                if (found := read_cached(_path(output, contents), contents)) is not None and len(found):
                    yield found

    def save(self, files: Sequence[Path]) -> None:
        """The output's ``files`` must be known to be whole."""
        with suppress(SpeechpackError, OSError):
            write_with_digest(path := _path(self._output, self._dtype), _in_order(joined(self._records[::-1])))
            _remove_old(path.parent)
            statuses = [own.stat() for own in files]
            if sum(own.st_size for own in statuses) > _WORTH_WAITING_BYTES:  # else the next run reads them
                time.sleep(np.clip(max(map(_unsettled_ns, statuses)), 0, _COARSE_TICK_NS) / _SECOND_NS)
            write_with_digest(_path(self._output, STAMP), [np.array([_stamp([own]) for own in files], STAMP)])


def _path(output: Path, contents: np.dtype[Any]) -> Path:
    name = real(output), __version__, NUMERICS, contents.descr
    return cache_folder("stamps") / xxhash.xxh3_128_hexdigest(ascii(name).encode())


def _has_facts(records: Array) -> Array:
    return np.asarray((records["rate"] > 0) | (records["source_rate"] > 0))


def _in_order(records: Array) -> Iterator[Array]:
    order = np.argsort(records["stamp"], kind="stable")
    for start, stop in spans(len(order), _AT_ONCE):
        some = records[order[start:stop]]
        yield some[(some["stamp"] != b"") & _has_facts(some)]


def _remove_old(folder: Path) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # another run has just replaced it
                if entry.stat().st_mtime < time.time() - _KEPT_S:
                    os.unlink(entry)
