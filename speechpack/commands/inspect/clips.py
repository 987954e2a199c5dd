"""What the review page knows a clip by: its place in the corpus, its sound, and what was decided about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from speechpack.bundle.clips import twin_mark, words_of
from speechpack.bundle.corrections import old_event
from speechpack.bundle.decisions import Decision, decisions_of
from speechpack.bundle.places import AUDIO, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import ORDER_COLUMN
from speechpack.storage.paths import real

SOUND_DIGITS = 16
_NO_SOUND = "~"
"""Begins the mark of a clip whose samples have no digest."""


def natural(name: str) -> str:
    """A key that sorts the numbers in names by their value.

    >>> sorted(["clip14", "clip2", "clip02b"], key=natural)
    ['clip2', 'clip02b', 'clip14']
    """
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), name)


def corpus_order(bundle: BundleReader) -> list[int]:
    """The utterances' positions, corpus by corpus: in the order of its list, or else of its files and their times."""
    ids, corpora = bundle.ids, _corpus_numbers(bundle)
    ranks, starts = (_numbers(bundle, name) for name in (ORDER_COLUMN, "segment_start"))
    sources = bundle.texts("source") or [""] * len(bundle)
    repeats = Counter(zip(corpora, ranks, strict=True))
    merged = {corpus for (corpus, rank), count in repeats.items() if rank and count > 1}  # they have several lists

    def place(index: int) -> tuple[object, ...]:
        corpus, rank = corpora[index], ranks[index]
        prefix = ids[index][: ids[index].find("/") + 1] if corpus in merged else ""
        if repeats[corpus, rank] == 1:
            return corpus, prefix, rank
        return corpus, prefix, rank, natural(sources[index]), starts[index], natural(ids[index])

    return sorted(range(len(bundle)), key=place)


def _numbers(bundle: BundleReader, name: str) -> list[float]:
    values = bundle.numbers(name)
    return [0] * len(bundle) if values is None else list(np.nan_to_num(values).tolist())


def _corpus_numbers(bundle: BundleReader) -> list[int]:
    """For each utterance. Shards and the parts of a split are one corpus."""
    numbers: dict[tuple[str, ...], int] = {}
    found: list[int] = []
    for part in bundle.parts:
        corpora = [(part.prefix, *places_of(file).get(AUDIO, ())) for file in part.files]
        by_file = [numbers.setdefault(corpus, len(numbers)) for corpus in corpora]
        found += part.take(np.repeat(by_file, np.diff(part.files.firsts))).tolist()
    return found


class Clips:
    """All clips of a bundle's files, also those that a selection or a decision leaves out.

    The browser ties a decision to a clip's *mark*, which comes from its sound. Clips with one mark are *twins*.
    """

    def __init__(self, bundle: BundleReader) -> None:
        self._bundle, self._whole = bundle, bundle if bundle.is_whole else bundle.unselected()
        decisions = [decision for decision in decisions_of(bundle) if decision.action]
        self._decisions = {decision.id: decision for decision in decisions if not decision.is_set_aside}
        self._marks = dict(zip(self._whole.ids, _marks_of(self._whole), strict=True))
        self._texts = dict(zip(self._whole.ids, self._whole.texts("transcript") or (), strict=False))
        absent = (own for own in self._decisions.values() if own.leaves_out and own.id not in self._marks)
        self.left_out = sorted(absent, key=lambda decision: natural(decision.id))
        for clip in self.left_out:
            self._marks[clip.id] = clip.sound[:SOUND_DIGITS] or _NO_SOUND + _digest(clip.id)
            self._texts[clip.id] = clip.text or clip.listed_text

    def document(self, rows: Sequence[int]) -> dict[str, Any]:
        """For a page of these utterances, followed by the clips that are left out."""
        ids = [*(self._bundle.ids[index] for index in rows), *(clip.id for clip in self.left_out)]
        twins = self._twins()
        return {
            "place": self._place(),
            "contents": self._contents(),
            "ids": ids,
            "marks": [self._marks[id] for id in ids],
            "transcripts": [self._texts.get(id, "") for id in ids],
            "packed": len(rows),
            "twins": [(row, twins[id]) for row, id in enumerate(ids) if id in twins],
            "words": [(id, self._twin_mark(id)) for id in twins],
            "decisions": list(map(self._recorded, self._decisions.values())),
        }

    def _twin_mark(self, id: str) -> str:
        """It is empty where the corpus's words are not known, as in a part."""
        if own := self._decisions.get(id):
            return twin_mark(own.words, own.speaker)
        utterance = self._whole[id]
        return twin_mark(words_of(utterance.transcript), utterance.speaker or "")

    def _recorded(self, decision: Decision) -> dict[str, object]:
        return {
            "id": decision.id,
            "mark": self._marks.get(decision.id, decision.sound[:SOUND_DIGITS] or _NO_SOUND),
            "action": decision.action,
            "text": decision.text,
            "listed": decision.listed_text if decision.text else "",
            "stamp": _digest(decision.action, decision.text, decision.origin, decision.changes),
            "changes": decision.changes,
            "order": decision.order,
            "event": old_event(decision.action, decision.text),
        }

    def _twins(self) -> dict[str, tuple[int, int]]:
        """By id, which of how many twins a clip is."""
        counts = Counter(self._marks.values())
        groups = defaultdict(list)
        for id in sorted((id for id, mark in self._marks.items() if counts[mark] > 1), key=natural):
            groups[self._marks[id]].append(id)
        return {id: (rank, len(ids)) for ids in groups.values() for rank, id in enumerate(ids)}

    def _place(self) -> str:
        """Names the corpus while its clips change."""
        roots = {root for file in self._whole.leading_files for root in places_of(file).get(AUDIO, ())}
        return _digest(*map(real, self._whole.paths), *sorted(roots))

    def _contents(self) -> str:
        """Names the corpus when it has moved. Decisions do not change it."""
        listed = self._texts | {id: own.listed_text for id, own in self._decisions.items() if own.text}
        return _digest(*(_digest(id, mark, listed.get(id, "")) for id, mark in sorted(self._marks.items())))


def _digest(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(values).encode())


def _marks_of(bundle: BundleReader) -> list[str]:
    digests, stream = bundle.numbers("samples_digest"), bundle.main_stream
    sounds = [b""] * len(bundle) if digests is None else list(map(bytes, digests))
    facts = zip(sounds, bundle.ids, bundle.lengths[stream].tolist(), _numbers(bundle, f"crc32/{stream}"), strict=True)
    return [sound.hex()[:SOUND_DIGITS] if any(sound) else _NO_SOUND + _digest(*others) for sound, *others in facts]
