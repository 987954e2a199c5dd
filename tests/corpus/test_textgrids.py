"""How a TextGrid is parsed, which of its tiers are speech, and whose."""

import numpy as np
import pytest
from helpers import speech, write, write_audio
from layout_fixtures import textgrid
from praatio.textgrid import IntervalTier, PointTier, Textgrid

from speechpack.core.errors import Fault
from speechpack.corpus.files import ListOptions
from speechpack.corpus.layouts.folders import read_sidecar
from speechpack.corpus.roots import open_corpus
from speechpack.formats.timed.textgrid import read_textgrid
from speechpack.storage.archives import Archives
from speechpack.storage.locations import DiskFile

SENTENCE = [(0, 1, ""), (1, 2, "Good day to you.")]
WORDS = [(0, 1, "sil"), (1, 1.25, "good"), (1.25, 1.5, "day"), (1.5, 1.75, "to"), (1.75, 2, "you")]
PHONES = [(1 + n / 10, 1 + (n + 1) / 10, phone) for n, phone in enumerate("gudeituyuu")]
REPLY = [(2.5, 3, "hello")]
LATER_WORDS = [(a + 2, b + 2, word) for a, b, word in WORDS[1:]]
AS_WHOLE = [("good day to you", "folder", 0, None)]
ANN, BOB = ("good day to you", "ann", 1, 2), ("hello", "bob", 2.5, 3)


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_what_praatio_writes_is_read(tmp_path, form):
    labels = ['She said "go"', "", "two\n3\nlines", "xmin = 7", "IntervalTier", "item [2]:", "12", '"', "Größe!"]
    grid = Textgrid()
    grid.addTier(PointTier("tones", [(0.5, "H*"), (1.5, "L%")], 0, 9))
    grid.addTier(IntervalTier('Ann "A" = 1', [(n, n + 1, label) for n, label in enumerate(labels)], 0, 9))
    grid.addTier(IntervalTier("unused", [], 0, 9))
    grid.save(str(tmp_path / "t.TextGrid"), form, includeBlankSpaces=False)
    assert read_textgrid(DiskFile(str(tmp_path / "t.TextGrid")), None) == {
        'Ann "A" = 1': [(n, n + 1, label.replace("\n", " ")) for n, label in enumerate(labels)],
        "unused": [],
    }


def test_quotes_that_a_script_did_not_double_stay_in_the_text(tmp_path):
    intervals = [(0, 1, 'she said "go" at once'), (1, 2, 'it is 3"'), (2, 3, ""), (3, 4, '"yes"')]
    path = write(tmp_path / "t.TextGrid", textgrid({"ann": intervals}, 4))
    assert read_textgrid(DiskFile(str(path)), None) == {"ann": intervals}


@pytest.mark.parametrize(("old", "new"), [('"day"', '"day'), ("xmin = 1.5\n", ""), ("xmax = 1.5\n", "xmax = 1,5\n")])
def test_a_damaged_interval_is_not_joined_to_the_next(tmp_path, old, new):
    path = write(tmp_path / "t.TextGrid", textgrid({"words": WORDS}, 2).replace(old, new))
    with pytest.raises(Fault, match="not a readable TextGrid"):
        read_textgrid(DiskFile(str(path)), None)


def read(tmp_path, tiers, channels=1):
    write_audio(tmp_path / "folder/t.wav", np.stack([speech(1)] * channels, axis=1))
    write(tmp_path / "folder/t.TextGrid", textgrid(tiers, 9))
    return list(read_sidecar(open_corpus(tmp_path, None, ListOptions(), Archives()), str(tmp_path)))


def turns(tmp_path, tiers):
    return [(u.transcript, u.speaker, u.segment.start, u.segment.end) for u in read(tmp_path, tiers)]


@pytest.mark.parametrize("name", ["utterances", "Transcript", "sentence", "text", "silences", "ORT", "tier 1", ""])
def test_a_generic_name_is_no_speaker(tmp_path, name):
    assert turns(tmp_path, {name: SENTENCE}) == [("Good day to you.", "folder", 1, 2)]


@pytest.mark.parametrize("name", ["Mau", "Wordsworth", "Persephone", "speaker 1", "A"])
def test_any_other_name_is_a_speaker(tmp_path, name):
    assert turns(tmp_path, {name: SENTENCE}) == [("Good day to you.", name, 1, 2)]


@pytest.mark.parametrize("name", ["notes", "Comments", "translation", "ann - notes", "phone", "word", "syllabes"])
def test_annotations_are_never_turns(tmp_path, name):
    intervals = {"phone": PHONES, "syllabes": PHONES, "word": WORDS}.get(name, [(0, 3, "a door slams")])
    assert turns(tmp_path, {name: intervals, "ann": SENTENCE}) == [("Good day to you.", "ann", 1, 2)]


@pytest.mark.parametrize(
    "tiers",
    [
        {"words": WORDS, "phones": PHONES},
        {"utterances": SENTENCE, "words": WORDS, "accents": [(1, 2, "H*")]},
        {"ORT-MAU": WORDS, "KAN-MAU": WORDS, "MAU": PHONES},
        {"mots": WORDS, "sons": PHONES},
    ],
)
def test_an_aligners_output_is_one_utterance(tmp_path, tiers):
    assert turns(tmp_path, tiers) == AS_WHOLE


@pytest.mark.parametrize("form", ["{} - {}", "{}_{}", "{1}@{0}"])
def test_each_speakers_words_become_turns(tmp_path, form):
    tiers = {("ann", "words"): WORDS, ("ann", "phones"): PHONES, ("bob", "words"): REPLY, ("bob", "phones"): REPLY}
    tiers = {form.format(*name): intervals for name, intervals in tiers.items()}
    assert turns(tmp_path, tiers) == [ANN, BOB]
    assert [(u.id, u.segment.channel) for u in read(tmp_path, tiers, 2)] == [
        ("folder/t_ann_00001000", 0),
        ("folder/t_bob_00002500", 1),
    ]


def test_no_speaker_is_lost_to_a_tier_of_words(tmp_path):
    assert turns(tmp_path, {"ann": WORDS, "bob": LATER_WORDS}) == [ANN, ("good day to you", "bob", 3, 4)]
    assert turns(tmp_path, {"ann": [(1, 2, ANN[0])], "bob": REPLY, "words": WORDS + REPLY}) == [ANN, BOB]


def test_a_turn_ends_at_a_long_pause_or_an_interruption(tmp_path):
    words = [(0, 1, "one"), (1.5, 2, "two"), (4, 5, "three"), (5.5, 6, "four")]
    found = turns(tmp_path, {"ann - words": words, "bob - words": [(5.1, 5.4, "yes")]})
    assert [text for text, *_ in found] == ["one two", "three", "four", "yes"]


def test_a_speakers_own_turns_are_preferred_to_the_words(tmp_path):
    tiers = {"ann - words": WORDS, "ann - utterances": SENTENCE, "bob - words": REPLY}
    assert turns(tmp_path, tiers) == [("Good day to you.", "ann", 1, 2), BOB]


def test_praats_own_labels_are_no_text(tmp_path):
    silences = [(0, 1, "silent"), (1, 2, "sounding"), (2, 3, "typed in")]
    assert [text for text, *_ in turns(tmp_path, {"silences": silences})] == ["", "typed in"]
    assert turns(tmp_path, {"silences": silences[:2], "bob": REPLY}) == [BOB]
