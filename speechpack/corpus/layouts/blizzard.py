"""Blizzard 2012: a ``sentence_index.txt`` for each book, beside ``wav/``."""

from collections.abc import Iterator

from speechpack.corpus.context import Corpus
from speechpack.corpus.record import Listed, Wanted, extra, malformed
from speechpack.corpus.tree import dirname


def find(corpus: Corpus) -> list[str]:
    return corpus.named(r"sentence_index\.txt")


def read(corpus: Corpus, path: str) -> Iterator[Listed]:
    for number, line in corpus.lines(path):
        match [cell.strip() for cell in line.split("\t")]:
            case [id, *_] if id.startswith("#"):
                pass
            case [id, _, _, confidence, _, text, *_]:
                yield Listed(id, Wanted(id, dirname(path)), text, extra=extra({"confidence": confidence}), line=number)
            case _:
                yield malformed(number, "expected 8 columns parted by tabs; mend the line")
