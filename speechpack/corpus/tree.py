"""A corpus's audio files, known by their suffixes, and the other files beside them."""

import os
import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from speechpack.audio.names import clean_path, without_audio_suffix
from speechpack.core.errors import CorpusError
from speechpack.storage.paths import Folder, basename, dirname, is_in_visible_folder, nfc, walk

LIKE_AN_ID = re.compile(r"[^\W\d][-_]?\d|\d[-_]\d")
_VOLUME = re.compile(r"-\d{3}\.zip$")


def differ_only_in_numbers(first: str, second: str) -> bool:
    """As the names of two episodes or two speakers do."""
    return first != second and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)


class Tree(Folder):
    """The audio files and other files under a folder.

    Paths are relative to ``root``, and sorted. A file's key is its path in NFC, without an audio suffix.
    """

    def __init__(self, root: str, paths: Iterable[str] | None = None) -> None:
        """``paths`` are given for a folder inside an archive."""
        super().__init__(root)
        self.audio: dict[str, str] = {}
        self.twins: dict[str, list[str]] = {}
        """All the files of a key that has several."""
        self.others: list[str] = []
        self.unreadable: list[str] = []
        self.passed_over: list[str] = []
        self.volumes: list[str] = []
        """The entered zips over which a cloud drive has spread one folder."""
        if paths is None and not os.path.isdir(root):
            raise CorpusError(f"{root} is not a folder; check the path")
        self._sort_in(walk(self.root, self.unreadable) if paths is None else filter(is_in_visible_folder, paths))

    def replace(self, archives: Collection[str], members: Iterable[str]) -> None:
        """Put the members of archives in their place."""
        kept = [path for path in self._paths() if path not in archives]
        self._sort_in([*kept, *filter(is_in_visible_folder, members)])
        self.volumes += sorted(filter(_VOLUME.search, archives))

    def remove_folders(self, prefixes: tuple[str, ...]) -> None:
        self.passed_over += prefixes
        self._sort_in([path for path in self._paths() if not path.startswith(prefixes)])

    def _paths(self) -> list[str]:
        return [*(path for key in self.audio for path in self.files_of(key)), *self.others]

    def _sort_in(self, paths: Iterable[str]) -> None:
        self.audio, self.twins, self.others = {}, {}, []
        for cached in ("audio_folders", "_name_hashes"):
            vars(self).pop(cached, None)
        for path in sorted(paths):
            key = without_audio_suffix(path)
            if key == path:
                if not basename(path).startswith(".") or path.endswith(".icloud"):  # that stands for a file
                    self.others.append(path)
            elif (first := self.audio.setdefault(key := nfc(key), path)) is not path:
                self.twins.setdefault(key, [first]).append(path)

    def files_of(self, key: str) -> list[str]:
        return self.twins.get(key) or ([self.audio[key]] if key in self.audio else [])

    def in_other_volume(self, key: str) -> str | None:
        """The key with the same path in another volume of its download, if there is just one."""
        own = next((volume for volume in self.volumes if key.startswith(f"{volume}/")), None)
        others = (volume for volume in self.volumes if own and _VOLUME.sub("", volume) == _VOLUME.sub("", own))
        found = [other for volume in others if (other := volume + key.removeprefix(own or "")) in self.audio]
        return found[0] if len(found) == 1 else None

    def visible_audio(self) -> Iterator[str]:
        for key, path in self.audio.items():
            if "._" not in key or not basename(key).startswith("._"):
                yield from self.twins.get(key) or (path,)

    @cached_property
    def audio_folders(self) -> set[str]:
        """Every folder with audio somewhere below it."""
        folders = {dirname(key) for key in self.audio}
        return {"/".join(parts[:n]) for parts in (f.split("/") for f in folders) for n in range(len(parts) + 1)}

    @cached_property
    def _name_hashes(self) -> "array[int]":
        """Sorted hashes of the audio names. They take a tenth of the memory of the names."""
        return array("q", sorted(hash(basename(key)) for key in self.audio))

    def knows(self, name: str) -> bool:
        """Whether some audio file has this name, in any folder."""
        name = basename(clean_path(name))
        stem = without_audio_suffix(name)
        return self._has_name(stem) or (stem != name and self._has_name(name))

    def _has_name(self, name: str) -> bool:
        known, wanted = self._name_hashes, hash(name)
        place = bisect_left(known, wanted)
        return place < len(known) and known[place] == wanted

    def unused(self, paths: Iterable[str]) -> list[str]:
        """The audio that none of these absolute paths names."""
        own, real = self.prefixes
        used = {path if path.startswith(own) else path.replace(real, own, 1) for path in paths}
        return [path for path in self.visible_audio() if own + path not in used]

    def forget(self) -> None:
        """Free the lists of files, which are large, after the last lookup."""
        self.audio, self.others = {}, []

    def describe(self) -> str:
        suffixes = Counter(os.path.splitext(path)[1].lower() or "(no suffix)" for path in self.others)
        found = [f"{count} {suffix}" for suffix, count in suffixes.most_common(6)]
        return f"{sum(1 for _ in self.visible_audio())} audio files and {', '.join(found) or 'no other'} files"
