"""One run of ``prepare``, from a listing to a published bundle and its report."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path

import numpy as np

from speechpack.bundle.copy import SealedBundle, finish, stored_header
from speechpack.bundle.differences import renumbered
from speechpack.bundle.places import CORPUS
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import BYTES_PER_FILE, INDEX, parse_shard_size
from speechpack.commands.prepare.build import Sealer, ShardResult, header_of
from speechpack.commands.prepare.decisions import RunDecisions
from speechpack.commands.prepare.invocation import Invocation
from speechpack.commands.prepare.plan import Planner, ShardPlan, fit_to_corpus, gathered, is_scattered, open_folders
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.previous import PreviousOutput
from speechpack.commands.prepare.report import PrepareReport, RunTotals
from speechpack.commands.prepare.reuse import (
    Recall,
    ReuseSource,
    earlier_streams,
)
from speechpack.commands.prepare.shards import MOST_GROWTH, Shards, cut_into_shards
from speechpack.commands.prepare.stamps import Stamps, fault_digest
from speechpack.commands.prepare.symbols import continued, with_renamed_speakers
from speechpack.core.columns import fixed_width
from speechpack.core.errors import Fault, RunFailed, some
from speechpack.core.ledger import DROPPED, EXCLUDED, WHOLE_CORPUS, SkipLimit
from speechpack.core.terminal import show_progress
from speechpack.corpus.listing import Listing
from speechpack.storage.files import PathLike
from speechpack.storage.workspace import Workspace
from speechpack.streams.extractor import Extractor
from speechpack.streams.fingerprints import with_defaults
from speechpack.streams.kinds.alignment import Alignment
from speechpack.streams.recipe import Recipe

_DECIDED = (DROPPED, EXCLUDED, "filtered_where")
_PASSING = ("missing_audio", "unreadable", "unsupported_format", "worker_died", "cut_to_length")
"""Faults that can go away while the file and the recipe stay the same."""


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
    stamps: Stamps
    pool: Pool
    cluster: Pool | None
    skip_limit: SkipLimit
    shard_bytes: int | None
    progress: bool

    @property
    def _workers(self) -> Pool:
        return self.cluster or self.pool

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
        self._unfound = [utterance for utterance in listing.corpus.listed if isinstance(utterance.audio, Fault)]
        if not folders and not any(isinstance(own, Alignment) for own in recipe.streams.values()):
            listing.corpus.listed = []  # only those need its rows, to find each utterance's partner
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
        first_file = [listing.manifest.sounds.location(0).container] if listing.manifest else []
        self._workers.needed_paths = list(filter(os.path.exists, [listing.corpus.root, *first_file]))
        self._planner = Planner(listing, extractor, raw_rate)
        self._planner.check_letters()
        self._planner.read_headers(self.stamps, self._workers, self.progress)
        self._planner.check_durations(self._workers)
        if listing.where and "duration" in listing.where.names:
            self._planner.keep_where(listing.where, self._workers)
        for remark in listing.where.remarks() if listing.where else ():
            listing.ledger.warn(WHOLE_CORPUS, "missing_values", remark)
        self._planner.find_partners(folders, self.stamps, self._workers)
        tables = [*self.history.symbol_tables(), *self.decisions.symbol_tables] if self.history else []
        if self.history:
            tables = with_renamed_speakers(tables, self.history.bundle, listing)
        known, self.decisions.symbol_tables = continued(tables, recipe)
        self._planner.encode_labels(folders, earlier_streams(self._sources), known, self._workers)
        self._header = self.invocation.added_to(header_of(extractor), listing, folders)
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
            ids = np.concatenate([totals.packed.ids.fixed_width(), fixed_width(on_purpose)])
            previous.check_share_kept(ids, lambda: self._found_again(previous, totals))

    def _found_again(self, previous: PreviousOutput, totals: RunTotals) -> list[int]:
        """The previous output's utterances whose audio now has a new id."""
        planner, packed = self._planner, set(totals.packed.ids)
        planner.identify_sources(self._workers, self.progress)
        is_packed = [id in packed for id in planner.plan.manifest.ids]
        return previous.positions_of(planner.plan.identities()[is_packed])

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
        shards = len(self._cut())
        size = int(planner.estimate_bytes().sum()) + BYTES_PER_FILE * shards
        return totals.report(dry_run=True, size=size, shards=shards if self.shard_bytes else None)

    def _cut(self) -> list[range]:
        """Shards that would all be written again anyway get new boundaries."""
        plan, previous = self._planner.plan, self.previous
        if self.shard_bytes is None:
            return [range(len(plan))]
        earlier, are_all = list[tuple[str, str]](), True
        if previous and previous.gives_rows and self._has_same_sizes(previous):
            earlier, are_all = previous.boundaries()
        growth = MOST_GROWTH if are_all else 1  # a lost shard is not to join the one before it
        return cut_into_shards(plan.manifest.ids, self._planner.estimate_bytes(), self.shard_bytes, earlier, growth)

    def _has_same_sizes(self, previous: PreviousOutput) -> bool:
        theirs = previous.bundle.header
        size = (theirs.made_with or {}).get("options", {}).get("shard_size") if theirs else None
        is_same_recipe = with_defaults(previous.bundle.recipe or {}) == self._header.recipe
        return is_same_recipe and parse_shard_size(size) == self.shard_bytes

    def pack(self) -> PrepareReport:
        planner, workspace, listing = self._planner, self.workspace, self.listing
        self._check_sources(totals := self._totals())
        self._check(totals)
        if any(not source.obstacle for source in self._sources):
            planner.identify_sources(self._workers, self.progress)
        header, sharded = stored_header(self._header, self.invocation.folder), self.shard_bytes is not None
        sealer = Sealer(header, listing.roots, listing.has_parts, sharded)
        shards = Shards(planner.plan, self._cut(), self._sources, sealer, workspace.folder)
        changed = self._keep_unchanged(shards, sealer, totals)
        if is_scattered(planner.plan.manifest.sounds, [shards.ranges[number] for number in changed]):
            listing.corpus.note("the audio is copied out of its tables first, as many shards need each row group")
            shards.whole = gathered(planner.plan, listing.corpus.archives.work_folder(), self.pool, self.progress)
        with show_progress("packing", sum(len(shards.ranges[n]) for n in changed), shown=self.progress) as advance:
            for number, plan, result in shards.build(changed, self.pool, self.cluster, advance):
                self._add(shards.ranges[number].start, plan, result, totals)
        self.decisions.complete()
        totals.complete()
        self._check_sources(totals)
        workspace.resumable = False  # what fails this check would fail it again
        self._check(totals)
        workspace.resumable = True
        shards.seal(totals.ledger, self.decisions.record(), self.pool)
        faulty = np.flatnonzero(planner.plan.known["fault"][planner.plan.rows])
        planner.plan.take(faulty).identify(self._workers)  # so that the next run need not read them
        self.pool.stop()
        listing.corpus.archives.remove_unpacked()
        return self._publish(shards, totals)

    def _keep_unchanged(self, shards: Shards, sealer: Sealer, totals: RunTotals) -> list[int]:
        """Returns the numbers of the shards that must be built."""
        previous, changed = self.previous, dict.fromkeys(range(len(shards.ranges)))
        if not previous or not previous.gives_rows or previous.bundle.header != sealer.header:
            return list(changed)
        bundle, source, whole = previous.bundle, self._sources[-1], shards.whole
        has_all = not source.obstacle and source.streams.keys() >= self._planner.extractor.streams.keys()
        if not has_all or list(bundle.streams.items()) != list(whole.streams.items()):
            return list(changed)
        recall = Recall(source, sealer, self.listing, self.workspace.folder, self.pool)
        starts, firsts = [own.start for own in shards.ranges], accumulate(map(len, bundle.files), initial=0)
        for file, (first_id, _), first in zip(bundle.files, previous.id_ranges(), firsts, strict=False):
            number = bisect_right(starts, bisect_left(whole.manifest.ids, first_id)) - 1
            plan = shards.plan(number)
            if number in changed and (result := recall.result(plan, file, first)) and previous.is_intact(file):
                del changed[number]
                shards.keep(number, plan, result, file)
                self._add(starts[number], plan, result, totals)
        return list(changed)

    def _add(self, first: int, plan: ShardPlan, result: ShardResult, totals: RunTotals) -> None:
        """``first`` is the position of the shard in the whole plan."""
        self.decisions.add_result(plan, result)
        totals.add_result(first, plan, result)
        whole, packed = self._planner.plan, result.packed
        assert whole.rows is not None
        whole.note_identities(first + packed, result.facts[packed])
        for position, fault in result.faults.items():
            if fault.reason not in _PASSING:
                digest = fault_digest(plan.manifest.ids[position], fault, plan.recipe)
                whole.known["fault"][whole.rows[first + position]] = digest

    def _publish(self, shards: Shards, totals: RunTotals) -> PrepareReport:
        previous = self.previous
        is_unchanged = bool(previous and previous.is_whole and shards.are_those_of(previous.bundle))
        bundle = SealedBundle(self.workspace.output, self.shard_bytes is not None, shards.sealed())
        if not is_unchanged:
            if previous:
                totals.unstored += renumbered(previous.bundle.streams, self._planner.plan.streams)
                previous.bundle.close()
            totals.unstored += finish(self.workspace, [bundle])
        self.stamps.save([*bundle.paths, bundle.output / INDEX] if bundle.sharded else bundle.paths)
        return self._report(totals, bundle.paths, is_unchanged=is_unchanged)

    def _report(self, totals: RunTotals, files: Sequence[Path], *, is_unchanged: bool = False) -> PrepareReport:
        size = sum(path.stat().st_size for path in files)
        return totals.report(unchanged=is_unchanged, size=size, shards=len(files) if self.shard_bytes else None)
