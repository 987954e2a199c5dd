"""LJSpeech, its home-made forms, and Piper's: ``metadata.csv`` with pipes, beside ``wavs/``."""

from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts.prompts import distinct_lists
from speechpack.corpus.lists.delimited import sniff
from speechpack.corpus.lists.tables import read_table

read = read_table


def find(corpus: Corpus) -> list[str]:
    lists = corpus.named(r"metadata\.(csv|txt)") or corpus.named(r"metadata[^/]*\.(csv|txt)")
    return distinct_lists(corpus, [path for path in lists if (found := sniff(corpus, path)) and found.separator == "|"])
