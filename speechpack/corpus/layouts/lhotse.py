"""lhotse manifests: recordings with supervisions, or cuts."""

import os
import re
from collections.abc import Iterator
from typing import Any

from speechpack.core.errors import CorpusError, Fault
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.pipes import understand
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, seconds, with_segment
from speechpack.storage.tree import basename, dirname

_KINDS = ("supervisions", "cuts", "recordings")  # a folder may hold the same corpus in each form
_CUT = re.compile(r'\{.*"(supervisions"\s*:\s*\[|type"\s*:\s*"\w+Cut")')
_KEYS = ('"recording_id"', '"sources"', '"supervisions"')


def find(corpus: Corpus) -> list[str]:
    for kind in _KINDS:
        paths = corpus.named(rf"[^/]*{kind}[^/]*\.jsonl?")
        if lists := [path for path in paths if any(key in "".join(corpus.sample(path)[:30]) for key in _KEYS)]:
            return lists
    return [path for path in corpus.lists if corpus.mostly(path, _CUT)]


def _sibling(path: str, old: str, new: str) -> str:
    return f"{dirname(path)}/{basename(path).replace(old, new)}"


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    if os.path.isfile(_sibling(path, "recordings", "supervisions")):
        path = _sibling(path, "recordings", "supervisions")
    recordings = {}
    if "supervisions" in basename(path):
        if not os.path.isfile(partner := _sibling(path, "supervisions", "recordings")):
            raise CorpusError(f"{path} needs {basename(partner)} beside it")
        recordings = {str(row.get("id")): row for _, row in corpus.objects(partner) if isinstance(row, dict)}
    stem = re.sub(r"(\.\d+)?\.json.*", "", basename(path))  # without a shard's number
    part = next((stem.partition(kind)[2].strip("_-.") for kind in _KINDS if kind in stem), "")
    for number, row in corpus.objects(path):
        try:
            utterances = (
                [row] if isinstance(row, ListedUtterance) else list(_utterances(row, recordings, dirname(path)))
            )
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            utterances = [malformed(number, f"a field is missing or wrong ({error}); fix it")]
        for utterance in utterances:
            utterance.file, utterance.line, utterance.split = (
                corpus.name(path),
                number,
                part or split_named(stem),
            )
            yield utterance


def _utterances(row: dict[str, Any], recordings: dict[str, Any], folder: str) -> Iterator[ListedUtterance]:
    if "recording_id" in row:
        yield _utterance(row, recordings.get(str(row["recording_id"])), 0, folder)
    elif "sources" in row:
        yield _utterance({"id": row["id"], "start": 0}, row, 0, folder)
    elif row.get("type", "MonoCut") in ("MonoCut", "MultiCut", "Cut"):
        whole = {key: row.get(key) for key in ("id", "duration", "channel")} | {"start": 0}
        for supervision in row.get("supervisions") or [whole]:
            supervision = {"channel": row.get("channel"), **supervision}
            yield _utterance(supervision, row.get("recording"), seconds(row["start"]), folder)
    else:
        yield ListedUtterance(
            str(row["id"]), Fault("unsupported_source", f"a {row['type']} is not a plain slice; save its audio")
        )


def _utterance(supervision: dict[str, Any], recording: Any, offset: float, folder: str) -> ListedUtterance:
    custom = dict(supervision.get("custom") or {})
    raw, speaker = supervision.get("text"), supervision.get("speaker")
    text = custom.pop("normalized_text", None) or raw
    if not isinstance(text, str | None) or not isinstance(raw, str | None):
        raise TypeError("the text is not a string")
    audio: AudioName | Fault
    try:
        name, channel = _source(recording, supervision.get("channel"))
        audio = AudioName(name, folder)
    except Fault as fault:
        audio, channel = Fault(fault.reason, fault.detail), None
    facts = extra(custom | {key: supervision.get(key) for key in ("language", "gender")})
    utterance = ListedUtterance(
        str(supervision["id"]), audio, text, raw, None if speaker is None else str(speaker), extra=facts
    )
    start, duration = round(offset + seconds(supervision["start"]), 8), supervision.get("duration")
    return with_segment(utterance, start, None if duration is None else start + seconds(duration), channel)


def _source(recording: Any, wanted: int | list[int] | None) -> tuple[str, int | None]:
    """The file that holds the wanted channels, and which of its own channels that is."""
    if recording is None:
        raise Fault("missing_audio", "its recording is in no manifest; add it, or remove the line")
    if recording.get("transforms"):
        raise Fault("unsupported_source", "the recording has transforms; save its audio with lhotse first")
    sources = recording["sources"]
    channels = [wanted] if isinstance(wanted, int) else wanted or sources[0]["channels"]
    source = next((source for source in sources if set(channels) <= set(source["channels"])), None)
    if source is None or len(channels) not in (1, len(source["channels"])):
        raise Fault("bad_channel", f"channels {channels} are not one channel, or all, of one file; choose one")
    if source["type"] not in ("file", "command"):
        raise Fault("unsupported_source", f"its audio is of type {source['type']!r}; save it as a file")
    name, channel = understand(source["source"]) if source["type"] == "command" else (str(source["source"]), None)
    is_picked = len(channels) < len(source["channels"])
    return name, source["channels"].index(channels[0]) if is_picked and channel is None else channel
