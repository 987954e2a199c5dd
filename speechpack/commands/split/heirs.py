"""Which new sounds take the place of clips that are gone, so that a changed clip does not change its part."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import PurePosixPath
from typing import NamedTuple

from speechpack.bundle.clips import KnownClip, Source, Timelines, words_of

_CODEC_PADDING_S = 0.06


class Member(NamedTuple):
    part: str
    clip: KnownClip


class Heirs:
    """Each mapping is by the position of a new clip."""

    def __init__(self, gone: list[Member], new: Mapping[int, KnownClip]) -> None:
        self.certain = _overlapped(gone, new, attrgetter("digest"))
        """The parts of the clips that it replaces: cuts that it overlaps, or else one with its id or file name."""
        self.of_sound = dict(self.certain)
        """The parts of the clips whose sound it seems to hold: those cuts, or one with its words and its length."""
        self.likely: dict[int, str] = {}
        """The part of a clip with its words, which may have been renamed and encoded again."""
        by_id, replaced = {member.clip.id: member for member in gone}, set()
        for index, clip in new.items():
            if (member := by_id.get(clip.id)) and member.clip.words == clip.words:
                self.certain.setdefault(index, {member.part})
                self._compare_lengths(index, clip, member)
                replaced.add(clip.id)
        rest = {index: clip for index, clip in new.items() if index not in self.certain}
        for index, member in _with_same_words((own for own in gone if own.clip.id not in replaced), rest):
            self.likely[index], member.clip.words = member.part, ""  # a clip has only one heir by its words
            self._compare_lengths(index, rest.pop(index), member)
        by_name = _overlapped(gone, rest, _name_without_suffix)
        self.certain |= {index: {by_id[clip.id].part} for index, clip in rest.items() if clip.id in by_id} | by_name

    def _compare_lengths(self, index: int, clip: KnownClip, member: Member) -> None:
        if abs(clip.seconds - member.clip.seconds) <= _CODEC_PADDING_S:
            self.of_sound.setdefault(index, {member.part})


def _name_without_suffix(source: Source) -> str:
    return source.name.removesuffix(PurePosixPath(source.name).suffix)


def _overlapped(
    gone: list[Member], new: Mapping[int, KnownClip], recording: Callable[[Source], str]
) -> dict[int, set[str]]:
    timelines = Timelines(((clip.source, part) for part, clip in gone if clip.source), recording)
    return {index: parts for index, clip in new.items() if (parts := timelines.labels_over(clip.source))}


def _with_same_words(gone: Iterable[Member], new: Mapping[int, KnownClip]) -> Iterator[tuple[int, Member]]:
    """Of several new clips with the words of one that is gone, it takes the nearest in length."""
    lengths = defaultdict[str, list[tuple[float, int]]](list)
    for seconds, index in sorted((clip.seconds, index) for index, clip in new.items()):
        lengths[new[index].words].append((seconds, index))
    lengths.pop(words_of(None), None)
    for member in sorted(gone, key=lambda member: (member.clip.seconds, member.clip.id)):
        if candidates := lengths.get(member.clip.words):
            after = bisect_left(candidates, (member.clip.seconds,))
            beside = range(max(after - 1, 0), min(after + 1, len(candidates)))
            _, nearest = min((abs(candidates[n][0] - member.clip.seconds), n) for n in beside)
            yield candidates.pop(nearest)[1], member
