"""What the reader needs from one file, whichever tool wrote it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from speechpack.bundle.columns import Column
from speechpack.bundle.header import BundleHeader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments
from speechpack.storage.hdf import HdfFile


class BundleFile(ABC):
    """One file's utterances. The defaults describe a file that holds rows and nothing else."""

    format: str
    streams: dict[str, StreamInfo]
    inputs: str | None
    lengths: dict[str, Array]

    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        """``first`` is the number of utterances in the files before this one. Call it within ``hdf.reading``."""
        self.hdf = hdf
        self.header: BundleHeader | None = None
        """None for another tool's file."""
        self._columns: dict[str, Column | None] = {}
        self.unread: list[str] = []
        """What the file holds that speechpack cannot carry over."""

    @staticmethod
    @abstractmethod
    def claims(h5: Any) -> bool:
        """Whether the open file is in this format."""

    @abstractmethod
    def read_tags(self) -> Array:
        """The ids, as fixed-width UTF-8."""

    @abstractmethod
    def read(self, name: str, index: int, start: int, stop: int) -> Array:
        """A copy of some of an utterance's rows."""

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        """The same for several utterances. These may be views of the mapped file, so copy them soon."""
        return [self.read(name, *span) for span in zip(indices.tolist(), starts.tolist(), stops.tolist(), strict=True)]

    @cached_property
    def tags(self) -> Array:
        return self.read_tags()

    def __len__(self) -> int:
        return len(next(iter(self.lengths.values())))

    def close(self) -> None:
        self.hdf.close()

    def column_names(self) -> list[str]:
        return []

    def read_column(self, name: str) -> Column | None:
        return None

    def column(self, name: str) -> Column | None:
        """A column, which is then kept in memory."""
        if name not in self._columns:
            self._columns[name] = self.read_column(name)
        return self._columns[name]

    def moments(self, name: str, which: str) -> Moments | None:
        return None

    def label_counts(self, name: str) -> Array | None:
        return None

    def ledger(self) -> Ledger:
        return Ledger()


def refuse_duplicates(tags: Array, where: object, advice: str) -> None:
    ordered = np.sort(tags)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        first = repeated[0].decode(errors="replace")
        raise BundleError(f"{where}: duplicate ids ({len(repeated)}), such as {first!r}; {advice}")
