"""The frames around the end of a sound, as they are when silence follows it.

Whisper's features are those of 30 s, of which only the sound's own frames are stored. Its last windows reach past
those frames, so padding them with silent ones would not give what the model was trained on.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from speechpack.core.arrays import Array, fit
from speechpack.features.framing import Linear, Mel, Mfcc, count_frames, padded_slice


class Tail(NamedTuple):
    """Where a stream's tail lies, and how its floor follows from the highest value."""

    settings: Linear
    redone: int
    """How many of the stored frames it replaces: those whose windows may reach past the sound."""
    frames: int

    @classmethod
    def of(cls, settings: Linear) -> "Tail | None":
        """Only a stream with ``top`` is padded with its utterance's own floor, and only that has a tail."""
        if settings.top is None or isinstance(settings, Mfcc) or settings.deltas or not settings.has_plain_rows:
            return None
        redone = math.ceil(settings.pad[1] / settings.hop)
        frames = redone + math.ceil(max(settings.win - settings.pad[1], 1) / settings.hop)
        return cls(settings, redone, frames)

    @classmethod
    def of_stored(cls, settings: Mapping[str, Any]) -> "Tail | None":
        return cls.of(msgspec.convert(settings, Linear | Mel | Mfcc))

    @property
    def unpadded(self) -> Linear:
        """The settings that ``rows`` must be analysed with."""
        return replace(self.settings, pad=(0, 0), top=None)

    def rows(self, samples: Array, analyse: Callable[[Array], Array]) -> Array:
        s = self.settings
        start = max(count_frames(len(samples), s) - self.redone, 0) * s.hop - s.pad[0]
        sound = padded_slice(samples, start, len(samples), s.pad_mode)
        return analyse(fit(sound, (self.frames - 1) * s.hop + s.win))

    def joined(self, rows: Array, tail: Array | None, length: int) -> Array:
        """A whole utterance's rows, and as much of their tail as fits in ``length`` frames."""
        if tail is None or not 0 < len(rows) < length:
            return rows
        kept = rows[: max(len(rows) - self.redone, 0)]
        joined = np.concatenate([kept, tail.reshape(self.frames, -1).astype(rows.dtype)])[:length]
        return np.asarray(np.maximum(joined, self.floor_of(joined)))

    def floor_of(self, rows: Array) -> Array:
        """The value that silence has in an utterance."""
        assert self.settings.top is not None
        return np.asarray(rows.max() - np.float32(self.settings.top * self.settings.gain))
