"""Finds the utterances that share sound: the same samples, overlapping segments, or copies of one take."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, combinations, compress, groupby, islice
from typing import NamedTuple

import msgspec
import numpy as np

from speechpack.bundle.clips import Timelines, clips_of
from speechpack.bundle.decisions import decisions_of
from speechpack.bundle.groups import numbered
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import SEGMENT_COLUMNS
from speechpack.bundle.splits import are_held_out
from speechpack.core.arrays import Array, as_samples, joined, one_blas_thread
from speechpack.core.limits import ROUNDING_S
from speechpack.features.framing import Linear, Mel, Mfcc
from speechpack.features.levels import GUESSED_RATE, guess_settings, levels_of_features, levels_of_samples
from speechpack.features.quantizers import Codes, dequantize
from speechpack.features.takes import MISSES, NEIGHBOURS, TAKES_HELD, is_same_take, likely_pairs, sounding
from speechpack.text.sentences import sentence_key

_MIX = -1
_USUAL_RATE = 16000
_EXAMPLES, _EXAMPLE_ROWS = 30, 300  # from which another tool's features are recognised
_SETTINGS: dict[str, type[Linear] | type[Codes]] = {"linear": Linear, "mel": Mel, "mfcc": Mfcc, "codes": Codes}


def shared_sound(bundle: BundleReader) -> Array:
    """For each utterance, the position of the first that it shares sound with, directly or through others."""
    groups = same_takes(bundle, same_samples(bundle))
    for overlap in overlaps(bundle):
        groups.join(overlap.longer, overlap.shorter)
    return groups.firsts()


def holding_sound_of(bundle: BundleReader, sound: Array, is_held: Array, is_other: Array) -> Array:
    """Which of the other utterances hold sound of the held ones. ``sound`` is the result of ``shared_sound``.

    To be linked with one only through a segment that overlaps both is not enough.
    """
    is_holding = np.zeros(len(bundle), bool)
    scope = np.flatnonzero((is_held | is_other) & np.isin(sound, np.intersect1d(sound[is_held], sound[is_other])))
    if len(scope):
        linked = bundle.select(scope)
        takes, sources = same_takes(linked, same_samples(linked)).firsts(), [clip.source for clip in clips_of(linked)]
        is_copy = np.isin(takes, takes[is_held[scope]])
        held = Timelines((source, "held") for source in compress(sources, is_copy) if source)
        is_overlapping = np.array([bool(held.labels_over(source)) for source in sources])
        is_holding[scope] = np.isin(takes, takes[is_copy | is_overlapping])
    return np.asarray(is_holding & is_other)


def holding_held_out_sound(bundle: BundleReader) -> Array:
    """Which utterances are not held out, yet hold sound of one in their files that is, whether selected or not."""
    whole = bundle if bundle.is_whole else bundle.unselected()
    is_held = are_held_out(whole)
    if not is_held.any():
        return np.zeros(len(bundle), bool)
    indices = np.arange(len(bundle)) if whole is bundle else np.array(list(map(whole.index, bundle.ids)))
    is_other = np.zeros(len(whole), bool)
    is_other[indices] = ~is_held[indices]
    if is_other.any():
        is_other = holding_sound_of(whole, shared_sound(whole), is_held, is_other)
    return np.asarray(is_other[indices])


class Joined:
    """``numbered`` groups that can be merged.

    >>> groups = Joined(np.array([0, 1, 2, 1]))
    >>> groups.join(3, 2)
    >>> groups.firsts().tolist()
    [0, 1, 1, 1]
    """

    def __init__(self, firsts: Array) -> None:
        self._parents: list[int] = firsts.tolist()

    def first_of(self, index: int) -> int:
        parents = self._parents
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def join(self, one: int, other: int) -> None:
        first, second = sorted((self.first_of(one), self.first_of(other)))
        self._parents[second] = first

    def firsts(self) -> Array:
        return np.fromiter(map(self.first_of, range(len(self._parents))), np.int64)


def same_samples(bundle: BundleReader) -> Array:
    """The ``numbered`` digests of the samples, or in another tool's file those of the rows."""
    digests = bundle.numbers("samples_digest")
    if digests is not None and digests.any(axis=1).all():
        return numbered(map(bytes, digests))
    name = bundle.main_stream
    _, inverse, counts = np.unique(bundle.lengths[name], return_inverse=True, return_counts=True)
    stream = bundle.streams[name]

    def digest(index: int) -> bytes:
        hasher = hashlib.sha256()
        for block in bundle.blocks(name, index):
            hasher.update(block.data)
        return hasher.digest()[:16]

    could_repeat = (counts[inverse] > 1) & (stream.dense or stream.sound)
    return numbered(digest(index) if could_repeat[index] else b"" for index in range(len(bundle)))


class Overlap(NamedTuple):
    """Two segments of one recording, and the time that is in both."""

    longer: int
    shorter: int
    seconds: float
    share: float
    """Of the shorter."""


def overlaps(bundle: BundleReader) -> Iterator[Overlap]:
    """Pair each segment with the earlier one that reaches furthest into it, on each channel that it hears."""
    digests, starts, ends, channels, lengths = map(bundle.numbers, SEGMENT_COLUMNS)
    if digests is None or starts is None or ends is None or channels is None or lengths is None:
        return
    ends = np.where(ends < 0, starts + lengths, ends)
    lengths = ends - starts
    recordings = numbered(bytes(digest) if digest.any() else b"" for digest in digests)
    shared = np.flatnonzero(np.bincount(recordings)[recordings] > 1)
    order = shared[np.lexsort((-ends[shared], starts[shared], recordings[shared]))]
    for _, segments in groupby(order.tolist(), recordings.item):
        furthest: dict[int, int] = {}
        for index in segments:
            channel, start, end = channels.item(index), starts.item(index), ends.item(index)
            for its_channel, earlier in furthest.items():
                seconds = min(end, ends.item(earlier)) - start
                if seconds > ROUNDING_S and (channel == its_channel or _MIX in (channel, its_channel)):
                    shorter, longer = sorted((index, earlier), key=lengths.item)
                    yield Overlap(longer, shorter, seconds, seconds / lengths.item(shorter))
            furthest[channel] = max(furthest.get(channel, index), index, key=ends.item)


def same_takes(bundle: BundleReader, identical: Array, suspects: Iterable[list[int]] = ()) -> Joined:
    """Add to the groups of ``same_samples`` the copies of a take that have its words. No other rows are read.

    Those in each list of ``suspects`` are compared with each other whatever their words.
    """
    groups, sentences = Joined(identical), _repeated_sentences(bundle, identical)
    sentences += filter(None, [*suspects, *_as_long_as_opus(bundle)])
    levels = level_maker(bundle, list(islice(chain(*sentences), _EXAMPLES))) if sentences else None
    if levels is not None:
        with one_blas_thread():
            for members in sentences:
                _join_copies(members, lambda index: levels(bundle.read(bundle.main_stream, index)), groups)
    return groups


def _repeated_sentences(bundle: BundleReader, identical: Array) -> list[list[int]]:
    """For each sentence that has several different sounds, an utterance of each. A corrected one has two sentences."""
    texts = bundle.texts("transcript")
    if texts is None:
        return []
    corrected = (own for own in decisions_of(bundle) if own.text and not own.is_set_aside)
    listed = {index: own.listed_text for own in corrected if (index := bundle.find(own.id)) is not None}
    sentences = numbered(map(sentence_key, chain(texts, listed.values())))
    indices = np.concatenate([np.arange(len(bundle)), np.fromiter(listed, np.int64)])
    is_repeated = (np.bincount(sentences)[sentences] > 1) & (bundle.lengths[bundle.main_stream][indices] > 0)
    sounds: dict[int, dict[int, int]] = defaultdict(dict)
    for sentence, index in zip(sentences[is_repeated].tolist(), indices[is_repeated].tolist(), strict=True):
        sounds[sentence].setdefault(identical.item(index), index)
    return [list(members.values()) for members in sounds.values() if len(members) > 1]


def _as_long_as_opus(bundle: BundleReader) -> list[list[int]]:
    """Clips from Opus, with those of just their length in other formats. The digest of Opus is not of its samples."""
    sources, seconds = bundle.texts("source"), bundle.numbers("source_s")
    if sources is None or seconds is None:
        return []
    is_opus = np.fromiter((name.lower().endswith((".opus", ".ogg", ".oga")) for name in sources), bool)
    groups = defaultdict(list)
    for index in np.flatnonzero(np.isin(seconds, np.intersect1d(seconds[is_opus], seconds[~is_opus]))).tolist():
        groups[seconds.item(index)].append(index)
    return list(groups.values())


def _join_copies(members: list[int], read: Callable[[int], Array], groups: Joined) -> None:
    """Compare the likeliest pairs first."""

    @lru_cache(TAKES_HELD)
    def take(member: int) -> Array:
        return sounding(read(members[member]))

    count = len(members)
    pairs = combinations(range(count), 2) if count <= MISSES + 1 else likely_pairs(map(take, range(count)))
    misses = [0] * count
    for one, other in pairs:
        is_open = min(misses[one], misses[other]) < MISSES
        if is_open and groups.first_of(members[one]) != groups.first_of(members[other]):
            if is_same_take(take(one), take(other)):
                groups.join(members[one], members[other])
            else:
                misses[one] += 1
                misses[other] += 1
    # Many close copies are all of each other's neighbours, so one of them looks again.
    firsts = list(map(groups.first_of, members))
    if max(Counter(firsts).values()) > NEIGHBOURS:
        _join_copies(list(dict(zip(firsts, members, strict=True)).values()), read, groups)


def level_maker(bundle: BundleReader, examples: list[int]) -> Callable[[Array], Array] | None:
    """A function from rows of the main stream to their levels, if that is sound or a spectrum."""
    name = bundle.main_stream
    stream, settings = bundle.streams[name], _stored_settings(bundle, name)
    if stream.sound:
        rate = round((stream.frame_rate or 0) * stream.width) or _USUAL_RATE
        codes = settings if isinstance(settings, Codes) else Codes(levels=stream.levels or stream.dim)
        decode = partial(dequantize, settings=codes) if stream.holds_ids else as_samples
        return lambda rows: levels_of_samples(decode(rows.reshape(-1)), rate)
    if not stream.spectral:
        return None
    shown = (bundle.read(name, index).reshape(-1, stream.width)[:_EXAMPLE_ROWS] for index in examples)
    if isinstance(settings, Linear) and bundle.recipe:
        spectrum, rate = settings, bundle.recipe["audio"]["sample_rate"]
    elif guess := guess_settings(joined(list(shown)), stream.frame_rate):
        spectrum, rate = guess, GUESSED_RATE
    else:
        return None
    return lambda rows: levels_of_features(rows.reshape(-1, stream.width), spectrum, rate)


def _stored_settings(bundle: BundleReader, name: str) -> Linear | Codes | None:
    """Those that made a stream's rows, if the recipe has them and this release understands them."""
    stored = dict((bundle.recipe or {}).get("streams", {}).get(name, {}))
    kind = _SETTINGS.get(stored.pop("kind", ""))
    try:
        return msgspec.convert(stored, kind) if kind and name not in bundle.replaced else None
    except msgspec.ValidationError:
        return None
