"""Which part of a split an utterance is in, and whether that part still shows the bundle that it was taken from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import xxhash

from speechpack.bundle import schema
from speechpack.bundle.files import BundleFile
from speechpack.bundle.places import SPLIT_FROM, Places, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.storage.paths import quoted, shown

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


def refuse_stale_parts(bundle: BundleReader) -> None:
    """Refuse parts whose bundle has changed since. A bundle that is gone, as when parts are handed on, has not."""
    for file in (file for part in filter(len, bundle.parts) for file in part.files.leading):
        if changed := next(_changed_sources(file, set()), None):
            path = file.hdf.absolute_path
            own = path.parent if path.parent.name == (file.header and file.header.part) != path.stem else path
            is_in_place = file.header and file.header.part in (own.name, own.stem) and file.header.made_with
            folder = quoted(shown(own.parent)) if is_in_place else "SPLITS"
            advice = "" if is_in_place else " on the folder that `split` wrote, and make this copy again"
            raise SpeechpackError(
                f"{shown(own)} is out of date: {shown(changed)} has changed since it was split; "
                f"run `speechpack update {folder}`{advice}, which keeps each utterance in its part"
            )


def _changed_sources(file: BundleFile, seen: set[str]) -> Iterator[str]:
    for name, paths in places_of(file).items():
        for path in paths if name.startswith(SPLIT_FROM) else ():
            if path not in seen and os.path.exists(path) and not file.hdf.absolute_path.is_relative_to(path):
                seen.add(path)
                with suppress(BundleError), BundleReader.open([Path(path)]) as source:
                    if source.has_checksums and name != SPLIT_FROM + _digest(source.files):
                        yield path
                    yield from _changed_sources(source.leading_files[0], seen)
