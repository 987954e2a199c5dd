"""Bliss XML, as RETURNN and RASR read it. Entities are refused, never expanded."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from speechpack.core.errors import CorpusError, UsageError
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, seconds, with_segment
from speechpack.storage.paths import basename, dirname, joined
from speechpack.storage.textfiles import check_encoding, numbered_lines

_INCLUDE = re.compile(r"<include\s+file=[\"']([^\"']+)")
_MAX_INCLUDE_DEPTH = 16


def find(corpus: Corpus) -> list[str]:
    samples = {path: " ".join(corpus.sample(path)).lstrip() for path in corpus.lists}
    lists = {path: text for path, text in samples.items() if text.startswith("<") and "<corpus" in text}
    included = {basename(name) for text in lists.values() for name in _INCLUDE.findall(text)}
    return [path for path in lists if basename(path) not in included] or list(lists)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    reader = _Reader(corpus)
    reader.parse(path)
    for utterance in reader.utterances:
        utterance.split = split_named(basename(path))
        utterance.extra = extra(reader.speakers.get(utterance.speaker or "", {}))
        yield utterance


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    line: int
    text: list[str] = field(default_factory=list)
    speaker: str | None = None
    orth: str | None = None
    segments: int = 0


class _Reader:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.utterances: list[ListedUtterance] = []
        self.speakers: dict[str, dict[str, str]] = {}
        self._open: list[_Element] = []
        self._files: list[str] = []
        self._seen: set[str] = set()

    def parse(self, path: str) -> None:
        if os.path.realpath(path) in self._seen or len(self._files) > _MAX_INCLUDE_DEPTH:
            raise CorpusError(f"{self._files[-1]}: {basename(path)} is included twice, or in itself; remove one")
        self._seen.add(os.path.realpath(path))
        self._files.append(path)
        parser = expat.ParserCreate()

        def refuse_entity(name: str, *details: object) -> None:
            raise CorpusError(
                f"{path}:{parser.CurrentLineNumber}: the XML entity {name!r} is not expanded; write it out"
            )

        parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
        parser.StartElementHandler = lambda tag, attributes: self._start(tag, attributes, parser.CurrentLineNumber)
        parser.EndElementHandler = lambda tag: self._end()
        parser.CharacterDataHandler = lambda text: self._open[-1].text.append(text)
        try:
            for _, line in numbered_lines(path, self._encoding(path)):
                parser.Parse(line + "\n")
            parser.Parse("", True)
        except expat.ExpatError as error:
            raise CorpusError(f"{path}:{error.lineno}: bad XML ({expat.ErrorString(error.code)}); fix it") from error
        self._files.pop()

    def _encoding(self, path: str) -> str | None:
        declared = re.match(r"<\?xml[^>]*encoding=[\"']([\w.-]+)", "".join(self.corpus.sample(path)[:1]))
        try:
            check_encoding(encoding := self.corpus.options.encoding or (declared[1] if declared else None))
        except UsageError as error:
            raise CorpusError(f"{path}:1: its declared encoding is unknown; give --encoding") from error
        return encoding

    def _start(self, tag: str, attributes: dict[str, str], line: int) -> None:
        if tag == "speaker" and self._open:
            self._open[-1].speaker = attributes.get("name")
        is_included_root = tag == "corpus" and len(self._files) > 1
        self._open.append(_Element("included" if is_included_root else tag, attributes, line))
        if tag == "include":
            self.parse(joined(dirname(self._files[-1]), attributes.get("file", "")))

    def _end(self) -> None:
        element = self._open.pop()
        if not self._open:
            return
        parent, text = self._open[-1], " ".join("".join(element.text).split())
        if element.tag == "segment":
            parent.segments += 1
            self.utterances.append(self._segment(element, parent))
            self.utterances[-1].file = self.corpus.name(self._files[-1])
        elif element.tag == "orth":
            parent.orth = text
        elif parent.tag == "speaker-description":
            self.speakers.setdefault(parent.attributes.get("name", ""), {})[element.tag] = text
        elif any(outer.tag == "orth" for outer in self._open[-4:]):
            parent.text.append(f" {text} ")
        if parent.tag in ("corpus", "subcorpus", "included"):
            parent.text.clear()

    def _segment(self, segment: _Element, recording: _Element) -> ListedUtterance:
        names = [e.attributes.get("name", "") for e in self._open if e.tag in ("corpus", "subcorpus", "recording")]
        id = "/".join([*names, segment.attributes.get("name") or str(recording.segments)])
        speaker = next((e.speaker for e in (segment, *reversed(self._open)) if e.speaker), None)
        try:
            audio = AudioName(recording.attributes["audio"], dirname(self._files[-1]))
            start, end = segment.attributes.get("start", "0"), segment.attributes.get("end", "inf")
            track = int(segment.attributes["track"]) if "track" in segment.attributes else None
            utterance = ListedUtterance(id, audio, segment.orth, speaker=speaker, line=segment.line)
            return with_segment(utterance, seconds(start), None if end.lower() == "inf" else seconds(end), track)
        except (KeyError, ValueError):
            return malformed(segment.line, "a segment needs times in seconds, and a recording with audio; fix it")
