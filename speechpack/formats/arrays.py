"""What every reader of another tool's arrays gives: for each stream, arrays by id."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from speechpack.core.arrays import Array
from speechpack.core.errors import CorpusError, Fault
from speechpack.storage.paths import basename, walk

Entries: TypeAlias = Iterable[tuple[str, Array | Fault]]

FEATURES = "data"
LABELS = "labels"


@dataclass
class ImportSource:
    """The arrays and texts that an importer found."""

    streams: dict[str, Entries]
    """The entries of each stream. The first stream is the bundle's inputs."""
    known: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What is known of each stream beyond its arrays. An importer may add to it while it is read."""
    texts: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column (``transcript``, ``speaker``), then by id."""


def renamed(entries: Entries, rename: Callable[[str], str]) -> Entries:
    return ((rename(id), rows) for id, rows in entries)


def same_rate(ours: float, theirs: float) -> bool:
    """Whether two frame rates are equal but for rounding, as of HTK's frame period to 100 ns."""
    return math.isclose(ours, theirs, rel_tol=1e-4)


def files_under(path: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """A file, or a folder's files with these suffixes, each under its relative path without suffix."""
    if not path.is_dir():
        return {path.stem: path}
    visible = (name for name in walk(str(path), unreadable=[]) if not basename(name).startswith("."))
    names = sorted(name for name in visible if name.lower().endswith(suffixes))
    stems = [name.rpartition(".")[0] for name in names]
    return {id: path / name for id, name in zip(stems if len(set(stems)) == len(names) else names, names, strict=True)}


def read_each(
    files: Iterable[tuple[str, Path | Fault]], read: Callable[[Path], Array]
) -> Iterator[tuple[str, Array | Fault]]:
    for id, path in files:
        if isinstance(path, Fault):
            yield id, path
            continue
        try:
            yield id, read(path)
        except Fault as fault:
            yield id, Fault(fault.reason, f"{path.name}: {fault.detail}")
        except (OSError, CorpusError):
            yield id, Fault("unreadable", f"{path.name} is not a regular file, or cannot be read; check it")


def listed_file(name: str, files: Mapping[str, Path]) -> Path | Fault:
    """One of the files that ``locate_listed`` found for a list."""
    return files.get(name) or Fault("missing_file", f"{Path(name).name!r} was not found; correct its path")
