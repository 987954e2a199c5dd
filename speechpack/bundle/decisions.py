"""What a corpus's owner has decided, as the record of a bundle keeps it. docs/format.md describes each field."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from speechpack.bundle.clips import Source
from speechpack.bundle.files import BundleFile
from speechpack.bundle.reader import BundleReader
from speechpack.core.ledger import CORRECTED, DROPPED, EXCLUDED, KEPT, Ledger

Action: TypeAlias = Literal["", "keep", "drop", "exclude"]
R = TypeVar("R", bound=Struct)
KINDS_OF_SYMBOL = ("kind", "units", "tier")
"""A table of symbols starts afresh if one of these settings of its stream changes."""


class Decision(Struct, omit_defaults=True, kw_only=True, gc=False):
    """All that was decided about one clip."""

    id: str
    """The one that the clip had when it was last found."""
    action: Action = ""
    """Empty if only ``columns`` were given."""
    text: str = ""
    """Its corrected transcript, if any."""
    origin: str = ""
    """The file and line that gave the action."""
    row: str = ""
    """The digest of that line, by which it is known when it is given again."""
    given_id: str = ""
    """The id in that line."""
    changes: int = 0
    """How often the action or the text was set."""
    order: list[int] = []
    """That of the latest row from the review page."""
    columns: dict[str, str] = {}
    columns_at_correction: str = ""
    """All its other columns when its text was corrected, as JSON. Those that are still the same fit the old text."""
    listed_text: str = ""
    """Its transcript in the corpus."""
    words: str = ""
    """The digest of that transcript, by which copies of one sound are told apart."""
    speaker: str = ""
    split: str = ""
    sound: str = ""
    """The digest of its samples. It is empty until they could be read."""
    seconds: float = 0
    source: Source | None = None
    is_set_aside: bool = False
    """Whether its sound is no longer in the corpus."""
    had_twin: bool = False
    """Whether another clip had that sound when it was set aside. It then returns only under its own id."""

    @property
    def leaves_out(self) -> bool:
        return self.action in ("drop", "exclude")


class GivenFile(Struct, gc=False):
    """A file of decisions, as it was when it was last given."""

    name: str
    place: str
    """The digest of its path from the bundle."""
    rows: list[str]
    columns: list[str] = []
    """Those that it gave with ``--columns``."""


class SymbolTable(Struct, gc=False):
    stream: str
    settings: dict[str, Any]
    labels: list[str]
    model: bytes | None


class Decisions(Struct, omit_defaults=True, kw_only=True):
    clips: list[Decision] = []
    where: str | None = None
    allowed: list[str] = []
    files: list[GivenFile] = []
    tables: list[SymbolTable] = []
    """Those of streams that the recipe no longer has."""

    def __bool__(self) -> bool:
        return bool(self.clips or self.where or self.allowed or self.tables)

    @property
    def column_names(self) -> set[str]:
        return {name for decision in self.clips for name in decision.columns}


class Counts(Struct, omit_defaults=True, kw_only=True):
    """What the ledger of a part or a stored selection lacks, and its review page needs to number a later decision."""

    counts: dict[str, tuple[int, list[int]]] = {}
    """By id, a decision's ``changes`` and ``order``."""


def read_record(file: BundleFile, record_type: type[R]) -> R | None:
    """A file's record. The fields that another command has put there are passed over."""
    with file.hdf.reading():
        stored = file.record()
        return None if stored is None else msgspec.json.decode(stored, type=record_type)


def decisions_in(file: BundleFile) -> Decisions:
    """Those of its record. A part, or a bundle of 0.2.0, has only those that its ledger shows."""
    if recorded := read_record(file, Decisions):
        return recorded
    shown, counts = decisions_shown_by(file.ledger()), (read_record(file, Counts) or Counts()).counts
    for decision in shown.clips:
        decision.changes, decision.order = counts.get(decision.id, (0, []))
    return shown


def counts_of(bundle: BundleReader) -> dict[str, tuple[int, list[int]]]:
    return {own.id: (own.changes, own.order) for own in decisions_of(bundle) if own.changes and not own.is_set_aside}


def decisions_of(bundle: BundleReader) -> list[Decision]:
    """Those on the clips of a reader's files, under its ids. Those that were set aside are among them."""
    found: dict[tuple[str, str], Decision] = {}
    for part in bundle.parts:
        for decision in (decision for file in part.files.leading for decision in decisions_in(file).clips):
            id = part.prefix + decision.id
            found.setdefault((id, decision.sound), replace(decision, id=id))
    return list(found.values())


_ORIGIN = re.compile(r"(?:.*: )?(.*?:\d+) (?:drops|keeps|replaces|corrects) ")
_TEXTS = re.compile(r"""(?: replaces ('.*'|".*"))? with ("(?:[^"\\]|\\.)*")$""")
_WHERE = re.compile(r"it does not meet --where (.{1,199})$", re.DOTALL)  # a longer one was cut short


def decisions_shown_by(ledger: Ledger) -> Decisions:
    conditions = (_WHERE.search(entry.detail) for entry in ledger.skipped if entry.reason == "filtered_where")
    by_id: dict[str, Decision] = {}
    for decision in _clips_shown_by(ledger):
        earlier = by_id.get(decision.id, decision)
        by_id[decision.id] = replace(decision, text=earlier.text, listed_text=earlier.listed_text)
    return Decisions(clips=list(by_id.values()), where=next((match[1] for match in conditions if match), None))


def _clips_shown_by(ledger: Ledger) -> Iterator[Decision]:
    actions: dict[str, Action] = {KEPT: "keep", CORRECTED: "keep", DROPPED: "drop", EXCLUDED: "exclude"}
    for id, reason, detail in (*ledger.warnings, *ledger.skipped):
        if reason in actions:
            origin = _ORIGIN.match(detail.partition(" with ")[0].partition("'")[0] + " ")
            decision = Decision(id=id, action=actions[reason], origin=origin[1] if origin else "an earlier run")
            if reason == CORRECTED and (texts := _TEXTS.search(detail)):
                decision.text = json.loads(texts[2])
                with suppress(ValueError, SyntaxError):
                    decision.listed_text = str(ast.literal_eval(texts[1] or "''"))
            yield decision
