"""Matches utterances to their files in a second folder: paired audio, or alignments."""

from collections import Counter
from collections.abc import Mapping, Sequence

from speechpack.audio.source import path_of
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.tree import Tree, basename, nfc, without_audio_suffix


def audio_key(utterance: ListedUtterance, corpus: Tree) -> str:
    path = path_of(utterance.location)
    return nfc(without_audio_suffix(corpus.relative(path) or path))


class Partners:
    """Finds a file by the utterance's id or its audio's path, or by an ending of these that is unique."""

    def __init__(self, files: Mapping[str, str], utterances: Sequence[ListedUtterance], corpus: Tree) -> None:
        """The keys of ``files`` are relative paths in NFC, without their suffix."""
        self._corpus, self._exact = corpus, files
        self._by_ending: dict[str, str | None] = {}
        for key, path in files.items():
            for ending in _endings(key):
                self._by_ending[ending] = None if ending in self._by_ending else path
        keys = {audio_key(utterance, corpus) for utterance in utterances}
        self._users = Counter(ending for key in keys for ending in _endings(key))

    def find(self, utterance: ListedUtterance) -> tuple[str, bool] | None:
        """The file, and whether it spans the utterance's whole recording and not just its segment."""
        key = audio_key(utterance, self._corpus)
        is_recording = basename(utterance.id) == basename(key)
        if key in self._exact:
            return self._exact[key], True
        if path := self._exact.get(utterance.id) or (
            self._users[utterance.id] < 2 and self._by_ending.get(utterance.id)
        ):
            return path, is_recording
        unique = (ending for ending in _endings(key) if self._users[ending] == 1)
        return next(((path, True) for ending in unique if (path := self._by_ending.get(ending))), None)


def _endings(key: str) -> list[str]:
    """Every ending of a path, longest first.

    >>> _endings("ann/wavs/a7")
    ['ann/wavs/a7', 'wavs/a7', 'a7']
    """
    parts = key.split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]
