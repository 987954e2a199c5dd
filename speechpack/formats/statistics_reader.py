"""Reads a mean and a std back from any file that ``stats -o`` or another toolkit writes."""

import json
import struct
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError
from speechpack.formats import ark
from speechpack.formats.statistics_writer import MXNET_MAGIC, RETURNN_ENDINGS
from speechpack.storage.files import PathLike
from speechpack.storage.hdf import HdfFile, is_hdf


class Scale(NamedTuple):
    mean: Array
    std: Array


Scales: TypeAlias = dict[str | None, Scale]
"""By speaker or utterance, or for all under None."""


def read_statistics(source: PathLike) -> dict[str | None, Scales]:
    """The scales by stream. A file that does not name its stream has them under None."""
    path = Path(source)
    prefix = str(path).removesuffix(RETURNN_ENDINGS[0]).removesuffix(RETURNN_ENDINGS[1])
    try:
        if prefix != str(path) or (not path.exists() and Path(prefix + RETURNN_ENDINGS[0]).exists()):
            return {None: {None: Scale(*(np.loadtxt(prefix + ending, ndmin=1) for ending in RETURNN_ENDINGS))}}
        if is_hdf(path):
            return _normalization_data(HdfFile(path))
        with path.open("rb") as file:
            head = file.read(12)
        if head.startswith(b"PK"):
            return _npz(path)
        if head.lstrip().startswith(b"{"):
            return _json(path)
        if head.startswith(struct.pack("<i", MXNET_MAGIC)):
            mean, inverse = np.fromfile(path, "<f4", offset=12).reshape(2, struct.unpack("<i", head[8:])[0])
            return {None: {None: Scale(mean.astype(np.float64), 1 / inverse.astype(np.float64))}}
        return {None: _cmvn(path)}
    except OSError as error:
        raise SpeechpackError(f"{error.filename or path}: {error.strerror or 'not found'}; check the path") from error
    except Exception as error:
        raise SpeechpackError(
            f"{path} is not a statistics file ({error}); write one with `speechpack stats -o`"
        ) from error


def _normalization_data(file: HdfFile) -> dict[str | None, Scales]:
    found: dict[str | None, Scales] = {}
    with file.reading() as h5:
        for role, returnn_name in (("inputs", None), ("outputs", "classes")):
            if role in h5:
                scale = Scale(file.array(f"{role}/mean"), np.sqrt(np.maximum(file.array(f"{role}/variance"), 0)))
                found[h5[role].attrs.get("stream", returnn_name)] = {None: scale}
    file.close()
    return found


def _npz(path: Path) -> dict[str | None, Scales]:
    found: dict[str | None, Scales] = {}
    with np.load(path, allow_pickle=False) as arrays:
        for name in (key.removesuffix(".mean") for key in arrays if key.endswith(".mean")):
            found[name] = {None: Scale(arrays[f"{name}.mean"], arrays[f"{name}.std"])}
            if "speakers" in arrays:
                own = map(Scale, arrays[f"{name}.speaker_mean"], arrays[f"{name}.speaker_std"])
                found[name] |= zip(arrays["speakers"].tolist(), own, strict=True)
        return found or {None: {None: Scale(arrays["mean"], arrays["std"])}}


def _json(path: Path) -> dict[str | None, Scales]:
    report = json.loads(path.read_bytes())
    found: dict[str | None, Scales] = {}
    for key, summary in {None: report, **report.get("speakers", {})}.items():
        for name, figures in summary["streams"].items():
            found.setdefault(name, {})[key] = Scale(np.array(figures["mean"], float), np.array(figures["std"], float))
    return found


def _cmvn(path: Path) -> Scales:
    scales: Scales = {}
    for key, sums in ark.read_ark(path):
        if isinstance(sums, Fault):
            raise sums
        (*totals, count), (*squares, _) = sums.astype(np.float64)
        mean = np.array(totals) / count
        scales[key or None] = Scale(mean, np.sqrt(np.maximum(np.array(squares) / count - mean**2, 0)))
    return scales
