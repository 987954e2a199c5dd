"""``speechpack.inspect``."""

import os
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from speechpack.api.bundle import BundleLike, Paths, Stream, audio_roots, opened, recipe_of, with_sources
from speechpack.api.made_with import as_command
from speechpack.api.sound import SoundDecoder
from speechpack.bundle.checksums import changed_objects, damaged_rows
from speechpack.bundle.differences import Difference, Document, differences
from speechpack.bundle.outputs import write_files
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import measure
from speechpack.bundle.statistics import summarise_durations, symbol_counts
from speechpack.bundle.stores import LOSSY
from speechpack.commands.inspect import plots
from speechpack.commands.inspect.findings import (
    Finding,
    audio_findings,
    duplicates,
    ranked,
    rare_characters,
    rate_findings,
)
from speechpack.commands.inspect.outputs import flagged_file, page_file, picture_file, sound_file
from speechpack.commands.inspect.page import render_page
from speechpack.commands.inspect.report import (
    DifferenceReport,
    FindingReport,
    InspectReport,
    RowsReport,
    StreamDetailReport,
    StreamReport,
    UtteranceReport,
)
from speechpack.core.arrays import Array, json_numbers
from speechpack.core.errors import BundleError, SpeechpackError, UsageError, option
from speechpack.core.ledger import WHOLE_CORPUS
from speechpack.core.settings import AudioStreamSettings
from speechpack.core.where import parse_where
from speechpack.features.measures import MEASURES, Quality
from speechpack.features.moments import Moments, merged
from speechpack.recipe.loader import RecipeLike, load_recipe
from speechpack.storage.files import PathLike
from speechpack.streams.kinds import KINDS


def feature_differences(ours: Document, theirs: Document) -> list[Difference]:
    """The settings by which our audio features are not theirs. We may have more streams, or other names."""
    found = list(differences(ours["audio"], theirs["audio"], "audio"))
    our_streams, their_streams = _audio_streams(ours), _audio_streams(theirs)
    for name, wanted in their_streams.items():
        alike = [stream for stream in our_streams.values() if stream["kind"] == wanted["kind"]]
        candidates = [our_streams[name]] if name in our_streams else alike
        options = [list(differences(stream, wanted, f"streams.{name}")) for stream in candidates]
        nearest = sorted(options, key=len) or [[Difference(f"streams.{name}", None, wanted["kind"])]]
        found += nearest[0]
    return found


def _audio_streams(recipe: Document) -> dict[str, Document]:
    """The streams made from audio, with the settings that matter spelled in one way."""
    streams = {}
    for name, stream in recipe["streams"].items():
        if issubclass(KINDS[stream["kind"]].settings, AudioStreamSettings):
            streams[name] = stream = dict(stream, folder=None)
            if stream.get("store") not in LOSSY:
                stream["store"] = "plain"
            if "fmax" in stream:
                stream["fmax"] = stream["fmax"] or recipe["audio"]["sample_rate"] / 2
    return streams


_CHECKS = (
    audio_findings,
    duplicates,
    rate_findings,
    rare_characters,
)
_COLUMNS = (
    "transcript",
    "speaker",
    "split",
    "duration",
    "samples_digest",
    "source_digest",
    "segment_start",
    "segment_end",
    "channel",
    "source_rate",
    "trim_start",
    "trim_stop",
    *Quality.__annotations__,
)
"""Those that the checks need. They are read together, since each visit to a shard takes time."""
_SELF = "self"
_MAX_SYMBOLS_SHOWN = 2000


def inspect(
    bundle: BundleLike,
    *,
    id: str | None = None,
    stream: str | None = None,
    where: str | None = None,
    listen: PathLike | None = None,
    units: Literal["letters", "phonemes"] | None = None,
    language: str | None = None,
    lexicon: PathLike | None = None,
    device: str | None = None,
    verify: bool = False,
    against: RecipeLike | None = None,
    html: PathLike | None = None,
    plot: PathLike | None = None,
    wav: PathLike | None = None,
    flagged: PathLike | None = None,
    audio_root: Paths | None = None,
    force: bool = False,
    progress: bool = False,
) -> InspectReport:
    """Describe a bundle, check it, and find its bad clips.

    A failed check raises nothing, and makes `ok` false. A file too damaged to be opened is an error.

    Args:
        bundle: An open bundle, its path, or a list of these.
        id: Describe this utterance.
        stream: The stream to describe, to plot or to turn into sound.
        where: Look only at the utterances that meet this condition, such as `"duration < 15"`.
        listen: Compare each transcript with its audio. `"self"` learns from the bundle, and checks the voices too. A
            CTC model, by its hub name or folder, needs the `listen` extra, and a stored waveform or the corpus.
        units: For `listen="self"`, as for `align`.
        language: The same.
        lexicon: The same.
        device: Where the model runs, such as `"cpu"`. The default is the GPU if there is one.
        verify: Check the structure and all checksums.
        against: Check that the audio features are those of this recipe.
        html: Write a self-contained page to this file. It needs the `report` extra.
        plot: Draw the histograms, or with `id` the streams, to this file. It needs the `report` extra.
        wav: With `id`, write its sound to this file: the source's, or else a stored stream turned back into sound.
        flagged: Write the ids that have findings, and those that were excluded before, to this file, for `exclude`.
        audio_root: What `prepare` was given as the place of the audio, or a list for several corpora.
        force: Also replace a file of the output's kind that speechpack did not write, or that was changed since.
        progress: Show progress on stderr.
    """
    roots = audio_roots(audio_root)
    if wav and id is None:
        raise UsageError("--wav needs --id: the utterance to listen to")
    for name, value in {"units": units, "language": language, "lexicon": lexicon}.items():
        if value is not None and listen != _SELF:
            raise UsageError(f"{option(name)} is only for {option('listen', _SELF)}; add that, or leave it out")
    wanted = None if against is None else load_recipe(against)
    condition = parse_where(where)
    with opened(bundle, condition) as selected, with_sources(selected, roots) as source:
        if stream is not None:
            source.stream(stream)
        report: InspectReport = {
            "ok": True,
            "format": source.leading_files[0].format,
            "utterances": len(source),
            "streams": _streams(source),
        }
        if verify:
            _verify(source, report)
            if report["damaged_objects"]:  # what the rest of the report would say cannot be trusted
                return report
        index = None if id is None else source.index(id)
        source.load_columns(_COLUMNS)
        notes = condition.remarks() if condition else []
        findings = [finding for check in _CHECKS for finding in check(source)]
        if listen == _SELF:
            from speechpack.commands.inspect.learned import listen_to_itself
            from speechpack.listening.learned.transcripts import Transcripts

            transcripts = Transcripts(source, units, language, lexicon)
            learned, report["listening"] = listen_to_itself(source, transcripts, progress, notes)
            findings += learned
        elif listen is not None:
            findings += _listen(source, os.fspath(listen), device, index, progress, notes)
        findings = ranked(findings)
        shown = [
            finding
            for finding in findings
            if index is None or finding.position == index or (finding.position is None and finding.kind == "wrong_text")
        ]
        _summarise(source, report)
        report["findings"] = [_finding(source, finding) for finding in shown]
        if wanted is not None:
            report["differences"] = _compare(source, wanted)
            report["ok"] = report["ok"] and not report["differences"]
        names = [stream] if stream else list(source.streams)
        if index is not None:
            report["utterance"] = _utterance(source, index, names)
        elif stream:
            report["stream"] = _stream(source, stream)

        files = []
        if flagged:
            files.append(flagged_file(flagged, source, findings))
        if wav and index is not None:
            files.append(sound_file(wav, *_sound(source, index, stream, bool(roots), notes)))
        if plot:
            figure = plots.histograms(source) if index is None else plots.streams(source, index, names)
            files.append(picture_file(plot, plots.render(figure, Path(plot).suffix[1:].lower() or "png")))
        if html:
            files.append(
                page_file(html, render_page(source, {**report, "notes": notes}, findings, bool(roots), progress))
            )
        write_files(files, source, force)
        report["files"] = [str(file.path) for file in files]
        if notes:
            report["notes"] = notes
        return report


def _finding(bundle: BundleReader, finding: Finding) -> FindingReport:
    id = WHOLE_CORPUS if finding.position is None else bundle[finding.position].id
    return cast(FindingReport, {"id": id, "kind": finding.kind, "detail": finding.detail, **finding.facts})


def _listen(
    bundle: BundleReader, model: str, device: str | None, only: int | None, progress: bool, notes: list[str]
) -> list[Finding]:
    from speechpack.commands.inspect.wrong_text import Listener, language_of
    from speechpack.listening.models import CtcModel, Pretrained, has_adapters

    if not bundle.has_audio:
        raise UsageError(
            f"{bundle.name} stores no waveform, so {option('listen')} needs {option('audio_root')}: "
            "the folder, archive or list that `prepare` was given"
        )
    pretrained = Pretrained(model, device, progress=progress)
    listener = Listener(bundle, CtcModel(pretrained, language_of(bundle, model) if has_adapters(pretrained) else None))
    findings = listener.findings(progress, only)
    notes += listener.notes
    return findings


def _sound(
    bundle: BundleReader, index: int, stream: str | None, needs_source: bool, notes: list[str]
) -> tuple[Array, int]:
    """An utterance's samples and their rate. Unless a stream is named, they are the best that can be had."""
    decoder = SoundDecoder(bundle)
    if not stream and (alone := bundle.select(np.array([index]))).has_audio:
        try:
            return alone.audio(0), alone.audio_rate
        except SpeechpackError as error:
            if needs_source or isinstance(error, BundleError) or not decoder.best_stream():
                raise
            notes.append(str(error))
    name = stream or decoder.best_stream() or bundle.main_stream
    sound = decoder.sound(name, bundle.read(name, index))
    if not stream:
        notes.append(f"the sound is rebuilt from `{name}`; for the source's own, give {option('audio_root')}")
    return sound


def _streams(bundle: BundleReader) -> dict[str, StreamReport]:
    return {
        name: {
            "kind": stream.kind,
            "dim": Stream(stream).dim,
            "dtype": "string" if stream.kind == "strings" else stream.dtype.name,
            "sparse": Stream(stream).sparse,
            "frames": int(bundle.lengths[name].sum()),
            "frame_rate": stream.frame_rate,
        }
        for name, stream in bundle.streams.items()
    }


def _summarise(bundle: BundleReader, report: InspectReport) -> None:
    durations, ledger = bundle.durations, bundle.ledger().document()
    report["inputs"] = bundle.inputs
    report["hours"] = None if durations is None else float(durations.sum()) / 3600
    report["durations"] = None if durations is None else summarise_durations(durations)
    report["speakers"] = len(set(bundle.texts("speaker") or ()) - {""})
    report["has_transcripts"] = any(bundle.texts("transcript") or ())
    report["splits"] = dict(sorted(Counter(filter(None, bundle.texts("split") or ())).items()))
    report["recipe"] = recipe_of(bundle)
    report["made_with"] = as_command(bundle)
    report["made_with_version"] = ((bundle.header and bundle.header.made_with) or {}).get("version")
    report["unread"] = bundle.unread()
    report["skipped"] = ledger["skipped"]
    report["warnings"] = ledger["warnings"]
    report["unlisted"] = ledger["unlisted"]


def _verify(bundle: BundleReader, report: InspectReport) -> None:
    objects = [f"{file.hdf.path.name}: {name}" for file in bundle.files for name in changed_objects(file)]
    streams: dict[str, list[str]] = {}
    for index, name in sorted(damaged_rows(bundle)):
        streams.setdefault(bundle[index].id, []).append(name)
    report["ok"] = not objects and not streams
    report["has_checksums"] = bundle.has_checksums
    report["damaged"] = list(streams)
    report["damaged_streams"] = streams
    report["damaged_objects"] = objects


def _compare(bundle: BundleReader, wanted: dict[str, Any]) -> list[DifferenceReport]:
    if bundle.recipe is None:
        raise SpeechpackError(f"--against: {bundle.name} does not record a recipe, so there is nothing to compare")
    found: list[Difference] = []
    for stored, _ in groupby(map(bundle.recipe_at, range(len(bundle)))):  # the corpora of a mix may differ
        recipe = load_recipe(stored or bundle.recipe)
        recipe["streams"] = {name: own for name, own in recipe["streams"].items() if name in bundle.streams}
        found += [difference for difference in feature_differences(recipe, wanted) if difference not in found]
    replaced = (name for name in bundle.replaced if "symbolic" not in bundle.streams[name].traits)
    found = [*found, *(Difference(f"streams.{name}", "replaced by a Writer", "the recipe's") for name in replaced)]
    return [{"key": key, "bundle": ours, "recipe": theirs} for key, ours, theirs in found]


def _stream(bundle: BundleReader, name: str) -> StreamDetailReport:
    stream, lengths = Stream(bundle.streams[name]), bundle.lengths[name]
    report = StreamDetailReport(name=name, shortest=int(lengths.min()), longest=int(lengths.max()), pad=stream.pad)
    if bundle.streams[name].sparse:
        report["labels"], report["symbols"] = stream.labels, symbol_counts(bundle, name)
    return report


def _utterance(bundle: BundleReader, index: int, names: list[str]) -> UtteranceReport:
    utterance, source = bundle[index], bundle.texts("source")
    numbers = {name: measure(bundle, name) for name in MEASURES}
    return {
        "id": utterance.id,
        "transcript": utterance.transcript,
        "raw_transcript": utterance.raw_transcript,
        "speaker": utterance.speaker,
        "split": utterance.split,
        "duration": utterance.duration,
        "source": None if source is None else source[index],
        "extra": utterance.extra,
        "measures": {name: json_numbers(values[index])[0] for name, values in numbers.items() if values is not None},
        "streams": {name: _rows(bundle, name, index) for name in names},
    }


def _rows(bundle: BundleReader, name: str, index: int) -> RowsReport:
    stream, count = bundle.streams[name], bundle.lengths[name].item(index)
    shape = [count, *stream.shape]
    if stream.dense or stream.sound:
        moments = merged((Moments.of(block.reshape(-1)) for block in bundle.blocks(name, index)), 1)
        least, mean, most = json_numbers(np.r_[moments.minimum, moments.mean, moments.maximum])
        return {"shape": shape, "min": least, "mean": mean, "max": most}
    values = bundle.read(name, index, 0, min(count, _MAX_SYMBOLS_SHOWN)).ravel().tolist()
    if not stream.sparse:
        return {"shape": shape, "symbols": [value.decode(errors="replace") for value in values]}
    labels = stream.labels if stream.labels and len(stream.labels) > 1 else []
    return {"shape": shape, "ids": values, "symbols": [labels[n] if 0 <= n < len(labels) else str(n) for n in values]}
