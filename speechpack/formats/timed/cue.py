"""What every timed format gives, and how single words are joined into that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from speechpack.formats.timed.times import WORD_TIMES, word_times
from speechpack.text.sentences import ends_a_sentence

UNSPACED = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_PAUSE_S = 1.0
_LONGEST_S = 30.0
_SOUND = re.compile(r"\[[^\[\]]*\]|\([^().!?]*\)|\*[^*]+\*|\uff08[^\uff08\uff09]*\uff09|\u3010[^\u3010\u3011]*\u3011")


@dataclass
class Cue:
    """A stretch of a recording, and what is said in it."""

    line: int
    start: float
    end: float | None
    text: str
    speaker: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    recording_s: float | None = None
    """How long its file says that the recording is."""
    doubts: tuple[tuple[str, str], ...] = ()
    has_second_turn: bool = False

    @property
    def is_speech(self) -> bool:
        """Whether it has words, and not only a remark such as ``[Music]``."""
        return any(map(str.isalnum, _SOUND.sub("", self.text)))


class BadCue(NamedTuple):
    line: int
    problem: str
    reason: str = "malformed_line"
    tier: str | None = None


Cues: TypeAlias = list[Cue | BadCue]


class Word(NamedTuple):
    text: str
    start: float
    end: float
    speaker: str | None = None
    line: int = 0


def join_words(words: Sequence[Word]) -> list[Cue]:
    """A cue ends with a sentence, at another voice, or at a pause of over 1 s. One of over 30 s is cut at a pause.

    >>> [cue.text for cue in join_words([Word("No.", 0, 1), Word("Not", 1, 2), Word("yet", 2, 3), Word("so", 5, 6)])]
    ['No.', 'Not yet', 'so']
    """
    groups = [[word] for word in words[:1]]
    for before, word in pairwise(words):
        if ends_a_sentence(before.text) or word.speaker != before.speaker or word.start - before.end > _PAUSE_S:
            groups.append([])
        groups[-1].append(word)
    pieces = (piece for group in groups for piece in _short_pieces(group))
    return [_as_cue(number, piece) for number, piece in enumerate(pieces, start=1)]


def _short_pieces(words: list[Word]) -> Iterator[list[Word]]:
    first = 0
    for last, word in enumerate(words):
        if word.end - words[first].start > _LONGEST_S and last > first:
            later_half = range((first + last + 1) // 2, last + 1)
            cut = max(later_half, key=lambda n: words[n].start - words[n - 1].end)
            yield words[first:cut]
            first = cut
    yield words[first:]


def _as_cue(number: int, words: list[Word]) -> Cue:
    text, first = " ".join(word.text for word in words), words[0]
    text = text if text.isascii() else re.sub(f"(?<={UNSPACED}) (?={UNSPACED})", "", text)
    columns = {WORD_TIMES: word_times([list(word[:3]) for word in words], first.start)}
    return Cue(first.line or number, first.start, max(word.end for word in words), text, first.speaker, columns)
