"""Finds the transcripts that are not what a CTC model hears, and the runs of lines that have slipped."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from speechpack.audio.clip import resampled
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import extras_of
from speechpack.commands.inspect.findings import Finding
from speechpack.core.errors import SpeechpackError, UsageError, some
from speechpack.core.terminal import show_progress
from speechpack.listening.comparison import Comparison, Mismatch, compare, likeness, words_of
from speechpack.listening.models import CtcModel
from speechpack.listening.shifts import shifted_runs
from speechpack.streams.kinds.text import language_among

_RUN = 5
_MAX_USERS = 50
_CANDIDATES = 3
_COMPARED = 400  # letters
_LEAST_LIKENESS, _LEAST_FOR_NEIGHBOUR = 0.8, 0.55


class Letters(NamedTuple):
    written: list[int]
    heard: list[int]


def _runs(letters: list[int]) -> set[tuple[int, ...]]:
    return {tuple(letters[n : n + _RUN]) for n in range(max(1, min(len(letters), _COMPARED) - _RUN + 1))}


def find_owners(clips: Mapping[int, Letters]) -> dict[int, int]:
    """For the clips that say another's transcript, that other. Neighbours are preferred, and need be less alike.

    The list may have had another order than the bundle, so all transcripts are searched, by runs of letters.
    """
    users: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, letters in clips.items():
        for run in _runs(letters.written):
            users[run].append(index)
    owners = {}
    for index, letters in clips.items():
        heard = letters.heard[:_COMPARED]
        shared = Counter(other for run in _runs(heard) if len(own := users.get(run, ())) <= _MAX_USERS for other in own)
        least = {other: _LEAST_LIKENESS for other, _ in shared.most_common(_CANDIDATES)}
        least |= {other: _LEAST_FOR_NEIGHBOUR for other in (index - 1, index + 1) if other in clips}
        alike = {other: likeness(heard, clips[other].written[:_COMPARED]) for other in {index, *least}}
        fitting = [other for other in least if alike[other] >= least[other] and alike[other] > alike[index]]
        if fitting:
            owners[index] = max(fitting, key=lambda other: alike[other] + 0.1 * (abs(other - index) == 1))
    return owners


_MAX_S, _MAX_CHARACTERS = 300, 6000
_TRIAL_CLIPS = 20
_LEAST_TRIAL_CLIPS = 4
_HOPELESS_SHARE = 0.7
_FAR_OFF = 2
_DOUBTFUL = 0.25  # a difference of this size counts if the clip says another's transcript
_NEARLY_EXACT = 0.1
_ROUGH = 0.2  # a clip may pass for its text although it is heard with other letters, and then shows no fit
_LEAST_GROUP, _SMALL_GROUP = 3, 4  # in a small one, a few wrong texts are most of its clips
_STANDS_OUT = 4  # times the usual difference of clips that the model does not fit
_SHORT_LETTERS = 15
_MAX_SHOWN = 300


@dataclass
class _Suspect:
    comparison: Comparison
    letters: Letters
    heard: str


class Listener:
    def __init__(self, bundle: BundleReader, model: CtcModel) -> None:
        if (texts := bundle.texts("transcript")) is None:
            raise SpeechpackError(f"{bundle.name} has no transcripts to compare; `segment --transcribe` makes them")
        self._bundle, self._model, self._texts = bundle, model, texts
        self._suspects: dict[int, _Suspect] = {}
        self._numbers_as_spelled: list[bool] = []
        self._sizes: dict[int, float] = {}
        self._done: set[int] = set()
        self._unjudged: list[int] = []
        self.notes: list[str] = []

    def findings(self, progress: bool, only: int | None = None) -> list[Finding]:
        """Those of all utterances, or of ``only`` one."""
        spread = np.unique(np.linspace(0, len(self._bundle) - 1, _TRIAL_CLIPS).astype(int)).tolist()
        if self._model.speller.share_in_alphabet("".join(self._texts[index] for index in spread)) < 0.5:
            return [_of_corpus("the model lacks most letters of the transcripts; name one for their language")]
        with show_progress("listening", len(self._bundle), shown=progress) as advance:
            for index in spread if only is None else [only]:
                self._listen(index)
            if hopeless := self._if_hopeless():
                return [hopeless]
            for index in self._bundle.in_reading_order(range(len(self._bundle))) if only is None else ():
                self._listen(index)
                advance(1)
        if self._unjudged:
            why = f"they last over {_MAX_S} s, or have no word in the model's letters"
            ids = some(map(self._id, sorted(self._unjudged)), 20)
            self.notes.append(f"{len(self._unjudged)} utterances were not compared, since {why}: {ids}")
        return self._judge()

    def _id(self, index: int) -> str:
        return repr(self._bundle[index].id)

    def _spelled(self, index: int) -> list[int]:
        words = words_of(self._texts[index][:_MAX_CHARACTERS], self._model.speller, self._model.blank)
        return [token for word in words for token in word.tokens if token != self._model.blank]

    def _listen(self, index: int) -> None:
        if index in self._done:
            return
        self._done.add(index)
        model, text = self._model, self._texts[index]
        is_long = len(text) > _MAX_CHARACTERS or (self._bundle[index].duration or 0) > _MAX_S
        if is_long or not self._spelled(index) or model.speller.share_in_alphabet(text) < 0.5:
            self._unjudged.append(index)
            return
        samples, rate = self._bundle.audio(index), self._bundle.audio_rate
        key = f"{xxhash.xxh3_128_hexdigest(samples.tobytes())} at {rate}"
        emissions = model.listen(key, lambda: resampled([samples], rate, model.rate))
        words = words_of(text, model.speller, model.blank)
        comparison, stop = compare(emissions, text, words), len(emissions.frames)
        self._numbers_as_spelled += comparison.numbers_as_spelled
        letters = Letters(self._spelled(index), emissions.letters(0, stop).tolist())
        is_rough = likeness(letters.heard[:_COMPARED], letters.written[:_COMPARED]) < _LEAST_LIKENESS
        self._sizes[index] = max(comparison.lenient.size, _ROUGH * is_rough)
        if max(comparison.lenient.size, comparison.strict.size) > _DOUBTFUL:
            self._suspects[index] = _Suspect(comparison, letters, emissions.text(0, stop))

    def _if_hopeless(self) -> Finding | None:
        """Whether the clips that were tried are so far off that the rest is not worth the time. A shift is not."""
        tried = len(self._done) - len(self._unjudged)
        far_off = 0
        for index, suspect in self._suspects.items():
            near = range(max(0, index - 2), min(index + 3, len(self._bundle)))
            letters = {n: Letters(self._spelled(n), []) for n in near} | {index: suspect.letters}
            far_off += suspect.comparison.lenient.size > _FAR_OFF and not find_owners(letters)
        if tried < _LEAST_TRIAL_CLIPS or far_off < _HOPELESS_SHARE * tried:
            return None
        index, suspect = max(self._suspects.items(), key=lambda pair: pair[1].comparison.lenient.size)
        return _of_corpus(
            f"{far_off} of {tried} clips that were tried sound nothing like their text, such as {self._id(index)}, "
            f"heard as {suspect.heard[:100]!r}; the model is for another language, or the list for other audio"
        )

    def _judge(self) -> list[Finding]:
        knows_numbers = 2 * sum(self._numbers_as_spelled) > len(self._numbers_as_spelled)
        differences = {
            index: suspect.comparison.strict if knows_numbers else suspect.comparison.lenient
            for index, suspect in self._suspects.items()
        }
        doubtful = [index for index, difference in differences.items() if difference.size > _DOUBTFUL]
        owners = find_owners({index: self._suspects[index].letters for index in doubtful})
        is_short = {index: len(self._suspects[index].letters.written) < _SHORT_LETTERS for index in doubtful}
        unowned = {n for n in doubtful if n not in owners and (differences[n].size > 1 or is_short[n])}
        run_of = {index: run for run in shifted_runs(owners, unowned) for index in run}
        # An owner that is not sure to be wrong itself, and says nobody else's text, is a mere namesake.
        wrong = {index: differences[index] for index in doubtful if differences[index].size > 1 or index in run_of}
        wrong |= {n: differences[n] for n, owner in owners.items() if owner in wrong or owner in owners}
        unexplained = wrong.keys() - owners.keys() - run_of.keys()
        misfits, excused = self._misfits(self._sizes | dict.fromkeys(owners, 0), unexplained)  # those were heard well
        excused |= {index for index, owner in owners.items() if owner in excused and index not in run_of}
        return misfits + [self._finding(n, wrong[n], owners.get(n), run_of.get(n)) for n in wrong if n not in excused]

    def _misfits(self, sizes: Mapping[int, float], unexplained: set[int]) -> tuple[list[Finding], set[int]]:
        """A finding for each corpus, language or speaker that the model does not fit, and the clips that this excuses.

        Where it fits, most clips match their text exactly, however wrong the others are. Elsewhere hardly any does.
        """
        groups = defaultdict[str, list[int]](list)
        for index in sizes:
            utterance = self._bundle[index]
            for kind, name in (("language", language_among(utterance.extra)), ("speaker", utterance.speaker)):
                groups[f"the {kind} {name!r}"] += [index] if name else []
        large = (own for own in groups.values() if len(own) > _SMALL_GROUP)
        fitting = {index for own in large if np.median([sizes[n] for n in own]) <= _NEARLY_EXACT for index in own}
        rest = [index for index in sizes if index not in fitting]
        ordered = {**groups, "the rest of this corpus": rest} if fitting else {"this corpus": rest, **groups}
        findings, excused = [], set[int]()
        for what, indices in ordered.items():
            if len(indices) < _LEAST_GROUP:
                continue
            ranked = sorted(sizes[index] for index in indices)
            lower, usual = ranked[(len(ranked) - 1) // 4], np.median(ranked)
            alike = {index for index in unexplained.intersection(indices) if sizes[index] <= _STANDS_OUT * usual}
            may_all_be_wrong = len(indices) <= _SMALL_GROUP and 2 * len(alike) > len(indices)
            least = 2 * _DOUBTFUL if may_all_be_wrong else _NEARLY_EXACT
            if lower > least and usual > _DOUBTFUL and alike - excused:
                excused |= alike
                detail = f"the model does not fit {what}: it makes errors in most of {len(indices)} clips"
                spared = f"its suspects are not flagged ({some(map(self._id, sorted(alike)), 3)})"
                advice = "name a model for that language, accent or sound, or check that the list is for this audio"
                findings.append(_of_corpus(f"{detail}, so {spared}; {advice}"))
        return findings, excused

    def _finding(self, index: int, difference: Mismatch, owner: int | None, run: list[int] | None) -> Finding:
        heard = self._suspects[index].heard
        parts = [difference.where if owner is None else f"it says the text of {self._id(owner)}"]
        if run:
            parts.insert(0, f"{len(run)} lines are shifted, from {self._id(run[0])} to {self._id(run[-1])}")
        parts.append(f"heard {heard[:_MAX_SHOWN] + '...' * (len(heard) > _MAX_SHOWN)!r}" if heard else "heard nothing")
        severity = 4 if run else 1.5 + float(np.log(max(difference.size, 1)))
        return Finding(
            index, "shifted_text" if run else "wrong_text", "; ".join(parts), severity, facts={"heard": heard}
        )


def language_of(bundle: BundleReader, model: str) -> str:
    """The one language of a corpus, for a model that needs to know it."""
    languages = {str(extra.get("language") or "") for extra in extras_of(bundle)}
    if len(languages) != 1 or "" in languages:
        raise UsageError(
            f"{model} has weights for each language, and {bundle.name} does not list just one; give it a column "
            "`language` with `update --columns`, or choose one with --where"
        )
    return languages.pop()


def _of_corpus(detail: str) -> Finding:
    return Finding(None, "wrong_text", detail, 0)
