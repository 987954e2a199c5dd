"""What the times and durations in a list mean."""

import json

import pytest
from helpers import reasons, speech, write, write_audio
from readings import TEXTS, lengths, pack, refusal, warnings_of, write_clips

WHOLE_CLIPS = [1.0, 1.1, 1.2, 1.3]


@pytest.fixture
def talk(tmp_path):
    return write_audio(tmp_path / "corpus/talk.wav", speech(8)).parent


@pytest.fixture
def clips(tmp_path):
    return write_clips(tmp_path / "corpus")


def list_talk(corpus, header, first, second):
    rows = [f"file\t{header}\ttext"] if header else []
    write(
        corpus / "list.tsv", "\n".join([*rows, f"talk.wav\t{first}\t{TEXTS['a']}", f"talk.wav\t{second}\t{TEXTS['b']}"])
    )


def list_clips(corpus, header, values):
    rows = (f"{id}.wav\t{value}\t{text}\n" for (id, text), value in zip(TEXTS.items(), values, strict=True))
    write(corpus / "list.tsv", f"file\t{header}\ttext\n" + "".join(rows))


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("start\tend", "1\t3", "4.5\t7.5"),
        ("Begin Time\tEnd Time", "1,0\t3,0", "4,5\t7,5"),
        ("from\tto", "00:00:01.000\t00:00:03.000", "00:00:04.500\t00:00:07.500"),
        ("Begin Time - ss.msec\tEnd Time - ss.msec", "1.000\t3.000", "4.500\t7.500"),
        ("alku\tloppu", "1\t3", "4.5\t7.5"),
        ("onset\toffset", "1\t3", "4.5\t7.5"),
        ("offset\tduration", "1\t2", "4.5\t3"),
        ("startMs\tendMs", "1000\t3000", "4500\t7500"),
        ("start\tend", "1000\t3000", "4500\t7500"),
        ("start\tstop", "16000\t48000", "72000\t120000"),
        ("", "1.0\t3.0", "4.5\t7.5"),
    ],
)
def test_times_cut_segments_under_any_name_and_in_any_unit(talk, header, first, second):
    list_talk(talk, header, first, second)
    found = [utterance["audio"][:, 0].tolist() for utterance in pack(talk, max_skipped=0)[1]]
    assert found == [speech(8)[16000:48000].tolist(), speech(8)[72000:120000].tolist()]


def test_the_user_can_give_the_unit(talk):
    list_talk(talk, "start\tend", "1000\t3000", "4500\t7500")
    assert lengths(talk, time_unit="samples") == [0.125, 0.1875]


def test_times_that_fit_in_no_unit_are_refused(talk):
    list_talk(talk, "start\tend", "10000000\t30000000", "45000000\t75000000")
    assert "--time-unit" in refusal(talk)


def test_rows_that_share_a_recording_need_both_ends(talk):
    list_talk(talk, "start", "1", "4.5")
    assert "share recordings" in refusal(talk)


def test_times_cut_files_that_have_one_row_each(clips):
    list_clips(clips, "start\tend", ["0.25\t0.75"] * 4)
    assert lengths(clips) == [0.5] * 4
    assert lengths(clips, time_unit="none") == WHOLE_CLIPS


def test_times_that_say_where_a_clip_came_from_cut_nothing(clips):
    list_clips(clips, "start\tend", ["0.0\t1.0", "0.5\t1.6", "31.0\t32.2", "40.2\t41.5"])
    report, utterances = pack(clips)
    assert [len(u["audio"]) / 16000 for u in utterances] == WHOLE_CLIPS
    assert utterances[2].extra["start"] == "31.0" and "cut already" in " ".join(report["notes"])


def test_times_that_explain_nothing_are_reported(clips):
    list_clips(clips, "start\tend", ["50.5\t59.5"] * 4)
    assert "give a length that its file does not have" in refusal(clips)
    assert "unused_times" in warnings_of(pack(clips, allow="unused_times")[0])


@pytest.mark.parametrize("scale", [1, 1000, 16000])
def test_a_listed_duration_that_the_file_contradicts_is_reported(clips, scale):
    rows = (
        {"audio_filepath": f"wavs/{id}.wav", "duration": round(seconds * scale, 2), "text": text}
        for (id, text), seconds in zip(TEXTS.items(), [1.0, 1.1, 9.0, 1.3], strict=True)
    )
    write(clips / "manifest.json", "\n".join(map(json.dumps, rows)))
    assert reasons(pack(clips)[0]) == {"wavs/c": "duration_mismatch"}


def test_a_duration_without_an_offset_starts_at_zero_where_other_rows_cut_the_file(talk):
    rows = [{"duration": 2.0, "text": TEXTS["a"]}, {"offset": 4.0, "duration": 3.0, "text": TEXTS["b"]}]
    write(talk / "manifest.json", "\n".join(json.dumps({"audio_filepath": "talk.wav", **row}) for row in rows))
    assert lengths(talk) == [2, 3]


def test_an_empty_start_or_end_is_not_guessed(clips):
    list_clips(clips, "start\tend", ["0.25\t0.75", "\t0.75", "0.25\t", "0.25\t0.75"])
    assert reasons(pack(clips)[0]) == {"b": "bad_segment", "c": "bad_segment"}
