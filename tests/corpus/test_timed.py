import json

import numpy as np
import openpyxl
import pysubs2
import pytest
from helpers import RATE, reasons, run, speech, write, write_audio
from readings import lengths, pack, refusal, transcripts, warnings_of

import speechpack

CUES = [(0.5, 1.5, "Good morning, Ann."), (2.0, 3.25, "It is 10:30 & late"), (4.0, 5.0, '"Go," he said.')]
TEXTS = [text for *_, text in CUES]


@pytest.fixture
def corpus(tmp_path):
    return write_audio(tmp_path / "corpus/talk.wav", speech(6)).parent


def clock(seconds, mark=","):
    return f"00:00:{seconds:06.3f}".replace(".", mark)


def srt(cues=CUES):
    return "".join(f"{n}\n{clock(a)} --> {clock(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, start=1))


def vtt(cues=CUES):
    return "WEBVTT\n\n" + "".join(f"{clock(a, '.')} --> {clock(b, '.')}\n{text}\n\n" for a, b, text in cues)


def lines(template):
    return "".join(template.format(a=a, b=b, ms=(round(1000 * a), round(1000 * b)), text=t) + "\n" for a, b, t in CUES)


def whisper(cues=CUES):
    segments = [{"id": 0, "start": a, "end": b, "text": f" {text}", "tokens": [1, 2]} for a, b, text in cues]
    return json.dumps({"text": " ".join(text for *_, text in cues), "segments": segments, "language": "en"})


MARKED_UP = """WEBVTT - a talk
Kind: captions

STYLE
::cue { color: red }

NOTE a comment
on two lines

first cue
00:00.500 --> 00:01.500 align:start
<c.loud>Good</c> <b>morning</b>,
Ann.

NOTE another

2
00:00:02.000 --> 00:00:03.250
It<00:00:02.200><c> is</c><00:00:02.400><c> 10:30</c> &amp;&nbsp;late

00:03.500 --> 00:03.900
[Music]

00:04.000 --> 00:05.000
&quot;Go,&quot;<br>he said.
"""
FORMS = {
    "talk.srt": srt(),
    "talk.wav.srt": "\ufeff" + srt().replace("\n", "\r\n").replace("Good", '{\\an8}<font color="red">Good</font>'),
    "talk.SRT": srt().replace("\n\n", "\n").replace(" --> ", "-->").encode("utf-16"),
    "talk.de.srt": srt().replace("\n", "\n\n"),
    "talk.en-US.vtt": vtt(),
    "talk.vtt": MARKED_UP,
    "talk.json": whisper(),
    "talk.hf.json": json.dumps(
        {"text": "", "chunks": [{"timestamp": [a, b], "text": t} for a, b, t in CUES]}, indent=1
    ),
    "talk.wav.json": json.dumps(
        {"transcription": [{"timestamps": {"from": clock(a), "to": clock(b)}, "text": t} for a, b, t in CUES]}
    ),
    "talk.txt": lines("{a:.6f}\t{b:.6f}\t{text}\n\\\t100.000000\t900.000000"),
    "Labels 1.txt": lines("{a:.6f}\t{b:.6f}\t{text}").replace(".500000", ",500000"),
    "talk.tsv": "start\tend\ttext\n" + lines("{ms[0]}\t{ms[1]}\t{text}"),
    "talk.en.tsv": "Text\tStart time\tEnd time\n" + lines("{text}\t{a}\t{b}"),
    "talk.csv": 'Anfang;Ende;Satz\n0,5;1,5;Good morning, Ann.\n2;3,25;It is 10:30 & late\n4;5;"""Go,"" he said."\n',
    "talk_labels.txt": lines("{a:.1f} {b:.2f} {text}"),
    "talk.en.txt": lines("[00:0{a:.3f} --> 00:0{b:.3f}]  {text}"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_utterances(corpus, name):
    write(corpus / name, FORMS[name])
    report, utterances = pack(corpus, max_skipped=0)
    assert (report["layout"], report["warnings"], report["unlisted"]) == ("timed", [], [])
    assert [(u.id, u.transcript) for u in utterances] == [(f"talk_{round(1000 * a):08}", text) for a, _, text in CUES]
    for utterance, (start, end, _) in zip(utterances, CUES, strict=True):
        np.testing.assert_array_equal(utterance["audio"].ravel(), speech(6)[round(start * RATE) : round(end * RATE)])


def test_a_workbook_with_speakers(corpus):
    book = openpyxl.Workbook()
    for row in [("Speaker", "Start", "End", "Text"), *(("ann", *cue) for cue in CUES)]:
        book.active.append(row)
    book.save(corpus / "talk.xlsx")
    assert [(u.speaker, u.transcript) for u in pack(corpus)[1]] == [("ann", text) for text in TEXTS]


def test_a_recording_or_its_subtitles_can_be_named(corpus, tmp_path):
    write_audio(corpus / "other.wav")
    subtitles, elsewhere = write(corpus / "talk.srt", srt()), write(tmp_path / "subs/any name.vtt", vtt())
    for path, prompts in [(corpus / "talk.wav", None), (subtitles, None), (corpus / "talk.wav", elsewhere)]:
        speechpack.prepare(path, tmp_path / "out.h5", prompts=prompts, force=True)
        assert [u.transcript for u in speechpack.open(tmp_path / "out.h5")] == TEXTS


def test_subtitles_in_their_own_folder_and_plain_clips_beside_them(tmp_path):
    corpus = tmp_path / "corpus"
    for name in ("ep.1", "ep.2", "clip"):
        write_audio(corpus / f"audio/{name}.wav", speech(6))
    write(corpus / "subs/ep.1.fr.srt", srt(CUES[:1]))
    write(corpus / "subs/ep.3.srt", srt())
    write(corpus / "audio/clip.txt", "All of it.")
    report, utterances = pack(corpus)
    assert {u.id: u.extra for u in utterances} == {"audio/clip": {}, "audio/ep.1_00000500": {"language": "fr"}}
    assert (reasons(report), report["unlisted"]) == ({"subs/ep.3": "missing_audio"}, ["audio/ep.2.wav"])


def test_all_of_whispers_outputs_are_read_once(corpus):
    for name in ("talk.srt", "talk.vtt", "talk.json", "talk.tsv"):
        write(corpus / name, FORMS[name])
    write(corpus / "talk.txt", "\n".join(TEXTS))
    report, utterances = pack(corpus)
    assert ([u.transcript for u in utterances], report["warnings"]) == (TEXTS, [])


def test_transcripts_with_other_words_need_a_choice(corpus):
    write(corpus / "talk.en.vtt", vtt())
    write(corpus / "talk.de.vtt", vtt([(0.5, 1.5, "Guten Morgen."), (2, 3, "Es ist spät.")]))
    assert "--subtitles en.vtt" in run("prepare", corpus, "-o", corpus.parent / "out.h5", code=1).stderr
    assert transcripts(corpus, subtitles="de.vtt") == ["Guten Morgen.", "Es ist spät."]


def test_a_clips_corrected_text_wins_over_its_subtitles(corpus):
    write(corpus / "talk.srt", srt())
    write(corpus / "talk.txt", "What was really said.")
    assert transcripts(corpus) == ["What was really said."]
    assert transcripts(corpus, subtitles="srt") == TEXTS


def test_a_clip_that_whisper_heard_as_one_segment_stays_whole(corpus):
    write(corpus / "talk.json", whisper([(0.0, 8.0, "All of it.")]))
    assert [(u.id, u.transcript, u.duration) for u in pack(corpus)[1]] == [("talk", "All of it.", 6)]


def test_rolling_subtitles_give_each_line_once(corpus):
    cues = [(0.5, 1.49, " \none<00:00:00.800><c> two</c>"), (1.49, 1.5, "one two\n "), (1.5, 2.99, "one two\nthree")]
    write(corpus / "talk.en.vtt", vtt([*cues, (2.99, 3, "three\n "), (3, 4, "three\nfour five")]))
    assert (transcripts(corpus), lengths(corpus)) == (["one two", "three", "four five"], [0.99, 1.49, 1])


def test_words_that_are_said_again_or_underlined_in_turn(corpus):
    write(corpus / "talk.srt", srt([(0, 1, "No."), (1, 2, "No."), (3, 4, "<u>Oh</u> well"), (4, 5, "Oh <u>well</u>")]))
    assert (transcripts(corpus), lengths(corpus)) == (["No.", "No.", "Oh well"], [1, 1, 2])


def test_text_that_looks_like_a_part_of_the_format_stays(corpus):
    texts = ["1984", "From 1:02:03.4 to 1:02:05.6", r"NOTE: 2 < 3, <<so>> press <Enter> {or} C:\new", "今天\n很好"]
    write(corpus / "talk.srt", srt([(n, n + 1, text) for n, text in enumerate(texts)]))
    assert transcripts(corpus) == [*texts[:3], "今天很好"]


def test_a_quotation_that_spans_rows(corpus):
    texts = ['"I have come far,', "and I am tired.", 'Let me sit."']
    write(corpus / "talk.txt", "".join(f"{n}.000000\t{n}.900000\t{text}\n" for n, text in enumerate(texts)))
    assert transcripts(corpus) == texts


def test_cues_with_one_start_no_words_or_no_end(corpus):
    write(
        corpus / "talk.json", whisper([(0, 1, "Yes"), (0, 2, "(No, not I.)"), (2, 3, "(music)"), (4, None, "The end")])
    )
    report, utterances = pack(corpus, max_skipped=0, allow="overlapping_cue")
    assert {u.id: u.duration for u in utterances} == {"talk_00000000": 1, "talk_00000000_2": 2, "talk_00004000": 2}
    assert reasons(report) == {"talk.json:3": "not_speech"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("talk.csv", "Start Time,End Time,Text\n00:00:00:12,00:00:03:02,Hello there\n", "not frames"),
        ("talk.txt", "[00:00:01] Hello there\n[00:00:04] Good bye\n", "hold times"),
    ],
)
def test_times_that_cannot_cut_are_refused(corpus, name, text, message):
    write(corpus / name, text)
    assert message in refusal(corpus)


def test_a_list_with_files_that_is_named_after_a_recording(corpus):
    write_audio(corpus / "other.wav", speech(6))
    write(corpus / "talk.tsv", "Text\tID\tFile\tStart\tEnd\nOne two\ta\ttalk.wav\t1\t2\nThree\tb\tother.wav\t1\t3\n")
    assert [(u.id, u.transcript, u.duration) for u in pack(corpus)[1]] == [("a", "One two", 1), ("b", "Three", 2)]


def test_speakers(corpus):
    write(
        corpus / "talk.vtt",
        vtt([(0, 1, "<v.loud Ann Lee>Yes.</v>"), (1, 2, "<v Ann>Is it? <v Bob>No."), (2, 3, "So: no")]),
    )
    found = [(u.speaker, u.transcript, u.extra) for u in pack(corpus)[1]]
    assert found == [("Ann Lee", "Yes.", {}), (None, "Is it? No.", {"voices": "Ann, Bob"}), (None, "So: no", {})]
    write(corpus / "talk.vtt", vtt([(0, 1, "[S_0]: Yes."), (1, 2, "Bob B: No: never."), (2, 3, "[S_0]: So.")]))
    assert [(u.speaker, u.transcript) for u in pack(corpus)[1]] == [
        ("talk/S_0", "Yes."),
        ("Bob B", "No: never."),
        ("talk/S_0", "So."),
    ]


@pytest.mark.parametrize("name", ["talk.srt", "talk.vtt", "talk.json", "talk.txt"])
def test_cues_with_wrong_times_are_in_the_ledger(corpus, name):
    cues = [(0, 1.5, "One is"), (1, 2, "Two is"), (3, 2.5, "Goes back"), (3, 4, "Is fine"), (5, 6.3, "Lingers on")]
    cues += [(4.5, 4.75, "Too early"), (7, 8, "Past it")]
    labels = "".join(f"{a:.6f}\t{b:.6f}\t{text}\n" for a, b, text in cues)
    write(corpus / name, {"srt": srt(cues), "vtt": vtt(cues), "json": whisper(cues), "txt": labels}[name[5:]])
    report, utterances = pack(corpus)
    assert [u.transcript for u in utterances] == ["Is fine", "Too early", "Lingers on"]
    assert sorted(entry["reason"] for entry in report["skipped"]) == ["bad_segment"] * 2 + ["overlapping_cue"] * 2
    expected = {"talk_00005000": "short_of_declared"} | (
        {} if name == "talk.txt" else {"talk_00004500": "unordered_cue"}
    )
    assert reasons(report, "warnings") == expected


@pytest.mark.parametrize(
    "times", ["00:00:02,000 --> 00:00:0", "00:00:O2,000 --> 00:00:03,250", "", "00:00:02,000 00:00:03,250"]
)
def test_a_damaged_cue_never_joins_its_neighbour(corpus, times):
    write(corpus / "talk.srt", srt().replace("00:00:02,000 --> 00:00:03,250\n", times and f"{times}\n"))
    report, utterances = pack(corpus)
    assert [u.transcript for u in utterances] == [TEXTS[0], TEXTS[2]]
    assert [(entry["id"][:-1], entry["reason"]) for entry in report["skipped"]] == [("talk.srt:", "malformed_line")]


def test_subtitles_without_cues_or_in_another_encoding(corpus):
    write(corpus / "talk.vtt", "WEBVTT\n\n")
    assert "no cues" in refusal(corpus)
    write(corpus / "talk.vtt", vtt([(0, 1, "Grüße")]).encode("cp1252"))
    assert "talk.vtt:4" in refusal(corpus)
    assert transcripts(corpus, encoding="cp1252") == ["Grüße"]


def test_labels_that_count_and_alignments_are_no_transcripts(corpus):
    write(corpus / "talk.txt", "0.500000\t1.500000\tSound 1\n2.000000\t3.000000\tSound 2\n")
    assert [(u.transcript, u.extra["label"]) for u in pack(corpus)[1]] == [(None, "Sound 1"), (None, "Sound 2")]
    write(corpus / "talk.txt", "0.500000\t1.500000\tSPEAKER_01\n2.000000\t3.000000\tSPEAKER_00\n")
    assert [(u.transcript, u.speaker) for u in pack(corpus)[1]] == [
        (None, "talk/SPEAKER_01"),
        (None, "talk/SPEAKER_00"),
    ]
    (corpus.parent / "out.h5").unlink()
    write(corpus / "talk.txt", "".join(f"{n / 4:.2f}\t{(n + 1) / 4:.2f}\tword\n" for n in range(8)))
    assert "hold times" in refusal(corpus)


@pytest.mark.parametrize("text", ["1, 2, three, go", "10 20 people came", "3.5 times as many"])
def test_a_transcript_that_begins_with_numbers_is_no_table(corpus, text):
    write(corpus / "talk.txt", text)
    assert transcripts(corpus) == [text]


def test_utterances_too_long_to_train_on_point_to_segment(tmp_path):
    corpus = write_audio(tmp_path / "corpus/talk.wav", speech(50)).parent
    assert "long_utterances" in warnings_of(speechpack.prepare(corpus, tmp_path / "out.h5", dry_run=True))
    details = {entry["reason"]: entry["detail"] for entry in pack(corpus)[0]["warnings"]}
    assert "speechpack segment" in details["long_utterances"]
    write_audio(corpus / "talk.wav", speech(35))
    assert "long_utterances" not in warnings_of(pack(corpus)[0])


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
def test_what_pysubs2_writes_is_read(corpus, suffix):
    subtitles = pysubs2.SSAFile()
    for start, end, text in CUES:
        marked_up = "{\\i1}" + text.replace(" ", "{\\i0}\\N", 1)
        subtitles.append(pysubs2.SSAEvent(round(1000 * start), round(1000 * end), text=marked_up))
    subtitles.save(corpus / f"talk.{suffix}")
    assert transcripts(corpus) == TEXTS
    assert lengths(corpus) == [end - start for start, end, _ in CUES]


def test_a_sign_that_only_begins_like_markup_is_text(corpus):
    write(corpus / "talk.srt", srt([(0, 1, "if a <b then\nstop"), (1, 2, "x <i and <i>y</i>"), (2, 3, r"C:\home}")]))
    assert transcripts(corpus) == ["if a <b then stop", "x <i and y", r"C:\home}"]
