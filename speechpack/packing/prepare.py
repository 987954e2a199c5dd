"""``speechpack.prepare``: a corpus to a bundle."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from speechpack.core.errors import UsageError, at_least, several
from speechpack.core.ledger import SkipLimit
from speechpack.core.progress import show_progress
from speechpack.core.sizes import parse_bytes
from speechpack.corpus.files import ListOptions
from speechpack.corpus.listing import Listing, Subset, list_corpus, open_corpus
from speechpack.packing import previous as earlier
from speechpack.packing.building import build
from speechpack.packing.planning import BYTES_PER_FILE, Planner, fit_to_corpus, open_folders
from speechpack.packing.pool import Pool, usable_cores
from speechpack.packing.sealing import seal_and_publish
from speechpack.packing.totals import RunTotals
from speechpack.recipe.loading import Overrides, RecipeLike, resolve
from speechpack.storage.files import PathLike
from speechpack.storage.publishing import Workspace, real_output
from speechpack.storage.textfiles import check_encoding, read_ids
from speechpack.streams.extractor import NUMERICS, Extractor, required_tools
from speechpack.streams.recipe import Recipe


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
    speaker_prefix: int | None = None,
    raw_rate: int | None = None,
    splits: str | Iterable[str] = (),
    speakers: str | Iterable[str] = (),
    exclude: PathLike | Iterable[str] = (),
    limit: int | None = None,
    max_skipped: str | float | None = None,
    shard_size: str | int | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Pack a corpus into a bundle, and return the report that ``speechpack prepare --json`` prints.

    The arguments are that command's options; ``overrides`` is ``--set``.
    """
    resolved = resolve(recipe, overrides)
    required_tools(resolved)
    check_encoding(encoding)
    at_least(1, jobs=jobs, limit=limit, speaker_prefix=speaker_prefix)
    at_least(1000, raw_rate=raw_rate)
    allowance = SkipLimit(max_skipped)
    shard_bytes = None if shard_size is None else parse_bytes(shard_size, "--shard-size")
    if scheduler and not shard_bytes:
        raise UsageError("--scheduler gives each worker a shard; add --shard-size, such as 2GB")
    if prompts and audio_root:
        raise UsageError("with --prompts, CORPUS is the audio root; leave --audio-root out")
    options = ListOptions(encoding, separator, quoting, id_column, text_column, speaker_column, several(splits))
    subset = Subset(several(speakers), speaker_prefix, limit, read_ids(exclude))
    target = real_output(output)

    with ExitStack() as stack:
        workspace = Workspace(target, is_folder=bool(shard_bytes), resumable=True)
        if not dry_run:
            stack.enter_context(workspace)
        if previous := earlier.open_previous(target, sharded=bool(shard_bytes), force=force):
            stack.enter_context(previous)
        pool = stack.enter_context(Pool(jobs or usable_cores()))
        pool.start()  # while this process is still small, and has no threads
        if scheduler and not dry_run:
            from speechpack.packing import cluster

            client = stack.enter_context(cluster.connect(scheduler))

        lists, root = (prompts, corpus) if prompts else (corpus, audio_root)
        listing = list_corpus(open_corpus(lists, root, options), layout, subset, root_first=root is not None)
        planner = _plan(listing, resolved, folders or {}, raw_rate, pool, progress)
        job = planner.job
        account = RunTotals(listing, job, target, allowance)
        if dry_run:
            listing.ledger.warnings += planner.header_warnings
            account.warn_of_upsampling(job.heard["rate"])
        account.check()
        if previous:
            earlier.check_replaceable(previous, target, job.recipe, [u.id for u in job.utterances])
        shards = planner.shards(shard_bytes)
        if dry_run:
            size = int(planner.estimate_bytes().sum()) + BYTES_PER_FILE * len(shards)
            return account.report(dry_run=True, size=size, shards=len(shards) if shard_bytes else None)

        folder = _work_folder(workspace, job.recipe)
        if previous:
            earlier.adopt(previous, shards, folder)
        with show_progress("packing", len(job.utterances), shown=progress) as advance:
            if scheduler:
                built = cluster.build_on_cluster(client, shards, folder, advance)
            else:
                built = [build(shard, folder, number, pool, advance) for number, shard in enumerate(shards)]
        pool.stop()

        account.enter(shards, built)
        workspace.resumable = False  # what fails these two checks would fail them again
        account.check()
        if previous:
            ids = [shard.utterances[n].id for shard, b in zip(shards, built, strict=True) for n in b.packed]
            earlier.check_replaceable(previous, target, job.recipe, ids)
            account.unstored += earlier.renumbered(previous, {n: x.stream for n, x in job.labellers.items()})
        workspace.resumable = True
        files = seal_and_publish(target, shards, built, listing, sharded=bool(shard_bytes))
        size = sum(path.stat().st_size for path in files)
        return account.report(size=size, shards=len(files) if shard_bytes else None)


def _plan(
    listing: Listing,
    recipe: Recipe,
    given: Mapping[str, PathLike],
    raw_rate: int | None,
    pool: Pool,
    progress: bool,
) -> Planner:
    recipe = fit_to_corpus(recipe, listing)
    folders = open_folders(recipe, given, listing.corpus.tree.root)
    listing.claim(folders[name] for name in recipe.paired_folders())
    planner = Planner(listing, Extractor(recipe), raw_rate)
    planner.read_headers(pool, progress)
    planner.find_partners(folders)
    planner.encode_labels(folders)
    listing.corpus.tree.forget()
    return planner


def _work_folder(workspace: Workspace, recipe: Recipe) -> Path:
    """The folder of this recipe's unfinished work. Another recipe's is of no use."""
    name = hashlib.sha256(json.dumps([NUMERICS, recipe.document()]).encode()).hexdigest()[:16]
    for path in workspace.folder.iterdir():
        if path.is_dir() and path.name != name:
            shutil.rmtree(path)
    (workspace.folder / name).mkdir(exist_ok=True)
    return (workspace.folder / name).absolute()
