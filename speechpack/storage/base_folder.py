"""The one folder from which the names in a list lead to its files.

All names have the same base, so a missing file is never replaced by a namesake from another folder.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from speechpack.storage.files import PathLike
from speechpack.storage.paths import Folder, absolute, parents
from speechpack.storage.system import with_slashes

WORKING_FOLDER = "."
_MAX_PARENTS = 4
_MAX_LOST_FOLDERS = 32
_SAMPLE_NAMES = 200

_IsFile: TypeAlias = Callable[[str], bool]


def possible_bases(folder: str, corpus: Folder | None = None) -> list[str]:
    """Where the names of a list in ``folder`` may start, nearest first: there, above it, or in the working folder.

    The list of a corpus may also start at the corpus's top, and reaches only a few folders out of the corpus.
    """
    above = parents(folder)
    if corpus:
        above = [path for n, path in enumerate(above) if n < _MAX_PARENTS or corpus.relative(path) is not None]
        above = [corpus.root, *above] if corpus.relative(folder) is None else above
    return [folder, *above, WORKING_FOLDER]


def locate_listed(
    names: Iterable[str], folder: PathLike, corpus: Folder | None = None, is_file: _IsFile = os.path.isfile
) -> dict[str, Path]:
    """Find the files that a list in ``folder`` names, from the first base that has any. Missing ones are left out."""
    home, wanted = absolute(folder), set(names)
    rooted = set(filter(os.path.isabs, wanted))
    found, relative = _files_in(home, rooted, is_file), wanted - rooted
    for base in possible_bases(home, corpus):
        if files := _files_in(base, relative, is_file):
            return found | files
    return found or _moved_files(sorted(wanted), [home, corpus.root] if corpus else [home], is_file)


def _files_in(base: str, names: Iterable[str], is_file: _IsFile) -> dict[str, Path]:
    return {name: Path(base, name) for name in names if is_file(os.path.join(base, name))}


def _moved_files(names: list[str], bases: list[str], is_file: _IsFile) -> dict[str, Path]:
    """Those of a list that was moved with its files. All names lose the same, least number of their first folders."""
    sample = names[:: 1 + len(names) // _SAMPLE_NAMES]
    for lost in range(1, _MAX_LOST_FOLDERS):
        with_folders = [ending for name in sample if "/" in (ending := _ending(name, lost))]
        if base := next((base for base in bases if _files_in(base, with_folders, is_file)), None):
            return _files_by_ending(base, names, lost, is_file)
    return next(filter(None, (_files_by_ending(base, names, None, is_file) for base in bases)), {})


def _ending(name: str, lost: int | None) -> str:
    """A name without its first folders. With None, without any."""
    *folders, file = with_slashes(name).split("/")
    return "/".join([*filter(None, folders[lost:] if lost else ()), file])


def _files_by_ending(base: str, names: list[str], lost: int | None, is_file: _IsFile) -> dict[str, Path]:
    """An ending that two names share identifies the file of neither."""
    endings = {name: _ending(name, lost) for name in names}
    users, files = Counter(endings.values()), _files_in(base, endings.values(), is_file)
    return {name: files[ending] for name, ending in endings.items() if users[ending] == 1 and ending in files}
