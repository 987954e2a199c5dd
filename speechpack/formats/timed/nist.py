"""NIST's lists for many recordings: STM for utterances, RTTM for speakers' turns, and CTM for words."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from speechpack.formats.timed.cue import BadCue, Cue, Cues, Word, join_words
from speechpack.formats.timed.times import seconds

ByTrack: TypeAlias = dict[tuple[str, str], Cues]
"""By recording and channel. Lines that name none are under the empty names."""

_SEVERAL = "(several)"
_ALTERNATIVES = re.compile(r"(?<!\S)\{ ([^{}/]*) /[^{}]*\}")
_NO_WORDS = ("<eps>", "<sil>", "<s>", "</s>", "@")
_STM_LINE = re.compile(
    r"(\S+)\s+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)(?:\s+<([^<>\s]*,[^<>]*|NA|[oO]|[Ff]\w_[MFmf])>)?(?:\s+(.*))?"
)
_NOT_WORDS = re.compile(r"(?<=\S)\(\d\)(?!\S)|(?<!\S)<sil>(?!\S)")  # a pronunciation's number, and a pause


def read_stm(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, str, Cue | BadCue]]:
    """Each line's recording, channel and cue, whose column ``raw_text`` has the words as written. Gaps are none."""
    for number, line in (pair for pair in lines if not pair[1].startswith(";")):
        try:
            recording, channel, speaker, start, end, label, raw = (
                match.groups("") if (match := _STM_LINE.fullmatch(line)) else ()
            )
            times = seconds(start), seconds(end)
        except ValueError:
            yield "", "", BadCue(number, "expected `recording channel speaker start end words`; fix the line")
            continue
        is_gap = speaker == "inter_segment_gap"
        if (is_gap and not Cue(number, *times, raw).is_speech) or raw.lower() == "ignore_time_segment_in_scoring":
            continue
        words = _NOT_WORDS.sub("", _ALTERNATIVES.sub(lambda own: own[1].strip("@"), raw)).split()
        has_key = bool(words) and words[-1].startswith(f"({recording}-") and words[-1].endswith(")")  # in TED-LIUM 1
        gender = next((word for word in label.split(",") if word in ("male", "female")), None)
        columns = {"raw_text": " ".join(raw.split()), "gender": gender}
        yield (
            recording,
            channel,
            Cue(number, *times, " ".join(words[:-1] if has_key else words), None if is_gap else speaker, columns),
        )


def read_rttm(lines: Iterable[tuple[int, str]]) -> ByTrack:
    turns, words = defaultdict[tuple[str, str], Cues](list), defaultdict[tuple[str, str], list[Word]](list)
    for number, line in lines:
        kind, *cells = line.split()
        if kind not in ("SPEAKER", "LEXEME"):
            if not kind.isupper() and not kind.startswith((";", "#")):
                turns["", ""].append(BadCue(number, "expected a type such as SPEAKER first; fix the line"))
            continue
        try:
            recording, channel, start, duration, word, _, speaker, *_ = cells
            times = seconds(start), round(seconds(start) + seconds(duration), 6)
        except ValueError:
            problem = "expected `SPEAKER recording channel start duration <NA> <NA> name`; fix the line"
            turns["", ""].append(BadCue(number, problem))
            continue
        if kind == "LEXEME":
            words[recording, channel].append(Word(word, *times, None if speaker == "<NA>" else speaker, number))
        else:
            turns[recording, channel].append(Cue(number, *times, "", None if speaker == "<NA>" else speaker))
    return {**turns, **{track: [*join_words(sorted(own, key=lambda word: word.start))] for track, own in words.items()}}


def read_ctm(lines: Iterable[tuple[int, str]], turns: ByTrack) -> ByTrack:
    """``turns`` give the words their speakers. Of alternatives, the first is read, and of `word;tag` the word."""
    words, faults, is_other_branch = defaultdict[tuple[str, str], list[Word]](list), [], False
    for number, line in (pair for pair in lines if not pair[1].startswith(";")):
        try:
            recording, channel, start, duration, word, *rest = line.split()
            if word.upper() in ("<ALT_BEGIN>", "<ALT>", "<ALT_END>"):
                is_other_branch = word.upper() == "<ALT>"
            elif not is_other_branch and word not in _NO_WORDS:
                speaker = rest[2] if len(rest) > 2 and rest[2].upper() not in ("NA", "<NA>", "NULL") else None
                end = round(seconds(start) + seconds(duration), 6)
                words[recording, channel].append(
                    Word(re.sub(r"(?<=\w);\w.*", "", word), seconds(start), end, speaker, number)
                )
        except ValueError:
            faults.append(BadCue(number, "expected `recording channel start duration word`; fix the line"))
    found: ByTrack = {("", ""): [*faults]}
    for track, own in words.items():
        cues = join_words(_with_speakers(sorted(own, key=lambda word: word.start), turns.get(track, [])))
        for cue in (cue for cue in cues if cue.speaker == _SEVERAL):
            cue.speaker, cue.doubts = None, (("overlapping_cue", "its RTTM has several speakers at once here"),)
        found[track] = [*cues]
    return found


def _with_speakers(words: list[Word], turns: Cues) -> list[Word]:
    """That of the turn which holds a word's middle, or else of the last one before it."""
    waiting = deque(sorted((turn.start, turn.end or 0, turn.speaker) for turn in turns if isinstance(turn, Cue)))
    open_turns: dict[str | None, float] = {}
    found, latest = [], waiting[0][2] if waiting else None
    for word in words:
        middle = (word.start + word.end) / 2
        while waiting and waiting[0][0] <= middle:
            _, end, speaker = waiting.popleft()
            open_turns[speaker] = max(end, open_turns.get(speaker, 0))
        latest = max(open_turns, key=open_turns.__getitem__, default=latest)
        open_turns = {speaker: end for speaker, end in open_turns.items() if end > middle}
        found.append(word._replace(speaker=word.speaker or (_SEVERAL if len(open_turns) > 1 else latest)))
    return found
