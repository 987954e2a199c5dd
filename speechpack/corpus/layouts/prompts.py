"""A list of ids and texts, parted by tabs, colons, commas or the like."""

import re
from collections.abc import Iterator
from itertools import combinations

from speechpack.corpus.context import Corpus
from speechpack.corpus.delimited import sniff
from speechpack.corpus.record import Listed
from speechpack.corpus.tables import read_table
from speechpack.corpus.tree import basename, dirname
from speechpack.errors import CorpusError

TELLING_NAME = re.compile(r"prompt|metadata|transcri|sentence|script|^text\b", re.IGNORECASE)


def find(corpus: Corpus) -> list[str]:
    if corpus.given:
        return [corpus.given]
    found = {path: sniffed.matches for path in corpus.lists if (sniffed := sniff(corpus, path))}
    telling = [path for path in found if TELLING_NAME.search(basename(path))]
    matching = [path for path in found if 2 * found[path] >= len(corpus.sample(path))]
    lists = [path for path in telling if found[path]] or matching
    # A list that names no audio is still the corpus's, unless transcripts lie beside the audio.
    return without_rivals(corpus, lists or (telling if corpus.tree.audio and not corpus.has_sidecars else []))


def without_rivals(corpus: Corpus, lists: list[str]) -> list[str]:
    """Lists may add up to a corpus, as its splits do. Two that name the same audio need a choice."""
    lists = [path for path in lists if not path.endswith(".cleaned")] or lists
    names = {
        path: set(
            filter(
                corpus.tree.knows,
                (re.split(r"[\t|;,: ]", line.strip('" '))[0] for line in corpus.sample(path)),
            )
        )
        for path in lists
    }
    for one, other in combinations(lists, 2):
        shared = len(names[one] & names[other])
        if dirname(one) == dirname(other) and 2 * shared > min(len(names[one]), len(names[other])):
            raise CorpusError(
                f"{corpus.root}: {corpus.name(one)} and {corpus.name(other)} list the same audio; "
                "choose one with --prompts"
            )
    return lists


def read(corpus: Corpus, path: str) -> Iterator[Listed]:
    return read_table(corpus, path)
