"""The user's cache, whose files each end with their digest."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import xxhash

from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError

CACHE_VARIABLE = "SPEECHPACK_CACHE"
_DIGEST_BYTES = 16


def write_cached(path: Path, blocks: Iterable[Array]) -> None:
    """The file appears only when it is whole."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        write_with_digest(partial, blocks)
        with suppress(PermissionError):  # on Windows, if another run has just written the same and is reading it
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_with_digest(path: Path, blocks: Iterable[Array]) -> None:
    """For a file that only one process writes. A reader that has mapped the old one keeps that."""
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        digest = xxhash.xxh3_128()
        for block in blocks:
            data = block.tobytes()
            file.write(data)
            digest.update(data)
        file.write(digest.digest())


def read_cached(path: Path, kind: np.dtype[Any]) -> Array | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError):
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        if xxhash.xxh3_128_digest(data[:-_DIGEST_BYTES].data) == data[-_DIGEST_BYTES:].tobytes():
            return data[:-_DIGEST_BYTES].view(kind)
    return None


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("speechpack"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SpeechpackError(f"cannot make {folder}: {error.strerror}; name a folder in {CACHE_VARIABLE}") from error
    return folder
