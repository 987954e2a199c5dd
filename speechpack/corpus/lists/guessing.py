"""Which column of a list holds what, by the look of its values."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import TypeAlias

from speechpack.corpus.languages import are_languages
from speechpack.corpus.lists.clock import parse_time
from speechpack.storage.tree import AUDIO_SUFFIXES
from speechpack.text.numbers import english_numbers

Table: TypeAlias = Mapping[str, Sequence[str]]
"""The values of a list's first rows, by column."""

_FILE = re.compile(rf"(\S+|.*[/\\].*)\.(txt|lab|trn|json|textgrid|np[yz]|pt|{'|'.join(AUDIO_SUFFIXES)})", re.IGNORECASE)
_TEXT_FILE = re.compile(r"(\S+|.*[/\\].*)\.(txt|lab|trn)", re.IGNORECASE)
_PRONUNCIATION = re.compile(r"[ˈˌːəɪʊɛɹʃ]|\b[A-Za-z]{1,7}[0-5]\b.*\b[A-Za-z]{1,7}[0-5]\b")
_KANA = re.compile(r"[\u3040-\u30ff\W]+")


def most(values: Iterable[str], test: Callable[[str], object]) -> bool:
    """Whether more than half of the values that are not empty pass a test."""
    results = [bool(test(value)) for value in values if value]
    return 2 * sum(results) > len(results)


def is_file_name(value: str) -> bool:
    return len(value) < 1000 and "." in value[-9:] and bool(_FILE.fullmatch(value))


def names_text_files(values: Iterable[str]) -> bool:
    return most(values, lambda value: len(value) < 1000 and _TEXT_FILE.fullmatch(value))


def is_prose(value: str) -> bool:
    """Whether a value has several words, in a script with or without spaces."""
    if " " in value.strip() and any(map(str.isalpha, value)) and not is_file_name(value):
        return True
    return not value.isascii() and any(map(_is_unspaced, value[:20]))


def _is_unspaced(character: str) -> bool:
    return unicodedata.east_asian_width(character) == "W" or "\u0e00" <= character <= "\u0eff"


def _is_name_like(values: Sequence[str]) -> bool:
    """Whether a column looks like speakers: short values without a sentence's ending, or few distinct ones."""
    if not all(len(value) <= 128 and len(value.split()) <= 4 for value in values) or not any(values):
        return False
    if any(re.search(r"[!?。]$|[a-z]{2}\.$|^\d+[.,]\d+$", value) for value in values):
        return False
    return not any(map(is_prose, values)) or all(map(str.istitle, values)) or 2 * len(set(values)) <= len(values)


def _are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the second column is a normalised form of the first."""

    def alike(raw: str, text: str) -> bool:
        if text in ("", raw) or SequenceMatcher(None, raw, text).ratio() > 0.6 or english_numbers(raw) == text:
            return True
        words = re.findall(r"[^\W\d]+", raw)
        return bool(words) and any(map(str.isdigit, raw)) and all(word in text for word in words) and " " in raw

    pairs = [(a[:200].casefold(), b[:200].casefold()) for a, b in zip(first[:50], second, strict=False)]
    return 2 * sum(alike(*pair) for pair in pairs) >= len(pairs)


def say_the_same(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the second column is the first one normalised, romanised or as it is pronounced, and no translation."""
    if _are_alike(first, second) or most(second, lambda text: _PRONUNCIATION.search(text[:200])):
        return True
    if most(second, _KANA.fullmatch) and not most(first, str.isascii):
        return True
    from anyascii import anyascii

    return _are_alike(*([re.sub(r"\W", "", anyascii(text[:200])) for text in texts[:50]] for texts in (first, second)))


def _counts_text(numbers: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether a column holds the length of each text."""
    if not all(number.isdecimal() and len(number) < 9 for number in numbers) or len(set(numbers)) < 2:
        return False
    lengths = ((len(t), len(t.encode(errors="replace")), len(t.split()), len(t.replace(" ", ""))) for t in texts)
    return 4 * sum(int(number) in own for number, own in zip(numbers, lengths, strict=True)) >= 3 * len(numbers)


def guess_times(table: Table, free: Sequence[str], audio: str) -> dict[str, str]:
    """Two neighbouring columns of rising numbers. Whole numbers count only where rows share a recording."""
    shares_files = len(set(table[audio])) < len(table[audio])
    for first, second in pairwise(free):
        try:
            pairs = [(parse_time(a), parse_time(b)) for a, b in zip(table[first], table[second], strict=True)]
        except ValueError:
            continue
        are_whole = all(value.isdecimal() for name in (first, second) for value in table[name])
        are_rising = 2 * sum(a is not None and b is not None and a < b for a, b in pairs) > len(pairs)
        if are_rising and (len({a for a, _ in pairs}) > 1 if shares_files else not are_whole):
            return {"start": first, "end": second}
    return {}


def guess_text(table: Table, free: Sequence[str], audio: str, *, is_piped: bool) -> dict[str, str] | None:
    """The roles of text and speaker among the ``free`` columns. None means that their values do not decide it."""
    rest = [name for name in free if any(table[name])]
    if not rest:
        return {"text": free[0]} if free else {}
    if len(rest) == 2 and _are_alike(table[rest[0]], table[rest[1]]) and not most(table[rest[1]], is_file_name):
        return {"raw": rest[0], "text": rest[1]}
    files = [name for name in rest if most(table[name], is_file_name)]
    languages = [name for name in rest if are_languages(table[name])] if len(rest) > 1 else []
    plain = [name for name in rest if name not in files + languages]
    names = [name for name in plain if _is_name_like(table[name])]
    texts = [name for name in plain if name not in names and not all(re.fullmatch(r"[\d.,]*", v) for v in table[name])]
    texts = texts or [name for name in files if names_text_files(table[name])] or _most_varied(table, plain or rest)
    if len(texts) not in (1, 2):
        return None
    if len(texts) == 2 and not (say_the_same if is_piped else _are_alike)(table[texts[0]], table[texts[1]]):
        return None
    roles = {"text": texts[-1]}
    if len(texts) == 2:
        roles["raw"] = texts[0]
    after_audio = list(table)[list(table).index(audio) :]
    for name in names:
        if name in after_audio and name not in texts and not _counts_text(table[name], table[texts[-1]]):
            roles.setdefault("speaker", name)
    if languages and languages[0] not in texts:
        roles["language"] = languages[0]
    return roles


def _most_varied(table: Table, names: list[str]) -> list[str]:
    """Among columns of single words, the text is the one that varies far more than the others, if one does."""
    words = [name for name in names if not all(re.fullmatch(r"[\d.,]*", value) for value in table[name])] or names
    variety = {name: len(set(table[name])) for name in words}
    best = max(words, key=variety.__getitem__)
    return [] if any(2 * variety[name] > variety[best] for name in words if name != best) else [best]
