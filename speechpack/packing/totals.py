"""Accounts for every listed utterance, and words the report of ``prepare``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import RunFailed, some
from speechpack.core.ledger import WHOLE_CORPUS, Entry, SkipLimit, documents
from speechpack.corpus.listing import Listing
from speechpack.packing.building import ShardResult
from speechpack.packing.shard_plan import ShardPlan


class RunTotals:
    """It starts from what the headers say, and is corrected when the shards are built."""

    def __init__(self, listing: Listing, job: ShardPlan, output: Path, allowance: SkipLimit) -> None:
        self.listing, self.output, self.allowance = listing, output, allowance
        self.rate = job.recipe.audio.sample_rate
        self.streams = list(job.recipe.streams)
        self.packed, self.reused = len(job.utterances), 0
        self.samples = int(job.heard["samples"].sum())
        self.unstored: list[Entry] = []
        """Warnings about this run, which a fresh one would not give, and so the bundle does not keep."""

    def enter(self, jobs: Sequence[ShardPlan], shards: Sequence[ShardResult]) -> None:
        ledger, rates = self.listing.ledger, []
        self.packed = self.samples = 0
        for job, built in zip(jobs, shards, strict=True):
            for position, fault in built.faults.items():
                self.listing.skip(job.utterances[position], fault)
            for position, notes in built.notes.items():
                ledger.warnings += [Entry(job.utterances[position].id, *note) for note in notes]
            packed = built.packed
            self.packed += len(packed)
            self.reused += int((~built.computed[packed]).sum())
            self.samples += int((built.facts["trim_stop"] - built.facts["trim_start"])[packed].sum())
            rates.append(built.facts["source_rate"][packed])
        left_out = {entry.id for entry in ledger.skipped if entry.reason != "duplicate_id"}
        ledger.warnings = [entry for entry in dict.fromkeys(ledger.warnings) if entry.id not in left_out]
        self.warn_of_upsampling(np.concatenate(rates))

    def warn_of_upsampling(self, rates: Array) -> None:
        if len(low := rates[rates < self.rate]):
            self.listing.ledger.warn(
                WHOLE_CORPUS,
                "upsampled",
                f"{len(low)} of {len(rates)} utterances are upsampled from {some(sorted(set(low.tolist())))} Hz to "
                f"{self.rate} Hz, so their top bands are empty; a recipe at their own rate avoids this",
            )

    def check(self) -> None:
        """Fail if nothing is left, or if too much was faulty."""
        mean_seconds = self.samples / self.rate / max(self.packed, 1)
        if problem := self.allowance.problem(self.listing.ledger, self.listing.listed, mean_seconds):
            raise RunFailed(f"{self.output} was not written: {problem}", self.report())

    def report(self, *, dry_run: bool = False, size: int = 0, shards: int | None = None) -> dict[str, Any]:
        ledger = self.listing.ledger
        assert self.listing.listed == self.packed + len(ledger.skipped)
        return {
            "output": str(self.output),
            "dry_run": dry_run,
            "layout": self.listing.layout,
            "notes": self.listing.corpus.notes,
            "listed": self.listing.listed,
            "packed": self.packed,
            "reused": self.reused,
            "hours": self.samples / self.rate / 3600,
            "streams": self.streams,
            "bytes": size,
            "shards": shards,
            **ledger.document(),
            "warnings": documents(ledger.warnings + self.unstored),
        }
