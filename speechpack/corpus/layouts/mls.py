"""Multilingual LibriSpeech: ``<split>/transcripts.txt`` beside ``audio/<speaker>/<book>/``."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_called
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.storage.textfiles import split_key
from speechpack.storage.tree import basename, dirname

_ID = re.compile(r"(\d+)_(\d+)_\d{6}(?=\s|$)")
_CORPUS_FOLDER = re.compile(r"mls_([a-z]+)(_opus)?")


def find(corpus: Corpus) -> list[str]:
    def has_its_folders(path: str) -> bool:
        return corpus.tree.relative(f"{dirname(path)}/audio") in corpus.tree.audio_folders

    return [path for path in corpus.named(r"transcripts\.txt") if corpus.mostly(path, _ID) and has_its_folders(path)]


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder, top = dirname(path), dirname(dirname(path))
    # The times in segments.txt are those of the books that the clips were cut from.
    corpus.explained.update([f"{folder}/segments.txt", f"{top}/metainfo.txt"], corpus.named(r"handles\.txt"))
    language = match[1] if (match := _CORPUS_FOLDER.fullmatch(basename(top))) else None
    split, genders = split_called(basename(folder)), corpus.once(_genders, top)
    for number, line in corpus.lines(path):
        id, text = split_key(line)
        if not (parts := _ID.fullmatch(id)):
            yield malformed(number, "expected an id such as 1088_77_000003, a tab and the text; fix the line")
            continue
        speaker, book = parts.groups()
        facts = extra({"book": book, "gender": genders.get(speaker), "language": language})
        audio = AudioName(f"audio/{speaker}/{book}/{id}", folder)
        yield ListedUtterance(id, audio, text, speaker=speaker, split=split, extra=facts, line=number)


def _genders(corpus: Corpus, top: str) -> dict[str, str]:
    rows = (line.split("|") for line in corpus.optional_lines(f"{top}/metainfo.txt"))
    return {row[0].strip(): row[1].strip() for row in rows if len(row) > 1}
