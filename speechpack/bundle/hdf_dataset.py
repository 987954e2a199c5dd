"""RETURNN's ``HDFDataset``, as each of its writers leaves it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from speechpack.bundle import schema
from speechpack.bundle.file import BundleFile
from speechpack.bundle.schema import StreamInfo, plain_stream
from speechpack.core.arrays import Array, boundaries
from speechpack.core.limits import MAX_CLASSES
from speechpack.storage.hdf import HdfFile


class HdfDataset(BundleFile):
    format = "returnn"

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
        table = self.hdf.array(schema.LENGTHS)
        if table.ndim == 1:
            table = np.broadcast_to(table[:, None], (len(table), len(self.streams)))
        count = len(self.hdf.dataset(schema.TAGS))
        if table.dtype.kind not in "iu" or len(table) != count or table.shape[1] < len(self.streams):
            raise self.hdf.damaged(f"{schema.LENGTHS} does not fit the tags and streams")
        lengths = {name: table[:, column].astype(np.int64) for column, name in enumerate(self.streams)}
        for name, values in lengths.items():
            held, total = stored_rows[name], int(values.sum())
            if total > held or values.min(initial=0) < 0 or values.max(initial=0) > held:
                raise self.hdf.damaged(f"the lengths of {name!r} add up to {total} rows, but it has {held}")
            values.flags.writeable = False
        return lengths

    def read_tags(self) -> Array:
        return self.hdf.byte_strings(schema.TAGS)

    @cached_property
    def _starts(self) -> dict[str, Array]:
        return {name: boundaries(lengths) for name, lengths in self.lengths.items()}

    def offset_of(self, name: str, index: int) -> int:
        """Where an utterance's rows start in the file, for a stream that lies there in one piece."""
        return self._offsets[name] + int(self._starts[name].item(index)) * self.streams[name].row_bytes

    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        stream, first = self.streams[name], self._starts[name].item(index)
        if name not in self._offsets:
            with self.hdf.reading():
                stored = self._strings[name] if name in self._strings else self._open_rows(name)
                return np.array(stored[first + start : first + stop], stream.dtype)
        rows = np.empty((stop - start, *stream.shape), stream.dtype)
        self.hdf.read_into(rows, self.offset_of(name, index) + start * stream.row_bytes)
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

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        if name not in self._offsets:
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
