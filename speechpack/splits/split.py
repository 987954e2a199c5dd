"""``speechpack.split``."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.bundle import grouping
from speechpack.bundle.copying import Contents, Copy
from speechpack.bundle.measuring import symbol_counts
from speechpack.bundle.reader import BundleLike, BundleReader, opened
from speechpack.core.errors import SpeechpackError, UsageError, at_least, several
from speechpack.core.ledger import WHOLE_CORPUS, Ledger, documents
from speechpack.core.progress import show_progress
from speechpack.core.sizes import parse_size
from speechpack.features.moments import merged
from speechpack.splits import drawing
from speechpack.splits.assigning import Assignment
from speechpack.storage.files import PathLike
from speechpack.storage.publishing import Workspace, check_free, publish, real_output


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
    parts: Mapping[str, PathLike | Iterable[str]] | None = None,
    exclude: PathLike | Iterable[str] = (),
    force: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Write a bundle's parts into a folder, and return the report that ``speechpack split --json`` prints."""
    by = set(several(by))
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
        if parts:
            assignment.by_lists(parts)
        elif official:
            assignment.by_official()
        else:
            assignment.by_draw(sizes, by, stratify, seed, multiple_of)
        paths = {name: real_output(output) / f"{name}.h5" for name in assignment.parts}
        training = [name for name in paths if name.lower().startswith("train")]
        if not training:
            detail = "no part's name begins with `train`, so normalize=True will use each part's own mean and std"
            assignment.ledger.warn(WHOLE_CORPUS, "no_training_part", detail)
        with Workspace(real_output(output), is_folder=True) as workspace:
            stale = _earlier_parts(workspace.output, list(paths.values()), source, force)
            sealed = _write(contents, assignment, training, workspace.folder, progress)
            unseen = _unseen_symbols(sealed, training)
            publish({paths[name]: path for name, path in sealed.items()}, stale)
        dropped = [entry for entry in contents.ledger.warnings if entry.reason == "not_carried_over"]
        return {
            **_describe(assignment, paths),
            "unseen_symbols": unseen,
            "left_out": documents(assignment.ledger.skipped),
            "warnings": documents(assignment.ledger.warnings + dropped),
            "removed": [str(path) for path in stale if path not in paths.values()],
        }


def _earlier_parts(folder: Path, targets: list[Path], source: BundleReader, force: bool) -> list[Path]:
    """What an earlier split left in the folder. Any other file in the way needs ``force``."""
    stale = []
    for path in sorted(folder.glob("*.h5")):
        with suppress(SpeechpackError), BundleReader([path]) as found:
            stale += [path] * (found.parts[0].header.get("part") == path.stem)  # a renamed one is the user's
    for path in {*stale, *targets}:
        source.refuse_as_output(path)
        check_free(path, force or path in stale)
    return stale


def _write(
    contents: Contents, assignment: Assignment, training: list[str], folder: Path, progress: bool
) -> dict[str, Path]:
    with show_progress("splitting", sum(map(len, assignment.parts.values())), shown=progress) as advance:
        copies = {
            name: Copy(contents, indices, folder / f"{number}.rows", advance)
            for number, (name, indices) in enumerate(assignment.parts.items())
        }
    contents.train_moments = {
        name: merged((copies[part].draft.moments[name] for part in training), rows.stream.width)
        for name, rows in contents.rows.items()
        if training and rows.stream.dense
    }
    ledger, sealed = Ledger.merged([contents.ledger, assignment.ledger]), {}
    for name, copy in copies.items():
        own = np.isin([entry.id.encode() for entry in ledger.warnings], contents.tags[copy.indices])
        warnings = [e for e, is_own in zip(ledger.warnings, own, strict=True) if is_own or e.id == WHOLE_CORPUS]
        contents.header["part"] = name
        sealed[name] = copy.seal("split", Ledger(ledger.skipped, warnings, ledger.unlisted))
    return sealed


def _unseen_symbols(sealed: Mapping[str, Path], training: list[str]) -> dict[str, dict[str, list[str]]]:
    """For each held-out part and stream, the symbols that training never sees."""
    found = {}
    for part, path in sealed.items():
        with BundleReader([path]) as bundle:
            names = [name for name, stream in bundle.streams.items() if stream.sparse and not stream.sound]
            found[part] = {name: set(symbol_counts(bundle, name)) for name in names}
    return {
        part: {name: sorted(own.difference(*(found[t][name] for t in training))) for name, own in streams.items()}
        for part, streams in found.items()
        if training and part not in training
    }


def _describe(assignment: Assignment, paths: Mapping[str, Path]) -> dict[str, Any]:
    durations, parts = assignment.bundle.durations, assignment.parts
    members = {"audio": {name: np.unique(assignment.audio[indices]) for name, indices in parts.items()}}
    for what, by in (("speakers", "speaker"), ("sentences", "text")):
        if (keys := assignment.keys(by)) is not None:
            numbers = grouping.numbered(key and hash(key) for key in keys)  # only compared within this process
            members[what] = {name: np.unique(numbers[indices]) for name, indices in parts.items()}
    speakers = assignment.bundle.texts("speaker")

    def count(what: str, one: str, other: str) -> int | None:
        return len(np.intersect1d(members[what][one], members[what][other])) if what in members else None

    return {
        "parts": {
            name: {
                "path": str(paths[name]),
                "utterances": len(indices),
                "hours": None if durations is None else float(durations[indices].sum()) / 3600,
                "speakers": speakers and sum(bool(speakers[n]) for n in members["speakers"][name]),
            }
            for name, indices in parts.items()
        },
        "shared": [
            {
                "parts": [one, other],
                **{what: count(what, one, other) for what in ("speakers", "sentences", "audio")},
            }
            for one, other in combinations(parts, 2)
        ],
    }
