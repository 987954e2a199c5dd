"""A transcript as words, and each word as the units that the aligner learns: letters, phones, or a lexicon's."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from speechpack.core.errors import CorpusError, Fault
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.textfiles import filled_lines
from speechpack.text import phonemes

Units: TypeAlias = tuple[str, ...]

_IDEOGRAPH = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED = f"\u3040-\u30ff{_IDEOGRAPH}"
_REMARK = r"\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}|\([^()]*\)"
_TOKEN = re.compile(
    rf"(?P<remark>{_REMARK})|[{_UNSPACED}][\u3099\u309a]?|(?:(?!--)[^\s\u2014\u2026\[<{{({_UNSPACED}])+"
)
_SPOKEN_SIGNS = "#%&*@/§"
_ABBREVIATION = re.compile(r"[^\W\d_]\.[^\W\d_]|^(?i:mrs?|ms|dr|st|vs|etc|viz|mme|mlle|sr|sra|jr)$")
_TIES = "\u035c\u0361"
_MOST_CAPITALS = 5
NAME_PARTS = "^", "$"
"""The units before and after a letter that is called by its name, as in ``ef`` and ``bee``."""
# In most languages of the Latin and Cyrillic alphabets. Any other letter may lie anywhere in its name.
_BEGIN_THEIR_NAMES, _END_THEIR_NAMES = set("abcdegijkopqtuvzабвгдеёжзикоптухцчшщыэюя"), set("flmnrsxлмнрсф")
_STRESS = "ˈˌ"


class Word(NamedTuple):
    text: str
    """As it is written, without the punctuation around it."""
    units: Units
    """Those of its usual reading. There are none if that is not known."""
    is_sure: bool
    """Whether it is said as its units say. Numbers, signs and abbreviations may be read in many ways."""
    is_remark: bool = False
    """Whether it may well not be said at all, as a sign or words in brackets."""


def letters_of(word: str) -> Units:
    """Each letter with its accents. The vowel signs of Indic scripts, and Hangul's jamo, are letters of their own.

    >>> letters_of("L'été"), letters_of("t\\u0361ʃʰa"), len(letters_of("한"))
    (('l', 'é', 't', 'é'), ('t͡ʃʰ', 'a'), 3)
    """
    letters: list[str] = []
    for sign in unicodedata.normalize("NFD", unicodedata.normalize("NFC", word).lower()):
        category = unicodedata.category(sign)
        is_accent = (category[0] == "M" and unicodedata.combining(sign)) or (category == "Lm" and sign not in _STRESS)
        if letters and (is_accent or letters[-1][-1] in _TIES):
            letters[-1] += sign
        elif category[0] in "LM" and not is_accent and sign not in _STRESS:
            letters.append(sign)
    return tuple(unicodedata.normalize("NFC", letter) for letter in letters)


def base_of(unit: str) -> str:
    """What a rare unit shares its states with.

    >>> base_of("é"), base_of("tʃʰ"), base_of("AH0"), base_of("ⁿd")
    ('e', 't', 'AH', 'd')
    """
    letters = [sign for sign in unicodedata.normalize("NFD", unit) if unicodedata.category(sign) in ("Ll", "Lu", "Lo")]
    return "".join(letters) if unit.isascii() and letters else "".join(letters[:1]) or unit


def has_ideographs(word: str) -> bool:
    return bool(re.search(f"[{_IDEOGRAPH}]", word))


def by_letters(word: str) -> Units:
    return () if has_ideographs(word) or any(map(str.isnumeric, word)) else letters_of(word)


def by_espeak(language: str) -> Callable[[str], Units]:
    voice = phonemes.voice_for(language)

    @lru_cache(maxsize=1 << 16)
    def spell(word: str) -> Units:
        try:
            symbols = phonemes.split_phones(phonemes.marked_phones(word, voice))
        except Fault:
            return ()
        return tuple(symbol for symbol in symbols if symbol not in f"{_STRESS} {phonemes.MARKS}" and symbol != "-")

    return spell


def read_lexicon(path: PathLike) -> dict[str, Units]:
    """Lines of a word and its phones, as CMUdict, Kaldi and MFA have them. A word's first line counts."""
    lexicon: dict[str, Units] = {}
    for number, line in filled_lines(local_path(path)):
        if line.startswith((";;", "# ")):
            continue
        word, *phones = line.partition(" #")[0].split()
        while phones and re.fullmatch(r"\d+\.\d+", phones[0]):  # MFA's probabilities
            del phones[0]
        if not phones:
            raise CorpusError(f"{path}:{number}: {word[:50]!r} has no phones; write a word and its phones, with spaces")
        lexicon.setdefault(_key(re.sub(r"(?<=.)\(\d+\)$", "", word)), tuple(phones))
    return lexicon


def _key(word: str) -> str:
    return unicodedata.normalize("NFC", word).replace("\u2019", "'").lower()


class Pronouncer:
    """Gives the words of a text. The lexicon comes first, and ``spell`` serves for the words that it lacks."""

    def __init__(self, spell: Callable[[str], Units] | None, lexicon: Mapping[str, Units]) -> None:
        self._spell, self._lexicon = spell, lexicon
        self._word = cache(self._read_word)

    def words(self, text: str) -> list[Word]:
        words, has_lower_case = [], text != text.upper()
        for token in _TOKEN.finditer(text):
            if token["remark"] and _key(token[0]) not in self._lexicon:
                inside = [word.units for word in self.words(token[0][1:-1])] if token[0][0] == "(" else [()]
                words.append(Word(token[0], sum(inside, ()) if all(inside) else (), False, True))
            elif word := self._word(token[0], has_lower_case):
                words.append(word)
        if self._spell is by_letters:
            return _with_names_of_letters(words)
        return [self._in_its_phrase(words, n) if len(word.text) == 1 else word for n, word in enumerate(words)]

    def _in_its_phrase(self, words: list[Word], number: int) -> Word:
        """Alone, espeak-ng calls a letter by its name. Before another word, it may be a word, as in ``il y a``."""
        word, following = words[number], words[number + 1 : number + 3]
        is_among_words = any(len(own.text) > 1 for own in following) and (
            number == 0 or len(words[number - 1].text) > 1
        )
        if not self._spell or not word.is_sure or not is_among_words or _key(word.text) in self._lexicon:
            return word
        if len(following[0].text) == 1 and not following[0].text.islower():  # initials
            return word
        both, rest = self._spell(f"{word.text} {following[0].text}"), self._spell(following[0].text)
        units = both[: max(len(both) - len(rest), 0)]
        return word._replace(units=units) if 0 < len(units) <= len(word.units) else word

    def _read_word(self, token: str, has_lower_case: bool) -> Word | None:
        places = [place for place, sign in enumerate(token) if _is_spoken(sign)]
        if not places:
            return None
        written = token[places[0] : places[-1] + 1]
        for form in (token, token[: places[-1] + 1], token[places[0] :], written):
            if units := self._lexicon.get(_key(form)):
                return Word(written, units, True)
        parts = [self._lexicon.get(_key(part), ()) for part in written.split("-")]
        if all(parts):
            return Word(written, sum(parts, ()), True)
        units = self._spell(written) if self._spell else ()
        is_acronym = has_lower_case and 1 < sum(map(str.isupper, written)) == len(written) <= _MOST_CAPITALS
        has_signs = any(unicodedata.category(sign)[0] in "NS" or sign in _SPOKEN_SIGNS for sign in written)
        is_sure = bool(units) and not (has_signs or is_acronym or _ABBREVIATION.search(written))
        return Word(written, units, is_sure, is_remark=not any(map(str.isalnum, written)))


def _with_names_of_letters(words: list[Word]) -> list[Word]:
    """A letter that stands alone, or beside another such, is spelled out. One among words is a word, as ``a`` is."""
    is_lone = [len(word.units) == 1 and word.is_sure and word.text.lower() != word.text.upper() for word in words]
    has_company = [len(words) == 1 or sum(is_lone[max(n - 1, 0) : n + 2]) > 1 for n in range(len(words))]
    return [
        word._replace(units=_name_of(word.units[0])) if lone and company else word
        for word, lone, company in zip(words, is_lone, has_company, strict=True)
    ]


def _name_of(letter: str) -> Units:
    """
    >>> _name_of("b"), _name_of("f"), _name_of("w")
    (('b', '$'), ('^', 'f'), ('^', 'w', '$'))
    """
    before, after = NAME_PARTS
    return (*[before] * (letter not in _BEGIN_THEIR_NAMES), letter, *[after] * (letter not in _END_THEIR_NAMES))


def _is_spoken(sign: str) -> bool:
    return unicodedata.category(sign)[0] in "LMNS" or sign in _SPOKEN_SIGNS
