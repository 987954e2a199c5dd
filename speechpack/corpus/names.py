"""The names of audio files as a list writes them, and their look-up in a tree."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from speechpack.core.errors import Fault, some
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.storage.paths import AUDIO_SUFFIXES, Tree, basename, nfc, without_audio_suffix

AUDIO_FOLDERS = ("wavs", "wav", "", "wavn", "clips", "audio")
"""Where a list's audio usually is, in order of preference."""
MAX_PARENTS = 4
"""How far above a list's folder its files are looked for."""


@dataclass(eq=False)
class NameList:
    """The rows of one list, with the name that each gives to its audio."""

    folder: str
    rows: list[ListedUtterance]
    names: list[str]
    base: str | None = None
    """The folder from which its relative names lead to files, if there is one."""

    def unresolved(self) -> list[tuple[ListedUtterance, str]]:
        return [
            (row, name) for row, name in zip(self.rows, self.names, strict=True) if isinstance(row.audio, AudioName)
        ]


def written(row: ListedUtterance) -> str:
    assert isinstance(row.audio, AudioName)
    return row.audio.name.strip().replace("\\", "/").replace("\0", "\\0")


def is_absolute(name: str) -> bool:
    """On any system. A URL and a placeholder such as ``{data_root}`` count too."""
    return bool(re.match(r"/|~/|[A-Za-z][\w+.-]*:/|\$?\{|\$", name))


def find_in_tree(tree: Tree, name: str) -> str | Fault | None:
    """The file with this relative name, with or without its suffix, or with another."""
    stem = without_audio_suffix(name)
    files = tree.files_of(stem)
    if not files and tree.volumes and (key := tree.in_other_volume(stem)):
        files = tree.files_of(key)
    if len(files) == 1 and (stem == name or files[0] == name):
        return tree.absolute(files[0])
    if stem != name and not any(nfc(file).lower() == name.lower() for file in files):
        files = tree.files_of(name) or files  # a7.WAV.wav
    if len(files) > 1:  # take the suffix that was named, or else the best format
        suffixes = [name.rpartition(".")[2].lower(), *AUDIO_SUFFIXES]
        ranks = [suffixes.index(file.rpartition(".")[2].lower()) for file in files]
        files = [file for file, rank in zip(files, ranks, strict=True) if rank == min(ranks)]
    if len(files) > 1:
        return ambiguous(name, files)
    return tree.absolute(files[0]) if files else None


def ambiguous(name: str, files: Iterable[str]) -> Fault:
    return Fault(
        "ambiguous_audio",
        f"{basename(name)!r} does not identify one file of its own ({some(files)}); "
        "give its full relative path, or rename a file",
    )
