"""SubRip and WebVTT.

pysubs2 is given one cue at a time. Given a file, it joins comments and damaged cues to the text before them.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from speechpack.corpus.cues.cue import Cue
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance, malformed
from speechpack.storage.textfiles import numbered_lines

_CLOCK = r"(?:\d{1,2}:)?[0-5]?\d:(?:[0-5]?\d[.,]\d{1,3}|[0-5]\d)"
_TIMES = re.compile(rf"({_CLOCK})\s*(?:-+|[\u2013\u2014])>\s*({_CLOCK})(?:\s.*)?")
_DAMAGED_TIMES = re.compile(r"\d[\w,.]*:[^\s<]*\s*[^\s<]{0,3}>|\S{0,14}\s*-->\s*\d+:|\d+:\d\d:\d\d[.,]\d+\W+\d+:\d\d")
_NO_CUE = re.compile(r"WEBVTT|(NOTE|STYLE|REGION)(\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^<>]+)>")
_NOT_TEXT = re.compile(r"<[\d:.]+>|<rt\b[^<>]*>[^<]*|[\u200e\u200f\u202a-\u202e]")  # word times, ruby and direction
# What pysubs2 would take for times or markup, although it is text.
_TEXT_SIGN = re.compile(
    r"(?i):|<(?!/?(?:[bcisuv]|em|font|lang|rt|ruby|span|strong)[\s.>])|\{(?!\\|y:)|\\(?![^{]*\}|(?-i:N))"
)
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_NAMED = re.compile(r"\[?([^:\[\]]{1,40})\]?: (.+)")
_UNSPACED = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_BREAK_IN_UNSPACED_TEXT = re.compile(f"(?<={_UNSPACED})\n(?={_UNSPACED})")


class _Block(NamedTuple):
    """A line of times, with the text after it. Text that follows no times has "" for them."""

    line: int
    times: str
    texts: list[str]


def read_subtitles(corpus: Corpus, path: str) -> list[Cue | ListedUtterance]:
    """The cues of a file, and a malformed line for each part of it that is none."""
    cues: list[Cue] = []
    faults: list[ListedUtterance] = []
    previous = _Block(0, "", [])
    for block in _blocks(corpus, path):
        if not (cue := _parse(block)):
            found = block.times or block.texts[0]
            problem = f"expected times like `00:01:02,500 --> 00:01:04,000`, not {found[:60]!r}; fix the line"
            faults.append(malformed(block.line, problem))
        elif cues and (cues[-1].text, cues[-1].end) == (cue.text, cue.start) and _highlights(previous, block):
            cues[-1].end = cue.end
        else:
            cues.append(cue)
        previous = block
    if _remove_rolled_lines(cues):
        corpus.note("subtitles that roll up repeat each line, which is read once")
    for cue in cues:
        cue.text = " ".join(_BREAK_IN_UNSPACED_TEXT.sub("", cue.text).split())
    if _take_names(cues):
        corpus.note("the name before the colon in each subtitle is read as its speaker")
    if any("voices" in cue.columns for cue in cues):
        corpus.note("a cue with several voices has no speaker, and its column `voices` names them")
    return [*cues, *faults]


def _is_times(line: str) -> bool:
    return bool(_TIMES.fullmatch(line) or _DAMAGED_TIMES.match(line))


def _blocks(corpus: Corpus, path: str) -> Iterator[_Block]:
    lines = [line.strip() for _, line in numbered_lines(path, corpus.options.encoding)]
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line]
    is_vtt = bool(filled) and filled[0][1].startswith("WEBVTT")
    block, in_comment = None, False
    for (number, line), (next_number, next_line) in pairwise([*filled, (0, "")]):
        follows_blank = number == 1 or not lines[number - 2]
        has_text = bool(block and block.texts)
        if _is_times(line):
            yield from [block] if block else []
            block, in_comment = _Block(number, line, []), False
        elif follows_blank and is_vtt and _NO_CUE.match(line):
            in_comment = True
        elif in_comment and not follows_blank:
            continue
        elif _is_times(next_line) and (follows_blank or next_number == number + 1) and line.isdecimal():
            continue  # the number of the next cue
        elif _is_times(next_line) and follows_blank and next_number == number + 1:
            continue  # its name
        elif block and not (follows_blank and has_text and (is_vtt or line.isdecimal())):
            block.texts.append(line)
        else:
            yield from [block] if block else []
            block, in_comment = _Block(number, "", [line]), False
    yield from [block] if block else []


def _parse(block: _Block) -> Cue | None:
    from pysubs2 import SSAFile

    if not (times := _TIMES.fullmatch(block.times)):
        return None
    marked_up = _LINE_BREAK.sub("\n", _NOT_TEXT.sub("", "\n".join(block.texts)))
    escaped = _TEXT_SIGN.sub(lambda sign: f"&#{ord(sign[0])};", marked_up)
    body = "".join(f"<p>{line}\n" for line in escaped.splitlines())  # or a line of digits would count as a cue's number
    (event,) = SSAFile.from_string(f"{_in_full(times[1])} --> {_in_full(times[2])}\n{body}", "srt")
    lines = (html.unescape(line).strip().removeprefix(">>").strip() for line in event.plaintext.splitlines())
    cue = Cue(block.line, event.start / 1000, event.end / 1000, "\n".join(filter(None, lines)))
    voices = list(dict.fromkeys(html.unescape(voice).strip() for voice in _VOICE.findall(marked_up)))
    if len(voices) > 1:
        cue.columns["voices"] = ", ".join(voices)
    elif voices:
        cue.speaker = voices[0]
    return cue


def _in_full(clock: str) -> str:
    """
    >>> _in_full("01:2.5"), _in_full("1:01:02")
    ('00:01:02.5', '01:01:02.0')
    """
    whole, _, fraction = clock.replace(",", ".").partition(".")
    return ":".join(part.zfill(2) for part in ["0", *whole.split(":")][-3:]) + f".{fraction or 0}"


def _highlights(first: _Block, second: _Block) -> bool:
    """Whether two cues with one text underline different words of it, as Whisper's can."""
    return first.texts != second.texts and any("<u>" in line for line in first.texts + second.texts)


def _remove_rolled_lines(cues: list[Cue]) -> bool:
    """In YouTube's automatic subtitles, each cue begins with the last line of the one before."""
    lines = [cue.text.split("\n") for cue in cues]
    repeats = [first[-1] == second[0] != "" for first, second in pairwise(lines)]
    if 2 * sum(repeats) <= len(repeats) or all(len(own) == 1 for own in lines):
        return False
    for cue, own, is_repeat in zip(cues[1:], lines[1:], repeats, strict=True):
        cue.text = "\n".join(own[1:] if is_repeat else own)
    cues[:] = [cue for cue in cues if cue.text]
    return True


def _take_names(cues: list[Cue]) -> bool:
    """Zoom and WhisperX begin nearly every cue with one of a few names."""
    named = [(cue, match) for cue in cues if not cue.speaker and (match := _NAMED.fullmatch(cue.text))]
    names = Counter(match[1] for _, match in named)
    if len(named) < 0.8 * sum(cue.is_speech for cue in cues) or len(names) == len(named):
        return False
    for cue, match in named:
        cue.speaker, cue.text = match[1].strip(), match[2]
    return True
