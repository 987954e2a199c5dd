"""What every stream made from text, speakers or alignments provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from speechpack.arrays import Array
from speechpack.bundle.schema import Stream
from speechpack.corpus.record import Listed
from speechpack.corpus.tree import Tree
from speechpack.errors import Fault
from speechpack.ledger import Ledger
from speechpack.recipe.settings import Recipe, StreamSettings

S = TypeVar("S", bound=StreamSettings)


@dataclass(frozen=True)
class Survey:
    """What is known of a corpus before any audio is decoded."""

    utterances: Sequence[Listed]
    durations: Array
    tree: Tree
    folders: Mapping[str, Tree]
    encoding: str | None
    ledger: Ledger


class Timing(NamedTuple):
    """What became of one utterance's audio."""

    rows: Mapping[str, int]
    trimmed_s: float
    """Seconds cut from its front."""


class Labeller(ABC, Generic[S]):
    """Fixes a vocabulary and encodes each utterance before decoding; makes the rows once lengths are known.

    Between the two, an utterance's labels are a few bytes, so that millions of them fit in memory.
    """

    stream: Stream
    """Set by ``encode``."""

    def __init__(self, name: str, settings: S, recipe: Recipe, audio_streams: Mapping[str, Stream]) -> None:
        self.name, self.settings, self.recipe, self.audio_streams = name, settings, recipe, audio_streams

    @abstractmethod
    def encode(self, survey: Survey) -> list[bytes | Fault]:
        """For each utterance, its labels or why it has none."""

    @abstractmethod
    def rows(self, encoded: bytes, timing: Timing) -> Array: ...
