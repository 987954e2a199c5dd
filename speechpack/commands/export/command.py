"""``speechpack.export_bundle``: a bundle as other tools read it."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from speechpack.api.bundle import BundleLike, Paths, audio_roots, items_of, with_sources
from speechpack.bundle.origins import doubts_about_origins, refuse_pooled_parts, refuse_stale_parts
from speechpack.bundle.outputs import refuse_sources, source_digests
from speechpack.bundle.places import AUDIO, places_of, united
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.shards import is_bundle_path
from speechpack.bundle.splits import part_names, split_names
from speechpack.commands.export import features, speech
from speechpack.commands.export.folder import ExportFolder, cleaned_transcripts, file_keys
from speechpack.commands.export.for_trainer import ForTrainer
from speechpack.commands.export.parts import describe_parts, exported, is_folder_of_parts, opened_parts, parts_by_name
from speechpack.commands.export.sound import ExportedSound, Rate, check_sound_options
from speechpack.commands.export.trainers import TRAINERS
from speechpack.core.columns import Texts
from speechpack.core.errors import BundleError, SpeechpackError, UsageError, choose, option, several, some
from speechpack.core.ledger import Entry, EntryReport, documents
from speechpack.core.split_names import is_held_out
from speechpack.core.terminal import show_progress
from speechpack.core.where import parse_where
from speechpack.formats.manifest import IN_CORPUS, MADE_BY, MANIFEST, read_manifest
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike, digest_of
from speechpack.storage.ownership import UNPROVEN, check_replaceable, refuse_existing, unchanged_files
from speechpack.storage.paths import shown
from speechpack.storage.workspace import Workspace, real_output

CORPUS_EXPORTERS: dict[str, Callable[[ExportFolder], None]] = {
    "ljspeech": speech.write_ljspeech,
    "nemo": speech.write_nemo,
    "lhotse": speech.write_lhotse,
    "huggingface": speech.write_huggingface,
    "webdataset": speech.write_webdataset,
}
"""Those that write sound and text, and no streams. ``prepare`` reads them, where ``import`` reads the others."""

FEATURE_EXPORTERS = {"kaldi": features.write_kaldi, "tacotron2": features.write_tacotron2, "npy": features.write_npy}
EXPORTERS = {**FEATURE_EXPORTERS, "wav": speech.write_wav, **CORPUS_EXPORTERS}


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
        skipped: The utterances that the trainer cannot take.
        usage: The trainer's own command or settings, line by line.
        warnings: The utterances whose text or level was changed to suit the format, those that the trainer will
            not use, and those that were left out because a held-out split has their sound.
    """

    output: str
    format: str
    utterances: int
    streams: list[str]
    not_exported: list[str]
    renamed: int
    notes: list[str]
    skipped: list[EntryReport]
    usage: list[str]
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
    rate: Rate = None,
    bits: int | None = None,
    language: str | None = None,
    force: bool = False,
    progress: bool = False,
) -> ExportReport:
    """Write a bundle into a folder, in a format that other tools read.

    The parts of a split stay apart. Parts whose bundle has changed since it was split are refused.

    Args:
        bundle: An open bundle, its path, or a list of these. The folder that `split` wrote stands for its parts.
        output: The folder to write.
        format: For a trainer: `piper`, `coqui`, `f5`, `gpt-sovits`, `styletts2`, `matcha`, `cosyvoice` or `nemo`. For
            sound and text: `ljspeech`, `lhotse`, `huggingface`, `webdataset` or `wav`. For stored streams: `kaldi`,
            `tacotron2` or `npy`.
        streams: Write only these streams.
        where: Use only the utterances that meet this condition, such as `"duration < 15"`.
        audio_root: What `prepare` was given as the place of the audio, or a list for several corpora. It is needed
            only if the corpus and the bundle have moved apart.
        clean_text: Write the transcripts as they are after the recipe's text steps.
        rate: The sound's rate in Hz, or `"source"` for each clip's own. The default is the trainer's, or else the
            recipe's. The sound comes from the sources, with the recipe's trimming and level.
        bits: 16, which is the default, or 24.
        language: For a trainer, the language of the utterances that list none.
        force: Write into a folder that is not empty, and replace an earlier export there. Other files stay.
        progress: Show progress on stderr.
    """
    choose("format", format, TRAINERS | EXPORTERS)
    folder, chosen, trainer = real_output(output), several(streams), TRAINERS.get(format)
    _check_options(format, chosen, rate, bits, language)
    for_trainer = ForTrainer(trainer, format, language) if trainer else None
    write = for_trainer.write if for_trainer else EXPORTERS[format]
    knows_parts = bool(trainer.columns) if trainer else format in CORPUS_EXPORTERS
    roots, condition = audio_roots(audio_root), parse_where(where)
    items = items_of(bundle)
    notes: list[str] = []
    left_out: list[Entry] = []
    with (
        opened_parts(items, notes) as whole,
        Workspace(folder, is_folder=True) as workspace,
        with_sources(
            exported(whole, condition, left_out), roots, Archives(workspace.folder / "unpacked", progress=progress)
        ) as source,
        ExitStack() as stack,
    ):
        refuse_stale_parts(source)
        refuse_pooled_parts(source)
        notes += doubts_about_origins(source)
        sound = ExportedSound(source, rate or (trainer.rate if trainer else None), bits)
        _refuse_corpus_as_output(source, folder, sound if format not in FEATURE_EXPORTERS else None)
        if not force and _holds_files(workspace):
            raise refuse_existing(folder, "is not empty")
        names = list(dict.fromkeys(chosen)) or source.main_first()
        for name in names:
            source.stream(name)
        texts = cleaned_transcripts(source) if clean_text else source.texts("transcript")
        if for_trainer and len(kept := for_trainer.select(source, texts, sound)) < len(source):
            source, texts = source.select(kept), texts and Texts.of(map(texts.__getitem__, kept.tolist()))
        sound = sound.of(source)
        sound.advance = stack.enter_context(show_progress("exporting", len(source), shown=progress))
        new_folder, keys = workspace.folder / "new", file_keys(source.ids)
        splits = split_names(source)
        target = ExportFolder(source, names, bool(chosen), new_folder, folder.absolute(), keys, texts, sound, splits)
        new_folder.mkdir()
        # Whoever names a folder of parts takes the top of the output for training data.
        may_mislead = is_held_out(splits[0]) and any(map(is_folder_of_parts, items))
        if not knows_parts and (len(set(splits)) > 1 or may_mislead):
            _write_folders(target, format, write)
        else:
            write(target)
        if not target.files:
            raise SpeechpackError(f"the format {format} can hold none of the streams {', '.join(names)}")
        skipped = documents(for_trainer.skipped if for_trainer else ())
        target.remembered |= {"skipped": skipped} if skipped else {}
        manifest = _write_manifest(target, format)
        _publish(target, manifest, workspace)
        target.warnings += for_trainer.warnings if for_trainer else []
        usage = for_trainer.usage(target, manifest) if for_trainer else target.usage
        return {
            "output": str(folder),
            "format": format,
            "utterances": len(source),
            "streams": list(target.files),
            "not_exported": [name for name in source.streams if name not in target.files] + source.unread(),
            "renamed": sum(key != id for key, id in zip(target.keys, source.ids, strict=True)),
            "notes": (condition.remarks() if condition else [])
            + notes
            + [*dict.fromkeys(target.notes), *sound.notes()],
            "skipped": skipped,
            "usage": usage,
            "warnings": documents(left_out + target.warnings + sound.warnings()),
        }


def _check_options(format: str, streams: list[str], rate: Rate, bits: int | None, language: str | None) -> None:
    check_sound_options(rate, bits)
    if streams and format in (*TRAINERS, *CORPUS_EXPORTERS):
        raise UsageError(f"the format {format} holds sound and text, and no streams; leave {option('stream')} out")
    if (rate or bits) and (streams or format in FEATURE_EXPORTERS):
        raise UsageError(f"stored streams are written as they are; leave {option('rate' if rate else 'bits')} out")
    if language and format not in TRAINERS:
        raise UsageError(f"the format {format} needs no language; leave {option('language')} out")


def _refuse_corpus_as_output(source: BundleReader, folder: Path, sound: ExportedSound | None) -> None:
    """A corpus may lie in the output only if it is not read, and is no part of the export that is replaced."""
    earlier = read_manifest(folder).get("contents", ())
    for part in source.parts:
        for root in _with_earlier_corpora(part.sources.roots if part.sources else ()):
            if root.resolve().is_relative_to(folder.resolve()):
                inside = root.resolve().relative_to(folder.resolve()).parts
                if not inside or inside[0] in earlier or (sound and not (part.waveform and sound.is_as_stored)):
                    what = f"{shown(root)} is being read as the corpus of {source.name}"
                    raise SpeechpackError(f"{what}, and an export to {folder} could replace it; choose another output")


def _with_earlier_corpora(roots: Iterable[Path]) -> list[Path]:
    """A corpus that is a bundle was made from a corpus in turn."""
    found = list(roots)
    for root in found:
        with suppress(BundleError), BundleReader.open([root]) if is_bundle_path(root) else nullcontext() as bundle:
            places = united(map(places_of, bundle.leading_files)).get(AUDIO, ()) if bundle else ()
            found += [path for path in map(Path, places) if path not in found]
    return found


def _holds_files(workspace: Workspace) -> bool:
    """A run that was killed may have left empty folders."""
    paths = (path for path in workspace.output.absolute().rglob("*") if path.is_symlink() or not path.is_dir())
    return any(not path.is_relative_to(workspace.folder.parent) for path in paths)


def _write_folders(target: ExportFolder, format: str, write: Callable[[ExportFolder], None]) -> None:
    """For a format that knows no parts: a whole export of each, in a folder of its name."""
    parts = parts_by_name(target.splits)
    target.notes += describe_parts(parts)
    target.remembered["parts"] = list(parts)
    target.part_folders = {name: part.split for name, part in parts.items()}
    for name, part in parts.items():
        bundle = target.bundle.select(np.array(part.indices))
        own = replace(
            target,
            bundle=bundle,
            folder=target.folder / name,
            final_folder=target.final_folder / name,
            keys=[target.keys[index] for index in part.indices],
            transcripts=target.transcripts and Texts.of(map(target.transcripts.__getitem__, part.indices)),
            sound=target.sound.of(bundle),
            splits=[part.split] * len(bundle),
            remembered={},
        )
        own.folder.mkdir()
        write(own)
        _write_manifest(own, format)
        for index, key in zip(part.indices, own.keys, strict=True):
            target.keys[index] = key


def _write_manifest(target: ExportFolder, format: str) -> dict[str, Any]:
    source, digests = target.bundle, dict(_digests(target))
    manifest = {
        "made_by": MADE_BY,
        "format": format,
        "contents": sorted(path.name for path in target.folder.iterdir()),
        "files": target.files,
        "streams": {name: _known(source.streams[name], format) for name in target.files if name in source.streams},
        "ids": {key: id for key, id in zip(target.keys, source.ids, strict=True) if key != id},
        "speakers": target.speakers,
        "digests": digests,
        "copies_of_sources": not source_digests(source).isdisjoint(map(bytes.fromhex, digests.values())),
        **target.remembered,
    }
    roots = (root for part in source.parts for root in (part.sources.roots if part.sources else ()))
    homes = (root.resolve() if root.is_dir() else root.resolve().parent for root in roots)
    if any(map(target.final_folder.resolve().is_relative_to, homes)):
        manifest[IN_CORPUS] = True
    if len(set(target.splits)) == 1 and target.splits[0]:
        manifest |= {"split": target.splits[0], "is_part": any(part_names(source))}
    (target.folder / MANIFEST).write_bytes(json.dumps(manifest, indent=1).encode())
    return manifest


def _digests(target: ExportFolder) -> Iterator[tuple[str, str]]:
    """Of each file that was written. A part's manifest has those of its files already."""
    known = {
        f"{part}/{name}": digest
        for part in target.remembered.get("parts", ())
        for name, digest in read_manifest(target.folder / part)["digests"].items()
    }
    for path in filter(Path.is_file, sorted(target.folder.rglob("*"))):
        name = path.relative_to(target.folder).as_posix()
        yield name, known.get(name) or digest_of(path).hex()


def _publish(target: ExportFolder, manifest: dict[str, Any], workspace: Workspace) -> None:
    """Move the files into place: sound before the lists that name it, and last the manifest, to mark a whole export."""
    folder = workspace.output
    names = sorted([*manifest["digests"], MANIFEST], key=lambda name: (name.endswith(MANIFEST), -name.count("/")))
    earlier: list[Path] = []
    for place in (folder, *(folder / part for part in manifest.get("parts", ()))):
        own = _earlier_export(place, target.notes)
        if not read_manifest(place).get("copies_of_sources"):  # else a source's digest says nothing about them
            refuse_sources(target.bundle, own)
        earlier += own
    for path in sorted({folder / name for name in names} - set(earlier)):
        check_replaceable(path, "an unchanged export", is_alike=False, doubt=UNPROVEN, force=True)
    workspace.publish({folder / name: target.folder / name for name in names}, earlier)


def _known(stream: StreamInfo, format: str) -> dict[str, Any]:
    known = stream.described()
    known["labels"] = stream.labels if len(stream.labels or ()) == stream.dim > 1 and stream.sparse else None
    return known | ({"dtype": stream.dtype.name} if format == "kaldi" else {})  # an ark has few types


def _earlier_export(folder: Path, notes: list[str]) -> list[Path]:
    """The files that an earlier export wrote and nobody changed, its manifest first."""
    manifest = read_manifest(folder)
    listed = manifest.get("digests", {})
    own = [MANIFEST, *unchanged_files(folder, listed)] if manifest else []
    if changed := sorted(name for name in listed.keys() - set(own) if (folder / name).is_file()):
        notes.append(f"files of the earlier export that were changed since are kept: {some(changed)}")
    return [folder / name for name in own]
