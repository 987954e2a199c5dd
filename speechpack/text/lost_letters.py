"""Finds letters that were spoiled when a spreadsheet or an editor saved a text in the wrong encoding."""

import re

_INSIDE_A_WORD = re.compile(r"(?<=[a-zA-Z])\?+(?=[a-z])|(?<![^\s\"'(])\?+(?=[a-z])")
_DECODED_TWICE = re.compile("[\xc2\xc3\xd0\xd1][\x80-\x9f\xa1-\xbf]|\xe2[\x80\u20ac]")


def is_garbled(text: str) -> bool:
    """Whether a text looks like UTF-8 that some program read in another encoding, and saved again.

    >>> is_garbled("übel".encode().decode("cp1252")), is_garbled("SÃO PAULO, übel")
    (True, False)
    """
    return bool(_DECODED_TWICE.search(text))


def count_lost_letters(text: str) -> int:
    """About how many letters are lost. One may as well be a typing error.

    >>> [count_lost_letters(text) for text in ("?? ???", "Gr??e", "Really?? Why ?", "what?why")]
    [5, 2, 0, 1]
    """
    if "\ufffd" in text:
        return 2 * text.count("\ufffd")
    if "?" not in text:
        return 0
    words = [word for word in text.split() if "?" in word or any(map(str.isalpha, word))]
    lost = [word for word in words if "?" in word and not any(map(str.isalpha, word))]
    if 2 * len(lost) > len(words):
        return text.count("?")
    return sum(map(len, _INSIDE_A_WORD.findall(text)))
