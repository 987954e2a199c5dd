"""A checked recipe."""

from typing import Any

import msgspec

from speechpack.core.errors import hint
from speechpack.core.settings import AudioStreamSettings, Conflicts, Settings, StreamSettings
from speechpack.features.chain_settings import Audio
from speechpack.features.spectral_settings import Linear
from speechpack.streams.filters import Filters


class Recipe(Settings, frozen=True, kw_only=True):
    audio: Audio
    filters: Filters
    streams: dict[str, StreamSettings]
    inputs: str

    def document(self) -> dict[str, Any]:
        """The recipe as plain data, with every key."""
        return as_document(self)

    def audio_streams(self) -> dict[str, AudioStreamSettings]:
        return {name: stream for name, stream in self.streams.items() if isinstance(stream, AudioStreamSettings)}

    def paired_folders(self) -> list[str]:
        """The names of the folders, other than the corpus, from which streams take their audio."""
        return sorted({folder for s in self.audio_streams().values() if (folder := getattr(s, "folder", None))})

    def main_stream(self) -> str:
        """The stream that measures time: the first spectral one, else the first made from audio."""
        streams = self.audio_streams()
        return min(streams, key=lambda name: not isinstance(streams[name], Linear))

    def spectrum(self, name: str | None) -> Linear:
        """The settings of the spectral stream that an ``align`` key names."""
        stream = self.streams[name or self.main_stream()]
        assert isinstance(stream, Linear)
        return stream

    def align_conflicts(self, align: str | None, wanted: type[AudioStreamSettings]) -> Conflicts:
        """Check that an ``align`` key names a stream with the wanted type of settings."""
        choices = [name for name, stream in self.streams.items() if isinstance(stream, wanted)]
        if (align or self.main_stream()) not in choices:
            advice = hint(align, choices) if choices else "add a spectral stream, such as `mel`"
            yield "align", f"there is no stream with frames to follow{f' named {align!r}' if align else ''}; {advice}"


def as_document(settings: Settings) -> dict[str, Any]:
    """Settings as the plain data that JSON gives back: with lists, not tuples."""
    return dict(msgspec.json.decode(msgspec.json.encode(settings)))
