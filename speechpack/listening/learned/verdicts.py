"""Which clips do not say their transcripts. The limit is set on each corpus, with texts that are spoiled on purpose."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.terminal import show_progress
from speechpack.listening.learned.cache import cached
from speechpack.listening.learned.judge import Heard, Judge, Misfit, likelihood
from speechpack.listening.learned.likeness import Lines
from speechpack.listening.learned.swaps import Partner, swapped_pairs
from speechpack.listening.learned.units import Word
from speechpack.listening.shifts import shifted_runs

_TRIAL_S, _MOST_TRIALS = 1500, 600
_LEAST_WORDS, _LEAST_LETTERS = 4, 3  # of a text in which a word is spoiled, and of that word
_LEAST_TRIALS = 20
_NEAR_IN_LENGTH = 8  # lines
_FALSE_ALARMS = 0.027
_MOST_UNCLEAR = 0.005  # those among them that may go to swaps of lines that sound alike
_SURE_FALSE_ALARMS = 0.005  # those among them that score as high as most spoiled texts
_WANTED_POWER = 0.98
_SHARE_IN_BAND = 0.235  # of wrong lines. It is 0.35 of the spoiled ones, but the model has partly learned the others
_LEAST_SWAPS_FOUND = 0.7
_LEAST_CONTRAST = 5  # between the score of a spoiled text and that of a usual line
_LEAST_WINS = 0.75
_MOST_FLAGGED = 0.3
_SHORT_UNITS = 30
_CANDIDATES = 6
_MUTUAL, _ONE_SIDED = 0.75, 0.25  # the most that another's text may score, as a share of the clip's own


@dataclass
class Verdicts:
    limit: float
    swaps_found: float
    """The share of trials with another line of like length that scored above the limit."""
    words_found: float | None
    """The same for a word that was left out or changed, if enough texts have several words."""
    own_text_wins: float | None
    """The share of the trials in which a clip's own text fitted better than the other line."""
    can_judge: bool
    wrong: dict[int, Misfit] = field(default_factory=dict)
    owners: dict[int, int] = field(default_factory=dict)
    """For a clip that says another's transcript, that other. A short one counts only in a swap or a shift."""
    partners: dict[int, int] = field(default_factory=dict)
    """For a short clip that would fit better if it changed lines with another, as would that, the other."""
    runs: list[list[int]] = field(default_factory=list)
    """The clips whose lines have shifted, from one end of each run to the other."""

    @property
    def knows_its_texts(self) -> bool:
        return self.own_text_wins is None or self.own_text_wins >= _LEAST_WINS

    @property
    def obstacle(self) -> str:
        """Why it cannot judge."""
        if self.own_text_wins is None:
            return "too few of its lines differ"
        trial = f"a clip's own line fitted better than another of like length in {self.own_text_wins:.0%} of the trials"
        trial += ", and no limit tells the two apart safely"
        return f"{trial}. The speech may be too little or too noisy, or many of its lines may be wrong"


def judge_texts(judge: Judge, progress: bool) -> Verdicts:
    return cached(judge.key, Verdicts, lambda: _Hearing(judge, progress).verdicts())


def judgeable(judge: Judge) -> Array:
    return np.flatnonzero((judge.transcripts.num_units > 0) & (judge.speech.lengths > 0))


class _Hearing:
    def __init__(self, judge: Judge, progress: bool) -> None:
        self._judge, self._progress, self._words = judge, progress, judge.transcripts.words
        self._clips, self._sizes = judgeable(judge), judge.transcripts.num_units
        self._misfits: dict[int, Misfit] = {}
        self._random, model = np.random.default_rng(0), judge.trained.models[0]
        self._chain = lru_cache(2048)(lambda index: model.script(self._words(index)).chain)

    def verdicts(self) -> Verdicts:
        own, swapped, spoiled = self._score_all()
        scores = np.array([self._misfits[index].score for index in self._clips.tolist()])
        wins = float(np.mean(swapped > own)) if len(swapped) >= _LEAST_TRIALS else None
        if wins is None or wins < _LEAST_WINS:
            return Verdicts(0, 0, None, wins, can_judge=False)
        owners, partners = self._owners(scores, swapped)
        rest = scores[~np.isin(self._clips, [*owners, *partners])]
        unclear = sum(not own.is_clear and index not in owners for index, own in partners.items()) / len(scores)
        is_right = own <= np.quantile(rest, 0.95) if len(rest) else own > 0  # a wrong text cannot be spoiled
        swapped = swapped[is_right] if is_right.any() else swapped
        clearly_wrong = _LEAST_CONTRAST * np.median(scores)
        if np.quantile(swapped, 0.2) <= clearly_wrong:
            return Verdicts(0, 0, None, wins, can_judge=False)
        hears_words = len(spoiled) >= _LEAST_TRIALS and np.median(spoiled) > clearly_wrong
        limit = _limit(rest, spoiled if hears_words else swapped, _FALSE_ALARMS - min(unclear, _MOST_UNCLEAR))
        words_found = float(np.mean(spoiled > limit)) if len(spoiled) >= _LEAST_TRIALS else None
        verdicts = Verdicts(limit, float(np.mean(swapped > limit)), words_found, wins, can_judge=False)
        if verdicts.swaps_found < _LEAST_SWAPS_FOUND or np.sum(rest > limit) > _MOST_FLAGGED * len(scores):
            return verdicts
        wrong = {index for index, misfit in self._misfits.items() if misfit.score > limit}
        unowned = {n for n in self._misfits.keys() - owners.keys() if self._misfits[n].score > limit / 2}
        verdicts.runs = list(shifted_runs(self._showing_order(owners), unowned))
        shifted_or_swapped = {index for run in verdicts.runs for index in run}
        shifted_or_swapped |= {index for index, owner in owners.items() if owners.get(owner) == index}
        wrong |= shifted_or_swapped | partners.keys()
        verdicts.wrong = {index: self._misfits.get(index, Misfit(limit, word=0)) for index in sorted(wrong)}
        verdicts.owners = {
            index: owners[index]
            for index in sorted(wrong & owners.keys())
            if index in shifted_or_swapped or self._sizes[owners[index]] >= _SHORT_UNITS
        }
        verdicts.partners = {index: own.clip for index, own in sorted(partners.items())}
        verdicts.can_judge = True
        return verdicts

    def _score_all(self) -> tuple[Array, Array, Array]:
        """Also returns the scores of the trials: a clip's own text, another line, and texts with a wrong word."""
        judge = self._judge
        trials = judge.speech.sample(self._clips, _TRIAL_S)
        trials = trials[:: 1 + len(trials) // _MOST_TRIALS]
        pool = [word for index in trials for word in self._words(index) if _can_spoil(word)]
        by_size = self._clips[np.argsort(self._sizes[self._clips], kind="stable")]
        places = {index: place for place, index in enumerate(by_size.tolist())}
        pairs, spoiled, tried = [], [], set(trials)
        with show_progress("listening", len(self._clips), shown=self._progress) as advance:
            for index in self._clips.tolist():
                heard, words = judge.hear(index), self._words(index)
                own = self._misfits[index] = judge.misfit(index, heard, words)
                if index in tried:
                    near = by_size[max(places[index] - _NEAR_IN_LENGTH, 0) : places[index] + _NEAR_IN_LENGTH + 1]
                    others = (self._words(other) for other in self._random.permutation(near).tolist())
                    if other := next((other for other in others if _said(other) != _said(words)), None):
                        pairs.append((own.score, judge.misfit(index, heard, other).score))
                    spoiled += [judge.misfit(index, heard, text).score for text in self._spoiled(words, pool)]
                advance(1)
        own_scores, swapped = np.array(pairs).reshape(-1, 2).T
        return own_scores, swapped, np.array(spoiled)

    def _spoiled(self, words: list[Word], pool: list[Word]) -> Iterator[list[Word]]:
        """With a word left out, and with one changed."""
        places = [place for place, word in enumerate(words) if _can_spoil(word)]
        if len(words) >= _LEAST_WORDS and len(places) > 1:
            for new in ([], [pool[self._random.integers(len(pool))]]):
                place = self._random.choice(places)
                if _said(new) != _said([words[place]]):
                    yield [*words[:place], *new, *words[place + 1 :]]

    def _owners(self, scores: Array, swapped: Array) -> tuple[dict[int, int], dict[int, Partner]]:
        """The clips that say another one's text, and the short ones that would fit better if two changed lines."""
        is_short, least_wrong = self._sizes[self._clips] < _SHORT_UNITS, float(np.quantile(swapped, 0.05))
        is_doubtful = scores > min(np.quantile(scores, 0.9), least_wrong)
        doubtful = self._clips[is_doubtful | (is_short & (scores > np.quantile(scores, 0.5)))]
        lines = Lines(self._judge, doubtful)
        best: dict[int, tuple[int, float]] = {}
        with show_progress("comparing", len(doubtful), shown=self._progress) as advance:
            for index in doubtful.tolist():
                heard = self._judge.hear(index)
                others = lines.like(heard, _CANDIDATES)
                owner = self._likeliest(index, heard, {index, *others, *self._misfits.keys() & {index - 1, index + 1}})
                if (score := self._judge.misfit(index, heard, self._words(owner)).score) < least_wrong:
                    best[index] = owner, (score + 1) / (self._misfits[index].score + 1)
                advance(1)
        owners = {index: owner for index, (owner, share) in best.items() if share < _ONE_SIDED}
        for index, (owner, share) in best.items():
            if share < _MUTUAL and self._prefers(owner, index, least_wrong) and owners.get(owner, index) == index:
                owners |= {index: owner, owner: index}
        unsure = np.flatnonzero((self._sizes == 0) & (self._judge.speech.lengths > 0)).tolist()
        suspects = [*doubtful[self._sizes[doubtful] < _SHORT_UNITS].tolist(), *filter(self._words, unsure)]
        return owners, swapped_pairs(self._judge, suspects, Lines(self._judge, self._clips[is_short]))

    def _showing_order(self, owners: dict[int, int]) -> dict[int, int]:
        """Without the owners whose words another line near them has too, since the clip may as well say that."""
        lines = {index: tuple(_said(self._words(index))) for index in {*owners, *owners.values()}}
        counts = Counter(lines.values())

        def is_told_apart(index: int, owner: int) -> bool:
            if abs(owner - index) > 1:
                return counts[lines[owner]] == 1
            opposite = 2 * index - owner
            return opposite not in self._misfits or tuple(_said(self._words(opposite))) != lines[owner]

        return {index: owner for index, owner in owners.items() if is_told_apart(index, owner)}

    def _likeliest(self, index: int, heard: Heard, lines: Iterable[int]) -> int:
        """Of lines with the same words, the nearest. Unlike a score, a likelihood does not favour unsure words."""
        return max(
            sorted(lines, key=lambda line: (abs(line - index), line)),
            key=lambda line: likelihood(heard, self._chain(line)),
        )

    def _prefers(self, index: int, other: int, least_wrong: float) -> bool:
        score = self._judge.misfit(index, self._judge.hear(index), self._words(other)).score
        return score < least_wrong and (score + 1) / (self._misfits[index].score + 1) < _MUTUAL


def _can_spoil(word: Word) -> bool:
    return word.is_sure and len(word.units) >= _LEAST_LETTERS


def _said(words: Sequence[Word]) -> list[str]:
    return [unit for word in words if word.is_sure for unit in word.units]


def _limit(scores: Array, spoiled: Array, allowed: float) -> float:
    """The lowest score with the ``allowed`` share of right lines above it, or one that finds nearly all trials.

    The corpus may have wrong lines of its own. Those above the spoiled texts' median are counted, and the band just
    above it shows how many more lie below.
    """
    if not len(scores):
        return float(np.median(spoiled))
    lowest, middle, upper = np.quantile(spoiled, [1 - _WANTED_POWER, 0.5, 0.85])
    high = float(np.mean(scores > middle))
    wrong_above = max(high - _SURE_FALSE_ALARMS, 0)
    wrong_in_all = np.mean((scores > middle) & (scores <= upper)) / _SHARE_IN_BAND * wrong_above / max(high, 1e-9)
    limits = np.linspace(lowest, middle, 200)
    shares = [1 - np.searchsorted(np.sort(own), limits, "right") / len(own) for own in (scores, spoiled)]
    false_alarms = shares[0] - wrong_above - wrong_in_all * (shares[1] - 0.5)
    too_low = np.flatnonzero(false_alarms > allowed)
    limit = limits[min(too_low[-1] + 1, len(limits) - 1)] if len(too_low) else lowest
    # In a small corpus, two lines that stand far apart from all others would count as its false alarms.
    return float(min(limit, max(lowest, _LEAST_CONTRAST * np.quantile(scores, 0.9))))
