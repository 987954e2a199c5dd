"""Cuts each source of one run of ``segment``, unless a stopped run has done so."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeAlias

from speechpack.audio.source import order_of
from speechpack.commands.segment.journal import Journal, key_of
from speechpack.commands.segment.methods import AtPauses, ByScript, Task, Transcribing
from speechpack.commands.segment.reading import AudioReader
from speechpack.commands.segment.report import Totals
from speechpack.commands.segment.sources import NumberedLines, Sources, no_script
from speechpack.core.errors import Fault, attempt
from speechpack.core.ledger import Ledger
from speechpack.core.limits import MIN_DURATION_S, check_duration
from speechpack.core.progress import Advance, show_progress
from speechpack.corpus.record import ListedUtterance

Method: TypeAlias = AtPauses | Transcribing | ByScript


class SegmentingRun:
    def __init__(self, sources: Sources, method: Method, journal: Journal) -> None:
        self._sources, self._method, self._journal = sources, method, journal
        self._reader = AudioReader()
        self.totals = Totals(Ledger.merged([sources.listing.ledger]))
        self.faults = len(self.totals.ledger.skipped)
        """How many sources could not be cut."""

    def cut_all(self, progress: bool) -> None:
        in_order = sorted(self._sources.listing.utterances, key=lambda u: (order_of(u.location), u.segment.start))
        with closing(self._reader):
            durations = [(source, self._try(source, self._check, source)) for source in in_order]
            usable = [(source, seconds) for source, seconds in durations if seconds is not None]
            total = round(sum(seconds for _, seconds in usable))
            with show_progress("cutting", total, shown=progress, unit=" s") as advance:
                for source, seconds in usable:
                    counter = _Counter(advance, seconds)
                    self._try(source, self._cut, source, counter.advance)
                    counter.advance(seconds)
        self.totals.rows.sort(key=lambda row: (row.source.id, row.start))

    def _try(self, source: ListedUtterance, action: Callable[..., float | None], *arguments: object) -> float | None:
        result = attempt(action, *arguments)
        if not isinstance(result, Fault):
            return result
        self.totals.ledger.skipped.append(self._sources.listing.skip_entry(source, result))
        self.faults += 1
        return None

    def _script(self, source: ListedUtterance) -> NumberedLines | None:
        """The text that the method uses."""
        method, sources = self._method, self._sources
        if isinstance(method, ByScript) and sources.script_name(source) is None:
            raise no_script(sources, source)
        is_whole = (
            isinstance(method, AtPauses) and sources.has_own_text(source) and method.keeps_whole(self._length(source))
        )
        return sources.script_lines(source) if is_whole or isinstance(method, ByScript) else None

    def _length(self, source: ListedUtterance) -> float:
        seconds = self._reader.duration_s(source.location, source.segment)
        if 0 < seconds < MIN_DURATION_S:
            check_duration(seconds)
        return seconds

    def _check(self, source: ListedUtterance) -> float:
        """The length of a source whose header and script can be read."""
        self._script(source)
        return self._length(source)

    def _cut(self, source: ListedUtterance, advance: Advance) -> None:
        method, script = self._method, self._script(source)
        audio_key = key_of(self._reader.recording(source.location).source.digest(), tuple(source.segment))
        key = key_of(audio_key, script, source.transcript, method.identity)
        if result := self._journal.results.get(key):
            self.totals.counts["reused"] += 1
        else:
            task = Task(source, audio_key, script, self._reader, advance)
            result = method.cut(task)
            result.warnings += task.notes
            self._journal.add(key, result)
        self.totals.add(source, result)
        if isinstance(method, AtPauses) and script is None and self._sources.has_own_text(source):
            advice = "--align MODEL cuts by a script, and `prepare` by subtitles"
            self.totals.ledger.warn(source.id, "unused_text", f"it has a text, and its segments have none; {advice}")
        if isinstance(method, ByScript) and script:
            self.totals.add_script(self._sources.script_name(source) or "", method.script(script), source, result)


class _Counter:
    """Passes on the progress of one source, up to its length."""

    def __init__(self, advance: Advance, seconds: float) -> None:
        self._advance, self._left = advance, seconds

    def advance(self, seconds: float) -> None:
        seconds = min(seconds, self._left)
        self._left -= seconds
        self._advance(seconds)
