"""``speechpack.open``, and the public view of a bundle."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from speechpack.bundle.files import refuse_duplicates
from speechpack.bundle.reader import BundleReader, Utterance
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.selection import Selection, matching
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, UsageError, option
from speechpack.core.where import Condition
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.textfiles import Ids, read_ids

if TYPE_CHECKING:
    from speechpack.api.sources import SourceAudio


class Stream:
    """What every row of one stream is like. `Bundle.streams` has one for each."""

    def __init__(self, info: StreamInfo) -> None:
        self._info = info

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._info == other._info

    def __repr__(self) -> str:
        return f"Stream(kind={self.kind!r}, dim={self.dim}, dtype={self.dtype}, frame_rate={self.frame_rate})"

    @property
    def kind(self) -> str:
        """The recipe's kind, such as `mel`, or `durations`, `features`, `integers`, `classes` or `strings`."""
        return self._info.kind

    @property
    def dtype(self) -> np.dtype[Any]:
        """The stored type."""
        return self._info.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row; `()` for single class ids."""
        return self._info.shape

    @property
    def dim(self) -> int:
        """The width of a row or, if the stream is sparse, the number of classes."""
        return (self._info.levels or 0) if self._info.has_codebooks else self._info.dim

    @property
    def sparse(self) -> bool:
        """Whether each row is one class id, or one for each codebook."""
        return self._info.sparse or self._info.has_codebooks

    @property
    def labels(self) -> list[str] | None:
        """The symbol of each class id."""
        return self._info.labels

    @property
    def frame_rate(self) -> float | None:
        """Rows per second, or None if the rows do not follow time."""
        return self._info.frame_rate

    @property
    def pad(self) -> float | list[float]:
        """The stream's own silence, which pads batches: one value, or one for each dimension."""
        return self._info.pad

    @property
    def levels(self) -> int | None:
        """The number of codes of a quantised waveform, or of ids in each codebook."""
        return self._info.levels

    @property
    def model(self) -> bytes | None:
        """The sentencepiece model, or the `tokenizer.json`, of a stream of subwords."""
        return self._info.model


class Bundle:
    """A sequence of utterances, as `speechpack.open` returns it.

    `bundle[3]` and `bundle["some-id"]` give an `Utterance`; `len`, iteration and `id in bundle` work too. It is a
    context manager, can be pickled, and can be used from threads and from forked or spawned processes.
    """

    def __init__(self, reader: BundleReader) -> None:
        self._reader = reader

    def __enter__(self) -> "Bundle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<bundle {self._reader.name}: {len(self)} utterances; {', '.join(self.streams)}>"

    def __len__(self) -> int:
        return len(self._reader)

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self._reader)

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self._reader.find(id) is not None

    def __getitem__(self, key: SupportsIndex | str) -> Utterance:
        return self._reader[key]

    @property
    def ids(self) -> list[str]:
        """The id of each utterance, in order."""
        return self._reader.ids

    @property
    def streams(self) -> dict[str, Stream]:
        """Each stream by its name."""
        return {name: Stream(info) for name, info in self._reader.streams.items()}

    @property
    def inputs(self) -> str | None:
        """The name of the stream that RETURNN calls `data`."""
        return self._reader.inputs

    @property
    def lengths(self) -> dict[str, Array]:
        """For each stream, the number of rows of every utterance."""
        return self._reader.lengths

    @property
    def recipe(self) -> dict[str, Any] | None:
        """The recipe with every key filled in, or None if the bundle was not made from one."""
        return recipe_of(self._reader)

    def select(self, where: str | None = None, *, ids: Ids | None = None) -> "Bundle":
        """Some of the utterances, in the same order, as a bundle. It copies nothing, and is open while this one is.

        Selecting no utterance is an error.

        Args:
            where: A condition such as `'duration < 15 and speaker != "bob"'`, as docs/selecting.md describes.
            ids: The ids to keep, or a file with one on each line. With `where`, both must hold.
        """
        if where is None and ids is None:
            raise UsageError("say which utterances to select, with `where` or `ids`")
        reader = self._reader
        if ids is not None:
            indices = np.unique(np.array([reader.index(id) for id in read_ids(ids)], np.int64))
            if not len(indices):
                raise UsageError("`ids` is empty, and a bundle cannot be")
            reader = Selection(reader, indices)
        return Bundle(reader if where is None else Selection(reader, matching(reader, Condition(where))))

    def close(self) -> None:
        """Close the files. Reading after this is an error."""
        self._reader.close()


Paths: TypeAlias = PathLike | Iterable[PathLike]
BundleLike: TypeAlias = Bundle | PathLike | Iterable[Bundle | PathLike]


class SourcedReader(BundleReader):
    """A reader that may know where its source audio is."""

    _sources: "SourceAudio | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"audio_root": self.audio_root}

    def audio(self, index: int) -> Array:
        if self.own_waveform or self.audio_root is None:
            return super().audio(index)
        if self._sources is None:
            from speechpack.api.sources import SourceAudio  # reading alone does not load all this
            from speechpack.storage.archives import Archives

            self._sources = SourceAudio(self, self.audio_root, Archives())
        self.locate(index)[0].hdf.check()
        return self._sources.read(index)

    def close(self) -> None:
        sources, self._sources = self._sources, None
        if sources:
            sources.close()
        super().close()


def open(source: Paths, *, audio_root: PathLike | None = None) -> Bundle:
    """Open a bundle for reading. The shards of a folder open when they are needed.

    Args:
        source: A bundle's file, a folder of shards or a file of RETURNN's. A list of these is read as one bundle;
            they must have the same streams, vocabularies and recipe, and different ids.
        audio_root: What `prepare` was given as the place of the audio. `Utterance.audio` needs it, unless the bundle
            stores a waveform.
    """
    root = checked_audio_root(audio_root)
    reader = open_reader(as_paths(source))
    reader.audio_root = root
    return Bundle(reader)


def checked_audio_root(given: PathLike | None, source: object = None) -> Path | None:
    """The root that is given, or else the one with which the caller opened a bundle."""
    if given is None:
        bundles = source if isinstance(source, list | tuple) else [source]
        roots = (bundle._reader.audio_root for bundle in bundles if isinstance(bundle, Bundle))
        return next(filter(None, roots), None)
    root = Path(os.path.abspath(local_path(given)))
    if not root.exists() and not any(parent.is_file() for parent in root.parents):  # it may lead into an archive
        raise UsageError(f"{option('audio_root')}: {given} does not exist; name what `prepare` was given")
    return root


def as_paths(source: BundleLike) -> list[Path]:
    if isinstance(source, Bundle):
        source._reader.require_files()
        return source._reader.paths
    if isinstance(source, str | os.PathLike):
        return [local_path(source)]
    return [path for item in source for path in as_paths(item)]


def by_file(source: BundleLike) -> list[tuple[Path, Array | None]]:
    """Each path, with the tags that are selected from it, or None for all."""
    if isinstance(source, Bundle):
        reader = source._reader
        if reader.is_whole:
            return [(path, None) for path in reader.paths]
        return [(path, reader.tags) for path in as_paths(source) if np.isin(_tags_of(path), reader.tags).any()]
    if isinstance(source, str | os.PathLike):
        return [(local_path(source), None)]
    return [piece for item in source for piece in by_file(item)]


def open_reader(paths: Sequence[Path]) -> SourcedReader:
    """Open files as one, if their recipes agree."""
    reader = SourcedReader(paths)
    first, *others = reader.files.leading
    for other in others:
        if first.header and other.header and first.header.recipe != other.header.recipe:
            from speechpack.streams.fingerprints import (
                stored_conflict,  # reading alone does not load the kinds of stream
            )

            if conflict := stored_conflict(first.header.recipe, other.header.recipe):
                raise BundleError(f"{first.hdf.path} and {other.hdf.path} cannot be read as one: {conflict}")
    return reader


def reader_of(source: BundleLike) -> BundleReader:
    """The reader behind the caller's bundle, or a new one."""
    if isinstance(source, Bundle):
        return source._reader
    items = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not any(isinstance(item, Bundle) and not item._reader.is_whole for item in items):
        return open_reader(as_paths(items))
    whole = open_reader(list(dict.fromkeys(path.absolute() for path in as_paths(items))))
    tags = np.concatenate([_tags_of(item) for item in items])
    refuse_duplicates(tags, whole.name, "select each utterance once")
    return Selection(whole, np.flatnonzero(np.isin(whole.tags, tags)))


def _tags_of(source: BundleLike) -> Array:
    with opened(source) as reader:
        return reader.tags


@contextmanager
def opened(source: BundleLike, where: Condition | None = None) -> Iterator[BundleReader]:
    """Use the caller's bundle, or open one for the length of the block."""
    reader = reader_of(source)
    try:
        yield reader if where is None else Selection(reader, matching(reader, where))
    finally:
        if not isinstance(source, Bundle):
            (reader.whole if isinstance(reader, Selection) else reader).close()


def recipe_of(reader: BundleReader) -> dict[str, Any] | None:
    from speechpack.streams.fingerprints import with_defaults

    return None if reader.recipe is None else with_defaults(reader.recipe)


def info_of(stream: Stream) -> StreamInfo:
    return stream._info
