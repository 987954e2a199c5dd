"""Reads and writes recipe YAML. ``1e-5`` is a number, ``no`` is a string, and duplicate keys are errors."""

import re
from typing import Any, TypeAlias

import yaml

from speechpack.core.errors import UsageError

Key: TypeAlias = tuple[str, ...]
Origins: TypeAlias = dict[Key, str]
"""Where each key was written, as FILE:LINE."""

_WORDS = {"": None, "~": None, "null": None, "none": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,30}")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MAX_DEPTH = 16
_MAX_VALUES = 1_000_000


def read_yaml(text: str, source: str, *, numbered: bool = True) -> tuple[Any, Origins]:
    """Parse YAML text. Returns its value, and the place where each key was written.

    A place is ``source``, with the line's number if ``numbered``.

    >>> read_yaml("floor: 1e-5\\nlanguage: no", "x.yaml")[0]
    {'floor': 1e-05, 'language': 'no'}
    """
    reader = _Reader(text, source, numbered)
    try:
        return reader.document(), reader.origins
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise UsageError(f"{reader.place(mark.line if mark else 0)}: this is not YAML: {problem}") from error


class _Reader:
    """Builds values straight from the parser's events, so no tag can construct anything."""

    def __init__(self, text: str, source: str, numbered: bool) -> None:
        self.source, self.numbered = source, numbered
        self.events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.origins: Origins = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.aliases = self.values = 0

    def place(self, line: int) -> str:
        return f"{self.source}:{line + 1}" if self.numbered else self.source

    def where(self, event: Any) -> str:
        return self.place(event.start_mark.line)

    def document(self) -> Any:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        value = self.value(next(self.events), ()) if next(starts, None) else None
        if another := next(starts, None):
            raise UsageError(f"{self.where(another)}: a second YAML document; keep one recipe in a file")
        return value

    def value(self, event: Any, key: Key) -> Any:
        if len(key) > _MAX_DEPTH or self.values > _MAX_VALUES:
            raise UsageError(f"{self.where(event)}: the recipe exceeds the size or nesting limit; simplify it")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if event.tag is not None:
            raise UsageError(f"{self.where(event)}: a recipe takes no tag ({event.tag}); quote it if it is text")
        aliases, values = self.aliases, self.values
        self.values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*key, "-")) for item in self.children()]
        else:
            value = self.mapping(key)
        if event.anchor:
            if self.aliases > aliases:
                raise UsageError(f"{self.where(event)}: nested aliases are not allowed in a recipe; write them out")
            self.anchors[event.anchor] = value, self.values - values
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise UsageError(f"{self.where(event)}: the alias *{event.anchor} is undefined or nested in itself")
        value, size = self.anchors[event.anchor]
        self.aliases += 1
        self.values += size
        return value

    def children(self) -> Any:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, key: Key) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise UsageError(f"{self.where(event)}: a key must be plain text")
            if event.value in found:
                raise UsageError(f"{self.where(event)}: duplicate key {event.value!r}; keep one of the two")
            self.origins[*key, event.value] = self.where(event)
            found[event.value] = self.value(next(self.events), (*key, event.value))
        return found.pop("<<") | found if isinstance(found.get("<<"), dict) else found


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if _FLOAT.fullmatch(text) else text


def write_yaml(document: dict[str, Any]) -> str:
    """Write a recipe so that ``read_yaml`` gives it back: one key per line, and lists in flow style."""

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> yaml.Node:
        is_plain = value.isprintable() and _scalar(value) == value
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style=None if is_plain else '"')

    Dumper.add_representer(str, text)
    Dumper.add_representer(list, lambda d, items: d.represent_sequence("tag:yaml.org,2002:seq", items, True))
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)
