"""The keys of a layout file, read from YAML. A mistake is reported with its line."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import yaml

from speechpack.core.errors import UsageError, hint
from speechpack.core.where import Condition
from speechpack.formats.tables.cells import SEPARATOR_NAMES
from speechpack.formats.timed.files import CUE_READERS
from speechpack.layout.patterns import Pattern
from speechpack.storage.textfiles import check_encoding

LAYOUT_FILE = "layout.yaml"
ROLES = ("id", "file", "text", "raw_text", "speaker", "split", "language", "start", "end", "duration", "channel")
FORMATS = ("lines", "table", "json", "text", "path", *CUE_READERS)
MOST_CHARACTERS = 20_000

Source: TypeAlias = str | int | None
"""Where a field's value is: under a header or a dotted path, in a numbered column, or nowhere."""

_CHANGES = ("parts", "set")
_TOP_KEYS = ("audio", "lists", "unit", *_CHANGES)
_KEYS_OF_FORMAT = {
    "lines": ("line", "skip"),
    "table": ("fields", "separator", "quoting"),
    "json": ("fields", "rows"),
    "text": ("first_line",),
}
_COMMON_KEYS = ("files", "format", "encoding", "optional", "where", *_CHANGES)
_LIST_KEYS = (*_COMMON_KEYS, *dict.fromkeys(key for keys in _KEYS_OF_FORMAT.values() for key in keys))
_MOST_ITEMS = 100


@dataclass
class Changes:
    """The fields that are made from others."""

    place: str
    parts: dict[str, list[Pattern]] = field(default_factory=dict)
    templates: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class ListEntry:
    """One item of ``lists``."""

    places: dict[str, str]
    """Where each key is written, as FILE:LINE. A field's key is ``fields.NAME``."""
    files: list[Pattern]
    format: str
    lines: list[Pattern]
    skipped_lines: list[Pattern]
    fields: dict[str, list[Source]]
    """The first source that a row has counts."""
    rows: list[str]
    options: dict[str, str]
    """Its own separator, encoding and quoting."""
    where: Condition | None
    changes: Changes
    has_first_line_only: bool
    is_optional: bool


@dataclass(eq=False)
class LayoutFile:
    name: str
    text: str
    audio: list[Pattern]
    audio_place: str
    lists: list[ListEntry]
    unit: str
    changes: Changes
    is_builtin: bool
    """Its paths may then start anywhere, and not only at the corpus's top."""
    other_forms: list["LayoutFile"] = field(default_factory=list)
    """The file's later documents, for a corpus that comes in several forms."""


def parse_layout(text: str, name: str, *, is_builtin: bool = False) -> LayoutFile:
    try:
        # Nodes keep their lines, and all that they hold stays text: no tag constructs anything.
        nodes = list(yaml.compose_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except (yaml.YAMLError, RecursionError) as error:
        line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 1
        advice = "a pattern needs quotes around it, and lines are indented with spaces"
        raise UsageError(f"{name}:{line}: this is not YAML ({getattr(error, 'problem', error)}); {advice}") from error
    if not (nodes := [node for node in nodes if node.value]):
        raise UsageError(f"{name} is empty; write `audio` or `lists`, as `speechpack layouts vivos` shows")
    first, *others = (_form(_Mapping(node, name, _TOP_KEYS), text, name, is_builtin) for node in nodes)
    return replace(first, other_forms=others)


def _form(top: "_Mapping", text: str, name: str, is_builtin: bool) -> LayoutFile:
    if "audio" not in top.nodes and not top.items("lists"):
        raise top.error("", "it has neither `audio` nor `lists`; say where the files are")
    lists = [_list_entry(_Mapping(item, name, _LIST_KEYS)) for item in top.items("lists")]
    audio, unit = top.patterns("audio", is_path=True), top.choice("unit", ("s", "ms", "samples")) or "s"
    return LayoutFile(name, text, audio, top.place("audio"), lists, unit, _changes(top), is_builtin)


def _list_entry(entry: "_Mapping") -> ListEntry:
    if not (files := entry.patterns("files", is_path=True)):
        raise entry.error("", "the list has no `files`; give their path, as in `files: prompts.txt`")
    is_json = files[0].text.lower().removesuffix(".gz").endswith((".json", ".jsonl")) or "rows" in entry.nodes
    suffix = files[0].text.rpartition(".")[2].lower()
    by_suffix = suffix if suffix in CUE_READERS and "fields" not in entry.nodes else "json" if is_json else "table"
    implied = "lines" if "line" in entry.nodes else by_suffix
    format = entry.choice("format", FORMATS) or ("text" if "first_line" in entry.nodes else implied)
    for key in entry.nodes.keys() - {*_COMMON_KEYS, *_KEYS_OF_FORMAT.get(format, ())}:
        raise entry.error(key, f"the format {format} has no use for `{key}`; remove it, or change `format`")
    if format == "lines" and "line" not in entry.nodes:
        raise entry.error("format", 'the format lines needs a pattern, such as `line: "{id} {text}"`')
    fields = entry.mapping("fields")
    sources = {name: [_source(item, format) for item in fields.scalars(name)] for name in fields.nodes}
    kinds = {type(source) for own in sources.values() for source in own if source is not None}
    if len(kinds) > 1:
        raise entry.error("fields", "it has both numbers and headers; a table with numbered columns has no header")
    if any(source == 0 for own in sources.values() for source in own):
        raise entry.error("fields", "columns count from 1")
    places = {key: entry.place(key) for key in _LIST_KEYS} | {f"fields.{own}": fields.place(own) for own in sources}
    return ListEntry(
        places,
        files,
        format,
        entry.patterns("line", is_path=False),
        entry.patterns("skip", is_path=False),
        sources,
        rows.split(".") if (rows := entry.text("rows")) else [],
        _options(entry),
        _condition(entry),
        _changes(entry),
        entry.choice("first_line", ("true", "false")) == "true",
        entry.choice("optional", ("true", "false")) == "true",
    )


def _source(node: yaml.ScalarNode, format: str) -> Source:
    if not node.style and node.value in ("null", "~"):
        return None
    is_number = not node.style and node.value.isascii() and node.value.isdecimal() and len(node.value) < 6
    return int(node.value) if is_number and format == "table" else str(node.value)


def _options(entry: "_Mapping") -> dict[str, str]:
    separator, encoding = entry.text("separator"), entry.text("encoding")
    separator = SEPARATOR_NAMES.get(separator, separator)
    if len(separator) > 1 or separator in ('"', "\n", "\r"):
        raise entry.error("separator", f"{separator!r} is not one character; for a longer mark, use `line`")
    try:
        check_encoding(encoding)
    except UsageError:
        raise entry.error("encoding", f"{encoding!r} is unknown; try cp1252, latin-1 or shift_jis") from None
    options = {"separator": separator, "encoding": encoding, "quoting": entry.choice("quoting", ("csv", "none"))}
    return {name: value for name, value in options.items() if value}


def _condition(entry: "_Mapping") -> Condition | None:
    try:
        return Condition(text) if (text := entry.text("where")) else None
    except UsageError as error:
        raise entry.error("where", str(error)) from None


def _changes(owner: "_Mapping") -> Changes:
    parts, templates = owner.mapping("parts"), owner.mapping("set")
    return Changes(
        owner.place("parts" if parts.nodes else "set"),
        {name: parts.patterns(name, is_path=False) for name in parts.nodes},
        {name: templates.text(name) for name in templates.nodes},
    )


class _Mapping:
    """The keys of one mapping. Where a key takes several values, one alone need not be in a list."""

    def __init__(self, node: yaml.Node, file: str, known: Collection[str] | None = None) -> None:
        self._file, self._lines = file, {"": node.start_mark.line + 1}
        self.nodes: dict[str, yaml.Node] = {}
        if not isinstance(node, yaml.MappingNode) or len(node.value) > _MOST_ITEMS:
            raise self.error("", f"expected up to {_MOST_ITEMS} lines of `key: value`, with a space after the colon")
        for key_node, value in node.value:
            key = key_node.value if isinstance(key_node, yaml.ScalarNode) else "{...}"
            self._lines[key] = key_node.start_mark.line + 1
            if key in self.nodes:
                raise self.error(key, f"`{key}` is there twice; keep one")
            if known is not None and key not in known:
                other = "it belongs to an item of `lists`" if key in _LIST_KEYS else "it belongs at the top"
                advice = other if key in (*_LIST_KEYS, *_TOP_KEYS) else hint(key, known)
                raise self.error(key, f"the key {key!r} is unknown here; {advice}")
            self.nodes[key] = value

    def place(self, key: str) -> str:
        return f"{self._file}:{self._lines.get(key, self._lines[''])}"

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.place(key)}: {problem}")

    def mapping(self, key: str) -> "_Mapping":
        mark = yaml.Mark("", 0, self._lines[""] - 1, 0, None, 0)
        return _Mapping(self.nodes.get(key) or yaml.MappingNode("", [], mark), self._file)

    def items(self, key: str) -> list[yaml.Node]:
        node = self.nodes.get(key)
        items = list(node.value) if isinstance(node, yaml.SequenceNode) else [node] if node else []
        if len(items) > _MOST_ITEMS:
            raise self.error(key, f"`{key}` has over {_MOST_ITEMS} items; use a pattern that fits several")
        return items

    def scalars(self, key: str) -> list[yaml.ScalarNode]:
        items = self.items(key)
        if len(scalars := [item for item in items if isinstance(item, yaml.ScalarNode)]) < len(items):
            raise self.error(key, f"`{key}` takes text; put it in quotes")
        return scalars

    def text(self, key: str) -> str:
        if isinstance(self.nodes.get(key), yaml.SequenceNode):
            raise self.error(key, f"`{key}` takes one text; put it in quotes")
        return "".join(node.value for node in self.scalars(key))

    def choice(self, key: str, choices: Collection[str]) -> str:
        if (value := self.text(key).lower()) and value not in choices:
            raise self.error(key, f"`{key}` cannot be {value!r}; {hint(value, choices)}")
        return value

    def patterns(self, key: str, *, is_path: bool) -> list[Pattern]:
        patterns = []
        for node in self.scalars(key):
            try:
                patterns.append(Pattern(node.value, is_path=is_path))
            except ValueError as error:
                raise self.error(key, f"{node.value[:80]!r}: {error}") from None
        return patterns
