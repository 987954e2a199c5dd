"""FLEURS: ``<language>/<split>.tsv``, with the audio in ``audio/<split>.tar.gz`` or unpacked beside that."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.storage.paths import basename, dirname

_ROW = re.compile(r'\d+\t"?\d+\.wav"?\t.*\t(\d+\t"?(MALE|FEMALE|OTHER)"?$|.{500})')
_LANGUAGE = re.compile(r"[a-z]{2,3}(_[a-z]{4})?_([a-z]{2}|\d{3})")


def find(corpus: Corpus) -> list[str]:
    """Once one split shows the layout, the others in its folder are read too, whatever has become of them."""
    named = corpus.named(r"(train|dev|test)\.tsv")
    folders = {dirname(path) for path in named if corpus.mostly(path, _ROW)}
    lists = [path for path in named if dirname(path) in folders]
    archives = {path: f"{_audio_folder(path)}.tar.gz" for path in lists}
    corpus.explained.update(lists, archives.values())
    # Only the splits that are wanted are unpacked.
    lists = [path for path in lists if split_named(basename(path)) in corpus.options.splits] or lists
    packed = (path for path in lists if corpus.tree.relative(_audio_folder(path)) not in corpus.tree.audio_folders)
    corpus.enter(sorted({archives[path] for path in packed}.intersection(corpus.closed_archives)))
    return lists


def _audio_folder(path: str) -> str:
    return f"{dirname(path)}/audio/{basename(path).partition('.')[0]}"


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = _audio_folder(path)
    if f"{folder}.tar.gz" in corpus.archives.indexes:
        folder = f"{folder}.tar.gz/{basename(folder)}"
    language = name if _LANGUAGE.fullmatch(name := basename(dirname(path))) else None
    for utterance in read_table(corpus, path):
        if isinstance(utterance.audio, AudioName):
            if corpus.tree.relative(folder) in corpus.tree.audio_folders:
                utterance.audio = AudioName(utterance.audio.name, folder)
            utterance.extra = extra(utterance.extras() | {"language": language})
        yield utterance
