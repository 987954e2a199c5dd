"""Patterns for paths and lines, such as ``{speaker}/{id}.wav``. They are no regular expressions."""

import re
from collections import Counter
from functools import cached_property
from typing import Literal, NamedTuple

from speechpack.storage.paths import nfc

_IN_PATH = re.compile(r"\{\{|\}\}|\{[^{}]*\}|\*\*/|\.\w+$|\.\*$|.", re.DOTALL)
_IN_LINE = re.compile(r"\{\{|\}\}|\{[^{}]*\}|\s+|.", re.DOTALL)
_FIELD = re.compile(r"\{([^\W\d]\w*)(?::([^|{}]+(?:\|[^|{}]+)*))?\}")
_NUMBER = "d"
_MOST_CHARACTERS = 1000
_MOST_OPEN_PLACES = {True: 3, False: 1}  # by `is_path`. Each multiplies the time by the length of a name or a line


class _Piece(NamedTuple):
    kind: Literal["fixed", "open", "slash", "folders"]
    expression: str
    comes_again: bool = False


class Pattern:
    """Raises ``ValueError`` if the text is none.

    >>> Pattern("{speaker}/{speaker}_{n}.wav", is_path=True).match("ann_lee/ann_lee_7.WAV")
    {'speaker': 'ann_lee', 'n': '7'}
    >>> Pattern("{id} {_} {text}", is_path=False).match("a7\\t0.5  Two words.")
    {'id': 'a7', 'text': 'Two words.'}
    """

    def __init__(self, text: str, *, is_path: bool) -> None:
        self.text, self._is_path = text, is_path
        text = nfc(text).replace("\\", "/").removeprefix("./") if is_path else nfc(text).strip()
        if not 0 < len(text) <= _MOST_CHARACTERS:
            raise ValueError(f"a pattern has from 1 to {_MOST_CHARACTERS} characters")
        if is_path and (re.match(r"/|~/|[A-Za-z]:/", text) or ".." in text.split("/")):
            raise ValueError("a path starts at the corpus's top, and cannot leave it")
        self._depth = text.removeprefix("**/").count("/") + 1
        self.names: list[str] = []
        self._numbers: list[str] = []
        self._source = self._joined(self._pieces((_IN_PATH if is_path else _IN_LINE).findall(text)))

    def _pieces(self, tokens: list[str]) -> list[_Piece]:
        uses = Counter(field[1] for field in map(_FIELD.fullmatch, tokens) if field)
        character, pieces = "[^/]" if self._is_path else ".", []
        for token in tokens:
            if field := _FIELD.fullmatch(token):
                pieces.append(self._field(field[1], field[2], character, comes_again=uses[field[1]] > 1))
            elif token not in ("{{", "}}") and token[0] in "{}":
                raise ValueError(f"{token!r} is no field; write a word in braces, or double a brace that is text")
            elif self._is_path and token in ("/", "**/", "*", ".*"):
                special = {"/": ("slash", "/"), "**/": ("folders", "(?:[^/]+/)*"), "*": ("open", "[^/]*?")}
                pieces.append(_Piece(*special.get(token, ("fixed", r"\.[^./]+"))))  # type: ignore[arg-type]
            elif self._is_path and len(token) > 1 and token[0] == ".":
                pieces.append(_Piece("fixed", f"(?i:{re.escape(token)})"))
            elif token.isspace() and not self._is_path:
                pieces.append(_Piece("fixed", r"(?<!\s)\s++"))
            else:
                pieces.append(_Piece("fixed", re.escape(token[0])))
        return pieces

    def _field(self, name: str, choices: str | None, character: str, *, comes_again: bool) -> _Piece:
        if name in self.names:
            return _Piece("fixed", f"(?P=f{self.names.index(name)})")
        longest_first = sorted((choices or "").split("|"), key=len, reverse=True)
        body = f"(?>{'|'.join(map(re.escape, longest_first))})" if choices else f"{character}+?"
        if choices == _NUMBER:
            body = r"(?<![0-9])[0-9]++"
            self._numbers += [name] * (name != "_")
        if name != "_":
            body = f"(?P<f{len(self.names)}>{body})"
            self.names.append(name)
        return _Piece("fixed" if choices else "open", body, comes_again and name != "_")

    def _joined(self, pieces: list[_Piece]) -> str:
        """A field ends where the text after it first fits. Only one that comes again is tried at other lengths too."""
        runs: list[list[_Piece]] = [[]]
        for piece in pieces:
            if piece.kind == "fixed":
                runs[-1].append(piece)
            else:
                runs.append([piece])
        source, open_places = "", 0
        for run, following in zip(runs, [*runs[1:], [_Piece("slash", "")]], strict=True):
            expression = "".join(piece.expression for piece in run)
            ends_anywhere = bool(run) and run[0].kind == "open" and following[0].kind != "slash"
            if ends_anywhere and not run[0].comes_again and not following[0].comes_again:
                expression = f"(?>{expression})"
            else:
                open_places += ends_anywhere or (bool(run) and run[0].kind == "folders")
            source += expression
        if open_places > _MOST_OPEN_PLACES[self._is_path]:
            raise ValueError("it could take too long to match; use fewer repeated fields, and fewer `**/`")
        return source

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile(self._source, re.DOTALL)

    def match(self, text: str) -> dict[str, str] | None:
        if not (found := self._expression.fullmatch(text)):
            return None
        values = found.groups() if self._is_path else map(str.strip, found.groups())
        fields = dict(zip(self.names, values, strict=True))
        for name in self._numbers:
            fields[name] = fields[name].lstrip("0") or "0"
        return fields

    def ending_of(self, path: str) -> str:
        """As many of a path's last parts as the pattern has."""
        return "/".join(path.rsplit("/", self._depth)[-self._depth :])


def first_match(patterns: list[Pattern], text: str) -> dict[str, str] | None:
    for pattern in patterns:
        if (fields := pattern.match(text)) is not None:
            return fields
    return None


def filled(template: str, fields: dict[str, object]) -> str:
    """
    >>> filled("{speaker}-{n}", {"speaker": "ann", "n": 7})
    'ann-7'
    """
    return _FIELD.sub(lambda field: str(fields.get(field[1], field[0])), template)


def names_in(template: str) -> list[str]:
    return [field[1] for field in _FIELD.finditer(template)]
