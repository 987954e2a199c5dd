"""A folder of lists that ``export`` wrote. Its ``export.json`` has what those cannot hold."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.formats.manifest import MANIFEST, part_folders, read_manifest
from speechpack.storage.paths import basename, dirname

_QUOTED_CELL = r'(?:"(?:[^"]|"")*"|(?!")[^|]*)'


class _Rows(NamedTuple):
    """The shape of an export's lists, as its manifest gives it."""

    columns: list[str]
    is_csv: bool = False
    has_header: bool = False
    separator: str = "|"

    @property
    def pattern(self) -> re.Pattern[str]:
        if self.separator == " ":
            return re.compile(r"\S+ ")
        if "middle" in self.columns:
            return re.compile(r"[^|]+(\|[^|]*){1,2}$")
        cell = _QUOTED_CELL if self.is_csv else "[^|]*"
        return re.compile(rf"(?!\|){cell}(?:\|{cell}){{{len(self.columns) - 1}}}$")

    def cells(self, line: str) -> dict[str, str]:
        if self.is_csv:
            cells = next(csv.reader([line], delimiter="|"))
        else:
            cells = line.split(self.separator, len(self.columns) - 1)
        columns = [name for name in self.columns if name != "middle" or len(cells) == len(self.columns)]
        return dict(zip(columns, map(str.strip, cells), strict=True))


_PIPED = _Rows(["audio", "middle", "text"])  # the middle one is a speaker or a raw text, if it is there
_ROWS_BY_FORMAT = {"ljspeech": _PIPED, "wav": _PIPED, "f5": _Rows(["audio", "text"], is_csv=True, has_header=True)}


def _manifest(corpus: Corpus, folder: str) -> dict[str, Any]:
    return read_manifest(Path(folder), corpus.archives)


def _rows_of(manifest: dict[str, Any]) -> _Rows | None:
    return _Rows(**manifest["rows"]) if "rows" in manifest else _ROWS_BY_FORMAT.get(manifest.get("format", ""))


def find_export(corpus: Corpus) -> list[str]:
    """Its rows may have been edited since. Lists that were saved in another shape are left to the general layouts."""
    top = {} if corpus.given else corpus.once(_manifest, corpus.root)
    folders = [corpus.root, *(f"{corpus.root}/{name}" for name in part_folders(top))] if top else []
    manifests = {folder: corpus.once(_manifest, folder) for folder in folders}
    shapes = {
        path: rows.pattern
        for folder, manifest in manifests.items()
        for name in manifest.get("lists", ())
        if (rows := _rows_of(manifest)) and (path := corpus.existing(f"{folder}/{basename(name)}"))
    }
    return list(shapes) if all(corpus.mostly(path, shape) for path, shape in shapes.items()) else []


def read_export(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    manifest = corpus.once(_manifest, dirname(path))
    corpus.explained.update(f"{folder}/{MANIFEST}" for folder in (corpus.root, dirname(path)))
    corpus.explained.update(f"{dirname(path)}/{basename(name)}" for name in manifest["contents"])
    format, speakers, rows = manifest["format"], manifest.get("speaker_of", {}), _rows_of(manifest)
    assert rows
    split, pattern = manifest["lists"][basename(path).removesuffix(".gz")], rows.pattern
    has_speakers = format == "wav" or len(set(speakers.values())) > 1
    for number, line in corpus.lines(path):
        if not pattern.match(line):
            yield malformed(number, "it lacks a `|` or a closing quote, or has a `|` too many; fix the line")
            continue
        cells = rows.cells(line)
        name, text = cells["audio"], cells["text"]
        if rows.has_header and (name, text) == ("audio_file", "text"):
            continue
        key = name if format == "ljspeech" else basename(name).removesuffix(".wav")
        is_ours = f"wavs/{key}.wav" in manifest["digests"]  # the folder may have moved from where its list says
        audio = AudioName(f"wavs/{key}.wav" if is_ours else name, dirname(path))
        label, raw = (cells.get("middle"), None) if has_speakers else (None, cells.get("middle") or None)
        label = label or (cells.get("speaker") if key in speakers or not is_ours else None)
        speaker = manifest["speakers"].get(label, label) if label else speakers.get(key)
        if "text_of" in manifest:  # the list has phonemes
            phonemes, words = manifest["text_of"].get(key, (None, None))
            if phonemes != text:
                yield malformed(
                    number, "its phonemes were edited, so its words are not known; correct the corpus instead"
                )
                continue
            text = words
        facts = extra({"language": cells["language"]} if "language" in cells else {})
        yield ListedUtterance(manifest["ids"].get(key, key), audio, text, raw, speaker, split, extra=facts, line=number)
