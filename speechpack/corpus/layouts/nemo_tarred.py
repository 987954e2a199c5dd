"""NeMo's tarred sets: ``audio_0.tar`` and so on, or their contents, with manifests that have ``shard_id``."""

import os
import re
from collections.abc import Iterator
from itertools import tee

from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.json_rows import read_flat_rows
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.storage.paths import basename, dirname

_ROW = re.compile(r'(?=\{.*"shard_id"\s*:)(?=\{.*"audio_filepath"\s*:)|\{.{1990}')
_WHOLE_MANIFEST = re.compile(r"tarred_audio_manifest(?:_version_(\d+))?\.json")
_SHARD = re.compile(r"audio_\d+\.tar")
_LATER_SEGMENT = re.compile(r"-sub\d+(?=\.[^.]*$|$)")


def _home(manifest: str) -> str:
    """The folder of a manifest's set."""
    folder = dirname(manifest)
    return dirname(folder) if basename(folder) == "sharded_manifests" else folder


def _version(manifest: str) -> int:
    """Each version repeats the rows of the one before. Manifests of single shards come below all versions."""
    match = _WHOLE_MANIFEST.fullmatch(basename(manifest))
    return int(match[1] or 0) if match else -1


def find(corpus: Corpus) -> list[str]:
    lists = [
        path for path in corpus.lists if corpus.mostly(path, _ROW) and '"shard_id"' in "".join(corpus.sample(path))
    ]
    corpus.explained.update(lists, (f"{_home(path)}/metadata.yaml" for path in lists))
    newest: dict[str, int] = {}
    for path in lists:
        newest[_home(path)] = max(newest.get(_home(path), -1), _version(path))
    return [path for path in lists if _version(path) == newest[_home(path)]]


def _enter_shards(corpus: Corpus, home: str) -> None:
    """Enter a set's shards, unless the user has unpacked them."""
    shards = [path for path in corpus.closed_archives if dirname(path) == home and _SHARD.fullmatch(basename(path))]
    corpus.explained.update(shards)
    if corpus.tree.relative(home) not in corpus.tree.audio_folders:
        corpus.enter(shards)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    home = _home(path)
    corpus.once(_enter_shards, home)
    ours, theirs = tee(corpus.objects(path))
    for (_, row), utterance in zip(ours, read_flat_rows(corpus, path, theirs, "audio_filepath"), strict=True):
        if isinstance(row, dict) and isinstance(utterance.audio, AudioName):
            name, shard = utterance.audio.name, f"{home}/audio_{row.get('shard_id')}"
            # A file with several segments is stored once, and later rows only pretend to name others.
            name = name if corpus.tree.knows(name) else _LATER_SEGMENT.sub("", name)
            folder = f"{shard}.tar" if f"{shard}.tar" in corpus.archives.indexes else shard
            utterance.audio = AudioName(name, folder if folder != shard or os.path.isdir(shard) else home)
        yield utterance
