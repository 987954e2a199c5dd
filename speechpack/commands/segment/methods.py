"""The ways to cut one source: at pauses, with or without transcribing, and by a script."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec

import numpy as np

from speechpack.audio.clip import resampled
from speechpack.audio.header import Note
from speechpack.audio.recording import Recording
from speechpack.commands.segment.alignment import cut_by_script
from speechpack.commands.segment.cuts import Lengths, Segmentation, Span
from speechpack.commands.segment.pauses import Silero, by_energy, cut_at_pauses
from speechpack.commands.segment.script import Script
from speechpack.commands.segment.sources import NumberedLines
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, UsageError, option
from speechpack.core.limits import MAX_CHARACTERS_PER_S
from speechpack.core.terminal import Advance
from speechpack.corpus.record import ListedUtterance
from speechpack.listening.models import CtcModel, Pretrained, WhisperModel, is_ctc
from speechpack.text.languages import code_and_region

_CLIPS_IN_BATCH = 8
_LEAST_RANGE_DB = 25  # with less between speech and pauses, cuts by energy fall inside speech


@dataclass
class CutTask:
    """One source, with the means to read it."""

    source: ListedUtterance
    audio_key: str
    """The same for the same samples."""
    script: NumberedLines | None
    recording: Recording
    advance: Advance
    """Called with the seconds that were worked on."""

    def __post_init__(self) -> None:
        self.notes: list[Note] = []
        self.rate = self.recording.header.rate

    def blocks(self, *, are_counted: bool) -> Iterator[Array]:
        for block in self.recording.mono_blocks(self.source.segment, self.notes):
            for start in range(0, len(block), self.rate):  # a second at a time, so that progress is steady
                yield block[start : start + self.rate]
                if are_counted:
                    self.advance(min(self.rate, len(block) - start) / self.rate)


class AtPauses:
    def __init__(self, lengths: Lengths, vad: str | None) -> None:
        self.vad = vad or ("silero" if find_spec("silero_vad") and find_spec("torch") else "energy")
        self.identity = repr((self.vad, lengths))
        self._lengths = lengths
        self._detect = Silero() if self.vad == "silero" else by_energy

    def keeps_whole(self, duration_s: float) -> bool:
        """Whether a source of this length stays one segment if it has a transcript."""
        return 1000 * duration_s <= self._lengths.most

    def cut(self, task: CutTask) -> Segmentation:
        result = Segmentation(0)
        if text := " ".join(word for _, line in task.script or () for word in line.split()):
            result.duration = 1000 * sum(map(len, task.blocks(are_counted=True))) // task.rate
            result.segments.append(Span(0, result.duration, task.source.transcript or text))
        else:
            self.add_segments(task, result, are_counted=True)
        return result

    def add_segments(self, task: CutTask, result: Segmentation, *, are_counted: bool) -> None:
        found = self._detect(task.blocks(are_counted=are_counted), task.rate)
        cuts = cut_at_pauses(found, self._lengths)
        if not cuts:
            raise Fault("no_speech", "no speech was found in it; check the recording, and that no channel is inverted")
        result.duration = found.duration_ms
        for cut in cuts:
            if cut.end - cut.start >= self._lengths.least:
                result.segments.append(Span(cut.start, cut.end))
            else:
                result.left_out.append((Span(cut.start, cut.end), "filtered_duration"))
        if self.vad == "energy" and not found.is_speech.all():
            speech_db, pause_db = np.quantile(found.levels[found.is_speech], 0.9), found.levels[~found.is_speech]
            if (range_db := speech_db - np.median(pause_db)) < _LEAST_RANGE_DB:
                detail = f"its pauses are only {range_db:.0f} dB below its speech, so cuts may fall inside words"
                result.warnings.append(("noisy_recording", f"{detail}; --vad silero does better"))


class Transcribing:
    def __init__(self, pauses: AtPauses, lengths: Lengths, pretrained: Pretrained, language: str | None) -> None:
        self._pauses, self.vad = pauses, pauses.vad
        self.identity = repr((pauses.identity, pretrained.identity, language))
        if pretrained.config.model_type != "whisper" and not is_ctc(pretrained):
            raise UsageError(f"{pretrained.name} is neither a Whisper nor a CTC model; try openai/whisper-small")
        self.model = CtcModel(pretrained, language) if is_ctc(pretrained) else WhisperModel(pretrained, language)
        if isinstance(self.model, WhisperModel) and lengths.most > 1000 * self.model.max_s:
            raise UsageError(f"Whisper hears only {self.model.max_s} s at a time; lower {option('max_duration')}")

    def cut(self, task: CutTask) -> Segmentation:
        result = Segmentation(0)
        self._pauses.add_segments(task, result, are_counted=False)
        spans, result.segments, done_ms = result.segments, [], 0
        for first in range(0, len(spans), _CLIPS_IN_BATCH):
            batch = spans[first : first + _CLIPS_IN_BATCH]
            heard = self.model.transcribe([self._clip(task, span) for span in batch])
            for span, (text, score, is_whole) in zip(batch, heard, strict=True):
                if not any(map(str.isalnum, text)):
                    result.left_out.append((span, "nothing_heard"))
                elif 1000 * len(text) > MAX_CHARACTERS_PER_S * (span.end - span.start):
                    result.left_out.append((span, "made_up_text"))
                elif not is_whole:
                    result.left_out.append((span, "unfinished_text"))
                else:
                    result.segments.append(Span(span.start, span.end, text, score))
            task.advance((batch[-1].end - done_ms) / 1000)
            done_ms = batch[-1].end
        return result

    def _clip(self, task: CutTask, span: Span) -> Array:
        whole = task.source.segment
        segment = whole.replace(start=whole.start + span.start / 1000, end=whole.start + span.end / 1000)
        blocks = task.recording.mono_blocks(segment, [])
        return np.concatenate(list(resampled(blocks, task.rate, self.model.rate)))


class ByScript:
    vad = None

    def __init__(self, lengths: Lengths, pretrained: Pretrained, language: str | None) -> None:
        self._lengths, self._language = lengths, code_and_region(language or "en")[0]
        self.identity = repr((lengths, pretrained.identity, language))
        self._model = CtcModel(pretrained, language)
        self._script = lru_cache(maxsize=1)(self._make_script)

    def _make_script(self, lines: tuple[tuple[int, str], ...]) -> Script:
        return Script(lines, self._model.speller, self._language)

    def script(self, lines: NumberedLines) -> Script:
        return self._script(tuple(lines))

    def cut(self, task: CutTask) -> Segmentation:
        assert task.script is not None
        script, model = self.script(task.script), self._model
        samples = sum(map(len, task.blocks(are_counted=False)))  # damage shows now, and not after the slow part
        emissions = model.listen(
            task.audio_key, lambda: resampled(task.blocks(are_counted=True), task.rate, model.rate)
        )
        return cut_by_script(emissions, script, self._lengths, 1000 * samples // task.rate)
