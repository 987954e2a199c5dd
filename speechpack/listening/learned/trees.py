"""Decision trees that give a unit other states in other surroundings, as the ``c`` of ``ch`` needs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from speechpack.core.arrays import Array

_LEAST_FRAMES = 90
_LEAST_GAIN = 180.0  # nats


class Tree(Struct, array_like=True):
    """A leaf has a state. Any other node asks whether the unit at one place of a context is among some."""

    state: int = -1
    place: int = 0
    among: frozenset[int] = frozenset()
    branches: list["Tree"] = []
    """That for no, and that for yes."""

    def state_of(self, context: Sequence[int]) -> int:
        node = self
        while node.branches:
            node = node.branches[context[node.place] in node.among]
        return node.state


class _Split(NamedTuple):
    gain: float
    place: int
    among: Array


def grow_tree(contexts: Array, sums: Array, states: Iterator[int]) -> Tree:
    """``sums`` has, for each context, the count of its frames, their sum and the sum of their squares."""
    splits = (_best_split(contexts[:, place], sums, place) for place in range(contexts.shape[1]))
    best = max(splits, key=lambda split: split.gain) if sums[:, 0].sum() >= 2 * _LEAST_FRAMES else None
    if best is None or best.gain < _LEAST_GAIN:
        return Tree(next(states))
    is_among = np.isin(contexts[:, best.place], best.among)
    branches = [grow_tree(contexts[side], sums[side], states) for side in (~is_among, is_among)]
    return Tree(-1, best.place, frozenset(best.among.tolist()), branches)


def _best_split(units: Array, sums: Array, place: int) -> _Split:
    """The units are put in order along the direction in which their means differ most, and divided at one point."""
    names, numbers = np.unique(units, return_inverse=True)
    if len(names) < 2:
        return _Split(0, place, names)
    sums = (numbers == np.arange(len(names))[:, None]) @ sums
    total, width = sums.sum(axis=0), sums.shape[1] // 2
    counts = sums[:, :1]
    offsets = sums[:, 1 : 1 + width] / counts - total[1 : 1 + width] / total[0]
    weighted = offsets * np.sqrt(counts)
    direction = np.linalg.eigh(weighted @ weighted.T)[1][:, -1] @ weighted
    order = np.argsort(offsets @ direction, kind="stable")
    lower = np.cumsum(sums[order], axis=0)[:-1]
    gains = _likelihood(lower) + _likelihood(total - lower) - _likelihood(total[None])
    gains[np.minimum(lower[:, 0], total[0] - lower[:, 0]) < _LEAST_FRAMES] = 0
    cut = int(gains.argmax())
    # Units that were never seen here go with the greater side.
    smaller = order[: cut + 1] if 2 * lower[cut, 0] < total[0] else order[cut + 1 :]
    return _Split(float(gains[cut]), place, names[smaller])


def _likelihood(sums: Array) -> Array:
    """That of each row's frames under their own Gaussian, up to a constant for each frame."""
    counts, width = sums[:, :1], sums.shape[1] // 2
    variances = sums[:, 1 + width :] / counts - (sums[:, 1 : 1 + width] / counts) ** 2
    return np.asarray(-0.5 * counts[:, 0] * np.log(np.maximum(variances, 0.05)).sum(axis=1))
