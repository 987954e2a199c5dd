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

    def add(name: str, item: Any) -> None:
        for key in item.attrs:
            if only is None or f"{name}@{key}" in only:
                found[f"{name}@{key}"] = zlib.crc32(np.asarray(item.attrs[key]).tobytes())
        if isinstance(item, h5py.Dataset) and name != schema.CHECKSUMS and (only is None or name in only):
            found[name] = zlib.crc32(f"{item.dtype.str}{list(item.shape)}".encode())
            is_rows = name == schema.INPUTS or name.startswith(f"{schema.TARGETS}/")
            if not is_rows and item.shape and item.id.get_offset() and not item.dtype.hasobject:
                for start, stop in spans(len(item), 1 << 20):
                    found[name] = zlib.crc32(item[start:stop].data, found[name])

    add("", h5)
    h5.visititems(add)
    return found
