"""One file of utterances, whichever tool wrote it: a bundle of ours, or any of RETURNN's formats."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import h5py
import numpy as np

from speechpack.bundle import schema, stores
from speechpack.bundle.schema import BundleHeader, StreamInfo, plain_stream
from speechpack.core.arrays import Array, boundaries, spans
from speechpack.core.columns import Column, Texts, fixed_width
from speechpack.core.errors import BundleError, some
from speechpack.core.ledger import Ledger
from speechpack.core.limits import MAX_CLASSES
from speechpack.features.moments import Moments
from speechpack.storage.hdf import HdfFile, decoded

_MOST_ROWS = 1 << 48


class BundleFile(ABC):
    """One file's utterances. The defaults describe a file that holds rows and nothing else."""

    format: str
    streams: dict[str, StreamInfo]
    inputs: str | None
    lengths: dict[str, Array]
    version = 1
    positions: Array | None = None
    """In a part without rows, where each utterance is in the bundles that it points into."""

    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        """``first`` is the number of utterances in the files before this one. Call it within ``hdf.reading``."""
        self.hdf = hdf
        self.header: BundleHeader | None = None
        """None for another tool's file."""
        self._columns: dict[str, Column | None] = {}
        self.unread: list[str] = []
        """What the file holds that speechpack cannot carry over."""

    @staticmethod
    @abstractmethod
    def claims(h5: Any) -> bool:
        """Whether the open file is in this format."""

    @abstractmethod
    def read_tags(self) -> Array:
        """The ids, as fixed-width UTF-8."""

    @abstractmethod
    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        """A copy of some of an utterance's rows."""

    def opened(self) -> "BundleFile":
        """What its rows are read from."""
        return self

    def stored_blocks(self, name: str, index: int) -> Iterator[Array]:
        """An utterance's rows a few at a time, or for an encoded stream its bytes."""
        for start, stop in spans(self.lengths[name].item(index), self.streams[name].block_rows):
            self.hdf.check()
            yield self.read(name, index, start, stop)

    def extents(self, name: str, indices: Array) -> tuple[Array, Array] | None:
        """Where some utterances' bytes start and stop in the file, if each lies there in one piece."""
        return None

    def view(self, name: str, index: int, start: int, stop: int) -> Array:
        """Like ``read``, but it may be a view of the mapped file, so copy it soon."""
        return self.read(name, index, start, stop)

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        """The same for several utterances."""
        return [self.read(name, *span) for span in zip(indices.tolist(), starts.tolist(), stops.tolist(), strict=True)]

    @cached_property
    def tags(self) -> Array:
        return self.read_tags()

    def __len__(self) -> int:
        return len(next(iter(self.lengths.values())))

    def close(self) -> None:
        self.hdf.close()

    @property
    def recipe(self) -> dict[str, Any] | None:
        return self.header.recipe if self.header else None

    def column_names(self) -> list[str]:
        return []

    def read_column(self, name: str) -> Column | None:
        return None

    def column(self, name: str) -> Column | None:
        """A column, which is then kept in memory."""
        if name not in self._columns:
            self._columns[name] = self.read_column(name)
        return self._columns[name]

    def value(self, name: str, index: int) -> Array | None:
        """One entry of a column of numbers."""
        column = self.column(name)
        return column[index] if isinstance(column, np.ndarray) else None

    def moments(self, name: str, which: str) -> Moments | None:
        return None

    def label_counts(self, name: str) -> Array | None:
        return None

    def ledger(self) -> Ledger:
        return Ledger()

    def record(self) -> bytes | None:
        """The JSON of what its owner has decided, if anything."""
        return None


def refuse_duplicates(tags: Array, where: object, advice: str) -> None:
    ordered = np.sort(tags)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        first = repeated[0].decode(errors="replace")
        raise BundleError(f"{where}: duplicate ids ({len(repeated)}), such as {first!r}; {advice}")


class HdfDataset(BundleFile):
    format = "returnn"
    _lengths_path = schema.LENGTHS
    _without_rows: Collection[str] = ()
    """The streams whose datasets only show their type and shape."""

    @staticmethod
    def claims(h5: Any) -> bool:
        return schema.LENGTHS in h5 and schema.TAGS in h5

    def __init__(self, hdf: HdfFile, h5: Any, first: int, inputs: str = schema.INPUT_KEY) -> None:
        super().__init__(hdf, h5, first)
        self.inputs = inputs if schema.INPUTS in h5 else None
        names = list(h5.get(schema.TARGETS, ()))
        if self.inputs:
            names.append(self.inputs)
        if not names or len(set(names)) < len(names):
            raise hdf.damaged("it has no streams, or a target with the name of the inputs")
        rows = {name: self._open_rows(name) for name in schema.length_columns(names, self.inputs)}
        self.streams = {name: self._describe(h5, name, dataset) for name, dataset in rows.items()}
        self._strings = {name: values for name, values in rows.items() if isinstance(values, np.ndarray)}
        self._offsets = {name: offset for name, dataset in rows.items() if (offset := _offset(dataset))}
        self.lengths = self._read_lengths({name: len(dataset) for name, dataset in rows.items()})
        self.unread = [name for name in schema.UNREAD if name in h5]

    def _open_rows(self, name: str) -> Any:
        path = schema.rows_path(name, self.inputs)
        dataset = self.hdf.dataset(path)
        if dataset.dtype.kind in "OS":
            return self.hdf.byte_strings(path)
        if dataset.dtype.kind not in "fiub" or not dataset.shape:
            raise self.hdf.damaged(f"{path} holds no rows of numbers")
        return dataset

    def _describe(self, h5: Any, name: str, rows: Any) -> StreamInfo:
        is_input = name == self.inputs
        labels_path = schema.INPUT_LABELS if is_input else f"{schema.TARGET_LABELS}/{name}"
        labels = self.hdf.strings(labels_path) if labels_path in h5 else []
        sizes = h5[schema.TARGET_SIZES].attrs if schema.TARGET_SIZES in h5 else {}
        dim = h5.attrs.get(schema.INPUT_DIM) if is_input else sizes.get(name, h5.attrs.get("numLabels"))
        classes = len(labels) if dim is None else int(np.ravel(dim)[0])
        if rows.ndim == 1 and not 0 <= classes <= MAX_CLASSES:
            raise self.hdf.damaged(f"{name!r} claims {classes} classes")
        return plain_stream(rows.dtype, rows.shape[1:], classes, labels=labels or None)

    def _read_lengths(self, stored_rows: Mapping[str, int]) -> dict[str, Array]:
        table = self.hdf.array(self._lengths_path)
        if table.ndim == 1:
            table = np.broadcast_to(table[:, None], (len(table), len(self.streams)))
        count = len(self.hdf.dataset(schema.TAGS))
        if table.dtype.kind not in "iu" or len(table) != count or table.shape[1] < len(self.streams):
            raise self.hdf.damaged(f"{self._lengths_path} does not fit the tags and streams")
        lengths = {name: table[:, column].astype(np.int64) for column, name in enumerate(self.streams)}
        for name, values in lengths.items():
            held, total = _MOST_ROWS if name in self._without_rows else stored_rows[name], int(values.sum())
            if total > held or values.min(initial=0) < 0 or values.max(initial=0) > held:
                raise self.hdf.damaged(f"the lengths of {name!r} add up to {total} rows, but it has {held}")
            values.flags.writeable = False
        return lengths

    def read_tags(self) -> Array:
        return self.hdf.byte_strings(schema.TAGS)

    @cached_property
    def _starts(self) -> dict[str, Array]:
        return {name: boundaries(lengths) for name, lengths in self.lengths.items()}

    def extents(self, name: str, indices: Array) -> tuple[Array, Array] | None:
        if name not in self._offsets:
            return None
        offset, starts, size = self._offsets[name], self._starts[name], self.streams[name].row_bytes
        return offset + starts[indices] * size, offset + starts[indices + 1] * size

    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        stream, first = self.streams[name], self._starts[name].item(index)
        if name not in self._offsets:
            with self.hdf.reading():
                stored = self._strings[name] if name in self._strings else self._open_rows(name)
                return np.array(stored[first + start : first + stop], stream.dtype)
        rows = np.empty((stop - start, *stream.shape), stream.dtype)
        self.hdf.read_into(rows, self._offsets[name] + (first + start) * stream.row_bytes)
        return rows

    @cached_property
    def _mapped(self) -> dict[str, Array]:
        memory, mapped = self.hdf.memory(), {}
        for name, offset in self._offsets.items():
            stream, count = self.streams[name], int(self._starts[name][-1])
            if offset + count * stream.row_bytes > len(memory):
                raise self.hdf.damaged("rows are missing at its end")
            mapped[name] = np.ndarray((count, *stream.shape), stream.dtype, memory, offset)
        return mapped

    def view(self, name: str, index: int, start: int, stop: int) -> Array:
        if name not in self._offsets or not self.hdf.can_map:
            return self.read(name, index, start, stop)
        first = self._starts[name].item(index)
        return self._mapped[name][first + start : first + stop]

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        if name not in self._offsets or not self.hdf.can_map:
            return super().views(name, indices, starts, stops)
        rows, firsts = self._mapped[name], self._starts[name][indices]
        return [rows[a:b] for a, b in zip((firsts + starts).tolist(), (firsts + stops).tolist(), strict=True)]

    def close(self) -> None:
        vars(self).pop("_mapped", None)
        super().close()


def _offset(rows: Any) -> int | None:
    """Where a stream starts in the file, if it can be read without HDF5."""
    if not isinstance(rows, h5py.Dataset) or not rows.dtype.isnative or not rows.id.get_storage_size():
        return None
    offset: int | None = rows.id.get_offset()
    return offset


_PER_STREAM = (schema.CRC, schema.SIZE, *schema.FACTS_OF_STREAMS)


class NativeFile(HdfDataset):
    format = "speechpack"

    @staticmethod
    def claims(h5: Any) -> bool:
        return schema.ROOT in h5

    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        version = self.version = int(h5[schema.ROOT].attrs[schema.VERSION])
        if version > schema.FORMAT_VERSION:
            raise BundleError(
                f"{hdf} has bundle format version {version}, and this speechpack reads up to "
                f"{schema.FORMAT_VERSION}; upgrade speechpack"
            )
        header = hdf.document(schema.HEADER)
        encoded = [name for name, facts in header["streams"].items() if "store" in facts]
        if version > 1:
            self._lengths_path = schema.OWN_LENGTHS
            self._without_rows = list(header["streams"]) if "points_into" in header else encoded
        super().__init__(hdf, h5, first, header["inputs"])
        self.header = BundleHeader.from_document(header)
        found = self.streams
        described = {name: self._complete(h5, name, facts) for name, facts in header["streams"].items()}
        self.streams = described | {name: found[name] for name in found if name not in described}
        self._tails: dict[str, tuple[int, int] | None] = {}
        self._encoded: dict[str, Array] = {}
        """For each such stream, where each utterance's bytes start in the file, and where the last one's end."""
        if self.header.points_into is None:
            self._encoded = {name: self._offsets_of_encoded(name) for name in encoded}
        else:
            self.positions = hdf.array(schema.POSITIONS).astype(np.int64).reshape(len(self))

    def _offsets_of_encoded(self, name: str) -> Array:
        data, sizes = self.hdf.dataset(schema.encoded_path(name)), self.read_column(f"{schema.SIZE}/{name}")
        if not isinstance(sizes, np.ndarray) or not 0 <= sizes.min() <= sizes.max() <= sizes.sum() <= data.nbytes:
            raise self.hdf.damaged(f"the sizes of {name!r} do not fit its bytes")
        return np.asarray(data.id.get_offset() + boundaries(sizes))

    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        if name not in self._encoded:
            return super().read(name, index, start, stop)
        first, end = self._encoded[name][index : index + 2].tolist()
        read, count = partial(self.hdf.read_bytes, first), self.lengths[name].item(index)
        try:
            return stores.decode(self.streams[name], read, end - first, count, start, stop)
        except stores.Malformed:
            self.hdf.check()
            id = decoded(self.tags[index : index + 1])[0]
            raise self.hdf.damaged(f"stream {name!r} of {id!r} cannot be decoded") from None

    def stored_blocks(self, name: str, index: int) -> Iterator[Array]:
        if name not in self._encoded:
            return super().stored_blocks(name, index)
        self.hdf.check()
        return iter([self.hdf.read_bytes(0, *self._encoded[name][index : index + 2].tolist())])

    def extents(self, name: str, indices: Array) -> tuple[Array, Array] | None:
        if name not in self._encoded:
            return super().extents(name, indices)
        return self._encoded[name][indices], self._encoded[name][indices + 1]

    def _complete(self, h5: Any, name: str, facts: dict[str, Any]) -> schema.StreamInfo:
        stream, model = self.streams[name], f"{schema.STREAMS}/{name}/model"
        return replace(
            stream,
            **schema.facts_of(facts),
            labels=stream.labels if stream.sparse else None,
            model=self.hdf.array(model).tobytes() if model in h5 else None,
        )

    def column_names(self) -> list[str]:
        paths: list[bytes] = []
        with self.hdf.reading() as h5:
            utterances = h5[schema.UTTERANCES]  # its links are valid only while it is held
            utterances.id.links.visit(paths.append)
        names = [path.decode() for path in paths]
        groups = {name.rpartition("/")[0] for name in names}
        columns = []
        for name in names:
            group, _, last = name.rpartition("/")
            if group in _PER_STREAM or (not group and name not in groups):
                columns.append(name)
            elif last == "ends" and "/" not in group:
                columns.append(group)
        return columns

    def read_column(self, name: str) -> Column | None:
        path = f"{schema.UTTERANCES}/{name}"
        with self.hdf.reading() as h5:
            if path not in h5:
                return None
            column: Column
            if isinstance(h5py.h5o.open(h5.id, path.encode()), h5py.h5g.GroupID):
                column = Texts(self.hdf.array(f"{path}/utf8"), self.hdf.array(f"{path}/ends"))
            else:
                column = self.hdf.array(path)
            if len(column) != len(self):
                raise self.hdf.damaged(f"{path} has {len(column)} entries for {len(self)} utterances")
            return column

    def value(self, name: str, index: int) -> Array | None:
        """Tails are too large to keep in memory."""
        if not name.startswith(f"{schema.TAIL}/"):
            return super().value(name, index)
        if name not in self._tails:
            with self.hdf.reading() as h5:
                found = h5.get(f"{schema.UTTERANCES}/{name}")
                self._tails[name] = None if found is None else (found.id.get_offset(), found.shape[1])
        if (place := self._tails[name]) is None:
            return None
        offset, size = place
        return self.hdf.read_bytes(offset, index * size, (index + 1) * size)

    def moments(self, name: str, which: str) -> Moments | None:
        path = f"{schema.STREAMS}/{name}/{which}"
        with self.hdf.reading() as h5:
            if path not in h5:
                return None
            return Moments(int(h5[path].attrs["frames"]), *self.hdf.array(path))

    def label_counts(self, name: str) -> Array | None:
        path = f"{schema.STREAMS}/{name}/label_counts"
        with self.hdf.reading() as h5:
            return self.hdf.array(path) if path in h5 else None

    def ledger(self) -> Ledger:
        with self.hdf.reading():
            return Ledger.from_document(self.hdf.document(schema.LEDGER))

    def record(self) -> bytes | None:
        with self.hdf.reading() as h5:
            return self.hdf.array(schema.RECORD).tobytes() if schema.RECORD in h5 else None


class _PerSequence(BundleFile):
    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        super().__init__(hdf, h5, first)
        self.streams, self.lengths = {}, {}
        self._paths: dict[str, list[str]] = {}

    def _add(self, name: str, paths: list[str], labels: list[str] | None = None) -> None:
        types, lengths = set(), []
        for path in paths:
            rows = self._rows(name, path)
            types.add((rows.dtype, rows.shape[1:]))
            lengths.append(len(rows))
        if len(types) != 1 or next(iter(types))[0].kind not in "fiub":
            raise self.hdf.damaged(f"the sequences of {name!r} are missing, or differ in type or width")
        self.streams[name] = plain_stream(*types.pop(), len(labels or ()), labels=labels)
        self.lengths[name], self._paths[name] = np.array(lengths, np.int64), paths

    def _rows(self, name: str, path: str) -> Any:
        """One sequence of a stream. Use it within ``hdf.reading``."""
        return self.hdf.dataset(path)

    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        with self.hdf.reading():
            return np.array(self._rows(name, self._paths[name][index])[start:stop], self.streams[name].dtype)


class NextGenFile(_PerSequence):
    format = "returnn-nextgen"

    @staticmethod
    def claims(h5: Any) -> bool:
        return "seq_names" in h5 and "streams" in h5

    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        super().__init__(hdf, h5, first)
        keys = [tag.replace("/", "\\") for tag in decoded(self.tags)]
        self._parsers: dict[str, str] = {}
        for name, group in h5["streams"].items():
            parser = group.attrs["parser"]
            self._parsers[name] = parser = parser.decode() if isinstance(parser, bytes) else parser
            if parser not in ("feature_sequence", "sparse", "segment_alignment"):
                raise hdf.damaged(f"stream {name!r} has the unknown parser {parser!r}")
            labels = None if parser == "feature_sequence" else hdf.strings(f"streams/{name}/feature_names")
            self._add(name, [f"streams/{name}/data/{key}" for key in keys], labels)
        # The file does not say which stream is the input; RETURNN's config does.
        self.inputs = min(self.streams, key=lambda name: (name != schema.INPUT_KEY, self.streams[name].sparse))

    def read_tags(self) -> Array:
        return self.hdf.byte_strings("seq_names")

    def _rows(self, name: str, path: str) -> Any:
        if self._parsers[name] != "segment_alignment":
            return self.hdf.dataset(path)
        classes, durations = self.hdf.array(path).T.astype(np.int64)
        if durations.min(initial=0) < 0 or durations.sum(dtype=float) > MAX_CLASSES:
            raise self.hdf.damaged(f"{path} has impossible durations")
        # As RETURNN gives it: for each frame its class, then whether it ends a segment.
        frames = np.zeros((durations.sum(), 2), np.int32)
        frames[:, 0] = np.repeat(classes, durations)
        frames[np.cumsum(durations[durations > 0]) - 1, 1] = 1
        return frames.ravel()


class StereoFile(_PerSequence):
    format = "returnn-stereo"

    @staticmethod
    def claims(h5: Any) -> bool:
        group = h5.get("inputs")
        return isinstance(group, h5py.Group) and "mean" not in group

    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        super().__init__(hdf, h5, first)
        self.inputs, self._first = schema.INPUT_KEY, first
        keys = sorted(h5["inputs"])
        for name, group in ((schema.INPUT_KEY, "inputs"), ("classes", "outputs")):
            if group in h5:
                self._add(name, [f"{group}/{key}" for key in keys])

    def read_tags(self) -> Array:
        return fixed_width(f"seq-{self._first + index}" for index in range(len(self)))


FORMATS: list[type[BundleFile]] = [NativeFile, HdfDataset, NextGenFile, StereoFile]


def open_file(hdf: HdfFile, first: int = 0) -> BundleFile:
    with hdf.reading() as h5:
        format = next((format for format in FORMATS if format.claims(h5)), None)
        if format is None:
            raise BundleError(
                f"{hdf} is not a bundle: an HDF5 file, but in no layout of speechpack's or RETURNN's "
                f"(it holds: {some(h5) or 'nothing'})"
            )
        file = format(hdf, h5, first)
        if not len(file):
            raise BundleError(f"{hdf} holds no utterances")
        if not file.header:
            refuse_duplicates(file.tags, hdf, "write the file again with unique tags")
    return file
