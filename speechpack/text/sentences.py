"""When two texts say the same."""

import unicodedata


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
