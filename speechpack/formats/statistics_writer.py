"""Writes statistics in each toolkit's format, with that toolkit's convention for the variance."""

import io
import json
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, UsageError, choose
from speechpack.features.moments import Moments
from speechpack.formats import ark
from speechpack.storage.files import PathLike

MXNET_MAGIC = 21812
RETURNN_ENDINGS = (".mean.txt", ".std_dev.txt")
_BY_SUFFIX = {".npz": "npz", ".json": "json", ".mat": "kaldi", ".ark": "kaldi", ".cmvn": "kaldi"} | {
    ".hdf": "returnn-hdf",
    ".h5": "returnn-hdf",
    ".stats": "mxnet",
}


class MeasuredMoments(NamedTuple):
    """Moments by stream. A format that holds only one stream takes the first."""

    overall: dict[str, Moments]
    speakers: dict[str, dict[str, Moments]]

    @property
    def first(self) -> Moments:
        return next(iter(self.overall.values()))


def _npz(measured: MeasuredMoments) -> bytes:
    arrays: dict[str, Any] = {"mean": measured.first.mean, "std": measured.first.std}
    for name, m in measured.overall.items():
        figures = {"frames": m.frames, "mean": m.mean, "std": m.std, "min": m.minimum, "max": m.maximum}
        if own := [streams[name] for streams in measured.speakers.values()]:
            arrays["speakers"] = list(measured.speakers)
            figures |= {
                "speaker_mean": np.stack([m.mean for m in own]),
                "speaker_std": np.stack([m.std for m in own]),
            }
        arrays |= {f"{name}.{key}": values for key, values in figures.items()}
    np.savez(data := io.BytesIO(), **arrays)
    return data.getvalue()


def _cmvn(m: Moments) -> bytes:
    sums = [[*(m.mean * m.frames), m.frames], [*(m.m2 + m.frames * m.mean**2), 0]]
    return ark.encode(np.array(sums, np.float64))


def _kaldi(measured: MeasuredMoments) -> bytes:
    if not measured.speakers:
        return _cmvn(measured.first)
    keyed = {ark.key_for(speaker): next(iter(own.values())) for speaker, own in measured.speakers.items() if speaker}
    return b"".join(f"{key} ".encode() + _cmvn(keyed[key]) for key in sorted(keyed))


def _returnn_hdf(measured: MeasuredMoments) -> bytes:
    with h5py.File(data := io.BytesIO(), "w") as h5:
        for role, (name, m) in zip(("inputs", "outputs"), measured.overall.items(), strict=False):
            group = h5.create_group(role)
            group.attrs["stream"] = name
            group["mean"], group["variance"], group["meanOfSquares"] = m.mean, m.std**2, m.std**2 + m.mean**2
            group["totalNumberOfFrames"] = m.frames
    return data.getvalue()


def _mxnet(measured: MeasuredMoments) -> bytes:
    m = measured.first
    if m.frames >= 2**31:
        raise SpeechpackError("MXNet's file counts frames in 32 bits, and there are too many; choose another --format")
    sample_std = np.sqrt(m.m2 / max(m.frames - 1, 1))
    values = np.concatenate([m.mean, 1 / np.where(sample_std > 0, sample_std, 1)])
    return struct.pack("<iii", MXNET_MAGIC, m.frames, len(m.mean)) + values.astype("<f4").tobytes()


def _column(values: Array) -> bytes:
    return "".join(f"{value:.18e}\n" for value in values).encode()


class _Format(NamedTuple):
    encode: Callable[[MeasuredMoments], bytes] | None
    streams: int | None
    """How many streams the format can hold."""
    holds_speakers: bool


FORMATS = {
    "npz": _Format(_npz, None, True),
    "json": _Format(None, None, True),
    "kaldi": _Format(_kaldi, 1, True),
    "returnn": _Format(None, 1, False),
    "returnn-hdf": _Format(_returnn_hdf, 2, False),
    "mxnet": _Format(_mxnet, 1, False),
}


def format_for(output: PathLike | None, format: str | None) -> str | None:
    if output is None:
        if format:
            raise UsageError("--format needs -o FILE")
        return None
    format = format or _BY_SUFFIX.get(Path(output).suffix.lower())
    if format is None:
        raise UsageError(f"cannot determine the format from the name {output}; give --format ({', '.join(FORMATS)})")
    choose("format", format, FORMATS)
    return format


def encode_statistics(
    output: PathLike, name: str, measured: MeasuredMoments, report: Mapping[str, Any]
) -> tuple[dict[Path, bytes], list[str]]:
    """Return the files to write, and notes on what the format could not store."""
    format, notes = FORMATS[name], []
    if measured.speakers and not format.holds_speakers:
        raise UsageError(f"the format {name} cannot store statistics per speaker; choose npz, json or kaldi")
    if format.encode:
        files = {Path(output): format.encode(measured)}
    elif name == "json":
        files = {Path(output): json.dumps(report, indent=1).encode()}
    else:
        prefix = str(output).removesuffix(RETURNN_ENDINGS[0])
        columns = (_column(measured.first.mean), _column(measured.first.std))
        files = {Path(prefix + ending): column for ending, column in zip(RETURNN_ENDINGS, columns, strict=True)}
    if format.streams:
        names = list(measured.overall)
        if rest := names[format.streams :]:
            notes.append(f"the file holds {', '.join(names[: format.streams])}, not {', '.join(rest)}; see --stream")
        if constant := int((measured.first.std == 0).sum()):
            advice = "their inverse std is written as 1" if name == "mxnet" else "do not divide by their std of 0"
            notes.append(f"{constant} dimensions of {names[0]} are constant; {advice}")
    return files, notes
