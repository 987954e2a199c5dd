"""The rows of a shard's streams of labels. They need no audio, so the main process makes them."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.draft import Draft
from speechpack.bundle.rows import RowWriter
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.core.arrays import Array, boundaries, spans
from speechpack.streams.extractor import Extractor
from speechpack.streams.labeller import Timing

_RUN_UTTERANCES = 128


class Labels:
    """The labels of some of a plan's utterances, whose ``num_samples`` and ``trim_start`` are among their ``facts``."""

    def __init__(
        self,
        plan: ShardPlan,
        extractor: Extractor,
        positions: Array,
        facts: Array,
        read: Callable[[str, int], Array] | None = None,
    ) -> None:
        """``read`` gives an audio stream's rows for the n-th of these utterances. The lengths do not need it."""
        self._plan, self._extractor, self._positions, self._facts, self._read = plan, extractor, positions, facts, read

    def _timing(self, number: int) -> Timing:
        position, read = self._positions.item(number), self._read
        rows = self._extractor.count_rows(self._facts["num_samples"].item(position))
        trimmed_s = self._facts["trim_start"].item(position) / self._plan.recipe.audio.sample_rate
        return Timing(rows, trimmed_s, None if read is None else lambda name: read(name, number))

    def _runs(self, name: str) -> Iterator[tuple[Array, list[int]]]:
        """The joined rows of a few utterances at a time, and how many each has."""
        labeller, encoded = self._plan.labellers[name], self._plan.labels[name]
        for start, stop in spans(len(self._positions), _RUN_UTTERANCES):
            positions = self._positions[start:stop].tolist()
            timings = map(self._timing, range(start, stop))
            yield labeller.joined_rows([encoded[position] for position in positions], timings)

    def lengths(self, name: str) -> Array:
        return np.fromiter((length for _, lengths in self._runs(name) for length in lengths), np.int64)

    def crcs(self, name: str) -> Array:
        pieces = (
            rows[start:stop]
            for rows, lengths in self._runs(name)
            for start, stop in pairwise(boundaries(np.array(lengths)).tolist())
        )
        return np.fromiter(map(crc32, pieces), np.uint32)

    def write(self, name: str, draft: Draft) -> None:
        """Write a stream into a draft that was laid out for just these utterances."""
        with RowWriter(draft.path, {name: draft.streams[name]}) as writer:
            first = 0
            for rows, lengths in self._runs(name):
                writer.write_joined(name, draft.slots(name, np.arange(first, first + len(lengths))), rows)
                first += len(lengths)
