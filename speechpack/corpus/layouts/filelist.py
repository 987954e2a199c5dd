"""Tacotron and VITS filelists: ``path|text`` or ``path|speaker|text``, a file for each split."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts.prompts import distinct_lists
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.tree import AUDIO_SUFFIXES

_LINE = re.compile(rf"[^|\t]+\.(npy|{'|'.join(AUDIO_SUFFIXES)})\s*\|", re.IGNORECASE)


def find(corpus: Corpus) -> list[str]:
    return distinct_lists(corpus, [path for path in corpus.lists if corpus.mostly(path, _LINE)])


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    corpus.is_cleaned = path.endswith(".cleaned")
    return read_table(corpus, path)
