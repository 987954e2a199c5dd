"""Reads utterances as one sequence. Commands use ``BundleReader``; users get ``speechpack.Bundle``."""

import json
import operator
import os
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np

from speechpack.bundle import columns
from speechpack.bundle.columns import Column, Texts
from speechpack.bundle.files import BundleFile, refuse_duplicates
from speechpack.bundle.schema import BundleHeader, StreamInfo, first_timed
from speechpack.bundle.shards import FileSet, indexed_files
from speechpack.core.arrays import Array, as_samples, spans
from speechpack.core.errors import BundleError, NotFoundError, SpeechpackError, hint, option, some
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments, merged
from speechpack.storage.files import OpenFiles, PathLike, file_id
from speechpack.storage.hdf import Identity, decoded


class Utterance(Mapping[str, Array]):
    """One utterance of a bundle. `utterance["mel"]` reads a stream's rows, as they are stored, into a new array.

    Iterating gives the names of the streams. What the corpus does not say is None.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, bundle: "BundleReader", index: int) -> None:
        self._bundle, self._index = bundle, index

    def __getitem__(self, name: str) -> Array:
        return self._bundle.read(name, self._index)

    def __iter__(self) -> Iterator[str]:
        return iter(self._bundle.streams)

    def __len__(self) -> int:
        return len(self._bundle.streams)

    def __repr__(self) -> str:
        return f"<utterance {self.id!r}: {', '.join(self)}>"

    def audio(self) -> Array:
        """The sound as float32 (samples,), at the recipe's rate, and trimmed and levelled as it says.

        It is the stored waveform if there is one. Otherwise the bundle needs an `audio_root`, where the source is
        read and checked against its digest. A source that has changed is an error.
        """
        return self._bundle.audio(self._index)

    def _text(self, name: str) -> str | None:
        return self._bundle.text_of(name, self._index)

    @property
    def id(self) -> str:
        """The name that is unique in the bundle."""
        return self._bundle.id_of(self._index)

    @property
    def transcript(self) -> str | None:
        """The text as the corpus gives it, before the recipe's steps."""
        return self._text("transcript")

    @property
    def raw_transcript(self) -> str | None:
        """The text before the corpus's makers normalised it, where they give both. Otherwise, the transcript."""
        return self._text("raw_transcript") or self.transcript

    @property
    def speaker(self) -> str | None:
        """The speaker's name."""
        return self._text("speaker") or None

    @property
    def split(self) -> str | None:
        """The corpus's own split, such as `train`."""
        return self._text("split") or None

    @property
    def duration(self) -> float | None:
        """The length in seconds, after trimming."""
        file, position = self._bundle.locate(self._index)
        stored, main = file.column("duration"), self._bundle.main_stream
        if isinstance(stored, np.ndarray) and stored[position] >= 0:
            return float(stored[position])
        rate = file.streams[main].frame_rate
        return float(file.lengths[main][position] / rate) if rate else None

    @property
    def extra(self) -> dict[str, Any]:
        """The corpus's other columns, by name."""
        try:
            return dict(json.loads(self._text("extra") or "{}"))
        except (ValueError, TypeError, RecursionError) as error:
            raise self._bundle.locate(self._index)[0].hdf.damaged("the column `extra` is not JSON") from error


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
