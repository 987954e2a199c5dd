"""The folder that ``align`` writes: a TextGrid for each id, and a manifest that knows them and their transcripts."""

import errno
import json
import os
import re
from pathlib import Path
from typing import Any

import xxhash

from speechpack.core.errors import Fault, SpeechpackError, some
from speechpack.core.ledger import Ledger
from speechpack.storage.files import digest_of
from speechpack.storage.ownership import unchanged_files
from speechpack.storage.workspace import Workspace
from speechpack.text.sentences import sentence_key

ALIGNED = "alignments.json"
_MADE_BY = "speechpack align"
_SUFFIX = ".TextGrid"
_UNSAFE_NAME = re.compile(r"^(\.|$|(con|prn|aux|nul|com\d|lpt\d)(\.|$))|[\0-\x1f\\]|^\w:", re.IGNORECASE)
_MOST_NAME_BYTES = 240


def read_aligned(folder: Path) -> dict[str, Any]:
    """Its manifest, or nothing. ``digests`` has that of each file, and ``texts`` the ``text_mark`` of each id."""
    try:
        manifest = json.loads((folder / ALIGNED).read_bytes())
        is_whole = all(isinstance(manifest[key], dict) for key in ("digests", "texts"))
        return dict(manifest) if manifest["made_by"] == _MADE_BY and is_whole else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return {}


def text_mark(transcript: str) -> str:
    """The same whatever the case and the punctuation."""
    return xxhash.xxh3_64_hexdigest(ascii(sentence_key(transcript)).encode())


class AlignedFolder:
    """The new files of a run. They replace those of an earlier run, unless someone has edited those."""

    def __init__(self, workspace: Workspace, earlier: dict[str, Any]) -> None:
        self._workspace, self._folder, self._new = workspace, workspace.output, workspace.folder / "new"
        self._old_digests, self._old_texts = earlier.get("digests", {}), earlier.get("texts", {})
        self._unchanged = set(unchanged_files(self._folder, self._old_digests))
        self._digests: dict[str, str] = {}
        self._texts: dict[str, str] = {}
        self._visited: set[str] = set()
        self._edited: list[str] = []

    def keep_if_edited(self, id: str) -> bool:
        """Raises a ``Fault`` if no file can have this name."""
        if any(_UNSAFE_NAME.search(own) or len(os.fsencode(own)) > _MOST_NAME_BYTES for own in id.split("/")):
            raise Fault("bad_id", "its id cannot be a file's name; give the row another id")
        self._visited.add(name := id + _SUFFIX)
        is_edited = name in self._old_digests and name not in self._unchanged and (self._folder / name).is_file()
        self._edited += [name] if is_edited else []
        return is_edited

    def write(self, id: str, transcript: str, textgrid: str) -> None:
        path = self._new / (name := id + _SUFFIX)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(textgrid.encode())
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.EINVAL, errno.ENOTDIR):
                raise
            raise Fault("bad_id", "its id cannot be a file's name of its own here; give the row another id") from error
        self._digests[name], self._texts[id] = digest_of(path).hex(), text_mark(transcript)

    def publish(self, ledger: Ledger, *, keeps_others: bool) -> list[str]:
        """Returns notes. With ``keeps_others``, the files of ids that this run has not seen stay."""
        stale = sorted(self._unchanged & self._visited if keeps_others else self._unchanged)
        gone = {*stale, *self._digests}
        kept = {
            name: own for name, own in self._old_digests.items() if name not in gone and (self._folder / name).is_file()
        }
        texts = {id: mark for id, mark in self._old_texts.items() if id + _SUFFIX in kept}
        manifest = {"made_by": _MADE_BY, "digests": kept | self._digests, "texts": texts | self._texts}
        self._new.mkdir(exist_ok=True)
        (self._new / ALIGNED).write_bytes(json.dumps(manifest | ledger.document(), indent=1, sort_keys=True).encode())
        foreign = [name for name in self._digests if name not in self._unchanged] + [ALIGNED] * (
            not read_aligned(self._folder)
        )
        for name in (name for name in foreign if os.path.lexists(self._folder / name)):
            raise SpeechpackError(
                f"{self._folder / name} was not written by `align`; remove it, or choose another output"
            )
        names = [*self._digests, ALIGNED]
        self._workspace.publish(
            {self._folder / name: self._new / name for name in names}, [self._folder / own for own in stale]
        )
        edited = f"{len(self._edited)} files were edited since the last run, and are kept: {some(self._edited)}"
        return [f"{edited}; remove them to align those clips again"] if self._edited else []
