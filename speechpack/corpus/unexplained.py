"""Finds the files that look like transcripts, and that a reading has not used."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

from speechpack.core.errors import CorpusError, SpeechpackError, some, with_remedies
from speechpack.corpus.alignments import is_timed
from speechpack.corpus.files import SAMPLE_LINES, Corpus
from speechpack.corpus.lists.guessing import most
from speechpack.corpus.lists.workbook import is_workbook, sheets
from speechpack.storage.tree import audio_stem, basename

_DOCUMENT = re.compile(
    r"\.(xls[xmb]?|ods|docx?|[tc]sv|srt|vtt|stm|eaf|trs|cha|textgrid|parquet)(\.gz)?$", re.IGNORECASE
)
_ARCHIVE = re.compile(r"\.(7z|rar|zst|z\d\d|(zip|tar|tgz|gz)\.(\d+|[a-z]{2}|part\w*))$", re.IGNORECASE)
_ALIGNMENT = re.compile(r"\.(phn|wrd|mlf|lab)$", re.IGNORECASE)
_TOKEN = re.compile(r"[^\s|;,:=\"'<>()\[\]{}*]+")
_WORDS = re.compile(r"[^\W\d_]{2,}[,.!?]? [^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]{2}|(\\u[3-9]\w{3}){2}")
_MAX_OF_ONE_SUFFIX = 1000
TRANSCRIPT_FILE_NAME = re.compile(r"prompt|metadata|transcri|sentence|script|^text\b", re.IGNORECASE)
SPEAKER_FILE_NAME = re.compile(r"^(speakers?\b|spk|utt2)", re.IGNORECASE)
HOW_TO_START = (
    "The smallest layout is audio files (a7.wav) beside a prompts.tsv with lines of `a7<TAB>its text`. --prompts "
    "names a list, --audio-root says where the audio is, and --layout audio packs audio without text"
)


def _unread_files(corpus: Corpus, used: Collection[str]) -> Iterator[str]:
    """Of files with one suffix, the first thousand stand for the rest."""
    seen: Counter[str] = Counter()
    for path in corpus.other_files:
        if corpus.name(path) not in used and path not in corpus.explained and not basename(path).startswith("~$"):
            suffix = os.path.splitext(path)[1].lower()
            seen[suffix] += 1
            if seen[suffix] <= _MAX_OF_ONE_SUFFIX:
                yield path


def _lines_of_text(corpus: Corpus, path: str) -> list[str]:
    lines = corpus.first_lines(path)
    return [] if any("\0" in line for line in lines) else lines


def _described_audio(corpus: Corpus, path: str) -> set[str]:
    """The names of the recordings about which a file has words: the one that it is named after, or those it lists."""
    if _ALIGNMENT.search(path) and is_timed([line.strip() for line in corpus.first_lines(path)]):
        return set()
    lines, stem = _lines_of_text(corpus, path), os.path.splitext(path)[0]
    if not any(map(_WORDS.search, lines)) or path.lower().endswith((".mlf", ".log")):
        return set()
    if corpus.tree.knows(stem):
        return {audio_stem(stem)}
    names = {audio_stem(token) for line in lines for token in _TOKEN.findall(line) if corpus.tree.knows(token)}
    return names if len(names) >= min(len(corpus.tree.audio), max(2, len(lines) // 15)) else set()


def _looks_like_transcripts(corpus: Corpus, path: str) -> bool:
    is_document = _DOCUMENT.search(path) and not SPEAKER_FILE_NAME.search(basename(path))
    if is_document or TRANSCRIPT_FILE_NAME.search(basename(path)) or _described_audio(corpus, path):
        return True
    if path.lower().endswith((".json", ".jsonl")) and not corpus.first_lines(path):
        return True  # as a failed export leaves it
    lines = _lines_of_text(corpus, path) if path.lower().endswith(".txt") else []
    has_a_line_each = len(lines) > 1 and len(lines) == min(len(corpus.tree.audio), SAMPLE_LINES)
    return has_a_line_each and most(lines, _WORDS.search)


def _why_unread(corpus: Corpus, path: str) -> str:
    """What is wrong with a file, if reading it shows that."""
    if path.lower().endswith(".textgrid"):
        return "a TextGrid is read where it lies beside its recording, with the same name"
    if path.lower().endswith(".parquet"):
        return "a Parquet file with no audio inside is read as a list only if it is named, or is metadata.parquet"
    try:
        if is_workbook(path):
            corpus.once(sheets, path)
            return f"no column of {corpus.name(path)} names the audio"
        if not next(corpus.lines(path), None):
            return f"{corpus.name(path)} is empty"
    except SpeechpackError as error:
        return str(error)
    lines = corpus.first_lines(path)
    if len(lines) == 1:
        problem = "has only one line"
    elif not any(map(_WORDS.search, lines[1:])):
        problem = "has no sentences in its first lines"
    else:
        problem = "is in no form that speechpack knows"
    return f"{corpus.name(path)} {problem}; it begins {lines[0][:80]!r}"


def possible_transcripts(corpus: Corpus, used: Collection[str]) -> list[str]:
    """The first few unread files that look like transcripts."""
    return list(islice((path for path in _unread_files(corpus, used) if _looks_like_transcripts(corpus, path)), 4))


def refusal_without_text(corpus: Corpus, unread: list[str], layout: str) -> CorpusError:
    """The error for a reading with no text. Naming ``layout`` confirms that there is none."""
    error = CorpusError(
        f"{corpus.root}: no transcripts were read, although {some(map(corpus.name, unread), 3)} may hold them: "
        f"{_why_unread(corpus, unread[0])}. The search found {corpus.tree.describe()}. {HOW_TO_START}"
    )
    remedies = [["--layout", layout]]
    is_a_list = not corpus.tree.knows(os.path.splitext(unread[0])[0]) and not unread[0].lower().endswith(".textgrid")
    if is_a_list and not corpus.given:
        remedies.insert(0, ["--prompts", unread[0]])
    return with_remedies(error, *remedies)


def unread_lists(corpus: Corpus, used: Collection[str], unlisted: Collection[str], *, of_any_audio: bool) -> list[str]:
    """The files with words about ``unlisted`` audio. With ``of_any_audio``, also the lists of the other audio."""
    if not unlisted and not of_any_audio:
        return []
    listed = set(map(audio_stem, set(corpus.tree.visible_audio()) - set(unlisted)))
    wanted = set(map(audio_stem, unlisted)) - listed
    every = set(map(audio_stem, corpus.tree.visible_audio())) if of_any_audio else set()
    lists = set(corpus.lists) if of_any_audio else set()
    return [
        path
        for path in _unread_files(corpus, used)
        if (path in lists or wanted)
        and not _described_audio(corpus, path).isdisjoint(every if path in lists else wanted)
    ]


def no_layout(corpus: Corpus, asked: str | None) -> CorpusError:
    problem = f"is not in the layout {asked}" if asked else "matches no layout"
    if not corpus.tree.audio and (archives := list(filter(_ARCHIVE.search, corpus.other_files))):
        problem = f"holds no audio files, but archives ({some(map(corpus.name, archives), 3)}); join or unpack them"
    elif damaged := [(path, index.problems[0]) for path, index in corpus.archives.indexes.items() if index.problems]:
        return CorpusError(f"{corpus.root} {problem}, and an archive cannot be read: {': '.join(damaged[0])}")
    elif not corpus.tree.audio and (bundles := [path for path in corpus.other_files if path.endswith(".h5")]):
        problem = f"holds no audio files, but bundles ({some(map(corpus.name, bundles), 3)}); name one as the corpus"
    return CorpusError(f"{corpus.root} {problem}: found {corpus.tree.describe()}. {HOW_TO_START}")
