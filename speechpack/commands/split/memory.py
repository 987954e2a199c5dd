"""What a split remembers: the part of every clip that it ever had, and its exclusions. Both go by a clip's sound."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from speechpack.bundle.clips import KnownClip, clips_of, follow, follow_sources, words_of
from speechpack.bundle.corrections import GivenRow
from speechpack.bundle.decisions import counts_of, decisions_in, decisions_of
from speechpack.bundle.reader import BundleReader
from speechpack.commands.split.copies import NO_WORDS, Copies, Member
from speechpack.commands.split.grouping import Grouping
from speechpack.commands.split.heirs import Heirs, encoded_again, named_after
from speechpack.commands.split.pieces import Trace, heard_in, traces_at
from speechpack.text.sentences import sentence_key

LINKING, SHARING = "-", "="
"""In the place of a part, for a clip that is in none: it would link two, or it holds sound of a held-out one."""


ANY_FILE = "*"
"""For an exclusion of 0.2.0, which did not record its file."""


class Exclusion(Struct, array_like=True, gc=False):
    given_ids: list[str]
    clip: KnownClip
    kept_by: str
    """The row of corrections that kept the clip at the time, if any. A later one brings it back."""
    files: list[str] = []
    """The names of those that gave it."""


class SplitRecord(Struct, omit_defaults=True, kw_only=True):
    """Every part holds this, so that none is forgotten if its file is lost."""

    members: dict[str, list[KnownClip]] = {}
    """By part. Of a training part, only the clips that are not in its own file."""
    training: list[str] = []
    exclusions: list[Exclusion] = []
    lists: str = ""
    """The digest of the ids that ``--part`` gave."""
    listed_words: dict[str, str] = {}
    """By id, the digest of the corpus's own transcript of each corrected clip. A clip is known by those words."""
    groups: dict[str, dict[str, str]] = {}
    """For each ``--by``, the part of each group by its digest. A file has only the groups that no part has now."""
    traces: dict[str, Trace] = {}
    """By sound, that of the words of each held-out clip that no part has now. It may come back cut up."""
    counts: dict[str, tuple[int, list[int]]] = {}
    """As in ``decisions.Counts``."""


def with_words(clips: Iterable[KnownClip], words: Mapping[str, str]) -> list[KnownClip]:
    return [replace(clip, words=words[clip.id]) if clip.id in words else clip for clip in clips]


class Memory:
    """An earlier split's record, as it applies to a bundle's utterances."""

    def __init__(self, record: SplitRecord, bundle: BundleReader, earlier_parts: Iterable[BundleReader]) -> None:
        self.lists, self._bundle, self._exclusions = record.lists, bundle, list(record.exclusions)
        self._excluded: dict[int, Exclusion] = {}
        self.parts: dict[int, str] = {}
        """The part of each utterance whose sound was in one."""
        self._absent, self._groups = defaultdict[str, list[KnownClip]](list), record.groups
        members = ((name, clip) for name, clips in record.members.items() for clip in clips)
        old = [Member(name, clip, record.traces.get(clip.sound, ())) for name, clip in members]
        self.splits = {member.clip.split for member in old}
        """The corpus's own, as far as it had them."""
        pairs = self._follow([member.clip for member in old]) if old else {}
        gone = []
        for number, member in enumerate(old):
            if number in pairs:
                self.parts[pairs[number]] = member.part
            else:
                self._absent[member.part].append(member.clip)
                gone += [member] * (member.part not in (LINKING, SHARING))
        new = {index: clip for index, clip in enumerate(self._clips if old else ()) if index not in self.parts}
        self._gone, copies = gone, Copies(bundle, new)
        for part in earlier_parts if gone else ():
            copies.search(part, gone)
        self.unheard = [member.clip.id for member in copies.unheard]
        """The clips that are gone, and whose sound could not be searched for."""
        if gone:
            self._follow_dropped(member.clip for member in gone)
        self.set_aside: list[str] = []
        """The new sounds that have the id or the words of an excluded clip which is gone."""
        if self._exclusions:
            self._follow_exclusions([member.clip for member in old])
        unchanged = ((old[number].clip, self._clips[index]) for number, index in pairs.items() if gone)
        self.heirs = Heirs(bundle, gone, new, copies, unchanged)
        self.heirs.add_holders((index, self.parts[own]) for index, own in self._pieces_of_listed(new))

    def _follow_dropped(self, gone: Iterable[KnownClip]) -> None:
        """A clip that the bundle leaves out may still be renamed in its corpus. The decision on it shows that."""
        dropped = {own.sound: own for own in decisions_of(self._bundle) if own.leaves_out and own.sound}
        for clip in gone:
            if decision := dropped.get(clip.sound):
                clip.id, clip.source = decision.id, decision.source or clip.source

    def _pieces_of_listed(self, new: Mapping[int, KnownClip]) -> Iterator[tuple[int, int]]:
        """Each new clip that was cut out of one that is still in a part, with that one."""
        if not new:
            return
        in_parts = [index for index, name in self.parts.items() if name not in (LINKING, SHARING)]
        speakers, texts = {clip.speaker for clip in new.values()}, self._bundle.texts("transcript")
        yield from heard_in(self._bundle, new, [index for index in in_parts if self._clips[index].speaker in speakers])
        for index, number in named_after([self._clips[index] for index in in_parts], new).items():
            whole = in_parts[number]
            if not texts or not texts[whole] or sentence_key(texts[index]) in sentence_key(texts[whole]):
                yield index, whole

    @cached_property
    def _listed_words(self) -> dict[str, str]:
        corrected = (own for own in decisions_of(self._bundle) if own.text and not own.is_set_aside)
        return {own.id: own.words or words_of(own.listed_text) for own in corrected}

    def _clips_at(self, indices: Sequence[int] | None) -> list[KnownClip]:
        return with_words(clips_of(self._bundle, indices), self._listed_words)

    @cached_property
    def _clips(self) -> list[KnownClip]:
        return self._clips_at(None)

    def _follow(self, old: Sequence[KnownClip]) -> dict[int, int]:
        """Where no sound is known, as in another tool's file, the id must do."""
        pairs = follow(old, self._clips)
        pairs |= follow_sources(old, self._clips, pairs)
        for number, clip in enumerate(old):
            index = None if number in pairs else self._bundle.find(clip.id)
            if index is not None and not (clip.sound and self._clips[index].sound):
                pairs[number] = index
        return pairs

    def inherited(self, by: Sequence[str]) -> dict[int, str]:
        """The part that each new sound must have: that of a clip that it replaces, or of a group that was away."""
        parts = defaultdict[int, set[str]](set, {index: set(own) for index, own in self.heirs.certain.items()})
        for key in by if len(self.parts) < len(self._bundle) else ():
            if known := self._groups.get(key):
                groups = Grouping(self._bundle).digests(key)
                present = {groups[index] for index, name in self.parts.items() if name not in (LINKING, SHARING)}
                for index, group in enumerate(groups):
                    if index not in self.parts and group in known and group not in present:
                        parts[index].add(known[group])
        return {index: min(own) if len(own) == 1 else LINKING for index, own in parts.items()}

    def _follow_exclusions(self, members: Sequence[KnownClip]) -> None:
        """The other members stay themselves, so that an exclusion never passes to a copy of its sound."""
        excluded = {(own.clip.id, own.clip.sound) for own in self._exclusions}
        others = [clip for clip in members if (clip.id, clip.sound) not in excluded]
        pairs = self._follow([*others, *(own.clip for own in self._exclusions)])
        taken, gone = set(pairs.values()), {}
        for number, exclusion in enumerate(self._exclusions, len(others)):
            if number in pairs:
                self._excluded[pairs[number]] = exclusion
            else:
                gone[Member("", exclusion.clip)] = exclusion
        new = {index: clip for index, clip in enumerate(self._clips if gone else ()) if index not in taken}
        for index, member in encoded_again(gone, new):
            self._excluded[index] = gone.pop(member)
        for index, exclusion in self._excluded.items():
            exclusion.clip = self._clips[index]
        ids, words = {own.clip.id for own in gone}, {own.clip.words for own in gone} - {NO_WORDS}
        self.set_aside = [clip.id for clip in new.values() if clip.id in ids or clip.words in words]

    def is_new_exclusion(self, id: str, file: str) -> bool:
        """Whether the id does not repeat an exclusion that still stands, or one that this file gave before."""
        if GivenRow(id, "", "exclude").digest in self._given_to_bundle[file]:
            return False
        return not any(self._stands(own) or {file, ANY_FILE} & set(own.files) for own in self._by_given_id.get(id, ()))

    @cached_property
    def _given_to_bundle(self) -> dict[str, set[str]]:
        """The rows of each file that ``prepare`` or ``update`` was given, by its name."""
        rows = defaultdict[str, set[str]](set)
        for given in (own for file in self._bundle.leading_files for own in decisions_in(file).files if own.name):
            rows[given.name].update(given.rows)
        return rows

    @cached_property
    def _by_given_id(self) -> dict[str, list[Exclusion]]:
        found = defaultdict[str, list[Exclusion]](list)
        for own in self._exclusions:
            for id in own.given_ids:
                found[id].append(own)
        return found

    @cached_property
    def _kept_by(self) -> dict[str, str]:
        return {own.id: own.row for own in decisions_of(self._bundle) if own.action == "keep"}

    def _stands(self, exclusion: Exclusion) -> bool:
        return self._kept_by.get(exclusion.clip.id, exclusion.kept_by) == exclusion.kept_by

    def exclude(self, new: Mapping[str, int], file: str) -> None:
        """Add the utterances that some ids of a file name."""
        for (id, index), clip in zip(new.items(), self._clips_at(list(new.values())) if new else (), strict=True):
            if index not in self._excluded:
                self._exclusions.append(self._excluded.setdefault(index, Exclusion([], clip, "")))
            own = self._excluded[index]
            own.given_ids, own.files = sorted({*own.given_ids, id}), sorted({*own.files, file})
            own.kept_by = self._kept_by.get(clip.id, "")

    @property
    def excluded(self) -> list[int]:
        return [index for index, own in self._excluded.items() if self._stands(own)]

    def record(self, parts: Mapping[str, Sequence[int]], training: Collection[str], lists: str) -> bytes:
        """The record of a new split. A clip that it leaves out keeps its earlier part."""
        placed = {index for indices in parts.values() for index in indices} if self.parts else set()
        indices = {name: [] if name in training else list(own) for name, own in parts.items()}
        for index, name in self.parts.items():
            if index not in placed:
                indices.setdefault(name, []).append(index)
        members = {
            name: [*self._clips_at(sorted(indices.get(name, ()))), *self._absent[name]]
            for name in sorted({*indices, *self._absent})
        }
        members = {name: clips for name, clips in members.items() if clips}
        in_parts = [index for name, own in parts.items() if name not in (LINKING, SHARING) for index in own]
        groups = {key: away for key in self._groups if (away := self._groups_without(key, in_parts))}
        record = SplitRecord(members=members, training=list(training), exclusions=self._exclusions, lists=lists)
        record.listed_words, record.groups, record.counts = self._listed_words, groups, counts_of(self._bundle)
        record.traces = self._traces([index for index in self.parts if index not in placed], training)
        return msgspec.json.encode(record)

    def _traces(self, left_out: Iterable[int], training: Collection[str]) -> dict[str, Trace]:
        others = {*training, LINKING, SHARING}
        traces = {own.clip.sound: own.trace for own in self._gone if own.part not in others}
        held_out = [index for index in left_out if self.parts[index] not in others]
        traces |= {self._clips[index].sound: trace for index, trace in traces_at(self._bundle, held_out)()}
        return {sound: trace for sound, trace in sorted(traces.items()) if sound and trace}

    def _groups_without(self, key: str, indices: Sequence[int]) -> dict[str, str]:
        present = set(map(Grouping(self._bundle).digests(key).__getitem__, indices))
        return {group: name for group, name in sorted(self._groups[key].items()) if group not in present}
