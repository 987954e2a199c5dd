"""When each word of a transcript is said, and each of its units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, runs
from speechpack.formats.timed.times import Interval
from speechpack.listening.learned.judge import Judge
from speechpack.listening.learned.model import ANYTHING, STEPS, Script
from speechpack.listening.learned.paths import forced_path
from speechpack.listening.learned.units import NAME_PARTS, Word

UNKNOWN_PHONE = "spn"
"""As MFA has it, for a word whose reading is not known."""

_INSIDE, _OUTSIDE = 2.0, -10.0  # nats for each frame of such a word, by where it lies
_LEAST_SPEECH = 12  # frames. Fewer may be a breath


class Timing(NamedTuple):
    """In seconds of the clip's stored sound. Silence has no intervals."""

    words: list[Interval]
    phones: list[Interval]
    unknown_words: list[str]


def time_words(judge: Judge, index: int, limit: float) -> Timing | None:
    """None if the clip is too short for its text. A number's usual reading counts if it scores up to ``limit``."""
    words = _settled(judge, index, limit)
    if not words:
        return Timing([], [], [])
    script = judge.trained.plain.script(words)
    if (path := _path(judge, index, words, script)) is None:
        return None
    # The parts of a letter's name count as that letter.
    labels = [unit for word in words if word.is_sure for unit in word.units]
    units = [n + (unit == NAME_PARTS[0]) - (unit == NAME_PARTS[1]) for n, unit in enumerate(labels)]
    labels += [UNKNOWN_PHONE] * len(words)
    numbers, steps = script.words[path], script.steps[path]
    if not all(word.is_sure for word in words):
        numbers = _with_adjoining_speech(numbers, words, judge.hear(index).roots >= 0)
    phones = np.where(
        steps >= 0, np.array([*units, 0])[steps // STEPS], np.where(numbers >= 0, len(units) + numbers, -1)
    )
    unknown = [words[number].text for number in np.unique(numbers[steps < 0]).tolist() if number >= 0]
    return Timing(_intervals(judge, numbers, [word.text for word in words]), _intervals(judge, phones, labels), unknown)


def _path(judge: Judge, index: int, words: Sequence[Word], script: Script) -> Array | None:
    """Units alone would spread into a word without a reading, so units in context say where such words lie."""
    model = judge.trained.plain
    if all(word.is_sure for word in words):
        return model.align(model.frames(judge.speech.normalised(index)), script)
    heard, plainly = judge.hear(index), judge.hear_plainly(index)
    chain = heard.model.script(words).chain
    if (path := forced_path(heard.scores, chain)) is None:
        return None
    is_unsure = chain.states[path] == ANYTHING
    plainly.scores[:, ANYTHING] += np.where(is_unsure, _INSIDE, _OUTSIDE).astype(np.float32)
    return forced_path(plainly.scores, script.chain)


def _with_adjoining_speech(numbers: Array, words: Sequence[Word], is_speech: Array) -> Array:
    """Silence fits any sound about as well as a word without a reading does, and may have taken a part of it.

    >>> words = [Word("a", ("a",), True), Word("7", (), False)]
    >>> _with_adjoining_speech(np.repeat([0, 1, -1], [1, 1, 14]), words, np.arange(16) < 14).tolist().count(1)
    13
    """
    numbers = numbers.copy()
    for start, stop in runs(numbers < 0):
        if len(speech := start + np.flatnonzero(is_speech[start:stop])) >= _LEAST_SPEECH:
            if start and not words[numbers[start - 1]].is_sure:
                numbers[start : speech[-1] + 1] = numbers[start - 1]
            elif stop < len(numbers) and not words[numbers[stop]].is_sure:
                numbers[speech[0] : stop] = numbers[stop]
    return numbers


def _settled(judge: Judge, index: int, limit: float) -> list[Word]:
    """The words, of which those that may be read in many ways have their usual reading where that fits."""
    words = list(judge.transcripts.words(index))
    if all(word.is_sure for word in words):
        return words
    heard = judge.hear(index)
    script = heard.model.script(words)
    path = forced_path(heard.scores, script.chain)
    frames = (
        np.bincount(script.words[path] + 1, minlength=len(words) + 1)[1:] if path is not None else np.zeros(len(words))
    )
    limit = max(limit, judge.misfit(index, heard, words).score)
    unsaid = {number for number, word in enumerate(words) if word.is_remark and frames[number] < 2 * STEPS}
    for number, word in enumerate(words):
        if word.units and not word.is_sure and number not in unsaid:
            tried = [*words[:number], word._replace(is_sure=True, is_remark=False), *words[number + 1 :]]
            words = tried if judge.misfit(index, heard, tried).score <= limit else words
    return [word._replace(is_remark=False) for number, word in enumerate(words) if number not in unsaid]


def _intervals(judge: Judge, numbers: Array, labels: Sequence[str]) -> list[Interval]:
    """From the number of each frame's label, or -1."""
    starts = np.flatnonzero(np.diff(numbers, prepend=-2)).tolist()
    times = [judge.speech.start_of(frame) for frame in (*starts, len(numbers))]
    found = zip(times, times[1:], numbers[starts].tolist(), strict=False)
    return [Interval(start, end, labels[number]) for start, end, number in found if number >= 0]
