"""Where the rows of batches come from. Here they are the stored ones; ``transforming`` changes them first."""

from collections.abc import Mapping
from typing import Protocol

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.training.drawing import Draws, Uses
from speechpack.training.loading import Form, Loader
from speechpack.training.options import Options


class Rows(Protocol):
    """The streams of one batch's utterances."""

    lengths: dict[str, Array]
    """Of each stream in the batch, and of the one that measures time."""
    forms: Mapping[str, Form]
    constants: dict[str, Array]
    """Values with no time axis, which a transform has added."""

    def load(self, name: str, starts: Array, stops: Array, width: int) -> Array: ...


class Source:
    def __init__(self, bundle: BundleReader, options: Options, loaders: Mapping[str, Loader]) -> None:
        self.bundle, self.options, self.loaders, self.draws = bundle, options, loaders, Draws(bundle, options)
        self.streams: dict[str, StreamInfo] = {name: bundle.streams[name] for name in bundle.streams if name in loaders}
        """Those in the batches, as far as they are known before any is made, and the one that measures time."""
        if options.sort_by in bundle.streams:
            self.streams[options.sort_by] = bundle.streams[options.sort_by]

    def planned_lengths(self, name: str, uses: Uses) -> Array:
        return self.bundle.lengths[name][uses.utterances]

    def rows(self, uses: Uses) -> Rows:
        return _StoredRows(self, uses)


class _StoredRows:
    def __init__(self, source: Source, uses: Uses) -> None:
        self._loaders, self._utterances = source.loaders, uses.utterances
        self.lengths = {name: source.planned_lengths(name, uses) for name in source.streams}
        self.forms: Mapping[str, Form] = source.loaders
        self.constants: dict[str, Array] = {}

    def load(self, name: str, starts: Array, stops: Array, width: int) -> Array:
        return self._loaders[name].load(self._utterances, starts, stops, width)
