"""Files with a mean and a std, in each toolkit's format and with its convention for the variance."""

import io
import json
import struct
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import h5py
import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, UsageError, choose
from speechpack.features.moments import Moments
from speechpack.formats import kaldi
from speechpack.storage.files import PathLike
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.ownership import BLANK_MARK
from speechpack.storage.textfiles import decode, iter_decode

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
    with zipfile.ZipFile(data, "a") as archive:
        archive.comment = BLANK_MARK.encode()
    return data.getvalue()


def _cmvn(m: Moments) -> bytes:
    sums = [[*(m.mean * m.frames), m.frames], [*(m.m2 + m.frames * m.mean**2), 0]]
    return kaldi.encode(np.array(sums, np.float64))


def _kaldi(measured: MeasuredMoments) -> bytes:
    if not measured.speakers:
        return _cmvn(measured.first)
    keyed = {kaldi.key_for(speaker): next(iter(own.values())) for speaker, own in measured.speakers.items() if speaker}
    return b"".join(f"{key} ".encode() + _cmvn(keyed[key]) for key in sorted(keyed))


def _returnn_hdf(measured: MeasuredMoments) -> bytes:
    with h5py.File(data := io.BytesIO(), "w") as h5:
        h5.attrs["written_by"] = np.bytes_(BLANK_MARK)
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
    """Return the files to write, with a blank mark where there is room, and notes on what they could not store."""
    format, notes = FORMATS[name], []
    if measured.speakers and not format.holds_speakers:
        raise UsageError(f"the format {name} cannot store statistics per speaker; choose npz, json or kaldi")
    if format.encode:
        files = {Path(output): format.encode(measured)}
    elif name == "json":
        files = {Path(output): json.dumps({"written_by": BLANK_MARK, **report}, indent=1).encode()}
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
            return {None: {None: Scale(*(_read_column(prefix + ending) for ending in RETURNN_ENDINGS))}}
        if is_hdf(path):
            return _normalization_data(HdfFile(path))
        with path.open("rb") as file:
            head = file.read(12)
        if head.startswith(b"PK"):
            return _read_npz(path)
        if "".join(iter_decode([head], errors="replace")).lstrip().startswith("{"):
            return _json(path)
        if head.startswith(struct.pack("<i", MXNET_MAGIC)):
            mean, inverse = np.fromfile(path, "<f4", offset=12).reshape(2, struct.unpack("<i", head[8:])[0])
            return {None: {None: Scale(mean.astype(np.float64), 1 / inverse.astype(np.float64))}}
        return {None: _read_cmvn(path)}
    except OSError as error:
        raise SpeechpackError(f"{error.filename or path}: {error.strerror or 'not found'}; check the path") from error
    except Exception as error:
        raise SpeechpackError(
            f"{path} is not a statistics file ({error}); write one with `speechpack stats -o`"
        ) from error


def _read_column(path: str) -> Array:
    return np.loadtxt(decode(Path(path).read_bytes()).splitlines(), ndmin=1)


def _normalization_data(file: HdfFile) -> dict[str | None, Scales]:
    found: dict[str | None, Scales] = {}
    with file.reading() as h5:
        for role, returnn_name in (("inputs", None), ("outputs", "classes")):
            if role in h5:
                scale = Scale(file.array(f"{role}/mean"), np.sqrt(np.maximum(file.array(f"{role}/variance"), 0)))
                found[h5[role].attrs.get("stream", returnn_name)] = {None: scale}
    file.close()
    return found


def _read_npz(path: Path) -> dict[str | None, Scales]:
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


def _read_cmvn(path: Path) -> Scales:
    scales: Scales = {}
    for key, sums in kaldi.read_ark(path):
        if isinstance(sums, Fault):
            raise sums
        (*totals, count), (*squares, _) = sums.astype(np.float64)
        mean = np.array(totals) / count
        scales[key or None] = Scale(mean, np.sqrt(np.maximum(np.array(squares) / count - mean**2, 0)))
    return scales
