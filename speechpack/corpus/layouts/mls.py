"""Multilingual LibriSpeech: ``<split>/transcripts.txt`` beside ``audio/<speaker>/<book>/``."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_called
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.storage.paths import basename, dirname

_ID = re.compile(r"(\d+)_(\d+)_\d{6}(?=\s|$)")
_CORPUS_FOLDER = re.compile(r"mls_([a-z]+)(_opus)?")


def find(corpus: Corpus) -> list[str]:
    """Once one split shows the layout, the list of every split is read, whatever has become of it."""
    lists = [
        path
        for path in corpus.named(r"transcripts\.txt")
        if corpus.tree.relative(f"{dirname(path)}/audio") in corpus.tree.audio_folders
    ]
    return lists if any(corpus.mostly(path, _ID) for path in lists) else []


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder, top = dirname(path), dirname(dirname(path))
    # The times in segments.txt are those of the books that the clips were cut from.
    corpus.explained.update([f"{folder}/segments.txt", f"{top}/metainfo.txt"], corpus.named(r"handles\.txt"))
    language = match[1] if (match := _CORPUS_FOLDER.fullmatch(basename(top))) else None
    split, genders = split_called(basename(folder)), corpus.once(_genders, top)
    for utterance in read_table(corpus, path):
        if isinstance(utterance.audio, AudioName) and (parts := _ID.fullmatch(utterance.audio.name)):
            speaker, book = parts.groups()
            utterance.id, utterance.speaker = parts[0], speaker
            utterance.audio = AudioName(f"audio/{speaker}/{book}/{utterance.id}", folder)
            facts = {"book": book, "gender": genders.get(speaker), "language": language}
            utterance.extra = extra(facts | utterance.extras())
        utterance.split = split
        yield utterance


def _genders(corpus: Corpus, top: str) -> dict[str, str]:
    rows = (line.split("|") for line in corpus.optional_lines(f"{top}/metainfo.txt"))
    return {row[0].strip(): row[1].strip() for row in rows if len(row) > 1}
