"""Joins bundles, and RETURNN's files, into the contents of one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from speechpack.bundle import columns
from speechpack.bundle.copy import Contents, Rows, shared_header
from speechpack.bundle.files import refuse_duplicates
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import unite_vocabularies
from speechpack.bundle.shards import stream_difference
from speechpack.commands.import_.labels import renumbered
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import BundleError, option, some
from speechpack.core.ledger import Entry, Ledger
from speechpack.streams.fingerprints import stored_conflict


def merge(bundles: Sequence[BundleReader], prefixes: Sequence[str]) -> Contents:
    first, pieces = bundles[0], [Contents.of(bundle) for bundle in bundles]
    for bundle, piece, prefix in zip(bundles, pieces, prefixes, strict=True):
        where = f"{first.name} and {bundle.name} cannot be merged"
        if conflict := stored_conflict(first.recipe, bundle.recipe):
            raise BundleError(f"{where}: {conflict}; prepare them with one recipe")
        if set(first.streams) != set(bundle.streams):
            raise BundleError(f"{where}: their streams differ ({some(first.streams)} and {some(bundle.streams)})")
        piece.tags = np.strings.add(prefix.encode(), piece.tags)
        for entries in (piece.ledger.skipped, piece.ledger.warnings):
            entries[:] = [Entry(id and prefix + id, reason, detail) for id, reason, detail in entries]
    tags = np.concatenate([piece.tags for piece in pieces])
    advice = f"{option('prefix', True)} puts each source's name before its ids"
    refuse_duplicates(tags, some(dict.fromkeys(bundle.name for bundle in bundles)), advice)
    counts = [len(bundle) for bundle in bundles]
    names = sorted({name for piece in pieces for name in piece.table})
    joined = {name: columns.join([piece.table.get(name) for piece in pieces], counts) for name in names}
    return Contents(
        tags,
        {name: _concatenated(_united(name, [piece.rows[name] for piece in pieces], bundles)) for name in first.streams},
        first.inputs,
        {name: column for name, column in joined.items() if column is not None},
        shared_header(piece.header for piece in pieces),
        Ledger.merged(piece.ledger for piece in pieces),
        first.train_moments() if len(bundles) == 1 else {},
    )


def _united(name: str, pieces: list[Rows], bundles: Sequence[BundleReader]) -> list[Rows]:
    """Bring a stream's pieces to one vocabulary. The first keeps its ids, and new symbols follow."""
    streams = [rows.stream for rows in pieces]
    vocabularies = [stream.labels or [] for stream in streams]
    if all(stream.sparse for stream in streams) and any(labels != vocabularies[0] for labels in vocabularies):
        is_fixed = (bundles[0].recipe or {}).get("streams", {}).get(name, {}).get("symbols")
        if any(stream.model for stream in streams) or (is_fixed and set().union(*vocabularies) != set(vocabularies[0])):
            setting = option("overrides", [f"streams.{name}.vocabulary={bundles[0].name}"])
            raise BundleError(
                f"stream {name!r} has different fixed or subword vocabularies, which cannot be united; prepare the "
                f"corpora with {setting}"
            )
        labels, new_ids = unite_vocabularies(vocabularies)
        pieces = [renumbered(rows, own, labels, name) for rows, own in zip(pieces, new_ids, strict=True)]
        pieces = [replace(rows, stream=replace(rows.stream, pad=pieces[0].stream.pad)) for rows in pieces]
    for rows, bundle in zip(pieces, bundles, strict=True):
        if difference := stream_difference(pieces[0].stream, rows.stream):
            raise BundleError(
                f"{bundles[0].name} and {bundle.name} cannot be merged: {name!r} differs in its {difference}"
            )
    return pieces


def _concatenated(pieces: list[Rows]) -> Rows:
    firsts = boundaries(np.array([len(rows.lengths) for rows in pieces]))

    def blocks(index: int) -> Iterable[Array]:
        number = int(np.searchsorted(firsts, index, side="right")) - 1
        return pieces[number].blocks(index - firsts.item(number))

    return Rows(pieces[0].stream, np.concatenate([rows.lengths for rows in pieces]), blocks)
