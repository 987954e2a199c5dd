"""Walks the chunks of WAV, Wave64, AIFF and CAF files, and tells metadata from other bytes after the audio."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from speechpack.audio.header import Note, bad_header, cut_in_header
from speechpack.audio.source import AudioBytes

_NAME = re.compile(rb"[ -~]{4}")
_TAGS = (b"ID3", b"TAG", b"LIST", b"APETAG")
_CLOSING_CHUNK = re.compile(rb"LIST|id3 |ID3 |cue |smpl|bext|iXML|_PMX")
_ID3V1_BYTES = 128
_MAX_CHUNKS = 1000
_SEARCH_BYTES = 1 << 20
SLACK_BYTES = 64
"""So few bytes after the audio are padding."""


class ChunkFormat(NamedTuple):
    """How a container lays out its chunks."""

    first: int
    """The position of the first chunk."""
    head: str
    """The ``struct`` format of a chunk's name and size."""
    alignment: int
    data_name: bytes = b"data"
    size_includes_head: bool = False
    has_plain_names: bool = False
    """Whether a name that is not printable means that the file is damaged."""


class Chunk(Struct, frozen=True, gc=False):
    start: int
    """The position of its content."""
    size: int


def read_chunks(source: AudioBytes, format: ChunkFormat) -> dict[bytes, Chunk]:
    """The chunks up to and including the one with the audio, by the first four bytes of their names."""
    chunks = {}
    for count, (name, chunk) in enumerate(_walk(source, format, format.first), start=1):
        chunks[name] = chunk
        if name == format.data_name:
            return chunks
        if count == _MAX_CHUNKS or (format.has_plain_names and not _NAME.fullmatch(name)):
            raise bad_header("its chunks do not lead to the data")
    raise cut_in_header()


def _walk(source: AudioBytes, format: ChunkFormat, position: int) -> Iterator[tuple[bytes, Chunk]]:
    head_bytes = struct.calcsize(format.head)
    while position + head_bytes <= source.size:
        name, size = struct.unpack(format.head, source.read(position, head_bytes))
        position += head_bytes
        if format.size_includes_head:
            size -= head_bytes
        yield name[:4], Chunk(position, size)
        position += max(size, 0) + -size % format.alignment


def has_unknown_tail(source: AudioBytes, format: ChunkFormat, data: Chunk) -> bool:
    """Whether more than a few bytes follow the declared audio, and they are not metadata."""
    end = data.start + data.size
    if source.size - end <= SLACK_BYTES:
        return False
    padding = -data.size % format.alignment  # some programs leave it out
    return not (_is_metadata(source, format, end) or _is_metadata(source, format, end + padding))


def _is_metadata(source: AudioBytes, format: ChunkFormat, position: int) -> bool:
    if source.read(position, 8).startswith(_TAGS):
        return True
    name, chunk = next(_walk(source, format, position))
    return bool(_NAME.fullmatch(name)) and name != b"RIFF" and chunk.start + chunk.size <= source.size


def end_before_metadata(source: AudioBytes, format: ChunkFormat, start: int) -> int:
    """Where the metadata that closes a file begins, at or after ``start``. Without any, the file's size."""
    end = source.size
    if end - _ID3V1_BYTES >= start and source.read(end - _ID3V1_BYTES, 3) == b"TAG":
        end -= _ID3V1_BYTES
    first = max(start, end - _SEARCH_BYTES)
    for match in _CLOSING_CHUNK.finditer(source.read(first, end - first)):
        for name, chunk in _walk(source, format, first + match.start()):
            if not _NAME.fullmatch(name):
                break
            if 0 <= end - chunk.start - chunk.size < format.alignment:
                return first + match.start()
    return end


def left_out(count: int) -> Note:
    detail = f"{count:,} bytes follow the declared audio and were left out; if they are audio, fix the header"
    return "trailing_data", detail
