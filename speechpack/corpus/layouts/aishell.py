"""AISHELL-1: one transcript file, and ``wav/<split>/<speaker>/``, which comes as an archive for each speaker."""

from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_called
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.storage.paths import basename, dirname
from speechpack.storage.textfiles import split_key


def find(corpus: Corpus) -> list[str]:
    return corpus.named(r"aishell_transcript[^/]*\.txt")


def _enter_speakers(corpus: Corpus) -> None:
    """Enter the archives of the speakers that are not unpacked."""
    archives = [path for path in corpus.closed_archives if basename(dirname(path)) == "wav"]
    corpus.explained.update(archives)
    unpacked = set(map(basename, corpus.tree.audio_folders))
    corpus.enter(path for path in archives if basename(path).partition(".")[0] not in unpacked)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    _enter_speakers(corpus)
    keys: dict[str, str | None] = {}
    for key in corpus.tree.audio:
        keys[basename(key)] = None if basename(key) in keys else key
    for number, line in corpus.lines(path):
        id, text = split_key(line)
        found = keys.get(id)
        audio = AudioName(corpus.tree.absolute(found) if found else id, corpus.tree.root)
        split = split_called(basename(dirname(dirname(found or ""))))
        speaker = id[6:11] if id.startswith("BAC009S") else basename(dirname(found or "")) or None
        yield ListedUtterance(id, audio, text, speaker=speaker, split=split, line=number)
