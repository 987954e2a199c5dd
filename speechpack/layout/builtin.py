"""The layout files that come with speechpack, and the reading of a user's own."""

from pathlib import Path

from speechpack.core.errors import UsageError
from speechpack.layout.language import MOST_CHARACTERS, LayoutFile, parse_layout
from speechpack.storage.paths import shipped_files
from speechpack.storage.textfiles import File, numbered_lines


def builtin_paths() -> dict[str, Path]:
    return shipped_files("layouts")


def load_layout(file: File, name: str, *, is_builtin: bool = False) -> LayoutFile:
    text = ""
    for _, line in numbered_lines(file):
        if len(text := f"{text}{line}\n") > MOST_CHARACTERS:
            raise UsageError(f"{name} has over {MOST_CHARACTERS:,} characters, so it is no layout file; see --prompts")
    return parse_layout(text, name, is_builtin=is_builtin)
