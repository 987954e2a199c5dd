"""Decodes with libsndfile, avoiding the cases in which it drops or adds samples."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from speechpack.audio.header import BLOCK_SAMPLES, Header, bad_header, truncated
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array
from speechpack.storage.files import Bytes, FileSlice

_MOST_BITRATE_RATIO = 64
_TAG_BYTES = 128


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


def can_open(source: AudioBytes) -> bool:
    try:
        _forward_only()(source.file()).close()
    except RuntimeError:
        return False
    return True


def read_header(source: AudioBytes, declared_bytes: int | None = None, held_bytes: int = 0) -> Header:
    """Read the header. libsndfile trims the length to the file size, so the byte counts show what is missing."""
    with _open(source.file()) as file:
        frames = declared = int(file.frames)
        if declared_bytes is not None and declared_bytes > held_bytes:
            declared = max(frames + 1, frames * declared_bytes // max(held_bytes, 1))
        return Header(file.samplerate, file.channels, frames, declared, "sndfile")


def blocks(source: AudioBytes, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    """Yield (samples, channels) float32. Only lossless formats may ``start`` after 0."""
    if not start and source.count(b"fLaC\0\0\0\x22") > 1:
        raise bad_header("several FLAC files are joined, and a decoder reads only the first")
    with _open(_Overstated(source, header.offset) if header.decoder == "mpeg" else source.file()) as file:
        if (file.samplerate, file.channels) != (header.rate, header.channels):
            raise bad_header("it disagrees with the audio that follows")
        try:
            if start:
                file.seek(start)
            while stop is None or start < stop:
                count = BLOCK_SAMPLES // header.channels
                block = file.read(count if stop is None else min(count, stop - start), "float32", True)
                if not len(block):
                    return
                start += len(block)
                yield block
        except RuntimeError as error:
            raise truncated("decoding fails before the end") from error


class _Overstated(FileSlice):
    """An MP3 that declares no length, as a file that seems far larger than it is.

    libsndfile estimates the length from the size and the first frame's bit rate, and reads no further than that.
    """

    def __init__(self, source: AudioBytes, start: int) -> None:
        super().__init__(-1, source.size * _MOST_BITRATE_RATIO + _TAG_BYTES, start)
        self._source = source

    def readinto(self, buffer: Bytes) -> int:
        if self.position >= self.size - _TAG_BYTES:  # the decoder looks for a tag there
            data = bytes(max(0, min(len(buffer), self.size - self.position)))
        else:
            data = self._source.read(self.offset + self.position, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
