"""``inspect --against``: how a bundle's audio features differ from a recipe's."""

from speechpack.bundle.comparing import Difference, Document, differences
from speechpack.core.settings import AudioStreamSettings
from speechpack.streams.kinds import KINDS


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
        if issubclass(KINDS[stream["kind"]].settings, AudioStreamSettings):
            streams[name] = stream = dict(stream, folder=None)
            if "fmax" in stream:
                stream["fmax"] = stream["fmax"] or recipe["audio"]["sample_rate"] / 2
    return streams
