"""Which new sounds take the place of clips that are gone, so that a changed clip does not change its part."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from operator import attrgetter, itemgetter
from pathlib import PurePosixPath
from typing import TypeAlias
from zlib import crc32

import numpy as np
from msgspec.structs import replace

from speechpack.bundle.clips import KnownClip, Source, Timelines, clips_of, words_of
from speechpack.bundle.groups import sentence_key
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shared_sound import same_samples, same_takes

_CODEC_PADDING_S = 0.06
_LEAST_LETTERS = 10
_NO_WORDS = words_of(None)
_MATCHES = [
    (("words", "speaker", "id"), _CODEC_PADDING_S),
    (("words", "speaker"), _CODEC_PADDING_S),
    (("words", "speaker", "id"), math.inf),
    (("words", "speaker"), math.inf),
    (("words",), _CODEC_PADDING_S),
    (("words", "id"), math.inf),
    (("words",), math.inf),
]
"""What two clips must share, and by how much their lengths may differ. The best evidence comes first."""


Trace: TypeAlias = tuple[int, ...]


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
        gone: list[Member],
        new: Mapping[int, KnownClip],
        copies: Iterable[tuple[int, Member]],
        pieces: Iterable[tuple[int, Member]],
        unchanged: Iterable[tuple[KnownClip, KnownClip]],
    ) -> None:
        """``copies`` are from ``copies_of_takes``, and ``pieces`` from ``cut_or_joined``.

        ``unchanged`` has each clip whose sound is still there, as it was and as it is.
        """
        # Of several parts that had a take, the one whose clip is nearest in length comes last, and so counts.
        takes = dict(sorted(copies, key=lambda pair: -abs(new[pair[0]].seconds - pair[1].clip.seconds)))
        found_again = chain(unchanged, ((member.clip, new[index]) for index, member in takes.items()))
        placed = _placed_by_neighbours(gone, new, found_again)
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
                if slack == _CODEC_PADDING_S:
                    self.of_sound[index] = {member.part}
                unclaimed.remove(member)
                del rest[index]
        for member in set(gone) - unclaimed:
            member.clip.words, member.trace = "", ()  # a clip has only one heir by its words
        unplaced = {index: clip for index, clip in rest.items() if index not in placed}
        by_id = {member.clip.id: member for member in gone}
        namesakes = {index: by_id[clip.id] for index, clip in rest.items() if clip.id in by_id}
        self.certain |= {index: {own.part} for index, own in namesakes.items()} | _overlapped(gone, unplaced, _stem)
        self.certain |= {index: {own.part} for index, own in namesakes.items() if _is_as_long(own.clip, rest[index])}
        by_words = defaultdict[int, set[str]](set)
        for index, member in pieces:
            if member in unclaimed and index not in self.of_sound:
                by_words[index].add(member.part)
        self.of_sound |= by_words
        self.certain |= {index: parts | self.certain.get(index, set()) for index, parts in by_words.items()}


def copies_of_takes(
    part: BundleReader, gone: Iterable[Member], bundle: BundleReader, new: list[int]
) -> Iterator[tuple[int, Member]]:
    """Compare new utterances with the clips that are gone, and whose rows an earlier part still has."""
    members, stream = _still_in(part, gone), bundle.main_stream
    if not members or not new or not part.recipe or part.recipe != bundle.recipe or part.main_stream != stream:
        return
    old = sorted(members)
    pieces = [*part.select(np.array(old)).parts, *bundle.select(np.array(new)).parts]
    both = BundleReader(pieces, part.name, {stream: bundle.streams[stream]})
    clips = [*(members[position].clip for position in old), *clips_of(bundle, new)]
    firsts = same_takes(both, same_samples(both), _without_own_words(clips, len(old))).firsts().tolist()
    of_take = defaultdict[int, list[Member]](list)
    for position, first in zip(old, firsts, strict=False):
        of_take[first].append(members[position])
    for index, clip, first in zip(new, clips[len(old) :], firsts[len(old) :], strict=True):
        if first in of_take:
            yield index, min(of_take[first], key=lambda own: abs(own.clip.seconds - clip.seconds))


def _without_own_words(clips: Sequence[KnownClip], first_new: int) -> list[int]:
    """The old and new clips of one length that words may not identify: cuts of recordings, and those without any."""
    is_open = np.array([clip.words == _NO_WORDS or _is_cut(clip) for clip in clips])
    steps = np.array([clip.seconds // _CODEC_PADDING_S for clip in clips])
    is_new = np.arange(len(clips)) >= first_new
    near_old, near_new = (np.isin(steps, steps[is_open & side, None] + [-1, 0, 1]) for side in (~is_new, is_new))
    return list(map(int, np.flatnonzero(is_open & near_old & near_new)))


def _is_cut(clip: KnownClip) -> bool:
    return bool(clip.source and (clip.source.start or clip.source.end is not None))


def _is_as_long(one: KnownClip, other: KnownClip) -> bool:
    return abs(one.seconds - other.seconds) <= _CODEC_PADDING_S


def _placed_by_neighbours(
    gone: list[Member], new: Mapping[int, KnownClip], found_again: Iterable[tuple[KnownClip, KnownClip]]
) -> dict[int, set[str]]:
    """The parts of the earlier cuts that each new cut of an edited recording overlaps.

    Its times may have shifted. The cuts before and after it that were found again show by how much.
    """
    landmarks = defaultdict[str, list[tuple[float, Source]]](list)
    for was, now in found_again:
        is_same_cut = _is_cut(was) and _is_as_long(was, now)
        if is_same_cut and was.source and now.source and was.source.digest != now.source.digest:
            landmarks[now.source.digest].append((now.source.start, was.source))
    trusted = {digest: _agreeing(sorted(own, key=itemgetter(0))) for digest, own in landmarks.items()}
    timelines, placed = Timelines((own.clip.source, own.part) for own in gone if own.clip.source), {}
    for index, clip in new.items():
        if clip.source and _is_cut(clip) and (known := trusted.get(clip.source.digest)):
            after, placed[index] = bisect_left(known, clip.source.start, key=itemgetter(0)), set[str]()
            is_landmark = after < len(known) and known[after][0] == clip.source.start
            for start_now, earlier in known[after if is_landmark else max(after - 1, 0) : after + 1]:
                start = clip.source.start + earlier.start - start_now
                inside = replace(earlier, start=start + _CODEC_PADDING_S, end=start + clip.seconds - _CODEC_PADDING_S)
                placed[index] |= timelines.labels_over(inside)
    return placed


def _agreeing(landmarks: list[tuple[float, Source]]) -> list[tuple[float, Source]]:
    """Those with the shift of one beside them, if there are any. A jingle may be found again in another place."""
    shifts = np.array([earlier.start - start for start, earlier in landmarks])
    agrees = np.abs(np.diff(shifts)) <= _CODEC_PADDING_S
    return list(compress(landmarks, np.append(agrees, False) | np.append(False, agrees))) or landmarks


def trace_of(text: str) -> Trace:
    """It shows where one text lies inside another, without holding the words. One of under ten letters has none."""
    letters = sentence_key(text)
    starts = range(len(letters) - _LEAST_LETTERS + 1)
    return tuple(crc32(letters[start : start + _LEAST_LETTERS].encode(errors="replace")) for start in starts)


def add_traces(part: BundleReader, gone: Iterable[Member]) -> None:
    """Give them to the clips that are gone, and whose texts an earlier part still has."""
    if texts := part.texts("transcript"):
        for position, member in _still_in(part, gone).items():
            member.trace = trace_of(texts[position])


def cut_or_joined(
    gone: Iterable[Member], bundle: BundleReader, new: Mapping[int, KnownClip]
) -> Iterator[tuple[int, Member]]:
    """The new utterances whose words are a stretch of those of a lost clip of their speaker, or hold all of them."""
    members, texts = [own for own in gone if own.trace], bundle.texts("transcript")
    if members and texts:
        before, now = dict(enumerate(own.trace for own in members)), {index: trace_of(texts[index]) for index in new}
        for index, number in chain(_stretches(now, before), (pair[::-1] for pair in _stretches(before, now))):
            if new[index].speaker == members[number].clip.speaker:
                yield index, members[number]


def _stretches(pieces: Mapping[int, Trace], wholes: Mapping[int, Trace]) -> Iterator[tuple[int, int]]:
    """Each piece that lies inside a longer whole, with that one.

    >>> list(_stretches({0: trace_of("Thanks, Anna!"), 1: trace_of("Thanks")}, {7: trace_of("Oh thanks Anna")}))
    [(0, 7)]
    """
    keys, lengths = defaultdict[Trace, list[int]](list), defaultdict[int, set[int]](set)
    for key, trace in pieces.items():
        if trace:
            keys[trace].append(key)
            lengths[trace[0]].add(len(trace))
    for whole, trace in wholes.items():
        for first, start in enumerate(trace):
            for length in (length for length in lengths.get(start, ()) if length < len(trace)):
                yield from ((key, whole) for key in keys.get(trace[first : first + length], ()))


def _still_in(part: BundleReader, gone: Iterable[Member]) -> dict[int, Member]:
    """By their positions there. Another sound may have had the id of one that left before that split."""
    name = part.header and part.header.part
    found = [(index, own) for own in gone if own.part == name and (index := part.find(own.clip.id)) is not None]
    clips = clips_of(part, [index for index, _ in found])
    return {index: own for (index, own), clip in zip(found, clips, strict=True) if clip.sound == own.clip.sound}


def encoded_again(gone: Iterable[Member], new: Mapping[int, KnownClip]) -> list[tuple[int, Member]]:
    """The new clips that have the words, the speaker and the length of one that is gone."""
    return _nearest_in_length(gone, new, attrgetter("words", "speaker"), _CODEC_PADDING_S)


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
