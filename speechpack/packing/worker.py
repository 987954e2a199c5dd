"""What a worker process does with a batch of utterances: copy or compute their rows."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from speechpack import kernel
from speechpack.audio.checks import Clip
from speechpack.audio.header import Note
from speechpack.bundle.rows import RowWriter, read_blocks
from speechpack.core.arrays import Array, fit
from speechpack.core.errors import Fault, attempt
from speechpack.features.chain import Signal, run_chain
from speechpack.features.chain_settings import Chain
from speechpack.features.quality import measure_quality
from speechpack.packing import journal
from speechpack.packing.facts import NUM_WARNINGS, PAIRED_DIGEST, SOURCE_FACTS
from speechpack.packing.journal import Outcome, StoredRows
from speechpack.packing.sources import OpenRecordings, Task, identify, in_folder
from speechpack.packing.spooling import Spool
from speechpack.streams.extractor import NUMERICS, Extractor
from speechpack.streams.recipe import Recipe
from speechpack.streams.stored import chain_fingerprint, current_revisions, fingerprints

_PAIR_SLACK_S = 0.025
_per_thread = threading.local()
_source_of = itemgetter(*SOURCE_FACTS)


class Fingerprints(NamedTuple):
    """How this run makes its rows. Earlier rows are copied only if they were made in the same way."""

    chain: str
    streams: dict[str, str]

    @classmethod
    def of(cls, extractor: Extractor) -> "Fingerprints":
        streams = fingerprints(extractor, current_revisions(extractor.recipe), extractor.kernel_streams)
        return cls(chain_fingerprint(extractor.chain, NUMERICS), streams)


@dataclass(frozen=True)
class BatchWorker:
    """Called with a batch, it writes each utterance's audio streams into their slots in the draft.

    Rows that have no slot, or one of another size, go into a spool beside the journal.
    """

    recipe: Recipe
    fingerprints: Fingerprints
    raw_rate: int | None
    journal: str | None
    """Without a journal, the rows are computed and discarded, to find every fault."""
    draft: Path | None = None

    def __call__(self, tasks: Sequence[Task]) -> list[Outcome]:
        key = self.recipe, kernel.choose()
        if getattr(_per_thread, "key", None) != key:
            _per_thread.key, _per_thread.extractor = key, Extractor(self.recipe)
        with ExitStack() as stack:
            processor = _Processor(self, _per_thread.extractor, stack)
            return [processor.run(task, following) for task, following in pairwise([*tasks, None]) if task]


class _Processor:
    """Processes the utterances of one batch in turn. What it opens stays open until ``stack`` is closed."""

    task: Task
    following: Task | None

    def __init__(self, worker: BatchWorker, extractor: Extractor, stack: ExitStack) -> None:
        self.worker, self.extractor, self.stack = worker, extractor, stack
        self.recordings = stack.enter_context(OpenRecordings(worker.raw_rate))
        self.journal = stack.enter_context(journal.Appender(worker.journal)) if worker.journal else None
        self.writer = stack.enter_context(RowWriter(worker.draft, extractor.streams)) if worker.draft else None
        self.draft = os.fsencode(worker.draft or "")
        self.paired_folders = extractor.recipe.paired_folders()

    @cached_property
    def spool(self) -> Spool:
        assert self.worker.journal
        return self.stack.enter_context(Spool(Path(self.worker.journal).parent, self.extractor.streams))

    def run(self, task: Task, following: Task | None) -> Outcome:
        self.task, self.following = task, following
        outcome = Outcome(task.id, self.worker.fingerprints.chain, by_kernel=self.extractor.kernel is not None)
        try:
            identity = task.identity or identify(task, self.recordings)
            earlier = self._earlier(identity) if task.earlier else []
            if earlier and earlier[0].facts["num_samples"] != task.num_samples:
                outcome.facts = earlier[0].facts
                return outcome  # the journal has this already
            donors = self._copy_all(earlier, identity, outcome) if earlier else {}
            if not outcome.facts:
                # An identity from earlier in the run may be out of date.
                outcome.facts = identify(task, self.recordings) if task.identity else identity
                self._compute(donors, outcome)
        except Fault as fault:
            outcome = Outcome(task.id, fault=(fault.reason, fault.detail))
        if self.journal:
            self.journal.add(outcome)
        return outcome

    def _earlier(self, identity: dict[str, Any]) -> list[Outcome]:
        """The journal's entries for this very source and chain, newest first."""
        entries = filter(None, (pointer.read() for pointer in self.task.earlier))
        return [
            entry
            for entry in entries
            if entry.chain == self.worker.fingerprints.chain and _source_of(entry.facts) == _source_of(identity)
        ]

    def _copy_all(self, earlier: list[Outcome], identity: dict[str, Any], outcome: Outcome) -> dict[str, Outcome]:
        """Copy what can be copied, and return the entry that each stream came from.

        If one entry gave everything, the outcome gets its facts too, and nothing is left to do.
        """
        streams = self.extractor.streams
        donors = {name: donor for name in streams if (donor := self._copy(name, earlier, identity, outcome))}
        first = next(iter(donors.values()), None)
        if first is None or any(donors.get(name) is not first for name in streams):
            return donors
        if first.notes is not None and first.by_kernel == outcome.by_kernel and _same_partners(first.facts, identity):
            outcome.facts, outcome.notes = first.facts, first.notes
        return donors

    def _copy(self, name: str, earlier: list[Outcome], identity: dict[str, Any], outcome: Outcome) -> Outcome | None:
        """Copy a stream from the first entry that has it whole, and return that entry."""
        assert self.writer and self.task.slots
        stream, slot = self.extractor.streams[name], self.task.slots[name]
        for entry in earlier:
            stored = entry.rows.get(name)
            if stored is None or stored.fingerprint != self.worker.fingerprints.streams[name]:
                continue
            if self.extractor.makers[name].folder and not _same_partners(entry.facts, identity):
                continue
            with suppress(FileNotFoundError), open(entry.file, "rb", buffering=0) as file:
                blocks = ((name, block) for block in read_blocks(file.fileno(), stream, stored.offset, slot.rows))
                if self.writer.write({name: slot}, blocks, in_place=entry.file == self.draft)[name] == stored.crc:
                    outcome.file = self.draft
                    outcome.rows[name] = StoredRows(stored.fingerprint, slot.offset, stored.crc)
                    return entry
        return None

    def _compute(self, donors: Mapping[str, Outcome], outcome: Outcome) -> None:
        """Decode the audio, and compute its facts and the streams that have no donor."""
        extractor, facts, is_trial = self.extractor, outcome.facts, self.journal is None
        clip = self._clip(None)
        samples = clip.resampled(extractor.recipe.audio.sample_rate)
        only_measures = not is_trial and not self.task.slots and samples is clip.samples and self._is_plain()
        signal = run_chain(samples, extractor.chain, clip.peak, bounds_only=only_measures)
        num_samples = facts["num_samples"] = signal.stop - signal.start
        facts["trim_start"], facts["trim_stop"] = signal.bounds
        if is_trial:
            extractor.check_length(num_samples)
        elif num_samples != self.task.num_samples:  # there are no slots yet, or the header was a little wrong
            donors, outcome.rows = {}, {}
            if only_measures or isinstance(attempt(extractor.check_length, num_samples), Fault):
                return
            outcome.is_spooled = True
        digest = facts["samples_digest"] = xxhash.xxh3_128_digest(clip.samples.data, seed=clip.rate)
        facts |= measure_quality(clip.samples, clip.rate, clip.low, clip.high, extractor.kernel)._asdict()
        outcome.notes = clip.notes + _chain_notes(signal, extractor.chain)
        del clip  # a long one is worth freeing before its streams are made
        signals: dict[str | None, Signal] = {None: signal}
        for folder in self.paired_folders:
            signals[folder] = signal.paired(self._paired(folder, len(samples), outcome.notes))
        facts |= extractor.facts(signals)
        facts[NUM_WARNINGS] = len(set(outcome.notes))
        outcome.computed = [
            n for n in extractor.streams if n not in donors or donors[n].facts["samples_digest"] != digest
        ]
        blocks = extractor.blocks(signals, outcome.computed)
        if is_trial:
            deque(blocks, maxlen=0)
        else:
            self._write(blocks, outcome)

    def _is_plain(self) -> bool:
        """Whether the file holds the samples as they are. Reading those again costs less than spooling the rows."""
        header = self.recordings.get(None, self.task.location).header
        return header.decoder == "pcm" and header.channels == 1

    def _write(self, blocks: Iterable[tuple[str, Array]], outcome: Outcome) -> None:
        if outcome.is_spooled:
            writer, outcome.file = self.spool.writer, self.spool.file
            slots = self.spool.reserve(self.extractor.count_rows(outcome.facts["num_samples"]))
        else:
            assert self.writer and self.task.slots
            writer, outcome.file = self.writer, self.draft
            slots = {name: self.task.slots[name] for name in outcome.computed}
        for name, crc in writer.write(slots, blocks).items():
            assert crc is not None, "fewer rows than were counted"
            outcome.rows[name] = StoredRows(self.worker.fingerprints.streams[name], slots[name].offset, crc)

    def _clip(self, folder: str | None) -> Clip:
        location, segment = self.task.source(folder)
        next_location, next_segment = self.following.source(folder) if self.following else (None, segment)
        recording = self.recordings.get(folder, location)
        try:
            return recording.clip(segment, next_segment.start if next_location == location else None)
        except Fault as fault:
            raise in_folder(folder, fault) from None

    def _paired(self, folder: str, count: int, notes: list[Note]) -> Array:
        rate, clip = self.extractor.recipe.audio.sample_rate, self._clip(folder)
        notes += [(reason, f"in the folder {folder!r}: {detail}") for reason, detail in clip.notes]
        samples = clip.resampled(rate)
        what = f"its partner in {folder!r} lasts {len(samples) / rate:.3f} s, not {count / rate:.3f} s"
        if abs(len(samples) - count) > _PAIR_SLACK_S * rate:
            raise Fault("length_mismatch", f"{what}; align the two recordings")
        if abs(len(samples) - count) > 1:
            notes.append(("length_mismatch", f"{what}; it was cut or padded to match"))
        return fit(samples, count)


def _same_partners(facts: Mapping[str, Any], identity: Mapping[str, Any]) -> bool:
    return facts.get(PAIRED_DIGEST) == identity.get(PAIRED_DIGEST)


def _chain_notes(signal: Signal, settings: Chain) -> list[Note]:
    notes: list[Note] = []
    rate = settings.audio.sample_rate
    if signal.overshoot and settings.audio.normalize:
        fate = "it was stored quieter, to fit integers" if settings.stores_integers else "it was stored unclipped"
        notes.append(("over_full_scale", f"the recipe's loudness gives a peak of {signal.overshoot:.2f}; {fate}"))
    if (count := signal.stop - signal.start) > signal.length:
        what = f"audio.length keeps {signal.length / rate:g} s of {count / rate:.2f} s"
        notes.append(("cut_to_length", f"{what}; filters.max_duration_s leaves such utterances out"))
    return notes
