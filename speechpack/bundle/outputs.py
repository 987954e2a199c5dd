"""Decides which existing files a new output may replace. Ownership is shown by an index or by contents."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import count, groupby, takewhile
from pathlib import Path
from typing import NamedTuple

from speechpack.bundle import schema, shards
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import indexed_files
from speechpack.core.errors import BundleError, SpeechpackError, UsageError, option
from speechpack.storage.files import PathLike, digest_of, file_id
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.publishing import Workspace, check_free, real_output, refuse_existing


def check_output(output: Path, *, sharded: bool, force: bool) -> None:
    """Refuse an output that is in the way of a new bundle, before any work is done."""
    if not sharded:
        if output.is_dir():
            raise SpeechpackError(f"{output} is a folder; name a file such as corpus.h5, or add {option('shard_size')}")
        refuse_shard(output)
        if output.is_file() and not _may_be_a_bundle(output):
            raise not_ours(output, "a bundle")
        check_free(output, force)
        return
    if output.exists() and not output.is_dir():
        raise SpeechpackError(f"{output} is a file, and {option('shard_size')} writes a folder; choose another output")
    earlier = replaceable_shards(output, [output / shards.shard_name(0)])
    if earlier and not force:
        raise refuse_existing(output, "holds shards already")
    if not force and output.exists() and any(not path.name.startswith(".") for path in output.iterdir()):
        advice = f"choose another output, or write beside them with {option('force', True)}"
        raise SpeechpackError(f"{output} holds other files; {advice}")


def _may_be_a_bundle(path: Path) -> bool:
    """Whether ``--force`` can mean this file. A corpus's lists and recordings are none of these."""
    return path.suffix.lower() in (".h5", ".hdf5", ".hdf") or not path.stat().st_size or is_hdf(path)


def not_ours(path: Path, what: str) -> SpeechpackError:
    return SpeechpackError(
        f"{path} exists, and is not {what} that speechpack wrote, so it is never replaced; "
        "choose another output, or remove the file yourself"
    )


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[PathLike | None]) -> None:
    """Refuse to replace a file that the run reads."""
    existing = {file_id(path): path for path in outputs if path.is_file()}
    for path in inputs if existing else ():
        if path is not None and os.path.isfile(path) and (output := existing.get(file_id(path))):
            raise SpeechpackError(f"{output} is being read, and would be lost; choose another output")


def source_digests(bundle: BundleReader) -> set[bytes]:
    digests = bundle.numbers("source_digest")
    return set() if digests is None else set(map(bytes, digests))


def refuse_sources(bundle: BundleReader, paths: Sequence[Path]) -> None:
    """Refuse to replace a file of the bundle, or a recording that it was made from."""
    sources = source_digests(bundle) if paths else set()
    for path in paths:
        bundle.refuse_as_output(path)
        if sources and digest_of(path) in sources:
            raise SpeechpackError(f"{path} is a recording that {bundle.name} was made from; choose another output")


def refuse_shard(path: Path) -> None:
    """Refuse to replace one file of a set, which would spoil the rest."""
    if path in indexed_files(path.parent):
        raise SpeechpackError(f"{path} belongs to the set of shards in {path.parent}; choose another output")


def replaceable_shards(folder: Path, new: Iterable[Path]) -> list[Path]:
    """The files of the set of shards in a folder, index first. Any other file in the way of ``new`` is refused."""
    own = indexed_files(folder)
    if not own:  # the index is lost or damaged
        own = list(takewhile(_was_written_by_speechpack, (folder / shards.shard_name(n) for n in count())))
        own = own and [folder / shards.INDEX, *own]
    for path in sorted({folder / shards.INDEX, *new} - set(own)):
        if os.path.lexists(path):
            raise SpeechpackError(
                f"{path} is in the way, and is not part of a set of shards; move it, or choose another output"
            )
    return own


def _holds(path: Path, name: str) -> bool:
    with HdfFile(path).reading() as h5:
        return name in h5


def _was_written_by_speechpack(path: Path) -> bool:
    try:
        return _holds(path, schema.ROOT)
    except BundleError:
        return False


def _may_hold_utterances(path: Path) -> bool:
    try:
        return is_hdf(path) and _holds(path, schema.LENGTHS)
    except BundleError:  # too damaged to tell
        return True


class SmallFile(NamedTuple):
    """An output beside a bundle, such as a report."""

    path: Path
    data: bytes
    what: str
    """Its kind, for messages."""
    is_earlier_version: Callable[[Path], bool]
    """Whether an existing file's contents show that the same option wrote it."""


def write_files(files: Sequence[SmallFile], source: BundleReader) -> None:
    """Publish small files that were made from a bundle. Each replaces only an empty file or its own kind."""
    files = [file._replace(path=real_output(file.path)) for file in files]
    if len({file.path.resolve() for file in files}) < len(files):
        raise UsageError("two outputs have the same path; give each its own")
    for file in files:
        check_free(file.path, force=True)
        if file.path.exists() and file.path.stat().st_size:
            _check_replaceable(file, source)
    for _, group in groupby(files, lambda file: file.path.parent):  # a rename cannot leave its file system
        together = list(group)
        with Workspace(together[0].path) as workspace:
            finished = {file.path: workspace.folder / str(number) for number, file in enumerate(together)}
            for file in together:
                finished[file.path].write_bytes(file.data)
            workspace.publish(finished)


def _check_replaceable(file: SmallFile, source: BundleReader) -> None:
    path = file.path
    source.refuse_as_output(path)
    if _may_hold_utterances(path) or path in indexed_files(path.parent):
        raise SpeechpackError(f"{path} is a bundle, and would be lost; choose another output")
    refuse_sources(source, [path])
    is_same = path.stat().st_size == len(file.data) and path.read_bytes() == file.data
    if not is_same and not file.is_earlier_version(path):
        raise not_ours(path, file.what)
