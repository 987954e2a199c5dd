"""The registry of formats that ``export`` writes. Each is a module with ``write``."""

from collections.abc import Callable

from speechpack.interop.exporters import kaldi, npy, tacotron2, wav
from speechpack.interop.exporters.folder import ExportFolder

EXPORTERS: dict[str, Callable[[ExportFolder], None]] = {
    "kaldi": kaldi.write,
    "tacotron2": tacotron2.write,
    "npy": npy.write,
    "wav": wav.write,
}
