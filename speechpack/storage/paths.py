"""Paths as text, with slashes on every system, and the files under a folder, walked once."""

import os
import re
import unicodedata
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from speechpack.core.errors import CorpusError
from speechpack.storage import system
from speechpack.storage.system import with_slashes


def absolute(path: str | os.PathLike[str]) -> str:
    return with_slashes(os.path.abspath(path))


def real(path: str | os.PathLike[str]) -> str:
    """Absolute, and with links followed."""
    return with_slashes(os.path.realpath(path))


def normal(path: str | os.PathLike[str]) -> str:
    return with_slashes(os.path.normpath(path))


def joined(folder: str, name: str) -> str:
    return with_slashes(os.path.join(folder, name))


def parents(path: str) -> list[str]:
    """The nearest first."""
    return [with_slashes(str(parent)) for parent in Path(path).parents]


def seen_from(folder: str, path: str) -> str:
    """A relative path, or the absolute one if it is on another drive."""
    try:
        return with_slashes(os.path.relpath(path, folder))
    except ValueError:
        return absolute(path)


def common_folder(folders: Collection[str]) -> str:
    """With a slash at its end. It is empty for folders on different drives."""
    try:
        return with_slashes(os.path.commonpath(list(folders) or ["/"])).rstrip("/") + "/"
    except ValueError:
        return ""


def quoted(path: str) -> str:
    """A path as it would be typed in a command that we suggest."""
    return system.quote(f"./{path}" if path.startswith("-") else path)


AUDIO_SUFFIXES = (  # in order of preference, where one name has several
    *("wav", "wave", "flac", "sph", "wv1", "aif", "aiff", "aifc", "au", "snd", "w64", "rf64", "caf", "wv"),
    *("ogg", "oga", "opus", "mp3", "mp2", "m4a", "mp4", "aac", "webm", "mka", "wma", "amr", "raw", "pcm"),
    *("m4b", "mkv", "mov"),
)
_HIDDEN_FOLDER = re.compile(r"(?:^|/)(?:\.[^/]*|__MACOSX)/")
_VOLUME = re.compile(r"-\d{3}\.zip$")
_SUFFIX_SET = frozenset(AUDIO_SUFFIXES)


def nfc(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def clean_path(name: str) -> str:
    r"""A path as any system writes it, in the form in which we compare paths.

    >>> clean_path(".\\wavs\\a7.WAV")
    'wavs/a7.WAV'
    """
    return nfc(name.strip().replace("\\", "/").replace("//", "/").removeprefix("./"))


def without_audio_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and suffix.lower() in _SUFFIX_SET else name


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def dirname(path: str) -> str:
    return path.rpartition("/")[0]


def audio_stem(path: str) -> str:
    """A listed file's name, without its folders and its audio suffix."""
    return without_audio_suffix(basename(clean_path(path)))


def is_in_visible_folder(path: str) -> bool:
    return not _HIDDEN_FOLDER.search(path)


class Tree:
    """The audio files and other files under a folder.

    Paths are relative to ``root``, and sorted. A file's key is its path in NFC, without an audio suffix.
    """

    def __init__(self, root: str, paths: Iterable[str] | None = None) -> None:
        """``paths`` are given for a folder inside an archive."""
        self.root = absolute(root)
        self.audio: dict[str, str] = {}
        self.twins: dict[str, list[str]] = {}
        """All the files of a key that has several."""
        self.others: list[str] = []
        self.unreadable: list[str] = []
        self.volumes: list[str] = []
        """The entered zips over which a cloud drive has spread one folder."""
        if paths is None and not os.path.isdir(root):
            raise CorpusError(f"{root} is not a folder; check the path")
        self._sort_in(self._walk() if paths is None else filter(is_in_visible_folder, paths))

    def replace(self, archives: Collection[str], members: Iterable[str]) -> None:
        """Put the members of archives in their place."""
        kept = [path for key in self.audio for path in self.files_of(key)]
        kept += [path for path in self.others if path not in archives]
        self.audio, self.twins, self.others = {}, {}, []
        self._sort_in([*kept, *filter(is_in_visible_folder, members)])
        self.volumes += sorted(filter(_VOLUME.search, archives))
        for cached in ("audio_folders", "_name_hashes"):
            vars(self).pop(cached, None)

    def _sort_in(self, paths: Iterable[str]) -> None:
        for path in sorted(paths):
            key = without_audio_suffix(path)
            if key == path:
                if not basename(path).startswith("."):
                    self.others.append(path)
            elif (first := self.audio.setdefault(key := nfc(key), path)) is not path:
                self.twins.setdefault(key, [first]).append(path)

    def _walk(self) -> Iterator[str]:
        """Follow links to folders too, but enter no folder twice. Links come last, so real names win."""
        folders, links, seen = [""], list[str](), set()
        while folders or links:
            folder = folders.pop() if folders else links.pop(0)
            try:
                status = os.stat(f"{self.root}/{folder}")
                if (status.st_dev, status.st_ino) in seen:
                    continue
                seen.add((status.st_dev, status.st_ino))
                with os.scandir(f"{self.root}/{folder}") as entries:
                    inner = []
                    for entry in entries:
                        if not _is_folder(entry):
                            yield folder + entry.name
                        elif is_in_visible_folder(f"{entry.name}/"):
                            inner.append((f"{folder}{entry.name}/", entry.is_symlink()))
                for path, is_link in sorted(inner):
                    (links if is_link else folders).append(path)
            except OSError:
                self.unreadable.append(folder or ".")

    def absolute(self, path: str) -> str:
        return self.prefixes[0] + path

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        return tuple(root.rstrip("/") + "/" for root in (self.root, real(self.root)))

    def relative(self, path: str) -> str | None:
        """An absolute path as seen from the root, if it lies under it."""
        for prefix in self.prefixes:
            if path.startswith(prefix) or path == prefix[:-1]:
                return path[len(prefix) :]
        return None

    def files_of(self, key: str) -> list[str]:
        return self.twins.get(key) or ([self.audio[key]] if key in self.audio else [])

    def in_other_volume(self, key: str) -> str | None:
        """The key with the same path in another volume of its download, if there is just one."""
        own = next((volume for volume in self.volumes if key.startswith(f"{volume}/")), None)
        others = (volume for volume in self.volumes if own and _VOLUME.sub("", volume) == _VOLUME.sub("", own))
        found = [other for volume in others if (other := volume + key.removeprefix(own or "")) in self.audio]
        return found[0] if len(found) == 1 else None

    def visible_audio(self) -> Iterator[str]:
        return (path for key in self.audio if not basename(key).startswith("._") for path in self.files_of(key))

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


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a loop of links
        return False
