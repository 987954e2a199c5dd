"""Builds the rows of one shard: the same routine on a laptop and on a cluster's worker."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash

from speechpack.audio.header import Note
from speechpack.bundle.draft import Draft
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, attempt
from speechpack.core.progress import Advance
from speechpack.packing import facts, journal
from speechpack.packing.journal import Outcome
from speechpack.packing.pool import Pool
from speechpack.packing.shard_plan import ShardPlan
from speechpack.packing.sources import Task
from speechpack.packing.worker import BatchWorker, Fingerprints
from speechpack.streams.extractor import Extractor

_MAX_ROUNDS = 10


class ShardResult:
    """What became of a shard's utterances. Positions are those of its plan, whether or not they were packed."""

    def __init__(self, plan: ShardPlan, extractor: Extractor) -> None:
        count = len(plan.utterances)
        self.facts = np.zeros(count, facts.facts_dtype(extractor))
        self.facts["num_samples"] = plan.audio_info["samples"]
        self.crcs = {name: np.zeros(count, np.uint32) for name in plan.streams}
        self.computed = {name: np.zeros(count, bool) for name in extractor.streams}
        self.faults: dict[int, Fault] = {}
        self.notes: dict[int, list[Note]] = {}
        self.draft: Draft | None = None

    @property
    def packed(self) -> Array:
        return np.delete(np.arange(len(self.facts)), np.fromiter(self.faults, np.intp))

    def record(self, position: int, outcome: Outcome | Fault) -> bool:
        """Keep what a worker found, and return whether the utterance's rows are written."""
        if isinstance(outcome, Fault):
            self.faults[position] = outcome
            return False
        if outcome.fault:
            self.faults[position] = Fault(*outcome.fault)
            return False
        if not outcome.file or not outcome.rows:
            for name in ("num_samples", "trim_start"):
                self.facts[name][position] = outcome.facts[name]
            return False
        facts.store(self.facts, position, outcome.facts)
        for name in outcome.computed:
            self.computed[name][position] = True
        for name, stored in outcome.rows.items():
            self.crcs[name][position] = stored.crc
        if outcome.notes:
            self.notes[position] = outcome.notes
        return True


def shard_folder(work_folder: Path, shard: int) -> Path:
    """The folder of a shard's draft and journal."""
    folder = work_folder / f"{shard:05}"
    folder.mkdir(exist_ok=True)
    return folder


class ShardBuilder:
    """Writes a shard's rows into a draft, using whatever its journal knows."""

    def __init__(self, plan: ShardPlan, folder: Path, pool: Pool) -> None:
        self.plan, self.folder, self.pool = plan, folder, pool
        self.extractor = Extractor(plan.recipe)
        self.result = ShardResult(plan, self.extractor)
        self.worker = BatchWorker(
            plan.recipe, Fingerprints.of(self.extractor), plan.raw_rate, str(journal.new_path(folder))
        )

    def build(self, advance: Advance) -> ShardResult:
        plan, result = self.plan, self.result
        ids = [utterance.id for utterance in plan.utterances]
        index = journal.Index(self.folder, ids)
        # Rows get their places first, so lengths that no header gives are measured. So is what failed before.
        unsure = np.flatnonzero(~plan.audio_info["exact"] | index.was_fault).tolist()
        batches = ([plan.task(n)._replace(earlier=index[n]) for n in b] for b in plan.batches(unsure, self.pool.jobs))
        for task, outcome in self.pool.map(self.worker, batches):
            result.record(task.position, outcome)
            advance(0)
        # A fault found only now leaves a gap. Another round closes it, copying the rows that were written.
        for _ in range(_MAX_ROUNDS):
            result.draft = self._lay_out(ids)
            if result.draft is None or self._write(result.draft, index, advance):
                self._remove_other_drafts()
                advance(len(result.faults))
                return result
            index = journal.Index(self.folder, ids)
        raise SpeechpackError(
            "the audio keeps changing while it is read; run the command again when nothing writes to it"
        )

    def _labels(self, position: int, rows: dict[str, int]) -> dict[str, Array]:
        return self.plan.label_rows(position, rows, self.result.facts["trim_start"].item(position))

    def _lay_out(self, ids: list[str]) -> Draft | None:
        result, streams = self.result, self.plan.streams
        lengths = {name: np.zeros(len(ids), np.int64) for name in streams}
        for position in map(int, result.packed):
            rows = attempt(self.extractor.count_kept_rows, result.facts["num_samples"].item(position))
            if isinstance(rows, Fault):
                result.faults[position] = rows
                continue
            label_counts = {name: len(labels) for name, labels in self._labels(position, rows).items()}
            for name, count in (rows | label_counts).items():
                lengths[name][position] = count
        packed = result.packed
        if not len(packed):
            return None
        lengths = {name: values[packed] for name, values in lengths.items()}
        # A draft is named for its contents, so a run that would lay it out in the same way finds it again.
        name_hash = xxhash.xxh3_64("\0".join(ids[n] for n in packed).encode())
        name_hash.update(repr((self.worker.fingerprints, self.plan.recipe.inputs)).encode())
        for values in lengths.values():
            name_hash.update(values.data)
        return Draft(self.folder / f"{name_hash.hexdigest()}.rows", streams, self.plan.recipe.inputs, lengths)

    def _write(self, draft: Draft, index: journal.Index, advance: Advance) -> bool:
        plan, packed = self.plan, self.result.packed
        places = np.zeros(len(plan.utterances), np.intp)
        places[packed] = np.arange(len(packed))

        def task_for(position: int) -> Task:
            slots = draft.slots(places.item(position))
            labels = self._labels(position, {name: slot.rows for name, slot in slots.items()})
            return plan.task(position)._replace(earlier=index[position], slots=slots, labels=labels)

        worker = replace(self.worker, draft=draft.path, streams=draft.streams)
        batches = (list(map(task_for, batch)) for batch in plan.batches(packed.tolist(), self.pool.jobs))
        written = 0
        for task, outcome in self.pool.map(worker, batches):
            if self.result.record(task.position, outcome):
                written += 1
                advance(1)
        if written < len(packed):
            advance(-written)
        return written == len(packed)

    def _remove_other_drafts(self) -> None:
        kept = self.result.draft.path.stem if self.result.draft else None
        for path in self.folder.iterdir():
            if path.suffix != ".journal" and path.stem != kept:
                path.unlink(missing_ok=True)
