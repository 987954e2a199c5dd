"""``speechpack.open``, and the public view of a bundle."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeAlias, cast

import numpy as np

from speechpack.bundle import places
from speechpack.bundle.files import BundleFile, refuse_duplicates
from speechpack.bundle.parts import AudioSources, Part, Remote
from speechpack.bundle.reader import BundleReader, Utterance
from speechpack.bundle.schema import StreamInfo, difference_of
from speechpack.bundle.selection import matching
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, UsageError, option, some
from speechpack.core.where import Condition
from speechpack.storage.files import PathLike, is_url, local_path
from speechpack.storage.remote import USUAL_CACHE_SIZE, USUAL_TIMEOUT_S, Access
from speechpack.storage.textfiles import Ids, read_ids

if TYPE_CHECKING:
    from speechpack.storage.archives import Archives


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
        return copy(self._info.labels)

    @property
    def frame_rate(self) -> float | None:
        """Rows per second, or None if the rows do not follow time."""
        return self._info.frame_rate

    @property
    def pad(self) -> float | list[float]:
        """The stream's own silence, which pads batches: one value, or one for each dimension."""
        return copy(self._info.pad)

    @property
    def levels(self) -> int | None:
        """The number of codes of a quantised waveform, or of ids in each codebook."""
        return self._info.levels

    @property
    def store(self) -> str:
        """[How it is kept](storing.md): `plain`, `compact`, `flac`, `opus` or `source`."""
        return self._info.store

    @property
    def model(self) -> bytes | None:
        """The sentencepiece model, or the `tokenizer.json`, of a stream of subwords."""
        return self._info.model


class _Ids(list[str]):
    """A list that refuses changes. A copy on each use would make `bundle.ids[n]` in a loop take quadratic time."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a bundle's ids cannot be changed; change a copy of them, as in `ids = list(bundle.ids)`")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Bundle:
    """A sequence of utterances, as `speechpack.open` returns it.

    `bundle[3]` and `bundle["some-id"]` give an `Utterance`; `len`, iteration and `id in bundle` work too. It is a
    context manager, can be pickled, and can be used from threads and from forked or spawned processes.
    """

    def __init__(self, reader: BundleReader) -> None:
        self._reader = reader

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._reader,)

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
        """The id of each utterance, in order. The list is read-only, so shuffle or sort a copy."""
        return self._ids

    @cached_property
    def _ids(self) -> _Ids:
        return _Ids(self._reader.ids)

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
        """For each stream, the number of rows of every utterance, as a read-only array."""
        return {name: np.asarray(lengths.data.toreadonly()) for name, lengths in self._reader.lengths.items()}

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
            reader = reader.select(indices)
        return Bundle(reader if where is None else reader.select(matching(reader, Condition(where))))

    def close(self) -> None:
        """Close the files that it opened. Reading after this is an error."""
        self._reader.close()


Paths: TypeAlias = PathLike | Iterable[PathLike]
BundleLike: TypeAlias = Bundle | PathLike | Iterable[Bundle | PathLike]


def open(
    source: Paths,
    *,
    audio_root: Paths | None = None,
    storage_options: Mapping[str, Any] | None = None,
    cache_size: str | int = USUAL_CACHE_SIZE,
    timeout: float = USUAL_TIMEOUT_S,
) -> Bundle:
    """Open a bundle for reading. The shards of a folder open when they are needed.

    Args:
        source: A bundle's file, a folder of shards or a file of RETURNN's, by its path or [its URL](remote.md). A
            list of these is read as one bundle; they must have the same streams, vocabularies and recipe, and
            different ids.
        audio_root: What `prepare` was given as the place of the audio, or a list for a bundle of several corpora.
            It is needed only if the corpus and the bundle have moved apart.
        storage_options: For a URL, what fsspec's file system takes, such as `endpoint_url`, `key` and `secret`.
        cache_size: For a URL, the most that fetched files may take on this machine.
        timeout: For a URL, the seconds for which a request that fails or hangs is tried again.
    """
    roots = audio_roots(audio_root)
    reader = reader_of(source, Access(storage_options, cache_size, timeout))
    return Bundle(with_sources(reader, roots) if roots else reader)


def items_of(source: BundleLike) -> list[Bundle | PathLike]:
    return [source] if isinstance(source, Bundle | str | os.PathLike) else list(source)


def as_paths(source: BundleLike) -> list[Path]:
    found = (item._reader.paths if isinstance(item, Bundle) else [local_path(item)] for item in items_of(source))
    return [path for paths in found for path in paths]


def audio_roots(given: Paths | None) -> tuple[Path, ...]:
    roots = []
    for path in as_paths(given or ()):
        root = Path(os.path.abspath(path))
        if not places.exists(root):
            raise UsageError(f"{option('audio_root')}: {path} does not exist; name what `prepare` was given")
        roots.append(root)
    return tuple(roots)


def with_sources(reader: BundleReader, roots: tuple[Path, ...], archives: "Archives | None" = None) -> BundleReader:
    """The reader, with parts that find their audio under ``roots``, or else where they did. Close this in its place."""
    wanted = [roots or (part.sources.roots if part.sources else _recorded_roots(part)) for part in reader.parts]
    sources = {own: _SourcesOnDemand(own, archives) for own in set(wanted) if own}
    parts = (replace(part, sources=sources.get(own)) for part, own in zip(reader.parts, wanted, strict=True))
    return reader.view(parts, owned=[*sources.values(), *reader.owned])


def _recorded_roots(part: Part) -> tuple[Path, ...]:
    """Where its files say that their audio is, if it is still there."""
    roots = places.united(map(places.places_of, part.files.leading)).get(places.AUDIO, [])
    return tuple(map(Path, roots)) if all(map(places.exists, roots)) else ()


class _SourcesOnDemand:
    """Reading alone does not load all that the sound of the sources needs."""

    def __init__(self, roots: tuple[Path, ...], archives: "Archives | None" = None) -> None:
        self.roots, self._archives = roots, archives

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.roots,)

    @cached_property
    def _audio(self) -> AudioSources:
        from speechpack.api.sources import SourceAudio

        return SourceAudio(self.roots, self._archives)

    def read(self, bundle: BundleReader, index: int, rate: int | None = None) -> Array:
        return self._audio.read(bundle, index, rate)

    def rows(self, bundle: BundleReader, index: int, name: str) -> Array:
        return self._audio.rows(bundle, index, name)

    def order(self, bundle: BundleReader, index: int) -> tuple[object, ...]:
        return self._audio.order(bundle, index)

    def close(self) -> None:
        if "_audio" in vars(self):
            self._audio.close()


def refuse_other_recipes(files: Iterable[BundleFile], purpose: str) -> None:
    files = [file for file in files if file.recipe]
    for other in files[1:]:
        if other.recipe != files[0].recipe:
            from speechpack.streams.fingerprints import stored_conflict  # reading alone loads no kind of stream

            if conflict := stored_conflict(files[0].recipe, other.recipe):
                both = f"{files[0].hdf} and {other.hdf}"
                advice = ", whose `language` is `column`" * (".language" in conflict)
                raise BundleError(f"{both} cannot be {purpose}: {conflict}; prepare them with one recipe{advice}")


def _place(given: PathLike, access: Access | None) -> Path | Remote:
    if access is None or not is_url(given):
        return local_path(given)
    from speechpack.api.remote import RemoteBundle

    return RemoteBundle(os.fspath(given), access)


def reader_of(source: BundleLike, access: Access | None = None) -> BundleReader:
    """A reader that is the caller's to close. That leaves open the bundles that were open before.

    Without ``access``, a URL is refused.
    """
    items = items_of(source)
    if not any(isinstance(item, Bundle) for item in items):
        with ExitStack() as stack:
            given = [_place(item, access) for item in cast(list[PathLike], items)]
            reader = stack.enter_context(BundleReader.open(given))
            refuse_other_recipes(reader.leading_files, "read as one")
            reader.refuse_lost_targets()
            stack.pop_all()
        return with_sources(reader, ())
    if len(items) == 1 and isinstance(items[0], Bundle):
        return items[0]._reader.view(items[0]._reader.parts)
    with ExitStack() as stack:
        first, *others = readers = [stack.enter_context(reader_of(item, access)) for item in items]
        for other in others:
            if difference := difference_of(first.streams, other.streams):
                raise BundleError(f"{first.name} and {other.name} cannot be read as one: {difference}")
        refuse_other_recipes((reader.leading_files[0] for reader in readers), "read as one")
        parts = [part for reader in readers for part in reader.parts]
        name = some(dict.fromkeys(reader.name for reader in readers), 3)
        joined = BundleReader(parts, name, first.streams, [own for reader in readers for own in reader.owned])
        refuse_duplicates(joined.tags, name, "name each utterance once, or join them with `speechpack.mix`")
        stack.pop_all()
    return joined


@contextmanager
def opened(source: BundleLike, where: Condition | None = None) -> Iterator[BundleReader]:
    """A reader for the length of the block."""
    with reader_of(source) as reader:
        yield reader if where is None else reader.select(matching(reader, where))


def recipe_of(reader: BundleReader) -> dict[str, Any] | None:
    from speechpack.streams.fingerprints import with_defaults

    return None if reader.recipe is None else with_defaults(reader.recipe)


def info_of(stream: Stream) -> StreamInfo:
    return stream._info
