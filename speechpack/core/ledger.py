"""The record of what a run skipped or warned about, and why."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from speechpack.core.errors import option, some
from speechpack.core.sizes import Size, parse_size

WHOLE_CORPUS = ""
"""The id of an entry that concerns no single utterance."""

KEPT, CORRECTED, DROPPED, EXCLUDED = "kept", "corrected", "dropped", "excluded"
"""The reasons that show an owner's decision on one clip."""
SET_ASIDE = "set_aside"
REVIEWED = (KEPT, CORRECTED)
OF_DECISIONS = (*REVIEWED, SET_ASIDE)
"""These warnings stay even if their utterance is left out."""

CUT_OFF = ("broken_row", "its file seems to end within its text; if that is whole, add a line break")
"""The doubt about the last utterance of a file that was cut short."""
CHOSEN = frozenset(
    {DROPPED, EXCLUDED, "marked_to_skip", "not_speech", "repeated_rows", "shares_sound"}
    | {"filtered_characters", "filtered_duration", "filtered_frames", "filtered_where"}
)
"""Reasons for which an utterance is left out on purpose. They are not faults."""

DOUBTS = (
    *("alignment_gap", "broken_row", "cut_to_length", "dropped_symbols", "duplicate_id", "duration_mismatch"),
    *("garbled_text", "lost_letters", "made_up_text", "marked_to_skip", "missing_shards", "other_language"),
    *("other_sound", "other_words", "overlapping_cue", "repeated_rows", "shared_audio", "timed_transcript"),
    *("uncertain_channel", "unused_times"),
)
"""Reasons that rest on evidence and not on proof, so that ``--allow`` can overrule them."""


class Entry(NamedTuple):
    """One skip or warning."""

    id: str
    reason: str
    detail: str


class EntryReport(TypedDict):
    """One entry of the ledger.

    Attributes:
        id: The utterance, or "" for the whole corpus.
        reason: A stable name for the cause. docs/ledger.md lists them.
        detail: Where the problem is, and what to do about it.
    """

    id: str
    reason: str
    detail: str


class LedgerReport(TypedDict):
    """What was left out or warned about.

    Attributes:
        skipped: The utterances that were listed and not packed.
        warnings: Warnings about packed utterances, and about the whole corpus.
        unlisted: Audio files, or in `import` ids, that no list names.
    """

    skipped: list[EntryReport]
    warnings: list[EntryReport]
    unlisted: list[str]


def storable(text: str) -> str:
    r"""Escape what UTF-8 cannot hold, such as the bytes of a file name in another encoding.

    >>> storable("caf\udce9")
    'caf\\udce9'
    """
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def documents(entries: Iterable[Entry]) -> list[EntryReport]:
    """Entries as they appear in JSON."""
    return [
        {"id": storable(id), "reason": reason, "detail": storable(detail)} for id, reason, detail in sorted(entries)
    ]


@dataclass
class Ledger:
    skipped: list[Entry] = field(default_factory=list)
    warnings: list[Entry] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)

    def skip(self, id: str, reason: str, detail: str) -> None:
        self.skipped.append(Entry(id, reason, detail))

    def warn(self, id: str, reason: str, detail: str) -> None:
        self.warnings.append(Entry(id, reason, detail))

    @property
    def faults(self) -> int:
        return sum(entry.reason not in CHOSEN for entry in self.skipped)

    def reviewed_ids(self) -> set[str]:
        """Those that their owner has kept or corrected."""
        return {entry.id for entry in self.warnings if entry.reason in REVIEWED}

    def document(self) -> LedgerReport:
        """The ledger as JSON, in an order that does not depend on how the run went."""
        return {
            "skipped": documents(self.skipped),
            "warnings": documents(set(self.warnings)),  # several streams may give the same one
            "unlisted": sorted(map(storable, self.unlisted)),
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Ledger":
        skipped, warnings = (
            [Entry(entry["id"], entry["reason"], entry["detail"]) for entry in document[key]]
            for key in ("skipped", "warnings")
        )
        return cls(skipped, warnings, list(document["unlisted"]))

    @classmethod
    def merged(cls, ledgers: Iterable["Ledger"]) -> "Ledger":
        """Join ledgers. Parts of one split carry the same entries, which appear once."""
        result = cls()
        seen: list[set[object]] = [set(), set(), set()]
        for ledger in ledgers:
            for ours, theirs, known in zip(vars(result).values(), vars(ledger).values(), seen, strict=True):
                ours.extend(item for item in theirs if item not in known)
                known.update(theirs)
        return result


class SkipLimit:
    """How much may be faulty before a run fails: ``--max-skipped``."""

    def __init__(self, max_skipped: str | float | None) -> None:
        self._size = None if max_skipped is None else parse_size(max_skipped, option("max_skipped"))

    @property
    def is_default(self) -> bool:
        return self._size is None

    def allows(self, faults: int, listed: int, mean_seconds: float) -> bool:
        size = self._size or Size("count", max(10, listed // 10))
        per_utterance = {"count": 1, "share": 1 / listed, "seconds": mean_seconds}[size.unit]
        return faults * per_utterance <= size.amount * (1 + 1e-9) and bool(size.amount or not faults)

    def problem(self, ledger: Ledger, listed: int, mean_seconds: float, unseen: int = 0) -> str | None:
        """Why the run must fail, if it must. ``unseen`` utterances were lost with their files, and are not listed.

        Faulty audio has no known length, so it counts as average.
        """
        faults = ledger.faults + unseen
        if not listed:
            return "the source holds no utterances"
        if len(ledger.skipped) == listed:
            reasons = Counter(entry.reason for entry in ledger.skipped).most_common()
            counts = some(f"{count} {reason}" for reason, count in reasons)
            return f"none of the {listed} listed utterances could be packed ({counts})"
        if self.allows(faults, listed + unseen, mean_seconds):
            return None
        what = f"{ledger.faults} of the {listed} listed utterances are faulty"
        what += f" and about {unseen} more were in damaged or missing files" if unseen else ""
        return (
            f"{what}, more than {option('max_skipped')} allows; "
            f"fix them, or pack the rest with {option('max_skipped', faults)} or more"
        )
