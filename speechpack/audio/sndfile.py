"""Decodes with libsndfile, avoiding the cases in which it drops or adds samples."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from speechpack.audio.header import Header, bad_header, truncated
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array

BLOCK_SAMPLES = 1 << 20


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
    with _input(source, header) as stream, _open(stream) as file:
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


@contextmanager
def _input(source: AudioBytes, header: Header) -> Iterator[Any]:
    """Open the input for libsndfile. Through a pipe it cannot estimate a length, so it reads an MP3 to the end."""
    if header.decoder != "pipe":
        yield source.file()
        return
    outlet, inlet = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), open(inlet, "wb") as pipe:
            for offset in range(header.offset, source.size, 1 << 16):
                pipe.write(source.view(offset, 1 << 16))

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        yield os.dup(outlet)  # libsndfile closes its own, even when it fails to open
    finally:
        os.close(outlet)
        feeder.join()
