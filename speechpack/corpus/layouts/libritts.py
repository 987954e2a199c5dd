"""LibriTTS and LibriTTS-R: LibriSpeech's folders, with a ``.trans.tsv`` in each chapter, or else sidecars."""

from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts.librispeech import in_chapter
from speechpack.corpus.record import AudioName, ListedUtterance, malformed
from speechpack.storage.paths import basename, dirname

_SIDECAR = ".normalized.txt"


def find(corpus: Corpus) -> list[str]:
    tables = corpus.named(r"[^/]+\.trans\.tsv")
    chapters = set(map(dirname, tables))
    return tables + [path for path in corpus.named(r"[^/]+\.normalized\.txt") if dirname(path) not in chapters]


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    if path.endswith(_SIDECAR):
        id = basename(path).removesuffix(_SIDECAR)
        raw = " ".join(corpus.optional_lines(f"{folder}/{id}.original.txt")) or None
        yield in_chapter(corpus, path, corpus.read_sidecar(ListedUtterance(id, AudioName(id, folder), None, raw), path))
        return
    for number, line in corpus.lines(path):
        id, *texts = (cell.strip() for cell in line.split("\t"))
        if len(texts) > 2 or " " in id:
            yield malformed(number, "expected an id, the text and its normalised form, separated by tabs")
        else:
            raw, text = (texts or [""])[0], (texts or [""])[-1]
            yield in_chapter(corpus, path, ListedUtterance(id, AudioName(id, folder), text, raw, line=number))
