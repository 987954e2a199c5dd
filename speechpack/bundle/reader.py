"""Reads files of utterances as one sequence. Commands use this class; users get ``speechpack.Bundle``."""

import operator
import os
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np

from speechpack.bundle import columns
from speechpack.bundle.columns import Column, Texts
from speechpack.bundle.file import BundleFile, refuse_duplicates
from speechpack.bundle.header import BundleHeader
from speechpack.bundle.opening import FileSet
from speechpack.bundle.schema import StreamInfo, first_timed
from speechpack.bundle.shards import indexed_files
from speechpack.bundle.utterance import Utterance
from speechpack.core.arrays import Array, as_samples, spans
from speechpack.core.errors import BundleError, NotFoundError, SpeechpackError, hint, some
from speechpack.core.ledger import Ledger
from speechpack.core.options import option
from speechpack.features.moments import Moments, merged
from speechpack.storage.files import PathLike, file_id
from speechpack.storage.handles import OpenFiles
from speechpack.storage.hdf import Identity, decoded


class BundleReader:
    """Utterances by position or id. It can be pickled, and used from forked or spawned processes."""

    audio_root: Path | None = None
    """Where its source audio is, if that is known."""

    def __init__(
        self, paths: Sequence[Path], identities: list[Identity] | None = None, open_files: OpenFiles | None = None
    ) -> None:
        """``identities`` come from a pickle. Readers that share ``open_files`` share its limit."""
        self.name = some(paths, 3)
        self.paths = [path.absolute() for path in paths]
        self._identities = identities
        self._columns: dict[str, Column | None] = {}
        if identities is None:
            self.files = FileSet(paths, open_files or OpenFiles())
            self._identities = [hdf.identity for hdf in self.files.hdf_files]
            if len(paths) > 1:
                refuse_duplicates(self.tags, self.name, "merge them with `speechpack import --prefix`")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.paths, self._identities)

    @cached_property
    def files(self) -> FileSet:
        """After unpickling, the files open on first use, and must still be the same files."""
        files = FileSet(self.paths, OpenFiles())
        if [hdf.identity for hdf in files.hdf_files] != self._identities:
            raise BundleError(f"{self.name} was replaced after it was opened; open it again")
        return files

    def require_files(self) -> FileSet:
        """For work on the files themselves. A mix has none of its own, and raises an error that says so."""
        return self.files

    def __enter__(self) -> "BundleReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if "files" in vars(self):
            self.files.close()

    def __len__(self) -> int:
        return self.files.firsts[-1]

    @property
    def is_whole(self) -> bool:
        """Whether it has every utterance of its files."""
        return len(self) == self.files.firsts[-1]

    def __iter__(self) -> Iterator[Utterance]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: SupportsIndex | str) -> Utterance:
        if isinstance(key, str):
            return Utterance(self, self.index(key))
        position = operator.index(key)
        if not -len(self) <= position < len(self):
            raise IndexError(f"{self.name} has {len(self)} utterances, so none is at position {position}")
        return Utterance(self, position % len(self))

    @cached_property
    def ids(self) -> list[str]:
        return decoded(self.tags)

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return self.files[0].streams

    @property
    def inputs(self) -> str | None:
        """The name of the stream that RETURNN calls ``data``."""
        return self.files[0].inputs

    @cached_property
    def lengths(self) -> dict[str, Array]:
        """For each stream, the number of rows of every utterance."""
        return {name: self._join([file.lengths[name] for file in self.files]) for name in self.streams}

    @property
    def header(self) -> BundleHeader | None:
        """The first file's header, or None if another tool wrote it."""
        return self.files[0].header

    @property
    def recipe(self) -> dict[str, Any] | None:
        """The recipe as it was stored, if there is one. Do not change it."""
        return self.header.recipe if self.header else None

    @property
    def replaced(self) -> list[str]:
        """The streams whose rows are not what the recipe says."""
        return (self.header.replaced or []) if self.header else []

    @property
    def has_checksums(self) -> bool:
        return all(file.header for file in self.files.leading)

    @staticmethod
    def _join(pieces: list[Array]) -> Array:
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @cached_property
    def tags(self) -> Array:
        return self._join([file.tags for file in self.files])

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

    @cached_property
    def own_waveform(self) -> str | None:
        """The stream that holds the utterances' own samples, and not those of a paired folder."""
        settings = (self.recipe or {}).get("streams", {})
        for name, stream in self.streams.items():
            is_waveform = stream.kind == "waveform" and stream.width == 1 and stream.frame_rate
            if is_waveform and not settings.get(name, {}).get("folder"):
                return name
        return None

    def audio(self, index: int) -> Array:
        """An utterance's samples, if they are stored. ``inference.reader`` adds those of its source."""
        if self.own_waveform is None:
            where = f"give {option('audio_root')}: the folder, archive or list that `prepare` was given"
            raise SpeechpackError(f"{self.name} stores no waveform; for the sound of its sources, {where}")
        return as_samples(self.read(self.own_waveform, index))

    def main_first(self) -> list[str]:
        """The streams' names, with the main one moved to the front."""
        return sorted(self.streams, key=lambda name: name != self.main_stream)

    def main_of(self, names: Collection[str]) -> str | None:
        """The first of these streams that is spectral, else sound."""
        return first_timed({name: stream for name, stream in self.streams.items() if name in names})

    def locate(self, index: int) -> tuple[BundleFile, int]:
        """The file that holds an utterance, and its position there."""
        number = bisect_right(self.files.firsts, index) - 1
        return self.files[number], index - self.files.firsts[number]

    def id_of(self, index: int) -> str:
        file, position = self.locate(index)
        return decoded(file.tags[position : position + 1])[0]

    def text_of(self, name: str, index: int) -> str | None:
        """One entry of a column of texts. Only its own file is read."""
        file, position = self.locate(index)
        column = file.column(name)
        return column[position] if isinstance(column, Texts) else None

    def repeats(self) -> list[tuple[Array, float]]:
        """Groups of utterances, each with how often an epoch uses it. The list is empty if all are used once."""
        return []

    def read(self, name: str, index: int, start: int = 0, stop: int | None = None) -> Array:
        """A copy, made without the map, so that reading a whole bundle does not grow the process."""
        self.stream(name)
        file, position = self.locate(index)
        file.hdf.check()
        return file.read(name, position, start, file.lengths[name].item(position) if stop is None else stop)

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        """Stretches of utterances' rows, mapped into memory where possible. Copy them, and then ``check``."""
        if not self.files.can_map:
            stretches = zip(indices.tolist(), starts.tolist(), stops.tolist(), strict=True)
            return [self.read(name, *stretch) for stretch in stretches]
        self.check(indices)
        if len(self.files) == 1:
            return self.files[0].views(name, indices, starts, stops)
        places = enumerate(map(self.locate, indices.tolist()))
        return [file.views(name, np.array([n]), starts[row, None], stops[row, None])[0] for row, (file, n) in places]

    def check(self, indices: Array) -> None:
        """Refuse to go on if a file that holds these utterances was written over."""
        files = self.files if len(self.files) == 1 else {self.locate(index)[0] for index in indices.tolist()}
        for file in files:
            file.hdf.check()

    def blocks(self, name: str, index: int) -> Iterator[Array]:
        """An utterance's rows, a few at a time."""
        file, position = self.locate(index)
        pieces = spans(file.lengths[name].item(position), self.streams[name].block_rows)
        return (self.read(name, index, start, stop) for start, stop in pieces)

    def load_columns(self, names: Iterable[str]) -> None:
        """Read several columns with one visit to each file."""
        pieces: dict[str, list[Column | None]] = {name: [] for name in names if name not in self._columns}
        for file in self.files if pieces else ():
            for name, found in pieces.items():
                found.append(file.read_column(name))
        counts = np.diff(self.files.firsts).tolist()
        while pieces:
            name, found = pieces.popitem()
            self._columns[name] = columns.join(found, counts)

    def column(self, name: str) -> Column | None:
        if name not in self._columns:
            self.load_columns([name])
        return self._columns[name]

    def column_names(self) -> list[str]:
        return sorted({name for file in self.files for name in file.column_names()})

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

    @cached_property
    def _file_ids(self) -> set[tuple[int, int]]:
        return {hdf.file_id for hdf in self.files.hdf_files}

    def refuse_as_output(self, output: PathLike) -> None:
        """Refuse a file that is being read, or a folder whose shards are."""
        paths = indexed_files(Path(output))[1:] if os.path.isdir(output) else [Path(output)]
        if any(path.exists() and file_id(path) in self._file_ids for path in paths):
            raise BundleError(f"{output} is being read, and would be lost; choose another output")

    def stored_moments(self, name: str) -> Moments | None:
        """Those of just these utterances, if the files have them."""
        if not self.is_whole or not self.has_checksums:
            return None
        stream, pieces = self.streams[name], [file.moments(name, "moments") for file in self.files]
        stored = merged(filter(None, pieces), stream.width)
        is_complete = all(pieces) if stream.has_gaps else stored.frames == self.lengths[name].sum()
        return stored if is_complete else None

    def train_moments(self) -> dict[str, Moments]:
        """The training part's moments, if these files are parts of one split."""
        found = {}
        for name in self.streams:
            first, *rest = (file.moments(name, "train_moments") for file in self.files.leading)
            if first and all(other and np.array_equal(other.mean, first.mean) for other in rest):
                found[name] = first
        return found

    def ledger(self) -> Ledger:
        return Ledger.merged(file.ledger() for file in self.files.leading)

    def unread(self) -> list[str]:
        return sorted({name for file in self.files.leading for name in file.unread})
