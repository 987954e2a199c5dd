"""What every stream made from audio provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from speechpack.arrays import Array
from speechpack.bundle.schema import Stream
from speechpack.features.chain import Signal


class Producer(ABC):
    """Makes the rows of one stream, or of several that share their work."""

    streams: dict[str, Stream]
    folder: str | None
    """The named folder that holds its audio, if not the corpus."""

    @abstractmethod
    def count_rows(self, num_samples: int) -> int: ...

    @abstractmethod
    def blocks(self, signal: Signal) -> Iterator[tuple[str, Array]]:
        """Yield each stream's rows in order, a few at a time."""

    def facts(self, signal: Signal) -> dict[str, int]:
        """What else to store about the utterance, by column."""
        return {}
