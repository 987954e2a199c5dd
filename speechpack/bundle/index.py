"""What an index says of its shards, so that they can be listed, and an epoch planned, without opening any."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from speechpack.bundle import schema
from speechpack.bundle.files import BundleFile, open_file
from speechpack.bundle.schema import BundleHeader, StreamInfo
from speechpack.bundle.shards import INDEX, IndexEntry, checksum_of, read_index, shard_name
from speechpack.core.arrays import Array
from speechpack.core.columns import Column, fixed_width
from speechpack.core.errors import BundleError
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments
from speechpack.storage.hdf import HdfFile, OpenFiles, decoded

_MOMENTS = ("moments", "train_moments")


def _packed(document: object) -> str:
    return base64.b64encode(zlib.compress(json.dumps(document, separators=(",", ":")).encode())).decode()


@contextmanager
def _unpacked(text: str, where: object) -> Iterator[Any]:
    try:
        yield json.loads(zlib.decompress(base64.b64decode(text)))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, zlib.error) as error:
        raise BundleError(f"the {INDEX} of {where} is damaged; copy it or build the folder again") from error


@dataclass(frozen=True)
class Outline:
    """What all shards of a folder share."""

    header: BundleHeader
    inputs: str | None
    streams: dict[str, StreamInfo]
    columns: list[str]
    """Those that any shard has."""
    moments: Mapping[str, Mapping[str, Moments]]
    """Of all shards together, and of the training part."""

    def packed(self) -> str:
        streams = {
            name: stream.described()
            | {"dtype": stream.dtype.str, "shape": stream.shape, "dim": stream.dim, "labels": stream.labels}
            | {"model": stream.model and base64.b64encode(stream.model).decode()}
            for name, stream in self.streams.items()
        }
        moments = {
            which: {name: [own.frames, *np.stack(own[1:]).tolist()] for name, own in by_stream.items()}
            for which, by_stream in self.moments.items()
        }
        header = self.header.document() | {"inputs": self.inputs, "streams": streams}
        return _packed({"header": header, "columns": self.columns} | moments)

    @classmethod
    def unpack(cls, text: str, folder: object) -> Self:
        with _unpacked(text, folder) as document:
            header = document["header"]
            streams = {
                name: StreamInfo(
                    dtype=np.dtype(own["dtype"]),
                    shape=tuple(own["shape"]),
                    dim=own["dim"],
                    labels=own["labels"],
                    model=own["model"] and base64.b64decode(own["model"]),
                    **schema.facts_of(own),
                )
                for name, own in header["streams"].items()
            }
            moments = {
                which: {name: Moments(own[0], *np.array(own[1:], float)) for name, own in document[which].items()}
                for which in _MOMENTS
            }
            return cls(BundleHeader.from_document(header), header["inputs"], streams, document["columns"], moments)


class SealedShard(NamedTuple):
    path: Path
    """Where it is now."""
    list_order: Array | None
    """One line more in a corpus's list changes this for all later shards, so only the index has it."""


def write_index(path: Path, shards: Iterable[SealedShard]) -> None:
    entries, columns, outline, version = [], set[str](), None, 1
    moments: dict[str, dict[str, Moments]] = {which: {} for which in _MOMENTS}
    for number, shard in enumerate(shards):
        file = open_file(HdfFile(shard.path, OpenFiles()))
        try:
            assert file.header
            outline, version = outline or Outline(file.header, file.inputs, file.streams, [], moments), file.version
            columns.update(file.column_names(), [schema.ORDER_COLUMN] * (shard.list_order is not None))
            _add_moments(moments, file)
            facts = len(file), checksum_of(file.hdf), file.hdf.size, _roster(file, shard)
            entries.append(IndexEntry(shard_name(number), *facts))
        finally:
            file.close()
    assert outline
    outline.columns.extend(sorted(columns))
    index = {schema.VERSION: version, "shards": [own._asdict() for own in entries], "outline": outline.packed()}
    path.write_text(json.dumps(index, indent=1) + "\n", newline="\n")


def _add_moments(moments: dict[str, dict[str, Moments]], file: BundleFile) -> None:
    for name, stream in file.streams.items():
        if own := file.moments(name, "moments"):
            moments["moments"][name] = moments["moments"].get(name, Moments.empty(stream.width)).merge(own)
        if own := file.moments(name, "train_moments"):
            moments["train_moments"][name] = own


def _roster(file: BundleFile, shard: SealedShard) -> str:
    lengths = {name: own.tolist() for name, own in file.lengths.items()}
    steps = None if shard.list_order is None else np.diff(shard.list_order, prepend=0).tolist()
    durations = file.read_column("duration")
    seconds = base64.b64encode(durations.astype("<f8").data).decode() if isinstance(durations, np.ndarray) else None
    return _packed({"ids": decoded(file.tags), "lengths": lengths, "list_order": steps, "duration": seconds})


def listed_id_ranges(folder: Path) -> list[tuple[str, str]]:
    """The first and the last id of each shard, even of one that is lost."""
    ranges = []
    for entry in read_index(folder).entries:
        with _unpacked(entry.roster, folder) as document:
            ranges.append((document["ids"][0], document["ids"][-1]))
    return ranges


def open_shard(hdf: HdfFile, entry: IndexEntry) -> BundleFile:
    file = open_file(hdf)
    if not file.header or (len(file), checksum_of(hdf)) != (entry.utterances, entry.checksum):
        raise BundleError(f"{hdf} is not the shard that {INDEX} lists; build the folder again")
    return file


class _Roster(NamedTuple):
    tags: Array
    lengths: dict[str, Array]
    list_order: Array | None
    durations: Array | None


class ListedShard(BundleFile):
    """A shard that is opened only for what its index does not say."""

    format = "speechpack"

    def __init__(self, hdf: HdfFile, entry: IndexEntry, outline: Outline) -> None:
        super().__init__(hdf, None, 0)
        self.entry, self.outline = entry, outline
        self.header, self.inputs, self.streams = outline.header, outline.inputs, outline.streams

    @staticmethod
    def claims(h5: Any) -> bool:
        return False

    @cached_property
    def _file(self) -> BundleFile:
        file = open_shard(self.hdf, self.entry)
        if file.streams != self.streams or any((file.lengths[name] != own).any() for name, own in self.lengths.items()):
            raise BundleError(f"{self.hdf} is not as its {INDEX} describes it; copy it or build the folder again")
        file.header, file.streams, file.lengths = self.header, self.streams, self.lengths  # one copy in memory
        return file

    @cached_property
    def _roster(self) -> _Roster:
        with _unpacked(self.entry.roster, self.hdf) as document:
            lengths = {name: np.array(document["lengths"][name], np.int64) for name in self.streams}
            order = None if document["list_order"] is None else np.cumsum(document["list_order"], dtype="<i4")
            for values in lengths.values():
                values.flags.writeable = False
            durations = np.frombuffer(base64.b64decode(text), "<f8") if (text := document.get("duration")) else None
            columns = document["ids"], order, durations, *lengths.values()
            if {len(own) for own in columns if own is not None} != {len(self)}:
                raise ValueError("it does not list each utterance")
            return _Roster(fixed_width(document["ids"]), lengths, order, durations)

    def __len__(self) -> int:
        return self.entry.utterances

    @property
    def lengths(self) -> dict[str, Array]:  # type: ignore[override]
        return self._roster.lengths

    def read_tags(self) -> Array:
        return self._roster.tags

    def column_names(self) -> list[str]:
        return self.outline.columns

    def read_column(self, name: str) -> Column | None:
        if name == schema.ORDER_COLUMN:
            return self._roster.list_order
        if name == "duration" and self._roster.durations is not None:
            return self._roster.durations
        return self._file.read_column(name) if name in self.outline.columns else None

    def value(self, name: str, index: int) -> Array | None:
        return super().value(name, index) if name == schema.ORDER_COLUMN else self._file.value(name, index)

    def moments(self, name: str, which: str) -> Moments | None:
        return self.outline.moments[which].get(name) if which == "train_moments" else self._file.moments(name, which)

    def opened(self) -> BundleFile:
        return self._file

    def label_counts(self, name: str) -> Array | None:
        return self._file.label_counts(name)

    def ledger(self) -> Ledger:
        return self._file.ledger()

    def record(self) -> bytes | None:
        return self._file.record()

    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        return self._file.read(name, index, start, stop)

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()
        super().close()
