"""Well-known lists that have no header, with the header that they would have."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from speechpack.storage.tree import AUDIO_SUFFIXES

_FILE = rf".+\.({'|'.join(AUDIO_SUFFIXES)})"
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
            "file_name": _FILE,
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
        {"file_name": _FILE, "speaker": _ANY, "language": "zh|en|ja|jp|ko|kr|yue|es|fr|de|ru", "text": _ANY},
    ),
    Shape(
        "KSS",
        "|",
        {
            "file_name": _FILE,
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
