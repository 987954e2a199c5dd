"""Joins two sets of paths by their endings: a list's names, transcripts or alignments on one side, audio on the other.

The two sides may lie in different folders, so only some folders tell paths apart. A path is joined to another only if
no second one has the same ending.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property

from speechpack.audio.names import without_audio_suffix
from speechpack.core.errors import Fault
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.tree import Tree
from speechpack.storage.paths import basename, nfc


class Endings:
    """A set of paths, looked up by their last parts. Folders that are not ``is_telling`` are passed over.

    >>> paths = Endings(["wav/ann/a7", "wav/bob/a7", "wav/bob/b1"], is_telling=lambda name: name in ("ann", "bob"))
    >>> paths.only(paths.parts("txt/ann/a7")), paths.only(["b1"]), paths.only(["a7"]), paths.with_ending(["a7"])
    ('wav/ann/a7', 'wav/bob/b1', None, ['wav/ann/a7', 'wav/bob/a7'])
    """

    def __init__(self, paths: Collection[str], is_telling: Callable[[str], object] = bool) -> None:
        self._paths, self._is_telling = paths, is_telling
        self._by_length: dict[int, dict[str, list[str]]] = {}

    def parts(self, path: str) -> list[str]:
        """All that tells a path from others. The first part is empty, so that no longer path has this ending."""
        *folders, name = path.split("/")
        return ["", *filter(self._is_telling, folders), name]

    @cached_property
    def _most_parts(self) -> int:
        return max((path.count("/") + 2 for path in self._paths), default=0)

    def with_ending(self, ending: Sequence[str]) -> list[str]:
        """In the order in which they were given."""
        if (length := len(ending)) > self._most_parts:
            return []
        if length not in self._by_length:
            groups = self._by_length[length] = defaultdict(list)
            for path in self._paths:
                if len(parts := self.parts(path)) >= length:
                    groups["/".join(parts[-length:])].append(path)
        return self._by_length[length].get("/".join(ending), [])

    def only(self, ending: Sequence[str]) -> str | None:
        """The path with this ending, if there is just one."""
        paths = self.with_ending(ending)
        return paths[0] if len(paths) == 1 else None


class Partners:
    """Finds an utterance's file in a second folder, by its id or by the name of its audio.

    The folder names that occur on both sides must agree, so that ``ann/001`` never gets ``bob/001``, and only one file
    and one utterance of the whole corpus may fit each other.
    """

    def __init__(self, files: Mapping[str, str], tree: Tree, listed: Iterable[ListedUtterance]) -> None:
        """The keys of ``files`` are relative paths in NFC, without their suffix. ``tree`` holds the corpus's audio."""
        self._tree, self._files = tree, files
        paths = {path for utterance in listed for path in self._paths(utterance)}
        own_folders = {*map(basename, tree.audio_folders), *(folder for path in paths for folder in _folders(path))}
        shared = own_folders & {folder for key in files for folder in _folders(key)}
        self._ours, self._theirs = Endings(paths, shared.__contains__), Endings(files, shared.__contains__)

    def _paths(self, utterance: ListedUtterance) -> tuple[str, str]:
        """Two paths without a suffix: that of its audio, and the same with its id as the last part."""
        if isinstance(utterance.audio, Fault):
            return utterance.id, utterance.id
        path = utterance.path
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
        if key := utterance.id if utterance.id in self._files else self._join(id_path):
            return self._files[key], id_path == audio_path
        key = self._join(audio_path)
        return (self._files[key], True) if key else None

    def _join(self, path: str) -> str | None:
        parts = self._ours.parts(path)
        if self._theirs.with_ending(parts):
            return self._ours.only(parts) and self._theirs.only(parts)
        # A name that occurs once on each side may be filed under just some of its folders, such as its speaker's.
        key = self._ours.only(parts[-1:]) and self._theirs.only(parts[-1:])
        if key and _folders(key) and {_folders(key)[-1], *self._theirs.parts(key)[1:-1]} <= set(_folders(path)):
            return key
        return None


def _folders(path: str) -> list[str]:
    return path.split("/")[:-1]
