"""Kaldi data directories: ``wav.scp``, with ``text``, ``utt2spk`` and ``segments``."""

import os
import re
from collections.abc import Iterator

from speechpack.audio.recording import Segment
from speechpack.audio.source import Member
from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus, existing, split_named
from speechpack.corpus.pipes import understand
from speechpack.corpus.record import WHOLE, AudioName, ListedUtterance, extra, malformed, seconds, with_segment
from speechpack.storage.textfiles import find_listed, split_key
from speechpack.storage.tree import basename, dirname

_CHANNELS = {"A": 0, "B": 1} | {str(number): number for number in range(256)}


def find(corpus: Corpus) -> list[str]:
    copies = re.compile(r"/(split\d+\w*/\d+|data/local/.*)/wav\.scp")  # for parallel jobs, and a recipe's drafts
    lists = corpus.named(r"wav\.scp")
    return [path for path in lists if not copies.search(path)] or lists


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    speakers, genders, languages = (
        dict(map(split_key, corpus.optional_lines(f"{folder}/{name}")))
        for name in ("utt2spk", "spk2gender", "utt2lang")
    )
    if all(id == speaker for id, speaker in speakers.items()):
        speakers = {}
    # A directory is a split, unless it is the corpus itself under some other name.
    split = basename(folder) if folder != corpus.root or split_named(basename(folder)) else None
    for utterance in _with_text(corpus, existing(f"{folder}/text"), _utterances(corpus, path)):
        utterance.speaker, utterance.split = speakers.get(utterance.id) or None, split
        utterance.extra = extra(
            {"gender": genders.get(utterance.speaker or ""), "language": languages.get(utterance.id)}
        )
        yield utterance


def _with_text(corpus: Corpus, path: str | None, utterances: Iterator[ListedUtterance]) -> Iterator[ListedUtterance]:
    if path is None:
        yield from utterances
        return
    texts: dict[str, tuple[int, str]] = {}
    for number, line in corpus.lines(path):
        id, text = split_key(line)
        if texts.setdefault(id, (number, text))[0] != number:
            fault = Fault("duplicate_id", f"line {texts[id][0]} has this id already; remove or rename one of them")
            yield ListedUtterance(id, fault, file=corpus.name(path), line=number)
    unused = set(texts)
    for utterance in utterances:
        utterance.transcript = texts.get(utterance.id, (0, ""))[1]
        unused.discard(utterance.id)
        yield utterance
    for id in sorted(unused):
        fault = Fault("missing_audio", "neither wav.scp nor segments has this id; add it, or remove the line")
        yield ListedUtterance(id, fault, file=corpus.name(path), line=texts[id][0])


def _utterances(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    recordings = (_recording(line, number, dirname(path)) for number, line in corpus.lines(path))
    segments = existing(f"{dirname(path)}/segments")
    if segments is None:
        yield from recordings
        return
    by_id: dict[str, ListedUtterance] = {}
    for recording in recordings:
        if (first := by_id.setdefault(recording.id, recording)).audio != recording.audio:
            first.audio = Fault("duplicate_id", f"wav.scp gives two files for {first.id!r}; keep one")
    for number, line in corpus.lines(segments):
        try:
            id, name, start, end, *channel = line.split()
            missing = Fault("missing_audio", f"wav.scp has no recording {name!r}; add it, or remove the line")
            recording = by_id.get(name) or ListedUtterance(name, missing)
            chosen = _CHANNELS[" ".join(channel)] if channel else None
            chosen = chosen if recording.segment.channel is None else recording.segment.channel
            utterance = ListedUtterance(id, recording.audio, line=number)
            with_segment(utterance, seconds(start), None if seconds(end) == -1 else seconds(end), chosen)
        except (ValueError, KeyError):
            utterance = malformed(number, "expected `utterance recording start end`, in seconds; fix the line")
        utterance.file = corpus.name(segments)
        yield utterance


def _recording(line: str, number: int, folder: str) -> ListedUtterance:
    id, value = split_key(line)
    if not value:
        return malformed(number, "expected an id and a path; fix the line")
    try:
        if value.endswith("|"):
            file, channel = understand(value)
            segment = WHOLE if channel is None else Segment(channel=channel)
            return ListedUtterance(id, AudioName(file, folder), segment=segment, line=number)
        if match := re.fullmatch(r"(.+):(\d{1,15})", value):
            return ListedUtterance(id, _in_archive(match[1], int(match[2]), folder), line=number)
    except Fault as fault:
        return ListedUtterance(id, Fault(fault.reason, fault.detail), line=number)
    return ListedUtterance(id, AudioName(value, folder), line=number)


def _in_archive(name: str, offset: int, folder: str) -> Member:
    path = find_listed(name, folder)
    if path is None or not os.access(path, os.R_OK):
        raise Fault("missing_audio", f"the archive {basename(name)!r} is missing; correct its path")
    with open(path, "rb") as file:
        head = os.pread(file.fileno(), 8, offset)
    if not head.startswith(b"RIFF"):
        raise Fault("not_audio", f"no WAV starts at byte {offset} of {basename(name)}; check the offset")
    return Member(os.path.abspath(path), str(offset), offset, 8 + int.from_bytes(head[4:], "little"))
