"""Whether two texts are forms of one utterance."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from speechpack.core.errors import attempt
from speechpack.text.sentences import most, sentence_key

_PRONUNCIATION = re.compile(r"[ˈˌːəɪʊɛɹʃ]|\b[A-Za-z]{1,7}[0-5]\b.*\b[A-Za-z]{1,7}[0-5]\b")
_KANA = re.compile(r"[\u3040-\u30ff\W]+")
_LEAST_LETTERS, _COMPARED_LETTERS = 12, 300
_LEAST_SHARED_RUNS = 0.3
REMARK = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}")


def are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the second column is a normalised form of the first."""

    def alike(raw: str, text: str) -> bool:
        if text in ("", raw) or SequenceMatcher(None, raw, text).ratio() > 0.6:
            return True
        from speechpack.text.english import english_numbers  # its patterns are slow to compile

        if attempt(english_numbers, raw) == text:
            return True
        words = re.findall(r"[^\W\d]+", raw)
        return bool(words) and any(map(str.isdigit, raw)) and all(word in text for word in words) and " " in raw

    pairs = [(a[:200].casefold(), b[:200].casefold()) for a, b in zip(first[:50], second, strict=False)]
    return 2 * sum(alike(*pair) for pair in pairs) >= len(pairs)


def say_the_same(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the second column is the first one normalised, romanised or as it is pronounced, and no translation."""
    if are_alike(first, second) or most(second, lambda text: _PRONUNCIATION.search(text[:200])):
        return True
    if most(second, _KANA.fullmatch) and not most(first, str.isascii):
        return True
    from anyascii import anyascii

    return are_alike(*([re.sub(r"\W", "", anyascii(text[:200])) for text in texts[:50]] for texts in (first, second)))


def are_unlike(first: str, second: str) -> bool:
    """Whether texts of one script share few runs of letters. Numbers may be spelled out, so they tell nothing.

    >>> [are_unlike("Dr. Ames came in late.", text) for text in ("Doctor Ames came in late", "The sun had set then")]
    [False, True]
    """
    keys = [sentence_key(REMARK.sub("", text)[:_COMPARED_LETTERS]) for text in (first, second)]
    if keys[0] == keys[1] or not all(map(str.isalpha, keys)) or len({ord(max(key)) >> 8 for key in keys}) > 1:
        return False
    if len(keys[1]) >= _LEAST_LETTERS + 2 * len(keys[0]):  # most of the words are gone
        return True
    ours, theirs = ({key[n : n + 3] for n in range(len(key) - 2)} for key in keys)
    is_long = min(map(len, keys)) >= _LEAST_LETTERS
    return is_long and len(ours & theirs) < _LEAST_SHARED_RUNS * min(len(ours), len(theirs))
