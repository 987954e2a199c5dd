"""What a reader is made of: sets of files, and parts, which say what is read of a set and under which names."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from speechpack.bundle.files import (
    BundleFile,
    open_file,
)
from speechpack.bundle.schema import difference_of, own_waveform
from speechpack.bundle.shards import INDEX, IndexEntry, checksum_of, read_index
from speechpack.core import columns
from speechpack.core.arrays import Array, joined
from speechpack.core.columns import Column, Texts
from speechpack.core.errors import BundleError, UsageError, some
from speechpack.core.ledger import Entry, Ledger
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.files import Version
from speechpack.storage.hdf import HdfFile, OpenFiles, is_hdf
from speechpack.storage.textfiles import filled_lines

if TYPE_CHECKING:
    from speechpack.bundle.reader import BundleReader


class FileSet(Sequence[BundleFile]):
    """Files that are alike, as one run of utterances. A shard that an index lists is opened when it is first needed."""

    def __init__(
        self, paths: Sequence[Path], open_files: OpenFiles | None, identities: list[Version] | None = None
    ) -> None:
        """This opens nothing. With ``identities``, which come from a pickle, the files must still be the same."""
        self.paths = [path.absolute() for path in paths]
        self._given_paths, self._open_files, self._identities = paths, open_files or OpenFiles(), identities
        self._opened: dict[int, BundleFile] = {}
        self._columns: dict[str, Column | None] = {}

    @classmethod
    def open(cls, paths: Sequence[Path], open_files: OpenFiles | None) -> Self:
        """Open the leading files at once, so that what is wrong with them is said now."""
        files = cls(paths, open_files)
        try:
            _ = files.leading
        except BundleError:
            files.close()  # or ``open_files`` would keep the damaged file open
            raise
        return files

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.paths, None, self._identities or [hdf.identity for hdf in self.hdf_files])

    @cached_property
    def _listed(self) -> list[tuple[HdfFile, IndexEntry | None]]:
        found = (pair for path in self._given_paths for pair in _files(path))
        listed = [(HdfFile(path, self._open_files), entry) for path, entry in found]
        if not listed:
            raise UsageError("the list of bundles is empty; name at least one")
        if self._identities not in (None, [hdf.identity for hdf, _ in listed]):
            raise BundleError(f"{some(self.paths, 3)} was replaced after it was opened; open it again")
        return listed

    @property
    def hdf_files(self) -> list[HdfFile]:
        return [hdf for hdf, _ in self._listed]

    @cached_property
    def firsts(self) -> list[int]:
        """The position of each file's first utterance, and then the number of all utterances."""
        firsts = [0]
        for number, (_, entry) in enumerate(self._listed):
            firsts.append(firsts[-1] + (entry.utterances if entry else len(self._open(number, firsts[-1]))))
        return firsts

    @cached_property
    def leading(self) -> list[BundleFile]:
        """The files that may differ in how they were made: all, but only the first shard of each folder."""
        folders = [None, *(hdf.path.parent for hdf in self.hdf_files)]
        return [self[n] for n, (_, entry) in enumerate(self._listed) if not entry or folders[n] != folders[n + 1]]

    def __len__(self) -> int:
        return len(self._listed)

    def __iter__(self) -> Iterator[BundleFile]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> BundleFile:  # type: ignore[override]
        return self._open(number, self.firsts[number])

    def _open(self, number: int, first_position: int) -> BundleFile:
        if number in self._opened:
            return self._opened[number]
        hdf, entry = self._listed[number]
        file = open_file(hdf, first_position)
        if entry and (not file.header or (len(file), checksum_of(hdf)) != (entry.utterances, entry.checksum)):
            raise BundleError(f"{hdf.path} is not the shard that {INDEX} lists; build the folder again")
        if number:
            first = self._open(0, 0)
            if difference := difference_of(first.streams, file.streams):
                raise BundleError(f"{first.hdf.path} and {hdf.path} cannot be read as one: {difference}")
            file.streams = first.streams  # thousands of shards keep one copy of their labels and recipe
            if file.header == first.header:
                file.header = first.header
        return self._opened.setdefault(number, file)

    def close(self) -> None:
        for file in self._opened.values():
            file.close()
        for hdf, _ in vars(self).get("_listed", ()):
            hdf.close()

    def locate(self, position: int) -> tuple[BundleFile, int]:
        """The file that holds an utterance, and its position there."""
        number = bisect_right(self.firsts, position) - 1
        first = self.firsts[number]
        return self._open(number, first), position - first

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

    @cached_property
    def can_map(self) -> bool:
        """Whether all files can be mapped into memory, which keeps them open."""
        return len(self) <= self._open_files.limit


def _files(path: Path) -> Iterator[tuple[Path, IndexEntry | None]]:
    if path.is_dir() or path.name == INDEX:
        folder = path if path.is_dir() else path.parent
        yield from ((folder / entry.file, entry) for entry in read_index(folder))
    elif path.suffix == ".bundle" and path.is_file() and not is_hdf(path):  # StereoHdfDataset's list of files
        lines = list(filled_lines(path))
        files = locate_listed((name for _, name in lines), path.parent)
        for number, name in lines:
            if name not in files:
                raise BundleError(f"{path}:{number}: {name} was not found; correct its path, or remove the line")
            yield files[name], None
    else:
        yield path, None


class AudioSources(Protocol):
    """The recordings that a part was packed from. Reading them needs the corpus and the recipe, which lie above."""

    roots: tuple[Path, ...]

    def read(self, bundle: "BundleReader", index: int, rate: int | None = None) -> Array:
        """An utterance's samples, as its recipe makes them. At another ``rate``, they lack its padding."""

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
                f"{some(self.files.paths, 3)}: stream {name!r} has ids from {rows.min()} to {rows.max()}, and only "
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
