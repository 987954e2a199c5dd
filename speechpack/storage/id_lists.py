"""Lists of ids, as ``--exclude`` and ``--part`` take them."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeAlias

from speechpack.storage.files import PathLike, local_path
from speechpack.storage.textfiles import filled_lines

Ids: TypeAlias = PathLike | Iterable[PathLike]
"""A file with one id on each line. Or a list, in which a string is an id and a path object is such a file."""


def read_ids(ids: Ids) -> list[str]:
    if isinstance(ids, str | os.PathLike):
        return [line for _, line in filled_lines(local_path(ids))]
    return [id for item in ids for id in (read_ids(item) if isinstance(item, os.PathLike) else [str(item)])]


def files_among(ids: Ids) -> list[Path]:
    """The files that ``read_ids`` reads. An iterator is not looked into, since that would use it up."""
    if isinstance(ids, str | os.PathLike):
        return [Path(ids)]
    return [Path(item) for item in ids if isinstance(item, os.PathLike)] if isinstance(ids, Collection) else []
