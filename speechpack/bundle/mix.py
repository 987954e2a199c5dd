"""Several corpora, read as one bundle. Nothing is copied: ids and class ids are translated as they are read."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from speechpack.bundle import columns
from speechpack.bundle.columns import Texts
from speechpack.bundle.files import BundleFile
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import BundleHeader, StreamInfo
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import UsageError, some
from speechpack.core.ledger import Entry, Ledger
from speechpack.features.moments import Moments, merged
from speechpack.storage.files import PathLike


class Part(NamedTuple):
    name: str
    bundle: BundleReader
    repeat: float
    speaker_prefix: str
    new_ids: Mapping[str, Array]
    """For each stream whose class ids differ from the mix's, the new id of each."""

    def translated(self, name: str, rows: Array) -> Array:
        return self.new_ids[name][rows] if name in self.new_ids else rows

    def speaker(self, name: str | None) -> str | None:
        return name and self.speaker_prefix + name


class Mix(BundleReader):
    """It shares the files of its parts, which stay open until they are closed."""

    def __init__(self, parts: Sequence[Part], streams: dict[str, StreamInfo]) -> None:
        self.parts, self._streams, self._columns = parts, streams, {}
        self.name = f"the mix of {some(part.name for part in parts)}"
        self.paths = [path for part in parts for path in part.bundle.paths]
        self._firsts = boundaries(np.array([len(part.bundle) for part in parts])).tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self._streams)

    @cached_property
    def files(self) -> Any:
        raise UsageError(
            f"{self.name} serves for reading, `batches`, `stats` and `FrontEnd`; use its corpora one by one here, "
            "or make one bundle of them with `speechpack import --prefix`"
        )

    def close(self) -> None:
        pass

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @property
    def is_whole(self) -> bool:
        return False

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return self._streams

    @property
    def inputs(self) -> str | None:
        return inputs if (inputs := self.parts[0].bundle.inputs) in self._streams else None

    @property
    def header(self) -> BundleHeader | None:
        return self.parts[0].bundle.header

    @cached_property
    def lengths(self) -> dict[str, Array]:
        return {name: np.concatenate([part.bundle.lengths[name] for part in self.parts]) for name in self._streams}

    @cached_property
    def tags(self) -> Array:
        return np.concatenate([np.strings.add(f"{part.name}/".encode(), part.bundle.tags) for part in self.parts])

    def repeats(self) -> list[tuple[Array, float]]:
        return [
            (first + group, times * part.repeat)
            for first, part in zip(self._firsts, self.parts, strict=False)
            for group, times in part.bundle.repeats() or [(np.arange(len(part.bundle)), 1)]
        ]

    def _place(self, index: int) -> tuple[Part, int]:
        number = bisect_right(self._firsts, index) - 1
        return self.parts[number], index - self._firsts[number]

    def _by_part(self, indices: Array) -> Iterator[tuple[Part, Array, Array]]:
        """Each part with its places among the ``indices``, and their positions in it."""
        numbers = np.searchsorted(self._firsts, indices, side="right") - 1
        for number in np.unique(numbers).tolist():
            places = np.flatnonzero(numbers == number)
            yield self.parts[number], places, indices[places] - self._firsts[number]

    def locate(self, index: int) -> tuple[BundleFile, int]:
        part, position = self._place(index)
        return part.bundle.locate(position)

    def id_of(self, index: int) -> str:
        part, position = self._place(index)
        return f"{part.name}/{part.bundle.id_of(position)}"

    def text_of(self, name: str, index: int) -> str | None:
        part, position = self._place(index)
        text = part.bundle.text_of(name, position)
        return part.speaker(text) if name == "speaker" else text

    def audio(self, index: int) -> Array:
        part, position = self._place(index)
        return part.bundle.audio(position)

    def read(self, name: str, index: int, start: int = 0, stop: int | None = None) -> Array:
        self.stream(name)
        part, position = self._place(index)
        return part.translated(name, part.bundle.read(name, position, start, stop))

    def views(self, name: str, indices: Array, starts: Array, stops: Array) -> list[Array]:
        found: dict[int, Array] = {}
        for part, places, positions in self._by_part(indices):
            views = part.bundle.views(name, positions, starts[places], stops[places])
            found |= {place: part.translated(name, rows) for place, rows in zip(places.tolist(), views, strict=True)}
        return [found[place] for place in range(len(indices))]

    def check(self, indices: Array) -> None:
        for part, _, positions in self._by_part(indices):
            part.bundle.check(positions)

    def load_columns(self, names: Iterable[str]) -> None:
        for name in set(names) - self._columns.keys():
            pieces = [part.bundle.column(name) for part in self.parts]
            if name == "speaker":
                speakers = ((part, part.bundle.texts(name)) for part in self.parts)
                pieces = [own and Texts.of(map(part.speaker, own)) for part, own in speakers]
            self._columns[name] = columns.join(pieces, np.diff(self._firsts).tolist())

    def _merged(self, name: str, pieces: list[Moments | None]) -> Moments | None:
        return merged(filter(None, pieces), self._streams[name].width) if all(pieces) else None

    def stored_moments(self, name: str) -> Moments | None:
        return self._merged(name, [part.bundle.stored_moments(name) for part in self.parts])

    def train_moments(self) -> dict[str, Moments]:
        by_part = [part.bundle.train_moments() for part in self.parts]
        found = {name: self._merged(name, [own.get(name) for own in by_part]) for name in self._streams}
        return {name: moments for name, moments in found.items() if moments}

    def ledger(self) -> Ledger:
        ledger = Ledger()
        for part in self.parts:
            own = part.bundle.ledger()
            for ours, theirs in ((ledger.skipped, own.skipped), (ledger.warnings, own.warnings)):
                ours += [Entry(id and f"{part.name}/{id}", reason, detail) for id, reason, detail in theirs]
        return ledger

    def refuse_as_output(self, output: PathLike) -> None:
        for part in self.parts:
            part.bundle.refuse_as_output(output)
