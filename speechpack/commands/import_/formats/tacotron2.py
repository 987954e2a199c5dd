"""Tacotron-2's ``training_data`` folder."""

from functools import partial
from pathlib import Path
from typing import Any

from speechpack.commands.import_.formats.npy import read_npy
from speechpack.commands.import_.source import ImportSource, read_each
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.storage.textfiles import filled_lines

STREAMS = {"mel": (1, "mels"), "linear": (2, "linear"), "audio": (0, "audio")}
"""Each stream's column in train.txt, and its folder."""


def _list(path: Path) -> Path:
    places = (path / "train.txt", path / "training_data" / "train.txt")
    return next((place for place in places if place.is_file()), path)


def claims(path: Path) -> bool:
    return _list(path).suffix == ".txt" and (_list(path).parent / "mels").is_dir()


def read(path: Path) -> ImportSource:
    path = _list(path)
    files: dict[str, list[tuple[str, Path | Fault]]] = {name: [] for name in STREAMS}
    transcripts: dict[str, str] = {}
    for number, line in filled_lines(path):
        cells = line.split("|", 5)
        if len(cells) < 6 or "\0" in line:
            fault = Fault("malformed_line", "expected audio|mel|linear|samples|frames|text; fix the line")
            files["mel"].append((f"{path.name}:{number}", fault))
            continue
        id = cells[1].strip().removeprefix("mel-").removesuffix(".npy")
        transcripts.setdefault(id, cells[5].strip())  # of lines with one id, the first is packed
        for name, (column, folder) in STREAMS.items():
            files[name].append((id, path.parent / folder / Path(cells[column].strip()).name))
    present = [name for name, (_, folder) in STREAMS.items() if (path.parent / folder).is_dir()]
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
