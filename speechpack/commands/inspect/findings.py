"""Finds the clips and transcripts that are likely to be bad, by judging each against its own corpus."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from speechpack.bundle.groups import numbered
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import measure
from speechpack.bundle.shared_sound import overlaps, same_samples, same_takes
from speechpack.bundle.splits import are_held_out
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.core.errors import some
from speechpack.text.sentences import sentence_key

_TRAIT_SHARE = 0.3  # a finding in this share of the corpus is a trait, and is reported once
_LEAST_FOR_TRAIT = 4
_LEAST_PEERS = 10
_CLEAN_DB = 25
_MANY_DUPLICATES = 20
_MOST_OF_A_CLIP = 0.5


class Finding(NamedTuple):
    """A likely problem with one utterance or with the whole corpus."""

    position: int | None
    """The utterance, or None for a trait of the whole corpus."""
    kind: str
    detail: str
    severity: float
    """About 1 at the threshold, and higher the worse it is."""
    is_original: bool = False
    """Whether this is the first of a set of duplicates."""
    facts: Mapping[str, Any] = MappingProxyType({})
    """Further keys of its report."""


def robust_spread(values: Array) -> float:
    """A standard deviation that outliers do not move."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def _judge(
    kind: str,
    values: Array,
    limit: float,
    margin: float,
    describe: Callable[[float], str],
    weight: float = 1,
    *,
    follows_spread: bool = True,
) -> Iterator[Finding]:
    """Flag values above a limit. Where many are, that is one trait, and only those far beyond the rest are flagged."""
    known = values[np.isfinite(values)]
    above = known[known > limit]
    if len(above) >= max(_LEAST_FOR_TRAIT, _TRAIT_SHARE * len(known)):
        typical = float(np.median(above))
        yield Finding(None, kind, f"{len(above)} of {len(known)} utterances: typically, {describe(typical)}", 0)
        limit = typical + max(margin, 5 * robust_spread(above))
    elif follows_spread and len(known) >= _LEAST_PEERS:
        limit = max(limit, float(np.median(known)) + 4 * robust_spread(known))
    for index in np.flatnonzero(values > limit).tolist():
        yield Finding(index, kind, describe(values[index]), weight * (1 + np.log1p((values[index] - limit) / margin)))


class Measures:
    """The quality measures that ``prepare`` stored. Those of utterances from other tools are NaN."""

    def __init__(self, bundle: BundleReader) -> None:
        self.bundle = bundle

    def __getitem__(self, name: str) -> Array:
        values = measure(self.bundle, name)
        return np.full(len(self.bundle), np.nan) if values is None else values.astype(np.float64)

    def edge_silences(self) -> tuple[Array, Array]:
        """The seconds of silence that are left at each end after trimming."""
        rate = (self.bundle.recipe or {}).get("audio", {}).get("sample_rate", np.nan)
        lead = self["lead_s"] - self["trim_start"] / rate
        tail = self["trim_stop"] / rate - (self["source_s"] - self["tail_s"])
        return np.maximum(lead, 0), np.maximum(tail, 0)


def audio_findings(bundle: BundleReader) -> Iterator[Finding]:
    m = Measures(bundle)
    speech = m["speech_db"]
    if np.isnan(speech).all():
        return
    # Any clip has a sample or two at its extremes.
    clipped = 100 * m["clipped"] * (m["clipped"] * m["source_s"] * m["source_rate"] >= 20)
    yield from _judge("clipping", clipped, 0.2, 1, lambda v: f"{v:.1f}% of the samples are at the extremes", 1.5)
    usual = float(np.nanmedian(speech))
    yield from _judge(
        "quiet",
        -speech,
        min(45, 15 - usual),
        10,
        lambda v: f"speech is at {-v:.0f} dBFS (median {usual:.0f})",
    )
    yield from _noise_findings(m["snr_db"], is_short=m["source_s"] < 1)
    for kind, seconds in zip(("leading_silence", "trailing_silence"), m.edge_silences(), strict=True):
        yield from _judge(kind, seconds, 0.8, 0.7, lambda v: f"{v:.1f} s of silence")
    yield from _judge("dc_offset", np.abs(m["dc"]), 0.02, 0.03, lambda v: f"the mean is {v:.3f} away from 0", 0.7)
    nyquist = np.minimum(m["source_rate"], (bundle.recipe or {}).get("audio", {}).get("sample_rate", np.inf)) / 2
    empty = 100 * (1 - m["bandwidth_hz"] / nyquist)
    yield from _judge(
        "low_bandwidth",
        empty,
        35,
        10,
        lambda v: f"the top {v:.0f}% of the band is empty, as in upsampled audio",
    )
    # An end that is no louder than the clip's own noise is a natural one.
    end = np.minimum(m["end_db"] - speech, np.where(m["end_db"] > m["noise_db"] + 10, np.inf, -25))
    yield from _judge(
        "abrupt_end", end, -25, 15, lambda v: f"it ends at {v:+.0f} dB from its speech, as if cut off", 0.9
    )


def _noise_findings(snr_db: Array, is_short: Array) -> Iterator[Finding]:
    """White noise at 15 dB leaves about 20 dB between a clip's speech and its quietest parts."""

    def describe(value: float) -> str:
        return f"its quietest parts are only {-value:.0f} dB below its speech"

    # A short word may have no pause in which to hear the noise, so it counts only where the other short ones have.
    for are_short, least_db in ((False, 15), (True, -np.inf)):
        own = np.where(is_short == are_short, snr_db, np.nan)
        peers = own if np.isfinite(own).sum() >= _LEAST_PEERS or are_short else snr_db
        if np.isfinite(own).any() and (not are_short or np.nanmedian(own) > _CLEAN_DB):
            limit_db = np.clip(np.nanmedian(peers) - 8, least_db, _CLEAN_DB)
            yield from _judge("noisy", -own, -limit_db, 5, describe, follows_spread=False)


class _Shared(NamedTuple):
    other: int
    how: str
    severity: float


def duplicates(bundle: BundleReader) -> Iterator[Finding]:
    """Each utterance that shares sound gets one finding, unless so many do that it is a trait.

    A held-out one counts as the original, since dropping it would leave its sound to training.
    """
    is_held = are_held_out(bundle)
    identical = same_samples(bundle)
    firsts = _originals(same_takes(bundle, identical).firsts(), is_held)
    identical = _originals(identical, is_held)
    same, changed, mostly, partly = (dict[int, _Shared]() for _ in range(4))
    for copy in np.flatnonzero(firsts != np.arange(len(bundle))).tolist():
        if identical[copy] != copy:
            same[copy] = _Shared(identical.item(copy), "the same audio as", 2.5)
        else:
            changed[copy] = _Shared(firsts.item(copy), "another version of the same take as", 2)
    for longer, shorter, seconds, share in overlaps(bundle):
        if firsts[longer] != firsts[shorter]:
            kind, severity = (mostly, 2.0) if share >= _MOST_OF_A_CLIP else (partly, 1.0)
            copy, original = (longer, shorter) if is_held[shorter] and not is_held[longer] else (shorter, longer)
            kind[copy] = _Shared(original, f"{seconds:.2f} s of its recording are also in", severity)

    many = max(_MANY_DUPLICATES, _TRAIT_SHARE * len(bundle))
    # Subtitles often run a little into each other, which is no reason to drop them.
    many_partly = min(_MANY_DUPLICATES, max(_LEAST_FOR_TRAIT, _TRAIT_SHARE * len(bundle)))
    listed: dict[int, _Shared] = {}
    for copies, least, trait in (
        (same, many, "repeat another's audio"),
        (changed, many, "repeat another's take in a changed form"),
        (mostly, many, "lie mostly within another segment of their recording"),
        (partly, many_partly, "overlap another segment of their recording a little"),
    ):
        if len(copies) >= least:
            copy, shared = next(iter(copies.items()))
            example = f"such as {bundle[copy].id!r} and {bundle[shared.other].id!r}"
            yield Finding(None, "duplicate", f"{len(copies)} of {len(bundle)} utterances {trait}, {example}", 0)
        else:
            listed = copies | listed
    originals: dict[int, Finding] = {}
    for copy, (other, how, severity) in listed.items():
        yield Finding(copy, "duplicate", f"{how} {bundle[other].id!r}", severity)
        if other not in listed:
            originals.setdefault(other, Finding(other, "duplicate", f"{how} {bundle[copy].id!r}", 1, is_original=True))
    yield from originals.values()


def _originals(firsts: Array, is_held: Array) -> Array:
    """For each utterance, the first of its group that is held out, or else the first."""
    held = np.full(len(firsts), len(firsts))
    np.minimum.at(held, firsts[is_held], np.flatnonzero(is_held))
    return np.where(held[firsts] < len(firsts), held[firsts], firsts)


def ranked(findings: list[Finding]) -> list[Finding]:
    """Worst first, after the corpus's traits."""
    return sorted(findings, key=lambda f: (f.position is not None, -f.severity, f.position, f.kind))


_LETTERS_PER_DIGIT = 5
_EXTRA_LETTERS = 4  # even the shortest word takes some time to say
_LEAST_RATIO = 1.65
_LEAST_SPREADS = 3.5
_LEAST_PER_SPEAKER = 10
_STRAY = frozenset("\u00ad\u200b\u2060\ufeff")  # invisible ones that no spelling needs, however many there are
_RARE_SHARE = 0.03  # of the utterances, at most
_NOTE = re.compile(r"\[[^\]]*\]|<[^>]*>")


def spoken_length(text: str) -> float:
    """About how many letters it takes to say a text."""
    key = sentence_key(_NOTE.sub("", text) or text)
    return len(key) + (_LETTERS_PER_DIGIT - 1) * len(re.findall(r"\d", key))


def rate_findings(bundle: BundleReader) -> Iterator[Finding]:
    texts = bundle.texts("transcript")
    if texts is None or len(bundle) < 4:
        return
    m = Measures(bundle)
    seconds = m["source_s"] - m["lead_s"] - m["tail_s"]
    whole = bundle.lengths[bundle.main_stream] if bundle.durations is None else bundle.durations
    seconds = whole if np.isnan(seconds).any() else (seconds + m["active_s"]) / 2
    letters = np.fromiter(map(spoken_length, texts), float)
    usable = (letters > 0) & (seconds > 0)
    if usable.sum() < 4:
        return
    rates = np.log((letters[usable] + _EXTRA_LETTERS) / seconds[usable])
    rates -= _usual(rates, bundle.texts("speaker"), usable)
    # Short utterances vary more, so each is judged among those of about its length.
    spreads = np.empty(len(rates))
    for members in np.array_split(np.argsort(letters[usable], kind="stable"), int(np.clip(len(rates) // 60, 1, 6))):
        spreads[members] = robust_spread(rates[members])
    limits = np.maximum(np.log(_LEAST_RATIO), _LEAST_SPREADS * spreads)
    indices = np.flatnonzero(usable)
    for position in np.flatnonzero(np.abs(rates) > limits).tolist():
        index, rate = indices.item(position), rates.item(position)
        length = f"{whole[index]} frames" if bundle.durations is None else f"{whole[index]:.1f} s"
        pace = f"{np.exp(abs(rate)):.1f} times as {'fast' if rate > 0 else 'slow'} as usual"
        detail = f"{len(texts[index])} characters in {length}: {pace}"
        yield Finding(
            index,
            "too_much_text" if rate > 0 else "too_little_text",
            detail,
            1.5 * abs(rate) / limits[position],
        )


def _usual(rates: Array, speakers: Texts | None, usable: Array) -> Array:
    """The median rate of each utterance's speaker, or of the corpus where a speaker has too few."""
    usual = np.full(len(rates), np.median(rates))
    if speakers is not None:
        owners = numbered(speakers)[usable]
        order = np.argsort(owners, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if len(members) >= _LEAST_PER_SPEAKER:
                usual[members] = np.median(rates[members])
    return usual


def _family(character: str) -> str:
    """A letter's script, or else the character itself."""
    if unicodedata.category(character)[0] in "LM":
        return unicodedata.name(character, "UNNAMED").split()[0]
    return "DIGIT" if character.isdigit() else character


def rare_characters(bundle: BundleReader) -> Iterator[Finding]:
    """Find characters too rare for a model to learn. Large scripts always have many, and those are ignored."""
    texts = bundle.texts("transcript")
    if texts is None:
        return
    users = Counter(character for text in texts for character in set(text.lower()))
    most = max(1, len(bundle) // 2000)
    families, sizes = Counter[str](), Counter[str]()
    for character, count in users.items():
        families[_family(character)] += count
        sizes[_family(character)] += 1
    is_large = sum(len(text) for text in texts) > 5000

    def is_rare(character: str) -> bool:
        family = _family(character)
        if character in _STRAY:
            return True
        if users[character] > most or (character.isascii() and (character.isalpha() or character in " .,!?'\"-:;")):
            return False
        is_foreign = families[family] <= max(most, 0.01 * families.total()) and family != "DIGIT"
        return unicodedata.category(character)[0] == "C" or (
            is_large and (is_foreign or (sizes[family] < 100 and family != "DIGIT"))
        )

    rare = set(filter(is_rare, users))
    holders = (
        [(index, found) for index, text in enumerate(texts) if (found := rare.intersection(text.lower()))]
        if rare
        else []
    )
    if len(holders) > max(3, _RARE_SHARE * len(bundle)):
        yield Finding(
            None,
            "rare_characters",
            f"{len(rare)} characters are rare: {some(map(repr, sorted(rare)), 12)}",
            0,
        )
        return
    for index, found in holders:
        yield Finding(index, "rare_characters", f"almost no other transcript has {some(map(repr, sorted(found)))}", 0.5)
