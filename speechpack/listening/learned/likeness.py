"""Finds the few lines that a clip might say, without aligning it with all of them."""

from itertools import pairwise

import numpy as np

from speechpack.core.arrays import Array
from speechpack.listening.learned.judge import Heard, Judge

_NEAR_IN_LENGTH = 500  # lines on each side
_WIDTH = 1024


class Lines:
    """Some clips' transcripts. One that is mostly numbers is left out, since a clip may fit it without saying it."""

    def __init__(self, judge: Judge, clips: Array) -> None:
        words, sizes, model = judge.transcripts.words, judge.transcripts.num_units, judge.trained.models[0]
        telling = [
            index for index in clips.tolist() if 2 * sum(own.is_sure for own in words(index)) > len(words(index))
        ]
        self._clips = np.array(sorted(telling, key=lambda index: sizes[index]), int)
        self._sizes = sizes[self._clips]
        roots = (
            [model.root_of(unit) for word in words(index) for unit in word.units] for index in self._clips.tolist()
        )
        self._vectors = np.array([_vector(own) for own in roots]).reshape(-1, _WIDTH)
        self._units_per_frame = sizes.sum() / judge.speech.lengths[sizes > 0].sum()

    def like(self, heard: Heard, count: int) -> list[int]:
        """Those of about the clip's length whose units are most like the ones that were heard."""
        middle = int(np.searchsorted(self._sizes, self._units_per_frame * len(heard.best)))
        near = slice(max(middle - _NEAR_IN_LENGTH, 0), max(middle, _NEAR_IN_LENGTH) + _NEAR_IN_LENGTH)
        roots = heard.roots[np.diff(heard.roots, prepend=-1) != 0]
        likeness = self._vectors[near] @ _vector(roots[roots >= 0].tolist())
        return list(self._clips[near][np.argsort(-likeness, kind="stable")[:count]].tolist())


def _vector(roots: list[int]) -> Array:
    """How often each unit and each pair of neighbours occurs, as a vector of length 1."""
    keys = [(37 * first + second) % _WIDTH for first, second in pairwise([-1, *roots, -1])]
    counts = np.sqrt(np.bincount([*keys, *(-1 - np.array(roots, int)) % _WIDTH], minlength=_WIDTH), dtype=np.float32)
    return np.asarray(counts / np.linalg.norm(counts))
