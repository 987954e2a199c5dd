"""Kaldi data directories: ``wav.scp``, with ``text``, ``utt2spk`` and ``segments``."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path

from speechpack.audio.recording import Segment
from speechpack.core.errors import Fault
from speechpack.core.split_names import split_named
from speechpack.corpus.channels import sides_in
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, with_segment
from speechpack.corpus.times import contradicts
from speechpack.formats.kaldi import split_key
from speechpack.formats.pipes import parse_command, refuse_url
from speechpack.formats.timed.times import OVERSHOOT_S, is_time, parse_time, seconds
from speechpack.storage.base_folder import locate_listed
from speechpack.storage.members import Member
from speechpack.storage.paths import absolute, basename, dirname
from speechpack.text.sentences import sentence_key

_CHANNELS = {"A": 0, "B": 1} | {str(number): number for number in range(256)}
_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}
_IN_ARCHIVE = re.compile(r"(.+):(\d{1,15})")


def find(corpus: Corpus) -> list[str]:
    copies = re.compile(r"/(split\d+\w*/\d+|data/local/.*)/wav\.scp")  # for parallel jobs, and a recipe's drafts
    lists = corpus.named(r"wav\.scp")
    return [path for path in lists if not copies.search(path)] or lists


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    speakers, genders, languages, durations = (
        dict(map(split_key, corpus.optional_lines(f"{folder}/{name}")))
        for name in ("utt2spk", "spk2gender", "utt2lang", "utt2dur")
    )
    corpus.explained.add(f"{folder}/spk2utt")
    by_speaker = map(split_key, corpus.optional_lines(f"{folder}/spk2utt"))
    inverted = ((id, speaker) for speaker, ids in by_speaker for id in ids.split())
    listed = chain(map(split_key, corpus.optional_lines(f"{folder}/utt2spk")), inverted)
    contested = {id for id, speaker in listed if speaker != speakers.get(id, speaker)}
    cut_off = _cut_off_speaker(corpus, corpus.existing(f"{folder}/utt2spk"), speakers)
    if all(id == speaker for id, speaker in speakers.items()):
        speakers = {}
    # A directory is a split, unless it is the corpus itself under some other name.
    split = basename(folder) if folder != corpus.root or split_named(basename(folder)) else None
    for utterance in _with_text(corpus, corpus.existing(f"{folder}/text"), _utterances(corpus, path)):
        utterance.speaker, utterance.split = speakers.get(utterance.id) or None, split
        if is_time(duration := durations.get(utterance.id)):
            _take_duration(utterance, parse_time(duration) or 0)
        if utterance.id in contested:
            utterance.doubt("duplicate_id", "utt2spk or spk2utt gives it a second speaker; correct the wrong line")
        if utterance.id == cut_off:
            utterance.doubt("broken_row", "utt2spk ends within its speaker's name; fetch it again")
        utterance.extra = extra(
            {"gender": genders.get(utterance.speaker or ""), "language": languages.get(utterance.id)}
        )
        yield utterance


def _cut_off_speaker(corpus: Corpus, path: str | None, speakers: Mapping[str, str]) -> str | None:
    """The last id of ``utt2spk``, if the file ends within the name of a speaker that other lines have."""
    if not path or not speakers or not corpus.file(path).ends_within_a_line():
        return None
    *others, name = speakers.values()
    return list(speakers)[-1] if name not in others and any(own.startswith(name) for own in others) else None


def _take_duration(utterance: ListedUtterance, listed_s: float) -> None:
    start, end = utterance.segment.start, utterance.segment.end
    if not utterance.is_cut:
        utterance.listed_s = listed_s or utterance.listed_s
    elif end is not None and contradicts(listed_s, end - start):
        what = f"utt2dur says {listed_s:.2f} s, and its segment lasts {end - start:.2f} s"
        utterance.doubt("duration_mismatch", f"{what}; correct the wrong one")


def _with_text(corpus: Corpus, path: str | None, utterances: Iterator[ListedUtterance]) -> Iterator[ListedUtterance]:
    if path is None:
        yield from utterances
        return
    texts: dict[str, tuple[int, str]] = {}
    differing: dict[str, int] = {}
    for number, line in corpus.lines(path):
        id, text = split_key(line)
        if texts.setdefault(id, (number, text))[0] != number:
            differing |= {id: number} if sentence_key(text) != sentence_key(texts[id][1]) else {}
            fault = Fault("duplicate_id", f"line {texts[id][0]} has this id already; remove or rename one of them")
            yield ListedUtterance(id, fault, file=corpus.name(path), line=number)
    unused, after_last = set(texts), list[ListedUtterance]()
    for utterance in utterances:
        after_last = [] if utterance.id in texts else after_last
        after_last.append(utterance)
        utterance.transcript = texts.get(utterance.id, (0, ""))[1]
        unused.discard(utterance.id)
        if line_number := differing.get(utterance.id):
            utterance.doubt("duplicate_id", f"line {line_number} of text gives it other words; remove the wrong line")
        yield utterance
    if len(after_last) > 2 and after_last[0].id in texts and corpus.file(path).ends_within_a_line():
        after_last[0].doubt("broken_row", "`text` ends within its line, and lacks the ids after it; fetch it again")
    for id in sorted(unused):
        fault = Fault("missing_audio", "neither wav.scp nor segments has this id; add it, or remove the line")
        yield ListedUtterance(id, fault, file=corpus.name(path), line=texts[id][0])


def _utterances(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    recordings = _recordings(corpus, path)
    segments = corpus.existing(f"{dirname(path)}/segments")
    if segments is None:
        yield from recordings
        return
    by_id: dict[str, ListedUtterance] = {}
    for recording in recordings:
        first = by_id.setdefault(recording.id, recording)
        if (first.audio, first.segment.channel) != (recording.audio, recording.segment.channel):
            first.audio = Fault("duplicate_id", f"wav.scp gives two files for {first.id!r}; keep one")
    for number, line in corpus.lines(segments):
        try:
            id, name, start, end, *channel = line.split()
            missing = Fault("missing_audio", f"wav.scp has no recording {name!r}; add it, or remove the line")
            recording = by_id.get(name) or ListedUtterance(name, missing)
            chosen = _CHANNELS[" ".join(channel)] if channel else None
            chosen = chosen if recording.segment.channel is None else recording.segment.channel
            utterance = ListedUtterance(id, recording.audio, line=number, listed_s=recording.listed_s)
            with_segment(utterance, seconds(start), None if seconds(end) == -1 else seconds(end), chosen)
            utterance.segment = utterance.segment.replace(
                overshoot_s=OVERSHOOT_S,
                expects_mono=recording.segment.expects_mono,
                side=recording.segment.side if chosen is None else None,
            )
        except (ValueError, KeyError):
            utterance = malformed(number, "expected `utterance recording start end`, in seconds; fix the line")
        utterance.file = corpus.name(segments)
        yield utterance


def _recordings(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    places = (_IN_ARCHIVE.fullmatch(split_key(line)[1]) for _, line in corpus.lines(path))
    archives = locate_listed((place[1] for place in places if place), folder, is_file=corpus.archives.is_file)
    sides = _sides_in_ids(corpus, path) | _read_sides(corpus, folder)
    durations = dict(map(split_key, corpus.optional_lines(f"{folder}/reco2dur")))
    for number, line in corpus.lines(path):
        id, value = split_key(line)
        if not value:
            yield malformed(number, "expected an id and a path; fix the line")
            continue
        try:
            audio, segment = _source(corpus, value, folder, archives, sides.get(id))
            listed_s = parse_time(durations[id]) if is_time(durations.get(id)) else None
            yield ListedUtterance(id, audio, segment=segment, line=number, listed_s=listed_s)
        except Fault as fault:
            yield ListedUtterance(id, Fault(fault.reason, fault.detail), line=number)


def _sides_in_ids(corpus: Corpus, path: str) -> dict[str, int]:
    """Where ``call-A`` and ``call-B`` are one file, they are its channels."""
    by_file = defaultdict[str, list[str]](list)
    for id, value in (split_key(line) for _, line in corpus.lines(path)):
        by_file[value].append(id)
    return {id: side for ids in by_file.values() if len(ids) > 1 for id, side in sides_in(ids).items()}


def _read_sides(corpus: Corpus, folder: str) -> dict[str, int]:
    """The channel of each recording in ``reco2file_and_channel``, whose lines are ``recording file side``."""
    rows = (line.split() for line in corpus.optional_lines(f"{folder}/reco2file_and_channel"))
    names = {row[0]: row[-1].upper() for row in rows if len(row) >= 3}
    channels = _CHANNELS if "0" in names.values() else _SIDES
    return {id: channels[name] for id, name in names.items() if name in channels}


def _source(
    corpus: Corpus, value: str, folder: str, archives: Mapping[str, Path], side: int | None
) -> tuple[AudioName | Member, Segment]:
    """The audio of an entry in ``wav.scp``, and its channel."""
    refuse_url(value)
    if value.endswith("|"):
        command = parse_command(value)
        if command.mixes or command.channel is not None:
            return AudioName(command.file, folder), Segment(channel=command.channel)
        return AudioName(command.file, folder), _one_channel(side)
    if place := _IN_ARCHIVE.fullmatch(value):
        return _in_archive(corpus, place[1], archives.get(place[1]), int(place[2])), _one_channel(side)
    return AudioName(value, folder), _one_channel(side)


@cache
def _one_channel(side: int | None) -> Segment:
    """A whole recording, of which Kaldi would take one channel. Its programs never mix."""
    return Segment(expects_mono=True, side=side)


def _in_archive(corpus: Corpus, name: str, path: Path | None, offset: int) -> Member:
    try:
        archive = corpus.archives.in_place(absolute(path or ""))
        with archive.open() as file:
            file.seek(offset)
            head = file.read(8)
    except (OSError, OverflowError):
        raise Fault("missing_audio", f"the archive {basename(name)!r} is missing; correct its path") from None
    if not head.startswith(b"RIFF"):
        raise Fault("not_audio", f"no WAV starts at byte {offset} of {basename(name)}; check the offset")
    size = min(8 + int.from_bytes(head[4:], "little"), archive.size - offset)
    return Member(f"{archive.path}:{offset}", archive.container, archive.offset + offset, size)
