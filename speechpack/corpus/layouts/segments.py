"""The list that ``speechpack segment`` writes, also after someone has edited it."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.layouts import prompts
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import basename, dirname

COLUMNS = ("id", "file", "start", "end")
"""The first columns of such a list."""

_HEADER = re.compile(r"\W*".join(["", *COLUMNS]) + r"(\W+(text|score|speaker|split))*\W*")


def has_header(line: str) -> bool:
    return bool(_HEADER.fullmatch(line))


def lists_among(corpus: Corpus) -> list[str]:
    tables = [corpus.given] if corpus.given else corpus.named(r"[^/]+\.[tc]sv")
    return [path for path in tables if has_header("".join(corpus.first_lines(path)[:1]))]


def find(corpus: Corpus) -> list[str]:
    """Lists may share a recording only if their names make them splits."""
    lists, owners = lists_among(corpus), dict[tuple[str, str], str]()
    for path in (path for path in lists if not split_named(basename(path))):
        for line in corpus.first_lines(path)[1:]:
            file = "".join(re.split(r"[\t;,]", line)[1:2])
            if (other := owners.setdefault((dirname(path), file), path)) != path and corpus.tree.knows(file):
                raise prompts.same_audio(corpus, other, path)
    return lists


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    return read_table(corpus, path)
