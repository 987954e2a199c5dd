"""Where the things lie that a bundle was made from.

A file stores each place as seen from its own folder, so that a project can be moved as a whole. In memory, and in the
header of a bundle that is yet to be written, places are absolute.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from speechpack.bundle.files import BundleFile
from speechpack.storage.paths import absolute, joined, normal, real, seen_from

Places: TypeAlias = dict[str, list[str]]

AUDIO = "audio"
"""What ``prepare`` was given as the place of the audio. A copy of several corpora has several."""
CORPUS, PROMPTS, AUDIO_ROOT, RECIPE, LAYOUT = "corpus", "prompts", "audio_root", "recipe", "layout"
"""These arguments of ``prepare``."""
FOLDER = "folder/"
"""With a name after it: the folder of a stream."""
SPLIT_FROM = "split_from/"
"""With a digest of its contents after it: a bundle that a part was taken from."""
COPIED_FROM = "copied_from/"
"""The same for a bundle that ``import`` or a ``Writer`` copied, or that ``prepare`` read."""
POINTS_INTO = "points_into/"
"""With a number after it: a bundle that has the rows of a part."""
ORIGINS = (SPLIT_FROM, COPIED_FROM)


def places_of(file: BundleFile) -> Places:
    """A file behind a URL has none on this machine."""
    stored = (file.header.places or {}) if file.header and not file.hdf.is_remote else {}
    folder = os.path.dirname(real(file.hdf.absolute_path)) if stored else ""
    return {name: [normal(joined(folder, path)) for path in paths] for name, paths in stored.items()}


def united(all_places: Iterable[Places]) -> Places:
    found: Places = {}
    for places in all_places:
        for name, paths in places.items():
            found[name] = list(dict.fromkeys([*found.get(name, ()), *paths]))
    return found


def as_stored(places: Mapping[str, list[str]], folder: Path) -> Places:
    """A place on another drive has no relative path, and is left out."""
    found = {name: [relative_place(path, folder) for path in paths] for name, paths in sorted(places.items())}
    found = {name: [path for path in paths if not os.path.isabs(path)] for name, paths in found.items()}
    return {name: paths for name, paths in found.items() if paths}


def relative_place(path: str | Path, folder: Path) -> str:
    """The path as it was given, with its links, unless that would not lead to it from where the folder really is."""
    as_given = seen_from(absolute(folder), absolute(path))
    return as_given if real(joined(real(folder), as_given)) == real(path) else seen_from(real(folder), real(path))


def exists(place: str | Path) -> bool:
    """It may lead into an archive."""
    return os.path.exists(place) or any(parent.is_file() for parent in Path(place).parents)
