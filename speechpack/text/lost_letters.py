"""Finds letters that became ``?``, as they do when a spreadsheet saves text in an encoding that lacks them."""

import re

_INSIDE_A_WORD = re.compile(r"(?<=[a-zA-Z])\?+(?=[a-z])|(?<![^\s\"'(])\?+(?=[a-z])")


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
