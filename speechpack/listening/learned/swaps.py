"""Short clips that say each other's lines.

A word that only one clip has gives a low score even where it is wrong. But if two clips each fit the other's line
better than their own, neither a hard word nor an odd recording explains it.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from speechpack.listening.learned.judge import Judge, likelihood
from speechpack.listening.learned.likeness import Lines

_COMPARED, _TRIED = 150, 10  # lines for each clip
_WEIGHT_OF_CONTEXTS = 0.2  # units in context have partly learned a wrong line, where no other clip has its word
_LEAST_GAIN, _CLEAR_GAIN = 20.0, 200.0  # nats


class Partner(NamedTuple):
    clip: int
    is_clear: bool
    """Otherwise the two may only sound alike, as "for" and "four" do."""


def swapped_pairs(judge: Judge, doubtful: Sequence[int], lines: Lines) -> dict[int, Partner]:
    """For both clips of each pair, the other. One of the two is ``doubtful``, and the other is among ``lines``."""
    pairs: dict[int, Partner] = {}
    search = _Search(judge, lines)
    for gain, first, second in sorted((pair for index in doubtful for pair in search.pairs_of(index)), reverse=True):
        is_clear, fits_anything = gain > _CLEAR_GAIN, not judge.transcripts.num_units[first]
        if first not in pairs and second not in pairs and (is_clear or not fits_anything):
            pairs |= {first: Partner(second, is_clear), second: Partner(first, is_clear)}
    return pairs


class _Search:
    def __init__(self, judge: Judge, lines: Lines) -> None:
        self._lines, words, trained = lines, judge.transcripts.words, judge.trained
        self._heard = lru_cache(_COMPARED)(judge.hear)
        self._heard_plainly = lru_cache(_COMPARED)(judge.hear_plainly)
        self._chain = lru_cache(4096)(lambda line: trained.models[0].script(words(line)).chain)
        self._plain_chain = lru_cache(4096)(lambda line: trained.plain.script(words(line)).chain)

    def pairs_of(self, index: int) -> Iterator[tuple[float, int, int]]:
        """With what both clips would gain by the swap."""
        plainly = self._heard_plainly(index)
        alike = self._lines.like(self._heard(index), _COMPARED)
        for other in sorted(alike, key=lambda line: -likelihood(plainly, self._plain_chain(line)))[:_TRIED]:
            gain = self._gain(index, other)
            if gain > 0 and (gain_of_other := self._gain(other, index)) > max(_LEAST_GAIN - gain, 0):
                yield gain + gain_of_other, index, other

    def _gain(self, index: int, line: int) -> float:
        return self._fit(index, line) - self._fit(index, index)

    def _fit(self, index: int, line: int) -> float:
        plain = likelihood(self._heard_plainly(index), self._plain_chain(line))
        in_context = likelihood(self._heard(index), self._chain(line))
        return (1 - _WEIGHT_OF_CONTEXTS) * plain + _WEIGHT_OF_CONTEXTS * in_context
