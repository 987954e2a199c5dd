"""Files of JSON: one document, several, or one on each line; and dotted paths into them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from speechpack.core.errors import CorpusError
from speechpack.storage.textfiles import TextFile, decode, iter_decode, mostly_match, open_binary

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*$')
_JSON_LINE = re.compile(r'\{\s*".*(\}$|.{1500})')  # a long line is seen only in part
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else name)  # pandas's NaN is no value
_BETWEEN_DOCUMENTS = re.compile(r"[\s,]*")
_STREAMED_BYTES = 1 << 26
ABSENT = object()
"""What ``look_up`` gives for a path that leads nowhere."""


def is_json(first_lines: list[str]) -> bool:
    return bool(_JSON_START.match("".join(first_lines[:3]))) or mostly_match(first_lines, _JSON_LINE)


def json_items(file: TextFile) -> Iterator[tuple[int, Any]]:
    """The documents of a file, each with its line. Of one that is an array, the items with their positions."""
    for line, document in json_documents(file):
        yield from enumerate(document, start=1) if isinstance(document, list) else [(line, document)]


def json_documents(file: TextFile, rows: Sequence[str] | None = None) -> Iterator[tuple[int, Any]]:
    """The values of a file, each with its line, and None for a line that is no JSON.

    With the path to its ``rows``, a large array, or one under the first key of that path, comes item by item.
    """
    is_array = "".join(file.sample[:1]).lstrip().startswith("[")
    if len(file.sample) > 1 and mostly_match(file.sample, _JSON_LINE) and not is_array:
        return ((number, _parse_line(line)) for number, line in file.lines())
    with open_binary(file.location) as binary:
        data = binary.read(_STREAMED_BYTES)
        if len(data) == _STREAMED_BYTES and rows is not None and (is_array or (rows and rows[0] != "*")):
            items = streamed_items(file, "item" if is_array else f"{rows[0]}.item")
            return ((0, item if is_array else {rows[0]: item}) for item in items)
        data += binary.read()
    try:
        return iter([(1, _DECODER.decode(decode(data, file.encoding)))])
    except (ValueError, RecursionError):  # there are several, or this says where the fault is
        return _several_documents(file)


def _parse_line(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


def _several_documents(file: TextFile) -> Iterator[tuple[int, Any]]:
    numbers, texts = [], []
    for number, line in file.lines():
        numbers.append(number)
        texts.append(line)
    text, position, line_index = "\n".join(texts), 0, 0
    del texts
    while position < len(text):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            number, problem = numbers[getattr(error, "lineno", line_index + 1) - 1], getattr(error, "msg", error)
            raise CorpusError(f"{file.path}:{number}: this is not valid JSON ({problem}); fix it") from error
        yield numbers[line_index], value
        end += len(next(_BETWEEN_DOCUMENTS.finditer(text, end))[0])
        position, line_index = end, line_index + text.count("\n", position, end)


def streamed_items(file: TextFile, prefix: str) -> Iterator[Any]:
    import ijson

    with open_binary(file.location) as binary:
        texts = iter_decode(iter(lambda: binary.read(1 << 16), b""), file.encoding)
        try:
            yield from ijson.items(ijson.from_iter(map(str.encode, texts)), prefix, use_float=True)
        except (ijson.JSONError, ValueError) as error:
            problem = str(error).partition("\n")[0]
            raise CorpusError(
                f"{file.path} is cut short, or is not JSON in UTF-8 ({problem}); fetch it again"
            ) from error


def as_field(value: Any) -> Any:
    """
    >>> as_field([" Two", "texts"]), as_field(None), as_field(7), as_field(float("nan"))
    ('Two texts', '', 7, '')
    """
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(filter(None, map(str.strip, value)))
    return "" if value is None or (isinstance(value, float) and value != value) else value


def look_up(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, list) and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return ABSENT
    return value


def rows_in(value: Any, steps: Sequence[str], around: list[Any]) -> Iterator[list[Any]]:
    """Each row, followed by the objects around it. An array of plain values is one row.

    >>> [scopes[:2] for scopes in rows_in({"a": {"k": "v"}}, ["a", "*"], [])]
    [[{'value': 'v'}, {'key': 'k'}]]
    """
    if isinstance(value, list) and steps and steps[0].isdecimal():
        yield from rows_in(value[int(steps[0])], steps[1:], around) if int(steps[0]) < len(value) else ()
    elif isinstance(value, list) and (steps or not value or isinstance(value[0], dict | list)):
        for item in value:
            yield from rows_in(item, steps, around)
    elif not steps:
        yield from [[value, *around]] if value is not None else ()
    elif isinstance(value, dict) and steps[0] == "*":
        for key, item in value.items():
            is_plain = not isinstance(item, dict | list) or (not steps[1:] and isinstance(as_field(item), str))
            yield from rows_in({"value": item} if is_plain else item, steps[1:], [{"key": key}, *around])
    elif isinstance(value, dict) and steps[0] in value:
        yield from rows_in(value[steps[0]], steps[1:], [value, *around])


def leaves(value: Any, *, numbered: bool = True, above: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The dotted path and the value of all that is no object. Of an array, only the first item counts.

    >>> list(leaves({"a": [{"b": 1}], "c": ["x"]}))
    [('a.0.b', 1), ('c', ['x'])]
    """
    if isinstance(value, Mapping) and len(above) < 10:
        for key, item in islice(value.items(), 50):
            yield from leaves(item, numbered=numbered, above=(*above, str(key)))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from leaves(value[0], numbered=numbered, above=(*above, "0") if numbered else above)
    else:
        yield ".".join(above), value
