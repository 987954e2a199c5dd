"""A folder that ``export`` wrote for Coqui, Piper or F5-TTS. Its ``export.json`` has what those formats cannot hold."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.formats.manifest import MANIFEST, read_manifest
from speechpack.storage.files import digest_of_open
from speechpack.storage.members import open_file
from speechpack.storage.paths import basename, dirname


def _manifest(corpus: Corpus, folder: str) -> dict[str, Any]:
    return read_manifest(Path(folder))


def find(corpus: Corpus) -> list[str]:
    """Lists that were edited since are left to the general layouts."""
    manifest = {} if corpus.given else corpus.once(_manifest, corpus.root)
    lists = {f"{corpus.root}/{basename(name)}": name for name in manifest.get("lists", ())}
    with suppress(OSError, KeyError):
        if all(_digest(path) == manifest["digests"][name] for path, name in lists.items()):
            corpus.explained.update([f"{corpus.root}/{MANIFEST}"] if manifest else [])
            return list(lists)
    return []


def _digest(path: str) -> str:
    with open_file(path) as file:
        return digest_of_open(file).hex()


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    manifest = corpus.once(_manifest, dirname(path))
    ids, speakers, split = manifest["ids"], manifest["speaker_of"], manifest["lists"][basename(path)]
    has_raw = manifest["format"] == "ljspeech" and len(set(speakers.values())) < 2
    for number, line in corpus.lines(path):
        if manifest["format"] == "f5":
            name, text = next(csv.reader([line], delimiter="|"))
            key, raw = basename(name).removesuffix(".wav"), ""
            if number == 1:
                continue
        else:
            key, raw, text = map(str.strip, line.split("|"))
        audio, kept_raw = AudioName(f"wavs/{key}.wav", dirname(path)), raw if has_raw else None
        yield ListedUtterance(ids.get(key, key), audio, text, kept_raw, speakers.get(key), split, line=number)
