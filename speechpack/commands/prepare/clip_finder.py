"""Finds clips again by their sound, among those that a corpus lists now. It reads as little audio as will do."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from speechpack.bundle.clips import KnownClip, Source, clips_of, follow, short_digest, stored_seconds, words_of
from speechpack.bundle.reader import BundleReader
from speechpack.commands.prepare.batch import Batch
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.sources import SOURCE_FACTS, digest_samples, read_headers
from speechpack.commands.prepare.stamps import Stamps
from speechpack.core.errors import Fault
from speechpack.corpus.listing import Roots
from speechpack.corpus.manifest import Manifest
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import basename
from speechpack.streams.recipe import Recipe

R = TypeVar("R")

_EXACT_SLACK_S, _ESTIMATE_SLACK_S = 0.002, 0.5
_labels = attrgetter("words", "speaker", "split")


class ClipFinder:
    def __init__(
        self,
        listed: Iterable[ListedUtterance],
        roots: Roots,
        earlier: BundleReader | None,
        recipe: Recipe,
        raw_rate: int | None,
        pool: Pool,
        stamps: Stamps,
    ) -> None:
        """``earlier`` is the bundle that the corpus gave last time."""
        self._roots, self._earlier, self._recipe, self._raw_rate, self._pool = roots, earlier, recipe, raw_rate, pool
        self._stamps = stamps
        self.listed: dict[str, ListedUtterance] = {}
        """Of several rows with one id, the one that would be packed."""
        for utterance in listed:
            if utterance.id not in self.listed or isinstance(self.listed[utterance.id].audio, Fault):
                self.listed[utterance.id] = utterance
        self._examined: dict[str, ListedUtterance] = {}
        self._clips: dict[str, KnownClip] = {}
        self._decoded: set[str] = set()

    @property
    def earlier_ids(self) -> list[str]:
        return self._earlier.ids if self._earlier else []

    @cached_property
    def _earlier_listed(self) -> set[str]:
        return {*self.earlier_ids, *(entry.id for entry in self._earlier.ledger().skipped)} if self._earlier else set()

    def knew(self, id: str) -> bool:
        """Whether the corpus listed this id last time."""
        return id in self._earlier_listed

    def earlier_clips(self, ids: Collection[str] = (), sounds: Iterable[str] = ()) -> list[KnownClip]:
        """The earlier bundle's clips that have one of these ids or sounds."""
        if starts := set(map(short_digest, sounds)):
            return [clip for clip in self._all_earlier if clip.id in ids or short_digest(clip.sound) in starts]
        indices = [index for index, id in enumerate(self.earlier_ids) if id in ids] if ids else []
        return list(clips_of(self._earlier, indices)) if self._earlier and indices else []

    @cached_property
    def _all_earlier(self) -> list[KnownClip]:
        return [clip for clip in clips_of(self._earlier) if clip.sound] if self._earlier else []

    @cached_property
    def _earlier_by_stretch(self) -> dict[object, KnownClip]:
        return {clip.source.stretch: clip for clip in self._all_earlier if clip.source}

    def _plan(self, listed: Iterable[ListedUtterance]) -> ShardPlan:
        manifest = Manifest.of([own for own in listed if not isinstance(own.audio, Fault)])
        return ShardPlan.of(manifest, self._recipe, self._raw_rate)

    def _batches(self, listed: Iterable[ListedUtterance]) -> Iterator[Batch]:
        plan = self._plan(listed)
        return plan.batches(np.arange(len(plan)), self._pool.jobs)

    def _map(self, work: Callable[[Batch], R], listed: Iterable[ListedUtterance]) -> Iterator[tuple[Batch, R]]:
        results = self._pool.map_batches(work, self._batches(listed))
        return ((batch, result) for batch, result in results if not isinstance(result, Fault))

    def identify(self, ids: Iterable[str]) -> dict[str, KnownClip]:
        """The clips that some ids name now. One whose file cannot be read has no source."""
        ids = [id for id in dict.fromkeys(ids) if id in self.listed]
        new = [self.listed[id] for id in ids if id not in self._clips]
        for utterance in new:
            self._examined[utterance.id] = replace(utterance)  # a decision will change the original
            self._clips[utterance.id] = KnownClip(
                utterance.id,
                words_of(utterance.transcript),
                speaker=utterance.speaker or "",
                split=utterance.split or "",
            )
        if new:
            (plan := self._plan(new).looked_up(self._stamps, self._pool)).identify(self._pool)
            identities = plan.identities()[list(SOURCE_FACTS)].tolist()
            for id, (digest, rate, *stretch) in zip(plan.manifest.ids, identities, strict=True):
                if rate:
                    self._clips[id].source = Source.of(self._roots.name(self.listed[id].path), digest, rate, *stretch)
        return {id: self._clips[id] for id in ids}

    def listen(self, clips: Iterable[KnownClip]) -> None:
        """Give identified clips their sound, unless they do not decode."""
        unknown = []
        for clip in clips:
            if clip.source and not clip.sound and clip.id not in self._decoded:
                if known := self._earlier_by_stretch.get(clip.source.stretch):
                    clip.sound, clip.seconds = known.sound, known.seconds
                else:
                    self._decoded.add(clip.id)
                    unknown.append(self._examined[clip.id])
        for task, heard in self._pool.map(digest_samples, self._batches(unknown)):
            if not isinstance(heard, Fault):
                self._clips[task.id].sound, self._clips[task.id].seconds = heard[0].hex(), stored_seconds(heard[1])

    def find(self, old: Sequence[KnownClip], gone: Sequence[KnownClip]) -> list[KnownClip | None]:
        """What each clip has become: first those that the corpus had last time, then those that were gone by then."""
        clips, at_ids = [*old, *gone], self.identify(clip.id for clip in old)
        found: list[KnownClip | None] = [None] * len(clips)
        for position, clip in enumerate(old):
            now = at_ids.get(clip.id)
            is_alike = now and (_labels(now) == _labels(clip) or not clip.sound)
            if now and is_alike and self._is_same_source(clip, now):
                found[position] = now
                if clip.source and now.source and clip.source.channel == now.source.channel:
                    now.sound, now.seconds = clip.sound, clip.seconds
        if sought := {n: clip for n, clip in enumerate(clips) if clip.sound and not found[n]}:
            taken, decided = {clip.id for clip in found if clip}, {clip.id for clip in old}
            for position, now in self._search(sought, taken, decided).items():
                found[position] = now
        taken = {clip.id for clip in found if clip}
        for position, clip in enumerate(old):
            now = at_ids.get(clip.id)
            if now and not found[position] and now.id not in taken and self._may_be(clip, now):
                found[position] = now
        return found

    def _is_same_source(self, clip: KnownClip, now: KnownClip) -> bool:
        """The channel counts only if the corpus names one. Otherwise the recipe has picked it."""
        segment = self._examined[now.id].segment
        facts = 4 if segment.names_channel else 3
        return bool(clip.source and now.source and clip.source.stretch[:facts] == now.source.stretch[:facts])

    def _may_be(self, clip: KnownClip, now: KnownClip) -> bool:
        """Whether nothing shows that an id has come to name other audio."""
        if not clip.sound and not clip.source:
            return self.is_new(now)
        self.listen([now])
        return not now.sound or self._is_same_source(clip, now)

    def is_new(self, clip: KnownClip) -> bool:
        """Whether the earlier bundle did not hold its sound under another id that has since lost it."""
        if not self._earlier or not clip.source or not (known := self._earlier_by_stretch.get(clip.source.stretch)):
            return True
        twin = self.identify([known.id]).get(known.id)
        return bool(twin and twin.source and twin.source.stretch == clip.source.stretch)

    def _search(self, sought: Mapping[int, KnownClip], taken: set[str], decided: set[str]) -> dict[int, KnownClip]:
        """A copy that the earlier bundle held beside a sought clip stays itself, and does not become that clip."""
        # Of a sound that only a table names, the length is not known. It is most likely under the table's id.
        self.listen(named := self.identify(clip.id for clip in sought.values() if not clip.seconds).values())
        seconds = {short_digest(clip.sound): clip.seconds for clip in named}
        lengths = sorted({clip.seconds or seconds.get(short_digest(clip.sound), 0) for clip in sought.values()})
        ids = [id for id in self._with_lengths(lengths) if id not in taken]
        candidates = list(self.identify(ids).values())
        by_stretch = {clip.source.stretch: clip for clip in sought.values() if clip.source}
        for clip in candidates:
            if clip.source and not clip.sound and (known := by_stretch.get(clip.source.stretch)):
                clip.sound, clip.seconds = known.sound, known.seconds
        self.listen(candidates)
        twins = [c for c in self.earlier_clips(sounds=(c.sound for c in sought.values())) if c.id not in decided]
        old_clips = _shortened([*twins, *sought.values()])
        if len({clip.sound for clip in old_clips}) < len(old_clips):
            speakers = self._speakers_now()
            old_clips = [replace(clip, speaker=speakers.get(clip.speaker, clip.speaker)) for clip in old_clips]
        pairs = follow(old_clips, _shortened(candidates))
        positions = list(sought)
        return {positions[old - len(twins)]: candidates[new] for old, new in pairs.items() if old >= len(twins)}

    def _speakers_now(self) -> dict[str, str]:
        """What each earlier speaker is called now, as most clips show that have a text or a name of their own."""
        now = defaultdict[str, list[str]](list)
        for own in self.listed.values():
            now[words_of(own.transcript) if own.transcript else basename(own.id)].append(own.speaker or "")
        found = ((clip.speaker, now.get(clip.words) or now.get(basename(clip.id), [])) for clip in self._all_earlier)
        votes = Counter((was, speakers[0]) for was, speakers in found if len(speakers) == 1)
        return dict(pair for pair, _ in reversed(votes.most_common()))

    def _with_lengths(self, lengths: list[float]) -> list[str]:
        """The ids of the clips that may last one of these numbers of seconds, in order. A length of 0 is unknown."""
        found = []
        for batch, headers in self._map(read_headers, self.listed.values()):
            for number in np.flatnonzero(headers.rates).tolist():
                seconds = headers.samples.item(number) / headers.rates.item(number)
                slack = _EXACT_SLACK_S if headers.exact[number] else _ESTIMATE_SLACK_S + seconds
                nearest = bisect_left(lengths, seconds - slack)
                if not lengths[0] or (nearest < len(lengths) and lengths[nearest] <= seconds + slack):
                    found.append(batch.ids[number])
        return sorted(found)


def _shortened(clips: Iterable[KnownClip]) -> list[KnownClip]:
    return [replace(clip, sound=short_digest(clip.sound)) for clip in clips]
