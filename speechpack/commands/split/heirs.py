"""Which new sounds take the place of clips that are gone, so that a changed clip does not change its part."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import PurePosixPath

import numpy as np
from msgspec.structs import replace

from speechpack.bundle.clips import KnownClip, Source, Timelines, clips_of, words_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shared_sound import same_samples, same_takes
from speechpack.commands.split.pieces import Trace, nested, straddling, traces_at
from speechpack.commands.split.shifts import CODEC_PADDING_S, Shifts, is_as_long, is_cut

_NEAREST = 4
_NO_WORDS = words_of(None)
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


@dataclass(eq=False)
class Member:
    part: str
    clip: KnownClip
    trace: Trace = ()
    """Of its words, if it is gone and they are known."""


class Heirs:
    """Each mapping is by the position of a new clip."""

    def __init__(
        self,
        bundle: BundleReader,
        gone: list[Member],
        new: Mapping[int, KnownClip],
        copies: Iterable[tuple[int, Member]],
        unchanged: Iterable[tuple[KnownClip, KnownClip]],
    ) -> None:
        """``copies`` are from ``copies_of_takes``. ``unchanged`` has each clip that stayed, as it was and as it is."""
        # Of several parts that had a take, the one whose clip is nearest in length comes last, and so counts.
        takes = dict(sorted(copies, key=lambda pair: -abs(new[pair[0]].seconds - pair[1].clip.seconds)))
        found_again = [*unchanged, *((member.clip, new[index]) for index, member in takes.items())]
        placed = _overlapped_before_edit(gone, new, Shifts((now, was) for was, now in found_again))
        self.certain = {index: {own.part} for index, own in takes.items()}
        self.certain |= {index: parts for index, parts in placed.items() if parts} | _overlapped(gone, new, _digest)
        """The parts of the clips that it replaces: cuts that it overlaps, its take, or one with its id or file name."""
        self.of_sound = dict(self.certain)
        """The parts of the clips whose sound it seems to hold."""
        self.likely: dict[int, str] = {}
        """The part of a clip with its words, which may have been renamed and changed."""
        rest = {index: clip for index, clip in new.items() if index not in self.certain}
        unclaimed = set(gone).difference(takes.values())
        for shared, slack in _MATCHES:
            for index, member in _nearest_in_length(unclaimed, rest, attrgetter(*shared), slack):
                if "id" in shared:
                    self.certain[index] = {member.part}
                else:
                    self.likely[index] = member.part
                if slack == CODEC_PADDING_S:
                    self.of_sound[index] = {member.part}
                unclaimed.remove(member)
                del rest[index]
        for member in set(gone) - unclaimed:
            member.clip.words, member.trace = "", ()  # a clip has only one heir by its words
        holders = list(_cut_or_joined(unclaimed, bundle, [index for index in new if index not in self.of_sound]))
        for index in (index for index, own in holders if is_cut(new[index]) and new[index].seconds < own.clip.seconds):
            rest.pop(index, None)  # the words of a piece say more than its id or its times, which may have shifted
        unplaced = {index: clip for index, clip in rest.items() if index not in placed}
        by_id = {member.clip.id: member for member in gone}
        namesakes = {index: by_id[clip.id] for index, clip in rest.items() if clip.id in by_id}
        self.certain |= {index: {own.part} for index, own in namesakes.items()} | _overlapped(gone, unplaced, _stem)
        self.certain |= {index: {own.part} for index, own in namesakes.items() if is_as_long(own.clip, rest[index])}
        self.add_holders((index, own.part) for index, own in holders)
        forth = Shifts(found_again)
        for member in unclaimed:
            _move_with_edit(member.clip, forth)

    def add_holders(self, holders: Iterable[tuple[int, str]]) -> None:
        """Each is a new clip, with a part whose sound it holds."""
        for index, part in holders:
            for parts in (self.certain, self.of_sound):
                parts[index] = {part, *parts.get(index, ())}


def copies_of_takes(
    part: BundleReader, members: Mapping[int, Member], bundle: BundleReader, new: list[int]
) -> Iterator[tuple[int, Member]]:
    """Compare new utterances with the clips that are gone, and whose rows are ``still_in`` an earlier part."""
    stream = bundle.main_stream
    if not members or not new or not part.recipe or part.recipe != bundle.recipe or part.main_stream != stream:
        return
    old = sorted(members)
    pieces = [*part.select(np.array(old)).parts, *bundle.select(np.array(new)).parts]
    both = BundleReader(pieces, part.name, {stream: bundle.streams[stream]})
    clips = [*(members[position].clip for position in old), *clips_of(bundle, new)]
    firsts = same_takes(both, same_samples(both), [_without_own_words(clips, len(old))]).firsts().tolist()
    of_take = defaultdict[int, list[Member]](list)
    for position, first in zip(old, firsts, strict=False):
        of_take[first].append(members[position])
    for index, clip, first in zip(new, clips[len(old) :], firsts[len(old) :], strict=True):
        if first in of_take:
            yield index, min(of_take[first], key=lambda own: abs(own.clip.seconds - clip.seconds))


def _without_own_words(clips: Sequence[KnownClip], first_new: int) -> list[int]:
    """The old clips that words may not identify, such as cuts of recordings, and for each a few new ones as long."""
    doubtful = [number for number, clip in enumerate(clips) if clip.words == _NO_WORDS or is_cut(clip)]
    new = sorted((clips[number].seconds, number) for number in doubtful if number >= first_new)
    found = set[int]()
    for old in (number for number in doubtful if number < first_new):
        after = bisect_left(new, (clips[old].seconds,))
        for _, number in new[max(after - _NEAREST, 0) : after + _NEAREST]:
            if is_as_long(clips[old], clips[number]):
                found |= {old, number}
    return sorted(found)


def _overlapped_before_edit(gone: list[Member], new: Mapping[int, KnownClip], back: Shifts) -> dict[int, set[str]]:
    """The parts of the cuts that each new one overlaps in the earlier version of its recording, where that is known."""
    timelines, found = Timelines((own.clip.source, own.part) for own in gone if own.clip.source), {}
    for index, clip in new.items():
        if places := back.places_of(clip):
            inside = (
                replace(own, start=own.start + CODEC_PADDING_S, end=own.start + clip.seconds - CODEC_PADDING_S)
                for own in places
            )
            found[index] = set[str]().union(*map(timelines.labels_over, inside))
    return found


def _move_with_edit(clip: KnownClip, forth: Shifts) -> None:
    """A cut that is gone keeps its place in the recording, unless the edit has taken that stretch out."""
    if places := forth.places_of(clip):
        first, last = places[0], places[-1]
        if first.digest == last.digest and abs(first.start - last.start) <= CODEC_PADDING_S:
            clip.source = first


def add_traces(part: BundleReader, members: Mapping[int, Member]) -> None:
    """Give them to the clips that are gone, and whose texts are ``still_in`` an earlier part."""
    for position, trace in traces_at(part, members)():
        members[position].trace = trace


def _cut_or_joined(gone: Iterable[Member], bundle: BundleReader, new: Collection[int]) -> Iterator[tuple[int, Member]]:
    """The new utterances that have a stretch of the words of a clip that is gone, each with that one."""
    if members := [own for own in gone if own.trace]:
        now, before = traces_at(bundle, new), [own.trace for own in members]
        for index, number in chain(nested(now, lambda: enumerate(before)), straddling(now, before)):
            yield index, members[number]


def still_in(part: BundleReader, gone: Iterable[Member]) -> dict[int, Member]:
    """By their positions there. Another sound may have had the id of one that left before that split."""
    name = part.header and part.header.part
    found = [(index, own) for own in gone if own.part == name and (index := part.find(own.clip.id)) is not None]
    clips = clips_of(part, [index for index, _ in found])
    return {index: own for (index, own), clip in zip(found, clips, strict=True) if clip.sound == own.clip.sound}


def encoded_again(gone: Iterable[Member], new: Mapping[int, KnownClip]) -> list[tuple[int, Member]]:
    """The new clips that have the words, the speaker and the length of one that is gone."""
    return _nearest_in_length(gone, new, attrgetter("words", "speaker"), CODEC_PADDING_S)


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
    for seconds, index in sorted((clip.seconds, index) for index, clip in new.items() if clip.words != _NO_WORDS):
        lengths[key(new[index])].append((seconds, index))
    for member in sorted(gone, key=lambda own: (own.clip.seconds, own.clip.id, own.clip.sound)) if lengths else ():
        if candidates := lengths.get(key(member.clip)):
            after = bisect_left(candidates, (member.clip.seconds,))
            beside = range(max(after - 1, 0), min(after + 1, len(candidates)))
            difference, nearest = min((abs(candidates[n][0] - member.clip.seconds), n) for n in beside)
            if difference <= slack:
                pairs.append((candidates.pop(nearest)[1], member))
    return pairs
