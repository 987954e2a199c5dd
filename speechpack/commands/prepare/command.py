"""``speechpack.prepare``: a corpus to a bundle."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from speechpack import kernel
from speechpack.api.bundle import BundleLike, as_paths
from speechpack.api.sources import is_bundle, list_bundle
from speechpack.bundle.copy import NewBundle, finish
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import BYTES_PER_FILE, INDEX, parse_shard_size
from speechpack.commands.prepare.build import ShardBuilder, ShardResult, filled_drafts, header_of, shard_folder
from speechpack.commands.prepare.plan import Planner, ShardPlan, fit_to_corpus, gather, is_scattered, open_folders
from speechpack.commands.prepare.pool import Pool, usable_cores
from speechpack.commands.prepare.report import PrepareReport, RunTotals
from speechpack.commands.prepare.reuse import (
    PreviousOutput,
    ReuseSource,
    adopt,
    earlier_streams,
    open_donor,
    recall,
)
from speechpack.core.errors import SpeechpackError, UsageError, at_least, several, some
from speechpack.core.ledger import DROPPED, WHOLE_CORPUS, SkipLimit
from speechpack.core.terminal import show_progress
from speechpack.core.where import parse_where
from speechpack.corpus.corrections import read_corrections
from speechpack.corpus.files import ListOptions, TimeUnit
from speechpack.corpus.listing import Listing, Subset, list_corpus
from speechpack.corpus.roots import open_corpus
from speechpack.recipe.loader import Overrides, RecipeLike, resolve
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.hdf import OpenFiles
from speechpack.storage.ownership import refuse_inputs
from speechpack.storage.paths import absolute
from speechpack.storage.textfiles import Ids, check_encoding, files_among, read_ids
from speechpack.storage.workspace import Workspace, real_output
from speechpack.streams.extractor import Extractor, required_tools
from speechpack.streams.kinds.alignment import Alignment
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
    places: dict[str, list[str]]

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
        plans = planner.shards(self.shard_bytes)
        if report := self._report_if_unchanged(plans):
            return report
        if is_scattered(plans):
            self.listing.corpus.note("the audio is copied out of its tables first, as many shards need each row group")
            gather(planner.plan, self.listing.corpus.archives.work_folder(), self.pool, self.progress)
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
        bundle = NewBundle(
            workspace.output,
            bool(self.shard_bytes),
            drafts,
            replace(header_of(planner.extractor), places=self.places),
            totals.ledger,
        )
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

    def _report_if_unchanged(self, plans: Sequence[ShardPlan]) -> PrepareReport | None:
        if not self.previous:
            return None
        bundle, source = self.previous.bundle, self._sources[-1]
        if (results := recall(source, plans, self.listing, self.workspace.folder, self.pool)) is None:
            return None
        totals = self._totals()
        totals.add_results(plans, results)
        if totals.ledger.document() != source.ledger.document() or not self.previous.is_intact():
            return None
        totals.check(self.skip_limit)
        return self._report(totals, [file.hdf.absolute_path for file in bundle.files], is_unchanged=True)

    def _report(self, totals: RunTotals, files: Sequence[Path], *, is_unchanged: bool = False) -> PrepareReport:
        size = sum(path.stat().st_size for path in files)
        return totals.report(unchanged=is_unchanged, size=size, shards=len(files) if self.shard_bytes else None)


def prepare(
    corpus: PathLike,
    output: PathLike,
    *,
    recipe: RecipeLike = "hifigan",
    overrides: Overrides = (),
    prompts: PathLike | None = None,
    layout: str | None = None,
    audio_root: PathLike | None = None,
    folders: Mapping[str, PathLike] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quoting: Literal["csv", "none"] | None = None,
    id_column: str | int | None = None,
    text_column: str | int | None = None,
    speaker_column: str | int | None = None,
    audio_column: str | None = None,
    subtitles: str | None = None,
    speaker_prefix: int | None = None,
    time_unit: TimeUnit | None = None,
    raw_rate: int | None = None,
    splits: str | Iterable[str] = (),
    speakers: str | Iterable[str] = (),
    exclude: Ids = (),
    where: str | None = None,
    corrections: PathLike | Iterable[PathLike] = (),
    limit: int | None = None,
    max_skipped: str | float | None = None,
    reuse: BundleLike | None = None,
    shard_size: str | int | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: bool = False,
) -> PrepareReport:
    """Pack a corpus into a bundle. A stopped run carries on, and a second run computes only what changed.

    On macOS, call it under `if __name__ == "__main__":`, since it starts processes.

    Args:
        corpus: The corpus's folder or archive; one list, shard or recording; or a bundle that holds a waveform.
        output: The bundle to write; with `shard_size`, a folder.
        recipe: The features: a built-in name, a YAML file, a bundle or a dict.
        overrides: Changes to the recipe, as `"KEY=VALUE"` strings or as a dict of dotted keys.
        prompts: A list of ids and texts that is kept elsewhere. `corpus` is then the audio folder.
        layout: The corpus's layout, if it is not to be detected.
        audio_root: Where the audio is, for a list that was written on another machine.
        folders: The path of each folder that a stream's `folder` key names.
        encoding: The encoding of text files without a BOM. The default is UTF-8.
        separator: The character between a list's columns.
        quoting: `"csv"` if quotes are a spreadsheet's, or `"none"` if they are part of the text.
        id_column: The column with the id or audio file, by name or by number from 1.
        text_column: The column with the transcript.
        speaker_column: The column with the speaker.
        audio_column: The column with the audio, of a Parquet or Arrow file that has several.
        subtitles: Of the timed transcripts beside a recording, read the one whose name ends so, such as `"en.vtt"`.
        speaker_prefix: Take the speaker from this many characters at the start of each name.
        time_unit: The unit of a list's start and end times: `"s"`, `"ms"` or `"samples"`. By default it is worked out
            from the audio. `"none"` keeps them as plain columns, and packs whole files.
        raw_rate: The sample rate of headerless 16-bit `.raw` and `.pcm` files.
        splits: Pack only these official splits.
        speakers: Pack only these speakers.
        exclude: Ids to leave out, or a file with one on each line. A list may hold such files too, as path objects.
        where: Pack only the utterances that meet this condition, such as `"duration < 15"`.
        corrections: A table of `id`, `action` and `text` to apply, or several, of which the later ones win.
        limit: Pack only the first N utterances.
        max_skipped: Fail if more is faulty: a count, a share such as `"5%"`, or a duration. The default is 10% or
            10 utterances, whichever is more.
        reuse: Bundles to copy unchanged streams from. Naming `output` itself also permits replacing it.
        shard_size: Write a folder of shards of about this size, such as `"2GB"`.
        scheduler: The address of a Dask scheduler whose workers build the shards.
        jobs: The number of worker processes. The default is one for each core.
        dry_run: Read only lists and headers, and write nothing.
        force: Replace a bundle at `output`. Its streams are then not reused, unless `reuse` names it.
        progress: Show progress on stderr.
    """
    resolved = resolve(recipe, overrides)
    required_tools(resolved)
    kernel.choose()  # a wrong SPEECHPACK_KERNEL is refused before anything is read
    check_encoding(encoding)
    at_least(1, jobs=jobs, limit=limit, speaker_prefix=speaker_prefix)
    at_least(1000, raw_rate=raw_rate)
    skip_limit, shard_bytes = SkipLimit(max_skipped), parse_shard_size(shard_size)
    if scheduler and not shard_bytes:
        raise UsageError("--scheduler gives each worker a shard; add --shard-size, such as 2GB")
    if prompts and audio_root:
        raise UsageError("with --prompts, CORPUS is the audio root; leave --audio-root out")
    options = ListOptions(
        encoding,
        separator,
        quoting,
        id_column,
        text_column,
        speaker_column,
        several(splits),
        time_unit,
        raw_rate,
        audio_column,
        subtitles,
    )
    tables = as_paths(corrections or ())
    subset = Subset(
        several(speakers),
        speaker_prefix,
        limit,
        read_ids(exclude),
        parse_where(where),
        read_corrections(tables, encoding),
    )
    given = [corpus, prompts, audio_root, *(folders or {}).values(), *files_among(exclude), *tables]
    given = [local_path(path) for path in given if path is not None]
    target, sharded = real_output(output), shard_bytes is not None
    named = [] if reuse is None else as_paths(reuse)
    others = [path for path in named if path.resolve() not in (target.resolve(), (target / INDEX).resolve())]

    refuse_inputs([target], given)

    with ExitStack() as stack:
        workspace = Workspace(target, is_folder=sharded, resumable=True)
        if not dry_run:
            stack.enter_context(workspace)
        previous = PreviousOutput.open(target, sharded=sharded, force=force, is_named=others != named)
        open_files = OpenFiles()
        donors = [stack.enter_context(open_donor(path, open_files)) for path in others]
        for donor in donors:
            donor.refuse_as_output(target)
        if previous:
            donors.append(stack.enter_context(previous.bundle))
        pool = stack.enter_context(Pool(jobs or usable_cores()))
        pool.start()  # while this process is still small, and has no threads
        client = None
        if scheduler and not dry_run:
            from speechpack.commands.prepare.cluster import connect

            client = stack.enter_context(connect(scheduler))

        folder = None if dry_run else workspace.folder / "unpacked"
        archives = stack.enter_context(_archives(folder, pool, progress))
        if not prompts and is_bundle(local_path(corpus)):
            listing = list_bundle(local_path(corpus), target, options, subset, archives)
        else:
            lists, root = (prompts, corpus) if prompts else (corpus, audio_root)
            files = open_corpus(lists, root, options, archives, layout)
            if any(isinstance(stream, Alignment) for stream in resolved.streams.values()):
                files.explained.update(path for path in files.other_files if path.lower().endswith(".textgrid"))
            listing = list_corpus(files, layout, subset, root_first=root is not None)
        listing.corpus.notes += workspace.notes
        run = PackingRun(
            listing,
            workspace,
            previous,
            pool,
            skip_limit,
            shard_bytes,
            progress,
            {"audio": [absolute(audio_root or corpus)]},
        )
        run.plan(resolved, folders or {}, raw_rate, donors)
        return run.estimate() if dry_run else run.pack(client)


@contextmanager
def _archives(folder: Path | None, pool: Pool, progress: bool) -> Iterator[Archives]:
    """What is unpacked stays only for a run that is stopped from outside, which will need it again."""
    archives = Archives(folder, progress=progress, run=pool.map)
    try:
        yield archives
    except SpeechpackError:
        archives.remove_unpacked()
        raise
    archives.remove_unpacked()
