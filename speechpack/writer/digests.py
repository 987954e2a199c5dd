"""What a ``Writer``'s cache knows an utterance by: a digest of all that the user's code can read of it."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.api.reader import recipe_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.writer.results import DIGEST_COLUMN

_COLUMNS = ("transcript", "raw_transcript", "speaker", "extra", "samples_digest", "trim_start", "trim_stop")


def key_digest(cache: str, streams: Mapping[str, StreamInfo]) -> str:
    declared = [(name, s.dtype.str, s.shape, s.dim, s.labels, s.described()) for name, s in streams.items()]
    return xxhash.xxh3_128_hexdigest(ascii((cache, declared)).encode())


def made_under(bundle: BundleReader, key: str) -> bool:
    return bool(bundle.header and bundle.header.cache and bundle.header.cache["key"] == key)


def utterance_digests(base: BundleReader, key: str) -> Array:
    """(utterances, 16) uint8."""
    if made_under(base, key) and (own := base.numbers(DIGEST_COLUMN)) is not None:
        return own  # it is the earlier output, whose new streams were no part of the input
    base.load_columns([*_COLUMNS, *(f"crc32/{name}" for name in base.streams)])
    columns: list[Iterable[object]] = []
    for name in _COLUMNS:
        # A column that no utterance needs is not stored, and that may change as the corpus grows.
        numbers, texts = base.numbers(name), base.texts(name)
        columns.append((texts or [""] * len(base)) if numbers is None else (value.tobytes() for value in numbers))
    columns += [_row_digests(base, name) for name in base.streams]
    shared = key, list(base.streams), (recipe_of(base) or {}).get("audio")
    digests = (xxhash.xxh3_128_digest(ascii((shared, facts)).encode()) for facts in zip(*columns, strict=True))
    return np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 16)


def _row_digests(base: BundleReader, name: str) -> Iterator[int]:
    """Symbols count and not their ids, which move when a corpus gains a character or a speaker."""
    stream, stored = base.streams[name], base.numbers(f"crc32/{name}")
    if stream.labels and "symbolic" in stream.traits:
        symbols = np.array([crc32(label.encode()) for label in stream.labels], np.uint32)
        return (crc32(symbols[base.read(name, index)]) for index in range(len(base)))
    if stored is not None and base.has_checksums:
        return map(int, stored)
    return (crc32(base.read(name, index)) for index in range(len(base)))
