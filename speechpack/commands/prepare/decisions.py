"""An owner's decisions in one run: those that the bundle remembers, and those that are given now.

Each belongs to a clip's sound. The ids in a new table are those of the bundle that its author saw, so every clip is
first followed from there into the corpus as it is now, and the rows are taken after that.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict, cast

import msgspec
from msgspec.structs import asdict

from speechpack.bundle.clips import WORDS_DIGITS, KnownClip, short_digest, stored_seconds, twin_mark, words_of
from speechpack.bundle.corrections import GivenRow, GivenTable
from speechpack.bundle.decisions import Action, Decision, Decisions
from speechpack.commands.prepare.build import ShardResult
from speechpack.commands.prepare.clip_finder import ClipFinder
from speechpack.commands.prepare.given import GivenFiles
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.core.errors import Fault, some
from speechpack.core.ledger import CORRECTED, DROPPED, EXCLUDED, KEPT, SET_ASIDE, WHOLE_CORPUS, Entry, Ledger
from speechpack.corpus.record import ListedUtterance, extra
from speechpack.formats.timed.times import WORD_TIMES
from speechpack.text.sentences import sentence_key


class DecisionsReport(TypedDict):
    """The decisions that a bundle keeps through every rerun.

    Attributes:
        corrected: The number of clips with a corrected text.
        kept: The number that were kept as they are.
        dropped: The number that corrections drop.
        excluded: The number that were excluded.
        with_columns: The number that were given columns.
        set_aside: The number of clips with a decision whose sound is no longer in the corpus.
        where: The condition, if any.
        allowed: The reasons that `allow` has overruled.
    """

    corrected: int
    kept: int
    dropped: int
    excluded: int
    with_columns: int
    set_aside: int
    where: str | None
    allowed: list[str]


@dataclass(eq=False)
class _Case:
    decision: Decision
    clip: KnownClip | None = None
    """The listed clip that it applies to."""
    is_for_new_sound: bool = False

    @classmethod
    def blank(cls, clip: KnownClip) -> "_Case":
        return cls(Decision(**asdict(clip)))

    @property
    def is_waiting(self) -> bool:
        """Whether its id has never been listed."""
        return not self.decision.words and not self.decision.sound

    @property
    def as_it_was(self) -> KnownClip:
        own = self.decision
        return KnownClip(own.id, own.words, own.sound, own.seconds, own.source, own.speaker, own.split)


class RunDecisions:
    """Call ``apply`` once the corpus is listed, ``add_result`` for each shard, and ``complete`` before ``record``."""

    def __init__(
        self, stored: Decisions, tables: Sequence[GivenTable], folder: Path, where: str | None, allow: Sequence[str]
    ) -> None:
        """``folder`` is the bundle's. An empty ``where`` removes the condition, and an empty reason those allowed."""
        self.allowed = sorted({*allow, *(() if "" in allow else stored.allowed)} - {""})
        unheard = [own.id for own in stored.clips if own.leaves_out and not own.row]
        self._cases, self.given = list(map(_Case, stored.clips)), GivenFiles(stored, tables, folder)
        self.where = stored.where if where is None else where.strip() or None
        self.symbol_tables = stored.tables
        """Those of streams that the recipe no longer has."""
        self.remarks: list[Entry] = []
        """About what this run is given, and so no part of the bundle's ledger."""
        if unheard:
            detail = f"the earlier release knew {len(unheard)} clips that it left out only by id: {some(unheard)}"
            advice = "if clips were renumbered or recorded again since its last run, check them on the review page"
            self.remarks.append(Entry(WHOLE_CORPUS, "decided_by_id", f"{detail}; {advice}"))
        if stored.where and self.where != stored.where:
            detail = f"--where {self.where or ''!r} replaces the bundle's condition, which was {stored.where!r}"
            self.remarks.append(Entry(WHOLE_CORPUS, "replaced_condition", detail))

    @property
    def concern_clips(self) -> bool:
        return bool(self._cases or self.given.tables)

    def apply(self, listed: list[ListedUtterance], finder: ClipFinder, ledger: Ledger, used: Collection[str]) -> None:
        """Change the listed utterances as was decided. Streams are made from the ``used`` columns."""
        self._finder = finder
        ids = {*finder.listed, *finder.earlier_ids, *(case.decision.id for case in self._cases)}
        self._find_sounds_of_old_release()
        rows = self.given.sort_rows([case.decision for case in self._cases], ids)
        # A row whose id named no clip is taken back when its file no longer has it, as when a typing error is mended.
        self._cases = [case for case in self._cases if not (case.is_waiting and case.decision.row in rows.withdrawn)]
        meant = self._meant_by(rows.new)
        self._follow()
        self.remarks += _shifted(rows.new, meant, finder)
        finder.identify(row.id for row in rows.new)
        at_id = {case.clip.id: case for case in self._cases if case.clip}
        for row, case in zip(rows.new, meant, strict=True):
            case = case if case and (case.clip or row.sound) else self._at_own_id(row, case, at_id)
            if row.order and row.order < case.decision.order:  # an older download, which was never applied
                rows.repeated.append(row)
            else:
                self._take(row, case)
        self._cases = [case for case in self._cases if case.decision.action or case.decision.columns]
        decided = {case.clip.id: case.decision for case in self._cases if case.clip}
        self.remarks += _without_effect(rows.repeated, decided, finder)
        self.remarks += _kept_and_excluded(rows.new)
        for utterance in listed:
            if decision := decided.get(utterance.id):
                self.remarks += _overruled(decision, utterance)
                _carry_out(decision, utterance, ledger, used)
        ledger.warnings += _not_applied([case.decision for case in self._cases if not case.clip], decided)

    def _find_sounds_of_old_release(self) -> None:
        """Its ledger has only ids, but its bundle has the sound of each clip that was kept."""
        unheard = {case.decision.id: case.decision for case in self._cases if case.is_waiting}
        for clip in self._finder.earlier_clips(unheard):
            own = unheard[clip.id]
            own.words = words_of(own.listed_text) if own.text else clip.words
            own.sound, own.seconds, own.source, own.speaker = clip.sound, clip.seconds, clip.source, clip.speaker

    def _meant_by(self, rows: Sequence[GivenRow]) -> list[_Case | None]:
        """For each row, the clip that it named in the earlier bundle, if that is known."""
        by_id = {case.decision.id: case for case in self._cases if not case.decision.is_set_aside}
        packed = self._finder.earlier_clips({row.id for row in rows}, {row.sound for row in rows if row.sound})
        for case in (_Case.blank(clip) for clip in packed if clip.id not in by_id):
            by_id[case.decision.id] = case
            self._cases.append(case)
        by_sound = defaultdict[str, list[_Case]](list)
        for case in self._cases:
            by_sound[short_digest(case.decision.sound)].append(case)

        named_as: dict[_Case, str] = {}

        def with_sound(row: GivenRow) -> _Case:
            """Of copies of one sound, it takes one with its words that no row has called by another id."""
            copies, words = by_sound[short_digest(row.sound)], row.twin[:WORDS_DIGITS]
            if not (cases := [case for case in copies if case.decision.words.startswith(words)]):
                cases = [_Case(Decision(id=row.id, words=words, sound=row.sound, is_set_aside=True))]
                copies += cases
                self._cases += cases

            def doubt(case: _Case) -> tuple[bool, ...]:
                own, is_taken = case.decision, named_as.get(case, row.id) != row.id
                is_other = twin_mark(own.words, own.speaker) != row.twin
                return is_other, is_taken, row.is_carried and not own.action, own.id != row.id, own.is_set_aside

            named_as[case := min(cases, key=doubt)] = row.id
            return case

        return [with_sound(row) if row.sound else by_id.get(row.id) for row in rows]

    def _follow(self) -> None:
        present = [case for case in self._cases if not case.decision.is_set_aside]
        gone = [case for case in self._cases if case.decision.is_set_aside]
        clips = self._finder.find([case.as_it_was for case in present], [case.as_it_was for case in gone])
        left = []
        for case, clip in zip([*present, *gone], clips, strict=True):
            own = case.decision
            if clip and (not own.had_twin or (clip.id, clip.words) == (own.id, own.words)):
                self._attach(case, clip)
                own.had_twin = False
            elif not own.is_set_aside and (own.source or own.id in self._finder.listed):  # else it waits for its id
                own.is_set_aside = True
                if own.sound:
                    left.append(own)
        ids = defaultdict[str, set[str]](set)
        for clip in self._finder.earlier_clips(sounds=[own.sound for own in left]):
            ids[clip.sound].add(clip.id)
        for own in left:
            own.had_twin = bool(ids[own.sound] - {own.id})

    def _attach(self, case: _Case, clip: KnownClip) -> None:
        case.clip, decision, utterance = clip, case.decision, self._finder.listed[clip.id]
        decision.id, decision.words, decision.speaker, decision.is_set_aside = clip.id, clip.words, clip.speaker, False
        decision.split = clip.split
        if decision.text and not decision.columns_at_correction:
            decision.columns_at_correction = json.dumps(utterance.extras() | decision.columns, sort_keys=True)

    def _at_own_id(self, row: GivenRow, lost: _Case | None, at_id: dict[str, _Case]) -> _Case:
        """For a row that named no clip that is still there: the clip that has its id now, unless that has moved in."""
        clip = self._finder.identify([row.id]).get(row.id)
        if not lost and not self._finder.knew(row.id):
            is_meant = True
        else:
            case = at_id.get(row.id)
            is_meant = (not case or case.is_for_new_sound) and (not clip or self._finder.is_new(clip))
        if lost and not (clip and is_meant):
            return lost
        if not is_meant or row.id not in at_id:
            case = _Case(Decision(id=row.id, is_set_aside=not is_meant))
            self._cases.append(case)
            if not is_meant:
                return case
            at_id[row.id], case.is_for_new_sound = case, True
            if clip:
                self._attach(case, clip)
        return at_id[row.id]

    def _take(self, row: GivenRow, case: _Case) -> None:
        decision = case.decision
        decision.columns, decision.order = decision.columns | row.columns, row.order or decision.order
        if case.is_waiting and not decision.action:
            decision.origin, decision.row = row.origin, row.digest
        if not row.action or (row.is_carried and decision.action):
            return
        restores = case.clip and row.text and row.text == self._finder.listed[case.clip.id].transcript
        text = "" if restores else row.text or decision.text
        if not text:
            decision.listed_text = ""  # it is now about the text that the corpus has
        if (row.action, text) != (decision.action, decision.text):
            decision.action, decision.origin, decision.row = cast(Action, row.action), row.origin, row.digest
            decision.changes, decision.given_id = decision.changes + 1, row.id
        elif not row.event:  # it may name the clip by a newer id
            decision.row, decision.given_id = row.digest, row.id
        if text != decision.text:
            decision.text, decision.columns_at_correction = text, ""
            if case.clip:
                self._attach(case, case.clip)

    @cached_property
    def _clips(self) -> dict[str, KnownClip]:
        return {case.clip.id: case.clip for case in self._cases if case.clip}

    def add_result(self, plan: ShardPlan, result: ShardResult) -> None:
        for position, id in enumerate(plan.manifest.ids if self._clips else ()):
            if position not in result.faults and (clip := self._clips.get(id)):
                facts = result.facts[position]
                clip.sound, clip.seconds = facts["samples_digest"].tobytes().hex(), stored_seconds(facts["source_s"])

    def complete(self) -> None:
        """Give each decision the sound of its clip. A clip that was not packed is decoded for that, once."""
        if not self._clips:
            return
        self._finder.listen(self._clips.values())
        for decision, clip in ((case.decision, case.clip) for case in self._cases if case.clip):
            if clip.source and (clip.sound or not decision.sound):  # else its file cannot be read just now
                decision.source, decision.sound, decision.seconds = clip.source, clip.sound, clip.seconds

    def record(self) -> bytes | None:
        clips = sorted((case.decision for case in self._cases), key=lambda own: (own.id, own.sound, own.origin))
        files = [file for file in self.given.files if file.rows]
        record = Decisions(clips=clips, where=self.where, allowed=self.allowed, files=files, tables=self.symbol_tables)
        return msgspec.json.encode(record) if record else None

    def report(self) -> DecisionsReport:
        everything = Decisions(clips=[case.decision for case in self._cases], where=self.where, allowed=self.allowed)
        return report_of(everything, [case.decision for case in self._cases if case.clip])


def report_of(decisions: Decisions, applied: Sequence[Decision]) -> DecisionsReport:
    actions = Counter("correct" if own.action == "keep" and own.text else own.action for own in applied)
    return {
        "corrected": actions["correct"],
        "kept": actions["keep"],
        "dropped": actions["drop"],
        "excluded": actions["exclude"],
        "with_columns": sum(bool(own.columns) for own in applied),
        "set_aside": sum(own.is_set_aside for own in decisions.clips),
        "where": decisions.where,
        "allowed": decisions.allowed,
    }


def _overruled(decision: Decision, utterance: ListedUtterance) -> Iterator[Entry]:
    text = utterance.transcript
    if decision.text and decision.listed_text and text not in (decision.listed_text, decision.text):
        what = f"the corpus has changed its text to {(text or '')[:200]!r}, and {decision.origin} still corrects it"
        yield Entry(utterance.id, "overruled_text", f"{what}; to end that correction, correct it to the corpus's text")


def _was_kept_with_other_words(decision: Decision, utterance: ListedUtterance) -> bool:
    heard = decision.listed_text if decision.action == "keep" and not decision.text else ""
    return bool(heard) and sentence_key(heard) != sentence_key(utterance.transcript or "")


def _carry_out(decision: Decision, utterance: ListedUtterance, ledger: Ledger, used: Collection[str]) -> None:
    if decision.columns:
        utterance.extra = extra(utterance.extras() | decision.columns)
    if _was_kept_with_other_words(decision, utterance):
        what = f"{decision.origin} kept it as {decision.listed_text[:200]!r}, so its new words count as unreviewed"
        ledger.warn(utterance.id, "kept_other_words", f"{what}; to keep those, give them as its correction")
        return
    if decision.action:
        decision.listed_text, utterance.is_reviewed = utterance.transcript or "", True
    if decision.action == "exclude":
        utterance.audio = Fault(EXCLUDED, "it is in the list given to --exclude")
    elif decision.action == "drop":
        utterance.audio = Fault(DROPPED, f"{decision.origin} drops it")
    elif decision.text and decision.text != utterance.transcript:
        old, new = (utterance.transcript or "")[:500], json.dumps(decision.text, ensure_ascii=False)
        ledger.warn(utterance.id, CORRECTED, f"{decision.origin} replaces {old!r} with {new}")
        _correct(utterance, decision, used)
    elif decision.action:
        ledger.warn(utterance.id, KEPT, f"{decision.origin} keeps it as it is")


def _correct(utterance: ListedUtterance, decision: Decision, used: Collection[str]) -> None:
    """A column that repeats the old text gets the new one. Labels that are made from any other no longer fit."""
    old_words = {sentence_key(text) for text in (utterance.transcript, utterance.raw_transcript) if text}
    columns, at_correction = utterance.extras(), json.loads(decision.columns_at_correction or "{}")
    unchanged = [name for name, value in columns.items() if value == at_correction.get(name)]
    repeating = [name for name, value in columns.items() if isinstance(value, str) and sentence_key(value) in old_words]
    stale = [name for name in unchanged if name in used and name not in repeating]
    if stale and sentence_key(decision.text) not in old_words and not isinstance(utterance.audio, Fault):
        what = f"{decision.origin} corrects its words, and a stream is made from the column {stale[0]!r}"
        utterance.audio = Fault("stale_column", f"{what}; correct that too, in the corpus or with --columns")
    if sentence_key(decision.text) not in old_words:
        columns.pop(WORD_TIMES, None)
    utterance.extra = extra(columns | dict.fromkeys(repeating, decision.text))
    utterance.transcript, utterance.raw_transcript = decision.text, None


def _not_applied(decisions: Sequence[Decision], decided: dict[str, Decision]) -> Iterator[Entry]:
    """Those that are set aside, and those whose ids have never been listed."""
    gone = "that clip is no longer in the corpus; the decision applies again if its sound comes back"
    unheard = "the ids changed before its sound was known; find that clip, and decide again"
    for own in decisions:
        if own.is_set_aside and own.action:
            what = f"{own.origin or '--exclude'} was about the clip that had this id"
            yield Entry(own.id, SET_ASIDE, f"{what}, and {gone if own.sound else unheard}")
    described = {id for id, own in decided.items() if own.columns}
    if ids := sorted({own.id for own in decisions if own.is_set_aside and not own.action} - described):
        again = "if they were only re-encoded or levelled, give --columns those rows in a file of another name"
        detail = f"{len(ids)} clips that --columns described are gone or sound different: {some(ids)}; {again}"
        yield Entry(WHOLE_CORPUS, SET_ASIDE, detail)
    options = {"": "--columns", "exclude": "--exclude", "keep": "--corrections", "drop": "--corrections"}
    unknown = defaultdict[str, list[str]](list)
    for own in sorted((own for own in decisions if not own.is_set_aside), key=lambda own: own.id):
        unknown[options[own.action]].append(f"{own.id!r} ({own.origin})" if own.origin else repr(own.id))
    for option, ids in unknown.items():
        yield Entry(WHOLE_CORPUS, "unknown_ids", f"{option} names {len(ids)} ids that are not listed: {some(ids)}")


def _kept_and_excluded(rows: Sequence[GivenRow]) -> list[Entry]:
    excluded = {row.id for row in rows if row.action == "exclude"}
    detail = "--exclude names it too, and wins; its text is remembered, and a `keep` in a later run brings it back"
    return [Entry(row.id, "old_decisions", detail) for row in rows if row.action == "keep" and row.id in excluded]


def _shifted(rows: Sequence[GivenRow], meant: Sequence[_Case | None], finder: ClipFinder) -> Iterator[Entry]:
    """Say which new rows name a clip by an id that another one has taken in this very run."""
    moved = {
        row.id: case.clip.id
        for row, case in zip(rows, meant, strict=True)
        if case and case.clip and not row.sound and case.clip.id != row.id and row.id in finder.listed
    }
    if moved:
        examples = some((f"{old!r} is now {new!r}" for old, new in moved.items()), 3)
        taken = f"the ids of {len(moved)} rows were taken as those of the bundle before this run, and have shifted"
        advice = "if you meant the new ids, give the rows again in a file of another name, and undo these"
        yield Entry(WHOLE_CORPUS, "shifted_ids", f"{taken}: {examples}; {advice}")


def _without_effect(rows: Sequence[GivenRow], decided: dict[str, Decision], finder: ClipFinder) -> Iterator[Entry]:
    """Say which of the repeated rows are not what holds for the clip that has their id."""

    def holds(row: GivenRow) -> bool:
        own = decided.get(row.id, Decision(id=row.id))
        is_same = row.action in ("", own.action) and row.text in ("", own.text or own.listed_text)
        return is_same and row.columns.items() <= own.columns.items()

    followed = {own.row for own in decided.values()}
    doubtful = (row for row in rows if not row.is_carried and not (row.sound and row.digest in followed))
    if ignored := [row for row in doubtful if row.id in finder.listed and not holds(row)]:
        examples = some((f"{row.id!r} ({row.origin})" if row.origin else repr(row.id) for row in ignored), 3)
        why = "a later decision has overruled them, or their ids now name other clips or changed sound"
        for_actions = "use the review page, or give --corrections a row with `new` (later `new2`) in a column `sound`"
        for_columns = "give --columns those rows in a file of another name"
        anew = "; ".join(dict.fromkeys(for_actions if row.action else for_columns for row in ignored))
        detail = f"{len(ignored)} rows are old and change nothing, since {why}: {examples}. To decide anew, {anew}"
        yield Entry(WHOLE_CORPUS, "old_decisions", detail)
