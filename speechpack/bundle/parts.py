"""What a reader is made of: sets of files, and parts, which say what is read of a set and under which names."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
import xxhash

from speechpack.bundle.files import BundleFile, open_file
from speechpack.bundle.index import ListedShard, Outline, open_shard
from speechpack.bundle.places import places_of
from speechpack.bundle.schema import difference_of, own_waveform
from speechpack.bundle.shards import INDEX, Index, IndexEntry, checksum_of, read_index
from speechpack.core import columns
from speechpack.core.arrays import Array, joined
from speechpack.core.columns import Column, Texts
from speechpack.core.errors import BundleError, UsageError, some
from speechpack.core.ledger import Entry, Ledger
from speechpack.features.moments import Moments
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.files import Version
from speechpack.storage.hdf import HdfFile, OpenFiles, is_hdf
from speechpack.storage.paths import quoted
from speechpack.storage.textfiles import filled_lines

if TYPE_CHECKING:
    from speechpack.bundle.reader import BundleReader


class Listed(NamedTuple):
    """A file of a set, with what an index says of it."""

    hdf: HdfFile
    entry: IndexEntry | None = None
    outline: Outline | None = None


class Remote(Protocol):
    """A bundle that is not on this machine. As text, it is its URL."""

    def files(self) -> list[Listed]: ...

    def beside(self, path: str) -> "Remote":
        """What a path leads to from the folder of its file."""


def listed_shards(index: Index, folder: object, open_hdf: Callable[[IndexEntry], HdfFile]) -> list[Listed]:
    outline = Outline.unpack(index.outline, folder) if index.outline else None
    return [Listed(open_hdf(entry), entry, outline) for entry in index.entries]


class FileSet(Sequence[BundleFile]):
    """Files that are alike, as one run of utterances. A shard that an index lists is opened when it is first needed."""

    def __init__(
        self, paths: Sequence[Path | Remote], open_files: OpenFiles | None, identities: list[Version] | None = None
    ) -> None:
        """This opens nothing. With ``identities``, which come from a pickle, the files must still be the same."""
        self.places = [path.absolute() if isinstance(path, Path) else path for path in paths]
        self._given_paths, self._open_files, self._identities = paths, open_files or OpenFiles(), identities
        self._opened: dict[int, BundleFile] = {}
        self._columns: dict[str, Column | None] = {}
        self._targets: dict[BundleFile, FileSet] = {}

    @classmethod
    def open(cls, paths: Sequence[Path | Remote], open_files: OpenFiles | None) -> Self:
        """Open the leading files at once, so that what is wrong with them is said now."""
        files = cls(paths, open_files)
        try:
            _ = files.leading
        except BundleError:
            files.close()  # or ``open_files`` would keep the damaged file open
            raise
        return files

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.places, None, self._identities or [hdf.identity for hdf in self.hdf_files])

    @property
    def paths(self) -> list[Path]:
        """Of what was opened on this machine."""
        return [place for place in self.places if isinstance(place, Path)]

    @cached_property
    def _by_place(self) -> list[list[Listed]]:
        found = [_files(own, self._open_files) if isinstance(own, Path) else own.files() for own in self._given_paths]
        hdf_files = [own.hdf for listed in found for own in listed]
        if not hdf_files:
            raise UsageError("the list of bundles is empty; name at least one")
        if self._identities not in (None, [hdf.identity for hdf in hdf_files]):
            raise BundleError(f"{some(self.places, 3)} was replaced after it was opened; open it again")
        for hdf in hdf_files if len(hdf_files) > self._open_files.limit else ():
            hdf.can_map = False
        return found

    @cached_property
    def _listed(self) -> list[Listed]:
        return [own for listed in self._by_place for own in listed]

    @property
    def hdf_files(self) -> list[HdfFile]:
        return [own.hdf for own in self._listed]

    def with_targets(self) -> list[HdfFile]:
        """Its files, and those that they have been found to point into."""
        return [*self.hdf_files, *(hdf for target in self._targets.values() for hdf in target.with_targets())]

    @cached_property
    def firsts(self) -> list[int]:
        """The position of each file's first utterance, and then the number of all utterances."""
        firsts = [0]
        for number, (_, entry, _) in enumerate(self._listed):
            firsts.append(firsts[-1] + (entry.utterances if entry else len(self._open(number, firsts[-1]))))
        return firsts

    @cached_property
    def leading(self) -> list[BundleFile]:
        """The files that may differ in how they were made: all, but only the first shard of each folder."""
        are_leading = (not own.entry or own is listed[0] for listed in self._by_place for own in listed)
        return [self[number] for number in compress(count(), are_leading)]

    def __len__(self) -> int:
        return len(self._listed)

    def __iter__(self) -> Iterator[BundleFile]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> BundleFile:  # type: ignore[override]
        return self._open(number, self.firsts[number])

    def _open(self, number: int, first_position: int) -> BundleFile:
        if number in self._opened:
            return self._opened[number]
        hdf, entry, outline = self._listed[number]
        if entry:
            file = ListedShard(hdf, entry, outline) if outline else open_shard(hdf, entry)
        else:
            file = open_file(hdf, first_position)
        if number and file.streams is not (first := self._open(0, 0)).streams:
            if difference := difference_of(first.streams, file.streams):
                raise BundleError(f"{first.hdf} and {hdf} cannot be read as one: {difference}")
            if all(stream.store == file.streams[name].store for name, stream in first.streams.items()) and not outline:
                file.streams = first.streams  # thousands of shards keep one copy of their labels and recipe
            if file.header == first.header:
                file.header = first.header
        return self._opened.setdefault(number, file)

    def close(self) -> None:
        for file in self._opened.values():
            file.close()
        for own in vars(self).get("_listed", ()):
            own.hdf.close()
        for target in self._targets.values():
            target.close()

    def locate(self, position: int) -> tuple[BundleFile, int]:
        """The file that holds an utterance, and its position there."""
        number = bisect_right(self.firsts, position) - 1
        first = self.firsts[number]
        return self._open(number, first), position - first

    def holder(self, position: int) -> tuple[BundleFile, int]:
        """The same for the file that holds its rows."""
        file, own = self.locate(position)
        return (file, own) if file.positions is None else self.target_of(file).holder(file.positions.item(own))

    def holders(self) -> tuple[list[BundleFile], Array, Array]:
        """The files that hold rows, and for each utterance the number of its file and its position there."""
        files: list[BundleFile] = []
        numbers, positions = [], []
        for file in self:
            own = [file], np.zeros(len(file), np.int32), np.arange(len(file))
            if file.positions is not None:
                theirs = self.target_of(file).holders()
                own = theirs[0], theirs[1][file.positions], theirs[2][file.positions]
            numbers.append(own[1] + len(files))
            positions.append(own[2])
            files += own[0]
        return files, joined(numbers), joined(positions)

    def target_of(self, file: BundleFile) -> "FileSet":
        """The bundles that a part points into, unless they have changed."""
        if file not in self._targets:
            assert file.header and file.positions is not None
            target, part = FileSet(self._places_behind(file), self._open_files), Path(str(file.hdf))
            update = f"`speechpack update {quoted(str(part.parent))}`" if not file.hdf.is_remote else "`update`"
            what = f"{file.hdf} only points into {some(target.places, 3)}"
            try:
                is_same = target.fingerprint() == file.header.points_at
            except BundleError as error:
                raise BundleError(f"{what}, so move or copy the two together: {error}") from error
            if not is_same:
                target.close()
                raise BundleError(f"{what}, which has changed since; {update} keeps each utterance in its part")
            if not 0 <= file.positions.min() <= file.positions.max() < target.firsts[-1]:
                raise file.hdf.damaged("it points past the end of its bundle")
            for own in target.leading:
                if own.positions is not None:
                    target.target_of(own)
            self._targets.setdefault(file, target)
        return self._targets[file]

    def _places_behind(self, file: BundleFile) -> list[Path | Remote]:
        assert file.header
        by_place = zip(self.places, self._by_place, strict=True)
        place = next(place for place, listed in by_place if any(own.hdf is file.hdf for own in listed))
        stored = places_of(file) if isinstance(place, Path) else file.header.places or {}
        paths = [path for name in file.header.points_into or () for path in stored.get(name, ())]
        return [Path(path) if isinstance(place, Path) else place.beside(path) for path in paths]

    def fingerprint(self) -> str:
        """Changes with anything in the files. It opens no shard."""
        checksums = [own.entry.checksum if own.entry else checksum_of(own.hdf) for own in self._listed]
        return xxhash.xxh3_64_hexdigest(repr((checksums, self.firsts)).encode())

    def moments(self, name: str) -> list[Moments | None]:
        """Those of each file, or of all shards together where their index has that."""
        if len(self._by_place) == 1 and (outline := self._listed[0].outline):
            return [outline.moments["moments"].get(name)]
        return [file.moments(name, "moments") for file in self]

    @cached_property
    def tags(self) -> Array:
        return joined([file.tags for file in self])

    @cached_property
    def lengths(self) -> dict[str, Array]:
        return {name: joined([file.lengths[name] for file in self]) for name in self[0].streams}

    def load_columns(self, names: Collection[str]) -> None:
        pieces: dict[str, list[Column | None]] = {name: [] for name in names if name not in self._columns}
        for file in self if pieces else ():
            for name, found in pieces.items():
                found.append(file.read_column(name))
        while pieces:
            name, found = pieces.popitem()
            self._columns[name] = columns.join(found, np.diff(self.firsts).tolist())

    def column(self, name: str) -> Column | None:
        self.load_columns([name])
        return self._columns[name]


def _files(path: Path, open_files: OpenFiles) -> list[Listed]:
    if path.is_dir() or path.name == INDEX:
        folder = path if path.is_dir() else path.parent
        return listed_shards(read_index(folder), folder, lambda entry: HdfFile(folder / entry.file, open_files))
    if path.suffix == ".bundle" and path.is_file() and not is_hdf(path):  # StereoHdfDataset's list of files
        lines = list(filled_lines(path))
        files = locate_listed((name for _, name in lines), path.parent)
        for number, name in lines:
            if name not in files:
                raise BundleError(f"{path}:{number}: {name} was not found; correct its path, or remove the line")
        return [Listed(HdfFile(files[name], open_files)) for _, name in lines]
    return [Listed(HdfFile(path, open_files))]


class AudioSources(Protocol):
    """The recordings that a part was packed from. Reading them needs the corpus and the recipe, which lie above."""

    roots: tuple[Path, ...]

    def read(self, bundle: "BundleReader", index: int, rate: int | None = None) -> Array:
        """An utterance's samples, as its recipe makes them. At another ``rate``, they lack its padding."""

    def rows(self, bundle: "BundleReader", index: int, name: str) -> Array:
        """Those of a waveform whose store is ``source``."""

    def order(self, bundle: "BundleReader", index: int) -> tuple[object, ...]:
        """Sorts utterances in the order in which their sources are best read."""

    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Part:
    """Some utterances of a set of files, as one reader shows them."""

    files: FileSet
    positions: Array | None = None
    """Which utterances of the files it has. None means all."""
    prefix: str = ""
    """What stands before each id. The parts that share it are one corpus of a mix."""
    speaker_prefix: str = ""
    label_tables: Mapping[str, Array] = field(default_factory=dict)
    """For each stream whose stored class ids are not the reader's, the reader's id for each."""
    repeat: float = 1
    """How often an epoch uses it."""
    sources: AudioSources | None = None

    def __len__(self) -> int:
        return self.files.firsts[-1] if self.positions is None else len(self.positions)

    def positions_of(self, indices: Array) -> Array:
        return indices if self.positions is None else self.positions[indices]

    def narrowed(self, indices: Array) -> "Part":
        return replace(self, positions=self.positions_of(indices))

    def take(self, values: Array) -> Array:
        """Its own of values that the files have for each utterance."""
        return values if self.positions is None else values[self.positions]

    def tags(self) -> Array:
        tags = self.take(self.files.tags)
        return np.strings.add(self.prefix.encode(), tags) if self.prefix else tags

    def speaker_name(self, stored: str) -> str:
        return stored and self.speaker_prefix + stored

    def column(self, name: str) -> Column | None:
        column = self.files.column(name)
        if column is not None and self.positions is not None:
            column = columns.take(column, self.positions)
        if name == "speaker" and self.speaker_prefix and isinstance(column, Texts):
            return Texts.of(map(self.speaker_name, column))
        return column

    def relabelled(self, name: str, rows: Array) -> Array:
        """Stored rows, with the reader's class ids."""
        if name not in self.label_tables:
            return rows
        table = self.label_tables[name]
        try:
            return table.take(rows.astype(np.uint32))  # unsigned, so that a negative id is out of range too
        except IndexError:
            raise BundleError(
                f"{some(self.files.places, 3)}: stream {name!r} has ids from {rows.min()} to {rows.max()}, and only "
                f"{len(table)} labels, so it cannot join another vocabulary; correct the file, or use it alone"
            ) from None

    def ledger(self) -> Ledger:
        def renamed(entries: list[Entry]) -> list[Entry]:
            return [Entry(id and self.prefix + id, reason, detail) for id, reason, detail in entries]

        stored = Ledger.merged(file.ledger() for file in self.files.leading)
        return Ledger(renamed(stored.skipped), renamed(stored.warnings), stored.unlisted)

    @cached_property
    def waveform(self) -> str | None:
        """The stream of its files that holds its samples. A mix may not have that stream."""
        return own_waveform(self.files[0].streams, self.files[0].recipe)
