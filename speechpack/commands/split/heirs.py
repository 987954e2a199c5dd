"""Which new sounds take the place of clips that are gone, so that a changed clip does not change its part."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import PurePosixPath
from typing import NamedTuple

from speechpack.bundle.clips import KnownClip, Source, Timelines, words_of


class Member(NamedTuple):
    part: str
    clip: KnownClip


class Heirs:
    """Each mapping is by the position of a new clip."""

    def __init__(self, gone: list[Member], new: Mapping[int, KnownClip]) -> None:
        self.overlapped = _overlapped(gone, new, attrgetter("digest"))
        """The parts of the cuts that held some of its samples."""
        self.certain = dict(self.overlapped)
        """The parts of the clips that it replaces: those cuts, or else a clip with its id or its recording's name."""
        self.likely: dict[int, str] = {}
        """The part of a clip with its words, which may have been renamed and encoded again."""
        by_id, replaced = {member.clip.id: member for member in gone}, set()
        for index, clip in new.items():
            if (member := by_id.get(clip.id)) and member.clip.words == clip.words:
                self.certain.setdefault(index, {member.part})
                replaced.add(clip.id)
        rest = {index: clip for index, clip in new.items() if index not in self.certain}
        for index, member in _with_same_words((own for own in gone if own.clip.id not in replaced), rest):
            self.likely[index], member.clip.words = member.part, ""  # a clip has only one heir by its words
            del rest[index]
        by_name = _overlapped(gone, rest, _name_without_suffix)
        self.certain |= {index: {by_id[clip.id].part} for index, clip in rest.items() if clip.id in by_id} | by_name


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
