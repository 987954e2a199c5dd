"""The file that ``export`` writes in its folder, from which ``import`` and ``prepare`` restore what a format loses."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speechpack.storage.locations import DiskFile, Location

MANIFEST = "export.json"
MADE_BY = "speechpack export"


def read_manifest(folder: Path, locate: Callable[[str], Location] = DiskFile) -> dict[str, Any]:
    """The manifest of an exported folder, or nothing."""
    try:
        with locate(str(folder / MANIFEST)).open() as file:
            manifest = json.load(file)
        return dict(manifest) if manifest["made_by"] == MADE_BY else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return {}
