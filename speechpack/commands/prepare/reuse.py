"""Finds the streams that earlier bundles already hold: those with the same source and the same fingerprint."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import cast, get_args

import numpy as np

from speechpack.audio.header import Note, NoteReason
from speechpack.bundle.comparing import describe_changes
from speechpack.bundle.copying import shared_header
from speechpack.bundle.native import NativeFile
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import indexed_files
from speechpack.bundle.verifying import refuse_changed
from speechpack.commands.prepare import facts, journal
from speechpack.commands.prepare.building import shard_folder
from speechpack.commands.prepare.earlier_rows import Fingerprints
from speechpack.commands.prepare.journal import Outcome, StoredRows
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, UsageError
from speechpack.core.ledger import CHOSEN, Ledger
from speechpack.recipe.loading import resolve
from speechpack.storage.handles import OpenFiles
from speechpack.streams.extractor import Extractor
from speechpack.streams.kinds import kind_of
from speechpack.streams.labeller import StoredStream
from speechpack.streams.recipe import as_document
from speechpack.streams.stored import chain_fingerprint, fingerprints


def open_donor(path: Path, open_files: OpenFiles) -> BundleReader:
    """Open a bundle to copy from. Of a folder, the shards that are missing or damaged are left out."""

    def open_checked(paths: list[Path]) -> BundleReader:
        with ExitStack() as stack:
            refuse_changed(bundle := stack.enter_context(BundleReader(paths, open_files=open_files)))
            stack.pop_all()
        return bundle

    try:
        return open_checked([path])
    except BundleError:
        whole = []
        for shard in indexed_files(path)[1:]:
            with suppress(BundleError), open_checked([shard]):
                whole.append(shard)
        if not whole:
            raise
        return BundleReader(whole, open_files=open_files)


class ReuseSource:
    """What one earlier bundle can give to a run."""

    def __init__(self, bundle: BundleReader, extractor: Extractor) -> None:
        self.bundle, self._extractor, self._ours = bundle, extractor, Fingerprints.of(extractor)
        self.streams: dict[str, str] = {}
        """For each of our streams that it can give, its name there."""
        self.obstacle: str | None = None
        """Why none of its audio streams can be reused, if so."""
        self.of_other_engine: list[str] = []
        """Our streams that it has from numpy while this run uses the kernel, or the reverse."""
        self._facts: Array | None = None
        header = shared_header(file.header for file in bundle.files.leading)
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
        ours, theirs, header = self._extractor, self._theirs, self._header
        # Whether integers are stored matters only above full scale, so ``outcome`` judges it for each utterance.
        their_chain = theirs.chain._replace(stores_integers=ours.chain.stores_integers)
        if chain_fingerprint(their_chain, header.numerics) == self._ours.chain:
            self._facts = facts.read_facts(self.bundle, facts.facts_dtype(theirs))
        if self._facts is None:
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
        if self._facts is None:
            return found
        keys = [list(facts.SOURCE_FACTS)]
        if self._extractor.recipe.paired_folders() and self._theirs.recipe.paired_folders():
            keys.append([*facts.SOURCE_FACTS, facts.PAIRED_DIGEST])  # a match of the partners too is better
        for names in keys:
            wanted, held = (_as_bytes(records[names]) for records in (identities, self._facts))
            order = np.argsort(held, kind="stable")
            nearest = order[np.minimum(np.searchsorted(held, wanted, sorter=order), len(held) - 1)]
            found = np.where(held[nearest] == wanted, nearest, found)
        return found

    @cached_property
    def ledger(self) -> Ledger:
        return self.bundle.ledger()

    @cached_property
    def _notes(self) -> dict[str, list[Note]]:
        notes = defaultdict(list)
        for id, reason, detail in self.ledger.warnings:
            if reason in get_args(NoteReason):  # every run finds the other warnings again by itself
                notes[id].append((cast(NoteReason, reason), detail))
        return dict(notes)

    def outcome(self, index: int, id: str) -> Outcome:
        """One of its utterances as a journal entry of this run, which knows it by ``id``."""
        assert self._facts is not None
        values = facts.as_dict(self._facts, index)
        notes = self._notes.get(self.bundle[index].id, []) if self._notes else []
        outcome = Outcome(id, self._ours.chain, dict(values), notes, by_kernel=self._header.kernel_streams is not None)
        # The first release found fewer faults in audio files, so its rows are copied only if the samples still agree.
        if len(notes) != values[facts.NUM_WARNINGS] or self._header.revisions is None:
            outcome.notes = None
        may_overshoot = outcome.notes is None or any(reason == "over_full_scale" for reason, _ in notes)
        is_over_full_scale = values["peak"] > 1 or may_overshoot
        if is_over_full_scale and self._theirs.chain.stores_integers != self._extractor.chain.stores_integers:
            return outcome
        file, position = self.bundle.locate(index)
        assert isinstance(file, NativeFile)
        outcome.file = os.fsencode(file.hdf.absolute_path)
        for name, maker in self._extractor.makers.items():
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
        faults = {entry.id: entry.reason for entry in source.ledger.skipped if entry.reason not in CHOSEN}
        for plan, folder, indices in zip(plans, folders, matches, strict=True):
            with journal.Appender(str(journal.adopted_path(folder, number))) as appender:
                for outcome in _outcomes(source, plan, indices, faults):
                    appender.add(outcome)


def _outcomes(source: ReuseSource, plan: ShardPlan, indices: Array, faults: Mapping[str, str]) -> Iterator[Outcome]:
    for utterance, index in zip(plan.utterances, indices.tolist(), strict=True):
        if index >= 0:
            yield source.outcome(index, utterance.id)
        elif utterance.id in faults:  # it is then measured first, so that it leaves no gap
            yield Outcome(utterance.id, fault=(faults[utterance.id], ""))
