"""The one reader: a list of parts, read as one sequence of utterances. Users get it as ``speechpack.Bundle``."""

import json
import operator
import os
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Self, SupportsIndex

import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.files import BundleFile, refuse_duplicates
from speechpack.bundle.parts import AudioSources, FileSet, Part, Remote
from speechpack.bundle.places import AUDIO, places_of
from speechpack.bundle.schema import CRC, RECIPE_COLUMN, BundleHeader, StreamInfo, first_timed, own_waveform
from speechpack.bundle.shards import indexed_files
from speechpack.core import columns
from speechpack.core.arrays import Array, as_samples, joined, spans
from speechpack.core.columns import Column, Texts
from speechpack.core.errors import BundleError, NotFoundError, SpeechpackError, hint, option, some
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments, merged
from speechpack.storage.files import PathLike, file_id
from speechpack.storage.hdf import OpenFiles, decoded

DAMAGE_ADVICE = "`speechpack inspect --verify` lists all damage, and `prepare --force` builds the bundle again"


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

        It is the stored waveform if there is one. Otherwise the source is read from the corpus, and checked against
        its digest. A source that has changed is an error.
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
    """Utterances by position or id. It can be pickled, and used from forked or spawned processes.

    A bundle that was opened is one part. ``select`` narrows the parts, and ``bundle.mix`` joins those of several
    readers. Neither copies anything, and the result is a reader like any other.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        name: str,
        streams: dict[str, StreamInfo] | None = None,
        owned: Sequence[FileSet | AudioSources] = (),
    ) -> None:
        """Without ``streams``, it has those of its first file. It closes only what is ``owned``."""
        self.parts, self.name, self.owned, self._streams = parts, name, owned, streams
        self._columns: dict[str, Column | None] = {}

    @classmethod
    def open(cls, paths: Sequence[Path | Remote], open_files: OpenFiles | None = None) -> Self:
        """Readers that share ``open_files`` share its limit."""
        files = FileSet.open(paths, open_files)
        reader = cls([Part(files)], some(paths, 3), owned=[files])
        if len(paths) > 1:
            refuse_duplicates(reader.tags, reader.name, "merge them with `speechpack import --prefix`")
        return reader

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.name, self._streams, self.owned)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for resource in self.owned:
            resource.close()

    # Views

    def view(self, parts: Iterable[Part], owned: Sequence[FileSet | AudioSources] = ()) -> "BundleReader":
        """A reader of changed parts of this one. It is open while this one is."""
        return BundleReader(list(parts), self.name, self._streams, owned)

    def select(self, indices: Array) -> "BundleReader":
        """The utterances at these ascending positions.

        A part that is left empty stays, so that the selection keeps the ledger and the statistics of the whole.
        """
        pieces = np.split(indices, np.searchsorted(indices, self._firsts[1:-1]))
        parts = zip(self.parts, pieces, self._firsts, strict=False)
        selection = self.view(part.narrowed(own - first) for part, own, first in parts)
        selection.name = self.name.removesuffix(" (a selection)") + " (a selection)"
        return selection

    def unselected(self) -> "BundleReader":
        """With all the utterances of its files."""
        return self.view(replace(part, positions=None) for part in self.parts)

    # Utterances

    @cached_property
    def _firsts(self) -> list[int]:
        """The position of each part's first utterance, and then the number of all utterances."""
        return [0, *accumulate(map(len, self.parts))]

    def __len__(self) -> int:
        return self._firsts[-1]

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

    @cached_property
    def tags(self) -> Array:
        return joined([part.tags() for part in self.parts])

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

    def _place(self, index: int) -> tuple[Part, BundleFile, int]:
        number = bisect_right(self._firsts, index) - 1
        part, position = self.parts[number], index - self._firsts[number]
        return part, *part.files.locate(position if part.positions is None else part.positions.item(position))

    def locate(self, index: int) -> tuple[BundleFile, int]:
        """The file that holds an utterance, and its position there."""
        return self._place(index)[1:]

    def _holder(self, index: int) -> tuple[Part, BundleFile, int]:
        part, file, position = self._place(index)
        if file.positions is not None:
            file, position = part.files.target_of(file).holder(file.positions.item(position))
        return part, file.opened(), position

    def locate_rows(self, index: int) -> tuple[BundleFile, int]:
        """The same for its rows, which a part may leave in the bundle that it was split from."""
        return self._holder(index)[1:]

    def id_of(self, index: int) -> str:
        part, file, position = self._place(index)
        return part.prefix + decoded(file.tags[position : position + 1])[0]

    def repeats(self) -> list[tuple[Array, float]]:
        """Each corpus's utterances, with how often an epoch uses them. The list is empty if all are used once."""
        if all(part.repeat == 1 for part in self.parts):
            return []
        corpora: dict[tuple[str, float], list[Array]] = {}
        for part, first in zip(self.parts, self._firsts, strict=False):
            corpora.setdefault((part.prefix, part.repeat), []).append(first + np.arange(len(part)))
        return [(joined(indices), repeat) for (_, repeat), indices in corpora.items()]

    # Streams

    @cached_property
    def streams(self) -> dict[str, StreamInfo]:
        return self._streams or self.parts[0].files[0].streams

    def stream(self, name: str) -> StreamInfo:
        if name not in self.streams:
            raise NotFoundError(f"{self.name} has no stream {name!r}; {hint(name, self.streams)}")
        return self.streams[name]

    @property
    def inputs(self) -> str | None:
        """The name of the stream that RETURNN calls ``data``."""
        name = self.parts[0].files[0].inputs
        return name if name in self.streams else None

    @cached_property
    def main_stream(self) -> str:
        """The stream that measures time: the first spectral one, else the sound, else the inputs."""
        others = (name for name in (self.inputs, *self.streams) if name and not self.is_embedding(name))
        return self.main_of(self.streams) or next(others, next(iter(self.streams)))

    def is_embedding(self, name: str) -> bool:
        """Whether a stream of features has one row for each utterance, and so no time."""
        stream = self.streams[name]
        if stream.kind != "features" or stream.frame_rate:
            return False
        return all((part.files.lengths[name] == 1).all() for part in self.parts)

    def main_first(self) -> list[str]:
        """The streams' names, with the main one moved to the front."""
        return sorted(self.streams, key=lambda name: name != self.main_stream)

    def main_of(self, names: Collection[str]) -> str | None:
        """The first of these streams that is spectral, else sound."""
        chosen = (name for name in self.streams if name in names and not self.is_embedding(name))
        return first_timed({name: self.streams[name] for name in chosen})

    @cached_property
    def lengths(self) -> dict[str, Array]:
        """For each stream, the number of rows of every utterance."""
        return {name: joined([part.take(part.files.lengths[name]) for part in self.parts]) for name in self.streams}

    # Rows

    def read(self, name: str, index: int, start: int = 0, stop: int | None = None) -> Array:
        """A copy, made without the map, so that reading a whole bundle does not grow the process."""
        self.stream(name)
        part, file, position = self._holder(index)
        file.hdf.check()
        stop = file.lengths[name].item(position) if stop is None else stop
        if file.streams[name].store == "source":
            return self.sources_of(index).rows(self, index, name)[start:stop]
        return part.relabelled(name, file.read(name, position, start, stop))

    def blocks(self, name: str, index: int) -> Iterator[Array]:
        """An utterance's rows, a few at a time."""
        part, file, position = self._holder(index)
        if (stream := file.streams[name]).is_encoded:
            rows = self.read(name, index)
            return (rows[start:stop] for start, stop in spans(len(rows), stream.block_rows))
        return (part.relabelled(name, block) for block in file.stored_blocks(name, position))

    def checked_blocks(self, name: str, index: int) -> Iterator[Array]:
        """The same, ending in an error if their checksum is wrong."""
        part, file, _ = self._holder(index)
        stored = self.stored_blocks(name, index)
        if file.streams[name].is_encoded:
            list(stored)
            return self.blocks(name, index)
        return (part.relabelled(name, block) for block in stored)

    def stored_blocks(self, name: str, index: int) -> Iterator[Array]:
        """The same as they are in the file: with its class ids, and for an encoded stream as bytes."""
        _, file, position = self._holder(index)
        crc = 0
        for block in file.stored_blocks(name, position):
            crc = crc32(block.data, crc)
            yield block
        stored = file.value(f"{CRC}/{name}", position)
        if stored is not None and crc != stored:
            raise BundleError(f"{self.name}: stream {name!r} of {self.id_of(index)!r} is damaged; {DAMAGE_ADVICE}")

    @cached_property
    def _only_file(self) -> BundleFile | None:
        """Its one file, if its rows are read as they are stored. A batch's rows are then found all at once."""
        first, *others = self.parts
        if others or len(first.files) > 1 or first.label_tables or first.files[0].positions is not None:
            return None
        return first.files[0].opened()

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        """Stretches of utterances' rows, mapped into memory where possible. Copy them, and then ``check``."""
        if self._only_file is not None and self._only_file.streams[name].store != "source":
            self._only_file.hdf.check()
            return self._only_file.views(name, self.parts[0].positions_of(indices), starts, stops)
        places = list(map(self._holder, indices.tolist()))
        for file in {file for _, file, _ in places}:
            file.hdf.check()
        stretches = zip(indices.tolist(), starts.tolist(), stops.tolist(), strict=True)
        return [
            self.read(name, index, start, stop)
            if file.streams[name].store == "source"
            else part.relabelled(name, file.view(name, position, start, stop))
            for (part, file, position), (index, start, stop) in zip(places, stretches, strict=True)
        ]

    def check(self, indices: Array) -> None:
        """Refuse to go on if a file that holds these utterances was written over."""
        only = self._only_file
        for file in {self._holder(index)[1] for index in indices.tolist()} if only is None else [only]:
            file.hdf.check()

    def refuse_lost_targets(self) -> None:
        """Refuse parts that point into a bundle which is gone, or has changed."""
        for part in self.parts:
            for file in (file for file in part.files.leading if file.positions is not None):
                part.files.target_of(file)

    # Columns

    def text_of(self, name: str, index: int) -> str | None:
        """One entry of a column of texts. Only its own file is read."""
        part, file, position = self._place(index)
        column = file.column(name)
        if not isinstance(column, Texts):
            return None
        return part.speaker_name(column[position]) if name == "speaker" else column[position]

    def value_of(self, name: str, index: int) -> Array | None:
        """The same for a column of numbers."""
        file, position = self.locate(index)
        return file.value(name, position)

    def load_columns(self, names: Collection[str]) -> None:
        """Read several columns with one visit to each file."""
        for part in self.parts:
            part.files.load_columns(names)

    def column(self, name: str) -> Column | None:
        if name not in self._columns:
            pieces = [part.column(name) for part in self.parts]
            self._columns[name] = columns.join(pieces, list(map(len, self.parts)))
        return self._columns[name]

    def column_names(self) -> list[str]:
        return sorted({name for file in self.files for name in file.column_names()})

    def has_column(self, name: str) -> bool:
        return any(name in file.column_names() for file in self.leading_files) or name in self.column_names()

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

    # Sound

    @cached_property
    def own_waveform(self) -> str | None:
        """The stream that holds the utterances' own samples, if all parts have it."""
        return own_waveform(self.streams, self.recipe)

    @property
    def has_audio(self) -> bool:
        return all(part.waveform or part.sources for part in self.parts if len(part))

    def _without_audio(self, part: Part) -> SpeechpackError:
        where = f"give {option('audio_root')}: the folder, archive or list that `prepare` was given"
        name = self.name if len(self.parts) == 1 else f"{some(part.files.places, 3)}, in {self.name},"
        recorded = places_of(part.files[0]).get(AUDIO)
        moved = f", and its corpus is no longer at {some(recorded, 3)}" if recorded else ""
        return SpeechpackError(f"{name} stores no waveform{moved}; for the sound of its sources, {where}")

    def sources_of(self, index: int) -> AudioSources:
        part = self.part_of(index)
        if part.sources is None:
            raise self._without_audio(part)
        return part.sources

    def audio(self, index: int) -> Array:
        """An utterance's samples: the stored ones, or else those of its source."""
        part, file, _ = self._place(index)
        if part.waveform:
            return joined([np.zeros(0, np.float32), *map(as_samples, self.checked_blocks(part.waveform, index))])
        file.hdf.check()
        return self.sources_of(index).read(self, index)

    def part_of(self, index: int) -> Part:
        return self._place(index)[0]

    def audio_rate_of(self, part: Part) -> int:
        first = part.files[0]
        if part.waveform:
            return round(first.streams[part.waveform].frame_rate or 0)
        if not part.sources:
            raise self._without_audio(part)
        if not first.recipe:
            raise unknown_sources(self)
        return int(first.recipe["audio"]["sample_rate"])

    @cached_property
    def audio_rate(self) -> int:
        """The rate of ``audio``. It is an error if some utterances have no sound."""
        rates = set(map(self.audio_rate_of, filter(len, self.parts)))
        if len(rates) > 1:
            raise SpeechpackError(f"{self.name} has sound at {some(sorted(rates))} Hz; use its corpora one by one")
        return rates.pop()

    def in_reading_order(self, indices: Iterable[int]) -> list[int]:
        """The order in which ``audio`` is fastest: by the places of the sources, if it needs them."""

        def order(index: int) -> tuple[object, ...]:
            if self.part_of(index).waveform:
                return 0, index
            return 1, *self.sources_of(index).order(self, index)

        return sorted(indices, key=order)

    # How it was made

    @property
    def header(self) -> BundleHeader | None:
        """That of its first corpus, or None if another tool wrote that."""
        return next(filter(len, self.parts), self.parts[0]).files[0].header

    @cached_property
    def recipe(self) -> dict[str, Any] | None:
        """That of its first corpus, as it was stored. A corpus that a selection leaves out does not count."""
        header = self.header
        if header and header.recipes and all(self.texts(RECIPE_COLUMN) or [""]):
            return self.recipe_at(0)
        return header.recipe if header else None

    def recipe_at(self, index: int) -> dict[str, Any] | None:
        """The recipe that made an utterance. The corpora of a mix may differ in trimming, level and text steps."""
        file, key = self.locate(index)[0], self.text_of(RECIPE_COLUMN, index)
        return file.header.recipes[key] if key and file.header and file.header.recipes else file.recipe

    @property
    def replaced(self) -> list[str]:
        """The streams whose rows are not what the recipe says."""
        return (self.header.replaced or []) if self.header else []

    def ledger(self) -> Ledger:
        return Ledger.merged(part.ledger() for part in self.parts)

    def stored_moments(self, name: str) -> Moments | None:
        """Those of just these utterances, if the files have them."""
        if not self.is_whole or not self.has_checksums:
            return None
        stream, pieces = self.streams[name], [own for part in self.parts for own in part.files.moments(name)]
        stored = merged(filter(None, pieces), stream.width)
        is_complete = all(pieces) if stream.has_gaps else stored.frames == self.lengths[name].sum()
        return stored if is_complete else None

    def train_moments(self) -> dict[str, Moments]:
        """The moments of the training data, if all its files are parts. Those of several splits are merged."""
        found = {}
        for name, stream in self.streams.items():
            pieces = [file.moments(name, "train_moments") for file in self.leading_files]
            if all(pieces):
                found[name] = merged({own.mean.tobytes(): own for own in pieces if own}.values(), stream.width)
        return found

    # Its files

    @property
    def paths(self) -> list[Path]:
        """What was opened on this machine, as absolute paths."""
        return list(dict.fromkeys(path for part in self.parts for path in part.files.paths))

    @property
    def files(self) -> list[BundleFile]:
        """All of them. That opens every shard whose index is from a release up to 0.2.0."""
        return [file for part in self.parts for file in part.files]

    @property
    def leading_files(self) -> list[BundleFile]:
        """Those that may differ in how they were made: all, but only the first shard of each folder."""
        return [file for part in self.parts for file in part.files.leading]

    @property
    def is_whole(self) -> bool:
        """Whether it has every utterance of its files."""
        return all(len(part) == part.files.firsts[-1] for part in self.parts)

    @property
    def is_as_stored(self) -> bool:
        """Whether it is one file or folder, with all its utterances under their own ids."""
        first, *others = self.parts
        return not others and len(first.files.places) == 1 and self.is_whole and not first.prefix

    @property
    def has_checksums(self) -> bool:
        return all(file.header for file in self.leading_files)

    def unread(self) -> list[str]:
        return sorted({name for file in self.leading_files for name in file.unread})

    @cached_property
    def _file_ids(self) -> set[tuple[int, int]]:
        return {hdf.file_id for part in self.parts for hdf in part.files.with_targets()}

    def is_all_of(self, output: Path) -> bool:
        """Whether it is just what lies at this path, so that a copy of it may take that place."""
        return self.is_as_stored and _ids_at(output) == {hdf.file_id for hdf in self.parts[0].files.hdf_files}

    def refuse_as_output(self, output: PathLike) -> None:
        """Refuse a file that is being read, or a folder whose shards are."""
        self.refuse_lost_targets()
        if _ids_at(output) & self._file_ids:
            raise BundleError(f"{output} is being read, and would be lost; choose another output")


def _ids_at(output: PathLike) -> set[tuple[int, int]]:
    paths = indexed_files(Path(output))[1:] if os.path.isdir(output) else [Path(output)]
    return {file_id(path) for path in paths if path.exists()}


def unknown_sources(bundle: BundleReader) -> SpeechpackError:
    return SpeechpackError(f"{bundle.name} was not made by `prepare`, so it does not know its source audio")
