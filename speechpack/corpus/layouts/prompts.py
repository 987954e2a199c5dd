"""A list of ids and texts, separated by tabs, colons, commas or the like."""

import re
from collections.abc import Iterator
from itertools import combinations

from speechpack.core.errors import CorpusError
from speechpack.corpus.delimited import sniff
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.tables import read_table
from speechpack.storage.tree import basename, dirname

TRANSCRIPT_FILE_NAME = re.compile(r"prompt|metadata|transcri|sentence|script|^text\b", re.IGNORECASE)
_OTHER_LIST = re.compile(r"^(speakers?\b|spk|utt2)", re.IGNORECASE)
_WORD, _DIGEST = re.compile(r"[^\W\d]"), re.compile(r"[0-9a-f]{32,}")


def find(corpus: Corpus) -> list[str]:
    if corpus.given:
        return [corpus.given]
    found = {path: sniffed.matches for path in corpus.lists if (sniffed := sniff(corpus, path))}
    well_named = [path for path in found if TRANSCRIPT_FILE_NAME.search(basename(path))]
    with_words = [path for path in found if found[path] and _holds_words(corpus, path)]
    choices = [[path for path in well_named if path in with_words]]
    if not corpus.has_sidecars:  # with sidecars, a list's name must show that it holds transcripts
        choices.append([path for path in with_words if 2 * found[path] >= len(corpus.sample(path))])
        choices += [[path for path in well_named if found[path]], well_named if corpus.tree.audio else []]
    return distinct_lists(corpus, next(filter(None, choices), []))


def _holds_words(corpus: Corpus, path: str) -> bool:
    """Whether a list holds text. Lists of checksums, durations and speakers also name the audio, but do not."""
    lines = corpus.sample(path)[-20:]
    cells = ([cell for cell in re.split(r'[\s|;,:"*]+', line) if not corpus.tree.knows(cell)] for line in lines)
    with_words = sum(any(_WORD.search(cell) and not _DIGEST.fullmatch(cell) for cell in row) for row in cells)
    return 2 * with_words > len(lines) and not _OTHER_LIST.search(basename(path))


def distinct_lists(corpus: Corpus, lists: list[str]) -> list[str]:
    """Return the lists that make up the corpus. If two name the same audio, the user must choose one."""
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


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    if not corpus.given and not TRANSCRIPT_FILE_NAME.search(basename(path)):
        corpus.note(f"the transcripts are from {corpus.name(path)} (--prompts names another list)")
    return read_table(corpus, path)
