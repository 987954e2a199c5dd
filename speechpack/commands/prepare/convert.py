"""A bundle in other stores, made from its own rows alone. It is what `prepare` does when there is no corpus to read."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechpack import kernel
from speechpack.api.made_with import made_with
from speechpack.bundle import stores
from speechpack.bundle.checksums import added_objects
from speechpack.bundle.copy import Contents, Copy, Rows, finish
from speechpack.bundle.decisions import Decisions, decisions_in
from speechpack.bundle.differences import differences
from speechpack.bundle.outputs import check_output
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import BundleHeader, StreamInfo
from speechpack.bundle.shards import parse_shard_size
from speechpack.bundle.spool import Spool
from speechpack.commands.prepare.decisions import report_of
from speechpack.commands.prepare.previous import refuse_losing_decisions
from speechpack.commands.prepare.report import PrepareReport
from speechpack.commands.prepare.reuse import open_donor
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, SpeechpackError, option, some
from speechpack.core.terminal import Advance, show_progress
from speechpack.storage.hdf import OpenFiles, is_hdf
from speechpack.storage.workspace import Workspace
from speechpack.streams.extractor import Extractor
from speechpack.streams.fingerprints import with_defaults
from speechpack.streams.recipe import Recipe


def differs_only_in_stores(bundle: BundleReader, recipe: Recipe) -> bool:
    """From the recipe that the bundle has, or from the one that was asked for and then fitted to its corpus."""
    if not bundle.recipe:
        return False
    made = made_with(bundle.leading_files[0])
    known = [with_defaults(bundle.recipe), *([made.options["recipe"]] if made and "recipe" in made.options else [])]
    changes = ([own.key for own in differences(old, recipe.document())] for old in known)
    return any(keys and all(key.endswith(".store") for key in keys) for keys in changes)


def changed_stores(bundle: BundleReader, recipe: Recipe) -> dict[str, StreamInfo]:
    return {name: new for name, new in Extractor(recipe).streams.items() if new.store != bundle.stream(name).store}


def convert(
    bundle: BundleReader, recipe: Recipe, output: Path, shard_size: str | int | None, *, force: bool, progress: bool
) -> PrepareReport:
    """It keeps its utterances, its decisions and its record of how it was made."""
    changed, is_in_place = changed_stores(bundle, recipe), bundle.is_all_of(output)
    for name, new in changed.items():
        _refuse_loss(bundle, name, new)
        if is_in_place and new.store in stores.LOSSY and not force:
            raise SpeechpackError(
                f"{bundle.name} may have the only exact copy of stream {name!r}, and {new.store} would lose some of "
                f"it; write another bundle with `prepare`, or add {option('force', True)}"
            )
    if not is_in_place:
        bundle.refuse_as_output(output)
        _refuse_other_decisions(bundle, output)
    if added := [name for file in bundle.files for name in added_objects(file)]:
        raise SpeechpackError(f"{bundle.name} holds what another program added, and that would be lost ({some(added)})")
    contents, shard_bytes = Contents.of(bundle, replaced=[]), parse_shard_size(shard_size)
    contents.header, contents.train_moments = _header(contents.header, changed, shard_size), bundle.train_moments()
    with Workspace(output, is_folder=bool(shard_bytes)) as workspace:
        check_output(output, sharded=bool(shard_bytes), force=force or is_in_place)
        with Spool(workspace.folder, changed) as spool, show_progress("converting", None, shown=progress) as advance:
            contents.rows |= {name: _converted(name, contents.rows[name], spool, advance) for name in changed}
            copy = Copy(contents, np.arange(len(bundle)), workspace.folder / "new", shard_bytes)
        sealed, report = copy.seal(output, contents.header.made_by), _report(bundle, contents, output)
        bundle.close()
        finish(workspace, [sealed])
    report["bytes"] = sum(path.stat().st_size for path in sealed.paths)
    report["shards"] = len(sealed.paths) if shard_bytes else None
    return report


def _header(header: BundleHeader, changed: Mapping[str, StreamInfo], shard_size: str | int | None) -> BundleHeader:
    recipe, made = with_defaults(header.recipe or {}), header.made_with
    for name, stream in changed.items():
        recipe["streams"][name]["store"] = stream.store
    if made:
        options = {name: value for name, value in made["options"].items() if name not in ("shard_size", "no_copy")}
        made = made | {"options": options | ({"shard_size": shard_size} if shard_size else {})}
    return replace(header, recipe=recipe, made_with=made)


def needs_corpus(bundle: BundleReader, name: str, new: StreamInfo) -> bool:
    return bundle.streams[name].store not in stores.LOSSLESS or new.store == "source" or name in bundle.replaced


def _refuse_loss(bundle: BundleReader, name: str, new: StreamInfo) -> None:
    if needs_corpus(bundle, name, new):
        old = bundle.streams[name].store
        why = "it would then be kept nowhere" if new.store == "source" else f"{old} does not keep all of its values"
        raise SpeechpackError(
            f"stream {name!r} of {bundle.name} cannot become {new.store} without its corpus, since {why}; "
            "give `prepare` the corpus, or `update` its new place"
        )


def _refuse_other_decisions(bundle: BundleReader, output: Path) -> None:
    """They cannot be applied without a corpus."""
    try:
        with open_donor(output, OpenFiles()) as earlier:
            kept = decisions_in(earlier.leading_files[0])
    except BundleError:
        if is_hdf(output):
            refuse_losing_decisions(output)
        return
    if kept not in (Decisions(), decisions_in(bundle.leading_files[0])):
        raise SpeechpackError(
            f"{output} keeps other decisions than {bundle.name}, which would be lost; choose another output"
        )


def _converted(name: str, old: Rows, spool: Spool, advance: Advance) -> Rows:
    """Encoded rows wait in the spool, since a draft needs their sizes first."""
    new = replace(old.stream, store=spool.streams[name].store, step=spool.streams[name].step)

    def blocks(index: int) -> Iterator[Array]:
        advance(1)
        return stores.converted(old.blocks(index), old.stream, new)

    if not new.is_encoded:
        return Rows(new, old.lengths, blocks)
    places = [spool.add({name: next(blocks(index))})[name] for index in range(len(old.lengths))]
    sizes = np.array([place.length for place in places])
    return Rows(new, old.lengths, lambda index: spool.blocks(name, places[index]), sizes)


def _report(bundle: BundleReader, contents: Contents, output: Path) -> PrepareReport:
    count, durations, decided = len(bundle), bundle.durations, decisions_in(bundle.leading_files[0])
    return {
        "output": str(output),
        "dry_run": False,
        "layout": "bundle",
        "reading": {"text": None, "speakers": None, "splits": None, "times": None},
        "first": [],
        "notes": [f"no corpus was read: the rows of {bundle.name} were converted, and all else is as it was"],
        "listed": count + len(contents.ledger.skipped),
        "packed": count,
        "reused": count,
        "reused_streams": dict.fromkeys(bundle.streams, count),
        "unchanged": False,
        "hours": 0 if durations is None else float(durations.sum()) / 3600,
        "streams": list(bundle.streams),
        "splits": dict(sorted(Counter(filter(None, bundle.texts("split") or ())).items())),
        "decisions": report_of(decided, [own for own in decided.clips if not own.is_set_aside]),
        "bytes": 0,
        "shards": None,
        "kernel": kernel.chosen_name(),
        **contents.ledger.document(),
    }
