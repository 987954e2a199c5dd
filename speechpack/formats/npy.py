"""Folders of ``.npy`` files, one for each utterance: plain, or Tacotron-2's ``training_data``."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.formats.arrays import FEATURES, ImportSource, files_under, read_each
from speechpack.formats.kaldi import texts_in
from speechpack.formats.manifest import read_manifest
from speechpack.storage.textfiles import filled_lines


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


def is_npy(path: Path) -> bool:
    return path.suffix == ".npy" or (
        path.is_dir() and not (path / "feats.scp").exists() and bool(files_under(path, (".npy",)))
    )


def read_npy_folder(path: Path) -> ImportSource:
    manifest = read_manifest(path)
    folders = manifest.get("files", {FEATURES: ""})
    streams = {
        name: read_each(files_under(path / folder, (".npy",)).items(), read_npy) for name, folder in folders.items()
    }
    return ImportSource(dict(streams), texts=texts_in(path))


TACOTRON2_STREAMS = {"mel": (1, "mels"), "linear": (2, "linear"), "audio": (0, "audio")}
"""Each stream's column in train.txt, and its folder."""


def _list(path: Path) -> Path:
    places = (path / "train.txt", path / "training_data" / "train.txt")
    return next((place for place in places if place.is_file()), path)


def is_tacotron2(path: Path) -> bool:
    return _list(path).suffix == ".txt" and (_list(path).parent / "mels").is_dir()


def read_tacotron2(path: Path) -> ImportSource:
    path = _list(path)
    files: dict[str, list[tuple[str, Path | Fault]]] = {name: [] for name in TACOTRON2_STREAMS}
    transcripts: dict[str, str] = {}
    for number, line in filled_lines(path):
        cells = line.split("|", 5)
        if len(cells) < 6 or "\0" in line:
            fault = Fault("malformed_line", "expected audio|mel|linear|samples|frames|text; fix the line")
            files["mel"].append((f"{path.name}:{number}", fault))
            continue
        id = cells[1].strip().removeprefix("mel-").removesuffix(".npy")
        transcripts.setdefault(id, cells[5].strip())  # of lines with one id, the first is packed
        for name, (column, folder) in TACOTRON2_STREAMS.items():
            files[name].append((id, path.parent / folder / Path(cells[column].strip()).name))
    present = [name for name, (_, folder) in TACOTRON2_STREAMS.items() if (path.parent / folder).is_dir()]
    known: dict[str, dict[str, Any]] = {name: {"kind": "waveform" if name == "audio" else name} for name in present}

    def read_stream(name: str, path: Path) -> Array:
        rows = read_npy(path)
        if name != "audio" and rows.dtype.kind == "f" and rows.size:  # the scale is symmetric, or starts at 0
            known[name].setdefault("pad", -4.0 if rows.min() < 0 else 0.0)
        return rows

    return ImportSource(
        {name: read_each(files[name], partial(read_stream, name)) for name in present},
        known,
        {"transcript": transcripts},
    )
