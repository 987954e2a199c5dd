"""Spells out whole and decimal numbers, as each locale writes them. English has a module of its own."""

import re
import threading
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple, NoReturn

from speechpack.core.errors import Fault, UsageError, hint
from speechpack.text.languages import code_and_region

SPACES = " \u00a0\u2009\u202f"
NUMBER = re.compile(rf"(?:(?<!\S)[.,])?\d+(?:[.,'’，．٫٬،]\d+|[{SPACES}]\d{{3}}(?!\d))*")
"""Digits, with all that could be a separator between them."""

_DIGITS_IN_A_WORD = re.compile(r"[^\W\d]?\d+(?::\d\d|[^\W\d]{1,20}\d*)?")
_PLAIN_SIGNS = str.maketrans({"’": "'", "，": ",", "．": "."} | dict.fromkeys(SPACES, " "))
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:_[0-9]{3})+")
_LAKHS = re.compile(r"[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3}")


class Digits(NamedTuple):
    """A number in ASCII digits. The fraction may be empty."""

    whole: str
    fraction: str


class NumberFormat(NamedTuple):
    """The separators of a locale."""

    points: str
    groups: str
    example: str
    has_lakhs: bool = False

    def read(self, written: str) -> Digits | None:
        """The digits of a match of ``NUMBER``, if the locale writes a number in that way.

        >>> number_format("de", "").read("1.200,05")
        Digits(whole='1200', fraction='05')
        """
        text = "".join(str(unicodedata.decimal(sign, sign)) for sign in written.translate(_PLAIN_SIGNS))
        match = re.fullmatch(rf"([^{self.points}]+)(?:[{self.points}]([0-9]+))?", text)
        if match is None:
            return None
        whole, fraction = match[1], match[2] or ""
        separators = set(re.findall(r"[^0-9]", whole))
        if not separators:
            return Digits(whole, fraction)
        separator = separators.pop()
        # With two dots, or a decimal comma after it, a dot separates groups in every locale that has a decimal comma.
        is_grouping_dot = separator == "." and (whole.count(".") > 1 or fraction != "")
        if separator not in self.groups and not is_grouping_dot:
            return None
        grouped = whole.replace(separator, "_")
        if _THOUSANDS.fullmatch(grouped) or (self.has_lakhs and _LAKHS.fullmatch(grouped)):
            return Digits(grouped.replace("_", ""), fraction)
        return None


_SPACE_COMMA = NumberFormat(",", " ", "12 345,6")
_DOT_COMMA = NumberFormat(",", ". ", "12.345,6")
_COMMA_DOT = NumberFormat(".", ",", "12,345.6")
_MEXICAN = NumberFormat(".", ", ", "12,345.6")
_INDIAN = NumberFormat(".", ",", "1,23,456.7", has_lakhs=True)
_ARABIC = NumberFormat(".٫", ",٬", "12,345.6")
_SWISS = NumberFormat(".,", "' ", "12'345.6")

# After the Unicode CLDR. Also accepted, since they are common and cannot mean anything else there: spaces wherever
# dots separate groups and in Spanish, dots in French and Portuguese, and both decimal signs in Switzerland.
_LOCALES = {
    _SPACE_COMMA: "be cs eo fi fr-ca hu kk lt lv nb pl ru sk sv tg uk",
    _DOT_COMMA: "ar-dz ar-lb ar-ly ar-ma ar-mr ar-tn az ca da de es fr id is it nl pt ro sl sr tet tr vi",
    _COMMA_DOT: "am ce cy he ja ko th",
    _MEXICAN: "es-419 es-br es-bz es-cu es-do es-gt es-hn es-mx es-ni es-pa es-pe es-pr es-sv es-us",
    _INDIAN: "bn kn te",
    _ARABIC: "ar fa",
    _SWISS: "de-ch de-li fr-ch it-ch",
}
_FORMATS = {locale: style for style, locales in _LOCALES.items() for locale in locales.split()}


def number_format(code: str, region: str) -> NumberFormat:
    return _FORMATS.get(f"{code}-{region}") or _FORMATS[code]


# num2words reads a fraction through a float, which loses digits, so it is given only whole numbers. The tables describe
# version 0.5.14.

_LOCK = threading.Lock()  # a converter is shared, and some keep the number that they are working on in an attribute
_CONVERTER_NAMES = {"kk": "kz", "nb": "no"}

_MAX_WORDED_DIGITS = 21
# With more digits than these, a converter fails or names another number.
_FEWER_DIGITS = {"am": 6, "cy": 9, "fa": 18, "kn": 5, "pt": 18, "ro": 12, "te": 10, "tet": 5, "tr": 9, "vi": 14}


def _thousands(number: int) -> int:
    return number // 1000 % 1000


_WRONG: dict[str, Callable[[int], bool]] = {
    "am": lambda number: number > 1000 and number % 1000 >= 100,  # it crashes
    "ar": lambda number: any(group > 100 and group % 100 == 1 for group in _upper_groups(number)),
    "az": lambda number: _thousands(number) > 1 and _thousands(number) % 10 == 1,  # 11,000 is "ten thousand"
    "tr": lambda number: _thousands(number) > 100 and _thousands(number) % 10 == 1 and number % 1000 > 0,
}

# The word for the decimal sign, where the converter has none that can be used as it is.
_POINTS = {
    "bn": "দশমিক",
    "ce": "а",
    "cy": "pwynt",
    "id": "koma",
    "it": "virgola",
    "ja": "点",
    "th": "จุด",
    "vi": "phẩy",
}
_FRACTION_IS_A_NUMBER = ("az", "be", "cs", "kk", "lt", "lv", "pl", "sk", "sr", "tr", "uk", "vi")  # not digit by digit
_WITHOUT_SPACES = ("ja", "th", "tr")
_HUNGARIAN_PARTS = ("tized", "század", "ezred", "tízezred", "százezred", "milliomod")
_PERSIAN_PARTS = ("دهم", "صدم", "هزارم", "ده هزارم", "صد هزارم", "میلیونیم")


class NoWords(Exception):
    """A language's converter has no words for a number, or wrong ones."""


def _upper_groups(number: int) -> list[int]:
    """The counts of thousands, millions and so on."""
    return [int(group) for group in f"{number:,}".split(",")[:-1]]


def converter_name(code: str, region: str) -> str | None:
    """num2words' name for a language, if it has the language."""
    from num2words import CONVERTER_CLASSES

    names = (f"{code}_{region.upper()}", _CONVERTER_NAMES.get(code, code))
    return next((name for name in names if name in CONVERTER_CLASSES), None)


class NumberWords:
    """Says numbers in one language."""

    def __init__(self, code: str, converter: str) -> None:
        from num2words import CONVERTER_CLASSES

        self._code, self._converter = code, CONVERTER_CLASSES[converter]

    def say(self, digits: Digits) -> str:
        """Raises ``NoWords`` for a number that cannot be said for certain.

        >>> NumberWords("it", "it").say(Digits("3", "05"))
        'tre virgola zero cinque'
        """
        whole = self._whole(digits.whole)
        if not digits.fraction:
            return whole
        if self._code == "ar":  # the converter rounds to hundredths, and has no word for the decimal sign
            raise NoWords
        if self._code in ("fa", "hu", "ru"):
            return self._with_denominator(digits)
        point = _POINTS.get(self._code) or self._converter.pointword.strip()
        gap = "" if self._code in _WITHOUT_SPACES else " "
        return gap.join([whole, point, *map(self._whole, self._fraction_pieces(digits.fraction))])

    def _whole(self, digits: str) -> str:
        if len(digits) > _FEWER_DIGITS.get(self._code, _MAX_WORDED_DIGITS):
            raise NoWords
        if self._code in _WRONG and _WRONG[self._code](int(digits)):
            raise NoWords
        with _LOCK:
            return str(self._converter.to_cardinal(int(digits)))

    def _fraction_pieces(self, fraction: str) -> list[str]:
        rest = fraction.lstrip("0")
        if self._code in _FRACTION_IS_A_NUMBER and rest:
            return [*fraction.removesuffix(rest), rest]
        return list(fraction)

    def _with_denominator(self, digits: Digits) -> str:
        """Say "three and five hundredths"."""
        places = len(digits.fraction)
        if places > len(_HUNGARIAN_PARTS):
            raise NoWords
        if self._code == "ru":  # this converter takes the digits as text, and inflects the words
            with _LOCK:
                return str(self._converter.to_cardinal(f"{digits.whole}.{digits.fraction}"))
        whole, count = self._whole(digits.whole), self._whole(digits.fraction)
        if self._code == "hu":
            return f"{whole} egész {count} {_HUNGARIAN_PARTS[places - 1]}"
        fraction = "نیم" if digits.fraction == "5" else f"{count} {_PERSIAN_PARTS[places - 1]}"
        return f"{whole} و {fraction}" if int(digits.whole) else fraction


def number_speller(language: str, *, as_tacotron: bool = False) -> Callable[[str], str]:
    """Build a function that spells out the numbers in a text. It raises a ``Fault`` for one that it is not sure of.

    >>> number_speller("de")("1.200 oder 3,5")
    'eintausendzweihundert oder drei Komma fünf'
    """
    code, region = code_and_region(language)
    if code == "en":
        from speechpack.text.english import english_numbers  # its patterns are slow to compile

        return partial(english_numbers, as_tacotron=as_tacotron)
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

    def spell_all(text: str) -> str:
        if joined := next(filter(_is_no_plain_number, _DIGITS_IN_A_WORD.findall(text)), None):
            _refuse(joined, "is a time, an ordinal or part of a word")
        return NUMBER.sub(lambda match: spell(match[0]), text)

    return spell_all


def _is_no_plain_number(word: str) -> bool:
    """Scripts without case, such as Japanese, write a number's counter or ending right after it.

    >>> [word for word in ("14h30", "1er", "10:30", "3人", "12") if _is_no_plain_number(word)]
    ['14h30', '1er', '10:30']
    """
    pairs = [*pairwise(word), *pairwise(reversed(word))]
    return any(own.isdecimal() and (other.islower() or other.isupper()) for own, other in pairs) or ":" in word


def _refuse(written: str, problem: str) -> NoReturn:
    raise Fault("unreadable_number", f"the number {written[:40]!r} {problem}; write it in words")


def check_speller(language: str) -> None:
    """Refuse a language in which no number can be spelled."""
    code, region = code_and_region(language)
    if code != "en" and converter_name(code, region) is None:
        from num2words import CONVERTER_CLASSES

        raise UsageError(f"numbers cannot be spelled in {language!r}; {hint(code, sorted(CONVERTER_CLASSES))}")
