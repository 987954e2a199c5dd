"""Checks a stream's declared frame rate against the durations of its utterances."""

from collections.abc import Sequence

import numpy as np

from speechpack.core.arrays import Array

WHISPER_WINDOW_S = 30.0

_ENDS_S = 0.1  # tools differ in how they frame the two ends
_ENDS_FRAMES = 2
_ROUNDING = 0.03  # of a rate, as in "49 frames a second"


def contradicting_rate(lengths: Array, durations: Array, rate: float, windows_s: Sequence[float] = ()) -> float | None:
    """The rate that the durations imply, if they contradict ``rate``. A duration of NaN is unknown.

    ``windows_s`` are lengths to which audio is known to be padded or cut.

    >>> contradicting_rate(np.array([100, 250]), np.array([1.0, 2.5]), 50)
    100.0
    >>> contradicting_rate(np.array([500, 500]), np.array([1.0, 2.5]), 50)
    """
    known = np.isfinite(durations) & (durations > 0)
    lengths, durations = lengths[known], durations[known]
    allowed_s = _ENDS_S + _ENDS_FRAMES / rate + _ROUNDING * durations
    off = np.abs(lengths / rate - durations) > allowed_s
    if durations[off].sum() <= durations.sum() / 2:  # a few odd utterances say nothing about the rate
        return None
    if _differ_by_a_constant(lengths, durations, rate) or _fill_windows(lengths[off], durations[off], rate, windows_s):
        return None
    return float(lengths.sum() / durations.sum())


def _differ_by_a_constant(lengths: Array, durations: Array, rate: float) -> bool:
    """Whether short and long utterances lack, or add, the same number of rows, as with a long analysis window."""
    expected = durations * rate
    return bool(np.ptp(expected) > 5 * _ENDS_FRAMES and np.ptp(lengths - expected) <= _ENDS_FRAMES)


def _fill_windows(lengths: Array, durations: Array, rate: float, windows_s: Sequence[float]) -> bool:
    """Whether the rows were padded or cut to one length, or padded to multiples of one."""
    window = int(np.gcd.reduce(lengths))
    padded = np.ceil(durations * rate / window) * window
    if not ((lengths == window) | (lengths == padded)).all():
        return False
    if any(abs(window - seconds * rate) <= _ENDS_FRAMES for seconds in windows_s):
        return True
    # Rows that follow the durations at some other rate were not padded.
    at_other_rate = durations * lengths.sum() / durations.sum()
    return bool(np.abs(lengths - at_other_rate).max() > _ENDS_FRAMES)
