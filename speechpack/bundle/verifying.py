"""Checks a bundle against its own checksums."""

from collections.abc import Iterator

from zlib_ng.zlib_ng import crc32

from speechpack.bundle import schema
from speechpack.bundle.checksums import checksums
from speechpack.bundle.file import BundleFile
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError

_ADVICE = "`speechpack inspect --verify` lists all damage, and `prepare --force` builds the bundle again"


def checked_blocks(bundle: BundleReader, name: str, index: int) -> Iterator[Array]:
    """An utterance's rows, a few at a time, ending in an error if their checksum is wrong."""
    crc = 0
    for block in bundle.blocks(name, index):
        crc = crc32(block.data, crc)
        yield block
    file, position = bundle.locate(index)
    stored = file.column(f"crc32/{name}")
    if stored is not None and crc != stored[position]:
        raise BundleError(f"{bundle.name}: stream {name!r} of {bundle[index].id!r} is damaged; {_ADVICE}")


def damaged_rows(bundle: BundleReader) -> Iterator[tuple[int, str]]:
    """Yield each utterance and stream that cannot be read, or whose checksum is wrong."""
    for index in range(len(bundle)):
        bundle.locate(index)  # a shard that cannot be opened is an error of its own
        for name in bundle.streams:
            try:
                for _ in checked_blocks(bundle, name, index):
                    pass
            except BundleError:
                yield index, name


def changed_objects(file: BundleFile, *, count_added: bool = False) -> list[str]:
    """The datasets and attributes, rows aside, that are not as they were written."""
    if not file.header:
        return []
    with file.hdf.reading() as h5:
        stored = file.hdf.document(schema.CHECKSUMS)
        found = checksums(h5, None if count_added else stored)
        return [name for name in stored | found if stored.get(name) != found.get(name)]


def refuse_changed(bundle: BundleReader) -> None:
    """Refuse to copy damaged data, which would get a valid checksum in the copy."""
    for file in bundle.files:
        if changed := changed_objects(file):
            raise BundleError(f"{file.hdf.path}: {changed[0]} is not as it was written; {_ADVICE}")


def is_unmodified(bundle: BundleReader) -> bool:
    """Whether every byte is as speechpack wrote it, with nothing added."""
    if not bundle.has_checksums or any(changed_objects(file, count_added=True) for file in bundle.files):
        return False
    return next(damaged_rows(bundle), None) is None
