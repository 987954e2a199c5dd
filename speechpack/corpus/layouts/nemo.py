"""NeMo manifests, and other JSON lines that name an audio file."""

import re
from collections.abc import Iterator
from pathlib import Path

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.lists.json_rows import json_rows, read_objects
from speechpack.corpus.record import ListedUtterance
from speechpack.formats.manifest import read_manifest

_LINE = re.compile(r'\{.*"(audio(_filepath|_filename|_path|_file)?|file_?name|file|path|wav)"\s*:\s*"')
_LIST = re.compile(r'\s*\[\s*\{[^}]*"audio_file(path|name)"')


def find(corpus: Corpus) -> list[str]:
    lists = [path for path in corpus.lists if corpus.mostly(path, _LINE) or _LIST.match("".join(corpus.sample(path)))]
    is_an_export = lists and read_manifest(Path(corpus.root))  # whose manifests are all parts, whatever their names
    return lists if is_an_export else splits_if_any(corpus, lists)


def splits_if_any(corpus: Corpus, lists: list[str]) -> list[str]:
    """The manifests that are named after splits, or all of them if none is."""
    splits = [path for path in lists if split_named(corpus.name(path))]
    if splits and (rest := [corpus.name(path) for path in lists if path not in splits]):
        corpus.note(f"not read, since other manifests are named for splits: {', '.join(rest)}")
    return splits or lists


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    return read_objects(corpus, path, json_rows(corpus, path))
