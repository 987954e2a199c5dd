"""What a worker process does with a batch of utterances: copy or compute their rows."""

import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from msgspec import Struct

from speechpack import kernel
from speechpack.audio.clip import Clip
from speechpack.audio.header import Note
from speechpack.audio.recording import OpenRecordings
from speechpack.bundle.draft import RowWriter, Slot, read_blocks
from speechpack.bundle.spool import Spool
from speechpack.commands.prepare import journal
from speechpack.commands.prepare.journal import Outcome, StoredRows
from speechpack.commands.prepare.sources import (
    NUM_WARNINGS,
    PAIRED_DIGEST,
    SOURCE_FACTS,
    Task,
    identify,
    in_folder,
)
from speechpack.core.arrays import Array, fit
from speechpack.core.errors import Fault, attempt
from speechpack.features.chain import Chain, Signal, run_chain
from speechpack.features.quality import measure_quality
from speechpack.streams.extractor import NUMERICS, Extractor, Signals
from speechpack.streams.fingerprints import chain_fingerprint, current_revisions, fingerprints
from speechpack.streams.recipe import Recipe

_source_of = itemgetter(*SOURCE_FACTS)


class Fingerprints(NamedTuple):
    """How this run makes its rows. Earlier rows are copied only if they were made in the same way."""

    chain: str
    streams: dict[str, str]

    @classmethod
    def of(cls, extractor: Extractor) -> "Fingerprints":
        streams = fingerprints(extractor, current_revisions(extractor.recipe), extractor.kernel_streams)
        return cls(chain_fingerprint(extractor.chain, NUMERICS), streams)


def matching_entries(task: Task, chain: str, identity: Mapping[str, Any]) -> list[Outcome]:
    """The journal's entries for this very source and chain, newest first."""
    entries = filter(None, (journal.opened(path).read(offset) for path, offset in task.earlier))
    return [entry for entry in entries if entry.chain == chain and _source_of(entry.facts) == _source_of(identity)]


class Copier:
    """Copies streams into a draft, checking each against its CRC."""

    def __init__(self, writer: RowWriter, draft: bytes, extractor: Extractor, fingerprints: Fingerprints) -> None:
        self._writer, self._extractor, self._fingerprints = writer, extractor, fingerprints
        self._draft = draft

    def copy_all(
        self, entries: list[Outcome], slots: Mapping[str, Slot], identity: Mapping[str, Any], outcome: Outcome
    ) -> dict[str, Outcome]:
        """Copy what can be copied, note it in the outcome, and return the entry that each stream came from.

        If one entry gave everything, the outcome gets its facts too, and nothing is left to do.
        """
        donors = {}
        for name, slot in slots.items():
            if donor := next((entry for entry in entries if self._copy(entry, name, slot, identity)), None):
                donors[name], stored = donor, donor.rows[name]
                outcome.file, outcome.rows[name] = self._draft, StoredRows(stored.fingerprint, slot.offset, stored.crc)
        first = next(iter(donors.values()), None)
        if first is None or any(donors.get(name) is not first for name in slots):
            return donors
        if first.notes is not None and first.by_kernel == outcome.by_kernel and _same_partners(first.facts, identity):
            outcome.facts, outcome.notes = first.facts, first.notes
        return donors

    def _copy(self, entry: Outcome, name: str, slot: Slot, identity: Mapping[str, Any]) -> bool:
        """Copy a stream if the entry has it, and return whether it arrived whole."""
        stored = entry.rows.get(name)
        if stored is None or stored.fingerprint != self._fingerprints.streams[name]:
            return False
        if self._extractor.makers[name].folder and not _same_partners(entry.facts, identity):
            return False
        with suppress(FileNotFoundError), open(entry.file, "rb", buffering=0) as file:
            blocks = read_blocks(file.fileno(), self._extractor.streams[name], stored.offset, slot.rows)
            named = ((name, block) for block in blocks)
            return self._writer.write({name: slot}, named, in_place=entry.file == self._draft)[name] == stored.crc
        return False


def _same_partners(facts: Mapping[str, Any], identity: Mapping[str, Any]) -> bool:
    return facts.get(PAIRED_DIGEST) == identity.get(PAIRED_DIGEST)


# Each batch has a spool file of its own, which is removed once its rows are copied. So a run needs little more room
# than its bundle does.


class Spools:
    """Knows which of a shard's utterances wait in which spool, and removes a spool in which none waits."""

    def __init__(self, count: int) -> None:
        self._spool_of = np.full(count, -1, np.int32)
        self._numbers: dict[bytes, int] = {}
        self._files: list[bytes] = []
        self._waiting: list[int] = []

    def __contains__(self, position: int) -> bool:
        return bool(self._files) and self._spool_of.item(position) >= 0

    def add(self, position: int, file: bytes) -> None:
        self.release(position)
        number = self._spool_of[position] = self._numbers.setdefault(file, len(self._files))
        if number == len(self._files):
            self._files.append(file)
            self._waiting.append(0)
        self._waiting[number] += 1

    def release(self, position: int) -> None:
        if position not in self:
            return
        number, self._spool_of[position] = self._spool_of.item(position), -1
        self._waiting[number] -= 1
        if not self._waiting[number]:
            with suppress(FileNotFoundError):
                os.unlink(self._files[number])


_PAIR_SLACK_S = 0.025
_GROUP_SAMPLES = 1 << 16
_per_thread = threading.local()


@dataclass(frozen=True)
class BatchWorker:
    """Called with a batch, it writes each utterance's audio streams into their slots in the draft.

    Rows that have no slot, or one of another size, go into a spool beside the journal.
    """

    recipe: Recipe
    fingerprints: Fingerprints
    journal: str | None
    """Without a journal, the rows are computed and discarded, to find every fault."""
    draft: Path | None = None

    def __call__(self, tasks: Sequence[Task]) -> list[Outcome]:
        key = self.recipe, kernel.choose()
        if getattr(_per_thread, "key", None) != key:
            _per_thread.key, _per_thread.extractor = key, Extractor(self.recipe)
        with ExitStack() as stack:
            return _Processor(self, _per_thread.extractor, stack).run(tasks)


class _Item(Struct, gc=False):
    """An utterance on its way through the steps. Each step fills in what the next one needs."""

    task: Task
    following: Task | None
    outcome: Outcome
    is_known: bool = False
    """Whether the journal has the outcome already."""
    donors: Mapping[str, Outcome] = {}
    clip: Clip | None = None
    is_plain: bool = False
    """Whether the file holds the samples as they are. Reading those again costs less than spooling the rows."""
    signals: Signals | None = None


class _Processor:
    """Processes one batch. What it opens stays open until ``stack`` is closed.

    Short utterances go through each step several at a time. That keeps the step's code in the CPU's caches.
    """

    def __init__(self, worker: BatchWorker, extractor: Extractor, stack: ExitStack) -> None:
        self.worker, self.extractor, self.stack = worker, extractor, stack
        self.recordings = stack.enter_context(OpenRecordings())
        self.journal = stack.enter_context(journal.opened(worker.journal)) if worker.journal else None
        self.writer = stack.enter_context(RowWriter(worker.draft, extractor.streams)) if worker.draft else None
        self.draft = os.fsencode(worker.draft or "")
        self.spool: Spool | None = None
        self.paired_folders = extractor.recipe.paired_folders()

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        chain, by_kernel = self.worker.fingerprints.chain, self.extractor.kernel is not None
        items = [
            _Item(task, following, Outcome(task.id, chain, by_kernel=by_kernel))
            for task, following in zip(tasks, [*tasks[1:], None], strict=True)
        ]
        group, held = [], 0
        for item in items:
            _take_step(self._read, [item])
            group.append(item)
            held += len(item.clip.samples) if item.clip else _GROUP_SAMPLES
            if held >= _GROUP_SAMPLES or item.following is None:
                self._finish(group)
                group, held = [], 0
        return [item.outcome for item in items]

    def _finish(self, group: list[_Item]) -> None:
        _take_step(self._measure, group)
        _take_step(self._compute, group)
        for item in group:
            if self.journal and not item.is_known:
                self.journal.add(item.outcome)

    def _read(self, item: _Item) -> None:
        """Copy the streams that exist already, and decode the audio unless that was all."""
        task, outcome = item.task, item.outcome
        identity = task.identity or identify(task, self.recordings)
        if task.earlier and (entries := matching_entries(task, outcome.chain, identity)):
            if not (self.writer and task.slots) or entries[0].facts["num_samples"] != task.num_samples:
                outcome.facts, item.is_known = entries[0].facts, True
                return
            copier = Copier(self.writer, self.draft, self.extractor, self.worker.fingerprints)
            item.donors = copier.copy_all(entries, task.slots, identity, outcome)
            if outcome.facts:
                return
        outcome.facts = identify(task, self.recordings) if task.identity else identity  # that one may be out of date
        recording = task.open(self.recordings)
        item.is_plain = recording.header.decoder == "pcm" and recording.header.channels == 1
        following = item.following
        is_followed = following and following.location == task.location
        item.clip = recording.clip(task.segment, following.segment.start if following and is_followed else None)

    def _measure(self, item: _Item) -> None:
        """Run the audio chain, and find the utterance's facts and where its rows go."""
        if (clip := item.clip) is None:
            return
        extractor, task, outcome, facts = self.extractor, item.task, item.outcome, item.outcome.facts
        item.clip = None  # a long one is worth freeing before its streams are made
        samples = clip.resampled(extractor.recipe.audio.sample_rate)
        only_measures = not task.slots and item.is_plain and samples is clip.samples and self.journal is not None
        signal = run_chain(samples, extractor.chain, clip.peak, bounds_only=only_measures)
        num_samples = facts["num_samples"] = signal.stop - signal.start
        facts["trim_start"], facts["trim_stop"] = signal.bounds
        if self.journal is None:
            extractor.check_length(num_samples)
        elif num_samples != task.num_samples:  # there are no slots yet, or the header was a little wrong
            item.donors, outcome.rows = {}, {}
            if only_measures or isinstance(attempt(extractor.check_length, num_samples), Fault):
                return
            outcome.is_spooled = True
        facts["samples_digest"] = xxhash.xxh3_128_digest(clip.samples.data, clip.rate)
        facts |= measure_quality(clip.samples, clip.rate, clip.low, clip.high, extractor.kernel)
        notes = outcome.notes = clip.notes + _chain_notes(signal, extractor.chain)
        signals: dict[str | None, Signal] = {None: signal}
        for folder in self.paired_folders:
            signals[folder] = signal.paired(self._paired(item, folder, len(samples), notes))
        facts |= extractor.facts(signals)
        facts[NUM_WARNINGS] = len(set(notes))
        item.signals = signals

    def _paired(self, item: _Item, folder: str, count: int, notes: list[Note]) -> Array:
        assert item.task.partners
        location, segment = item.task.partners[folder]
        following = (item.following.partners or {}).get(folder) if item.following else None
        with in_folder(folder):
            recording = self.recordings.get(location, item.task.raw_rate, lane=folder)
            clip = recording.clip(segment, following[1].start if following and following[0] == location else None)
        notes += [(reason, f"in the folder {folder!r}: {detail}") for reason, detail in clip.notes]
        rate = self.extractor.recipe.audio.sample_rate
        samples = clip.resampled(rate)
        what = f"its partner in {folder!r} lasts {len(samples) / rate:.3f} s, not {count / rate:.3f} s"
        if abs(len(samples) - count) > _PAIR_SLACK_S * rate:
            raise Fault("length_mismatch", f"{what}; align the two recordings")
        if abs(len(samples) - count) > 1:
            notes.append(("length_mismatch", f"{what}; it was cut or padded to match"))
        return fit(samples, count)

    def _compute(self, item: _Item) -> None:
        """Compute and write the streams that were not copied, or were copied from other samples."""
        if (signals := item.signals) is None:
            return
        item.signals, outcome = None, item.outcome
        outcome.computed = list(self.extractor.streams)
        for name, donor in item.donors.items():
            if donor.facts["samples_digest"] == outcome.facts["samples_digest"]:
                outcome.computed.remove(name)
        blocks = self.extractor.blocks(signals, outcome.computed)
        if self.journal is None:
            deque(blocks, maxlen=0)
            return
        fingerprints = self.worker.fingerprints.streams
        if outcome.is_spooled:
            if self.spool is None:
                folder = Path(self.worker.journal or "").parent
                self.spool = self.stack.enter_context(Spool(folder, self.extractor.streams))
            outcome.file = os.fsencode(self.spool.path)
            lengths = self.extractor.count_rows(outcome.facts["num_samples"])
            for name, place in self.spool.add_blocks(lengths, blocks).items():
                outcome.rows[name] = StoredRows(fingerprints[name], place.offset, place.crc)
            return
        assert self.writer and item.task.slots
        outcome.file, slots = self.draft, {name: item.task.slots[name] for name in outcome.computed}
        for name, crc in self.writer.write(slots, blocks).items():
            assert crc is not None, "fewer rows than were counted"
            outcome.rows[name] = StoredRows(fingerprints[name], slots[name].offset, crc)


def _take_step(step: Callable[[_Item], None], items: list[_Item]) -> None:
    """An item that has a fault gets nothing for the later steps to work on."""
    for item in items:
        try:
            step(item)
        except Fault as fault:
            item.outcome = Outcome(item.task.id, fault=(fault.reason, fault.detail))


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
