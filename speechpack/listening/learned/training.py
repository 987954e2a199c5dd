"""Learns a model from nothing but frames and words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, boundaries
from speechpack.core.terminal import Advance, show_progress
from speechpack.listening.learned.mixtures import Mixture
from speechpack.listening.learned.model import ANYTHING, SILENCE, STEPS, Model, Script, spliced
from speechpack.listening.learned.trees import Tree, grow_tree
from speechpack.listening.learned.units import Word, base_of

FOLDS = 6

_WIDTH = 30
_LEAST_FOR_OWN_ROOT = 60
_FRAMES_PER_GAUSSIAN = 40
_MOST_FRAMES_OF_STATE = 6000
# The Gaussians that a state may have in each round.
_PLAIN_ROUNDS = (1, 1, 1, 1, 1, 2, 2, 4, 4)
_TREE_ROUNDS = ((1, 2, 4), (1, 2, 4, 8, 16, 16))


class Example(NamedTuple):
    cepstra: Array
    words: Sequence[Word]
    fold: int


@dataclass
class Trained:
    plain: Model
    """Of units alone. Those in context tell texts apart better, but drift from the sounds' own boundaries."""
    models: list[Model]
    """For each fold, one whose states were fitted to the other folds. It has not learned a wrong text of its own."""
    usual_frames: Array
    """How long each of their states lasts."""


def train(examples: Sequence[Example], progress: bool) -> Trained:
    rounds = len(_PLAIN_ROUNDS) + sum(map(len, _TREE_ROUNDS))
    with show_progress("learning", rounds, shown=progress, unit=" rounds") as advance:
        return _Training(examples).run(advance)


class _Training:
    """Viterbi training from a flat start: of units alone, and then of units in their contexts."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples, self._random = examples, np.random.default_rng(0)
        seen = Counter(unit for example in examples for word in example.words if word.is_sure for unit in word.units)
        names = sorted({unit if times >= _LEAST_FOR_OWN_ROOT else base_of(unit) for unit, times in seen.items()})
        trees = [Tree(state) for state in range(2, 2 + STEPS * (len(names) + 1))]
        numbers = {unit: number for number, unit in enumerate(sorted(seen), start=1)}
        self._edges = boundaries(np.array([len(example.cepstra) for example in examples]))
        self._start(Model(numbers, {name: number for number, name in enumerate(names)}, trees), 2 + len(trees))
        self._paths: list[Array | None] = [
            _flat_path(example.cepstra[:, 0], script) for example, script in zip(examples, self._scripts, strict=True)
        ]

    def _start(self, model: Model, num_states: int) -> None:
        self._model = model
        self._frames = np.concatenate([model.frames(example.cepstra) for example in self._examples])
        self._scripts = [model.script(example.words) for example in self._examples]
        self._mixtures = [Mixture.broad(self._frames.shape[1])] * num_states

    def run(self, advance: Advance) -> Trained:
        plain = self._model
        for sizes in (_PLAIN_ROUNDS, *_TREE_ROUNDS):
            if sizes is not _PLAIN_ROUNDS:
                self._tie_contexts()
            for size in sizes:
                self._mixtures = self._fitted(self._states(), size)
                self._model.set_mixtures(self._mixtures)
                self._align()
                advance(1)
        states, models = self._states(), [replace(self._model) for _ in range(FOLDS)]
        folds = np.repeat([example.fold for example in self._examples], np.diff(self._edges))
        for fold, model in enumerate(models):
            model.set_mixtures(self._fitted(np.where(folds == fold, -1, states), 0))
        places = self._along_paths([np.arange(len(script.words)) for script in self._scripts])
        is_entered = np.diff(places, prepend=-1) != 0
        frames, visits = (np.bincount(states + 1, own, len(self._mixtures) + 1)[1:] for own in (None, is_entered))
        return Trained(plain, models, (frames + 9) / (visits + 3))

    def _states(self) -> Array:
        return self._along_paths([script.chain.states for script in self._scripts])

    def _align(self) -> None:
        clips = zip(np.split(self._frames, self._edges[1:-1]), self._scripts, strict=True)
        self._paths = [self._model.align(frames, script) for frames, script in clips]

    def _along_paths(self, values: Sequence[Array]) -> Array:
        """For each frame, the value of its place. It is -1 in a clip that is too short for its text."""
        lengths = np.diff(self._edges)
        rows = zip(values, self._paths, lengths, strict=True)
        return np.concatenate([np.full(length, -1) if path is None else own[path] for own, path, length in rows])

    def _fitted(self, states: Array, size: int) -> list[Mixture]:
        """Each fitted to its state's frames, and grown towards ``size``. Silence gets more, as it holds any noise."""
        mixtures = list(self._mixtures)
        order = np.argsort(states, kind="stable")
        edges = np.searchsorted(states[order], np.arange(len(self._mixtures) + 1))
        for state, mixture in enumerate(self._mixtures):
            own = order[edges[state] : edges[state + 1]]
            if len(own) >= STEPS:
                wanted = min(size * (2 if state == SILENCE else 1), len(own) // _FRAMES_PER_GAUSSIAN)
                frames = self._frames[own[:: 1 + len(own) // _MOST_FRAMES_OF_STATE]]
                mixtures[state] = mixture.grown(wanted, self._random).refitted(frames).refitted(frames)
        return mixtures

    def _tie_contexts(self) -> None:
        """Grow new trees, and find the transform that tells their states apart. The paths stay."""
        model, kinds = self._model, dict[tuple[int, ...], int]()
        by_place = []
        for example, script in zip(self._examples, self._scripts, strict=True):
            own = [
                kinds.setdefault((STEPS * model.root_of(unit) + step, *context), len(kinds))
                for word in example.words
                if word.is_sure
                for unit, context in zip(word.units, model.contexts(word.units), strict=True)
                for step in range(STEPS)
            ]
            by_place.append(np.array([*own, -1])[script.steps])
        sums = _sums_by_class(self._frames, self._along_paths(by_place), len(kinds))
        table, states = np.array(list(kinds)), count(2)
        rows = (np.flatnonzero((table[:, 0] == number) & (sums[:, 0] > 0)) for number in range(len(model.trees)))
        trees = [grow_tree(table[own, 1:], sums[own], states) for own in rows]
        tied, num_states = Model(model.numbers, model.roots, trees), next(states)
        classes = self._along_paths([tied.script(example.words).chain.states for example in self._examples])
        tied.transform = self._discriminants(classes, num_states)
        self._start(tied, num_states)

    def _discriminants(self, classes: Array, num_states: int) -> Array:
        """Linear discriminant analysis. Within a state, each of its columns has a variance of 1."""
        width = spliced(self._examples[0].cepstra).shape[1]
        scatter, sums = np.zeros((width, width)), np.zeros((num_states, 1 + width))
        clips = list(zip(self._examples, np.split(classes, self._edges[1:-1]), strict=True))
        for first in range(0, len(clips), 50):
            own = np.concatenate([states for _, states in clips[first : first + 50]])
            rows = np.concatenate([spliced(example.cepstra) for example, _ in clips[first : first + 50]])
            rows, own = rows[own > ANYTHING], own[own > ANYTHING]
            scatter += rows.T @ rows
            sums += _sums_by_class(rows, own, num_states)[:, : 1 + width]
        total, counts = sums[:, 0].sum(), np.maximum(sums[:, :1], 1)
        between = (sums[:, 1:] / counts).T @ sums[:, 1:] / total
        whiten = np.linalg.inv(np.linalg.cholesky(scatter / total - between + 1e-3 * np.eye(width)))
        directions = np.linalg.eigh(whiten @ between @ whiten.T)[1][:, ::-1][:, :_WIDTH]
        return np.asarray(whiten.T @ directions, np.float32)


def _sums_by_class(frames: Array, classes: Array, num_classes: int) -> Array:
    """For each class, the count of its frames, their sum and the sum of their squares. Class -1 is left out."""
    numbers = classes + 1
    columns = [np.bincount(numbers, minlength=num_classes + 1)]
    columns += [np.bincount(numbers, column**power, num_classes + 1) for power in (1, 2) for column in frames.T]
    return np.column_stack(columns)[1:]


def _flat_path(levels: Array, script: Script) -> Array | None:
    """The words spread evenly over the loud frames of a clip."""
    low, high = np.percentile(levels, [3, 95])
    is_loud = levels > low + 0.5 * (high - low)
    loud, places = np.flatnonzero(is_loud), np.flatnonzero(script.words >= 0)
    if not len(loud):
        return None
    # Quiet frames are silence if they are many in a row. Others are part of a word.
    is_speech = np.convolve(np.pad(is_loud, 12), np.ones(25), "valid") > 0
    is_speech[: loud[0]] = is_speech[loud[-1] + 1 :] = False
    path = np.zeros(len(levels), np.intc)
    path[is_speech] = places[np.arange(is_speech.sum()) * len(places) // is_speech.sum()]
    return path
