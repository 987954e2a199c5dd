"""Expands English abbreviations. One that has two readings needs words around it that show which."""

import re
from typing import NamedTuple

from speechpack.core.errors import Fault
from speechpack.text.english_words import BEFORE_A_TITLE, FUNCTION_WORDS, MONTHS


class _Meanings(NamedTuple):
    before_a_name: str | None
    after_a_name: str | None = None


_ALWAYS = {
    "capt": "captain",
    "drs": "doctors",
    "esq": "esquire",
    "jr": "junior",
    "ltd": "limited",
    "maj": "major",
    "mr": "mister",
    "mrs": "missus",
    "sgt": "sergeant",
}
# Each of these is also a word, a unit, a book of the Bible or short for something else.
_BY_CONTEXT = {
    "co": _Meanings(None, "company"),
    "col": _Meanings("colonel"),
    "dr": _Meanings("doctor", "drive"),
    "ft": _Meanings("fort"),
    "gen": _Meanings("general"),
    "hon": _Meanings("honorable"),
    "lt": _Meanings("lieutenant"),
    "rev": _Meanings("reverend"),
    "st": _Meanings("saint", "street"),
}
_ABBREVIATION = re.compile(rf"(?<![\w'’.-])((?a:{'|'.join(_ALWAYS | _BY_CONTEXT)}))\.", re.IGNORECASE)
_BEFORE, _AFTER = re.compile(r"([\w'’&]+)\.?\s+$"), re.compile(r"\s*([^\W\d_]+)")
_ORDINAL = re.compile(
    r"(?i)(?:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|twelf|teen|tie)th|\d(?:st|nd|rd|th))$"
)
_MONTHS = {own[:3]: own for own in MONTHS.split("|")[:12] if len(own) > 4}
_MONTH = re.compile(  # before a day or a year, or after a day
    rf"\b({'|'.join(_MONTHS)})t?\.(?= (?:\d|first|second|third|twent|thirt|two thousand|\w+(?:th|teen)\b))"
    rf"|(?<=(?:st|nd|rd|th) of )({'|'.join(_MONTHS)})t?\b(?:\.(?=,| [a-z]))?"
)
_RANKS = frozenset({"lt", "maj", "brig", "rt", "right", "very", "rev", "hon", "prof", "mr", "mrs", "old", "good"})
_CONTEXT = 40  # characters on each side


def expand_abbreviations(text: str) -> str:
    """Raises a ``Fault`` where the reading is not sure.

    >>> expand_abbreviations("Dr. Ames of St. Paul's lived on Baker St. then.")
    "doctor Ames of saint Paul's lived on Baker street then."
    """
    has_case = text not in (text.lower(), text.upper())

    def expand(match: re.Match[str]) -> str:
        word = _ALWAYS.get(match[1].lower()) or _by_context(match, has_case)
        return word + " " * text[match.end() : match.end() + 1].isalnum()

    return _ABBREVIATION.sub(expand, _MONTH.sub(lambda match: _MONTHS[match[1] or match[2]], text))


def _by_context(match: re.Match[str], has_case: bool) -> str:
    meanings, text = _BY_CONTEXT[match[1].lower()], match.string
    before, after = (
        _BEFORE.search(text[max(match.start() - _CONTEXT, 0) : match.start()]),
        _AFTER.match(text, match.end()),
    )
    previous, following = before[1] if before else "", after[1] if after else ""
    if before and before[0].rstrip().endswith(".") and previous.lower() not in _RANKS:  # a sentence has ended
        previous = ""

    def may_be_a_name(word: str, others: frozenset[str]) -> bool:
        return bool(word) and word.lower() not in others and (word[0].isupper() or not has_case)

    is_after_a_name = may_be_a_name(previous, BEFORE_A_TITLE | _RANKS) or bool(_ORDINAL.search(previous))
    is_after_a_name |= meanings.after_a_name == "company" and previous.lower() in ("&", "and")
    is_before_a_name = may_be_a_name(following, FUNCTION_WORDS) or (len(following) == 1 and following not in "aAI")
    is_a_word = has_case and match[1].islower() and not meanings.after_a_name  # as in "the col. Snow fell."
    is_a_word |= match[1].lower() == "gen" and following in ("X", "Y", "Z", "Alpha")
    if (
        is_before_a_name
        and not is_a_word
        and meanings.before_a_name
        and not (is_after_a_name and meanings.after_a_name)
    ):
        return meanings.before_a_name
    if is_after_a_name and meanings.after_a_name and (not is_before_a_name or following.lower() in ("ltd", "inc")):
        is_last = not text[match.end() :].strip() or (has_case and following[:1].isupper() and not is_before_a_name)
        return meanings.after_a_name + "." * is_last
    place = " ".join(filter(None, [previous, match[0], following]))
    raise Fault("unreadable_abbreviation", f"{match[0]!r} in {place!r} has several readings; write it out")
