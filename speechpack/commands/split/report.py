"""The report of ``split``."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import TypedDict

import numpy as np

from speechpack.bundle import groups
from speechpack.bundle.copy import Copy
from speechpack.bundle.shared_sound import shared_sound
from speechpack.bundle.statistics import by_symbol
from speechpack.commands.split.assignment import Assignment
from speechpack.core.arrays import Array
from speechpack.core.ledger import EntryReport


class PartReport(TypedDict):
    """One part of a split.

    Attributes:
        path: Its file, or its folder of shards.
        utterances: The number of its utterances.
        hours: Their length, if that is known.
        speakers: The number of its speakers, if the bundle has any.
    """

    path: str
    utterances: int
    hours: float | None
    speakers: int | None


class SharedReport(TypedDict):
    """What two parts have in common.

    Attributes:
        parts: Their names.
        speakers: The number of speakers in both, if the bundle has any.
        sentences: The number of sentences in both, if the bundle has transcripts.
        audio: The number of sounds in both: copies of a take, or segments that overlap.
    """

    parts: list[str]
    speakers: int | None
    sentences: int | None
    audio: int | None


class SplitReport(TypedDict):
    """What `split` returns.

    Attributes:
        parts: Each part by its name.
        shared: An entry for each pair of parts.
        unseen_symbols: For each held-out part and stream, the symbols that the training part lacks.
        remembered: The number of utterances that kept the part which an earlier split gave them.
        left_out: The utterances that are in no part.
        warnings: Warnings about the split.
        removed: The parts of an earlier split that were removed.
    """

    parts: dict[str, PartReport]
    shared: list[SharedReport]
    unseen_symbols: dict[str, dict[str, list[str]]]
    remembered: int
    left_out: list[EntryReport]
    warnings: list[EntryReport]
    removed: list[str]


def unseen_symbols(copies: Mapping[str, Copy], training: list[str]) -> dict[str, dict[str, list[str]]]:
    """For each held-out part and stream, the symbols that training never sees."""
    if not training:
        return {}
    seen = _symbols(copies[name] for name in training)
    return {
        part: {name: sorted(own - seen[name]) for name, own in _symbols([copy]).items()}
        for part, copy in copies.items()
        if part not in training
    }


def _symbols(copies: Iterable[Copy]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for draft in (filled.draft for copy in copies for filled in copy.drafts):
        for name, counts in draft.label_counts().items():
            if not draft.streams[name].sound:
                found[name].update(by_symbol(counts, draft.streams[name]))
    return found


def _sound_of(assignment: Assignment, parts: Mapping[str, Array]) -> Array:
    """The groups that share sound, without the links through utterances that are in no part."""
    sound, placed = assignment.grouping.sound, np.sort(np.concatenate(list(parts.values())))
    is_left_out = np.ones(len(sound), bool)
    is_left_out[placed] = False
    if len(linked := placed[np.isin(sound[placed], sound[is_left_out])]):
        sound = sound.copy()
        sound[linked] = linked[shared_sound(assignment.bundle.select(linked))]
    return sound


def describe_parts(
    assignment: Assignment, parts: Mapping[str, Array], paths: Mapping[str, Path]
) -> tuple[dict[str, PartReport], list[SharedReport]]:
    durations, sound = assignment.bundle.durations, _sound_of(assignment, parts)
    members = {"audio": {name: np.unique(sound[indices]) for name, indices in parts.items()}}
    for what, by in (("speakers", "speaker"), ("sentences", "text")):
        if (keys := assignment.grouping.keys(by)) is not None:
            numbers = groups.numbered(key and hash(key) for key in keys)  # only compared within this process
            members[what] = {name: np.unique(numbers[indices]) for name, indices in parts.items()}
    speakers = assignment.bundle.texts("speaker")

    def count(what: str, one: str, other: str) -> int | None:
        return len(np.intersect1d(members[what][one], members[what][other])) if what in members else None

    reports = {
        name: PartReport(
            path=str(paths[name]),
            utterances=len(indices),
            hours=None if durations is None else float(durations[indices].sum()) / 3600,
            speakers=None if speakers is None else sum(bool(speakers[n]) for n in members["speakers"][name]),
        )
        for name, indices in parts.items()
    }
    shared = [
        SharedReport(
            parts=[one, other],
            speakers=count("speakers", one, other),
            sentences=count("sentences", one, other),
            audio=count("audio", one, other),
        )
        for one, other in combinations(parts, 2)
    ]
    return reports, shared
