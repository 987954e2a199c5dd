"""The recipes that come with speechpack."""

from itertools import takewhile
from pathlib import Path


def builtin_paths() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel holds a copy inside the package; a checkout keeps them at its top.
    folder = package / "_recipes" if (package / "_recipes").is_dir() else package.parent / "recipes"
    return dict(sorted((path.stem, path) for path in folder.glob("*.yaml")))


def heading(path: Path) -> list[str]:
    """The comment that opens a recipe's file. Its first line is the summary."""
    lines = takewhile(lambda line: line.startswith("#"), path.read_text(encoding="utf-8").splitlines())
    return [line.removeprefix("#").strip() for line in lines]
