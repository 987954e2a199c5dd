"""What a ``Writer`` has been given: in this run, in a stopped one, or in the one that made its earlier output.

What was given before counts for as long as its digest is the same. That covers the cache's name, the declared streams
and the utterance in the base, but not its id. What the present base has no use for goes into the spare file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from msgspec import Struct
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from speechpack.api.bundle import recipe_of
from speechpack.bundle.copy import Rows
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.spool import Spool, Spooled, as_rows
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError
from speechpack.storage.log import Log
from speechpack.writer.spare import SpareFile, SpareResult, write_spare

DIGEST_COLUMN = "cache_digest"
SKIPPED = "left_out_by_writer"
_COLUMNS = ("transcript", "raw_transcript", "speaker", "extra", "samples_digest", "trim_start", "trim_stop")


class Submission(Struct, array_like=True, gc=False):
    """One utterance's rows, or why it has none."""

    id: str
    digest: bytes
    """Of all that it was made from, if there is a cache."""
    sound: bytes = b""
    """The digest of its samples, if there is a cache and the base has one."""
    why_skipped: str | None = None
    lengths: dict[str, int] = {}
    spooled: dict[str, Spooled] = {}
    earlier_index: int | None = None
    """Its position in the earlier output, if its rows are there and not in the spool."""
    spare_offset: int | None = None
    """Its place in the spare file, if its rows are there."""

    @property
    def is_blank(self) -> bool:
        """In the log, a blank one takes back what was logged for that utterance."""
        return not self.lengths and self.why_skipped is None


class Submissions:
    """The latest submission for each utterance. Each is written at once, so a killed run loses at most the last."""

    def __init__(self, spool: Spool, earlier: BundleReader | None, spare: SpareFile, key: str | None) -> None:
        self._spool, self._earlier, self._spare, self._key = spool, earlier, spare, key or ""
        self._log = Log(spool.path.with_suffix(".log"), Submission) if key else None
        self._unused: list[Submission] = []
        self.by_id: dict[str, Submission] = {}

    def add(self, submission: Submission, rows: Mapping[str, Array]) -> None:
        submission.lengths = {name: len(own) for name, own in rows.items()}
        submission.spooled = self._spool.add(rows)
        self._spool.flush()
        if self._log:
            self._log.add(submission)
        self.by_id[submission.id] = submission

    def recall(self, wanted: Sequence[Submission]) -> None:
        """Find the earlier result for each of these blank ones: its own, or else that of its sound under another id."""
        known = {(own.id, own.digest): own for own in (*self._stored(), *self._spared(), *self._logged())}
        by_digest = {own.digest: own for own in sorted(known.values(), key=lambda own: bool(own.lengths))}
        used = set()
        for blank in wanted:
            found = known.get((blank.id, blank.digest)) or (by_digest.get(blank.digest) if blank.sound else None)
            if found:
                self.by_id[blank.id] = replace(found, id=blank.id, sound=blank.sound)
                used.add((found.id, found.digest))
        renewed = {(blank.id, blank.sound) for blank in wanted if blank.sound}
        self._unused = [own for key, own in known.items() if key not in used and (own.id, own.sound) not in renewed]

    def _stored(self) -> Iterator[Submission]:
        """Those of the earlier output that are undamaged."""
        if (output := self._earlier) is None:
            return
        assert output.header and output.header.cache
        digests = output.numbers(DIGEST_COLUMN)
        for index, own in enumerate(() if digests is None else blank_submissions(output, digests)):
            with suppress(BundleError):
                lengths = {name: sum(map(len, output.checked_blocks(name, index))) for name in self._spool.streams}
                yield replace(own, lengths=lengths, earlier_index=index)
        reasons = {entry.id: entry.detail for entry in output.ledger().skipped if entry.reason == SKIPPED}
        for id, digest in output.header.cache["skipped"].items():
            if id in reasons:
                yield Submission(id, bytes.fromhex(digest), why_skipped=reasons[id])

    def _spared(self) -> Iterator[Submission]:
        for offset, own in self._spare.results(self._key):
            lengths = {name: len(data) // self._spool.streams[name].row_bytes for name, data in own.rows.items()}
            yield Submission(own.id, own.digest, own.sound, own.why_skipped, lengths, spare_offset=offset)

    def _logged(self) -> list[Submission]:
        """Those of stopped runs that are undamaged."""
        whole = (own for own in self._log or () if all(self._spool.holds(*place) for place in own.spooled.items()))
        return [own for own in {(own.id, own.digest): own for own in whole}.values() if not own.is_blank]

    def take_back(self, submissions: Iterable[Submission]) -> bool:
        """Have a later run ask for these again. Returns whether the log holds any others."""
        for own in submissions:
            self.add(Submission(own.id, own.digest), {})
        return bool(self._logged())

    def _blocks(self, name: str, own: Submission) -> Iterable[Array]:
        if not own.lengths:
            return ()
        if self._earlier and own.earlier_index is not None:
            return self._earlier.checked_blocks(name, own.earlier_index)
        if own.spare_offset is not None:
            stream = self._spool.streams[name]
            return [np.frombuffer(self._spare.rows(own.spare_offset, name), stream.dtype).reshape(-1, *stream.shape)]
        return self._spool.blocks(name, own.spooled[name])

    def rows(self, name: str, submissions: Sequence[Submission]) -> Rows:
        lengths = (own.lengths.get(name, 0) for own in submissions)
        return as_rows(self._spool.streams[name], lengths, lambda index: self._blocks(name, submissions[index]))

    def write_unused(self, path: Path) -> None:
        """Write the next spare file."""
        write_spare(path, map(self._as_spare, self._unused))

    def _as_spare(self, own: Submission) -> SpareResult:
        rows = {name: b"".join(block.tobytes() for block in self._blocks(name, own)) for name in own.lengths}
        return SpareResult(self._key, own.id, own.digest, own.sound, own.why_skipped, rows)


def blank_submissions(bundle: BundleReader, digests: Array) -> list[Submission]:
    """One for each utterance, with no result yet."""
    stored = bundle.numbers("samples_digest")
    sounds = [b""] * len(bundle) if stored is None else [own.tobytes() if own.any() else b"" for own in stored]
    return list(map(Submission, bundle.ids, map(bytes, digests), sounds))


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
