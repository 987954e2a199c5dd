"""What a listing ends in: the usable utterances as columns, which are small, and quick to cut and to send to a worker.

A column of few different values is an array of objects, in which equal values are one object.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Self

import numpy as np
from msgspec import structs

from speechpack.audio.recording import Segment
from speechpack.core.arrays import Array, spans
from speechpack.core.columns import Paths, Texts, take
from speechpack.corpus.record import WHOLE, ListedUtterance
from speechpack.storage.locations import DiskFile, Location

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class _Columns:
    def take(self, positions: Array) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        taken = {
            name: column.take(positions) if isinstance(column, _Columns) else take(column, positions)
            for name, column in columns.items()
        }
        return replace(self, **taken)


@dataclass(frozen=True)
class Sounds(_Columns):
    """Where the audio of each of some utterances is."""

    paths: Paths
    inside: Array
    """Its location if it lies inside another file, and else None."""
    starts: Array
    ends: Array
    """NaN for the end of the recording."""
    rules: Array
    """The rest of its segment, as one without times."""

    @classmethod
    def of(cls, utterances: Sequence[ListedUtterance]) -> "Sounds":
        segments = [own.segment for own in utterances]
        rules = (own if own is WHOLE else structs.replace(own, start=0.0, end=None) for own in segments)
        shared: dict[Segment, Segment] = {}
        return cls(
            Paths.of(own.path for own in utterances),
            _objects(None if isinstance(own.audio, str) else own.audio for own in utterances),
            np.fromiter((own.start for own in segments), float),
            np.fromiter((math.nan if own.end is None else own.end for own in segments), float),
            _objects(shared.setdefault(own, own) for own in rules),
        )

    @property
    def is_cut(self) -> Array:
        return np.asarray((self.starts != 0) | ~np.isnan(self.ends))

    def location(self, position: int) -> Location:
        return self.inside[position] or DiskFile(self.paths[position])

    def locations(self) -> list[Location]:
        return [inside or DiskFile(path) for path, inside in zip(self.paths, self.inside, strict=True)]

    def segments(self) -> list[Segment]:
        segments: list[Segment] = self.rules.tolist()
        for position in np.flatnonzero(self.is_cut).tolist():
            start, end = self.starts.item(position), self.ends.item(position)
            segments[position] = structs.replace(segments[position], start=start, end=None if math.isnan(end) else end)
        return segments

    def with_locations(self, locations: dict[int, Location]) -> "Sounds":
        """With some utterances' audio in another place, under the same path."""
        inside = self.inside.copy()
        inside[list(locations)] = _objects(locations.values())
        return replace(self, inside=inside)


@dataclass(frozen=True)
class Manifest(_Columns):
    """The columns have the meanings of ``ListedUtterance``. Rows are made on demand, so changing one has no effect."""

    ids: Texts
    sounds: Sounds
    transcripts: Texts
    has_transcript: Array
    """False where there is not even an empty one."""
    raw_transcripts: Texts
    speakers: Array
    splits: Array
    extras: Array
    files: Array
    lines: Array
    ranks: Array
    listed_s: Array
    """0 where the list gives no length."""
    is_reviewed: Array

    @classmethod
    def of(cls, utterances: Sequence[ListedUtterance]) -> "Manifest":
        """From utterances whose audio has been found."""

        def column(name: str, dtype: type) -> Array:
            return np.fromiter(map(attrgetter(name), utterances), dtype, len(utterances))

        return cls(
            ids=Texts.of(own.id for own in utterances),
            sounds=Sounds.of(utterances),
            transcripts=Texts.of(own.transcript for own in utterances),
            has_transcript=np.fromiter((own.transcript is not None for own in utterances), bool),
            raw_transcripts=Texts.of(own.raw_transcript for own in utterances),
            speakers=column("speaker", object),
            splits=column("split", object),
            extras=column("extra", object),
            files=column("file", object),
            lines=column("line", np.int32),
            ranks=column("rank", np.int32),
            listed_s=np.fromiter((own.listed_s or 0 for own in utterances), float),
            is_reviewed=column("is_reviewed", bool),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, position: int) -> ListedUtterance:
        return next(self.take(np.array([position]))._rows())

    def __iter__(self) -> Iterator[ListedUtterance]:
        return self.rows(np.arange(len(self)))

    def rows(self, positions: Array) -> Iterator[ListedUtterance]:
        for start, stop in spans(len(positions), _ROWS_AT_ONCE):
            yield from self.take(positions[start:stop])._rows()

    def _rows(self) -> Iterator[ListedUtterance]:
        sounds, transcripts, raw_transcripts = self.sounds, list(self.transcripts), list(self.raw_transcripts)
        for n, (id, path, segment) in enumerate(zip(self.ids, sounds.paths, sounds.segments(), strict=True)):
            yield ListedUtterance(
                id,
                sounds.inside[n] or path,
                transcripts[n] if self.has_transcript[n] else None,
                raw_transcripts[n] or None,
                self.speakers[n],
                self.splits[n],
                segment,
                self.extras[n],
                self.files[n],
                self.lines.item(n),
                listed_s=self.listed_s.item(n) or None,
                rank=self.ranks.item(n),
                is_reviewed=self.is_reviewed.item(n),
            )


def _objects(values: Iterable[object]) -> Array:
    return np.fromiter(values, object)
