"""What a part or a copy was made from, and whether it still shows that."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import xxhash

from speechpack.bundle import schema
from speechpack.bundle.files import BundleFile
from speechpack.bundle.outputs import source_digests
from speechpack.bundle.places import COPIED_FROM, ORIGINS, SPLIT_FROM, Places, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import indexed_files
from speechpack.core.errors import BundleError, SpeechpackError, some
from speechpack.core.split_names import is_held_out, is_training
from speechpack.storage.paths import quoted, real, shown

_NO_CONTENTS = (schema.HEADER, schema.LEDGER, schema.RECORD, f"{schema.UTTERANCES}/{schema.ORDER_COLUMN}")


class Origin(NamedTuple):
    """A bundle that a file was split or copied from, and that is still in its place."""

    file: BundleFile
    name: str
    """That of its place."""
    path: str
    has_changed: bool

    @property
    def is_copied(self) -> bool:
        return self.name.startswith(COPIED_FROM)


def as_origins(bundle: BundleReader, kind: str) -> Places:
    """Its files, as a part or a copy records them. Another tool's file has no checksums to compare, and is left out."""
    found: Places = {}
    for files in dict.fromkeys(part.files for part in bundle.parts):
        for path in files.paths:
            own = [file for file in files if _whole(path) in (file.hdf.absolute_path, file.hdf.absolute_path.parent)]
            if own and all(file.header for file in own):
                found.setdefault(kind + _digest(own), []).append(os.fspath(_whole(path)))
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


def origins_of(bundle: BundleReader) -> Iterator[Origin]:
    """Each one once."""
    files: dict[tuple[str, str], BundleFile] = {}
    for file in _leading_files(bundle):
        files |= {place: file for place in _recorded(file, ORIGINS) if place not in files}
    for (name, path), file in files.items():
        if not os.path.exists(path) or real(path) == real(_own_path(file)):
            continue
        with suppress(BundleError), BundleReader.open([Path(path)]) as source:
            if source.has_checksums:
                has_changed = not name.endswith(_digest(source.files))
                if not (has_changed and is_another_corpus(source, bundle)):
                    yield Origin(file, name, path, has_changed)


def refuse_stale_parts(bundle: BundleReader, checked: Collection[str] = ()) -> None:
    """Refuse parts whose bundle has changed since. A bundle that is gone, as when parts are handed on, has not.

    A copy that is no part is a bundle of its own, whatever has become of its origin.
    """
    for origin in list(origins_of(bundle)) if is_from_a_split(bundle) else ():
        if origin.path not in checked and not origin.is_copied:
            with BundleReader.open([Path(origin.path)]) as source:  # it may be a part too, which is updated first
                refuse_stale_parts(source, [*checked, origin.path])
        if origin.has_changed and _recorded(origin.file, SPLIT_FROM):
            raise _out_of_date(origin)


def is_from_a_split(bundle: BundleReader) -> bool:
    return any(_recorded(file, SPLIT_FROM) for file in _leading_files(bundle))


def doubts_about_origins(bundle: BundleReader) -> Iterator[str]:
    """Notes on what ``refuse_stale_parts`` lets pass: copies that are behind, and parts without their bundle."""
    if changed := [shown(origin.path) for origin in origins_of(bundle) if origin.has_changed]:
        yield f"{bundle.name} was made from {some(changed)}, which has changed since; to follow that, make it again"
    files = _leading_files(bundle)
    paths = dict.fromkeys(path for file in files for _, path in _recorded(file, SPLIT_FROM))
    advice = "if it has changed since, split it again to the same folder, which keeps the parts"
    if gone := [shown(path) for path in paths if not os.path.exists(path)]:
        yield f"the parts are exported as they are, since their bundle is not at {some(gone)}; {advice}"
    if any(file.header and file.header.made_by == "split" and not file.header.made_with for file in files):
        yield f"the parts are exported as they are, since an earlier release did not record their bundle; {advice}"


def _leading_files(bundle: BundleReader) -> list[BundleFile]:
    return [file for part in filter(len, bundle.parts) for file in part.files.leading]


def _recorded(file: BundleFile, kinds: str | tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, path) for name, paths in places_of(file).items() if name.startswith(kinds) for path in paths]


def _own_path(file: BundleFile) -> Path:
    """The file, or its folder if it is a shard."""
    path = file.hdf.absolute_path
    return path.parent if path in indexed_files(path.parent) else path


def is_another_corpus(source: BundleReader, bundle: BundleReader) -> bool:
    """Whether they share no recording and no id. A path may have come to name quite another bundle."""
    whole = bundle.unselected()
    ours, theirs = source_digests(whole), source_digests(source)
    return bool(ours and theirs) and ours.isdisjoint(theirs) and set(whole.ids).isdisjoint(source.ids)


def _out_of_date(origin: Origin) -> SpeechpackError:
    file, source = origin.file, origin.path
    assert file.header
    own, part = _own_path(file), file.header.part
    is_in_place = part and own.name in (part, f"{part}.h5") and file.header.made_by == "split"
    if is_in_place and not (file.header.made_with or {}).get("can_repeat"):
        advice = f"split the selection or mix again to {quoted(shown(own.parent))}, which keeps the parts"
    elif is_in_place:
        advice = f"run `speechpack update {quoted(shown(own.parent))}`, which keeps each utterance in its part"
    else:
        advice = f"run `speechpack update` on the folder that `split` wrote, and then make {own.name} again"
    if origin.is_copied:
        advice = f"make again any copy of that by `import` or a Writer, and then {advice}"
    return SpeechpackError(f"{shown(own)} is out of date, since {shown(source)} has changed after the split; {advice}")
