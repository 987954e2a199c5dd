"""Renames that happen all together or not at all. A log lets the next run undo those that a crash left half done."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speechpack.storage.files import sync

LOG = "renames.json"


class Rename(NamedTuple):
    """Paths are relative to the log's folder."""

    source: str
    target: str
    size: int
    modified_ns: int


def _is_at(rename: Rename, path: Path) -> bool:
    """Whether the file at a path is the one that was to be renamed."""
    if not os.path.lexists(path):
        return False
    status = path.lstat()
    return (status.st_size, status.st_mtime_ns) == (rename.size, rename.modified_ns)


def rename_all(pairs: Sequence[tuple[Path, Path]], folder: Path) -> None:
    """Rename each source to its target, in order. No target may exist by then. The log is kept in ``folder``."""
    folder = folder.resolve()

    def relative(path: Path) -> str:
        return os.path.relpath(path.parent.resolve() / path.name, folder)

    statuses = (source.lstat() for source, _ in pairs)
    renames = [
        Rename(relative(source), relative(target), status.st_size, status.st_mtime_ns)
        for (source, target), status in zip(pairs, statuses, strict=True)
    ]
    draft = folder / f"{LOG}.new"
    draft.write_text(json.dumps(renames))
    sync(draft)
    os.replace(draft, folder / LOG)
    try:
        sync(folder)
        for source, target in pairs:
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(source, target)
        for parent in {path.parent for pair in pairs for path in pair}:
            sync(parent)
    finally:
        undo_unfinished(folder)


def undo_unfinished(folder: Path) -> None:
    """Undo the renames in this folder's log, unless all were done, and remove the log."""
    log = folder / LOG
    if not log.exists():
        return
    renames = [Rename(*entry) for entry in json.loads(log.read_bytes())]
    if os.path.lexists(folder / renames[-1].source):
        for rename in reversed(renames):
            source, target = folder / rename.source, folder / rename.target
            if _is_at(rename, target) and not os.path.lexists(source):
                os.replace(target, source)
    log.unlink()
