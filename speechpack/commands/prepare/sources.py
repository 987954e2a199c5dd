"""An utterance's audio without its samples: its header, its digest, and the facts that a bundle keeps about it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import xxhash
from msgspec import msgpack

from speechpack.audio.clip import check_channel
from speechpack.audio.header import Header, Note
from speechpack.audio.recording import OpenRecordings, Recording, Segment, measure
from speechpack.bundle.files import BundleFile
from speechpack.commands.prepare.batch import Batch, Task
from speechpack.core.arrays import Array
from speechpack.core.columns import Table
from speechpack.core.errors import Fault, attempt
from speechpack.core.limits import check_duration
from speechpack.features.measures import Quality
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe

_MOST_ESTIMATED_SAMPLES = 1 << 40  # times a rate, it still fits in 64 bits
_DIGEST = "V16"
SOURCE_FACTS = {
    "source_digest": _DIGEST,
    "source_rate": "<i4",
    "segment_start": "<f8",
    "segment_end": "<f8",
    "channel": "<i2",
}
"""Which audio an utterance is made from."""
PAIRED_DIGEST = "paired_digest"
"""The same for all of its paired audio."""
NUM_WARNINGS = "num_warnings"
"""How many warnings its audio gave. If the ledger at hand has another number, the audio is read again."""


def identity_dtype(recipe: Recipe) -> np.dtype[Any]:
    """The facts that decide whether an utterance's sources are unchanged."""
    columns = SOURCE_FACTS | ({PAIRED_DIGEST: _DIGEST} if recipe.paired_folders() else {})
    return np.dtype(list(columns.items()))


def facts_dtype(extractor: Extractor) -> np.dtype[Any]:
    columns = {
        "samples_digest": _DIGEST,
        "num_samples": "<i8",
        "trim_start": "<i8",
        "trim_stop": "<i8",
        NUM_WARNINGS: "<u2",
        **dict.fromkeys(Quality.__annotations__, "<f4"),
        **extractor.columns(),
    }
    return np.dtype([*identity_dtype(extractor.recipe).descr, *columns.items()])


def as_dict(records: Array, position: int) -> dict[str, Any]:
    return dict(zip(records.dtype.names or (), records.item(position), strict=True))


def to_table(facts: Array, positions: Array) -> Table:
    columns = {name: facts[name][positions] for name in facts.dtype.names or ()}
    return {name: own[:, None].view(np.uint8) if own.dtype.kind == "V" else own for name, own in columns.items()}


def read_facts(files: Sequence[BundleFile], dtype: np.dtype[Any]) -> Array | None:
    """The facts of some files, or None if they lack some."""
    facts = np.zeros(sum(map(len, files)), dtype)
    for file, (start, stop) in zip(files, pairwise([0, *accumulate(map(len, files))]), strict=True):
        for name in dtype.names or ():
            if not isinstance(column := file.read_column(name), np.ndarray):
                return None
            facts[name][start:stop] = column.view(dtype[name])[:, 0] if dtype[name].kind == "V" else column
    return facts


@contextmanager
def in_folder(folder: str) -> Iterator[None]:
    """A fault within the block is one of the paired audio in this folder."""
    try:
        yield
    except Fault as fault:
        raise Fault(fault.reason, f"in the folder {folder!r}: {fault.detail}") from None


@dataclass(frozen=True)
class Headers:
    """What their headers say about the utterances of a batch. The dicts are by position in the plan."""

    samples: Array
    rates: Array
    """0 where there is a fault."""
    exact: Array
    notes: dict[int, list[Note]]
    faults: dict[int, Fault]


def read_headers(batch: Batch) -> Headers:
    found, notes, faults = [], {}, {}
    with OpenRecordings() as recordings:
        for task in batch:
            try:
                header = task.open(recordings).header
                count, own_notes = _expected_length(header, task.segment)
            except Fault as fault:
                faults[task.position] = Fault(fault.reason, fault.detail)
                found.append((0, 0, False))
                continue
            found.append((count, header.rate, header.exact))
            if own_notes:
                notes[task.position] = own_notes
    samples, rates, exact = np.array(found, np.int64).T
    return Headers(samples, rates, exact.astype(bool), notes, faults)


def _expected_length(header: Header, segment: Segment) -> tuple[int, list[Note]]:
    check_channel(segment.channel_in(header), header.channels)
    if header.exact or header.declared not in (None, header.frames):
        return measure(header, segment, header.frames)
    end = header.frames if segment.end is None else round(segment.end * header.rate)
    count = min(max(0, end - round(segment.start * header.rate)), _MOST_ESTIMATED_SAMPLES)
    if header.declared:
        check_duration(max(count / header.rate, 1))
    return count, list(header.notes)


def count_seconds(tasks: Batch) -> list[float | Fault]:
    """Decode whole files whose headers give only an estimate of their length."""

    def count(task: Task) -> float:
        with Recording(task.location, task.raw_rate) as recording:
            return sum(map(len, recording.blocks(task.segment, []))) / recording.header.rate

    return [attempt(count, task) for task in tasks]


def digest_samples(tasks: Batch) -> list[tuple[bytes, float] | Fault]:
    """Decode clips, for the digest of their samples and their seconds."""

    def digest(task: Task) -> tuple[bytes, float]:
        clip = task.open(recordings).clip(task.segment, task.segment.start)
        return clip.digest(), clip.seconds

    with OpenRecordings() as recordings:
        return [attempt(digest, task) for task in tasks]


def identify(task: Task, recordings: OpenRecordings) -> dict[str, Any]:
    """The facts that decide whether earlier rows are still right."""
    identity = _source_facts(task.open(recordings), task.segment)
    if task.partners:
        partners = []
        for folder, (location, segment) in task.partners.items():
            with in_folder(folder):
                partners.append(_source_facts(recordings.get(location, task.raw_rate, lane=folder), segment))
        identity[PAIRED_DIGEST] = xxhash.xxh3_128_digest(msgpack.encode(partners))
    return identity


def _source_facts(recording: Recording, segment: Segment) -> dict[str, Any]:
    channel = segment.channel_in(recording.header)
    return {
        "source_digest": recording.source.digest(),
        "source_rate": recording.header.rate,
        "segment_start": float(segment.start),
        "segment_end": -1.0 if segment.end is None else float(segment.end),
        "channel": -1 if channel is None else channel,
    }


def identify_all(dtype: np.dtype[Any], tasks: Batch) -> Array:
    """The identities as records, which are zeros where a source cannot be read."""
    values_of, unknown = itemgetter(*dtype.names or ()), np.zeros(1, dtype).item()
    unpaired = {PAIRED_DIGEST: bytes(16)}
    with OpenRecordings() as recordings:
        found = [attempt(identify, task, recordings) for task in tasks]
    return np.array([unknown if isinstance(own, Fault) else values_of(unpaired | own) for own in found], dtype)
