"""Builds the rows of one shard: the same routine on a laptop and on a cluster's worker."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from speechpack.audio.header import Note
from speechpack.bundle.draft import Draft
from speechpack.commands.prepare import facts, journal
from speechpack.commands.prepare.earlier_rows import Fingerprints
from speechpack.commands.prepare.journal import Outcome
from speechpack.commands.prepare.labels import Labels
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.commands.prepare.sources import Task
from speechpack.commands.prepare.spooling import Spools
from speechpack.commands.prepare.worker import BatchWorker
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, attempt
from speechpack.core.progress import Advance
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
        """Keep what a worker found, and return whether the utterance's rows are in their slots."""
        if isinstance(outcome, Fault):
            self.faults[position] = outcome
            return False
        if outcome.fault:
            self.faults[position] = Fault(*outcome.fault)
            return False
        if not outcome.rows:
            for name in ("num_samples", "trim_start"):
                self.facts[name][position] = outcome.facts[name]
            return False
        facts.store(self.facts, position, outcome.facts)
        for name in outcome.computed:
            self.computed[name][position] = True
        if outcome.is_spooled:
            return False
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
        self._spools = Spools(len(plan.utterances))
        self._is_counted = np.zeros(len(plan.utterances), bool)
        """Whether the progress includes an utterance. It does from when its rows exist."""

    def build(self, advance: Advance) -> ShardResult:
        plan, result = self.plan, self.result
        ids = [utterance.id for utterance in plan.utterances]
        index = journal.Index(self.folder, ids)
        # Rows get their places first. So audio is decoded now if no header gives its length, or if it failed before.
        if unsure := np.flatnonzero(~plan.audio_info["exact"] | index.was_fault).tolist():
            self._run(self.worker, map(partial(_with_earlier, index), plan.batches(unsure, self.pool.jobs)), advance)
            index = journal.Index(self.folder, ids)
        # A fault found only now leaves a gap. Another round closes it, copying the rows that were written.
        for _ in range(_MAX_ROUNDS):
            result.draft = self._lay_out(ids)
            if result.draft is None or self._write(result.draft, index, advance):
                self._remove_other_drafts()
                advance(int(np.count_nonzero(~self._is_counted)))
                return result
            index = journal.Index(self.folder, ids)
        raise SpeechpackError(
            "the audio keeps changing while it is read; run the command again when nothing writes to it"
        )

    def _run(self, worker: BatchWorker, batches: Iterable[Sequence[Task]], advance: Advance) -> int:
        """Record what the workers find, and return how many utterances have their rows in their slots."""
        written = 0
        for task, outcome in self.pool.map(worker, batches):
            position = task.position
            if self.result.record(position, outcome):
                written += 1
                self._spools.release(position)
            elif isinstance(outcome, Outcome) and outcome.is_spooled:
                self._spools.add(position, outcome.file)
            else:
                advance(0)
                continue
            advance(0 if self._is_counted[position] else 1)
            self._is_counted[position] = True
        return written

    def _lay_out(self, ids: list[str]) -> Draft | None:
        result, streams, num_samples = self.result, self.plan.streams, self.result.facts["num_samples"]
        for position in result.packed.tolist():
            if fault := attempt(self.extractor.check_length, num_samples.item(position)):
                result.faults[position] = fault
        packed = result.packed
        if not len(packed):
            return None
        labels = Labels(self.plan, self.extractor, packed, result.facts)
        lengths = self.extractor.count_rows_of_many(num_samples[packed])
        lengths |= {name: labels.lengths(name) for name in self.plan.labellers}
        # A draft is named for its contents, so a run that would lay it out in the same way finds it again.
        name_hash = xxhash.xxh3_64("\0".join(ids[n] for n in packed).encode())
        name_hash.update(repr((self.worker.fingerprints, self.plan.recipe.inputs)).encode())
        for values in lengths.values():
            name_hash.update(values.data)
        return Draft(self.folder / f"{name_hash.hexdigest()}.rows", streams, self.plan.recipe.inputs, lengths)

    def _write(self, draft: Draft, index: journal.Index, advance: Advance) -> bool:
        """Fill a draft, and return whether every utterance's rows did fit."""
        plan, result, packed = self.plan, self.result, self.result.packed

        def with_slots(tasks: list[Task]) -> list[Task]:
            positions = np.array([task.position for task in tasks])
            all_slots = draft.all_slots(self.extractor.streams, np.searchsorted(packed, positions))
            counts = result.facts["num_samples"][positions].tolist()
            for task, slots, count in zip(tasks, all_slots, counts, strict=True):
                task.slots, task.num_samples = slots, count
                if task.position in self._spools:  # its file need not be read again
                    task.identity = facts.as_dict(result.facts, task.position)
            return _with_earlier(index, tasks)

        batches = map(with_slots, plan.batches(packed.tolist(), self.pool.jobs))
        if self._run(replace(self.worker, draft=draft.path), batches, advance) < len(packed):
            return False
        labels = Labels(plan, self.extractor, packed, result.facts, draft.read)
        for name in plan.labellers:
            labels.write(name, draft)
            result.crcs[name][packed] = labels.crcs(name)
        return True

    def _remove_other_drafts(self) -> None:
        kept = self.result.draft.path.stem if self.result.draft else None
        for path in self.folder.iterdir():
            if path.suffix != ".journal" and path.stem != kept:
                path.unlink(missing_ok=True)


def _with_earlier(index: journal.Index, tasks: list[Task]) -> list[Task]:
    for task in tasks if index else ():
        task.earlier = index[task.position]
    return tasks
