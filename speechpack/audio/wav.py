"""Reads WAV headers. Audio libraries are not used for this, because they hide a wrong declared length."""

import re
import struct

from speechpack.audio import sndfile
from speechpack.audio.header import Header, Note, bad_header, cut_in_header
from speechpack.audio.source import AudioBytes

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_ENCODINGS = {(_PCM, 1): "u1", (_PCM, 2): "i2", (_PCM, 3): "i3", (_PCM, 4): "i4"} | {
    (_FLOAT, 4): "f4",
    (_FLOAT, 8): "f8",
    (6, 1): "alaw",
    (7, 1): "ulaw",
}
# What programs write as the size when their output is a pipe.
_PLACEHOLDERS = (0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_MAX_CHUNKS = 1000
_SLACK_BYTES = 64


def read_wav(source: AudioBytes) -> Header:
    order = ">" if source.read(0, 4) == b"RIFX" else "<"
    format_chunk, start, size = _find_data(source, order)
    if len(format_chunk) < 16:
        raise bad_header("there is no format chunk before the data")
    code, channels, rate, byte_rate, block, bits = struct.unpack_from(f"{order}HHIIHH", format_chunk)
    if code == _EXTENSIBLE and len(format_chunk) >= 26:
        (code,) = struct.unpack_from(f"{order}H", format_chunk, 24)
    if not channels or not block:
        raise bad_header("it gives no channels")
    held = source.size - start
    size, notes = _true_size(source, order, start, size, block)
    if code not in (_PCM, _FLOAT, 6, 7):
        header = sndfile.read_header(source, size, held)._replace(exact=False, lossy=True, notes=notes)
        return header if size > held else header._replace(declared=None)  # a codec's frame count is a guess
    width, odd = divmod(block, channels)
    if odd or (code, width) not in _ENCODINGS or not ((bits + 7) // 8 == width or (bits, width) == (24, 4)):
        raise bad_header(f"{channels} channels of {bits} bits do not make blocks of {block} bytes")
    if byte_rate != rate * block:
        notes += (("bad_header", f"the header's rate ({rate} Hz) and byte rate disagree; check the speed"),)
    frames = min(size, held) // block
    encoding = order + _ENCODINGS[code, width]
    return Header(rate, channels, frames, size // block, "pcm", offset=start, encoding=encoding, notes=notes)


def _find_data(source: AudioBytes, order: str) -> tuple[bytes, int, int]:
    """The format chunk, and the start and declared size of the data."""
    position, format_chunk, long_size = 12, b"", 0
    for _ in range(_MAX_CHUNKS):
        head = source.read(position, 8)
        if len(head) < 8:
            raise cut_in_header()
        name, size = struct.unpack(f"{order}4sI", head)
        position += 8
        if name == b"data":
            return format_chunk, position, long_size if long_size and size == 0xFFFFFFFF else size
        if name == b"fmt ":
            format_chunk = source.read(position, min(size, 40))
        elif name == b"ds64":
            long_size = int.from_bytes(source.read(position + 8, 8), "little")
        elif not _CHUNK_NAME.fullmatch(name):
            break
        position += size + size % 2
    raise bad_header("its chunks do not lead to the data")


def _true_size(source: AudioBytes, order: str, start: int, size: int, block: int) -> tuple[int, tuple[Note, ...]]:
    """Determine the data size when the declared size is a placeholder or leaves extra bytes at the end."""
    held = source.size - start
    if size > held:
        return held if size in _PLACEHOLDERS or size == 0x7FFFF000 // block * block else size, ()
    rest = held - size
    if rest <= _SLACK_BYTES or any(_is_metadata(source, order, start + size + pad) for pad in (0, size % 2)):
        return size, ()
    if size == 0:
        return held, (("bad_header", "the header gives no length, so all bytes after it were taken as audio"),)
    detail = f"{rest:,} bytes follow the declared audio and were left out; if they are audio, fix the header"
    return size, (("trailing_data", detail),)


def _is_metadata(source: AudioBytes, order: str, position: int) -> bool:
    head = source.read(position, 8)
    if head.startswith((b"ID3", b"TAG", b"LIST", b"APETAG")):
        return True
    name, size = struct.unpack(f"{order}4sI", head)
    return bool(_CHUNK_NAME.fullmatch(name)) and name != b"RIFF" and size <= source.size - position - 8
