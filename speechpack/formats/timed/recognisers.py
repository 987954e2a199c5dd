"""A recogniser's JSON for one recording: Whisper and its relatives, Deepgram, AssemblyAI, AWS and Google."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, TypeAlias

from speechpack.formats.timed.cue import BadCue, Cue, Cues, Word, join_words
from speechpack.formats.timed.times import WORD_TIMES, is_time, parse_time, word_times
from speechpack.text.sentences import sentence_key

Document: TypeAlias = dict[str, Any]

LIST_KEY = re.compile(r'"(speakers|segments|chunks|transcription|results|utterances|words|sentences)"\s*:\s*[\[{]')
"""Every such file has one."""

_WHISPER_LISTS = ("speakers", "segments", "chunks", "transcription")
_LEAST_WORDS = 2  # of a second voice. A diariser often gives one word at the edge to the neighbour
_LONGEST_WORD_S = 1.0  # of most words
_COLUMNS = ("avg_logprob", "no_speech_prob", "compression_ratio", "confidence")
_ERRORS = (KeyError, IndexError, TypeError, ValueError, AttributeError)


def reader_of(document: Document) -> Callable[[Document], Cues] | None:
    match document:
        case {"results": {"channels": [{"alternatives": list()}, *_]} | {"utterances": [{"transcript": str()}, *_]}}:
            return _deepgram
        case {"results": {"transcripts": list()} | {"audio_segments": list()}}:
            return _aws
        case {"results": [{"alternatives": list()}, *_]} | {"response": {"results": [{"alternatives": list()}, *_]}}:
            return _google
        case {"results": dict() as files} if len(files) == 1 and _inside_batch(document) is not document:
            return _google
    if any(
        "text" in own and _times(own)[0] is not None for own in _whisper_segments(document) if isinstance(own, dict)
    ):
        return _whisper
    match document.get("utterances") or document.get("sentences") or document.get("words"):
        case [{"text": str(), "start": int(), "end": int()} as first, *_] if (
            "confidence" in first or "speaker" in first
        ):
            return _assemblyai
    return None


def read_recognised(document: Document) -> Cues:
    read = reader_of(document) or _whisper
    try:
        return read(document)
    except _ERRORS as error:
        return [BadCue(0, f"a recogniser's field is missing or wrong ({error}); export it again")]


def _whisper_segments(document: Document) -> list[Any]:
    lists = [own for key in _WHISPER_LISTS if isinstance(own := document.get(key), list) and own]
    return next((own for own in lists if any(isinstance(item, dict) and "text" in item for item in own)), [])


def _times(segment: Document) -> tuple[object, object]:
    match segment:
        case {"timestamp": [start, end]} | {"timestamps": {"from": start, "to": end}}:
            return start, end
    return segment.get("start"), segment.get("end")


def _whisper(document: Document) -> Cues:
    cues = _as_cues(_whisper_segments(document), document.get("speaker"))
    if "chunks" in document and (words := _single_words(cues)):
        cues = [*join_words(words)]
    _share_out(_timed_words(document.get("words"), 0), [cue for cue in cues if isinstance(cue, Cue)])
    recording_s = parse_time(document["duration"]) if is_time(document.get("duration")) else None
    for cue in (cue for cue in cues if isinstance(cue, Cue)):
        cue.recording_s, cue.columns["language"] = recording_s, document.get("language")
        match document:
            case {"task": "translate"} | {"params": {"translate": True}}:
                cue.doubts = (("other_language", "its file says that it is a translation; transcribe the recording"),)
    return cues


def _single_words(cues: Cues) -> list[Word]:
    """transformers gives a chunk for each word, if it was asked for their times."""
    good = [cue for cue in cues if isinstance(cue, Cue) and " " not in cue.text]
    words = [Word(cue.text, cue.start, cue.end or cue.start + _LONGEST_WORD_S, cue.speaker) for cue in good]
    are_short = len(words) > 1 and median(word.end - word.start for word in words) < _LONGEST_WORD_S
    return words if are_short and len(good) == len(cues) else []


def _timed_words(words: object, from_s: float) -> list[tuple[str, float, float]]:
    listed = [own for own in words if isinstance(own, dict)] if isinstance(words, list) else []
    return word_times([[own.get("word", own.get("text")), *_times(own)] for own in listed], from_s)


def _share_out(words: list[tuple[str, float, float]], cues: list[Cue]) -> None:
    """OpenAI's service lists all words beside the segments. Each belongs to the one that holds its middle."""
    middles = [(start + end) / 2 for _, start, end in words]
    for cue in (cue for cue in cues if not cue.columns.get(WORD_TIMES)):
        own = words[bisect_left(middles, cue.start) : bisect_left(middles, cue.end or math.inf)]
        cue.columns[WORD_TIMES] = _if_said(word_times(list(map(list, own)), cue.start), cue.text)


def _if_said(words: list[tuple[str, float, float]], text: str) -> list[tuple[str, float, float]] | None:
    """The words of a text that was edited since are not its own."""
    key = sentence_key(text)
    return (
        words
        if words and all(sentence_key(word) in key for word, _, _ in words if any(map(str.isalnum, word)))
        else None
    )


def _as_cues(segments: list[Any], speaker: object = None) -> Cues:
    """Of segments in Whisper's form."""
    return [_cue(number, own, speaker, is_last=number == len(segments)) for number, own in enumerate(segments, start=1)]


def _cue(number: int, segment: Any, speaker: object, *, is_last: bool) -> Cue | BadCue:
    if not isinstance(segment, dict) or not isinstance(segment.get("text"), str):
        return BadCue(number, "the segment has no `text`; fix it")
    try:
        start, end = map(parse_time, _times(segment))
    except ValueError as error:
        return BadCue(number, f"{error}; fix the segment")
    if start is None or (end is None and not is_last):  # transformers gives no end if the speech runs to the very end
        return BadCue(number, "the segment's start or end is empty; add it")
    speaker, columns = segment.get("speaker", speaker), {name: segment.get(name) for name in _COLUMNS}
    columns |= {name: value for name, value in segment.items() if name.lower().startswith("chan")}
    words = [word for word in segment.get("words") or () if isinstance(word, dict)]
    voices = Counter(str(word["speaker"]) for word in words if word.get("speaker") is not None)
    if sum(count >= _LEAST_WORDS for count in voices.values()) > 1:
        speaker, columns["voices"] = None, ", ".join(voices)
    columns[WORD_TIMES] = _if_said(_timed_words(words, start), segment["text"])
    return Cue(number, start, end, " ".join(segment["text"].split()), _label(speaker), columns)


def _label(speaker: object) -> str | None:
    return None if speaker is None else str(speaker)


def _seconds(value: object) -> float:
    """Google leaves a zero out, and its clients write a time in several ways."""
    if isinstance(value, dict):
        return float(value.get("seconds", 0)) + float(value.get("nanos", 0)) / 1e9
    return parse_time(value) or 0.0


def _on_sides(channels: list[list[Cue | BadCue]]) -> Cues:
    """Where channels were recognised apart, each cue takes its own. Each has speakers of its own."""
    for number, cues in enumerate(channels if len(channels) > 1 else ()):
        for cue in (cue for cue in cues if isinstance(cue, Cue)):
            cue.columns["channel"], cue.speaker = number, f"{chr(ord('A') + number)}{cue.speaker or ''}"
    return [cue for cues in channels for cue in cues]


def _by_channel(segments: list[Document], channel_of: Callable[[Document], int]) -> Cues:
    numbers = [channel_of(own) for own in segments]
    rows = [(number, own | {"channel": None}) for number, own in zip(numbers, segments, strict=True)]
    count = min(max(numbers, default=0) + 1, 26)
    return _on_sides([_as_cues([own for number, own in rows if number == channel]) for channel in range(count)])


def _words_or_whole(words: list[Word], text: str) -> Cues:
    return [*join_words(words)] if words else [Cue(1, 0, None, " ".join(text.split()))] * bool(text.strip())


def _deepgram(document: Document) -> Cues:
    results = document["results"]
    if utterances := results.get("utterances"):
        return _by_channel([own | {"text": own["transcript"]} for own in utterances], lambda own: own.get("channel", 0))
    channels = []
    for best in (channel["alternatives"][0] for channel in results["channels"]):
        words = [
            Word(own.get("punctuated_word") or own["word"], own["start"], own["end"], _label(own.get("speaker")))
            for own in best.get("words") or ()
        ]
        channels.append(_words_or_whole(words, best["transcript"]))
    return _on_sides(channels)


def _assemblyai(document: Document) -> Cues:
    def in_seconds(item: Document) -> Document:
        words = list(map(in_seconds, item.get("words") or ()))
        return item | {"start": item["start"] / 1000, "end": item["end"] / 1000, "words": words}

    if segments := document.get("utterances") or document.get("sentences"):
        return _by_channel(list(map(in_seconds, segments)), lambda own: max(int(own.get("channel") or 1) - 1, 0))
    words = map(in_seconds, document["words"])
    return [*join_words([Word(own["text"], own["start"], own["end"], _label(own.get("speaker"))) for own in words])]


def _aws(document: Document) -> Cues:
    results = document["results"]
    if segments := results.get("audio_segments"):
        names = {"text": "transcript", "start": "start_time", "end": "end_time", "speaker": "speaker_label"}
        rows = [own | {ours: own.get(theirs) for ours, theirs in names.items()} for own in segments]
        return _by_channel(rows, lambda own: int(own.get("channel_label", "ch_0").removeprefix("ch_")))
    turns = (results.get("speaker_labels") or {}).get("segments", ())
    speakers = {item["start_time"]: item["speaker_label"] for turn in turns for item in turn["items"]}
    channels = sorted((results.get("channel_labels") or {}).get("channels", ()), key=lambda own: own["channel_label"])
    text = "" if channels else " ".join(own["transcript"] for own in results["transcripts"])
    return _on_sides([_words_or_whole(_aws_words(own, speakers), text) for own in channels or [results]])


def _aws_words(channel: Document, speakers: dict[str, str]) -> list[Word]:
    words: list[Word] = []
    for item in channel.get("items") or ():
        text = item["alternatives"][0]["content"]
        if "start_time" in item:
            speaker = item.get("speaker_label") or speakers.get(item["start_time"])
            words.append(Word(text, _seconds(item["start_time"]), _seconds(item["end_time"]), speaker))
        elif words:  # punctuation
            words[-1] = words[-1]._replace(text=words[-1].text + text)
    return words


def _inside_batch(document: Document) -> Document:
    """A batch of Google's version 2 has the results of each file under its address."""
    match next(iter(document["results"].values()), None) if isinstance(document.get("results"), dict) else None:
        case {"inlineResult": {"transcript": {"results": list()} as inner}} | {
            "transcript": {"results": list()} as inner
        }:
            return dict(inner)
    return document


def _google(document: Document) -> Cues:
    document = _inside_batch(document)
    results = [_camel_case(own) for own in document.get("response", document)["results"] if own.get("alternatives")]
    count = min(max(own.get("channelTag") or 1 for own in results), 26)
    channels = ([own for own in results if (own.get("channelTag") or 1) == tag] for tag in range(1, count + 1))
    return _on_sides([_google_channel(own) if own else [] for own in channels])


def _camel_case(item: Document) -> Document:
    return {re.sub(r"_([a-z])", lambda match: match[1].upper(), key): value for key, value in item.items()}


def _google_words(result: Document) -> Iterator[Word]:
    for own in map(_camel_case, result["alternatives"][0].get("words") or ()):
        times = (_seconds(own.get(f"{edge}Time", own.get(f"{edge}Offset"))) for edge in ("start", "end"))
        yield Word(
            own["word"], next(times), next(times), _label(own.get("speakerLabel") or own.get("speakerTag") or None)
        )


def _google_channel(results: list[Document]) -> Cues:
    """With speakers, the last result may have all words again. Without words, a result begins where the last ended."""
    words = [list(_google_words(own)) for own in results]
    if any(word.speaker for word in words[-1]):
        earlier = [word for own in words[:-1] for word in own]
        is_repeat = not earlier or words[-1][0].start <= earlier[0].start
        return [*join_words(words[-1] if is_repeat else [*earlier, *words[-1]])]
    segments, end = [], 0.0
    for result, own in zip(results, words, strict=True):
        text, start = result["alternatives"][0].get("transcript", ""), own[0].start if own else end
        end = own[-1].end if own else _seconds(result.get("resultEndTime", result.get("resultEndOffset")))
        timed = [{"word": word.text, "start": word.start, "end": word.end} for word in own]
        segments += [{"text": text, "start": start, "end": end, "words": timed}] * bool(text.strip())
    if not all(own["end"] for own in segments):
        return _words_or_whole([], " ".join(own["text"] for own in segments))
    return _as_cues(segments)
