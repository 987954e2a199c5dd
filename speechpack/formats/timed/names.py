"""Speakers' names and times that stand among the words of a transcript."""

import re
from collections import Counter
from itertools import pairwise

from speechpack.formats.timed.cue import Cue
from speechpack.formats.timed.times import EVIDENT_TIME, parse_time
from speechpack.storage.textfiles import TextFile
from speechpack.text.marks import turns_in

_AFTER_NAME = (
    r"\]?(?: ?[(\[][a-zA-Z .'\u2019]{1,30}[)\]])?(?::\s|\uff1a\s?)"  # with a manner, as in "ANN (whispering): "
)
_NAMED = re.compile(
    rf"(?:- ?)?(?:\[?([^:\uff1a\[\]\n]{{1,40}}?){_AFTER_NAME}"
    r"|((?i:speaker) ?\w\d?)\n|\[(?P<remark>[^\[\]\n]{1,40})\]\s)(?=\S)"
)
_SPOKEN_HEADING = re.compile(
    r"(?i)(note|warning|caution|attention|breaking|tip|remember|important|example|question|answer|step|chapter|lesson"
    r"|part|section|exercise|rule|number)( \w+)?"
)
_NAME_IN_CAPITALS = re.compile(r"[^\W\d_]{2}[\w.'#-]*( [\w.'#-]+){0,2}")
_MOST_NAMES = 3


def take_names(file: TextFile, cues: list[Cue]) -> None:
    """Take the speakers' names out of the texts. A name later in a cue begins another voice."""
    named = [(cue, match) for cue in cues if not cue.speaker and (match := _NAMED.match(cue.text))]
    spoken = [cue for cue in cues if cue.is_speech]
    begins_named = bool(named and spoken) and named[0][0].line <= spoken[0].line
    names = _names_among([match for _, match in named], len(spoken), begins_named=begins_named)
    spellings = {name.casefold(): name for name in sorted(names)}
    for cue, match in named:
        if name := spellings.get(_name_in(match).casefold()):
            cue.speaker, cue.text = name, cue.text[match.end() :]
    any_name = "|".join(map(re.escape, sorted(names)))
    later_name = re.compile(rf"(?:\s-{{1,2}}|\s>>+)?\s?(?<!\w)\[?({any_name}){_AFTER_NAME}")
    for cue in cues if names else ():
        if later := later_name.findall(cue.text):
            cue.text = later_name.sub(" ", cue.text)
            if set(later) != {cue.speaker}:
                cue.columns["voices"], cue.speaker = ", ".join(filter(None, [cue.speaker, *later])), None
        elif cue.has_second_turn and cue.speaker:
            cue.columns["voices"], cue.speaker = f"{cue.speaker}, another", None
    for cue, match in named:
        is_unsettled = not names and not match["remark"] and not cue.text.isupper() and not turns_in(match[0])
        if is_unsettled and _is_in_capitals(name := _name_in(match)):
            cue.doubts += (("broken_row", f"{name!r} may be a speaker's name or a word; remove it, or the colon"),)
    if names:
        file.note("the name before the colon in a cue is read as its speaker")


def _name_in(match: re.Match[str]) -> str:
    return "".join(match.groups("")).strip()


def _is_in_capitals(name: str) -> bool:
    return bool(_NAME_IN_CAPITALS.fullmatch(name)) and name.isupper() and not _SPOKEN_HEADING.fullmatch(name)


def _names_among(named: list[re.Match[str]], cues: int, *, begins_named: bool) -> set[str]:
    """Zoom and WhisperX begin nearly every cue with one of a few. Subtitles name a voice only where it changes."""
    named = [match for match in named if not _SPOKEN_HEADING.fullmatch(_name_in(match))]
    everywhere = [_name_in(match) for match in named if not match["remark"] or match["remark"].istitle()]
    if len(everywhere) >= 0.8 * cues and len(set(everywhere)) < len(everywhere):
        return set(everywhere)
    found = [_name_in(match) for match in named if not match["remark"]]
    counts = Counter(found)
    in_capitals = [name for name in found if _is_in_capitals(name) and (name.count(" ") < 2 or counts[name] > 1)]
    titled = Counter(name for name in found if name.istitle() and len(name.split()) <= _MOST_NAMES)
    recurring = [name for name, count in titled.items() if count > 1 and (begins_named or " " in name)]
    if begins_named and recurring:
        recurring = list(titled)
    return {name for group in (in_capitals, recurring) if len(group) > 1 for name in group}


_TIMED = re.compile(
    rf"\[?{EVIDENT_TIME}\s*(?:-->|\s)\s*{EVIDENT_TIME}(?:\]|\s|$)"  # Audacity and Whisper
    rf"|\[{EVIDENT_TIME} ?- ?{EVIDENT_TIME}\]"  # IEMOCAP
    rf"|(?:\S+\s+){{1,3}}\d+\.\d+\s+\d+\.\d+\s+(?:<|\S+\s)|.{{0,40}}?\d\s*-->\s*\d"  # STM, CTM and subtitles
    r"|\[(?:\d+:){1,2}\d\d(?:[.,]\d+)?\]"  # the start of each line alone
    r"|0\s+\d{4,}\s+\S"  # TIMIT's samples
)
_TIME_INSIDE = re.compile(
    r"[\[<](?:\d+:){1,2}\d\d(?:[.,]\d+)?[\]>]|\(0\d?(?::\d\d){1,2}\)|(?<!\S)00:\d\d:\d\d"
    rf"|(?<![\d.,:]){EVIDENT_TIME}s? ?--?> ?\d|\[{EVIDENT_TIME}s? ?[-,] ?{EVIDENT_TIME}s?\]"
)
_LONE_TIME = re.compile(r"(?<!\S)(?:\d{1,2}:){0,2}\d{1,4}\.\d{2,9}(?!\S)")
_LEAST_TIMES = 4
_NAME_OF_TURN = re.compile(r"(?:^|(?<=[.?!] ))([A-Z]\w{0,20}(?: [A-Z0-9]\w{0,20})?): ")


def has_timed_marks(text: str) -> bool:
    """Whether a transcript has a dialogue's names, or times: at its start, in brackets, with an arrow, or all along.

    >>> [has_timed_marks(text) for text in ("0.50 1.25 good morning", "talk 1 ann 0.5 1.25 <o,f0> hi", "1.5 times")]
    [True, True, False]
    >>> [has_timed_marks(text) for text in ("Well (00:12) then", "so 1.5s -> 2s no", "Ann: Yes. Bob: No. Ann: So.")]
    [True, True, True]
    >>> [has_timed_marks(text) for text in ("From 1:02:03.4 to 1:02:05.6", "Note: it is 10:30. Warning: late.")]
    [False, False]
    """
    if _TIMED.match(text[:300]) or _has_rising_times(text):
        return True
    if ":" not in text and ">" not in text and "[" not in text:
        return False
    names = _NAME_OF_TURN.findall(text)
    return bool(_TIME_INSIDE.search(text)) or (1 < len(set(names)) < len(names)) or {"A", "B"} <= set(names)


def _has_rising_times(text: str) -> bool:
    """
    >>> _has_rising_times("ann 0.44 Hi. 2.40 bob 2.40 So. 2.68"), _has_rising_times("From 1.50 to 2.25 or 1.75")
    (True, False)
    """
    times = [parse_time(own) or 0 for own in _LONE_TIME.findall(text)] if text.count(".") >= _LEAST_TIMES else []
    return len(times) >= _LEAST_TIMES and 4 * sum(a <= b for a, b in pairwise(times)) >= 3 * (len(times) - 1)
