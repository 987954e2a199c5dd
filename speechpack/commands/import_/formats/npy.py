"""A folder of ``.npy`` files, one for each utterance."""

import warnings
from pathlib import Path

import numpy as np

from speechpack.commands.import_.source import FEATURES, ImportSource, files_under, read_each, texts_in
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.formats.manifest import read_manifest


def read_npy(path: Path) -> Array:
    """Read one array. Memory-mapping checks the file's size against its header before memory is allocated."""
    if not path.is_file():
        raise Fault("missing_file", "the file does not exist; add it, or remove its line")
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.array(np.lib.format.open_memmap(path, "r"))
    except Exception as error:  # a damaged header fails in the parser of Python literals, in many ways
        if "object" in str(error).lower() and "dtype" in str(error):
            raise Fault("unsafe_entry", "it holds a pickle, which is never loaded; save a plain array") from error
        raise Fault("corrupt", "it is cut short, or is not a plain .npy array; write it again") from error


def claims(path: Path) -> bool:
    return path.suffix == ".npy" or (
        path.is_dir() and not (path / "feats.scp").exists() and bool(files_under(path, (".npy",)))
    )


def read(path: Path) -> ImportSource:
    manifest = read_manifest(path)
    folders = manifest.get("files", {FEATURES: ""})
    streams = {
        name: read_each(files_under(path / folder, (".npy",)).items(), read_npy) for name, folder in folders.items()
    }
    return ImportSource(dict(streams), texts=texts_in(path))
