"""What speechpack's own transforms have in common: they tell a plan what they will do before any data is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from speechpack.bundle.schema import StreamInfo, plain_stream
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError

Streams: TypeAlias = Mapping[str, StreamInfo]
Function: TypeAlias = Callable[[dict[str, Any], np.random.Generator], dict[str, Any]]


class Ending(NamedTuple):
    """An utterance's tail, which holds as long as no transform has changed its last row."""

    tail: Array
    last_row: Array


class Arrays(dict[str, Array]):
    """One utterance's arrays as a user's transform gets them, so that it can call one of ours."""

    streams: Streams
    endings: dict[str, Ending]
    """Those of the streams that are padded with their tails. Transforms that make such a stream add to it."""


def described(arrays: Mapping[str, Any], known: Streams) -> dict[str, StreamInfo]:
    """The streams that are still there, and what the other arrays seem to be."""
    streams = {name: stream for name, stream in known.items() if name in arrays}
    for name in (name for name in arrays if name not in known):
        values = np.asarray(arrays[name])
        kind: dict[str, Any] = {"kind": "waveform"} if name == "audio" and values.dtype.kind == "f" else {}
        streams[name] = plain_stream(values.dtype, values.shape[1:], **kind)
    return streams


class Transform(ABC):
    wants: str
    """What it works on, and how to get that, for a message."""
    made: Streams = MappingProxyType({})
    recipe: Mapping[str, Any] | None = None
    """The streams that it adds, and the recipe that they follow."""

    @abstractmethod
    def works_on(self, stream: StreamInfo) -> bool: ...

    @abstractmethod
    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        """Change the dict, but none of its arrays. ``draw`` is the number in [0, 1) that ``lengths_after`` had."""

    def streams_after(self, streams: Streams) -> Streams:
        return streams

    def check(self, streams: Streams, earlier: Iterable[Function]) -> None:
        """Refuse to stand after these, where it has nothing right to work on."""
        self.targets(streams)

    def undoes(self, earlier: "Transform") -> bool:
        """Whether the streams that it makes show nothing of an earlier transform."""
        return False

    def remarks(self, earlier: Iterable[Function]) -> list[str]:
        """What to warn of, when it follows these."""
        return []

    def lengths_after(self, lengths: dict[str, Array], streams: Streams, draws: Array) -> dict[str, Array]:
        """The most rows that the streams of some utterances will have."""
        return lengths

    def targets(self, streams: Streams) -> list[str]:
        if not (names := [name for name, stream in streams.items() if self.works_on(stream)]):
            raise UsageError(f"{type(self).__name__} needs {self.wants}")
        return names

    def __call__(self, arrays: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Array]:
        result, streams = Arrays(arrays), described(arrays, getattr(arrays, "streams", {}))
        result.endings = getattr(arrays, "endings", {})
        self.apply(result, streams, rng, rng.random())
        result.streams = self.streams_after(streams)
        return result


def made_by(transforms: Iterable[Function]) -> list[str]:
    """The names of the streams that speechpack's own transforms add."""
    return [name for transform in transforms if isinstance(transform, Transform) for name in transform.made]


def as_range(name: str, given: float | Iterable[float]) -> tuple[float, float]:
    """
    >>> as_range("db", 3), as_range("db", [-6, 6])
    ((3.0, 3.0), (-6.0, 6.0))
    """
    values = np.ravel(np.asarray(given))
    if values.dtype.kind not in "fiu" or len(values) not in (1, 2) or not -200 <= values[0] <= values[-1] <= 200:
        raise UsageError(f"{name} takes a number of decibels, or the least and the greatest, not {given!r}")
    return float(values[0]), float(values[-1])


def as_share(name: str, given: float) -> float:
    if not 0 <= given <= 1:
        raise UsageError(f"{name} must be from 0 to 1, not {given!r}")
    return given
