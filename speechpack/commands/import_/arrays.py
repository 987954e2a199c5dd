"""Spools imported arrays, and joins the streams by id, with a ledger entry for each id that is skipped."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.copy import Contents, Rows
from speechpack.bundle.schema import StreamInfo, plain_stream
from speechpack.bundle.spool import Spool, Spooled, as_rows, conform
from speechpack.core.arrays import Array
from speechpack.core.columns import fixed_width, take
from speechpack.core.errors import Fault, attempt
from speechpack.core.ledger import WHOLE_CORPUS, Ledger, storable
from speechpack.core.limits import check_id
from speechpack.core.terminal import Advance
from speechpack.formats.arrays import LABELS, Entries
from speechpack.storage.hdf import decoded

_FIRST_ARRAYS = 7


@dataclass
class ImportedStream:
    """One stream's arrays. An id has either a position in ``rows`` or a fault."""

    positions: dict[str, int] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)
    repeated: list[tuple[str, int | None]] = field(default_factory=list)
    """The id of each later entry, and the CRC-32 of its rows if they could have been stored."""
    rows: Rows | None = None

    def differing(self) -> set[str]:
        """The ids that have rows, and a later entry that is no copy of them."""
        return {id for id, crc in self.repeated if id in self.positions and crc != self._crc(id)}

    def _crc(self, id: str) -> int:
        assert self.rows
        crc = 0
        for block in self.rows.blocks(self.positions[id]):
            crc = crc32(block.data, crc)
        return crc


def _typical(arrays: list[Array]) -> Array | None:
    """Pick from a stream's first arrays one that has the most common row shape and the widest type."""
    arrays = [rows for rows in arrays if rows.ndim and rows.size and rows.dtype.kind in "fiub"]
    shapes = Counter((rows.shape[1:], rows.dtype.kind == "f") for rows in arrays)
    alike = [rows for rows in arrays if (rows.shape[1:], rows.dtype.kind == "f") == shapes.most_common(1)[0][0]]
    return max(alike, key=lambda rows: rows.itemsize, default=None)


def _describe(first: Array, known: Mapping[str, Any]) -> StreamInfo:
    """Describe a stream from its first array. Numbers in one column are stored as (rows, 1)."""
    are_ids = first.ndim == 1 and first.dtype.kind in "iu"
    known = dict(known)
    if are_ids and known.get("kind") == "waveform":  # Tacotron-2's mu-law codes
        del known["kind"]
    dtype, shape = np.dtype(known.pop("dtype", first.dtype)), () if are_ids else first.shape[1:] or (1,)
    return plain_stream(dtype, shape, len(known.get("labels") or ()), **known)


def gather(
    name: str, entries: Entries, known: Mapping[str, Any], folder: Path, stack: ExitStack, advance: Advance
) -> ImportedStream:
    gathered, spool, places, entries = ImportedStream(), None, list[Spooled](), iter(entries)
    first = list(islice(entries, _FIRST_ARRAYS))
    typical = _typical([rows for _, rows in first if not isinstance(rows, Fault)])
    for id, rows in chain(first, entries):
        advance(1)
        if id in gathered.positions or id in gathered.faults:
            gathered.repeated.append((id, _crc_as_stored(name, rows, spool)))
            continue
        try:
            if isinstance(rows, Fault):
                raise rows
            check_id(id)
            if spool is None:
                stream = _describe(rows if typical is None else typical, known)
                conform(name, stream, rows)
                spool = stack.enter_context(Spool(folder, {name: stream}))
            stored = conform(name, spool.streams[name], rows)
            if rows.itemsize > stored.itemsize and not np.array_equal(stored.ravel(), rows.ravel()):
                raise Fault("out_of_range", f"it is {rows.dtype} and the first arrays are {stored.dtype}; use one type")
            places.append(spool.add({name: stored})[name])
            gathered.positions[id] = len(gathered.positions)
        except Fault as fault:
            gathered.faults[id] = Fault(fault.reason, fault.detail)
    if spool and places:
        lengths = (place.length for place in places)
        gathered.rows = as_rows(spool.streams[name], lengths, lambda index: spool.blocks(name, places[index]))
    return gathered


def _crc_as_stored(name: str, rows: Array | Fault, spool: Spool | None) -> int | None:
    if spool is None or isinstance(rows, Fault):
        return None
    stored = attempt(conform, name, spool.streams[name], rows)
    return None if isinstance(stored, Fault) else crc32(stored.data)


def _skip(ledger: Ledger, id: str, fault: Fault) -> None:
    ledger.skip(storable(id[:1000]), fault.reason, fault.detail)


def start(name: str, gathered: ImportedStream) -> Contents:
    """Create the bundle's contents from its first stream."""
    contents = Contents(fixed_width(gathered.positions), {name: gathered.rows} if gathered.rows else {}, name)
    for id, fault in gathered.faults.items():
        _skip(contents.ledger, id, fault)
    for id, _ in gathered.repeated:
        _skip(
            contents.ledger,
            id,
            Fault("duplicate_id", "an earlier entry has this id; remove or rename one of them"),
        )
    return contents


def join(contents: Contents, name: str, gathered: ImportedStream, frames: str | None) -> None:
    """Add a stream, leaving out the utterances that lack it. ``frames`` is a stream whose length it must have."""
    ledger, ids = contents.ledger, decoded(contents.tags)
    accounted = {*ids, *(entry.id for entry in ledger.skipped)}
    kept, positions = [], []
    for index, id in enumerate(ids):
        if gathered.rows is None or (position := gathered.positions.get(id)) is None:
            reason = "missing_labels" if name == LABELS else "missing_stream"
            _skip(ledger, id, gathered.faults.get(id) or Fault(reason, f"it has no {name}; add them"))
        elif frames and (count := gathered.rows.lengths[position]) != (wanted := contents.rows[frames].lengths[index]):
            _skip(ledger, id, Fault("length_mismatch", f"it has {wanted} frames and {count} labels; align it again"))
        else:
            kept.append(index)
            positions.append(position)
    for id, fault in gathered.faults.items():
        if id not in accounted:
            ledger.warn(WHOLE_CORPUS, fault.reason, f"{name} of {storable(id[:200])!r}: {fault.detail}")
    for id in {id for id, _ in gathered.repeated} & set(ids):
        ledger.warn(id, "duplicate_id", f"it has {name} twice, and the first entry was used; remove one of them")
    ledger.unlisted += [id for id in gathered.positions if id not in accounted]
    _keep(contents, kept)
    if gathered.rows:
        contents.rows[name] = gathered.rows.take(np.array(positions, np.int64))


def leave_out(contents: Contents, faults: Mapping[str, Fault]) -> None:
    """Move the utterances that have a fault to the ledger."""
    kept = []
    for index, id in enumerate(decoded(contents.tags)):
        if id in faults:
            _skip(contents.ledger, id, faults[id])
        else:
            kept.append(index)
    _keep(contents, kept)


def _keep(contents: Contents, kept: list[int]) -> None:
    indices = np.array(kept, np.int64)
    contents.tags = contents.tags[indices]
    contents.rows = {key: rows.take(indices) for key, rows in contents.rows.items()}
    contents.table = {key: take(column, indices) for key, column in contents.table.items()}


def frames_of(contents: Contents) -> str | None:
    """The stream whose rows frame labels follow."""
    return next((name for name, rows in contents.rows.items() if rows.stream.dense), contents.inputs)
