"""A hidden Markov model of one corpus's speech."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, boundaries
from speechpack.features.filterbank import with_deltas
from speechpack.listening.learned.mixtures import Mixture, as_gaussians
from speechpack.listening.learned.paths import NOWHERE, START, Chain, forced_path, free_path, score_states
from speechpack.listening.learned.trees import Tree
from speechpack.listening.learned.units import Units, Word, base_of

STEPS = 3
"""The states that a unit passes, each for at least a frame."""
SILENCE, ANYTHING = 0, 1
"""The first two states. The second stands for a word whose reading is not known."""

_REACH = 2  # the units on each side that a tree may ask about
_SPLICED = (-6, -4, -2, 0, 2, 4, 6)
_ENTRY_COST = 3.0


class Script(NamedTuple):
    """A transcript as a chain of states. Silence may lie before, between and after its words."""

    chain: Chain
    words: Array
    """The number of each place's word, or -1 for silence."""
    steps: Array
    """For each place, its unit's number in the transcript times ``STEPS``, plus its step. It is -1 outside units."""


@dataclass
class Model:
    numbers: dict[str, int]
    """That of each unit which was seen, from 1."""
    roots: dict[str, int]
    """Frequent units have trees of their own. The others share those of their base."""
    trees: list[Tree]
    """``STEPS`` for each root. Their states are numbered in this order."""
    transform: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """From neighbouring frames' cepstra to what the states are told apart by. Without one, that is their deltas."""
    gaussians: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    edges: Array = field(default_factory=lambda: np.zeros(1, np.intc))
    """Where the Gaussians of each state begin, and where the last end."""

    def __post_init__(self) -> None:
        self._states: dict[Units, list[int]] = {}

    def set_mixtures(self, mixtures: Sequence[Mixture]) -> None:
        self.gaussians, self.edges = (
            as_gaussians(mixtures),
            boundaries(np.array([len(own.weights) for own in mixtures])),
        )

    def frames(self, cepstra: Array) -> Array:
        if not self.transform.size:
            return with_deltas(cepstra, 2) * np.repeat(np.array([1, 4, 10], np.float32), cepstra.shape[1])
        return np.asarray(spliced(cepstra) @ self.transform)

    def root_of(self, unit: str) -> int:
        """The last root takes all units that were never seen."""
        return self.roots.get(unit, self.roots.get(base_of(unit), len(self.roots)))

    def contexts(self, units: Units) -> list[tuple[int, ...]]:
        """Each unit's own number, and the roots around it. Those outside the word are -1."""
        roots = [*[-1] * _REACH, *map(self.root_of, units), *[-1] * _REACH]
        around = (roots[n : n + _REACH] + roots[n + _REACH + 1 : n + 2 * _REACH + 1] for n in range(len(units)))
        return [(self.numbers.get(unit, 0), *own) for unit, own in zip(units, around, strict=True)]

    def states(self, units: Units) -> list[int]:
        if units not in self._states:
            pairs = zip(map(self.root_of, units), self.contexts(units), strict=True)
            self._states[units] = [
                self.trees[STEPS * root + n].state_of(own) for root, own in pairs for n in range(STEPS)
            ]
        return self._states[units]

    def script(self, words: Sequence[Word]) -> Script:
        states, jumps, numbers, steps, done = [SILENCE] * STEPS, {}, [-1] * STEPS, [-1] * STEPS, 0
        last = START  # the last place that must be passed
        for number, word in enumerate(words):
            own = self.states(word.units) if word.is_sure else [ANYTHING] * (1 if word.is_remark else 2 * STEPS)
            jumps[len(states)] = last
            last = last if word.is_remark else len(states) + len(own) - 1
            states += own + [SILENCE] * STEPS
            numbers += [number] * len(own) + [-1] * STEPS
            steps += [*range(done, done + len(own)), *[-1] * STEPS] if word.is_sure else [-1] * (len(own) + STEPS)
            done += len(own) * word.is_sure
        ways = np.full(len(states), NOWHERE, np.intc)
        ways[list(jumps)] = list(jumps.values())
        chain = Chain(np.array(states, np.intc), ways, len(states) - 1 - STEPS)
        return Script(chain, np.array(numbers, np.int32), np.array(steps, np.int32))

    def scores(self, frames: Array, states: Array | None = None) -> Array:
        """The (frames, states) log-likelihoods, of all states or of some."""
        states = np.arange(len(self.edges) - 1) if states is None else states
        return score_states(frames, self.gaussians, self.edges[states], self.edges[states + 1])

    def align(self, frames: Array, script: Script) -> Array | None:
        """The place of each frame."""
        states, columns = np.unique(script.chain.states, return_inverse=True)
        return forced_path(self.scores(frames, states), script.chain._replace(states=columns))

    def best_path(self, scores: Array) -> tuple[Array, Array]:
        """Each frame's score and root on the best path through any units, each in any context. Silence is -1."""
        units = np.maximum.reduceat(scores, list(map(_first_state, self.trees)), axis=1)
        loop = np.concatenate([scores[:, [SILENCE] * STEPS], units], axis=1)
        path = free_path(np.ascontiguousarray(loop), STEPS, _ENTRY_COST)
        return loop[np.arange(len(loop)), path], path // STEPS - 1


def _first_state(tree: Tree) -> int:
    return _first_state(tree.branches[0]) if tree.branches else tree.state


def spliced(cepstra: Array) -> Array:
    neighbours = np.clip(np.arange(len(cepstra))[:, None] + _SPLICED, 0, len(cepstra) - 1)
    return np.asarray(cepstra[neighbours].reshape(len(cepstra), -1))
