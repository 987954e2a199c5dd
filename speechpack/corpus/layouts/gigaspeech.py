"""GigaSpeech: one JSON document of several gigabytes, which lists the segments of long recordings."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

from speechpack.core.errors import CorpusError
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, seconds, with_segment
from speechpack.storage.paths import dirname
from speechpack.storage.textfiles import open_binary

_START = re.compile(r'\{[^\[]*"audios"\s*:\s*\[\s*\{.*"(text_tn|aid)"')
_PUNCTUATION = {"<COMMA>": ",", "<PERIOD>": ".", "<QUESTIONMARK>": "?", "<EXCLAMATIONPOINT>": "!"}
_MARK = re.compile(rf"\s*({'|'.join(_PUNCTUATION)})")
_NOT_SPEECH = {"<SIL>", "<MUSIC>", "<NOISE>", "<OTHER>"}


def find(corpus: Corpus) -> list[str]:
    return [path for path in corpus.lists if _START.match("".join(map(str.strip, corpus.sample(path)))[:20_000])]


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    corpus.note("tags such as <COMMA> are read as punctuation; raw_transcript keeps them")
    wanted, number = {name.upper(): name for name in corpus.options.splits}, 0
    for recording in _recordings(path):
        segments = recording.get("segments") if isinstance(recording, dict) else None
        for segment in segments if isinstance(segments, list) else [None]:
            number += 1
            try:
                utterance = _utterance(recording, segment, dirname(path), wanted)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                utterance = malformed(number, f"a segment's field is missing or wrong ({error}); fix it")
            if utterance is None:
                corpus.note("segments of only silence, music or noise are no utterances")
                continue
            utterance.line = number
            yield utterance


def _recordings(path: str) -> Iterator[Any]:
    import ijson

    with open_binary(path) as file:
        file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from ijson.items(file, "audios.item", use_float=True)
        except (ijson.JSONError, ValueError) as error:
            problem = str(error).partition("\n")[0]
            raise CorpusError(f"{path} is cut short, or is not JSON in UTF-8 ({problem}); fetch it again") from error


def _utterance(recording: Any, segment: Any, folder: str, wanted: dict[str, str]) -> ListedUtterance | None:
    raw = " ".join(segment["text_tn"].split())
    words = [word for word in raw.split() if word not in _NOT_SPEECH]
    if raw and not words:
        return None
    text = _MARK.sub(lambda match: _PUNCTUATION[match[1]], " ".join(words))
    # The training subsets lie inside each other, so one is a split only when the user asks for it.
    subsets = [name.strip("{}") for name in segment.get("subsets") or recording.get("subsets") or ()]
    usual = "dev" if "DEV" in subsets else "test" if "TEST" in subsets else "train"
    split = next((wanted[name] for name in subsets if name in wanted), usual)
    speaker = None if segment.get("speaker") in (None, "", "N/A") else str(segment["speaker"])
    facts = extra({"subsets": " ".join(subsets), "source": recording.get("source")})
    audio = AudioName(str(recording["path"]), folder)
    utterance = ListedUtterance(str(segment["sid"]), audio, text, raw, speaker, split, extra=facts)
    return with_segment(utterance, seconds(segment["begin_time"]), seconds(segment["end_time"]))
