"""Common Voice: ``train.tsv``, ``dev.tsv`` and ``test.tsv`` beside ``clips/``."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import basename, dirname

_HEADER = re.compile(r'"?client_id\W+(path|audio_id\W+audio_file)\W')
_REPORTS = re.compile(r"reported", re.IGNORECASE)  # lists of complaints, whose only text is the question that was asked
_SPLITS = ("train", "dev", "test")


def _split(path: str) -> str:
    return basename(path).partition(".")[0]


def find(corpus: Corpus) -> list[str]:
    lists = [path for path in corpus.lists if any(map(_HEADER.match, corpus.sample(path)[:4]))]
    corpus.explained.update(lists)
    lists = [path for path in lists if corpus.given or not _REPORTS.search(basename(path))]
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
        if is_split:
            utterance.split = _split(path)
        yield utterance
