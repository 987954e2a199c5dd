"""Layouts that are a list and no more: each says how its lists are found, and their columns say the rest."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from speechpack.audio.names import AUDIO_SUFFIXES, clean_path, without_audio_suffix
from speechpack.core.errors import CorpusError, SpeechpackError, some, with_remedies
from speechpack.core.split_names import split_named
from speechpack.corpus.checks import SPEAKER_FILE_NAME, TRANSCRIPT_FILE_NAME
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import timed
from speechpack.corpus.layouts.folders import find_sidecar
from speechpack.corpus.layouts.toolkits import find_stm
from speechpack.corpus.lists.columns import is_prose
from speechpack.corpus.lists.json_rows import json_objects, json_rows, read_objects
from speechpack.corpus.lists.rows import SEGMENT_COLUMNS
from speechpack.corpus.lists.tables import read_table, read_workbook, sniff
from speechpack.corpus.record import ListedUtterance
from speechpack.formats.json_files import is_json
from speechpack.formats.manifest import read_manifest
from speechpack.formats.tables.arrow import parquet_rows
from speechpack.formats.tables.cells import split_at_any
from speechpack.formats.tables.headers import by_names, names_text
from speechpack.formats.tables.workbook import WORKBOOK, is_workbook
from speechpack.storage.paths import basename, dirname


def find_audiofolder(corpus: Corpus) -> list[str]:
    """Hugging Face audiofolder: ``metadata.csv``, ``.jsonl`` or ``.parquet`` with a ``file_name`` column."""
    if corpus.given and corpus.given.endswith(".parquet"):  # it has no audio inside, or an earlier layout had taken it
        return [corpus.given]
    return [
        path
        for path in corpus.named(r"metadata\.(csv|jsonl|parquet)")
        if path.endswith(".parquet") or any("file_name" in line for line in corpus.sample(path)[:4])
    ]


def read_audiofolder(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    utterances: Iterator[ListedUtterance]
    if path.endswith(".parquet"):
        utterances = read_objects(corpus, path, parquet_rows(corpus.archives.file(path)))
    elif is_json(corpus.sample(path)):
        utterances = read_objects(corpus, path, json_objects(corpus, path))
    else:
        utterances = read_table(corpus, path)
    own_split = split_named(name) if (name := basename(dirname(path))).isalpha() else None
    for utterance in utterances:
        folders = getattr(utterance.audio, "name", "").rpartition("/")[0]
        utterance.split = utterance.split or split_named(folders) or own_split
        yield utterance


def find_ljspeech(corpus: Corpus) -> list[str]:
    """LJSpeech, its home-made forms, and Piper's: ``metadata.csv`` with pipes, beside ``wavs/``."""
    lists = corpus.named(r"metadata\.(csv|txt)") or corpus.named(r"metadata[^/]*\.(csv|txt)")
    return [path for path in lists if (found := sniff(corpus, path)) and found.sign == "|"]


_FILELIST_LINE = re.compile(rf"[^|\t]+\.(npy|{'|'.join(AUDIO_SUFFIXES)})\s*\|", re.IGNORECASE)


def find_filelist(corpus: Corpus) -> list[str]:
    """Tacotron and VITS filelists: ``path|text`` or ``path|speaker|text``, a file for each split."""
    return [path for path in corpus.lists if corpus.mostly(path, _FILELIST_LINE)]


def choose_filelist(corpus: Corpus, lists: list[str]) -> list[str]:
    with_audio = [path for path in lists if any(corpus.tree.knows(line.split("|")[0]) for line in corpus.sample(path))]
    others = [path for path in lists if path not in with_audio and not split_named(corpus.name(path))]
    if with_audio and others:  # such as StyleTTS2's texts from another corpus
        corpus.note(f"not read, since none of their audio is there: {some(map(corpus.name, others))}")
        lists = [path for path in lists if path not in others]
    return distinct_lists(corpus, lists)


def read_filelist(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    corpus.is_cleaned = path.endswith(".cleaned")
    return read_table(corpus, path)


_SEGMENTS_HEADER = re.compile(r"\W*".join(["", *SEGMENT_COLUMNS]) + r"(\W+(text|score|speaker|split))*\W*")


def is_segments_header(line: str) -> bool:
    return bool(_SEGMENTS_HEADER.fullmatch(line))


def lists_of_segments(corpus: Corpus) -> list[str]:
    """The list that ``speechpack segment`` writes, also after someone has edited it."""
    tables = [corpus.given] if corpus.given else corpus.named(r"[^/]+\.[tc]sv")
    return [path for path in tables if is_segments_header("".join(corpus.first_lines(path)[:1]))]


def choose_segments(corpus: Corpus, lists: list[str]) -> list[str]:
    """Lists may share a recording only if their names make them splits."""
    owners: dict[tuple[str, str], str] = {}
    for path in (path for path in lists if not split_named(basename(path))):
        for line in corpus.first_lines(path)[1:]:
            file = "".join(split_at_any(line)[1:2])
            if (other := owners.setdefault((dirname(path), file), path)) != path and corpus.tree.knows(file):
                raise _same_audio(corpus, other, path)
    return lists


_WORD, _DIGEST = re.compile(r"[^\W\d]"), re.compile(r"[0-9a-f]{32,}")


def find_prompts(corpus: Corpus) -> list[str]:
    """A list of ids and texts: separated by tabs, colons, commas or the like, or in a workbook."""
    if corpus.given:
        return [] if is_json(corpus.sample(corpus.given)) or find_stm(corpus) or timed.find(corpus) else [corpus.given]
    found = {path: sniffed.fit for path in corpus.lists if (sniffed := sniff(corpus, path))}
    well_named = [path for path in found if TRANSCRIPT_FILE_NAME.search(basename(path))]
    with_words = {path for path in found if found[path] and _holds_words(corpus, path)}
    lists = [path for path in well_named if path in with_words]
    # Beside a transcript for each recording, a list's name must show that it holds transcripts.
    if not lists and not find_sidecar(corpus) and not timed.find(corpus):
        lists = [path for path in found if path in with_words and 2 * found[path] >= len(corpus.sample(path))]
        lists = lists or _workbooks(corpus) or [path for path in well_named if found[path] or corpus.tree.audio]
    return lists


def choose_prompts(corpus: Corpus, lists: list[str]) -> list[str]:
    names = set(map(basename, lists))
    if others := [corpus.name(path) for path in corpus.lists if basename(path) in names and path not in lists]:
        corpus.note(f"not read, since none of their audio is there: {some(others)}")
    return distinct_lists(corpus, lists)


def _workbooks(corpus: Corpus) -> list[str]:
    """Those that can be read, and that name audio. The check of the reading reports the others."""
    found = []
    for path in corpus.named(WORKBOOK):
        with suppress(SpeechpackError):
            table = corpus.table(path)
            if any(map(table.names_audio, table.sheets.values())):
                found.append(path)
    return found


def _holds_words(corpus: Corpus, path: str) -> bool:
    """Whether a list holds text. Lists of checksums, durations and speakers also name the audio, but do not."""
    lines = corpus.sample(path)[-20:]
    cells = ([cell for cell in re.split(r'[\s|;,:"*]+', line) if not corpus.tree.knows(cell)] for line in lines)
    with_words = sum(any(_WORD.search(cell) and not _DIGEST.fullmatch(cell) for cell in row) for row in cells)
    return 2 * with_words > len(lines) and not SPEAKER_FILE_NAME.search(basename(path))


def distinct_lists(corpus: Corpus, lists: list[str]) -> list[str]:
    """Return the lists that make up the corpus. If two in one folder name the same audio, the user must choose one."""
    lists = [path for path in lists if not path.endswith(".cleaned")] or lists
    owners: dict[tuple[str, str], str] = {}
    sizes: dict[str, int] = {}
    for path in lists:
        cells = (re.split(r"[\t|;,: ]", line.strip('" '))[0] for line in corpus.sample(path))
        names = {without_audio_suffix(clean_path(cell)) for cell in cells if corpus.tree.knows(cell)}
        sizes[path] = len(names)
        folder = re.sub(r"/(wavs?|audio|clips)$", "", dirname(path))
        for other, shared in Counter(owners.setdefault((folder, name), path) for name in names).items():
            if other != path and 2 * shared > min(sizes[other], sizes[path]) and not _cuts_segments(corpus, path):
                raise _same_audio(corpus, other, path)
    return lists


def _same_audio(corpus: Corpus, first: str, second: str) -> CorpusError:
    problem = f"{corpus.name(first)} and {corpus.name(second)} list the same audio; choose one with --prompts"
    return with_remedies(CorpusError(f"{corpus.root}: {problem}"), ["--prompts", first], ["--prompts", second])


def _cuts_segments(corpus: Corpus, path: str) -> bool:
    """Lists of segments may well share their recordings, as a train and a test list do."""
    names = split_at_any("".join(corpus.sample(path)[:1]))
    return "start" in by_names(names) and bool(split_named(basename(path)))


def read_prompts(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    if not corpus.given and not TRANSCRIPT_FILE_NAME.search(basename(path)):
        corpus.note(f"the transcripts are from {corpus.name(path)} (--prompts names another list)")
    return read_workbook(corpus, path) if is_workbook(path) else read_table(corpus, path)


_NEMO_LINE = re.compile(r'\{.*"(audio(_filepath|_filename|_path|_file)?|file_?name|file|path|wav)"\s*:\s*"')
_NEMO_ARRAY = re.compile(r'\s*\[\s*\{[^}]*"audio_file(path|name)"')


def find_nemo(corpus: Corpus) -> list[str]:
    """NeMo manifests, and other JSON lines that name an audio file."""
    return [p for p in corpus.lists if corpus.mostly(p, _NEMO_LINE) or _NEMO_ARRAY.match("".join(corpus.sample(p)))]


def splits_if_any(corpus: Corpus, lists: list[str]) -> list[str]:
    """Beside manifests that are named after splits, others repeat them, unless they have a folder of their own."""
    is_an_export = read_manifest(Path(corpus.root), corpus.archives)  # all of whose manifests are parts
    splits = [path for path in lists if split_named(corpus.name(path)) and not is_an_export]

    def is_apart(folder: str) -> bool:
        has_audio = corpus.tree.relative(folder) in corpus.tree.audio_folders
        return has_audio and not any(path.startswith(f"{folder}/") for path in splits)

    rest = [path for path in lists if splits and path not in splits and not is_apart(dirname(path))]
    if rest:
        corpus.note(f"not read, since other manifests are named for splits: {', '.join(map(corpus.name, rest))}")
    return [path for path in lists if path not in rest]


def read_nemo(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    return read_objects(corpus, path, json_rows(corpus, path))


def find_json(corpus: Corpus) -> list[str]:
    """JSON in any other form: indented, an array, or an object keyed by id."""
    in_json = (path for path in corpus.lists if is_json(corpus.sample(path)))
    return [path for path in in_json if corpus.given or _holds_transcripts(corpus, path)]


def _holds_transcripts(corpus: Corpus, path: str) -> bool:
    """Whether it names audio, and has words or a key for them. Other JSON holds settings, durations and the like."""
    strings = re.findall(r'"((?:[^"\\]|\\.)*)"', " ".join(corpus.sample(path)))
    has_words = names_text(strings) or any(is_prose(text) or "\\u" in text for text in strings)
    return has_words and any(map(corpus.tree.knows, strings))
