"""LibriSpeech: ``<subset>/<speaker>/<chapter>/``, with a ``.trans.txt`` in each chapter."""

import re
from collections.abc import Iterator
from pathlib import Path

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.storage.members import is_file
from speechpack.storage.paths import basename, dirname
from speechpack.storage.textfiles import split_key

_SUBSET = re.compile(r"(train|dev|test)-(clean|other)(-\d+)?")


def find(corpus: Corpus) -> list[str]:
    return corpus.named(r"[^/]+-[^/]+\.trans\.txt")


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    for number, line in corpus.lines(path):
        id, text = split_key(line)
        yield in_chapter(corpus, path, ListedUtterance(id, AudioName(id, dirname(path)), text, line=number))


def in_chapter(corpus: Corpus, path: str, utterance: ListedUtterance) -> ListedUtterance:
    """Set the speaker, split and gender from the id and from the folders above a chapter's file."""
    subset = dirname(dirname(dirname(path)))
    utterance.speaker = re.split("[-_]", utterance.id)[0]
    utterance.split = basename(subset) if _SUBSET.fullmatch(basename(subset)) else None
    utterance.extra = corpus.once(_genders, dirname(subset)).get(utterance.speaker)
    return utterance


def _genders(corpus: Corpus, root: str) -> dict[str, str | None]:
    tables = [path for name in ("SPEAKERS.TXT", "SPEAKERS.txt") if is_file(path := Path(root, name))]
    rows = (line.split("|") for path in tables[:1] for line in corpus.optional_lines(str(path)))
    return {row[0].strip(): extra({"gender": row[1].strip()}) for row in rows if len(row) > 1}
