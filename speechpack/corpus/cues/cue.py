"""One stretch of a timed transcript."""

import re
from dataclasses import dataclass, field
from typing import Any

from speechpack.core.errors import Fault
from speechpack.corpus.record import AudioName, ListedUtterance, extra, with_segment

OVERSHOOT_S = 0.4999
"""How far a cue may run past the end of its recording. Subtitles linger, and Whisper rounds."""

_SOUND = re.compile(r"\[[^\[\]]*\]|\([^().!?]*\)|\*[^*]+\*")


@dataclass
class Cue:
    line: int
    start: float
    end: float | None
    text: str
    speaker: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)

    @property
    def is_speech(self) -> bool:
        """Whether it has words, and not only a remark such as ``[Music]``."""
        return any(map(str.isalnum, _SOUND.sub("", self.text)))

    def as_utterance(self, audio: AudioName) -> ListedUtterance:
        if not self.is_speech:
            return ListedUtterance("", Fault("not_speech", f"the cue is only {self.text[:100]!r}"), line=self.line)
        utterance = ListedUtterance("", audio, self.text, None, self.speaker, extra=extra(self.columns), line=self.line)
        return with_segment(utterance, self.start, self.end)
