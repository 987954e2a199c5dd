"""Takes the language of a text stream from the corpus's language column."""

from functools import lru_cache

from msgspec.structs import replace

from speechpack.core.errors import Fault, UsageError, attempt, some
from speechpack.corpus.listing import Listing
from speechpack.corpus.record import ListedUtterance
from speechpack.text.espeak import find_voice
from speechpack.text.languages import code_and_region, language_tag
from speechpack.text.number_words import converter_name
from speechpack.text.phonemes import needs_espeak
from speechpack.text.settings import AUTO, COLUMN, DEFAULT_LANGUAGE, Text

_COLUMN_NAMES = ("language", "lang", "locale")
_ADVICE = "write a code such as `de` or `pt-BR` in the language column, or set the stream's `language` in the recipe"


def _listed_language(utterance: ListedUtterance) -> str:
    """The value in the utterance's language column, or an empty string."""
    columns = {name.strip().lower(): str(value).strip() for name, value in utterance.extras().items()}
    return next((columns[name] for name in _COLUMN_NAMES if columns.get(name)), "")


@lru_cache(maxsize=1024)
def _resolve(value: str, needs_voice: bool) -> str:
    if not value:
        raise Fault("unknown_language", f"it has no language; {_ADVICE}")
    tag = language_tag(value)
    if tag is None:
        raise Fault("unknown_language", f"its language {value[:40]!r} is not one that speechpack knows; {_ADVICE}")
    if needs_voice and find_voice(tag) is None:
        raise Fault("unknown_language", f"espeak-ng has no voice for its language {value!r}; {_ADVICE}")
    return tag


def utterance_language(utterance: ListedUtterance, settings: Text) -> str:
    """The language in which a stream reads an utterance."""
    if settings.language != COLUMN or not settings.uses_language:
        return settings.fixed_language
    return _resolve(_listed_language(utterance), needs_espeak(settings))


def fit_language(name: str, settings: Text, listing: Listing) -> Text:
    """The settings that a bundle stores: with the corpus's one language in place of ``auto``, or else ``column``."""
    if not settings.uses_language:
        return replace(settings, language=settings.fixed_language)
    values = sorted(set(map(_listed_language, listing.utterances)))
    if not any(values):
        if settings.language == COLUMN:
            raise UsageError(
                f"streams.{name}.language is `column`, but the corpus has no column named {some(_COLUMN_NAMES)}; "
                f"add one, or name the language, as in --set streams.{name}.language=de"
            )
        return replace(settings, language=settings.fixed_language)
    if settings.language not in (AUTO, COLUMN):
        _note_other_languages(name, settings.language, values, listing)
        return settings
    language = COLUMN if settings.language == COLUMN else _only_language(values, settings)
    if language != DEFAULT_LANGUAGE:
        listing.corpus.note(f"stream {name!r} takes its language from the corpus ({some(filter(None, values))})")
    return replace(settings, language=language)


def _only_language(values: list[str], settings: Text) -> str:
    """The language that all values mean, if a recipe could name it. Otherwise ``column``."""
    tag, *others = {attempt(_resolve, value, needs_espeak(settings)) for value in values}
    if others or isinstance(tag, Fault):
        return COLUMN
    if "numbers" in settings.steps and converter_name(*code_and_region(tag)) is None:
        return COLUMN
    return tag


def _note_other_languages(name: str, language: str, values: list[str], listing: Listing) -> None:
    code = code_and_region(language)[0]
    if others := [value for value in values if language_tag(value) and code_and_region(value)[0] != code]:
        listing.corpus.note(
            f"stream {name!r} reads all text as {language!r}, although the corpus lists {some(others)}; "
            f"--set streams.{name}.language=auto follows the corpus"
        )
