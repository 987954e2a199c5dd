"""Which earlier table of symbols each stream continues, so that no id changes."""

from collections.abc import Mapping, Sequence
from typing import Any

from speechpack.bundle.decisions import KINDS_OF_SYMBOL, SymbolTable
from speechpack.streams.recipe import Recipe

_GIVEN = ("symbols", "model")


def continued(tables: Sequence[SymbolTable], recipe: Recipe) -> tuple[dict[str, SymbolTable], list[SymbolTable]]:
    """By stream, the first of the tables that fits it. Then the learned ones that none has, for a later recipe."""
    streams, known = recipe.document()["streams"], dict[str, SymbolTable]()
    for table in tables:
        if table.stream in streams and _fits(table.settings, streams[table.stream]):
            known.setdefault(table.stream, table)
    return known, [own for own in tables if known.get(own.stream) is not own and not _is_given(own.settings)]


def _is_given(settings: Mapping[str, Any]) -> bool:
    return any(map(settings.get, _GIVEN))


def _fits(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    if _is_given(old):  # such a table belongs to the settings that it came with
        keys = [key for key in new if key not in _GIVEN]
    else:
        keys = [*KINDS_OF_SYMBOL, *(["vocab_size"] if new.get("units") == "subwords" else [])]
    return not _is_given(new) and all(old.get(key) == new.get(key) for key in keys)
