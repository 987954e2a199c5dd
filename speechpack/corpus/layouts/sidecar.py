"""A transcript beside each recording (``.lab`` or ``.txt``), or a TextGrid whose tiers are speakers."""

import os
from collections import defaultdict
from collections.abc import Iterator

from speechpack.corpus.alignments import is_timed
from speechpack.corpus.files import SIDECAR_SUFFIXES, Corpus, is_documentation, split_named
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.corpus.textgrid_turns import read_turns
from speechpack.storage.tree import basename, dirname

_NO_SPEAKER = {"", "wav", "wavs", "audio", "clips", "data", "recordings"}


def find(corpus: Corpus) -> list[str]:
    return [corpus.tree.root] if any(key in corpus.tree.audio for key, _ in _sidecars(corpus)) else []


def _sidecars(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Each key with its best file. Text without audio counts only in a folder where other text has audio."""
    tree = corpus.tree
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for path in tree.others:
        key, suffix = os.path.splitext(path)
        if suffix.lower() in SIDECAR_SUFFIXES:
            found[corpus.audio_key(key)][suffix.lower()] = tree.absolute(path)
    paired = {(dirname(key), suffix) for key in found if key in tree.audio for suffix in found[key]}
    for key, files in found.items():
        for suffix in (suffix for suffix in SIDECAR_SUFFIXES if suffix in files):
            is_orphan = suffix == ".lab" or ((dirname(key), suffix) in paired and not is_documentation(key))
            if (key in tree.audio or is_orphan) and not (suffix == ".lab" and _holds_times(corpus, files[suffix])):
                yield key, files[suffix]
                break


def _holds_times(corpus: Corpus, path: str) -> bool:
    return is_timed([line.strip() for line in corpus.first_lines(path)])


def read(corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    for key, path in _sidecars(corpus):
        folder = basename(dirname(key))
        is_split = split_named(folder) and not folder.istitle()  # Val is a person
        split = split_named(dirname(key) if is_split else dirname(dirname(key)))
        speaker = None if folder.lower() in _NO_SPEAKER or is_split else folder
        utterance = ListedUtterance(
            key, AudioName(f"{root}/{key}", root), speaker=speaker, split=split, file=corpus.name(path)
        )
        if path.lower().endswith(".textgrid"):
            yield from read_turns(corpus, utterance, path)
        else:
            yield corpus.read_sidecar(utterance, path)
