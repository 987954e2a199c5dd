"""Common Voice: ``train.tsv``, ``dev.tsv`` and ``test.tsv`` beside ``clips/``."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.tables import read_table
from speechpack.storage.tree import basename, dirname

_HEADER = re.compile(r'"?client_id\W+path\W')
_SPLITS = ("train", "dev", "test")


def _split(path: str) -> str:
    return basename(path).partition(".")[0]


def find(corpus: Corpus) -> list[str]:
    lists = [path for path in corpus.lists if any(map(_HEADER.match, corpus.sample(path)[:4]))]
    if corpus.given or corpus.options.splits:
        return [path for path in lists if _split(path) in corpus.options.splits] or lists
    # validated.tsv holds the three splits again, with more clips of their speakers.
    with_splits = {dirname(path) for path in lists if _split(path) in _SPLITS}
    chosen = [p for p in lists if _split(p) in (_SPLITS if dirname(p) in with_splits else ("validated",))] or lists
    if rest := sorted({basename(path) for path in lists if path not in chosen}):
        corpus.note(f"not read: {', '.join(rest)} (choose one with --split, such as --split validated)")
    return chosen


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    is_split = _split(path) in (*_SPLITS, *corpus.options.splits)
    for utterance in read_table(corpus, path):
        utterance.split = _split(path) if is_split else None
        yield utterance
