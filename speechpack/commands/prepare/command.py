"""``speechpack.prepare``: a corpus to a bundle."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from speechpack import kernel
from speechpack.api.bundle import Bundle, BundleLike, as_paths, reader_of
from speechpack.api.sources import is_bundle, list_bundle
from speechpack.bundle import places
from speechpack.bundle.corrections import read_columns, read_corrections, read_exclusions
from speechpack.bundle.decisions import Decisions
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import INDEX, parse_shard_size
from speechpack.commands.prepare.clip_finder import ClipFinder
from speechpack.commands.prepare.convert import convert, differs_only_in_stores
from speechpack.commands.prepare.corpus_files import CorpusFiles
from speechpack.commands.prepare.decisions import RunDecisions
from speechpack.commands.prepare.invocation import Invocation, inferred_languages
from speechpack.commands.prepare.pool import Pool, usable_cores
from speechpack.commands.prepare.previous import PreviousOutput, note_decisions_left_behind, refuse_losing_decisions
from speechpack.commands.prepare.report import PrepareReport
from speechpack.commands.prepare.reuse import open_donor
from speechpack.commands.prepare.run import PackingRun
from speechpack.commands.prepare.sources import identity_dtype
from speechpack.commands.prepare.stamps import Stamps
from speechpack.core.errors import (
    CorpusError,
    SpeechpackError,
    UsageError,
    at_least,
    hint,
    option,
    several,
    some,
    with_remedies,
)
from speechpack.core.ledger import DOUBTS, Ledger, SkipLimit
from speechpack.core.where import parse_where
from speechpack.corpus.files import ListOptions, TimeUnit
from speechpack.corpus.layouts import Detected, of_rows
from speechpack.corpus.layouts.rows import plain_rows
from speechpack.corpus.listing import Listing, Roots, Subset, list_as
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.roots import corpus_of_rows, root_of_rows
from speechpack.recipe.loader import Overrides, RecipeLike, resolve
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.hdf import OpenFiles, is_hdf
from speechpack.storage.ownership import refuse_inputs
from speechpack.storage.paths import real
from speechpack.storage.textfiles import Ids, check_encoding
from speechpack.storage.workspace import Workspace, real_output
from speechpack.streams.extractor import required_tools
from speechpack.streams.kinds.alignment import Alignment
from speechpack.streams.kinds.text import refuse_inferred_language
from speechpack.text.settings import Text


def prepare(
    corpus: PathLike | Iterable[Mapping[str, Any]],
    output: PathLike,
    *,
    recipe: RecipeLike = "hifigan",
    overrides: Overrides = (),
    prompts: PathLike | None = None,
    layout: PathLike | None = None,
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
    columns: PathLike | Iterable[PathLike] = (),
    allow: str | Iterable[str] = (),
    forget: bool = False,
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

    The bundle keeps its decisions (`corrections`, `exclude`, `columns`, `where` and `allow`) and its symbols' ids
    through every later run to the same output.

    On macOS, call it under `if __name__ == "__main__":`, since it starts processes.

    Args:
        corpus: The corpus's folder or archive; one list, shard or recording; or a bundle that holds a waveform.
            Or [rows](layout-files.md#rows-from-python): dicts with `file`, `text` and any other fields.
        output: The bundle to write; with `shard_size`, a folder.
        recipe: The features: a built-in name, a YAML file, a bundle or a dict.
        overrides: Changes to the recipe, as `"KEY=VALUE"` strings or as a dict of dotted keys.
        prompts: A list of ids and texts that is kept elsewhere. `corpus` is then the audio folder.
        layout: A built-in layout or a [layout file](layout-files.md), if it is not to be detected.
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
        where: Pack only the utterances that meet this condition, such as `"duration < 15"`. It replaces the
            bundle's earlier one, and `""` removes that.
        corrections: A table of `id`, `action` and `text` to apply, or several, of which the later ones win.
        columns: A table with the column `id`, or several, whose other columns are added to the corpus's own.
        allow: Pack what would be left out for these [reasons of doubt](ledger.md#left-out-in-doubt). They are added to
            those that the bundle allows already, and `""` removes those.
        forget: Drop the decisions that the bundle keeps, and number its symbols afresh.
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
    allowed = [reason.strip() for own in several(allow) for reason in own.split(",")]
    if other := min(set(allowed) - {"", *DOUBTS}, default=None):
        raise UsageError(f"{option('allow')}: {other!r} is no reason that can be overruled; {hint(other, DOUBTS)}")
    if scheduler and not shard_bytes:
        raise UsageError("--scheduler gives each worker a shard; add --shard-size, such as 2GB")
    if isinstance(corpus, Bundle):
        raise UsageError("`corpus` is a path; store this open bundle with `import_bundle`, and give the path of that")
    if prompts and audio_root:
        raise UsageError("with --prompts, CORPUS is the audio root; leave --audio-root out")
    rows = None if isinstance(corpus, str | os.PathLike) else plain_rows(corpus)
    path = corpus if isinstance(corpus, str | os.PathLike) else None
    if rows is not None:
        if prompts or layout:
            raise UsageError("rows need no `prompts` and no `layout`; leave them out")
        audio_root = audio_root or root_of_rows(rows)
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
    speakers = several(speakers)
    recorded = asdict(options) | {"layout": layout, "speaker_prefix": speaker_prefix, "speakers": speakers}
    recorded |= {"limit": limit, "max_skipped": max_skipped, "shard_size": shard_size}
    tables = [read_corrections(path, encoding) for path in as_paths(corrections or ())]
    tables += read_exclusions(exclude)
    tables += [read_columns(path, encoding) for path in as_paths(columns or ())]
    given = [path, prompts, audio_root, *(folders or {}).values(), *(table.path for table in tables)]
    given = [local_path(own) for own in given if own is not None]
    target, sharded = real_output(output), shard_bytes is not None
    named = [] if reuse is None else as_paths(reuse)
    others = [path for path in named if path.resolve() not in (target.resolve(), (target / INDEX).resolve())]

    chooses = tables or where is not None or allowed or forget or dry_run
    audio = None if path is None else local_path(audio_root or path)
    if audio and (audio in named or not places.exists(audio)) and len(named) == 1 and not chooses:
        with reader_of(named) as bundle:
            is_its_own = audio in named or _was_made_from(bundle, audio)
            if is_its_own and differs_only_in_stores(bundle, resolved) and _selects_alike(bundle, recorded):
                return convert(bundle, resolved, target, shard_size, force=force, progress=progress)

    refuse_inputs([target], given)

    with ExitStack() as stack:
        workspace = Workspace(target, is_folder=sharded, resumable=True)
        if not dry_run:
            stack.enter_context(workspace)
        believed = [] if dry_run else [*others, *[target] * (others != named or not force)]
        stamps = Stamps(target, believed, identity_dtype(resolved))
        previous = PreviousOutput.open(target, stamps, sharded=sharded, force=force, is_named=others != named)
        if previous is None and not forget and is_hdf(target):
            workspace.notes.append(refuse_losing_decisions(target))
        open_files = OpenFiles()
        donors = [stack.enter_context(open_donor(path, open_files)) for path in others]
        for donor in donors:
            donor.refuse_as_output(target)
            if not previous and not tables:
                workspace.notes += note_decisions_left_behind(donor)
        if previous:
            stack.enter_context(previous.bundle)
            donors += [previous.bundle] if previous.gives_rows else []
        history = previous if previous and previous.has_history and not forget else None
        stored, home = history.decisions() if history else Decisions(), target if sharded else target.parent
        decisions = RunDecisions(stored, tables, home, where, allowed)
        invocation = Invocation(
            home, path, prompts, audio_root, recipe, resolved, recorded, history.bundle if history else None
        )
        pool = stack.enter_context(Pool(jobs or usable_cores()))
        pool.start()  # while this process is still small, and has no threads
        cluster = None
        if scheduler and not dry_run:
            from speechpack.commands.prepare.cluster import connect

            cluster = stack.enter_context(connect(scheduler, workspace.folder, progress))

        folder = None if dry_run else workspace.folder / "unpacked"
        archives = stack.enter_context(_archives(folder, pool, progress))

        def decide(listed: list[ListedUtterance], roots: Roots, ledger: Ledger) -> None:
            earlier = history.bundle if history and not history.damaged else None
            used = {stream.source for stream in resolved.streams.values() if isinstance(stream, Text)}
            finder = ClipFinder(listed, roots, earlier, resolved, raw_rate, pool, stamps)
            decisions.apply(listed, finder, ledger, used)

        condition = parse_where(decisions.where)
        deciding, given_columns = decide if decisions.concern_clips else None, stored.column_names
        subset = Subset(speakers, speaker_prefix, limit, condition, deciding, given_columns, decisions.allowed)
        if path is None:
            assert rows is not None and audio_root
            files = corpus_of_rows(audio_root, options, archives)
            listing = list_as(files, Detected(of_rows(rows), (files.root,)), subset, root_first=False, is_chosen=True)
        elif not prompts and is_bundle(local_path(path)):
            listing = list_bundle(local_path(path), target, options, subset, archives)
        else:
            reads_textgrids = any(isinstance(stream, Alignment) for stream in resolved.streams.values())
            source = CorpusFiles(
                path, prompts, audio_root, options, archives, decisions.given.includes, reads_textgrids
            )
            listing = source.listed(invocation, subset, workspace.notes)
        if passed_over := invocation.lists_passed_over(listing):
            raise _refusal_of_other_lists(passed_over, listing)
        for name, language in inferred_languages(recipe, overrides).items():
            refuse_inferred_language(name, resolved.streams.get(name), language, listing)
        listing.corpus.notes += workspace.notes
        memory, workers = (previous, history, decisions, invocation, stamps), (pool, cluster)
        run = PackingRun(listing, workspace, *memory, *workers, skip_limit, shard_bytes, progress)
        run.plan(resolved, folders or {}, raw_rate, donors)
        return run.estimate() if dry_run else run.pack()


def _was_made_from(bundle: BundleReader, audio: Path) -> bool:
    """Or may have been, if it does not record that."""
    recorded = places.places_of(bundle.leading_files[0]).get(places.AUDIO)
    return not recorded or real(audio) in map(real, recorded)


def _selects_alike(bundle: BundleReader, options: Mapping[str, Any]) -> bool:
    """Whether no option asks for other utterances than the bundle has."""
    stored = ((bundle.header and bundle.header.made_with) or {}).get("options", {})
    return all(not options[name] or options[name] == stored.get(name) for name in ("splits", "speakers", "limit"))


def _refusal_of_other_lists(earlier: list[str], listing: Listing) -> CorpusError:
    root, now = listing.corpus.root, some(listing.lists, 3) or f"the layout {listing.layout}"
    error = CorpusError(
        f"{root}: the bundle was made from {some(earlier, 3)}, and {now} would now be read instead; choose a list with "
        f"{option('prompts')}, or move the one that you do not mean out of the corpus"
    )
    return with_remedies(error, *(["--prompts", f"{root}/{name}"] for name in (earlier[0], *listing.lists[:1])))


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
