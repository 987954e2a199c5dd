"""A bundle's checksums: taken when it is sealed, and compared when it is verified or copied."""

import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import h5py
import numpy as np
from zlib_ng.zlib_ng import crc32

from speechpack.bundle import schema
from speechpack.bundle.files import BundleFile
from speechpack.bundle.reader import DAMAGE_ADVICE, BundleReader
from speechpack.core.arrays import spans
from speechpack.core.errors import BundleError, SpeechpackError

_ROWS = re.compile(f"{schema.INPUTS}|{schema.TARGETS}/.*|{schema.encoded_path('.*')}")


def checksums(h5: Any, only: Collection[str] | None = None) -> dict[str, int]:
    """A CRC-32 of every attribute and dataset. Streams have one per utterance, so only their shapes count."""
    found: dict[str, int] = {}

    def add(name: str, is_dataset: bool) -> None:
        item = h5py.h5o.open(h5.id, (name or "/").encode())  # h5py's low-level objects are several times cheaper
        if h5py.h5a.get_num_attrs(item):
            attributes = h5[name or "/"].attrs
            for key in attributes:
                if only is None or f"{name}@{key}" in only:
                    found[f"{name}@{key}"] = zlib.crc32(np.asarray(attributes[key]).tobytes())
        if is_dataset and name != schema.CHECKSUMS and (only is None or name in only):
            found[name] = _dataset_checksum(item, is_rows=bool(_ROWS.fullmatch(name)))

    add("", is_dataset=False)
    h5py.h5o.visit(h5.id, lambda name, info: add(name.decode(), info.type == h5py.h5o.TYPE_DATASET), info=True)
    return found


def _dataset_checksum(dataset: Any, *, is_rows: bool) -> int:
    dtype, shape = dataset.dtype, dataset.shape
    checksum = zlib.crc32(f"{dtype.str}{list(shape)}".encode())
    if is_rows or not shape or not dataset.get_offset() or dtype.hasobject:
        return checksum
    space = dataset.get_space()
    for start, stop in spans(shape[0], 1 << 20):
        piece = np.empty((stop - start, *shape[1:]), dtype)
        space.select_hyperslab((start, *(0 for _ in shape[1:])), piece.shape)
        dataset.read(h5py.h5s.create_simple(piece.shape), space, piece)
        checksum = zlib.crc32(piece.data, checksum)
    return checksum


def damaged_rows(bundle: BundleReader) -> Iterator[tuple[int, str]]:
    """Yield each utterance and stream that cannot be read, or whose checksum is wrong."""
    for index in range(len(bundle)):
        file, _ = bundle.locate_rows(index)  # a shard that cannot be opened is an error of its own
        for name in bundle.streams:
            if file.streams[name].store == "source":
                bundle.sources_of(index)  # and so is a corpus that is not there
            try:
                for _ in bundle.checked_blocks(name, index):
                    pass
            except SpeechpackError:
                yield index, name


def has_whole_rows(file: BundleFile) -> bool:
    """Whether the bytes that it holds itself match their checksums."""
    for name in file.streams if file.positions is None else ():
        stored = file.read_column(f"{schema.CRC}/{name}")
        if not isinstance(stored, np.ndarray):
            return False
        for index, expected in enumerate(stored.tolist()):
            if reduce(lambda crc, block: crc32(block.data, crc), file.stored_blocks(name, index), 0) != expected:
                return False
    return True


def changed_objects(file: BundleFile, *, count_added: bool = False) -> list[str]:
    """The datasets and attributes, rows aside, that are not as they were written."""
    if not file.header:
        return []
    with file.opened().hdf.reading() as h5:
        stored = file.hdf.document(schema.CHECKSUMS)
        found = checksums(h5, None if count_added else stored)
        return [name for name in stored | found if stored.get(name) != found.get(name)]


def added_objects(file: BundleFile) -> list[str]:
    """The datasets and attributes that another program has added."""
    if not file.header:
        return []
    with file.hdf.reading() as h5:
        return sorted(checksums(h5).keys() - file.hdf.document(schema.CHECKSUMS).keys())


def refuse_changed(bundle: BundleReader) -> None:
    """Refuse to copy damaged data, which would get a valid checksum in the copy."""
    for file in bundle.files:
        if changed := changed_objects(file):
            raise BundleError(f"{file.hdf}: {changed[0]} is not as it was written; {DAMAGE_ADVICE}")


def is_unmodified(file: BundleFile, *, check_rows: bool = True) -> bool:
    """Whether every byte is as speechpack wrote it, with nothing added."""
    if not file.header or changed_objects(file, count_added=True):
        return False
    with suppress(BundleError):
        return not check_rows or has_whole_rows(file.opened())
    return False
