"""``speechpack.split``."""

from collections.abc import Iterable, Mapping

import numpy as np

from speechpack.api.reader import BundleLike, opened
from speechpack.bundle.copying import Contents, Copy
from speechpack.bundle.finishing import finish
from speechpack.bundle.guarding import refuse_inputs
from speechpack.bundle.shards import parse_shard_size
from speechpack.commands.split import drawing
from speechpack.commands.split.assigning import Assignment
from speechpack.commands.split.earlier import EarlierParts
from speechpack.commands.split.report import SplitReport, describe_parts, unseen_symbols
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, at_least, several
from speechpack.core.ledger import WHOLE_CORPUS, Ledger, documents
from speechpack.core.progress import show_progress
from speechpack.core.sizes import parse_size
from speechpack.core.where import parse_where
from speechpack.features.moments import Moments
from speechpack.storage.files import PathLike
from speechpack.storage.id_lists import Ids, files_among
from speechpack.storage.publishing import Workspace, real_output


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
    parts: Mapping[str, Ids] | None = None,
    exclude: Ids = (),
    where: str | None = None,
    shard_size: str | int | None = None,
    force: bool = False,
    progress: bool = False,
) -> SplitReport:
    """Split a bundle into parts, such as train and test. Give one of `test`, `official` and `parts`.

    Args:
        bundle: An open bundle, its path, or a list of these.
        output: The folder for the parts.
        test: The size of the test part: a count, a share such as `"5%"`, or a duration such as `"30min"`.
        dev: The size of a dev part, if one is wanted.
        by: `"speaker"`, `"text"` or both: keep each such group within one part.
        stratify: Hold out some utterances of every speaker.
        seed: Another seed gives another split.
        multiple_of: Round the held-out parts down to a multiple of this.
        official: Use the corpus's own splits.
        parts: For each part's name, its ids, or a file with one on each line.
        exclude: Ids to leave out, or a file with one on each line. A list may hold such files too, as path objects.
        where: Use only the utterances that meet this condition, such as `"duration < 15"`.
        shard_size: Write each part as a folder of shards of about this size, such as `"2GB"`.
        force: Also replace other HDF5 files that have a part's name, such as a part that was changed.
        progress: Show progress on stderr.
    """
    shard_bytes = parse_shard_size(shard_size)
    by, condition = set(several(by)), parse_where(where)
    if (test is not None) + official + bool(parts) != 1:
        raise UsageError("say how to split with one of --test SIZE, --official or --part NAME=IDS_FILE")
    if test is None and (dev is not None or by or stratify or multiple_of != 1):
        raise UsageError("--dev, --by, --stratify and --multiple-of go with --test")
    if by - {"speaker", "text"} or (stratify and "speaker" in by):
        raise UsageError("--by takes speaker and text; --stratify, which shares every speaker, excludes --by speaker")
    at_least(1, multiple_of=multiple_of)
    asked = {drawing.TEST: test, drawing.DEV: dev}
    sizes = {part: parse_size(size, f"--{drawing.NAMES[part]}") for part, size in asked.items() if size is not None}
    if any(not size.amount for size in sizes.values()):
        raise UsageError("a part cannot be empty; give --test and --dev a size above 0")

    with opened(bundle) as source:
        contents, assignment = Contents.of(source), Assignment(source)
        assignment.exclude(exclude)
        if condition:
            assignment.keep_where(condition)
        if parts:
            assignment.by_lists(parts)
        elif official:
            assignment.by_official()
        else:
            assignment.by_draw(sizes, by, stratify, seed, multiple_of)
        folder = real_output(output)
        paths = {name: folder / (name if shard_bytes else f"{name}.h5") for name in assignment.parts}
        training = [name for name in paths if name.lower().startswith("train")]
        if not training:
            detail = "no part's name begins with `train`, so normalize=True will use each part's own mean and std"
            assignment.ledger.warn(WHOLE_CORPUS, "no_training_part", detail)
        with Workspace(folder, is_folder=True) as workspace:
            earlier = EarlierParts(folder, source)
            id_files = (path for ids in (exclude, *(parts or {}).values()) for path in files_among(ids))
            refuse_inputs(paths.values(), id_files)
            earlier.check_outputs(paths.values(), sharded=bool(shard_bytes), force=force)
            with show_progress("splitting", sum(map(len, assignment.parts.values())), shown=progress) as advance:
                copies = {
                    name: Copy(contents, indices, workspace.folder / str(number), shard_bytes, advance)
                    for number, (name, indices) in enumerate(assignment.parts.items())
                }
            contents.train_moments = _moments_of([copies[name] for name in training])
            unseen = unseen_symbols(copies, training)
            ledger = Ledger.merged([contents.ledger, assignment.ledger])
            bundles = [
                copy.as_bundle(paths[name], "split", _own_ledger(ledger, contents.tags[copy.indices]), part=name)
                for name, copy in copies.items()
            ]
            warnings = finish(workspace, bundles, earlier.files)
        warnings += [entry for entry in contents.ledger.warnings if entry.reason == "not_carried_over"]
        warnings += assignment.ledger.warnings + earlier.warnings(paths.values())
        part_reports, shared = describe_parts(assignment, paths)
        return {
            "parts": part_reports,
            "shared": shared,
            "unseen_symbols": unseen,
            "left_out": documents(assignment.ledger.skipped),
            "warnings": documents(warnings),
            "removed": [str(path) for path in earlier.removed(paths.values())],
        }


def _moments_of(copies: Iterable[Copy]) -> dict[str, Moments]:
    found: dict[str, Moments] = {}
    for filled in (filled for copy in copies for filled in copy.drafts):
        for name, moments in filled.draft.moments().items():
            found[name] = found[name].merge(moments) if name in found else moments
    return found


def _own_ledger(ledger: Ledger, tags: Array) -> Ledger:
    """The ledger without the warnings about other parts' utterances."""
    are_own = np.isin([entry.id.encode() for entry in ledger.warnings], tags)
    warnings = [entry for entry, is_own in zip(ledger.warnings, are_own, strict=True) if is_own or not entry.id]
    return Ledger(ledger.skipped, warnings, ledger.unlisted)
