"""Detects a file's format from its first bytes, never from its name, and reads its header."""

import re
from collections.abc import Callable
from functools import partial

from speechpack.audio import containers, media, mpeg, pcm
from speechpack.audio.header import Header, bad_header, cut_in_header
from speechpack.audio.source import AudioBytes
from speechpack.audio.wav import read_wav
from speechpack.core.errors import Fault

_RATES = range(1000, 768_001)
_MAX_CHANNELS = 256
_AAC = rb"\xff[\xf0\xf1\xf8\xf9]"


def _media(container: str, name: str) -> Callable[[AudioBytes], Header]:
    return partial(media.read_header, container=container, name=name)


_READERS = [
    (rb"(?:RIFF|RIFX|RF64|BW64)....WAVE", read_wav),
    (rb"fLaC", containers.read_flac),
    (rb"OggS", containers.read_ogg),
    (rb"NIST_1A", containers.read_sphere),
    (rb"FORM....AIF[FC]", containers.read_aiff),
    (rb"\.snd", containers.read_au),
    (rb"riff\x2e\x91\xcf\x11", containers.read_wave64),
    (rb"caff", containers.read_caf),
    (rb"....ftyp", _media("mov", "m4a (MP4, AAC)")),
    (rb"\x1a\x45\xdf\xa3", _media("matroska", "WebM (Matroska)")),
    (_AAC, _media("aac", "AAC")),
    (rb"\x30\x26\xb2\x75", _media("asf", "WMA")),
    (rb"#!AMR", _media("amr", "AMR")),
    (rb"wvpk", _media("wv", "WavPack")),
]
_SIGNATURE = re.compile(b"|".join(b"(%b)" % signature for signature, _ in _READERS), re.DOTALL)


def read_header(source: AudioBytes, raw_rate: int | None = None) -> Header:
    """Read the header of any supported format. ``raw_rate`` is for a file known to be headerless 16-bit mono."""
    if not source.size:
        raise Fault("empty", "the file has no bytes; fetch it again")
    match = _SIGNATURE.match(source.head)
    read = _READERS[match.lastindex - 1][1] if match and match.lastindex else None
    if read is None and raw_rate:
        return pcm.bare_header(source, raw_rate, "<i2")
    header = read(source) if read else _read_without_signature(source, source.read(0, 48))
    if header.rate not in _RATES or not 1 <= header.channels <= _MAX_CHANNELS:
        raise bad_header(f"it gives {header.channels} channels at {header.rate} Hz")
    return header


def _read_without_signature(source: AudioBytes, head: bytes) -> Header:
    """Read a file with no signature at its start: a tagged file, an MP3, or not audio at all."""
    if head.startswith(b"version https://git-lfs"):
        raise Fault("lfs_pointer", "the file is a Git LFS pointer, not audio; run `git lfs pull`")
    if head.startswith(b"\0\5\x16\7"):
        raise Fault("not_audio", "the file is a macOS metadata file, not audio; remove its line")
    start = mpeg.skip_tags(source)
    if start >= source.size or (source.size < 12 and head.startswith(b"RIFF")):
        raise cut_in_header()
    if source.read(start, 4) == b"fLaC":
        return containers.read_flac(source, start)
    if start and re.match(rb"\0*" + _AAC, source.read(start, 4096)):
        return media.read_header(source, "aac", "AAC")
    # Samples can look like frames by chance, so frames are searched for only after a tag or padding.
    first_frame = mpeg.find_frame(source, start)
    if first_frame is not None and (start or not any(source.read(0, first_frame)) or b"WAVE" not in head):
        return mpeg.read_mpeg(source, first_frame)
    raise Fault(
        "not_audio",
        f"the file starts with {head[:8]!r}, which is not a known audio format; convert it to WAV, "
        "or, for headerless 16-bit samples in a .raw or .pcm file, give --raw-rate",
    )
