"""The one check of every reading, whatever its layout: what does it leave unexplained?"""

import os
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from operator import attrgetter

from speechpack.audio.names import audio_stem, is_file_name, without_audio_suffix
from speechpack.core.errors import CorpusError, Fault, SpeechpackError, Unexplained, some, with_remedies
from speechpack.core.ledger import CHOSEN, CUT_OFF, WHOLE_CORPUS, Entry, Ledger
from speechpack.corpus.doubts import (
    MOST_UNLIKE,
    check_cues,
    doubt_joined_rows,
    doubt_other_files,
    doubt_other_texts,
    doubt_raw_texts,
    doubt_swapped_cells,
)
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.columns import is_emotion
from speechpack.corpus.lists.json_rows import key_above_text
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.times import file_length
from speechpack.corpus.tree import LIKE_AN_ID
from speechpack.formats.tables.headers import names_text
from speechpack.formats.tables.workbook import is_workbook, read_sheets
from speechpack.formats.timed.labels import is_label_file
from speechpack.formats.timed.names import has_timed_marks
from speechpack.formats.timed.times import is_time
from speechpack.storage.paths import basename
from speechpack.storage.textfiles import SAMPLE_LINES
from speechpack.text.languages import are_languages
from speechpack.text.sentences import are_sentences, ends_a_sentence, most, sentence_key

_DOCUMENT = re.compile(
    r"\.(xls[xmb]?|ods|docx?|[tc]sv|srt|vtt|stm|eaf|trs|cha|textgrid|parquet)(\.gz)?$", re.IGNORECASE
)
_ARCHIVE = re.compile(r"\.(7z|rar|zst|z\d\d|(zip|tar|tgz|gz)\.(\d+|[a-z]{2}|part\w*))$", re.IGNORECASE)
_ALIGNMENT = re.compile(r"\.(phn|wrd|mlf|lab)$", re.IGNORECASE)
_TOKEN = re.compile(r"[^\s|;,:=\"'<>()\[\]{}*]+")
_TEXT_NAME = re.compile(r"\.(txt|[ct]sv|jsonl?|lab|srt|vtt|textgrid|xml)(\.gz)?$", re.IGNORECASE)
_WORDS = r"[^\W\d_]{2,}[,.!?]? [^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]{2}|(\\u[3-9]\w{3}){2}"
TRANSCRIPT_FILE_NAME = re.compile(r"prompt|metadata|transcri|sentence|script|^text\b", re.IGNORECASE)
SPEAKER_FILE_NAME = re.compile(r"^(speakers?\b|spk|utt2)", re.IGNORECASE)
HOW_TO_START = (
    "The smallest layout is audio files (a7.wav) beside a prompts.tsv with lines of `a7<TAB>its text`. --prompts "
    "names a list, --audio-root says where the audio is, and --layout audio packs audio without text"
)


def _has_words(line: str) -> bool:
    return bool(re.search(_WORDS, line))  # it is slow to compile, so that waits until now


def _unread_files(corpus: Corpus, used: Collection[str]) -> Iterator[str]:
    unread = (path for path in corpus.other_files if corpus.name(path) not in used and path not in corpus.explained)
    return (path for path in unread if not basename(path).startswith("~$"))


def _lines_of_text(corpus: Corpus, path: str) -> list[str]:
    lines = corpus.raw_first_lines(path)
    return [] if any("\0" in line for line in lines) else lines


def _described_audio(corpus: Corpus, path: str) -> set[str]:
    """The names of the recordings about which a file has words: the one that it is named after, or those it lists."""
    if _ALIGNMENT.search(path) and is_label_file(corpus.first_lines(path)):
        return set()
    lines, stem = _lines_of_text(corpus, path), os.path.splitext(path)[0]
    if not any(map(_has_words, lines)) or path.lower().endswith((".mlf", ".log")):
        return set()
    if corpus.tree.knows(stem):
        return {audio_stem(stem)}
    names = {audio_stem(token) for line in lines for token in _TOKEN.findall(line) if corpus.tree.knows(token)}
    return names if len(names) >= min(len(corpus.tree.audio), max(2, len(lines) // 15)) else set()


def _looks_like_transcripts(corpus: Corpus, path: str) -> bool:
    is_document = _DOCUMENT.search(path) and not SPEAKER_FILE_NAME.search(basename(path))
    if is_document or TRANSCRIPT_FILE_NAME.search(basename(path)) or _described_audio(corpus, path):
        return True
    if path.lower().endswith((".json", ".jsonl")):
        start = " ".join(corpus.first_lines(path))  # a failed export leaves it empty
        if not start or names_text(re.findall(r'"(\w{1,40})"\s*:\s*\[?\s*"[^"]* ', start)):
            return True
    if _TEXT_NAME.search(path) and corpus.first_lines(path) and not _lines_of_text(corpus, path):
        return True  # it does not decode, so nothing tells what it holds
    lines = _lines_of_text(corpus, path) if path.lower().endswith(".txt") else []
    has_a_line_each = len(lines) > 1 and len(lines) == min(len(corpus.tree.audio), SAMPLE_LINES)
    return has_a_line_each and most(lines, _has_words)


def _why_unread(corpus: Corpus, path: str) -> str:
    """What is wrong with a file, if reading it shows that."""
    if path.lower().endswith(".textgrid"):
        return "a TextGrid is read where it lies beside its recording, with the same name"
    if path.lower().endswith(".parquet"):
        return "a Parquet file with no audio inside is read as a list only if it is named, or is metadata.parquet"
    try:
        if is_workbook(path):
            read_sheets(corpus.archives.file(path))
            return f"no column of {corpus.name(path)} names the audio"
        if not next(corpus.lines(path), None):
            return f"{corpus.name(path)} is empty"
    except SpeechpackError as error:
        return str(error)
    lines = corpus.first_lines(path)
    if not lines:
        return f"{corpus.name(path)} holds no text, so it is damaged"
    if len(lines) == 1:
        problem = "has only one line"
    elif not any(map(_has_words, lines[1:])):
        problem = "has no sentences in its first lines"
    else:
        problem = "is in no form that speechpack knows"
    return f"{corpus.name(path)} {problem}; it begins {lines[0][:80]!r}"


def possible_transcripts(corpus: Corpus, used: Collection[str]) -> list[str]:
    """The first few unread files that look like transcripts."""
    return list(islice((path for path in _unread_files(corpus, used) if _looks_like_transcripts(corpus, path)), 4))


def refusal_without_text(corpus: Corpus, unread: list[str], layout: str) -> CorpusError:
    """The error for a reading with no text. Naming ``layout`` confirms that there is none."""
    error = Unexplained(
        f"{corpus.root}: no transcripts were read, although {some(map(corpus.name, unread), 3)} may hold them: "
        f"{_why_unread(corpus, unread[0])}. If there are none, --layout {layout} packs the audio alone",
        corpus.name(unread[0]),
    )
    is_a_list = not corpus.tree.knows(os.path.splitext(unread[0])[0]) and not corpus.given
    return with_remedies(error, *[["--prompts", unread[0]]] * is_a_list)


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
    return Unexplained(f"{corpus.root} {problem}: found {corpus.tree.describe()}. {HOW_TO_START}")


_READING_FAULTS = frozenset(
    {"unused_times", "malformed_line", "missing_audio", "ambiguous_audio", "duplicate_id", "bad_id", "bad_segment"}
    | {"empty_transcript", "missing_transcript", "lost_letters", "timed_transcript"}
)
"""The reasons for which a row fails when its list is misread."""

_JSON = re.compile(
    r"""\{\s*["']\w+["']\s*:|\[["'].*["']\]$|b(['"]).*\1$|.*\\u[0-9a-f]{4}|\[object \w+\]|<.* at 0x\w+>"""
)
_LABEL = re.compile(r"([A-Z]|(?i:text|transcript|transcription)): ")
_DECIMAL = re.compile(r"\d+\.\d+")
_RANGE = re.compile(r"\s*(?:-->|-)\s*")
_SAMPLE_FILES = 20
_MANY_ROWS = 10
_PLAIN_LISTS = ("audiofolder", "filelist", "json", "ljspeech", "nemo", "prompts")
_WITHOUT_OVERLAPS = ("timed", "sidecar", "segments", "prompts")  # toolkits list overlapping speech on purpose
_TOOLKITS = ("rttm", "kaldi", "lhotse", "bliss", "oggzip", "nemo", "segments", "timed")


def check_stated_reading(corpus: Corpus, like: str, ledger: Ledger) -> None:
    """The roles are as stated, but single rows may still contradict themselves."""
    utterances = [utterance for utterance in corpus.listed if not isinstance(utterance.audio, Fault)]
    doubt_joined_rows(utterances, ledger.unlisted)
    _doubt_last_rows(corpus, utterances, ledger)
    if like in _WITHOUT_OVERLAPS:
        check_cues(utterances, ledger, are_transcripts=like == "timed")


def check_reading(
    corpus: Corpus, layout: str, like: str, used: Collection[str], ledger: Ledger, *, is_chosen: bool
) -> None:
    """Refuse a reading, or enter its doubts in the ledger.

    ``used`` names the files that it read. ``is_chosen`` says that the user named the layout.
    """
    utterances = [utterance for utterance in corpus.listed if not isinstance(utterance.audio, Fault)]
    _check_transcripts(corpus, utterances)
    _check_shared_recordings(corpus, utterances)
    if like != "timed":
        _check_speakers(corpus, utterances, ledger)
    doubt_joined_rows(utterances, ledger.unlisted)
    doubt_raw_texts(utterances)
    _doubt_last_rows(corpus, utterances, ledger)
    doubt_swapped_cells(utterances)
    if layout in _PLAIN_LISTS:
        doubt_other_files(utterances)
    if layout in (*_PLAIN_LISTS, "sidecar"):
        _compare_with_sidecars(corpus, utterances)
    if like in _WITHOUT_OVERLAPS:
        check_cues(utterances, ledger, are_transcripts=like in ("timed", "sidecar"))
    unread: list[str] = []
    has_text = any(utterance.transcript for utterance in corpus.listed)
    if not has_text and not (layout == "segments" and corpus.given):  # such a list may well lie among scripts
        unread = possible_transcripts(corpus, used)
        if layout == "sidecar":  # every one of them is empty, or cannot be decoded
            unread = [f"{corpus.root}/{utterance.file}" for utterance in corpus.listed[:3]] + unread
        # --layout audio would lose the ids and segments of a toolkit's lists, so naming the toolkit confirms them.
        confirming = layout if layout in _TOOLKITS else "audio"
        if not (is_chosen and layout == confirming):
            _refuse_lost_text(corpus, confirming)
            if key := next(filter(None, (key_above_text(own.extras()) for own in utterances[:_SAMPLE_FILES])), None):
                raise corpus.refusal(utterances[0].file, f"no text was read, and there seems to be some in `{key}`")
            if unread:
                raise refusal_without_text(corpus, unread, confirming)
    elif not corpus.given and not corpus.options.splits:
        unread = unread_lists(corpus, used, ledger.unlisted, of_any_audio=layout == "sidecar")
        for path in set(unread).intersection(corpus.lists) if layout == "sidecar" else ():
            _compare_with_list(corpus, utterances, path)
    if unread:
        detail = f"{some(map(corpus.name, unread), 3)} may hold transcripts, but were not read; --prompts names a list"
        ledger.warn(WHOLE_CORPUS, "unread_transcripts", detail)


def _doubt_last_rows(corpus: Corpus, utterances: list[ListedUtterance], ledger: Ledger) -> None:
    """A list was cut off if it ends within a text that lacks a sentence's end, as the others do not.

    That must be the only such text of many, unless rows are lacking too, or its raw text goes on.
    """
    for file, group in groupby((own for own in utterances if own.line and own.transcript), attrgetter("file")):
        *others, last = group
        if ends_a_sentence(text := last.transcript or ""):
            continue
        texts, path = [own.transcript or "" for own in others], corpus.given or f"{corpus.root}/{file}"
        path = re.sub(r"/(wav\.scp|segments)$", "/text", path)
        raw, words = sentence_key(last.raw_transcript or ""), sentence_key(text)
        goes_on = raw != words and raw.startswith(words)
        is_odd = len(texts) >= _MANY_ROWS and all(map(ends_a_sentence, texts))
        is_odd = is_odd or (are_sentences([*texts, text]) and (goes_on or bool(ledger.unlisted)))
        if is_odd and corpus.archives.is_file(path) and corpus.file(path).ends_within_a_line():
            _, line = deque(corpus.file(path).numbered_lines(strict=False), maxlen=1)[0]
            if line.rstrip().endswith(text):
                last.doubt(*CUT_OFF)


def _compare_with_sidecars(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    """A corpus may have its transcripts twice: in a list or a .lab file, and beside each clip."""
    tree = corpus.tree
    files = {os.path.splitext(tree.absolute(path))[0]: path for path in tree.others if path.endswith((".txt", ".lab"))}
    keys = set(map(tree.absolute, tree.audio)) if files else set()
    whole = (own for own in utterances if files and own.transcript and not own.is_cut)
    pairs = [
        (own, corpus.read_sidecar(ListedUtterance("", ""), tree.absolute(path)).transcript or "")
        for own in whole
        for path in (files.get(without_audio_suffix(own.path)), files.get(own.path) if own.path not in keys else None)
        if path and path != own.file
    ]
    _doubt_the_few_unlike(pairs, "the text file beside its audio", MOST_UNLIKE * len(utterances))


def _compare_with_list(corpus: Corpus, utterances: list[ListedUtterance], path: str) -> None:
    """A list that was not read may have the sidecar files' texts again, each after its clip's name."""
    rows = (re.split(r"[\t|,; ]", line, maxsplit=1) for _, line in corpus.file(path).numbered_lines(strict=False))
    texts = {audio_stem(row[0]): row[-1] for row in rows}
    pairs = [(own, texts[name]) for own in utterances if (name := basename(own.id)) in texts]
    _doubt_the_few_unlike(pairs, f"its row in {corpus.name(path)}")


def _doubt_the_few_unlike(pairs: list[tuple[ListedUtterance, str]], what: str, least: float = 0) -> None:
    agreeing = sum(sentence_key(own.transcript or "") == sentence_key(text) for own, text in pairs)
    doubt_other_texts(pairs, max(least, agreeing / MOST_UNLIKE), what)
    # Where nearly all are copies to the letter, even one word that differs is an edit of only one of them.
    edited = [(own, text) for own, text in pairs if text not in (own.transcript, own.raw_transcript)]
    for own, text in edited if len(edited) <= MOST_UNLIKE * len(pairs) else ():
        keys = sentence_key(text), sentence_key(own.transcript or "")
        if keys[0] != keys[1] and all(map(str.isalpha, keys)):
            own.doubt("broken_row", f"{what} has other words, {text[:100]!r}; correct the wrong one")


def _refuse_lost_text(corpus: Corpus, layout: str) -> None:
    """Where a corpus is damaged and has no text, the damage may have taken its list."""
    problems = [f"{corpus.name(path)}: it is damaged or encrypted" for path in sorted(corpus.damaged)]
    indexes = corpus.archives.indexes.items()
    problems += [f"{corpus.name(path)}: {index.problems[0]}" for path, index in indexes if index.problems]
    if problems:
        what = f"no transcripts were read, and they may be in what cannot be read ({some(problems, 2)})"
        error = CorpusError(f"{corpus.root}: {what}. Fetch that again; --layout {layout} packs audio without text")
        raise with_remedies(error, ["--layout", layout])


def _check_transcripts(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    """Times, file names and measurements are not what anybody said."""
    with_text = [own for own in utterances if own.transcript]

    def starts(rows: list[ListedUtterance]) -> Iterator[tuple[ListedUtterance, str]]:
        return ((own, (own.transcript or "")[:300]) for own in rows)

    timed = [own for own in with_text if has_timed_marks(own.transcript or "")]
    suspects = {"hold times or speakers' names, in no form that speechpack knows": timed}
    if corpus.options.text_column is None:
        sample = list(starts(with_text[:: 1 + len(with_text) // 1000]))
        for what, test in (
            ("begin with a file's name", partial(_begins_with_file, corpus)),
            ("are JSON, or as Python prints its objects", _JSON.match),
            ("begin with a key, or a speaker's letter", _LABEL.match),
            ("are decimal numbers", _DECIMAL.fullmatch),
        ):
            if most((text for _, text in sample), test):
                found = [own for own, text in starts(with_text) if test(text)]
                suspects[f"{what}; choose another column with --text-column"] = found
    if _are_lengths(corpus, firsts := list(starts(with_text[:_SAMPLE_FILES]))):
        suspects["are the lengths of the audio; add a column of text"] = with_text
    for problem, found in suspects.items():
        if 2 * len(found) > len(with_text):
            shown = f"{len(found)} of {len(with_text)} transcripts, such as {(found[0].transcript or '')[:60]!r},"
            raise corpus.refusal(found[0].file, f"{shown} {problem}. --layout audio packs the audio without text")
    for utterance in timed:
        detail = "its text holds times or speakers' names; remove them, or state its segments in a layout file"
        utterance.doubt("timed_transcript", detail)
    has_spaces = most((text for _, text in firsts), lambda text: " " in text)
    for utterance, text in starts(with_text) if corpus.options.text_column is None else ():
        if _JSON.match(text) or (has_spaces and _is_a_name(utterance, text)):
            utterance.doubt("broken_row", f"its text, {text[:60]!r}, is a program's value or a file's name; type it")


def _is_a_name(utterance: ListedUtterance, text: str) -> bool:
    return " " not in text and (is_file_name(text) or bool(text == basename(utterance.id) and LIKE_AN_ID.search(text)))


def _begins_with_file(corpus: Corpus, text: str) -> bool:
    first, has_columns, _ = text.partition("|")
    return is_file_name(text) or is_file_name(text.split(" ")[0]) or bool(has_columns and corpus.tree.knows(first))


def _check_shared_recordings(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    """Rows with different texts and the same whole recording are segments whose times were not understood."""
    if corpus.options.time_unit == "none":
        return
    firsts: dict[object, ListedUtterance] = {}
    pairs = (
        (firsts.setdefault((u.audio, u.segment), u), u)
        for u in utterances
        if not u.segment.start and u.segment.end is None
    )
    sharing = [(first, other) for first, other in pairs if first.transcript != other.transcript]
    with_numbers = [(first, other) for first, other in sharing if _differing_numbers(first, other)]
    if 4 * len(with_numbers) >= len(utterances) > 0:
        first, other = with_numbers[0]
        problem = (
            f"rows with different texts share a recording, and {some(_differing_numbers(first, other))} may be their "
            "times; name those columns `start` and `end`, or pack whole files with --time-unit none"
        )
        raise corpus.refusal(first.file, problem, *([["--time-unit", "none"]] if first.id != other.id else []))


def _differing_numbers(first: ListedUtterance, other: ListedUtterance) -> list[str]:
    ours, theirs = first.extras(), other.extras()
    differing = {name: value for name, value in ours.items() if value != theirs.get(name)}
    return [
        name for name, value in differing.items() if is_time(value) or all(map(is_time, _RANGE.split(str(value), 1)))
    ]


def _check_speakers(corpus: Corpus, utterances: list[ListedUtterance], ledger: Ledger) -> None:
    """A column that is named for speakers may hold something else."""
    speakers = {utterance.speaker for utterance in utterances if utterance.speaker}
    kinds = {"languages": are_languages(speakers), "names of files": most(speakers, is_file_name)}
    kinds["emotions"] = len(speakers) > 1 and most(speakers, is_emotion)
    for what in (what for what, is_so in kinds.items() if is_so and corpus.options.speaker_column is None):
        detail = f"the speakers ({some(sorted(speakers), 3)}) look like {what}"
        ledger.warn(WHOLE_CORPUS, "doubtful_speakers", f"{detail}; --speaker-column chooses or confirms a column")


def _are_lengths(corpus: Corpus, values: list[tuple[ListedUtterance, str]]) -> bool:
    """Whether values are the lengths of their utterances' files, in milliseconds or samples."""

    def is_length(utterance: ListedUtterance, value: str) -> bool:
        length = file_length(utterance, corpus.options.raw_rate) if re.fullmatch(r"[0-9]{3,12}", value) else None
        scales = (1000, length.rate) if length else ()
        return any(length and abs(int(value) / scale - length.seconds) < 0.002 for scale in scales)

    return bool(values) and 4 * sum(is_length(*pair) for pair in values) >= 3 * len(values)


def mostly_fails(skipped: Sequence[Entry], listed: int) -> bool:
    """Whether most rows fail as they would under a misreading."""
    reasons = Counter(entry.reason for entry in skipped)
    return 2 * sum(reasons[own] for own in _READING_FAULTS) > listed - sum(reasons[own] for own in CHOSEN)


def explain_failures(corpus: Corpus, skipped: Sequence[Entry], listed: int) -> str | None:
    """If most rows fail, show how the first list was read."""
    if not mostly_fails(skipped, listed):
        return None
    failed = [entry for entry in skipped if entry.reason in _READING_FAULTS]
    reason = Counter(entry.reason for entry in failed).most_common(1)[0][0]
    example = next(entry.detail for entry in failed if entry.reason == reason)
    file = next((file for file in corpus.first_rows if example.startswith(f"{file}:")), "")
    return (
        f"Most rows fail, so the corpus may be misread ({reason}: {example}){corpus.show_first_row(file)}. "
        "A layout file states the reading, and --audio-root says where the audio is"
    )
