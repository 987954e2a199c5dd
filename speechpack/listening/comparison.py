"""Compares one transcript with what a CTC model heard."""

import math
import re
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, runs
from speechpack.listening.emissions import Emissions
from speechpack.listening.spelling import Speller, Word
from speechpack.listening.viterbi import forced_path

_LETTERS_PER_LETTER, _LETTERS_PER_SIGN = 4, 11
_MAX_READING_COST = 25  # nats
_LEAST_LIKENESS = 0.65


def most_letters(written: str) -> int:
    """How many letters it can take to read a word out."""
    return sum(_LETTERS_PER_LETTER if character.isalpha() else _LETTERS_PER_SIGN for character in written.strip(".,:"))


def is_a_known_reading(emissions: Emissions, first: int, stop: int, word: Word) -> bool:
    """Whether the speech in some frames is like one of a number's readings, by its letters or by its sound."""
    heard = emissions.letters(first, stop).tolist()
    if any(SequenceMatcher(None, heard, tokens, False).ratio() >= _LEAST_LIKENESS for tokens in word.readings):
        return True
    paths = (forced_path(emissions, first, stop, [Word(0, 0, tokens, True)]) for tokens in word.readings if tokens)
    return any(path and path[-1].sum() <= _MAX_READING_COST for path in paths)


_MAX_COST = 5  # nats, for each square root of the number of characters
_MAX_STRAY_COST = 11  # nats, of the letters that are heard in one place where the text has none
# One wrong word in a long text adds little to the whole, so each word is also judged alone, and more strictly.
_MAX_LETTER_COST, _MAX_WORD_COST = 8, 12  # nats, for each of its letters and for each square root of their number
_FEW_WORDS, _MAX_COST_OF_FEW = 2, 35  # a model has no context for so few words, and often mishears them
_REMARK = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|\([^()]*\)|\{[^{}]*\}")
_SMALL_NUMBER = re.compile(r"\W*[1-9][0-9]?\W*")


def mismatch(costs: Array, is_blank: Array, characters: int) -> float:
    """How unlike the speech a text is, from its path's cost in each frame. Above 1, they differ."""
    stray = max((costs[start:stop].sum() for start, stop in runs(is_blank)), default=0)
    return float(max(costs.sum() / (_MAX_COST * math.sqrt(max(characters, 1))), stray / _MAX_STRAY_COST))


def likeness(first: list[int], second: list[int]) -> float:
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


class Mismatch(NamedTuple):
    size: float
    """Above 1, the text is not what was said."""
    where: str


class Comparison(NamedTuple):
    lenient: Mismatch
    """With numbers read in any way."""
    strict: Mismatch
    """With small numbers read as the speller's language reads them."""
    numbers_as_spelled: list[bool]
    """For each small number, whether it was heard so. Over a corpus, this shows whether the language is right."""


def words_of(text: str, speller: Speller, blank: int) -> list[Word]:
    """A remark in brackets may be spoken, or stand for a noise, or for nothing. It is one unsure word."""
    words = speller.words(_REMARK.sub(lambda remark: " " * len(remark[0]), text))
    remarks = [Word(*remark.span(), (blank,), False) for remark in _REMARK.finditer(text)]
    return sorted(words + remarks)


def compare(emissions: Emissions, text: str, words: list[Word]) -> Comparison:
    path = _Path(emissions, text, words)
    lenient, settled, as_spelled = path.difference(), list(words), []
    for number, word in enumerate(words):
        if word.readings and path.fits:
            heard = path.letters_of(number)
            reading = max(word.readings, key=lambda tokens: likeness(heard, list(tokens)))
            is_small = bool(_SMALL_NUMBER.fullmatch(text[word.start : word.stop]))
            as_spelled += [tuple(heard) == reading] if is_small else []
            settled[number] = word._replace(tokens=reading, is_sure=True) if is_small and reading else word
    return Comparison(lenient, _Path(emissions, text, settled).difference() if as_spelled else lenient, as_spelled)


class _Path:
    """The best path that says some words, and nothing else."""

    def __init__(self, emissions: Emissions, text: str, words: list[Word]) -> None:
        self._emissions, self._text, self._words = emissions, text, words
        found = forced_path(emissions, 0, len(emissions.frames), words)
        self.fits = found is not None
        if found:
            states, path, costs = found
            self._is_blank, self._costs = path % 2 == 0, np.where(states.is_sure[path], costs, 0)
            # Each frame's word. A blank belongs to the word after it, unless it follows an unsure one.
            before = np.maximum(path - 1, 0)
            self._numbers = states.words[np.where(self._is_blank & ~states.is_sure[before], before, path)]

    def _written(self, number: int) -> str:
        return self._text[self._words[number].start : self._words[number].stop]

    def _frames_of(self, number: int) -> tuple[int, int]:
        first, stop = np.searchsorted(self._numbers, [number, number + 1])
        return int(first), int(stop)

    def letters_of(self, number: int) -> list[int]:
        return list(self._emissions.letters(*self._frames_of(number)).tolist())

    def difference(self) -> Mismatch:
        if not self.fits:
            return Mismatch(10, "the text is too long to be said in that time")
        worst = Mismatch(self._size(), self._where())
        for number, word in enumerate(self._words):
            if not word.is_sure and not _REMARK.fullmatch(written := self._written(number)):
                heard = len(self.letters_of(number))
                must_be_said = word.tokens != (self._emissions.blank,) and any(map(str.isalnum, written))
                if heard > most_letters(written) or (must_be_said and not heard):
                    worst = max(worst, Mismatch(1.5, self._sounds_like(number)))
        return worst

    def _size(self) -> float:
        words = self._words
        if len(words) <= _FEW_WORDS:
            return float(self._costs.sum() / _MAX_COST_OF_FEW)
        characters = sum(word.stop - word.start + 1 for word in words if word.is_sure) - 1
        letters = np.array([len(word.tokens) for word in words])
        of_words = np.bincount(self._numbers, self._costs * ~self._is_blank, len(words) + 1)[:-1]
        limits = np.minimum(_MAX_LETTER_COST * letters, _MAX_WORD_COST * np.sqrt(letters))
        return max(mismatch(self._costs, self._is_blank, characters), float((of_words / limits).max()))

    def _time(self, frame: int) -> str:
        return f"at {frame * self._emissions.frame_ms / 1000:.1f} s"

    def _sounds_like(self, number: int) -> str:
        first, stop = self._frames_of(number)
        start = first + int(self._is_blank[first:stop].argmin())
        heard = self._emissions.text(first, stop)
        return f"{self._time(start)}, {self._written(number)!r} " + (
            f"sounds like {heard!r}" if heard else "is not said"
        )

    def _where(self) -> str:
        """The place that costs most: a word, or a pause with speech in it."""
        of_words = np.bincount(self._numbers, self._costs, len(self._words) + 1)
        number = int(of_words.argmax())
        first, stop = self._frames_of(number)
        start = first + int(np.append(self._is_blank[first:stop], False).argmin())
        if 2 * self._costs[first:start].sum() < of_words[number] or not of_words[number]:
            return self._sounds_like(number) if number < len(self._words) else ""
        place = f"after {self._written(number - 1)!r}" if number else "at its start"
        time = self._time(first + int(self._costs[first:start].argmax()))
        return f"{time}, the text lacks {self._emissions.text(first, start)!r} {place}"
