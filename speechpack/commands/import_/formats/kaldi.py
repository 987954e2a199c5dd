"""Kaldi's ark and scp files, and data directories with a ``feats.scp``."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from speechpack.commands.import_.source import FEATURES, Entries, ImportSource, listed_file, texts_in
from speechpack.core.arrays import Array
from speechpack.core.errors import CorpusError, Fault, attempt
from speechpack.formats import ark
from speechpack.formats.manifest import read_manifest
from speechpack.storage.textfiles import filled_lines, locate_listed, open_binary, split_key

_ARCHIVE = re.compile(rb"\s*([^\s\0]+[ \t]+)?(\0B|\[|PKL)|[^\s\0]+( +-?\d+)+ *(\r?\n|$)")
_SCRIPT = re.compile(rb"\S+[ \t]+(\S+:\d+(\[\S*\])?|.*\||\S+\.(mat|ark))[ \t]*(\r?\n|$)")
_PLACE = re.compile(r"(.+?)(?::(\d{1,15}))?(?:\[(\d{0,9}):(\d{0,9})(?:,(\d{0,9}):(\d{0,9}))?\])?")


def _head(path: Path) -> bytes:
    with open_binary(path) as file:
        return file.read(4096)


def _is_script(path: Path) -> bool:
    return path.name.removesuffix(".gz").endswith(".scp") or bool(_SCRIPT.match(_head(path)))


def claims(path: Path) -> bool:
    if path.is_dir():
        return (path / "feats.scp").is_file() or read_manifest(path).get("format") == "kaldi"
    return path.suffix == ".ark" or _is_script(path) or bool(_ARCHIVE.match(_head(path)))


def read(path: Path) -> ImportSource:
    if not path.is_dir():
        return ImportSource({FEATURES: read_table(path)})
    files = read_manifest(path).get("files", {FEATURES: "feats.scp"})
    return ImportSource({name: read_table(path / file) for name, file in files.items()}, texts=texts_in(path))


def read_table(path: Path, *, as_labels: bool = False) -> Entries:
    if _is_script(path):
        return _read_script(path, as_labels)
    return ((key or path.stem, rows) for key, rows in ark.read_ark(path, as_labels=as_labels))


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
            return _select(ark.read_object(current[place[1]], as_labels=as_labels), place.groups()[2:])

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
