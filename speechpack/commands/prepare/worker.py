"""What a worker does with a batch of utterances: it copies the rows that exist already, and computes the others.

Rows go into their slots in the draft. Those that have no slot yet, or one of another size, go into a spool beside the
journal, from which a later batch copies them. The size of an encoded stream is known only once it is made, so that
always takes this way.
"""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from speechpack import kernel
from speechpack.audio.clip import Clip
from speechpack.audio.header import Note
from speechpack.audio.recording import OpenRecordings
from speechpack.bundle import stores
from speechpack.bundle.draft import RowWriter, read_blocks
from speechpack.bundle.spool import Spool
from speechpack.commands.prepare import journal
from speechpack.commands.prepare.batch import Batch, Results, Task
from speechpack.commands.prepare.journal import Fingerprints, Outcome, StoredRows
from speechpack.commands.prepare.sources import (
    NUM_WARNINGS,
    PAIRED_DIGEST,
    SOURCE_FACTS,
    facts_dtype,
    identify,
    in_folder,
)
from speechpack.core.arrays import Array, fit, joined
from speechpack.core.errors import Fault, attempt
from speechpack.features.chain import Chain, Signal, run_chain
from speechpack.features.quality import measure_quality
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe

_PAIR_SLACK_S = 0.025
_GROUP_SAMPLES = 1 << 16

_per_thread = threading.local()
_source_of = itemgetter(*SOURCE_FACTS)


@dataclass(frozen=True)
class BatchWorker:
    """The function that a pool calls with each batch. Its tasks have slots if it has a ``draft``."""

    recipe: Recipe
    fingerprints: Fingerprints
    journal: Path
    draft: Path | None = None

    def __call__(self, batch: Batch) -> Results:
        key = self.recipe, kernel.choose()
        if getattr(_per_thread, "key", None) != key:
            _per_thread.key, _per_thread.extractor = key, Extractor(self.recipe)
        extractor = _per_thread.extractor
        with ExitStack() as stack:
            answers = _BatchRun(self, extractor, stack).run(list(batch))
        return Results.of(answers, facts_dtype(extractor), list(extractor.streams))


class _Work(Struct, gc=False):
    """One utterance on its way through the steps."""

    task: Task
    following: Task | None
    outcome: Outcome
    is_in_journal: bool = False
    donors: dict[str, Outcome] = {}
    """The entry that each copied stream came from."""
    clip: Clip | None = None
    is_plain: bool = False
    """Whether its file holds the samples as they are, so that reading it again costs less than spooling its rows."""
    signals: dict[str | None, Signal] | None = None


class _BatchRun:
    """The work on one batch. What it opens stays open until ``stack`` is closed."""

    def __init__(self, worker: BatchWorker, extractor: Extractor, stack: ExitStack) -> None:
        self._worker, self._fingerprints, self._extractor, self._stack = worker, worker.fingerprints, extractor, stack
        self._recordings = stack.enter_context(OpenRecordings())
        self._journal = stack.enter_context(journal.opened(worker.journal))
        self._writer = stack.enter_context(RowWriter(worker.draft, extractor.streams)) if worker.draft else None
        self._draft = os.fsencode(worker.draft or "")
        self._rate, self._by_kernel = extractor.recipe.audio.sample_rate, extractor.kernel is not None
        self._encoded = [name for name, stream in extractor.streams.items() if stream.is_encoded]
        self._answers: dict[int, Outcome | Fault] = {}

    @cached_property
    def _spool(self) -> tuple[Spool, bytes]:
        spool = self._stack.enter_context(Spool(self._worker.journal.parent, self._extractor.streams))
        return spool, os.fsencode(spool.path)

    def run(self, tasks: Sequence[Task]) -> dict[int, Outcome | Fault]:
        """Short utterances take each step in a group, which keeps the step's code in the CPU's caches."""
        group, held = [], 0
        for task, following in zip_longest(tasks, tasks[1:]):
            work = _Work(task, following, Outcome(task.id, self._fingerprints.chain, by_kernel=self._by_kernel))
            group += self._take_step(self._read, [work])
            held += len(work.clip.samples) if work.clip else _GROUP_SAMPLES
            if held >= _GROUP_SAMPLES or following is None:
                self._take_step(self._compute, self._take_step(self._measure, group))
                group, held = [], 0
        return self._answers

    def _take_step(self, step: Callable[[_Work], bool], group: list[_Work]) -> list[_Work]:
        """Returns those that need the next step. The others get their answer."""
        unfinished = []
        for work in group:
            try:
                if step(work):
                    unfinished.append(work)
                    continue
                self._answers[work.task.position] = work.outcome
                if not work.is_in_journal:
                    self._journal.add(work.outcome)
            except Fault as fault:
                self._answers[work.task.position] = Fault(fault.reason, fault.detail)
                self._journal.add(Outcome(work.task.id))
            work.clip = work.signals = None
        return unfinished

    def _read(self, work: _Work) -> bool:
        """Copy what exists, and decode the audio if that is not all."""
        task, following, outcome = work.task, work.following, work.outcome
        identity = task.identity or identify(task, self._recordings)
        if task.earlier and (entries := self._entries(task, identity)):
            sized = next((own for own in entries if all(self._holds(own, name) for name in self._encoded)), None)
            if sized and not self._fits(sized, task):  # its lengths are all that is needed now
                work.outcome, work.is_in_journal = replace(sized, rows={}), True
                work.outcome.sizes = {name: sized.sizes[name] for name in self._encoded}
                return False
            outcome.is_spooled = sized is None
            work.donors = self._copy_streams(task, entries, identity, outcome)
            if outcome.facts:
                return False
        outcome.facts = identify(task, self._recordings) if task.identity else identity  # that may be out of date
        recording = task.open(self._recordings)
        next_start = following.segment.start if following and following.location == task.location else None
        work.clip = recording.clip(task.segment, next_start, for_rate=self._rate)
        work.is_plain = recording.header.decoder == "pcm" and recording.header.channels == 1
        return True

    def _holds(self, entry: Outcome, name: str) -> bool:
        """Whether an entry has a stream just as this run stores it."""
        stored, ours = entry.rows.get(name), (self._fingerprints.streams[name], self._extractor.streams[name].store)
        return stored is not None and (stored.fingerprint, stored.store) == ours

    def _fits(self, entry: Outcome, task: Task) -> bool:
        if not task.slots or entry.facts["num_samples"] != task.num_samples:
            return False
        return all(entry.sizes[name] == task.slots[name].rows for name in self._encoded)

    def _entries(self, task: Task, identity: Mapping[str, Any]) -> list[Outcome]:
        """The journal's entries for this very source and chain, newest first."""
        wanted = self._fingerprints.chain, _source_of(identity)
        may_be_resampled = (
            identity["source_rate"] != self._rate or task.partners
        )  # which each engine does in its own way
        return [
            entry
            for entry in journal.read(task.earlier)
            if (entry.chain, _source_of(entry.facts)) == wanted
            and (entry.by_kernel == self._by_kernel or not may_be_resampled)
        ]

    def _copy_streams(
        self, task: Task, entries: list[Outcome], identity: Mapping[str, Any], outcome: Outcome
    ) -> dict[str, Outcome]:
        """Copy what can be copied, note it in the outcome, and return the entry that each stream came from.

        If one entry gave everything, the outcome gets its facts too, and nothing is left to do.
        """
        donors, names = {}, self._extractor.streams
        for name in names:
            if donor := next((entry for entry in entries if self._copy(entry, name, task, identity, outcome)), None):
                donors[name] = donor
        first = next(iter(donors.values()), None)
        if first is None or any(donors.get(name) is not first for name in names):
            return donors
        if first.notes is not None and first.by_kernel == outcome.by_kernel and _same_partners(first.facts, identity):
            outcome.facts, outcome.notes = first.facts, first.notes
        return donors

    def _copy(self, entry: Outcome, name: str, task: Task, identity: Mapping[str, Any], outcome: Outcome) -> bool:
        """Copy a stream that the entry has in our store, or in a lossless one. Returns whether it was whole."""
        stored, stream = entry.rows.get(name), self._extractor.streams[name]
        if stored is None or stored.fingerprint != self._fingerprints.streams[name]:
            return False
        if self._extractor.makers[name].folder and not _same_partners(entry.facts, identity):
            return False
        is_converted = stored.store != stream.store
        if is_converted and (stored.store not in stores.LOSSLESS or (stream.is_encoded and not outcome.is_spooled)):
            return False
        count = entry.sizes.get(name) or self._extractor.count_rows(entry.facts["num_samples"])[name]
        with suppress(FileNotFoundError), open(entry.file, "rb", buffering=0) as file:
            blocks = read_blocks(file.fileno(), theirs := stream.stored_as(stored.store), stored.offset, count)
            if not is_converted:
                in_place = entry.file == self._draft
                return self._store(name, blocks, count, task, outcome, in_place=in_place) == stored.crc
            data = np.concatenate([np.zeros((0, *theirs.as_stored.shape), theirs.as_stored.dtype), *blocks])
            if crc32(data) == stored.crc:
                (rows,) = stores.converted([data], theirs, stream)
                return self._store(name, [rows], len(rows), task, outcome) is not None
        return False

    def _store(
        self, name: str, blocks: Iterable[Array], count: int, task: Task, outcome: Outcome, *, in_place: bool = False
    ) -> int | None:
        """Write ``count`` stored rows of one stream, and return their checksum if that many came and had room."""
        named = ((name, block) for block in blocks)
        if outcome.is_spooled:
            spool, outcome.file = self._spool
            place = spool.add_blocks({name: count}, named)[name]
            offset, crc = place.offset, place.crc if place.length == count else None
        else:
            assert self._writer and task.slots
            slot, outcome.file = task.slots[name], self._draft
            if slot.rows != count:
                return None
            offset, crc = slot.offset, self._writer.write({name: slot}, named, in_place=in_place)[name]
        if crc is not None:
            self._note_rows(outcome, name, offset, crc, count)
        return crc

    def _note_rows(self, outcome: Outcome, name: str, offset: int, crc: int, count: int) -> None:
        stream = self._extractor.streams[name]
        outcome.rows[name] = StoredRows(self._fingerprints.streams[name], offset, crc, stream.store)
        if stream.is_encoded:
            outcome.sizes[name] = count

    def _measure(self, work: _Work) -> bool:
        """Run the audio chain, and find the utterance's facts. Returns whether its rows are to be made now."""
        extractor, task, outcome, facts = self._extractor, work.task, work.outcome, work.outcome.facts
        clip, work.clip = work.clip, None  # a long one is worth freeing before its streams are made
        assert clip
        samples = clip.resampled(self._rate, extractor.kernel)
        bounds_only = work.is_plain and samples is clip.samples and not task.slots and not self._encoded
        signal = run_chain(samples, extractor.chain, clip.peak, bounds_only=bounds_only)
        num_samples = facts["num_samples"] = signal.stop - signal.start
        facts["trim_start"], facts["trim_stop"] = signal.bounds
        if num_samples != task.num_samples:  # there are no slots yet, or the header was a little wrong
            if attempt(extractor.check_length, num_samples) or (bounds_only and not task.failed_before):
                outcome.rows, outcome.is_spooled = {}, False
                return False
            if bounds_only:  # only now, so that of two faults every run finds the same
                signal = run_chain(samples, extractor.chain, clip.peak)
            _turn_to_spool(work)
        facts["samples_digest"] = clip.digest()
        facts |= measure_quality(clip.samples, clip.rate, clip.low, clip.high, extractor.kernel)
        facts["source_s"] = clip.seconds
        notes = outcome.notes = clip.notes + _chain_notes(signal, extractor.chain)
        signals = work.signals = {None: signal}
        for folder in task.partners or ():
            signals[folder] = signal.paired(self._paired(task, work.following, folder, len(samples), notes))
        facts |= extractor.facts(signals)
        facts[NUM_WARNINGS] = len(set(notes))
        return True

    def _paired(self, task: Task, following: Task | None, folder: str, count: int, notes: list[Note]) -> Array:
        """``count`` samples of the utterance's partner in a folder."""
        assert task.partners
        location, segment = task.partners[folder]
        after = following.partners[folder] if following and following.partners else None
        with in_folder(folder):
            recording = self._recordings.get(location, task.raw_rate, lane=folder)
            next_start = after[1].start if after and after[0] == location else None
            clip = recording.clip(segment, next_start, for_rate=self._rate)
        notes += [(reason, f"in the folder {folder!r}: {detail}") for reason, detail in clip.notes]
        rate = self._rate
        samples = clip.resampled(rate, self._extractor.kernel)
        what = f"its partner in {folder!r} lasts {len(samples) / rate:.3f} s, not {count / rate:.3f} s"
        if abs(len(samples) - count) > _PAIR_SLACK_S * rate:
            raise Fault("length_mismatch", f"{what}; align the two recordings")
        if abs(len(samples) - count) > 1:
            notes.append(("length_mismatch", f"{what}; it was cut or padded to match"))
        return fit(samples, count)

    def _compute(self, work: _Work) -> bool:
        """Compute and write the streams that were not copied, or were copied from other samples."""
        extractor, outcome, digest = self._extractor, work.outcome, work.outcome.facts["samples_digest"]
        assert work.signals
        work.donors = {name: own for name, own in work.donors.items() if own.facts["samples_digest"] == digest}
        if not work.donors.keys() >= set(self._encoded):
            _turn_to_spool(work)
        outcome.computed = [name for name in extractor.streams if name not in work.donors]
        blocks = extractor.blocks(work.signals, outcome.computed)
        if outcome.is_spooled:
            self._spool_rows(work, blocks)
            return False
        assert self._writer and work.task.slots
        outcome.file, slots = self._draft, {name: work.task.slots[name] for name in outcome.computed}
        for name, crc in self._writer.write(slots, blocks).items():
            assert crc is not None, "fewer rows than were counted"
            self._note_rows(outcome, name, slots[name].offset, crc, slots[name].rows)
        return False

    def _spool_rows(self, work: _Work, blocks: Iterable[tuple[str, Array]]) -> None:
        outcome, streams = work.outcome, self._extractor.streams
        (spool, outcome.file), counts = self._spool, self._extractor.count_rows(outcome.facts["num_samples"])
        held: dict[str, list[Array]] = {name: [] for name in outcome.computed if name in self._encoded}

        def plain_blocks() -> Iterator[tuple[str, Array]]:
            for name, block in blocks:
                if name in held:
                    held[name].append(block.copy())  # its maker may use the memory again
                else:
                    yield name, block

        places = spool.add_blocks({name: counts[name] for name in outcome.computed if name not in held}, plain_blocks())
        places |= spool.add({name: stores.encode(streams[name], joined(held.pop(name))) for name in list(held)})
        for name, place in places.items():
            assert name in self._encoded or place.length == counts[name], "other rows than were counted"
            self._note_rows(outcome, name, place.offset, place.crc, place.length)


def _turn_to_spool(work: _Work) -> None:
    """All of an utterance's rows lie in one file, so what was copied into its slots does not count."""
    if not work.outcome.is_spooled:
        work.donors, work.outcome.rows, work.outcome.is_spooled = {}, {}, True


def _same_partners(facts: Mapping[str, Any], identity: Mapping[str, Any]) -> bool:
    return facts.get(PAIRED_DIGEST) == identity.get(PAIRED_DIGEST)


def peak_in(detail: str) -> float | None:
    """The most that a note on the recipe's loudness can mean. A bundle keeps that peak only there."""
    return (
        float(found[1]) + 0.005
        if (found := re.match(r"the recipe's loudness gives a peak of ([\d.]+);", detail))
        else None
    )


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
