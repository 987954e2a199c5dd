"""Decides what the times of each list mean, by comparing them with the audio files."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import median

from msgspec import Struct

from speechpack.audio.recording import FileLength, length_at
from speechpack.core.errors import CorpusError, Fault
from speechpack.core.limits import MAX_CHARACTERS_PER_S
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedTimes, ListedUtterance, TimeColumns, with_segment
from speechpack.formats.tables.headers import plain_name, unit_of

_SAMPLE_ROWS = 100
_OVERSHOOT_S = 0.5
_LEAST_SEGMENT_S = 0.02
_SLACK_S = 0.05
_MOST_EDITED_S = 1.0  # more than rounding and a codec's padding add to a recording
_LEAST_BEYOND = 2  # a recogniser may make up one cue after the end
_CHARACTERS_PER_S = (0.5, MAX_CHARACTERS_PER_S)  # no speech is outside this range
_PER_SECOND = {"s": 1, "ms": 1000}
_DURATION_SCALES = (1, 1000, 100, 16000, 8000, 22050, 24000, 44100, 48000)  # as seconds, ms, frames or samples
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "samples": "samples"}


def file_length(utterance: ListedUtterance, raw_rate: int | None) -> FileLength | None:
    """The length of an utterance's whole file, if its header can be read."""
    return None if isinstance(utterance.audio, Fault) else length_at(utterance.location, raw_rate)


def apply_times(corpus: Corpus, utterances: Iterable[ListedUtterance]) -> None:
    """Turn each row's times into a segment, or into a length that its file should have."""
    lists: dict[TimeColumns, list[_TimedRow]] = defaultdict(list)
    for utterance in utterances:
        if utterance.times:
            lists[utterance.times.columns].append(_TimedRow(utterance, utterance.times))
            utterance.times = None
    for columns, rows in lists.items():
        _ListTimes(corpus, columns, rows).apply()


def doubt_other_recordings(corpus: Corpus, utterances: Iterable[ListedUtterance]) -> None:
    """Times that were written for a recording of another length may be off throughout."""
    by_recording = defaultdict[object, list[ListedUtterance]](list)
    for own in (own for own in utterances if own.is_cut and not isinstance(own.audio, Fault)):
        by_recording[own.audio].append(own)
    for rows in by_recording.values():
        listed_s = rows[0].listed_s
        length = file_length(rows[0], corpus.options.raw_rate) if listed_s or len(rows) > _LEAST_BEYOND else None
        what = _sign_of_other_recording(rows, length.whole_s) if length else None
        for own in rows:
            own.listed_s = None
            if what:
                own.doubt("duration_mismatch", f"{what}; the file may be cut short, or the times those of another cut")


def end_last_cues(corpus: Corpus, utterances: Iterable[ListedUtterance]) -> None:
    """A recogniser pads its input, and may let the last cue run on into that. Its pace shows whether it did."""
    by_recording = defaultdict[object, list[ListedUtterance]](list)
    for own in (own for own in utterances if own.segment.end and own.transcript and not isinstance(own.audio, Fault)):
        by_recording[own.audio].append(own)
    for *others, last in (rows for rows in by_recording.values() if len(rows) > 1):
        usual = median(_pace(own, own.segment.end or 0) for own in others)
        is_slow = _pace(last, last.segment.end or 0) < usual / 2
        length = file_length(last, corpus.options.raw_rate) if is_slow else None
        is_over = length and last.segment.start < length.whole_s < (last.segment.end or 0) - _OVERSHOOT_S
        if length and is_over and _pace(last, length.whole_s) <= 1.5 * usual:
            last.segment = last.segment.replace(end=None)


def _pace(cue: ListedUtterance, end_s: float) -> float:
    return len(cue.transcript or "") / (end_s - cue.segment.start)


def _sign_of_other_recording(rows: list[ListedUtterance], real_s: float) -> str | None:
    listed_s = rows[0].listed_s
    if listed_s and (contradicts(listed_s, real_s) or abs(listed_s - real_s) > _MOST_EDITED_S):
        return f"its recording is listed with {listed_s:.2f} s, and lasts {real_s:.2f} s"
    if (beyond := sum(own.segment.start >= real_s for own in rows)) >= _LEAST_BEYOND:
        return f"{beyond} segments begin after its recording ends, at {real_s:.2f} s"
    return None


class _TimedRow(Struct, gc=False):
    utterance: ListedUtterance
    times: ListedTimes


def _most(results: Iterable[bool]) -> bool:
    """Whether at least half are true."""
    results = list(results)
    return any(results) and 2 * sum(results) >= len(results)


def _are_close(listed_s: float, real_s: float) -> bool:
    return abs(listed_s - real_s) <= max(_SLACK_S, 0.02 * real_s)


class _ListTimes:
    """The times of one list."""

    def __init__(self, corpus: Corpus, columns: TimeColumns, rows: list[_TimedRow]) -> None:
        self.corpus, self.columns, self.rows = corpus, columns, rows
        self.names = " and ".join(f"`{name}`" for name in (columns.start, columns.end or columns.duration) if name)
        self.is_offset = plain_name(columns.start or "") == "offset"
        self._lengths: dict[object, FileLength | None] = {}
        starts: dict[object, set[float | None]] = defaultdict(set)
        for row in rows if columns.start else ():
            if len(own := starts[row.utterance.audio]) < 2:
                own.add(row.times.start)
        self.shared = {audio for audio, own in starts.items() if len(own) > 1}
        """The recordings of which rows name different parts."""

    def _length(self, row: _TimedRow) -> FileLength | None:
        if (audio := row.utterance.audio) not in self._lengths:
            self._lengths[audio] = file_length(row.utterance, self.corpus.options.raw_rate)
        return self._lengths[audio]

    def _sample(self, rows: list[_TimedRow]) -> list[tuple[_TimedRow, FileLength]]:
        found = (row.utterance for row in rows[:_SAMPLE_ROWS] if not isinstance(row.utterance.audio, Fault))
        is_sequential = any(utterance.location.is_sequential for utterance in found)
        spread = rows[:_SAMPLE_ROWS] if is_sequential else rows[:: -1 - len(rows) // _SAMPLE_ROWS]
        return [(row, length) for row in spread if (length := self._length(row))]

    def apply(self) -> None:
        timed = [row for row in self.rows if row.times.start is not None or row.times.end is not None]
        unit = self._choose_unit(self._sample(timed)) if timed else None
        whole = [row for row in self.rows if not (unit and self._cut(row, unit))]
        self._set_listed_lengths([row for row in whole if row.times.duration])

    def _span(self, row: _TimedRow, unit: str) -> tuple[float, float | None]:
        """A row's start and end in seconds."""
        start, end, duration = row.times.start, row.times.end, row.times.duration

        def seconds(value: float, unit: str) -> float:
            length = self._length(row) if unit == "samples" else None
            return value / (length.rate if length else _PER_SECOND.get(unit, 1))

        start_s = seconds(start or 0, unit)
        if end is not None and end != -1:
            return start_s, seconds(end, unit)
        return start_s, start_s + seconds(duration, unit_of(self.columns.duration) or unit) if duration else None

    def _cut(self, row: _TimedRow, unit: str) -> bool:
        """Give a row its segment, unless it stands for its whole file."""
        is_shared = row.utterance.audio in self.shared
        if row.times.start is None and row.times.end is None and not (is_shared and row.times.duration):
            if is_shared and not self.is_offset:
                row.utterance.audio = Fault("bad_segment", "it has no times, and other rows cut its file; add them")
            return False
        if not self.is_offset and (row.times.start is None or (row.times.end is None and not row.times.duration)):
            row.utterance.audio = Fault("bad_segment", "its start or its end is empty; add it")
            return True
        start, end = self._span(row, unit)
        if not is_shared and not self.is_offset and (length := self._length(row)) and self._is_whole(row, unit, length):
            return False
        with_segment(row.utterance, start, end)
        return True

    def _is_whole(self, row: _TimedRow, unit: str, length: FileLength) -> bool:
        start, end = self._span(row, unit)
        return _are_close((length.seconds if end is None else end) - start, length.seconds)

    def _fits(self, row: _TimedRow, unit: str, length: FileLength) -> bool:
        start, end = self._span(row, unit)
        end = length.seconds if end is None else end
        return 0 <= start < length.seconds and start + _LEAST_SEGMENT_S <= end <= length.seconds + _OVERSHOOT_S

    def _possible_units(self, rows: list[_TimedRow]) -> list[str]:
        columns = self.columns
        by_list = "s" if columns.has_clock else unit_of(columns.start) or unit_of(columns.end)
        if stated := columns.unit or self.corpus.options.time_unit or by_list:
            return [stated]
        are_whole = all((value or 0.0).is_integer() for row in rows for value in (row.times.start, row.times.end))
        return ["s", "ms", "samples"] if are_whole else ["s", "ms"]

    def _choose_unit(self, sample: list[tuple[_TimedRow, FileLength]]) -> str | None:
        """The unit in which the times cut the files, or None if they say where the clips came from."""
        columns, units = self.columns, self._possible_units([row for row, _ in sample])
        if not sample or columns.unit or self.corpus.options.time_unit:
            return units[0]
        if not self.is_offset and not (columns.start and (columns.end or columns.duration)):
            self._doubt_missing_end(sample, units)
            return None
        if not self.shared and any(self._give_origin(sample, unit) for unit in units):
            self.corpus.note(f"{columns.file}: {self.names} lie outside the clips, which are cut already")
            return None
        fitting = [unit for unit in units if _most(self._fits(row, unit, length) for row, length in sample)]
        unit = next((unit for unit in fitting if self._is_confirmed(sample, unit)), None)
        unit = unit or (units[0] if units[0] in fitting else None)
        if unit and unit != units[0]:
            self.corpus.note(
                f"{columns.file}: {self.names} are read as {_UNIT_NAMES[unit]} (--time-unit overrides this)"
            )
        if fitting and not unit:
            raise self._refusal(f"nothing shows the unit of {self.names}", fitting)
        return unit or self._without_fit(units)

    def _give_origin(self, sample: list[tuple[_TimedRow, FileLength]], unit: str) -> bool:
        """Whether the times are those of the clips in a longer recording."""
        whole = [(row, length) for row, length in sample if self._is_whole(row, unit, length)]
        starts_late = any(self._span(row, unit)[0] > 0.1 + 0.05 * length.seconds for row, length in whole)
        return starts_late and 2 * len(whole) >= len(sample)

    def _is_confirmed(self, sample: list[tuple[_TimedRow, FileLength]], unit: str) -> bool:
        """Whether a column of durations in seconds, or else the length of the text, agrees with the unit."""

        def agrees(row: _TimedRow, length: FileLength) -> bool:
            start, end = self._span(row, unit)
            seconds = (length.seconds if end is None else end) - start
            if row.times.end is not None and row.times.duration and _are_close(row.times.duration, seconds):
                return True
            slowest, fastest = _CHARACTERS_PER_S
            return slowest * seconds <= len(row.utterance.transcript or "") <= fastest * seconds

        return _most(agrees(*pair) for pair in sample)

    def _doubt_missing_end(self, sample: list[tuple[_TimedRow, FileLength]], units: list[str]) -> None:
        if self.shared:
            problem = (
                f"rows share recordings, and {self.names} alone does not say where each lies; add `start` and `end`"
            )
            raise self.corpus.refusal(self.columns.file, problem)

        def cuts(row: _TimedRow, length: FileLength) -> bool:
            start, end = self._span(row, units[0])
            time = start if self.columns.start else end or 0
            return _SLACK_S < time < length.seconds - _SLACK_S

        if _most(max(time or 0 for time in self._span(row, units[0])) > own.seconds + _SLACK_S for row, own in sample):
            self.corpus.note(f"{self.columns.file}: {self.names} lies outside the clips, which are cut already")
        else:
            self._doubt(cuts, "is inside its file, and the other end is not given; add `start` and `end`")

    def _without_fit(self, units: list[str]) -> str | None:
        if not self.shared and not self.is_offset:
            self.corpus.note(f"{self.columns.file}: {self.names} lie outside the clips, which are cut already")
            problem = "give a length that its file does not have; correct them"
            self._doubt(lambda row, length: not any(self._is_near(row, own, length) for own in units), problem)
            return None
        if "samples" not in units[1:]:
            return units[0]  # each row that does not fit is skipped
        raise self._refusal(f"{self.names} do not fit the audio for certain in any unit", units)

    def _is_near(self, row: _TimedRow, unit: str, length: FileLength) -> bool:
        """Whether a clip may have been cut at these times, with some room around them."""
        start, end = self._span(row, unit)
        return end is None or -_OVERSHOOT_S <= length.seconds - (end - start) <= 2 * _OVERSHOOT_S

    def _doubt(self, is_doubtful: Callable[[_TimedRow, FileLength], bool], problem: str) -> None:
        for row in self.rows:
            if (length := self._length(row)) and is_doubtful(row, length):
                row.utterance.doubt("unused_times", f"{self.names} {problem}, or give --time-unit none for whole files")

    def _refusal(self, problem: str, units: list[str]) -> CorpusError:
        advice = "give their unit with --time-unit, or --time-unit none to pack whole files"
        remedies = (["--time-unit", unit] for unit in (*units, "none"))
        return self.corpus.refusal(self.columns.file, f"{problem}; {advice}", *remedies)

    def _set_listed_lengths(self, rows: list[_TimedRow]) -> None:
        """Convert durations to seconds, by the scale that most files agree with."""
        sample = [((row.times.duration or 0), length.seconds) for row, length in self._sample(rows)]
        unit = self.columns.unit or unit_of(self.columns.duration)
        scales = [_PER_SECOND[unit]] if unit in _PER_SECOND else [s for s in _DURATION_SCALES if s > 1000 or not unit]
        fitting = (s for s in scales if _most(abs(listed / s - real) <= 0.15 * real for listed, real in sample))
        scale = next(fitting, scales[0])
        for row in rows:
            row.utterance.listed_s = (row.times.duration or 0) / scale


def contradicts(listed_s: float, real_s: float) -> bool:
    """Whether a listed duration differs from the file's by more than rounding.

    >>> contradicts(0.4, 0.5), contradicts(3, 3.7), contradicts(9.0, 0.3)
    (False, False, True)
    """
    rounding = 1.0 if float(listed_s).is_integer() and real_s > 0.5 * listed_s else 0.2
    return abs(listed_s - real_s) > max(rounding, 0.05 * real_s)
