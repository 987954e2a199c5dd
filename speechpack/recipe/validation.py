"""Plain data to a ``Recipe``. One that cannot work is refused here, before any audio is read."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from speechpack.bundle.schema import check_stream_names
from speechpack.errors import SpeechpackError, UsageError, hint
from speechpack.features.filterbank import mel_filters
from speechpack.recipe import settings as s
from speechpack.recipe.tables import inline_tables
from speechpack.recipe.yaml_reader import Key, Origins
from speechpack.text.cleaning import build_step
from speechpack.text.vocabulary import special_symbols

S = TypeVar("S", bound=s.Settings)
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


class _Invalid(Exception):
    def __init__(self, key: Key, problem: str) -> None:
        self.key, self.problem = key, problem


def validate(document: dict[str, Any], origins: Origins) -> s.Recipe:
    try:
        recipe = _build(document)
        for key, problem in _conflicts(recipe):
            raise _Invalid(key, problem)
    except _Invalid as error:
        where = next(origins[error.key[:n]] for n in range(len(error.key), -1, -1) if error.key[:n] in origins)
        raise UsageError(f"{where}: {'.'.join(map(str, error.key))}: {error.problem}") from None
    return recipe


def _build(document: dict[str, Any]) -> s.Recipe:
    _refuse_unknown(document, [*s.Recipe.__struct_fields__, "extends"], ())
    streams = document.get("streams")
    if not streams or not isinstance(streams, dict):
        raise _Invalid(("streams",), "a recipe needs streams; start from a built-in one with `extends: hifigan`")
    inputs = document.get("inputs") or next(iter(streams))
    if not isinstance(inputs, str) or inputs not in streams:
        raise _Invalid(("inputs",), f"there is no stream {inputs!r}; set `inputs`: {hint(inputs, streams)}")
    check_stream_names(list(map(str, streams)), inputs)
    return s.Recipe(
        audio=_convert(document.get("audio") or {}, s.Audio, ("audio",)),
        filters=_convert(document.get("filters") or {}, s.Filters, ("filters",)),
        streams={name: _stream(name, values) for name, values in streams.items()},
        inputs=inputs,
    )


def _stream(name: str, values: Any) -> s.StreamSettings:
    key = ("streams", name)
    if not isinstance(values, dict):
        raise _Invalid(key, "expected a mapping of settings, or null to remove the stream")
    kind = str(values.get("kind", name))
    if kind not in s.KINDS:
        advice = hint(kind, s.KINDS) if "kind" in values else f"give it a `kind`, or rename it: {hint(name, s.KINDS)}"
        raise _Invalid((*key, "kind"), f"{kind!r} is no kind of stream; {advice}")
    stream = _convert({k: v for k, v in values.items() if k != "kind"}, s.KINDS[kind], key)
    try:
        return inline_tables(name, stream)
    except SpeechpackError as error:
        raise _Invalid(key, str(error)) from error


def _refuse_unknown(values: dict[str, Any], known: list[str], key: Key) -> None:
    for name in values:
        if name not in known:
            raise _Invalid((*key, name), f"unknown key; {hint(name, known)}")


def _convert(values: Any, kind: type[S], key: Key) -> S:
    """Convert key by key, to say which is wrong and what it could be."""
    if not isinstance(values, dict):
        raise _Invalid(key, f"expected a mapping, got {values!r:.60}")
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    _refuse_unknown(values, list(types), key)
    return kind(**{name: _value(value, types[name], (*key, name)) for name, value in values.items()})


def _value(value: Any, annotation: Any, key: Key) -> Any:
    options = list(alternatives(annotation))
    section = next((o for o in options if isinstance(o, type) and issubclass(o, s.Settings)), None)
    if section and isinstance(value, dict):
        return _convert(value, section, key)
    words = [word for option in options if get_origin(option) is Literal for word in get_args(option)]
    if isinstance(value, str) and bool in options:
        value = _SWITCHES.get(value.lower(), value)
    elif isinstance(value, str) and words:
        if value.lower() not in words:
            raise _Invalid(key, f"{value!r:.60} is no choice; {hint(value, words)}")
        value = value.lower()
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        raise _Invalid(key, f"{value!r:.60} will not do. {error}") from error


def alternatives(annotation: Any) -> Iterator[Any]:
    """The members of a union, without their metadata."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from alternatives(get_args(annotation)[0])
    elif origin in (None, Literal, list, tuple, dict):
        yield annotation
    else:
        for member in get_args(annotation):
            yield from alternatives(member)


def _conflicts(recipe: s.Recipe) -> Iterator[tuple[Key, str]]:
    """Settings that are fine alone, but cannot work together."""
    audio, from_audio = recipe.audio, recipe.audio_streams()
    if not from_audio:
        yield ("streams",), "a recipe needs a stream made from audio, such as `mel` or `waveform`"
    if isinstance(audio.normalize, s.Loudness) and (audio.normalize.rms_db is None) == (audio.normalize.lufs is None):
        yield ("audio", "normalize"), "give either `rms_db` or `lufs`"
    if audio.gate is not None and not any(isinstance(stream, s.Codes) for stream in from_audio.values()):
        yield ("audio", "gate"), "a gate is measured in codes, so it needs a stream of kind `codes`"
    for unit in ("duration_s", "frames", "characters"):
        least, most = getattr(recipe.filters, f"min_{unit}"), getattr(recipe.filters, f"max_{unit}")
        if least is not None and most is not None and least > most:
            yield (
                ("filters", f"min_{unit}"),
                f"{least} is above max_{unit} ({most}), so nothing would be kept",
            )
    for name, stream in recipe.streams.items():
        for setting, problem in _stream_conflicts(stream, recipe):
            yield ("streams", name, setting), problem


def _stream_conflicts(stream: s.StreamSettings, recipe: s.Recipe) -> Iterator[tuple[str, str]]:
    align, from_audio = getattr(stream, "align", None), recipe.audio_streams()
    if align is not None or isinstance(stream, s.Energy):
        kind = s.Linear if isinstance(stream, s.AudioStream) else object
        choices = [name for name, other in from_audio.items() if isinstance(other, kind)]
        if (align or recipe.main_stream()) not in choices:
            yield "align", f"{align!r} is no stream with frames to follow; {hint(align, choices)}"
    symbols = getattr(stream, "symbols", None)
    if symbols is not None and (len(set(symbols)) < len(symbols) or not symbols or not all(symbols)):
        yield "symbols", "the table must list each symbol once, and none may be empty"
    if isinstance(stream, s.Linear):
        yield from _spectrum_conflicts(stream, recipe.audio)
    if isinstance(stream, s.Text):
        yield from _text_conflicts(stream)


def _spectrum_conflicts(stream: s.Linear, audio: s.Audio) -> Iterator[tuple[str, str]]:
    if stream.win > stream.n_fft:
        yield "win", f"the window ({stream.win}) is longer than n_fft ({stream.n_fft}); raise n_fft"
    if stream.clip and not stream.clip[0] < stream.clip[1]:
        yield "clip", "give the least value, then the greatest"
    if audio.length is not None and audio.length < max(stream.win, max(stream.pad) + 1):
        yield "win", f"audio.length ({audio.length}) is shorter than the window or its padding"
    if not isinstance(stream, s.Mel):
        return
    nyquist = audio.sample_rate / 2
    if (stream.fmax or 0) > nyquist:
        yield (
            "fmax",
            f"{stream.fmax:g} Hz is above Nyquist ({nyquist:g} Hz); lower it, or raise audio.sample_rate",
        )
    if stream.fmin >= (stream.fmax or nyquist):
        yield "fmin", f"{stream.fmin:g} Hz is not below fmax; lower it"
    if isinstance(stream, s.Mfcc) and stream.n_ceps > stream.n_mels:
        yield "n_ceps", f"there cannot be more cepstra than n_mels ({stream.n_mels})"
    if empty := int((~mel_filters(stream, audio.sample_rate).any(axis=0)).sum()):
        yield (
            "n_mels",
            f"{empty} mel filters would be empty, falling between bins; lower n_mels or raise n_fft",
        )


def _text_conflicts(stream: s.Text) -> Iterator[tuple[str, str]]:
    for step in stream.steps:
        try:
            build_step(step, stream.language)
        except UsageError as error:
            yield "steps", str(error)
    if stream.units == "subwords" and stream.symbols and not stream.model:
        yield "symbols", "subwords come from a model; set `vocabulary` to a sentencepiece model or a bundle"
    if stream.model and stream.units != "subwords":
        yield "units", "the vocabulary is a sentencepiece model, so set `units: subwords`"
    for role, symbol in special_symbols(stream).items():
        if stream.symbols and symbol not in stream.symbols:
            yield (
                role,
                f"the table lacks {symbol!r}; add it, or set `{role}` to one of its symbols or to null",
            )
