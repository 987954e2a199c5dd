"""NeMo manifests, and other JSON lines that name an audio file."""

import re
from collections.abc import Iterator
from typing import Any

from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.lists.json_rows import json_rows, read_objects
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.tree import clean_path, without_audio_suffix

_LINE = re.compile(r'\{.*"(audio(_filepath|_filename|_path|_file)?|file_?name|file|path|wav)"\s*:\s*"')
_LIST = re.compile(r'\s*\[\s*\{[^}]*"audio_file(path|name)"')


def find(corpus: Corpus) -> list[str]:
    lists = [path for path in corpus.lists if corpus.mostly(path, _LINE) or _LIST.match("".join(corpus.sample(path)))]
    return splits_if_any(corpus, lists)


def splits_if_any(corpus: Corpus, lists: list[str]) -> list[str]:
    """The manifests that are named after splits, or all of them if none is."""
    splits = [path for path in lists if split_named(corpus.name(path))]
    if splits and (rest := [corpus.name(path) for path in lists if path not in splits]):
        corpus.note(f"not read, since other manifests are named for splits: {', '.join(rest)}")
    return splits or lists


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    rows = ((line, _without_tar_members(line, row)) for line, row in json_rows(corpus, path))
    return read_objects(corpus, path, rows)


def _without_tar_members(line: int, row: dict[str, Any] | ListedUtterance) -> dict[str, Any] | ListedUtterance:
    if not isinstance(row, dict) or "shard_id" not in row:
        return row
    fault = Fault("unsupported_source", "the audio is in a tar shard; unpack it, and list the files")
    return ListedUtterance(without_audio_suffix(clean_path(str(row.get("audio_filepath", "")))), fault, line=line)
