"""Judges whether some speech can be a reading of a number, a sign or an abbreviation."""

from difflib import SequenceMatcher

from speechpack.listening.emissions import Emissions
from speechpack.listening.spelling import Word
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
