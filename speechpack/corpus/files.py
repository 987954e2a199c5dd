"""The input of a layout: the corpus's files, the user's options, and helpers for reading lists."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, TypeVar, cast, get_args

from speechpack.audio.names import without_audio_suffix
from speechpack.core.errors import CorpusError, DamagedFile, Fault, Unexplained, UsageError, hint, with_remedies
from speechpack.core.split_names import KIND_FOLDER
from speechpack.corpus.endings import Endings
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.tree import Tree
from speechpack.formats.tables.cells import TableFile
from speechpack.formats.transcript import read_transcript
from speechpack.storage.archives import ARCHIVE_NAME, Archives
from speechpack.storage.paths import basename, dirname, nfc
from speechpack.storage.textfiles import TextFile, mostly_match, without_nuls

T = TypeVar("T")
TimeUnit: TypeAlias = Literal["s", "ms", "samples", "none"]

SIDECAR_SUFFIXES = (".lab", ".txt", ".textgrid", ".json")  # in order of preference
_MOST_ORIGINS = 4
_LIST = re.compile(
    r"(^[^.]*|\.(txt|text|[tcp]sv|tab|li?st|data|festival|cleaned|trans\w*|trn|jsonl?|ndjson|manifest|xml|corpus))(\.gz)?$",
    re.IGNORECASE,
)
_DOCUMENTATION = re.compile(
    r"readme|^layout\.ya?ml$|\.(py|sh|ipynb)$|(?<![a-z])(un)?licen[cs]es?(?![a-z])|^info\.txt"
    r"|^(copying|changelog|changes|credits|notices?|citations?)([-_ ][a-z]{2}|[-_ ][\d.]+)?(\.|$)",
    re.IGNORECASE,
)
_CORRECTIONS_NAME = re.compile(r"(correct|review|decision|fix).*\.[ct]sv$", re.IGNORECASE)
_CORRECTIONS_HEADER = re.compile(r"\W*id\W+action(\W+text)?\W*", re.IGNORECASE)


@dataclass(frozen=True)
class ListOptions:
    """The user's options for reading lists."""

    encoding: str | None = None
    separator: str | None = None
    quoting: Literal["csv", "none"] | None = None
    id_column: str | int | None = None
    text_column: str | int | None = None
    speaker_column: str | int | None = None
    splits: Sequence[str] = ()
    time_unit: TimeUnit | None = None
    raw_rate: int | None = None
    audio_column: str | None = None
    subtitles: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\n\r'):
            raise UsageError(f"--separator: {self.separator!r} is not one character; try ';', '|', tab or space")
        if self.quoting not in (None, "csv", "none"):
            raise UsageError(f"--quoting: {self.quoting!r} is neither csv nor none")
        if self.time_unit not in (None, *get_args(TimeUnit)):
            raise UsageError(f"--time-unit: {self.time_unit!r} is unknown; {hint(self.time_unit, get_args(TimeUnit))}")


class Corpus:
    """The files of a corpus.

    ``lists`` is the folder with the lists, or one list; ``tree`` holds the audio. Paths are absolute.
    """

    def __init__(self, lists: Tree | str, tree: Tree, options: ListOptions, archives: Archives) -> None:
        self.tree, self.options, self.archives = tree, options, archives
        self.given = lists if isinstance(lists, str) else None
        self._home = tree if isinstance(lists, str) else lists
        self.root = self._home.root
        self.notes: list[str] = []
        self.damaged: set[str] = set()
        """Files that could not be read because they are cut short, or fail a checksum."""
        self.listed: list[ListedUtterance] = []
        """Every listed utterance, before any subset is taken."""
        self.unlisted: list[str] = []
        """Unlisted audio that is not in the tree, such as archive members."""
        self.copies: list[list[ListedUtterance]] = []
        """The rows of different files that are one utterance."""
        self.is_cleaned = False
        """Whether the transcripts went through a text front end already."""
        self.first_rows: dict[str, str] = {}
        """For each list, its first row with the columns numbered, for messages."""
        self.explained: set[str] = set()
        """Files that the layout leaves unread on purpose, or that the recipe reads as alignments."""
        self.origins: dict[str, list[str]] = {}
        """For ``text``, ``speaker``, ``split`` and ``start``, where the reading took them from."""
        self.used_options: set[str] = set()
        self._read: dict[object, object] = {}

    def scratch(self) -> "Corpus":
        """The same files, with a record of its own, for a trial that must leave no trace."""
        self.lists, self.other_files  # noqa: B018  (they are slow, so all trials share them)
        trial = copy(self)
        trial.notes, trial.explained, trial.first_rows, trial.origins, trial.used_options = [], set(), {}, {}, set()
        return trial

    def comes_from(self, role: str, origin: str) -> None:
        origins = self.origins.setdefault(role, [])
        origins += [origin] * (len(origins) < _MOST_ORIGINS and origin not in origins)

    def forget(self) -> None:
        """Free the lists of files and utterances, which are large."""
        self.listed, self.copies = [], []
        self.tree.forget()
        self.archives.forget()
        self._read.clear()
        self.forget_views()

    def forget_views(self) -> None:
        """Call this when the files of a tree have changed."""
        for cached in ("other_files", "lists", "_audio"):
            vars(self).pop(cached, None)
        self._read.pop((Corpus._list_files, self.root), None)

    @property
    def closed_archives(self) -> list[str]:
        """The archives among the corpus's files that were not entered."""
        return [path for path in self._all_others() if ARCHIVE_NAME.search(path)]

    def _all_others(self) -> Iterator[str]:
        return (tree.absolute(path) for tree in dict.fromkeys([self._home, self.tree]) for path in tree.others)

    def enter(self, paths: Iterable[str]) -> None:
        """Make archives folders of the corpus. Their members then count as its files."""
        paths = list(paths)
        self.archives.enter(paths)
        for tree in dict.fromkeys([self._home, self.tree]):
            others = set(tree.others)
            if own := {name: path for path in paths if (name := tree.relative(path)) and name in others}:
                members = (member for path in own.values() for member in self.archives.indexes[path].members)
                tree.replace(own, (tree.relative(member.path) or "" for member in members))
                self.forget_views()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def name(self, path: str) -> str:
        """How a list is named in the ledger."""
        return self._home.relative(path) or basename(path)

    def named(self, pattern: str) -> list[str]:
        """The files, other than audio, whose path ends in the pattern."""
        ending = re.compile(rf"/(?:{pattern})(\.gz)?$", re.IGNORECASE)
        return list(filter(ending.search, [self.given] if self.given else self.list_files()))

    def list_files(self) -> list[str]:
        """All files but the audio, in the folder with the lists."""
        return self.once(Corpus._list_files, self.root)

    def _list_files(self, root: str) -> list[str]:
        return list(map(self._home.absolute, self._home.others))

    @cached_property
    def other_files(self) -> list[str]:
        """The files that are neither audio nor about the corpus."""
        return [path for path in self._all_others() if not self._is_about_corpus(path)]

    def _is_about_corpus(self, path: str) -> bool:
        """Documentation, and the corrections that the review page downloads."""
        lines = self.sample(path) if _CORRECTIONS_NAME.search(basename(path)) else []
        return is_documentation(path) or bool(lines and _CORRECTIONS_HEADER.fullmatch(lines[0]))

    @cached_property
    def lists(self) -> list[str]:
        """The files that may be lists, judging by their names."""
        if self.given:
            return [self.given]
        paths = [path for path in self._home.others if _LIST.search(basename(path))]
        paths = [path for path in paths if not self._is_about_corpus(self._home.absolute(path))]
        # A file that is named after a recording is about that one, unless the match is a lone coincidence.
        stems = {path: os.path.splitext(path)[0] for path in paths if self.tree.knows(os.path.splitext(path)[0])}
        counts = Counter(map(dirname, stems))
        own = {
            path for path, stem in stems.items() if counts[dirname(path)] > 1 or self.audio_key(stem) in self.tree.audio
        }
        return [self._home.absolute(path) for path in paths if path not in own]

    def audio_key(self, sidecar: str) -> str:
        """The key of the audio that a file describes: beside it, or in a folder such as ``wav`` beside its ``txt``."""
        key = nfc(sidecar)
        if key in self.tree.audio or not self.tree.knows(key):
            return key
        key = without_audio_suffix(key)
        if key in self.tree.audio:
            return key
        return self.tree.in_other_volume(key) or self._audio.only(self._audio.parts(key)) or key

    @cached_property
    def _audio(self) -> Endings:
        return Endings(self.tree.audio, is_telling=lambda folder: not KIND_FOLDER.fullmatch(folder))

    def once(self, read: Callable[["Corpus", str], T], path: str) -> T:
        """Read something that many utterances need, such as a table of speakers, only once."""
        if (read, path) not in self._read:
            self._read[read, path] = read(self, path)
        return cast(T, self._read[read, path])

    def file(self, path: str) -> TextFile:
        return TextFile(self.archives.file(path), self.options.encoding, self.name(path), self.note)

    def table(self, path: str) -> TableFile:
        return TableFile(self.file(path), self.options.quoting, self.tree.knows)

    def raw_first_lines(self, path: str) -> list[str]:
        """A file's first lines that are not blank, or none if it cannot be read."""
        try:
            return self.file(path).raw_first_lines()
        except DamagedFile:
            self.damaged.add(path)
        except CorpusError:
            pass
        return []

    def first_lines(self, path: str) -> list[str]:
        return without_nuls(self.raw_first_lines(path))

    def sample(self, path: str) -> list[str]:
        """The first lines of a list, which many layouts look at."""
        return self.once(Corpus.first_lines, path)

    def mostly(self, path: str, pattern: re.Pattern[str]) -> bool:
        return mostly_match(self.sample(path), pattern)

    def lines(self, path: str) -> Iterator[tuple[int, str]]:
        return self.file(path).lines()

    def existing(self, path: str) -> str | None:
        """A file, or its gzipped form."""
        return next(filter(self.archives.is_file, (path, f"{path}.gz")), None)

    def optional_lines(self, path: str) -> Iterator[str]:
        """The lines of a side table that may be absent."""
        return (line for _, line in self.lines(found)) if (found := self.existing(path)) else iter(())

    def read_sidecar(self, utterance: ListedUtterance, path: str) -> ListedUtterance:
        """Set an utterance's transcript from a file that holds only that transcript."""
        utterance.file, utterance.transcript = self.name(path), ""
        try:
            utterance.transcript = read_transcript(self.file(path))
        except Fault as fault:
            utterance.audio = Fault(fault.reason, fault.detail)
        return utterance

    def refusal(self, file: str, problem: str, *remedies: Sequence[str]) -> CorpusError:
        """The error for a reading that does not explain a list. It shows the list's first row."""
        return with_remedies(Unexplained(f"{file}: {problem}{self.show_first_row(file)}", file), *remedies)

    def show_first_row(self, file: str) -> str:
        return f". Its first row has the columns: {self.first_rows[file]}" if file in self.first_rows else ""


def is_documentation(path: str) -> bool:
    return bool(_DOCUMENTATION.search(basename(path)))
