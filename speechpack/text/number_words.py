"""The words for a number in a language other than English, from num2words wherever it is right.

num2words reads a fraction through a float, which loses digits, so it is given only whole numbers. The tables describe
version 0.5.14.
"""

import threading
from collections.abc import Callable

from speechpack.text.number_formats import Digits

_LOCK = threading.Lock()  # a converter is shared, and some keep the number that they are working on in an attribute
_CONVERTER_NAMES = {"kk": "kz", "nb": "no"}

_MAX_DIGITS = 21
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
        if len(digits) > _FEWER_DIGITS.get(self._code, _MAX_DIGITS):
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
