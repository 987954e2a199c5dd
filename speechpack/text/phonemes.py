"""Pronunciations from espeak-ng."""

import re

from speechpack.text import espeak
from speechpack.text.settings import Text
from speechpack.text.speakable import check_speakable

_PHONE_GAP = "\x1f"
_SYMBOL = re.compile(rf"[ˈˌ {re.escape(espeak.MARKS)}]|[^ˈˌ {_PHONE_GAP}{re.escape(espeak.MARKS)}]+")


def needs_espeak(settings: Text) -> bool:
    return settings.units == "phonemes" or "ipa" in settings.steps


def ipa(text: str, language: str, phone_gap: str = "") -> str:
    """IPA with stress and punctuation. Text that the language's voice cannot speak is a ``Fault``."""
    voice = espeak.voice_for(language)
    check_speakable(text, voice)
    return espeak.phonemize(" ".join(text.split()), voice, phone_gap) if text.strip() else ""


def marked_phones(text: str, language: str) -> str:
    """IPA with a separator between phones, for ``split_phones``."""
    return ipa(text, language, _PHONE_GAP)


def split_phones(marked: str) -> list[str]:
    """One symbol for each phone, stress mark, word gap and punctuation mark."""
    return _SYMBOL.findall(marked)
