"""Reads MP3 headers. Without a Xing frame a file declares no length, and libsndfile would stop at an estimate."""

import re
from functools import lru_cache
from typing import NamedTuple

from speechpack.audio import sndfile
from speechpack.audio.header import TAGS, Header, Note, bad_header
from speechpack.audio.source import AudioBytes

_LOW_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_KILOBITS = {  # by (is MPEG-1, layer)
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 2): _LOW_RATES,
    (False, 3): _LOW_RATES,
}
_SEARCH_BYTES = 1 << 13
_MOST_FRAME_BYTES, _SECTOR_BYTES = 1441, 512
_XING = re.compile(rb"(?:Xing|Info)\0\0\0(.)(.{8})", re.DOTALL)
_XING_FIELD_BYTES = (4, 4, 100, 4)  # each is there if its bit of the flags is set
_ENCODERS = (b"LAME", b"Lavf", b"Lavc")
_DECODER_DELAY = 529
_MOST_DELAY = 2 * 1152  # of an encoder and the decoder together


class _Frame(NamedTuple):
    size: int
    samples: int
    rate: int
    channels: int


@lru_cache(1 << 12)
def _frame(head: bytes) -> _Frame | None:
    if len(head) < 4 or head[0] != 0xFF or head[1] < 0xE0:
        return None
    version, layer, speed, rate_code = (
        head[1] >> 3 & 3,
        4 - (head[1] >> 1 & 3),
        head[2] >> 4,
        head[2] >> 2 & 3,
    )
    if version == 1 or layer not in (2, 3) or speed in (0, 15) or rate_code == 3:
        return None
    rate = (44100, 48000, 32000)[rate_code] // (4, 0, 2, 1)[version]
    samples = 576 if layer == 3 and version != 3 else 1152
    size = samples * 125 * _KILOBITS[version == 3, layer][speed - 1] // rate + (head[2] >> 1 & 1)
    return _Frame(size, samples, rate, 1 if head[3] >> 6 == 3 else 2)


def skip_tags(source: AudioBytes, position: int = 0) -> int:
    """The position after any ID3v2 tags."""
    while len(head := source.read(position, 10)) == 10 and head.startswith(b"ID3"):
        position += 10 + sum(byte << 7 * n for n, byte in enumerate(head[:5:-1]))
        if head[5] & 16:  # the tag has a footer
            position += 10
    return position


def find_frame(source: AudioBytes, position: int) -> int | None:
    """Where a run of MPEG frames starts, at or soon after ``position``."""
    for match in re.finditer(rb"\xff(?=[\xe2-\xff])", source.read(position, _SEARCH_BYTES)):
        at = start = position + match.start()
        for _ in range(4):
            if not (frame := _frame(source.read(at, 4))):
                break
            at += frame.size
            if at >= source.size and start == position:
                return start
        else:
            return start
    return None


def find_start(source: AudioBytes, position: int) -> int | None:
    """The same for a file's first frame. One that lies right at ``position`` counts, even if damage follows it."""
    found = find_frame(source, position)
    return position if found is not None and _frame(source.read(position, 4)) else found


def read_mpeg(source: AudioBytes, start: int) -> Header:
    first = _frame(source.read(start, 4))
    assert first is not None
    xing = _XING.search(source.read(start, first.size), 0, 56)
    after_xing = start + first.size if xing else start
    if not (xing and xing[1][0] & 1 and any(xing[2][:4])):
        counted = _count_frames(source, after_xing, first)
        return counted.replace(damaged_at=0) if _has_lost_its_start(source, start) else counted
    size = int.from_bytes(xing[2][4:], "big") if xing[1][0] & 2 else 0
    frames, damaged_at = _gapless_length(xing, first) or sndfile.read_header(source, start=start).frames, None
    if 0 < size < source.size - start and (following := find_frame(source, skip_tags(source, start + size))):
        counted = _count_frames(source, after_xing, first)
        extra_frames = counted.frames // first.samples - int.from_bytes(xing[2][:4])
        if counted.damaged_at is not None and counted.damaged_at < frames:
            damaged_at = max(0, counted.damaged_at - _MOST_DELAY)
        elif extra_frames > 0 and _needs_earlier_frame(source, following):  # as when a download repeats a piece
            damaged_at = 0
        else:  # files were joined
            return counted
    is_whole = 0 < size <= source.size - start and frames < 200 * source.size
    return Header(first.rate, first.channels, frames, frames, "xing", is_whole, True, start, damaged_at=damaged_at)


def _needs_earlier_frame(source: AudioBytes, start: int) -> bool:
    """Whether a frame has some of its bits in the one before. The first of a file never has."""
    head = source.read(start, 8).ljust(8, b"\0")
    side_info = head[4:6] if head[1] & 1 else head[6:]  # a checksum may come first
    is_layer_3, is_mpeg_1 = head[1] >> 1 & 3 == 1, head[1] >> 3 & 3 == 3
    return is_layer_3 and int.from_bytes(side_info) >> (7 if is_mpeg_1 else 8) > 0


def _has_lost_its_start(source: AudioBytes, start: int) -> bool:
    """Whether other bytes stand in the place of its first frames.

    A capture of a broadcast also begins in the middle, but with the rest of a frame.
    """
    after_tags = skip_tags(source)
    may_be_rest = not after_tags and start < _MOST_FRAME_BYTES and any(source.read(0, min(start, _SECTOR_BYTES)))
    return start > after_tags and not may_be_rest and _needs_earlier_frame(source, start)


def first_damage(source: AudioBytes, header: Header) -> int | None:
    """In a file that declares its length. The decoder passes over what is no frame, without a word."""
    first = _frame(source.read(header.offset, 4))
    assert first is not None
    counted = _count_frames(source, header.offset + first.size, first)
    position, xing = counted.damaged_at, _XING.search(source.read(header.offset, first.size), 0, 56)
    assert xing is not None
    if position is None and header.exact and counted.frames < header.frames:
        position = counted.frames
    lacks_frames = counted.frames < int.from_bytes(xing[2][:4]) * first.samples
    is_smaller = xing[1][0] & 2 and int.from_bytes(xing[2][4:]) > source.size - header.offset
    if position is None and lacks_frames and is_smaller and not counted.notes:
        return 0  # a download seldom stops just between two frames, so whole ones are lost, and nothing shows where
    return position and max(0, position - _MOST_DELAY)


def _gapless_length(xing: re.Match[bytes], first: _Frame) -> int | None:
    """The samples that the decoder will give, if the encoder has noted what it added at both ends."""
    skipped = sum(size for bit, size in enumerate(_XING_FIELD_BYTES) if xing[1][0] >> bit & 1)
    tag = xing.string[xing.end(1) + skipped :]
    if len(tag) < 36 or not tag.startswith(_ENCODERS):
        return None
    delay, padding = divmod(int.from_bytes(tag[21:24]), 1 << 12)
    return max(0, int.from_bytes(xing[2][:4]) * first.samples - delay - max(padding, _DECODER_DELAY))


def _count_frames(source: AudioBytes, start: int, first: _Frame) -> Header:
    position, held, breaks = start, 0, []
    notes: tuple[Note, ...] = ()
    while position < source.size:
        frame = _frame(source.read(position, 4))
        if frame is None:
            following = find_frame(source, skip_tags(source, position))
            other_bytes = source.read(position, _SEARCH_BYTES)
            is_tag = other_bytes.lstrip(b"\0").startswith(TAGS)
            if following is None:
                if any(other_bytes) and not is_tag:
                    notes = (("trailing_data", "bytes that are not MP3 frames follow the sound, and were left out"),)
                break
            if not is_tag:
                breaks.append(max(0, held - first.samples))  # the frame before has lost its end
            position = following
        elif frame.rate != first.rate or frame.channels != first.channels:
            raise bad_header("the rate or the channels change within the file")
        elif (position := position + frame.size) > source.size:
            notes = (("cut_frame", "the last MP3 frame is incomplete and no length is declared; it may be cut short"),)
        else:
            held += first.samples
    return Header(
        first.rate,
        first.channels,
        held,
        held,
        "mpeg",
        False,
        True,
        start,
        notes=notes,
        damaged_at=min(breaks, default=None),
    )
