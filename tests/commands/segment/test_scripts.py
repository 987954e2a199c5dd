"""The aligner on frames that are made from a text, so that it needs no model. test_models.py has real ones."""

import itertools
import string
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechpack.commands.segment.alignment import cut_by_script
from speechpack.commands.segment.cuts import Lengths
from speechpack.commands.segment.script import Script, sentences
from speechpack.core.errors import Fault
from speechpack.listening.emissions import Emissions, to_frames
from speechpack.listening.spelling import Speller, Word
from speechpack.listening.viterbi import Band, States, best_path

SPELLINGS = ["", *string.ascii_lowercase]
SPELLER = Speller(string.ascii_lowercase, lambda word: list(map(SPELLINGS.index, word)), 0, None)
PAUSE_FRAMES = 40
STORY = [
    "The ferry left the harbour at noon.",
    '"Nobody saw the gate," said the keeper.',
    "It was cold, and the wind came from the north.",
    "She closed the window before the rain began.",
    "Why would anyone walk so far?",
]


def said(text):
    return "".join(letter for letter in text.lower() if letter in string.ascii_lowercase + " ,").replace(",", "   ")


def hear(utterances, pause=PAUSE_FRAMES):
    """Emissions with three frames for each character, and the start and end of each utterance in ms."""
    best, is_space, spans = [0] * pause, [False] * pause, []
    for text in utterances:
        spans.append((20 * len(best), 20 * (len(best) + 3 * len(text) - 2)))
        best += [token for letter in text for token in (SPELLINGS.index(letter.strip()), 0, 0)] + [0] * pause
        is_space += [flag for letter in text for flag in (letter == " ", False, False)] + [False] * pause
    scores = np.random.default_rng(0).uniform(-14, -9, (len(best), len(SPELLINGS)))
    scores[np.arange(len(best)), best] = 0
    return Emissions(to_frames(scores, np.array(is_space)), 20, 0, SPELLINGS), spans


def cut(lines, utterances, least=0, most=15_000, pause=PAUSE_FRAMES):
    emissions, spans = hear(utterances, pause)
    script = Script(list(enumerate(lines, start=1)), SPELLER, "en")
    return cut_by_script(emissions, script, Lengths(least, most), 20 * len(emissions.frames)), spans


def texts(result):
    return [span.text for span in result.segments]


def assert_holds(segments, spans):
    for segment, (start, end) in zip(segments, spans, strict=True):
        assert start - 300 <= segment.start < start and end < segment.end <= end + 500


def made_up(count, seed=0):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list(string.ascii_lowercase), size)) for size in random.integers(2, 8, 3000)]
    return [" ".join(random.choice(words, 7)) for _ in range(count)]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("$2.5 million", "two point five million dollars"),
        ("$2.5 million", "two and a half million dollars"),
        ("10:00", "ten oclock"),
        ("10:30", "half past ten"),
        ("1990s", "nineteen nineties"),
        ("1/2", "a half"),
        ("1,250", "one thousand two hundred and fifty"),
        ("1250", "twelve fifty"),
        ("3.05", "three point oh five"),
        ("-5 °C", "minus five degrees celsius"),
        ("5 km", "five kilometres"),
    ],
)
def test_numbers_may_be_read_as_people_read_them(written, spoken):
    lines = [STORY[0], f"The keeper wrote {written} on the gate.", f"Then she said that it was {written}.", STORY[2]]
    result, _ = cut(lines, [said(line.replace(written, spoken)) for line in lines])
    assert texts(result) == lines


def test_unread_lines_and_unscripted_speech_are_left_out():
    spoken = ["this is a recording", said(STORY[0]), said(STORY[1]), "sorry about the noise", said(STORY[4]), "the end"]
    result, spans = cut(["CHAPTER SEVEN", "", " ".join(STORY)], spoken)
    assert (texts(result), result.placed) == ([STORY[0], STORY[1], STORY[4]], [1, 2, 5])
    assert_holds(result.segments, [spans[1], spans[2], spans[4]])
    assert [((span.start, span.end), span.text) for span in result.unscripted] == [
        (spans[n], spoken[n]) for n in (0, 3, 5)
    ]


@pytest.mark.parametrize(
    "reading",
    [
        "it was cold and the storm came from the north",
        "it was cold and the wind came the north",
        "it was very cold and the wind came from the north",
        "it was cold and the wind came from the north pole",
        "well it was cold and the wind came from the north",
    ],
)
def test_a_line_that_was_read_otherwise_is_reported_with_what_was_heard(reading):
    result, _ = cut(STORY, [*map(said, STORY[:2]), reading, *map(said, STORY[3:])])
    assert texts(result) == STORY[:2] + STORY[3:]
    assert [(r.line, r.span.text, r.heard, r.reason) for r in result.rejected] == [(2, STORY[2], reading, "differs")]


def test_of_two_takes_the_right_one_is_kept():
    flawed = said(STORY[2]).replace("north", "south")
    for takes, good in [
        ([flawed, said(STORY[2])], 2),
        ([said(STORY[2]), flawed], 1),
        ([flawed[:30], said(STORY[2])], 2),
    ]:
        result, spans = cut(STORY[1:4], [said(STORY[1]), *takes, said(STORY[3])])
        assert_holds(result.segments, [spans[0], spans[good], spans[3]])


@pytest.mark.parametrize(
    ("line", "reading"),
    [
        ("Mr. Hale paid $1,200 for it.", "mister hale paid twelve hundred dollars for it"),
        ("The bridge was built in 1905", "the bridge was built in nineteen hundred and five"),
        ("101 dogs ran from the BBC & hid.", "a hundred and one dogs ran from the bee bee see and hid"),
        ("A naïve café near Straße ½—so _very_ small…", "a naive cafe near strasse one half so very small"),
        ("« Henry VIII was here » — she wrote", "henry the eighth was here she wrote"),
    ],
)
def test_what_is_not_said_as_it_is_spelled_keeps_its_spelling(line, reading):
    result, spans = cut([STORY[0], "", line, "", STORY[3]], [said(STORY[0]), reading, said(STORY[3])])
    assert texts(result) == [STORY[0], line, STORY[3]]
    assert_holds(result.segments, spans)


@pytest.mark.parametrize(
    ("line", "readings", "is_kept"),
    [
        ("To hear it again, press 7.", ["to hear it again press seven", "hello"], True),
        ("To hear it again, press 7.", ["to hear it again press"], False),
        ("To hear it again, press 7.", ["to hear it again press three"], False),
        ("To hear it again, call 5551212.", ["to hear it again call five five five one two one two"], True),
        ("To hear it again, call 5551212.", ["to hear it again call five five five", "uno dos uno dos"], False),
    ],
)
def test_a_number_at_the_end_of_a_line_has_all_its_speech_and_no_other(line, readings, is_kept):
    result, spans = cut([STORY[0], line, STORY[3]], [said(STORY[0]), *readings, said(STORY[3])])
    assert texts(result) == [STORY[0], *[line] * is_kept, STORY[3]]
    assert_holds(result.segments, [*spans[: 1 + is_kept], spans[-1]])


@pytest.mark.parametrize("line", [f"ANN: {STORY[2]}", f"OPERATOR: {STORY[2]}", f"17 {STORY[2]}", "1999."])
def test_a_label_that_was_not_read_takes_no_other_speech(line):
    result, _ = cut([STORY[0], line, STORY[3]], [said(STORY[0]), "hello there", said(STORY[2]), said(STORY[3])])
    assert texts(result) == [STORY[0], STORY[3]] and "hello there" in [span.text for span in result.unscripted]


def test_remarks_in_square_brackets_are_not_expected_to_be_read():
    result, _ = cut([f"{STORY[0]}[1] [Picture: a boat.] {STORY[3]}", "[Music]"], [said(STORY[0]), said(STORY[3])])
    assert texts(result) == [STORY[0], STORY[3]]


def test_a_number_does_not_hide_other_speech():
    reading = f"we had {said(STORY[2])} {said(STORY[3])} apples in the basket today"
    result, _ = cut(
        [STORY[0], "We had 2 apples in the basket today.", STORY[4]], [said(STORY[0]), reading, said(STORY[4])]
    )
    assert texts(result) == [STORY[0], STORY[4]]


def test_short_sentences_are_joined_and_long_ones_divided_at_punctuation():
    long = "When the boat had gone, and the lamps were lit along the quay, the old man went home; nobody followed him."
    lines = [f"Oh no! {STORY[0]} {long}"]
    result, _ = cut(lines, ["oh no", said(STORY[0]), said(long)], least=1500, most=4800, pause=20)
    assert " ".join(texts(result)) == lines[0] and texts(result)[0] == f"Oh no! {STORY[0]}"
    assert texts(result)[1].endswith(",") and all(1500 <= span.end - span.start <= 4800 for span in result.segments)


@pytest.mark.parametrize(("pause", "count"), [(10, 2), (40, 3)])
def test_the_reading_decides_whether_a_sentence_goes_on_after_a_line_break(pause, count):
    lines = ["The ferry left the harbour", "soon after it got dark.", STORY[2]]
    result, _ = cut(lines, list(map(said, lines)), pause=pause)
    assert (" ".join(texts(result)), len(result.segments)) == (" ".join(lines), count)


def test_only_the_misread_part_of_a_long_sentence_is_lost():
    parts = [f"{line}," for line in made_up(20)]
    reading = said(" ".join(parts)).replace(parts[9].split()[3], "mistake")
    result, _ = cut([" ".join(parts)], [reading], most=6000)
    (rejected,) = result.rejected
    assert " ".join(span.text for span in sorted([*result.segments, rejected.span], key=lambda s: s.start)) == " ".join(
        parts
    )
    assert "mistake" in rejected.heard and len(rejected.span.text) < 100


def test_long_holes_in_the_script_and_in_the_reading_lose_nothing():
    lines, other = made_up(400), made_up(60, seed=1)
    result, spans = cut(lines, [*lines[50:70], *other, *lines[300:320]])
    assert texts(result) == lines[50:70] + lines[300:320] and len(result.unscripted) == 60
    assert_holds(result.segments, spans[:20] + spans[80:])


def test_a_script_that_repeats_itself():
    result, spans = cut(STORY * 10, list(map(said, STORY)) * 10)
    assert texts(result) == STORY * 10
    assert_holds(result.segments, spans)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (made_up(30, seed=1), "wrong_script"),
        ([*made_up(30, seed=1), *made_up(30)[:3]], "wrong_script"),
        (["", " * * * ", "..."], "empty_script"),
        ([], "empty_script"),
        (["Это совсем другой язык."], "wrong_alphabet"),
    ],
)
def test_scripts_that_are_refused(lines, reason):
    with pytest.raises(Fault) as caught:
        cut(lines, made_up(30))
    assert caught.value.reason == reason


def split(text):
    return list(sentences(list(enumerate(text.split("\n"), start=1)), "en"))


@pytest.mark.parametrize("width", [35, 50, 72, 1000])
def test_wrapping_does_not_change_the_sentences(width):
    story = [*STORY, "Then Mr. Hale and Dr. Lee of London, England, Europe, went to New York with John Paul Jones."] * 2
    found = split(f"Chapter One\n\n{textwrap.fill(' '.join(story), width)}\n\nThe End")
    assert [text for _, text in found] == ["Chapter One", *story, "The End"]
    assert [number for number, _ in found[:2]] == [1, 3]


def test_lines_without_punctuation_and_text_without_spaces():
    lines = [
        "to leave the conference",
        "please enter your number and then the pound key",
        "thank you",
        "goodbye for now",
    ]
    assert split("\n".join(lines)) == list(enumerate(lines, start=1))
    assert [text for _, text in split("今天很好。我们走吧！")] == ["今天很好。", "我们走吧！"]


def least_cost_by_trying_all(costs, lines):
    """Each frame takes a state of its own, in order, and a path either says a whole line or none of it."""
    best = np.inf
    for is_read in itertools.product([False, True], repeat=len(lines)):
        states = [None]  # None is a gap
        for line in itertools.compress(lines, is_read):
            states += [*itertools.chain(*((token, 0) for token in line[:-1])), line[-1], None]
        for path in itertools.combinations_with_replacement(range(len(states)), len(costs)):
            steps = itertools.pairwise([-1, *path, len(states)])
            if all(
                b - a < 2 or (b - a == 2 and a % 2 and (a < 0 or b == len(states) or states[a] != states[b]))
                for a, b in steps
            ):
                own = (
                    min(row[0], 3) if states[s] is None else row[states[s]] for row, s in zip(costs, path, strict=True)
                )
                best = min(best, sum(own))
    return best


@given(st.lists(st.lists(st.integers(1, 2), min_size=1, max_size=2), min_size=1, max_size=2), st.integers(0, 999))
def test_the_path_is_the_cheapest_of_all(lines, seed):
    random = np.random.default_rng(seed)
    emissions = Emissions(to_frames(random.uniform(-8, 0, (5, 3)), np.zeros(5, bool)), 20, 0, ["", "a", "b"])
    states = States.of([[Word(0, 1, tuple(line), True)] for line in lines], 0)
    middle, count = seed % 4 + 1, len(states.tokens)
    path, costs = best_path(emissions, states, [Band(0, middle, 0, count), Band(middle, 5, 0, count)])
    found = np.where(states.is_gap[path], np.minimum(costs, 3), costs).sum()
    assert found == pytest.approx(
        least_cost_by_trying_all(emissions.costs(0, 5, np.arange(3)).tolist(), lines), abs=1e-4
    )
