"""Formats with one utterance in a file: HTK, bvec, atrack, and MXNet's label files and lists."""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import CorpusError, Fault, option
from speechpack.formats import kaldi
from speechpack.formats.arrays import FEATURES, LABELS, ImportSource, files_under, listed_file, read_each, same_rate
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.textfiles import decode, filled_lines, numbered_lines, open_binary

_ATRACK_MAGIC = 0x56782
_COMPRESSED, _CHECKSUM = 0x400, 0x1000
_SHORT_KINDS = (0, 5, 10)  # waveforms, reflection coefficients and discrete labels are 16-bit
_MAX_BYTES = 1 << 31


def _bytes(path: Path) -> bytes:
    with open_binary(path) as file:
        data = b"".join(iter(lambda: file.read(1 << 20), b"")) if os.path.getsize(path) < _MAX_BYTES else b""
    if len(data) < 12:
        raise Fault("truncated", "the file is too short to hold a header and a frame, or is over 2 GB; check it")
    return data


def _wrong_size(frames: int, row_bytes: int, held: int) -> Fault:
    what = f"the header says {frames} frames, and the body holds {held / max(row_bytes, 1):g}"
    return Fault("truncated" if 0 < held < frames * row_bytes else "bad_header", f"{what}; write the file again")


def read_htk(path: Path, known: dict[str, Any]) -> Array:
    data = _bytes(path)
    headers = {order: struct.unpack_from(f"{order}iihH", data) for order in "><"}
    sizes = {
        order: 12 + count * width + 2 * bool(kind & _CHECKSUM) for order, (count, _, width, kind) in headers.items()
    }
    order = min(sizes, key=lambda order: abs(sizes[order] - len(data)))  # HTK files do not record their byte order
    count, period, width, kind = headers[order]
    if sizes[order] != len(data) or width <= 0 or count < 0:
        raise _wrong_size(count, width, len(data) - 12)
    body = data[12 : 12 + count * width]
    is_short = bool(kind & _COMPRESSED) or kind & 63 in _SHORT_KINDS
    if width % (2 if is_short else 4) or (kind & _COMPRESSED and count < 4):
        raise Fault("bad_header", f"{count} frames of {width} bytes do not match the kind {kind}; write it again")
    if kind & _CHECKSUM:
        words = np.frombuffer(body, f"{order}u2").astype(">u2")
        if int.from_bytes(words.tobytes(), "big") % 36897 != struct.unpack(f"{order}H", data[-2:])[0]:
            raise Fault("corrupt", "the checksum is wrong; fetch the file again")
    if period > 0 and not same_rate(1e7 / period, known.setdefault("frame_rate", 1e7 / period)):
        rates = f"it has {1e7 / period:g} frames a second, and the first file has {known['frame_rate']:g}"
        raise Fault("frame_rate_mismatch", f"{rates}; import it separately")
    rows = np.frombuffer(body, order + ("i2" if is_short else "f4")).reshape(count, width // (2 if is_short else 4))
    if not kind & _COMPRESSED:
        return rows.astype(np.float32) / np.float32(32767) if kind & 63 == 5 else rows
    scale, bias = np.frombuffer(body[: 4 * width], f"{order}f4").reshape(2, -1)
    with np.errstate(all="ignore"):
        restored: Array = (rows[4:] + bias) / scale
    return restored


def _big_endian_rows(data: bytes, start: int, frames: int, dim: int) -> Array:
    if min(frames, dim) < 0 or frames * dim * 4 != len(data) - start:
        raise _wrong_size(frames, dim * 4, len(data) - start)
    return np.frombuffer(data, ">f4", offset=start).reshape(frames, dim)


def read_bvec(path: Path, known: dict[str, Any]) -> Array:
    data = _bytes(path)
    return _big_endian_rows(data, 8, *struct.unpack_from(">ii", data))


def read_atrack(path: Path, known: dict[str, Any]) -> Array:
    data = _bytes(path)
    magic, dim, frames = struct.unpack_from(">iii", data)
    if magic != _ATRACK_MAGIC:
        raise Fault("bad_header", "the file does not start as an atrack file does; check which format it has")
    return _big_endian_rows(data, 28, frames, dim)


def read_labels(path: Path, known: dict[str, Any]) -> Array:
    with open_binary(path) as file:
        try:
            return np.array(decode(file.read()).split(), np.int32)
        except (ValueError, OverflowError) as error:
            raise Fault("bad_labels", "expected one whole number for each frame; check the file") from error


@dataclass(frozen=True)
class FrameFiles:
    """The importer for one format with one utterance per file."""

    read_file: Callable[[Path, dict[str, Any]], Array]
    suffixes: tuple[str, ...]

    def fits(self, path: Path) -> bool:
        """Whether a file reads without a fault."""
        try:
            return bool(self.read_file(path, {}).size)
        except Fault:
            return False

    def claims(self, path: Path) -> bool:
        if path.is_dir():
            return bool(files_under(path, self.suffixes))
        return format_of(path) is self

    def read(self, path: Path) -> ImportSource:
        known: dict[str, Any] = {}
        files = files_under(path, self.suffixes).items()
        return ImportSource({FEATURES: read_each(files, lambda file: self.read_file(file, known))}, {FEATURES: known})


FORMATS = {
    "atrack": FrameFiles(read_atrack, (".atrack",)),
    "bvec": FrameFiles(read_bvec, (".bvec",)),
    "htk": FrameFiles(read_htk, (".htk", ".mfc", ".mfcc", ".fbk", ".fbank", ".plp", ".fea", ".feat")),
    "labels": FrameFiles(read_labels, (".lab",)),
}


def format_of(path: Path) -> FrameFiles | None:
    """Detect a file's format from its suffix, or else by trying which format can read it."""
    by_suffix = (
        format for format in FORMATS.values() if path.name.lower().removesuffix(".gz").endswith(format.suffixes)
    )
    return next(by_suffix, None) or next((format for format in FORMATS.values() if format.fits(path)), None)


_NO_TRANSFORM = "NO_FEATURE_TRANSFORM"


def is_mxnet(path: Path) -> bool:
    if path.is_dir():
        return False
    words = [word for _, line in islice(numbered_lines(path, strict=False), 20) for word in line.split()[:1]]
    is_named = path.name.removesuffix(".gz").endswith(".lst")
    return is_named or _NO_TRANSFORM in words or bool(locate_listed((word[:1000] for word in words), path.parent))


def read_mxnet(path: Path) -> ImportSource:
    lines = [(number, line.split()) for number, line in filled_lines(path)]
    if any(":" in words[-1][:6] for _, words in lines):
        return _read_kaldi(path, lines)
    files = locate_listed((word for _, words in lines for word in words), path.parent)
    if all(len(words) == 1 for _, words in lines) and _alternates([words[0] for _, words in lines[1:8:2]], files):
        pairs = zip(lines[::2], [*lines[1::2], (0, [])], strict=False)
        lines = [(number, features + labels) for (number, features), (_, labels) in pairs]
    has_labels = any(len(words) > 1 for _, words in lines)
    features: list[tuple[str, Path | Fault]] = []
    labels = []
    for number, words in lines:
        if len(words) != (2 if has_labels else 1):
            features.append((f"{path.name}:{number}", Fault("malformed_line", "expected `features labels`; fix it")))
            continue
        id = Path(words[0]).name  # with its suffix, as MXNet has it
        features.append((id, listed_file(words[0], files)))
        labels += [(id, listed_file(name, files)) for name in words[1:]]
    known: dict[str, Any] = {}

    def read_features(file: Path) -> Array:
        return (format_of(file) or FORMATS["htk"]).read_file(file, known)

    source = ImportSource({FEATURES: read_each(features, read_features)}, {FEATURES: known})
    if has_labels:
        source.streams[LABELS] = read_each(labels, lambda file: read_labels(file, {}))
    return source


def _alternates(second_lines: list[str], files: dict[str, Path]) -> bool:
    return any(name in files and FORMATS["labels"].fits(files[name]) for name in second_lines)


def _read_kaldi(path: Path, lines: list[tuple[int, list[str]]]) -> ImportSource:
    """Read a list with the line ``NO_FEATURE_TRANSFORM scp:feats.scp``, then one such as ``ark:labels.post``."""
    tables: list[Path] = []
    found = locate_listed((word.partition(":")[2] for _, words in lines for word in words), path.parent)
    for number, words in lines:
        names = [word.partition(":")[2] for word in words if word != _NO_TRANSFORM]
        files = [found.get(name) for name in names]
        if not all(files):
            raise CorpusError(
                f"{path}:{number}: only {_NO_TRANSFORM} and `ark:FILE` or `scp:FILE` with an existing file are read; "
                "apply any transform or pipe with Kaldi first"
            )
        tables += filter(None, files)
    if len(tables) > 2:
        raise CorpusError(
            f"{path} lists several tables; import the features as sources, with {option('labels', 'FILE')}"
        )
    names = [FEATURES, LABELS][: len(tables)]
    return ImportSource(
        {n: kaldi.read_table(table, as_labels=n == LABELS) for n, table in zip(names, tables, strict=True)}
    )
