"""Finds letters that are lost: to an editor that saved a text in the wrong encoding, or to a table that lacks them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from speechpack.core.columns import Texts
from speechpack.text.sentences import ends_a_sentence

_INSIDE_A_WORD = re.compile(r"(?<=[^\W\d_])\?+(?=[a-z\xdf-\xff])|(?<![^\s\"'(])\?+(?=[a-z])")
_BEFORE_LOWER_CASE = re.compile(r"\?[.,]|\? [a-z]")
_ALONE, _SPACED_ENDING = re.compile(r"(^| )\? [a-z]"), re.compile(r"\s\?\W*($|[A-Z])|\? [a-z]+-[a-z]")
_QUESTIONS_INSIDE = 0.1  # the most texts in which a sentence goes on after a question mark
_FOLLOWING = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_DECODED_TWICE = re.compile("[\xc2\xc3\xd0\xd1][\x80-\x9f\xa1-\xbf]|\xe2[\x80\u20ac]")
_SEQUENCE = re.compile(f"[\xc2-\xdf]{_FOLLOWING}|[\xe0-\xef]{_FOLLOWING}{{2}}")
_APOSTROPHE = re.compile("\u2019[^\\W_]")  # before an accented letter, it is UTF-8 in Mac Roman
_OTHER_ENCODINGS = ("cp1250", "cp1251", "mac_roman", "cp437", "cp850")
_ONLY_ACCENTS = re.compile("[\xc0-\xd6\xd8-\xf6\xf8-\xff]{6}")  # as Cyrillic or Greek looks when it is read as Western
_INSIDE_LOWER_CASE = re.compile(f"[a-z][\xc3-\xc5]{_FOLLOWING}")


def is_garbled(text: str) -> bool:
    """Whether it looks as if some program read a text in another encoding than its own, and saved it again.

    >>> [is_garbled(text.encode().decode("cp1252")) for text in ("übel", "groß", "żółw", "中文")]
    [True, True, True, True]
    >>> is_garbled("SÃO PAULO, übel"), is_garbled("„Gruß“ und „Fuß“"), is_garbled("«CAFÉ» ou «THÉ»")
    (False, False, False)
    """
    if text.isascii():
        return False
    if _DECODED_TWICE.search(text) or _INSIDE_LOWER_CASE.search(text) or _is_of_another_script(text):
        return True
    rest, sequences = _SEQUENCE.subn("", text)
    return (sequences > 1 and rest.isascii()) or any(_was_read_as(encoding, text) for encoding in _OTHER_ENCODINGS)


def _is_of_another_script(text: str) -> bool:
    """
    >>> _is_of_another_script("Введите код".encode("cp1251").decode("cp1252")), _is_of_another_script("jäääär")
    (True, False)
    """
    return bool(_ONLY_ACCENTS.search(text)) and sum(map(str.isascii, filter(str.isalpha, text))) < len(text) / 4


def _was_read_as(encoding: str, text: str) -> bool:
    """A letter or two may be UTF-8 by chance, unless they give what Western texts have most.

    >>> _was_read_as("mac_roman", "activ√©"), _was_read_as("mac_roman", "l’école"), _was_read_as("cp1251", "Её")
    (True, False, False)
    """  # noqa: RUF002
    try:
        restored = [own for own in text.encode(encoding).decode() if not own.isascii()]
    except UnicodeError:
        return False
    is_foreign = len(restored) > 2 and (encoding != "mac_roman" or not _APOSTROPHE.search(text))
    return is_foreign or all("\xc0" <= own <= "\xff" or "\u2010" <= own <= "\u2026" for own in restored)


def has_lost_letters(text: str) -> bool:
    """
    >>> [has_lost_letters(text) for text in ("?? ???", "Gr??e", "gr?n", "Really?? Why ?", "What?Why")]
    [True, True, True, False, False]
    """
    if "?" not in text or "\ufffd" in text:
        return "\ufffd" in text
    words = [word for word in text.split() if "?" in word or any(map(str.isalpha, word))]
    lost = [word for word in words if "?" in word and not any(map(str.isalpha, word))]
    return 2 * len(lost) > len(words) or bool(_INSIDE_A_WORD.search(text))


def with_lost_endings(texts: Sequence[str] | Texts) -> set[str]:
    """Italian has its accents at the ends of words, where a "?" may be right. Many of them, and no accent, are not.

    >>> sorted(with_lost_endings(["La sala ? piena.", "Non pu? entrare.", "Chi parla?"]))
    ['La sala ? piena.', 'Non pu? entrare.']
    """
    if not (asking := [text for text in texts if "?" in text]):
        return set()
    inside = [text for text in asking if _BEFORE_LOWER_CASE.search(text)]
    least, is_ascii = max(1, _QUESTIONS_INSIDE * len(texts)), all(map(str.isascii, texts))
    if is_ascii and sum(map(has_lost_letters, asking)) > max(least, len(asking) / 2):
        return set(asking)
    if is_ascii and sum(text[0].isupper() for text in inside) > least:
        return set(inside)
    # A "?" between spaces is a word that was lost, unless the texts put a space before each, as French does.
    alone = [text for text in inside if _ALONE.search(text) and ends_a_sentence(text)]
    is_spaced = any(_SPACED_ENDING.search(text) for text in asking) or any(" !" in text for text in texts)
    return set(inside) if alone and len(inside) > 1 and not is_spaced else set()


STRESS_MARK = re.compile("\\+(?=[аеёиоуыэюяіїє])(?<!\\d\\+)|(?<=[аеёиоуыэюяіїє])\\+(?![\\d+])", re.IGNORECASE)
"""Corpora in Cyrillic put a plus sign at the vowel that is stressed."""
_NOT_READ = re.compile(r"\[[^\w\s]\]|\*(?=\w)|(?<=[\w.,!?])\*")  # a note as in "star [*]", and emphasis


def spoken_among(symbols: Iterable[str], text: str) -> list[str]:
    """The symbols of a text that a reader says, unlike its punctuation and accents.

    >>> spoken_among("+é7[]*-", "a + é - 7, star [*], *so*")
    ['+', 'é', '7']
    """
    read = _NOT_READ.sub("", STRESS_MARK.sub("", text))
    return [own for own in dict.fromkeys(symbols) if any(map(_is_spoken, own)) and (len(own) > 1 or own in read)]


def _is_spoken(character: str) -> bool:
    category = unicodedata.category(character)
    if category[0] == "M":  # the vowels of Indic scripts are marks, and so are accents
        return character >= "\u0900"
    is_sign = character in "%&@#*°§" or (category in ("Sm", "Sc") and character not in "<>|~")
    return is_sign or (category[0] in "LN" and category != "Lm")
