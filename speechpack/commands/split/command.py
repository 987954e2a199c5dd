"""``speechpack.split``."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.api.bundle import BundleLike, opened
from speechpack.bundle.copy import Contents, Copy, finish
from speechpack.bundle.corrections import read_exclusions
from speechpack.bundle.decisions import decisions_of
from speechpack.bundle.differences import renumbered
from speechpack.bundle.namesakes import refuse_namesakes
from speechpack.bundle.origins import Origin, as_origins, origins_of, refuse_stale_parts
from speechpack.bundle.places import AUDIO, POINTS_INTO, SPLIT_FROM, as_stored, united
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import PART_COLUMN, BundleHeader
from speechpack.bundle.shards import parse_shard_size
from speechpack.commands.split.assignment import Assignment
from speechpack.commands.split.earlier import EarlierParts, parts_in
from speechpack.commands.split.memory import ANY_FILE, Memory
from speechpack.commands.split.options import SplitOptions
from speechpack.commands.split.report import SplitReport, describe_parts, unseen_symbols
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, option, several, some
from speechpack.core.ledger import CORRECTED, WHOLE_CORPUS, Entry, Ledger, documents
from speechpack.core.terminal import show_progress
from speechpack.core.version import __version__
from speechpack.features.moments import Moments
from speechpack.storage.files import PathLike
from speechpack.storage.ownership import refuse_inputs
from speechpack.storage.paths import shown
from speechpack.storage.textfiles import Ids, files_among
from speechpack.storage.workspace import Workspace, real_output


def split(
    bundle: BundleLike,
    output: PathLike,
    *,
    test: str | float | None = None,
    dev: str | float | None = None,
    by: str | Iterable[str] = (),
    stratify: bool = False,
    seed: int = 0,
    multiple_of: int = 1,
    official: bool = False,
    ignore_official: bool = False,
    parts: Mapping[str, Ids] | None = None,
    exclude: Ids = (),
    where: str | None = None,
    shard_size: str | int | None = None,
    no_copy: bool = False,
    forget: bool = False,
    force: bool = False,
    progress: bool = False,
) -> SplitReport:
    """Split a bundle into parts, such as train and test. Give sizes, `official` or `parts`.

    Utterances that share sound stay together. Run again to the same folder, no utterance changes its part, new ones
    fill the sizes, and the exclusions and the options that are not given stay as they were.

    Args:
        bundle: An open bundle, its path, or a list of these.
        output: The folder for the parts.
        test: The size of the test part: a count, a share such as `"5%"`, or a duration such as `"30min"`.
        dev: The size of a dev part. It needs no `test`.
        by: `"speaker"`, `"text"`, `"recording"` or a column, or several: keep each such group within one part.
        stratify: Hold out some utterances of every speaker.
        seed: Another seed gives another split.
        multiple_of: Round the held-out parts down to a multiple of this.
        official: Use the corpus's own splits. A part with a size is then taken out of its train.
        ignore_official: Pool the corpus's own splits. Without this, sizes or lists that could put its dev or test set
            into train are refused.
        parts: For each part's name, its ids, or a file with one on each line.
        exclude: Ids to leave out, or a file with one on each line. A list may hold such files too, as path objects.
        where: Use only the utterances that meet this condition, such as `"duration < 15"`.
        shard_size: Write each part as a folder of shards of about this size, such as `"2GB"`.
        no_copy: Write [parts that only point into the bundle](storing.md#parts-without-rows), and refuse to open once
            that has changed.
        forget: Split afresh, without the parts, exclusions and options of the folder's earlier split.
        force: Also replace other HDF5 files that have a part's name, such as a part that was changed.
        progress: Show progress on stderr.
    """
    shard_bytes, folder, lists = parse_shard_size(shard_size), real_output(output), parts or {}
    sizes = (size.item() if isinstance(size, np.generic) else size for size in (test, dev))
    drawing = sorted(set(several(by))), stratify, int(seed), multiple_of
    given = SplitOptions(next(sizes), next(sizes), *drawing, official, ignore_official, where, bool(lists))
    if no_copy and shard_bytes:
        raise UsageError(f"parts with {option('no_copy', True)} have no rows; leave {option('shard_size')} out")
    with opened(bundle) as source, Workspace(folder, is_folder=True) as workspace:
        positions = _positions_to_point_at(source) if no_copy else None
        refuse_stale_parts(source)
        refuse_namesakes(source)
        earlier = EarlierParts(folder, source, forget=forget)
        before = SplitOptions.of(earlier.options, has_lists=bool(earlier.record.lists))
        options = given.after(before)
        options.check()
        contents = Contents.of(source, replaced=[] if forget else [*earlier.unmodified, *earlier.modified])
        memory = Memory(earlier.record, source, (part for _, part in parts_in(folder)))
        assignment = Assignment(source, options, before, memory)
        tables = ((own.path.name if own.path else "", [row.id for row in own.rows]) for own in read_exclusions(exclude))
        assignment.exclude([(ANY_FILE, earlier.excluded), *tables])
        if options.ignore_official and not given.ignore_official:
            assignment.refuse_new_official_splits()
        members = assignment.assign(lists, knows_train=not earlier.lost)
        paths = {name: folder / (name if shard_bytes else f"{name}.h5") for name in members}
        refuse_inputs(paths.values(), (path for ids in (exclude, *lists.values()) for path in files_among(ids)))
        earlier.check_outputs(paths.values(), sharded=bool(shard_bytes), force=force)

        stored = options.stored() | ({"shard_size": shard_size} if shard_bytes else {})
        stored |= {"no_copy": True} if no_copy else {}
        copied = [origin for origin in origins_of(source) if origin.is_copied]
        contents.header, training = _header(contents.header, source, copied, stored), assignment.training
        if no_copy:
            contents.header = _pointing(contents.header, source, folder)
        placed = {name: own.tolist() for name, own in (members | assignment.kept_out).items()}
        contents.record = memory.record(placed, training, assignment.lists)
        contents.table.pop(PART_COLUMN, None)
        with show_progress("splitting", sum(map(len, members.values())), shown=progress) as advance:
            copies = {
                name: Copy(contents, indices, workspace.folder / str(number), shard_bytes, advance, positions)
                for number, (name, indices) in enumerate(members.items())
            }
        contents.train_moments = _moments_of([copies[name] for name in training])
        if not training:
            detail = "no part's name begins with `train`, so none has the mean and std that normalize=True needs"
            assignment.ledger.warn(WHOLE_CORPUS, "no_training_part", detail)
        unseen, ledger = unseen_symbols(copies, training), Ledger.merged([contents.ledger, assignment.ledger])
        bundles = [
            copy.seal(paths[name], "split", _own_ledger(ledger, contents.tags[copy.indices]), part=name)
            for name, copy in copies.items()
        ]
        warnings = finish(workspace, bundles, earlier.files)
        warnings += [entry for entry in contents.ledger.warnings if entry.reason == "not_carried_over"]
        warnings += assignment.ledger.warnings + earlier.warnings(paths.values())
        if changed := [shown(origin.path) for origin in copied if origin.has_changed]:
            detail = f"{source.name} is split as it is, though {some(changed)} has changed since it was copied"
            warnings.append(Entry(WHOLE_CORPUS, "not_updated", detail))
        warnings += renumbered(earlier.streams, contents.streams)
        if earlier.record.counts and not decisions_of(source):
            detail = f"the parts had decisions on {len(earlier.record.counts)} clips, and {source.name} has none now"
            warnings.append(Entry(WHOLE_CORPUS, "decisions_gone", f"{detail}; if they still hold, give them again"))
        if memory.unheard:
            detail = f"the parts had no rows of {some(memory.unheard)}, which are gone, so new clips were compared"
            warnings.append(Entry(WHOLE_CORPUS, "earlier_part", f"{detail} with them by length and words alone"))
        if before.where and options.where != before.where:
            detail = f"--where {options.where or ''!r} replaces the split's condition, which was {before.where!r}"
            warnings.append(Entry(WHOLE_CORPUS, "replaced_condition", detail))
        remembered = sum(memory.parts.get(index) == name for name in members for index in placed[name])
        if remembered and before.method and replace(options, where=None) != replace(before, where=None):
            detail = "the options have changed, and apply only to new utterances; --forget splits all afresh"
            warnings.append(Entry(WHOLE_CORPUS, "parts_kept", detail))
        part_reports, shared = describe_parts(assignment, members, paths)
        return {
            "parts": part_reports,
            "shared": shared,
            "unseen_symbols": unseen,
            "remembered": remembered,
            "left_out": documents(assignment.ledger.skipped),
            "warnings": documents(warnings),
            "removed": [str(path) for path in earlier.removed(paths.values())],
        }


def _header(
    header: BundleHeader, source: BundleReader, copied: Iterable[Origin], options: dict[str, Any]
) -> BundleHeader:
    """A selection or a mix cannot be made again from its files alone."""
    sources = as_origins(source, SPLIT_FROM)
    behind = united({origin.name: [origin.path]} for origin in copied if not origin.has_changed)
    is_plain = source.is_whole and not any(part.prefix for part in source.parts)
    can_repeat = is_plain and sum(map(len, sources.values())) == len(source.paths)
    made_with = {"command": "split", "version": __version__, "options": options, "can_repeat": can_repeat}
    return replace(header, made_with=made_with, places={AUDIO: (header.places or {}).get(AUDIO, [])} | sources | behind)


def _positions_to_point_at(source: BundleReader) -> Array:
    part, *others = source.parts
    if others or part.prefix or part.label_tables or not source.has_checksums or part.files.places != source.paths:
        what = f"{option('no_copy', True)} needs the paths of speechpack's own bundles on this machine, or a selection"
        raise UsageError(f"{what}; store {source.name} with `import` first, or split it with copies")
    return part.positions_of(np.arange(len(source)))


def _pointing(header: BundleHeader, source: BundleReader, folder: Path) -> BundleHeader:
    places = {f"{POINTS_INTO}{number}": [str(path)] for number, path in enumerate(source.paths)}
    if len(as_stored(places, folder)) < len(places):
        raise UsageError(f"parts with {option('no_copy', True)} must be on the drive of their bundle; move the output")
    fingerprint = source.parts[0].files.fingerprint()
    return replace(header, places=(header.places or {}) | places, points_into=list(places), points_at=fingerprint)


def _moments_of(copies: Iterable[Copy]) -> dict[str, Moments]:
    found: dict[str, Moments] = {}
    for filled in (filled for copy in copies for filled in copy.drafts):
        for name, moments in filled.draft.moments().items():
            found[name] = found[name].merge(moments) if name in found else moments
    return found


def _own_ledger(ledger: Ledger, tags: Array) -> Ledger:
    """The ledger without the warnings about other parts' utterances, and without the texts that were replaced."""
    are_own = np.isin([entry.id.encode() for entry in ledger.warnings], tags)
    warnings = [entry for entry, is_own in zip(ledger.warnings, are_own, strict=True) if is_own or not entry.id]
    return Ledger(ledger.skipped, list(map(_without_old_text, warnings)), ledger.unlisted)


def _without_old_text(entry: Entry) -> Entry:
    origin, has_texts, _ = entry.detail.partition(" replaces ")
    return entry._replace(detail=f"{origin} corrects its text") if entry.reason == CORRECTED and has_texts else entry
