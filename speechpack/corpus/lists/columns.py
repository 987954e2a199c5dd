"""Which column of a list holds what: by the user's choice, by its name, or by the look of its values."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from speechpack.audio.names import AUDIO_SUFFIXES, is_file_name
from speechpack.core.errors import UsageError, hint
from speechpack.core.split_names import EMOTIONS
from speechpack.corpus.files import ListOptions
from speechpack.formats.timed.times import parse_time
from speechpack.text.languages import are_languages
from speechpack.text.likeness import are_alike, say_the_same
from speechpack.text.sentences import most


class Columns(NamedTuple):
    """The name of the column that has each role."""

    audio: str
    id: str | None = None
    text: str | None = None
    raw: str | None = None
    text_file: str | None = None
    speaker: str | None = None
    split: str | None = None
    language: str | None = None
    """Only where the list does not name it."""
    start: str | None = None
    end: str | None = None
    duration: str | None = None

    def roles(self) -> dict[str, str]:
        return {role: name for role, name in self._asdict().items() if name}


def chosen(names: Sequence[str], options: ListOptions, where: str) -> dict[str, str]:
    """The columns that the user chose, by name or by number from 1."""
    roles = {}
    for role in ("id", "text", "speaker"):
        if (choice := getattr(options, f"{role}_column")) is None:
            continue
        by_number = {str(number): name for number, name in enumerate(names, start=1)}
        name = str(choice) if str(choice) in names else by_number.get(str(choice))
        if name is None:
            advice = f"it has {len(names)}" if str(choice).isdigit() else hint(choice, names)
            raise UsageError(f"--{role}-column: {where} has no column {choice!r}; {advice}")
        roles[role] = name
    return roles


ColumnValues: TypeAlias = Mapping[str, Sequence[str]]
"""The values of a list's first rows, by column."""

_TEXT_FILE = re.compile(r"(\S+|.*[/\\].*)\.(txt|lab|trn)", re.IGNORECASE)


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


def _are_numbers(values: Sequence[str]) -> bool:
    return all(re.fullmatch(r"[\d.,]*", value) for value in values)


def _are_people(values: Sequence[str], texts: Sequence[str]) -> bool:
    """Short values may as well be emotions, or numbers that measure each clip or its text."""
    are_sizes = all(value.isdecimal() and len(value) > 3 for value in values) and 4 * len(set(values)) > 3 * len(values)
    return not are_sizes and not most(values, is_emotion) and not _counts_text(values, texts)


def is_emotion(value: str) -> bool:
    return value.lower().strip("<|>") in EMOTIONS


def _counts_text(numbers: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether a column holds the length of each text."""
    if not all(number.isdecimal() and len(number) < 9 for number in numbers) or len(set(numbers)) < 2:
        return False
    lengths = ((len(t), len(t.encode(errors="replace")), len(t.split()), len(t.replace(" ", ""))) for t in texts)
    return 4 * sum(int(number) in own for number, own in zip(numbers, lengths, strict=True)) >= 3 * len(numbers)


def rising_columns(table: ColumnValues, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The neighbouring columns of numbers or times in which the second is mostly the greater."""
    for first, second in pairwise(names):
        with suppress(ValueError):
            pairs = [(parse_time(a), parse_time(b)) for a, b in zip(table[first], table[second], strict=True)]
            if 2 * sum(a is not None and b is not None and a < b for a, b in pairs) > len(pairs):
                yield first, second


def guess_text(table: ColumnValues, free: Sequence[str], audio: str, *, is_piped: bool) -> dict[str, str] | None:
    """The roles of text and speaker among the ``free`` columns. None means that their values do not decide it."""
    rest = [name for name in free if any(table[name])]
    if not rest:
        return {"text": free[0]} if free else {}
    if len(rest) == 2 and are_alike(table[rest[0]], table[rest[1]]) and not most(table[rest[1]], is_file_name):
        return {"raw": rest[0], "text": rest[1]}
    files = [name for name in rest if most(table[name], is_file_name)]
    languages = [name for name in rest if are_languages(table[name])] if len(rest) > 1 else []
    plain = [name for name in rest if name not in files + languages]
    names = [name for name in plain if _is_name_like(table[name])]
    texts = [name for name in plain if name not in names and not _are_numbers(table[name])]
    texts = texts or [name for name in files if names_text_files(table[name])]
    words = [name for name in plain or rest if not _are_numbers(table[name])] or rest
    varied = [name for name in words if len(words) == 1 or 2 * len(set(table[name])) > len(table[name])]
    texts = texts or (varied if len(varied) == 1 else [])
    if len(texts) not in (1, 2):
        return None
    if len(texts) == 2 and not (say_the_same if is_piped else are_alike)(table[texts[0]], table[texts[1]]):
        return None
    roles = {"text": texts[-1]}
    if len(texts) == 2:
        roles["raw"] = texts[0]
    after_audio = list(table)[list(table).index(audio) :]
    for name in names:
        if name in after_audio and name not in texts and _are_people(table[name], table[texts[-1]]):
            roles.setdefault("speaker", name)
    if languages and languages[0] not in texts:
        roles["language"] = languages[0]
    return roles


_FILE_NAME = rf".+\.({'|'.join(AUDIO_SUFFIXES)})"
_ANY = ".*"


class Shape(NamedTuple):
    name: str
    separator: str
    columns: dict[str, str]
    """Each column's name, and a pattern for its values."""


SHAPES = [
    Shape(
        "FLEURS",
        "\t",
        {
            "sentence_id": r"\d+",
            "file_name": _FILE_NAME,
            "raw_transcription": _ANY,
            "transcription": _ANY,
            "graphemes": _ANY,
            "num_samples": r"\d+",
            "gender": "MALE|FEMALE|OTHER",
        },
    ),
    Shape(
        "GPT-SoVITS",
        "|",
        {"file_name": _FILE_NAME, "speaker": _ANY, "language": "zh|en|ja|jp|ko|kr|yue|es|fr|de|ru", "text": _ANY},
    ),
    Shape(
        "KSS",
        "|",
        {
            "file_name": _FILE_NAME,
            "raw_text": _ANY,
            "text": _ANY,
            "decomposed": ".*[\u1100-\u11ff].*",
            "duration": r"\d+\.\d+",
            "translation": _ANY,
        },
    ),
]


def shape_of(rows: Sequence[Sequence[str]], separator: str) -> Shape | None:
    """The shape that nine in ten rows have, if any."""
    for shape in (shape for shape in SHAPES if shape.separator == separator):
        patterns = [re.compile(pattern, re.IGNORECASE) for pattern in shape.columns.values()]
        alike = (cells for cells in rows if len(cells) >= len(patterns) and not "".join(cells[len(patterns) :]).strip())
        fitting = sum(all(map(re.Pattern.fullmatch, patterns, map(str.strip, cells))) for cells in alike)
        if fitting and fitting >= 0.9 * len(rows):
            return shape
    return None
