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
    stored = bundle.numbers(f"crc32/{name}")
    if stored is not None and bundle.locate(index)[0].header and crc != stored[index]:
        raise BundleError(f"{bundle.name}: stream {name!r} of {bundle[index].id!r} is damaged; {_ADVICE}")


def damaged_rows(bundle: BundleReader) -> Iterator[tuple[int, str]]:
    """Yield each utterance and stream that cannot be read, or whose checksum is wrong."""
    for name in bundle.streams:
        for index in range(len(bundle)):
            try:
                for _ in checked_blocks(bundle, name, index):
                    pass
            except BundleError:
                yield index, name


def changed_objects(part: BundleFile, *, count_added: bool = False) -> list[str]:
    """The datasets and attributes, rows aside, that are not as they were written."""
    if not part.header:
        return []
    with part.file.reading():
        stored = part.file.document(schema.CHECKSUMS)
        found = checksums(part.file.h5, None if count_added else stored)
        return [name for name in stored | found if stored.get(name) != found.get(name)]


def refuse_changed(bundle: BundleReader) -> None:
    """Keep damage from getting a fresh checksum in a copy."""
    for part in bundle.parts:
        if changed := changed_objects(part):
            raise BundleError(f"{part.file.path}: {changed[0]} is not as it was written; {_ADVICE}")
