"""Finds transcripts that do not fit their audio, or their corpus."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from speechpack.bundle.columns import Texts
from speechpack.bundle.grouping import numbered, sentence_key
from speechpack.bundle.reader import BundleReader
from speechpack.commands.inspect.findings import Finding, Measures, robust_spread
from speechpack.core.arrays import Array
from speechpack.core.errors import some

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
