"""lhotse manifests: recordings with supervisions, cuts, or Shar's cuts with their audio in tars."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from speechpack.core.errors import CorpusError, Fault, some
from speechpack.core.split_names import split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.json_rows import json_objects
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, with_segment
from speechpack.formats.pipes import refuse_url, understand
from speechpack.formats.timed.times import WORD_TIMES, seconds, word_times
from speechpack.storage.paths import basename, dirname

_KINDS = ("supervisions", "cuts", "recordings")  # a folder may hold the same corpus in each form
_CUT = re.compile(r'\{.*"(supervisions"\s*:\s*\[|type"\s*:\s*"\w+Cut")')
_ARRAY_OF_CUTS = re.compile(r'\s*\[\s*\{.*"(supervisions"\s*:\s*\[|type"\s*:\s*"\w+Cut")')
_SHAR_SOURCE = re.compile(r'"type"\s*:\s*"shar"')
_ROUNDING_S = 0.001  # lhotse rounds a cut's start to a sample, which shifts the supervisions in it
_ROW_ERRORS = (KeyError, TypeError, ValueError, AttributeError, IndexError)
_KEYS = ('"recording_id"', '"sources"', '"supervisions"')


def find(corpus: Corpus) -> list[str]:
    for kind in _KINDS:
        paths = corpus.named(rf"[^/]*{kind}[^/]*\.jsonl?")
        if lists := [path for path in paths if any(key in "".join(corpus.sample(path)[:30]) for key in _KEYS)]:
            return lists
    return [
        path for path in corpus.lists if corpus.mostly(path, _CUT) or _ARRAY_OF_CUTS.match("".join(corpus.sample(path)))
    ]


def _sibling(path: str, old: str, new: str) -> str:
    return f"{dirname(path)}/{basename(path).replace(old, new)}"


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    if corpus.archives.is_file(_sibling(path, "recordings", "supervisions")):
        path = _sibling(path, "recordings", "supervisions")
    recordings = {}
    if "supervisions" in basename(path) and '"supervisions"' not in "".join(corpus.sample(path)):
        if not corpus.archives.is_file(partner := _sibling(path, "supervisions", "recordings")):
            raise CorpusError(f"{path} needs {basename(partner)} beside it")
        recordings = {str(row.get("id")): row for _, row in json_objects(corpus, partner) if isinstance(row, dict)}
    stem = re.sub(r"(\.\d+)?\.json.*", "", basename(path))  # without a shard's number
    part = next((stem.partition(kind)[2].strip("_-.") for kind in _KINDS if kind in stem), "")
    is_shar = any(map(_SHAR_SOURCE.search, corpus.sample(path)[:30])) or corpus.archives.is_file(_shar_tar(path))
    split = part or split_named(corpus.name(path) if is_shar else stem)
    members = _shar_members(corpus, path) if is_shar else {}
    for number, row in json_objects(corpus, path):
        try:
            if isinstance(row, ListedUtterance):
                utterances = [row]
            else:
                row = _with_shar_source(row, members) if is_shar else row
                utterances = list(_utterances(corpus, row, recordings, path, number))
        except _ROW_ERRORS as error:
            utterances = [malformed(number, f"a field is missing or wrong ({error}); fix it")]
        for utterance in utterances:
            utterance.file, utterance.line, utterance.split = corpus.name(path), number, split
            yield utterance


def _shar_tar(path: str) -> str:
    """Shar keeps the audio of ``cuts.000007.jsonl.gz`` in ``recording.000007.tar``. Unsharded, it has no numbers."""
    number = re.search(r"\.\d+(?=\.json)", basename(path))
    return f"{dirname(path)}/recording{number[0] if number else ''}.tar"


def _enter_shar(corpus: Corpus, folder: str) -> None:
    tars = [path for path in corpus.closed_archives if dirname(path) == folder]
    corpus.explained.update(tars)
    fields = {basename(path).partition(".")[0] for path in corpus.named(r"[^/]+\.\d{6}\.(tar|jsonl)")}
    if others := sorted(fields - {"cuts", "recording"}):
        corpus.note(f"Shar's other fields are not read: {some(others)}")
    wanted = {_shar_tar(path) for path in find(corpus)}
    corpus.enter(path for path in tars if path in wanted)
    for path in () if corpus.given else set(tars) - wanted:
        if number := re.fullmatch(r"recording(\.\d+)\.tar", basename(path)):
            corpus.damaged.add(f"{folder}/cuts{number[1]}.jsonl.gz")


def _shar_members(corpus: Corpus, path: str) -> dict[str, str]:
    """The path of each cut's audio, by the cut's id."""
    corpus.once(_enter_shar, dirname(path))
    tar = _shar_tar(path)
    members = corpus.archives.indexes[tar].members if tar in corpus.archives.indexes else []
    corpus.explained.update(member.path for member in members)
    audio = (member.path for member in members if not member.path.endswith((".json", ".nodata", ".nometa")))
    return {name.removeprefix(f"{tar}/").rpartition(".")[0]: name for name in audio}


def _with_shar_source(cut: dict[str, Any], members: dict[str, str]) -> dict[str, Any]:
    """A cut whose source is its member of the tar, where there is one."""
    member = members.get(posixpath.normpath(str(cut["id"])).lstrip("/"))
    for source in (cut.get("recording") or {}).get("sources", ()):
        if source["type"] == "shar" and member:
            source |= {"type": "file", "source": member}
    return cut


def _utterances(
    corpus: Corpus, row: dict[str, Any], recordings: dict[str, Any], path: str, line: int
) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    if "recording_id" in row:
        yield _utterance(row, recordings.get(str(row["recording_id"])), 0, folder)
    elif "sources" in row:
        yield _utterance({"id": row["id"], "start": 0}, row, 0, folder)
    elif _is_plain_cut(row):
        for copy in _copies(row, path, line):
            if copy.is_alone or not _has_better_copy(corpus, copy):
                yield copy.utterance
    else:
        detail = f"a {row.get('type', 'MixedCut')} is not a plain slice; save its audio"
        yield ListedUtterance(str(row["id"]), Fault("unsupported_source", detail))


def _is_plain_cut(row: dict[str, Any]) -> bool:
    return row.get("type", "MonoCut") in ("MonoCut", "MultiCut", "Cut") and "tracks" not in row


class _Copy(NamedTuple):
    """A supervision as one cut lists it. lhotse repeats it, whole, in every cut that it overlaps."""

    utterance: ListedUtterance
    place: tuple[str, int]
    is_alone: bool
    """Whether it is the only supervision of its cut, and lies inside it."""
    misfit_s: float
    """How far its start and end are from the cut's."""


def _copies(cut: dict[str, Any], path: str, line: int) -> Iterator[_Copy]:
    whole = {key: cut.get(key) for key in ("id", "duration", "channel")} | {"start": 0}
    supervisions, cut_start = cut.get("supervisions") or [whole], seconds(cut["start"])
    shared = {key: value for key, value in (cut.get("custom") or {}).items() if isinstance(value, str | int | float)}
    shared.pop("normalized_text", None)  # the cut's text need not be that of each supervision
    for supervision in supervisions:
        supervision = {"channel": cut.get("channel"), **supervision}
        supervision["custom"] = shared | (supervision.get("custom") or {})
        utterance = _utterance(supervision, cut.get("recording"), cut_start, dirname(path))
        before = seconds(supervision["start"])
        after = seconds(cut.get("duration") or 0) - before - seconds(supervision.get("duration") or 0)
        is_alone = len(supervisions) == 1 and min(before, after) > -_ROUNDING_S
        yield _Copy(utterance, (path, line), is_alone, abs(before) + abs(after))


def _find_homes(corpus: Corpus, root: str) -> dict[str, _Copy]:
    """For each id that several cuts list, in any of the manifests, the copy that fits its cut best."""
    best: dict[str, _Copy] = {}
    repeated = set()
    for path in [corpus.given] if corpus.given else find(corpus):
        for line, row in json_objects(corpus, path):
            with suppress(*_ROW_ERRORS):  # ``read`` reports them
                copies = list(_copies(row, path, line)) if isinstance(row, dict) and _is_plain_cut(row) else []
                for copy in copies:
                    id = copy.utterance.id
                    if id in best:
                        repeated.add(id)
                    best[id] = min(best.get(id, copy), copy, key=lambda copy: (not copy.is_alone, copy.misfit_s))
    return {id: best[id] for id in repeated}


def _has_better_copy(corpus: Corpus, copy: _Copy) -> bool:
    """Whether another cut gives the same utterance. One that only has the same id is left to be reported."""
    home = corpus.once(_find_homes, corpus.root).get(copy.utterance.id)
    if home is None or home.place == copy.place:
        return False
    ours, theirs = copy.utterance, home.utterance
    return (
        (str(ours.audio), ours.segment.channel) == (str(theirs.audio), theirs.segment.channel)
        and (ours.transcript, ours.speaker) == (theirs.transcript, theirs.speaker)
        and abs(ours.segment.start - theirs.segment.start) < _ROUNDING_S
        and abs((ours.segment.end or 0) - (theirs.segment.end or 0)) < _ROUNDING_S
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
    start, duration = round(offset + seconds(supervision["start"]), 8), supervision.get("duration")
    if -_ROUNDING_S < start < 0:
        start = 0.0
    facts = extra(custom | {key: supervision.get(key) for key in ("language", "gender")} | _words(supervision, start))
    utterance = ListedUtterance(
        str(supervision["id"]), audio, text, raw, None if speaker is None else str(speaker), extra=facts
    )
    if not isinstance(audio, Fault) and isinstance(recording.get("duration"), int | float):
        utterance.listed_s = recording["duration"]
    return with_segment(utterance, start, None if duration is None else start + seconds(duration), channel)


def _words(supervision: dict[str, Any], start_s: float) -> dict[str, Any]:
    """Their times count from the start of the recording, even in a cut."""
    items = (supervision.get("alignment") or {}).get("word") or ()
    items = ((own["symbol"], own["start"], own["duration"]) if isinstance(own, dict) else own[:3] for own in items)
    words = word_times([[word, start, start + duration] for word, start, duration in items], start_s)
    return {WORD_TIMES: words} if words else {}


def _source(recording: Any, wanted: int | list[int] | None) -> tuple[str, int | None]:
    """The file that holds the wanted channels, and which of its own channels that is."""
    if recording is None:
        raise Fault("missing_audio", "its recording is in no manifest; add it, or remove the line")
    # Resampling keeps the times, and the recipe sets the rate.
    if changes := [step["name"] for step in recording.get("transforms") or () if step["name"] != "Resample"]:
        detail = f"the recording has transforms ({some(changes)}); save its audio with lhotse first"
        raise Fault("unsupported_source", detail)
    sources = recording["sources"]
    channels = [wanted] if isinstance(wanted, int) else wanted or sources[0]["channels"]
    source = next((source for source in sources if set(channels) <= set(source["channels"])), None)
    if source is None or len(channels) not in (1, len(source["channels"])):
        raise Fault("bad_channel", f"channels {channels} are not one channel, or all, of one file; choose one")
    if source["type"] == "shar":
        raise Fault("missing_audio", "its recording.*.tar is missing, or has no audio for it; fetch that again")
    if source["type"] not in ("file", "command"):
        raise Fault("unsupported_source", f"its audio is of type {source['type']!r}; save it as a file")
    name, channel = understand(source["source"]) if source["type"] == "command" else (str(source["source"]), None)
    refuse_url(name)
    is_picked = len(channels) < len(source["channels"])
    return name, source["channels"].index(channels[0]) if is_picked and channel is None else channel
