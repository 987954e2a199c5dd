"""Bliss XML, as RETURNN and RASR read it. Entities are refused, never expanded."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.parsers import expat

from speechpack.core.errors import CorpusError, UsageError
from speechpack.storage.paths import basename, dirname, joined
from speechpack.storage.textfiles import TextFile, check_encoding, numbered_lines

_MAX_INCLUDE_DEPTH = 16


class BlissSegment(NamedTuple):
    file: TextFile
    line: int
    id: str
    audio: str | None
    orth: str | None
    speaker: str | None
    attributes: dict[str, str]


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    line: int
    text: list[str] = field(default_factory=list)
    speaker: str | None = None
    orth: str | None = None
    segments: int = 0


class BlissReader:
    def __init__(self, open_file: Callable[[str], TextFile]) -> None:
        """``open_file`` gives the file at a path, since one may include others."""
        self._open_file = open_file
        self.segments: list[BlissSegment] = []
        self.speakers: dict[str, dict[str, str]] = {}
        self._open: list[_Element] = []
        self._files: list[TextFile] = []
        self._seen: set[str] = set()

    def parse(self, path: str) -> None:
        if os.path.realpath(path) in self._seen or len(self._files) > _MAX_INCLUDE_DEPTH:
            raise CorpusError(f"{self._files[-1].path}: {basename(path)} is included twice, or in itself; remove one")
        self._seen.add(os.path.realpath(path))
        self._files.append(file := self._open_file(path))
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
            for _, line in numbered_lines(file.location, self._encoding(file)):
                parser.Parse(line + "\n")
            parser.Parse("", True)
        except expat.ExpatError as error:
            raise CorpusError(f"{path}:{error.lineno}: bad XML ({expat.ErrorString(error.code)}); fix it") from error
        self._files.pop()

    def _encoding(self, file: TextFile) -> str | None:
        declared = re.match(r"<\?xml[^>]*encoding=[\"']([\w.-]+)", "".join(file.sample[:1]))
        try:
            check_encoding(encoding := file.encoding or (declared[1] if declared else None))
        except UsageError as error:
            raise CorpusError(f"{file.path}:1: its declared encoding is unknown; give --encoding") from error
        return encoding

    def _start(self, tag: str, attributes: dict[str, str], line: int) -> None:
        if tag == "speaker" and self._open:
            self._open[-1].speaker = attributes.get("name")
        is_included_root = tag == "corpus" and len(self._files) > 1
        self._open.append(_Element("included" if is_included_root else tag, attributes, line))
        if tag == "include":
            self.parse(joined(dirname(self._files[-1].path), attributes.get("file", "")))

    def _end(self) -> None:
        element = self._open.pop()
        if not self._open:
            return
        parent, text = self._open[-1], " ".join("".join(element.text).split())
        if element.tag == "segment":
            parent.segments += 1
            self.segments.append(self._segment(element, parent))
        elif element.tag == "orth":
            parent.orth = text
        elif parent.tag == "speaker-description":
            self.speakers.setdefault(parent.attributes.get("name", ""), {})[element.tag] = text
        elif any(outer.tag == "orth" for outer in self._open[-4:]):
            parent.text.append(f" {text} ")
        if parent.tag in ("corpus", "subcorpus", "included"):
            parent.text.clear()

    def _segment(self, segment: _Element, recording: _Element) -> BlissSegment:
        names = [e.attributes.get("name", "") for e in self._open if e.tag in ("corpus", "subcorpus", "recording")]
        id = "/".join([*names, segment.attributes.get("name") or str(recording.segments)])
        speaker = next((e.speaker for e in (segment, *reversed(self._open)) if e.speaker), None)
        audio = recording.attributes.get("audio")
        return BlissSegment(self._files[-1], segment.line, id, audio, segment.orth, speaker, segment.attributes)
