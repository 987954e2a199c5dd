"""FLAC: its header, and its samples from any start. The kernel decodes what it takes, and libsndfile the rest."""

import hashlib
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from speechpack import kernel
from speechpack.audio import sndfile
from speechpack.audio.header import (
    BLOCK_SAMPLES,
    TAGS,
    Header,
    bad_header,
    cut_in_header,
    damaged,
    truncated,
    undecodable,
)
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.kernel import MAX_FLAC_DEPTH, FlacFormat, FlacFrame, Kernel

_START = struct.Struct(">4xB3xHH6xQ16s")  # the signature, and the first block of metadata
_ANOTHER_FILE = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_LATER_FRAME = re.compile(rb"\xff[\xf8\xf9]..[^\0]", re.DOTALL)  # one whose number is not 0
_MAX_SAMPLES_PER_BYTE = 50  # a FLAC that claims more is decoded to check its length
_MOST_PADDING_BYTES = 64
_MAX_BLOCK = 1 << 16
_MAX_METADATA_BLOCKS = 10_000
_ENDLESS = 1 << 62
_WINDOW_BYTES = 1 << 20  # for each channel; the largest frame has a fifth of this
_PROBE_BYTES = 1 << 15  # enough to hold a whole frame of most streams, wherever it starts


class _Info(NamedTuple):
    """What the first block of metadata says."""

    format: FlacFormat
    declared: int | None
    """None in a file that was written to a pipe."""
    block_size: int | None
    """None if it varies."""
    md5: bytes
    is_for_kernel: bool


def _read_info(source: AudioBytes, start: int) -> _Info:
    if source.size < start + _START.size:
        raise cut_in_header()
    kind, least_size, most_size, fields, md5 = _START.unpack(source.read(start, _START.size))
    format = FlacFormat(fields >> 44, (fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1)
    is_for_kernel = kind & 0x7F == 0 and format.depth <= MAX_FLAC_DEPTH
    return _Info(
        format, fields & (1 << 36) - 1 or None, most_size if least_size == most_size else None, md5, is_for_kernel
    )


def read_header(source: AudioBytes, start: int = 0) -> Header:
    info = _read_info(source, start)
    header = Header(*info.format[:2], info.declared or source.size, info.declared, "flac", offset=start)
    if not info.declared:
        stream = _in_kernel(source, start, info)
        header = header.replace(frames=stream.count_samples() if stream else _count_by_decoding(source, header))
        header = header.replace(exact=stream is not None)
    return header if header.frames < _MAX_SAMPLES_PER_BYTE * source.size else header.replace(exact=False)


def _count_by_decoding(source: AudioBytes, header: Header) -> int:
    """Any fault is left for the segments that reach it."""
    count = 0
    with suppress(Fault):
        for block in sndfile.blocks(source, header, 0, None):
            count += len(block)
    return count or header.frames


def blocks(source: AudioBytes, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    """Yield (samples, channels) float32."""
    info = _read_info(source, header.offset)
    if stream := _in_kernel(source, header.offset, info):
        return stream.blocks(start, stop)
    if not start and _ANOTHER_FILE.search(source.whole_if_small(), header.offset + 1):
        raise _joined()
    is_whole = not start and stop is None
    if info.declared and not is_whole and _LATER_FRAME.match(source.read(_after_metadata(source, header.offset), 5)):
        raise _first_frames_missing()  # libsndfile would seek by their numbers
    decoded = sndfile.blocks(source, header, start, min(filter(None, (stop, info.declared)), default=None))
    can_be_checked = is_whole and any(info.md5) and info.format.depth <= MAX_FLAC_DEPTH
    return _with_md5_checked(decoded, info) if can_be_checked else decoded


def _in_kernel(source: AudioBytes, start: int, info: _Info) -> "_Stream | None":
    """Early encoders numbered samples without saying so, which only their varying blocks show. They are left out."""
    if not (engine := kernel.choose()) or not info.is_for_kernel:
        return None
    stream = _Stream(engine, source, start, info)
    return stream if info.block_size or stream.first_frame().numbers_samples else None


def _with_md5_checked(blocks: Iterator[Array], info: _Info) -> Iterator[Array]:
    """libsndfile puts silence in the place of missing frames, and believes a header that understates the length."""
    md5, depth = hashlib.md5(usedforsecurity=False), info.format.depth
    for block in blocks:
        integers = (block * np.float32(1 << depth - 1)).astype("<i4").reshape(-1, 1)
        md5.update(integers.view(np.uint8)[:, : (depth + 7) // 8].tobytes())
        yield block
    if md5.digest() != info.md5:
        raise Fault("corrupt", "its samples do not match the checksum in its header; fetch the file again")


def _joined() -> Fault:
    return bad_header("several FLAC files are joined, and a decoder reads only the first")


def _first_frames_missing() -> Fault:
    return truncated("its first frames are missing, or its header is that of a longer file")


class _Place(NamedTuple):
    """A whole frame, and the position of its first sample."""

    frame: FlacFrame
    position: int

    @property
    def stop(self) -> int:
        return self.position + self.frame.size


class _Stream:
    """The frames of one file. Positions start at 0, even if it was cut from a longer one and has kept its numbers."""

    def __init__(self, engine: Kernel, source: AudioBytes, start: int, info: _Info) -> None:
        self._engine, self._source, self._info = engine, source, info
        self._window = _WINDOW_BYTES * info.format.channels
        self._first_offset = _after_metadata(source, start)

    def count_samples(self) -> int:
        return self._last_place_by(self._first_place(), _ENDLESS).stop

    def blocks(self, start: int, stop: int | None) -> Iterator[Array]:
        format, declared = self._info.format, self._info.declared
        offset, number, position = self._first_offset, 0, 0
        if start or _LATER_FRAME.match(self._source.read(offset, 5)):
            (offset, number, _, _), position = self._seek(start)
        end = min(stop or _ENDLESS, declared or _ENDLESS)
        while position < end:
            room = min(BLOCK_SAMPLES // format.channels, end - position + _MAX_BLOCK)
            wanted = min(room, end - position) + (self._info.block_size or _MAX_BLOCK)
            usual = min(wanted * format.channels * format.depth // 8, self._window)
            for size in (usual, self._window):  # a segment takes little of a long file
                block, used, following = self._engine.decode_flac(format, self._source.view(offset, size), number, room)
                if len(block):
                    break
            number = following
            if not len(block):
                return self._check_rest(offset, position)
            offset, first, position = offset + used, position, position + len(block)
            if position > start:
                yield block[max(0, start - first) : end - first]
        if declared and (stop is None or stop > declared):
            self._check_nothing_follows(offset, position)

    def _check_rest(self, offset: int, position: int) -> None:
        """Decoding has stopped before any declared end. If none is declared, tags or a little padding may follow."""
        rest = self._source.read(offset, _PROBE_BYTES)
        if _ANOTHER_FILE.search(rest):
            raise _joined()
        is_padding = len(rest) <= _MOST_PADDING_BYTES and not any(rest)
        if rest and (self._info.declared or not (is_padding or rest.startswith(TAGS))):
            raise damaged(position / self._info.format.rate) if self._frame_from(offset) else undecodable()

    def _check_nothing_follows(self, offset: int, position: int) -> None:
        has_more = offset < self._source.size
        if has_more and _ANOTHER_FILE.search(self._source.view(offset, self._window)):
            raise _joined()
        if position != self._info.declared or (has_more and self._frame_from(offset)):
            raise bad_header("the file holds more audio than it declares")

    def first_frame(self) -> FlacFrame:
        """The first that is whole."""
        if (frame := self._frame_from(self._first_offset)) is None:
            raise undecodable()
        return frame

    def _frame_from(self, offset: int) -> FlacFrame | None:
        """The next whole frame, with its offset in the file."""
        for size in (_PROBE_BYTES, self._window):
            if frame := self._engine.find_flac_frame(self._info.format, self._source.view(offset, size)):
                return frame._replace(offset=offset + frame.offset)
        return None

    def _first_place(self) -> _Place:
        """After damage at the start, only the frame's number tells its position."""
        frame = self.first_frame()
        if frame.offset == self._first_offset:
            return _Place(frame, 0)
        if not self._info.declared:
            raise damaged(0)
        return _Place(frame, frame.number * (1 if frame.numbers_samples else frame.size))

    def _seek(self, sample: int) -> _Place:
        """The frame from which to decode."""
        first, declared = self._first_place(), self._info.declared
        if sample < first.position:
            raise damaged(0)
        if first.frame.number and declared and self._last_place_by(first, _ENDLESS).stop != declared:
            raise _first_frames_missing()  # so no position is what it seems
        return self._last_place_by(first, sample)

    def _last_place_by(self, first: _Place, sample: int) -> _Place:
        """The last whole frame that starts at or before a sample, by bisection."""
        step = 1 if first.frame.numbers_samples else first.frame.size
        best, low, high = first, first.frame.offset + 1, self._source.size
        while low < high and best.stop <= sample:
            middle = (low + high) // 2
            frame = self._frame_from(middle)
            position = first.position + (frame.number - first.frame.number) * step if frame else -1
            if frame and best.position < position <= sample:
                best, low = _Place(frame, position), frame.offset + 1
            else:
                high = middle
        return best


def _after_metadata(source: AudioBytes, start: int) -> int:
    position = start + 4
    for _ in range(_MAX_METADATA_BLOCKS):
        if len(head := source.read(position, 4)) < 4:
            raise cut_in_header()
        position += 4 + int.from_bytes(head[1:])
        if head[0] & 0x80:
            return position
    raise bad_header("its metadata does not lead to the audio")
