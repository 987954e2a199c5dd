"""Builds one shard, with its header and columns: the same routine on a laptop and on a cluster's worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import numpy as np
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.audio.header import Note
from speechpack.bundle.columns import Table, Texts, fixed_width
from speechpack.bundle.copy import FilledDraft, checksum_columns
from speechpack.bundle.draft import Draft, RowWriter
from speechpack.bundle.schema import BundleHeader
from speechpack.commands.prepare import journal, sources
from speechpack.commands.prepare.journal import Outcome
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.sources import Task
from speechpack.commands.prepare.worker import BatchWorker, Fingerprints, Spools
from speechpack.core.arrays import Array, boundaries, spans
from speechpack.core.errors import Fault, SpeechpackError, attempt
from speechpack.core.terminal import Advance
from speechpack.corpus.listing import Listing
from speechpack.streams.extractor import NUMERICS, Extractor, required_tools
from speechpack.streams.fingerprints import current_revisions
from speechpack.streams.kind import Timing

_RUN_UTTERANCES = 128


class Labels:
    """The labels of some of a plan's utterances, whose ``num_samples`` and ``trim_start`` are among their ``facts``."""

    def __init__(
        self,
        plan: ShardPlan,
        extractor: Extractor,
        positions: Array,
        facts: Array,
        read: Callable[[str, int], Array] | None = None,
    ) -> None:
        """``read`` gives an audio stream's rows for the n-th of these utterances. The lengths do not need it."""
        self._plan, self._extractor, self._positions, self._facts, self._read = plan, extractor, positions, facts, read

    def _timing(self, number: int) -> Timing:
        position, read = self._positions.item(number), self._read
        rows = self._extractor.count_rows(self._facts["num_samples"].item(position))
        trimmed_s = self._facts["trim_start"].item(position) / self._plan.recipe.audio.sample_rate
        return Timing(rows, trimmed_s, None if read is None else lambda name: read(name, number))

    def _runs(self, name: str) -> Iterator[tuple[Array, list[int]]]:
        """The joined rows of a few utterances at a time, and how many each has."""
        labeller, encoded = self._plan.labellers[name], self._plan.labels[name]
        for start, stop in spans(len(self._positions), _RUN_UTTERANCES):
            positions = self._positions[start:stop].tolist()
            timings = map(self._timing, range(start, stop))
            yield labeller.joined_rows([encoded[position] for position in positions], timings)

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
                writer.write_joined(name, draft.slots(name, np.arange(first, first + len(lengths))), rows)
                first += len(lengths)


_MAX_ROUNDS = 10


class ShardResult:
    """What became of a shard's utterances. Positions are those of its plan, whether or not they were packed."""

    def __init__(self, plan: ShardPlan, extractor: Extractor) -> None:
        count = len(plan.utterances)
        self.facts = np.zeros(count, sources.facts_dtype(extractor))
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
        sources.store(self.facts, position, outcome.facts)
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
        self.worker = BatchWorker(plan.recipe, Fingerprints.of(self.extractor), str(journal.new_path(folder)))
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
                    task.identity = sources.as_dict(result.facts, task.position)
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


_TEXT_COLUMNS = ("transcript", "raw_transcript", "speaker", "split", "extra")


def header_of(extractor: Extractor) -> BundleHeader:
    recipe, kernel_streams = extractor.recipe, extractor.kernel_streams if extractor.kernel else None
    revisions, tools = current_revisions(recipe), required_tools(recipe)
    return BundleHeader("prepare", recipe.document(), NUMERICS, revisions, tools, kernel_streams)


def filled_drafts(plans: Sequence[ShardPlan], results: Sequence[ShardResult], listing: Listing) -> list[FilledDraft]:
    return [
        FilledDraft(
            result.draft,
            fixed_width(plan.utterances[position].id for position in result.packed),
            partial(table_of, plan, result, listing),
        )
        for plan, result in zip(plans, results, strict=True)
        if result.draft
    ]


def table_of(plan: ShardPlan, result: ShardResult, listing: Listing) -> Table:
    """The columns of a shard's packed utterances."""
    packed = result.packed
    utterances = [plan.utterances[position] for position in packed.tolist()]
    table = sources.to_table(result.facts, packed) | checksum_columns(
        {n: crcs[packed] for n, crcs in result.crcs.items()}
    )
    table["duration"] = (result.facts["trim_stop"] - result.facts["trim_start"])[packed] / plan.recipe.audio.sample_rate
    table["source"] = Texts.of(listing.roots.name(utterance.location) for utterance in utterances)
    for name in _TEXT_COLUMNS:
        if any(map(attrgetter(name), utterances)):
            table[name] = Texts.of(map(attrgetter(name), utterances))
    return table
