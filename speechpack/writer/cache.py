"""What a ``Writer`` has been given: in this run, in a stopped one, or in the one that made its earlier output.

What was given before counts for as long as its digest is the same. That covers the cache's name, the declared streams
and the utterance in the base.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import xxhash
from msgspec import Struct
from zlib_ng.zlib_ng import crc32

from speechpack.api.bundle import recipe_of
from speechpack.bundle.copy import Rows
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.spool import Spool, Spooled, as_rows
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError
from speechpack.storage.log import Log

DIGEST_COLUMN = "cache_digest"
SKIPPED = "left_out_by_writer"
_COLUMNS = ("transcript", "raw_transcript", "speaker", "extra", "samples_digest", "trim_start", "trim_stop")


class Submission(Struct, array_like=True, gc=False):
    """One utterance's rows, or why it has none."""

    id: str
    digest: bytes
    """Of all that it was made from, if there is a cache."""
    why_skipped: str | None = None
    lengths: dict[str, int] = {}
    spooled: dict[str, Spooled] = {}
    earlier_index: int | None = None
    """Its position in the earlier output, if its rows are there and not in the spool."""


class Submissions:
    """The latest submission for each utterance. Each is written at once, so a killed run loses at most the last."""

    def __init__(self, spool: Spool, earlier: BundleReader | None, *, is_cached: bool) -> None:
        self._spool, self._earlier = spool, earlier
        self._log = Log(spool.path.with_suffix(".log"), Submission) if is_cached else None
        self.by_id: dict[str, Submission] = {}

    def add(self, submission: Submission, rows: Mapping[str, Array]) -> None:
        submission.lengths = {name: len(own) for name, own in rows.items()}
        submission.spooled = self._spool.add(rows)
        self._spool.flush()
        if self._log:
            self._log.add(submission)
        self.by_id[submission.id] = submission

    def recall(self, is_wanted: Callable[[str, bytes], bool]) -> None:
        """Take those of the earlier output and the log that are wanted, by their id and digest, and are undamaged."""
        if self._earlier:
            self.by_id |= {own.id: own for own in _stored(self._earlier, list(self._spool.streams), is_wanted)}
        for logged in self._log or ():
            if is_wanted(logged.id, logged.digest) and all(self._spool.holds(*own) for own in logged.spooled.items()):
                self.by_id[logged.id] = logged

    def rows(self, name: str, submissions: Sequence[Submission]) -> Rows:
        def blocks(index: int) -> Iterable[Array]:
            own = submissions[index]
            if self._earlier and own.earlier_index is not None:
                return self._earlier.checked_blocks(name, own.earlier_index)
            return self._spool.blocks(name, own.spooled[name]) if own.spooled else ()

        return as_rows(self._spool.streams[name], (own.lengths.get(name, 0) for own in submissions), blocks)


def _stored(output: BundleReader, names: list[str], is_wanted: Callable[[str, bytes], bool]) -> Iterator[Submission]:
    assert output.header and output.header.cache
    digests = output.numbers(DIGEST_COLUMN)
    for index, (id, digest) in enumerate(zip(output.ids, map(bytes, () if digests is None else digests), strict=False)):
        if is_wanted(id, digest):
            with suppress(BundleError):
                lengths = {name: sum(map(len, output.checked_blocks(name, index))) for name in names}
                yield Submission(id, digest, lengths=lengths, earlier_index=index)
    reasons = {entry.id: entry.detail for entry in output.ledger().skipped if entry.reason == SKIPPED}
    for id, digest in output.header.cache["skipped"].items():
        if id in reasons and is_wanted(id, bytes.fromhex(digest)):
            yield Submission(id, bytes.fromhex(digest), reasons[id])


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
