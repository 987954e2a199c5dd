"""What a split remembers: the part of every clip that it ever had, and its exclusions. Both go by a clip's sound."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

import msgspec
from msgspec import Struct

from speechpack.bundle.clips import KnownClip, Source, clips_of, follow
from speechpack.bundle.decisions import decisions_of
from speechpack.bundle.reader import BundleReader
from speechpack.core.limits import ROUNDING_S

LINKING = "-"
"""In the place of a part: the clip would link two, and so is in none."""


class Exclusion(Struct, array_like=True, gc=False):
    given_ids: list[str]
    clip: KnownClip
    kept_by: str
    """The row of corrections that kept the clip at the time, if any. A later one brings it back."""


class SplitRecord(Struct, omit_defaults=True, kw_only=True):
    """Every part holds this, so that none is forgotten if its file is lost."""

    members: dict[str, list[KnownClip]] = {}
    """By part. Of a training part, only the clips that are not in its own file."""
    training: list[str] = []
    exclusions: list[Exclusion] = []
    lists: str = ""
    """The digest of the ids that ``--part`` gave."""


class Memory:
    """An earlier split's record, as it applies to a bundle's utterances."""

    def __init__(self, record: SplitRecord, bundle: BundleReader) -> None:
        self.lists, self._bundle, self._exclusions = record.lists, bundle, list(record.exclusions)
        self._excluded: dict[int, Exclusion] = {}
        self.parts: dict[int, str] = {}
        """The part of each utterance whose sound was in one."""
        self.inherited: dict[int, str] = {}
        """That of each new sound which takes the place of one that is gone: as another cut, or under its id."""
        self._absent = defaultdict[str, list[KnownClip]](list)
        old = [(name, clip) for name, clips in record.members.items() for clip in clips]
        if old:
            pairs = self._follow([clip for _, clip in old])
            for number, (name, clip) in enumerate(old):
                if number in pairs:
                    self.parts[pairs[number]] = name
                else:
                    self._absent[name].append(clip)
            self._inherit()
        if self._exclusions:
            self._follow_exclusions([clip for _, clip in old])

    @cached_property
    def _clips(self) -> list[KnownClip]:
        return list(clips_of(self._bundle))

    def _follow(self, old: Sequence[KnownClip]) -> dict[int, int]:
        """Where no sound is known, as in another tool's file, the id must do."""
        pairs = follow(old, self._clips)
        for number, clip in enumerate(old):
            index = None if number in pairs else self._bundle.find(clip.id)
            if index is not None and not (clip.sound and self._clips[index].sound):
                pairs[number] = index
        return pairs

    def _inherit(self) -> None:
        absent = {name: clips for name, clips in self._absent.items() if name != LINKING}
        by_id = {clip.id: name for name, clips in absent.items() for clip in clips}
        cuts = defaultdict[str, list[tuple[Source, str]]](list)
        for name, clips in absent.items():
            for source in filter(None, (clip.source for clip in clips)):
                cuts[source.digest].append((source, name))
        timelines = {digest: _Timeline(own) for digest, own in cuts.items()}
        for index, clip in enumerate(self._clips):
            if index not in self.parts:
                timeline = timelines.get(clip.source.digest) if clip.source else None
                names = timeline.parts_over(clip.source) if timeline and clip.source else set()
                if name := LINKING if len(names) > 1 else min(names, default=by_id.get(clip.id, "")):
                    self.inherited[index] = name

    def _follow_exclusions(self, members: Sequence[KnownClip]) -> None:
        """The other members stay themselves, so that an exclusion never passes to a copy of its sound."""
        excluded = {(own.clip.id, own.clip.sound) for own in self._exclusions}
        others = [clip for clip in members if (clip.id, clip.sound) not in excluded]
        for number, index in self._follow([*others, *(own.clip for own in self._exclusions)]).items():
            if number >= len(others):
                exclusion = self._excluded[index] = self._exclusions[number - len(others)]
                exclusion.clip = self._clips[index]

    def is_new_exclusion(self, id: str) -> bool:
        return id not in self._given_ids

    @cached_property
    def _given_ids(self) -> set[str]:
        return {id for own in self._exclusions for id in own.given_ids}

    def exclude(self, new: Mapping[str, int]) -> list[int]:
        """Add the utterances that some ids name, and return all that are excluded."""
        if not new and not self._excluded:
            return []
        kept_by = {own.id: own.row for own in decisions_of(self._bundle) if own.action == "keep"}
        for (id, index), clip in zip(new.items(), clips_of(self._bundle, list(new.values())), strict=True):
            if index not in self._excluded:
                self._exclusions.append(self._excluded.setdefault(index, Exclusion([], clip, "")))
            self._excluded[index].given_ids.append(id)
            self._excluded[index].kept_by = kept_by.get(clip.id, "")
        return [index for index, own in self._excluded.items() if kept_by.get(own.clip.id, own.kept_by) == own.kept_by]

    def record(self, parts: Mapping[str, Sequence[int]], training: Collection[str], lists: str) -> bytes:
        """The record of a new split. A clip that it leaves out keeps its earlier part."""
        placed = {index for indices in parts.values() for index in indices} if self.parts else set()
        indices = {name: [] if name in training else list(own) for name, own in parts.items()}
        for index, name in self.parts.items():
            if index not in placed:
                indices.setdefault(name, []).append(index)
        members = {
            name: [*clips_of(self._bundle, sorted(indices.get(name, ()))), *self._absent[name]]
            for name in sorted({*indices, *self._absent})
        }
        members = {name: clips for name, clips in members.items() if clips}
        record = SplitRecord(members=members, training=list(training), exclusions=self._exclusions, lists=lists)
        return msgspec.json.encode(record)


class _Timeline:
    """The cuts of one recording that are gone, with their parts."""

    def __init__(self, cuts: list[tuple[Source, str]]) -> None:
        self._cuts = sorted(cuts, key=lambda cut: cut[0].start)
        self._latest_ends = list(accumulate((_end(source) for source, _ in self._cuts), max))

    def parts_over(self, new: Source) -> set[str]:
        first = bisect_right(self._latest_ends, new.start + ROUNDING_S)
        last = bisect_left(self._cuts, _end(new) - ROUNDING_S, key=lambda cut: cut[0].start)
        return {
            name
            for old, name in self._cuts[first:last]
            if _end(old) > new.start + ROUNDING_S and (old.channel == new.channel or None in (old.channel, new.channel))
        }


def _end(source: Source) -> float:
    return math.inf if source.end is None else source.end
