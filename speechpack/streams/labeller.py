"""The interface of streams that are made from text, speakers or alignments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.core.ledger import Ledger
from speechpack.core.settings import AudioStreamSettings, Conflicts, StreamSettings
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.tree import Tree
from speechpack.streams.recipe import Recipe

S = TypeVar("S", bound=StreamSettings)


class StoredStream(NamedTuple):
    """A stream of an earlier bundle."""

    bundle: BundleReader
    name: str


@dataclass(frozen=True)
class LabelInputs:
    """What is known about a corpus before any audio is decoded."""

    utterances: Sequence[ListedUtterance]
    durations: Array
    corpus: Corpus
    folders: Mapping[str, Tree]
    ledger: Ledger
    earlier: Mapping[str, Sequence[StoredStream]]
    """For each stream, those with the same fingerprint. A labeller whose work is slow takes what it can from them."""
    reused: dict[str, Array] = field(default_factory=dict)
    """Where such a labeller marks the utterances that it took."""


class Timing(NamedTuple):
    """The length of one utterance, and how it was trimmed."""

    rows: Mapping[str, int]
    trimmed_s: float
    """Seconds cut from its front."""
    read: Callable[[str], Array] | None = None
    """Gives its rows of a stream that is made from audio. It is None while only their number is needed."""


class Labeller(ABC, Generic[S]):
    """Fixes a vocabulary and encodes each utterance before decoding; makes the rows once lengths are known.

    Between the two, an utterance's labels are a few bytes, so that millions of them fit in memory.
    """

    stream: StreamInfo
    """Set by ``encode``."""

    def __init__(self, name: str, settings: S, recipe: Recipe, audio_streams: Mapping[str, StreamInfo]) -> None:
        self.name, self.settings, self.recipe, self.audio_streams = name, settings, recipe, audio_streams

    @abstractmethod
    def encode(self, inputs: LabelInputs) -> list[bytes | Fault]:
        """For each utterance, its labels or why it has none."""

    @abstractmethod
    def rows(self, encoded: bytes, timing: Timing) -> Array: ...

    def joined_rows(self, encoded: Sequence[bytes], timings: Iterable[Timing]) -> tuple[Array, list[int]]:
        """The rows of several utterances, and how many each has. Override it where that can be done at once."""
        pieces = list(map(self.rows, encoded, timings))
        return np.concatenate(pieces), list(map(len, pieces))


def label_conflicts(symbols: list[str] | None, align: str | None, recipe: Recipe) -> Conflicts:
    """Check the keys that streams of labels share."""
    if align is not None:
        yield from recipe.align_conflicts(align, AudioStreamSettings)
    if symbols is not None and (len(set(symbols)) < len(symbols) or not symbols or not all(symbols)):
        yield "symbols", "the table must list each symbol once, and none may be empty"
