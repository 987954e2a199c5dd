"""The one check of every reading, whatever its layout: what does it leave unexplained?"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from speechpack.core.errors import Fault, some
from speechpack.core.ledger import CHOSEN, WHOLE_CORPUS, Entry, Ledger
from speechpack.corpus import unexplained
from speechpack.corpus.cues.checking import check_cues
from speechpack.corpus.files import Corpus
from speechpack.corpus.languages import are_languages
from speechpack.corpus.lists.clock import is_time
from speechpack.corpus.lists.guessing import is_file_name, most
from speechpack.corpus.record import ListedUtterance, extra
from speechpack.corpus.times import file_length
from speechpack.storage.textfiles import split_key
from speechpack.storage.tree import basename

READING_FAULTS = frozenset(
    {"malformed_line", "missing_audio", "ambiguous_audio", "duplicate_id", "bad_id", "bad_segment"}
    | {"empty_transcript", "missing_transcript", "lost_letters", "timed_transcript"}
)
"""The reasons for which a row fails when its list is misread."""

_TIME = r"(?:\d+[.,]\d+|(?:\d+:){1,2}\d+(?:[.,]\d+)?)"
_TIMED = re.compile(
    rf"\[?{_TIME}\s*(?:-->|\s)\s*{_TIME}(?:\]|\s|$)|\[{_TIME} ?- ?{_TIME}\]"  # Audacity, Whisper and IEMOCAP
    rf"|(?:\S+\s+){{1,3}}\d+\.\d+\s+\d+\.\d+\s+(?:<|\S+\s)|.{{0,40}}?\d\s*-->\s*\d"  # STM, CTM and subtitles
    r"|\[(?:\d+:){1,2}\d\d(?:[.,]\d+)?\]"  # the start of each line alone
    r"|0\s+\d{4,}\s+\S"  # TIMIT's samples
)
_DECIMAL = re.compile(r"\d+\.\d+")
_ID = re.compile(r"[^\W\d][-_]?\d|\d[-_]\d")
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|REF!|VALUE!|DIV/0!|NUM!|NULL!|ERROR!)")
_RANGE = re.compile(r"\s*(?:-->|-)\s*")
_EMOTIONS = {"angry", "anger", "happy", "sad", "neutral", "surprise", "surprised", "fear", "fearful", "disgust", "calm"}
_SAMPLE_FILES = 20
_TOOLKITS = ("kaldi", "lhotse", "bliss", "oggzip", "nemo", "segments", "timed")


def check_reading(corpus: Corpus, layout: str, used: Collection[str], ledger: Ledger, *, is_chosen: bool) -> None:
    """Refuse a reading, or enter its doubts in the ledger.

    ``used`` names the files that it read. ``is_chosen`` says that the user named the layout.
    """
    utterances = [utterance for utterance in corpus.listed if not isinstance(utterance.audio, Fault)]
    _remove_own_ids(corpus, utterances)
    _check_transcripts(corpus, utterances)
    _check_shared_recordings(corpus, utterances, ledger)
    _check_speakers(corpus, utterances, ledger)
    if layout in ("timed", "segments"):
        check_cues(utterances, ledger)
    unread: list[str] = []
    has_text = any(utterance.transcript for utterance in corpus.listed)
    if not has_text and not (layout == "segments" and corpus.given):  # such a list may well lie among scripts
        unread = unexplained.possible_transcripts(corpus, used)
        # --layout audio would lose the ids and segments of a toolkit's lists, so naming the toolkit confirms them.
        confirming = layout if layout in _TOOLKITS else "audio"
        if unread and not (is_chosen and layout == confirming):
            raise unexplained.refusal_without_text(corpus, unread, confirming)
    elif not corpus.given and not corpus.options.splits:
        unread = unexplained.unread_lists(corpus, used, ledger.unlisted, of_any_audio=layout == "sidecar")
    if unread:
        detail = f"{some(map(corpus.name, unread), 3)} may hold transcripts, but were not read; --prompts names a list"
        ledger.warn(WHOLE_CORPUS, "unread_transcripts", detail)


def _check_transcripts(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    """Times, file names and measurements are not what anybody said."""
    texts = [(utterance, text[:300]) for utterance in utterances if (text := utterance.transcript)]
    timed = [utterance for utterance, text in texts if _has_times(text)]
    suspects = {"hold times, but not as lines of `start<TAB>end<TAB>a phrase`": timed}
    if corpus.options.text_column is None:
        sample = texts[:: 1 + len(texts) // 1000]
        for what, test in (
            ("begin with a file's name", _begins_with_file),
            ("are decimal numbers", _DECIMAL.fullmatch),
        ):
            if most((text for _, text in sample), test):
                suspects[f"{what}; choose another column with --text-column"] = [u for u, text in texts if test(text)]
    if _are_lengths(corpus, texts[:_SAMPLE_FILES]):
        suspects["are the lengths of the audio; add a column of text"] = [utterance for utterance, _ in texts]
    for problem, found in suspects.items():
        if 2 * len(found) > len(texts):
            shown = f"{len(found)} of {len(texts)} transcripts, such as {(found[0].transcript or '')[:60]!r},"
            raise corpus.refusal(
                found[0].file, f"{shown} {problem}. --layout audio packs the audio without text", ["--layout", "audio"]
            )
    for utterance in timed:
        utterance.audio = Fault("timed_transcript", "the transcript holds times; remove them, or list its segments")
    for utterance, text in texts:
        if SPREADSHEET_ERROR.fullmatch(text):
            utterance.audio = Fault("bad_text", f"the transcript is a spreadsheet's error, {text}; type it again")


def _begins_with_file(text: str) -> bool:
    return is_file_name(text) or is_file_name(text.split(" ")[0])


def _remove_own_ids(corpus: Corpus, utterances: list[ListedUtterance]) -> None:
    """A transcript's own file may hold a line of a list: the id, and then the text."""
    with_text = (utterance for utterance in utterances if utterance.transcript and not utterance.line)
    named = [u for u in with_text if _ID.search(name := basename(u.id)) and (u.transcript or "").split()[:1] == [name]]
    if 2 * len(named) > len(utterances) > 1:
        corpus.note("each transcript begins with its own id, which is left out")
        for utterance in named:
            utterance.transcript = split_key(utterance.transcript or "")[1]


def _has_times(text: str) -> bool:
    """
    >>> _has_times("0.50 1.25 good morning"), _has_times("talk 1 ann 0.5 1.25 <o,f0> hi"), _has_times("1.5 times")
    (True, True, False)
    """
    return bool(_TIMED.match(text))


def _check_shared_recordings(corpus: Corpus, utterances: list[ListedUtterance], ledger: Ledger) -> None:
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
    for first, other in sharing:
        if first.id != other.id:
            ledger.warn(other.id, "shared_audio", f"{first.id!r} has the same recording, and another transcript")


def _differing_numbers(first: ListedUtterance, other: ListedUtterance) -> list[str]:
    ours, theirs = first.extras(), other.extras()
    differing = {name: value for name, value in ours.items() if value != theirs.get(name)}
    return [
        name for name, value in differing.items() if is_time(value) or all(map(is_time, _RANGE.split(str(value), 1)))
    ]


def _check_speakers(corpus: Corpus, utterances: list[ListedUtterance], ledger: Ledger) -> None:
    """Languages, files, emotions and lengths are no speakers. A guess is taken back, and a named column is doubted."""
    speakers = {utterance.speaker for utterance in utterances if utterance.speaker}
    if are_languages(speakers):
        column, what = "language", "languages"
    elif most(speakers, is_file_name):
        column, what = "file", "names of files"
    elif len(speakers) > 1 and most(speakers, lambda speaker: speaker.lower() in _EMOTIONS):
        column, what = "emotion", "emotions"
    elif _are_lengths(corpus, [(u, u.speaker) for u in utterances[:_SAMPLE_FILES] if u.speaker]):
        column, what = "length", "the lengths of the audio"
    else:
        return
    values = some(sorted(speakers), 3)
    if corpus.guesses_speakers:
        corpus.note(f"{values} are {what}, so they are kept as the column `{column}`, and not as speakers")
        for utterance in corpus.listed:
            utterance.extra, utterance.speaker = extra({column: utterance.speaker} | utterance.extras()), None
    elif corpus.options.speaker_column is None:
        detail = f"the speakers ({values}) look like {what}; --speaker-column chooses or confirms a column"
        ledger.warn(WHOLE_CORPUS, "doubtful_speakers", detail)


def _are_lengths(corpus: Corpus, values: list[tuple[ListedUtterance, str]]) -> bool:
    """Whether values are the lengths of their utterances' files, in milliseconds or samples."""

    def is_length(utterance: ListedUtterance, value: str) -> bool:
        length = file_length(utterance, corpus.options.raw_rate) if re.fullmatch(r"[0-9]{3,12}", value) else None
        scales = (1000, length.rate) if length else ()
        return any(length and abs(int(value) / scale - length.seconds) < 0.002 for scale in scales)

    return bool(values) and 4 * sum(is_length(*pair) for pair in values) >= 3 * len(values)


def explain_failures(corpus: Corpus, skipped: Sequence[Entry], listed: int) -> str | None:
    """If most rows fail as they would under a misreading, show how the first list was read."""
    failed = [entry for entry in skipped if entry.reason in READING_FAULTS]
    if 2 * len(failed) <= listed - sum(entry.reason in CHOSEN for entry in skipped):
        return None
    reason = Counter(entry.reason for entry in failed).most_common(1)[0][0]
    example = next(entry.detail for entry in failed if entry.reason == reason)
    file = next((file for file in corpus.first_rows if example.startswith(f"{file}:")), "")
    return (
        f"Most rows fail, so the corpus may be misread ({reason}: {example}){corpus.show_first_row(file)}. "
        "--separator, --id-column, --text-column, --audio-root and --layout change the reading"
    )
