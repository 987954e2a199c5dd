"""Which frames of a recording hold speech: by their energy over a local noise floor, or by Silero."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechpack.audio.streaming import resampled, windows
from speechpack.core.arrays import Array
from speechpack.core.errors import require

_BLOCK_FRAMES = 1000
_SILENCE_DB = -100.0
_STEP_FRAMES = 50  # floors and peaks are followed in steps of half a second
_FLOOR_STEPS, _PEAK_STEPS = 21, 5
_SILERO_RATE, _SILERO_HOP = 16000, 512


class Activity(NamedTuple):
    """Frames of about 10 ms."""

    frame_ms: float
    duration_ms: int
    levels: Array
    """In dB of full scale."""
    is_speech: Array


class _Meter:
    """Measures the level of each frame of the audio that passes through it."""

    def __init__(self, rate: int) -> None:
        self._rate, self._hop, self._count = rate, round(rate / 100), 0
        self._powers: list[Array] = []

    def measure(self, blocks: Iterable[Array]) -> Iterator[Array]:
        for block in windows(blocks, _BLOCK_FRAMES * self._hop):
            self._count += len(block)
            frames = np.pad(block, (0, -len(block) % self._hop), "edge").reshape(-1, self._hop)
            self._powers.append(frames.var(axis=1))  # without the mean, and so without an offset or a rumble
            yield block

    @property
    def frame_ms(self) -> float:
        return 1000 * self._hop / self._rate

    def levels(self) -> Array:
        powers = _around(np.concatenate(self._powers), 3).mean(axis=1)
        return np.asarray(10 * np.log10(powers + 10 ** (_SILENCE_DB / 10)))

    def activity(self, levels: Array, is_speech: Array) -> Activity:
        return Activity(self.frame_ms, 1000 * self._count // self._rate, levels, is_speech)


def _around(values: Array, size: int) -> Array:
    """For each value, the ``size`` that have it in their middle."""
    return sliding_window_view(np.pad(values, size // 2, "edge"), size)


def _with_hysteresis(is_clear: Array, is_possible: Array) -> Array:
    """The runs of possible speech that are clearly speech somewhere."""
    numbers = np.cumsum(np.diff(is_possible, prepend=False) & is_possible, dtype=np.int32)
    is_kept = np.zeros(numbers[-1] + 1, bool)
    is_kept[numbers[is_clear & is_possible]] = True
    return np.asarray(is_possible & is_kept[numbers])


def by_energy(blocks: Iterable[Array], rate: int) -> Activity:
    """Speech is well above the quietest moment nearby, and not far below the loudest."""
    meter = _Meter(rate)
    for _ in meter.measure(blocks):
        pass
    levels = meter.levels()
    steps = np.pad(levels, (0, -len(levels) % _STEP_FRAMES), "edge").reshape(-1, _STEP_FRAMES)
    floors = _around(np.quantile(steps, 0.2, axis=1), _FLOOR_STEPS).min(axis=1)
    peaks = _around(steps.max(axis=1), _PEAK_STEPS).max(axis=1)
    loud = np.quantile(_around(peaks, _FLOOR_STEPS).max(axis=1), 0.9)
    floors = np.minimum(floors, max(floors.min(), loud - 20))  # a long, steady sound is not its own floor
    peaks = np.maximum(peaks, loud - 20)  # and a breath in a long pause is not its own peak

    def is_above(over_floor_db: float, under_peak_db: float) -> Array:
        return np.asarray(steps > np.maximum(floors + over_floor_db, peaks - under_peak_db)[:, None]).ravel()

    return meter.activity(levels, _with_hysteresis(is_above(12, 32), is_above(6, 42))[: len(levels)])


class Silero:
    """Called like ``by_energy``. Its weights come with its package."""

    def __init__(self) -> None:
        self._torch = require("torch", "listen", "Silero")
        self._threads = self._torch.get_num_threads()
        self._model = require("silero_vad", "listen", "Silero").load_silero_vad()
        self._torch.set_num_threads(self._threads)  # the import has set it to 1

    def __call__(self, blocks: Iterable[Array], rate: int) -> Activity:
        meter = _Meter(rate)
        self._model.reset_states()
        self._torch.set_num_threads(1)  # it is too small to gain from more
        try:
            chunks = windows(resampled(meter.measure(blocks), rate, _SILERO_RATE), _SILERO_HOP)
            probabilities = np.fromiter(map(self._probability, chunks), np.float32)
        finally:
            self._torch.set_num_threads(self._threads)
        levels = meter.levels()
        of_frames = (np.arange(len(levels)) * (meter.frame_ms * _SILERO_RATE / 1000 / _SILERO_HOP)).astype(np.int32)
        is_speech = _with_hysteresis(probabilities >= 0.5, probabilities >= 0.35)
        return meter.activity(levels, is_speech.take(of_frames, mode="clip"))

    def _probability(self, chunk: Array) -> float:
        chunk = chunk if len(chunk) == _SILERO_HOP else np.pad(chunk, (0, _SILERO_HOP - len(chunk)))
        with self._torch.inference_mode():
            return float(self._model(self._torch.from_numpy(chunk), _SILERO_RATE))
