"""Timed labels as a label per frame, or as labels with durations that add up to the frame count."""

import math
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from speechpack.audio.recording import OpenRecordings, Recording
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, boundaries
from speechpack.core.errors import Fault, attempt, some
from speechpack.core.settings import Conflicts, FolderName, StreamSettings, Symbols, VocabularyFile, described
from speechpack.corpus.alignments import AlignmentFinder
from speechpack.corpus.record import ListedUtterance
from speechpack.features.quantizers import Codes
from speechpack.formats.aligned import read_aligned, sound_mark, text_mark
from speechpack.formats.timed.times import Interval
from speechpack.streams.kind import Kind, LabelInputs, Labeller, Timing, label_conflicts
from speechpack.streams.recipe import Recipe
from speechpack.text.sentences import sentence_key

_GAP_FRAMES = 5
_MAX_OVERRUN_S = 0.5
_LEAST_LETTERS, _COMPARED_LETTERS = 8, 300
_LEVEL_S, _SPEECH_S = 0.02, 0.1
_QUIET = 10 ** (-15 / 10)  # of the power of speech
_ENDED_LABEL = np.dtype([("end", "<f8"), ("label", "<i4")])


class Alignment(StreamSettings, frozen=True, kw_only=True):
    """Timed labels from a TextGrid, `.lab`, `.PHN` or master label file."""

    output: Annotated[
        Literal["frames", "labels", "durations", "means"],
        described(
            "A label for each frame, each label once, the frames that each lasts, or the mean of the stream `align` "
            "over each."
        ),
    ] = "frames"
    align: Annotated[str | None, described("The stream whose rows are the frames; by default the first.")] = None
    tier: Annotated[str, described("The TextGrid tier. For TIMIT, `words` reads `.WRD`.")] = "phones"
    folder: FolderName = None
    silence: Annotated[str, described("The label of gaps and of empty intervals.")] = "sil"
    label_map: Annotated[
        str | dict[str, str] | None,
        described("Renames labels: a mapping, a file of pairs, `timit48` or `timit39`. An empty name deletes."),
    ] = None
    symbols: Symbols = None
    vocabulary: VocabularyFile = None


class AlignmentLabeller(Labeller[Alignment]):
    """Computes an alignment stream from timed labels."""

    def encode(self, inputs: LabelInputs) -> list[bytes | Fault]:
        settings = self.settings
        self._frames = settings.align or self.recipe.main_stream()
        self._rate = self.audio_streams[self._frames].frame_rate or 0.0
        tree = inputs.folders[settings.folder] if settings.folder else inputs.corpus.tree
        finder = AlignmentFinder(tree, inputs.corpus, settings.tier)
        aligned, recordings = read_aligned(Path(tree.root)), OpenRecordings()
        # Labels get numbers as they are found, and their final ids once all are known.
        numbers = {settings.silence: 0}

        def encode(utterance: ListedUtterance, duration: float) -> bytes:
            clip = aligned.clips.get(utterance.id) if aligned else None
            intervals, words = finder.read(utterance, in_recording_time=clip is not None)
            transcript, start, end = utterance.transcript or "", utterance.segment.start, utterance.segment.end
            if clip and clip.sound:
                source = recordings.get(utterance.location, inputs.corpus.options.raw_rate).source
                if sound_mark(source.digest().hex(), start, end) != clip.sound:
                    detail = "`align` heard another file, or other times in it; update its bundle, and align that"
                    inputs.doubts.settle(utterance, "other_sound", detail)
            is_stale = clip and transcript and text_mark(transcript) not in (clip.text, text_mark(words))
            if is_stale or _are_other_words(words, transcript):
                detail = f"its alignment has the words {words[:100]!r}; correct its text, or align that again"
                inputs.doubts.settle(utterance, "other_words", detail)
            labels = self._cover(intervals, duration, utterance, inputs)
            if settings.symbols and (lacking := {label for _, label in labels} - set(settings.symbols)):
                raise Fault("unknown_label", f"the recipe's table lacks {some(sorted(lacking))}; add or map them")
            ended = [(end, numbers.setdefault(label, len(numbers))) for end, label in labels]
            return np.array(ended, _ENDED_LABEL).tobytes()

        # A recording's segments are taken together, so that its alignment is read once.
        manifest = inputs.manifest
        order = np.array(sorted(range(len(manifest)), key=manifest.sounds.paths.__getitem__), np.intp)
        encoded: list[bytes | Fault] = [b""] * len(manifest)
        with recordings:
            for position, utterance in zip(order.tolist(), manifest.rows(order), strict=True):
                encoded[position] = attempt(encode, utterance, inputs.durations[position])
        symbols = settings.symbols or inputs.after_known(self.name, [settings.silence, *sorted(numbers)])
        ids = {symbol: number for number, symbol in enumerate(symbols)}
        self._ids = np.array([ids.get(label, 0) for label in numbers], np.int32)
        if settings.output == "durations":
            self.stream = StreamInfo("durations", self._ids.dtype, (1,), 1)
        elif settings.output == "means":
            frames = self.audio_streams[self._frames]
            self.stream = StreamInfo(
                "means", np.dtype(np.float32), frames.shape, frames.dim, traits=frames.traits & {"voiced"}
            )
        else:
            rate = self._rate if settings.output == "frames" else None
            pad = int(self._ids[0])
            self.stream = StreamInfo("alignment", self._ids.dtype, (), len(symbols), symbols, rate, pad)
        return encoded

    def _cover(
        self, intervals: list[Interval], duration: float, utterance: ListedUtterance, inputs: LabelInputs
    ) -> list[tuple[float, str]]:
        """Each label with its end, so that they cover the utterance without gaps."""
        silence, mapping, slack = (
            self.settings.silence,
            self.settings.label_map or {},
            _GAP_FRAMES / self._rate,
        )
        assert isinstance(mapping, dict)
        if utterance.transcript and not any(label for _, _, label in intervals):
            raise Fault("bad_alignment", "its tier has no labels, although it has a transcript; align it")
        end, gaps = max(interval.end for interval in intervals), list[tuple[float, float]]()
        if abs(end - duration) > max(slack, 0.05):
            what = f"the alignment ends at {end:.2f} s and the audio at {duration:.2f} s"
            if end - duration > _MAX_OVERRUN_S:
                raise Fault("alignment_mismatch", f"{what}; align this audio again")
            if end > duration:
                inputs.doubts.settle(utterance, "alignment_gap", f"{what}; align this audio again")
            else:
                gaps.append((end, duration))
        labels: list[tuple[float, str]] = []
        position = 0.0
        for start, end, label in intervals:
            if start - position > slack:
                gaps.append((position, start))
            if start - position > 0.5 / self._rate:
                labels.append((start, silence))
            position = max(position, end)
            label = mapping.get(label, label) if label else silence
            # A deleted label's time goes to the one before it.
            labels.append((position, label or (labels.pop()[1] if labels else silence)))
        if self.recipe.audio.length or duration - position > slack:
            labels.append((np.inf, silence))
        if gaps:
            self._check_gaps(gaps, utterance, inputs)
        return labels

    def _check_gaps(self, gaps: list[tuple[float, float]], utterance: ListedUtterance, inputs: LabelInputs) -> None:
        """They are labelled as silence, which is right only if they are much quieter than what is aligned."""
        segment = utterance.segment
        if not segment.names_channel:
            segment = segment.replace(channel=self.recipe.audio.picked_channel)
        with Recording(utterance.location, inputs.corpus.options.raw_rate) as recording:
            clip = recording.clip(segment)
        loud = _loud_among(gaps, clip.samples, clip.rate)
        for start, end in sorted(gaps):
            what = f"nothing is aligned from {start:.2f} to {end:.2f} s"
            if (start, end) in loud:
                inputs.doubts.settle(
                    utterance, "alignment_gap", f"{what}, where there is sound; align this audio again"
                )
            else:
                detail = f"{what}, which is quiet, and is labelled {self.settings.silence!r}"
                inputs.doubts.ledger.warn(utterance.id, "alignment_gap", detail)

    def rows(self, encoded: bytes, timing: Timing) -> Array:
        ended, count = np.frombuffer(encoded, _ENDED_LABEL), timing.rows[self._frames]
        ends = (ended["end"] - timing.trimmed_s) * self._rate
        # Trimming removes labels; one that is merely shorter than a frame stays, with a duration of 0.
        starts = np.append(-np.inf, ends[:-1])
        ends[-1] = np.inf
        edges = np.clip(np.floor(ends + 0.5), 0, count).astype(np.int32)
        durations = np.diff(edges, prepend=np.int32(0))
        kept = (durations > 0) | ((ends > 0.5) & (starts < count - 0.5))
        labels, durations = self._ids[ended["label"][kept]], durations[kept]
        if self.settings.output == "durations":
            return np.asarray(durations, np.int32)[:, None]
        if self.settings.output == "means":
            rows = timing.read(self._frames) if timing.read else np.zeros((count, self.stream.dim))
            return _means(rows, durations, self.stream.has_gaps)
        return np.asarray(labels.repeat(durations) if self.settings.output == "frames" else labels, np.int32)


def _are_other_words(aligned: str, transcript: str) -> bool:
    """Whether they share under half of their letters. An aligner may spell out numbers, or use another script."""
    ours, theirs = (sentence_key(text)[:_COMPARED_LETTERS] for text in (aligned, transcript))
    if ours == theirs or min(len(ours), len(theirs)) < _LEAST_LETTERS or any(map(str.isdecimal, theirs)):
        return False
    return ours.isascii() == theirs.isascii() and SequenceMatcher(None, ours, theirs, autojunk=False).ratio() < 0.5


def _loud_among(gaps: list[tuple[float, float]], samples: Array, rate: int) -> list[tuple[float, float]]:
    """The gaps that have about as much sound as the speech outside them."""
    hop = round(_LEVEL_S * rate)
    powers = np.var(samples[: len(samples) // hop * hop].reshape(-1, hop), axis=1)
    places = [slice(math.ceil(start / _LEVEL_S), int(end / _LEVEL_S)) for start, end in gaps]
    is_aligned = np.ones(len(powers), bool)
    for place in places:
        is_aligned[place] = False
    least = np.percentile(powers[is_aligned], 75) * _QUIET if is_aligned.any() else 0
    return [gap for gap, at in zip(gaps, places, strict=True) if (powers[at] > least).sum() * _LEVEL_S > _SPEECH_S]


def _means(rows: Array, durations: Array, has_gaps: bool) -> Array:
    """The mean of each label's rows, or 0 for a label with none that counts."""
    counts = rows != 0 if has_gaps else np.ones_like(rows)
    sums = (np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0, dtype=np.float64) for values in (rows, counts))
    totals, counts = (np.diff(own[boundaries(durations)], axis=0) for own in sums)
    return np.asarray(totals / np.maximum(counts, 1), np.float32)


def _conflicts(settings: Alignment, recipe: Recipe) -> Conflicts:
    yield from label_conflicts(settings.symbols, settings.align, recipe)
    if settings.output == "means" and (not settings.align or isinstance(recipe.streams[settings.align], Codes)):
        yield "align", "name the stream whose means to take, such as `pitch` or `energy`"


ALIGNMENT = Kind(
    settings=Alignment,
    maker=AlignmentLabeller,
    revision=2,
    traits=frozenset({"symbolic"}),
    conflicts=_conflicts,
)
