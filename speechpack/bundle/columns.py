"""Facts about utterances, kept by column so that a million of them stay small."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from speechpack.core.arrays import Array


@dataclass(frozen=True)
class Texts:
    """A column of strings: their UTF-8 joined, and where each ends."""

    data: Array
    ends: Array

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> "Texts":
        data, ends = bytearray(), array("q")
        for text in texts:
            data += (text or "").encode("utf-8", "backslashreplace")
            ends.append(len(data))
        return cls(np.frombuffer(data, np.uint8), np.frombuffer(ends, np.int64))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> str:
        start = self.ends[index - 1] if index else 0
        return str(self.data.data[start : self.ends[index]], "utf-8", "replace")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


Column: TypeAlias = Array | Texts
Table: TypeAlias = dict[str, Column]


def take(column: Column, indices: Array) -> Column:
    if isinstance(column, Texts):
        starts, ends = np.where(indices > 0, column.ends[indices - 1], 0), column.ends[indices]
        stored, data = column.data.data, bytearray()
        for start, end in zip(map(int, starts), map(int, ends), strict=True):
            data += stored[start:end]
        return Texts(np.frombuffer(data, np.uint8), np.cumsum(ends - starts))
    return column[indices]


def join(pieces: Sequence[Column | None], counts: Sequence[int]) -> Column | None:
    """Join the pieces of a column. Those that are missing become empty, NaN or zero."""
    model = next((piece for piece in pieces if piece is not None), None)
    if model is None or len(pieces) == 1:
        return model
    filled = [_blank(model, count) if piece is None else piece for piece, count in zip(pieces, counts, strict=True)]
    if isinstance(model, Texts):
        texts = [piece for piece in filled if isinstance(piece, Texts)]
        sizes = np.concatenate([np.diff(piece.ends, prepend=0) for piece in texts])
        return Texts(np.concatenate([piece.data for piece in texts]), np.cumsum(sizes))
    return np.concatenate([piece for piece in filled if not isinstance(piece, Texts)])


def _blank(model: Column, count: int) -> Column:
    if isinstance(model, Texts):
        return Texts.of([""] * count)
    return np.full((count, *model.shape[1:]), np.nan if model.dtype.kind == "f" else 0, model.dtype)


def fixed_width(texts: Iterable[str]) -> Array:
    """Strings as UTF-8 at the width of the longest."""
    return np.array([text.encode() for text in texts], dtype=bytes)
