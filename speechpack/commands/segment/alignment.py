"""Finds the frames of each word of a script, and makes segments that say just what the script does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from speechpack.commands.segment.cuts import Lengths, Pieces, Rejected, Segmentation, Span, choose_cuts
from speechpack.commands.segment.script import CLAUSE_END, SENTENCE_END, Script, space_between
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.listening.comparison import is_a_known_reading, mismatch, most_letters
from speechpack.listening.emissions import Emissions
from speechpack.listening.viterbi import BAND_FRAMES, Band, States, best_path

_REACH_LETTERS = 400  # a line that is further from every anchor was not read
_BAND_ANCHORS = 2
_RUN_ON_MS = 200  # letters that are closer are in one breath
_UNSURE_RUN_ON_MS = 300
_PAD_BEFORE_MS, _PAD_AFTER_MS = 300, 500  # a model hears the last letter well before the sound ends
_UNSURE_COST = 3  # nats, in the score, for each word that was not heard as it is spelled
_UNSURE_REACH_MS = 1000
_LEAST_SHARE, _USUAL_SHARE = 0.25, 0.6
_UNSCRIPTED_PAUSE_MS, _UNSCRIPTED_LETTERS = 450, 2


def cut_by_script(emissions: Emissions, script: Script, lengths: Lengths, duration_ms: int) -> Segmentation:
    """Raises a ``Fault`` if the script is not the recording's."""
    heard = len(emissions.letter_frames)
    if not heard:
        raise Fault("no_speech", "the model hears no speech in it; check the recording")
    result = Segmentation(duration_ms)
    if alignment := _place_words(emissions, script):
        _Cutter(emissions, script, alignment, lengths, result).cut()
    kept = [*result.segments, *(rejected.span for rejected in result.rejected if rejected.reason != "differs")]
    frames = ((span.start // emissions.frame_ms, span.end // emissions.frame_ms) for span in kept)
    share = sum(len(emissions.letters(*own)) for own in frames) / min(heard, script.line_starts[-1])
    if share < _LEAST_SHARE:
        sample = emissions.text(0, emissions.letter_frames[:60][-1] + 1)
        raise Fault(
            "wrong_script",
            f"only {share:.0%} of the script and the speech agree word for word, and the recording begins {sample!r}; "
            "check that the script is its own, and that the model is for its language",
        )
    if share < _USUAL_SHARE:
        detail = f"only {share:.0%} of the script and the speech agree exactly; check its edition and the model"
        result.warnings.append(("little_aligned", detail))
    result.unscripted = _unscripted(emissions, kept, duration_ms)
    return result


@dataclass
class _PlacedWords:
    """The words that were placed, in order. The first five arrays have a value for each."""

    lines: Array
    """Its line's position in the script."""
    words: Array
    """Its position in that line."""
    firsts: Array
    stops: Array
    """Its frames. At the edge of a line, they include any other speech that runs into it."""
    is_sure: Array
    """Whether it is said as it is spelled: because words like it always are, or because it was heard so."""
    costs: Array
    """For each frame, by how many nats the script is less likely than what was heard. It is 0 in unsure words."""
    is_blank: Array
    """For each frame, whether the script has no letter there."""


def _place_words(emissions: Emissions, script: Script) -> _PlacedWords | None:
    """None if no part of the script was heard."""
    anchors = script.index.anchors(emissions.letters(0, len(emissions.frames)))
    if not len(anchors.heard):
        return None
    starts, stops = script.line_starts[:-1], script.line_starts[1:]
    before, after = np.searchsorted(anchors.written, [starts - _REACH_LETTERS, stops + _REACH_LETTERS])
    near = np.flatnonzero(before < after)
    lines = [script.lines[position].words for position in near]
    states = States.of(lines, emissions.blank)
    anchor_lines = np.searchsorted(starts[near], anchors.written, "right") - 1
    bands = _bands(emissions.letter_frames[anchors.heard], anchor_lines, len(emissions.frames), states)
    path, costs = best_path(emissions, states, list(bands))

    in_words = np.flatnonzero(path % 2)
    placed, first_indices = np.unique(states.words[path[in_words]], return_index=True)
    word_starts = np.cumsum([0, *map(len, lines)])
    own_lines = np.searchsorted(word_starts, placed, "right") - 1
    alignment = _PlacedWords(
        near[own_lines],
        placed - word_starts[own_lines],
        in_words[first_indices],
        in_words[np.append(first_indices[1:], len(in_words))[: len(placed)] - 1] + 1,
        states.is_sure[path[in_words[first_indices]]],
        costs,
        path % 2 == 0,
    )
    _take_in_adjoining_speech(alignment, emissions)
    for word in np.flatnonzero(~alignment.is_sure):
        spelled = lines[own_lines[word]][alignment.words[word]].tokens
        alignment.is_sure[word] = tuple(emissions.letters(alignment.firsts[word], alignment.stops[word])) == spelled
    return alignment


def _bands(anchor_frames: Array, anchor_lines: Array, frame_count: int, states: States) -> Iterator[Band]:
    """Between two anchors, the path keeps to the lines of the few anchors around them."""
    gaps = np.flatnonzero(states.is_gap).tolist()
    margin = _BAND_ANCHORS + 1
    lines = [0] * margin + anchor_lines.tolist() + [len(gaps) - 2] * margin
    for number, (first, stop) in enumerate(pairwise([0, *anchor_frames.tolist(), frame_count])):
        own = gaps[lines[number]], gaps[lines[number + 2 * margin - 1] + 1] + 1
        yield from (Band(start, min(start + BAND_FRAMES, stop), *own) for start in range(first, stop, BAND_FRAMES))


def _take_in_adjoining_speech(alignment: _PlacedWords, emissions: Emissions) -> None:
    """An unsure word takes the letters beside it as its own. At the edge of a line, they count against other words."""
    is_edge = np.diff(alignment.lines, prepend=-1, append=-1) != 0
    is_heard, firsts, stops = emissions.best != emissions.blank, alignment.firsts, alignment.stops

    def widen(word: int, run_on_ms: int, *, backward: bool, forward: bool) -> None:
        low, high = stops[word - 1] if word else 0, firsts[word + 1] if word + 1 < len(firsts) else len(is_heard)
        reach = run_on_ms // emissions.frame_ms
        firsts[word] -= _adjoining(is_heard[low : firsts[word]][::-1], reach) if backward else 0
        stops[word] += _adjoining(is_heard[stops[word] : high], reach) if forward else 0

    for word in np.flatnonzero(~alignment.is_sure).tolist():
        alignment.costs[firsts[word] : stops[word]] = 0
        if len(own := firsts[word] + np.flatnonzero(is_heard[firsts[word] : stops[word]])):
            firsts[word], stops[word] = own[0], own[-1] + 1
        widen(word, _UNSURE_RUN_ON_MS, backward=True, forward=True)
        alignment.costs[firsts[word] : stops[word]] = 0
    for word in np.flatnonzero(alignment.is_sure & (is_edge[:-1] | is_edge[1:])).tolist():
        widen(word, _RUN_ON_MS, backward=is_edge[word], forward=is_edge[word + 1])


def _adjoining(is_heard: Array, reach: int) -> int:
    """How many of the first frames lie before a silence of ``reach`` frames."""
    count = 0
    while len(found := np.flatnonzero(is_heard[count : count + reach])):
        count += int(found[-1]) + 1
    return count


class _Cutter:
    """Works on runs of the alignment's words, each given by its first position and the one after its last."""

    def __init__(
        self, emissions: Emissions, script: Script, alignment: _PlacedWords, lengths: Lengths, result: Segmentation
    ) -> None:
        self._emissions, self._alignment, self._lengths, self._result = emissions, alignment, lengths, result
        self._lines = [script.lines[position] for position in alignment.lines]
        self._words = [line.words[position] for line, position in zip(self._lines, alignment.words, strict=True)]
        self._pieces = self._as_pieces()

    def _as_pieces(self) -> Pieces:
        """Each word may reach into the silence around it, but never to another sound."""
        emissions, firsts, stops = self._emissions, self._alignment.firsts, self._alignment.stops
        is_sound = emissions.best != emissions.blank
        for first, stop in zip(firsts, stops, strict=True):
            is_sound[first:stop] = True
        sounds = np.flatnonzero(is_sound)
        before, after = np.searchsorted(sounds, [firsts, stops])
        starts, ends = firsts * emissions.frame_ms, np.minimum(stops * emissions.frame_ms, self._result.duration)
        silence_before = starts - (sounds[before - 1] + 1) * emissions.frame_ms
        silence_after = sounds[after % len(sounds)] * emissions.frame_ms - ends

        def lead(silence: Array) -> Array:
            """The part of a silence that belongs to the speech after it."""
            return np.asarray(np.maximum(np.minimum(silence // 2, _PAD_BEFORE_MS), (silence - _PAD_AFTER_MS) // 2))

        earliest = np.where(before > 0, starts - lead(silence_before), 0)
        latest = np.where(after < len(sounds), ends + silence_after - lead(silence_after), self._result.duration)
        costs = [self._cut_cost(word, pause) for word, pause in enumerate(silence_after.tolist())]
        padded = np.maximum(starts - _PAD_BEFORE_MS, earliest), np.minimum(ends + _PAD_AFTER_MS, latest)
        return Pieces(*padded, earliest, latest, np.array(costs))

    def _cut_cost(self, word: int, pause_ms: int) -> float:
        line, written = self._lines[word], self._text(word, word + 1)
        if self._words[word] is line.words[-1] and pause_ms >= line.ends_at_ms:
            return -1 - min(pause_ms / 1000, 10)
        punctuation = 2 if SENTENCE_END.search(written) else 1 if CLAUSE_END.search(written) else 0
        return 7 - punctuation - min(pause_ms, 400) / 100

    def cut(self) -> None:
        alignment, pieces = self._alignment, self._pieces
        self._result.placed = np.unique(alignment.lines).tolist()
        edges = np.flatnonzero(np.diff(alignment.lines, prepend=-1, append=-1)).tolist()
        stretches: list[list[int]] = []
        for first, stop in pairwise(edges):
            is_long = pieces.ends[stop - 1] - pieces.starts[first] > self._lengths.most  # its parts are judged
            if not is_long and self._score(first, stop) is None:
                self._reject(first, stop, int(pieces.starts[first]), int(pieces.ends[stop - 1]), "differs")
            elif stretches and stretches[-1][1] == first and pieces.latest[first - 1] == pieces.earliest[first]:
                stretches[-1][1] = stop
            else:
                stretches.append([first, stop])
        for first, stop in stretches:
            own = Pieces(*(values[first:stop] for values in vars(pieces).values()))
            for cut in choose_cuts(own, self._lengths):
                self._accept_if_right(first + cut.first, first + cut.last + 1, cut.start, cut.end)

    def _accept_if_right(self, first: int, stop: int, start: int, end: int) -> None:
        if (score := self._score(first, stop)) is None:
            self._reject(first, stop, start, end, "differs")
        elif not self._lengths.least <= end - start <= self._lengths.most:
            self._reject(first, stop, start, end, "too_short" if end - start < self._lengths.least else "too_long")
        else:
            self._result.segments.append(Span(start, end, self._text(first, stop), score))

    def _reject(self, first: int, stop: int, start: int, end: int, reason: str) -> None:
        alignment = self._alignment
        heard = self._emissions.text(alignment.firsts[first], alignment.stops[stop - 1])
        span = Span(start, end, self._text(first, stop))
        self._result.rejected.append(Rejected(int(alignment.lines[first]), span, heard, reason))

    def _text(self, first: int, stop: int) -> str:
        text = ""
        for word in range(first, stop):
            line, own = self._lines[word], self._words[word]
            if word > first and line is self._lines[word - 1]:
                text += line.text[self._words[word - 1].stop : own.stop]
            else:
                text += (text and space_between(text, line.text)) + line.text[own.start : own.stop]
        return text

    def _score(self, first: int, stop: int) -> float | None:
        """From 1, where the model heard just these words, down to 0. None if the speech differs from them."""
        alignment = self._alignment
        frames = slice(alignment.firsts[first], alignment.stops[stop - 1])
        costs = alignment.costs[frames]
        sure = [self._words[word] for word in range(first, stop) if alignment.is_sure[word]]
        characters = sum(word.stop - word.start + 1 for word in sure) - 1
        if not sure or mismatch(costs, alignment.is_blank[frames], characters) > 1:
            return None
        if not all(self._is_plausible(word) for word in range(first, stop) if not alignment.is_sure[word]):
            return None
        cost = float(costs.sum()) + _UNSURE_COST * (stop - first - len(sure))
        return math.exp(-cost / sum(len(word.tokens) for word in sure))

    def _is_plausible(self, word: int) -> bool:
        """Whether the speech of an unsure word can be a reading of it, and no speech nearby can be more of it."""
        alignment, emissions, own = self._alignment, self._emissions, self._words[word]
        first, stop, reach = alignment.firsts[word], alignment.stops[word], _UNSURE_REACH_MS // emissions.frame_ms
        before = alignment.stops[word - 1] if word else 0
        after = alignment.firsts[word + 1] if word + 1 < len(self._words) else len(emissions.frames)
        low, high, heard = max(first - reach, before), min(stop + reach, after), len(emissions.letters(first, stop))
        if len(emissions.letters(low, high)) >= heard + _UNSCRIPTED_LETTERS:
            return False
        if own.readings:
            return bool(heard) and is_a_known_reading(emissions, low, high, own)
        # Nothing is known of its sound, so a pause must not part it from its line.
        line, pause = self._lines[word], _UNSCRIPTED_PAUSE_MS // emissions.frame_ms
        is_apart = (own is line.words[0] or first - before > pause) and (own is line.words[-1] or after - stop > pause)
        if not heard:
            return not own.tokens[1:] and own.tokens[0] == emissions.blank
        return bool(heard <= most_letters(self._text(word, word + 1)) and not is_apart)


def _unscripted(emissions: Emissions, kept: list[Span], duration_ms: int) -> list[Span]:
    """The stretches in which letters are heard outside the spans."""
    times = emissions.letter_frames * emissions.frame_ms
    edges = sorted(time for span in kept for time in (span.start, span.end))
    places = np.searchsorted(edges, times, "right")
    times, places = times[places % 2 == 0], places[places % 2 == 0]
    breaks = np.flatnonzero((np.diff(times) > _UNSCRIPTED_PAUSE_MS) | (np.diff(places) > 0)) + 1
    found = []
    for group in np.split(times, breaks):
        if len(group) >= _UNSCRIPTED_LETTERS:
            first, last = int(group[0]) // emissions.frame_ms, int(group[-1]) // emissions.frame_ms
            end = min(int(group[-1]) + emissions.frame_ms, duration_ms)
            found.append(Span(int(group[0]), end, emissions.text(first, last + 1)))
    return found
