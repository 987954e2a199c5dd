"""The calls to espeak-ng, and the choice of its voice."""

import logging
import threading
from functools import cache, partial
from typing import Any

from speechpack.core.errors import Fault, SpeechpackError, UsageError, hint, require, some
from speechpack.text.languages import code_and_region, language_tag

MARKS = ';:,.!?¡¿—…"«»“”(){}[]'

_LOCK = threading.Lock()  # espeak-ng keeps the text that it is reading in global variables
_SAMPLE = "12 a"
_BRITISH_REGIONS = ("au", "ie", "in", "nz", "za")


def _backend_class() -> Any:
    return require("phonemizer.backend", "phonemes", "phonemes").EspeakBackend


@cache
def _voices() -> tuple[str, ...]:
    with _LOCK:
        if not _backend_class().is_available():
            raise SpeechpackError("phonemes need the program espeak-ng; install it (apt install espeak-ng)")
        return tuple(_backend_class().supported_languages())


@cache
def find_voice(language: str) -> str | None:
    """The voice of this name, or else the nearest for the language, if there is one."""
    tag = language_tag(language)
    choices = [language, tag]
    if tag:
        code, region = code_and_region(tag)
        if code == "es" and region:
            choices.append("es-419")
        if code == "en" and region in _BRITISH_REGIONS:
            choices.append("en-gb")
        choices.append(language_tag(code))
    return next((choice for choice in choices if choice in _voices()), None)


def voice_for(language: str) -> str:
    if (voice := find_voice(language)) is None:
        raise UsageError(f"espeak-ng has no language {language!r}; {hint(language, _voices())}")
    return voice


class _Reader:
    """One voice in its own copy of the library, so that no other voice disturbs it. Use it under the lock."""

    def __init__(self, voice: str, **options: Any) -> None:
        quiet = logging.Logger("espeak", logging.CRITICAL)
        self._voice, self._load = voice, partial(_backend_class(), voice, logger=quiet, **options)
        self._separator = require("phonemizer.separator", "phonemes", "phonemes").Separator
        self.backend = self._load()
        self._sample = self._call(_SAMPLE, "")

    def _call(self, text: str, phone_gap: str) -> str:
        # The library may break a sentence at its punctuation, so each text gets its own call.
        return " ".join(self.backend.phonemize([text], self._separator(" ", "", phone_gap), strip=True))

    def read(self, text: str, phone_gap: str = "") -> str:
        said = self._call(text, phone_gap)
        # Some characters, such as Cherokee letters, leave a voice with another's phonemes for all later texts.
        if not text.isascii() and self._call(_SAMPLE, "") != self._sample:
            self.backend = self._load()
            shown = some((repr(sign) for sign in dict.fromkeys(text) if not sign.isascii()), 20)
            raise Fault(
                "unspeakable_text",
                f"one of {shown} makes espeak-ng's voice {self._voice!r} garble the text; write it as it is spoken",
            )
        return said


@cache
def _label_reader(voice: str) -> _Reader:
    return _Reader(
        voice, punctuation_marks=MARKS, preserve_punctuation=True, with_stress=True, language_switch="remove-flags"
    )


@cache
def _probe_reader(voice: str) -> _Reader:
    return _Reader(voice, language_switch="keep-flags")


def version(language: str) -> str:
    voice = voice_for(language)
    with _LOCK:
        return ".".join(map(str, _label_reader(voice).backend.version()))


def phonemize(text: str, voice: str, phone_gap: str) -> str:
    """IPA with stress and punctuation."""
    with _LOCK:
        return _label_reader(voice).read(text, phone_gap)


def probe(word: str, voice: str) -> str:
    """IPA without stress, and with a flag such as `(en)` wherever the voice changes to another language."""
    with _LOCK:
        return _probe_reader(voice).read(word)
