"""Facts about utterances, kept by column so that a million of them stay small."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import ClassVar, Self, TypeAlias, TypeVar, cast

import numpy as np

from speechpack.core.arrays import Array, boundaries, spans

_AT_ONCE = 4096


@dataclass(frozen=True)
class Texts:
    """A column of strings: their UTF-8 joined, and where each ends."""

    data: Array
    ends: Array

    _ENCODING_ERRORS: ClassVar[str] = "backslashreplace"
    _DECODING_ERRORS: ClassVar[str] = "replace"

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> Self:
        return cls.of_encoded((text or "").encode("utf-8", cls._ENCODING_ERRORS) for text in texts)

    @classmethod
    def of_encoded(cls, values: Iterable[bytes]) -> Self:
        """They may be any bytes, if only ``encoded`` is to read them."""
        data, sizes, rest = bytearray(), [np.zeros(0, np.int64)], iter(values)
        while encoded := list(islice(rest, _AT_ONCE)):
            data += b"".join(encoded)
            sizes.append(np.fromiter(map(len, encoded), np.int64))
        return cls(np.frombuffer(data, np.uint8), np.cumsum(np.concatenate(sizes)))

    @property
    def sizes(self) -> Array:
        """In bytes."""
        return np.diff(self.ends, prepend=0)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> str:
        start = self.ends[index - 1] if index else 0
        return str(self.data.data[start : self.ends[index]], "utf-8", self._DECODING_ERRORS)

    def __iter__(self) -> Iterator[str]:
        for first, stop in spans(len(self), _AT_ONCE):
            yield from [own.decode("utf-8", self._DECODING_ERRORS) for own in self._encoded(first, stop)]

    def encoded(self) -> Iterator[bytes]:
        for first, stop in spans(len(self), _AT_ONCE):
            yield from self._encoded(first, stop)

    def _encoded(self, first: int, stop: int) -> list[bytes]:
        start, ends = self.ends[first - 1] if first else 0, self.ends[first:stop]
        data = self.data[start : ends[-1]].tobytes()
        return [data[begin:end] for begin, end in pairwise([0, *(ends - start).tolist()])]

    def fixed_width(self) -> Array:
        """As UTF-8 at the width of the longest."""
        pieces = [np.array(self._encoded(first, stop), bytes) for first, stop in spans(len(self), _AT_ONCE)]
        return np.concatenate([np.zeros(0, bytes), *pieces])

    def take(self, indices: Array) -> Self:
        """Neighbours are copied together, and a single run of them is not copied at all."""
        starts, ends = np.where(indices > 0, self.ends[indices - 1], 0), self.ends[indices]
        breaks = np.flatnonzero(starts[1:] != ends[:-1]) + 1
        new_ends = boundaries(ends - starts)[1:]
        if not len(breaks):
            return type(self)(self.data[starts[0] : ends[-1]] if len(indices) else self.data[:0], new_ends)
        stored, data = self.data.data, bytearray()
        for start, end in zip(map(int, starts[np.r_[0, breaks]]), map(int, ends[np.r_[breaks - 1, -1]]), strict=True):
            data += stored[start:end]
        return type(self)(np.frombuffer(data, np.uint8), new_ends)


class Paths(Texts):
    """The same for the paths of files, which come back as they were even if they are not Unicode."""

    _ENCODING_ERRORS = _DECODING_ERRORS = "surrogatepass"


Column: TypeAlias = Array | Texts
Table: TypeAlias = dict[str, Column]
C = TypeVar("C", bound=Column)


def take(column: C, indices: Array) -> C:
    return cast(C, column.take(indices) if isinstance(column, Texts) else column[indices])


def join(pieces: Sequence[Column | None], counts: Sequence[int]) -> Column | None:
    """Join the pieces of a column. Those that are missing become empty, NaN or zero."""
    model = next((piece for piece in pieces if piece is not None), None)
    if model is None or len(pieces) == 1:
        return model
    filled = [_blank(model, count) if piece is None else piece for piece, count in zip(pieces, counts, strict=True)]
    if isinstance(model, Texts):
        texts = [piece for piece in filled if isinstance(piece, Texts)]
        sizes = np.concatenate([piece.sizes for piece in texts])
        return Texts(np.concatenate([piece.data for piece in texts]), np.cumsum(sizes))
    return np.concatenate([piece for piece in filled if not isinstance(piece, Texts)])


def _blank(model: Column, count: int) -> Column:
    if isinstance(model, Texts):
        return Texts.of([""] * count)
    return np.full((count, *model.shape[1:]), np.nan if model.dtype.kind == "f" else 0, model.dtype)


def fixed_width(texts: Iterable[str]) -> Array:
    """Strings as UTF-8 at the width of the longest."""
    return np.array([text.encode() for text in texts], dtype=bytes)


def are_among(texts: Array, others: Array) -> Array:
    """``np.isin`` for fixed-width strings, in far less memory. It is quickest if the ``others`` are mostly in order."""
    if not len(others):
        return np.zeros(len(texts), bool)
    ordered = np.sort(others, kind="stable")
    pieces = (texts[start:stop] for start, stop in spans(len(texts), 16 * _AT_ONCE))
    return np.concatenate([ordered.take(ordered.searchsorted(own), mode="clip") == own for own in pieces])
