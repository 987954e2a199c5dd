"""Names and helpers for numpy arrays that every layer shares."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def spans(total: int, size: int) -> Iterator[tuple[int, int]]:
    """Cut ``range(total)`` into consecutive pieces.

    >>> list(spans(5, 2))
    [(0, 2), (2, 4), (4, 5)]
    """
    for start in range(0, total, size):
        yield start, min(start + size, total)


def boundaries(lengths: Array) -> Array:
    """Where each of the joined pieces starts, and where the last one ends.

    >>> boundaries(np.array([2, 3])).tolist()
    [0, 2, 5]
    """
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def joined(pieces: Sequence[Array]) -> Array:
    """The pieces as one array. A single piece is not copied."""
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def steps_within(counts: Array) -> Array:
    """For pieces of these sizes, joined, each item's place within its own piece.

    >>> steps_within(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.asarray(np.arange(counts.sum()) - boundaries(counts)[:-1].repeat(counts))


def fit(rows: Array, length: int) -> Array:
    """Cut, or pad with zeros, at the end to exactly ``length`` rows."""
    if len(rows) >= length:
        return rows[:length]
    return np.concatenate([rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)])


def json_numbers(values: Array) -> list[float | None]:
    """Numbers for JSON, which has no NaN."""
    return [value if math.isfinite(value) else None for value in values.ravel().tolist()]


def keep_heap() -> None:
    """Make arrays of a few megabytes reuse freed memory instead of requesting new pages from the kernel.

    After a block of this size is freed, glibc keeps that much heap. With other allocators this does nothing.
    """
    np.empty(30 << 20, np.uint8)


def as_samples(rows: Array) -> Array:
    """A stored waveform as float32 in -1..1."""
    return rows.reshape(-1).astype(np.float32) / np.float32(32768 if rows.dtype == np.int16 else 1)


def runs(is_on: Array) -> Array:
    """The start and stop of each run of true values.

    >>> runs(np.array([True, False, True, True])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(is_on, prepend=False, append=False)).reshape(-1, 2)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Limit BLAS until the result is used as a context and left. More threads would change the last bits."""
    return _thread_pools().limit(limits=1, user_api="blas")
