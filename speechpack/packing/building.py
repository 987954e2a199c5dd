"""Builds the rows of one shard: the same routine on a laptop and on a cluster's worker."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash

from speechpack.audio.header import Note
from speechpack.bundle.draft import Draft
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, attempt
from speechpack.core.progress import Advance
from speechpack.packing import journal
from speechpack.packing.facts import facts_dtype
from speechpack.packing.journal import Outcome
from speechpack.packing.planning import count_rows
from speechpack.packing.pool import Pool
from speechpack.packing.shard_plan import ShardPlan
from speechpack.packing.worker import BatchWorker, Task
from speechpack.streams.extractor import Extractor
from speechpack.streams.labeller import Timing

_MAX_ROUNDS = 10


@dataclass
class ShardResult:
    """Positions count a job's utterances, whether or not they were packed."""

    facts: Array
    crcs: dict[str, Array]
    computed: Array
    faults: dict[int, Fault] = field(default_factory=dict)
    notes: dict[int, list[Note]] = field(default_factory=dict)
    draft: Draft | None = None

    @property
    def packed(self) -> Array:
        return np.delete(np.arange(len(self.facts)), np.fromiter(self.faults, np.intp))


def build(job: ShardPlan, folder: Path, shard: int, pool: Pool, advance: Advance) -> ShardResult:
    return _Builder(job, folder, shard, pool).run(advance)


class _Builder:
    def __init__(self, job: ShardPlan, folder: Path, shard: int, pool: Pool) -> None:
        self.job, self.folder, self.shard, self.pool = job, folder, shard, pool
        self.extractor = Extractor(job.recipe)
        made = self.extractor.streams | {name: labeller.stream for name, labeller in job.labellers.items()}
        self.streams = {name: made[name] for name in job.recipe.streams}
        count = len(job.utterances)
        crcs = {name: np.zeros(count, np.uint32) for name in self.streams}
        self.built = ShardResult(np.zeros(count, facts_dtype(self.extractor)), crcs, np.zeros(count, bool))
        self.built.facts["num_samples"] = job.heard["samples"]
        self.journal = str(journal.new_path(folder, shard))

    def run(self, advance: Advance) -> ShardResult:
        job, built = self.job, self.built
        ids = [utterance.id for utterance in job.utterances]
        index = journal.Index(self.folder, self.shard, ids)
        # Rows get their places first, so lengths that no header tells are measured. So is what failed before.
        unsure = np.flatnonzero(~job.heard["exact"] | index.was_fault).tolist()
        batches = ([job.item(n)._replace(earlier=index[n]) for n in b] for b in job.batches(unsure, self.pool.jobs))
        for item, outcome in self.pool.map(BatchWorker(job.recipe, job.raw_rate, self.journal), batches):
            self._record(item.position, outcome)
            advance(0)
        # A fault found only now leaves a gap. Another round closes it, copying the rows that were written.
        for _ in range(_MAX_ROUNDS):
            built.draft = self._lay_out(ids)
            if built.draft is None or self._write(built.draft, index, advance):
                self._remove_other_drafts()
                advance(len(built.faults))
                return built
            index = journal.Index(self.folder, self.shard, ids)
        raise SpeechpackError("the audio keeps changing while it is read; run the command again when it is at rest")

    def _record(self, position: int, outcome: Outcome | Fault) -> bool:
        """Keep what a worker found, and tell whether the utterance's rows are written."""
        built = self.built
        if isinstance(outcome, Fault) or outcome.fault:
            built.faults[position] = outcome if isinstance(outcome, Fault) else Fault(*outcome.fault or ("", ""))
            return False
        if not outcome.rows:
            for name in ("num_samples", "trim_start"):
                built.facts[name][position] = outcome.facts[name]
            return False
        built.facts[position] = tuple(outcome.facts[name] for name in built.facts.dtype.names or ())
        built.computed[position] |= not outcome.reused
        for name, (_, crc) in outcome.rows.items():
            built.crcs[name][position] = crc
        if outcome.notes:
            built.notes[position] = outcome.notes
        return True

    def _labels(self, position: int, rows: dict[str, int]) -> dict[str, Array]:
        job = self.job
        timing = Timing(rows, self.built.facts["trim_start"].item(position) / job.recipe.audio.sample_rate)
        return {name: labeller.rows(job.labels[name][position], timing) for name, labeller in job.labellers.items()}

    def _lay_out(self, ids: list[str]) -> Draft | None:
        built = self.built
        lengths = {name: np.zeros(len(ids), np.int64) for name in self.streams}
        for position in map(int, built.packed):
            rows = attempt(count_rows, self.extractor, built.facts["num_samples"].item(position))
            if isinstance(rows, Fault):
                built.faults[position] = rows
                continue
            for name, count in (rows | {n: len(ids) for n, ids in self._labels(position, rows).items()}).items():
                lengths[name][position] = count
        packed = built.packed
        lengths = {name: values[packed] for name, values in lengths.items()}
        # Named for its layout, a draft is found again by a run that would lay it out alike.
        layout = xxhash.xxh3_64("\0".join(ids[n] for n in packed).encode())
        for values in lengths.values():
            layout.update(values.data)
        path = self.folder / f"{self.shard:05}-{layout.hexdigest()}.rows"
        return Draft(path, self.streams, self.job.recipe.inputs, lengths) if len(packed) else None

    def _write(self, draft: Draft, index: journal.Index, advance: Advance) -> bool:
        job, packed = self.job, self.built.packed
        places = np.zeros(len(job.utterances), np.intp)
        places[packed] = np.arange(len(packed))

        def items(batch: list[int]) -> Iterator[Task]:
            for position in batch:
                slots = draft.slots(places.item(position))
                labels = self._labels(position, {name: slot.rows for name, slot in slots.items()})
                yield job.item(position)._replace(earlier=index[position], slots=slots, labels=labels)

        work = BatchWorker(job.recipe, job.raw_rate, self.journal, draft.path, self.streams)
        written = 0
        for item, outcome in self.pool.map(
            work, (list(items(b)) for b in job.batches(packed.tolist(), self.pool.jobs))
        ):
            is_written = self._record(item.position, outcome)
            written += is_written
            advance(is_written)
        if written < len(packed):
            advance(-written)
        return written == len(packed)

    def _remove_other_drafts(self) -> None:
        for path in self.folder.glob(f"{self.shard:05}-*"):
            if path.suffix != ".journal" and (not self.built.draft or path.stem != self.built.draft.path.stem):
                path.unlink(missing_ok=True)
