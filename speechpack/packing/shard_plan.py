"""All that is known about a set of utterances before their audio is decoded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from speechpack.audio.recording import Segment
from speechpack.audio.source import Location
from speechpack.bundle.rows import Slot
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.corpus.record import ListedUtterance
from speechpack.packing.facts import as_dict
from speechpack.packing.journal import Pointer
from speechpack.packing.sources import Task
from speechpack.streams.labeller import Labeller, Timing
from speechpack.streams.recipe import Recipe

_BATCH_SECONDS = 300
_BATCH_UTTERANCES = 256

AUDIO_INFO = np.dtype([("rate", "i4"), ("samples", "i8"), ("exact", "?")])
"""From the headers: the source's rate, the samples at the recipe's rate, and whether decoding will give just that."""


@dataclass(frozen=True)
class ShardPlan:
    """The utterances of a corpus or of one shard, with a value for each in every sequence."""

    recipe: Recipe
    raw_rate: int | None
    utterances: Sequence[ListedUtterance]
    audio_info: Array
    made_streams: Mapping[str, StreamInfo]
    partners: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each paired folder, each utterance's file there and whether that spans its whole recording."""
    labellers: Mapping[str, Labeller[Any]] = field(default_factory=dict)
    labels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    reused_labels: Mapping[str, Array] = field(default_factory=dict)
    """For each stream of labels, whether an utterance's came from an earlier bundle."""
    identities: Array | None = None
    """The digests of the sources, if there is anything to reuse. They are zero where a source cannot be read."""

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return {name: self.made_streams[name] for name in self.recipe.streams}

    def take(self, positions: Sequence[int]) -> "ShardPlan":
        if len(positions) == len(self.utterances):
            return self
        chosen = np.array(positions, np.intp)
        return replace(
            self,
            utterances=[self.utterances[n] for n in positions],
            audio_info=self.audio_info[chosen],
            identities=None if self.identities is None else self.identities[chosen],
            reused_labels={name: values[chosen] for name, values in self.reused_labels.items()},
            partners={name: [values[n] for n in positions] for name, values in self.partners.items()},
            labels={name: [values[n] for n in positions] for name, values in self.labels.items()},
        )

    def task(self, position: int, earlier: Sequence[Pointer] = (), slots: Mapping[str, Slot] | None = None) -> Task:
        utterance, channel = self.utterances[position], self.recipe.audio.picked_channel
        segment = utterance.segment
        # Many corpora give every recording the first side as a placeholder, so the recipe may overrule that one.
        if segment.channel is None and segment.side in (None, 0) and channel is not None:
            segment = segment._replace(channel=channel)
        sources: dict[str | None, tuple[Location, Segment]] = {None: (utterance.location, segment)}
        for folder, partners in self.partners.items():
            path, spans_recording = partners[position]
            sources[folder] = path, segment if spans_recording else segment._replace(start=0.0, end=None)
        identity = None if self.identities is None else as_dict(self.identities, position)
        if identity and not identity["source_rate"]:
            identity = None
        return Task(position, utterance.id, sources, identity, earlier, slots or {})

    def label_rows(self, position: int, audio_rows: Mapping[str, int], trim_start: int) -> dict[str, Array]:
        """An utterance's streams of labels, once its length is known."""
        timing = Timing(audio_rows, trim_start / self.recipe.audio.sample_rate)
        return {name: labeller.rows(self.labels[name][position], timing) for name, labeller in self.labellers.items()}

    def batches(self, positions: Iterable[int], jobs: int) -> Iterator[list[int]]:
        """Batches for workers. A recording's segments stay together, in order of their start."""
        utterances = self.utterances
        order = list(positions)
        if any(utterances[n].segment.start for n in order):
            order.sort(key=lambda n: (str(utterances[n].audio), utterances[n].segment.start))
        seconds = self.audio_info["samples"] / self.recipe.audio.sample_rate
        left = float(seconds[order].sum())
        batch: list[int] = []
        held = most = 0.0
        for position in order:
            is_full = len(batch) >= _BATCH_UTTERANCES or held > most
            if is_full and utterances[position].audio != utterances[batch[-1]].audio:
                yield batch
                batch, held, left = [], 0.0, left - held
            if not batch:  # batches shrink towards the end, so that the workers finish together
                most = min(_BATCH_SECONDS, left / (2 * max(jobs, 1)))
            batch.append(position)
            held += seconds.item(position)
        if batch:
            yield batch
