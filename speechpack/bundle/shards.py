"""A folder of shards and its index."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from speechpack.bundle import schema
from speechpack.core.errors import BundleError
from speechpack.storage.hdf import HdfFile

INDEX = "index.json"
_SHARD = re.compile(r"\d{5,}\.h5")


def shard_name(number: int) -> str:
    return f"{number:05}.h5"


def shards_in(folder: Path) -> list[Path]:
    """The files that are named like shards, whether or not an index lists them."""
    return sorted(path for path in folder.glob("*.h5") if _SHARD.fullmatch(path.name))


def fingerprint(file: HdfFile) -> int:
    """A number that tells one shard from any other, so that runs cannot be mixed."""
    return zlib.crc32(file.array(schema.CHECKSUMS).tobytes())


def write_index(path: Path, shards: list[Path]) -> None:
    """List finished shards, under the names that they are about to get."""
    entries = []
    for number, shard in enumerate(shards):
        file = HdfFile(shard)
        count = len(file.dataset(schema.TAGS))
        entries.append({"file": shard_name(number), "utterances": count, "checksum": fingerprint(file)})
        file.close()
    path.write_text(json.dumps({schema.VERSION: schema.FORMAT_VERSION, "shards": entries}, indent=1) + "\n")


def read_index(folder: Path) -> dict[Path, int]:
    """The path and fingerprint of each shard."""
    path = folder / INDEX
    if not path.is_file():
        raise BundleError(
            f"{folder} is not a bundle: it has no {INDEX}. Name the .h5 files themselves, or, if "
            "`prepare --shard-size` was stopped here, run it again"
        )
    try:
        index: Any = json.loads(path.read_bytes())
        if index[schema.VERSION] > schema.FORMAT_VERSION:
            raise BundleError(f"{path} has bundle format version {index[schema.VERSION]}; upgrade speechpack")
        if not index["shards"] or not all(_SHARD.fullmatch(entry["file"]) for entry in index["shards"]):
            raise ValueError("bad shard names")
        return {folder / entry["file"]: entry["checksum"] for entry in index["shards"]}
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is not an index of shards; build the folder again") from error
