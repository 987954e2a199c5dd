"""Which part of a split an utterance is in, and whether that part still shows the bundle that it was taken from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import xxhash

from speechpack.bundle import schema
from speechpack.bundle.files import BundleFile
from speechpack.bundle.outputs import source_digests
from speechpack.bundle.places import SPLIT_FROM, Places, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import indexed_files
from speechpack.core.errors import BundleError, SpeechpackError, some
from speechpack.core.split_names import is_held_out, is_training
from speechpack.storage.paths import quoted, real, shown

_NO_CONTENTS = (schema.HEADER, schema.LEDGER, schema.RECORD, f"{schema.UTTERANCES}/{schema.ORDER_COLUMN}")


def part_names(bundle: BundleReader) -> list[str]:
    """The part that ``split`` gave each utterance, or an empty string."""
    names: list[str] = []
    for part in bundle.parts:
        of_files: list[str] = []
        for file in part.files:
            column = file.column(schema.PART_COLUMN)
            of_files += [(file.header and file.header.part) or ""] * len(file) if column is None else column
        names += of_files if part.positions is None else map(of_files.__getitem__, part.positions.tolist())
    return names


def split_names(bundle: BundleReader) -> list[str]:
    """Each utterance's part, or else the corpus's own split, or else an empty string."""
    official = bundle.texts("split") or [""] * len(bundle)
    return [part or own for part, own in zip(part_names(bundle), official, strict=True)]


def training_names(bundle: BundleReader) -> set[str]:
    """Those of ``split_names`` that are for training.

    If no name says so, it is the only one that is not held out, such as ``tr`` beside ``eval``. The training part may
    also just be missing, so where its moments are stored, they must be of as many frames as that one has.
    """
    whole = bundle.unselected()
    splits = split_names(whole)
    names = set(splits) - {""}
    if named := set(filter(is_training, names)):
        return named
    others = {name for name in names if not is_held_out(name)}
    if len(others) != 1:
        return set()
    if stored := whole.train_moments():
        are_own = [split in others for split in splits]
        is_trained = any(moments.frames == whole.lengths[name][are_own].sum() for name, moments in stored.items())
    else:
        is_trained = others != names
    return others if is_trained else set()


def split_sources(bundle: BundleReader) -> Places:
    """The places that a part of this bundle keeps. Another tool's file has no checksums to compare, and is left out."""
    found: Places = {}
    for files in dict.fromkeys(part.files for part in bundle.parts):
        for path in files.paths:
            own = [file for file in files if _whole(path) in (file.hdf.absolute_path, file.hdf.absolute_path.parent)]
            if own and all(file.header for file in own):
                found.setdefault(SPLIT_FROM + _digest(own), []).append(os.fspath(_whole(path)))
    return found


def _whole(path: Path) -> Path:
    return path.parent if path.suffix == ".json" else path


def _digest(files: Iterable[BundleFile]) -> str:
    """Of all that a part copies of its utterances."""
    digest = xxhash.xxh3_128()
    for file in files:
        checksums = file.hdf.document(schema.CHECKSUMS)
        digest.update(ascii([item for item in sorted(checksums.items()) if item[0] not in _NO_CONTENTS]).encode())
    return digest.hexdigest()


def refuse_pooled_parts(bundle: BundleReader) -> None:
    """Refuse a training part into which 0.2.0 has drawn a corpus's held-out utterances, since it did not ask."""
    for file in (file for part in filter(len, bundle.parts) for file in part.files):
        header = file.header
        if not header or header.made_by != "split" or header.made_with or not is_training(header.part or ""):
            continue
        if held_out := sorted(filter(is_held_out, set(file.column("split") or ()))):
            raise SpeechpackError(
                f"{shown(_own_path(file))} holds utterances of the corpus's own {some(held_out)}, which an earlier "
                "release pooled. Run its `split` command again, with --official --forget to hold them out, or with "
                "--ignore-official to keep the parts as they are"
            )


def refuse_stale_parts(bundle: BundleReader) -> None:
    """Refuse parts whose bundle has changed since. A bundle that is gone, as when parts are handed on, has not."""
    _check_sources(bundle, checked=set())


def _check_sources(bundle: BundleReader, checked: set[tuple[str, str]]) -> None:
    for file in (file for part in filter(len, bundle.parts) for file in part.files.leading):
        for name, path in _split_from(file):
            if (name, path) in checked or not os.path.exists(path) or real(path) == real(_own_path(file)):
                continue
            checked.add((name, path))
            with suppress(BundleError), BundleReader.open([Path(path)]) as source:
                if not source.has_checksums:
                    continue
                is_changed = name != SPLIT_FROM + _digest(source.files)
                if is_changed and _is_another_corpus(source, bundle):
                    continue
                _check_sources(source, checked)  # it may be a part itself, and must then be updated first
                if is_changed:
                    raise _out_of_date(file, path)


def _split_from(file: BundleFile) -> Iterator[tuple[str, str]]:
    return ((name, path) for name, paths in places_of(file).items() if name.startswith(SPLIT_FROM) for path in paths)


def _own_path(file: BundleFile) -> Path:
    """The file, or its folder if it is a shard."""
    path = file.hdf.absolute_path
    return path.parent if path in indexed_files(path.parent) else path


def _is_another_corpus(source: BundleReader, parts: BundleReader) -> bool:
    """Parts that were handed on may come to lie beside another bundle of the same name."""
    whole = parts.unselected()
    ours, theirs = source_digests(whole), source_digests(source)
    return bool(ours and theirs) and ours.isdisjoint(theirs) and set(whole.ids).isdisjoint(source.ids)


def _out_of_date(file: BundleFile, source: str) -> SpeechpackError:
    assert file.header
    own, part = _own_path(file), file.header.part
    is_in_place = part and own.name in (part, f"{part}.h5") and file.header.made_by == "split"
    if is_in_place and not (file.header.made_with or {}).get("can_repeat"):
        advice = f"split the selection or mix again to {quoted(shown(own.parent))}, which keeps the parts"
    elif is_in_place:
        advice = f"run `speechpack update {quoted(shown(own.parent))}`, which keeps each utterance in its part"
    else:
        advice = f"run `speechpack update` on the folder that `split` wrote, and then make {own.name} again"
    return SpeechpackError(f"{shown(own)} is out of date, since {shown(source)} has changed after the split; {advice}")
