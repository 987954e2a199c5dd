"""What a kind of stream provides: its record, and a maker of rows from audio or a labeller of rows from text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from speechpack.bundle.decisions import SymbolTable
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo, Trait
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.core.settings import AudioStreamSettings, Conflicts, StreamSettings
from speechpack.corpus.doubts import Doubts
from speechpack.corpus.files import Corpus
from speechpack.corpus.manifest import Manifest
from speechpack.corpus.tree import Tree
from speechpack.features.chain import Audio, Signal
from speechpack.kernel import Kernel
from speechpack.streams.recipe import Recipe


class Maker(ABC):
    """Computes the rows of one stream. It is built from the stream's name, its settings and the recipe."""

    stream: StreamInfo
    folder: str | None = None
    """The named folder that holds its audio, if not the corpus."""
    least_samples = 1
    """A shorter utterance is skipped."""
    borrowed: object = None
    """The settings of other streams on which its rows depend. They are part of its fingerprint."""
    columns: Mapping[str, str] = MappingProxyType({})
    """The name and type of each value that ``facts`` gives."""
    kernel: Kernel | None = None
    """The kernel that it is to use. The extractor sets it."""

    def can_use(self, kernel: Kernel) -> bool:
        """Whether the kernel computes its rows. Their last bits then differ from numpy's."""
        return False

    @abstractmethod
    def count_rows(self, num_samples: int) -> int: ...

    @abstractmethod
    def blocks(self, signal: Signal) -> Iterator[Array]:
        """Yield the rows in order, a few at a time."""

    def facts(self, signal: Signal) -> dict[str, int | bytes]:
        """What else to store about the utterance. Each goes into the column ``FACT/STREAM``."""
        return {}


S = TypeVar("S", bound=StreamSettings)


class StoredStream(NamedTuple):
    """A stream of an earlier bundle."""

    bundle: BundleReader
    name: str


def _map_here(work: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    return ((batch, work(batch)) for batch in batches)


@dataclass(frozen=True)
class LabelInputs:
    """What is known about a corpus before any audio is decoded."""

    manifest: Manifest
    durations: Array
    corpus: Corpus
    folders: Mapping[str, Tree]
    doubts: Doubts
    earlier: Mapping[str, Sequence[StoredStream]]
    """For each stream, those with the same fingerprint. A labeller whose work is slow takes what it can from them."""
    known: Mapping[str, SymbolTable] = field(default_factory=dict)
    """For each stream, the earlier symbols that must keep their ids."""
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[tuple[Any, Any]]] = _map_here
    """Has workers call a function with each of some lists. It yields each with its result or a fault, in any order."""
    reused: dict[str, Array] = field(default_factory=dict)
    """Where such a labeller marks the utterances that it took."""

    def after_known(self, name: str, symbols: Iterable[str]) -> list[str]:
        """A stream's table: the symbols that have an id already, and then the new ones."""
        known = self.known[name].labels if name in self.known else None
        return list(dict.fromkeys([*(known or ()), *symbols]))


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
    def encode(self, inputs: LabelInputs) -> Iterable[bytes | Fault]:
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


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[S]):
    """All that speechpack knows about a kind of stream. ``kinds.KINDS`` lists them."""

    settings: type[S]
    maker: Callable[[str, S, Recipe], Maker] | type[Labeller[S]]
    """A ``Maker`` for a stream made from audio, or a ``Labeller`` for one made from the corpus's other data."""
    traits: frozenset[Trait] = frozenset()
    revision: int = 1
    """Raise it with any change to this kind's stored values, so that no old row is reused."""
    conflicts: Callable[[S, Recipe], Conflicts] = lambda settings, recipe: iter(())
    """Checks the settings against each other, and against the rest of the recipe."""
    tools: Callable[[S], dict[str, str]] = lambda settings: {}
    """Checks that extras are installed, and gives the versions of outside programs that decide the rows."""
    stores_integer_samples: Callable[[S], bool] = lambda settings: False
    inverse: Callable[[Array, S, Audio], Array] | None = None
    """Turns stored rows back into float32 samples."""
    fidelity: int = 0
    """Among a bundle's streams, the inverse of the one with the highest sounds most like the recording."""

    @property
    def name(self) -> str:
        return self.settings.__name__.lower()
