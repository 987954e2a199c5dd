"""The steps of one run of ``prepare``, from a listed corpus to a published bundle."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.bundle.finishing import NewBundle, finish
from speechpack.bundle.header import BundleHeader
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import BYTES_PER_FILE
from speechpack.commands.prepare import gathering, unchanged
from speechpack.commands.prepare.building import ShardBuilder, ShardResult, shard_folder
from speechpack.commands.prepare.describing import filled_drafts, header_of
from speechpack.commands.prepare.planning import Planner, fit_to_corpus, open_folders
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.previous import PreviousOutput
from speechpack.commands.prepare.reuse import ReuseSource, adopt, earlier_streams
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.commands.prepare.totals import PrepareReport, RunTotals
from speechpack.core.errors import some
from speechpack.core.ledger import WHOLE_CORPUS, SkipLimit
from speechpack.core.progress import show_progress
from speechpack.corpus.corrections import DROPPED
from speechpack.corpus.listing import Listing
from speechpack.storage.files import PathLike
from speechpack.storage.publishing import Workspace
from speechpack.streams.extractor import Extractor
from speechpack.streams.recipe import Recipe


@dataclass
class PackingRun:
    """Call ``plan``, and then ``estimate`` or ``pack``."""

    listing: Listing
    workspace: Workspace
    previous: PreviousOutput | None
    pool: Pool
    skip_limit: SkipLimit
    shard_bytes: int | None
    progress: bool

    def plan(
        self, recipe: Recipe, folder_paths: Mapping[str, PathLike], raw_rate: int | None, donors: Sequence[BundleReader]
    ) -> None:
        """Decide all that needs no decoding. The previous output, if any, is the last of the ``donors``."""
        listing = self.listing
        recipe = fit_to_corpus(recipe, listing)
        if self.previous:
            self.previous.check_recipe(recipe)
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
        if listing.where and "duration" in listing.where.names:
            self._planner.keep_where(listing.where, self.pool)
        for remark in listing.where.remarks() if listing.where else ():
            listing.ledger.warn(WHOLE_CORPUS, "missing_values", remark)
        self._planner.find_partners(folders)
        self._planner.encode_labels(folders, earlier_streams(self._sources))
        listing.corpus.forget()

    def _totals(self) -> RunTotals:
        return RunTotals(self.listing, self._planner.plan, self.workspace.output)

    def _check(self, totals: RunTotals, ids: Iterable[str]) -> None:
        totals.check(self.skip_limit)
        if self.previous:
            dropped = (entry.id for entry in totals.ledger.skipped if entry.reason in (DROPPED, "excluded"))
            self.previous.check_ids(chain(ids, dropped))  # those are lost on purpose, one by one

    def estimate(self) -> PrepareReport:
        planner, totals = self._planner, self._totals()
        totals.ledger.warnings += planner.header_warnings
        info = planner.plan.audio_info
        seconds = np.where(info["exact"], info["samples"] / planner.plan.recipe.audio.sample_rate, np.nan)
        totals.warn_of_durations(planner.plan.utterances, seconds)
        totals.warn_of_long_utterances(seconds)
        totals.warn_of_upsampling(planner.plan.audio_info["rate"])
        self._check(totals, (utterance.id for utterance in planner.plan.utterances))
        for source in self._sources:
            if names := [name for name in source.streams if name in planner.extractor.streams]:
                note = f"where the audio is unchanged, {source.bundle.name} would give: {', '.join(names)}"
                self.listing.corpus.note(note)
        shards = len(planner.shards(self.shard_bytes))
        size = int(planner.estimate_bytes().sum()) + BYTES_PER_FILE * shards
        return totals.report(dry_run=True, size=size, shards=shards if self.shard_bytes else None)

    def pack(self, dask_client: Any = None) -> PrepareReport:
        planner, workspace = self._planner, self.workspace
        self._check(self._totals(), (utterance.id for utterance in planner.plan.utterances))
        if any(not source.obstacle for source in self._sources):
            planner.identify_sources(self.pool, self.progress)
        plans, header = planner.shards(self.shard_bytes), header_of(planner.extractor)
        if report := self._report_if_unchanged(plans, header):
            return report
        if gathering.is_scattered(plans):
            self.listing.corpus.note("the audio is copied out of its tables first, as many shards need each row group")
            gathering.gather(planner.plan, self.listing.corpus.archives.work_folder(), self.pool, self.progress)
        adopt(self._sources, plans, workspace.folder)
        self._sources = []  # their facts are large
        results = self._build(plans, dask_client)
        self.pool.stop()
        self.listing.corpus.archives.remove_unpacked()

        totals = self._totals()
        totals.add_results(plans, results)
        workspace.resumable = False  # what fails this check would fail it again
        ids = (plan.utterances[n].id for plan, result in zip(plans, results, strict=True) for n in result.packed)
        self._check(totals, ids)
        workspace.resumable = True
        if self.previous:
            totals.unstored += self.previous.renumbered({name: plans[0].streams[name] for name in plans[0].labellers})
            totals.unstored += self.previous.undone_corrections(self.listing.ledger)
            self.previous.bundle.close()
        drafts = filled_drafts(plans, results, self.listing)
        bundle = NewBundle(workspace.output, bool(self.shard_bytes), drafts, header, totals.ledger)
        totals.unstored += finish(workspace, [bundle])
        return self._report(totals, bundle.paths)

    def _build(self, plans: Sequence[ShardPlan], dask_client: Any) -> list[ShardResult]:
        folder = self.workspace.folder
        with show_progress("packing", len(self._planner.plan.utterances), shown=self.progress) as advance:
            if dask_client:
                from speechpack.commands.prepare.cluster import build_on_cluster

                return build_on_cluster(dask_client, plans, folder, advance, self.progress)
            return [
                ShardBuilder(plan, shard_folder(folder, shard), self.pool).build(advance)
                for shard, plan in enumerate(plans)
            ]

    def _report_if_unchanged(self, plans: Sequence[ShardPlan], header: BundleHeader) -> PrepareReport | None:
        if not self.previous or self.previous.bundle.header != header:
            return None
        bundle, results = self.previous.bundle, unchanged.recall(plans, self._sources[-1], self.pool)
        if results is None:
            return None
        totals = self._totals()
        totals.add_results(plans, results)
        if not unchanged.holds_the_same(bundle, plans, results, self.listing, totals.ledger):
            return None
        if not self.previous.is_intact():
            return None
        totals.check(self.skip_limit)
        return self._report(totals, [hdf.absolute_path for hdf in bundle.files.hdf_files], is_unchanged=True)

    def _report(self, totals: RunTotals, files: Sequence[Path], *, is_unchanged: bool = False) -> PrepareReport:
        size = sum(path.stat().st_size for path in files)
        return totals.report(unchanged=is_unchanged, size=size, shards=len(files) if self.shard_bytes else None)
