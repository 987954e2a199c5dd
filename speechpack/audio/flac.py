"""FLAC: its header, and its samples from any start. The kernel decodes what it takes, and libsndfile the rest."""

import hashlib
import re
import struct
from collections.abc import Iterator

import numpy as np

from speechpack import kernel
from speechpack.audio import sndfile
from speechpack.audio.header import BLOCK_SAMPLES, TAGS, Header, bad_header, cut_in_header, truncated, undecodable
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.kernel import MAX_FLAC_DEPTH, FlacFormat, FlacFrame, Kernel

_START = struct.Struct(">4xB3xHH6xQ16s")  # the signature, and the first block of metadata
_ANOTHER_FILE = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_MAX_SAMPLES_PER_BYTE = 50  # a FLAC that claims more is decoded to check its length
_MAX_BLOCK = 1 << 16
_NUMBER_OFFSET = 4  # in a frame
_MAX_METADATA_BLOCKS = 10_000
_WINDOW_BYTES = 1 << 20  # for each channel; the largest frame has a fifth of this
_PROBE_BYTES = 1 << 15  # enough to hold a whole frame of most streams, wherever it starts


def read_header(source: AudioBytes, start: int = 0) -> Header:
    if source.size < start + _START.size:
        raise cut_in_header()
    fields = _START.unpack(source.read(start, _START.size))[3]
    rate, channels, frames = fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1
    if not frames:  # written to a pipe
        return Header(rate, channels, source.size // channels, None, "flac", exact=False, offset=start)
    is_exact = frames < _MAX_SAMPLES_PER_BYTE * source.size
    return Header(rate, channels, frames, frames, "flac", exact=is_exact, offset=start)


def blocks(source: AudioBytes, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    """Yield (samples, channels) float32."""
    first_block, least_size, most_size, fields, md5 = _START.unpack(source.read(header.offset, _START.size))
    format, engine = FlacFormat(header.rate, header.channels, (fields >> 36 & 31) + 1), kernel.choose()
    if engine and first_block & 0x7F == 0 and format.depth <= MAX_FLAC_DEPTH:
        stream = _Stream(engine, source, header, format)
        if least_size == most_size or not stream.may_be_of_early_encoder():
            return stream.blocks(start, stop)
    if not start and _ANOTHER_FILE.search(source.whole_if_small(), header.offset + 1):
        raise _joined()
    decoded = sndfile.blocks(source, header, start, min(filter(None, (stop, header.declared)), default=None))
    can_be_checked = any(md5) and not start and stop is None and format.depth <= MAX_FLAC_DEPTH
    return _with_md5_checked(decoded, format.depth, md5) if can_be_checked else decoded


def _with_md5_checked(blocks: Iterator[Array], depth: int, expected: bytes) -> Iterator[Array]:
    """libsndfile puts silence in the place of missing frames, and believes a header that understates the length."""
    md5, width = hashlib.md5(usedforsecurity=False), (depth + 7) // 8
    for block in blocks:
        integers = (block * np.float32(1 << depth - 1)).astype("<i4").reshape(-1, 1)
        md5.update(integers.view(np.uint8)[:, :width].tobytes())
        yield block
    if md5.digest() != expected:
        raise Fault("corrupt", "its samples do not match the checksum in its header; fetch the file again")


def _joined() -> Fault:
    return bad_header("several FLAC files are joined, and a decoder reads only the first")


class _Stream:
    """The frames of one file. Positions count samples from the first frame, whatever number that has."""

    def __init__(self, engine: Kernel, source: AudioBytes, header: Header, format: FlacFormat) -> None:
        self._engine, self._source, self._declared, self._format = engine, source, header.declared, format
        self._window = _WINDOW_BYTES * format.channels
        self._first_offset = _after_metadata(source, header.offset)

    def may_be_of_early_encoder(self) -> bool:
        """Some numbered samples without saying so, and only their varying blocks show it (RFC 9639, appendix B.1)."""
        return not self._first_frame().numbers_samples

    def blocks(self, start: int, stop: int | None) -> Iterator[Array]:
        is_first = not start and self._starts_at_zero()
        offset, number, position = (self._first_offset, 0, 0) if is_first else self._seek(start)
        end = min(stop or 1 << 62, self._declared or 1 << 62)
        while position < end:
            room = min(BLOCK_SAMPLES // self._format.channels, end - position + _MAX_BLOCK)
            data = self._source.view(offset, self._window)
            block, used, number = self._engine.decode_flac(self._format, data, number, room)
            if not len(block):
                return self._check_rest(offset)
            offset, first, position = offset + used, position, position + len(block)
            if position > start:
                yield block[max(0, start - first) : end - first]
        if self._declared and (stop is None or stop > self._declared):
            self._check_nothing_follows(offset, position)

    def _check_rest(self, offset: int) -> None:
        """Decoding has stopped before any declared end. Only tags and padding may follow."""
        rest = self._source.read(offset, _PROBE_BYTES)
        if _ANOTHER_FILE.search(rest):
            raise _joined()
        if rest and (self._declared or not rest.startswith(TAGS)):
            raise undecodable()

    def _check_nothing_follows(self, offset: int, position: int) -> None:
        if offset < self._source.size and _ANOTHER_FILE.search(self._source.view(offset, self._window)):
            raise _joined()
        if position != self._declared or (offset < self._source.size and self._frame_from(offset)):
            raise bad_header("the file holds more audio than it declares")

    def _starts_at_zero(self) -> bool:
        """Whether the first frame's number is 0. That of a stream which was cut from a longer one is not."""
        return self._source.read(self._first_offset + _NUMBER_OFFSET, 1) == b"\0"

    def _first_frame(self) -> FlacFrame:
        frame = self._frame_from(self._first_offset)
        if frame is None or frame.offset != self._first_offset:
            raise undecodable()
        return frame

    def _frame_from(self, offset: int) -> FlacFrame | None:
        """The next whole frame, with its offset in the file."""
        for size in (_PROBE_BYTES, self._window):
            if frame := self._engine.find_flac_frame(self._format, self._source.view(offset, size)):
                return frame._replace(offset=offset + frame.offset)
        return None

    def _seek(self, sample: int) -> tuple[int, int, int]:
        """The offset, number and position of the frame from which to decode."""
        first = self._first_frame()
        if first.number and self._declared:  # if the first frames are lost, no position is what it seems
            last, position = self._last_frame_by(first, self._declared - 1)
            if position + last.size < self._declared:
                raise truncated("its first frames are missing, or its header is that of a longer file")
        frame, position = self._last_frame_by(first, sample)
        return frame.offset, frame.number, position

    def _last_frame_by(self, first: FlacFrame, sample: int) -> tuple[FlacFrame, int]:
        """The last whole frame that starts at or before a sample, and its position, by bisection."""
        step = 1 if first.numbers_samples else first.size
        best, position, low, high = first, 0, first.offset + 1, self._source.size
        while low < high and position + best.size <= sample:
            middle = (low + high) // 2
            frame = self._frame_from(middle)
            if frame and position < (found := (frame.number - first.number) * step) <= sample:
                best, position, low = frame, found, frame.offset + 1
            else:
                high = middle
        return best, position


def _after_metadata(source: AudioBytes, start: int) -> int:
    position = start + 4
    for _ in range(_MAX_METADATA_BLOCKS):
        if len(head := source.read(position, 4)) < 4:
            raise cut_in_header()
        position += 4 + int.from_bytes(head[1:])
        if head[0] & 0x80:
            return position
    raise bad_header("its metadata does not lead to the audio")
