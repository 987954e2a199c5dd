"""The JSON that Whisper writes for a recording, and the forms of WhisperX, whisper.cpp and transformers."""

import re
from typing import Any

from speechpack.corpus.cues.cue import Cue
from speechpack.corpus.files import Corpus
from speechpack.corpus.json_files import json_values
from speechpack.corpus.lists.clock import parse_time
from speechpack.corpus.record import ListedUtterance, malformed

_LISTS = ("segments", "chunks", "transcription")
_LIST_KEY = re.compile(rf'"({"|".join(_LISTS)})"\s*:\s*\[')
_COLUMNS = ("avg_logprob", "no_speech_prob", "compression_ratio", "confidence")


def is_whisper_json(corpus: Corpus, path: str) -> bool:
    if not any(_LIST_KEY.search(line) for _, line in corpus.lines(path)):
        return False
    segments = (segment for segment in _segments(_document(corpus, path)) if isinstance(segment, dict))
    return any("text" in segment and _times(segment)[0] is not None for segment in segments)


def _document(corpus: Corpus, path: str) -> dict[str, Any]:
    values = [value for _, value in json_values(path, corpus.lines(path), is_one_per_line=False)]
    return values[0] if len(values) == 1 and isinstance(values[0], dict) else {}


def _segments(document: dict[str, Any]) -> list[Any]:
    return next((document[key] for key in _LISTS if isinstance(document.get(key), list)), [])


def _times(segment: dict[str, Any]) -> tuple[object, object]:
    match segment:
        case {"timestamp": [start, end]} | {"timestamps": {"from": start, "to": end}}:
            return start, end
    return segment.get("start"), segment.get("end")


def read_whisper_json(corpus: Corpus, path: str) -> list[Cue | ListedUtterance]:
    document = _document(corpus, path)
    return [_cue(number, segment, document) for number, segment in enumerate(_segments(document), start=1)]


def _cue(number: int, segment: Any, document: dict[str, Any]) -> Cue | ListedUtterance:
    if not isinstance(segment, dict) or not isinstance(segment.get("text"), str):
        return malformed(number, "the segment has no `text`; fix it")
    try:
        start, end = map(parse_time, _times(segment))
    except ValueError as error:
        return malformed(number, f"{error}; fix the segment")
    is_last = number == len(_segments(document))  # transformers gives it no end if the speech runs to the very end
    if start is None or (end is None and not is_last):
        return malformed(number, "the segment's start or end is empty; add it")
    speaker = segment.get("speaker", document.get("speaker"))
    columns = {"language": document.get("language")} | {name: segment.get(name) for name in _COLUMNS}
    text = " ".join(segment["text"].split())
    return Cue(number, start, end, text, None if speaker is None else str(speaker), columns)
