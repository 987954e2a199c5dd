"""Pronunciations from espeak-ng."""

import logging
import re
from functools import cache
from typing import Any

from speechpack.core.errors import SpeechpackError, UsageError, hint, require
from speechpack.text.settings import Text

_PHONE_GAP = "\x1f"
_MARKS = ';:,.!?¡¿—…"«»“”(){}[]'
_SYMBOL = re.compile(rf"[ˈˌ {re.escape(_MARKS)}]|[^ˈˌ {_PHONE_GAP}{re.escape(_MARKS)}]+")


@cache
def _backend(language: str) -> Any:
    espeak = require("phonemizer.backend", "phonemes", "phonemes").EspeakBackend
    if not espeak.is_available():
        raise SpeechpackError("phonemes need the program espeak-ng; install it (apt install espeak-ng)")
    if not espeak.is_supported_language(language):
        raise UsageError(f"espeak-ng has no language {language!r}; {hint(language, espeak.supported_languages())}")
    quiet = logging.Logger("espeak", logging.CRITICAL)
    return espeak(language, _MARKS, True, with_stress=True, language_switch="remove-flags", logger=quiet)


def needs_espeak(settings: Text) -> bool:
    return settings.units == "phonemes" or "ipa" in settings.steps


def espeak_version(language: str) -> str:
    return ".".join(map(str, _backend(language).version()))


def ipa(text: str, language: str, phone_gap: str = "") -> str:
    """IPA with stress and punctuation."""
    backend = _backend(language)
    separator = require("phonemizer.separator", "phonemes", "phonemes").Separator(" ", "", phone_gap)
    # The library may break a sentence at its punctuation, so each text gets its own call.
    return " ".join(backend.phonemize([" ".join(text.split())], separator, strip=True)) if text.strip() else ""


def marked_phones(text: str, language: str) -> str:
    """IPA with a separator between phones, for ``split_phones``."""
    return ipa(text, language, _PHONE_GAP)


def split_phones(marked: str) -> list[str]:
    """One symbol for each phone, stress mark, word gap and punctuation mark."""
    return _SYMBOL.findall(marked)
