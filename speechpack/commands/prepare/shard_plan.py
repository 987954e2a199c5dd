"""All that is known about a set of utterances before their audio is decoded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from speechpack.audio.recording import Segment
from speechpack.audio.source import Location, order_of
from speechpack.bundle.schema import StreamInfo
from speechpack.commands.prepare.facts import as_dict
from speechpack.commands.prepare.sources import Task
from speechpack.core.arrays import Array
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.cells import Cell
from speechpack.streams.labeller import Labeller
from speechpack.streams.recipe import Recipe

_BATCH_SECONDS = 300
_BATCH_UTTERANCES = 256

AUDIO_INFO = np.dtype([("rate", "i4"), ("samples", "i8"), ("exact", "?"), ("source_s", "f8")])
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

    def tasks(self, positions: Sequence[int]) -> list[Task]:
        utterances = map(self.utterances.__getitem__, positions)
        tasks = [Task(n, u.id, u.location, u.segment) for n, u in zip(positions, utterances, strict=True)]
        if (channel := self.recipe.audio.picked_channel) is not None:
            for task in tasks:
                # Many corpora give every recording the first side as a placeholder, so the recipe may overrule that.
                if task.segment.channel is None and task.segment.side in (None, 0):
                    task.segment = task.segment._replace(channel=channel)
        if self.partners:
            for task in tasks:
                task.partners = {
                    folder: _partner(task, *found[task.position]) for folder, found in self.partners.items()
                }
        if self.identities is not None:
            for task in tasks:
                identity = as_dict(self.identities, task.position)
                task.identity = identity if identity["source_rate"] else None
        return tasks

    def batches(self, positions: Iterable[int], jobs: int) -> Iterator[list[Task]]:
        """Batches for workers, in the order of their containers. A recording's segments stay together."""
        utterances = self.utterances
        order = list(positions)
        if any(utterances[n].segment.start or not isinstance(utterances[n].audio, str) for n in order):
            order.sort(key=lambda n: (*order_of(utterances[n].location), utterances[n].segment.start))
        ends_s = np.cumsum(self.audio_info["samples"][order] / self.recipe.audio.sample_rate)
        start = 0
        while start < len(order):
            start_s = ends_s[start - 1] if start else 0.0
            # Batches shrink towards the end, so that the workers finish together.
            share_s, first = (ends_s[-1] - start_s) / (2 * max(jobs, 1)), utterances[order[start]].audio
            if isinstance(first, Cell):  # a worker must read its row group from the start, so it gets most of one
                most_s, stop = share_s, _end_of_group(utterances, order, start)
            else:
                most_s, stop = min(_BATCH_SECONDS, share_s), start + _BATCH_UTTERANCES
            stop = min(int(np.searchsorted(ends_s, start_s + most_s, "right")) + 1, stop)
            while stop < len(order) and utterances[order[stop]].audio == utterances[order[stop - 1]].audio:
                stop += 1
            yield self.tasks(order[start:stop])
            start = stop


def _end_of_group(utterances: Sequence[ListedUtterance], order: Sequence[int], start: int) -> int:
    """Where the run of utterances ends that are in one row group."""
    group, most = order_of(utterances[order[start]].location)[:-1], min(len(order), start + 8 * _BATCH_UTTERANCES)
    return next((n for n in range(start, most) if order_of(utterances[order[n]].location)[:-1] != group), most)


def _partner(task: Task, path: str, spans_recording: bool) -> tuple[Location, Segment]:
    return path, task.segment if spans_recording else task.segment._replace(start=0.0, end=None)
