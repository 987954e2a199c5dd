"""The folder that ``align`` writes: a TextGrid for each id, and a manifest that knows what each was made from."""

import errno
import os
import re
from pathlib import Path
from typing import Literal

import msgspec
import xxhash
from msgspec import Struct

from speechpack.core.errors import Fault, SpeechpackError, some
from speechpack.core.ledger import WHOLE_CORPUS, EntryReport, Ledger, documents
from speechpack.storage.files import digest_of
from speechpack.storage.ownership import unchanged_files
from speechpack.storage.workspace import Workspace
from speechpack.text.sentences import sentence_key

ALIGNED = "alignments.json"
_SUFFIX = ".TextGrid"
_UNSAFE_NAME = re.compile(r"^(\.|$|(con|prn|aux|nul|com\d|lpt\d)(\.|$))|[\0-\x1f\\]|^\w:", re.IGNORECASE)
_MOST_NAME_BYTES = 240


class AlignedClip(Struct):
    digest: str
    """Of its TextGrid, as that was written."""
    units: str
    text: str
    sound: str
    """Its ``sound_mark``, if the bundle knew its source."""


class Aligned(Struct):
    made_by: Literal["speechpack align"]
    clips: dict[str, AlignedClip]
    skipped: list[EntryReport]
    warnings: list[EntryReport]


def read_aligned(folder: Path) -> Aligned | None:
    try:
        return msgspec.json.decode((folder / ALIGNED).read_bytes(), type=Aligned)
    except (OSError, ValueError, RecursionError):
        return None


def text_mark(transcript: str) -> str:
    """The same whatever the case and the punctuation."""
    return xxhash.xxh3_64_hexdigest(ascii(sentence_key(transcript)).encode())


def sound_mark(source_digest: str, start: float, end: float | None) -> str:
    return f"{source_digest} {start:.3f}-" + ("" if end is None else f"{end:.3f}")


class AlignedFolder:
    """The new files of a run. Each replaces that of an earlier run, unless someone has edited it. Others stay."""

    def __init__(self, workspace: Workspace, earlier: Aligned | None, ids: set[str], units: str) -> None:
        self._workspace, self._folder, self._new = workspace, workspace.output, workspace.folder / "new"
        self._earlier, self._ids, self._units = earlier, ids, units
        old = {id: clip for id, clip in (earlier.clips if earlier else {}).items() if self._path(id).is_file()}
        digests = {id + _SUFFIX: clip.digest for id, clip in old.items() if id in ids}
        self._replaced = {name.removesuffix(_SUFFIX) for name in unchanged_files(self._folder, digests)}
        self._kept = {id: clip for id, clip in old.items() if id not in self._replaced}
        self._written: dict[str, AlignedClip] = {}
        if others := [f"{id}{_SUFFIX} by {clip.units}" for id, clip in self._kept.items() if clip.units != units]:
            what = f"{self._folder} would mix {units} with files that were edited, or are of other clips"
            raise SpeechpackError(f"{what}: {some(others)}; choose another output, or remove them")

    def _path(self, id: str) -> Path:
        return self._folder / (id + _SUFFIX)

    def is_edited(self, id: str) -> bool:
        return id in self._kept

    def write(self, id: str, transcript: str, sound: str, textgrid: str) -> None:
        if any(_UNSAFE_NAME.search(own) or len(os.fsencode(own)) > _MOST_NAME_BYTES for own in id.split("/")):
            raise Fault("bad_id", "its id cannot be a file's name; give the row another id")
        path = self._new / (id + _SUFFIX)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(textgrid.encode())
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.EINVAL, errno.ENOTDIR):
                raise
            raise Fault("bad_id", "its id cannot be a file's name of its own here; give the row another id") from error
        self._written[id] = AlignedClip(digest_of(path).hex(), self._units, text_mark(transcript), sound)

    def publish(self, ledger: Ledger) -> list[str]:
        """Returns notes."""
        foreign = [self._path(id) for id in self._written.keys() - self._replaced]
        for path in filter(os.path.lexists, foreign if self._earlier else [*foreign, self._folder / ALIGNED]):
            raise SpeechpackError(f"{path} was not written by `align`; remove it, or choose another output")
        self._new.mkdir(exist_ok=True)
        (self._new / ALIGNED).write_bytes(
            msgspec.json.format(msgspec.json.encode(self._manifest(ledger), order="sorted"))
        )
        names = [*(id + _SUFFIX for id in self._written), ALIGNED]
        replaced = list(map(self._path, sorted(self._replaced)))
        self._workspace.publish({self._folder / name: self._new / name for name in names}, replaced)
        notes = []
        if edited := sorted(self._kept.keys() & self._ids):
            what = f"{len(edited)} files were edited since the last run, and are kept"
            notes.append(f"{what}: {some(id + _SUFFIX for id in edited)}; remove them to align those clips again")
        if gone := sorted(self._replaced - self._written.keys()):
            notes.append(
                f"{len(gone)} clips that are now skipped or dropped have lost their earlier TextGrids: {some(gone)}"
            )
        if others := self._kept.keys() - self._ids:
            notes.append(f"{len(others)} files of other utterances stay as they were")
        return notes

    def _manifest(self, ledger: Ledger) -> Aligned:
        """The earlier ledger still holds for the ids that this run has not seen."""
        new = Aligned(
            "speechpack align", self._kept | self._written, documents(ledger.skipped), documents(ledger.warnings)
        )
        if self._earlier:
            seen = self._ids | {WHOLE_CORPUS}
            new.skipped += [entry for entry in self._earlier.skipped if entry["id"] not in seen]
            new.warnings += [entry for entry in self._earlier.warnings if entry["id"] not in seen]
        return new
