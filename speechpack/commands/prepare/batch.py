"""What a worker is given, and what it gives back. Both travel as columns, and only a worker makes objects of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from speechpack.audio.header import Note
from speechpack.audio.recording import OpenRecordings, Recording, Segment
from speechpack.bundle.draft import Slot, as_slots
from speechpack.commands.prepare.journal import Outcome, Pointer
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts, take
from speechpack.core.errors import Fault
from speechpack.corpus.manifest import Sounds
from speechpack.storage.locations import DiskFile, Location

Partner: TypeAlias = tuple[str, bool]
"""An utterance's file in a paired folder, and whether that spans its whole recording."""


class Task(Struct, gc=False):
    """One utterance of a batch. ``Batch`` describes the fields."""

    position: int
    id: str
    location: Location
    segment: Segment
    raw_rate: int | None
    partners: Mapping[str, tuple[Location, Segment]] | None = None
    identity: dict[str, Any] | None = None
    earlier: Sequence[Pointer] = ()
    failed_before: bool = False
    slots: Mapping[str, Slot] | None = None
    num_samples: int | None = None

    def open(self, recordings: OpenRecordings) -> Recording:
        return recordings.get(self.location, self.raw_rate)


@dataclass(frozen=True)
class Batch:
    """Some utterances of a plan, with a value for each in every column."""

    positions: Array
    """In the plan."""
    ids: Texts
    sounds: Sounds
    raw_rate: int | None
    channel: int | None
    """The one that the recipe picks."""
    partners: Mapping[str, Sequence[Partner]]
    """By the name of their folder."""
    identities: Array | None = None
    """The result of ``identify``, or zeros where this run does not have it yet."""
    earlier: Sequence[Sequence[Pointer]] | None = None
    """The entries in the journal."""
    failed_before: Array | None = None
    """Whether it had a fault before. All its rows are then made at once, which finds any fault that remains."""
    places: Mapping[str, Array] = field(default_factory=dict)
    """For each stream, the slots as ``Draft.places`` gives them."""
    num_samples: Array | None = None
    """The lengths for which the slots were laid out."""

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "Batch":
        chosen = np.arange(len(self))[part]
        optional = {name: getattr(self, name) for name in ("identities", "earlier", "failed_before", "num_samples")}
        return replace(
            self,
            positions=self.positions[part],
            ids=take(self.ids, chosen),
            sounds=self.sounds.take(chosen),
            partners={folder: found[part] for folder, found in self.partners.items()},
            places={name: places[part] for name, places in self.places.items()},
            **{name: column[part] for name, column in optional.items() if column is not None},
        )

    def __iter__(self) -> Iterator[Task]:
        segments = self.sounds.segments()
        if self.channel is not None:
            segments = [own if own.names_channel else own.replace(channel=self.channel) for own in segments]
        columns = self.positions.tolist(), self.ids, self.sounds.locations(), segments, [self.raw_rate] * len(self)
        tasks = list(map(Task, *columns))
        for name, values in self._optional_fields(segments):
            for task, value in zip(tasks, values, strict=True):
                setattr(task, name, value)
        return iter(tasks)

    def _optional_fields(self, segments: list[Segment]) -> Iterator[tuple[str, Sequence[Any]]]:
        if self.partners:
            paired = {folder: list(map(_paired, found, segments)) for folder, found in self.partners.items()}
            yield "partners", _by_row(paired)
        if self.identities is not None:
            names = self.identities.dtype.names or ()
            identities = (dict(zip(names, values, strict=True)) for values in self.identities.tolist())
            yield "identity", [own if own["source_rate"] else None for own in identities]
        if self.earlier is not None:
            yield "earlier", self.earlier
        if self.failed_before is not None:
            yield "failed_before", self.failed_before.tolist()
        if self.num_samples is not None:
            yield "slots", _by_row({name: as_slots(places) for name, places in self.places.items()})
            yield "num_samples", self.num_samples.tolist()


def _paired(partner: Partner, segment: Segment) -> tuple[Location, Segment]:
    path, spans_recording = partner
    return DiskFile(path), segment if spans_recording else segment.replace(start=0.0, end=None)


def _by_row(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in next(iter(columns.values()))]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    return rows


@dataclass
class Results:
    """What came of a batch. Its utterances are known by their positions in the plan."""

    whole: Array
    """The positions of those that have rows. The next three have a value for each."""
    facts: Array
    crcs: dict[str, Array]
    computed: dict[str, Array]
    notes: dict[int, list[Note]]
    """Of those that have rows, and any warnings."""
    measured: dict[int, tuple[int, int]]
    """The ``num_samples`` and ``trim_start`` of those that were only measured."""
    sizes: dict[int, dict[str, int]]
    """The bytes of each encoded stream."""
    spools: dict[int, bytes]
    """The file of those whose rows wait for a place."""
    faults: dict[int, Fault]

    @classmethod
    def of(cls, answers: Mapping[int, Outcome | Fault], facts: np.dtype[Any], streams: Sequence[str]) -> "Results":
        outcomes = {position: own for position, own in answers.items() if isinstance(own, Outcome)}
        whole = {position: own for position, own in outcomes.items() if own.rows}
        values_of = itemgetter(*facts.names or ())
        return cls(
            whole=np.fromiter(whole, np.intp),
            facts=np.array([values_of(own.facts) for own in whole.values()], facts),
            crcs={name: np.array([own.rows[name].crc for own in whole.values()], np.uint32) for name in streams},
            computed={name: np.array([name in own.computed for own in whole.values()], bool) for name in streams},
            notes={position: own.notes for position, own in whole.items() if own.notes},
            measured={
                position: (own.facts["num_samples"], own.facts["trim_start"])
                for position, own in outcomes.items()
                if not own.rows
            },
            sizes={position: own.sizes for position, own in outcomes.items() if own.sizes},
            spools={position: own.file for position, own in outcomes.items() if own.is_spooled},
            faults={position: own for position, own in answers.items() if isinstance(own, Fault)},
        )

    def lengths(self) -> dict[int, int]:
        """The ``num_samples`` of all that have no fault."""
        whole = dict(zip(self.whole.tolist(), self.facts["num_samples"].tolist(), strict=True))
        return whole | {position: num_samples for position, (num_samples, _) in self.measured.items()}
