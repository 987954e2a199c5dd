"""Praat's TextGrids."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from speechpack.core.errors import CorpusError, Fault
from speechpack.formats.timed.times import Interval, seconds
from speechpack.storage.locations import Location
from speechpack.storage.paths import basename
from speechpack.storage.textfiles import numbered_lines

# A TextGrid is a series of numbers and quoted texts, one on each line. Its long form also names them. It is parsed here
# because praatio drops the sign of a time, fails on an exponent, and takes a file that is cut short for a whole one.
_VALUE = re.compile(
    r'^(?:[^"=\n]*+=)?[ \t]*+(?:(?P<number>[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)'
    r'|"(?P<text>(?:[^"]++|"")*+|.*)")[ \t]*$',  # scripts often fail to double the quotes in a text
    re.MULTILINE,
)
_ENTRIES = {"IntervalTier": (float, float, str), "TextTier": (float, str)}
_ROUNDING_S = 1e-6
_NEAR_END_S = 0.02


def read_textgrid(file: Location, encoding: str | None) -> dict[str, list[Interval]]:
    """The interval tiers by name, empty intervals included. A time before 0 becomes 0."""
    try:
        text = "\n".join(line for _, line in numbered_lines(file, encoding))
        found = _VALUE.findall(text)
        return _tiers(deque(max(0.0, seconds(number)) if number else text.replace('""', '"') for number, text in found))
    except EOFError as error:
        raise Fault("bad_alignment", f"{basename(file.path)} is cut short: {error}; fetch or save it again") from error
    except (ValueError, KeyError, CorpusError) as error:
        advice = "check that it is whole, and --encoding"
        raise Fault("bad_alignment", f"{basename(file.path)} is not a readable TextGrid; {advice}") from error


def _tiers(values: deque[float | str]) -> dict[str, list[Interval]]:
    """Raises EOFError if the file declares more than it holds, unless only a count of intervals is wrong."""

    def take(*types: type) -> list[Any]:
        if len(values) < len(types) or not all(map(isinstance, values, types)):
            raise ValueError("a value is missing")
        return [values.popleft() for _ in types]

    header = []
    while values and values[0] not in _ENTRIES:
        header.append(values.popleft())
    tiers: dict[str, list[Interval]] = {}
    count, missing = 0, []
    while values:
        kind, name, _, end, declared = take(str, str, float, float, float)
        count, types, entries = count + 1, _ENTRIES[kind], []
        while values and isinstance(values[0], float):
            entries.append(take(*types))
        if kind == "IntervalTier":
            tiers.setdefault(name, []).extend(Interval(a, b, " ".join(label.split())) for a, b, label in entries)
            if len(entries) < declared and not (entries and entries[-1][1] >= end - _ROUNDING_S):
                missing.append(f"the tier {name!r} has {len(entries)} of its {declared:.0f} intervals")
    if not tiers:
        raise ValueError("no tiers")
    match header:
        case [*_, float(), float(), float(declared)] if count < declared:
            raise EOFError(f"it has {count} of its {declared:.0f} tiers")
    if missing:
        raise EOFError(missing[0])
    return tiers


def textgrid_of(tiers: Mapping[str, Sequence[Interval]], start: float, end: float) -> str:
    """A file in Praat's long form. The gaps between a tier's intervals become empty ones."""
    start, end = round(start, 6), round(end, 6)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_span(start, end, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), start=1):
        filled = _without_gaps(intervals, start, end)
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f'        name = "{name}"']
        lines += [*_span(start, end, " " * 8), f"        intervals: size = {len(filled)}"]
        for position, (first, last, label) in enumerate(filled, start=1):
            text = " ".join(label.split()).replace('"', '""')
            lines += [f"        intervals [{position}]:", *_span(first, last, " " * 12), f'            text = "{text}"']
    return "\n".join([*lines, ""])


def _span(start: float, end: float, indent: str) -> list[str]:
    return [f"{indent}xmin = {start:.6f}", f"{indent}xmax = {end:.6f}"]


def _without_gaps(intervals: Sequence[Interval], start: float, end: float) -> list[Interval]:
    """An interval that nearly reaches an end of the file reaches it."""
    filled, position = [], start
    for first, last, label in intervals:
        first = start if first - start < _NEAR_END_S else round(first, 6)
        last = end if end - last < _NEAR_END_S else round(last, 6)
        if first > position:
            filled.append(Interval(position, position := first, ""))
        if last > position:
            filled.append(Interval(position, position := last, label))
    return [*filled, Interval(position, end, "")] if position < end else filled
