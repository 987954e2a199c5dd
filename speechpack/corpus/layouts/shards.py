"""Tar shards: WebDataset's, and NeMo's tarred sets."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, tee
from typing import Any

from speechpack.audio.names import audio_stem, without_audio_suffix
from speechpack.core.errors import CorpusError, Fault, some, with_remedies
from speechpack.core.limits import MAX_TRANSCRIPT_CHARACTERS
from speechpack.core.split_names import split_named
from speechpack.corpus.doubts import MOST_UNLIKE, doubt_other_texts
from speechpack.corpus.files import Corpus, is_documentation
from speechpack.corpus.layouts.folders import doubt_other_clips, speaker_and_split
from speechpack.corpus.lists.json_rows import Sample, json_objects, read_flat_rows, read_samples
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.formats.tables.headers import names_text
from speechpack.storage import system
from speechpack.storage.files import Damaged, digest_of_open
from speechpack.storage.members import Member
from speechpack.storage.paths import basename, dirname, is_in_visible_folder
from speechpack.storage.textfiles import decode

_KEY = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)")  # up to the first dot of the last part
_LIST = re.compile(r"\.([tcp]sv|jsonl|scp|xlsx|stm|textgrid)(\.gz)?$|(^|/)(prompts|metadata)\.txt$", re.IGNORECASE)
_TRANSCRIPT_FIELDS = ("txt", "text", "lab", "trans", "transcript", "transcription", "sentence")
_OTHER_TEXT_FIELDS = ("cls", "id", "speaker", "speaker_id", "spk", "lang", "language")
_MAX_FIELD_BYTES = 40 * MAX_TRANSCRIPT_CHARACTERS
_SAMPLES_LOOKED_AT = 20


def _shards(corpus: Corpus) -> list[str]:
    """The tars that are the corpus, or lie in it."""
    indexes = corpus.archives.indexes
    paths = [path for path in indexes if corpus.tree.relative(path) is not None and not indexes[path].is_zip]
    return sorted(path for path in paths if any(map(_is_audio, indexes[path].members)))


def _is_audio(member: Member) -> bool:
    return without_audio_suffix(member.path) != member.path


def find_webdataset(corpus: Corpus) -> list[str]:
    """WebDataset: tar shards in which a recording, its ``.json`` and its ``.txt`` share a key."""
    shards = [] if corpus.given else _shards(corpus)
    if not shards:
        return []
    names = [member.path.removeprefix(f"{shards[0]}/") for member in corpus.archives.indexes[shards[0]].members]
    is_a_folder = shards == [corpus.root] and any("/" in name for name in names)  # other layouts read its folders
    if is_a_folder or any(map(_LIST.search, names)):
        return []
    try:
        samples = [own for shard in shards[:3] for own in islice(_samples(corpus.scratch(), shard), _SAMPLES_LOOKED_AT)]
    except CorpusError:  # they are samples, and reading them says what is wrong
        return [corpus.root]
    chosen = corpus.options.text_column
    with_text = [
        sample
        for sample in samples
        if sample.columns and not isinstance(sample.audio, Fault)
        if names_text(sample.columns) or chosen in sample.columns
    ]
    return [corpus.root] if 2 * len(with_text) >= len(samples) > 0 else []


def read_webdataset(corpus: Corpus, place: str) -> Iterator[ListedUtterance]:
    shards = _shards(corpus)
    corpus.explained.update(member.path for shard in shards for member in corpus.archives.indexes[shard].members)
    utterances = read_samples(corpus, "*.tar", (sample for shard in shards for sample in _samples(corpus, shard)))
    with_two = ((own, own.extras().get("txt")) for own in utterances if own.extra and '"txt"' in own.extra)
    doubt_other_texts(with_two, MOST_UNLIKE * len(utterances), "its .txt")
    with_columns = (own for own in utterances if own.extra and isinstance(own.audio, Member))
    doubt_other_clips(corpus, ((own, audio_stem(own.path), own.extras()) for own in with_columns))
    replaced = [(shard, member) for shard in shards for member in _replaced_audio(corpus, shard)]
    paths = {member.path for _, member in replaced}
    detail = "another sample of the shard has its key; give each its own"
    for own in (own for own in utterances if isinstance(own.audio, Member) and own.path in paths):
        own.doubt("duplicate_id", detail)
    for shard, member in replaced:
        id = without_audio_suffix(member.path.removeprefix(f"{shard}/"))
        utterances.append(ListedUtterance(id, Fault("duplicate_id", detail), file=corpus.name(shard)))
    return iter(utterances)


def _replaced_audio(corpus: Corpus, shard: str) -> Iterator[Member]:
    """The recordings whose name comes again in their shard, with other bytes."""
    index = corpus.archives.indexes[shard]
    members = {member.path: member for member in index.members} if index.replaced else {}
    for old in filter(_is_audio, index.replaced):
        if old.path not in members or _digest(old) != _digest(members[old.path]):
            yield old


def _digest(member: Member) -> object:
    with suppress(Damaged), member.open() as file:
        return digest_of_open(file)
    return None


def _samples(corpus: Corpus, shard: str) -> Iterator[Sample]:
    members = corpus.archives.indexes[shard].members
    keys: dict[str, dict[str, Member]] = defaultdict(dict)
    for member in members:
        name = member.path.removeprefix(f"{shard}/")
        if (match := _KEY.fullmatch(name)) and is_in_visible_folder(name):
            keys[match[1]][match[2]] = member
    file, line = corpus.name(shard), 0
    with open(members[0].container, "rb", buffering=0) as container:
        for key, fields in keys.items():
            for name, audio, own in _recordings(corpus, key, fields):
                line += 1
                speaker, split = speaker_and_split(corpus, name)
                columns = _columns(corpus, container.fileno(), own)
                if isinstance(columns, Fault):
                    yield Sample(columns, None, name, file, line, split or split_named(file))
                elif audio or (columns and not is_documentation(key)):
                    located = audio or Fault("missing_audio", "the shard has no audio for it; fetch the shard again")
                    yield Sample(located, columns, name, file, line, split or split_named(file), speaker)


def _recordings(
    corpus: Corpus, key: str, fields: dict[str, Member]
) -> Iterator[tuple[str, Member | None, dict[str, Member]]]:
    """Each recording of a key, with its name and its other fields.

    Names with dots of their own, as in ``a.1.wav`` and ``a.1.txt``, share a key but are told apart.
    """
    audio = {field.rpartition(".")[0]: member for field, member in fields.items() if _is_audio(member)}
    others = {field: member for field, member in fields.items() if not _is_audio(member)}
    if not audio:
        yield key, None, others
    by_stem: dict[str, dict[str, Member]] = defaultdict(dict)
    for field, member in others.items():
        stem, _, suffix = field.rpartition(".")
        is_own = stem and stem in audio
        by_stem[stem if is_own else ""][suffix if is_own else field] = member
    sharing = [stem for stem in audio if stem == "" or stem not in by_stem]
    if len(sharing) > 1 and by_stem.get(""):
        spoken = _spoken_one(corpus, sharing)
        audio = {stem: member for stem, member in audio.items() if stem == spoken or stem not in sharing}
    for stem, member in audio.items():
        has_own_name = stem and (len(audio) > 1 or stem in by_stem)
        yield f"{key}.{stem}" if has_own_name else key, member, by_stem.get(stem) or by_stem.get("", {})


def _spoken_one(corpus: Corpus, stems: list[str]) -> str:
    """Which of a sample's recordings its text is about. Another may be a reference, or an answer."""
    corpus.used_options.add("audio_column")
    wanted = [corpus.options.audio_column] if corpus.options.audio_column else ["", "audio"]
    if (chosen := next((stem for stem in wanted if stem in stems), None)) is None:
        error = CorpusError(f"{corpus.root}: samples have several recordings ({some(stems)}); see --audio-column")
        raise with_remedies(error, *(["--audio-column", stem] for stem in stems[:4] if stem))
    others = some(f".{stem}" for stem in stems if stem and stem != chosen)
    corpus.note(f"the samples' other recordings are not packed: {others} (--audio-column overrides this)")
    return chosen


def _columns(corpus: Corpus, descriptor: int, fields: dict[str, Member]) -> dict[str, Any] | Fault:
    columns: dict[str, Any] = {}
    transcript = None
    for field, member in sorted(fields.items(), key=lambda pair: "." in pair[0]):  # a plain .json or .txt comes first
        name, _, suffix = field.lower().rpartition(".")
        if suffix not in ("json", *_TRANSCRIPT_FIELDS, *_OTHER_TEXT_FIELDS):
            corpus.note(f"the shards' field .{suffix[:20]} is not kept")
            continue
        data = system.pread(descriptor, min(member.size, _MAX_FIELD_BYTES), member.offset)
        if len(data) < member.size:
            return Fault("truncated", f"its .{field} is cut short or over 4 MB; fetch the shard again")
        try:
            text = decode(data, corpus.options.encoding)
            value = json.loads(text) if suffix == "json" else " ".join(filter(None, map(str.strip, text.split("\n"))))
        except (ValueError, RecursionError):
            return Fault("bad_text", f"its .{field} is damaged, or is not UTF-8; fix it, or give --encoding")
        if isinstance(value, dict):
            is_second = name and names_text(value) and (transcript is not None or names_text(columns))
            columns |= {f"{name}.{key}" if is_second or key in columns else key: own for key, own in value.items()}
        elif not name and suffix in _TRANSCRIPT_FIELDS:
            transcript = value
        else:
            columns[name or suffix] = value
    if transcript is not None and not names_text(key for key in columns if "." not in key):
        columns["text"] = transcript
    elif transcript is not None and transcript.split() not in (str(value).split() for value in columns.values()):
        corpus.note("where a sample's .json and .txt differ, the transcript is the .json's; `txt` keeps the other")
        columns["txt"] = transcript
    return columns


_NEMO_ROW = re.compile(r'(?=\{.*"shard_id"\s*:)(?=\{.*"audio_filepath"\s*:)|\{.{1990}')
_WHOLE_MANIFEST = re.compile(r"tarred_audio_manifest(?:_version_(\d+))?\.json")
_NEMO_SHARD = re.compile(r"audio_\d+\.tar")
_LATER_SEGMENT = re.compile(r"-sub\d+(?=\.[^.]*$|$)")


def _home(manifest: str) -> str:
    """The folder of a manifest's set."""
    folder = dirname(manifest)
    return dirname(folder) if basename(folder) == "sharded_manifests" else folder


def _version(manifest: str) -> int:
    """Each version repeats the rows of the one before. Manifests of single shards come below all versions."""
    match = _WHOLE_MANIFEST.fullmatch(basename(manifest))
    return int(match[1] or 0) if match else -1


def find_nemo_tarred(corpus: Corpus) -> list[str]:
    """NeMo's tarred sets: ``audio_0.tar`` and so on, or their contents, with manifests that have ``shard_id``."""
    return [
        path for path in corpus.lists if corpus.mostly(path, _NEMO_ROW) and '"shard_id"' in "".join(corpus.sample(path))
    ]


def choose_nemo_tarred(corpus: Corpus, lists: list[str]) -> list[str]:
    corpus.explained.update(lists, (f"{_home(path)}/metadata.yaml" for path in lists))
    newest: dict[str, int] = {}
    for path in lists:
        newest[_home(path)] = max(newest.get(_home(path), -1), _version(path))
    return [path for path in lists if _version(path) == newest[_home(path)]]


def _enter_shards(corpus: Corpus, home: str) -> None:
    """Enter a set's shards, unless the user has unpacked them."""
    shards = [
        path for path in corpus.closed_archives if dirname(path) == home and _NEMO_SHARD.fullmatch(basename(path))
    ]
    corpus.explained.update(shards)
    if corpus.tree.relative(home) not in corpus.tree.audio_folders:
        corpus.enter(shards)


def read_nemo_tarred(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    home = _home(path)
    corpus.once(_enter_shards, home)
    ours, theirs = tee(json_objects(corpus, path))
    for (_, row), utterance in zip(ours, read_flat_rows(corpus, path, theirs, "audio_filepath"), strict=True):
        if isinstance(row, dict) and isinstance(utterance.audio, AudioName):
            name, shard = utterance.audio.name, f"{home}/audio_{row.get('shard_id')}"
            # A file with several segments is stored once, and later rows only pretend to name others.
            name = name if corpus.tree.knows(name) else _LATER_SEGMENT.sub("", name)
            folder = f"{shard}.tar" if f"{shard}.tar" in corpus.archives.indexes else shard
            utterance.audio = AudioName(name, folder if folder != shard or os.path.isdir(shard) else home)
        yield utterance
