"""Reads the headers of the simpler containers: SPHERE, AIFF, AU, Wave64, CAF, FLAC and Ogg."""

import struct

from speechpack.audio import media, sndfile
from speechpack.audio.header import Header, Note, bad_header, cut_in_header, truncated
from speechpack.audio.source import AudioBytes

_MAX_CHUNKS = 1000
_SOX_PLACEHOLDERS = range(0x7EFFFF00, 0x7F000010)  # what sox writes to a pipe, in whole frames
_MAX_OGG_PAGE = 65307
_MAX_SAMPLES_PER_BYTE = 50  # a FLAC that claims more is decoded to check its length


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
        return media.read_header(source, "nistsphere", "shorten-compressed SPHERE")._replace(declared=declared)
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


def _by_data_chunk(source: AudioBytes, position: int, layout: str, name: bytes, alignment: int) -> Header:
    """Compare the size of the chunk that holds the audio with what is left of the file."""
    head = struct.calcsize(layout)
    counts_head = layout.startswith("<")  # only Wave64's sizes include the chunk's own head
    for _ in range(_MAX_CHUNKS):
        if position + head > source.size:
            raise cut_in_header()
        found, size = struct.unpack(layout, source.read(position, head))
        position += head
        if counts_head:
            size -= head
        if found.startswith(name):
            is_known = 0 < size < 1 << 62 and size not in _SOX_PLACEHOLDERS
            return sndfile.read_header(source, size if is_known else None, source.size - position)
        position += max(size, 0) + -size % alignment
    raise bad_header("its chunks do not lead to the data")


def read_aiff(source: AudioBytes) -> Header:
    return _by_data_chunk(source, 12, ">4sI", b"SSND", 2)


def read_wave64(source: AudioBytes) -> Header:
    return _by_data_chunk(source, 40, "<16sQ", b"data", 8)


def read_caf(source: AudioBytes) -> Header:
    return _by_data_chunk(source, 8, ">4sq", b"data", 1)


def read_au(source: AudioBytes) -> Header:
    start, size = (int.from_bytes(source.read(offset, 4), "big") for offset in (4, 8))
    return sndfile.read_header(source, None if size == 0xFFFFFFFF else size, source.size - start)


def read_flac(source: AudioBytes, start: int = 0) -> Header:
    if source.size < start + 42:
        raise cut_in_header()
    fields = int.from_bytes(source.read(start + 18, 8), "big")
    rate, channels, frames = fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1
    if not frames:  # written to a pipe
        return Header(rate, channels, source.size // channels, None, "sndfile", exact=False)
    return Header(rate, channels, frames, frames, "sndfile", exact=frames < _MAX_SAMPLES_PER_BYTE * source.size)


def read_ogg(source: AudioBytes) -> Header:
    tail = source.read(max(0, source.size - 2 * _MAX_OGG_PAGE), 2 * _MAX_OGG_PAGE)
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    sizes = page[27 : 27 + page[26]] if len(page) > 26 else b""
    if not sizes or len(page) < 27 + page[26] + sum(sizes) or not page[5] & 4:
        raise truncated("the Ogg stream has no last page")
    if page[14:18] != source.read(14, 4):  # libsndfile would read only the first stream
        return media.read_header(source, "ogg", "a chain of several Ogg streams")._replace(declared=None)
    if source.read(29, 4) == b"FLAC":
        return media.read_header(source, "ogg", "FLAC in Ogg")
    header = sndfile.read_header(source)
    return header._replace(lossy=True, exact=header.frames < 10 * _MAX_SAMPLES_PER_BYTE * source.size)
