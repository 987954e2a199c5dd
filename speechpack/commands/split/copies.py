"""Searches a bundle's new clips for the sound of those that are gone, whose rows the earlier parts still hold."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from speechpack.api.front_end import FrontEnd
from speechpack.bundle.clips import KnownClip, clips_of, words_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shared_sound import level_maker, same_samples, same_takes
from speechpack.commands.split.pieces import Trace, traces_at
from speechpack.commands.split.shifts import CODEC_PADDING_S, is_as_long, is_cut
from speechpack.core.arrays import Array, fit, one_blas_thread
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.features.levels import seconds_per_frame
from speechpack.features.takes import common_stretches

NO_WORDS = words_of(None)
_NEAREST = 4
_LEAST_S = 0.5  # more than any recipe's window


@dataclass(eq=False)
class Member:
    part: str
    clip: KnownClip
    trace: Trace = ()
    """Of its words, if it is gone and they are known."""


class Copies:
    """New clips are named by their positions in the bundle."""

    def __init__(self, bundle: BundleReader, new: Mapping[int, KnownClip]) -> None:
        self._bundle, self._new = bundle, new
        self.takes: dict[int, Member] = {}
        """The clip that each is a copy of. Of several, the one that is nearest in length."""
        self.unheard: list[Member] = []
        """The clips whose rows are gone too, since their part only pointed at those or at their sources."""
        self._holders: list[tuple[int, Member]] = []
        self._moved: list[tuple[KnownClip, KnownClip]] = []

    @property
    def holders(self) -> list[tuple[int, Member]]:
        """Each has some of the sound of that clip. Whole copies are not among them: they only sound like others."""
        copies = self._whole_copies()
        copied = set(copies.values())
        return [(index, member) for index, member in self._holders if index not in copies and member not in copied]

    def _whole_copies(self) -> dict[int, Member]:
        return {index: own for index, own in self.takes.items() if is_as_long(own.clip, self._new[index])}

    def _add_take(self, index: int, members: Iterable[Member]) -> None:
        if found := [*members, *filter(None, [self.takes.get(index)])]:
            self.takes[index] = min(found, key=lambda own: abs(own.clip.seconds - self._new[index].seconds))

    @property
    def landmarks(self) -> list[tuple[KnownClip, KnownClip]]:
        """Clips as they were, each with the place that its sound has now."""
        return [*((own.clip, self._new[index]) for index, own in self.takes.items()), *self._moved]

    def search(self, part: BundleReader, gone: Iterable[Member]) -> None:
        """Search for the clips of one earlier part. This also gives them their traces."""
        members, bundle = _still_in(part, gone), self._bundle
        for position, trace in traces_at(part, members)():
            members[position].trace = trace
        if members and self._new and not _has_rows(part):
            self._assume_takes(list(members.values()))
        elif members and self._new and part.recipe and bundle.recipe:
            is_alike = _main_settings(part) == _main_settings(bundle)
            if is_alike:
                self._find_takes(part, members)
            with one_blas_thread():
                self._find_stretches(part, members, is_alike)

    def _assume_takes(self, members: list[Member]) -> None:
        """A new clip that is as long as one of these counts as its copy, unless their words tell them apart."""
        self.unheard += members
        members.sort(key=lambda own: own.clip.seconds)
        seconds = [own.clip.seconds for own in members]
        for index, clip in self._new.items():
            first, stop = (bisect_left(seconds, clip.seconds + side * CODEC_PADDING_S) for side in (-1, 1))
            self._add_take(index, (own for own in members[first:stop] if _may_be_one(own.clip, clip)))

    def _find_takes(self, part: BundleReader, members: Mapping[int, Member]) -> None:
        old, new, stream = sorted(members), list(self._new), part.main_stream
        pieces = [*part.select(np.array(old)).parts, *self._bundle.select(np.array(new)).parts]
        both = BundleReader(pieces, part.name, {stream: self._bundle.streams[stream]})
        clips = [*(members[position].clip for position in old), *clips_of(self._bundle, new)]
        firsts = same_takes(both, same_samples(both), [_alike_in_length(clips, len(old))]).firsts().tolist()
        of_take = defaultdict[int, list[Member]](list)
        for position, first in zip(old, firsts, strict=False):
            of_take[first].append(members[position])
        for index, first in zip(new, firsts[len(old) :], strict=True):
            self._add_take(index, of_take[first])

    def _find_stretches(self, part: BundleReader, members: Mapping[int, Member], is_alike: bool) -> None:
        """Of the clips that were cut anew. Where the file of a cut is still there, its times say all."""
        copied = set(self._whole_copies().values())
        files = {clip.source.digest for clip in self._new.values() if clip.source}
        lost = (n for n, own in members.items() if own.clip.source and own.clip.source.digest not in files)
        old = sorted(position for position in lost if members[position] not in copied)
        new = [index for index in self._new if self.takes.get(index) not in copied]
        bundle, name, stream = self._bundle, part.main_stream, part.streams[part.main_stream]
        if not old or not new or not stream.frame_rate or not (levels := level_maker(part, old[:1])):
            return
        if not is_alike and not bundle.has_audio:
            raise SpeechpackError(
                f"{bundle.name} has another recipe than the earlier parts, and other clips. To compare their sound, "
                "its corpus must be where `prepare` found it; put it back there, or run `update` with --audio-root"
            )
        new_rows = partial(bundle.read, name) if is_alike else _rows_as_in(part, bundle)

        def read(number: int) -> Array:
            return levels(part.read(name, old[number]) if number < len(old) else new_rows(new[number - len(old)]))

        frame_s = seconds_per_frame(stream.frame_rate * (stream.width if stream.sound else 1))
        for one, other, frames in common_stretches(read, len(old), len(old) + len(new)):
            member, index = members[old[one]], new[other - len(old)]
            seconds = _trimmed_s(part, old[one]) + frames * frame_s - _trimmed_s(bundle, index)
            self._holders.append((index, member))
            now = self._new[index]
            if abs(seconds) <= CODEC_PADDING_S and is_as_long(member.clip, now) and member.clip.words == now.words:
                self._add_take(index, [member])
            if is_cut(now) and now.source:
                start = round(now.source.start - seconds, 6)
                place = replace(now.source, start=start, end=start + member.clip.seconds)
                self._moved.append((member.clip, replace(member.clip, source=place)))


def _has_rows(part: BundleReader) -> bool:
    try:
        part.refuse_lost_targets()
    except BundleError:
        return False
    return part.streams[part.main_stream].store != "source"


def _may_be_one(old: KnownClip, new: KnownClip) -> bool:
    return old.words == new.words or NO_WORDS in (old.words, new.words)


def _main_settings(bundle: BundleReader) -> tuple[object, ...]:
    recipe, name = bundle.recipe or {}, bundle.main_stream
    return recipe["audio"]["sample_rate"], name, recipe["streams"].get(name), name in bundle.replaced


def _rows_as_in(part: BundleReader, bundle: BundleReader) -> Callable[[int], Array]:
    """Makes the main stream of a part's recipe from the sound of a bundle that has another."""
    front_end = FrontEnd(part.recipe or {}, {"audio.trim": None, "audio.gate": None, "audio.length": None})
    least = round(_LEAST_S * bundle.audio_rate)

    def rows(index: int) -> Array:
        samples = bundle.audio(index)
        return front_end.features(fit(samples, max(len(samples), least)), bundle.audio_rate)[part.main_stream]

    return rows


def _trimmed_s(bundle: BundleReader, index: int) -> float:
    starts = bundle.numbers("trim_start")
    return 0 if starts is None or not bundle.recipe else float(starts[index] / bundle.recipe["audio"]["sample_rate"])


def _still_in(part: BundleReader, gone: Iterable[Member]) -> dict[int, Member]:
    """By their positions there. Another sound may have had the id of one that left before that split."""
    name = part.header and part.header.part
    found = [(index, own) for own in gone if own.part == name and (index := part.find(own.clip.id)) is not None]
    clips = clips_of(part, [index for index, _ in found])
    return {index: own for (index, own), clip in zip(found, clips, strict=True) if clip.sound == own.clip.sound}


def _lacks_own_words(clip: KnownClip) -> bool:
    """Whether words may not identify it. Those of a cut change with its times."""
    return clip.words == NO_WORDS or is_cut(clip)


def _alike_in_length(clips: Sequence[KnownClip], first_new: int) -> list[int]:
    """The old clips that lack words of their own, and for each a few new ones as long."""
    doubtful = [number for number, clip in enumerate(clips) if _lacks_own_words(clip)]
    new = sorted((clips[number].seconds, number) for number in doubtful if number >= first_new)
    found = set[int]()
    for old in (number for number in doubtful if number < first_new):
        after = bisect_left(new, (clips[old].seconds,))
        for _, number in new[max(after - _NEAREST, 0) : after + _NEAREST]:
            if is_as_long(clips[old], clips[number]):
                found |= {old, number}
    return sorted(found)
