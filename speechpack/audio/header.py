"""What all formats share: a file's header, which is known before decoding, and its warnings and faults."""

from typing import Literal, TypeAlias

from msgspec import Struct, structs

from speechpack.core.errors import Fault

BLOCK_SAMPLES = 1 << 20
"""The most that a decoder yields at once, counting all channels."""

TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICS")
"""How the tags start that taggers put around compressed audio."""

NoteReason: TypeAlias = Literal[
    "bad_header",
    "cut_frame",
    "cut_to_length",
    "length_mismatch",
    "over_full_scale",
    "short_of_declared",
    "silent_channel",
    "trailing_data",
]
"""The warnings that come from reading an utterance's audio. They are reused along with its rows."""

Note: TypeAlias = tuple[NoteReason, str]
"""A warning: its reason and its detail."""


class Header(Struct, frozen=True, gc=False):
    """The format and length of an audio file, and how to decode it."""

    rate: int
    channels: int
    frames: int
    """The samples per channel that the file seems to hold."""
    declared: int | None
    """The samples per channel that the container declares, if any."""
    decoder: Literal["pcm", "flac", "sndfile", "opus", "vorbis", "xing", "mpeg", "media"]
    """An MP3 is ``xing`` if it declares its length. All but ``pcm``, ``flac`` and ``media`` go to libsndfile."""
    exact: bool = True
    """Whether decoding an undamaged file gives exactly ``frames`` samples."""
    lossy: bool = False
    offset: int = 0
    """Where the audio starts, for ``pcm`` and MP3. For ``flac``, where its signature is."""
    encoding: str = ""
    """For ``pcm``, a sample's type, such as ``<i2``. For ``media``, the container's name."""
    notes: tuple[Note, ...] = ()
    damaged_at: int | None = None
    """The sample from which on any amount of sound may be missing, so that all later times are in doubt."""
    links: tuple[int, ...] = ()
    """Where each stream of chained Vorbis begins, and where the last ends."""
    head: bytes = b""
    """What the decoder is shown in place of the file's first bytes."""

    def replace(self, **changes: object) -> "Header":
        return structs.replace(self, **changes)


def bad_header(what: str) -> Fault:
    return Fault("bad_header", f"the header is damaged: {what}; fetch or convert the file again")


def truncated(what: str) -> Fault:
    return Fault("truncated", f"{what}; the file was cut short or damaged, so fetch it again")


def damaged(seconds: float) -> Fault:
    what = f"the file is damaged at {seconds:.2f} s, where sound may be missing"
    return Fault("corrupt", f"{what}; fetch it again, or listen to it and convert it")


def undecodable() -> Fault:
    return truncated("decoding fails before the end")


def cut_in_header() -> Fault:
    return truncated("the file ends before its audio starts")
