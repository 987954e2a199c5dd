"""For each row, another utterance of the same speaker."""

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError
from speechpack.training import ordering
from speechpack.training.drawing import Uses
from speechpack.training.options import Options
from speechpack.training.plan import fitting
from speechpack.training.source import Source


class References:
    """They come from the utterances that ``ids`` allows, and that are not too long."""

    def __init__(self, source: Source, options: Options) -> None:
        bundle, self._draws = source.bundle, source.draws
        if (speakers := bundle.texts("speaker")) is None:
            raise UsageError(f"batches: reference='speaker' needs speakers, and {bundle.name} has none")
        numbers: dict[str | int, int] = {}  # an unknown speaker is nobody else
        owners = (numbers.setdefault(speaker or index, len(numbers)) for index, speaker in enumerate(speakers))
        self._count, self._speakers = len(bundle), np.fromiter(owners, np.int64, len(bundle))
        allowed = ordering.chosen(bundle, options)
        pool = allowed[fitting(source, Uses.once(allowed), options)] if options.skip_long else allowed
        self._keys = np.sort(self._speakers[pool] * self._count + pool)
        self.alone = pool[np.bincount(self._speakers[pool])[self._speakers[pool]] == 1]
        """The utterances that are their own reference."""

    def of(self, uses: Uses) -> Uses:
        lowest = self._speakers[uses.utterances] * self._count
        first, own, stop = np.searchsorted(self._keys, [lowest, lowest + uses.utterances, lowest + self._count])
        steps = 1 + (self._draws.uniform(uses, "reference") * (stop - first - 1)).astype(np.int64)
        places = first + (own - first + steps) % np.maximum(stop - first, 1)
        others: Array = self._keys.take(places, mode="clip") % self._count if len(self._keys) else uses.utterances
        return Uses(np.where(stop > first, others, uses.utterances), np.where(stop > first, 0, uses.repeats))
