"""Timed labels as HTK, Festival and TIMIT write them."""

import os
import re
from collections.abc import Iterable, Sequence

from speechpack.audio.names import clean_path
from speechpack.core.errors import Fault, some
from speechpack.formats.timed.times import Interval, seconds
from speechpack.storage.paths import basename, dirname, joined, nfc

TIMIT_RATE = 16_000
HTK_RATE = 10_000_000
_NUMBER = r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_TIMED = re.compile(rf"({_NUMBER})\s+({_NUMBER})(?:\s+(.*))?")
_FULL_CONTEXT = re.compile(r"[^-]*-([^+]+)\+.*")


def is_label_file(lines: Sequence[str]) -> bool:
    """Whether the lines of a ``.lab`` file hold labels with times, and not a transcript."""
    lines = [line.strip() for line in lines]
    if "#" in lines[:20]:
        return True
    times = [(float(m[1]), float(m[2])) for line in lines if (m := _TIMED.fullmatch(line))]
    return bool(lines) and len(times) == len(lines) and (len(lines) > 1 or times[0][0] == 0 < times[0][1] // 1000)


def read_labels(lines: Sequence[str], whole_number_rate: int) -> list[Interval]:
    """Parse ``start end label`` lines (seconds if any time has a decimal point) or Festival's ``end colour label``."""
    is_festival = "#" in lines
    matches = [_TIMED.fullmatch(line) for line in (lines[lines.index("#") + 1 :] if is_festival else lines)]
    rows = [(match[1], match[2], match[3] or "") for match in matches if match]
    if not rows or len(rows) < len(matches):
        raise ValueError("expected lines of two numbers and a label")
    if is_festival:
        ends = [seconds(end) for end, _, _ in rows]
        return [Interval(a, b, row[2].partition(" ")[0]) for a, b, row in zip([0.0, *ends], ends, rows, strict=False)]
    if any("." in start + end for start, end, _ in rows):
        return [Interval(seconds(start), seconds(end), label) for start, end, label in rows]
    labels = (_FULL_CONTEXT.sub(r"\1", "".join(label.split()[:1])) for _, _, label in rows)
    times = ((seconds(float(a) / whole_number_rate), seconds(float(b) / whole_number_rate)) for a, b, _ in rows)
    return [Interval(start, end, label) for (start, end), label in zip(times, labels, strict=True)]


class MasterLabels:
    """The entries of HTK's master label files, for one tier."""

    def __init__(self, tier: str) -> None:
        self._tier = tier.lower().removesuffix("s")
        self.entries: dict[str, list[tuple[str, list[str]]]] = {}
        """By name, each file that has it, with its lines there."""

    def add(self, path: str, lines: Iterable[str]) -> None:
        """Keep each entry under its whole name. One without a folder counts as a file beside the master file."""
        entry: list[str] = []
        for line in lines:
            if line.startswith('"'):
                key = os.path.splitext(clean_path(line.strip('"')).removeprefix("*/").lstrip("/"))[0]
                entry = []
                self.entries.setdefault(key if "/" in key else nfc(joined(dirname(path), key)), []).append(
                    (path, entry)
                )
            elif line != ".":
                entry.append(line)

    def lines(self, key: str) -> list[str]:
        """The labels under a name. Of several entries, those with times and from a file named for the tier count."""
        entries = self.entries[key]
        entries = [(file, lines) for file, lines in entries if lines and _TIMED.fullmatch(lines[0])] or entries
        entries = [(file, lines) for file, lines in entries if self._tier in basename(file).lower()] or entries
        if any(lines != entries[0][1] for _, lines in entries):
            what = f"{len(entries)} entries for {basename(key)!r} differ, in {some(dict(entries))}"
            raise Fault("bad_alignment", f"{what}; keep one, or put each one's folder in its name")
        return entries[0][1]
