"""A set of utterances with all that is known of them before decoding: a whole corpus, or one shard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from speechpack.audio.recording import Segment
from speechpack.audio.source import Location
from speechpack.core.arrays import Array
from speechpack.corpus.record import ListedUtterance
from speechpack.packing.worker import Task
from speechpack.streams.labeller import Labeller
from speechpack.streams.recipe import Recipe

_BATCH_SECONDS = 300
_BATCH_UTTERANCES = 256

AUDIO_INFO = np.dtype([("rate", "i4"), ("samples", "i8"), ("exact", "?")])
"""From the headers: the source's rate, the samples at the recipe's rate, and whether decoding will give just that."""


@dataclass(frozen=True)
class ShardPlan:
    recipe: Recipe
    raw_rate: int | None
    utterances: Sequence[ListedUtterance]
    heard: Array
    partners: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each paired folder, each utterance's file there and whether that spans its whole recording."""
    labellers: Mapping[str, Labeller[Any]] = field(default_factory=dict)
    labels: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def take(self, positions: Sequence[int]) -> "ShardPlan":
        if len(positions) == len(self.utterances):
            return self
        return replace(
            self,
            utterances=[self.utterances[n] for n in positions],
            heard=self.heard[np.array(positions, np.intp)],
            partners={name: [values[n] for n in positions] for name, values in self.partners.items()},
            labels={name: [values[n] for n in positions] for name, values in self.labels.items()},
        )

    def item(self, position: int) -> Task:
        utterance, channel = self.utterances[position], self.recipe.audio.picked_channel
        segment = utterance.segment
        if segment.channel is None and channel is not None:
            segment = segment._replace(channel=channel)
        sources: dict[str | None, tuple[Location, Segment]] = {None: (utterance.location, segment)}
        for folder, partners in self.partners.items():
            path, spans_recording = partners[position]
            sources[folder] = path, segment if spans_recording else Segment(channel=segment.channel)
        return Task(position, utterance.id, sources)

    def batches(self, positions: Iterable[int], jobs: int) -> Iterator[list[int]]:
        """Batches for workers. A recording's segments stay together, in order of their start."""
        utterances = self.utterances
        order = list(positions)
        if any(utterances[n].segment.start for n in order):
            order.sort(key=lambda n: (str(utterances[n].audio), utterances[n].segment.start))
        seconds = self.heard["samples"] / self.recipe.audio.sample_rate
        left = float(seconds[order].sum())
        batch: list[int] = []
        held = 0.0
        for position in order:
            # Batches shrink towards the end, so that the workers finish together.
            is_full = len(batch) >= _BATCH_UTTERANCES or held > min(_BATCH_SECONDS, left / (2 * max(jobs, 1)))
            if is_full and utterances[position].audio != utterances[batch[-1]].audio:
                yield batch
                batch, held, left = [], 0.0, left - held
            batch.append(position)
            held += seconds.item(position)
        if batch:
            yield batch
