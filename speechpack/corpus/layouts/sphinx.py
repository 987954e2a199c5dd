"""Sphinx: ``<s> text </s> (id)`` in a transcription, with the paths in ``fileids``."""

import re
from collections import Counter
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, malformed
from speechpack.storage.paths import basename, clean_path, dirname, without_audio_suffix

_LINE = re.compile(r"(.*)\(\s*([^()\s][^()]*)\)$")
_MARKS = re.compile(r"</?s>|<sil>|\+\+\S+\+\+|(?<=\S)\(\d+\)")


def find(corpus: Corpus) -> list[str]:
    return [path for path in corpus.lists if corpus.mostly(path, _LINE) and _is_sphinx(corpus, path)]


def _is_sphinx(corpus: Corpus, path: str) -> bool:
    """Whether a list is a Sphinx transcription. Lines of other prompt files may also end in brackets."""
    matches = [match for line in corpus.sample(path) if (match := _LINE.match(line.strip()))]
    unkeyed = (match for match in matches if not corpus.tree.knows(re.split(r"[\t|]", match[0])[0]))
    return 2 * sum("<s>" in match[1] or corpus.tree.knows(match[2]) for match in unkeyed) > len(matches)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder, split = dirname(path).removesuffix("/etc"), split_named(basename(path))
    fileids = re.sub(r"transcription(\.gz)?$", "fileids", path)
    paths = list(map(clean_path, corpus.optional_lines(fileids))) if fileids != path else []
    lines, uses = list(corpus.lines(path)), Counter(map(basename, paths))
    unique = {basename(path): path for path in paths if uses[basename(path)] == 1}
    for position, (number, line) in enumerate(lines):
        if match := _LINE.match(line):
            # A transcription usually gives base names alone. If a name is ambiguous, the line order decides.
            id = clean_path(match[2])
            if id in unique or (
                len(paths) == len(lines) and (basename(paths[position]) == id or (id not in uses and "/" not in id))
            ):
                id = unique.get(id) or paths[position]
            id = without_audio_suffix(id)
            text = " ".join(_MARKS.sub("", match[1]).split())
            yield ListedUtterance(
                id, AudioName(id, folder), text, None, basename(dirname(id)) or None, split, line=number
            )
        else:
            yield malformed(number, "expected `text (id)`; fix the line")
