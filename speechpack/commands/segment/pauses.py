"""Finds speech, by its energy over a local noise floor or by Silero, and cuts a recording at its pauses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechpack.audio.clip import resampled, windows
from speechpack.commands.segment.cuts import Cut, Lengths, Pieces, choose_cuts
from speechpack.core.arrays import Array, runs
from speechpack.core.errors import require

_BLOCK_FRAMES = 1000
_SILENCE_DB = -100.0
_STEP_FRAMES = 50  # floors and peaks are followed in steps of half a second
_FLOOR_STEPS, _PEAK_STEPS = 21, 5
_SILERO_RATE, _SILERO_HOP = 16000, 512
_PAUSE_MS = 300  # a shorter one is cut only where a segment would be too long
_PAD_MS = 250
_CLICK_MS = 80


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


def cut_at_pauses(activity: Activity, lengths: Lengths) -> list[Cut]:
    """Segments that hold all the speech. A piece too short for any length that is allowed gets one of its own."""
    longest_ms = np.clip((lengths.most - lengths.least) // 2 - _PAD_MS, 100, 2000)
    speech = _without_clicks(runs(activity.is_speech), activity.frame_ms)
    longest = round(longest_ms / activity.frame_ms)
    frames = np.array([part for start, stop in speech for part in _divided(activity.levels, start, stop, longest)])
    if not len(frames):
        return []
    starts, ends = np.minimum(np.round(frames.T * activity.frame_ms).astype(np.int64), activity.duration_ms)
    middles = (ends[:-1] + starts[1:]) // 2
    earliest, latest = np.append(0, middles), np.append(middles, activity.duration_ms)
    pauses = starts[1:] - ends[:-1]
    loudness = activity.levels[(frames[:-1, 1] + frames[1:, 0]) // 2] - activity.levels.max()
    costs = np.where(pauses >= _PAUSE_MS, -np.minimum(pauses / 1000, 10), 6 - pauses / 100 + loudness / 50)
    padded = np.maximum(starts - _PAD_MS, earliest), np.minimum(ends + _PAD_MS, latest)
    return choose_cuts(Pieces(*padded, earliest, latest, np.append(costs, 0)), lengths)


def _without_clicks(speech: Array, frame_ms: float) -> Array:
    """A click is a very short sound between two pauses."""
    if not len(speech):
        return speech
    is_pause = np.concatenate([[True], (speech[1:, 0] - speech[:-1, 1]) * frame_ms >= _PAUSE_MS, [True]])
    is_short = (speech[:, 1] - speech[:, 0]) * frame_ms < _CLICK_MS
    return speech.compress(~(is_short & is_pause[:-1] & is_pause[1:]), axis=0)


def _divided(levels: Array, start: int, stop: int, longest: int) -> Iterator[tuple[int, int]]:
    """A run of frames in parts of at most ``longest``, divided where it is quietest."""
    least = max(1, longest // 4)
    while stop - start > longest:
        end = start + least + int(levels[start + least : min(start + longest, stop - least) + 1].argmin())
        yield start, end
        start = end
    yield start, stop
