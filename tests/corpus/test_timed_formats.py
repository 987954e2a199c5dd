"""Each timed format gives the same turns."""

import json

import pympi
import pysubs2
import pytest
from helpers import reasons, speech, write, write_audio
from readings import pack, refusal

import speechpack

TURNS = [(0.5, 1.5, "ann", "Good morning."), (2.0, 3.25, "bob", "It is late."), (4.0, 5.0, "ann", "Come in.")]
WORDS = [
    (start + n * (end - start) / len(text.split()), start + (n + 1) * (end - start) / len(text.split()), who, word)
    for start, end, who, text in TURNS
    for n, word in enumerate(text.split())
]


@pytest.fixture
def corpus(tmp_path):
    return write_audio(tmp_path / "c/talk.wav", speech(6)).parent


def turns(corpus, **options):
    return [(int(own.id[-8:]) / 1000, own.duration, own.speaker, own.transcript) for own in pack(corpus, **options)[1]]


def expected(*, has_speakers=True):
    return [(start, end - start, who if has_speakers else None, text) for start, end, who, text in TURNS]


def items(rows, start, end, speaker, text, time=float):
    return [{start: time(a), end: time(b), speaker: who, text: said} for a, b, who, said in rows]


def in_ms(seconds):
    return round(1000 * seconds)


AWS_ITEMS = [
    item
    for a, b, who, word in WORDS
    for item in [
        {
            "start_time": str(a),
            "end_time": str(b),
            "speaker_label": who,
            "alternatives": [{"content": word.strip(".")}],
        },
        *[{"alternatives": [{"content": "."}]}] * word.endswith("."),
    ]
]
GOOGLE_WORDS = items(WORDS, "startTime", "endTime", "speakerLabel", "word", "{}s".format)
RECOGNISED = {
    "deepgram": {"results": {"utterances": items(TURNS, "start", "end", "speaker", "transcript")}},
    "deepgram words": {
        "results": {
            "channels": [
                {"alternatives": [{"transcript": "", "words": items(WORDS, "start", "end", "speaker", "word")}]}
            ]
        }
    },
    "assemblyai": {"text": "All.", "utterances": items(TURNS, "start", "end", "speaker", "text", in_ms)},
    "assemblyai words": {
        "text": "All.",
        "utterances": None,
        "words": items(WORDS, "start", "end", "speaker", "text", in_ms),
    },
    "aws": {"results": {"audio_segments": items(TURNS, "start_time", "end_time", "speaker_label", "transcript", str)}},
    "aws items": {"results": {"transcripts": [{"transcript": "All."}], "items": AWS_ITEMS}},
    "google": {
        "results": [
            {"alternatives": [{"transcript": "All.", "words": [own | {"speakerLabel": ""} for own in GOOGLE_WORDS]}]},
            {"alternatives": [{"words": GOOGLE_WORDS}]},
        ]
    },
}
RECOGNISED["google batch"] = {"results": {"gs://b/talk.wav": {"inlineResult": {"transcript": RECOGNISED["google"]}}}}


@pytest.mark.parametrize("name", RECOGNISED)
def test_a_recognisers_json(corpus, name):
    write(corpus / "talk.json", json.dumps(RECOGNISED[name]))
    assert turns(corpus, max_skipped=0) == expected()


def test_googles_results_without_words_follow_each_other(corpus):
    results = [{"alternatives": [{"transcript": text}], "resultEndOffset": f"{end}s"} for _, end, _, text in TURNS]
    write(corpus / "talk.json", json.dumps({"results": results}))
    assert [own[:2] for own in turns(corpus)] == [(0, 1.5), (1.5, 1.75), (3.25, 1.75)]


def test_what_pysubs2_writes_as_ass(corpus):
    subtitles = pysubs2.SSAFile()
    for start, end, who, text in TURNS * 2:
        subtitles.append(pysubs2.SSAEvent(in_ms(start), in_ms(end), "{\\i1}" + text.replace(" ", "\\N"), name=who))
    subtitles.append(pysubs2.SSAEvent(0, 400, "To do", type="Comment"))
    write(corpus / "talk.ass", subtitles.to_string("ass") + "Dialogue: 0,0:00:05.00\n")
    assert turns(corpus) == expected() and list(reasons(pack(corpus)[0]).values()) == ["malformed_line"]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("talk.sbv", "0:00:0{a:.3f},0:00:0{b:.3f}\n{text}\n\n"),
        ("talk.lrc", "[00:0{a:.2f}]{text}\n[00:0{b:.2f}]\n"),
        ("talk.txt", "[{a:.2f}s -> {b:.2f}s]  {text}\n"),
    ],
)
def test_formats_without_speakers(corpus, name, template):
    write(corpus / name, "".join(template.format(a=a, b=b, text=text) for a, b, _, text in TURNS))
    assert turns(corpus, max_skipped=0) == expected(has_speakers=False)


def test_lyrics_with_an_offset_and_a_refrain(corpus):
    write(corpus / "talk.lrc", "[ti:A song]\n[offset:+500]\n[00:01.00][00:05.00]La <00:01.50>la\n[00:03.00]Once\n")
    assert turns(corpus) == [(0.5, 2, None, "La la"), (2.5, 2, None, "Once"), (4.5, 1.5, None, "La la")]


def write_elan(path, *other_tiers):
    document = pympi.Elan.Eaf()
    document.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    for who in ("ann", "bob"):
        document.add_tier(f"ref@{who}", part=who)
        for name in (f"tx@{who}", f"ft@{who}"):
            document.add_tier(name, "child", f"ref@{who}", part=who)
    for number, (start, end, who, text) in enumerate(TURNS):
        document.add_annotation(f"ref@{who}", in_ms(start), in_ms(end), f"talk.{number}")
        document.add_ref_annotation(f"tx@{who}", f"ref@{who}", in_ms(start) + 1, text)
        document.add_ref_annotation(f"ft@{who}", f"ref@{who}", in_ms(start) + 1, "Its translation.")
    for name in other_tiers:
        document.add_tier(name, part="ann")
        document.add_annotation(name, 5200, 5800, "points left")
    document.to_file(str(path))


def test_what_pympi_writes_for_elan(corpus):
    write_elan(corpus / "talk.eaf")
    assert turns(corpus, max_skipped=0) == expected()


def test_two_tiers_of_one_person_need_a_choice(corpus):
    write_elan(corpus / "talk.eaf", "hands")
    assert "'hands'" in refusal(corpus) and "format: tiers" in refusal(corpus)


def test_transcriber(corpus):
    write(
        corpus / "talk.trs",
        """<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE Trans SYSTEM "trans-14.dtd"><Trans>
        <Speakers><Speaker id="s1" name="ann"/><Speaker id="s2" name="bob"/></Speakers><Episode>
        <Section type="nontrans">
        <Turn speaker="s1" startTime="0" endTime="3"><Sync time="0"/><Sync time="1"/>Très<Event desc="rire"/> bien
        <Sync time="2"/>merci</Turn>
        <Turn speaker="s1 s2" startTime="3" endTime="4"><Sync time="3"/><Who nb="1"/>oui<Who nb="2"/>non</Turn>
        </Section></Episode></Trans>""".encode("latin-1"),
    )
    assert turns(corpus) == [(1, 1, "ann", "Très bien"), (2, 1, "ann", "merci")]
    assert reasons(pack(corpus)[0]) == {"talk_00003000": "overlapping_cue"}
    write(corpus / "talk.trs", '<!DOCTYPE Trans [<!ENTITY a "b">]><Trans>&a;</Trans>')
    (corpus.parent / "out.h5").unlink()
    assert "entities are not expanded" in refusal(corpus)


def test_chat(corpus):
    lines = ["@UTF8", "*CHI:\tI goed [: went] &=laughs", "\thome . \x15500_1500\x15", "%com:\ta remark"]
    write(corpus / "talk.cha", "\n".join([*lines, "*MOT:\txxx now ? \x152000_3000\x15", "*MOT:\tno time .", "@End"]))
    assert turns(corpus) == [(0.5, 1, "talk/CHI", "I goed home .")]
    assert sorted(reasons(pack(corpus)[0]).values()) == ["bad_segment", "broken_row"]


@pytest.mark.parametrize(
    ("text", "count"), [("Come in.", 3), ("These words go on well after the end of the sound.", 2)]
)
def test_a_last_cue_may_run_on_only_if_its_words_fit_before_the_end(corpus, text, count):
    segments = items([*TURNS[:2], (5.0, 9.5, "ann", text)], "start", "end", "speaker", "text")
    write(corpus / "talk.json", json.dumps({"segments": segments}))
    assert len(turns(corpus)) == count


def test_a_tier_without_a_participant_among_others_needs_a_choice(corpus):
    document = pympi.Elan.Eaf()
    for name, who in (("Story", "ann"), ("marker", None)):
        document.add_tier(name, part=who)
        document.add_annotation(name, *((0, 1000) if who else (2000, 3000)), "Once upon a time" if who else "Title")
    document.to_file(str(corpus / "talk.eaf"))
    assert "which of the tiers 'Story', 'marker' are speech" in refusal(corpus)


def test_words_under_two_speakers_turns_are_left_out(corpus):
    words = [(0.2, "good"), (0.7, "day"), (1.2, "yeah"), (2.2, "then;tag")]
    write(corpus / "a.ctm", "".join(f"talk 1 {start} 0.4 {word}\n" for start, word in words))
    write(corpus / "a.rttm", "SPEAKER talk 1 0 3 <NA> <NA> ann\nSPEAKER talk 1 1.2 0.5 <NA> <NA> bob\n")
    assert [turn[2:] for turn in turns(corpus)] == [("ann", "good day"), ("ann", "then")]
    assert reasons(pack(corpus)[0]) == {"talk_00001200": "overlapping_cue"}


def test_a_timed_transcript_is_found_after_any_number_of_plain_ones(tmp_path):
    for number in range(250):
        write_audio(tmp_path / f"c/a{number}.wav", speech(0.1))
        write(tmp_path / f"c/a{number}.txt", "Hi.")
    write_audio(tmp_path / "c/z.wav", speech(3))
    write(tmp_path / "c/z.txt", "0.5\t1.5\tGood day.\n2.0\t2.5\tCome in.\n")
    assert [own.transcript for own in pack(tmp_path / "c", max_skipped=0)[1][250:]] == ["Good day.", "Come in."]


def test_a_table_with_unknown_names_is_no_transcript_and_its_draft_reads_it(corpus):
    rows = (
        f"{number}\t{who}\t{start:.3f}\t{text}\t{end:.3f}\n" for number, (start, end, who, text) in enumerate(TURNS)
    )
    write(corpus / "talk.txt", "Line\tSpkr\tStTime\tContent\tEnTime\n" + "".join(rows))
    write(corpus / "layout.yaml", refusal(corpus).partition("layout-files.md.")[2])
    assert turns(corpus) == expected()


def test_an_stm_for_each_recording_numbers_its_speakers_anew(corpus):
    write_audio(corpus / "other.wav", speech(3))
    write(corpus / "talk.stm", "talk 1 locuteur_1 0 1 oui\ntalk 1 inter_segment_gap 1 2 et puis\n")
    write(corpus / "other.stm", "other 1 locuteur_1 0 1 non\nother 1 inter_segment_gap 1 2\n")
    found = [(own.speaker, own.transcript) for own in pack(corpus)[1]]
    assert found == [("other/locuteur_1", "non"), ("talk/locuteur_1", "oui"), (None, "et puis")]


SAID = [("Good", 0.1, 0.4), ("day.", 0.4, 0.9), ("Come", 1.0, 1.3), ("in.", 1.3, 1.8)]
SEGMENTS = [{"start": 0.1, "end": 0.9, "text": "Good day."}, {"start": 1.0, "end": 1.8, "text": "Come in."}]
LISTED = [{"word": word.strip("."), "start": start, "end": end} for word, start, end in SAID]


@pytest.mark.parametrize(
    ("document", "times"),
    [
        ({"chunks": [{"text": f" {word}", "timestamp": times} for word, *times in SAID]}, [[0, 0.3], [0.3, 0.8]]),
        ({"segments": SEGMENTS, "words": LISTED}, [[0, 0.3], [0.3, 0.8]]),
        ({"segments": [own | {"words": LISTED[:2]} for own in SEGMENTS]}, []),
    ],
)
def test_whispers_words_stay_with_the_text_that_has_them(tmp_path, document, times):
    write_audio(tmp_path / "c/a.wav", speech(2))
    write(tmp_path / "c/a.json", json.dumps(document))
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5")
    with speechpack.open(tmp_path / "b.h5") as bundle:
        assert [own.transcript for own in bundle] == ["Good day.", "Come in."]
        assert [own[1:] for own in bundle[1].extra.get("word_times", [])] == times
