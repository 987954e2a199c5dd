"""Reads the digits of a number by the separators of a locale."""

import re
import unicodedata
from typing import NamedTuple

SPACES = " \u00a0\u2009\u202f"
NUMBER = re.compile(rf"(?:(?<!\S)[.,])?\d+(?:[.,'’，．٫٬،]\d+|[{SPACES}]\d{{3}}(?!\d))*")
"""Digits, with all that could be a separator between them."""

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
