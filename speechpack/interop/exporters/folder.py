"""The input of every exporter: a bundle, a folder to fill, and names that are safe to write."""

import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.verifying import checked_blocks
from speechpack.core.arrays import Array
from speechpack.formats.ark import key_for

_MAX_NAME = 180


def file_keys(ids: Iterable[str]) -> list[str]:
    """One plain file name for each id. No name escapes its folder, and no two collide, even ignoring case.

    >>> file_keys(["a7", "../a 7", "A7"])
    ['a7', '%2E.%2Fa%207', 'A7~724f7bdf7e74']
    """
    keys, taken = [], set()
    for id in ids:
        key = re.sub(r"^[.-]|~", lambda match: f"%{ord(match[0]):X}", quote(id, safe="+,=@"))
        if not key or len(key) > _MAX_NAME or key.lower() in taken:
            key = f"{key[:_MAX_NAME]}~{hashlib.sha256(id.encode()).hexdigest()[:12]}"
        keys.append(key)
        taken.add(key.lower())
    return keys


def one_line(text: str | None) -> str:
    return re.sub(r"[\r\n\v\f\x85\u2028\u2029]+", " ", text or "")


@dataclass
class ExportFolder:
    """The folder that an export writes, with a record of what was written."""

    bundle: BundleReader
    streams: list[str]
    """The streams that the user chose, or else all streams with the main one first."""
    is_chosen: bool
    folder: Path
    final_folder: Path
    """Where the files will be once they are published."""
    keys: list[str]
    """What each utterance is called there."""
    files: dict[str, str] = field(default_factory=dict)
    """The file or folder of each stream that was written."""
    speakers: dict[str, str] = field(default_factory=dict)
    """The speaker that each written name stands for."""
    notes: list[str] = field(default_factory=list)

    def read(self, name: str, index: int) -> Array:
        blocks = list(checked_blocks(self.bundle, name, index))
        return np.concatenate(blocks) if blocks else self.bundle.read(name, index)

    def write_array(self, folder: str, name: str, rows: Array) -> None:
        """Write a .npy file. numpy does not notice when its own last write to a file fails, so Python writes it."""
        np.save(data := io.BytesIO(), rows)
        (self.folder / folder / name).write_bytes(data.getbuffer())

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        with (self.folder / name).open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)

    def write_table(self, name: str, values: Iterable[str]) -> None:
        """A Kaldi-style table of keys and values, sorted as in the C locale."""
        self.write_lines(
            name, (f"{key} {value}".rstrip() for key, value in sorted(zip(self.keys, values, strict=True)))
        )

    def write_transcripts(self, name: str) -> None:
        if (transcripts := self.bundle.texts("transcript")) is not None:
            self.write_table(name, map(one_line, transcripts))

    def speaker_keys(self) -> list[str]:
        """Each utterance's speaker without whitespace, or an empty string."""
        names = list(self.bundle.texts("speaker") or [""] * len(self.bundle))
        keys = {name: key_for(name).replace("|", "%7C") for name in set(names)}
        self.speakers = {key: name for name, key in sorted(keys.items()) if name}
        return [keys[name] for name in names]

    def pipe_free(self, text: str | None) -> str:
        note = "`|` separates this format's columns, so in transcripts it is written as a space"
        if "|" in (text or "") and note not in self.notes:
            self.notes.append(note)
        return one_line(text).replace("|", " ")
