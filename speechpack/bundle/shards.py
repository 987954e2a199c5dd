"""A bundle of several files: the index of a folder of shards, and the set of files that a user's paths name."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from speechpack.bundle import schema
from speechpack.bundle.files import BundleFile, HdfDataset, NativeFile, NextGenFile, StereoFile, refuse_duplicates
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, UsageError, option, some
from speechpack.core.sizes import parse_bytes
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.files import OpenFiles
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.textfiles import filled_lines

INDEX = "index.json"
BYTES_PER_FILE = 40_000
BYTES_PER_UTTERANCE = 220  # its measures, checksums and lengths
_SHARD = re.compile(r"\d{5,}\.h5")


class IndexEntry(NamedTuple):
    file: str
    utterances: int
    checksum: int
    """The CRC-32 of the shard's own checksums, so that shards of different runs cannot be mixed."""


def shard_name(number: int) -> str:
    return f"{number:05}.h5"


def named_like_shards(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _SHARD.fullmatch(path.name))


def parse_shard_size(shard_size: str | int | None) -> int | None:
    return None if shard_size is None else parse_bytes(shard_size, option("shard_size"))


def shard_ranges(sizes: Array, shard_bytes: int) -> list[range]:
    """Group consecutive utterances of these sizes, in bytes, into shards. Each shard has at least one.

    >>> import numpy as np
    >>> shard_ranges(np.full(5, 20_000), 90_000)
    [range(0, 2), range(2, 4), range(4, 5)]
    """
    firsts, held = [0], float(BYTES_PER_FILE)
    for position, size in enumerate(sizes.tolist()):
        if held + size > shard_bytes and position:
            firsts.append(position)
            held = BYTES_PER_FILE
        held += size
    return [range(first, end) for first, end in pairwise([*firsts, len(sizes)])]


def checksum_of(hdf: HdfFile) -> int:
    return zlib.crc32(hdf.array(schema.CHECKSUMS).tobytes())


def write_index(path: Path, entries: Iterable[IndexEntry]) -> None:
    index = {schema.VERSION: schema.FORMAT_VERSION, "shards": [entry._asdict() for entry in entries]}
    path.write_text(json.dumps(index, indent=1) + "\n", newline="\n")


def read_index(folder: Path) -> list[IndexEntry]:
    path = folder / INDEX
    if not path.is_file():
        raise BundleError(
            f"{folder} is not a bundle: it has no {INDEX}. Name the .h5 files themselves, or, if "
            "a run that wrote shards was stopped here, run it again"
        )
    try:
        index: Any = json.loads(path.read_bytes())
        if index[schema.VERSION] > schema.FORMAT_VERSION:
            raise BundleError(f"{path} has bundle format version {index[schema.VERSION]}; upgrade speechpack")
        entries = [IndexEntry(entry["file"], int(entry["utterances"]), entry["checksum"]) for entry in index["shards"]]
        if not entries or not all(_SHARD.fullmatch(entry.file) and 0 < entry.utterances < 1 << 40 for entry in entries):
            raise ValueError("bad shard names or counts")
        return entries
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise BundleError(f"{path} is not an index of shards; build the folder again") from error


def indexed_files(folder: Path) -> list[Path]:
    """A folder's index and the shards that it lists, or nothing if it has no valid index."""
    try:
        return [folder / INDEX, *(folder / entry.file for entry in read_index(folder))]
    except BundleError:
        return []


FORMATS: list[type[BundleFile]] = [NativeFile, HdfDataset, NextGenFile, StereoFile]


class FileSet(Sequence[BundleFile]):
    """The files of a bundle. A shard that an index lists is opened when it is first needed."""

    def __init__(self, paths: Sequence[Path], open_files: OpenFiles) -> None:
        found = [pair for path in paths for pair in _files(path)]
        if not found:
            raise UsageError("the list of bundles is empty; name at least one")
        self.hdf_files = [HdfFile(path, open_files) for path, _ in found]
        self.can_map = len(found) <= open_files.limit
        """Whether all files can be mapped into memory, which keeps them open."""
        self.firsts = [0]
        """The position of each file's first utterance, and then the number of all utterances."""
        self.leading: list[BundleFile] = []
        """The files that may differ in how they were made: all, but only the first shard of each folder."""
        self._entries = [entry for _, entry in found]
        self._opened: dict[int, BundleFile] = {}
        try:
            for number, (path, entry) in enumerate(found):
                if entry is None or number == 0 or path.parent != found[number - 1][0].parent:
                    self.leading.append(self[number])
                self.firsts.append(self.firsts[-1] + (entry.utterances if entry else len(self[number])))
        except BundleError:
            self.close()  # or ``open_files`` would keep the damaged file open
            raise

    def __len__(self) -> int:
        return len(self.hdf_files)

    def __iter__(self) -> Iterator[BundleFile]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> BundleFile:  # type: ignore[override]
        if number not in self._opened:
            self._opened[number] = self._open(number)
        return self._opened[number]

    def _open(self, number: int) -> BundleFile:
        hdf, entry = self.hdf_files[number], self._entries[number]
        file = open_file(hdf, self.firsts[number])
        if entry and (not file.header or (len(file), checksum_of(hdf)) != (entry.utterances, entry.checksum)):
            raise BundleError(f"{hdf.path} is not the shard that {INDEX} lists; build the folder again")
        if number:
            first = self[0]
            _check_alike(first, file)
            file.streams = first.streams  # thousands of shards keep one copy of their labels and recipe
            if file.header == first.header:
                file.header = first.header
        return file

    def close(self) -> None:
        for file in self._opened.values():
            file.close()
        for hdf in self.hdf_files:
            hdf.close()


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


def is_bundle_path(path: Path) -> bool:
    """Whether a path is a bundle's file or a folder of shards, by a quick look."""
    return is_hdf(path) or (path / INDEX).is_file() or (path.name == INDEX and path.is_file())


def open_file(hdf: HdfFile, first: int = 0) -> BundleFile:
    with hdf.reading() as h5:
        format = next((format for format in FORMATS if format.claims(h5)), None)
        if format is None:
            raise BundleError(
                f"{hdf.path} is not a bundle: an HDF5 file, but in no layout of speechpack's or RETURNN's "
                f"(it holds: {some(h5) or 'nothing'})"
            )
        file = format(hdf, h5, first)
        if not len(file):
            raise BundleError(f"{hdf.path} holds no utterances")
        if not file.header:
            refuse_duplicates(file.tags, hdf.path, "write the file again with unique tags")
    return file


def stream_difference(ours: StreamInfo, theirs: StreamInfo) -> str | None:
    """How two streams differ, if they do."""
    if ours.sparse and theirs.sparse and (ours.labels, ours.model) != (theirs.labels, theirs.model):
        return "vocabulary"
    keys = ("kind", "shape", "dim", "dtype", "frame_rate", "pad", "levels")
    key = next((key for key in keys if getattr(ours, key) != getattr(theirs, key)), None)
    if key == "dtype" and ours.dtype.kind == theirs.dtype.kind == "S":
        return "longest string"
    return key and f"{key} ({getattr(ours, key)} and {getattr(theirs, key)})"


def _check_alike(first: BundleFile, other: BundleFile) -> None:
    where = f"{first.hdf.path} and {other.hdf.path} cannot be read as one"
    if set(first.streams) != set(other.streams):
        raise BundleError(f"{where}: their streams differ ({some(first.streams)} and {some(other.streams)})")
    for name, stream in first.streams.items():
        if difference := stream_difference(stream, other.streams[name]):
            advice = "; merge them with `speechpack import`" if difference == "vocabulary" else ""
            raise BundleError(f"{where}: stream {name!r} differs in its {difference}{advice}")
