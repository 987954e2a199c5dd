"""Accounts for every listed utterance, and makes the report of ``prepare``."""

from collections import Counter
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from speechpack import kernel
from speechpack.commands.prepare.build import ShardResult
from speechpack.commands.prepare.decisions import DecisionsReport, RunDecisions
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.worker import peak_in
from speechpack.core.arrays import Array
from speechpack.core.errors import RunFailed, some, with_lines, with_remedies
from speechpack.core.ledger import (
    CHOSEN,
    DOUBTS,
    OF_DECISIONS,
    WHOLE_CORPUS,
    Entry,
    Ledger,
    LedgerReport,
    SkipLimit,
    documents,
)
from speechpack.core.limits import LONG_DURATION_S
from speechpack.core.sizes import format_duration
from speechpack.corpus.checks import explain_failures
from speechpack.corpus.listing import Listing
from speechpack.corpus.record import ListedUtterance
from speechpack.features.chain import Loudness, loudest_target
from speechpack.storage.paths import basename
from speechpack.streams.recipe import as_document


class ReadingReport(TypedDict):
    """Where a corpus's facts came from. Each is None if it has none.

    Attributes:
        text: The transcripts.
        speakers: The speakers.
        splits: The official splits.
        times: The times at which recordings were cut.
    """

    text: str | None
    speakers: str | None
    splits: str | None
    times: str | None


class PrepareReport(LedgerReport):
    """What `prepare` returns.

    Attributes:
        output: The bundle's path.
        dry_run: Whether nothing was written, so that the figures are estimates.
        layout: The corpus's layout.
        reading: Where its text, speakers, splits and times came from.
        first: In a dry run, the first three utterances: `id`, `audio`, `start`, `end`, `speaker`, `split` and `text`.
        notes: The choices that were made in reading the corpus, and other remarks.
        listed: The number of utterances in the corpus: `packed` plus those in `skipped`.
        packed: The number of utterances in the bundle.
        reused: How many of those needed no audio stream to be computed.
        reused_streams: For each stream, for how many utterances it was taken from earlier work.
        unchanged: Whether the output was up to date, and was left as it is.
        hours: The length of the packed audio.
        streams: The names of the streams.
        splits: The number of utterances in each of the corpus's own splits.
        decisions: What its owner has decided, in this run or before.
        bytes: The bundle's size.
        shards: The number of shards, or None for one file.
        kernel: The instruction set of the compiled kernel (`avx512`, `avx2`, `sse2` or `neon`), or `numpy` without it.
    """

    output: str
    dry_run: bool
    layout: str
    reading: ReadingReport
    first: list[dict[str, Any]]
    notes: list[str]
    listed: int
    packed: int
    reused: int
    reused_streams: dict[str, int]
    unchanged: bool
    hours: float
    streams: list[str]
    splits: dict[str, int]
    decisions: DecisionsReport
    bytes: int
    shards: int | None
    kernel: str


class RunTotals:
    """The counts and the ledger of a run. It starts with what the headers say, which its shards correct."""

    def __init__(self, listing: Listing, plan: ShardPlan, output: Path, decisions: RunDecisions) -> None:
        self._listing, self._output, self._rate = listing, output, plan.recipe.audio.sample_rate
        self._level = plan.recipe.audio.normalize
        self.ledger = Ledger.merged([listing.ledger])
        self._decisions, self.reused = decisions, 0
        self.packed = plan.manifest
        self.reused_streams = dict.fromkeys(plan.recipe.streams, 0)
        self.samples = int(plan.audio_info["samples"].sum())
        self.unstored = list(decisions.remarks)
        """Warnings that a fresh run would not give, and that the bundle therefore does not keep."""
        self._faulty: list[int] = []
        self._rates: list[Array] = []
        self._lengths: list[Array] = []

    def add_result(self, first: int, plan: ShardPlan, result: ShardResult) -> None:
        """``first`` is the position of the shard in the whole plan."""
        self._faulty += [first + position for position in result.faults]
        faulty = plan.manifest.rows(np.fromiter(result.faults, np.intp))
        self.ledger.skipped += map(self._listing.skip_entry, faulty, result.faults.values())
        for position, notes in result.notes.items():
            self.ledger.warnings += [Entry(plan.manifest.ids[position], *note) for note in notes]
        packed, copied = result.packed, {name: ~computed for name, computed in result.computed.items()}
        self.reused += int(np.all(list(copied.values()), axis=0)[packed].sum())
        for name, is_reused in {**copied, **plan.reused_labels}.items():
            self.reused_streams[name] += int(is_reused[packed].sum())
        self._lengths.append((result.facts["trim_stop"] - result.facts["trim_start"])[packed])
        self._rates.append(result.facts["source_rate"][packed])

    def complete(self) -> None:
        """Call it once every shard was added."""
        ledger, lengths = self.ledger, np.concatenate(self._lengths)
        self.samples = int(lengths.sum())
        if self._faulty:
            self.packed = self.packed.take(np.delete(np.arange(len(self.packed)), self._faulty))
        left_out = {entry.id for entry in ledger.skipped}
        left_out.difference_update(self.packed.ids if left_out else ())
        ledger.warnings = [
            entry
            for entry in dict.fromkeys(ledger.warnings)
            if entry.id not in left_out or entry.reason in OF_DECISIONS
        ]
        self.warn_of_upsampling(np.concatenate(self._rates))
        self.warn_of_long_utterances(lengths / self._rate)

    def warn_of_upsampling(self, rates: Array) -> None:
        if len(low := rates[rates < self._rate]):
            self.ledger.warn(
                WHOLE_CORPUS,
                "upsampled",
                f"{len(low)} of {len(rates)} utterances are upsampled from {some(sorted(set(low.tolist())))} Hz to "
                f"{self._rate} Hz, so their top bands are empty; a recipe at their own rate avoids this",
            )

    def warn_of_long_utterances(self, seconds: Array) -> None:
        if len(long := seconds[seconds > LONG_DURATION_S]):
            self.ledger.warn(
                WHOLE_CORPUS,
                "long_utterances",
                f"{len(long)} of {len(seconds)} utterances last over {LONG_DURATION_S} s, and up to "
                f"{format_duration(long.max())}, which is too long for most models to train on; "
                "`speechpack segment` cuts them at pauses, or by their script",
            )

    def check(self, limit: SkipLimit) -> None:
        """Fail if nothing is left, or if too much was faulty."""
        mean_seconds = self.samples / self._rate / max(len(self.packed), 1)
        listing = self._listing
        problem = limit.problem(self.ledger, listing.listed, mean_seconds, listing.unseen.total())
        misreading = explain_failures(listing.corpus, self.ledger.skipped, listing.listed)
        if not problem and not (misreading and limit.is_default):
            return
        faults = str(self.ledger.faults + listing.unseen.total())
        problem = (
            problem
            or f"{faults} of the {listing.listed} listed utterances are faulty; --max-skipped {faults} packs the rest"
        )
        error = RunFailed(
            f"{self._output} was not written: {'. '.join(filter(None, [problem, misreading]))}", self.report()
        )
        allowing = [word for reason in self._doubted() for word in ("--allow", reason)]
        allowing *= "damaged_container" not in listing.unseen  # no reason overrules that
        if allowing and not limit.allows(left := self._left_if_allowed(), listing.listed, mean_seconds):
            allowing += ["--max-skipped", str(left)]
        with_lines(error, listing.draft if misreading else ())
        raise with_remedies(error, *filter(None, [["--max-skipped", faults] * bool(self.packed), allowing]))

    def _left_if_allowed(self) -> int:
        """The faults that ``--allow`` would leave. Of rows with one id, it brings in one at most."""
        settled = {*CHOSEN, *self._doubted()} - {"duplicate_id"}
        unseen = sum(count for reason, count in self._listing.unseen.items() if reason not in settled)
        return unseen + sum(entry.reason not in settled for entry in self.ledger.skipped)

    def _doubted(self) -> list[str]:
        """The reasons whose utterances ``--allow`` would bring in."""
        reasons = {entry.reason for entry in self.ledger.skipped if entry.reason in DOUBTS}
        if "duplicate_id" in reasons:  # of rows with one id, one at most is packed
            ids = {entry.id for entry in self.ledger.skipped if entry.reason == "duplicate_id"}
            reasons -= set() if ids.difference(self.packed.ids) else {"duplicate_id"}
        found = (reasons | self._listing.unseen.keys()) - CHOSEN
        return [reason for reason in DOUBTS if reason in found and reason not in self._listing.doubts.allowed]

    def _reading(self) -> ReadingReport:
        listing, manifest = self._listing, self._listing.manifest

        def origin(role: str, has_it: Array) -> str | None:
            if not has_it.any():
                return None
            example = manifest[int(has_it.argmax())]
            return some(listing.corpus.origins.get(role) or [_usual_origin(listing.layout, role, example)], 3)

        return {
            "text": origin("text", manifest.transcripts.sizes > 0),
            "speakers": origin("speaker", manifest.speakers.astype(bool)),
            "splits": origin("split", manifest.splits.astype(bool)),
            "times": origin("start", manifest.sounds.is_cut),
        }

    def _shown(self, own: ListedUtterance) -> dict[str, Any]:
        audio = {"audio": self._listing.roots.name(own.path), "start": own.segment.start, "end": own.segment.end}
        return {"id": own.id, **audio, "speaker": own.speaker, "split": own.split, "text": own.transcript}

    def _notes(self) -> list[str]:
        doubted = [reason for reason in self._doubted() if reason not in self._listing.unseen]
        allowing = f"if what is left out as {some(doubted)} is right after all, --allow with that reason packs it"
        notes = [*self._listing.corpus.notes, *[allowing] * bool(doubted)]
        peaks = (peak_in(entry.detail) for entry in self.ledger.warnings if entry.reason == "over_full_scale")
        if (peak := max(filter(None, peaks), default=None)) and isinstance(self._level, Loudness):
            notes.append(loudest_target(as_document(self._level), peak))
        return notes

    def report(
        self, *, dry_run: bool = False, unchanged: bool = False, size: int = 0, shards: int | None = None
    ) -> PrepareReport:
        listing, stored, packed = self._listing, self.ledger.document(), len(self.packed)
        assert listing.listed == packed + len(self.ledger.skipped)
        splits = Counter(filter(None, self.packed.splits))
        return {
            "output": str(self._output),
            "dry_run": dry_run,
            "layout": listing.layout,
            "reading": self._reading(),
            "first": list(map(self._shown, self.packed.rows(np.argsort(self.packed.ranks)[:3]))) if dry_run else [],
            "notes": self._notes(),
            "listed": listing.listed,
            "packed": packed,
            "reused": self.reused,
            "reused_streams": dict.fromkeys(self.reused_streams, packed) if unchanged else self.reused_streams,
            "unchanged": unchanged,
            "hours": self.samples / self._rate / 3600,
            "streams": list(self.reused_streams),
            "splits": dict(sorted(splits.items())),
            "decisions": self._decisions.report(),
            "bytes": size,
            "shards": shards,
            "kernel": kernel.chosen_name(),
            "skipped": stored["skipped"],
            "warnings": documents(self.ledger.warnings + self.unstored),
            "unlisted": stored["unlisted"],
        }


_IN_KALDI = {"text": "text", "speaker": "utt2spk", "split": "the folders' names", "start": "segments"}


def _usual_origin(layout: str, role: str, example: ListedUtterance) -> str:
    """Where a layout without columns has a role, going by one utterance."""
    if layout == "kaldi":
        return _IN_KALDI[role]
    folders = example.path.split("/")[:-1]
    if role == "speaker" and basename(example.speaker or "") in folders:
        return f"the folders' names, such as {basename(example.speaker or '')}"
    if role == "split":
        return f"the names of files or folders, such as {example.file}"
    return f"{example.file} and any files like it"
