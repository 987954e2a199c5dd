"""The checksums of everything in a bundle except its rows."""

import zlib
from collections.abc import Collection
from typing import Any

import h5py
import numpy as np

from speechpack.bundle import schema
from speechpack.core.arrays import spans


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
            found[name] = _dataset_checksum(
                item, is_rows=name == schema.INPUTS or name.startswith(f"{schema.TARGETS}/")
            )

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
