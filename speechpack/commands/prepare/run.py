"""One run of ``prepare``, from a listing to a published bundle and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.bundle.copy import NewBundle, finish, stored_header
from speechpack.bundle.differences import renumbered
from speechpack.bundle.places import CORPUS
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import BYTES_PER_FILE
from speechpack.commands.prepare.build import ShardBuilder, ShardResult, filled_drafts, header_of, shard_folder
from speechpack.commands.prepare.decisions import RunDecisions
from speechpack.commands.prepare.invocation import Invocation
from speechpack.commands.prepare.plan import Planner, ShardPlan, fit_to_corpus, gathered, is_scattered, open_folders
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.previous import PreviousOutput
from speechpack.commands.prepare.report import PrepareReport, RunTotals
from speechpack.commands.prepare.reuse import (
    ReuseSource,
    adopt,
    earlier_streams,
    recall,
)
from speechpack.commands.prepare.symbols import continued, with_renamed_speakers
from speechpack.core.errors import Fault, RunFailed, some
from speechpack.core.ledger import DROPPED, EXCLUDED, WHOLE_CORPUS, SkipLimit
from speechpack.core.terminal import show_progress
from speechpack.corpus.listing import Listing
from speechpack.storage.files import PathLike
from speechpack.storage.workspace import Workspace
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe

_DECIDED = (DROPPED, EXCLUDED, "filtered_where")


@dataclass
class PackingRun:
    """Call ``plan``, and then ``estimate`` or ``pack``."""

    listing: Listing
    workspace: Workspace
    previous: PreviousOutput | None
    history: PreviousOutput | None
    """The previous output, unless what it remembers is to be forgotten."""
    decisions: RunDecisions
    invocation: Invocation
    pool: Pool
    skip_limit: SkipLimit
    shard_bytes: int | None
    progress: bool

    def plan(
        self, recipe: Recipe, folder_paths: Mapping[str, PathLike], raw_rate: int | None, donors: Sequence[BundleReader]
    ) -> None:
        """Decide all that needs no decoding. The previous output, if any, is the last of the ``donors``."""
        listing = self.listing
        asked, recipe = recipe, fit_to_corpus(recipe, listing)
        if self.previous:
            lost = [
                name for name in asked.streams if name not in recipe.streams and not self.invocation.asks_for_no_text
            ]
            self.previous.refuse_losing_text(lost, self.invocation.places.get(CORPUS, []))
            self.previous.check_recipe(recipe, asked)
        folders = open_folders(recipe, folder_paths, listing.corpus.tree.root)
        listing.claim(folders[name] for name in recipe.paired_folders())
        extractor = Extractor(recipe)
        listing.corpus.notes += extractor.notes_on_speed()
        self._sources = [ReuseSource(bundle, extractor) for bundle in donors]
        for source in self._sources:
            if source.obstacle:
                listing.corpus.note(f"no audio stream of {source.bundle.name} can be reused: {source.obstacle}")
            elif source.of_other_engine:
                made_by = "numpy" if extractor.kernel else "the compiled kernel"
                what = f"{some(source.of_other_engine)} of {source.bundle.name} cannot be reused"
                listing.corpus.note(f"{what}: {made_by} made it, whose last bits differ from this run's")
        self._planner = Planner(listing, extractor, raw_rate)
        self._planner.check_letters()
        self._planner.read_headers(self.pool, self.progress)
        self._planner.check_durations(self.pool)
        if listing.where and "duration" in listing.where.names:
            self._planner.keep_where(listing.where, self.pool)
        for remark in listing.where.remarks() if listing.where else ():
            listing.ledger.warn(WHOLE_CORPUS, "missing_values", remark)
        self._planner.find_partners(folders)
        tables = [*self.history.symbol_tables(), *self.decisions.symbol_tables] if self.history else []
        if self.history:
            tables = with_renamed_speakers(tables, self.history.bundle, listing)
        known, self.decisions.symbol_tables = continued(tables, recipe)
        self._planner.encode_labels(folders, earlier_streams(self._sources), known)
        self._header = self.invocation.added_to(header_of(extractor), listing, folders)
        self._unfound = [utterance for utterance in listing.corpus.listed if isinstance(utterance.audio, Fault)]
        listing.corpus.forget()

    def _totals(self) -> RunTotals:
        return RunTotals(self.listing, self._planner.plan, self.workspace.output, self.decisions)

    def _check_sources(self, totals: RunTotals) -> None:
        """Refuse to lose utterances that are still listed."""
        if not self.history or self.history.damaged:
            return
        listed = chain(self.listing.manifest, self._unfound)
        lost = self.history.out_of_reach(totals.ledger, listed, totals.packed, self._planner.plan.recipe)
        lost |= self.history.held_from(self.listing.missing_shards)
        for index in self._found_again(self.history, totals) if lost else ():
            lost.pop(index, None)
        if lost:
            raise RunFailed(self.history.refusal_to_lose(lost), totals.report())

    def _check(self, totals: RunTotals) -> None:
        totals.check(self.skip_limit)
        if previous := self.previous:
            on_purpose = (entry.id for entry in totals.ledger.skipped if entry.reason in _DECIDED)
            ids = [*totals.packed.ids, *on_purpose]
            previous.check_share_kept(ids, lambda: self._found_again(previous, totals))

    def _found_again(self, previous: PreviousOutput, totals: RunTotals) -> list[int]:
        """The previous output's utterances whose audio now has a new id."""
        planner, packed = self._planner, set(totals.packed.ids)
        if planner.plan.identities is None:
            planner.identify_sources(self.pool, self.progress)
        assert planner.plan.identities is not None
        is_packed = [id in packed for id in planner.plan.manifest.ids]
        return previous.positions_of(planner.plan.identities[is_packed])

    def estimate(self) -> PrepareReport:
        planner, totals = self._planner, self._totals()
        totals.ledger.warnings += planner.header_warnings
        info = planner.plan.audio_info
        seconds = np.where(info["exact"], info["samples"] / planner.plan.recipe.audio.sample_rate, np.nan)
        totals.warn_of_long_utterances(seconds)
        totals.warn_of_upsampling(planner.plan.audio_info["rate"])
        self._check_sources(totals)
        self._check(totals)
        for source in self._sources:
            if names := [name for name in source.streams if name in planner.extractor.streams]:
                note = f"where the audio is unchanged, {source.bundle.name} would give: {', '.join(names)}"
                self.listing.corpus.note(note)
        shards = len(planner.shards(self.shard_bytes))
        size = int(planner.estimate_bytes().sum()) + BYTES_PER_FILE * shards
        return totals.report(dry_run=True, size=size, shards=shards if self.shard_bytes else None)

    def pack(self, dask_client: Any = None) -> PrepareReport:
        planner, workspace = self._planner, self.workspace
        self._check_sources(self._totals())
        self._check(self._totals())
        if planner.plan.identities is None and any(not source.obstacle for source in self._sources):
            planner.identify_sources(self.pool, self.progress)
        plans = planner.shards(self.shard_bytes)
        if report := self._report_if_unchanged(plans):
            return report
        if is_scattered(plans):
            self.listing.corpus.note("the audio is copied out of its tables first, as many shards need each row group")
            planner.plan = gathered(planner.plan, self.listing.corpus.archives.work_folder(), self.pool, self.progress)
            plans = planner.shards(self.shard_bytes)
        adopt(self._sources, plans, workspace.folder)
        self._sources = []  # their facts are large
        results = self._build(plans, dask_client)
        self.decisions.complete(plans, results)
        totals = self._totals()
        totals.add_results(plans, results)
        self._check_sources(totals)
        workspace.resumable = False  # what fails this check would fail it again
        self._check(totals)
        workspace.resumable = True
        self.pool.stop()
        self.listing.corpus.archives.remove_unpacked()

        if self.previous:
            totals.unstored += renumbered(self.previous.bundle.streams, plans[0].streams)
            self.previous.bundle.close()
        drafts, record = filled_drafts(plans, results, self.listing), self.decisions.record()
        bundle = NewBundle(workspace.output, bool(self.shard_bytes), drafts, self._header, totals.ledger, record=record)
        totals.unstored += finish(workspace, [bundle])
        return self._report(totals, bundle.paths)

    def _build(self, plans: Sequence[ShardPlan], dask_client: Any) -> list[ShardResult]:
        folder = self.workspace.folder
        with show_progress("packing", len(self._planner.plan), shown=self.progress) as advance:
            if dask_client:
                from speechpack.commands.prepare.cluster import build_on_cluster

                return build_on_cluster(dask_client, plans, folder, advance, self.progress)
            return [
                ShardBuilder(plan, shard_folder(folder, shard), self.pool).build(advance)
                for shard, plan in enumerate(plans)
            ]

    def _report_if_unchanged(self, plans: Sequence[ShardPlan]) -> PrepareReport | None:
        if not self.previous or not self.previous.gives_rows:
            return None
        bundle, source = self.previous.bundle, self._sources[-1]
        if bundle.header != stored_header(self._header, self.invocation.folder):
            return None
        if (results := recall(source, plans, self.listing, self.workspace.folder, self.pool)) is None:
            return None
        self.decisions.complete(plans, results)
        totals = self._totals()
        totals.add_results(plans, results)
        is_same = totals.ledger.document() == source.ledger.document()
        if not is_same or self.decisions.record() != bundle.files[0].record() or not self.previous.is_intact():
            return None
        totals.check(self.skip_limit)
        return self._report(totals, [file.hdf.absolute_path for file in bundle.files], is_unchanged=True)

    def _report(self, totals: RunTotals, files: Sequence[Path], *, is_unchanged: bool = False) -> PrepareReport:
        size = sum(path.stat().st_size for path in files)
        return totals.report(unchanged=is_unchanged, size=size, shards=len(files) if self.shard_bytes else None)
