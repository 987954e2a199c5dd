"""Finds the audio file that a list refers to. Only whole names match, and nothing is guessed."""

import os
from collections import defaultdict
from difflib import get_close_matches
from itertools import islice, takewhile
from pathlib import Path

from speechpack.core.errors import Fault, some
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.storage.tree import AUDIO_SUFFIXES, Tree, basename, clean_path, dirname, nfc, without_audio_suffix

_AUDIO_FOLDERS = ("wavs/", "wav/", "", "wavn/", "clips/", "audio/")
_MAX_HINTS = 20
_PARENTS = 4


def _source(wanted: AudioName) -> tuple[str, str]:
    """The list's folder, and the folder that it writes before the name."""
    return wanted.folder, dirname(clean_path(wanted.name))


def _differ(ours: tuple[str, str], theirs: tuple[str, str]) -> bool:
    """Whether two lines refer to different folders, so that a file with the same name is not the one we want."""
    return ours[1] != theirs[1] if ours[1] and theirs[1] else ours[0] != theirs[0]


def _parents(path: str) -> set[str]:
    return {path[:end] for end, character in enumerate(path) if character == "/"}


class Matcher:
    """Matches the audio names in lists to files."""

    def __init__(self, tree: Tree, *, root_first: bool = False) -> None:
        """With ``root_first``, a file under the root is preferred to the exact path that a list gives."""
        self.tree, self.root_first = tree, root_first
        self._folder_names = {basename(folder) for folder in tree.audio_folders if folder}
        self._bases: dict[tuple[str, bool], list[str]] = {}
        self._hints = 0
        self.example: tuple[str, str | None] | None = None
        """A name that was matched by its ending, and its file."""

    def resolve(self, utterances: list[ListedUtterance]) -> None:
        """Replace each utterance's audio name with a path, or with a fault."""
        taken, unsure, folders = set(), [], set()
        sources: dict[str, set[tuple[str, str]]] = defaultdict(set)  # for each folder, how lists refer to it
        for utterance in utterances:
            if isinstance(wanted := utterance.audio, AudioName):
                folders.add(wanted.folder)
                found = self._exact(wanted) or (None if self.root_first else self._on_disk(wanted))
                if found:
                    utterance.audio = found
                    taken.add(found)
                    sources[dirname(str(found))].add(_source(wanted))
                else:
                    unsure.append((utterance, wanted))
        self._match_endings(unsure, taken, sources, folders)

    def _match_endings(
        self,
        unsure: list[tuple[ListedUtterance, AudioName]],
        taken: set[str | Fault],
        sources: dict[str, set[tuple[str, str]]],
        folders: set[str],
    ) -> None:
        """Match the remaining names by the end of their path, but only to files that no other line refers to."""
        candidates = {wanted: self._by_ending(wanted) for _, wanted in unsure}
        for wanted, (depth, files) in candidates.items():
            if depth > 1 and files:
                sources[dirname(files[0])].add(_source(wanted))
        for wanted, (depth, files) in candidates.items():
            if depth == 1:  # a bare name must not match a file that belongs to another list
                files[:] = [f for f in files if not any(_differ(_source(wanted), s) for s in sources[dirname(f)])]
                files[:] = [f for f in files if not folders & (_parents(f) - _parents(f"{wanted.folder}/"))]
        claims = defaultdict(list)
        for wanted, (depth, files) in candidates.items():
            for file in files:
                claims[file].append((depth, clean_path(wanted.name)))
        for utterance, wanted in unsure:
            depth, files = candidates[wanted]
            files = [file for file in files if file not in taken and depth == max(claims[file])[0]]
            rivals = {without_audio_suffix(name) for file in files for d, name in claims[file] if d == depth}
            if len(files) > 1 or len(rivals) > 1:
                utterance.audio = self._ambiguous(wanted.name, files)
            elif files:
                utterance.audio = files[0]
                self.example = self.example or (wanted.name, self.tree.relative(files[0]))
            else:
                utterance.audio = self._on_disk(wanted) or self._missing(wanted, taken)

    def _exact(self, wanted: AudioName) -> str | Fault | None:
        name = clean_path(wanted.name)
        stem = without_audio_suffix(name)
        if name.startswith("/") or "../" in name:
            inside = self.tree.relative(os.path.normpath(os.path.join(wanted.folder, name)))
            if inside is None:
                return None
            name, stem, bases = inside, without_audio_suffix(inside), [""]
        else:
            bases = self._bases_for(wanted.folder, is_path="/" in name)
        for base in bases:
            files = self.tree.files_of(base + stem)
            if stem != name and not any(nfc(file).lower() == (base + name).lower() for file in files):
                files = self.tree.files_of(base + name) or files  # a7.WAV.wav
            if files:
                return self._choose(files, name)
        return None

    def _bases_for(self, folder: str, *, is_path: bool) -> list[str]:
        if (folder, is_path) not in self._bases:
            inside = nfc(self.tree.relative(folder) or "")
            parents = [parent.as_posix() for parent in Path(inside).parents] if is_path else []
            own = f"{inside}/" if inside else ""
            bases = [own + name for name in (("", *_AUDIO_FOLDERS) if is_path else _AUDIO_FOLDERS)]
            bases += [f"{parent}/".removeprefix("./") for parent in parents]
            self._bases[folder, is_path] = [b for b in dict.fromkeys(bases) if b[:-1] in self.tree.audio_folders]
        return self._bases[folder, is_path]

    def _choose(self, files: list[str], name: str) -> str | Fault:
        """Among files that differ in their suffix, take the one named, else the best format."""
        if len(files) > 1:
            suffixes = [name.rpartition(".")[2].lower(), *AUDIO_SUFFIXES]
            ranks = [suffixes.index(file.rpartition(".")[2].lower()) for file in files]
            files = [file for file, rank in zip(files, ranks, strict=True) if rank == min(ranks)]
        return self.tree.absolute(files[0]) if len(files) == 1 else self._ambiguous(name, files)

    def _on_disk(self, wanted: AudioName) -> str | None:
        """Look outside the tree too: from the list's folder, from its parents and from the working folder."""
        name = wanted.name.strip().replace("\\", "/")
        if "/" not in name and "." not in name:
            return None
        parents = Path(wanted.folder).parents[:_PARENTS] if "/" in name else ()
        for base in (wanted.folder, *map(str, parents), ""):
            path = os.path.abspath(os.path.join(base, name))
            if (base or "/" in name) and os.path.isfile(path):
                return path
        return None

    def _by_ending(self, wanted: AudioName) -> tuple[int, list[str]]:
        """The files whose paths end most like the name, and in how many parts they agree."""
        name = clean_path(wanted.name)
        parts = without_audio_suffix(name).split("/")[::-1]
        inside = nfc(self.tree.relative(wanted.folder) or "")
        scope = f"{inside}/" if inside and inside in self.tree.audio_folders else ""
        by_depth: dict[int, list[str]] = defaultdict(list)
        for key in self.tree.keys_by_name.get(parts[0], ()):
            theirs = key.split("/")[::-1]
            depth = sum(takewhile(bool, map(str.__eq__, parts, theirs)))
            names_another_folder = depth < len(parts) and parts[depth] in self._folder_names
            if key.startswith(scope) and not names_another_folder:
                chosen = self._choose(self.tree.files_of(key), name)
                by_depth[depth] += [chosen] if isinstance(chosen, str) else []
        return max(by_depth.items(), default=(0, []))

    def _ambiguous(self, name: str, files: list[str]) -> Fault:
        shown = some(self.tree.relative(file) or file for file in files)
        return Fault(
            "ambiguous_audio",
            f"{basename(clean_path(name))!r} does not match exactly one file that no other line uses ({shown}); "
            "give its full relative path, or rename a file",
        )

    def _missing(self, wanted: AudioName, taken: set[str | Fault]) -> Fault:
        name = clean_path(wanted.name)
        name = basename(name) if name.startswith("/") or name[1:3] == ":/" else name  # no absolute path is stored
        advice = "add it, correct the line, or say where the audio is with --audio-root"
        self._hints += 1
        if self._hints <= _MAX_HINTS:
            free = (key for key, path in self.tree.audio.items() if self.tree.absolute(path) not in taken)
            names = {basename(key).lower(): key for key in islice(free, 2000) if "/._" not in f"/{key}"}
            nearest = get_close_matches(basename(without_audio_suffix(name))[:200].lower(), names, n=1)
            advice = f"the nearest unused file is {self.tree.audio[names[nearest[0]]]!r}" if nearest else advice
        return Fault("missing_audio", f"no audio file for {name[:200]!r}; {advice}")
