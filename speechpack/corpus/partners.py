"""Matches utterances to their files in a second folder: paired audio, or alignments."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from speechpack.audio.source import path_of
from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import basename, nfc, without_audio_suffix

_Name: TypeAlias = tuple[tuple[str, ...], str]
"""Some of a path's folders, and its last part."""


def _folders(path: str) -> list[str]:
    return path.split("/")[:-1]


class Partners:
    """Finds the file that has an utterance's id, or the name of its audio. The whole corpus is used to judge this.

    The two trees may group their files differently. The folder names that occur in both must then agree, so that
    ``ann/001`` never gets ``bob/001``, and only one file and one utterance may fit each other.
    """

    def __init__(self, files: Mapping[str, str], corpus: Corpus) -> None:
        """The keys of ``files`` are relative paths in NFC, without their suffix."""
        self._tree, self._files = corpus.tree, files
        paths = {path for utterance in corpus.listed for path in self._paths(utterance)}
        own_folders = {basename(folder) for folder in corpus.tree.audio_folders}
        own_folders.update(folder for path in paths for folder in _folders(path))
        self._shared = own_folders & {folder for key in files for folder in _folders(key)}
        self._keys: dict[_Name | str, str | None] = {}
        for key in files:
            for name in (self._name(key), basename(key)):
                self._keys[name] = None if name in self._keys else key
        self._users = Counter(name for path in paths for name in (self._name(path), basename(path)))

    def _name(self, path: str) -> _Name:
        return tuple(folder for folder in _folders(path) if folder in self._shared), basename(path)

    def _paths(self, utterance: ListedUtterance) -> tuple[str, str]:
        """Two paths without a suffix: that of its audio, and the same with its id as the last part."""
        if isinstance(utterance.audio, Fault):
            return utterance.id, utterance.id
        path = path_of(utterance.location)
        key = nfc(without_audio_suffix(self._tree.relative(path) or path))
        if basename(key) == basename(utterance.id):
            return key, key
        folders = dict.fromkeys([*_folders(key), *_folders(utterance.id)])
        return key, "/".join([*folders, basename(utterance.id)])

    def find(self, utterance: ListedUtterance) -> tuple[str, bool] | None:
        """The file, and whether it spans the utterance's whole recording and not just its segment."""
        audio_path, id_path = self._paths(utterance)
        if audio_path in self._files:
            return self._files[audio_path], True
        if key := utterance.id if utterance.id in self._files else self._unique_match(id_path):
            return self._files[key], id_path == audio_path
        key = self._unique_match(audio_path)
        return (self._files[key], True) if key else None

    def _unique_match(self, path: str) -> str | None:
        name = self._name(path)
        if name in self._keys:
            return self._keys[name] if self._users[name] == 1 else None
        # A name that occurs once on each side may be filed under just some of its folders, such as its speaker's.
        key = self._keys.get(basename(path)) if self._users[basename(path)] == 1 else None
        if key and _folders(key) and {_folders(key)[-1], *self._name(key)[0]} <= set(_folders(path)):
            return key
        return None
