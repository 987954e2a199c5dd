"""How badly a text fits a clip, by a model that has not learned from that clip."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array
from speechpack.listening.learned.cache import cached
from speechpack.listening.learned.model import ANYTHING, SILENCE, STEPS, Model
from speechpack.listening.learned.paths import Chain, forced_path
from speechpack.listening.learned.speech import Speech
from speechpack.listening.learned.training import FOLDS, Example, Trained, train
from speechpack.listening.learned.transcripts import Transcripts
from speechpack.listening.learned.units import Units, Word

LEAST_TRAINING_S = 60
MAX_TRAINING_CLIP_S = 40
"""A flat start is too far off in a longer one."""

_TRAINING_S, _USUAL_S = 3000, 240
_COST_OF_ANYTHING = 5.0  # nats for each frame, so that such a word does not reach for its neighbours' speech
_PLAIN_COST_OF_ANYTHING = 2.0
_ALLOWANCE = 3.0  # times the usual loss
_RARITY = 1.0
_STRETCHED, _MOST_STRETCHED, _STRETCH_WEIGHT = 1.5, 8.0, 0.2  # times a state's usual length
_UNSURE_S, _UNSURE_S_PER_SIGN = 0.6, 0.7  # the longest that a number or an abbreviation takes to say
_LENGTH_POWER = 0.25
_NO_FIT = 1e4


class Misfit(NamedTuple):
    """The stretch of a clip that speaks most against a text."""

    score: float
    first_frame: int = 0
    word: int = -1
    """The number of the word that fits worst, or that is nearest."""
    is_unwritten: bool = False
    """Whether most of the stretch lies outside all words."""


@dataclass
class Heard:
    """One clip's (frames, states) scores, and its best path through any units."""

    model: Model
    scores: Array
    best: Array
    roots: Array
    """The root of each frame's unit on that path, or -1 for silence."""


def likelihood(heard: Heard, chain: Chain) -> float:
    path = forced_path(heard.scores, chain)
    return -np.inf if path is None else float(heard.scores[np.arange(len(path)), chain.states[path]].sum())


def trainable(speech: Speech, transcripts: Transcripts) -> Array:
    is_short = speech.lengths * speech.frame_s <= MAX_TRAINING_CLIP_S
    return np.flatnonzero((transcripts.num_units > 0) & (speech.lengths >= STEPS * transcripts.num_units) & is_short)


class Judge:
    """Learns from a sample of the clips, unless the cache has what they teach."""

    def __init__(self, speech: Speech, transcripts: Transcripts, progress: bool) -> None:
        self.speech, self.transcripts = speech, transcripts
        sample = speech.sample(trainable(speech, transcripts), _TRAINING_S)
        self.key = speech.digest, transcripts.digest
        self.learned_s = float(speech.lengths[sample].sum() * speech.frame_s)

        def learn() -> Trained:
            return train([Example(speech.normalised(n), transcripts.words(n), n % FOLDS) for n in sample], progress)

        self.trained = cached(self.key, Trained, learn)
        self._uses = Counter(own for n in sample for word in transcripts.words(n) for own in _triples(word.units))
        self._sampled = set(sample)
        losses = (self._mean_loss(index) for index in speech.sample(np.array(sample), _USUAL_S))
        self._usual_loss = max(float(np.median([loss for loss in losses if loss is not None] or [1])), 0.1)

    def hear(self, index: int) -> Heard:
        return self._hear(index, self.trained.models[index % FOLDS], _COST_OF_ANYTHING)

    def hear_plainly(self, index: int) -> Heard:
        """By units alone, which know too little to have learned one clip's wrong text."""
        return self._hear(index, self.trained.plain, _PLAIN_COST_OF_ANYTHING)

    def _hear(self, index: int, model: Model, cost_of_anything: float) -> Heard:
        scores = model.scores(model.frames(self.speech.normalised(index)))
        best, roots = model.best_path(scores)
        scores[:, ANYTHING] = best - np.float32(cost_of_anything)
        return Heard(model, scores, best, roots)

    def _mean_loss(self, index: int) -> float | None:
        """In nats for each frame of speech, against the best path. Even a right text loses some."""
        heard = self.hear(index)
        chain = heard.model.script(self.transcripts.words(index)).chain
        if (path := forced_path(heard.scores, chain)) is None:
            return None
        states = chain.states[path]
        return float((heard.best - heard.scores[np.arange(len(path)), states])[states > ANYTHING].mean())

    def misfit(self, index: int, heard: Heard, words: Sequence[Word]) -> Misfit:
        """The greatest running sum of each frame's evidence, which is negative where the text fits as usual."""
        script = heard.model.script(words)
        if (path := forced_path(heard.scores, script.chain)) is None:
            return Misfit(_NO_FIT)
        states, numbers = script.chain.states[path], script.words[path]
        losses = (heard.best - heard.scores[np.arange(len(path)), states]) / self._usual_loss
        losses += _STRETCH_WEIGHT * self._stretching(path, states)
        evidence = losses / (1 + _RARITY / self._familiarity(index, words)[numbers]) - _ALLOWANCE
        evidence[states == ANYTHING] = -0.2
        for number, word in enumerate(words):
            if not word.is_sure and not word.is_remark:
                longest = round((_UNSURE_S + _UNSURE_S_PER_SIGN * len(word.text)) / self.speech.frame_s)
                evidence[np.flatnonzero(numbers == number)[longest:]] = _ALLOWANCE
        totals = np.concatenate([[0], np.cumsum(evidence)])
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        first = int(totals[: stop + 1].argmin())
        by_word = np.bincount(numbers[first:stop] + 1, evidence[first:stop], len(words) + 1)
        word_number = int(by_word[1:].argmax()) if by_word[1:].any() else max(int(numbers[: first + 1].max()), 0)
        inside = np.flatnonzero(numbers[first:stop] == word_number)
        is_unwritten = bool(by_word[0] > by_word[1:].sum())
        first_frame = first + (int(inside[0]) if len(inside) and not is_unwritten else 0)
        # A long clip has more places in which to fit badly by chance.
        score = (totals[stop] - totals[first]) / (1 + np.count_nonzero(states > ANYTHING)) ** _LENGTH_POWER
        return Misfit(float(score), first_frame, word_number, is_unwritten)

    def _familiarity(self, index: int, words: Sequence[Word]) -> Array:
        """For each word, and then for silence: 1, plus how often other clips have taught its rarest three units."""
        own = self.transcripts.words(index) if index in self._sampled else ()
        taught = Counter(triple for word in own for triple in _triples(word.units))
        counts = (min((self._uses[own] - taught[own] for own in _triples(word.units)), default=0) for word in words)
        return np.array([*(count + 1 for count in counts), np.inf])

    def _stretching(self, path: Array, states: Array) -> Array:
        """By how much each frame's state lasts too long, as where it has to cover a word that is not written."""
        starts = np.flatnonzero(np.diff(path, prepend=-1))
        lengths, states = np.diff(starts, append=len(path)), states[starts]
        is_speech, usual = states > ANYTHING, self.trained.usual_frames[states]
        pace = max(lengths[is_speech].sum(), 1) / max(usual[is_speech].sum(), 1)
        excess = np.clip(lengths / usual / pace, _STRETCHED, _MOST_STRETCHED) - _STRETCHED
        pauses, runs = np.append(np.flatnonzero(states == SILENCE), len(states)), np.arange(len(states))
        is_final = (
            pauses[np.searchsorted(pauses, runs)] - runs <= 2 * STEPS
        )  # people draw out the sounds before a pause
        return np.asarray(np.repeat(excess * is_speech * np.where(is_final, 0.5, 1), lengths))


def _triples(units: Units) -> Iterator[tuple[str, ...]]:
    return zip(("", *units), units, (*units[1:], ""), strict=False)
