"""``speechpack.segment``: long recordings to a list of utterances."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TypeAlias

import xxhash
from msgspec import Struct
from msgspec.structs import astuple

from speechpack.audio.recording import OpenRecordings
from speechpack.commands.segment.cuts import Lengths, Segmentation
from speechpack.commands.segment.list_file import check_output, write_list
from speechpack.commands.segment.methods import AtPauses, ByScript, CutTask, Transcribing
from speechpack.commands.segment.report import SegmentReport, Totals
from speechpack.commands.segment.sources import NumberedLines, Sources, list_sources, no_script, open_recording
from speechpack.core.errors import Fault, RunFailed, UsageError, attempt, hint, option, some, with_remedies
from speechpack.core.ledger import Ledger, SkipLimit
from speechpack.core.limits import MAX_DURATION_S, MIN_DURATION_S, check_duration
from speechpack.core.terminal import Advance, show_progress
from speechpack.core.version import __version__
from speechpack.corpus.files import ListOptions
from speechpack.corpus.record import ListedUtterance
from speechpack.listening.models import Pretrained, WhisperModel
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.log import Log
from speechpack.storage.ownership import refuse_inputs
from speechpack.storage.textfiles import check_encoding
from speechpack.storage.workspace import Workspace, real_output

Method: TypeAlias = AtPauses | Transcribing | ByScript

_DETECTORS = ("energy", "silero")
_LEAST_RANGE_S = 0.5


def segment(
    source: PathLike,
    output: PathLike,
    *,
    min_duration: float = 1.0,
    max_duration: float = 15.0,
    vad: Literal["energy", "silero"] | None = None,
    align: PathLike | None = None,
    transcribe: PathLike | None = None,
    language: str | None = None,
    device: str | None = None,
    layout: PathLike | None = None,
    audio_root: PathLike | None = None,
    encoding: str | None = None,
    text_column: str | int | None = None,
    max_skipped: str | float | None = None,
    force: bool = False,
    progress: bool = False,
) -> SegmentReport:
    """Cut long recordings into a list of segments that `prepare` reads. A stopped run carries on.

    Args:
        source: A recording, a folder of them, or any corpus that `prepare` reads.
        output: The list to write: a `.tsv` file, or a `.csv` one.
        min_duration: The least length of a segment, in seconds. Shorter ones are joined, or padded with silence.
        max_duration: The greatest length. Longer ones are divided at the best pause.
        vad: How pauses are found: `"energy"` or `"silero"`. The default is Silero if it is installed.
        align: A CTC model, by its hub name or folder. It cuts each recording by the script beside it.
        transcribe: A Whisper or CTC model, by its hub name or folder. It gives each segment its text.
        language: The language of the speech, such as `"de"`: for Whisper, and for a script's sentences and numbers.
        device: Where the model runs, such as `"cpu"` or `"cuda:1"`. The default is the GPU if there is one.
        layout: A built-in layout or a layout file, if it is not to be detected. `"audio"` takes the recordings alone.
        audio_root: Where the audio is, for a list that is kept elsewhere.
        encoding: The encoding of text files without a BOM. The default is UTF-8.
        text_column: A list's column with the transcript, by name or by number from 1.
        max_skipped: Fail if more recordings are faulty: a count or a share such as `"5%"`. The default is 10% or 10,
            whichever is more.
        force: Replace an earlier list at `output`.
        progress: Show progress on stderr.
    """
    lengths = _lengths(min_duration, max_duration)
    _check_choices(vad, align, transcribe, language)
    check_encoding(encoding)
    skip_limit, path, target = SkipLimit(max_skipped), local_path(source), real_output(output)
    refuse_inputs([target], [path])
    check_output(target, force)
    options = ListOptions(encoding, text_column=text_column)

    with ExitStack() as stack:
        workspace = stack.enter_context(Workspace(target, resumable=True))
        archives = Archives(workspace.folder / "unpacked", progress=progress)
        stack.callback(archives.remove_unpacked)
        root = None if audio_root is None else local_path(audio_root)
        sources = list_sources(path, target, root, layout, options, archives)
        method: Method
        if align is not None:
            method = ByScript(lengths, Pretrained(os.fspath(align), device, progress=progress), language)
        elif transcribe is not None:
            pretrained = Pretrained(os.fspath(transcribe), device, progress=progress)
            method = Transcribing(AtPauses(lengths, vad), lengths, pretrained, language)
        else:
            method = AtPauses(lengths, vad)
        run = _SegmentingRun(sources, method, workspace.folder / "journal")
        run.cut_all(progress)
        report = run.totals.report(str(target), [*sources.corpus.notes, *workspace.notes], method.vad)
        report["notes"] += _notes(sources, method)
        _check(report, run.faults, sources.listing.listed, skip_limit)
        if copies := write_list(run.totals.rows, workspace):
            what = f"a list names whole files on disk, so {len(copies)} recordings were copied"
            report["notes"].append(f"{what} to {copies[0].parent}")
        return report


def _lengths(least_s: float, most_s: float) -> Lengths:
    if not 0 <= least_s <= most_s - _LEAST_RANGE_S or not 1 <= most_s <= MAX_DURATION_S:
        raise UsageError(
            f"segments cannot last from {least_s:g} to {most_s:g} s; {option('max_duration')} must be from 1 to "
            f"{MAX_DURATION_S}, and at least {_LEAST_RANGE_S} above {option('min_duration')}, which may be 0"
        )
    return Lengths(math.ceil(1000 * least_s), math.floor(1000 * most_s))


def _check_choices(vad: str | None, align: PathLike | None, transcribe: PathLike | None, language: str | None) -> None:
    if vad not in (None, *_DETECTORS):
        raise UsageError(f"{option('vad')}: {vad!r} is unknown; {hint(vad, _DETECTORS)}")
    if align is not None and transcribe is not None:
        raise UsageError(f"{option('align')} takes the text from a script, and {option('transcribe')} hears it; choose")
    if align is not None and vad:
        raise UsageError(f"{option('align')} cuts where the script's sentences end; leave {option('vad')} out")
    if align is None and transcribe is None and language:
        raise UsageError(f"{option('language')} is for {option('align')} and {option('transcribe')}; leave it out")


def _notes(sources: Sources, method: Method) -> list[str]:
    has_text = any(map(sources.has_own_text, sources.utterances))
    notes = []
    if sources.shared_script and isinstance(method, ByScript):
        notes.append(f"{sources.corpus.name(sources.shared_script)} is the script of every recording")
    if has_text and isinstance(method, Transcribing):
        notes.append("the source's own transcripts were not used; --align cuts by them")
    if isinstance(method, Transcribing) and isinstance(method.model, WhisperModel) and len(method.model.languages) > 1:
        counts = some(f"{count} as {code}" for code, count in method.model.languages.most_common())
        notes.append(f"Whisper heard several languages ({counts}); if there is only one, name it with --language")
    return notes


def _check(report: SegmentReport, faults: int, listed: int, limit: SkipLimit) -> None:
    """Fail if the list would be empty, or if too many recordings were faulty."""
    if not report["segments"]:
        cause = f" ({report['skipped'][0]['detail']})" if len(report["skipped"]) == 1 else ""
        raise RunFailed(f"{report['output']} was not written: no segments were found{cause}", report)
    if not limit.allows(faults, listed, 3600 * report["source_hours"] / report["recordings"]):
        problem = f"{faults} of the {listed} recordings are faulty, more than {option('max_skipped')} allows"
        error = RunFailed(f"{report['output']} was not written: {problem}; fix them, or raise the limit", report)
        raise with_remedies(error, ["--max-skipped", str(faults)])


class JournalEntry(Struct):
    """A source that is cut, so that a stopped run need not cut it again."""

    key: str
    result: Segmentation


def _key_of(*inputs: object) -> str:
    """Stands for all that decides a result."""
    return xxhash.xxh3_128_hexdigest(repr((__version__, inputs)).encode())


class _SegmentingRun:
    def __init__(self, sources: Sources, method: Method, journal_path: Path) -> None:
        self._sources, self._method, self._journal = sources, method, Log(journal_path, JournalEntry)
        self._finished = {entry.key: entry.result for entry in self._journal}
        self._recordings = OpenRecordings()
        self.totals = Totals(Ledger.merged([sources.listing.ledger]))
        self.faults = len(self.totals.ledger.skipped)
        """How many sources could not be cut."""

    def cut_all(self, progress: bool) -> None:
        in_order = sorted(self._sources.utterances, key=lambda u: (u.location.order, u.segment.start))
        with self._recordings:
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
        """By the header, which for some formats is an estimate."""
        header, segment = open_recording(source.location, self._recordings).header, source.segment
        seconds = max(0, (header.frames / header.rate if segment.end is None else segment.end) - segment.start)
        if 0 < seconds < MIN_DURATION_S:
            check_duration(seconds)
        return seconds

    def _check(self, source: ListedUtterance) -> float:
        """The length of a source whose header and script can be read."""
        self._script(source)
        return self._length(source)

    def _cut(self, source: ListedUtterance, advance: Advance) -> None:
        method, script = self._method, self._script(source)
        recording = open_recording(source.location, self._recordings)
        audio_key = _key_of(recording.source.digest(), astuple(source.segment))
        key = _key_of(audio_key, script, source.transcript, method.identity)
        if result := self._finished.get(key):
            self.totals.counts["reused"] += 1
        else:
            task = CutTask(source, audio_key, script, recording, advance)
            result = method.cut(task)
            result.warnings += task.notes
            self._journal.add(JournalEntry(key, result))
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
