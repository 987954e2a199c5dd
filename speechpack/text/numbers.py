"""Spells out numbers. English follows the Tacotron cleaners, because those models were trained on their output."""

import re
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from speechpack.core.errors import Fault, UsageError, hint
from speechpack.text.languages import code_and_region
from speechpack.text.number_formats import NUMBER, number_format
from speechpack.text.number_words import NoWords, NumberWords, converter_name

_MAX_DIGITS = 30


def _words(digits: str, to: str = "cardinal") -> str:
    from num2words import num2words

    if len(digits) <= _MAX_DIGITS:
        return str(num2words(int(digits), to=to))
    return " ".join(num2words(int(digit)) for digit in digits)


def _cardinal_or_year(digits: str) -> str:
    century, year = divmod(int(digits), 100) if len(digits) <= _MAX_DIGITS else (0, 0)
    if not 1000 < century * 100 + year < 3000 or (century == 20 and year < 10):
        return _words(digits).replace(" and ", " ")
    if year == 0:
        ending = "hundred"
    elif year < 10:
        ending = f"oh {_words(str(year))}"
    else:
        ending = _words(str(year))
    return f"{_words(str(century))} {ending}"


def _dollars(amount: str) -> str:
    parts = amount.replace(",", "").split(".")
    if len(parts) > 2:
        return f"{amount} dollars"
    counts = (part.lstrip("0") for part in parts)
    said = []
    for count, unit in zip(counts, ("dollar", "cent"), strict=False):
        if count:
            said.append(f"1 {unit}" if count == "1" else f"{count} {unit}s")
    return ", ".join(said) or "zero dollars"


def english_numbers(text: str) -> str:
    """Spell out the numbers in English text.

    >>> english_numbers("$3.50 on the 21st, in 1905")
    'three dollars, fifty cents on the twenty-first, in nineteen oh five'
    """
    text = re.sub(r"[0-9][0-9,]+[0-9]", lambda m: m[0].replace(",", ""), text)
    text = re.sub(r"£([0-9,]*[0-9])", r"\1 pounds", text)
    text = re.sub(r"\$([0-9.,]*[0-9])", lambda m: _dollars(m[1]), text)
    text = re.sub(r"(?<![0-9])([0-9]+)\.([0-9]+)", r"\1 point \2", text)
    text = re.sub(r"(?<![0-9])([0-9]+)(st|nd|rd|th)", lambda m: _words(m[1], to="ordinal"), text)
    return re.sub(r"[0-9]+", lambda m: _cardinal_or_year(m[0]), text)


def number_speller(language: str) -> Callable[[str], str]:
    """Build a function that spells out the numbers in a text. It raises a ``Fault`` for one that it is not sure of.

    >>> number_speller("de")("1.200 oder 3,5")
    'eintausendzweihundert oder drei Komma fünf'
    """
    code, region = code_and_region(language)
    if code == "en":
        return english_numbers
    converter = converter_name(code, region)
    if converter is None:
        return partial(NUMBER.sub, lambda match: _refuse(match[0], f"cannot be spelled: {language!r} has no speller"))
    style, words = number_format(code, region), NumberWords(code, converter)

    def spell(written: str) -> str:
        digits = style.read(written)
        if digits is None:
            pieces = written.split()
            if len(pieces) == 2 and len(pieces[0]) > 3 and not pieces[1].startswith("0"):
                return " ".join(map(spell, pieces))  # "in 1999 300 came" has two numbers
            _refuse(written, f"is not written as {language!r} writes numbers, like {style.example}")
        if len(digits.whole) > 2 and digits.whole.startswith("0"):
            _refuse(written, "starts with a zero, so it can be read in several ways")
        try:
            return words.say(digits)
        except NoWords:
            _refuse(written, f"is one that the speller for {language!r} gets wrong or has no words for")

    return partial(NUMBER.sub, lambda match: spell(match[0]))


def _refuse(written: str, problem: str) -> NoReturn:
    raise Fault("unreadable_number", f"the number {written[:40]!r} {problem}; write it in words")


def check_speller(language: str) -> None:
    """Refuse a language in which no number can be spelled."""
    code, region = code_and_region(language)
    if code != "en" and converter_name(code, region) is None:
        from num2words import CONVERTER_CLASSES

        raise UsageError(f"numbers cannot be spelled in {language!r}; {hint(code, sorted(CONVERTER_CLASSES))}")
