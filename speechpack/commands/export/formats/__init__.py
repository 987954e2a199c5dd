"""The registry of formats that ``export`` writes. Each is a module with ``write``."""

from collections.abc import Callable

from speechpack.commands.export.formats import (
    f5,
    huggingface,
    kaldi,
    lhotse,
    ljspeech,
    nemo,
    npy,
    tacotron2,
    wav,
    webdataset,
)
from speechpack.commands.export.formats.folder import ExportFolder

CORPUS_EXPORTERS: dict[str, Callable[[ExportFolder], None]] = {
    "ljspeech": ljspeech.write,
    "f5": f5.write,
    "nemo": nemo.write,
    "lhotse": lhotse.write,
    "huggingface": huggingface.write,
    "webdataset": webdataset.write,
}
"""Those that write sound and text, and no streams. ``prepare`` reads them, where ``import`` reads the others."""

EXPORTERS = {"kaldi": kaldi.write, "tacotron2": tacotron2.write, "npy": npy.write, "wav": wav.write} | CORPUS_EXPORTERS
