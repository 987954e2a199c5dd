"""A folder of shards: their sizes, their names and its index."""

import json
import re
import zlib
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from speechpack.bundle import schema
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, option
from speechpack.core.sizes import parse_bytes
from speechpack.storage.hdf import HdfFile, is_hdf

INDEX = "index.json"
BYTES_PER_FILE = 40_000
BYTES_PER_UTTERANCE = 220  # its measures, checksums and lengths
_SHARD = re.compile(r"\d{5,}\.h5")


class IndexEntry(NamedTuple):
    file: str
    utterances: int
    checksum: int
    """The CRC-32 of the shard's own checksums, so that shards of different runs cannot be mixed."""
    bytes: int = 0
    roster: str = ""
    """Its ids and lengths, packed by ``bundle.index``. Releases up to 0.2.0 wrote neither this nor its size."""


class Index(NamedTuple):
    entries: list[IndexEntry]
    outline: str | None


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


def read_index(folder: Path) -> Index:
    path = folder / INDEX
    if not path.is_file():
        raise BundleError(
            f"{folder} is not a bundle: it has no {INDEX}. Name the .h5 files themselves, such as a split's "
            "train.h5, or, if a run that wrote shards was stopped here, run it again"
        )
    return parse_index(path.read_bytes(), path)


def parse_index(data: bytes, where: object) -> Index:
    try:
        index: Any = json.loads(data)
        if index[schema.VERSION] > schema.FORMAT_VERSION:
            raise BundleError(f"{where} has bundle format version {index[schema.VERSION]}; upgrade speechpack")
        entries = [
            IndexEntry(own["file"], int(own["utterances"]), own["checksum"], own.get("bytes", 0), own.get("roster", ""))
            for own in index["shards"]
        ]
        if not entries or not all(_SHARD.fullmatch(entry.file) and 0 < entry.utterances < 1 << 40 for entry in entries):
            raise ValueError("bad shard names or counts")
        return Index(entries, index.get("outline"))
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise BundleError(f"{where} is not an index of shards; build the folder again") from error


def indexed_files(folder: Path) -> list[Path]:
    """A folder's index and the shards that it lists, or nothing if it has no valid index."""
    try:
        return [folder / INDEX, *(folder / entry.file for entry in read_index(folder).entries)]
    except BundleError:
        return []


def is_bundle_path(path: Path) -> bool:
    """Whether a path is a bundle's file or a folder of shards, by a quick look."""
    return is_hdf(path) or (path / INDEX).is_file() or (path.name == INDEX and path.is_file())
