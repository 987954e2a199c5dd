"""What a CTC model heard in each frame, in a size that does not depend on its vocabulary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechpack.core.arrays import Array

_KEPT_TOKENS = 32


def frame_type(vocabulary_size: int) -> np.dtype[np.void]:
    """The likeliest tokens in order, each with its cost: how many nats it is below the first."""
    kept = min(_KEPT_TOKENS, vocabulary_size)
    tokens = np.min_scalar_type(vocabulary_size)
    return np.dtype([("tokens", tokens, kept), ("costs", np.float16, kept), ("ends_word", np.bool_)])


def to_frames(log_probabilities: Array, ends_word: Array) -> Array:
    """Pack (frames, vocabulary) log-probabilities."""
    frames = np.zeros(len(log_probabilities), frame_type(log_probabilities.shape[1]))
    frames["tokens"] = np.argsort(-log_probabilities, axis=1, kind="stable")[:, :_KEPT_TOKENS]
    kept = np.take_along_axis(log_probabilities, frames["tokens"], axis=1)
    frames["costs"], frames["ends_word"] = kept[:, :1] - kept, ends_word
    return frames


@dataclass
class Emissions:
    frames: Array
    """Of ``frame_type``. It may be mapped from a file."""
    frame_ms: int
    blank: int
    spellings: list[str]
    """The text of each token."""

    def costs(self, first: int, stop: int, tokens: Array) -> Array:
        """The (frames, tokens) costs of some tokens. One that was not kept costs as much as the last that was."""
        frames = self.frames[first:stop]
        table = np.repeat(frames["costs"][:, -1:].astype(np.float32), len(self.spellings), axis=1)
        np.put_along_axis(table, frames["tokens"], frames["costs"], axis=1)
        return table[:, tokens]

    @cached_property
    def best(self) -> Array:
        """The likeliest token of each frame."""
        return np.array(self.frames["tokens"][:, 0], np.int32)

    @cached_property
    def letter_frames(self) -> Array:
        """The frame at which each heard letter begins. For a model of subwords, these are its letters."""
        return np.flatnonzero((self.best != self.blank) & (np.diff(self.best, prepend=-1) != 0))

    def letters(self, first: int, stop: int) -> Array:
        """The tokens that were heard in some frames."""
        low, high = np.searchsorted(self.letter_frames, [first, stop])
        return np.asarray(self.best[self.letter_frames[low:high]])

    def text(self, first: int, stop: int) -> str:
        """What was heard in some frames, without case or punctuation."""
        best, ends_word = self.best[first:stop], self.frames["ends_word"][first:stop]
        is_new = (best != self.blank) & (np.diff(best, prepend=-1) != 0)
        pieces = (self.spellings[best[n]] if is_new[n] else " " for n in np.flatnonzero(is_new | ends_word))
        return " ".join("".join(pieces).split())
