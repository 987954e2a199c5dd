"""Recordings in folders, with no list: alone, or each with a transcript beside it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from msgspec import structs

from speechpack.audio.names import audio_stem, without_audio_suffix
from speechpack.audio.recording import length_at
from speechpack.core.errors import CorpusError, Fault, attempt, some
from speechpack.core.split_names import KIND_FOLDER, is_subdivision, split_named
from speechpack.corpus.files import SIDECAR_SUFFIXES, Corpus, is_documentation
from speechpack.corpus.lists.columns import is_emotion
from speechpack.corpus.lists.json_rows import flat_rows, read_flat_rows
from speechpack.corpus.lists.rows import OWN_AUDIO
from speechpack.corpus.record import AudioName, ListedUtterance, extra, with_segment
from speechpack.corpus.tree import LIKE_AN_ID
from speechpack.formats.json_files import json_items
from speechpack.formats.kaldi import split_key
from speechpack.formats.tables.headers import by_names, names_text
from speechpack.formats.timed.labels import is_label_file
from speechpack.formats.timed.tiers import read_turns
from speechpack.storage.archives import ARCHIVE_NAME
from speechpack.storage.paths import basename, dirname
from speechpack.text.languages import are_languages
from speechpack.text.sentences import most


def find_audio(corpus: Corpus) -> list[str]:
    """Audio with no text. Folders below the root are kept as labels."""
    return [corpus.tree.root] if next(corpus.tree.visible_audio(), None) and not corpus.given else []


def read_audio(corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    if others := [path for path in corpus.tree.others if not is_documentation(path)]:
        corpus.note(f"no transcripts were recognised in {some(others)} (--prompts names a list)")
    for key, path in corpus.tree.audio.items():
        if not basename(key).startswith("._"):
            folder = basename(dirname(key))
            facts = None if split_named(folder) else extra({"label": folder})
            yield ListedUtterance(key, audio_of(corpus, key), split=split_named(dirname(key)), extra=facts, file=path)


def audio_of(corpus: Corpus, key: str) -> AudioName:
    """The key of ``a7.wav.wav`` is the name of another file, so it does not serve."""
    name = key if without_audio_suffix(key) == key else corpus.tree.audio.get(key, key)
    return AudioName(f"{corpus.tree.root}/{name}", corpus.tree.root)


_NO_SPEAKER = re.compile(rf"|data|{KIND_FOLDER.pattern}|(wavs?|audio|flac|mp3)[-_]?\d+(k|k?hz|00|050)", re.IGNORECASE)


def find_sidecar(corpus: Corpus) -> list[str]:
    """A transcript beside each recording (``.lab``, ``.txt`` or ``.json``), or a TextGrid whose tiers are speakers."""
    has_pair = not corpus.given and any(key in corpus.tree.audio for key, _ in sidecars(corpus))
    return [corpus.tree.root] if has_pair else []


def sidecars(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Each key with its best file. Text without audio counts only among files that are paired."""
    tree = corpus.tree
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for path in tree.others:
        stem, suffix = os.path.splitext(path)
        if suffix.lower() in SIDECAR_SUFFIXES:
            key, files = corpus.audio_key(stem), {suffix.lower(): tree.absolute(path)}
            key = key if key in tree.audio else without_audio_suffix(key)
            found[key] = found[key] | files if dirname(stem) == dirname(key) else files | found[key]  # the nearer wins
    paired = {(dirname(path), suffix) for key in found if key in tree.audio for suffix, path in found[key].items()}
    for key, files in found.items():
        for suffix in (suffix for suffix in SIDECAR_SUFFIXES if suffix in files):
            is_orphan = suffix == ".lab" or ((dirname(files[suffix]), suffix) in paired and not is_documentation(key))
            is_orphan &= os.path.splitext(key)[0] not in tree.audio  # a7.de.txt is a second text about a7.wav
            if (key in tree.audio or is_orphan) and _holds_transcript(corpus, files[suffix], suffix):
                yield key, files[suffix]
                break


def _holds_transcript(corpus: Corpus, path: str, suffix: str) -> bool:
    """A ``.lab`` file may hold an alignment, and a ``.json`` file only facts about the recording."""
    if suffix == ".lab":
        return not is_label_file(corpus.first_lines(path))
    if suffix == ".json":
        keys = re.findall(r'"([^"]{1,40})"\s*:', " ".join(corpus.first_lines(path)))
        return names_text(keys) or corpus.options.text_column in keys
    return True


def read_sidecar(corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    utterances = list(read_sidecars(corpus, sidecars(corpus)))
    texts = {path for path in corpus.tree.others if path.endswith(".txt")}
    if any(own.file.endswith(".lab") and f"{own.file[:-4]}.txt" in texts for own in utterances):
        corpus.note("where a recording has both a .lab and a .txt file, the .lab file is read")
    _remove_own_ids(corpus, [own for own in utterances if not isinstance(own.audio, Fault)])
    return iter(utterances)


def _remove_own_ids(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    """A transcript's own file may hold a line of a list: the id, and then the text."""
    firsts = [(own, split_key(own.transcript)[0]) for own in utterances if own.transcript and not own.line]
    named = [own for own, first in firsts if first == basename(own.id) and _is_an_id(first, own.transcript or "")]
    others = (pair for pair in firsts if pair[1] != basename(pair[0].id))
    if 2 * len(named) > len(utterances) > 1:
        corpus.note("each transcript begins with its own id, which is left out")
        for utterance in named:
            utterance.transcript = split_key(utterance.transcript or "")[1]
        for utterance, first in others:
            if LIKE_AN_ID.search(first) and corpus.tree.knows(first):
                utterance.doubt("broken_row", f"its text begins with the id {first!r} of another clip; rename the file")


def _is_an_id(first: str, text: str) -> bool:
    """A clip may well be named after its first word."""
    return bool(LIKE_AN_ID.search(first)) or text.startswith(f"{first}\t") or ("_" in first and text != first)


def read_sidecars(corpus: Corpus, files: Iterable[tuple[str, str]]) -> Iterator[ListedUtterance]:
    """The utterances of some keys, each given with its file."""
    root = corpus.tree.root
    in_json: list[tuple[ListedUtterance, dict[str, Any]]] = []
    for key, path in files:
        whole = _from_folders(corpus, key, path)
        if path.lower().endswith(".textgrid"):
            yield from _turns(corpus, whole, path)
        elif not path.lower().endswith(".json"):
            yield corpus.read_sidecar(whole, path)
        elif rows := _json_rows(corpus, path):
            in_json += [(whole, row | {OWN_AUDIO: audio_of(corpus, key).name}) for row in rows]
        else:
            whole.audio = Fault("bad_text", "the file is not a JSON object; fix it")
            yield whole
    yield from _from_json(corpus, root, in_json)


def _turns(corpus: Corpus, whole: ListedUtterance, path: str) -> Iterator[ListedUtterance]:
    def is_stereo() -> bool:
        audio = corpus.archives.file(corpus.tree.absolute(corpus.tree.audio.get(whole.id, whole.id)))
        return bool((length := length_at(audio, None)) and length.channels == 2)

    turns = attempt(read_turns, corpus.file(path), is_stereo)
    if not isinstance(turns, list):
        yield (
            structs.replace(whole, audio=turns)
            if isinstance(turns, Fault)
            else structs.replace(whole, transcript=turns)
        )
        return
    for tier, speaker, channel, (start, end, text) in turns:
        id = f"{whole.id}_{tier}_{round(start * 1000):08}"
        yield with_segment(
            structs.replace(whole, id=id, transcript=text, speaker=speaker or whole.speaker), start, end, channel
        )


def _from_folders(corpus: Corpus, key: str, path: str) -> ListedUtterance:
    """The whole recording."""
    (speaker, split), facts = speaker_and_split(corpus, key), extra(columns_of(corpus, key))
    return ListedUtterance(key, audio_of(corpus, key), None, None, speaker, split, extra=facts, file=corpus.name(path))


def speaker_and_split(corpus: Corpus, key: str) -> tuple[str | None, str | None]:
    """Those that the folders of a recording name."""
    while is_subdivision(ARCHIVE_NAME.sub("", basename(dirname(key)))):
        key = dirname(key)
    if "/" not in key:
        return None, None
    folder = ARCHIVE_NAME.sub("", basename(dirname(key)))
    is_split = split_named(folder) and not folder.istitle()  # Val is a person
    column = corpus.once(_column_of_folders, corpus.root)
    is_nobody = _NO_SPEAKER.fullmatch(folder) or is_split or column
    return None if is_nobody else folder, split_named(dirname(key) if is_split else dirname(dirname(key)))


def _column_of_folders(corpus: Corpus, root: str) -> str | None:
    """What the folders with the recordings are named for, if that is not people."""
    names = set(filterfalse(_NO_SPEAKER.fullmatch, map(basename, set(map(dirname, corpus.tree.audio)))))
    return "language" if are_languages(names) else "emotion" if len(names) > 1 and most(names, is_emotion) else None


def columns_of(corpus: Corpus, key: str) -> dict[str, str]:
    """Those that the folder of a recording gives."""
    column = corpus.once(_column_of_folders, corpus.root)
    return {column: basename(dirname(key))} if column and not _NO_SPEAKER.fullmatch(basename(dirname(key))) else {}


def _json_rows(corpus: Corpus, path: str) -> list[dict[str, Any]]:
    try:
        values = [value for _, value in json_items(corpus.file(path))]
    except CorpusError:
        return []
    return [row for value in values for row in flat_rows(value)] if all(isinstance(v, dict) for v in values) else []


def doubt_other_clips(corpus: Corpus, rows: Iterable[tuple[ListedUtterance, str, dict[str, Any]]]) -> None:
    """Each row lies beside the clip of that name. If most name their clip too, one that names another is misplaced."""
    agreeing, others = 0, []
    for utterance, name, row in rows:
        named = audio_stem(str(row.get(_key_of_audio(tuple(row)), "")))
        agreeing += named == name
        others += [(utterance, named)] if named != name and corpus.tree.knows(named) else []
    for utterance, named in others if agreeing > len(others) else ():
        utterance.doubt("broken_row", f"the JSON beside its audio names the clip {named!r}; rename or correct it")


@lru_cache(maxsize=64)
def _key_of_audio(keys: tuple[str, ...]) -> str:
    roles = by_names([key for key in keys if key != OWN_AUDIO])
    return roles.get("audio") or roles.get("id") or ""


def _from_json(
    corpus: Corpus, root: str, rows: list[tuple[ListedUtterance, dict[str, Any]]]
) -> Iterator[ListedUtterance]:
    """The files are read as the rows of one list, so that their keys mean the same in all."""
    utterances = list(read_flat_rows(corpus, f"{root}/*.json", ((0, row) for _, row in rows), audio=OWN_AUDIO))
    pairs = zip(rows, utterances, strict=True)
    doubt_other_clips(corpus, [(own, basename(whole.id), row) for (whole, row), own in pairs])
    for (whole, _), utterance in zip(rows, utterances, strict=True):
        utterance.id = whole.id if isinstance(utterance.audio, Fault) else ""  # the path, with a segment's start
        utterance.speaker, utterance.split = utterance.speaker or whole.speaker, utterance.split or whole.split
        utterance.file, utterance.extra = whole.file, extra(whole.extras() | utterance.extras())
        yield utterance
