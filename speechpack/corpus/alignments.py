"""Reads timed labels from TextGrid, HTK, Festival and TIMIT files."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from speechpack.core.errors import CorpusError, Fault, hint
from speechpack.corpus.files import Corpus
from speechpack.corpus.partners import Partners
from speechpack.corpus.record import ListedUtterance, seconds
from speechpack.storage.textfiles import filled_lines, numbered_lines
from speechpack.storage.tree import Tree, basename, nfc

_TIMIT_RATE = 16_000
_HTK_RATE = 10_000_000
_NUMBER = r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_TIMED = re.compile(rf"({_NUMBER})\s+({_NUMBER})(?:\s+(.*))?")
_FULL_CONTEXT = re.compile(r"[^-]*-([^+]+)\+.*")


class Interval(NamedTuple):
    start: float
    end: float
    label: str


def read_textgrid(path: str, encoding: str | None) -> dict[str, list[Interval]]:
    """The interval tiers by name, empty intervals included."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        text = "\n".join(line for _, line in numbered_lines(path, encoding)) + "\n"
        tiers: dict[str, list[Interval]] = {}
        for tier in parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]:
            if tier["class"] == "IntervalTier":
                intervals = [Interval(seconds(a), seconds(b), " ".join(s.split())) for a, b, s in tier["entries"]]
                tiers.setdefault(tier["name"], []).extend(intervals)
        if not tiers:
            raise ValueError("no tiers")
    except Exception as error:  # the parser's errors on a damaged file are of any kind
        raise Fault(
            "bad_alignment", f"{basename(path)} is not a readable TextGrid; check it, and --encoding"
        ) from error
    return tiers


def is_timed(lines: Sequence[str]) -> bool:
    """Whether a ``.lab`` file holds labels with times, and not a transcript."""
    if "#" in lines[:20]:
        return True
    times = [(float(m[1]), float(m[2])) for line in lines if (m := _TIMED.fullmatch(line))]
    return bool(lines) and len(times) == len(lines) and (len(lines) > 1 or times[0][0] == 0 < times[0][1] // 1000)


def _read_labels(lines: Sequence[str], whole_number_rate: int) -> list[Interval]:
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


class AlignmentFinder:
    """Finds and reads the alignment file of each utterance."""

    def __init__(self, tree: Tree, corpus: Corpus, tier: str) -> None:
        self._tier, self._encoding = tier, corpus.options.encoding
        self._master: dict[str, list[str]] = {}
        self._last: tuple[str, list[Interval]] = ("", [])
        files: dict[str, str] = {}
        for suffix in (".mlf", ".lab", ".wrd" if tier == "words" else ".phn", ".textgrid"):  # later ones take priority
            for path in (path for path in tree.others if path.lower().endswith(suffix)):
                if suffix == ".mlf":
                    files |= self._read_master(tree.absolute(path))
                elif suffix != ".lab" or not self._is_transcript(tree.absolute(path)):
                    files[nfc(os.path.splitext(path)[0])] = tree.absolute(path)
        self._partners = Partners(files, corpus)

    def _lines(self, path: str) -> list[str]:
        return [line for _, line in filled_lines(path, self._encoding)]

    def _is_transcript(self, path: str) -> bool:
        try:
            return not is_timed(self._lines(path)[:20])
        except CorpusError:
            return True

    def _read_master(self, path: str) -> dict[str, str]:
        entries, lines = {}, []
        for line in self._lines(path):
            if line.startswith('"'):
                key = nfc(os.path.splitext(line.strip('"').removeprefix("*/"))[0])
                entries[key] = f"{path}/{basename(key)}"
                lines = self._master[entries[key]] = []
            elif line != ".":
                lines.append(line)
        return entries

    def read(self, utterance: ListedUtterance) -> list[Interval]:
        """An utterance's intervals in order, with times from its own start."""
        found = self._partners.find(utterance)
        if found is None:
            raise Fault("missing_alignment", "no TextGrid, .lab or .PHN file has its name; align it, or see --folder")
        path, spans_recording = found
        if self._last[0] != path:
            self._last = path, sorted(self._read(path))
        start, end, _ = utterance.segment
        start, end = (start, end or float("inf")) if spans_recording else (0.0, float("inf"))
        inside = [
            Interval(max(a, start) - start, min(b, end) - start, label)
            for a, b, label in self._last[1]
            if b > start + 1e-6 and a < end - 1e-6
        ]
        if not inside or any(interval.end < interval.start for interval in inside):
            raise Fault("bad_alignment", f"{basename(path)} has no labels here, or times that run backwards")
        return inside

    def _read(self, path: str) -> list[Interval]:
        if path.lower().endswith(".textgrid"):
            tiers = read_textgrid(path, self._encoding)
            names = [name for name in tiers if name.rpartition(" - ")[2].lower() == self._tier.lower()]
            if not names:
                raise Fault("bad_alignment", f"{basename(path)} has no tier {self._tier!r}; {hint(self._tier, tiers)}")
            return [interval for name in names for interval in tiers[name] if interval.label or len(names) == 1]
        try:
            lines = self._master[path] if path in self._master else self._lines(path)
            return _read_labels(lines, _TIMIT_RATE if path.lower().endswith((".phn", ".wrd")) else _HTK_RATE)
        except (ValueError, CorpusError) as error:
            raise Fault("bad_alignment", f"{basename(path)} holds no lines of `start end label`; check it") from error
