"""Chooses the decoder for compressed audio in a container that can hold many codecs."""

from speechpack.audio import media, sndfile
from speechpack.audio.header import Header, truncated
from speechpack.audio.source import AudioBytes

_WAVE_CODECS = {0x45: "G.726", 0x64: "G.726", 0x65: "G.722", 0x28F: "G.722", 0xFF: "AAC", 0x161: "WMA", 0xF1AC: "FLAC"}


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
