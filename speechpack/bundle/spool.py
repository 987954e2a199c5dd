"""Holds a stream's rows on disk as they arrive, until all lengths are known."""

import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from speechpack.bundle.copy import Rows
from speechpack.bundle.draft import read_blocks
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import Fault
from speechpack.core.limits import MAX_CLASSES


def conform(name: str, stream: StreamInfo, values: object) -> Array:
    """The rows as they will be stored, or a fault if they cannot be."""
    what = f"stream {name!r}"
    try:
        rows = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Fault("bad_shape", f"{what} needs an array of numbers ({error})") from error
    if rows.ndim == 1 and stream.shape == (1,):
        rows = rows[:, None]
    if rows.ndim < 1 or rows.shape[1:] != stream.shape or rows.dtype.kind not in "fiub":
        wanted = ", ".join(["rows", *map(str, stream.shape)])
        raise Fault(
            "bad_shape",
            f"{what} holds numbers of shape ({wanted}), not {rows.dtype} {rows.shape}; time comes first",
        )
    if not rows.size:
        raise Fault("empty", f"{what} has no rows")
    with np.errstate(all="ignore"):
        stored = np.ascontiguousarray(rows, stream.dtype)
    if not np.isfinite(rows).all() or not np.isfinite(stored).all():
        raise Fault("not_finite", f"{what} has values that are NaN, infinite or too large for {stream.dtype}")
    if stream.dtype.kind != "f" and not np.array_equal(stored, rows):
        raise Fault("out_of_range", f"{what} has values that {stream.dtype} cannot hold")
    limit = (stream.levels if stream.has_codebooks else stream.dim) or MAX_CLASSES
    if (stream.sparse or stream.has_codebooks) and not 0 <= stored.min() <= stored.max() < limit:
        raise Fault(
            "out_of_range",
            f"{what} has ids from {stored.min()} to {stored.max()}, not within 0..{limit - 1}",
        )
    return stored


class Spool:
    def __init__(self, name: str, stream: StreamInfo, folder: Path) -> None:
        """A sparse stream whose ``dim`` is 0 takes its number of classes from its ids."""
        self.name, self.stream = name, stream
        self._folder = folder
        self._lengths = array("q")
        self._classes = stream.dim

    def __enter__(self) -> "Spool":
        self._file = tempfile.TemporaryFile(dir=self._folder)
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.raw.close()  # without a flush, which a full disk would fail again

    def add(self, rows: Array) -> None:
        """Append rows that ``conform`` has passed."""
        self._file.write(rows.data)
        self._lengths.append(len(rows))
        if self.stream.sparse:
            self._classes = max(self._classes, int(rows.max()) + 1)

    def rows(self) -> Rows:
        self._file.flush()
        stream = self.stream.with_classes(self._classes) if self.stream.sparse else self.stream
        lengths = np.array(self._lengths, np.int64)
        starts = boundaries(lengths) * stream.row_bytes

        def blocks(index: int) -> Iterator[Array]:
            return read_blocks(self._file.fileno(), stream, starts.item(index), lengths.item(index))

        return Rows(stream, lengths, blocks)
