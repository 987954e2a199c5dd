"""What a worker process does with a batch of utterances: measure them, or copy and compute their rows."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from speechpack.audio.checks import Clip
from speechpack.audio.header import Note
from speechpack.bundle.rows import RowWriter, read_blocks
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, fit
from speechpack.core.errors import Fault, attempt
from speechpack.features.chain import Signal, run_chain
from speechpack.features.chain_settings import Chain
from speechpack.features.quality import Quality, measure_quality
from speechpack.packing import journal
from speechpack.packing.facts import NUM_WARNINGS, PAIRED_DIGEST, SOURCE_FACTS
from speechpack.packing.journal import Outcome, StoredRows
from speechpack.packing.sources import OpenRecordings, Task, identify, in_folder
from speechpack.streams.extractor import NUMERICS, Extractor
from speechpack.streams.recipe import Recipe
from speechpack.streams.stored import chain_fingerprint, current_revisions, fingerprints

_PAIR_SLACK_S = 0.025
_per_thread = threading.local()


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
    """Called with a batch, it writes each utterance's rows into the draft. With no draft, it only measures."""

    recipe: Recipe
    fingerprints: Fingerprints
    raw_rate: int | None
    journal: str | None
    draft: Path | None = None
    streams: Mapping[str, StreamInfo] | None = None
    is_trial: bool = False
    """Instead of only measuring, compute the rows and discard them, to find every fault."""

    def __call__(self, tasks: Sequence[Task]) -> list[Outcome]:
        if getattr(_per_thread, "recipe", None) != self.recipe:
            _per_thread.recipe, _per_thread.extractor = self.recipe, Extractor(self.recipe)
        outcomes = []
        writing = RowWriter(self.draft, self.streams or {}) if self.draft else nullcontext()
        with writing as writer, OpenRecordings(self.raw_rate) as recordings:
            for task, following in zip(tasks, [*tasks[1:], None], strict=True):
                processor = _Processor(self, task, following, recordings, _per_thread.extractor, writer)
                outcome = attempt(processor.process)
                if isinstance(outcome, Fault):
                    outcome = Outcome(task.id, fault=(outcome.reason, outcome.detail))
                if self.journal and outcome.facts is not processor.known_facts:
                    journal.append(self.journal, [outcome])
                outcomes.append(outcome)
        return outcomes


@dataclass
class _Processor:
    """Processes one utterance."""

    worker: BatchWorker
    task: Task
    following: Task | None
    recordings: OpenRecordings
    extractor: Extractor
    writer: RowWriter | None
    known_facts: dict[str, Any] | None = None
    """Set where the journal has the result already."""

    def process(self) -> Outcome:
        identity = self.task.identity or identify(self.task, self.recordings)
        earlier = self._earlier(identity)
        outcome = Outcome(self.task.id, self.worker.fingerprints.chain)
        if earlier and not self._has_room(earlier[0].facts["num_samples"]):
            outcome.facts = self.known_facts = earlier[0].facts
            return outcome
        donors = {
            name: donor for name in self.extractor.streams if (donor := self._copy(name, earlier, identity, outcome))
        }
        first = next(iter(donors.values()), None)
        has_all = first is not None and all(donors.get(name) is first for name in self.extractor.streams)
        if first and has_all and first.notes is not None and _same_partners(first.facts, identity):
            outcome.facts, outcome.notes = first.facts, first.notes
            self._write(self.task.labels, self.task.labels.items(), outcome)
        else:
            self._compute(donors, outcome)
        return outcome

    def _earlier(self, identity: dict[str, Any]) -> list[Outcome]:
        """The journal's entries for this very source and chain, newest first."""
        entries = filter(None, (pointer.read() for pointer in self.task.earlier))
        return [
            entry
            for entry in entries
            if entry.chain == self.worker.fingerprints.chain
            and all(entry.facts[name] == identity[name] for name in SOURCE_FACTS)
        ]

    def _has_room(self, num_samples: int) -> bool:
        """Whether there is a draft, with room for just this many. A header can be a little wrong."""
        if self.writer is None:
            return False
        return all(self.task.slots[name].rows == rows for name, rows in self.extractor.count_rows(num_samples).items())

    def _copy(self, name: str, earlier: list[Outcome], identity: dict[str, Any], outcome: Outcome) -> Outcome | None:
        """Copy a stream from the first entry that has it whole, and return that entry."""
        for entry in earlier:
            stored = entry.rows.get(name)
            if stored is None or stored.fingerprint != self.worker.fingerprints.streams[name]:
                continue
            if self.extractor.makers[name].folder and not _same_partners(entry.facts, identity):
                continue
            stream, slot = self.extractor.streams[name], self.task.slots[name]
            in_place = entry.file == os.fsencode(self.worker.draft or "")
            with suppress(FileNotFoundError), open(entry.file, "rb", buffering=0) as file:
                blocks = ((name, block) for block in read_blocks(file.fileno(), stream, stored.offset, slot.rows))
                if self._write([name], blocks, outcome, in_place) and outcome.rows[name].crc == stored.crc:
                    return entry
        return None

    def _write(
        self, names: Iterable[str], blocks: Iterable[tuple[str, Array]], outcome: Outcome, in_place: bool = False
    ) -> bool:
        """Write these streams, note them in the outcome, and return whether the blocks filled their slots."""
        assert self.writer is not None
        slots = {name: self.task.slots[name] for name in names}
        outcome.file = os.fsencode(self.writer.path)
        for name, crc in self.writer.write(slots, blocks, in_place=in_place).items():
            if crc is None:
                return False
            outcome.rows[name] = StoredRows(self.worker.fingerprints.streams[name], slots[name].offset, crc)
        return True

    def _compute(self, donors: Mapping[str, Outcome], outcome: Outcome) -> None:
        """Decode the audio, and compute its facts and the streams that have no donor."""
        extractor, is_trial = self.extractor, self.worker.is_trial
        facts = outcome.facts = identify(self.task, self.recordings)
        clip = self._clip(None)
        samples = clip.resampled(extractor.recipe.audio.sample_rate)
        signal = run_chain(samples, extractor.chain, clip.peak, bounds_only=self.writer is None and not is_trial)
        facts["num_samples"] = signal.stop - signal.start
        facts["trim_start"], facts["trim_stop"] = signal.bounds
        if is_trial:
            extractor.count_kept_rows(facts["num_samples"])
        elif not self._has_room(facts["num_samples"]):
            outcome.rows = {}
            return
        facts["samples_digest"] = xxhash.xxh3_128_digest(clip.samples.data, seed=clip.rate)
        donors = {
            name: donor for name, donor in donors.items() if donor.facts["samples_digest"] == facts["samples_digest"]
        }
        if donor := next(iter(donors.values()), None):
            facts |= {name: donor.facts[name] for name in Quality._fields}
        else:
            facts |= measure_quality(clip.samples, clip.rate, clip.low, clip.high)._asdict()
        outcome.notes = clip.notes + _chain_notes(signal, extractor.chain)
        del clip  # a long one is worth freeing before its streams are made
        signals: dict[str | None, Signal] = {None: signal}
        for folder in extractor.recipe.paired_folders():
            signals[folder] = signal.paired(self._paired(folder, len(samples), outcome.notes))
        facts |= extractor.facts(signals)
        facts[NUM_WARNINGS] = len(set(outcome.notes))
        outcome.computed = [name for name in extractor.streams if name not in donors]
        blocks = extractor.blocks(signals, outcome.computed)
        if is_trial:
            deque(blocks, maxlen=0)
            return
        labels = self.task.labels
        is_whole = self._write([*outcome.computed, *labels], chain(blocks, labels.items()), outcome)
        assert is_whole, "fewer rows than were counted"

    def _clip(self, folder: str | None) -> Clip:
        location, segment = self.task.sources[folder]
        next_location, next_segment = self.following.sources[folder] if self.following else (None, segment)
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
