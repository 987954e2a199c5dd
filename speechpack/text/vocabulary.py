"""Converts symbols to ids and back."""

from collections.abc import Iterable

from speechpack.core.errors import UsageError
from speechpack.text.settings import Text


def special_symbols(settings: Text) -> dict[str, str]:
    """The symbols that have a role. Text in a transcript never maps to them."""
    roles = ("pad", "unknown", "start", "end", "blank")
    return {role: symbol for role in roles if (symbol := getattr(settings, role)) is not None}


class Vocabulary:
    """A symbol table with its special symbols."""

    def __init__(self, symbols: list[str], settings: Text) -> None:
        self.symbols = symbols
        ids = {symbol: number for number, symbol in enumerate(symbols)}
        self.special = {role: ids[symbol] for role, symbol in special_symbols(settings).items()}
        reserved = () if settings.has_json_model else self.special.values()
        self._ids = {symbol: number for symbol, number in ids.items() if number not in reserved}

    def encode(self, units: list[str]) -> tuple[list[int], list[str]]:
        """The ids, special ones included, and the units that the table lacks."""
        special, lacking = self.special, []
        try:
            ids = list(map(self._ids.__getitem__, units))
        except KeyError:
            lacking = [unit for unit in units if unit not in self._ids]
            found = (self._ids.get(unit, special.get("unknown")) for unit in units)
            ids = [number for number in found if number is not None]
        if "start" in special:
            ids.insert(0, special["start"])
        if "end" in special:
            ids.append(special["end"])
        if "blank" in special:
            ids, spoken = [special["blank"]] * (2 * len(ids) + 1), ids
            ids[1::2] = spoken
        return ids, lacking

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The symbols, without padding, start, end and blank."""
        silent = {number for role, number in self.special.items() if role != "unknown"}
        numbers = [int(number) for number in ids]
        if wrong := [number for number in numbers if not 0 <= number < len(self.symbols)]:
            raise UsageError(f"id {wrong[0]} is not in the vocabulary, whose ids end at {len(self.symbols) - 1}")
        return [self.symbols[number] for number in numbers if number not in silent]
