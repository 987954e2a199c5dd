"""Sphinx: ``<s> text </s> (id)`` in a transcription, with the paths in ``fileids``."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

from speechpack.corpus.context import Corpus, split_named
from speechpack.corpus.record import Listed, Wanted, malformed
from speechpack.corpus.tree import basename, clean_path, dirname, without_audio_suffix

_LINE = re.compile(r"(.*)\(\s*([^()\s][^()]*)\)$")
_MARKS = re.compile(r"</?s>|<sil>|\+\+\S+\+\+|(?<=\S)\(\d+\)")


def find(corpus: Corpus) -> list[str]:
    return [path for path in corpus.lists if corpus.mostly(path, _LINE) and _is_sphinx(corpus, path)]


def _is_sphinx(corpus: Corpus, path: str) -> bool:
    """Prompts, too, may end in brackets."""
    matches = [match for line in corpus.sample(path) if (match := _LINE.match(line.strip()))]
    unkeyed = (match for match in matches if not corpus.tree.knows(re.split(r"[\t|]", match[0])[0]))
    return 2 * sum("<s>" in match[1] or corpus.tree.knows(match[2]) for match in unkeyed) > len(matches)


def read(corpus: Corpus, path: str) -> Iterator[Listed]:
    folder, split = dirname(path).removesuffix("/etc"), split_named(basename(path))
    # A transcription usually gives base names alone; those that repeat follow the order of the file ids.
    paths: dict[str, deque[str]] = defaultdict(deque)
    if (fileids := re.sub(r"transcription(\.gz)?$", "fileids", path)) != path:
        for line in corpus.optional_lines(fileids):
            paths[basename(clean_path(line))].append(clean_path(line))
    for number, line in corpus.lines(path):
        if match := _LINE.match(line):
            id = clean_path(match[2])
            id = without_audio_suffix(paths[id].popleft() if paths.get(id) else id)
            text = " ".join(_MARKS.sub("", match[1]).split())
            yield Listed(id, Wanted(id, folder), text, None, basename(dirname(id)) or None, split, line=number)
        else:
            yield malformed(number, "expected `text (id)`; mend the line")
