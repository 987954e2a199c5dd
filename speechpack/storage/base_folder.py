"""The one folder from which the relative names in a list lead to its files."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from speechpack.storage.files import PathLike
from speechpack.storage.members import is_file


def locate_listed(names: Iterable[str], folder: PathLike) -> dict[str, Path]:
    """Find the files that a list in ``folder`` names. Those that do not exist are left out.

    All relative names have one base: the first of the list's folder, its parents and the working folder that holds any
    of them. So a missing file is never replaced by a namesake from another of these. If no name leads to a file, the
    list was moved along with its files, and they are looked for beside it.
    """
    home = Path(os.path.abspath(folder))
    wanted = set(names)
    absolute = set(filter(os.path.isabs, wanted))
    found = _files_in(home, absolute)
    for base in (home, *home.parents, Path()):
        if relative := _files_in(base, wanted - absolute):
            return found | relative
    if found:
        return found
    users = Counter(map(os.path.basename, wanted))
    moved = {name: home / os.path.basename(name) for name in wanted}
    return {name: path for name, path in moved.items() if users[path.name] == 1 and is_file(path)}


def _files_in(base: Path, names: Iterable[str]) -> dict[str, Path]:
    return {name: base / name for name in names if is_file(os.path.join(base, name))}
