"""Blizzard 2012: a ``sentence_index.txt`` for each book, beside ``wav/``."""

from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.storage.paths import dirname


def find(corpus: Corpus) -> list[str]:
    return corpus.named(r"sentence_index\.txt")


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    for number, line in corpus.lines(path):
        match [cell.strip() for cell in line.split("\t")]:
            case [id, *_] if id.startswith("#"):
                pass
            case [id, _, _, confidence, _, text, *_]:
                yield ListedUtterance(
                    id, AudioName(id, dirname(path)), text, extra=extra({"confidence": confidence}), line=number
                )
            case _:
                yield malformed(number, "expected 8 columns separated by tabs; fix the line")
