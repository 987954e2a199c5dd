"""Spells out numbers. English follows the Tacotron cleaners, because those models were trained on their output."""

import re
from collections.abc import Callable

from speechpack.core.errors import UsageError, hint

_MAX_DIGITS = 30
_POINT_LANGUAGES = ("he", "ja", "ko", "th")  # others that num2words knows write a decimal comma


def _words(digits: str, language: str = "en", to: str = "cardinal") -> str:
    from num2words import num2words

    if len(digits) <= _MAX_DIGITS:
        try:
            return str(num2words(int(digits), lang=language, to=to))
        except (OverflowError, NotImplementedError, KeyError, IndexError):
            pass  # the language has no name for a number this large
    return " ".join(num2words(int(digit), lang=language) for digit in digits)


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
    """Build a function that spells out the numbers in a text of this language.

    >>> number_speller("de")("1.200 oder 3,5")
    'eintausendzweihundert oder drei Komma fünf'
    """
    base, _, region = language.replace("-", "_").partition("_")
    if base == "en":
        return english_numbers
    from num2words import CONVERTER_CLASSES, num2words

    code = next((code for code in (f"{base}_{region.upper()}", base) if code in CONVERTER_CLASSES), None)
    if code is None:
        raise UsageError(f"numbers cannot be spelled in {language!r}; {hint(base, sorted(CONVERTER_CLASSES))}")
    point, groups = (r"\.", ",") if base in _POINT_LANGUAGES else (",", ".\u00a0\u202f")
    number = re.compile(rf"([0-9]{{1,3}}(?:[{groups}][0-9]{{3}})+(?![0-9])|[0-9]+)(?:{point}([0-9]{{1,6}})(?![0-9]))?")

    def spell(match: re.Match[str]) -> str:
        whole = re.sub(r"[^0-9]", "", match[1])
        if match[2] and len(whole) < 9:
            return str(num2words(float(f"{whole}.{match[2]}"), lang=code))
        return " ".join(_words(digits, code) for digits in (whole, match[2]) if digits)

    return lambda text: number.sub(spell, text)
