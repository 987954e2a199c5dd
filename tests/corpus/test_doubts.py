"""What does not belong together is repaired or left out, and sound data is not."""

import json
import os
import subprocess
import tarfile
import zipfile
import zlib
from struct import pack as packed_bytes

import numpy as np
import pyarrow
import pytest
from containers import clip, table_of, write_arrow, write_parquet, write_shard, write_tar, write_zip
from helpers import needs, reasons, run, speech, write, write_audio
from readings import TEXTS, pack, refusal, transcripts, write_clips
from test_timed import srt, vtt, whisper

import speechpack

LEFT, RIGHT = speech(1, 0), speech(1, 30)


@pytest.fixture
def clips(tmp_path):
    return write_clips(tmp_path / "corpus")


@pytest.fixture
def talk(tmp_path):
    return write_audio(tmp_path / "corpus/talk.wav", speech(6)).parent


def listed(corpus, header="id\ttext", **changes):
    rows = (f"{id}\t{changes.get(id, text)}" for id, text in TEXTS.items())
    return write(corpus / "prompts.tsv", "\n".join([header, *rows]))


def test_what_is_allowed_is_packed_with_a_warning_until_it_is_taken_back(clips):
    listed(clips, b="Die T?r ist zu.", c="CafÃ© au lait")
    output = clips.parent / "b.h5"
    assert "--allow" in run("prepare", clips, "-o", output, "-r", "waveform").stderr
    assert reasons(speechpack.update(output, allow="lost_letters")) == {"c": "garbled_text"}
    report = speechpack.update(output, allow=["garbled_text"])
    assert reasons(report, "warnings") == {"b": "lost_letters", "c": "garbled_text"}
    assert speechpack.prepare(clips, output, recipe="waveform")["unchanged"]
    assert "--allow garbled_text --allow lost_letters" in speechpack.inspect(output)["made_with"]
    assert speechpack.update(output, allow="")["packed"] == 2
    assert "did you mean 'lost_letters'" in run("update", output, "--allow", "lost_leters", code=2).stderr


def test_a_clip_that_its_owner_keeps_or_corrects_is_packed(clips):
    write(clips / "prompts.tsv", "id\ttext\tduration\na\tOne\t1\nb\tTwo\t7\nc\tThr?e\t1.2\nd\tFour\t1.3")
    assert reasons(pack(clips)[0]) == {"b": "duration_mismatch", "c": "lost_letters"}
    table = write(clips.parent / "k.csv", "id,action,text\nb,keep,\nc,keep,Three")
    assert transcripts(clips, corrections=table) == ["One", "Two", "Three", "Four"]


def test_rows_with_one_id_are_left_out_if_they_differ(clips):
    write(clips / "prompts.tsv", "a\tOne\na\tWon\nb\tTwo\nb\ttwo.\nc\tThree\nd\tFour")
    assert transcripts(clips, max_skipped=3) == ["Two", "Three", "Four"]
    assert transcripts(clips, allow="duplicate_id") == ["One", "Two", "Three", "Four"]


def test_a_kaldi_text_with_two_lines_for_one_id_gives_neither(clips):
    write(clips / "wav.scp", "".join(f"{id} wavs/{id}.wav\n" for id in TEXTS))
    write(clips / "text", "a one\nb two\nb too\nc three\nd four\n")
    assert transcripts(clips) == ["one", "three", "four"]
    write(clips / "utt2spk", "a ann\nb ann\nc ann\nc bob\nd bob\n")
    assert transcripts(clips, max_skipped=3) == ["one", "four"]


@pytest.mark.parametrize(("starts", "packed"), [([0, 0.5, 0, 0], "acd"), ([0.4, 12.5, 31, 50], "abcd")])
def test_a_start_without_an_end_is_doubted_only_inside_its_file(clips, starts, packed):
    listed(clips, "id\ttext\tstart", **{id: f"{TEXTS[id]}\t{start}" for id, start in zip(TEXTS, starts, strict=True)})
    assert "".join(utterance.id for utterance in pack(clips)[1]) == packed


@pytest.mark.parametrize(
    ("cues", "count"),
    [
        ([(0, 2.12, "It rained"), (2, 4, "all day")], 2),
        ([(0, 3, "It rained all day"), (2, 5, "all day and night")], 2),
        ([(0, 3, "It rained"), (2, 4, "all day"), (4, 5, "Yes")], 1),
    ],
)
def test_cues_may_overlap_by_a_few_frames_or_in_words_that_both_have(talk, cues, count):
    write(talk / "talk.srt", srt(cues))
    assert pack(talk)[0]["packed"] == count


def test_subtitles_that_linger_end_where_the_next_begins(talk):
    write(talk / "talk.srt", srt([(0, 2, "one"), (1, 3, "two"), (2, 4.5, "three"), (3, 6, "four"), (4.5, 6, "five")]))
    assert [utterance.duration for utterance in pack(talk)[1]] == [1, 1, 1, 1.5, 1.5]


@pytest.mark.parametrize("names", ["AB", "LR", "01", "12", ("ch_0", "ch_1")])
def test_a_row_takes_its_own_channel(tmp_path, names):
    write_audio(tmp_path / "c/call.wav", np.stack([LEFT, RIGHT], axis=1))
    write(tmp_path / "c/list.csv", f"file,channel,text\ncall.wav,{names[0]},Hello there\ncall.wav,{names[1]},Who is it")
    found = {own.transcript: own["audio"][:, 0].tolist() for own in pack(tmp_path / "c")[1]}
    assert found == {"Hello there": LEFT.tolist(), "Who is it": RIGHT.tolist()}


def test_the_sides_of_a_call_are_found_in_kaldis_ids_and_in_a_recognisers_json(tmp_path):
    for name in ("k", "j"):
        write_audio(tmp_path / f"{name}/call.wav", np.stack([LEFT, RIGHT], axis=1))
    write(tmp_path / "k/wav.scp", "call-A call.wav\ncall-B call.wav")
    write(tmp_path / "k/text", "call-A hello there\ncall-B who is it")
    segments = [{"start": 0, "end": 1, "text": text, "channel_index": n} for n, text in enumerate(["Hello", "Who"])]
    write(tmp_path / "j/call.json", json.dumps({"segments": segments}))
    for name in ("k", "j"):
        assert [own["audio"][:, 0].tolist() for own in pack(tmp_path / name)[1]] == [LEFT.tolist(), RIGHT.tolist()]


def test_two_people_who_begin_at_once_in_a_table_overlap_and_share_no_id(talk):
    write(talk / "list.csv", "file,start,end,text\ntalk.wav,1,2,So what\ntalk.wav,1,3,Not now\ntalk.wav,4,5,Well then")
    assert reasons(pack(talk)[0]) == dict.fromkeys(["talk_00001000", "talk_00001000_2"], "overlapping_cue")


def test_a_channel_that_may_count_from_0_or_1_is_not_guessed(tmp_path):
    write_audio(tmp_path / "c/call.wav", np.stack([LEFT, RIGHT], axis=1))
    write(tmp_path / "c/list.csv", "file,channel,text\ncall.wav,1,Hello there")
    assert "uncertain_channel" in refusal(tmp_path / "c")
    assert (
        pack(tmp_path / "c", overrides="audio.channel=1", allow="uncertain_channel")[1][0]["audio"][:, 0].tolist()
        == RIGHT.tolist()
    )


@pytest.mark.parametrize(("chosen", "splits"), [((), {"test": 1, "train": 2}), ("train", {"train": 2})])
def test_a_test_row_that_another_configuration_repeats_is_never_train(tmp_path, chosen, splits):
    for name, numbers in {"all/train": [0, 1, 2], "de/train": [0, 1], "de/test": [2]}.items():
        write_parquet(tmp_path / f"c/{name}-00000-of-00001.parquet", table_of(numbers))
    assert pack(tmp_path / "c", splits=chosen)[0]["splits"] == splits


def test_rows_that_are_alike_in_all_but_their_audio_are_both_packed(tmp_path):
    for number, name in enumerate(("train", "test")):
        audio = pyarrow.array([{"bytes": clip(number), "path": "0.flac"}])
        write_parquet(tmp_path / f"c/{name}.parquet", table_of([0], audio=audio))
    assert pack(tmp_path / "c")[0]["packed"] == 2


# Losses


@pytest.mark.parametrize("name", ["s-{:06}.tar", "train-{:05}-of-00004.parquet"])
def test_a_missing_shard_counts_with_all_that_it_probably_held(tmp_path, name):
    for shard in (0, 1, 3):
        numbers, path = range(12 * shard, 12 * shard + 12), tmp_path / "c" / name.format(shard)
        write_shard(path, numbers) if path.suffix == ".tar" else write_parquet(path, table_of(numbers))
    assert "about 12 more were in damaged or missing files" in refusal(tmp_path / "c")
    assert pack(tmp_path / "c", max_skipped=12)[0]["packed"] == 36
    assert pack(tmp_path / "c", allow="missing_shards")[0]["packed"] == 36


def test_a_rerun_does_not_lose_the_utterances_of_a_shard_that_has_gone(tmp_path):
    for shard in range(3):
        write_parquet(tmp_path / f"c/de/train-{shard:05}-of-00003.parquet", table_of([shard]))
    pack(tmp_path / "c")
    (tmp_path / "c/de/train-00001-of-00003.parquet").unlink()
    assert "may be their only copy: 'u001'" in run("update", tmp_path / "out.h5", code=1).stderr
    assert speechpack.update(tmp_path / "out.h5", allow="missing_shards")["packed"] == 2


def test_missing_shards_of_another_split_do_not_count(tmp_path):
    write_parquet(tmp_path / "c/train-00000-of-00009.parquet", table_of(range(12)))
    write_parquet(tmp_path / "c/test-00000-of-00001.parquet", table_of([20]))
    assert pack(tmp_path / "c", splits="test")[0]["packed"] == 1


def test_a_cut_shard_counts_as_one_of_the_usual_size(tmp_path):
    for shard in range(2):
        write_shard(tmp_path / f"c/s-{shard:06}.tar", range(15 * shard, 15 * shard + 15))
    os.truncate(tmp_path / "c/s-000001.tar", 3000)
    assert "more were in damaged or missing files" in refusal(tmp_path / "c")


def test_an_archive_that_is_cut_before_its_list_gives_no_bundle_without_text(tmp_path):
    path = write_tar(tmp_path / "c/all.tar", {f"u{n}.flac": clip(n) for n in range(3)} | {"prompts.tsv": "u0\tWords"})
    with tarfile.open(path) as tar:
        os.truncate(path, tar.getmember("prompts.tsv").offset - 100)
    assert "no transcripts were read" in refusal(tmp_path / "c")
    assert pack(tmp_path / "c", layout="audio")[0]["packed"] >= 2


# What is not said


@pytest.mark.parametrize("label", ["SPEAKER_01", "A", 0])
@pytest.mark.parametrize("key", ["segments", "utterances"])
def test_a_diarisers_label_belongs_to_its_recording(tmp_path, label, key):
    for name in ("monday", "friday"):
        write_audio(tmp_path / f"c/{name}.wav", speech(2, len(name) + ord(name[0])))
        segments = [{"start": 0.5, "end": 1.5, "text": "Hello there", "speaker": label}]
        write(tmp_path / f"c/{name}.json", json.dumps({key: segments}))
    assert [own.speaker for own in pack(tmp_path / "c")[1]] == [f"friday/{label}", f"monday/{label}"]


@pytest.mark.parametrize("mark", ["[SPEAKER_03]: ", "(speaker 3) ", "Speaker 3: ", "&lt;|en|&gt;", "&lrm;", "&#x200f;"])
def test_marks_in_some_cues_are_no_words(talk, mark):
    write(talk / "talk.vtt", vtt([(0, 1, f"{mark}Good day"), (1, 2, "It is the speaker: mute it"), (2, 3, "Bye")]))
    assert transcripts(talk) == ["Good day", "It is the speaker: mute it", "Bye"]


def test_a_label_of_clips_belongs_to_their_folder(tmp_path):
    for number, show in enumerate(("ep1", "ep2")):
        write_audio(tmp_path / f"c/{show}/0.wav", speech(0.3, number))
    write(tmp_path / "c/list.csv", "file,text,speaker\nep1/0.wav,Good day,SPEAKER_00\nep2/0.wav,So long,SPEAKER_00")
    assert [own.speaker for own in pack(tmp_path / "c")[1]] == ["ep1/SPEAKER_00", "ep2/SPEAKER_00"]


def test_what_nobody_can_have_said_is_left_out(talk):
    write(talk / "talk.json", whisper([(0, 0.1, "Oh, yes."), (1, 2, "Bye. " * 30), (3, 4, "NaN")]))
    assert reasons(pack(talk)[0]) == {"talk_00001000": "made_up_text", "talk_00003000": "empty_transcript"}


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "mac_roman", "cp437"])
def test_text_that_was_read_in_another_encoding_is_left_out(clips, encoding):
    spoiled = {"a": "Le café", "b": "Да, он дома"}
    spoiled = {id: text.encode().decode(encoding) for id, text in spoiled.items()}
    listed(clips, **spoiled, c="l\u2019école, l\u2019état, l\u2019île", d="Ні")
    assert reasons(pack(clips)[0]) == {"a": "garbled_text", "b": "garbled_text"}


def test_tags_for_punctuation_are_read_in_any_layout(clips):
    listed(clips, "id\ttext\tspeaker", a="SO <COMMA> NO <PERIOD>\tN/A", b="<MUSIC>\tN/A", c="YES\tN/A", d="OH\tann")
    assert [(own.transcript, own.speaker) for own in pack(clips)[1]] == [
        ("SO, NO.", None),
        ("YES", None),
        ("OH", "ann"),
    ]


def test_an_stm_line_loses_its_label_and_its_key(talk):
    write(talk / "talk.stm", "talk 1 ann 0.5 2 <F2_F> (so) it goes (talk-0.5-2-F2_F-S7)")
    assert transcripts(talk) == ["(so) it goes"]


def test_rows_that_nemo_would_skip_are_left_out(clips):
    marks = zip(TEXTS, [False, "low score", 0, 1], strict=True)
    rows = ({"audio_filepath": f"wavs/{id}.wav", "text": TEXTS[id], "_skipme": mark} for id, mark in marks)
    write(clips / "manifest.json", "\n".join(map(json.dumps, rows)))
    assert reasons(pack(clips, max_skipped=0)[0]) == {"wavs/b": "marked_to_skip", "wavs/d": "marked_to_skip"}


def test_the_times_of_words_reach_lhotse_and_come_back(talk, tmp_path):
    document = json.loads(whisper([(1, 3, "Good day")]))
    document["segments"][0]["words"] = [
        {"word": " Good", "start": 1.25, "end": 2},
        {"word": "day", "start": 2, "end": 3},
    ]
    write(talk / "talk.json", json.dumps(document))
    pack(talk)
    speechpack.export_bundle(tmp_path / "out.h5", tmp_path / "again/e", format="lhotse")
    assert pack(tmp_path / "again/e")[1][0].extra["word_times"] == [["Good", 0.25, 1], ["day", 1, 2]]


@needs("espeak-ng")
def test_phonemes_need_a_language_and_a_stress_mark_is_not_read(clips):
    listed(clips, a="зам+ок", b="замок", c="да", d="нет")
    assert "need a language" in refusal(clips, overrides="streams.text.units=phonemes")
    pack(clips)
    with pytest.raises(speechpack.UsageError, match="need a language"):
        speechpack.update(clips.parent / "out.h5", overrides="streams.text.units=phonemes")
    first, second, *_ = pack(clips, overrides=["streams.text.units=phonemes", "streams.text.language=ru"])[1]
    assert first["text"].tolist() == second["text"].tolist()
    with pytest.raises(speechpack.UsageError, match="names no language"):
        speechpack.FrontEnd("waveform", ["streams.text.units=phonemes", "streams.text.symbols=[<pad>, <unk>]"]).encode(
            "a"
        )


def test_numbers_are_not_read_in_english_among_letters_that_it_lacks(clips):
    listed(clips, a="Für 3 Tage", b="Schön", c="Grüße")
    assert "needs a language" in refusal(clips, overrides="streams.text.steps=[numbers]")


# One utterance gets no other's data, and sound input is not refused


def test_a_path_that_exists_beats_a_file_that_is_named_like_the_id(clips, tmp_path):
    rows = (
        {"id": id, "audio_filepath": str(write_audio(tmp_path / f"far/{id}1.wav", LEFT)), "text": "Hi"} for id in "bc"
    )
    write(clips / "manifest.json", "\n".join(map(json.dumps, rows)))
    assert [own.duration for own in pack(clips)[1]] == [1, 1]


def test_a_samples_other_recording_and_json_are_not_its_own(tmp_path):
    members = {"k.asr.json": '{"text": "A guess"}', "k.prompt.flac": clip(1, 0.2), "k.flac": clip(0), "k.txt": "Said"}
    (utterance,) = pack(write_tar(tmp_path / "c/s-000.tar", members).parent)[1]
    assert (utterance.transcript, utterance.duration, utterance.extra["asr.text"]) == ("Said", 0.5, "A guess")


@needs("tar")
def test_tars_give_what_tar_unpacks(tmp_path):
    def tar(*arguments):
        subprocess.run(["tar", *arguments], cwd=tmp_path, check=True)

    for name, seconds in {"a": 0.3, "b": 0.4}.items():
        write_audio(tmp_path / f"c/{name}.wav", speech(seconds))
        write(tmp_path / f"c/{name}.txt", f"This is {name}")
    os.link(tmp_path / "c/a.wav", tmp_path / "c/h.wav")
    write(tmp_path / "c/h.txt", "This is a")
    tar("cf", "all.tar", "-b1", "c/a.wav", "c/h.wav", "c/a.txt", "c/h.txt")
    (tmp_path / "c/a.wav").unlink()
    write_audio(tmp_path / "c/a.wav", speech(0.6))
    tar("cf", "more.tar", "-b1", "c/a.wav", "c/b.wav", "c/b.txt")
    joined = write(
        tmp_path / "joined.tar", b"".join((tmp_path / name).read_bytes() for name in ("all.tar", "more.tar"))
    )
    report, utterances = pack(joined)
    assert [round(own.duration, 2) for own in utterances] == [0.6, 0.4, 0.3] and not report["skipped"]


def test_a_zip_name_is_that_of_its_unicode_field(tmp_path):
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        for suffix, content in {".flac": clip(), ".txt": "Words"}.items():
            info, name = zipfile.ZipInfo(f"_{suffix}"), f"é{suffix}".encode()
            info.extra = packed_bytes("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(info.filename.encode())) + name
            archive.writestr(info, content)
    assert [own.id for own in pack(tmp_path / "c.zip")[1]] == ["é"]


def test_a_zip_that_is_all_encrypted_says_so(tmp_path):
    data = write_zip(tmp_path / "c.zip", {"a.flac": clip(), "a.txt": "Words"}).read_bytes()
    flagged = bytearray(data)
    for start in (n for n in range(len(data)) if data.startswith(b"PK\1\2", n)):
        flagged[start + 8] |= 1
    assert "encrypted" in refusal(write(tmp_path / "c.zip", bytes(flagged)))


@pytest.mark.parametrize("name", ["recitation.tsv", "exchanges_list.txt", "notice_board.tsv"])
def test_a_list_may_have_a_name_like_documentation(clips, name):
    listed(clips).rename(clips / name)
    assert transcripts(clips) == list(TEXTS.values())


@pytest.mark.parametrize(("name", "write_table"), [("t.parquet", write_parquet), ("t.arrow", write_arrow)])
def test_audio_in_binary_views(tmp_path, name, write_table):
    audio = pyarrow.array([clip(0, 0.2), clip(1, 0.4)], pyarrow.binary_view())
    write_table(tmp_path / "c" / name, table_of([0, 1], audio=audio))
    assert [round(own.duration, 2) for own in pack(tmp_path / "c")[1]] == [0.2, 0.4]


def test_a_configurations_split_may_have_any_name(tmp_path):
    for number, name in enumerate(("train", "hard")):
        write_parquet(tmp_path / f"c/de/{name}-00000-of-00001.parquet", table_of([number]))
    assert pack(tmp_path / "c")[0]["splits"] == {"hard": 1, "train": 1}


def test_a_column_of_the_corpus_is_not_hidden_by_a_measure(clips):
    listed(clips, "id\ttext\tsnr_db", **{id: f"{text}\t{900 * (id == 'b')}" for id, text in TEXTS.items()})
    pack(clips)
    assert speechpack.open(clips.parent / "out.h5").select("snr_db > 500").ids == ["b"]


@pytest.mark.parametrize("name", ["cuts.csv", "cuts.tsv"])
def test_a_list_of_segments_stays_text_in_a_spreadsheet(tmp_path, name):
    texts = {"; a": "=SUM(1)", "-b": "- Où ça?", "007": "1.50"}
    for number, id in enumerate(texts):
        write_audio(tmp_path / f"c/{id}.wav", speech(1.5, number))
        write(tmp_path / f"c/{id}.txt", texts[id])
    speechpack.segment(tmp_path / "c", tmp_path / name, vad="energy")
    written = (tmp_path / name).read_text("utf-8")
    assert written.startswith("\ufeff") and "'=SUM" in written and "'- O" in written
    assert sorted(transcripts(tmp_path / name)) == sorted(texts.values())
    write(tmp_path / name, written.replace("id", "ID", 1).replace("text", "Transcript", 1))
    assert sorted(transcripts(tmp_path / name)) == sorted(texts.values())
