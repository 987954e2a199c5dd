"""Tacotron and VITS filelists: ``path|text`` or ``path|speaker|text``, a file for each split."""

import re
from collections.abc import Iterator

from speechpack.core.errors import some
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.layouts.prompts import distinct_lists
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import AUDIO_SUFFIXES

_LINE = re.compile(rf"[^|\t]+\.(npy|{'|'.join(AUDIO_SUFFIXES)})\s*\|", re.IGNORECASE)


def find(corpus: Corpus) -> list[str]:
    lists = [path for path in corpus.lists if corpus.mostly(path, _LINE)]
    with_audio = [path for path in lists if any(corpus.tree.knows(line.split("|")[0]) for line in corpus.sample(path))]
    others = [path for path in lists if path not in with_audio and not split_named(corpus.name(path))]
    if with_audio and others:  # such as StyleTTS2's texts from another corpus
        corpus.note(f"not read, since none of their audio is there: {some(map(corpus.name, others))}")
        lists = [path for path in lists if path not in others]
    return distinct_lists(corpus, lists)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    corpus.is_cleaned = path.endswith(".cleaned")
    return read_table(corpus, path)
