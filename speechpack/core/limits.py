"""Limits on utterances and other input. The error for exceeding a limit names that limit."""

import re

from speechpack.core.errors import Fault

MAX_DURATION_S = 3600
MIN_DURATION_S = 0.01
MAX_CHARACTERS_PER_S = 40
"""Nobody speaks faster."""
ROUNDING_S = 0.0105
"""Segments that overlap by no more than this only have rounded times."""
LONG_DURATION_S = 45  # longer utterances are packed, with a warning
MAX_TRANSCRIPT_CHARACTERS = 100_000
MAX_ID_BYTES = 512  # ids are stored at the width of the longest
MAX_RECIPE_BYTES = 1_000_000
MAX_CLASSES = 1 << 22

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def _is_unstorable(text: str) -> bool:
    return "\0" in text if text.isascii() else bool(_UNSTORABLE.search(text))


def check_id(id: str) -> None:
    if not id or _is_unstorable(id):
        raise Fault("bad_id", "the id is empty, holds a NUL or is not UTF-8; rename it")
    if len(id.encode()) > MAX_ID_BYTES:
        raise Fault("bad_id", f"the id is over the limit of {MAX_ID_BYTES} bytes; shorten it")


def check_text(text: str, what: str) -> None:
    if len(text) > MAX_TRANSCRIPT_CHARACTERS:
        raise Fault(
            "transcript_too_long",
            f"the {what} has {len(text):,} characters, over the limit of {MAX_TRANSCRIPT_CHARACTERS:,}; "
            "`speechpack segment --align` cuts a recording with its script",
        )
    if _is_unstorable(text):
        raise Fault("bad_text", f"the {what} holds a NUL or a broken character; retype it")


def check_duration(seconds: float) -> None:
    if seconds > MAX_DURATION_S:
        raise Fault(
            "too_long",
            f"{seconds / 3600:.2f} h of audio is over the limit of 1 hour for an utterance; "
            "`speechpack segment` cuts long recordings",
        )
    if seconds < MIN_DURATION_S:
        raise Fault("too_short", f"{seconds * 1000:.1f} ms of audio is too short for speech; check the file")
