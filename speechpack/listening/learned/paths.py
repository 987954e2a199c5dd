"""The aligner's hot loops: in the kernel, or else in numpy, which gives the same bits."""

from typing import NamedTuple

import numpy as np

from speechpack import kernel
from speechpack.core.arrays import Array

START, NOWHERE = -1, -2


class Chain(NamedTuple):
    """The places that a path passes in turn, staying at each for at least a frame."""

    states: Array
    jumps: Array
    """For each place, an earlier one from which it can be reached too, or ``START`` or ``NOWHERE``."""
    early_end: int
    """A place at which the path may end, as at the last."""


def score_states(frames: Array, gaussians: Array, firsts: Array, stops: Array) -> Array:
    """The (frames, states) log-likelihoods under the best of each state's Gaussians.

    A Gaussian is a row of scales, shifts and a constant. It gives ``constant - sum((scale * x + shift) ** 2)``.
    """
    if engine := kernel.last_chosen():
        return engine.score_states(frames, gaussians, firsts.astype(np.intc), stops.astype(np.intc))
    width, counts = frames.shape[1], stops - firsts
    starts = np.cumsum(counts) - counts
    chosen = gaussians[np.arange(counts.sum()) + np.repeat(firsts - starts, counts)].T.copy()
    scores = np.empty((len(frames), len(firsts)), np.float32)
    for first in range(0, len(frames), 32):  # so many stay in the CPU's cache
        block = frames[first : first + 32]
        sums = np.tile(chosen[-1], (len(block), 1))
        for column in range(width):
            distances = block[:, column, None] * chosen[column] + chosen[width + column]
            sums -= distances * distances
        scores[first : first + 32] = np.maximum.reduceat(sums, starts, axis=1)
    return scores


def forced_path(scores: Array, chain: Chain) -> Array | None:
    """The place of each frame, or None if the frames are too few.

    >>> scores = np.array([[0, -9], [-9, 0], [-9, 0]], np.float32)
    >>> forced_path(scores, Chain(np.array([0, 1, 0]), np.full(3, NOWHERE), early_end=1)).tolist()
    [0, 1, 1]
    """
    if engine := kernel.last_chosen():
        return engine.forced_path(scores, chain.states.astype(np.intc), chain.jumps.astype(np.intc), chain.early_end)
    count = len(chain.states)
    totals = np.full(count + 2, -np.inf, np.float32)  # the last two are NOWHERE and START
    totals[START] = 0
    ways = np.stack([np.arange(count), np.arange(count) - 1, chain.jumps])
    steps = np.empty((len(scores), count), np.uint8)
    for row, step in zip(scores, steps, strict=True):
        reached = totals[ways]
        step[:] = reached.argmax(axis=0)
        totals[:count], totals[START] = reached.max(axis=0) + row[chain.states], -np.inf
    place = chain.early_end if totals[chain.early_end] > totals[count - 1] else count - 1
    if not np.isfinite(totals[place]):
        return None
    path = np.empty(len(scores), np.intc)
    for frame in reversed(range(len(scores))):
        path[frame], place = place, ways[steps[frame, place], place]
    return path


def free_path(scores: Array, states_per_unit: int, entry_cost: float) -> Array:
    """The state of each frame, where any unit may follow any other. The states of a unit lie side by side."""
    if engine := kernel.last_chosen():
        return engine.free_path(scores, states_per_unit, entry_cost)
    totals, last = np.zeros(scores.shape[1], np.float32), states_per_unit - 1
    has_moved, best_ends = np.empty(scores.shape, bool), []
    for row, moves in zip(scores, has_moved, strict=True):
        best_ends.append(last + states_per_unit * int(totals[last::states_per_unit].argmax()))
        moved = np.roll(totals, 1)
        moved[::states_per_unit] = totals[best_ends[-1]] - np.float32(entry_cost)
        moves[:] = moved > totals
        totals = np.maximum(moved, totals) + row
    state, path = int(totals.argmax()), np.empty(len(scores), np.intc)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        if has_moved[frame, state]:
            state = state - 1 if state % states_per_unit else best_ends[frame]
    return path
