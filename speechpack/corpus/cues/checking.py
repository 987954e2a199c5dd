"""Warns of segments whose times contradict those of their neighbours."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from speechpack.core.ledger import Ledger
from speechpack.corpus.record import ListedUtterance

_ROUNDING_S = 0.0105


def check_cues(utterances: Iterable[ListedUtterance], ledger: Ledger) -> None:
    by_recording: dict[object, list[ListedUtterance]] = defaultdict(list)
    for utterance in utterances:
        if utterance.segment.end is not None:
            by_recording[utterance.audio].append(utterance)
    for cues in by_recording.values():
        _check_overlaps(sorted(cues, key=lambda cue: cue.segment.start), ledger)
        if cues[0].file.lower().endswith((".srt", ".vtt", ".json")):  # the rows of a table may have any order
            _check_order(cues, ledger)


def _end(cue: ListedUtterance) -> float:
    return cue.segment.end or 0


def _check_overlaps(cues: list[ListedUtterance], ledger: Ledger) -> None:
    partners: dict[str, tuple[ListedUtterance, ListedUtterance, float]] = {}
    latest = cues[0]
    for cue in cues[1:]:
        if (shared_s := min(_end(latest), _end(cue)) - cue.segment.start) > _ROUNDING_S:
            partners.setdefault(latest.id, (latest, cue, shared_s))
            partners.setdefault(cue.id, (cue, latest, shared_s))
        latest = max(latest, cue, key=_end)
    for cue, other, shared_s in partners.values():
        detail = f"it shares {shared_s:.2f} s with {other.origin}, so it may hold words that are not in its text"
        ledger.warn(cue.id, "overlapping_cue", f"{cue.origin}: {detail}; correct the times, or exclude it")


def _check_order(cues: list[ListedUtterance], ledger: Ledger) -> None:
    for before, cue in pairwise(cues):
        if cue.segment.start < before.segment.start:
            detail = f"it starts at {cue.segment.start:g} s, and the cue before it at {before.segment.start:g} s"
            ledger.warn(cue.id, "unordered_cue", f"{cue.origin}: {detail}; check the times of both")
