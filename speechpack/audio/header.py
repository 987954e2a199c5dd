"""What a file says about itself, before it is decoded."""

from typing import Literal, NamedTuple, TypeAlias

from speechpack.core.errors import Fault

Note: TypeAlias = tuple[str, str]
"""A warning: its reason and its detail."""


class Header(NamedTuple):
    rate: int
    channels: int
    frames: int
    """The samples per channel that the file seems to hold."""
    declared: int | None
    """What the container promises, if it promises anything."""
    decoder: Literal["pcm", "sndfile", "pipe", "media"]
    exact: bool = True
    """Whether decoding a sound file gives just ``frames``."""
    lossy: bool = False
    offset: int = 0
    """Where the audio starts, for ``pcm`` and ``pipe``."""
    encoding: str = ""
    """For ``pcm``, a sample's type, such as ``<i2``. For ``media``, the container's name."""
    notes: tuple[Note, ...] = ()


def bad_header(what: str) -> Fault:
    return Fault("bad_header", f"the header is damaged: {what}; fetch or convert the file again")


def truncated(what: str) -> Fault:
    return Fault("truncated", f"{what}; the file was cut short or damaged, so fetch it again")


def cut_in_header() -> Fault:
    return truncated("the file ends before its audio starts")
