"""A recording in any format: its header, and the segments that are cut from it.

``Recording`` reads one file, and ``OpenRecordings`` keeps it open from one of its segments to the next.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from msgspec import Struct, structs

from speechpack.audio import containers, flac, media, mpeg, ogg, pcm, sndfile
from speechpack.audio.clip import Clip, Original, one_channel, to_clip, with_speech_in_first_channel
from speechpack.audio.header import Header, Note, bad_header, cut_in_header, damaged, truncated
from speechpack.audio.source import AudioBytes
from speechpack.audio.wav import read_wav
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, attempt
from speechpack.core.limits import check_duration
from speechpack.core.terminal import between_interrupts
from speechpack.storage.locations import Location

_RATES = range(1000, 768_001)
_MAX_CHANNELS = 256
_FILE_SLACK_S = 0.025
_AAC = rb"\xff[\xf0\xf1\xf8\xf9]"


def _media(container: str, name: str) -> Callable[[AudioBytes], Header]:
    return partial(media.read_header, container=container, name=name)


_READERS = [
    (rb"(?:RIFF|RIFX|RF64|BW64)....WAVE", read_wav),
    (rb"fLaC", flac.read_header),
    (rb"OggS", ogg.read_header),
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
AS_IN_OLD_BUNDLES = 0
"""A ``for_rate`` for bundles up to 0.2.0. They have the delay of remuxed Opus, and the padding of chained Vorbis."""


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
        return flac.read_header(source, start)
    if start and re.match(rb"\0*" + _AAC, source.read(start, 4096)):
        return media.read_header(source, "aac", "AAC")
    # Samples can look like frames by chance, so frames are searched for only after a tag or padding.
    first_frame = mpeg.find_start(source, start)
    if first_frame is not None and (start or not any(source.read(0, first_frame)) or b"WAVE" not in head):
        return mpeg.read_mpeg(source, first_frame)
    raise Fault(
        "not_audio",
        f"the file starts with {head[:8]!r}, which is not a known audio format; convert it to WAV, "
        "or, for headerless 16-bit samples in a .raw or .pcm file, give --raw-rate",
    )


class Segment(Struct, frozen=True, gc=False):
    """The part of a recording that an utterance asks for, in seconds."""

    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    overshoot_s: float = 0.05
    """How far ``end`` may lie past the end of the audio. The segment is then cut, with a warning."""
    expects_mono: bool = False
    """Whether the corpus never mixes, so that it means the first channel where it names none."""
    side: int | None = None
    """The side of a call. Unlike ``channel``, it is also satisfied by a mono file, which holds just that side."""

    def replace(self, **changes: object) -> "Segment":
        return structs.replace(self, **changes)

    @property
    def names_channel(self) -> bool:
        return self.channel is not None or self.side is not None

    def channel_in(self, header: Header) -> int | None:
        """The channel to take from a file, or None to mix them all."""
        if self.channel is None and header.channels > 1:
            return 0 if self.side is None and self.expects_mono else self.side
        return self.channel


def measure(header: Header, segment: Segment, held: int) -> tuple[int, list[Note]]:
    """Count an utterance's samples in a recording of ``held`` samples. Returns the count and any warnings."""
    measured = _measure_any_length(header, segment, held)
    check_duration(measured[0] / header.rate)
    return measured


def _measure_any_length(header: Header, segment: Segment, held: int) -> tuple[int, list[Note]]:
    rate, notes = header.rate, list(header.notes)
    start = round(segment.start * rate)
    stop = held if segment.end is None else round(segment.end * rate)
    if header.damaged_at is not None and (segment.end is None or header.damaged_at < stop):
        raise damaged(header.damaged_at / rate)
    if header.declared is not None and held < header.declared:
        what = f"the header declares {header.declared / rate:.3f} s, but the file holds {held / rate:.3f} s"
        if min(header.declared, header.declared if segment.end is None else stop) - held > _FILE_SLACK_S * rate:
            raise truncated(what)
        notes.append(("short_of_declared", f"{what}; the available audio was used"))
    if not held:
        raise Fault("empty", "the file holds no samples; fetch it again")
    if stop > held or start >= held:
        what = f"the segment is {segment.start:.3f} to {stop / rate:.3f} s, and the audio ends at {held / rate:.3f} s"
        if start >= held or stop - held > segment.overshoot_s * rate:
            raise Fault("bad_segment", f"{what}; correct its times")
        notes.append(("short_of_declared", f"{what}; the available audio was used"))
    return min(stop, held) - start, notes


def _decode(source: AudioBytes, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    """Lossy formats can only be decoded from their start to their end, or to their damage."""
    if header.decoder == "pcm":
        return pcm.blocks(source, header, start, stop)
    if header.decoder == "flac":
        return flac.blocks(source, header, start, stop)
    if header.decoder == "media" and not header.links:
        return media.blocks(source, header)
    return sndfile.blocks(source, header, start, header.damaged_at if header.lossy else stop or header.declared)


class Recording:
    """An open audio file from which segments are decoded: in any order, and fastest in order of their start."""

    _in_sequence: "_Sequence | None" = None

    def __init__(self, location: Location, raw_rate: int | None = None) -> None:
        self.source = AudioBytes(location)
        try:
            is_raw = raw_rate and location.path.lower().endswith((".raw", ".pcm"))
            if isinstance(location, pcm.BareSamples):
                self.header = pcm.bare_header(self.source, location.rate, location.encoding)
            else:
                self.header = read_header(self.source, raw_rate if is_raw else None)
        except Fault:
            self.source.close()
            raise

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._in_sequence:
            self._in_sequence.rewind()
        self.source.close()

    def clip(self, segment: Segment, next_start: float | None = None, *, for_rate: int | None = None) -> Clip:
        """Decode and check an utterance. Decoded audio from ``next_start`` on is kept for the next one.

        With ``for_rate``, the samples may be at a lower rate than the header's, but not below that one.
        """
        header, notes = self.header, list[Note]()
        if header.decoder == "opus" and for_rate:
            header = ogg.opus_for_rate(self.source, header, for_rate)
        elif for_rate == AS_IN_OLD_BUNDLES:
            header = header.replace(decoder="vorbis" if header.decoder == "opus" else header.decoder, links=())
        blocks = self.blocks(segment, notes, next_start, header, is_clip=True)
        if segment.expects_mono and not segment.names_channel and header.channels > 1:
            blocks = with_speech_in_first_channel(blocks)
        clip = to_clip(blocks, header.rate, header.channels, segment.channel_in(header), lossy=header.lossy)
        clip.notes[:0] = notes
        if header.decoder == "opus" and header.exact:
            clip.original = self._original(segment)
        return clip

    def _original(self, segment: Segment) -> Original:
        """The samples of Opus depend on the rate that was asked for, so its packets stand for them."""
        header = self.header
        length, channel = measure(header, segment, header.frames)[0], segment.channel_in(header)
        start, channel = round(segment.start * header.rate), channel if header.channels > 1 else None
        return Original(length, header.rate, self._opus_packets.digest(start, length, channel))

    @cached_property
    def _opus_packets(self) -> ogg.OpusPackets:
        return ogg.OpusPackets(self.source, self.header)

    def blocks(
        self,
        segment: Segment,
        notes: list[Note],
        next_start: float | None = None,
        header: Header | None = None,
        is_clip: bool = False,
    ) -> Iterator[Array]:
        """Decode a segment into blocks of (samples, channels). ``notes`` gets the warnings.

        It may have any length, unless it ``is_clip`` and must keep to the limits of an utterance.
        """
        header, measured = header or self.header, measure if is_clip else _measure_any_length
        header = self._with_damage(header) if header.lossy else header
        start = round(segment.start * header.rate)
        stop = None if segment.end is None else round(segment.end * header.rate)
        expected, notes[:] = measured(header, segment, header.frames) if header.exact else (-1, [])
        if not header.lossy and (header.exact or not start):
            blocks = _decode(self.source, header, start, stop)
        else:
            blocks = self._sequence(header).blocks(start, stop, next_start)
        count = 0
        for block in blocks:
            count += len(block)
            if is_clip and count > expected:
                check_duration(max(count / header.rate, 1))  # before more memory is spent
            yield block
        if count != expected:
            ended_early = stop is None or start + count < stop
            decoded = self._in_sequence.decoded if self._in_sequence else header.frames
            held = start + count if count else min(start, decoded)
            notes[:] = measured(header, segment, held if ended_early else max(held, header.frames))[1]

    def _with_damage(self, header: Header) -> Header:
        """Finding it takes the whole file."""
        is_searched = header.decoder in ("opus", "vorbis", "xing") or header.encoding == "ogg"
        if not is_searched or self._first_damage is None:
            return header
        return header.replace(damaged_at=self._first_damage * header.rate // self.header.rate)

    @cached_property
    def _first_damage(self) -> int | None:
        find = mpeg.first_damage if self.header.decoder == "xing" else ogg.first_damage
        return find(self.source, self.header)

    def _sequence(self, header: Header) -> "_Sequence":
        if self._in_sequence and self._in_sequence.header != header:
            self._in_sequence.rewind()
            self._in_sequence = None
        self._in_sequence = self._in_sequence or _Sequence(self.source, header)
        return self._in_sequence

    def mono_blocks(self, segment: Segment, notes: list[Note]) -> Iterator[Array]:
        """The same as blocks of one channel, for long work in the main process, which Ctrl-C must be able to stop."""
        return one_channel(between_interrupts(self.blocks(segment, notes)), segment.channel_in(self.header))


class _Sequence:
    """Decodes from the beginning, for formats in which seeking gives wrong samples."""

    def __init__(self, source: AudioBytes, header: Header) -> None:
        self._source, self.header = source, header
        self._decoder: Generator[Array, None, None] | None = None
        self._kept: deque[tuple[int, Array]] = deque()
        self.decoded = 0
        self._failure: Fault | None = None

    def rewind(self) -> None:
        if self._decoder:
            self._decoder.close()
        self._decoder, self.decoded, self._failure = None, 0, None
        self._kept.clear()

    def blocks(self, start: int, stop: int | None, keep_from_s: float | None) -> Iterator[Array]:
        if start < (self._kept[0][0] if self._kept else self.decoded):
            self.rewind()
        keep_from = None if keep_from_s is None else round(keep_from_s * self.header.rate)
        position = start
        while stop is None or position < stop:
            found = next(((at, block) for at, block in self._kept if at + len(block) > position), None)
            if found:
                at, block = found
                assert at <= position, "two segments are being read at once"
                piece = block[position - at : None if stop is None else stop - at]
                position += len(piece)
                yield piece
            elif not self._decode_more(position if keep_from is None else min(position, keep_from)):
                return

    def _decode_more(self, keep_from: int) -> bool:
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) <= keep_from:
            self._kept.popleft()
        if self._failure:
            raise self._failure
        self._decoder = self._decoder or self._all_blocks()
        try:
            block = next(self._decoder, None)
        except Fault as fault:
            self._failure = fault
            raise
        if block is not None:
            self._kept.append((self.decoded, block))
            self.decoded += len(block)
        return block is not None

    def _all_blocks(self) -> Generator[Array, None, None]:
        yield from _decode(self._source, self.header, 0, None)


class OpenRecordings:
    """Keeps the last recording open, or its fault, so that the segments of one file open and decode it once."""

    def __init__(self) -> None:
        self._last: dict[str | None, tuple[object, Recording | Fault]] = {}

    def __enter__(self) -> "OpenRecordings":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        while self._last:
            _, (_, recording) = self._last.popitem()
            if isinstance(recording, Recording):
                recording.close()

    def get(
        self, location: Location, raw_rate: int | None = None, *, lane: str | None = None, version: object = None
    ) -> Recording:
        """A recording that stays open until another is asked for, or another ``version`` of it.

        Recordings that are read side by side each take a ``lane`` of their own.
        """
        key = location, raw_rate, version
        last_key, recording = self._last.get(lane, (None, None))
        if recording is None or last_key != key:
            if isinstance(recording, Recording):
                del self._last[lane]
                recording.close()
            recording = attempt(Recording, location, raw_rate)
            self._last[lane] = key, recording
        if isinstance(recording, Fault):
            raise Fault(recording.reason, recording.detail)
        return recording


class FileLength(NamedTuple):
    seconds: float
    rate: int
    channels: int
    whole_s: float
    """How long it was before it was cut short, if it was."""


def length_at(location: Location, raw_rate: int | None) -> FileLength | None:
    """If its header can be read."""
    with suppress(Fault), Recording(location, raw_rate) as recording:
        header = recording.header
        whole = max(header.frames, header.declared or 0)
        return FileLength(header.frames / header.rate, header.rate, header.channels, whole / header.rate)
    return None
