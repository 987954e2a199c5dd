"""The report of ``inspect``."""

from typing import Any, NotRequired, TypedDict

from speechpack.bundle.statistics import DurationsReport
from speechpack.core.ledger import EntryReport


class StreamReport(TypedDict):
    """One stream of a bundle.

    Attributes:
        kind: As `Stream.kind`.
        dim: The width of a row, or the number of classes.
        dtype: The name of the stored type.
        sparse: Whether each row is one class id.
        frames: The number of rows of all utterances.
        frame_rate: Rows per second, if the rows follow time.
    """

    kind: str
    dim: int
    dtype: str
    sparse: bool
    frames: int
    frame_rate: float | None


class FindingReport(TypedDict):
    """A clip that is worth listening to.

    Attributes:
        id: The utterance, or "" for a trait of the whole corpus.
        kind: A stable name for what was found. docs/inspecting.md lists them.
        detail: What was measured.
        heard: For `wrong_text` and `shifted_text`, what a pretrained model heard.
        word: For those of `listen="self"`, the word that fits worst.
        time_s: Where that is, in seconds of the utterance's `audio()`.
        sounds_like: For `other_voice`, the speaker that the clip sounds like, if any.
    """

    id: str
    kind: str
    detail: str
    heard: NotRequired[str]
    word: NotRequired[str]
    time_s: NotRequired[float]
    sounds_like: NotRequired[str]


class ListeningReport(TypedDict):
    """How well `listen="self"` does on this corpus, in trials with texts that it spoiled on purpose.

    Attributes:
        units: `letters`, `phonemes` or `lexicon`.
        minutes: The length of the speech that it learned from.
        limit: The score above which a transcript is flagged. It is None if it could not learn, as are the next two.
        swaps_found: The share of other lines of like length that scored above it.
        words_found: The same for a missing or changed word, if enough texts have four words or more.
    """

    units: str
    minutes: float
    limit: float | None
    swaps_found: float | None
    words_found: float | None


class DifferenceReport(TypedDict):
    """A setting in which a bundle differs from a recipe.

    Attributes:
        key: Its dotted key.
        bundle: Its value in the bundle.
        recipe: Its value in the recipe.
    """

    key: str
    bundle: Any
    recipe: Any


class RowsReport(TypedDict):
    """One stream of one utterance.

    Attributes:
        shape: The shape of its array.
        min: Of numbers, the least.
        mean: Of numbers, the mean.
        max: Of numbers, the greatest.
        ids: Of a sparse stream, the first 2,000 ids.
        symbols: Their symbols, or a stream's strings.
    """

    shape: list[int]
    min: NotRequired[float | None]
    mean: NotRequired[float | None]
    max: NotRequired[float | None]
    ids: NotRequired[list[int]]
    symbols: NotRequired[list[str]]


class UtteranceReport(TypedDict):
    """One utterance.

    Attributes:
        id: As `Utterance.id`.
        transcript: As `Utterance.transcript`.
        raw_transcript: As `Utterance.raw_transcript`.
        speaker: As `Utterance.speaker`.
        split: As `Utterance.split`.
        duration: As `Utterance.duration`.
        source: Its audio file, relative to the audio root.
        extra: As `Utterance.extra`.
        measures: The source's rate and measures of quality, as docs/format.md names them.
        streams: Each stream by its name.
    """

    id: str
    transcript: str | None
    raw_transcript: str | None
    speaker: str | None
    split: str | None
    duration: float | None
    source: str | None
    extra: dict[str, Any]
    measures: dict[str, float | None]
    streams: dict[str, RowsReport]


class StreamDetailReport(TypedDict):
    """More about one stream.

    Attributes:
        name: Its name.
        shortest: The fewest rows of an utterance.
        longest: The most rows of an utterance.
        pad: As `Stream.pad`.
        labels: Of a sparse stream, the symbol of each id.
        symbols: Of a sparse stream, how often each symbol occurs.
    """

    name: str
    shortest: int
    longest: int
    pad: float | list[float]
    labels: NotRequired[list[str] | None]
    symbols: NotRequired[dict[str, int]]


class InspectReport(TypedDict):
    """What `inspect` returns. If there are `damaged_objects`, it has only the first four keys and those of `verify`.

    Attributes:
        ok: False if `verify` found damage, or `against` a difference.
        format: `speechpack`, `returnn`, `returnn-nextgen` or `returnn-stereo`.
        utterances: Their number.
        streams: Each stream by its name.
        has_checksums: With `verify`: whether there were checksums to compare.
        damaged: With `verify`: the ids of the damaged utterances.
        damaged_streams: With `verify`: the damaged streams of each.
        damaged_objects: With `verify`: other damaged datasets and attributes.
        inputs: The name of the stream that RETURNN calls `data`.
        hours: The length of all utterances, if that is known.
        durations: Their lengths, if those are known.
        speakers: The number of speakers.
        has_transcripts: Whether any utterance has one.
        splits: The number of utterances in each of the corpus's own splits.
        recipe: As `Bundle.recipe`.
        made_with: The command that made it, if it records that. The paths start at the working folder if the bundle
            lies under that, and else at the bundle's own folder.
        made_with_version: The version of speechpack that ran that command.
        unread: What another tool's file holds that speechpack does not read.
        skipped: The utterances that were listed and not packed.
        warnings: The ledger's warnings.
        unlisted: Audio files that no list names.
        findings: The clips that look wrong, worst first.
        listening: With `listen="self"`: what it can find in this corpus.
        differences: With `against`: the settings that differ.
        utterance: With `id`: that utterance.
        stream: With `stream` and no `id`: that stream.
        files: The files that were written.
        notes: Remarks on them, on `where` and on `listen`, if there are any.
    """

    ok: bool
    format: str
    utterances: int
    streams: dict[str, StreamReport]
    has_checksums: NotRequired[bool]
    damaged: NotRequired[list[str]]
    damaged_streams: NotRequired[dict[str, list[str]]]
    damaged_objects: NotRequired[list[str]]
    inputs: NotRequired[str | None]
    hours: NotRequired[float | None]
    durations: NotRequired[DurationsReport | None]
    speakers: NotRequired[int]
    has_transcripts: NotRequired[bool]
    splits: NotRequired[dict[str, int]]
    recipe: NotRequired[dict[str, Any] | None]
    made_with: NotRequired[str | None]
    made_with_version: NotRequired[str | None]
    unread: NotRequired[list[str]]
    skipped: NotRequired[list[EntryReport]]
    warnings: NotRequired[list[EntryReport]]
    unlisted: NotRequired[list[str]]
    findings: NotRequired[list[FindingReport]]
    listening: NotRequired[ListeningReport]
    differences: NotRequired[list[DifferenceReport]]
    utterance: NotRequired[UtteranceReport]
    stream: NotRequired[StreamDetailReport]
    files: NotRequired[list[str]]
    notes: NotRequired[list[str]]
