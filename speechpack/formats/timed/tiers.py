"""What the tiers of a TextGrid hold, and the turns that they mark."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from speechpack.formats.timed.textgrid import read_textgrid
from speechpack.formats.timed.times import Interval, is_alignment
from speechpack.storage.textfiles import TextFile
from speechpack.text.languages import are_languages

_Content: TypeAlias = Literal["turns", "words", "other"]

_NAMES: dict[_Content, str] = {
    "words": r"words?|wrd|tokens?|ort-mau",
    "other": (
        r"phon(es?|emes?|s|etics?|emic|ology)?|syll?(ables?|s)?|ipa|sampa|pinyin|morph(emes?|s)?"
        r"|notes?|comments?|remarks?|translations?|gloss(es)?|tones|breaks|pitch|stress|prosody|misc"
        r"|events?|noises?|emotions?|languages?|speakers|ref|ft|gls|gestures?|gaze"
        r"|(?-i:KAN-MAU|KAN|MAU|MAS|POS|pos)"  # Kan and Mau are people
    ),
    "turns": (
        r"utt(erances?|s)?|transcri(pts?|ptions?)|trans|trn|sent(ences?|s)?|texts?|silences?|phrases?|turns?|ipus?"
        r"|segments?|speech|ort(ho|hography|hographic)?|annotations?|labels?|tx|txt|normali[sz]ed|default|tier|intervals?"
    ),
}
_FORMS = (
    r"(?:(?P<speaker>.*?)[\s_:./-]+)??(?:{})[\s_-]*(?P<number>\d*)",  # words, ann - words, ann_words, text 2
    r"(?:{})(?:@| - )(?P<speaker>.+)(?P<number>)",  # words@ann, words - ann
)
_PATTERNS = [(form.format(names), content) for form in _FORMS for content, names in _NAMES.items()]
_SILENCES = {"", "sil", "sp", "<eps>", "<sil>", "<p:>", "<s>", "</s>"}
_PAUSE_S = 1.0
"""A longer pause between a speaker's words ends a turn."""
_MAX_PHONE_S = 0.15
_MAX_WORD_S = 0.6


class _Tier(NamedTuple):
    name: str
    content: _Content
    speaker: str | None
    voice: str
    """What tells its speaker from the others: a name, a number, or nothing."""
    intervals: list[Interval]
    """Without silences."""


class Turn(NamedTuple):
    tier: str
    speaker: str | None
    channel: int | None
    interval: Interval


def read_turns(file: TextFile, is_stereo: Callable[[], bool]) -> list[Turn] | str:
    """The turns in a TextGrid, or the transcript if it aligns one utterance. Raises a ``Fault`` if it is unreadable."""
    tiers = _correct_by_intervals([_classify(*tier) for tier in read_textgrid(file.location, file.encoding).items()])
    if not (spoken := _spoken_tiers(tiers)):
        return " ".join(word.label for tier in _unowned_words(tiers)[:1] for word in tier.intervals)
    if any(tier.content == "other" and tier.intervals for tier in tiers):
        file.note("TextGrid tiers of phones, notes and the like are not read as speech")
    voices = list(dict.fromkeys(tier.voice for tier in spoken))
    has_sides = len(voices) > 1 and is_stereo()
    turns: dict[object, Turn] = {}
    for tier in spoken if has_sides else _without_parallel_tiers(file, spoken):
        channel = 2 * voices.index(tier.voice) // len(voices) if has_sides else None
        for interval in tier.intervals:
            turn = Turn(tier.name, tier.speaker, channel, interval)
            if turns.setdefault((tier.voice, interval.start, interval.end), turn) is not turn:
                file.note("where two TextGrid tiers have the same turn of one speaker, the first gives its text")
    return list(turns.values())


def _without_parallel_tiers(file: TextFile, tiers: list[_Tier]) -> list[_Tier]:
    """Two people do not start and stop together in every turn, so one of two such tiers annotates the other."""
    firsts: dict[tuple[tuple[float, float], ...], _Tier] = {}
    dropped = set()
    # A name such as `text` comes first, and that of a language last.
    for tier in sorted(tiers, key=lambda tier: (are_languages([tier.name]), tier.speaker == tier.name)):
        first = firsts.setdefault(tuple((start, end) for start, end, _ in tier.intervals), tier)
        if first is not tier and len(tier.intervals) > 1:
            file.note(f"the TextGrid tier {tier.name!r} has the same turns as {first.name!r}, and is not read")
            dropped.add(tier.name)
    return [tier for tier in tiers if tier.name not in dropped]


def tier_by_name(name: str) -> _Tier:
    return _classify(name, [])


def _classify(name: str, intervals: list[Interval]) -> _Tier:
    """Tell by its name what a tier holds and whose it is. A name that is not a known one is a speaker's."""
    intervals = [interval for interval in intervals if interval.label not in _SILENCES]
    if _is_from_silence_detection(name):
        intervals = [
            interval._replace(label="") if interval.label == "sounding" else interval
            for interval in intervals
            if interval.label != "silent"
        ]
    for pattern, content in _PATTERNS:
        if match := re.fullmatch(pattern, name.strip(), re.IGNORECASE):
            return _Tier(name, content, match["speaker"] or None, match["speaker"] or match["number"], intervals)
    return _Tier(name, "turns", name or None, name, intervals)


def _correct_by_intervals(tiers: list[_Tier]) -> list[_Tier]:
    """Find the words and phones whose tiers have a name that we do not know, such as ``mots``."""
    tiers = [tier._replace(content="turns") if _holds_sentences(tier) else tier for tier in tiers]
    contents = [_judge_by_intervals(tier.intervals) if tier.content == "turns" else tier.content for tier in tiers]
    starts = {tier.intervals[0].start for tier, new in zip(tiers, contents, strict=True) if new != tier.content}
    are_speakers = len(starts) > 1  # the words and phones of one speaker would start together
    corrected = []
    for tier, content in zip(tiers, contents, strict=True):
        if content == tier.content or are_speakers or tier.speaker != tier.name:
            corrected.append(tier._replace(content=content))
        else:
            corrected.append(tier._replace(content=content, speaker=None, voice=""))
    return corrected


def _holds_sentences(tier: _Tier) -> bool:
    """Whether a tier that is named for words has several in most of its intervals."""
    phrases = sum(" " in interval.label for interval in tier.intervals)
    return tier.content == "words" and 2 * phrases > len(tier.intervals) > 1


def _is_from_silence_detection(name: str) -> bool:
    """Praat labels such a tier's intervals ``silent`` and ``sounding``, until someone types over them."""
    return name.lower() == "silences"


def _judge_by_intervals(intervals: list[Interval]) -> _Content:
    """What a tier holds, whatever its name. The labels of an alignment are words or phones by their length."""
    if not is_alignment(intervals) or not all(interval.label for interval in intervals):
        return "turns"
    length = np.median([interval.end - interval.start for interval in intervals])
    return "turns" if length > _MAX_WORD_S else "words" if length > _MAX_PHONE_S else "other"


def _unowned_words(tiers: list[_Tier]) -> list[_Tier]:
    """The tiers of words that name no speaker, with an aligner's ``words`` first."""
    found = [tier for tier in tiers if tier.content == "words" and not tier.voice]
    return sorted(found, key=lambda tier: tier.name != "words")


def _spoken_tiers(tiers: list[_Tier]) -> list[_Tier]:
    """The tiers whose intervals are utterances. There are none if the recording is one utterance."""
    turns = [tier for tier in tiers if tier.content == "turns"]
    transcribed = [tier for tier in turns if any(interval.label for interval in tier.intervals)]
    if transcribed:
        turns = [tier for tier in turns if tier in transcribed or not _is_from_silence_detection(tier.name)]
    if words := next((tier for tier in _unowned_words(tiers) if tier.intervals), None):
        turns = [tier for tier in transcribed if not tier.speaker or _says(tier, words)]
        if words.name == "words" and len({tier.speaker for tier in turns} - {None}) < 2:
            return []
        return turns
    has_turns = {tier.voice for tier in transcribed}
    by_speaker = [tier for tier in tiers if tier.content == "words" and tier.voice]
    spoken = []
    for tier in tiers:
        if tier in by_speaker and tier.voice not in has_turns:
            spoken.append(_join_words(tier, [other for other in by_speaker if other.voice != tier.voice]))
        elif tier in turns and (tier.voice or not by_speaker):
            spoken.append(tier)
    return spoken


def _says(tier: _Tier, words: _Tier) -> bool:
    """Whether most of a tier's text is in a tier of words, so that it holds speech and not some other annotation."""
    known = set(_tokens(words))
    tokens = _tokens(tier)
    return 2 * len([token for token in tokens if token in known]) > len(tokens)


def _tokens(tier: _Tier) -> list[str]:
    return [token for interval in tier.intervals for token in re.findall(r"\w+", interval.label.casefold())]


def _join_words(tier: _Tier, others: list[_Tier]) -> _Tier:
    """Join a speaker's words into turns. A turn ends at a long pause, or at one in which someone else speaks."""
    other_words = sorted((word.start + word.end) / 2 for other in others for word in other.intervals)
    groups: list[list[Interval]] = []
    for word in tier.intervals:
        if groups and _is_same_turn(groups[-1][-1].end, word.start, other_words):
            groups[-1].append(word)
        else:
            groups.append([word])
    turns = [Interval(group[0].start, group[-1].end, " ".join(word.label for word in group)) for group in groups]
    return tier._replace(name=tier.voice, content="turns", intervals=turns)


def _is_same_turn(pause_start: float, pause_end: float, other_words: list[float]) -> bool:
    is_interrupted = bisect_left(other_words, pause_start) < bisect_left(other_words, pause_end)
    return pause_end - pause_start <= _PAUSE_S and not is_interrupted
