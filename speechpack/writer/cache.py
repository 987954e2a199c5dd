"""What a ``Writer`` has been given, in a log or in its earlier output, and the digests that identify an utterance."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.api.bundle import recipe_of
from speechpack.bundle.draft import read_blocks
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError
from speechpack.storage import system
from speechpack.storage.files import FileSlice, write_at

DIGEST_COLUMN = "cache_digest"
SKIPPED = "left_out_by_writer"
_FRONT = struct.Struct("<III")  # the size of a record's description, and the CRC-32 of that and of its rows


class Result(msgspec.Struct, array_like=True, gc=False):
    """One utterance's rows, or why it has none."""

    id: str
    digest: bytes
    """Of all that it was made from, if there is a cache."""
    lengths: list[int] = []
    """For each declared stream."""
    why_skipped: str | None = None
    place: int = 0
    """The offset of its rows in the log, or its position in the earlier output."""
    is_earlier: bool = False


class Log:
    """Records that each go to the system at once, so a killed run loses at most the last."""

    def __init__(self, path: Path, streams: Mapping[str, StreamInfo]) -> None:
        self._streams, self._end = streams, 0
        self._descriptor = system.open_for_update(path)

    def close(self) -> None:
        os.close(self._descriptor)

    def _sizes(self, lengths: Iterable[int]) -> list[int]:
        return [rows * stream.row_bytes for rows, stream in zip(lengths, self._streams.values(), strict=False)]

    def recover(self) -> Iterator[Result]:
        """Read the whole records. What follows the first that is not is removed."""
        size = os.fstat(self._descriptor).st_size
        file = FileSlice(self._descriptor, size)
        while len(front := file.read(_FRONT.size)) == _FRONT.size:
            described, description_crc, rows_crc = _FRONT.unpack(front)
            if not 0 < described <= size - self._end or crc32(description := file.read(described)) != description_crc:
                break
            result = msgspec.msgpack.decode(description, type=Result)
            result.place = file.tell()
            if crc32(file.read(sum(self._sizes(result.lengths)))) != rows_crc:
                break
            self._end = file.tell()
            yield result
        os.ftruncate(self._descriptor, self._end)

    def add(self, result: Result, rows: Iterable[Array]) -> None:
        """If this fails, the next record takes its place."""
        description, data = msgspec.msgpack.encode(result), b"".join(block.data for block in rows)
        front = _FRONT.pack(len(description), crc32(description), crc32(data)) + description
        write_at(self._descriptor, front + data, self._end)
        result.place = self._end + len(front)
        self._end = result.place + len(data)

    def blocks(self, name: str, result: Result) -> Iterator[Array]:
        number = list(self._streams).index(name)
        offset = result.place + sum(self._sizes(result.lengths)[:number])
        return read_blocks(self._descriptor, self._streams[name], offset, result.lengths[number])


def earlier_results(
    output: BundleReader, names: list[str], is_wanted: Callable[[str, bytes], bool]
) -> Iterator[Result]:
    """Those of a cached run's bundle that are wanted, by their id and digest, and are undamaged."""
    assert output.header and output.header.cache
    digests = output.numbers(DIGEST_COLUMN)
    for index, (id, digest) in enumerate(zip(output.ids, map(bytes, () if digests is None else digests), strict=False)):
        if is_wanted(id, digest):
            with suppress(BundleError):
                lengths = [sum(map(len, output.checked_blocks(name, index))) for name in names]
                yield Result(id, digest, lengths, place=index, is_earlier=True)
    reasons = {entry.id: entry.detail for entry in output.ledger().skipped if entry.reason == SKIPPED}
    for id, digest in output.header.cache["skipped"].items():
        if id in reasons and is_wanted(id, bytes.fromhex(digest)):
            yield Result(id, bytes.fromhex(digest), why_skipped=reasons[id])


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
