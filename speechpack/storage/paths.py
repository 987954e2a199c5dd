"""Paths as text, with slashes on every system, so that ids and stored names are the same everywhere."""

import os
from collections.abc import Collection
from pathlib import Path

from speechpack.storage import system
from speechpack.storage.system import with_slashes


def absolute(path: str | os.PathLike[str]) -> str:
    return with_slashes(os.path.abspath(path))


def real(path: str | os.PathLike[str]) -> str:
    """Absolute, and with links followed."""
    return with_slashes(os.path.realpath(path))


def normal(path: str | os.PathLike[str]) -> str:
    return with_slashes(os.path.normpath(path))


def joined(folder: str, name: str) -> str:
    return with_slashes(os.path.join(folder, name))


def parents(path: str) -> list[str]:
    """The nearest first."""
    return [with_slashes(str(parent)) for parent in Path(path).parents]


def seen_from(folder: str, path: str) -> str:
    """A relative path, or the absolute one if it is on another drive."""
    try:
        return with_slashes(os.path.relpath(path, folder))
    except ValueError:
        return absolute(path)


def common_folder(folders: Collection[str]) -> str:
    """With a slash at its end. It is empty for folders on different drives."""
    try:
        return with_slashes(os.path.commonpath(list(folders) or ["/"])).rstrip("/") + "/"
    except ValueError:
        return ""


def quoted(path: str) -> str:
    """A path as it would be typed in a command that we suggest."""
    return system.quote(f"./{path}" if path.startswith("-") else path)
