"""What cutting one recording gives. Times are in ms from the start of what was cut."""

from msgspec import Struct


class Span(Struct, array_like=True):
    start: int
    end: int
    text: str | None = None
    score: float | None = None


class Rejected(Struct):
    """Words of a script that were placed in the recording, and then left out."""

    line: int
    """Their line's position in the script."""
    span: Span
    heard: str
    reason: str


class Result(Struct):
    duration: int
    segments: list[Span] = []
    left_out: list[tuple[Span, str]] = []
    """Speech that was found at pauses and is in no segment, with the reason."""
    warnings: list[tuple[str, str]] = []
    placed: list[int] = []
    """The positions of the script's lines that are in ``segments`` or ``rejected``."""
    rejected: list[Rejected] = []
    unscripted: list[Span] = []
