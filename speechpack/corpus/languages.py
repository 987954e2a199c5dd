"""Recognises the codes and names of languages, which are often where a speaker could be."""

import re
from collections.abc import Iterable

_LANGUAGES = frozenset(
    """af am ar az be bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu ha he hi hr hu hy id ig is it ja jp jv
    ka kk km kn ko kr ky lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru rw si sk sl so sq sr sv sw ta te
    tg th tl tr uk ur uz vi xh yo zh zu ara ces cmn deu ell eng fas fin fra ger heb hin hun ind ita jpn kor nld nor pol
    por rus spa swa swe tha tur ukr urd vie yue zho arabic cantonese chinese dutch english french german hindi italian
    japanese korean mandarin polish portuguese russian spanish turkish vietnamese""".split()  # noqa: SIM905
)
_WITH_REGION = re.compile(r"([A-Za-z]+)(?:[-_](?:[A-Za-z]{2}|419|Han[st]))?")


def are_languages(values: Iterable[str]) -> bool:
    """
    >>> are_languages(["EN", "zh-CN", "eng"]), are_languages(["en", "ann"])
    (True, False)
    """
    matches = [_WITH_REGION.fullmatch(value) for value in set(values) if value]
    return bool(matches) and all(match and match[1].lower() in _LANGUAGES for match in matches)
