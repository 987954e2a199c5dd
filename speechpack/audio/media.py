"""Decodes m4a, WebM and other containers with FFmpeg's libraries (the ``media`` extra)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from speechpack.audio.header import Header, bad_header, truncated, undecodable
from speechpack.audio.mpeg import skip_tags
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, need_extra

_MAX_CODEC_DELAY_S = 0.15  # other containers count the encoder's padding in their duration
_LATE_START_S = 0.025  # an earlier start is only the delay of the codec


@contextmanager
def _opened(source: AudioBytes, container: str) -> Iterator[tuple[Any, Any]]:
    import av

    # The container is named, so a disguised playlist cannot make FFmpeg open other files or hosts.
    options = {"protocol_whitelist": "none"}
    # Before PyAV 19, a tag that is not UTF-8 was an error by default. That release dropped the argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    with av.open(source.file(), "r", container, options, **lenient) as file:
        if not file.streams.audio:
            raise Fault("not_audio", "the file holds no audio that can be decoded; check it")
        if file.streams.audio[0].codec_context is None:
            raise Fault("unsupported_format", "FFmpeg has no decoder for the file's codec; convert it to WAV or FLAC")
        yield file, file.streams.audio[0]


def read_header(source: AudioBytes, container: str, name: str) -> Header:
    try:
        import av
    except ImportError:
        detail = f"the audio is {name}; convert it to WAV or FLAC, or install {need_extra('media')}"
        raise Fault("unsupported_format", detail) from None
    _check_size(source, container)
    try:
        with _opened(source, container) as (file, stream):
            codec, is_alone = stream.codec_context, len(file.streams) == 1
            rate, channels = codec.sample_rate, codec.channels
            seconds = float(stream.duration * stream.time_base) if stream.duration else (file.duration or 0) / 1e6
            least_s = seconds
            start_s = float((stream.start_time or 0) * stream.time_base)
            if container in ("matroska", "asf") and start_s > _LATE_START_S:
                # Some muxers declare the time of the end, and others the length, so the packets must tell.
                least_s = seconds - start_s
                seconds = max(least_s, _end_of_packets(file, stream) - start_s)
    except (av.FFmpegError, OSError, ValueError, IndexError) as error:
        raise bad_header(f"FFmpeg cannot open it as {name}") from error
    frames, declared = round(seconds * rate), 0
    if container == "mov":
        declared = frames
    elif container == "matroska" and is_alone:
        declared = max(0, round(least_s * rate) - round(_MAX_CODEC_DELAY_S * rate))
    return Header(rate, channels, frames or source.size, declared or None, "media", False, True, encoding=container)


def _end_of_packets(file: Any, stream: Any) -> float:
    """The time at which a stream ends, found without decoding it."""
    ends = (packet.pts + (packet.duration or 0) for packet in file.demux(stream) if packet.pts is not None)
    return float(max(ends, default=0) * stream.time_base)


def _check_size(source: AudioBytes, container: str) -> None:
    """FFmpeg reports no error for a truncated file, so compare the container's sizes with the file size."""
    position = 0
    if container == "mov":
        while len(head := source.read(position, 16)) >= 8 and head[4:8].isalnum():
            size = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4], "big")
            position += size if size >= 8 else source.size - position
    elif container == "matroska":
        for _ in range(2):  # the EBML header, then the segment
            head = source.read(position + 4, 8).ljust(8, b"\0")
            width = min(9 - head[0].bit_length(), 8)
            unknown = (1 << 7 * width) - 1
            size = int.from_bytes(head[:width], "big") & unknown
            position += 4 + width
            if size != unknown:
                position += size
    elif container == "aac":
        position = skip_tags(source)
        while len(head := source.read(position, 6)) == 6 and head[0] == 0xFF:
            position += max(7, int.from_bytes(head[3:], "big") >> 5 & 0x1FFF)
    if position > source.size:
        raise truncated(f"the container declares {position:,} bytes, and the file has {source.size:,}")


def blocks(source: AudioBytes, header: Header) -> Iterator[Array]:
    """Yield (samples, channels) float32, without the padding that AAC adds after the declared length."""
    import av

    left = header.declared if header.declared and header.encoding == "mov" else 1 << 62
    try:
        with _opened(source, header.encoding) as (file, stream):
            as_float = av.AudioResampler(format="flt")
            for frame in file.decode(stream):
                if (frame.sample_rate, frame.layout.nb_channels) != (header.rate, header.channels):
                    raise bad_header("the rate or the channels change within the file")
                for converted in as_float.resample(frame):
                    block = converted.to_ndarray().reshape(-1, header.channels)
                    if -left > _MAX_CODEC_DELAY_S * header.rate:
                        raise bad_header("the file holds more audio than it declares")
                    if left > 0:
                        yield block[:left]
                    left -= len(block)
    except IndexError as error:  # PyAV's, for a stream that it has not seen
        raise Fault("unsupported_format", "a new stream begins within the file; convert it to WAV or FLAC") from error
    except (av.FFmpegError, OSError, ValueError) as error:
        raise undecodable() from error
