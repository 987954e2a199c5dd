"""The input of a layout: the corpus's files, the user's options, and helpers for reading lists."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, TypeVar, cast

import msgspec

from speechpack.core.errors import CorpusError, Fault, UsageError
from speechpack.core.limits import MAX_TRANSCRIPT_CHARACTERS
from speechpack.corpus.record import ListedUtterance, malformed
from speechpack.storage.textfiles import filled_lines, numbered_lines
from speechpack.storage.tree import Tree, basename, nfc

T = TypeVar("T")

SIDECAR_SUFFIXES = (".lab", ".txt", ".textgrid")  # in order of preference
_SAMPLE_LINES = 200
_MAX_SNIFFED = 300
_LIST = re.compile(r"(^[^.]*|\.(txt|[tcp]sv|tab|li?st|data|cleaned|trans\w*|trn|jsonl?|xml|corpus))(\.gz)?$", re.I)
_TEXT_FOLDER = re.compile(r"(^|/)(?:txt|texts?|lab|transcripts?|transcriptions?)/")
_DOCUMENTATION = re.compile(r"readme|licen[cs]e|copying|changelog|changes|credits|notice|citation|^info\.txt", re.I)
_SPLITS = {
    "train": ("train", "training"),
    "dev": ("dev", "val", "valid", "validation", "development"),
    "test": ("test", "testing", "eval", "evaluation"),
}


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

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\n\r'):
            raise UsageError(f"--separator: {self.separator!r} is not one character; try ';', '|', tab or space")
        if self.quoting not in (None, "csv", "none"):
            raise UsageError(f"--quoting: {self.quoting!r} is neither csv nor none")


class Corpus:
    """The files of a corpus.

    ``lists`` is the folder with the lists, or one list; ``tree`` holds the audio. Paths are absolute.
    """

    def __init__(self, lists: Tree | str, tree: Tree, options: ListOptions) -> None:
        self.tree, self.options = tree, options
        self.given = lists if isinstance(lists, str) else None
        self._home = tree if isinstance(lists, str) else lists
        self.root = self._home.root
        self.notes: list[str] = []
        self.listed: list[ListedUtterance] = []
        """Every listed utterance, before any subset is taken."""
        self.unlisted: list[str] = []
        """Unlisted audio that is not in the tree, such as archive members."""
        self.is_cleaned = False
        """Whether the transcripts went through a text front end already."""
        self._read: dict[object, object] = {}

    def forget(self) -> None:
        """Free the lists of files and utterances, which are large."""
        self.listed = []
        self.tree.forget()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def name(self, path: str) -> str:
        """How a list is named in the ledger."""
        return self._home.relative(path) or basename(path)

    def named(self, pattern: str) -> list[str]:
        """The files, other than audio, whose path ends in the pattern."""
        ending = re.compile(rf"/(?:{pattern})(\.gz)?$", re.IGNORECASE)
        paths = [self.given] if self.given else (f"{self.root}/{path}" for path in self._home.others)
        return [path for path in paths if ending.search(path)]

    @cached_property
    def lists(self) -> list[str]:
        """The files that may be lists, judging by their names."""
        if self.given:
            return [self.given]
        paths = (
            path
            for path in self._home.others
            if _LIST.search(basename(path))
            and not is_documentation(path)
            and self.audio_key(os.path.splitext(path)[0]) not in self.tree.audio
        )
        nearest = sorted(paths, key=lambda path: path.count("/"))[:_MAX_SNIFFED]
        return [self._home.absolute(path) for path in sorted(nearest)]

    @cached_property
    def has_sidecars(self) -> bool:
        """Whether any audio file has a transcript or a TextGrid with the same name."""
        pairs = map(os.path.splitext, self.tree.others)
        return any(
            suffix.lower() in SIDECAR_SUFFIXES and self.audio_key(key) in self.tree.audio for key, suffix in pairs
        )

    def audio_key(self, sidecar: str) -> str:
        """The key of a sidecar's audio: beside it, or in a folder such as ``wav`` beside its ``txt``."""
        key = nfc(sidecar)
        moved = (_TEXT_FOLDER.sub(rf"\1{folder}/", key, 1) for folder in ("wav", "wavs", "audio"))
        return key if key in self.tree.audio else next((other for other in moved if other in self.tree.audio), key)

    def once(self, read: Callable[["Corpus", str], T], path: str) -> T:
        """Read something that many utterances need, such as a table of speakers, only once."""
        if (read, path) not in self._read:
            self._read[read, path] = read(self, path)
        return cast(T, self._read[read, path])

    def first_lines(self, path: str) -> list[str]:
        """A file's first lines that are not blank, or none if it cannot be read."""
        try:
            lines = islice(numbered_lines(path, self.options.encoding, strict=False), 50 * _SAMPLE_LINES)
            return list(islice((line[:2000] for _, line in lines if line.strip()), _SAMPLE_LINES))
        except CorpusError:
            return []

    def sample(self, path: str) -> list[str]:
        return self.once(Corpus.first_lines, path)

    def mostly(self, path: str, pattern: re.Pattern[str]) -> bool:
        """Whether at least half of a file's first lines match."""
        lines = self.sample(path)
        return bool(lines) and 2 * sum(bool(pattern.match(line.strip())) for line in lines) >= len(lines)

    def lines(self, path: str) -> Iterator[tuple[int, str]]:
        return filled_lines(path, self.options.encoding)

    def optional_lines(self, path: str) -> Iterator[str]:
        """The lines of a side table that may be absent."""
        return (line for _, line in self.lines(found)) if (found := existing(path)) else iter(())

    def read_sidecar(self, utterance: ListedUtterance, path: str) -> ListedUtterance:
        """Set an utterance's transcript from a file that holds only that transcript."""
        utterance.file, lines, size = self.name(path), [], 0
        try:
            for _, line in self.lines(path):
                lines.append(line)
                if (size := size + len(line)) > MAX_TRANSCRIPT_CHARACTERS:
                    break
        except CorpusError:
            detail = "the transcript cannot be read or decoded; save it as UTF-8, or give --encoding"
            utterance.audio = Fault("bad_text", detail)
        utterance.transcript = " ".join(lines)
        return utterance

    def objects(self, path: str) -> Iterator[tuple[int, dict[str, Any] | ListedUtterance]]:
        """The JSON objects of a file, one per line or in one list. A bad one is yielded as a malformed line."""
        rows: Iterator[tuple[int, Any]]
        if "".join(self.sample(path)[:1]).lstrip().startswith("["):
            document = _parse_json("\n".join(line for _, line in self.lines(path)))
            if not isinstance(document, list):
                raise CorpusError(f"{path} is not valid JSON; fix it, or write one object on each line")
            rows = enumerate(document, start=1)
        else:
            rows = ((number, _parse_json(line)) for number, line in self.lines(path))
        for number, row in rows:
            yield (
                number,
                row if isinstance(row, dict) else malformed(number, "expected a JSON object; fix it"),
            )


def _parse_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        import json

        try:  # Python writes NaN, which is not JSON
            return json.loads(text, parse_constant=lambda name: None)
        except (ValueError, RecursionError):
            return None


def existing(path: str) -> str | None:
    """A file, or its gzipped form."""
    return next(filter(os.path.isfile, (path, f"{path}.gz")), None)


def is_documentation(path: str) -> bool:
    return bool(_DOCUMENTATION.search(basename(path)))


def split_named(path: str) -> str | None:
    """The split named in a file's name, or else in the name of the nearest folder that has one.

    >>> split_named("ljs_val_filelist.txt"), split_named("training/a.csv"), split_named("contest.txt")
    ('dev', 'train', None)
    """
    for part in reversed(path.lower().split("/")):
        words = re.findall(r"[a-z]+", part)
        if found := [split for split, names in _SPLITS.items() if set(names) & set(words)]:
            return found[0] if len(found) == 1 else None
    return None
