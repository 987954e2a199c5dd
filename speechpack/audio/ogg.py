"""The headers of Ogg files, and what is special about Opus in them (RFC 3533 and RFC 7845)."""

import struct
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import NamedTuple

import numpy as np
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.audio import media, sndfile
from speechpack.audio.header import Header, bad_header, truncated
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import Fault
from speechpack.storage.locations import InMemory

_PAGE = struct.Struct("<5sBqII4xB")
_CRC_FIELD = slice(22, 26)
_MAX_PAGE_BYTES = 65307
_LAST_PAGE = 4
_MOST_LOST_PAGES = 2
_MAX_SAMPLES_PER_BYTE = 500  # a file that claims more is decoded to check its length
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

_OPUS_HEAD = struct.Struct("<8sxBHI")
_OPUS_RATE_OFFSET = 12
_NO_TAGS = b"OpusTags" + bytes(8)
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
"""Opus decodes at any of these. It counts its samples at the last."""
_OPUS_FRAME_SAMPLES = np.array((480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4)


class _Page(NamedTuple):
    start: int
    body: int
    stop: int
    is_last: bool
    granule: int
    """The samples up to the last packet that ends in it."""
    stream: int
    number: int
    """It counts the pages of its stream."""
    lacing: bytes
    """The sizes of its segments. One under 255 ends a packet."""


def _pages(source: AudioBytes | InMemory, start: int = 0) -> Iterator[_Page]:
    """Up to the first that is not whole."""
    while len(head := source.read(start, _PAGE.size)) == _PAGE.size and head.startswith(b"OggS\0"):
        _, flags, granule, stream, number, count = _PAGE.unpack(head)
        lacing, body = source.read(start + _PAGE.size, count), start + _PAGE.size + count
        if (stop := body + sum(lacing)) > source.size:
            return
        yield _Page(start, body, stop, bool(flags & _LAST_PAGE), granule, stream, number, lacing)
        start = stop


def _last_page(source: AudioBytes) -> _Page:
    tail_start = max(0, source.size - 2 * _MAX_PAGE_BYTES)
    last_start = tail_start + max(0, source.read(tail_start, 2 * _MAX_PAGE_BYTES).rfind(b"OggS\0"))
    last = next(_pages(source, last_start), None)
    if last is None or not last.lacing:
        raise truncated("the Ogg stream has no last page")
    if not last.is_last:
        advice = "if it is whole, as the pieces of ffmpeg's segmenter are, convert it; else fetch it again"
        raise Fault("truncated", f"the Ogg stream does not mark its last page; {advice}")
    return last


def read_header(source: AudioBytes) -> Header:
    last = _last_page(source)
    if source.read(last.start + 14, 4) != source.read(14, 4):  # libsndfile would read only the first stream
        header = media.read_header(source, "ogg", "a chain of several Ogg streams")
        length = _chain_length(source)
        if not length and any(not page.number for page in dropwhile(lambda page: not page.is_last, _pages(source))):
            raise Fault("unsupported_format", "a link of this Ogg chain has several streams; convert it to WAV or FLAC")
        links = _vorbis_links(source) if length else ()
        return header.replace(frames=length or header.frames, declared=None, links=links)
    if source.read(29, 4) == b"FLAC":
        return media.read_header(source, "ogg", "FLAC in Ogg")
    if source.read(28, 5) == b"Speex":
        return media.read_header(source, "ogg", "Speex in Ogg")
    is_opus = source.read(28, 8) == b"OpusHead"
    header = _read_opus(source, last) if is_opus else sndfile.read_header(source).replace(decoder="vorbis")
    return header.replace(lossy=True, exact=header.frames < _MAX_SAMPLES_PER_BYTE * source.size)


def _chain_length(source: AudioBytes) -> int:
    """About how many samples streams have that follow each other, or 0 if they run side by side."""
    total, previous = 0, None
    for page in _pages(source):
        if previous and page.stream != previous.stream and not previous.is_last:
            return 0
        total, previous = total + max(page.granule, 0) * page.is_last, page
    return total


def _vorbis_links(source: AudioBytes) -> tuple[int, ...]:
    """FFmpeg would leave the padding of each in, so they are decoded one by one."""
    bounds = (0, *(page.stop for page in _pages(source) if page.is_last))
    is_whole = bounds[-1] == _last_page(source).stop
    return bounds if is_whole and all(source.read(start + 28, 7) == b"\1vorbis" for start in bounds[:-1]) else ()


def first_damage(source: AudioBytes, header: Header) -> int | None:
    """The sample at which a page is damaged, missing or repeated. The decoder passes over that without a word."""
    last, latest, granule = _last_page(source), dict[int, _Page](), 0
    for page in _pages(source):
        if _with_crc(data := source.read(page.start, page.stop - page.start)) != data:
            break
        if (previous := latest.get(page.stream)) and not _follows(page, previous, is_at_start=not granule):
            break
        if page.stream == last.stream and page.is_last:
            if page.start != last.start:
                raise bad_header("Ogg files with one serial number are joined, and a decoder reads only the first")
            return None if all(own.is_last for own in latest.values() if own.stream != last.stream) else 0
        latest[page.stream], granule = page, max(granule, page.granule)
    if len(latest) != 1 or last.stream not in latest:  # each stream counts its own samples
        return 0
    granule_rate = _OPUS_RATES[-1] if header.decoder == "opus" else header.rate
    return max(0, header.frames - (last.granule - granule) * header.rate // granule_rate) if granule else 0


def _follows(page: _Page, previous: _Page, *, is_at_start: bool) -> bool:
    """A capture of a broadcast goes from its headers to a much later page."""
    gap = page.number - previous.number - 1
    return not gap or (gap > _MOST_LOST_PAGES and is_at_start and page.granule > 0)


def _read_opus(source: AudioBytes, last: _Page) -> Header:
    """The rate is the lowest that holds that of the original, as libsndfile chooses it."""
    page = _first_page(source)
    if len(page) < 28 + _OPUS_HEAD.size or _with_crc(page) != page:
        raise bad_header("its first page does not match its checksum")
    _, channels, skipped, original_rate = _OPUS_HEAD.unpack_from(page, 28)
    rate, first = opus_rate_for(original_rate), next(_audio_pages(source), None)
    if first is None:
        raise bad_header("its pages do not lead to the audio")
    held = _opus_samples(source.read(first.body, first.stop - first.body) + bytes(2), _packet_offsets(first.lacing))
    begins_at = max(0, first.granule - int(held.sum()))  # a capture of a broadcast begins late
    frames = max(0, last.granule - begins_at - skipped) * rate // _OPUS_RATES[-1]
    return Header(rate, channels, frames, frames, "opus")


def opus_rate_for(rate: int) -> int:
    return next((own for own in _OPUS_RATES if own >= rate), _OPUS_RATES[-1])


def _first_page(source: AudioBytes) -> bytes:
    return b"".join(source.read(0, page.stop) for page in islice(_pages(source), 1))


def _audio_pages(source: AudioBytes) -> Iterator[_Page]:
    """Those after the two packets of headers, each of which ends its page."""
    packets = 0
    for page in _pages(source):
        if packets >= 2:
            yield page
        else:
            packets += len(page.lacing) - page.lacing.count(255)


def _packet_offsets(lacing: bytes) -> Array:
    """Where each whole packet starts in the joined bodies of pages, and where the last one ends."""
    sizes = np.frombuffer(lacing, np.uint8)
    return np.unique(boundaries(sizes)[np.append(True, sizes < 255)])


def _opus_samples(data: bytes, offsets: Array) -> Array:
    """How many each packet holds, which its first two bytes tell."""
    first, second = (np.frombuffer(data, np.uint8)[offsets[:-1] + n] for n in (0, 1))
    return np.asarray(np.choose(first & 3, (1, 2, 2, second & 63)) * _OPUS_FRAME_SAMPLES[first >> 3])


def _with_crc(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and without its inversions."""
    data = bytearray(page)
    data[_CRC_FIELD] = bytes(4)
    crc = crc32(data.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    data[_CRC_FIELD] = crc.to_bytes(4).translate(_REVERSED_BITS)
    return bytes(data)


def anonymous(opus: bytes) -> bytes:
    """A new file without its random serial number, and without its tags, which have the second page to themselves."""
    pages = [opus[page.start : page.stop] for page in _pages(InMemory(opus, len(opus), lambda: opus))]
    pages[1] = pages[1][: _PAGE.size - 1] + bytes([1, len(_NO_TAGS)]) + _NO_TAGS
    return b"".join(_with_crc(page[:14] + bytes(4) + page[18:]) for page in pages)


def opus_for_rate(source: AudioBytes, header: Header, least_rate: int) -> Header:
    """The header for decoding at the lowest rate that serves, which spares much of the work.

    libsndfile takes the rate from the first page, so it is shown another. Its own command for this corrupts memory.
    """
    rate = opus_rate_for(least_rate)
    if rate >= header.rate or not header.exact:
        return header
    page, field = _first_page(source), 28 + _OPUS_RATE_OFFSET
    head = _with_crc(page[:field] + rate.to_bytes(4, "little") + page[field + 4 :])
    frames = header.frames * rate // header.rate
    return header.replace(rate=rate, frames=frames, declared=frames, head=head)


class OpusPackets:
    """A file's audio packets, and when each sounds. They stand for its samples, which depend on the decoder's rate."""

    def __init__(self, source: AudioBytes, header: Header) -> None:
        page, pages = _first_page(source), list(_audio_pages(source))
        self._rate, self._settings = header.rate, page[37:38] + page[40:]  # all but the samples to skip
        self._data = b"".join(source.read(own.body, own.stop - own.body) for own in pages) + bytes(2)
        self._offsets = _packet_offsets(b"".join(own.lacing for own in pages))
        self._times = boundaries(_opus_samples(self._data, self._offsets)) - _OPUS_HEAD.unpack_from(page, 28)[2]

    def digest(self, start: int, length: int, channel: int | None) -> bytes:
        """Of some samples. It stays the same when the tags change, or the rest of the recording is cut off."""
        start, stop = (sample * _OPUS_RATES[-1] // self._rate for sample in (start, start + length))
        first = int(np.searchsorted(self._times, start, "right")) - 1
        end = min(int(np.searchsorted(self._times, stop)), len(self._times) - 1)
        packets = self._data[self._offsets[first] : self._offsets[end]]
        place = f"{start - self._times[first]} {length} {channel}".encode()
        return xxhash.xxh3_128_digest(self._settings + place + packets)
