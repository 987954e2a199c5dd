"""Baker (BZNSYP): a line with the id and the text, then an indented line with its pinyin."""

import re
from collections.abc import Iterator
from itertools import pairwise

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.storage.paths import dirname
from speechpack.storage.textfiles import numbered_lines

_TWO_LINES = re.compile(r"\S+\t\S[^\t\n]*\n\s+[a-z]+[1-6]\b")


def find(corpus: Corpus) -> list[str]:
    return [path for path in corpus.lists if _has_pinyin_lines(corpus.sample(path))]


def _has_pinyin_lines(lines: list[str]) -> bool:
    pairs = sum(bool(_TWO_LINES.match(f"{first}\n{second}")) for first, second in pairwise(lines))
    return pairs > 0 and 3 * pairs >= len(lines)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    utterances: list[ListedUtterance] = []
    folder = dirname(path).removesuffix("/ProsodyLabeling")
    for number, line in numbered_lines(path, corpus.options.encoding):
        id, has_tab, text = line.strip().partition("\t")
        if not id:
            continue
        if line[0].isspace() and not has_tab and utterances and not utterances[-1].extra:
            utterances[-1].extra = extra({"pinyin": id})
        elif has_tab:
            utterances.append(ListedUtterance(id, AudioName(id, folder), text.strip(), line=number))
        else:
            utterances.append(malformed(number, "expected an id, a tab and the text; fix the line"))
    return iter(utterances)
