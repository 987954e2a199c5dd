"""When two texts say the same, and when one is a whole sentence."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

_SENTENCE_ENDS = tuple(".!?\u2026\u3002\uff01\uff1f\u0964\u061f")


class _Unpunctuated(dict[int, int | None]):
    """A table for ``str.translate`` that keeps letters, marks and digits."""

    def __missing__(self, code: int) -> int | None:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else None
        return self[code]


_UNPUNCTUATED = _Unpunctuated()


def sentence_key(text: str) -> str:
    """
    >>> sentence_key("Don't go, Ann!") == sentence_key("dont  go ann")
    True
    """
    return unicodedata.normalize("NFKC", text).casefold().translate(_UNPUNCTUATED) or text.strip()


def ends_a_sentence(text: str) -> bool:
    return text.rstrip(" \"'\u201d\u2019\u00bb)").endswith(_SENTENCE_ENDS)


def are_sentences(texts: Sequence[str]) -> bool:
    """Whether so many end like one that a text which does not stands out."""
    return sum(map(ends_a_sentence, texts)) > 0.7 * len(texts)


def most(values: Iterable[str], test: Callable[[str], object]) -> bool:
    """Whether more than half of the values that are not empty pass a test."""
    results = [bool(test(value)) for value in values if value]
    return 2 * sum(results) > len(results)
