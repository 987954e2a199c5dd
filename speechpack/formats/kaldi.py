"""Kaldi's archives, scp files and data directories, decoded with numpy alone: nothing in them is run or unpickled."""

import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import IO, cast
from urllib.parse import quote

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import CorpusError, Fault, attempt
from speechpack.formats.arrays import FEATURES, Entries, ImportSource, listed_file
from speechpack.formats.manifest import read_manifest
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.files import PathLike
from speechpack.storage.textfiles import filled_lines, open_binary

_MAX_KEY_BYTES = 1024
_MAX_LINE_BYTES = 1 << 26
_FOREIGN = (b"PKL", b"NPY", b"AUDIO", b"RIFF", b"fLaC")
_SIZED_INT = np.dtype([("size", "u1"), ("value", "<i4")])


class _SkippableFault(Fault):
    """A fault in an entry that was read to its end, so the next entry can still be read."""


def _damaged(what: str) -> Fault:
    return Fault("corrupt", f"the Kaldi data is damaged ({what}); write it again")


def _soft_posterior() -> Fault:
    return _SkippableFault(
        "soft_posterior", "a frame does not have exactly one label of weight 1; turn the posteriors into alignments"
    )


def _take(file: IO[bytes], count: int) -> bytes:
    """Read in pieces, so that a wrong size cannot allocate more memory than the file has bytes."""
    pieces = []
    while count > 0:
        pieces.append(file.read(min(count, 1 << 22)))
        if not pieces[-1]:
            raise Fault("truncated", "the archive ends inside this entry; it was cut short, so fetch it again")
        count -= len(pieces[-1])
    return b"".join(pieces)


def _array(file: IO[bytes], dtype: np.dtype[np.generic] | str, *shape: int) -> Array:
    if min(shape) < 0:
        raise _damaged("a negative size")
    count = shape[0] * (shape[1] if shape[1:] else 1)
    return np.frombuffer(_take(file, count * np.dtype(dtype).itemsize), dtype).reshape(shape)


def _integer(file: IO[bytes]) -> int:
    size, value = struct.unpack("<bi", _take(file, 5))
    if size != 4:
        raise _damaged("a size is missing")
    return int(value)


def _peek(file: IO[bytes]) -> bytes:
    return cast(BufferedReader, file).peek(1)[:1]


def read_object(file: IO[bytes], *, as_labels: bool = False) -> Array:
    """A matrix, as (rows, columns), or the ids of an alignment or of one-hot posteriors."""
    if _peek(file) != b"\0":
        return _read_text(file, as_labels)
    if _take(file, 2) != b"\0B":
        raise _damaged("no object starts here")
    if _peek(file) == b"\4":
        return _read_labels(file, _integer(file))
    token = _take(file, 3)
    if token in (b"FM ", b"DM ", b"FV ", b"DV "):
        rows = _integer(file) if token[1:] == b"M " else 1
        return _array(file, "<f4" if token.startswith(b"F") else "<f8", rows, _integer(file))
    if token == b"CM " or (token in (b"CM2", b"CM3") and _take(file, 1) == b" "):
        with np.errstate(all="ignore"):
            return _read_compressed(file, token)
    raise _damaged(f"the unknown type {token!r}")


def _read_compressed(file: IO[bytes], token: bytes) -> Array:
    least, span, rows, columns = struct.unpack("<ffii", _take(file, 16))

    def decoded(dtype: str, *shape: int) -> Array:
        step = np.float32(span / np.iinfo(dtype).max)
        values: Array = np.float32(least) + step * _array(file, dtype, *shape).astype(np.float32)
        return values

    if token != b"CM ":
        return decoded("<u2" if token == b"CM2" else "u1", rows, columns)
    percentiles = decoded("<u2", columns, 4)
    codes = _array(file, "u1", columns, rows)
    stretch = (codes > 64).astype(np.intp) + (codes > 192)
    knots = np.array([0, 64, 192, 255], np.float32)
    low, high = (np.take_along_axis(percentiles, stretch + n, axis=1) for n in (0, 1))
    matrix: Array = (low + (high - low) * (codes - knots[stretch]) / np.diff(knots)[stretch]).T
    return matrix


def _read_labels(file: IO[bytes], frames: int) -> Array:
    """Read an int vector or a posterior. They begin alike, but a posterior's third value is a float weight."""
    start = file.tell()
    head = file.read(15)
    file.seek(start)
    if frames > 0 and len(head) == 15 and head[::5] == b"\4\4\4":
        pairs, _, third = struct.unpack("<xixixi", head)
        if pairs > 0 and third > 1 << 28:
            return _read_posterior(file, frames)
    values = _array(file, _SIZED_INT, frames)
    if (values["size"] != 4).any():
        raise _damaged("an alignment's values are not 32-bit")
    ids: Array = values["value"]
    return ids


def _read_posterior(file: IO[bytes], frames: int) -> Array:
    ids, is_certain = [], True
    for _ in range(frames):
        pairs = list(struct.iter_unpack("<xixf", _take(file, 10 * _integer(file))))
        is_certain &= len(pairs) == 1 and abs(pairs[0][1] - 1) < 1e-4
        ids.append(pairs[0][0] if pairs else 0)
    if not is_certain:
        raise _soft_posterior()
    return np.array(ids, np.int32)


def _read_text(file: IO[bytes], as_labels: bool) -> Array:
    line = file.readline(_MAX_LINE_BYTES)
    if line.startswith(_FOREIGN):
        what = "a pickle, which is never loaded" if line.startswith(b"PKL") else "not a Kaldi matrix"
        raise Fault("unsafe_entry", f"the entry is {what}; write the archive again with plain matrices")
    try:
        if not line.lstrip().startswith(b"["):
            if not line.endswith(b"\n"):
                raise Fault("truncated", "the last line has no newline, so it may be cut short; check it, and add one")
            return np.array(line.split(), np.int32)
        if line.count(b"]") > 1 or (as_labels and b"]" in line):
            frames = [frame.split() for frame in re.findall(rb"\[([^\]]*)\]", line)]
            if not line.endswith(b"\n"):
                raise Fault("truncated", "the archive ends inside this entry; it was cut short, so fetch it again")
            if any(len(frame) != 2 or abs(float(frame[1]) - 1) > 1e-4 for frame in frames):
                raise _soft_posterior()
            return np.array([frame[0] for frame in frames], np.int32)
        lines = [line.lstrip()[1:]]
        while b"]" not in lines[-1]:
            lines.append(file.readline(_MAX_LINE_BYTES) or _take(file, 1))
        rows = [words for line in lines if (words := line.replace(b"]", b" ").split())]
        with np.errstate(over="ignore"):
            return np.array(rows, np.float32) if rows else np.zeros((0, 0), np.float32)
    except (ValueError, OverflowError) as error:
        raise _damaged("text that is not a table of numbers") from error


def _read_key(file: IO[bytes]) -> str | None:
    """Read the next key. Returns None at the end of the file, and "" for a file that is one object without a key."""
    while _peek(file).isspace():
        file.read(1)
    if _peek(file) in (b"", b"\0", b"["):
        return "" if _peek(file) else None
    key = b""
    while _peek(file) not in b"\r\n" or not _peek(file):
        if (byte := _take(file, 1)) in b" \t":
            break
        key += byte
        if len(key) > _MAX_KEY_BYTES or byte < b" ":
            raise _damaged("no key starts here")
    return key.decode("utf-8-sig", "surrogateescape")


def read_ark(path: PathLike, *, as_labels: bool = False) -> Iterator[tuple[str, Array | Fault]]:
    """Yield each key with its array or its fault. Reading stops at a damaged entry."""
    with open_binary(path) as file:
        while True:
            key: str | None = f"byte {file.tell()}"
            try:
                if (key := _read_key(file)) is None:
                    return
                yield key, read_object(file, as_labels=as_labels)
            except Fault as fault:
                can_continue = isinstance(fault, _SkippableFault) or not _peek(file)
                yield (
                    key or "",
                    Fault(fault.reason, fault.detail + ("" if can_continue else ". Nothing after it could be read")),
                )
                if not can_continue:
                    return


def encode(rows: Array) -> bytes:
    """A binary object: an int vector for one axis, and otherwise a matrix."""
    if rows.ndim == 1 and rows.dtype.kind in "iu":
        values = np.empty(len(rows), _SIZED_INT)
        values["size"], values["value"] = 4, rows
        return struct.pack("<2sbi", b"\0B", 4, len(rows)) + values.tobytes()
    token, dtype = (b"DM ", "<f8") if rows.dtype == np.float64 else (b"FM ", "<f4")
    columns = int(np.prod(rows.shape[1:]))
    return struct.pack("<2s3sbibi", b"\0B", token, 4, len(rows), 4, columns) + rows.astype(dtype).tobytes()


def key_for(name: str) -> str:
    """A name without the whitespace that would end a Kaldi key. Different names keep different keys.

    >>> key_for("call 3/ann")
    'call%203/ann'
    """
    return re.sub(r"[\s%\x00-\x1f\x7f]|^\[", lambda match: quote(match[0]), name)


_ARCHIVE = re.compile(rb"\s*([^\s\0]+[ \t]+)?(\0B|\[|PKL)|[^\s\0]+( +-?\d+)+ *(\r?\n|$)")
_SCRIPT = re.compile(rb"\S+[ \t]+(\S+:\d+(\[\S*\])?|.*\||\S+\.(mat|ark))[ \t]*(\r?\n|$)")
_PLACE = re.compile(r"(.+?)(?::(\d{1,15}))?(?:\[(\d{0,9}):(\d{0,9})(?:,(\d{0,9}):(\d{0,9}))?\])?")


def _head(path: Path) -> bytes:
    with open_binary(path) as file:
        return file.read(4096)


def _is_script(path: Path) -> bool:
    return path.name.removesuffix(".gz").endswith(".scp") or bool(_SCRIPT.match(_head(path)))


def split_key(line: str) -> tuple[str, str]:
    """Split a line of a table at its first run of whitespace.

    >>> split_key("a7  good morning"), split_key("a8")
    (('a7', 'good morning'), ('a8', ''))
    """
    key, *rest = line.split(maxsplit=1)
    return key, "".join(rest)


def read_pairs(path: Path) -> dict[str, str]:
    """A Kaldi-style file of ``id value`` lines."""
    pairs: dict[str, str] = {}
    for number, line in filled_lines(path):
        key, value = split_key(line)
        if pairs.setdefault(key, value) != value:
            raise CorpusError(f"{path}:{number}: {key!r} is given twice; keep one of the lines")
    return pairs


def texts_in(folder: Path) -> dict[str, dict[str, str]]:
    """The transcripts and speakers of a Kaldi-style folder."""
    columns = {"text": "transcript", "transcripts": "transcript", "utt2spk": "speaker"}
    return {column: read_pairs(folder / name) for name, column in columns.items() if (folder / name).is_file()}


def is_kaldi(path: Path) -> bool:
    if path.is_dir():
        return (path / "feats.scp").is_file() or read_manifest(path).get("format") == "kaldi"
    return path.suffix == ".ark" or _is_script(path) or bool(_ARCHIVE.match(_head(path)))


def read_kaldi(path: Path) -> ImportSource:
    if not path.is_dir():
        return ImportSource({FEATURES: read_table(path)})
    files = read_manifest(path).get("files", {FEATURES: "feats.scp"})
    return ImportSource({name: read_table(path / file) for name, file in files.items()}, texts=texts_in(path))


def read_table(path: Path, *, as_labels: bool = False) -> Entries:
    if _is_script(path):
        return _read_script(path, as_labels)
    return ((key or path.stem, rows) for key, rows in read_ark(path, as_labels=as_labels))


def _read_script(path: Path, as_labels: bool) -> Iterator[tuple[str, Array | Fault]]:
    places = (_PLACE.fullmatch(split_key(line)[1]) for _, line in filled_lines(path))
    files = locate_listed((place[1] for place in places if place), path.parent)
    with ExitStack() as stack:
        current: dict[str, IO[bytes]] = {}

        def read(value: str) -> Array:
            if value.endswith("|") or value.startswith("|") or value == "-":
                raise Fault("unsupported_command", "a pipe is never run; run it yourself, and import what it writes")
            if not (place := _PLACE.fullmatch(value)):
                raise Fault("malformed_line", "expected `key path:offset`; fix the line")
            if place[1] not in current:
                if isinstance(file := listed_file(place[1], files), Fault):
                    raise file
                stack.close()
                current.clear()
                try:
                    current[place[1]] = stack.enter_context(open_binary(file))
                except CorpusError as error:
                    raise Fault("unreadable", f"{file.name} cannot be read; check its permissions") from error
            current[place[1]].seek(int(place[2] or 0))
            return _select(read_object(current[place[1]], as_labels=as_labels), place.groups()[2:])

        for number, line in filled_lines(path):
            key, value = split_key(line)
            rows = attempt(read, value)
            yield (
                key,
                Fault(rows.reason, f"{path.name}:{number}: {rows.detail}") if isinstance(rows, Fault) else rows,
            )


def _select(rows: Array, ranges: tuple[str | None, ...]) -> Array:
    """Select a range of rows and columns, both ends included. As in Kaldi, it may end up to three rows too late."""
    for axis, (first, last) in enumerate(zip(ranges[::2], ranges[1::2], strict=True)):
        if first or last:
            size = rows.shape[axis] if axis < rows.ndim else 0
            start, stop = int(first or 0), int(last or size - 1) + 1
            if not start < min(stop, size) or stop > size + 3 * (axis == 0):
                raise Fault("bad_range", f"the range {first}:{last} is not within a matrix of {rows.shape}; fix it")
            rows = rows[:, start:stop] if axis else rows[start:stop]
    return rows
