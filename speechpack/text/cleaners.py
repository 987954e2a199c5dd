"""The steps that a recipe can list for its text."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from speechpack.core.errors import UsageError, choose
from speechpack.text.abbreviations import expand_abbreviations
from speechpack.text.numbers import number_speller
from speechpack.text.phonemes import ipa
from speechpack.text.settings import Step

Cleaner: TypeAlias = Callable[[str], str]

# Latin letters and signs that the Tacotron cleaners spell differently from anyascii.
_TACOTRON_SPELLINGS = str.maketrans(
    {"¢": "C/", "¤": "$?", "¥": "Y=", "§": "SS", "©": "(c)", "®": "(r)", "·": "*", "×": "x"}
    | {"Æ": "AE", "Œ": "OE", "Ŋ": "NG", "ĸ": "k", "¼": " 1/4", "½": " 1/2", "¾": " 3/4", "\u200b": " "}
    | {"—": "--", "―": "--", "⁃": "--", "‚": ",", "„": ",,", "‧": ".", "№": "No. ", "™": "(tm)"}
    | {sign: unicodedata.normalize("NFKD", sign).replace("⁄", "/").join("  ") for sign in "⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
)


def _transliterate(text: str) -> str:
    from anyascii import anyascii

    return anyascii(text)


STEPS: dict[str, Cleaner] = {
    "nfc": partial(unicodedata.normalize, "NFC"),
    "nfd": partial(unicodedata.normalize, "NFD"),
    "nfkc": partial(unicodedata.normalize, "NFKC"),
    "nfkd": partial(unicodedata.normalize, "NFKD"),
    "lowercase": str.lower,
    "uppercase": str.upper,
    "transliterate": _transliterate,
    "transliterate_tacotron": lambda text: _transliterate(text.translate(_TACOTRON_SPELLINGS)),
    "abbreviations": expand_abbreviations,
    "remove_punctuation": lambda text: "".join(
        character for character in text if character in "'’" or unicodedata.category(character)[0] != "P"
    ),
    "collapse_whitespace": partial(re.compile(r"\s+").sub, " "),
    "strip": str.strip,
}
LANGUAGE_STEPS: dict[str, Callable[[str], Cleaner]] = {
    "numbers": number_speller,
    "numbers_tacotron": partial(number_speller, as_tacotron=True),
    "ipa": lambda language: partial(ipa, language=language),
}


def _replacer(pairs: Mapping[str, str], *, whole_words: bool = False) -> Cleaner:
    """Replace in one pass, longest first, so that no replacement is replaced again."""
    if not pairs or "" in pairs:
        raise UsageError("replacements need some text to look for, like {replace: {'&': and}}")
    choices = "|".join(map(re.escape, sorted(pairs, key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\w)(?:{choices})(?!\w)" if whole_words else choices)
    return partial(pattern.sub, lambda match: pairs[match[0]])


def _substituter(pairs: Mapping[str, str]) -> Cleaner:
    steps: list[Cleaner] = []
    for pattern, replacement in pairs.items():
        try:
            steps.append(partial(re.compile(pattern).sub, replacement))
            steps[-1]("")
        except (re.error, IndexError) as error:
            raise UsageError(f"regex {pattern!r} to {replacement!r}: {error}") from error
    return chained(steps)


PAIR_STEPS: dict[str, Callable[[Mapping[str, str]], Cleaner]] = {
    "replace": _replacer,
    "replace_words": partial(_replacer, whole_words=True),
    "regex": _substituter,
}


def chained(steps: list[Cleaner]) -> Cleaner:
    def clean(text: str) -> str:
        for step in steps:
            text = step(text)
        return text

    return clean


def build_step(step: Step, language: str) -> Cleaner:
    """Build the function for one text step of a recipe.

    >>> build_step({"replace": {"&": "and"}}, "en")("you & me")
    'you and me'
    """
    if isinstance(step, dict):
        return chained([choose("step", name, PAIR_STEPS)(pairs) for name, pairs in step.items()])
    choose("step", step, STEPS | LANGUAGE_STEPS)
    return STEPS[step] if step in STEPS else LANGUAGE_STEPS[step](language)
