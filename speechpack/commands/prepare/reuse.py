"""What earlier bundles already hold.

A ``ReuseSource`` gives the streams that have the same source and fingerprint, through the journal. The previous output
is one too. ``Recall`` finds those of its shards that were made from just this run's inputs, and so can stay.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast, get_args

import numpy as np
import xxhash

from speechpack.audio.header import Note, NoteReason
from speechpack.bundle.checksums import refuse_changed
from speechpack.bundle.copy import checksum_columns, shared_header
from speechpack.bundle.differences import describe_changes
from speechpack.bundle.files import BundleFile
from speechpack.bundle.outputs import recorded_shards
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import CRC, ORDER_COLUMN, PART_COLUMN
from speechpack.bundle.shards import checksum_of, indexed_files, read_index
from speechpack.commands.prepare import journal
from speechpack.commands.prepare.build import (
    TEXT_COLUMNS,
    Sealer,
    ShardLabels,
    ShardResult,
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
from speechpack.commands.prepare.stamps import fault_digest
from speechpack.commands.prepare.worker import BatchWorker
from speechpack.core.arrays import Array
from speechpack.core.columns import Table, Texts
from speechpack.core.errors import BundleError, Fault, UsageError, attempt
from speechpack.core.ledger import CHOSEN, Entry, Ledger
from speechpack.corpus.listing import Listing
from speechpack.recipe.loader import resolve
from speechpack.storage.hdf import HdfFile, OpenFiles, decoded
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
        return BundleReader.open(_of_one_run(path, whole), open_files=open_files)


def _of_one_run(folder: Path, shards: list[Path]) -> list[Path]:
    """Without those of another run than the index's, such as from a backup, unless the index is the odd one out."""
    if not indexed_files(folder):
        return shards
    entries = read_index(folder).entries
    checksums = {entry.file: entry.checksum for entry in entries}
    listed = [path for path in shards if checksum_of(HdfFile(path)) == checksums[path.name]]
    return listed if {entries[0].file, entries[-1].file} & {path.name for path in listed} else shards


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
        self._last_facts: tuple[BundleFile, Array | None] | None = None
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
        is_same_chain = chain_fingerprint(their_chain, header.numerics) == self._ours.chain
        if not is_same_chain or self.facts_of(self.bundle.leading_files[0]) is None:
            changed = describe_changes(as_document(their_chain.audio), as_document(ours.chain.audio), "audio")
            self.obstacle = (
                f"its audio was processed in another way ({changed or 'by another release, or with another gate'})"
            )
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

    def facts_of(self, file: BundleFile) -> Array | None:
        """Only those of the last file stay in memory."""
        if not self._last_facts or self._last_facts[0] is not file:
            self._last_facts = file, read_facts([file], facts_dtype(self._theirs))
        return self._last_facts[1]

    @cached_property
    def _by_source(self) -> list[tuple[list[str], Array, Array]]:
        """For each way to match: the facts that it compares, their values in all utterances, and the order of those."""
        keys, tables = [list(SOURCE_FACTS)], []
        if self.extractor.recipe.paired_folders() and self._theirs.recipe.paired_folders():
            keys.append([*SOURCE_FACTS, PAIRED_DIGEST])  # a match of the partners too is better
        for names in keys:
            dtype = np.dtype([(name, facts_dtype(self._theirs)[name]) for name in names])
            if (facts := read_facts(self.bundle.files, dtype)) is not None:
                held = facts.view(f"S{dtype.itemsize}")
                tables.append((names, held, np.argsort(held, kind="stable")))
        return tables

    def match(self, identities: Array) -> Array:
        """For each source, the position of an utterance that was made from it, or -1. Ids play no part in this."""
        found = np.full(len(identities), -1)
        for names, held, order in self._by_source:
            wanted = _as_bytes(identities[names])
            nearest = order[np.minimum(np.searchsorted(held, wanted, sorter=order), len(held) - 1)]
            found = np.where(held[nearest] == wanted, nearest, found)
        return found

    @cached_property
    def faults(self) -> dict[str, Entry]:
        """By id, what it left out."""
        return {entry.id: entry for entry in self.ledger.skipped}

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

    def outcome(self, index: int, id: str) -> Outcome | None:
        """One of its utterances as a journal entry of this run, which knows it by ``id``."""
        file, position = self.bundle.locate(index)
        if (facts := self.facts_of(file)) is None:
            return None
        values = as_dict(facts, position)
        notes = self.notes.get(self.bundle[index].id, []) if self.notes else []
        outcome = Outcome(id, self._ours.chain, dict(values), notes, by_kernel=self._header.kernel_streams is not None)
        if len(notes) != values[NUM_WARNINGS]:  # the ledger is in a shard that was lost
            outcome.notes = None
        may_overshoot = outcome.notes is None or any(reason == "over_full_scale" for reason, _ in notes)
        is_over_full_scale = values["peak"] > 1 or may_overshoot
        if is_over_full_scale and self._theirs.chain.stores_integers != self.extractor.chain.stores_integers:
            return outcome
        file, position = self.bundle.locate_rows(index)
        outcome.file = os.fsencode(file.hdf.absolute_path)
        for name, maker in self.extractor.makers.items():
            if (stored := self.streams.get(name)) and (crc := file.value(f"{CRC}/{stored}", position)) is not None:
                (start,), (stop,) = file.extents(stored, np.array([position])) or ([0], [0])
                stream = file.streams[stored]
                outcome.rows[name] = StoredRows(self._ours.streams[name], int(start), int(crc), stream.store)
                outcome.sizes |= {name: int(stop - start)} if stream.is_encoded else {}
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


def adopt(sources: Sequence[ReuseSource], plan: ShardPlan, folder: Path) -> None:
    """Enter the sources' rows in a shard's journal, where workers find them as they would the run's own."""
    journal.forget_adopted(folder)
    for number, source in enumerate(source for source in sources if not source.obstacle):
        indices, ids = source.match(plan.identities()), list(plan.manifest.ids)
        with journal.opened(journal.adopted_path(folder, number)) as log:
            for position in np.argsort(indices, kind="stable").tolist():  # so each of its files is visited once
                id, index = ids[position], indices.item(position)
                if index >= 0 and (outcome := source.outcome(index, id)):
                    log.add(outcome)
                elif id in source.faults and source.faults[id].reason not in CHOSEN:
                    log.add(Outcome(id))  # it is then decoded ahead, so that it leaves no gap


@dataclass(frozen=True)
class Recall:
    """Compares shards' plans with the files of a bundle that has this run's header and streams."""

    source: ReuseSource
    sealer: Sealer
    listing: Listing
    work_folder: Path
    pool: Pool

    def result(self, plan: ShardPlan, file: BundleFile, first: int) -> ShardResult | None:
        """What a shard would give, if the file, which begins at ``first``, was made from just its inputs."""
        source, extractor, ids = self.source, self.source.extractor, plan.manifest.ids.fixed_width()
        was_packed = np.ones(len(ids), bool) if np.array_equal(ids, file.tags) else np.isin(ids, file.tags)
        packed, others = np.flatnonzero(was_packed), np.flatnonzero(~was_packed)
        if len(packed) != len(file) or not all(id in source.faults for id in decoded(ids[others])):
            return None
        if (facts := source.facts_of(file)) is None or plan.faults_of_lengths(extractor, packed, facts["num_samples"]):
            return None
        result = ShardResult(plan, extractor)
        result.facts[packed] = facts
        for position in np.flatnonzero(result.facts[NUM_WARNINGS]).tolist():
            result.notes[position] = source.notes.get(plan.manifest.ids[position], [])
            if len(result.notes[position]) != result.facts[NUM_WARNINGS][position]:  # the ledger's shard was lost
                return None
        labels = ShardLabels(plan, extractor, packed, result.facts, partial(_read_from, source.bundle, first))
        if not _has_inputs(file, _inputs(plan, packed, labels, self.sealer), self.sealer.sharded):
            return None
        result.faults = {position: fault for position in others.tolist() if (fault := self._fault(plan, position))}
        unsure = np.setdiff1d(others, list(result.faults))
        for position, fault in _retry(plan, unsure, extractor, self.work_folder, self.pool):
            if fault is None:
                return None
            result.faults[position] = fault
        return result

    def _fault(self, plan: ShardPlan, position: int) -> Fault | None:
        """The one in the ledger, if it was found in just this file."""
        entry = self.source.faults[plan.manifest.ids[position]]
        where = self.listing.skip_entry(plan.manifest[position], Fault(entry.reason, "")).detail
        fault = Fault(entry.reason, entry.detail.removeprefix(where))
        assert plan.rows is not None
        is_same = plan.known["fault"][plan.rows[position]] == fault_digest(entry.id, fault, plan.recipe)
        return fault if is_same else None


def _read_from(bundle: BundleReader, first: int, name: str, number: int) -> Array:
    return bundle.read(name, first + number)


def _inputs(plan: ShardPlan, positions: Array, labels: ShardLabels, sealer: Sealer) -> Table:
    """All that decides a shard's contents under one recipe, as the columns in which a bundle stores it."""
    table = to_table(plan.identities(), positions) | sealer.listed_columns(plan.manifest.take(positions))
    return table | checksum_columns({name: labels.crcs(name) for name in plan.labellers})


def _has_inputs(file: BundleFile, inputs: Table, sharded: bool) -> bool:
    names = {*inputs, *TEXT_COLUMNS, PART_COLUMN, *[ORDER_COLUMN] * (not sharded)}
    stored = {name: column for name in names if (column := file.read_column(name)) is not None}
    return _digest(stored) == _digest(inputs)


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
