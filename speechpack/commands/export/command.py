"""``speechpack.export_bundle``: a bundle as other tools read it."""

import json
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, TypedDict

from speechpack.api.bundle import Bundle, BundleLike, Paths, as_paths, audio_roots, items_of, opened, with_sources
from speechpack.bundle.outputs import refuse_sources, source_digests
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.shards import is_bundle_path
from speechpack.commands.export import features, speech
from speechpack.commands.export.folder import ExportedSound, ExportFolder, cleaned_transcripts, file_keys
from speechpack.core.errors import SpeechpackError, UsageError, choose, option, several, some
from speechpack.core.ledger import Entry, EntryReport, documents
from speechpack.core.terminal import show_progress
from speechpack.core.where import parse_where
from speechpack.formats.manifest import MADE_BY, MANIFEST, read_manifest
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike, digest_of
from speechpack.storage.ownership import UNPROVEN, check_replaceable, refuse_existing, unchanged_files
from speechpack.storage.workspace import Workspace, real_output

CORPUS_EXPORTERS: dict[str, Callable[[ExportFolder], None]] = {
    "ljspeech": speech.write_ljspeech,
    "f5": speech.write_f5,
    "nemo": speech.write_nemo,
    "lhotse": speech.write_lhotse,
    "huggingface": speech.write_huggingface,
    "webdataset": speech.write_webdataset,
}
"""Those that write sound and text, and no streams. ``prepare`` reads them, where ``import`` reads the others."""

EXPORTERS = {
    "kaldi": features.write_kaldi,
    "tacotron2": features.write_tacotron2,
    "npy": features.write_npy,
    "wav": speech.write_wav,
} | CORPUS_EXPORTERS


class ExportReport(TypedDict):
    """What `export_bundle` returns.

    Attributes:
        output: The folder.
        format: The format.
        utterances: The number of utterances.
        streams: The streams that were written.
        not_exported: The streams that were not.
        renamed: The number of ids that were changed to suit the format.
        notes: Remarks on what the format could not hold.
        warnings: The utterances whose text or level was changed to suit the format.
    """

    output: str
    format: str
    utterances: int
    streams: list[str]
    not_exported: list[str]
    renamed: int
    notes: list[str]
    warnings: list[EntryReport]


def export_bundle(
    bundle: BundleLike,
    output: PathLike,
    *,
    format: str,
    streams: str | Iterable[str] = (),
    where: str | None = None,
    audio_root: Paths | None = None,
    clean_text: bool = False,
    force: bool = False,
    progress: bool = False,
) -> ExportReport:
    """Write a bundle into a folder, in a format that other tools read.

    Args:
        bundle: An open bundle, its path, or a list of these. The folder that `split` wrote stands for its parts.
        output: The folder to write.
        format: For sound and text: `ljspeech`, `f5`, `nemo`, `lhotse`, `huggingface`, `webdataset` or `wav`. For
            stored streams: `kaldi`, `tacotron2` or `npy`.
        streams: Write only these streams.
        where: Use only the utterances that meet this condition, such as `"duration < 15"`.
        audio_root: What `prepare` was given as the place of the audio, or a list for several corpora. Sound needs it,
            unless a waveform is stored or the bundle was opened with it.
        clean_text: Write the transcripts as they are after the recipe's text steps.
        force: Write into a folder that is not empty, and replace an earlier export there. Other files stay.
        progress: Show progress on stderr.
    """
    write, folder, chosen = choose("format", format, EXPORTERS), real_output(output), several(streams)
    if chosen and format in CORPUS_EXPORTERS:
        raise UsageError(f"the format {format} holds sound and text, and no streams; leave {option('stream')} out")
    roots, condition = audio_roots(audio_root), parse_where(where)
    with (
        opened(_with_parts(bundle), condition) as selected,
        Workspace(folder, is_folder=True) as workspace,
        with_sources(selected, roots, Archives(workspace.folder / "unpacked", progress=progress)) as source,
        show_progress("exporting", len(source), shown=progress) as advance,
    ):
        for root in (root for part in source.parts if part.sources for root in part.sources.roots):
            if root.resolve().is_relative_to(folder.resolve()):
                raise SpeechpackError(f"{root} is being read, and lies in {folder}; choose another output")
        if not force and any(path.absolute() != workspace.folder.parent for path in folder.iterdir()):
            raise refuse_existing(folder, "is not empty")
        names = list(dict.fromkeys(chosen)) or source.main_first()
        for name in names:
            source.stream(name)
        sound = ExportedSound(source, advance)
        texts = cleaned_transcripts(source) if clean_text else source.texts("transcript")
        new_folder, keys = workspace.folder / "new", file_keys(source.ids)
        target = ExportFolder(source, names, bool(chosen), new_folder, folder.absolute(), keys, texts, sound)
        new_folder.mkdir()
        write(target)
        if not target.files:
            raise SpeechpackError(f"the format {format} can hold none of the streams {', '.join(names)}")
        renamed = _publish(target, format, workspace)
        loud = [Entry(id, "over_full_scale", "it was made quieter, to fit 16 bits") for id in sound.scaled]
        return {
            "output": str(folder),
            "format": format,
            "utterances": len(source),
            "streams": list(target.files),
            "not_exported": [name for name in source.streams if name not in target.files] + source.unread(),
            "renamed": renamed,
            "notes": (condition.remarks() if condition else []) + target.notes,
            "warnings": documents(target.warnings + loud),
        }


def _with_parts(bundle: BundleLike) -> BundleLike:
    """Put the parts in the place of a folder that ``split`` wrote."""
    items: list[Bundle | PathLike] = []
    for item in items_of(bundle):
        is_folder = not isinstance(item, Bundle) and os.path.isdir(item) and not is_bundle_path(Path(item))
        inside = sorted(as_paths(item)[0].iterdir()) if is_folder else []
        items += [part for part in inside if is_bundle_path(part) and _is_a_part(part)] or [item]
    return items


def _is_a_part(path: Path) -> bool:
    with opened(path) as bundle:
        return bool(bundle.header and bundle.header.part)


def _publish(target: ExportFolder, format: str, workspace: Workspace) -> int:
    """Add the manifest, and move the files into place. Returns how many utterances have another name there."""
    source, folder = target.bundle, workspace.output
    renamed = {key: id for key, id in zip(target.keys, source.ids, strict=True) if key != id}
    paths = (path for path in sorted(target.folder.rglob("*")) if path.is_file())
    written = {path.relative_to(target.folder).as_posix(): path for path in paths}
    digests = {name: digest_of(path) for name, path in written.items()}
    manifest = {
        "made_by": MADE_BY,
        "format": format,
        "contents": sorted(path.name for path in target.folder.iterdir()),
        "files": target.files,
        "streams": {name: _known(source.streams[name], format) for name in target.files if name in source.streams},
        "ids": renamed,
        "speakers": target.speakers,
        "digests": {name: digest.hex() for name, digest in digests.items()},
        "copies_of_sources": not source_digests(source).isdisjoint(digests.values()),
        **target.remembered,
    }
    (target.folder / MANIFEST).write_bytes(json.dumps(manifest, indent=1).encode())
    earlier = _earlier_export(folder, written, target.notes)
    if not read_manifest(folder).get("copies_of_sources"):  # else a source's digest says nothing about them
        refuse_sources(source, earlier)
    written[MANIFEST] = target.folder / MANIFEST  # last, so that it marks a whole export
    workspace.publish({folder / name: path for name, path in written.items()}, earlier)
    return len(renamed)


def _known(stream: StreamInfo, format: str) -> dict[str, Any]:
    known = stream.described()
    known["labels"] = stream.labels if len(stream.labels or ()) == stream.dim > 1 and stream.sparse else None
    return known | ({"dtype": stream.dtype.name} if format == "kaldi" else {})  # an ark has few types


def _earlier_export(folder: Path, new_names: Collection[str], notes: list[str]) -> list[Path]:
    """The files that an earlier export wrote and nobody changed, its manifest first. No other may be in the way."""
    manifest = read_manifest(folder)
    listed = manifest.get("digests", {})
    own = [MANIFEST, *unchanged_files(folder, listed)] if manifest else []
    if changed := sorted(name for name in listed.keys() - set(own) if (folder / name).is_file()):
        notes.append(f"files of the earlier export that were changed since are kept: {some(changed)}")
    for name in sorted({MANIFEST, *new_names} - set(own)):
        check_replaceable(folder / name, "an unchanged export", is_alike=False, doubt=UNPROVEN, force=True)
    return [folder / name for name in own]
