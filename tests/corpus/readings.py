"""Small corpora for the tests of how lists are read, and what a reading gives."""

import pytest
from helpers import RATE, speech, write_audio

import speechpack

TEXTS = {"a": "The ferry left at noon.", "b": "Nobody saw the gate.", "c": "It was cold, and windy.", "d": "Come in."}


def write_clips(corpus, seconds=1.0):
    for number, id in enumerate(TEXTS):
        write_audio(corpus / f"wavs/{id}.wav", speech(seconds + number / 10, number))
    return corpus


def pack(corpus, **options):
    """The report, and the packed utterances."""
    output = corpus.parent / "out.h5"
    report = speechpack.prepare(corpus, output, **{"recipe": "waveform", "jobs": 1, "force": True, **options})
    return report, list(speechpack.open(output))


def transcripts(corpus, **options):
    return [utterance.transcript for utterance in pack(corpus, **options)[1]]


def lengths(corpus, **options):
    return [len(utterance["audio"]) / RATE for utterance in pack(corpus, **options)[1]]


def refusal(corpus, **options):
    with pytest.raises(speechpack.SpeechpackError) as caught:
        pack(corpus, **options)
    assert not (corpus.parent / "out.h5").exists()
    return str(caught.value)


def warnings_of(report):
    return {entry["reason"] for entry in report["warnings"]}
