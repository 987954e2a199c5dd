"""Builds one shard: the same routine on a laptop and on a cluster's worker.

Rows get their places in a draft before they are written, so audio is decoded ahead if no header gives their size.
Workers then write the audio streams, and this process the labels. A fault that is found only then leaves a gap, which
another round closes by copying the rows into a new draft.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.audio.header import Note
from speechpack.bundle.copy import checksum_columns
from speechpack.bundle.draft import Draft, RowWriter
from speechpack.bundle.schema import ORDER_COLUMN, PART_COLUMN, BundleHeader
from speechpack.commands.prepare import journal, sources
from speechpack.commands.prepare.batch import Batch, Results
from speechpack.commands.prepare.journal import Fingerprints
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.worker import BatchWorker
from speechpack.core.arrays import Array, boundaries, spans
from speechpack.core.columns import Table, Texts
from speechpack.core.errors import Fault, SpeechpackError
from speechpack.core.ledger import Ledger
from speechpack.core.terminal import Advance
from speechpack.corpus.listing import Roots
from speechpack.corpus.manifest import Manifest
from speechpack.streams.extractor import NUMERICS, Extractor, required_tools
from speechpack.streams.fingerprints import current_revisions
from speechpack.streams.kind import Timing

TEXT_COLUMNS = ("transcript", "raw_transcript", "speaker", "split", "extra")
_MAX_ROUNDS = 10
_RUN_UTTERANCES = 128


class ShardResult:
    """What became of a shard's utterances. Positions are those of its plan, whether or not they were packed."""

    def __init__(self, plan: ShardPlan, extractor: Extractor) -> None:
        count = len(plan)
        self.facts = np.zeros(count, sources.facts_dtype(extractor))
        self.facts["num_samples"] = plan.audio_info["samples"]
        self.crcs = {name: np.zeros(count, np.uint32) for name in plan.streams}
        self.sizes = {name: np.zeros(count, np.int64) for name, own in extractor.streams.items() if own.is_encoded}
        self.computed = {name: np.zeros(count, bool) for name in extractor.streams}
        self.faults: dict[int, Fault] = {}
        self.notes: dict[int, list[Note]] = {}
        self.draft: Draft | None = None

    @property
    def packed(self) -> Array:
        return np.delete(np.arange(len(self.facts)), np.fromiter(self.faults, np.intp))

    def record(self, results: Results) -> None:
        whole = results.whole
        self.facts[whole] = results.facts
        for name, computed in results.computed.items():
            self.computed[name][whole] |= computed
            self.crcs[name][whole] = results.crcs[name]
        for position in self.notes.keys() & whole.tolist() if self.notes else ():
            del self.notes[position]
        self.notes |= results.notes
        for position, (num_samples, trim_start) in results.measured.items():
            self.facts["num_samples"][position], self.facts["trim_start"][position] = num_samples, trim_start
        for position, sizes in results.sizes.items():
            for name, size in sizes.items():
                self.sizes[name][position] = size
        self.faults |= results.faults


def keeps_changing() -> SpeechpackError:
    return SpeechpackError("the audio keeps changing while it is read; run the command again when nothing writes to it")


def shard_folder(work_folder: Path, shard: int) -> Path:
    """The folder of a shard's draft, journal and spools."""
    folder = work_folder / f"{shard:05}"
    folder.mkdir(exist_ok=True)
    return folder


class ShardBuilder:
    """Writes a shard's rows into a draft, using whatever its journal knows."""

    def __init__(self, plan: ShardPlan, folder: Path, pool: Pool) -> None:
        self._plan, self._folder, self._pool = plan, folder, pool
        self._extractor = Extractor(plan.recipe)
        self._result = ShardResult(plan, self._extractor)
        self._worker = BatchWorker(plan.recipe, Fingerprints.of(self._extractor), journal.new_path(folder))
        self._ids = plan.manifest.ids
        self._spool_of: dict[int, bytes] = {}
        self._waiting_in = Counter[bytes]()
        self._is_counted = np.zeros(len(self._ids), bool)
        """Whether the progress includes an utterance. It does from when its rows exist."""

    def build(self, advance: Advance) -> ShardResult:
        plan, result, index = self._plan, self._result, journal.Index(self._folder, self._ids)
        if len(unsure := np.flatnonzero(~plan.audio_info["exact"] | index.was_fault | bool(result.sizes))):
            self._run(self._worker, map(partial(_with_hints, index), plan.batches(unsure, self._pool.jobs)), advance)
            index = journal.Index(self._folder, self._ids)
        for _ in range(_MAX_ROUNDS):
            result.draft = self._lay_out()
            if result.draft is None or self._write(result.draft, index, advance):
                self._remove_other_rows()
                advance(int(np.count_nonzero(~self._is_counted)))
                return result
            index = journal.Index(self._folder, self._ids)
        raise keeps_changing()

    def _run(self, worker: BatchWorker, batches: Iterable[Batch], advance: Advance) -> int:
        """Record what the workers find, and return how many utterances have their rows in their slots."""
        written = 0
        for batch, results in self._pool.map_batches(worker, batches):
            if isinstance(results, Fault):
                self._result.faults[batch.positions.item()] = results
                continue
            self._result.record(results)
            placed = np.setdiff1d(results.whole, list(results.spools)) if results.spools else results.whole
            written += len(placed)
            for position, spool in results.spools.items():
                self._note_spool(position, spool)
            for position in placed.tolist() if self._spool_of else ():
                self._note_spool(position, None)
            is_new = ~self._is_counted[with_rows := np.append(placed, np.fromiter(results.spools, np.intp))]
            self._is_counted[with_rows] = True
            advance(int(is_new.sum()))
        return written

    def _note_spool(self, position: int, spool: bytes | None) -> None:
        """A spool is removed once no rows wait in it, so a run needs little more room than its bundle does."""
        former = self._spool_of.pop(position, None)
        if spool:
            self._spool_of[position] = spool
            self._waiting_in[spool] += 1
        if former:
            self._waiting_in[former] -= 1
            if not self._waiting_in[former]:
                with suppress(FileNotFoundError):
                    os.unlink(former)

    def _lay_out(self) -> Draft | None:
        plan, result, num_samples = self._plan, self._result, self._result.facts["num_samples"]
        result.faults |= plan.faults_of_lengths(self._extractor, result.packed, num_samples[result.packed])
        packed = result.packed
        if not len(packed):
            return None
        labels = ShardLabels(plan, self._extractor, packed, result.facts)
        lengths = self._extractor.count_rows_of_many(num_samples[packed])
        lengths |= {name: labels.lengths(name) for name in plan.labellers}
        sizes = {name: own[packed] for name, own in result.sizes.items()}
        # A draft is named for its contents, so a run that would lay it out in the same way finds it again.
        ids = self._ids.take(packed)
        name_hash = xxhash.xxh3_64(ids.data.data)
        name_hash.update(repr((self._worker.fingerprints, plan.recipe.inputs)).encode())
        for values in (ids.ends, *lengths.values(), *sizes.values()):
            name_hash.update(values.data)
        return Draft(self._folder / f"{name_hash.hexdigest()}.rows", plan.streams, plan.recipe.inputs, lengths, sizes)

    def _write(self, draft: Draft, index: journal.Index, advance: Advance) -> bool:
        """Fill a draft, and return whether every utterance's rows did fit."""
        plan, result, packed = self._plan, self._result, self._result.packed
        identity = sources.identity_dtype(plan.recipe)

        def with_slots(batch: Batch) -> Batch:
            indices, facts = np.searchsorted(packed, batch.positions), result.facts[batch.positions]
            places = {name: draft.places(name, indices) for name in self._extractor.streams}
            identities = batch.identities
            if (has_rows := facts["source_rate"] > 0).any():  # this run has made those, so their files need no reading
                known = facts[list(identity.names or ())].astype(identity)
                identities = known if identities is None else np.where(has_rows, known, identities)
            batch = replace(batch, places=places, num_samples=facts["num_samples"], identities=identities)
            return _with_hints(index, batch)

        batches = map(with_slots, plan.batches(packed, self._pool.jobs))
        if self._run(replace(self._worker, draft=draft.path), batches, advance) < len(packed):
            return False
        labels = ShardLabels(plan, self._extractor, packed, result.facts, draft.read)
        for name in plan.labellers:
            labels.write(name, draft)
            result.crcs[name][packed] = labels.crcs(name)
        return True

    def _remove_other_rows(self) -> None:
        kept = self._result.draft.path.stem if self._result.draft else None
        for path in self._folder.iterdir():
            if path.suffix != journal.SUFFIX and path.stem != kept:
                path.unlink(missing_ok=True)


def _with_hints(index: journal.Index, batch: Batch) -> Batch:
    if not index:
        return batch
    earlier = [index[position] for position in batch.positions.tolist()]
    return replace(batch, earlier=earlier, failed_before=index.was_fault[batch.positions])


@dataclass(frozen=True)
class ShardLabels:
    """The labels of some of a plan's utterances, whose ``num_samples`` and ``trim_start`` are among their ``facts``."""

    plan: ShardPlan
    extractor: Extractor
    positions: Array
    facts: Array
    read: Callable[[str, int], Array] | None = None
    """Gives an audio stream's rows for the n-th of these utterances. The lengths do not need it."""

    def _timing(self, number: int) -> Timing:
        position, read = self.positions.item(number), self.read
        rows = self.extractor.count_rows(self.facts["num_samples"].item(position))
        trimmed_s = self.facts["trim_start"].item(position) / self.plan.recipe.audio.sample_rate
        return Timing(rows, trimmed_s, None if read is None else lambda name: read(name, number))

    def _runs(self, name: str) -> Iterator[tuple[Array, list[int]]]:
        """The joined rows of a few utterances at a time, and how many each has."""
        labeller, encoded = self.plan.labellers[name], self.plan.labels[name]
        for start, stop in spans(len(self.positions), _RUN_UTTERANCES):
            timings = map(self._timing, range(start, stop))
            yield labeller.joined_rows(list(encoded.take(self.positions[start:stop]).encoded()), timings)

    def lengths(self, name: str) -> Array:
        return np.fromiter((length for _, lengths in self._runs(name) for length in lengths), np.int64)

    def crcs(self, name: str) -> Array:
        pieces = (
            rows[start:stop]
            for rows, lengths in self._runs(name)
            for start, stop in pairwise(boundaries(np.array(lengths)).tolist())
        )
        return np.fromiter(map(crc32, pieces), np.uint32)

    def write(self, name: str, draft: Draft) -> None:
        """Write a stream into a draft that was laid out for just these utterances."""
        with RowWriter(draft.path, {name: draft.streams[name]}) as writer:
            first = 0
            for rows, lengths in self._runs(name):
                writer.write_joined(name, draft.places(name, np.arange(first, first + len(lengths))), rows)
                first += len(lengths)


def header_of(extractor: Extractor) -> BundleHeader:
    recipe, kernel_streams = extractor.recipe, extractor.kernel_streams if extractor.kernel else None
    revisions, tools = current_revisions(recipe), required_tools(recipe)
    return BundleHeader("prepare", recipe.document(), NUMERICS, revisions, tools, kernel_streams)


@dataclass(frozen=True)
class Sealer:
    """Makes shards of drafts, with what all of a run's shards share."""

    header: BundleHeader
    """As it is stored."""
    roots: Roots
    has_parts: bool
    sharded: bool

    def seal(self, plan: ShardPlan, result: ShardResult, ledger: Ledger, record: bytes | None) -> None:
        assert result.draft
        packed, facts = result.packed, result.facts
        manifest = plan.manifest.take(packed)
        table = sources.to_table(facts, packed) | self.listed_columns(manifest)
        table["duration"] = (facts["trim_stop"] - facts["trim_start"])[packed] / plan.recipe.audio.sample_rate
        table |= checksum_columns({name: crcs[packed] for name, crcs in result.crcs.items()})
        result.draft.seal(manifest.ids.fixed_width(), table, self.header, ledger, record=record)

    def listed_columns(self, manifest: Manifest) -> Table:
        """What the corpus's lists say of some utterances. A column that none of them needs is left out."""
        table: Table = {"source": Texts.of(map(lru_cache(1)(self.roots.name), manifest.sounds.paths))}
        texts = [manifest.transcripts, manifest.raw_transcripts]
        texts += [
            Texts.of(values if any(values) else ()) for values in (manifest.speakers, manifest.splits, manifest.extras)
        ]
        table |= {name: column for name, column in zip(TEXT_COLUMNS, texts, strict=True) if len(column.data)}
        if self.has_parts and "split" in table:
            table[PART_COLUMN] = table["split"]
        if manifest.lines.any() and not self.sharded:
            table[ORDER_COLUMN] = manifest.ranks.astype("<i4")
        return table


def list_order(plan: ShardPlan, result: ShardResult) -> Array | None:
    packed = result.packed
    return plan.manifest.ranks[packed].astype("<i4") if plan.manifest.lines[packed].any() else None
