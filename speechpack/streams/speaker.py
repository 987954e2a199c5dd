"""The speaker's id, once or for every frame."""

import numpy as np

from speechpack.arrays import Array
from speechpack.bundle.schema import Stream
from speechpack.errors import Fault
from speechpack.recipe.settings import Speaker
from speechpack.streams.labeller import Labeller, Survey, Timing


class SpeakerLabeller(Labeller[Speaker]):
    def encode(self, survey: Survey) -> list[bytes | Fault]:
        names = self.settings.symbols or sorted({u.speaker for u in survey.utterances if u.speaker})
        rate = self.audio_streams[self.settings.align].frame_rate if self.settings.align else None
        self.stream = Stream("speaker", np.dtype(np.int32), (), len(names), names, frame_rate=rate)
        ids: dict[str | None, bytes] = {name: np.int32(number).tobytes() for number, name in enumerate(names)}
        return [ids.get(utterance.speaker) or _unknown(utterance.speaker) for utterance in survey.utterances]

    def rows(self, encoded: bytes, timing: Timing) -> Array:
        count = timing.rows[self.settings.align] if self.settings.align else 1
        return np.frombuffer(encoded, np.int32).repeat(count)


def _unknown(speaker: str | None) -> Fault:
    if speaker:
        return Fault("unknown_speaker", f"the recipe's table lacks the speaker {speaker!r}; add it")
    return Fault("unknown_speaker", "the recipe has a speaker stream, and no speaker is given; see --speaker-column")
