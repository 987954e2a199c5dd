"""RETURNN's formats with one dataset per sequence: ``NextGenHDFDataset`` and ``StereoHdfDataset``."""

from typing import Any

import h5py
import numpy as np

from speechpack.bundle import schema
from speechpack.bundle.columns import fixed_width
from speechpack.bundle.file import BundleFile
from speechpack.bundle.schema import plain_stream
from speechpack.core.arrays import Array
from speechpack.core.limits import MAX_CLASSES
from speechpack.storage.hdf import HdfFile, decoded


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
