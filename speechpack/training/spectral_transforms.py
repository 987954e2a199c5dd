"""The transforms that work on features."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, at_least, hint, several
from speechpack.training.transform import Streams, Transform, as_share

_LEAST_STD = 1e-5


class SpectralTransform(Transform):
    wants = "a spectral stream; put Features before it, or name its `streams`"

    def __init__(self, streams: str | Iterable[str] | None) -> None:
        self._names = None if streams is None else several(streams)

    def works_on(self, stream: StreamInfo) -> bool:
        return stream.spectral

    def _chosen(self, streams: Streams) -> list[str]:
        """Of other features, which may be an embedding or a target, only the first counts, and only without spectra."""
        spectra = [name for name, stream in streams.items() if "spectral" in stream.traits]
        return self._names or spectra or [name for name, stream in streams.items() if self.works_on(stream)][:1]

    def targets(self, streams: Streams) -> list[str]:
        choices = [name for name, stream in streams.items() if stream.dense and not stream.holds_ids]
        for name in self._names or ():
            if name not in choices:
                raise UsageError(f"{type(self).__name__}: no stream {name!r} has features; {hint(name, choices)}")
        return self._chosen(streams) or super().targets(streams)


class SpecAugment(SpectralTransform):
    """Replaces random bands and stretches of the features with their mean (Park et al., 2019). Time is not warped.

    Args:
        frequency_masks: The number of bands.
        frequency_width: The most bins in one.
        time_masks: The number of stretches.
        time_width: The most frames in one.
        time_share: The greatest share of the utterance that all stretches together may cover.
        streams: The streams to mask. The default is all spectral ones.
    """

    def __init__(
        self,
        *,
        frequency_masks: int = 2,
        frequency_width: int = 27,
        time_masks: int = 2,
        time_width: int = 100,
        time_share: float = 0.2,
        streams: str | Iterable[str] | None = None,
    ) -> None:
        super().__init__(streams)
        at_least(0, frequency_masks=frequency_masks, frequency_width=frequency_width)
        at_least(0, time_masks=time_masks, time_width=time_width)
        self._bands, self._stretches = (frequency_masks, frequency_width), (time_masks, time_width)
        self._time_share = as_share("SpecAugment: time_share", time_share)

    def apply(self, arrays: dict[str, Array], streams: Streams, rng: np.random.Generator, draw: float) -> None:
        for name in self.targets(streams):
            rows = arrays[name] = arrays[name].copy()
            mean, (count, width) = rows.mean(), self._stretches
            _mask(rows, count, min(width, int(self._time_share * len(rows) / max(count, 1))), mean, rng)
            _mask(rows.T, *self._bands, mean, rng)


def _mask(rows: Array, count: int, widest: int, value: float, rng: np.random.Generator) -> None:
    for _ in range(count):
        width = rng.integers(min(widest, len(rows)) + 1)
        start = rng.integers(len(rows) - width + 1)
        rows[start : start + width] = value


class Normalize(SpectralTransform):
    """Gives each dimension of each utterance the mean 0, and pads it with 0. Of pitch, only voiced frames count.

    Args:
        variance: Also give it the standard deviation 1, unless it is constant.
        streams: The streams to normalise. The default is all spectral ones.
    """

    def __init__(self, *, variance: bool = True, streams: str | Iterable[str] | None = None) -> None:
        super().__init__(streams)
        self._variance = variance

    def streams_after(self, streams: Streams) -> Streams:
        chosen = self._chosen(streams)
        return {name: replace(stream, pad=0) if name in chosen else stream for name, stream in streams.items()}

    def apply(self, arrays: dict[str, Array], streams: Streams, rng: np.random.Generator, draw: float) -> None:
        for name in self.targets(streams):
            rows = arrays[name] = arrays[name].astype(np.float32)
            places = rows.any(axis=1) if streams[name].has_gaps else slice(None)
            if len(values := rows[places]):
                values -= values.mean(axis=0, dtype=np.float64).astype(np.float32)
                std = np.sqrt(np.square(values).mean(axis=0)) if self._variance else np.float32(1)
                rows[places] = values / np.where(std > _LEAST_STD, std, 1)
