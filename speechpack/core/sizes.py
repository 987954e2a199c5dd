"""Amounts as users write them: ``100``, ``5%``, ``30min``, ``2GB``."""

import re
from dataclasses import dataclass
from typing import Literal

from speechpack.core.errors import UsageError

_AMOUNT = re.compile(r"\s*(\d{1,18}\.?\d*(?:e-\d+)?|\.\d+)\s*([a-z%]*)\s*")
_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


@dataclass(frozen=True)
class Size:
    """An amount of utterances."""

    unit: Literal["count", "share", "seconds"]
    amount: float


def _number_and_unit(value: str | float) -> tuple[float, str | None]:
    match = _AMOUNT.fullmatch(str(value).lower())
    return (float(match[1]), match[2]) if match else (0, None)


def parse_size(value: str | float, option: str) -> Size:
    """Read a count, a share or a duration.

    >>> parse_size("5%", "--test"), parse_size("2min", "--test")
    (Size(unit='share', amount=0.05), Size(unit='seconds', amount=120.0))
    """
    number, unit = _number_and_unit(value)
    if unit in _SECONDS:
        return Size("seconds", number * _SECONDS[unit])
    if unit == "%" and number <= 100:
        return Size("share", number / 100)
    if unit == "" and 0 < number < 1:
        return Size("share", number)
    if unit == "" and number.is_integer() and (number == 0 or "." not in str(value)):
        return Size("count", number)
    raise UsageError(
        f"{option}: {value!r} is not a valid size; "
        "give a count (100), a share (5% or 0.05) or a duration (90s, 30min, 2h)"
    )


def parse_bytes(value: str | int, option: str) -> int:
    """Read a size on disk.

    >>> parse_bytes("2GB", "--shard-size"), parse_bytes("1KiB", "--shard-size")
    (2000000000, 1024)
    """
    number, unit = _number_and_unit(value)
    if unit not in _BYTES or number * _BYTES[unit] < 1:
        raise UsageError(f"{option}: {value!r} is not a valid size on disk; write it like 500MB or 2GB")
    return int(number * _BYTES[unit])


def format_bytes(count: float) -> str:
    """Format a number of bytes with a decimal unit.

    >>> format_bytes(1_250_000)
    '1.2 MB'
    """
    power = min((len(str(int(count))) - 1) // 3, 4)
    return f"{count / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{count:.0f} B"


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours.

    >>> format_duration(90), format_duration(5400)
    ('1.5 min', '1.50 h')
    """
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.2f} h"
