"""``speechpack.align``."""

import math
from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from speechpack.api.bundle import BundleLike, Paths, audio_roots, opened, with_sources
from speechpack.bundle.clips import clips_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import measure
from speechpack.core.errors import Fault, SpeechpackError, UsageError, hint, option, several, some, with_remedies
from speechpack.core.ledger import CORRECTED, DROPPED, EXCLUDED, WHOLE_CORPUS, EntryReport, Ledger, documents
from speechpack.core.terminal import show_progress
from speechpack.core.where import parse_where
from speechpack.formats.aligned import AlignedFolder, read_aligned, sound_mark
from speechpack.formats.timed.textgrid import textgrid_of
from speechpack.formats.timed.times import Interval
from speechpack.listening.learned.explanations import LIMITS, describe_misfit, describe_power, why_not_learn
from speechpack.listening.learned.judge import Judge
from speechpack.listening.learned.speech import speech_of
from speechpack.listening.learned.timing import Timing, time_words
from speechpack.listening.learned.transcripts import Transcripts, UnitKind
from speechpack.listening.learned.verdicts import Verdicts, judge_texts
from speechpack.storage.files import PathLike
from speechpack.storage.ownership import refuse_existing
from speechpack.storage.workspace import Workspace, real_output

_DOUBTS = ("wrong_text", "unchecked_alignments")


class AlignReport(TypedDict):
    """What `align` returns.

    Attributes:
        output: The folder's path.
        units: `letters`, `phonemes` or `lexicon`.
        utterances: The number of utterances in the bundle.
        aligned: How many of them have a TextGrid.
        minutes: The length of the speech that was learned from.
        notes: How well the transcripts could be checked, and other remarks.
        skipped: The utterances that have no TextGrid.
        warnings: Warnings about the others, and about the whole corpus.
    """

    output: str
    units: str
    utterances: int
    aligned: int
    minutes: float
    notes: list[str]
    skipped: list[EntryReport]
    warnings: list[EntryReport]


def align(
    bundle: BundleLike,
    output: PathLike,
    *,
    units: UnitKind | None = None,
    language: str | None = None,
    lexicon: PathLike | None = None,
    where: str | None = None,
    allow: str | Iterable[str] = (),
    audio_root: Paths | None = None,
    force: bool = False,
    progress: bool = False,
) -> AlignReport:
    """Learn a bundle's speech from the bundle itself, and write the times of its words and phones as TextGrids.

    Args:
        bundle: An open bundle, its path, or a list of these.
        output: The folder. It gets `ID.TextGrid` for each utterance, and `alignments.json`. A rerun replaces the
            files that nobody has edited.
        units: `letters`, or `phonemes` from espeak-ng. The default is phonemes if there is a `language` or the bundle
            stores them. With a `lexicon`, they serve only for the words that it lacks.
        language: The voice for phonemes, such as `"en-us"`. The default is the recipe's, or each utterance's own.
        lexicon: A file with a word and its phones on each line.
        where: Use only the utterances that meet this condition, such as `"duration < 15"`.
        allow: `wrong_text` also aligns the clips that seem not to say their text. `unchecked_alignments` aligns a
            corpus in which the model cannot tell right texts from wrong ones.
        audio_root: What `prepare` was given as the place of the audio, if the bundle needs it and it has moved.
        force: Write into a folder that holds other files.
        progress: Show progress on stderr.
    """
    folder, allowed, condition = real_output(output), several(allow), parse_where(where)
    for reason in set(allowed).difference(_DOUBTS):
        raise UsageError(f"{option('allow')}: {reason!r} is no reason of `align`; {hint(reason, _DOUBTS)}")
    with (
        opened(bundle, condition) as selected,
        with_sources(selected, audio_roots(audio_root)) as source,
        Workspace(folder, is_folder=True) as workspace,
    ):
        earlier = read_aligned(folder)
        if not force and not earlier and any(path.name != ".partial" for path in folder.iterdir()):
            raise refuse_existing(folder, "is not empty")
        transcripts, ledger = Transcripts(source, units, language, lexicon), Ledger()
        packing = source.ledger()
        dropped = {entry.id for entry in packing.skipped if entry.reason in (DROPPED, EXCLUDED)}
        new = AlignedFolder(workspace, earlier, {*source.ids, *dropped}, transcripts.inventory)
        with speech_of(source, progress) as speech:
            if obstacle := why_not_learn(speech, transcripts):
                raise SpeechpackError(f"cannot learn from {source.name}: {obstacle}")
            judge = Judge(speech, transcripts, progress)
            verdicts = judge_texts(judge, progress)
            notes = [describe_power(judge, verdicts)] if verdicts.can_judge else []
            _check_model(source, verdicts, allowed, ledger)
            _Aligning(source, judge, verdicts, allowed, ledger).write_all(new, progress)
        notes += new.publish(ledger)
        if any(entry.reason == CORRECTED for entry in packing.warnings):
            notes.append(f"some texts are corrected, so the next `prepare` needs the same {option('corrections')}")
        return {
            "output": str(folder),
            "units": transcripts.kind,
            "utterances": len(source),
            "aligned": len(source) - len(ledger.skipped),
            "minutes": round(judge.learned_s / 60, 1),
            "notes": (condition.remarks() if condition else []) + notes,
            "skipped": documents(ledger.skipped),
            "warnings": documents(ledger.warnings),
        }


def _check_model(bundle: BundleReader, verdicts: Verdicts, allowed: list[str], ledger: Ledger) -> None:
    """A model that finds few wrong lines may still align well. One that hardly prefers the right text does not."""
    if verdicts.can_judge:
        return
    if not verdicts.knows_its_texts and "unchecked_alignments" not in allowed:
        error = SpeechpackError(f"cannot learn from {bundle.name} well enough to align it: {verdicts.obstacle}")
        raise with_remedies(error, ["--allow", "unchecked_alignments"])
    detail = f"clips that do not say their text are aligned too, so check some in Praat: {verdicts.obstacle}"
    ledger.warn(WHOLE_CORPUS, "unchecked_alignments", detail)


class _Aligning:
    def __init__(
        self, bundle: BundleReader, judge: Judge, verdicts: Verdicts, allowed: list[str], ledger: Ledger
    ) -> None:
        self._bundle, self._judge, self._verdicts, self._ledger = bundle, judge, verdicts, ledger
        self._overruled = set(bundle.ids) if "wrong_text" in allowed else bundle.ledger().reviewed_ids()
        zeros, rate = np.zeros(len(bundle)), (bundle.recipe or {}).get("audio", {}).get("sample_rate", 1)
        starts, trimmed = (bundle.numbers(name) for name in ("segment_start", "trim_start"))
        self._starts = zeros if starts is None else np.nan_to_num(starts).clip(0)
        self._trimmed_s = zeros if trimmed is None else np.nan_to_num(trimmed).clip(0) / rate
        self._source_s = measure(bundle, "source_s")

    def write_all(self, folder: AlignedFolder, progress: bool) -> None:
        with show_progress("aligning", len(self._bundle), shown=progress) as advance:
            for index, (utterance, clip) in enumerate(zip(self._bundle, clips_of(self._bundle), strict=True)):
                sound = sound_mark(clip.source.digest, clip.source.start, clip.source.end) if clip.source else ""
                try:
                    if not folder.is_edited(clip.id):
                        folder.write(clip.id, utterance.transcript or "", sound, self._textgrid(index))
                except Fault as fault:
                    self._ledger.skip(utterance.id, fault.reason, fault.detail)
                advance(1)

    def _timing(self, index: int) -> Timing:
        judge, id = self._judge, self._bundle.id_of(index)
        if not judge.speech.lengths[index] or not judge.transcripts.words(index):
            raise Fault("not_aligned", f"it has no words, or is over the limits of {LIMITS}; `segment` cuts long clips")
        misfit = describe_misfit(self._bundle, judge, self._verdicts, index) if index in self._verdicts.wrong else ""
        if misfit and id not in self._overruled:
            raise Fault("wrong_text", f"{misfit}; correct its text, or keep it")
        if (timing := time_words(judge, index, self._verdicts.limit)) is None:
            raise Fault("not_aligned", "its text is too long to be said in that time; correct it")
        if not timing.words:
            raise Fault("not_aligned", "its text is only a remark, and nothing is said; drop it")
        if misfit:
            self._ledger.warn(id, "wrong_text", misfit)
        if timing.unknown_words:
            what = (
                f"the reading of {some(map(repr, timing.unknown_words))} is unknown or unusual, so its phone is `spn`"
            )
            self._ledger.warn(id, "unknown_words", f"{what}; write it as it is said, or add it to a lexicon")
        return timing

    def _textgrid(self, index: int) -> str:
        """Its times are those of the source's file, whatever the recipe has trimmed."""
        timing, start = self._timing(index), self._starts.item(index)
        offset = start + self._trimmed_s.item(index)
        end = start + self._source_s.item(index) if self._source_s is not None else math.nan
        end = end if end > start else offset + (self._bundle[index].duration or timing.words[-1].end)
        tiers = {"words": timing.words, "phones": timing.phones}
        shifted = {
            name: [Interval(a + offset, b + offset, label) for a, b, label in own] for name, own in tiers.items()
        }
        return textgrid_of(shifted, start, end)
