"""The values in a JSON file: one on each line, the items of an array, or several documents in a row."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from speechpack.core.errors import CorpusError

ONE_LINE_OBJECT = re.compile(r'\{\s*".*(\}$|.{1500})')  # a long line is seen only in part
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*$')
_DECODER = json.JSONDecoder(
    parse_constant=lambda name: None if name == "NaN" else name
)  # pandas writes NaN for no value
_BETWEEN_DOCUMENTS = re.compile(r"[\s,]*")


def json_values(path: str, lines: Iterable[tuple[int, str]], *, is_one_per_line: bool) -> Iterator[tuple[int, Any]]:
    """Yield each value with its line, or with its position in an array. A line that is not JSON gives None."""
    lines = iter(lines)
    first = list(islice(lines, 1))
    if is_one_per_line and first and not first[0][1].startswith("["):
        yield from ((number, _parse_line(line)) for number, line in chain(first, lines))
        return
    numbers, texts = [], []
    for number, line in chain(first, lines):
        numbers.append(number)
        texts.append(line)
    text, position, line_index = "\n".join(texts), 0, 0
    del texts
    while position < len(text):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            number = numbers[getattr(error, "lineno", line_index + 1) - 1]
            raise CorpusError(
                f"{path}:{number}: this is not valid JSON ({getattr(error, 'msg', error)}); fix it"
            ) from error
        yield from enumerate(value, start=1) if isinstance(value, list) else [(numbers[line_index], value)]
        end += len(next(_BETWEEN_DOCUMENTS.finditer(text, end))[0])
        position, line_index = end, line_index + text.count("\n", position, end)


def _parse_line(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
