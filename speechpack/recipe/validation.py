"""Builds a ``Recipe`` from plain data. An invalid recipe is rejected here, before any audio is read."""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from speechpack.bundle.schema import check_stream_names
from speechpack.core.errors import SpeechpackError, UsageError, hint
from speechpack.core.settings import Settings, StreamSettings, alternatives, section_in
from speechpack.features.chain_settings import Audio, Loudness
from speechpack.features.quantizing import Codes
from speechpack.recipe.tables import inline_tables
from speechpack.recipe.yaml_reader import Key, Origins
from speechpack.streams.filters import Filters
from speechpack.streams.kinds import KINDS, kind_of
from speechpack.streams.recipe import Recipe
from speechpack.text.settings import AUTO, Text

S = TypeVar("S", bound=Settings)
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


class _InvalidSetting(Exception):
    def __init__(self, key: Key, problem: str) -> None:
        self.key, self.problem = key, problem


def validate(document: dict[str, Any], origins: Origins) -> Recipe:
    try:
        recipe = _build(document)
        if conflict := next(_conflicts(recipe), None):
            raise _InvalidSetting(*conflict)
    except _InvalidSetting as error:
        where = next(origins[error.key[:n]] for n in range(len(error.key), -1, -1) if error.key[:n] in origins)
        raise UsageError(f"{where}: {'.'.join(map(str, error.key))}: {error.problem}") from None
    return recipe


def _build(document: dict[str, Any]) -> Recipe:
    _refuse_unknown(document, [*Recipe.__struct_fields__, "extends"], ())
    streams = document.get("streams")
    if not streams or not isinstance(streams, dict):
        raise _InvalidSetting(("streams",), "a recipe needs streams; start from a built-in one with `extends: hifigan`")
    inputs = document.get("inputs") or next(iter(streams))
    if not isinstance(inputs, str) or inputs not in streams:
        raise _InvalidSetting(("inputs",), f"there is no stream {inputs!r}; {hint(inputs, streams)}")
    for name in streams:
        try:
            check_stream_names([str(name)], inputs)
        except UsageError as error:
            raise _InvalidSetting(("streams", name), str(error)) from error
    return Recipe(
        audio=_convert(document.get("audio") or {}, Audio, ("audio",)),
        filters=_convert(document.get("filters") or {}, Filters, ("filters",)),
        streams={name: _stream(name, values) for name, values in streams.items()},
        inputs=inputs,
    )


def _stream(name: str, values: Any) -> StreamSettings:
    key = ("streams", name)
    if not isinstance(values, dict):
        raise _InvalidSetting(key, "expected a mapping of settings, or null to remove the stream")
    kind = str(values.get("kind", name))
    if kind not in KINDS:
        advice = hint(kind, KINDS) if "kind" in values else f"give it a `kind`, or rename it: {hint(name, KINDS)}"
        raise _InvalidSetting((*key, "kind"), f"{kind!r} is not a kind of stream; {advice}")
    stream: StreamSettings = _convert({k: v for k, v in values.items() if k != "kind"}, KINDS[kind].settings, key)
    if isinstance(stream, Text) and stream.uses_language and "language" not in values:
        stream = msgspec.structs.replace(stream, language=AUTO)
    try:
        return inline_tables(name, stream)
    except SpeechpackError as error:
        raise _InvalidSetting(key, str(error)) from error


def _refuse_unknown(values: dict[str, Any], known: list[str], key: Key) -> None:
    for name in values:
        if name not in known:
            raise _InvalidSetting((*key, name), f"unknown key; {hint(name, known)}")


def _convert(values: Any, kind: type[S], key: Key) -> S:
    """Convert a section key by key, so that an error can name the wrong key and its valid values."""
    if not isinstance(values, dict):
        raise _InvalidSetting(key, f"expected a mapping, got {values!r:.60}")
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    _refuse_unknown(values, list(types), key)
    return kind(**{name: _value(value, types[name], (*key, name)) for name, value in values.items()})


def _value(value: Any, annotation: Any, key: Key) -> Any:
    options = list(alternatives(annotation))
    section = section_in(annotation)
    if section and isinstance(value, dict):
        return _convert(value, section, key)
    words = [word for option in options if get_origin(option) is Literal for word in get_args(option)]
    if isinstance(value, str) and bool in options:
        value = _SWITCHES.get(value.lower(), value)
    elif isinstance(value, str) and words:
        if value.lower() not in words:
            raise _InvalidSetting(key, f"{value!r:.60} is not a valid choice; {hint(value, words)}")
        value = value.lower()
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        raise _InvalidSetting(key, f"{value!r:.60} is not valid. {error}") from error


def _conflicts(recipe: Recipe) -> Iterator[tuple[Key, str]]:
    """Settings that are fine alone, but cannot work together."""
    audio, from_audio = recipe.audio, recipe.audio_streams()
    if not from_audio:
        yield ("streams",), "a recipe needs a stream made from audio, such as `mel` or `waveform`"
    if isinstance(audio.normalize, Loudness) and (audio.normalize.rms_db is None) == (audio.normalize.lufs is None):
        yield ("audio", "normalize"), "give either `rms_db` or `lufs`"
    if audio.gate is not None and not any(isinstance(stream, Codes) for stream in from_audio.values()):
        yield ("audio", "gate"), "a gate is measured in codes, so it needs a stream of kind `codes`"
    for setting, problem in recipe.filters.conflicts():
        yield ("filters", setting), problem
    for name, stream in recipe.streams.items():
        for setting, problem in kind_of(stream).conflicts(stream, recipe):
            yield ("streams", name, setting), problem
