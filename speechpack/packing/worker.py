"""What a worker process does with a batch of utterances: read their headers, measure them, or write their rows."""

import itertools
import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from speechpack.audio.checks import Clip, check_channel
from speechpack.audio.header import Note
from speechpack.audio.recording import Recording, Segment, measure
from speechpack.audio.source import Location
from speechpack.bundle.rows import RowWriter, Slot, read_blocks
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, fit
from speechpack.core.errors import Fault, attempt
from speechpack.core.limits import check_duration
from speechpack.features.chain import Signal, run_chain
from speechpack.features.chain_settings import Chain
from speechpack.features.quality import measure_quality
from speechpack.packing import journal
from speechpack.packing.journal import Outcome, Pointer
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe

_PAIR_SLACK_S = 0.025
_per_thread = threading.local()


class Task(NamedTuple):
    """One utterance, as a worker needs it."""

    position: int
    id: str
    sources: Mapping[str | None, tuple[Location, Segment]]
    """The corpus's audio under None, and paired audio under its folder's name."""
    earlier: Pointer | None = None
    slots: Mapping[str, Slot] | None = None
    labels: Mapping[str, Array] | None = None


class AudioInfo(NamedTuple):
    """What a header says of an utterance."""

    samples: int
    rate: int
    exact: bool
    notes: list[Note]


class _Recordings:
    """The files of utterances that share a recording, each opened once."""

    def __init__(self, raw_rate: int | None) -> None:
        self._raw_rate = raw_rate
        self._open: dict[str | None, tuple[Location, Recording | Fault]] = {}

    def __enter__(self) -> "_Recordings":
        return self

    def __exit__(self, *exception: object) -> None:
        for folder in list(self._open):
            self._close(folder)

    def _close(self, folder: str | None) -> None:
        _, recording = self._open.pop(folder, (None, None))
        if isinstance(recording, Recording):
            recording.close()

    def get(self, folder: str | None, location: Location) -> Recording:
        if folder not in self._open or self._open[folder][0] != location:
            self._close(folder)
            self._open[folder] = location, attempt(Recording, location, self._raw_rate)
        recording = self._open[folder][1]
        if isinstance(recording, Fault):
            raise _about(folder, recording)
        return recording


def _about(folder: str | None, fault: Fault) -> Fault:
    return Fault(fault.reason, f"in the folder {folder!r}: {fault.detail}" if folder else fault.detail)


def read_headers(raw_rate: int | None, items: Sequence[Task]) -> list[AudioInfo | Fault]:
    def hear(item: Task) -> AudioInfo:
        location, segment = item.sources[None]
        header = recordings.get(None, location).header
        check_channel(segment.channel, header.channels)
        if header.exact or header.declared not in (None, header.frames):
            count, notes = measure(header, segment, header.frames)
            return AudioInfo(count, header.rate, header.exact, notes)
        end = header.frames if segment.end is None else round(segment.end * header.rate)
        count = max(0, end - round(segment.start * header.rate))
        if header.declared:
            check_duration(max(count / header.rate, 1))
        return AudioInfo(count, header.rate, False, list(header.notes))

    with _Recordings(raw_rate) as recordings:
        return [attempt(hear, item) for item in items]


@dataclass(frozen=True)
class BatchWorker:
    """Called with a batch, it writes each utterance's rows into the draft; with no draft, it only measures."""

    recipe: Recipe
    raw_rate: int | None
    journal: str
    draft: Path | None = None
    streams: Mapping[str, StreamInfo] | None = None

    def __call__(self, items: Sequence[Task]) -> list[Outcome]:
        if getattr(_per_thread, "recipe", None) != self.recipe:
            _per_thread.recipe, _per_thread.extractor = self.recipe, Extractor(self.recipe)
        outcomes = []
        writing = RowWriter(self.draft, self.streams or {}) if self.draft else nullcontext()
        with writing as writer, _Recordings(self.raw_rate) as recordings:
            for item, following in zip(items, [*items[1:], None], strict=True):
                utterance = _Utterance(item, following, recordings, _per_thread.extractor, writer)
                outcome = attempt(utterance.process)
                if isinstance(outcome, Fault):
                    outcome = Outcome(item.id, fault=(outcome.reason, outcome.detail))
                if outcome.rows or not outcome.reused:
                    journal.append(self.journal, [outcome])
                outcomes.append(outcome)
        return outcomes


@dataclass
class _Utterance:
    item: Task
    following: Task | None
    recordings: _Recordings
    extractor: Extractor
    writer: RowWriter | None

    def process(self) -> Outcome:
        identity = self._identity()
        earlier = self.item.earlier and self.item.earlier.read()
        if earlier and identity.items() <= earlier.facts.items():
            if self.writer is None or not self._fits(earlier.facts["num_samples"]):
                return Outcome(self.item.id, earlier.facts, reused=True)
            if earlier.rows and (copied := self._copy(earlier, self.writer)):
                return copied
        return self._compute(identity)

    def _identity(self) -> dict[str, Any]:
        """The facts that decide whether earlier rows are still right."""
        sources = {folder: self.recordings.get(folder, at) for folder, (at, _) in self.item.sources.items()}
        own, (start, end, channel) = sources.pop(None), self.item.sources[None][1]
        identity = {
            "source_digest": own.source.digest(),
            "source_rate": own.header.rate,
            "segment_start": start,
            "segment_end": -1.0 if end is None else end,
            "channel": -1 if channel is None else channel,
        }
        if sources:
            paired = [(other.source.digest(), self.item.sources[folder][1]) for folder, other in sources.items()]
            identity["paired_digest"] = xxhash.xxh3_128_digest(repr(paired).encode())
        return identity

    def _fits(self, num_samples: int) -> bool:
        """Whether the draft has room for just this many. A header can be a little off."""
        slots = self.item.slots or {}
        return all(slots[name].rows == rows for name, rows in self.extractor.count_rows(num_samples).items())

    def _clip(self, folder: str | None) -> Clip:
        location, segment = self.item.sources[folder]
        next_location, next_segment = self.following.sources[folder] if self.following else (None, segment)
        recording = self.recordings.get(folder, location)
        try:
            return recording.clip(segment, next_segment.start if next_location == location else None)
        except Fault as fault:
            raise _about(folder, fault) from None

    def _compute(self, facts: dict[str, Any]) -> Outcome:
        recipe, clip = self.extractor.recipe, self._clip(None)
        samples = clip.resampled(recipe.audio.sample_rate)
        signal = run_chain(samples, self.extractor.chain, clip.peak, bounds_only=self.writer is None)
        facts["num_samples"] = signal.stop - signal.start
        facts["trim_start"], facts["trim_stop"] = signal.bounds
        if self.writer is None or not self._fits(facts["num_samples"]):
            return Outcome(self.item.id, facts)
        facts["samples_digest"] = xxhash.xxh3_128_digest(clip.samples.data, seed=clip.rate)
        facts |= measure_quality(clip.samples, clip.rate, clip.low, clip.high)._asdict()
        notes = clip.notes + _chain_notes(signal, self.extractor.chain)
        del clip  # a long one is worth freeing before its streams are made
        signals: dict[str | None, Signal] = {None: signal}
        for folder in recipe.paired_folders():
            signals[folder] = signal.paired(self._paired(folder, len(samples), notes))
        facts |= self.extractor.facts(signals)
        written = self._write(
            self.writer, self.extractor.blocks(signals, self.extractor.streams), Outcome(self.item.id, facts, notes)
        )
        assert written is not None, "fewer rows than were counted"
        return written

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

    def _copy(self, earlier: Outcome, writer: RowWriter) -> Outcome | None:
        """Take the rows from where they lie, if they are still whole."""
        slots = self.item.slots or {}
        in_place = earlier.file == os.fsencode(writer.path)
        with open(earlier.file, "rb", buffering=0) as file:
            blocks = (
                (name, block)
                for name, stream in self.extractor.streams.items()
                for block in read_blocks(file.fileno(), stream, earlier.rows[name][0], slots[name].rows)
            )
            outcome = Outcome(self.item.id, earlier.facts, earlier.notes, reused=True)
            copied = self._write(writer, blocks, outcome, self.extractor.streams if in_place else ())
        is_whole = copied and all(copied.rows[name][1] == earlier.rows[name][1] for name in self.extractor.streams)
        return copied if is_whole else None

    def _write(
        self,
        writer: RowWriter,
        blocks: Iterator[tuple[str, Array]],
        outcome: Outcome,
        in_place: Collection[str] = (),
    ) -> Outcome | None:
        slots = self.item.slots or {}
        for name, crc in writer.write(
            slots, itertools.chain(blocks, (self.item.labels or {}).items()), in_place
        ).items():
            if crc is None:
                return None
            outcome.rows[name] = slots[name].offset, crc
        outcome.file = os.fsencode(writer.path)
        return outcome


def _chain_notes(signal: Signal, chain: Chain) -> list[Note]:
    notes, rate = [], chain.audio.sample_rate
    if signal.overshoot and chain.audio.normalize:
        fate = "it was stored quieter, to fit integers" if chain.stores_integers else "it was stored unclipped"
        notes.append(("over_full_scale", f"the recipe's loudness gives a peak of {signal.overshoot:.2f}; {fate}"))
    if (count := signal.stop - signal.start) > signal.length:
        what = f"audio.length keeps {signal.length / rate:g} s of {count / rate:.2f} s"
        notes.append(("cut_to_length", f"{what}; filters.max_duration_s leaves such utterances out"))
    return notes
