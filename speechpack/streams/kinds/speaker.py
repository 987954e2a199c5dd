"""The speaker's id, once or for every frame."""

from typing import Annotated

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.core.settings import StreamSettings, Symbols, VocabularyFile, described
from speechpack.streams.kind import Kind, LabelInputs, Labeller, Timing, label_conflicts


class Speaker(StreamSettings, frozen=True, kw_only=True):
    """The speaker's id, with the names as labels."""

    align: Annotated[str | None, described("Repeat the id for each row of this stream.")] = None
    symbols: Symbols = None
    vocabulary: VocabularyFile = None


class SpeakerLabeller(Labeller[Speaker]):
    """Computes a stream of speaker ids."""

    def encode(self, inputs: LabelInputs) -> list[bytes | Fault]:
        present = set(filter(None, inputs.manifest.speakers))
        names = self.settings.symbols or inputs.after_known(self.name, sorted(present))
        rate = self.audio_streams[self.settings.align].frame_rate if self.settings.align else None
        self.stream = StreamInfo("speaker", np.dtype(np.int32), (), len(names), names, frame_rate=rate)
        ids: dict[str | None, bytes] = {name: np.int32(number).tobytes() for number, name in enumerate(names)}
        return [ids.get(speaker) or _unknown(speaker) for speaker in inputs.manifest.speakers]

    def rows(self, encoded: bytes, timing: Timing) -> Array:
        count = timing.rows[self.settings.align] if self.settings.align else 1
        return np.frombuffer(encoded, np.int32).repeat(count)


def _unknown(speaker: str | None) -> Fault:
    if speaker:
        return Fault("unknown_speaker", f"the recipe's table lacks the speaker {speaker!r}; add it")
    return Fault("unknown_speaker", "the recipe has a speaker stream, and no speaker is given; see --speaker-column")


SPEAKER = Kind(
    settings=Speaker,
    maker=SpeakerLabeller,
    traits=frozenset({"symbolic"}),
    conflicts=lambda settings, recipe: label_conflicts(settings.symbols, settings.align, recipe),
)
