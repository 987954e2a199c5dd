"""Converts a transcript to the symbols of one text stream, and those to ids and back."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any, cast

from speechpack.core.errors import UsageError
from speechpack.text import phonemes, subwords
from speechpack.text.cleaners import Cleaner, build_step, chained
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


_BYTES = [f"<0x{number:02X}>" for number in range(256)]
_BRACES = re.compile(r"\{([^{}]+)\}")


class Tokenizer:
    """Cleans text and splits it into symbols. ``clean`` is slow and needs no vocabulary; ``split`` is fast."""

    def __init__(self, settings: Text, model: bytes | None = None) -> None:
        self.settings, self._model = settings, model
        self._cleaners: dict[str, Cleaner] = {}
        self._subwords = subwords.load(model) if model else None
        has_languages = settings.language_token and isinstance(self._subwords, subwords.HuggingFaceTokens)
        self._whisper = cast(subwords.HuggingFaceTokens, self._subwords) if has_languages else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self._model)

    def _cleaner(self, language: str) -> Cleaner:
        if language not in self._cleaners:
            steps = [build_step(step, language) for step in self.settings.steps]
            if self.settings.units == "phonemes":
                steps.append(partial(phonemes.marked_phones, language=language))
            if self._whisper:
                steps.append(partial(self._whisper.with_language, language=language))
            self._cleaners[language] = chained(steps)
        return self._cleaners[language]

    def clean(self, text: str, language: str) -> str:
        clean = self._cleaner(language)
        if not self.settings.arpabet:
            return clean(text)
        return "".join(f"{{{piece}}}" if n % 2 else clean(piece) for n, piece in enumerate(_BRACES.split(text)))

    def split(self, cleaned: str) -> list[str]:
        if not self.settings.arpabet:
            return self._split(cleaned)
        units: list[str] = []
        for number, piece in enumerate(_BRACES.split(cleaned)):
            units += [f"@{phone}" for phone in piece.split()] if number % 2 else self._split(piece)
        return units

    def _split(self, text: str) -> list[str]:
        if self._whisper:
            return self._whisper.split_with_language(text)
        if self._subwords:
            return self._subwords.split(text)
        if self.settings.units == "bytes":
            return [_BYTES[number] for number in text.encode(errors="replace")]
        if self.settings.units == "phonemes":
            return phonemes.split_phones(text)
        if self.settings.units == "tokens":
            return text.split()
        return [space if own == " " else own for own in text] if (space := self.settings.space) else list(text)

    def join(self, units: list[str]) -> str:
        if self._subwords:
            return self._subwords.join(units)
        if self.settings.units == "bytes":
            data = b"".join(bytes([_BYTES.index(unit)]) if unit in _BYTES else unit.encode() for unit in units)
            return data.decode(errors="replace")
        if self.settings.units == "characters":
            units = [" " if unit == self.settings.space else unit for unit in units]
        if self.settings.arpabet:
            units = [f"{{{unit[1:]}}}" if unit[0] == "@" and unit[1:] else unit for unit in units]
        text = (" " if self.settings.units == "tokens" else "").join(units)
        return text.replace("}{", " ") if self.settings.arpabet else text

    def symbols(self, transcripts: Iterable[list[str]]) -> list[str] | None:
        """The symbol table: the recipe's, else the subwords or bytes, else the units in ``transcripts``, if any."""
        specials = list(special_symbols(self.settings).values())
        if self.settings.symbols:
            return self.settings.symbols
        if self._subwords:  # a model's ids are kept, so that its own decoder agrees
            return list(dict.fromkeys(self._subwords.pieces + specials))
        if self.settings.units == "bytes":
            return list(dict.fromkeys(specials + _BYTES))
        found: set[str] = set()
        for units in transcripts:
            found.update(units)
        return list(dict.fromkeys(specials + sorted(found))) if found else None
