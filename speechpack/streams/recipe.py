"""A checked recipe, and the filters that say which utterances it keeps."""

from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta

from speechpack.core.errors import Fault, hint
from speechpack.core.limits import LONG_DURATION_S
from speechpack.core.settings import AudioStreamSettings, Conflicts, Count, Settings, StreamSettings, described
from speechpack.features.chain import Audio
from speechpack.features.framing import Linear

_Seconds: TypeAlias = Annotated[float, Meta(ge=0)]


_WORDINGS = {"duration_s": ("lasts", "s"), "frames": ("has", "frames"), "characters": ("has", "characters")}


class Filters(Settings, frozen=True, kw_only=True):
    """Which utterances to keep. The others are in the ledger, and do not count as faults."""

    min_duration_s: Annotated[_Seconds | None, described("Seconds, after trimming.")] = None
    max_duration_s: Annotated[_Seconds | None, described("Seconds, after trimming.")] = None
    min_frames: Annotated[Count | None, described("Rows of the first spectral stream, else of the sound.")] = None
    max_frames: Annotated[Count | None, described("Rows of the first spectral stream, else of the sound.")] = None
    min_characters: Annotated[Count | None, described("Characters of the transcript.")] = None
    max_characters: Annotated[Count | None, described("Characters of the transcript.")] = None

    def _bounds(self, unit: str) -> tuple[float | None, float | None]:
        return getattr(self, f"min_{unit}"), getattr(self, f"max_{unit}")

    def conflicts(self) -> Conflicts:
        for unit in _WORDINGS:
            least, most = self._bounds(unit)
            if least is not None and most is not None and least > most:
                yield f"min_{unit}", f"{least} is above max_{unit} ({most}), so nothing would be kept"

    def check(self, **measured: float) -> None:
        """Raise the fault of the first filter that these measures do not pass."""
        for unit, value in measured.items():
            least, most = self._bounds(unit)
            verb, name = _WORDINGS[unit]
            if most is not None and value > most:
                limit = f"over the limit of {most:g} {name} (filters.max_{unit})"
                if unit == "duration_s" and value > LONG_DURATION_S:
                    limit += "; `speechpack segment` cuts long recordings"
            elif least is not None and value < least:
                limit = f"under the minimum of {least:g} {name} (filters.min_{unit})"
            else:
                continue
            raise Fault(f"filtered_{unit.removesuffix('_s')}", f"it {verb} {round(value, 3):g} {name}, {limit}")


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
        elif isinstance(target := self.streams[name := align or self.main_stream()], Linear):
            if target.starts_early:
                yield "align", f"{name!r} begins before the sound, since its `pad` is over its `win`; follow another"
            elif wanted is Linear and not target.has_row_for_each_frame:
                yield (
                    "align",
                    f"{name!r} has no row for each frame, because of `stack` or `row_multiple`; follow another",
                )


def as_document(settings: Settings) -> dict[str, Any]:
    """Settings as the plain data that JSON gives back: with lists, not tuples."""
    return dict(msgspec.json.decode(msgspec.json.encode(settings)))
