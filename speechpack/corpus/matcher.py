"""Finds the audio file that each row means. A list has one base folder, or one rewriting of its paths."""

import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from speechpack.audio.names import AUDIO_SUFFIXES, clean_path, without_audio_suffix
from speechpack.core.errors import Fault, some
from speechpack.core.split_names import split_named
from speechpack.corpus.endings import Endings
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.corpus.tree import Tree, differ_only_in_numbers
from speechpack.storage.base_folder import WORKING_FOLDER, possible_bases
from speechpack.storage.paths import absolute, basename, dirname, nfc, normal, real
from speechpack.storage.system import as_on_disk, is_rooted, with_slashes

_AUDIO_FOLDERS = ("wavs", "wav", "", "wavn", "clips", "audio")  # where a list's audio usually is, the likeliest first
_OF_AUDIO = re.compile(r"wav|audio|clip|flac|mp3|\d\d_?k|\d{4}0", re.IGNORECASE)  # names of a format or a rate
_SAMPLE_ROWS = 200
_MAX_HINTS = 20
_MAX_DIGITS = 16
_MAX_CANDIDATES = 20
_LEAST_SHARE_USED = 0.8


@dataclass(eq=False)
class _NameList:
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


class Matcher:
    """Resolves the names in a corpus's lists. Names match whole, and never by similarity."""

    def __init__(self, corpus: Corpus, *, root_first: bool = False) -> None:
        """With ``root_first``, a file under the root is preferred to one at the very path that a list gives."""
        self.tree, self._is_file, self.root_first = corpus.tree, corpus.archives.is_file, root_first
        self.notes: list[str] = []
        self._hints = 0

    def resolve(self, utterances: Iterable[ListedUtterance]) -> None:
        """Replace each utterance's ``AudioName`` by a path, or by a fault."""
        grouped: dict[tuple[str, str], list[ListedUtterance]] = defaultdict(list)
        for utterance in utterances:
            if isinstance(utterance.audio, AudioName):  # files of one transcript each count as one list together
                grouped[utterance.audio.folder, utterance.file if utterance.line else ""].append(utterance)
        lists = [
            _NameList(folder, rows, [_written(row, self.tree) for row in rows]) for (folder, _), rows in grouped.items()
        ]
        for names in lists:
            self._match_exactly(names, on_disk=not self.root_first)
        if not any(names.unresolved() for names in lists):
            return
        if example := _Rewriter(self.tree, lists).resolve():
            self.notes.append("some paths were matched by their ending: {!r} is {!r}".format(*example))
        for names in lists if self.root_first else ():
            self._match_exactly(names, on_disk=True)
        taken = {row.audio for names in lists for row in names.rows}
        for names in lists:
            for row, name in names.unresolved():
                row.audio = self._missing(name, taken)

    def _match_exactly(self, names: _NameList, *, on_disk: bool) -> None:
        """Find the names that are absolute paths, or that lead to a file from the list's one base folder."""
        rows = names.unresolved()
        relative = [name for _, name in rows if not is_rooted(name)]
        if relative and names.base is None:
            names.base = self._choose_base(names.folder, relative[:: 1 + len(relative) // _SAMPLE_ROWS], on_disk)
        for name, run in groupby(rows, itemgetter(1)):  # the segments of a recording share one path
            base = "/" if is_rooted(name) else names.base
            if base is not None and (found := self._find(base, name, on_disk)):
                for row, _ in run:
                    row.audio = found

    def _choose_base(self, folder: str, sample: list[str], on_disk: bool) -> str | None:
        tree, paths = self.tree, [name for name in sample if "/" in name]
        home = tree.root if tree.relative(folder) is None else folder
        subfolders = dict.fromkeys(("", *_AUDIO_FOLDERS) if paths else _AUDIO_FOLDERS)
        own = [f"{home}/{name}".rstrip("/") for name in subfolders]
        own = [b for b in own if b == home or tree.volumes or nfc(tree.relative(b) or "") in tree.audio_folders]
        hits = [sum(bool(self._find(base, name, on_disk)) for name in sample) for base in own]
        if any(hits):
            return next(base for base, count in zip(own, hits, strict=True) if 2 * count > max(hits))
        # Only where the list's own folder has none of the files may they be further away.
        for base in possible_bases(folder, tree) if paths else [folder]:
            if any(self._find(absolute(base), name, on_disk) for name in paths or sample):
                if base == WORKING_FOLDER:
                    self.notes.append("the paths in a list are read from the working folder")
                return absolute(base)
        return None

    def _find(self, base: str, name: str, on_disk: bool) -> str | Fault | None:
        path = with_slashes(name) if base == "/" and is_rooted(name) else f"{base.rstrip('/')}/{name}"
        if name.startswith("../") and on_disk and not self._is_file(normal(path)) and os.path.isfile(path):
            path = f"{real(base)}/{name}"  # the list's folder was reached through a link
        path = normal(path) if "./" in path or "//" in path else path
        inside = self.tree.relative(path)
        if inside is not None and (found := _find_in_tree(self.tree, nfc(inside))):
            return found
        is_file_name = "/" in name or "." in name
        return as_on_disk(path) if on_disk and is_file_name and self._is_file(path) else None

    def _missing(self, name: str, taken: Collection[object]) -> Fault:
        if "://" in name:
            return Fault("unsupported_source", f"the audio is a URL ({name[:200]}); download it, and list the file")
        name = clean_path(name)
        name = basename(name) if _is_absolute(name) else name  # no absolute path is stored
        advice = "add it, correct the line, or say where the audio is with --audio-root"
        self._hints += 1
        padded = (name.zfill(width) for width in range(len(name) + 1, _MAX_DIGITS) if name.isdecimal())
        if whole := next(filter(self.tree.knows, padded), None):
            advice = f"there is {whole!r}, so a spreadsheet may have removed the zeros; format that column as text"
        elif self.tree.knows(name):
            advice = "a file of that name belongs to another row or folder; if it is meant, give its whole path"
        elif self._hints <= _MAX_HINTS:
            free = (key for key, path in self.tree.audio.items() if self.tree.absolute(path) not in taken)
            names = {basename(key).lower(): key for key in islice(free, 2000) if "/._" not in f"/{key}"}
            stem = basename(without_audio_suffix(name))[:200].lower()
            renamed = [own for own in names if own.startswith((f"{stem} ", f"{stem}.", f"{stem}("))]
            nearest = renamed or get_close_matches(stem, names, n=1)
            advice = f"the nearest unused file is {self.tree.audio[names[nearest[0]]]!r}" if nearest else advice
        return Fault("missing_audio", f"no audio file for {name[:200]!r}; {advice}")


def _written(row: ListedUtterance, tree: Tree) -> str:
    """Tools that serve audio to a browser write its path as in a URL."""
    assert isinstance(row.audio, AudioName)
    name = row.audio.name.strip()
    name = unquote(name) if "%" in name and not tree.knows(name) and tree.knows(unquote(name)) else name
    return name.replace("\\", "/").replace("\0", "\\0")


def _is_absolute(name: str) -> bool:
    """On any system. A URL and a placeholder such as ``{data_root}`` count too."""
    return bool(re.match(r"/|~/|[A-Za-z][\w+.-]*:/|\$?\{|\$", name))


def _find_in_tree(tree: Tree, name: str) -> str | Fault | None:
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
        return _ambiguous(name, files)
    return tree.absolute(files[0]) if files else None


def _ambiguous(name: str, files: Iterable[str]) -> Fault:
    return Fault(
        "ambiguous_audio",
        f"{basename(name)!r} does not identify one file of its own ({some(files)}); "
        "give its full relative path, or rename a file",
    )


_Parts: TypeAlias = tuple[str, ...]


class _Match(NamedTuple):
    """A file whose path ends like a row's."""

    key: str
    old: _Parts
    new: _Parts
    """The folders before the common ending: in the list, and in the tree."""


class _Candidates(NamedTuple):
    """An unresolved row, and the files that it may mean."""

    utterance: ListedUtterance
    name: str
    parts: _Parts
    matches: list[_Match]


def _parts(name: str) -> _Parts:
    return tuple(without_audio_suffix(clean_path(name)).split("/"))


def _beginnings(parts: _Parts) -> Iterator[_Parts]:
    """The shorter paths that this one is under. An absolute path is not under the empty one."""
    return (parts[:count] for count in range(1 if _is_absolute("/".join([*parts, ""])) else 0, len(parts)))


def _is_anothers(row: _Candidates, match: _Match, list_folder: str) -> bool:
    """Whether a file lies beside the folder that a row names, or in another than that of the row's speaker."""
    old, new = ([name for name in folders if not _OF_AUDIO.search(name)] for folders in (match.old, match.new))
    speaker = row.utterance.speaker
    if new and speaker in (*old[-1:], basename(list_folder)) and speaker not in match.key:
        return True
    if old and new and differ_only_in_numbers(old[-1], new[-1]):
        return True
    are_siblings = len(match.new) > 1 and match.old[-2:-1] == match.new[-2:-1]
    return are_siblings and not any(_OF_AUDIO.search(folders[-1]) for folders in (match.old, match.new))


class _Rewriter:
    """Resolves by their endings the rows that no exact path has resolved.

    ``/old/ann/a7`` is ``data/ann/a7`` by the rewriting of ``/old`` to ``data``. A bare name has an empty beginning. A
    rewriting counts only if nothing else in the lists or in the tree speaks against it.
    """

    def __init__(self, tree: Tree, lists: list[_NameList]) -> None:
        self._tree, self._lists = tree, lists
        self._taken = {row.audio for names in lists for row in names.rows}
        self._tree_folders = {basename(folder) for folder in tree.audio_folders if folder}
        folders = {dirname(name) for names in lists for name in names.names}
        self._listed_folders = {folder for path in folders for folder in clean_path(path).split("/")}
        self._homes = {home for names in lists if (home := self._home(names))}
        wanted = {_parts(name)[-1] for names in lists for _, name in names.unresolved()}
        self._endings = Endings(sorted(key for key in tree.audio if basename(key) in wanted))

    def _home(self, names: _NameList) -> str:
        """The list's folder within the tree, if there is audio under it. Its files are then sought only there."""
        inside = nfc(self._tree.relative(names.folder) or "")
        return inside if inside in self._tree.audio_folders else ""

    def resolve(self) -> tuple[str, str] | None:
        """Returns one name that was matched, with its file."""
        rows = [row for names in self._lists for row in self._consistent_rows(names)]
        claims: dict[str, set[tuple[int, _Parts]]] = defaultdict(set)  # by how much of the path had to go
        for row in rows:
            if len(row.matches) == 1:
                claims[row.matches[0].key].add((len(row.matches[0].new), row.parts))
        best = {
            key: [parts for lost, parts in found if lost == min(found)[0]]
            for key, found in claims.items()
            if len(found) <= _MAX_CANDIDATES
        }
        example = None
        for row in rows:
            keys = [match.key for match in row.matches]
            winners = best.get(keys[0], [(), row.parts])
            if len(keys) > 1 or (row.parts in winners and len(winners) > 1):
                row.utterance.audio = _ambiguous(row.name, map(self._tree.audio.__getitem__, keys))
            elif row.parts in winners:
                suffix = row.name[len(without_audio_suffix(row.name)) :]
                row.utterance.audio = _find_in_tree(self._tree, keys[0] + suffix) or row.utterance.audio
                example = example or (row.name, self._tree.audio[keys[0]])
        return example

    def _consistent_rows(self, names: _NameList) -> list[_Candidates]:
        """The list's unresolved rows, each with the matches that agree with the rest of the list."""
        home = self._home(names)
        rows = [
            _Candidates(row, name, _parts(name), self._matches(_parts(name), names, home))
            for row, name in names.unresolved()
        ]
        rows = [row for row in rows if not all(_is_anothers(row, match, names.folder) for match in row.matches)]
        if not rows:
            return []
        exact = [_parts(name) for row, name in zip(names.rows, names.names, strict=True) if isinstance(row.audio, str)]
        # The paths under a beginning that other rows have settled must follow those rows.
        settled = {row.matches[0].old for row in rows if len(row.matches) == 1}
        settled |= {parts[:-2] or parts[:1] if _is_absolute("/".join(parts)) else () for parts in exact}
        bases = self._bases(rows, home, has_exact=any(not _is_absolute("/".join(parts)) for parts in exact))
        doubtful = self._doubtful_folders(rows, bases, exact)

        def agrees(row: _Candidates, match: _Match) -> bool:
            if not settled.isdisjoint(_beginnings(match.old)) or (match.old, match.new) in doubtful:
                return False
            return not (match.old == () and () in bases and len(row.parts) > 1 and bases[()] is None)

        kept = [row._replace(matches=[match for match in row.matches if agrees(row, match)]) for row in rows]
        # A row with several matches stays ambiguous, whatever is said of their folders.
        return [
            new if len(old.matches) == 1 else old
            for old, new in zip(rows, kept, strict=True)
            if new.matches or (len(old.matches) > 1 and not exact)
        ]

    def _matches(self, parts: _Parts, names: _NameList, home: str) -> list[_Match]:
        """The free files with the longest ending in common, and of which no folder's name says otherwise."""
        scope = f"{home}/" if home else ""
        for first in range(len(parts)):
            keys = self._endings.with_ending(parts[first:]) if parts[first] else []
            start = bisect_left(keys, scope)
            if keys := [key for key in keys[start : start + _MAX_CANDIDATES] if key.startswith(scope)]:
                matches = (_Match(key, parts[:first], tuple(key.split("/")[: first - len(parts)])) for key in keys)
                return [match for match in matches if self._is_possible(match, first == len(parts) - 1, names, home)]
        return []

    def _is_possible(self, match: _Match, is_by_name_alone: bool, names: _NameList, home: str) -> bool:
        if any(self._tree.absolute(file) in self._taken for file in self._tree.files_of(match.key)):
            return False
        if match.old and (match.old[-1] in self._tree_folders or (match.new and match.new[-1] in self._listed_folders)):
            return False  # one of the two folders is known on both sides, so they are different folders
        splits = {split_named(folders[-1]) for folders in (match.old, match.new) if folders}
        if len(splits - {None}) > 1:
            return False
        if not is_by_name_alone:
            return True
        if not home and self._homes and self._tree.relative(names.folder):
            return False  # other lists have their audio beside them, so this one's is missing
        above = ("/".join(match.new[:count]) for count in range(1, len(match.new) + 1))
        return not any(folder in self._homes and not f"{home}/".startswith(f"{folder}/") for folder in above)

    def _bases(self, rows: list[_Candidates], home: str, *, has_exact: bool) -> dict[_Parts, _Parts | None]:
        """For each beginning, the usual audio folder that its rows lead to, if any. None stands for an exact base."""
        usual = {tuple(filter(None, (*home.split("/"), name))) for name in _AUDIO_FOLDERS}
        counts = Counter((match.old, match.new) for row in rows for match in row.matches if match.new in usual)
        bases: dict[_Parts, _Parts | None] = {old: new for (old, new), _ in reversed(counts.most_common())}
        return bases | {(): None} if has_exact else bases

    def _doubtful_folders(
        self, rows: list[_Candidates], bases: Mapping[_Parts, _Parts | None], exact: list[_Parts]
    ) -> set[tuple[_Parts, _Parts]]:
        """The rewritings that lead to files which only happen to have the listed names."""
        sure: Counter[tuple[_Parts, _Parts]] = Counter()
        contested: Counter[tuple[_Parts, _Parts]] = Counter()
        for matches in {row.parts: row.matches for row in rows}.values():
            for match in matches:
                (sure if len(matches) == 1 else contested)[match.old, match.new] += 1
        exact_names = {parts[-1] for parts in exact}
        doubtful = set()
        for (old, new), count in sure.items():
            if old in bases and bases[old] != new:  # a second folder must be the list's own beyond doubt
                names = self._names_in.get("/".join(new), [])
                is_sure = count >= max(2, _LEAST_SHARE_USED * len(names)) and exact_names.isdisjoint(names)
                is_sure = is_sure and not contested[old, new]
            else:
                is_sure = count > contested[old, new]
            if not is_sure:
                doubtful.add((old, new))
        return doubtful

    @cached_property
    def _names_in(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for key in self._tree.audio:
            names[dirname(key)].append(basename(key))
        return dict(names)
