"""Stretches of time as files write them, and whether a run of them is an alignment."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

OVERSHOOT_S = 0.4999
"""How far a segment may run past the end of its recording. Times are rounded, subtitles linger, and Kaldi allows it."""
EVIDENT_TIME = r"(?:\d+[.,]\d+|(?:\d+:){1,2}\d+(?:[.,]\d+)?)"
"""A time that stands out among words: a decimal number, or a clock's."""

_TIME = re.compile(
    r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(-?(?:\d{1,12}(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)\s*s?", re.IGNORECASE
)
_LEAST_LABELS = 4
_MAX_GAP = 0.001
_TOUCH_S = 1e-6


class Interval(NamedTuple):
    start: float
    end: float
    label: str


def parse_time(value: object) -> float | None:
    """A number, or a clock's time in seconds. None for an empty value. Raises ValueError for anything else.

    >>> parse_time("00:01:07.25"), parse_time("7,5"), parse_time(800), parse_time("")
    (67.25, 7.5, 800.0, None)
    """
    if value is None or value == "":
        return None
    if isinstance(value, str) and len(value) < 12 and value.replace(".", "", 1).isdecimal():
        return float(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e12:
        return float(value)
    if isinstance(value, str) and (match := _TIME.fullmatch(value.strip())):
        time = int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + float(match[3].replace(",", "."))
        if abs(time) < 1e12:
            return time
    raise ValueError(f"{value!r:.40} is not a time")


def is_time(value: object) -> bool:
    try:
        return parse_time(value) is not None
    except ValueError:
        return False


def seconds(value: Any) -> float:
    """A number of seconds, in a format that allows no other way to write a time. Raises ValueError for all else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str) or not abs(float(value)) < 1e9:
        raise ValueError(f"{value!r:.40} is not a time in seconds")
    return float(value)


def is_alignment(intervals: Sequence[Interval]) -> bool:
    """Words and phones are single labels, most of which begin where the one before them ended.

    >>> words = [Interval(n, n + 1, word) for n, word in enumerate(["it", "was", "very", "cold"])]
    >>> is_alignment(words), is_alignment(words[:3]), is_alignment([*words, Interval(4, 5, "and windy")])
    (True, False, False)
    """
    if len(intervals) < _LEAST_LABELS or any(" " in label and any(map(str.isalpha, label)) for *_, label in intervals):
        return False
    touching = [abs(second.start - first.end) <= _MAX_GAP for first, second in pairwise(intervals)]
    return 2 * sum(touching) > len(touching)


WORD_TIMES = "word_times"
"""The column that keeps ``[word, start, end]`` for each word, in seconds from the utterance's start."""


def word_times(words: object, from_s: float) -> list[tuple[str, float, float]]:
    """Those of some words that have times, counted from a later start.

    >>> word_times([[" Hi", 2, 2.5], ["7", None, None]], 1.5)
    [('Hi', 0.5, 1.0)]
    """
    found = []
    for item in words if isinstance(words, list) else ():
        match item:
            case [str() as word, int() | float() as start, int() | float() as end] if word.strip() and start <= end:
                found.append((word.strip(), round(max(start - from_s, 0), 3), round(max(end - from_s, 0), 3)))
    return found


class Timeline:
    """Intervals in order, from which those of a segment are found by bisection."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        self._intervals = sorted(intervals)
        self._latest_ends = list(accumulate((interval.end for interval in self._intervals), max))

    def begins_at(self, later_s: float) -> bool:
        """As the file of one segment does, if it has the times of the whole recording."""
        return later_s > 0 and bool(self._intervals) and abs(self._intervals[0].start - later_s) <= _TOUCH_S

    def between(self, start: float, end: float) -> list[Interval]:
        """The intervals that overlap a stretch, cut to it, with times from its start."""
        first = bisect_right(self._latest_ends, start + _TOUCH_S)
        last = bisect_left(self._intervals, end - _TOUCH_S, key=lambda interval: interval.start)
        return [
            Interval(max(a, start) - start, min(b, end) - start, label)
            for a, b, label in self._intervals[first:last]
            if b > start + _TOUCH_S
        ]
