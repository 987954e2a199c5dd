"""``speechpack.open``: files of utterances, read as one sequence."""

import copy
import json
import operator
import os
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from speechpack.bundle import columns
from speechpack.bundle.columns import Column, Texts
from speechpack.bundle.file import BundleFile, refuse_duplicates
from speechpack.bundle.opening import open_parts
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, boundaries, spans
from speechpack.core.errors import BundleError, NotFoundError, hint, some
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments
from speechpack.storage.files import PathLike
from speechpack.storage.hdf import Identity, decoded


class BundleReader:
    """Utterances by position or id. It can be pickled, and used from forked or spawned processes."""

    def __init__(self, paths: list[Path], identities: list[Identity] | None = None) -> None:
        self.name = some(paths, 3)
        self._paths = [path.absolute() for path in paths]
        self._identities = identities
        self._columns: dict[str, Column | None] = {}
        if identities is None:
            self.parts = open_parts(paths)
            self._identities = [part.file.identity for part in self.parts]
            if len(paths) > 1:
                refuse_duplicates(self.tags, self.name, "merge them with `speechpack import --prefix`")

    def __reduce__(self) -> tuple[Any, ...]:
        return BundleReader, (self._paths, self._identities)

    @cached_property
    def parts(self) -> list[BundleFile]:
        """The files. After unpickling they open on first use, and must still be the same files."""
        parts = open_parts(self._paths)
        if [part.file.identity for part in parts] != self._identities:
            raise BundleError(f"{self.name} was replaced after it was opened; open it again")
        return parts

    def __enter__(self) -> "BundleReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for part in vars(self).get("parts", ()):
            part.close()

    def __repr__(self) -> str:
        return f"<bundle {self.name}: {len(self)} utterances; {', '.join(self.streams)}>"

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator["Utterance"]:
        return (Utterance(self, index) for index in range(len(self)))

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self.find(id) is not None

    def __getitem__(self, key: SupportsIndex | str) -> "Utterance":
        return Utterance(self, self.index(key) if isinstance(key, str) else range(len(self))[operator.index(key)])

    @cached_property
    def ids(self) -> list[str]:
        return decoded(self.tags)

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return self.parts[0].streams

    @property
    def inputs(self) -> str | None:
        """The name of the stream that RETURNN calls ``data``."""
        return self.parts[0].inputs

    @cached_property
    def lengths(self) -> dict[str, Array]:
        """For each stream, the number of rows of every utterance."""
        return {name: self._join([part.lengths[name] for part in self.parts]) for name in self.streams}

    @property
    def recipe(self) -> dict[str, Any] | None:
        """The resolved recipe, or None if the bundle was not made from one."""
        recipe: dict[str, Any] | None = copy.deepcopy(self.parts[0].header.get("recipe"))
        return recipe

    # What follows serves speechpack's own commands, and is no part of the public API.

    @cached_property
    def _firsts(self) -> list[int]:
        firsts: list[int] = boundaries(np.array([len(part) for part in self.parts])).tolist()
        return firsts

    @staticmethod
    def _join(pieces: list[Array]) -> Array:
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @cached_property
    def tags(self) -> Array:
        return self._join([part.tags for part in self.parts])

    @cached_property
    def id_order(self) -> Array:
        return np.argsort(self.tags, kind="stable")

    def find(self, id: str) -> int | None:
        for spelling in (id, unicodedata.normalize("NFC", id)):
            tag = spelling.encode(errors="replace")
            if len(tag) <= self.tags.itemsize:
                place = self.tags.searchsorted(np.array(tag, self.tags.dtype), sorter=self.id_order)
                if place < len(self) and self.tags[self.id_order[place]] == tag:
                    return int(self.id_order[place])
        return None

    def index(self, id: str) -> int:
        index = self.find(id)
        if index is None:
            skipped = next((entry for entry in self.ledger().skipped if entry.id == id), None)
            why = f"it was skipped: {skipped.detail}" if skipped else hint(id, self.ids)
            raise NotFoundError(f"{self.name} has no utterance {id!r}; {why}")
        return index

    def stream(self, name: str) -> StreamInfo:
        if name not in self.streams:
            raise NotFoundError(f"{self.name} has no stream {name!r}; {hint(name, self.streams)}")
        return self.streams[name]

    @cached_property
    def main_stream(self) -> str:
        """The stream that measures time: the first spectral one, else the sound, else the inputs."""
        return self.main_of(self.streams) or self.inputs or next(iter(self.streams))

    def main_first(self) -> list[str]:
        """The streams' names, with the main one moved to the front."""
        return sorted(self.streams, key=lambda name: name != self.main_stream)

    def main_of(self, names: Collection[str]) -> str | None:
        """The first of these streams that is spectral, else sound."""
        timed = [name for name, stream in self.streams.items() if name in names and (stream.spectral or stream.sound)]
        return min(timed, key=lambda name: self.streams[name].sound, default=None)

    def locate(self, index: int) -> tuple[BundleFile, int]:
        """The file that holds an utterance, and its position there."""
        number = bisect_right(self._firsts, index) - 1
        return self.parts[number], index - self._firsts[number]

    def read(self, name: str, index: int, start: int = 0, stop: int | None = None) -> Array:
        """A copy, made without the map, so that reading a whole bundle does not grow the process."""
        self.stream(name)
        part, position = self.locate(index)
        part.file.check()
        return part.read(name, position, start, part.lengths[name].item(position) if stop is None else stop)

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        """Stretches of utterances' rows, mapped into memory where possible. Copy them, and then ``check``."""
        self.check(indices)
        if len(self.parts) == 1:
            return self.parts[0].views(name, indices, starts, stops)
        places = enumerate(map(self.locate, indices.tolist()))
        return [part.views(name, np.array([n]), starts[row, None], stops[row, None])[0] for row, (part, n) in places]

    def check(self, indices: Array) -> None:
        """Refuse to go on if a file that holds these utterances was written over."""
        for part in self.parts if len(self.parts) < 4 else {self.locate(index)[0] for index in indices.tolist()}:
            part.file.check()

    def blocks(self, name: str, index: int) -> Iterator[Array]:
        """An utterance's rows, a few at a time."""
        pieces = spans(self.lengths[name].item(index), self.streams[name].block_rows)
        return (self.read(name, index, start, stop) for start, stop in pieces)

    def column(self, name: str) -> Column | None:
        if name not in self._columns:
            pieces = [part.column(name) for part in self.parts]
            self._columns[name] = columns.join(pieces, [len(part) for part in self.parts])
        return self._columns[name]

    def column_names(self) -> list[str]:
        return sorted({name for part in self.parts for name in part.column_names()})

    def texts(self, name: str) -> Texts | None:
        column = self.column(name)
        return column if isinstance(column, Texts) else None

    def numbers(self, name: str) -> Array | None:
        column = self.column(name)
        return None if isinstance(column, Texts) else column

    @cached_property
    def durations(self) -> Array | None:
        """The seconds of each utterance, if that is known."""
        stored, rate = self.numbers("duration"), self.streams[self.main_stream].frame_rate
        if stored is not None and not np.isnan(stored).any():
            return stored
        return self.lengths[self.main_stream] / rate if rate else None

    def refuse_as_output(self, output: PathLike) -> None:
        if os.path.exists(output) and any(os.path.samefile(output, part.file.path) for part in self.parts):
            raise BundleError(f"{output} is being read, and would be lost; choose another output")

    def train_moments(self) -> dict[str, Moments]:
        """The training part's moments, if these files are parts of one split."""
        found = {name: [part.moments(name, "train_moments") for part in self.parts] for name in self.streams}
        return {
            name: first
            for name, (first, *rest) in found.items()
            if first and all(other and np.array_equal(other.mean, first.mean) for other in rest)
        }

    def ledger(self) -> Ledger:
        return Ledger.merged(part.ledger() for part in self.parts)

    def unread(self) -> list[str]:
        return sorted({name for part in self.parts for name in part.unread})


class Utterance(Mapping[str, Array]):
    """One utterance: its facts as attributes, and its streams by name, read when asked for."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, bundle: BundleReader, index: int) -> None:
        self._bundle, self._index = bundle, index

    def __getitem__(self, name: str) -> Array:
        return self._bundle.read(name, self._index)

    def __iter__(self) -> Iterator[str]:
        return iter(self._bundle.streams)

    def __len__(self) -> int:
        return len(self._bundle.streams)

    def __repr__(self) -> str:
        return f"<utterance {self.id!r}: {', '.join(self)}>"

    def _text(self, name: str) -> str | None:
        column = self._bundle.texts(name)
        return None if column is None else column[self._index]

    @property
    def id(self) -> str:
        return decoded(self._bundle.tags[self._index : self._index + 1])[0]

    @property
    def transcript(self) -> str | None:
        return self._text("transcript")

    @property
    def raw_transcript(self) -> str | None:
        """The text before the corpus's makers normalised it, where they give both."""
        return self._text("raw_transcript") or self.transcript

    @property
    def speaker(self) -> str | None:
        return self._text("speaker") or None

    @property
    def split(self) -> str | None:
        """The corpus's own split."""
        return self._text("split") or None

    @property
    def duration(self) -> float | None:
        """Seconds, after trimming."""
        stored = self._bundle.numbers("duration")
        durations = stored if stored is not None and stored[self._index] >= 0 else self._bundle.durations
        return None if durations is None else float(durations[self._index])

    @property
    def extra(self) -> dict[str, Any]:
        """The corpus's other columns."""
        with self._bundle.locate(self._index)[0].file.reading():
            return dict(json.loads(self._text("extra") or "{}"))


Paths: TypeAlias = PathLike | Iterable[PathLike]
BundleLike: TypeAlias = BundleReader | Paths | Iterable[BundleReader]


def as_paths(source: BundleLike) -> list[Path]:
    if isinstance(source, BundleReader):
        return source._paths
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    return [path for item in source for path in as_paths(item)]


def open_bundle(source: Paths) -> BundleReader:
    """Open a bundle, a folder of shards, a file of RETURNN's, or a list of them as one."""
    return BundleReader(as_paths(source))


@contextmanager
def opened(source: BundleLike) -> Iterator[BundleReader]:
    """Use the caller's bundle, or open one for the length of the block."""
    if isinstance(source, BundleReader):
        yield source
    else:
        with BundleReader(as_paths(source)) as bundle:
            yield bundle
