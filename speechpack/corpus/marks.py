"""What programs write into transcripts and columns of speakers, and is neither a word that was said nor a person."""

import re
from collections.abc import Callable, Sequence

from speechpack.core.errors import Fault
from speechpack.corpus.files import KIND_FOLDER, Corpus
from speechpack.corpus.record import ListedUtterance, extra

_PUNCTUATION = {"<COMMA>": ",", "<PERIOD>": ".", "<QUESTIONMARK>": "?", "<EXCLAMATIONPOINT>": "!"}
_PUNCTUATION_TAG = re.compile(rf" ?({'|'.join(_PUNCTUATION)})")
_NOT_SPEECH = {"<SIL>", "<MUSIC>", "<NOISE>", "<OTHER>"}
_TURN = re.compile(
    r"(?i:[\[(](speaker[ _-]?(?:\d+|[a-z?]|turn))[\])]:?)|\b(SPEAKER_\d+):|(?i:^(speaker[ _](?:\d+|[a-z])):)"
)
_CONTROL_TOKEN = re.compile(r"<\|[\w.]{1,24}\|>")
_NOBODY = {"N/A", "n/a", "#N/A", "NaN", "nan", "None", "null", "NULL", "UNKNOWN", "Unknown", "unknown"}
_PYANNOTE_LABEL = re.compile(r"SPEAKER_\d\d")
_DIARISER_LABEL = re.compile(r"(?i:[^\W\d_]*[ _-]?\d\d?|(speaker[ _-]?)?([a-z]|\d{3}))")
_RECORDING_COLUMN = re.compile(
    r"(rec(ording)?|episode|video|show|session|meeting|call|conv(ersation)?|dialog(ue)?|interview|podcast|talk|lecture"
    r"|source|src|orig(in|inal)?|parent)([ _]?(id|name|file|filename|path|audio|url|title))?"
)


def without_tags(text: str) -> str:
    """
    >>> without_tags("SO <NOISE> WHAT <QUESTIONMARK>")
    'SO WHAT?'
    """
    words = " ".join(word for word in text.split() if word not in _NOT_SPEECH)
    return _PUNCTUATION_TAG.sub(lambda match: _PUNCTUATION[match[1]], words)


def without_turns(text: str) -> str:
    """
    >>> without_turns("[SPEAKER_00]: Yes. (speaker 1) No.")
    'Yes. No.'
    """
    return " ".join(_TURN.sub(" ", text).split())


def remove_marks(corpus: Corpus, utterances: Sequence[ListedUtterance], name_of: Callable[[str], str]) -> None:
    """Take tags, control tokens and a diariser's marks out of the transcripts. ``name_of`` names a recording."""
    has_tags = any("<" in text and _PUNCTUATION_TAG.search(text) for own in utterances if (text := own.transcript))
    for utterance in utterances:
        if utterance.speaker in _NOBODY:
            utterance.speaker = None
        if not (text := utterance.transcript) or isinstance(utterance.audio, Fault):
            continue
        if has_tags and "<" in text:
            corpus.note("tags such as <COMMA> are read as punctuation; raw_transcript keeps them")
            _replace_text(utterance, without_tags(text))
        if "<|" in text and _CONTROL_TOKEN.search(text):
            corpus.note("Whisper's tokens such as <|en|> are no words; raw_transcript keeps them")
            _replace_text(utterance, " ".join(_CONTROL_TOKEN.sub(" ", utterance.transcript or "").split()))
        if ("peaker" in text or "PEAKER" in text) and (turns := _TURN.findall(text)):
            corpus.note("a diariser's marks such as [SPEAKER_00] are no words; raw_transcript keeps them")
            _take_speaker(utterance, list(dict.fromkeys(map("".join, turns))), name_of(utterance.path))
            _replace_text(utterance, without_turns(utterance.transcript or ""))


def _replace_text(utterance: ListedUtterance, text: str) -> None:
    if not text:
        utterance.audio = Fault("not_speech", f"the transcript is only {(utterance.transcript or '')[:100]!r}")
    utterance.transcript, utterance.raw_transcript = text, utterance.raw_transcript or utterance.transcript


def _take_speaker(utterance: ListedUtterance, marks: list[str], recording: str) -> None:
    labels = [mark for mark in marks if _DIARISER_LABEL.fullmatch(mark)]
    if len(labels) > 1:
        utterance.speaker, utterance.extra = None, extra({"voices": ", ".join(labels)} | utterance.extras())
    elif labels and (utterance.is_cut or not utterance.speaker):
        utterance.speaker = f"{recording}/{labels[0]}"


def keep_labels_apart(
    corpus: Corpus, utterances: Sequence[ListedUtterance], name_of: Callable[[str], str], *, are_cues: bool
) -> None:
    """A diariser numbers the voices of each recording anew. Elsewhere than in cues, only pyannote's form shows that."""
    pattern = _DIARISER_LABEL if are_cues else _PYANNOTE_LABEL
    labels = set(filter(pattern.fullmatch, {own.speaker or "" for own in utterances}))
    labelled = (own for own in utterances if own.speaker in labels and not isinstance(own.audio, Fault))
    for own in labelled if labels and corpus.options.speaker_column is None else ():
        if recording := _recording_of(own, name_of(own.path)):
            corpus.note("a diariser's label means one person only in its recording, so it is RECORDING/LABEL")
            own.speaker = f"{recording}/{own.speaker}"


def _recording_of(utterance: ListedUtterance, name: str) -> str:
    """For a clip that is cut already, a column or its folder says where it came from, if anything does."""
    folders = name.split("/")[:-1]
    if utterance.is_cut:
        return "" if utterance.speaker in folders else name  # the owner has sorted it into that speaker's folder
    if not _PYANNOTE_LABEL.fullmatch(utterance.speaker or ""):
        return ""
    columns = (value for key, value in utterance.extras().items() if _RECORDING_COLUMN.fullmatch(key.lower()))
    telling = (folder for folder in folders if folder != utterance.speaker and not KIND_FOLDER.fullmatch(folder))
    return "/".join(map(str, columns)) or "/".join(telling) * utterance.is_plain_file
