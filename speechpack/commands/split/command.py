"""``speechpack.split``."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechpack.api.bundle import BundleLike, opened
from speechpack.bundle.copy import Contents, Copy, finish
from speechpack.bundle.outputs import check_output, doubt_about
from speechpack.bundle.places import AUDIO
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import PART_COLUMN
from speechpack.bundle.shards import INDEX, indexed_files, parse_shard_size
from speechpack.bundle.splits import split_sources
from speechpack.commands.split import draw
from speechpack.commands.split.assignment import Assignment
from speechpack.commands.split.report import SplitReport, describe_parts, unseen_symbols
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, UsageError, at_least, several
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger, documents
from speechpack.core.sizes import parse_size
from speechpack.core.terminal import show_progress
from speechpack.core.where import parse_where
from speechpack.features.moments import Moments
from speechpack.storage.files import PathLike
from speechpack.storage.ownership import refuse_inputs
from speechpack.storage.textfiles import Ids, files_among
from speechpack.storage.workspace import Workspace, real_output


class EarlierParts:
    """A part is one whose header has its name. One that the user renamed or changed belongs to the user."""

    def __init__(self, folder: Path, source: BundleReader) -> None:
        self._source = source
        self.unmodified: list[Path] = []
        self.modified: dict[Path, str] = {}
        """With the reason why each is not ours."""
        self.files: list[Path] = []
        """The files of the unmodified parts, which the new split removes."""
        for path in sorted(folder.iterdir()):
            name = path.name if path.is_dir() else path.name.removesuffix(".h5")
            if path.is_symlink() or not (path.is_dir() or path.suffix == ".h5"):
                continue
            with suppress(BundleError), BundleReader.open([path]) as found:
                if found.header and found.header.part == name:
                    self._add(path, found)
        for path in self.files:
            source.refuse_as_output(path)

    def _add(self, path: Path, part: BundleReader) -> None:
        if doubt := doubt_about(part, "split"):
            self.modified[path] = doubt
        else:
            self.unmodified.append(path)
            self.files += indexed_files(path) if path.is_dir() else [path]

    def check_outputs(self, paths: Iterable[Path], *, sharded: bool, force: bool) -> None:
        for path in paths:
            self._source.refuse_as_output(path)
            doubt = None if path in self.unmodified else self.modified.get(path, "already exists")
            check_output(path, sharded=sharded, force=force, doubt=doubt)

    def removed(self, replaced: Collection[Path]) -> list[Path]:
        """The parts that are gone. A folder that stays because it holds other files is named by its index."""
        return [path / INDEX if path.is_dir() else path for path in self.unmodified if path not in replaced]

    def warnings(self, replaced: Collection[Path]) -> list[Entry]:
        detail = "is a changed part of an earlier split, so it was kept; it may share utterances with the new parts"
        return [
            Entry(WHOLE_CORPUS, "earlier_part", f"{path} {detail}") for path in self.modified if path not in replaced
        ]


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
    asked = {draw.TEST: test, draw.DEV: dev}
    sizes = {part: parse_size(size, f"--{draw.NAMES[part]}") for part, size in asked.items() if size is not None}
    if any(not size.amount for size in sizes.values()):
        raise UsageError("a part cannot be empty; give --test and --dev a size above 0")

    with opened(bundle) as source:
        contents, assignment = Contents.of(source), Assignment(source)
        contents.table.pop(PART_COLUMN, None)
        places = {AUDIO: (contents.header.places or {}).get(AUDIO, [])} | split_sources(source)
        contents.header, contents.record = replace(contents.header, places=places, made_with=None), None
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
