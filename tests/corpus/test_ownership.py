"""However a corpus repeats its file names, and whatever is missing, no utterance gets another's data."""

import json
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
from helpers import speech, write, write_audio
from hypothesis import given, settings
from hypothesis import strategies as st
from layout_fixtures import textgrid

import speechpack

FOLDERS = ["ann", "bob", "day2/ann", "day2/cy"]
KEYS = [f"{folder}/{name}" for folder, name in product(FOLDERS, ["001", "002", "intro"])]
RECIPE = {"extends": "waveform", "streams": {"phones": {"kind": "alignment", "output": "labels", "folder": "mfa"}}}


def own_audio(key):
    return speech(0.2, KEYS.index(key))


def own_text(key):
    return f"This is sentence {'abcdefghijkl'[KEYS.index(key)] * 3}."


def own_phone(key):
    return f"P{KEYS.index(key)}"


def own_speaker(key):
    return PurePosixPath(key).parent.name


def one_list(prefix, separator="/"):
    def write_list(corpus, keys):
        rows = (f"{prefix}{key.replace('/', separator)}.wav|{own_speaker(key)}|{own_text(key)}\n" for key in keys)
        write(corpus / "metadata.csv", "file|speaker|text\n" + "".join(rows))

    return write_list


def manifest(corpus, keys):
    rows = ({"audio_filepath": f"/old/{key}.wav", "text": own_text(key), "speaker": own_speaker(key)} for key in keys)
    write(corpus / "manifest.json", "".join(json.dumps(row) + "\n" for row in rows))


def list_in_each_folder(corpus, keys):
    rows = defaultdict(list)
    for key in map(PurePosixPath, keys):
        rows[key.parent].append(f"{key.name}\t{own_speaker(str(key))}\t{own_text(str(key))}\n")
    for folder, lines in rows.items():
        write(corpus / folder / "prompts.tsv", "id\tspeaker\ttext\n" + "".join(lines))


def sidecars(corpus, keys):
    for key in keys:
        write(corpus / f"{key}.lab", own_text(key))


def kaldi(corpus, keys):
    for name, value in {"wav.scp": "{}.wav".format, "text": own_text, "utt2spk": own_speaker}.items():
        write(corpus / name, "".join(f"{key} {value(key)}\n" for key in keys))


FORMS = [
    one_list(""),
    one_list("/mnt/old/"),
    one_list("D:\\takes\\", "\\"),
    manifest,
    list_in_each_folder,
    sidecars,
    kaldi,
]


@st.composite
def corpora(draw):
    keys = draw(st.lists(st.sampled_from(KEYS), min_size=3, unique=True))
    without_audio, without_alignment, unlisted = (
        draw(st.sets(st.sampled_from(keys[1:]), max_size=3)) for _ in range(3)
    )
    subset = draw(st.sampled_from([{}, {"speakers": [own_speaker(keys[0])]}, {"limit": 4}, {"exclude": keys[1:3]}]))
    return keys, without_audio, without_alignment, unlisted, subset


@pytest.mark.slow
@settings(max_examples=100)
@given(st.sampled_from(FORMS), corpora())
def test_each_packed_utterance_has_its_own_audio_text_speaker_and_alignment(write_lists, drawn):
    keys, without_audio, without_alignment, unlisted, subset = drawn
    with tempfile.TemporaryDirectory() as name:
        corpus, aligned, output = (Path(name, part) for part in ("corpus", "aligned", "out.h5"))
        for key in set(keys) - without_audio:
            write_audio(corpus / f"{key}.wav", own_audio(key))
        for key in set(keys) - without_alignment:
            write(aligned / f"{key}.TextGrid", textgrid({"phones": [(0, 0.2, own_phone(key))]}, 0.2))
        write_lists(corpus, [key for key in keys if key not in unlisted])
        options = {"recipe": RECIPE, "folders": {"mfa": aligned}, "max_skipped": "100%", "jobs": 1, **subset}
        try:
            report = speechpack.prepare(corpus, output, **options)
        except speechpack.SpeechpackError:
            assert "limit" in subset or write_lists not in (FORMS[0], list_in_each_folder, sidecars, kaldi)
            return
        assert report["listed"] == report["packed"] + len(report["skipped"])
        if not subset and not any(note.startswith("not read") for note in report["notes"]):
            assert report["listed"] == len(keys) - len(unlisted)
        with speechpack.open(output) as bundle:
            for utterance in bundle:
                (key,) = (key for key in keys if own_text(key) == utterance.transcript)
                np.testing.assert_array_equal(utterance["audio"][:, 0], own_audio(key))
                assert utterance.speaker == own_speaker(key)
                assert [bundle.streams["phones"].labels[id] for id in utterance["phones"]] == [own_phone(key)]
