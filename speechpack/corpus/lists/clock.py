"""Times as lists write them."""

import re

_TIME = re.compile(
    r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(-?(?:\d{1,12}(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)\s*s?", re.IGNORECASE
)


def parse_time(value: object) -> float | None:
    """A number, or a clock's time in seconds. None for an empty value. Raises ValueError for anything else.

    >>> parse_time("00:01:07.25"), parse_time("7,5"), parse_time(800), parse_time("")
    (67.25, 7.5, 800.0, None)
    """
    if value is None or value == "":
        return None
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e12:
        return float(value)
    if isinstance(value, str) and (match := _TIME.fullmatch(value.strip())):
        time = int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + float(match[3].replace(",", "."))
        if abs(time) < 1e12:
            return time
    raise ValueError(f"{value!r:.40} is not a time")


def is_time(value: object) -> bool:
    try:
        return parse_time(value) is not None
    except ValueError:
        return False
