"""Which new sounds take the place of clips that are gone, so that a changed clip does not change its part."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import PurePosixPath

from speechpack.bundle.clips import KnownClip, Source, Timelines
from speechpack.bundle.reader import BundleReader
from speechpack.commands.split.copies import NO_WORDS, Copies, Member
from speechpack.commands.split.pieces import nested, straddling, traces_at
from speechpack.commands.split.shifts import CODEC_PADDING_S, Shifts, is_as_long, is_cut

_WORD = re.compile(r"\d+|[^\W\d_]+")
_MATCHES = [
    (("words", "speaker", "id"), CODEC_PADDING_S),
    (("words", "speaker"), CODEC_PADDING_S),
    (("words", "speaker", "id"), math.inf),
    (("words", "speaker"), math.inf),
    (("words",), CODEC_PADDING_S),
    (("words", "id"), math.inf),
    (("words",), math.inf),
]
"""What two clips must share, and by how much their lengths may differ. The best evidence comes first."""


class Heirs:
    """Each mapping is by the position of a new clip."""

    def __init__(
        self,
        bundle: BundleReader,
        gone: list[Member],
        new: Mapping[int, KnownClip],
        copies: Copies,
        unchanged: Iterable[tuple[KnownClip, KnownClip]],
    ) -> None:
        """``unchanged`` has each clip that stayed, as it was and as it is."""
        self._gone, self._unclaimed = gone, set(gone).difference(copies.takes.values())
        found_again = [*unchanged, *copies.landmarks]
        placed = _overlapped_before_edit(gone, new, Shifts((now, was) for was, now in found_again))
        self.certain = {index: {own.part} for index, own in copies.takes.items()}
        self.certain |= {index: parts for index, parts in placed.items() if parts}
        self.certain |= (in_same_file := _overlapped(gone, new, _digest))
        """The parts of the clips that it replaces: cuts that it overlaps, its take, or one with its id or file name."""
        self.of_sound = dict(self.certain)
        """The parts of the clips whose sound it seems to hold."""
        self.likely: dict[int, str] = {}
        """The part of a clip with its words, which may have been renamed and changed."""
        retold = {index for index, _ in encoded_again(gone, new)}  # their words say more than a likeness in sound
        self.add_holders((index, own.part) for index, own in copies.holders if index not in retold)
        self._rest = {index: clip for index, clip in new.items() if index not in self.certain}
        self._match_sentences(bundle)
        explained = {*copies.takes, *in_same_file, *self._match_words()}
        holders = list(_cut_or_joined(self._unclaimed, bundle, [index for index in new if index not in explained]))
        for index in (index for index, own in holders if is_cut(new[index]) and new[index].seconds < own.clip.seconds):
            self._rest.pop(index, None)  # a piece's words say more than its id or its times, which may have shifted
        self._match_names(placed)
        self.add_holders((index, own.part) for index, own in holders)
        forth = Shifts(found_again)
        for member in gone:  # a cut keeps its place in the recording, for those that are made there later
            member.clip.source = forth.place_of(member.clip) or member.clip.source

    def _match_sentences(self, bundle: BundleReader) -> None:
        """A speaker's sentence may come back more than once, padded or trimmed, and in other case or punctuation."""
        if not (told := [own for own in self._gone if own.trace and own in self._unclaimed]):
            return
        by_trace = {own.trace: own.part for own in told}
        by_words = {(own.clip.words, own.clip.speaker): own.part for own in told}  # as before a correction
        for index, trace in traces_at(bundle, self._rest)():
            if part := by_trace.get(trace) or by_words.get((self._rest[index].words, self._rest[index].speaker)):
                self.of_sound[index], self.likely[index] = {part}, part

    def _match_words(self) -> list[int]:
        """Returns the new clips that have the length of their match too."""
        as_long = []
        for shared, slack in _MATCHES:
            for index, member in _nearest_in_length(self._unclaimed, self._rest, attrgetter(*shared), slack):
                if "id" in shared:
                    self.certain[index] = {member.part}
                else:
                    self.likely[index] = member.part
                if slack == CODEC_PADDING_S or shared != ("words",):
                    self.of_sound[index] = {member.part}
                if slack == CODEC_PADDING_S:
                    as_long.append(index)
                self._unclaimed.remove(member)
                del self._rest[index]
        for member in set(self._gone) - self._unclaimed:
            member.clip.words, member.trace = "", ()  # a clip has only one heir by its words
        return as_long

    def _match_names(self, placed: Collection[int]) -> None:
        """The times in a file of the same name count for more than an id, unless that clip is as long as it was.

        Where no words show that a namesake is another clip, it is taken to hold that sound.
        """
        rest, by_id = self._rest, {member.clip.id: member for member in self._gone}
        namesakes = {index: by_id[clip.id] for index, clip in rest.items() if clip.id in by_id}
        wholes = named_after([member.clip for member in self._gone], rest)
        named = {index: self._gone[number] for index, number in wholes.items()} | namesakes
        wordless = {index for index, own in named.items() if own.clip.words == NO_WORDS}
        self.certain |= {index: {own.part} for index, own in named.items()}
        self.certain |= _overlapped(self._gone, {index: rest[index] for index in rest if index not in placed}, _stem)
        self.certain |= {index: {own.part} for index, own in namesakes.items() if is_as_long(own.clip, rest[index])}
        for index, clip in rest.items():
            if index in self.certain and (clip.words == NO_WORDS or index in wordless):
                self.of_sound[index] = self.certain[index]

    def add_holders(self, holders: Iterable[tuple[int, str]]) -> None:
        """Each is a new clip, with a part whose sound it holds."""
        for index, part in holders:
            for parts in (self.certain, self.of_sound):
                parts[index] = {part, *parts.get(index, ())}


def _overlapped_before_edit(gone: list[Member], new: Mapping[int, KnownClip], back: Shifts) -> dict[int, set[str]]:
    """The parts of the cuts that each new one overlaps in the earlier version of its recording, where that is known."""
    timelines = Timelines((own.clip.source, own.part) for own in gone if own.clip.source)
    stretches = {index: back.stretches_of(clip) for index, clip in new.items()}
    return {index: set[str]().union(*map(timelines.labels_over, own)) for index, own in stretches.items() if own}


def _cut_or_joined(gone: Iterable[Member], bundle: BundleReader, new: Collection[int]) -> Iterator[tuple[int, Member]]:
    """The new utterances that have a stretch of the words of a clip that is gone, each with that one."""
    if members := [own for own in gone if own.trace]:
        now, before = traces_at(bundle, new), [own.trace for own in members]
        for index, number in chain(nested(now, lambda: enumerate(before)), straddling(now, before)):
            yield index, members[number]


def encoded_again(gone: Iterable[Member], new: Mapping[int, KnownClip]) -> list[tuple[int, Member]]:
    """The new clips that have the words, the speaker and the length of one that is gone."""
    return _nearest_in_length(gone, new, attrgetter("words", "speaker"), CODEC_PADDING_S)


def named_after(old: Sequence[KnownClip], new: Mapping[int, KnownClip]) -> dict[int, int]:
    """For each new clip, the longer old one whose id or file name it extends, as ``a7_2`` and ``a7b`` do ``a7``."""
    by_name, found = {name: number for number, clip in enumerate(old) for name in _names(clip)}, {}
    for index, clip in new.items() if by_name else ():
        starts = (name[: word.end()] for name in _names(clip) for word in _WORD.finditer(name))
        for number in (by_name[start] for start in starts if start in by_name):
            if clip.seconds < old[number].seconds:
                found[index] = number
    return found


def _names(clip: KnownClip) -> list[str]:
    return [clip.id, _stem(clip.source)] if clip.source and not is_cut(clip) else [clip.id]


def _digest(source: Source) -> str:
    return source.digest


def _stem(source: Source) -> str:
    return source.name.removesuffix(PurePosixPath(source.name).suffix)


def _overlapped(
    gone: list[Member], new: Mapping[int, KnownClip], recording: Callable[[Source], str]
) -> dict[int, set[str]]:
    timelines = Timelines(((own.clip.source, own.part) for own in gone if own.clip.source), recording)
    return {index: parts for index, clip in new.items() if (parts := timelines.labels_over(clip.source))}


def _nearest_in_length(
    gone: Iterable[Member], new: Mapping[int, KnownClip], key: Callable[[KnownClip], Hashable], slack: float
) -> list[tuple[int, Member]]:
    """Pair each clip that is gone with a new one that has its key."""
    lengths, pairs = defaultdict[Hashable, list[tuple[float, int]]](list), []
    for seconds, index in sorted((clip.seconds, index) for index, clip in new.items() if clip.words != NO_WORDS):
        lengths[key(new[index])].append((seconds, index))
    for member in sorted(gone, key=lambda own: (own.clip.seconds, own.clip.id, own.clip.sound)) if lengths else ():
        if candidates := lengths.get(key(member.clip)):
            after = bisect_left(candidates, (member.clip.seconds,))
            beside = range(max(after - 1, 0), min(after + 1, len(candidates)))
            difference, nearest = min((abs(candidates[n][0] - member.clip.seconds), n) for n in beside)
            if difference <= slack:
                pairs.append((candidates.pop(nearest)[1], member))
    return pairs
