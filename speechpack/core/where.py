"""Conditions on utterances, as ``--where`` takes them. They are parsed as Python, and never run as code."""

import ast
import math
import operator
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeAlias

from speechpack.core.errors import UsageError, hint, option

Row: TypeAlias = Mapping[str, object]
_Test: TypeAlias = Callable[[Row], bool]
_Value: TypeAlias = Callable[[Row], object]

NAMES = ("id", "transcript", "speaker", "split", "duration")
"""What every utterance has, beside its corpus's own columns."""

_MAX_CHARACTERS, _MAX_DEPTH = 100_000, 50
_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_TEXT_OR_QUOTED_NAME = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`([^`]+)`""")
_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*|,(?!\d{3}\s*$)\d+)?|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_NO_VALUE = ("", "nan", "n/a", "na", "#n/a", "null", "none", "-")
_EXAMPLE = """write it like: duration < 15 and speaker != "bob" and split in ["train", "dev"]"""


class Condition:
    """Call it with a row that has a value, or None, for each of its ``names``."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        self.lacking = Counter[str]()
        """For each name, how often it had no value to be ordered by."""
        self._quoted_names: dict[str, str] = {}
        if not isinstance(text, str) or len(text) > _MAX_CHARACTERS:
            raise self._error(f"it must be a text of at most {_MAX_CHARACTERS:,} characters")
        source = _TEXT_OR_QUOTED_NAME.sub(self._stand_in, text).replace("\n", " ").strip()
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._error(f"{text[:200]!r} is no condition; {_EXAMPLE}. Odd names go in `backticks`") from error
        self._test = self._as_test(tree.body, 0)
        if not self.names:
            raise self._error(f"{text[:200]!r} names no column; {_EXAMPLE}")

    def __call__(self, row: Row) -> bool:
        return self._test(row)

    @property
    def why_left_out(self) -> str:
        """For the ledger."""
        return f"it does not meet --where {self.text if len(self.text) < 200 else self.text[:200] + '...'}"

    def check_names(self, known: Collection[str]) -> None:
        for name in self.names:
            if name not in known:
                raise self._error(f"there is no column {name!r}; {hint(name, known)} (a text goes in quotes)")

    def remarks(self) -> list[str]:
        """On the rows that were tested so far."""
        return [
            f"{count} utterances have no `{name}`, so it is neither high nor low"
            for name, count in self.lacking.items()
        ]

    @staticmethod
    def _error(problem: str) -> UsageError:
        return UsageError(f"{option('where')}: {problem}")

    def _stand_in(self, match: re.Match[str]) -> str:
        """A name in backticks may hold anything."""
        if match[1] is None:
            return match[0]
        self._quoted_names[name := f"_quoted_name_{len(self._quoted_names)}"] = match[1]
        return f" {name} "

    def _as_test(self, node: ast.expr, depth: int) -> _Test:
        match node:
            case _ if depth > _MAX_DEPTH:
                raise self._error(f"it is nested over {_MAX_DEPTH} levels deep")
            case ast.BoolOp(op=ast.And() | ast.Or() as word, values=values):
                tests, join = [self._as_test(v, depth + 1) for v in values], all if isinstance(word, ast.And) else any
                return lambda row: join(test(row) for test in tests)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                inner = self._as_test(operand, depth + 1)
                return lambda row: not inner(row)
            case ast.Compare(left=left, ops=signs, comparators=others):
                pairs = [
                    self._comparison(sign, *sides) for sign, sides in zip(signs, pairwise([left, *others]), strict=True)
                ]
                return lambda row: all(test(row) for test in pairs)
        raise self._error(f"only comparisons can be joined by `and`, `or` and `not`; {_EXAMPLE}")

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> _Test:
        first, is_negated = self._as_value(left), isinstance(sign, ast.NotEq | ast.NotIn | ast.IsNot)
        if isinstance(sign, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set):
            is_among = _among(list(map(self._constant, right.elts)))
            return lambda row: is_among(first(row)) != is_negated
        second = self._as_value(right)
        if isinstance(sign, ast.In | ast.NotIn):
            if not isinstance(right, ast.Name):  # `speaker in ("bob")` would also be true of "bo"
                return lambda row: _are_equal(first(row), second(row)) != is_negated
            return lambda row: _contains(second(row), first(row)) != is_negated
        if type(sign) in _ORDERINGS:
            return lambda row: self._are_ordered(_ORDERINGS[type(sign)], row, (left, first(row)), (right, second(row)))
        return lambda row: _are_equal(first(row), second(row)) != is_negated

    def _name(self, node: ast.Name) -> str:
        return self._quoted_names.get(node.id, node.id)

    def _as_value(self, node: ast.expr) -> _Value:
        if isinstance(node, ast.Name) and node.id not in ("true", "false"):
            self.names += [] if (name := self._name(node)) in self.names else [name]
            return lambda row: _normalised(row.get(name))
        value = self._constant(node)
        return lambda row: value

    def _constant(self, node: ast.expr) -> object:
        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                return _normalised(value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.Name(id="true" | "false" as word):
                return word == "true"
        advice = "a text goes in quotes, and a column's name with spaces or signs in `backticks`"
        raise self._error(f"only columns, numbers and texts can be compared; {advice}")

    def _are_ordered(self, compare: Callable[[Any, Any], bool], row: Row, *sides: tuple[ast.expr, object]) -> bool:
        values = [value for _, value in sides]
        numbers = list(map(as_number, values))
        if None not in numbers:
            return compare(*numbers)
        for node, value in sides:
            if isinstance(node, ast.Name) and (value is None or str(value).strip().lower() in _NO_VALUE):
                self.lacking[self._name(node)] += 1
                return False
        if all(isinstance(value, str) for value in values):
            return compare(*values)
        raise self._error(f"{values[numbers.index(None)]!r:.100}, in the row of {row.get('id')!r}, is not a number")


def parse_where(text: str | None) -> Condition | None:
    return None if text is None else Condition(text)


def _normalised(value: object) -> object:
    """An empty text and NaN are no values."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value) or None
    return None if isinstance(value, float) and math.isnan(value) else value


def as_number(value: object) -> float | None:
    """
    >>> as_number("3,5"), as_number("1,200"), as_number("-2e3"), as_number("12 kg")
    (3.5, None, -2000.0, None)
    """
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        with suppress(ValueError):
            return int(value)
        return float(value.replace(",", "."))
    return value if isinstance(value, int | float) else None


def _are_equal(first: object, second: object) -> bool:
    """A list's columns are texts, so a text equals the number or the truth value that it spells."""
    if isinstance(first, str) == isinstance(second, str) or first is None or second is None:
        return first == second
    text, other = (first, second) if isinstance(first, str) else (second, first)
    return as_number(text) == other or (isinstance(other, bool) and str(text).lower() == str(other).lower())


def _among(choices: list[object]) -> Callable[[object], bool]:
    """Whether a value is equal to any of them, as ``_are_equal`` has it, without comparing it with each."""
    texts = {choice for choice in choices if isinstance(choice, str)}
    others = set(choices) - texts
    truths = {str(choice).lower() for choice in choices if isinstance(choice, bool)}
    spelled_numbers, lowered = set(map(as_number, texts)) - {None}, set(map(str.lower, texts))

    def is_among(value: object) -> bool:
        if isinstance(value, str):
            return (
                value in texts
                or value.lower() in truths
                or ((number := as_number(value)) is not None and number in others)
            )
        if isinstance(value, list | dict):
            return False
        return (
            value in others or value in spelled_numbers or (isinstance(value, bool) and str(value).lower() in lowered)
        )

    return is_among


def _contains(whole: object, part: object) -> bool:
    if isinstance(whole, list):
        return any(_are_equal(item, part) for item in whole)
    return whole is not None and part is not None and str(part) in str(whole)
