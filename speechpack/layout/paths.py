"""The files that fit a layout's patterns. Only the corpus's own listing is searched, so no pattern can leave it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from speechpack.layout.patterns import Pattern
from speechpack.storage.archives import ARCHIVE_NAME
from speechpack.storage.paths import nfc

_ARCHIVE_SUFFIX = re.compile(ARCHIVE_NAME.pattern.replace(r"\Z", "(?=/)"), re.IGNORECASE)
_ARCHIVE_FOLDER = re.compile(rf"(?<![^/])[^/]*?{_ARCHIVE_SUFFIX.pattern}/", re.IGNORECASE)
_FIELD_OR_STAR = re.compile(r"\{[^{}]*\}|[*/\\]|^\.|\.\w+$")


class Found(NamedTuple):
    path: str
    fields: dict[str, str]
    rank: int
    """The number of the first pattern that fits."""
    top: str
    """The folder at which the pattern begins, without any archives."""


def unpacked(path: str) -> str:
    """
    >>> unpacked("/data/wav/S2.tar.gz/train/a7.wav")
    '/data/wav/train/a7.wav'
    """
    return _ARCHIVE_FOLDER.sub("", path)


def fitting(patterns: list[Pattern], paths: Iterable[str], top: str | None, *, in_archives: bool) -> Iterator[Found]:
    """Of absolute paths, those that fit from ``top`` on, or without it at their end.

    An archive counts as unpacked where it lies, or into a folder of its name. A gzipped file has its plain name too.
    """
    hints = [(_fixed_text(pattern), _suffixes(pattern)) for pattern in patterns]  # they spare most paths the match
    for path in paths:
        for rank, (text, suffixes) in enumerate(hints):
            is_possible = text in path and path.lower().endswith(suffixes)
            if is_possible and (found := _fit(patterns[rank], path, top, in_archives)):
                yield Found(path, found[0], rank, found[1])
                break


def _fixed_text(pattern: Pattern) -> str:
    return max(filter(str.isascii, _FIELD_OR_STAR.split(pattern.text)), key=len, default="").strip("{}")


def _suffixes(pattern: Pattern) -> tuple[str, ...]:
    suffix = found[0].lower() if (found := re.search(r"\.[A-Za-z0-9]+$", pattern.text)) else ""
    return suffix, f"{suffix}.gz"


def _fit(pattern: Pattern, path: str, top: str | None, in_archives: bool) -> tuple[dict[str, str], str] | None:
    whole = nfc(path if top is None else path.removeprefix(top))
    names = [unpacked(whole), _ARCHIVE_SUFFIX.sub("", whole), whole] if in_archives else [whole]
    names += [name.removesuffix(".gz") for name in names] if whole.endswith(".gz") else []
    for name in names:
        ending = pattern.ending_of(name) if top is None else name
        if (fields := pattern.match(ending)) is not None:
            return fields, unpacked(name.removesuffix(ending))
    return None
