"""AISHELL-3: ``content.txt`` beside ``wav/<speaker>/``, with the pinyin after each character."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.storage.paths import basename, dirname, without_audio_suffix

_LINE = re.compile(r"\S+\.wav\s+(\S+ [a-z]+[1-5]\b ?)+$")
_SPEAKER_CHARACTERS = 7


def find(corpus: Corpus) -> list[str]:
    return [path for path in corpus.named(r"content\.txt") if corpus.mostly(path, _LINE)]


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    corpus.explained.add(f"{folder}/label_train-set.txt")  # the same texts, with marks of prosody
    for number, line in corpus.lines(path):
        name, *words = line.split()
        if len(words) % 2:
            yield malformed(number, "expected a file, and then each character with its pinyin; fix the line")
            continue
        id, text, facts = without_audio_suffix(name), "".join(words[::2]), extra({"pinyin": " ".join(words[1::2])})
        speaker, split = id[:_SPEAKER_CHARACTERS], split_named(basename(folder))
        yield ListedUtterance(
            id, AudioName(name, folder), text, " ".join(words), speaker, split, extra=facts, line=number
        )
