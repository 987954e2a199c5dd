"""From the paths that a user names to open files that belong together."""

import resource
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from speechpack.bundle import shards
from speechpack.bundle.comparing import recipe_conflict
from speechpack.bundle.file import BundleFile, refuse_duplicates
from speechpack.bundle.hdf_dataset import HdfDataset
from speechpack.bundle.native import NativeFile
from speechpack.bundle.per_sequence import NextGenFile, StereoFile
from speechpack.bundle.schema import StreamInfo
from speechpack.core.errors import BundleError, UsageError, some
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.textfiles import filled_lines, find_listed

FORMATS: list[type[BundleFile]] = [NativeFile, HdfDataset, NextGenFile, StereoFile]


def open_parts(paths: Sequence[Path]) -> list[BundleFile]:
    files = [entry for path in paths for entry in _files(path)]
    if not files:
        raise UsageError("the list of bundles is empty; name at least one")
    _allow_open_files(len(files))
    parts: list[BundleFile] = []
    count = 0
    for path, fingerprint in files:
        part = _open_part(HdfFile(path), count)
        if fingerprint is not None and shards.fingerprint(part.file) != fingerprint:
            raise BundleError(f"{path} is not the shard that {shards.INDEX} lists; build the folder again")
        parts.append(part)
        count += len(part)
        _check_alike(parts[0], part)
    return parts


def _files(path: Path) -> Iterator[tuple[Path, int | None]]:
    if path.is_dir() or path.name == shards.INDEX:
        yield from shards.read_index(path if path.is_dir() else path.parent).items()
    elif path.suffix == ".bundle" and path.is_file() and not is_hdf(path):  # StereoHdfDataset's list of files
        for _, name in filled_lines(path):
            yield find_listed(name, path.parent) or Path(name), None
    else:
        yield path, None


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 4 * count:
        with suppress(ValueError):
            wanted = soft + 4 * count
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def _open_part(file: HdfFile, first: int) -> BundleFile:
    with file.reading():
        format = next((format for format in FORMATS if format.claims(file.h5)), None)
        if format is None:
            raise BundleError(
                f"{file.path} is not a bundle: an HDF5 file, but in no layout of speechpack's or RETURNN's "
                f"(it holds: {some(file.h5) or 'nothing'})"
            )
        part = format(file, first)
        if not len(part):
            raise BundleError(f"{file.path} holds no utterances")
        if not part.header:
            refuse_duplicates(part.tags, file.path, "write the file again with unique tags")
    return part


def stream_difference(ours: StreamInfo, theirs: StreamInfo) -> str | None:
    """How two streams differ, if they do."""
    if ours.sparse and theirs.sparse and (ours.labels, ours.model) != (theirs.labels, theirs.model):
        return "vocabulary"
    keys = ("kind", "shape", "dim", "dtype", "frame_rate", "pad", "levels")
    key = next((key for key in keys if getattr(ours, key) != getattr(theirs, key)), None)
    if key == "dtype" and ours.dtype.kind == theirs.dtype.kind == "S":
        return "longest string"
    return key and f"{key} ({getattr(ours, key)} and {getattr(theirs, key)})"


def _check_alike(first: BundleFile, other: BundleFile) -> None:
    where = f"{first.file.path} and {other.file.path} cannot be read as one"
    if set(first.streams) != set(other.streams):
        raise BundleError(f"{where}: their streams differ ({some(first.streams)} and {some(other.streams)})")
    for name, stream in first.streams.items():
        if difference := stream_difference(stream, other.streams[name]):
            advice = "; merge them with `speechpack import`" if difference == "vocabulary" else ""
            raise BundleError(f"{where}: stream {name!r} differs in its {difference}{advice}")
    if conflict := recipe_conflict(first.header.get("recipe"), other.header.get("recipe")):
        raise BundleError(f"{where}: {conflict}")
