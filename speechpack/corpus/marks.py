"""What programs write into transcripts and columns of speakers, and is neither a word that was said nor a person."""

import re
from collections.abc import Sequence
from itertools import islice

from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance, extra
from speechpack.corpus.speakers import DIARISER_LABEL
from speechpack.text.marks import CONTROL_TOKEN, PUNCTUATION_TAG, TURN, turns_in, without_tags, without_turns
from speechpack.text.sentences import most

_NOBODY = {"N/A", "n/a", "#N/A", "NaN", "nan", "None", "null", "NULL", "UNKNOWN", "Unknown", "unknown"}
_NOBODY |= {"Unknown Speaker", "Unknown speaker", "UNKNOWN SPEAKER", "Unidentified Speaker", "UNIDENTIFIED SPEAKER"}
_NO_VALUE = ("\\N", "N/A", "n/a", "NaN", "<NA>")  # as databases and pandas write an empty cell
_NO_VALUE_OR_A_WORD = ("NULL", "null", "nan", "undefined")
_SHORT_MARK = re.compile(r"S\d\d?:")


def remove_marks(corpus: Corpus, utterances: Sequence[ListedUtterance]) -> list[tuple[ListedUtterance, str]]:
    """Take tags, control tokens and a diariser's marks out of the transcripts. Returns the label of each lone voice."""
    marks = []
    with_short_mark = [own for own in utterances if _SHORT_MARK.match(own.transcript or "")]
    lone = with_short_mark[0] if len(with_short_mark) == 1 < len(utterances) else None  # it is more likely a word
    has_tags = any("<" in text and PUNCTUATION_TAG.search(text) for own in utterances if (text := own.transcript))
    first_texts = islice((own.transcript for own in utterances if own.transcript), 20)
    are_sentences = most(first_texts, lambda text: " " in text and not text.isupper())
    for utterance in utterances:
        if utterance.transcript in _NO_VALUE or (are_sentences and utterance.transcript in _NO_VALUE_OR_A_WORD):
            utterance.transcript = utterance.raw_transcript = ""
        if utterance.speaker in _NOBODY:
            utterance.speaker = None
        elif utterance.speaker and (number := utterance.speaker.removesuffix(".0")).isdecimal():
            utterance.speaker = number  # pandas makes floats of a column with gaps
        if not (text := utterance.transcript) or isinstance(utterance.audio, Fault):
            continue
        if has_tags and "<" in text:
            corpus.note("tags such as <COMMA> are read as punctuation; raw_transcript keeps them")
            _replace_text(utterance, without_tags(text))
        if ("<|" in text or "_" in text) and CONTROL_TOKEN.search(text):
            corpus.note("Whisper's tokens such as <|en|> are no words; raw_transcript keeps them")
            _replace_text(utterance, " ".join(CONTROL_TOKEN.sub(" ", utterance.transcript or "").split()))
        if utterance.speaker and text.startswith(f"{utterance.speaker}: "):
            corpus.note("a speaker's own name before a text is no word; raw_transcript keeps it")
            _replace_text(utterance, (utterance.transcript or "").removeprefix(f"{utterance.speaker}: "))
        if utterance is not lone and (turns := turns_in(text)):
            corpus.note("a diariser's marks such as [SPEAKER_00] are no words; raw_transcript keeps them")
            _replace_text(utterance, without_turns(utterance.transcript or ""))
            if (label := _only_label(utterance, turns, begins_marked=bool(TURN.match(text)))) and utterance.transcript:
                marks.append((utterance, label))
    return marks


def _replace_text(utterance: ListedUtterance, text: str) -> None:
    if not text:
        utterance.audio = Fault("not_speech", f"the transcript is only {(utterance.transcript or '')[:100]!r}")
    utterance.transcript, utterance.raw_transcript = text, utterance.raw_transcript or utterance.transcript


def _only_label(utterance: ListedUtterance, turns: list[str], *, begins_marked: bool) -> str | None:
    """With several voices, the utterance has no speaker. The first one's mark may have become its speaker already."""
    first = [utterance.speaker] if utterance.speaker and utterance.is_cut and not begins_marked else []
    labels = [mark for mark in dict.fromkeys([*first, *turns]) if DIARISER_LABEL.fullmatch(mark)]
    if len(labels) > 1:
        utterance.speaker, utterance.extra = None, extra({"voices": ", ".join(labels)} | utterance.extras())
    return labels[0] if len(labels) == 1 else None
