"""``speechpack.inspect``."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.bundle.guarding import write_files
from speechpack.bundle.measuring import summarise_durations, symbol_counts
from speechpack.bundle.reader import BundleLike, BundleReader, opened
from speechpack.bundle.verifying import changed_objects, damaged_rows
from speechpack.core.arrays import json_numbers
from speechpack.core.errors import SpeechpackError, UsageError
from speechpack.features.moments import Moments, merged
from speechpack.features.quality import Quality
from speechpack.inference.sound import SoundDecoder, wav_bytes
from speechpack.inspection import findings as judging
from speechpack.inspection import plots, text_findings
from speechpack.inspection.against import feature_differences
from speechpack.inspection.page import render_page
from speechpack.recipe.loading import RecipeLike, load_recipe
from speechpack.storage.files import PathLike

_CHECKS = (
    judging.audio_findings,
    judging.duplicates,
    text_findings.rate_findings,
    text_findings.rare_characters,
)
_MAX_SYMBOLS_SHOWN = 2000


def inspect(
    bundle: BundleLike,
    *,
    id: str | None = None,
    stream: str | None = None,
    verify: bool = False,
    against: RecipeLike | None = None,
    html: PathLike | None = None,
    plot: PathLike | None = None,
    wav: PathLike | None = None,
    flagged: PathLike | None = None,
) -> dict[str, Any]:
    """Describe and check a bundle, and return the report that ``speechpack inspect --json`` prints.

    A failed ``verify`` or ``against`` raises nothing: the report's ``ok`` is then false.
    """
    if wav and id is None:
        raise UsageError("--wav needs --id: the utterance to listen to")
    wanted = None if against is None else load_recipe(against)
    with opened(bundle) as source:
        if stream is not None:
            source.stream(stream)
        report = {
            "ok": True,
            "format": source.parts[0].format,
            "utterances": len(source),
            "streams": _streams(source),
        }
        if verify:
            report |= _verify(source)
            if report["damaged_objects"]:  # what the rest of the report would say cannot be trusted
                return report
        index = None if id is None else source.index(id)
        findings = judging.ranked([finding for check in _CHECKS for finding in check(source)])
        shown = [finding for finding in findings if index is None or finding.position == index]
        report |= _summary(source) | {"findings": [judging.document(source, finding) for finding in shown]}
        if wanted is not None:
            report |= _compare(source, wanted, ok=bool(report["ok"]))
        names = [stream] if stream else list(source.streams)
        if index is not None:
            report["utterance"] = _utterance(source, index, names)
        elif stream:
            report["stream"] = _stream(source, stream)

        files = {}
        if flagged:
            files[Path(flagged)] = _flagged_ids(source, findings)
        if wav and index is not None:
            listener = SoundDecoder(source)
            name = stream or listener.best_stream() or source.main_stream
            files[Path(wav)] = wav_bytes(*listener.sound(name, source.read(name, index)))
        if plot:
            figure = plots.histograms(source) if index is None else plots.streams(source, index, names)
            files[Path(plot)] = plots.render(figure, Path(plot).suffix[1:].lower() or "png")
        if html:
            files[Path(html)] = render_page(source, report, findings)
        for path, data in files.items():
            source.refuse_as_output(path)
            write_files({path: data})
        return report | {"files": list(map(str, files))}


def _streams(bundle: BundleReader) -> dict[str, Any]:
    return {
        name: {
            "kind": stream.kind,
            "dim": stream.dim,
            "dtype": "string" if stream.kind == "strings" else stream.dtype.name,
            "sparse": stream.sparse,
            "frames": int(bundle.lengths[name].sum()),
            "frame_rate": stream.frame_rate,
        }
        for name, stream in bundle.streams.items()
    }


def _summary(bundle: BundleReader) -> dict[str, Any]:
    durations = bundle.durations
    return {
        "inputs": bundle.inputs,
        "hours": None if durations is None else float(durations.sum()) / 3600,
        "durations": None if durations is None else summarise_durations(durations),
        "speakers": len(set(bundle.texts("speaker") or ()) - {""}),
        "splits": dict(sorted(Counter(filter(None, bundle.texts("split") or ())).items())),
        "recipe": bundle.recipe,
        "unread": bundle.unread(),
        **bundle.ledger().document(),
    }


def _verify(bundle: BundleReader) -> dict[str, Any]:
    objects = [f"{part.file.path.name}: {name}" for part in bundle.parts for name in changed_objects(part)]
    streams: dict[str, list[str]] = {}
    for index, name in sorted(damaged_rows(bundle)):
        streams.setdefault(bundle[index].id, []).append(name)
    return {
        "ok": not objects and not streams,
        "has_checksums": all(part.header for part in bundle.parts),
        "damaged": list(streams),
        "damaged_streams": streams,
        "damaged_objects": objects,
    }


def _compare(bundle: BundleReader, wanted: dict[str, Any], ok: bool) -> dict[str, Any]:
    if bundle.recipe is None:
        raise SpeechpackError(f"--against: {bundle.name} does not record a recipe, so there is nothing to compare")
    found = feature_differences(load_recipe(bundle.recipe), wanted)
    differences = [{"key": key, "bundle": ours, "recipe": theirs} for key, ours, theirs in found]
    return {"ok": ok and not differences, "differences": differences}


def _stream(bundle: BundleReader, name: str) -> dict[str, Any]:
    stream, lengths = bundle.streams[name], bundle.lengths[name]
    facts = {"name": name, "shortest": int(lengths.min()), "longest": int(lengths.max()), "pad": stream.pad}
    return facts | ({"labels": stream.labels, "symbols": symbol_counts(bundle, name)} if stream.sparse else {})


def _utterance(bundle: BundleReader, index: int, names: list[str]) -> dict[str, Any]:
    utterance, source = bundle[index], bundle.texts("source")
    numbers = {name: bundle.numbers(name) for name in ("source_rate", *Quality._fields)}
    return {
        **{key: getattr(utterance, key) for key in ("id", "transcript", "raw_transcript", "speaker", "split")},
        "duration": utterance.duration,
        "source": source and source[index],
        "extra": utterance.extra,
        "measures": {name: json_numbers(values[index])[0] for name, values in numbers.items() if values is not None},
        "streams": {name: _rows(bundle, name, index) for name in names},
    }


def _rows(bundle: BundleReader, name: str, index: int) -> dict[str, Any]:
    stream, count = bundle.streams[name], bundle.lengths[name].item(index)
    facts: dict[str, Any] = {"shape": [count, *stream.shape]}
    if stream.dense or stream.sound:
        m = merged((Moments.of(block.reshape(-1)) for block in bundle.blocks(name, index)), 1)
        return facts | dict(zip(("min", "mean", "max"), json_numbers(np.r_[m.minimum, m.mean, m.maximum]), strict=True))
    values, labels = (
        bundle.read(name, index, 0, min(count, _MAX_SYMBOLS_SHOWN)).ravel().tolist(),
        stream.labels or [],
    )
    if not stream.sparse:
        return facts | {"symbols": [value.decode(errors="replace") for value in values]}
    return facts | {
        "ids": values,
        "symbols": [labels[n] if 0 <= n < len(labels) > 1 else str(n) for n in values],
    }


def _flagged_ids(bundle: BundleReader, findings: list[judging.Finding]) -> bytes:
    """For ``--exclude``. Of clips with the same audio, the first is not listed for that alone."""
    indices = (f.position for f in findings if f.position is not None and not f.is_original)
    return "".join(f"{bundle[index].id}\n" for index in dict.fromkeys(indices)).encode()
