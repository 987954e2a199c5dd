"""The headers of SPHERE, AIFF, AU, Wave64 and CAF, and the chunks and codecs that WAV shares with them."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from speechpack.audio import media, sndfile
from speechpack.audio.header import Header, Note, bad_header, cut_in_header, truncated
from speechpack.audio.source import AudioBytes

_NAME = re.compile(rb"[ -~]{4}")
_TAGS = (b"ID3", b"TAG", b"LIST", b"APETAG")
_CLOSING_CHUNK = re.compile(rb"LIST|id3 |ID3 |cue |smpl|bext|iXML|_PMX")
_ID3V1_BYTES = 128
_MAX_CHUNKS = 1000
_SEARCH_BYTES = 1 << 20
_SLACK_BYTES = 64  # so few bytes after the audio are padding
_WAVE_CODECS = {0x45: "G.726", 0x64: "G.726", 0x65: "G.722", 0x28F: "G.722", 0xFF: "AAC", 0x161: "WMA", 0xF1AC: "FLAC"}
_AU_COMPRESSED = range(23, 27)  # G.721, G.722 and G.723
_SOX_PLACEHOLDERS = range(0x7EFFFF00, 0x7F000010)  # what sox writes to a pipe, in whole frames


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


_AIFF = ChunkFormat(12, ">4sI", 2, data_name=b"SSND")
_WAVE64 = ChunkFormat(40, "<16sQ", 8, size_includes_head=True)
_CAF = ChunkFormat(8, ">4sq", 1)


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
    if source.size - end <= _SLACK_BYTES:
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


def wave_codec(code: int) -> str:
    return _WAVE_CODECS.get(code, f"codec {code:#06x}")


def read_compressed(source: AudioBytes, container: str, name: str, declared_bytes: int | None, held: int) -> Header:
    """Read the header with libsndfile if it has the codec, and else with FFmpeg, which calls the file ``container``.

    The codec's name does not settle this: libsndfile reads the ALAC and ADPCM of some encoders only.
    """
    if sndfile.can_open(source):
        return sndfile.read_header(source, declared_bytes, held)
    if declared_bytes is not None and declared_bytes > held:
        raise truncated(f"the header declares {declared_bytes:,} bytes of audio, and the file has {held:,}")
    return media.read_header(source, container, name)


def read_sphere(source: AudioBytes) -> Header:
    try:
        start = int(source.read(8, 8))
        text, end, _ = source.read(16, min(start, 1 << 16)).partition(b"end_head")
        if not end or start > source.size:
            raise cut_in_header()
        lines = (line.split(maxsplit=2) for line in text.decode("latin-1").splitlines())
        fields = {line[0]: line[2].strip() for line in lines if len(line) == 3}
        coding = fields.get("sample_coding", "pcm").replace("mu-law", "ulaw")
        rate, channels = round(float(fields["sample_rate"])), int(fields.get("channel_count", 1))
        width = int(fields.get("sample_n_bytes", 2 if coding == "pcm" else 1))
        declared = int(fields["sample_count"]) if "sample_count" in fields else None
    except (ValueError, KeyError, OverflowError) as error:
        raise bad_header("a SPHERE field is missing or is not a number") from error
    if "shorten" in coding:
        return media.read_header(source, "nistsphere", "shorten-compressed SPHERE").replace(declared=declared)
    if (
        channels < 1
        or start < 16
        or (coding, width) not in [("ulaw", 1), ("alaw", 1), *(("pcm", n) for n in range(1, 5))]
    ):
        raise bad_header(f"{channels} channels of {width}-byte {coding!r:.30} samples")
    order = "<" if fields.get("sample_byte_format", "01").startswith("0") else ">"
    held = (source.size - start) // (width * channels)
    frames = min(held, declared or held)
    detail = "samples follow the declared audio and were left out; if they are audio, fix the header"
    notes: tuple[Note, ...] = (("trailing_data", f"{held - frames:,} {detail}"),) if held - frames > rate // 10 else ()
    encoding = order + (f"i{width}" if coding == "pcm" else coding)
    return Header(rate, channels, frames, declared, "pcm", offset=start, encoding=encoding, notes=notes)


def _read_data(source: AudioBytes, data: Chunk, container: str, compression: str | None) -> Header:
    """Read the header, and compare the size of the chunk that holds the audio with what is left of the file."""
    is_known = 0 < data.size < 1 << 62 and data.size not in _SOX_PLACEHOLDERS
    size, held = data.size if is_known else None, source.size - data.start
    if compression:
        return read_compressed(source, container, compression, size, held)
    return sndfile.read_header(source, size, held)


def _warn_of_tail(source: AudioBytes, format: ChunkFormat, data: Chunk, header: Header) -> Header:
    if data.size > 0 and has_unknown_tail(source, format, data):
        return header.replace(notes=(left_out(source.size - data.start - data.size),))
    return header


def _codec_name(source: AudioBytes, chunk: Chunk | None, offset: int) -> str:
    """The four letters that name a codec, at an offset in a chunk."""
    if chunk is None:
        raise bad_header("there is no format chunk before the data")
    return source.read(chunk.start + offset, 4).decode("latin-1")


def read_aiff(source: AudioBytes) -> Header:
    chunks = read_chunks(source, _AIFF)
    compression = None
    if source.read(8, 4) == b"AIFC" and b"COMM" in chunks:
        codec = _codec_name(source, chunks[b"COMM"], 18)
        compression = None if codec in ("NONE", "sowt", "twos") else f"{codec!r} in AIFF-C"
    data = chunks[b"SSND"]
    return _warn_of_tail(source, _AIFF, data, _read_data(source, data, "aiff", compression))


def read_wave64(source: AudioBytes) -> Header:
    chunks = read_chunks(source, _WAVE64)
    code = int.from_bytes(source.read(chunks[b"fmt "].start, 2), "little") if b"fmt " in chunks else 1
    compression = None if code in (1, 3) else f"{wave_codec(code)} in Wave64"
    return _read_data(source, chunks[b"data"], "w64", compression)


def read_caf(source: AudioBytes) -> Header:
    chunks = read_chunks(source, _CAF)
    codec = _codec_name(source, chunks.get(b"desc"), 8)
    compression = None if codec == "lpcm" else f"{codec!r} in CAF"
    data = chunks[b"data"]
    return _warn_of_tail(source, _CAF, data, _read_data(source, data, "caf", compression))


def read_au(source: AudioBytes) -> Header:
    start, size, code = (int.from_bytes(source.read(offset, 4), "big") for offset in (4, 8, 12))
    declared = None if size == 0xFFFFFFFF else size
    if code in _AU_COMPRESSED:
        return read_compressed(source, "au", "G.72x in AU", declared, source.size - start)
    header = sndfile.read_header(source, declared, source.size - start)
    rest = source.size - start - size
    return header.replace(notes=(left_out(rest),)) if declared and rest > _SLACK_BYTES else header
