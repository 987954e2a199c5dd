"""Decodes with libsndfile, avoiding the cases in which it drops or adds samples."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from speechpack.audio.header import BLOCK_SAMPLES, Header, bad_header, undecodable
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault
from speechpack.storage import system
from speechpack.storage.files import Bytes, FileSlice

_MOST_BITRATE_RATIO = 64
_TAG_BYTES = 128
_SLACK_SAMPLES = 1 << 12


@cache
def _forward_only() -> Any:
    import soundfile

    class ForwardOnly(soundfile.SoundFile):  # type: ignore[misc]
        """soundfile seeks after each read, which garbles MP3 and fails on a FLAC of unknown length."""

        def seekable(self) -> bool:
            return False

    return ForwardOnly


def _open(file: Any) -> Any:
    try:
        return _forward_only()(file)
    except RuntimeError as error:
        raise bad_header("libsndfile cannot open it") from error


def _as_file(source: AudioBytes, start: int = 0, head: bytes = b"") -> "int | _Shown":
    """The bytes from ``start`` on, with ``head`` in place of the first, as a descriptor if there can be one.

    A decoder reads a few hundred bytes at a time, and a file object costs a call into Python for each.
    """
    descriptor = None if start or head else source.new_descriptor()
    if descriptor is None and len(data := source.whole_if_small()) == source.size:
        descriptor = system.descriptor_of_bytes(head + data[start + len(head) :])
    return _Shown(source, source.size - start, start, head) if descriptor is None else descriptor


def can_open(source: AudioBytes) -> bool:
    try:
        _forward_only()(_as_file(source)).close()
    except RuntimeError:
        return False
    return True


def read_header(
    source: AudioBytes, declared_bytes: int | None = None, held_bytes: int = 0, *, start: int = 0
) -> Header:
    """Read the header. libsndfile trims the length to the file size, so the byte counts show what is missing."""
    with _open(_as_file(source, start)) as file:
        frames = declared = int(file.frames)
        if declared_bytes is not None and declared_bytes > held_bytes:
            declared = max(frames + 1, frames * declared_bytes // max(held_bytes, 1))
        return Header(file.samplerate, file.channels, frames, declared, "sndfile")


def blocks(source: AudioBytes, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    """Yield (samples, channels) float32. Only lossless formats may ``start`` after 0."""
    if not header.links:
        yield from _blocks(_open_for_decoding(source, header), header, start, stop)
    for first, end in pairwise(header.links):
        yield from _blocks(_open(_Link(source, end - first, first)), header, 0, None)


def _blocks(opened: Any, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    with opened as file:
        if (file.samplerate, file.channels) != (header.rate, header.channels):
            raise bad_header("it disagrees with the audio that follows")
        try:
            if start or header.decoder == "opus":  # else the codec's delay stays in one whose times begin late
                file.seek(start)
            while stop is None or start < stop:
                count = min(BLOCK_SAMPLES // header.channels, max(header.frames - start, 0) + _SLACK_SAMPLES)
                block = file.read(count if stop is None else min(count, stop - start), "float32", True)
                if not len(block):
                    return
                start += len(block)
                yield block
        except RuntimeError as error:
            raise undecodable() from error


def _open_for_decoding(source: AudioBytes, header: Header) -> Any:
    if header.decoder == "xing" and header.offset:
        with suppress(Fault):  # it does not pass over padding after a tag
            return _open(_as_file(source))
        return _open(_as_file(source, header.offset))
    if header.decoder != "mpeg":
        return _open(_as_file(source, head=header.head))
    if header.damaged_at is None:
        if (file := _open(_as_file(source, header.offset))).frames >= header.frames:
            return file
        file.close()
    return _open(_Overstated(source, source.size * _MOST_BITRATE_RATIO + _TAG_BYTES, header.offset))


class _Shown(FileSlice):
    """A source as a file object."""

    def __init__(self, source: AudioBytes, size: int, start: int, head: bytes = b"") -> None:
        super().__init__(-1, size, start)
        self._source, self._head = source, head

    def readinto(self, buffer: Bytes) -> int:
        data = self._next_bytes(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def _next_bytes(self, count: int) -> bytes:
        replaced = self._head[self.position : self.position + count]
        return replaced + self._source.read(self.offset + self.position + len(replaced), count - len(replaced))


class _Link(_Shown):
    """One of several streams, as a file that ends with it."""

    def _next_bytes(self, count: int) -> bytes:
        return super()._next_bytes(max(0, min(count, self.size - self.position)))


class _Overstated(_Shown):
    """An MP3 that declares no length, as a file that seems far larger than it is.

    libsndfile estimates the length from the size and the first frame's bit rate, and reads no further than that.
    """

    def _next_bytes(self, count: int) -> bytes:
        if self.position >= self.size - _TAG_BYTES:  # the decoder looks for a tag there
            return bytes(max(0, min(count, self.size - self.position)))
        return super()._next_bytes(count)
