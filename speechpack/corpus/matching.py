"""Finds the audio file that each row means. A list has one base folder, or one rewriting of its paths."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice

from speechpack.core.errors import Fault
from speechpack.corpus.names import AUDIO_FOLDERS, MAX_PARENTS, NameList, find_in_tree, is_absolute, written
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.corpus.rewriting import Rewriter
from speechpack.storage.members import is_file
from speechpack.storage.paths import absolute, normal, parents, real
from speechpack.storage.system import as_on_disk, is_rooted, with_slashes
from speechpack.storage.tree import Tree, basename, clean_path, nfc, without_audio_suffix

_SAMPLE_ROWS = 200
_MAX_HINTS = 20
_MAX_DIGITS = 16


class Matcher:
    """Resolves the names in a corpus's lists. Names match whole, and never by similarity."""

    def __init__(self, tree: Tree, *, root_first: bool = False) -> None:
        """With ``root_first``, a file under the root is preferred to one at the very path that a list gives."""
        self.tree, self.root_first = tree, root_first
        self.notes: list[str] = []
        self._hints = 0

    def resolve(self, utterances: Iterable[ListedUtterance]) -> None:
        """Replace each utterance's ``AudioName`` by a path, or by a fault."""
        grouped: dict[tuple[str, str], list[ListedUtterance]] = defaultdict(list)
        for utterance in utterances:
            if isinstance(utterance.audio, AudioName):  # files of one transcript each count as one list together
                grouped[utterance.audio.folder, utterance.file if utterance.line else ""].append(utterance)
        lists = [NameList(folder, rows, [written(row) for row in rows]) for (folder, _), rows in grouped.items()]
        for names in lists:
            self._match_exactly(names, on_disk=not self.root_first)
        if not any(names.unresolved() for names in lists):
            return
        if example := Rewriter(self.tree, lists).resolve():
            self.notes.append("some paths were matched by their ending: {!r} is {!r}".format(*example))
        for names in lists if self.root_first else ():
            self._match_exactly(names, on_disk=True)
        taken = {row.audio for names in lists for row in names.rows}
        for names in lists:
            for row, name in names.unresolved():
                row.audio = self._missing(name, taken)

    def _match_exactly(self, names: NameList, *, on_disk: bool) -> None:
        """Find the names that are absolute paths, or that lead to a file from the list's one base folder."""
        rows = names.unresolved()
        relative = [name for _, name in rows if not is_rooted(name)]
        if relative and names.base is None:
            names.base = self._choose_base(names.folder, relative[:: 1 + len(relative) // _SAMPLE_ROWS], on_disk)
        for row, name in rows:
            base = "/" if is_rooted(name) else names.base
            if base is not None and (found := self._find(base, name, on_disk)):
                row.audio = found

    def _choose_base(self, folder: str, sample: list[str], on_disk: bool) -> str | None:
        tree, paths = self.tree, [name for name in sample if "/" in name]
        home = tree.root if tree.relative(folder) is None else folder
        subfolders = dict.fromkeys(("", *AUDIO_FOLDERS) if paths else AUDIO_FOLDERS)
        own = [f"{home}/{name}".rstrip("/") for name in subfolders]
        own = [b for b in own if b == home or tree.volumes or nfc(tree.relative(b) or "") in tree.audio_folders]
        hits = [sum(bool(self._find(base, name, on_disk)) for name in sample) for base in own]
        if any(hits):
            return next(base for base, count in zip(own, hits, strict=True) if 2 * count > max(hits))
        # Only where the list's own folder has none of the files may they be further away.
        above = [path for n, path in enumerate(parents(folder)) if n < MAX_PARENTS or tree.relative(path) is not None]
        for base in [folder, *above, absolute(".")] if paths else [folder]:
            if any(self._find(base, name, on_disk) for name in paths or sample):
                if base not in (folder, *above):
                    self.notes.append("the paths in a list are read from the working folder")
                return base
        return None

    def _find(self, base: str, name: str, on_disk: bool) -> str | Fault | None:
        path = with_slashes(name) if base == "/" and is_rooted(name) else f"{base.rstrip('/')}/{name}"
        if name.startswith("../") and on_disk and not is_file(normal(path)) and os.path.isfile(path):
            path = f"{real(base)}/{name}"  # the list's folder was reached through a link
        path = normal(path) if "./" in path or "//" in path else path
        inside = self.tree.relative(path)
        if inside is not None and (found := find_in_tree(self.tree, nfc(inside))):
            return found
        is_file_name = "/" in name or "." in name
        return as_on_disk(path) if on_disk and is_file_name and is_file(path) else None

    def _missing(self, name: str, taken: Collection[object]) -> Fault:
        if "://" in name:
            return Fault("unsupported_source", f"the audio is a URL ({name[:200]}); download it, and list the file")
        name = clean_path(name)
        name = basename(name) if is_absolute(name) else name  # no absolute path is stored
        advice = "add it, correct the line, or say where the audio is with --audio-root"
        self._hints += 1
        padded = (name.zfill(width) for width in range(len(name) + 1, _MAX_DIGITS) if name.isdecimal())
        if whole := next(filter(self.tree.knows, padded), None):
            advice = f"there is {whole!r}, so a spreadsheet may have removed the zeros; format that column as text"
        elif self._hints <= _MAX_HINTS:
            free = (key for key, path in self.tree.audio.items() if self.tree.absolute(path) not in taken)
            names = {basename(key).lower(): key for key in islice(free, 2000) if "/._" not in f"/{key}"}
            nearest = get_close_matches(basename(without_audio_suffix(name))[:200].lower(), names, n=1)
            advice = f"the nearest unused file is {self.tree.audio[names[nearest[0]]]!r}" if nearest else advice
        return Fault("missing_audio", f"no audio file for {name[:200]!r}; {advice}")
