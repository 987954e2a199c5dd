"""The interface of streams that are made from audio."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.features.chain import Signal
from speechpack.kernel import Kernel


class Maker(ABC):
    """Computes the rows of one stream. It is built from the stream's name, its settings and the recipe."""

    stream: StreamInfo
    folder: str | None = None
    """The named folder that holds its audio, if not the corpus."""
    least_samples = 1
    """A shorter utterance is skipped."""
    borrowed: object = None
    """The settings of other streams on which its rows depend. They are part of its fingerprint."""
    columns: tuple[str, ...] = ()
    """The names of the integers that ``facts`` gives."""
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

    def facts(self, signal: Signal) -> dict[str, int]:
        """What else to store about the utterance. Each goes into the column ``FACT/STREAM``."""
        return {}
