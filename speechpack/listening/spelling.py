"""Turns a text into words, and each word into the tokens that a CTC model would hear."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from anyascii import anyascii

from speechpack.core.errors import Fault
from speechpack.text import english
from speechpack.text.languages import code_and_region
from speechpack.text.numbers import number_speller

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # each of these characters counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+?(?:\u2014+|--+|(?=[\s{_UNSPACED}]|$))")
_SPOKEN_SIGNS = "#%&*@/§"
_ABBREVIATION = re.compile(r"\w\.\w|\b(?i:[b-df-hj-np-tv-xz]{2,}|etc|viz)\b")
_TIME_OR_UNIT = re.compile(r"\d(?::\d| ?[^\W\d]+\b(?<!0s)(?<!st|nd|rd|th))")  # people read these in many ways
_MAX_ACRONYM = 5
_SHORTENED = re.compile(r"[A-Z][a-z]{1,3}\.")


class Word(NamedTuple):
    start: int
    stop: int
    """Its place in the text, with its punctuation."""
    tokens: tuple[int, ...]
    is_sure: bool
    """Whether it is said as it is spelled. Numbers, signs and abbreviations may be read in many ways."""
    readings: tuple[tuple[int, ...], ...] = ()
    """For a number without signs in a known language, the tokens of the usual ways to read it."""


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def has_letters(text: str) -> bool:
    return any(map(_is_letter, text))


def _with_readings(text: str, is_english: bool) -> Iterator[tuple[int, int, str | None]]:
    """The place of each word, and its reading if it has a number. One such as `$2.5 million` is a single word."""
    numbers = deque(own for own in english.readings(text) if not isinstance(own, Fault)) if is_english else deque()
    start, position, said = None, 0, ""
    for match in _WORD.finditer(text):
        if start is None:
            start, position, said = match.start(), match.start(), ""
        while numbers and numbers[0].start < match.end():
            number = numbers.popleft()
            said, position = said + text[position : number.start] + number.words, number.stop
        if position <= match.end():
            yield start, match.end(), said + text[position : match.end()] if said else None
            start = None


class Speller:
    """``encode`` gives the tokens of a word in the model's ``alphabet``. ``language`` is for reading numbers."""

    def __init__(self, alphabet: str, encode: Callable[[str], list[int]], blank: int, language: str | None) -> None:
        self._alphabet, self._encode, self._blank = set(alphabet), encode, blank
        is_upper = sum(map(str.isupper, alphabet)) > sum(map(str.islower, alphabet))
        self._in_case = str.upper if is_upper else str.lower
        is_english = {character for character in alphabet if _is_letter(character)} <= set(map(chr, range(128)))
        self._spell_numbers = number_speller(language or "en") if language or is_english else None
        self._is_english = code_and_region(language)[0] == "en" if language else is_english
        self._spell = cache(self._spell_word)

    def words(self, text: str) -> list[Word]:
        """The words of a text. Punctuation that stands alone is part of its neighbour."""
        words: list[Word] = []
        start, has_lower_case = None, text != text.upper()
        for first, stop, spoken in _with_readings(text, self._is_english):
            written = text[first:stop]
            start = first if start is None else start
            tokens, is_sure, readings = self._spell(written, spoken)
            if tokens:
                is_acronym = has_lower_case and 1 < sum(map(str.isupper, written)) <= _MAX_ACRONYM
                is_shortened = stop < len(text) and _SHORTENED.fullmatch(written)
                is_sure = is_sure and not is_acronym and not is_shortened
                words.append(Word(start, stop, tokens, is_sure, readings))
                start = None
            elif words and (unicodedata.category(written[0]) not in ("Ps", "Pi") or stop == len(text)):
                words[-1], start = words[-1]._replace(stop=stop), None
        return words

    def _spell_word(
        self, written: str, spoken: str | None
    ) -> tuple[tuple[int, ...], bool, tuple[tuple[int, ...], ...]]:
        """``spoken`` is its usual reading, where its context shows that."""
        plain = unicodedata.normalize("NFKC", written).replace("\u2019", "'")
        has_signs = any(sign in _SPOKEN_SIGNS or unicodedata.category(sign)[0] == "S" for sign in plain)
        has_signs |= bool(_TIME_OR_UNIT.search(plain))
        is_plain = not (has_signs or any(map(str.isdigit, plain)) or _ABBREVIATION.search(plain))
        has_own_letters = all(map(self._can_write, filter(_is_letter, self._in_case(plain))))
        readings = tuple(map(self._tokens, dict.fromkeys([*filter(None, [spoken]), *self._readings(plain)])))
        tokens, is_sure = readings[0] if readings else self._tokens(plain), is_plain and has_own_letters
        return tokens or (() if is_sure else (self._blank,)), is_sure, () if has_signs else readings

    def _readings(self, plain: str) -> list[str]:
        """A word with its numbers spelled out: whole, in pairs, digit by digit, as an ordinal, and in hundreds."""
        if not self._spell_numbers or not re.search("[0-9]", plain):
            return []
        digits = plain.replace(",", "")
        forms = [plain, re.sub(r"(?<=[0-9])(?=([0-9]{2})+\b)", " ", digits), re.sub("(?<=[0-9])(?=[0-9])", " ", digits)]
        forms += [digits.rstrip(".") + own for own in ("st", "nd", "rd", "th") if digits.rstrip(".").isdecimal()]
        forms += [re.sub(r"\b([0-9]{2})00\b", r"\1 100", digits), re.sub(r"\b([0-9])([0-9]{3})\b", r"\1,\2", digits)]
        forms += [re.sub(r"(?<=[0-9])\.(?=[0-9])", " point ", digits)] if self._is_english else []
        readings = []
        for form in dict.fromkeys(forms):
            with suppress(Fault):
                readings.append(self._spell_numbers(form))
        return readings

    def _can_write(self, letter: str) -> bool:
        return letter in self._alphabet or set(unicodedata.normalize("NFD", letter)) <= self._alphabet

    def _tokens(self, text: str) -> tuple[int, ...]:
        letters = []
        for character in self._in_case(text):
            if character in self._alphabet and (_is_letter(character) or character == "'"):
                letters.append(character)
            elif unicodedata.category(character) != "Cf":
                letters.append(self._nearest(character) if _is_letter(character) else " ")
        return tuple(token for word in "".join(letters).split() for token in self._encode(word))

    def _nearest(self, character: str) -> str:
        """The letters of the alphabet that a letter is made of, or else those that it is transliterated to."""
        parts = [part for part in unicodedata.normalize("NFD", character) if part in self._alphabet]
        return "".join(parts or filter(self._alphabet.__contains__, self._in_case(anyascii(character))))

    def share_in_alphabet(self, text: str) -> float:
        """The share of a text's letters that the model can write."""
        letters = [unicodedata.normalize("NFD", letter) for letter in self._in_case(text) if letter.isalpha()]
        known = (own[0] in self._alphabet or unicodedata.normalize("NFC", own) in self._alphabet for own in letters)
        return sum(known) / len(letters) if letters else 1.0
