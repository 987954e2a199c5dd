"""A bundle's transcripts as words of units."""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal, TypeAlias, get_args

import numpy as np
import xxhash

from speechpack.bundle.reader import BundleReader
from speechpack.core.errors import UsageError, hint, option
from speechpack.listening.learned.units import Pronouncer, Units, Word, by_espeak, by_letters, read_lexicon
from speechpack.recipe.loader import resolve
from speechpack.storage.files import PathLike
from speechpack.streams.kinds.text import language_among
from speechpack.text.settings import COLUMN, Text

UnitKind: TypeAlias = Literal["letters", "phonemes"]

MAX_CHARACTERS = 4000


class Transcripts:
    """The units are the lexicon's, or phonemes if a language is given or the bundle stores them, or else letters."""

    def __init__(
        self, bundle: BundleReader, units: UnitKind | None, language: str | None, lexicon: PathLike | None
    ) -> None:
        if units not in (None, *get_args(UnitKind)):
            raise UsageError(f"{option('units')}: {units!r} is unknown; {hint(units, get_args(UnitKind))}")
        if language and (units == "letters" or (lexicon and not units)):
            raise UsageError(f"{option('language')} chooses the voice for phonemes; give {option('units', 'phonemes')}")
        self._bundle, self._texts = bundle, bundle.texts("transcript") or [""] * len(bundle)
        streams = resolve(bundle.recipe).streams.values() if bundle.recipe else ()
        phonemic = [own.language for own in streams if isinstance(own, Text) and own.needs_espeak]
        self._language = language or next((own for own in phonemic if own != COLUMN), None)
        self._units = units or (None if lexicon else "phonemes" if language or phonemic else "letters")
        self.kind = "lexicon" if lexicon else self._units or ""
        self.inventory = f"{self.kind} of {self._language}" if self.kind == "phonemes" and self._language else self.kind
        """Units of different inventories must not be mixed."""
        self._lexicon = read_lexicon(lexicon) if lexicon else {}
        self._pronouncers: dict[str, Pronouncer] = {}
        self.words = lru_cache(maxsize=4096)(self._words)
        self.num_units = np.zeros(len(bundle), np.int64)
        """For each clip, those of the words whose reading is sure."""
        self.num_words = self.num_sure_words = self.num_numbers = 0
        digest = xxhash.xxh3_128()
        for index in range(len(bundle)):
            sure = [word for word in self.words(index) if word.is_sure]
            self.num_units[index] = sum(len(word.units) for word in sure)
            self.num_words += sum(not word.is_remark for word in self.words(index))
            self.num_numbers += sum(not word.is_sure and word.text.isdecimal() for word in self.words(index))
            self.num_sure_words += len(sure)
            digest.update(ascii(self.words(index)).encode())
        self.digest = digest.hexdigest()

    def _words(self, index: int) -> list[Word]:
        """A text that is too long has none."""
        language = self._language_of(index) if self._units == "phonemes" else ""
        if language not in self._pronouncers:
            spell: Callable[[str], Units] | None = (
                by_espeak(language) if language else by_letters if self._units else None
            )
            self._pronouncers[language] = Pronouncer(spell, self._lexicon)
        return (
            self._pronouncers[language].words(self._texts[index]) if len(self._texts[index]) <= MAX_CHARACTERS else []
        )

    def _language_of(self, index: int) -> str:
        if not (language := self._language or language_among(self._bundle[index].extra)):
            what = f"phonemes need a language, and {self._bundle.id_of(index)!r} lists none"
            raise UsageError(f"{what}; give one, as in {option('language', 'en-us')}")
        return language
