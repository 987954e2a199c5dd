"""JSON in any other form: indented, an array, or an object keyed by id."""

import re

from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import nemo
from speechpack.corpus.lists.columns import is_prose, names_text

read = nemo.read


def find(corpus: Corpus) -> list[str]:
    lists = [
        path for path in corpus.lists if corpus.is_json(path) and (corpus.given or _holds_transcripts(corpus, path))
    ]
    return nemo.splits_if_any(corpus, lists)


def _holds_transcripts(corpus: Corpus, path: str) -> bool:
    """Whether it names audio, and has words or a key for them. Other JSON holds settings, durations and the like."""
    strings = re.findall(r'"((?:[^"\\]|\\.)*)"', " ".join(corpus.sample(path)))
    has_words = names_text(strings) or any(is_prose(text) or "\\u" in text for text in strings)
    return has_words and any(map(corpus.tree.knows, strings))
