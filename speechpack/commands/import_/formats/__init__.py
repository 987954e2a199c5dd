"""The registry of formats that ``import`` reads array by array. Each is a module with ``claims`` and ``read``."""

from pathlib import Path
from typing import Protocol

from speechpack.commands.import_.formats import frame_files, kaldi, mxnet, npy, tacotron2
from speechpack.commands.import_.source import ImportSource


class Importer(Protocol):
    def claims(self, path: Path) -> bool: ...

    def read(self, path: Path) -> ImportSource: ...


IMPORTERS: dict[str, Importer] = {  # from the most specific to the most general
    "tacotron2": tacotron2,
    "npy": npy,
    "kaldi": kaldi,
    **frame_files.FORMATS,
    "mxnet": mxnet,
}
