"""The well-known corpora that a layout file cannot describe, each in the form in which it is published."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from speechpack.audio.names import without_audio_suffix
from speechpack.core.split_names import split_called, split_named
from speechpack.corpus.endings import Endings
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, with_segment
from speechpack.formats.json_files import streamed_items
from speechpack.formats.kaldi import split_key
from speechpack.formats.timed.times import seconds
from speechpack.storage.paths import basename, dirname
from speechpack.text.marks import without_tags

_SUBSET = re.compile(r"(train|dev|test)-(clean|other)(-\d+)?")


def _in_chapter(corpus: Corpus, path: str, utterance: ListedUtterance) -> ListedUtterance:
    """Set the speaker, split and gender from the id and from the folders above a chapter's file."""
    subset = dirname(dirname(dirname(path)))
    utterance.speaker = re.split("[-_]", utterance.id)[0]
    utterance.split = basename(subset) if _SUBSET.fullmatch(basename(subset)) else None
    utterance.extra = corpus.once(_genders, dirname(subset)).get(utterance.speaker)
    return utterance


def _genders(corpus: Corpus, root: str) -> dict[str, str | None]:
    tables = [path for name in ("SPEAKERS.TXT", "SPEAKERS.txt") if corpus.archives.is_file(path := Path(root, name))]
    rows = (line.split("|") for path in tables[:1] for line in corpus.optional_lines(str(path)))
    return {row[0].strip(): extra({"gender": row[1].strip()}) for row in rows if len(row) > 1}


_LIBRITTS_TEXT = ".normalized.txt"


def find_libritts(corpus: Corpus) -> list[str]:
    """LibriTTS and LibriTTS-R: LibriSpeech's folders, with a ``.trans.tsv`` in each chapter, or else sidecars."""
    tables = corpus.named(r"[^/]+\.trans\.tsv")
    chapters = set(map(dirname, tables))
    return tables + [path for path in corpus.named(r"[^/]+\.normalized\.txt") if dirname(path) not in chapters]


def read_libritts(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    if path.endswith(_LIBRITTS_TEXT):
        id = basename(path).removesuffix(_LIBRITTS_TEXT)
        raw = " ".join(corpus.optional_lines(f"{folder}/{id}.original.txt")) or None
        yield _in_chapter(
            corpus, path, corpus.read_sidecar(ListedUtterance(id, AudioName(id, folder), None, raw), path)
        )
        return
    for number, line in corpus.lines(path):
        id, *texts = (cell.strip() for cell in line.split("\t"))
        if len(texts) > 2 or " " in id:
            yield malformed(number, "expected an id, the text and its normalised form, separated by tabs")
        else:
            raw, text = (texts or [""])[0], (texts or [""])[-1]
            yield _in_chapter(corpus, path, ListedUtterance(id, AudioName(id, folder), text, raw, line=number))


_COMMON_VOICE_HEADER = re.compile(r'"?client_id\W+(path|audio_id\W+audio_file)\W')
_REPORTS = re.compile(r"reported", re.IGNORECASE)  # lists of complaints, whose only text is the question that was asked
_SPLITS = ("train", "dev", "test")


def _stem(path: str) -> str:
    return basename(path).partition(".")[0]


def find_commonvoice(corpus: Corpus) -> list[str]:
    """Common Voice: ``train.tsv``, ``dev.tsv`` and ``test.tsv`` beside ``clips/``."""
    return [path for path in corpus.lists if any(map(_COMMON_VOICE_HEADER.match, corpus.sample(path)[:4]))]


def choose_commonvoice(corpus: Corpus, lists: list[str]) -> list[str]:
    corpus.explained.update(lists)
    lists = [path for path in lists if corpus.given or not _REPORTS.search(basename(path))]
    if corpus.given or corpus.options.splits:
        return [path for path in lists if _stem(path) in corpus.options.splits] or lists
    # validated.tsv holds the three splits again, with more clips of their speakers.
    with_splits = {dirname(path) for path in lists if _stem(path) in _SPLITS}
    chosen = [p for p in lists if _stem(p) in (_SPLITS if dirname(p) in with_splits else ("validated",))] or lists
    if rest := sorted({basename(path) for path in lists if path not in chosen}):
        corpus.note(f"not read: {', '.join(rest)} (choose one with --split, such as --split validated)")
    return chosen


def read_commonvoice(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    is_split = _stem(path) in (*_SPLITS, *corpus.options.splits)
    held_out = dict(_held_out_clips(corpus, dirname(path))) if _stem(path) == "validated" else {}
    for utterance in read_table(corpus, path):
        if is_split:
            utterance.split = _stem(path)
        if isinstance(utterance.audio, AudioName):
            utterance.official_split = held_out.get(utterance.audio.name)
            utterance.listed_s = corpus.once(_clip_durations, dirname(path)).get(utterance.audio.name)
        yield utterance


def _clip_durations(corpus: Corpus, folder: str) -> dict[str, float]:
    rows = map(split_key, corpus.optional_lines(f"{folder}/clip_durations.tsv"))
    return {name: int(ms) / 1000 for name, ms in rows if ms.isdecimal() and len(ms) < 10}


def _held_out_clips(corpus: Corpus, folder: str) -> Iterator[tuple[str, str]]:
    """The name and the split of each clip in ``dev.tsv`` and ``test.tsv``."""
    for split in ("dev", "test"):
        if path := corpus.existing(f"{folder}/{split}.tsv"):
            yield from ((row.audio.name, split) for row in read_table(corpus, path) if isinstance(row.audio, AudioName))


_FLEURS_ROW = re.compile(r'\d+\t"?\d+\.wav"?\t.*\t(\d+\t"?(MALE|FEMALE|OTHER)"?$|.{500})')
_FLEURS_LANGUAGE = re.compile(r"[a-z]{2,3}(_[a-z]{4})?_([a-z]{2}|\d{3})")


def find_fleurs(corpus: Corpus) -> list[str]:
    """FLEURS: ``<language>/<split>.tsv``, with the audio in ``audio/<split>.tar.gz`` or unpacked beside that.

    Once one split shows the layout, the others in its folder are read too, whatever has become of them.
    """
    named = corpus.named(r"(train|dev|test)\.tsv")
    folders = {dirname(path) for path in named if corpus.mostly(path, _FLEURS_ROW)}
    return [path for path in named if dirname(path) in folders]


def choose_fleurs(corpus: Corpus, lists: list[str]) -> list[str]:
    """Only the splits that are wanted are unpacked."""
    corpus.explained.update(lists, (f"{_audio_folder(path)}.tar.gz" for path in lists))
    return [path for path in lists if split_named(basename(path)) in corpus.options.splits] or lists


def _audio_folder(path: str) -> str:
    return f"{dirname(path)}/audio/{basename(path).partition('.')[0]}"


def read_fleurs(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = _audio_folder(path)
    if corpus.tree.relative(folder) not in corpus.tree.audio_folders:
        corpus.enter({f"{folder}.tar.gz"}.intersection(corpus.closed_archives))
    if f"{folder}.tar.gz" in corpus.archives.indexes:
        folder = f"{folder}.tar.gz/{basename(folder)}"
    language = name if _FLEURS_LANGUAGE.fullmatch(name := basename(dirname(path))) else None
    for utterance in read_table(corpus, path):
        if isinstance(utterance.audio, AudioName):
            if corpus.tree.relative(folder) in corpus.tree.audio_folders:
                utterance.audio = AudioName(utterance.audio.name, folder)
            utterance.extra = extra(utterance.extras() | {"language": language})
        yield utterance


def find_aishell(corpus: Corpus) -> list[str]:
    """AISHELL-1: one transcript file, and ``wav/<split>/<speaker>/``, which comes as an archive for each speaker."""
    return corpus.named(r"aishell_transcript[^/]*\.txt")


def _enter_speakers(corpus: Corpus) -> None:
    """Enter the archives of the speakers that are not unpacked."""
    archives = [path for path in corpus.closed_archives if basename(dirname(path)) == "wav"]
    corpus.explained.update(archives)
    unpacked = set(map(basename, corpus.tree.audio_folders))
    corpus.enter(path for path in archives if basename(path).partition(".")[0] not in unpacked)


def read_aishell(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    _enter_speakers(corpus)
    keys = Endings(corpus.tree.audio)
    for number, line in corpus.lines(path):
        id, text = split_key(line)
        found = keys.only([id])
        audio = AudioName(corpus.tree.absolute(found) if found else id, corpus.tree.root)
        split = split_called(basename(dirname(dirname(found or ""))))
        speaker = id[6:11] if id.startswith("BAC009S") else basename(dirname(found or "")) or None
        yield ListedUtterance(id, audio, text, speaker=speaker, split=split, line=number)


_AISHELL3_LINE = re.compile(r"\S+\.wav\s+(\S+ [a-z]+[1-5]\b ?)+$")
_SPEAKER_CHARACTERS = 7


def find_aishell3(corpus: Corpus) -> list[str]:
    """AISHELL-3: ``content.txt`` beside ``wav/<speaker>/``, with the pinyin after each character."""
    return [path for path in corpus.named(r"content\.txt") if corpus.mostly(path, _AISHELL3_LINE)]


def read_aishell3(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path)
    corpus.explained.add(f"{folder}/label_train-set.txt")  # the same texts, with marks of prosody
    for number, line in corpus.lines(path):
        name, *words = line.split()
        if len(words) % 2:
            yield malformed(number, "expected a file, and then each character with its pinyin; fix the line")
            continue
        id, text, facts = without_audio_suffix(name), "".join(words[::2]), extra({"pinyin": " ".join(words[1::2])})
        speaker, split = id[:_SPEAKER_CHARACTERS], split_named(basename(folder))
        yield ListedUtterance(
            id, AudioName(name, folder), text, " ".join(words), speaker, split, extra=facts, line=number
        )


_BAKER_LINES = re.compile(r"\S+\t\S[^\t\n]*\n\s+[a-z]+[1-6]\b")


def find_baker(corpus: Corpus) -> list[str]:
    """Baker (BZNSYP): a line with the id and the text, then an indented line with its pinyin."""
    return [path for path in corpus.lists if _has_pinyin_lines(corpus.sample(path))]


def _has_pinyin_lines(lines: list[str]) -> bool:
    pairs = sum(bool(_BAKER_LINES.match(f"{first}\n{second}")) for first, second in pairwise(lines))
    return pairs > 0 and 3 * pairs >= len(lines)


def read_baker(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    utterances: list[ListedUtterance] = []
    folder = dirname(path).removesuffix("/ProsodyLabeling")
    for number, line in corpus.file(path).numbered_lines():
        id, has_tab, text = line.strip().partition("\t")
        if not id:
            continue
        if line[0].isspace() and not has_tab and utterances and not utterances[-1].extra:
            utterances[-1].extra = extra({"pinyin": id})
        elif has_tab:
            utterances.append(ListedUtterance(id, AudioName(id, folder), text.strip(), line=number))
        else:
            utterances.append(malformed(number, "expected an id, a tab and the text; fix the line"))
    return iter(utterances)


_GIGASPEECH_START = re.compile(r'\{[^\[]*"audios"\s*:\s*\[\s*\{.*"text_tn"')


def find_gigaspeech(corpus: Corpus) -> list[str]:
    """GigaSpeech: one JSON document of several gigabytes, which lists the segments of long recordings."""
    return [
        path for path in corpus.lists if _GIGASPEECH_START.match("".join(map(str.strip, corpus.sample(path)))[:20_000])
    ]


def read_gigaspeech(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    corpus.note("tags such as <COMMA> are read as punctuation; raw_transcript keeps them")
    wanted, number = {name.upper(): name for name in corpus.options.splits}, 0
    for recording in streamed_items(corpus.file(path), "audios.item"):
        segments = recording.get("segments") if isinstance(recording, dict) else None
        for segment in segments if isinstance(segments, list) else [None]:
            number += 1
            try:
                utterance = _gigaspeech_segment(recording, segment, dirname(path), wanted)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                utterance = malformed(number, f"a segment's field is missing or wrong ({error}); fix it")
            if utterance is None:
                corpus.note("segments of only silence, music or noise are no utterances")
                continue
            utterance.line = number
            yield utterance


def _gigaspeech_segment(recording: Any, segment: Any, folder: str, wanted: dict[str, str]) -> ListedUtterance | None:
    raw = " ".join(segment["text_tn"].split())
    if not (text := without_tags(raw)) and raw:
        return None
    # The training subsets lie inside each other, so one is a split only when the user asks for it.
    subsets = [name.strip("{}") for name in segment.get("subsets") or recording.get("subsets") or ()]
    usual = "dev" if "DEV" in subsets else "test" if "TEST" in subsets else "train"
    split = next((wanted[name] for name in subsets if name in wanted), usual)
    speaker = None if segment.get("speaker") in (None, "", "N/A") else str(segment["speaker"])
    facts = extra({"subsets": " ".join(subsets), "source": recording.get("source")})
    audio = AudioName(str(recording["path"]), folder)
    utterance = ListedUtterance(str(segment["sid"]), audio, text, raw, speaker, split, extra=facts)
    return with_segment(utterance, seconds(segment["begin_time"]), seconds(segment["end_time"]))
