"""Cuts a recording at its pauses."""

from collections.abc import Iterator

import numpy as np

from speechpack.commands.segment.activity import Activity
from speechpack.commands.segment.cutting import Cut, Lengths, Pieces, choose_cuts
from speechpack.core.arrays import Array, runs

_PAUSE_MS = 300  # a shorter one is cut only where a segment would be too long
_PAD_MS = 250
_CLICK_MS = 80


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
