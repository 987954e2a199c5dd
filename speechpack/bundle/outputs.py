"""What a new bundle, or a small file made from one, may replace. ``storage.ownership`` has the rule."""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from itertools import count, groupby, takewhile
from pathlib import Path
from typing import NamedTuple

from speechpack.bundle import schema
from speechpack.bundle.checksums import is_unmodified
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import INDEX, indexed_files, named_like_shards, shard_name
from speechpack.core.errors import BundleError, SpeechpackError, UsageError, option
from speechpack.storage.files import digest_of
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.ownership import (
    UNPROVEN,
    add_label,
    check_replaceable,
    has_valid_label,
    has_valid_mark,
    marked,
    refuse_existing,
)
from speechpack.storage.workspace import Workspace, real_output


def doubt_about(
    bundle: BundleReader, made_by: str, *, check_rows: bool = True, vouched: Container[Path] = ()
) -> str | None:
    """Why a bundle is not this command's own output, or None if it is.

    A caller may check the rows as it reads them, or know that the ``vouched`` files are as they were written.
    """
    if not bundle.header or bundle.header.made_by != made_by:
        return f"was not written by `{made_by}`"
    if all(file.hdf.absolute_path in vouched or is_unmodified(file, check_rows=check_rows) for file in bundle.files):
        return None
    return f"was changed or damaged after `{made_by}` wrote it"


def check_output(output: Path, *, sharded: bool, force: bool, doubt: str | None = "already exists") -> None:
    """Refuse an output that is in the way of a new bundle, before any work is done."""
    if not sharded:
        if output.is_dir():
            raise SpeechpackError(f"{output} is a folder; name a file such as corpus.h5, or add {option('shard_size')}")
        if output in indexed_files(output.parent):
            raise SpeechpackError(f"{output} belongs to the set of shards in {output.parent}; choose another output")
        is_alike = output.suffix.lower() in (".h5", ".hdf5", ".hdf") or (output.is_file() and is_hdf(output))
        check_replaceable(output, "a bundle", is_alike=is_alike, doubt=doubt, force=force)
    elif output.exists():
        if not output.is_dir():
            what = f"{option('shard_size')} writes a folder"
            raise SpeechpackError(f"{output} is a file, and {what}; choose another output")
        earlier = replaceable_shards(output, [output / shard_name(0)])
        if force or doubt is None:
            return
        if earlier:
            raise refuse_existing(output, doubt)
        if any(not path.name.startswith(".") for path in output.iterdir()):
            advice = f"choose another output, or write beside them with {option('force', True)}"
            raise SpeechpackError(f"{output} holds other files; {advice}")


def replaceable_shards(folder: Path, new: Iterable[Path]) -> list[Path]:
    """The files of the set of shards in a folder, index first. Any other file in the way of ``new`` is refused."""
    own = indexed_files(folder)
    if not own:  # the index is lost or damaged
        numbered = (folder / shard_name(number) for number in count())
        shards = {*takewhile(lambda path: _holds(path, schema.ROOT), numbered), *recorded_shards(folder)}
        own = [folder / INDEX, *sorted(shards)] if shards else []
    for path in sorted({folder / INDEX, *new} - set(own)):
        check_replaceable(path, "part of a set of shards", is_alike=False, doubt=UNPROVEN, force=True)
    return own


def recorded_shards(folder: Path) -> list[Path]:
    """The files in a folder whose own header says that they are shards."""
    found = []
    for path in named_like_shards(folder) if folder.is_dir() else ():
        with suppress(BundleError), BundleReader.open([path]) as bundle:
            if bundle.header and "shard_size" in (bundle.header.made_with or {}).get("options", ()):
                found.append(path)
    return found


def _holds(path: Path, name: str) -> bool | None:
    """Whether an HDF5 file has this object. None if it cannot be read."""
    try:
        with HdfFile(path).reading() as h5:
            return name in h5
    except BundleError:
        return None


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


class SmallFile(NamedTuple):
    """An output beside a bundle, such as a report."""

    path: Path
    data: bytes
    """With a blank mark, if its format has room for one."""
    what: str
    """Its kind, for messages."""
    is_alike: Callable[[Path], bool]
    """Whether an existing file is of its kind, so that ``force`` can mean it."""
    is_ours: Callable[[bytes], bool] = has_valid_mark


def write_files(files: Sequence[SmallFile], source: BundleReader, force: bool) -> None:
    """Publish small files that were made from a bundle."""
    files = [file._replace(path=real_output(file.path), data=marked(file.data)) for file in files]
    if len({file.path.resolve() for file in files}) < len(files):
        raise UsageError("two outputs have the same path; give each its own")
    for file in files:
        _check_small_file(file, source, force)
    for _, group in groupby(files, lambda file: file.path.parent):  # a rename cannot leave its file system
        together = list(group)
        with Workspace(together[0].path) as workspace:
            finished = {file.path: workspace.folder / str(number) for number, file in enumerate(together)}
            for file in together:
                finished[file.path].write_bytes(file.data)
                add_label(finished[file.path])
            workspace.publish(finished)


def _check_small_file(file: SmallFile, source: BundleReader, force: bool) -> None:
    path, is_alike, is_ours = file.path, False, False
    if path.is_file():
        if (is_hdf(path) and _holds(path, schema.LENGTHS) is not False) or path in indexed_files(path.parent):
            raise SpeechpackError(f"{path} is a bundle, and would be lost; choose another output")
        refuse_sources(source, [path])
        is_alike, is_ours = file.is_alike(path), has_valid_label(path)
        if not is_ours and (is_alike or path.stat().st_size in (0, len(file.data))):  # others may be too large to read
            old = path.read_bytes()
            is_ours = old in (b"", file.data) or file.is_ours(old)
    check_replaceable(path, file.what, is_alike=is_alike, doubt=None if is_ours else UNPROVEN, force=force)
