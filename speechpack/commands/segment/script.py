"""A plain script: its sentences, which keep their spelling and punctuation, and roughly where they were heard."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, require
from speechpack.listening.spelling import Speller, Word

_RUN_BITS = 57  # a run of 12 English letters
_MAX_PLACES = 50  # a run that the script has more often says little about the place
MAX_SCRIPT_CHARACTERS = 10_000_000
SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W*$")
CLAUSE_END = re.compile(r"[,;:\u2014\u2013，、；：،)]\W*$|--$")
_MAX_LINE_CHARACTERS = 300
_SHORT_PAUSE_MS, _LONG_PAUSE_MS = 150, 400
_HYPHENATED = re.compile(r"\w-")
_REMARK = re.compile(r"[^\S\n]*\[[^\[\]]{0,500}\]")
_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")

_Link: TypeAlias = "tuple[int, int, _Link] | None"


class Line(NamedTuple):
    """A sentence, or a part of a long one."""

    number: int
    """The line of the file in which it begins."""
    text: str
    words: list[Word]
    ends_at_ms: float
    """The pause after it that ends its sentence."""


class Script:
    """The lines of one script, spelled for one model."""

    def __init__(self, numbered: Sequence[tuple[int, str]], speller: Speller, language: str) -> None:
        """``numbered`` has the lines of the file, blank ones included."""
        sample = "".join(text for _, text in numbered[:: 1 + len(numbered) // 200])[:20_000]
        if speller.share_in_alphabet(sample) < 0.5:
            raise Fault("wrong_alphabet", "the model lacks most letters of the script; name one for its language")
        found, is_punctuated = list(sentences(numbered, language)), _is_punctuated([text for _, text in numbered])
        self.lines: list[Line] = []
        for (number, sentence), (_, following) in pairwise([*found, (0, "")]):
            may_go_on = is_punctuated and following[:1].islower() and not SENTENCE_END.search(sentence[-9:])
            self.lines += _parts(number, sentence, speller, _LONG_PAUSE_MS if may_go_on else _SHORT_PAUSE_MS)
        if not self.lines:
            raise Fault("empty_script", "the script has no words; write what is said in the recording into it")
        tokens = [[token for word in line.words for token in word.tokens] for line in self.lines]
        self.line_starts = np.cumsum([0, *map(len, tokens)])
        """Where each line begins among the letters of all, and where the last ends."""
        self.index = _ScriptIndex(np.concatenate(tokens))


class Anchors(NamedTuple):
    """Runs of letters that were heard as the script has them. Both arrays rise."""

    heard: Array
    written: Array


class _ScriptIndex:
    """Where each run of a few letters is in a script."""

    def __init__(self, letters: Array) -> None:
        self._run = max(3, round(_RUN_BITS / math.log2(max(len(np.unique(letters)), 27))))
        self._run = min(self._run, max(1, len(letters) // 2))
        hashes = self._hashes(letters)
        self._places = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._places]

    def _hashes(self, letters: Array) -> Array:
        count = max(0, len(letters) - self._run + 1)
        hashes = np.zeros(count, np.uint64)
        for offset in range(self._run):
            hashes = hashes * np.uint64(1_000_003) + letters[offset : offset + count].astype(np.uint64)
        return hashes

    def anchors(self, heard: Array) -> Anchors:
        """The longest chain of matching runs that moves forward in both texts, with one anchor for two runs' length."""
        hashes = self._hashes(heard)
        firsts, stops = np.searchsorted(self._sorted, hashes), np.searchsorted(self._sorted, hashes, "right")
        ends: list[int] = []  # for each length of chain, the earliest place in the script at which one ends
        links: list[_Link] = [None]
        for position in np.flatnonzero((firsts < stops) & (stops - firsts <= _MAX_PLACES)).tolist():
            for place in self._places[firsts[position] : stops[position]][::-1].tolist():
                length = bisect_left(ends, place)
                if length == len(ends) or place < ends[length]:
                    ends[length : length + 1] = [place]
                    links[length + 1 : length + 2] = [(position, place, links[length])]
        kept: list[tuple[int, int]] = []
        link = links[-1]
        while link:
            position, place, link = link
            if not kept or kept[-1][0] - position >= 2 * self._run or kept[-1][1] - place >= 2 * self._run:
                kept.append((position, place))
        return Anchors(*np.array(kept[::-1], np.int64).reshape(-1, 2).T)


def sentences(numbered: Sequence[tuple[int, str]], language: str) -> Iterator[tuple[int, str]]:
    """Each sentence, with the number of the line in which it begins."""
    sentencex = require("sentencex", "listen", "cutting a script into sentences")
    for paragraph in _paragraphs([(number, " ".join(text.split())) for number, text in numbered]):
        lines = _without_remarks([text for _, text in paragraph])
        spaced = [text and text + space_between(text, following) for text, following in pairwise([*lines, ""])]
        line_ends, text, start = np.cumsum(list(map(len, spaced))), "".join(spaced), 0
        for stop in [*(found["end_index"] for found in sentencex.get_sentence_boundaries(language, text)), len(text)]:
            if sentence := text[start:stop].strip():
                yield paragraph[np.searchsorted(line_ends, text.index(sentence[0], start), "right")][0], sentence
            start = max(start, stop)


def _without_remarks(lines: list[str]) -> list[str]:
    """Square brackets hold what nobody reads out, such as the mark of a footnote.

    >>> _without_remarks(["It is so.[1] See [Picture: a", "boat] the sea."])
    ['It is so. See', 'the sea.']
    """
    text = _REMARK.sub(lambda remark: "\n" * remark[0].count("\n"), "\n".join(lines))
    return [line.strip() for line in text.split("\n")]


def space_between(text: str, following: str) -> str:
    """There is none in Chinese and Japanese, nor after a hyphen."""
    return "" if _UNSPACED.fullmatch(text[-1:] + following[:1]) or _HYPHENATED.fullmatch(text[-2:]) else " "


def _is_punctuated(texts: list[str]) -> bool:
    return 500 * len(re.findall(r"[.!?。！？؟।]", "".join(texts))) > sum(map(len, texts))


def _paragraphs(numbered: list[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """A line ends its paragraph, unless the script is wrapped to a width and the line is full."""
    texts = [text for _, text in numbered]
    pairs = [(text, following) for text, following in pairwise(texts) if text and following]
    width = np.quantile([len(text) for text, _ in pairs] or [0], 0.9)

    def is_full(text: str, following: str) -> bool:
        return bool(len(text) + 1 + len(following.split()[0]) > 0.9 * width)

    run_on = sum(is_full(*pair) and not SENTENCE_END.search(pair[0][-9:]) for pair in pairs)
    is_wrapped = len(pairs) > 2 and run_on > (0.5 if _is_punctuated(texts) else 0.9) * len(pairs)
    paragraph: list[tuple[int, str]] = []
    for (number, text), following in zip(numbered, [*texts[1:], ""], strict=False):
        paragraph += [(number, text)] if text else []
        if paragraph and not (is_wrapped and text and following and is_full(text, following)):
            yield paragraph
            paragraph = []


def _parts(number: int, sentence: str, speller: Speller, ends_at_ms: float) -> Iterator[Line]:
    """Parts are short, so that little is lost with one that was misread. They end at punctuation if they can."""
    words = speller.words(sentence)
    if not any(map(str.isalnum, sentence)):  # such as `* * *`
        return
    first = 0
    while first < len(words):
        start, stop = words[first].start, first + 1
        while stop < len(words) and words[stop].stop - start <= _MAX_LINE_CHARACTERS:
            stop += 1
        if stop < len(words):
            ends = {n + 1: sentence[words[n].start : words[n].stop] for n in range(first + (stop - first) // 3, stop)}
            marks = (n for mark in (SENTENCE_END, CLAUSE_END) for n in reversed(ends) if mark.search(ends[n]))
            stop = next(marks, stop)
        own = [word._replace(start=word.start - start, stop=word.stop - start) for word in words[first:stop]]
        yield Line(number, sentence[start : words[stop - 1].stop], own, ends_at_ms if stop == len(words) else math.inf)
        first = stop
