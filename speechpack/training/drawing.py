"""Random choices that belong to one use of an utterance. They depend on the seed, the epoch, its id and its repeat."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import xxhash

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.training.options import Options

_STIRRING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))  # SplitMix64's shifts and factors


class Uses(NamedTuple):
    """Utterances as an epoch uses them."""

    utterances: Array
    repeats: Array
    """How often the epoch has used each before. It is above 0 only in a mix."""

    @classmethod
    def once(cls, utterances: Array) -> "Uses":
        return cls(utterances, np.zeros_like(utterances))

    def take(self, places: Array | slice) -> "Uses":
        return Uses(self.utterances[places], self.repeats[places])


class Draws:
    def __init__(self, bundle: BundleReader, options: Options) -> None:
        self._bundle, self._seeds = bundle, (int(options.seed), int(options.whole_epoch))

    @cached_property
    def _digests(self) -> Array:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, self._bundle.tags.tolist()), np.uint64, len(self._bundle))

    def uniform(self, uses: Uses, purpose: str) -> Array:
        """A number in [0, 1) for each. A plan needs millions, which generators would be too slow for."""
        bits = self._digests[uses.utterances]
        for salt in (np.uint64(xxhash.xxh3_64_intdigest(f"{self._seeds} {purpose}".encode())), uses.repeats):
            bits = bits + salt.astype(np.uint64)
            for shift, factor in _STIRRING:
                bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return np.asarray((bits >> np.uint64(11)) / 2.0**53)

    def generator(self, utterance: int, repeat: int) -> np.random.Generator:
        key = repr((self._seeds, self._bundle.tags.item(utterance), repeat))
        return np.random.default_rng(xxhash.xxh3_128_intdigest(key.encode()))
