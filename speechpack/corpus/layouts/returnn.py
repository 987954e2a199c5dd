"""The corpora of RETURNN and RASR: Bliss XML, and ogg-zips."""

import re
from collections.abc import Iterator
from typing import Any

from speechpack.audio.names import without_audio_suffix
from speechpack.core.errors import Fault
from speechpack.core.split_names import split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, with_segment
from speechpack.formats.bliss import BlissReader
from speechpack.formats.oggzip import is_oggzip, open_oggzip
from speechpack.formats.timed.times import seconds
from speechpack.storage.paths import basename, dirname

_INCLUDE = re.compile(r"<include\s+file=[\"']([^\"']+)")


def find_bliss(corpus: Corpus) -> list[str]:
    samples = {path: " ".join(corpus.sample(path)).lstrip() for path in corpus.lists}
    lists = {path: text for path, text in samples.items() if text.startswith("<") and "<corpus" in text}
    included = {basename(name) for text in lists.values() for name in _INCLUDE.findall(text)}
    return [path for path in lists if basename(path) not in included] or list(lists)


def read_bliss(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    reader = BlissReader(corpus.file)
    reader.parse(path)
    for file, line, id, audio, orth, speaker, attributes in reader.segments:
        try:
            start, end = attributes.get("start", "0"), attributes.get("end", "inf")
            track = int(attributes["track"]) if "track" in attributes else None
            if audio is None:
                raise ValueError("no audio")
            utterance = ListedUtterance(id, AudioName(audio, dirname(file.path)), orth, speaker=speaker, line=line)
            with_segment(utterance, seconds(start), None if end.lower() == "inf" else seconds(end), track)
        except ValueError:
            utterance = malformed(line, "a segment needs times in seconds, and a recording with audio; fix it")
        utterance.file, utterance.split = file.name, split_named(basename(path))
        utterance.extra = extra(reader.speakers.get(speaker or "", {}))
        yield utterance


_KEYS = ("file", "seq_name", "text", "speaker_name", "duration")


def find_oggzip(corpus: Corpus) -> list[str]:
    return list(filter(is_oggzip, corpus.named(r"[^/]+\.zip")))


def read_oggzip(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    corpus.explained.add(path)
    inner, members, rows = open_oggzip(path, corpus.options.encoding)
    unused = {name for name in members if without_audio_suffix(name) != name and not basename(name).startswith("._")}
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict) or not isinstance(row.get("file"), str):
            yield malformed(number, "expected a mapping with a `file`; fix the entry")
            continue
        name = f"{inner}/{row['file']}"
        unused.discard(name)
        audio = members.get(name) or Fault("missing_audio", f"the zip has no {name!r}; add it, or remove the entry")
        id = _text(row, "seq_name") or without_audio_suffix(row["file"])
        facts = extra({str(key): value for key, value in row.items() if key not in _KEYS})
        split = split_named(basename(path))
        yield ListedUtterance(
            id, audio, _text(row, "text"), None, _text(row, "speaker_name"), split, extra=facts, line=number
        )
    corpus.unlisted += [f"{corpus.name(path)}:{name}" for name in unused]


def _text(row: dict[str, Any], key: str) -> str | None:
    return None if row.get(key) is None else str(row[key]).strip()
