"""What differs between two resolved recipes."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

Document: TypeAlias = dict[str, Any]

_AUDIO_KINDS = ("linear", "mel", "mfcc", "energy", "waveform", "codes")
_TABLE_KEYS = ("symbols", "model")


class Difference(NamedTuple):
    key: str
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        return f"{self.key}: {self.ours!r:.40} and {self.theirs!r:.40}"


def differences(ours: Any, theirs: Any, key: str = "") -> Iterator[Difference]:
    """
    >>> list(differences({"a": {"b": 1, "c": 2}}, {"a": {"b": 1, "c": 3}}))
    [Difference(key='a.c', ours=2, theirs=3)]
    """
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours | theirs:
            yield from differences(ours.get(name), theirs.get(name), f"{key}.{name}" if key else name)
    elif ours != theirs:
        yield Difference(key, ours, theirs)


def recipe_conflict(ours: Document | None, theirs: Document | None) -> str | None:
    """Why rows of two recipes must not be mixed. Filters and symbol tables do not change a row's meaning."""
    if ours is None or theirs is None:
        return None
    found = [
        str(difference)
        for section in ("audio", "streams")
        for difference in differences(ours[section], theirs[section], section)
        if difference.key.rpartition(".")[2] not in _TABLE_KEYS
    ]
    return f"their recipes differ ({'; '.join(found[:5])})" if found else None


def feature_differences(ours: Document, theirs: Document) -> list[Difference]:
    """The settings by which our audio features are not theirs. We may have more streams, or other names."""
    found = list(differences(ours["audio"], theirs["audio"], "audio"))
    our_streams, their_streams = _audio_streams(ours), _audio_streams(theirs)
    for name, wanted in their_streams.items():
        alike = [stream for stream in our_streams.values() if stream["kind"] == wanted["kind"]]
        candidates = [our_streams[name]] if name in our_streams else alike
        options = [list(differences(stream, wanted, f"streams.{name}")) for stream in candidates]
        nearest = sorted(options, key=len) or [[Difference(f"streams.{name}", None, wanted["kind"])]]
        found += nearest[0]
    return found


def _audio_streams(recipe: Document) -> dict[str, Document]:
    """The streams made from audio, with the settings that matter spelled in one way."""
    streams = {}
    for name, stream in recipe["streams"].items():
        if stream["kind"] in _AUDIO_KINDS:
            streams[name] = stream = dict(stream, folder=None)
            if "fmax" in stream:
                stream["fmax"] = stream["fmax"] or recipe["audio"]["sample_rate"] / 2
    return streams
