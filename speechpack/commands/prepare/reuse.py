"""What earlier bundles already hold.

A ``ReuseSource`` gives the streams that have the same source and fingerprint, through the journal. The previous output
is one too. If it has the digest of this run's inputs, ``recall`` finds that there is nothing to do.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast, get_args

import numpy as np
import xxhash

from speechpack.audio.header import Note, NoteReason
from speechpack.bundle.checksums import refuse_changed
from speechpack.bundle.copy import checksum_columns, shared_header
from speechpack.bundle.differences import describe_changes
from speechpack.bundle.files import BundleFile, NativeFile
from speechpack.bundle.outputs import recorded_shards
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import ORDER_COLUMN, PART_COLUMN
from speechpack.bundle.shards import indexed_files
from speechpack.commands.prepare import journal
from speechpack.commands.prepare.build import (
    TEXT_COLUMNS,
    ShardLabels,
    ShardResult,
    listed_columns,
    shard_folder,
)
from speechpack.commands.prepare.journal import Fingerprints, Outcome, StoredRows
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.sources import (
    NUM_WARNINGS,
    PAIRED_DIGEST,
    SOURCE_FACTS,
    as_dict,
    facts_dtype,
    read_facts,
    to_table,
)
from speechpack.commands.prepare.worker import BatchWorker
from speechpack.core.arrays import Array
from speechpack.core.columns import Table, Texts
from speechpack.core.errors import BundleError, Fault, UsageError, attempt
from speechpack.core.ledger import CHOSEN, Ledger
from speechpack.corpus.listing import Listing
from speechpack.recipe.loader import resolve
from speechpack.storage.hdf import OpenFiles, decoded
from speechpack.streams.extractor import Extractor
from speechpack.streams.fingerprints import chain_fingerprint, fingerprints
from speechpack.streams.kind import StoredStream
from speechpack.streams.kinds import kind_of
from speechpack.streams.recipe import as_document


def open_donor(path: Path, open_files: OpenFiles) -> BundleReader:
    """Open a bundle to copy from. Of a folder, the shards that are missing or damaged are left out."""

    def open_checked(paths: list[Path]) -> BundleReader:
        with ExitStack() as stack:
            refuse_changed(bundle := stack.enter_context(BundleReader.open(paths, open_files=open_files)))
            stack.pop_all()
        return bundle

    try:
        return open_checked([path])
    except BundleError:
        whole = []
        for shard in indexed_files(path)[1:] or recorded_shards(path):
            with suppress(BundleError), open_checked([shard]):
                whole.append(shard)
        if not whole:
            raise
        return BundleReader.open(whole, open_files=open_files)


class ReuseSource:
    """What one earlier bundle can give to a run."""

    def __init__(self, bundle: BundleReader, extractor: Extractor) -> None:
        self.bundle, self.extractor, self._ours = bundle, extractor, Fingerprints.of(extractor)
        self.streams: dict[str, str] = {}
        """For each of our streams that it can give, its name there."""
        self.obstacle: str | None = None
        """Why none of its audio streams can be reused, if so."""
        self.of_other_engine: list[str] = []
        """Our streams that it has from numpy while this run uses the kernel, or the reverse."""
        self.facts: Array | None = None
        """Those of its utterances, unless there is an obstacle."""
        header = shared_header(file.header for file in bundle.leading_files)
        if header.recipe is None or header.numerics is None:
            self.obstacle = "its rows were not all made by one recipe and release"
            return
        try:
            self._theirs = Extractor(resolve(header.recipe))
        except UsageError:
            self.obstacle = "its recipe is from a later release"
            return
        self._header = header
        self._match_streams()

    def _match_streams(self) -> None:
        ours, theirs, header = self.extractor, self._theirs, self._header
        # Whether integers are stored matters only above full scale, so ``outcome`` judges it for each utterance.
        their_chain = theirs.chain._replace(stores_integers=ours.chain.stores_integers)
        if chain_fingerprint(their_chain, header.numerics) == self._ours.chain:
            self.facts = read_facts(self.bundle, facts_dtype(theirs))
        if self.facts is None:
            changed = describe_changes(as_document(their_chain.audio), as_document(ours.chain.audio), "audio")
            self.obstacle = f"its audio was processed in another way ({changed or 'another gate or release'})"
        made = fingerprints(theirs, header.revisions or {}, header.kernel_streams or ())
        names = {value: name for name, value in made.items()}
        for name, settings in ours.recipe.streams.items():
            has_same_tools = kind_of(settings).tools(settings).items() <= (header.tools or {}).items()
            is_possible = has_same_tools and not (self.obstacle and name in ours.streams)
            if is_possible and (stored := names.get(self._ours.streams[name])) in self.bundle.streams:
                self.streams[name] = str(stored)
        if (header.kernel_streams is None) != (ours.kernel is None):
            as_ours = fingerprints(theirs, header.revisions or {}, theirs.kernel_streams).values()
            missed = (name for name in ours.streams if name not in self.streams)
            self.of_other_engine = [name for name in missed if self._ours.streams[name] in as_ours]

    def match(self, identities: Array) -> Array:
        """For each source, the position of an utterance that was made from it, or -1. Ids play no part in this."""
        found = np.full(len(identities), -1)
        if self.facts is None:
            return found
        keys = [list(SOURCE_FACTS)]
        if self.extractor.recipe.paired_folders() and self._theirs.recipe.paired_folders():
            keys.append([*SOURCE_FACTS, PAIRED_DIGEST])  # a match of the partners too is better
        for names in keys:
            wanted, held = (_as_bytes(records[names]) for records in (identities, self.facts))
            order = np.argsort(held, kind="stable")
            nearest = order[np.minimum(np.searchsorted(held, wanted, sorter=order), len(held) - 1)]
            found = np.where(held[nearest] == wanted, nearest, found)
        return found

    @cached_property
    def ledger(self) -> Ledger:
        return self.bundle.ledger()

    @cached_property
    def notes(self) -> dict[str, list[Note]]:
        """By id, the warnings that came from reading its audio."""
        notes = defaultdict(list)
        for id, reason, detail in self.ledger.warnings:
            if reason in get_args(NoteReason):  # every run finds the other warnings again by itself
                notes[id].append((cast(NoteReason, reason), detail))
        return dict(notes)

    def outcome(self, index: int, id: str) -> Outcome:
        """One of its utterances as a journal entry of this run, which knows it by ``id``."""
        assert self.facts is not None
        values = as_dict(self.facts, index)
        notes = self.notes.get(self.bundle[index].id, []) if self.notes else []
        outcome = Outcome(id, self._ours.chain, dict(values), notes, by_kernel=self._header.kernel_streams is not None)
        if len(notes) != values[NUM_WARNINGS]:  # the ledger is in a shard that was lost
            outcome.notes = None
        may_overshoot = outcome.notes is None or any(reason == "over_full_scale" for reason, _ in notes)
        is_over_full_scale = values["peak"] > 1 or may_overshoot
        if is_over_full_scale and self._theirs.chain.stores_integers != self.extractor.chain.stores_integers:
            return outcome
        file, position = self.bundle.locate(index)
        assert isinstance(file, NativeFile)
        outcome.file = os.fsencode(file.hdf.absolute_path)
        for name, maker in self.extractor.makers.items():
            if (stored := self.streams.get(name)) and (crcs := file.column(f"crc32/{stored}")) is not None:
                offset = file.offset_of(stored, position)
                outcome.rows[name] = StoredRows(self._ours.streams[name], offset, int(crcs[position]))
                outcome.facts |= {f"{column}/{name}": values[f"{column}/{stored}"] for column in maker.columns}
        return outcome


def _as_bytes(records: Array) -> Array:
    packed = records.astype([(name, records.dtype[name]) for name in records.dtype.names or ()])  # without gaps
    return packed.view(f"S{packed.dtype.itemsize}")


def earlier_streams(sources: Sequence[ReuseSource]) -> dict[str, list[StoredStream]]:
    """For each of our streams, the stored ones with its fingerprint."""
    found = defaultdict(list)
    for source in sources:
        for name, stored in source.streams.items():
            found[name].append(StoredStream(source.bundle, stored))
    return dict(found)


def adopt(sources: Sequence[ReuseSource], plans: Sequence[ShardPlan], work_folder: Path) -> None:
    """Enter the sources' rows in each shard's journal, where workers find them as they would the run's own."""
    folders = [shard_folder(work_folder, shard) for shard in range(len(plans))]
    for folder in folders:
        journal.forget_adopted(folder)
    identities = [plan.identities for plan in plans if plan.identities is not None]
    for number, source in enumerate(source for source in sources if not source.obstacle):
        matches = np.split(source.match(np.concatenate(identities)), np.cumsum(list(map(len, identities)))[:-1])
        faults = {entry.id for entry in source.ledger.skipped if entry.reason not in CHOSEN}
        for plan, folder, indices in zip(plans, folders, matches, strict=True):
            with journal.opened(journal.adopted_path(folder, number)) as log:
                for outcome in _outcomes(source, plan, indices, faults):
                    log.add(outcome)


def _outcomes(source: ReuseSource, plan: ShardPlan, indices: Array, faults: set[str]) -> Iterator[Outcome]:
    for id, index in zip(plan.manifest.ids, indices.tolist(), strict=True):
        if index >= 0:
            yield source.outcome(index, id)
        elif id in faults:  # it is then decoded ahead, so that it leaves no gap
            yield Outcome(id)


def recall(
    source: ReuseSource, plans: Sequence[ShardPlan], listing: Listing, work_folder: Path, pool: Pool
) -> list[ShardResult] | None:
    """The results that the shards would have, if a bundle was made from just the inputs of these plans."""
    bundle, extractor = source.bundle, source.extractor
    if source.facts is None or not source.streams.keys() >= extractor.streams.keys():
        return None
    if list(bundle.streams.items()) != list(plans[0].streams.items()):
        return None
    skipped = {entry.id for entry in source.ledger.skipped}.difference(bundle.ids)
    was_packed = [np.array([id not in skipped for id in plan.manifest.ids]) for plan in plans]
    if [own.sum() for own in was_packed if own.any()] != list(map(len, bundle.files)):
        return None
    results, first = [ShardResult(plan, extractor) for plan in plans], 0
    for plan, result, packed in zip(plans, results, map(np.flatnonzero, was_packed), strict=True):
        if len(packed):
            result.facts[packed] = source.facts[first : first + len(packed)]
            result.notes = {n: source.notes[id] for n, id in enumerate(plan.manifest.ids) if id in source.notes}
            labels = ShardLabels(plan, extractor, packed, result.facts, partial(_read_from, bundle, first))
            if not _has_inputs(bundle.locate(first)[0], _inputs(plan, packed, labels, listing)):
                return None
            first += len(packed)
    for plan, result, own in zip(plans, results, was_packed, strict=True):
        for position, fault in _retry(plan, np.flatnonzero(~own), extractor, work_folder, pool):
            if fault is None:
                return None
            result.faults[position] = fault
    return results


def _read_from(bundle: BundleReader, first: int, name: str, number: int) -> Array:
    return bundle.read(name, first + number)


def _inputs(plan: ShardPlan, positions: Array, labels: ShardLabels, listing: Listing) -> Table:
    """All that decides a shard's contents under one recipe, as the columns in which a bundle stores it."""
    assert plan.identities is not None
    manifest = plan.manifest.take(positions)
    table = to_table(plan.identities, positions) | listed_columns(manifest, listing)
    table |= checksum_columns({name: labels.crcs(name) for name in plan.labellers})
    return table | {"id": manifest.ids}


def _has_inputs(file: BundleFile, inputs: Table) -> bool:
    names = {*inputs, *TEXT_COLUMNS, ORDER_COLUMN, PART_COLUMN}.intersection(file.column_names())
    stored = {name: column for name in names if (column := file.read_column(name)) is not None}
    return _digest(stored | {"id": Texts.of(decoded(file.tags))}) == _digest(inputs)


def _retry(
    plan: ShardPlan, positions: Array, extractor: Extractor, work_folder: Path, pool: Pool
) -> Iterator[tuple[int, Fault | None]]:
    """Find the faults of utterances that were skipped, since a bundle has no digest to show that they are the same."""
    (folder := work_folder / "retried").mkdir(exist_ok=True)  # rows in a shard's own folder would count as reused
    worker = BatchWorker(plan.recipe, Fingerprints.of(extractor), journal.new_path(folder))
    batches = (replace(own, failed_before=np.ones(len(own), bool)) for own in plan.batches(positions, pool.jobs))
    for batch, results in pool.map_batches(worker, batches):
        if isinstance(results, Fault):
            yield batch.positions.item(), results
            continue
        yield from results.faults.items()
        for position, num_samples in results.lengths().items():
            yield position, attempt(plan.check_length, extractor, num_samples)


def _digest(table: Table) -> bytes:
    digest = xxhash.xxh3_128()
    for name, column in sorted(table.items()):
        for values in (column.ends, column.data) if isinstance(column, Texts) else (column,):
            digest.update(f"{name} {values.nbytes} ".encode())
            digest.update(values.data)
    return digest.digest()
