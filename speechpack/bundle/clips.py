"""What tells a clip from others when ids change: its sound, and where that lies."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter

import numpy as np
import xxhash
from msgspec import Struct
from msgspec.structs import replace

from speechpack.bundle.reader import BundleReader
from speechpack.core.limits import ROUNDING_S

WORDS_DIGITS = 8
_COLUMNS = ("samples_digest", "source_s", "source_digest", "source_rate", "segment_start", "segment_end", "channel")


class Source(Struct, frozen=True, array_like=True, gc=False):
    """Where a clip's sound was last found."""

    name: str
    digest: str
    """Of the file's bytes."""
    rate: int
    start: float
    end: float | None
    channel: int | None

    @classmethod
    def of(cls, name: str, digest: bytes, rate: int, start: float, end: float, channel: int) -> "Source":
        """From the values of a bundle's columns."""
        return cls(name, digest.hex(), rate, start, None if end < 0 else end, None if channel < 0 else channel)

    @property
    def stretch(self) -> tuple[str, float, float | None, int | None]:
        """The same for the same samples of the same file, whatever its name."""
        return self.digest, self.start, self.end, self.channel


class KnownClip(Struct, array_like=True, gc=False):
    id: str
    words: str
    """The digest of its transcript."""
    sound: str = ""
    """The digest of its samples, if that is known."""
    seconds: float = 0
    source: Source | None = None
    speaker: str = ""
    split: str = ""
    """The corpus's own."""


def words_of(transcript: str | None) -> str:
    return xxhash.xxh3_64_hexdigest((transcript or "").encode(errors="replace"))


def twin_mark(words: str, speaker: str) -> str:
    """What tells copies of one sound apart in a table of corrections: 8 digits for the words, and 4 for the speaker."""
    return words and words[:WORDS_DIGITS] + words_of(speaker)[:4]


def short_digest(sound: str) -> str:
    """As much of it as a table of corrections has."""
    return sound[:16]


def stored_seconds(seconds: float) -> float:
    """As a record keeps them, which is the same whether they were measured now or come from a bundle."""
    return round(float(np.float32(seconds)), 3)


def clips_of(bundle: BundleReader, indices: Sequence[int] | None = None) -> Iterator[KnownClip]:
    """Those of another tool's file have only an id."""
    bundle.load_columns(["transcript", "source", "speaker", "split", *_COLUMNS])
    transcripts, names, speakers, splits = map(bundle.texts, ("transcript", "source", "speaker", "split"))
    columns = [column for name in _COLUMNS if (column := bundle.numbers(name)) is not None]
    for index in range(len(bundle)) if indices is None else indices:
        clip = KnownClip(bundle.ids[index], words_of(transcripts[index] if transcripts else ""))
        clip.speaker, clip.split = speakers[index] if speakers else "", splits[index] if splits else ""
        if names and names[index] and len(columns) == len(_COLUMNS):
            sound, seconds, digest, *facts = (column[index] for column in columns)
            clip.sound, clip.seconds = sound.tobytes().hex(), stored_seconds(seconds)
            clip.source = Source.of(names[index], digest.tobytes(), *(fact.item() for fact in facts))
        yield clip


def follow(old: Sequence[KnownClip], new: Sequence[KnownClip]) -> dict[int, int]:
    """For each old clip whose sound is still there, the position of the new clip that it has become.

    Copies of one sound are told apart by words, speakers, splits, ids and files, or else by the order of their ids.
    If fewer are left, the first old ones win.

    >>> old = [KnownClip("1", "yes", "aa"), KnownClip("2", "no", "bb"), KnownClip("3", "nay", "bb")]
    >>> follow(old, [KnownClip("1", "no", "bb"), KnownClip("2", "nay", "bb")])
    {1: 0, 2: 1}
    """
    keys: list[Callable[[KnownClip], Hashable]] = [
        lambda clip: (clip.sound, clip.words, clip.speaker, clip.split, clip.id),
        lambda clip: (clip.sound, clip.words, clip.speaker, clip.split, clip.source and clip.source.name),
        lambda clip: (clip.sound, clip.words, clip.speaker, clip.split),
        lambda clip: (clip.sound, clip.words, clip.speaker, clip.id),
        lambda clip: (clip.sound, clip.words, clip.speaker),
        lambda clip: (clip.sound, clip.words, clip.id),
        lambda clip: (clip.sound, clip.words),
        lambda clip: (clip.sound, clip.id),
        lambda clip: clip.sound,
    ]
    pairs: dict[int, int] = {}
    for key in keys:
        taken, waiting = set(pairs.values()), defaultdict[Hashable, list[int]](list)
        for position, clip in enumerate(new):
            if clip.sound and position not in taken:
                waiting[key(clip)].append(position)
        winners = defaultdict[Hashable, list[int]](list)
        for position, clip in enumerate(old):
            if position not in pairs and (own := key(clip)) in waiting and len(winners[own]) < len(waiting[own]):
                winners[own].append(position)
        for own, positions in winners.items():
            candidates = sorted(waiting[own][: len(positions)], key=lambda position: new[position].id)
            pairs.update(zip(sorted(positions, key=lambda position: old[position].id), candidates, strict=True))
    return pairs


def follow_sources(old: Sequence[KnownClip], new: Sequence[KnownClip], pairs: Mapping[int, int]) -> dict[int, int]:
    """More such pairs, of clips that are one stretch of one file. Another decoder gives that other samples."""

    def left(clips: Sequence[KnownClip], taken: Container[int]) -> dict[int, KnownClip]:
        others = ((position, own) for position, own in enumerate(clips) if position not in taken)
        return {position: replace(own, sound=repr(own.source.stretch)) for position, own in others if own.source}

    before = left(old, pairs)
    now = left(new, set(pairs.values())) if before else {}
    old_positions, new_positions = list(before), list(now)
    found = follow(list(before.values()), list(now.values()))
    return {old_positions[one]: new_positions[other] for one, other in found.items()}


class Timelines:
    """Cuts of recordings, each with a label. ``recording`` says which sources are of one recording."""

    def __init__(
        self, cuts: Iterable[tuple[Source, str]], recording: Callable[[Source], str] = attrgetter("digest")
    ) -> None:
        self._recording, self._cuts = recording, defaultdict[str, list[tuple[Source, str]]](list)
        for cut in sorted(cuts, key=_start):
            self._cuts[recording(cut[0])].append(cut)
        self._latest_ends = {
            key: list(accumulate((_end(source) for source, _ in own), max)) for key, own in self._cuts.items()
        }

    def labels_over(self, new: Source | None) -> set[str]:
        """Those of the cuts that share time with it, on a channel that it hears."""
        if not new or not (cuts := self._cuts.get(key := self._recording(new))):
            return set()
        first = bisect_right(self._latest_ends[key], new.start + ROUNDING_S)
        last = bisect_left(cuts, _end(new) - ROUNDING_S, key=_start)
        return {
            label
            for old, label in cuts[first:last]
            if _end(old) > new.start + ROUNDING_S and (old.channel == new.channel or None in (old.channel, new.channel))
        }


def _start(cut: tuple[Source, str]) -> float:
    return cut[0].start


def _end(source: Source) -> float:
    return math.inf if source.end is None else source.end
