"""NeMo manifests, and other JSON lines that name an audio file."""

import os
import re
from collections.abc import Iterator
from typing import Any

from speechpack.core.errors import Fault
from speechpack.corpus.columns import read_objects
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, malformed, seconds, with_segment
from speechpack.storage.tree import dirname

_LINE = re.compile(r'\{.*"(audio(_filepath|_filename|_path|_file)?|file_?name|file|path|wav)"\s*:\s*"')
_LIST = re.compile(r'\s*\[\s*\{[^}]*"audio_file(path|name)"')


def find(corpus: Corpus) -> list[str]:
    lists = [path for path in corpus.lists if corpus.mostly(path, _LINE) or _LIST.match("".join(corpus.sample(path)))]
    splits = [path for path in lists if split_named(corpus.name(path))]
    if splits and (rest := [corpus.name(path) for path in lists if path not in splits]):
        corpus.note(f"not read, since other manifests are named for splits: {', '.join(rest)}")
    return splits or lists


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    for utterance, row in read_objects(corpus, path, corpus.objects(path), ("offset", "duration", "text_filepath")):
        try:
            yield (_complete(corpus, path, utterance, row) if isinstance(utterance.audio, AudioName) else utterance)
        except ValueError as error:
            yield malformed(utterance.line, f"{error}; fix it")


def _complete(corpus: Corpus, path: str, utterance: ListedUtterance, row: dict[str, Any]) -> ListedUtterance:
    if "shard_id" in row:
        utterance.audio = Fault("unsupported_source", "the audio is in a tar shard; unpack it, and list the files")
    elif row.get("offset") is not None:  # a duration alone is often rounded, and cuts nothing
        start = seconds(row["offset"])
        with_segment(utterance, start, None if row.get("duration") is None else start + seconds(row["duration"]))
    if not utterance.transcript and isinstance(row.get("text_filepath"), str):
        corpus.read_sidecar(utterance, os.path.join(dirname(path), row["text_filepath"].replace("\0", "")))
        utterance.file = ""
    return utterance
