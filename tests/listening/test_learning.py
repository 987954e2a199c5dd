"""`inspect --listen self` and `align`, on made-up speech whose times are known."""

import json
import re

import numpy as np
import pytest
import soundfile
from helpers import EXAMPLE, RATE, files_in, needs, reasons, run, run_json, write, write_audio
from made_up_speech import VOCABULARY, MadeUpCorpus, say
from praatio import textgrid

import speechpack
from speechpack.listening.learned import judge
from speechpack.listening.learned.units import Pronouncer, by_espeak, by_letters, read_lexicon


@pytest.fixture
def made_up(tmp_path):
    return MadeUpCorpus(tmp_path / "corpus")


def packed(corpus, recipe="waveform", **options):
    path = corpus.folder.parent / "corpus.h5"
    speechpack.prepare(corpus.write_list(), path, recipe=recipe, **options)
    return path


def found(report, kind):
    return {finding["id"]: finding for finding in report["findings"] if finding["kind"] == kind}


def tier(path, name):
    return textgrid.openTextgrid(str(path), includeEmptyIntervals=False).getTier(name).entries


def mean_error(phones, times, offset=0):
    assert [own.label for own in phones] == [letter for letter, _, _ in times]
    return np.abs(np.array([own[:2] for own in phones]) - offset - [own[1:] for own in times]).mean()


def test_wrong_lines_and_voices_are_found_with_their_word_and_time(made_up, tmp_path):
    texts, words = made_up.texts, made_up.texts["u10"].split()
    other = next(word for word in VOCABULARY if len(set(word) & set(words[2])) < 1)
    texts["u10"] = " ".join([*words[:2], other, *words[3:]])
    texts["u20"] = texts["u20"].partition(" ")[2]
    texts["u30"], texts["u41"] = texts["u41"], texts["u30"]
    texts["u50"] = " ".join(["12", *texts["u50"].split()[1:], "[cough]"])
    made_up.speakers["u60"] = "high"
    report = run_json("inspect", packed(made_up), "--listen", "self")
    wrong = found(report, "wrong_text")
    assert {"u10", "u20", "u30", "u41"} <= wrong.keys() and len(wrong) <= 6 and "u50" not in wrong
    first = len("".join(words[:2]))
    start, end = made_up.times["u10"][first][1], made_up.times["u10"][first + len(words[2]) - 1][2]
    assert wrong["u10"]["word"] == other and start - 0.1 < wrong["u10"]["time_s"] < end
    assert "say the text of 'u41'" in wrong["u30"]["detail"]
    assert {id: own.get("sounds_like") for id, own in found(report, "other_voice").items()} == {"u60": "low"}
    assert report["listening"]["swaps_found"] > 0.95 and report["listening"]["units"] == "letters"


def test_a_lost_line_is_one_shifted_run(made_up):
    made_up.texts |= {f"u{number}": made_up.texts[f"u{number + 1}"] for number in range(30, 38)}
    shifted = found(speechpack.inspect(packed(made_up, "kaldi-fbank"), listen="self"), "shifted_text")
    assert {f"u{number}" for number in range(31, 38)} <= shifted.keys() <= {f"u{number}" for number in range(29, 39)}


def test_no_clip_of_a_shifted_run_is_said_to_have_a_line_that_it_does_not_say(made_up):
    said = dict(made_up.texts)
    made_up.texts |= {f"u{number}": made_up.texts[f"u{number + 1}"] for number in range(30, 38)}
    findings = speechpack.inspect(packed(made_up, "kaldi-fbank"), listen="self")["findings"]
    named = {own["id"]: re.findall(r"say the text of '(\w+)'", own["detail"]) for own in findings}
    assert any(named.values())
    assert all(made_up.texts[owner] == said[id] for id, owners in named.items() for owner in owners)


def test_a_swap_of_two_words_that_no_other_clip_has_is_found(made_up):
    random = np.random.default_rng(2)
    for number, word in enumerate(["bog", "tek", "mud", "fir", "sal", "pon"], start=80):
        write_audio(made_up.folder / f"u{number}.wav", say([word], "low", random)[0])
        made_up.texts[f"u{number}"], made_up.speakers[f"u{number}"] = word, "low"
    made_up.texts |= {"u80": "tek", "u81": "bog", "u82": "FM2", "u83": "mud"}
    wrong = found(speechpack.inspect(packed(made_up), listen="self"), "wrong_text")
    assert wrong.keys() & {f"u{number}" for number in range(80, 86)} == {"u80", "u81", "u82", "u83"}


def test_a_speaker_with_few_clips_does_not_claim_those_of_the_main_one(made_up):
    random = np.random.default_rng(3)
    for id in list(made_up.texts)[11::2]:
        write_audio(made_up.folder / f"{id}.wav", say(made_up.texts[id].split(), "low", random)[0])
        made_up.speakers[id] = "low"
    write_audio(made_up.folder / "u00.wav", random.normal(0, 0.001, RATE))
    made_up.speakers["u20"] = "high"
    others = found(speechpack.inspect(packed(made_up), listen="self"), "other_voice")
    assert {id: own["sounds_like"] for id, own in others.items() if "sounds_like" in own} == {"u20": "low"}
    assert "u00" not in others


def test_two_names_of_one_voice_are_named_and_their_clips_are_not_flagged(made_up):
    made_up.speakers |= dict.fromkeys(list(made_up.speakers)[::4], "twin")
    voices = found(speechpack.inspect(packed(made_up), listen="self"), "other_voice")
    assert list(voices) == [""] and all(name in voices[""]["detail"] for name in ("'low'", "'twin'"))


@pytest.mark.parametrize(
    ("spoil", "why"),
    [(lambda texts: texts[::-1], "trials"), (lambda texts: ["你好世界"] * len(texts), "no letters")],
)
def test_where_it_cannot_learn_it_says_so_once_and_aligns_nothing(made_up, tmp_path, spoil, why):
    made_up.texts = dict(zip(made_up.texts, spoil(list(made_up.texts.values())), strict=True))
    report = speechpack.inspect(bundle := packed(made_up), listen="self")
    (finding,) = [own for own in report["findings"] if own["kind"].endswith("ed_text") or own["kind"] == "wrong_text"]
    assert finding["id"] == "" and why in finding["detail"] and report["listening"]["limit"] is None
    with pytest.raises(speechpack.SpeechpackError, match="cannot learn"):
        speechpack.align(bundle, tmp_path / "aligned")
    assert not list(tmp_path.glob("aligned/*"))


def test_plain_inspect_names_the_next_step_and_five_clips_are_too_few(tmp_path):
    speechpack.prepare(EXAMPLE, tmp_path / "few.h5")
    assert "--listen self" in run("inspect", tmp_path / "few.h5").output
    assert "too little speech" in run("inspect", tmp_path / "few.h5", "--listen", "self").output


def test_wavs_and_text_become_fastspeech_data_whatever_was_trimmed(made_up, tmp_path):
    made_up.texts["u30"] = made_up.texts["u31"]
    bundle = packed(made_up, "hifigan", overrides=["audio.trim={top_db: 30}"])
    report = run_json("align", bundle, "-o", aligned := tmp_path / "aligned")
    assert reasons(report)["u30"] == "wrong_text" and report["aligned"] >= 77
    errors = [mean_error(tier(path, "phones"), made_up.times[path.stem]) for path in aligned.glob("*.TextGrid")]
    assert len(errors) == report["aligned"] and np.mean(errors) < 0.015
    assert [own.label for own in tier(aligned / "u00.TextGrid", "words")] == made_up.texts["u00"].split()
    run("prepare", made_up.folder, "-o", tmp_path / "fs.h5", "-r", "fastspeech2", "--folder", f"alignments={aligned}")
    with speechpack.open(tmp_path / "fs.h5") as data:
        assert len(data) == report["aligned"]
        for own in data:
            assert own["durations"].sum() == len(own["mel"]) == len(own["pitch"]) == len(own["energy"])
            assert len(own["phones"]) == len(own["durations"]) == len(own["phone_pitch"])


def test_segments_are_aligned_in_their_recordings_time(made_up, tmp_path):
    clips = [soundfile.read(made_up.folder / f"{id}.wav")[0] for id in made_up.texts]
    edges = np.cumsum([0, *map(len, clips)]) / RATE
    write_audio(tmp_path / "long/all.wav", np.concatenate(clips))
    rows = zip(made_up.texts.items(), edges, edges[1:], strict=False)
    lines = "".join(f"{id}\tall.wav\t{start}\t{end}\t{text}\n" for (id, text), start, end in rows)
    listed = write(tmp_path / "long/list.tsv", "id\tfile\tstart\tend\ttext\n" + lines)
    speechpack.prepare(listed, tmp_path / "long.h5", recipe="kaldi-mfcc")
    speechpack.align(tmp_path / "long.h5", aligned := tmp_path / "aligned", allow="wrong_text")
    assert mean_error(tier(aligned / "u40.TextGrid", "phones"), made_up.times["u40"], edges[40]) < 0.02
    run("prepare", listed, "-o", tmp_path / "fs.h5", "-r", "fastspeech2", "--folder", f"alignments={aligned}")
    with speechpack.open(tmp_path / "fs.h5") as data:
        assert len(data) == 80
        assert data["u40"]["durations"][0] * 256 / 22050 == pytest.approx(made_up.times["u40"][0][1], abs=0.04)
    write(listed, listed.read_text("utf-8").replace("all.wav\t0.0\t", "all.wav\t0.1\t"))
    assert reasons(speechpack.update(tmp_path / "fs.h5")) == {"u00": "other_sound"}


def test_a_rerun_learns_nothing_again_and_keeps_edited_files(made_up, tmp_path, monkeypatch):
    bundle, aligned = packed(made_up), tmp_path / "aligned"
    speechpack.align(bundle, aligned, allow="wrong_text")
    first = {path.name: path.read_bytes() for path in aligned.glob("*.TextGrid")}
    edited = write(aligned / "u05.TextGrid", first["u05.TextGrid"] + b"\n")
    (aligned / "u06.TextGrid").unlink()
    monkeypatch.setattr(judge, "train", None)
    report = speechpack.align(bundle, aligned, allow="wrong_text")
    assert {path.name: path.read_bytes() for path in aligned.glob("*.TextGrid")} == first | {
        edited.name: first[edited.name] + b"\n"
    }
    assert any(edited.name in note for note in report["notes"])


def test_two_runs_give_the_same_files_and_changed_clips_are_not_packed_with_them(made_up, tmp_path, monkeypatch):
    bundle = packed(made_up)
    for name in "ab":
        monkeypatch.setenv("SPEECHPACK_CACHE", str(tmp_path / f"cache-{name}"))
        speechpack.align(bundle, tmp_path / name, allow="wrong_text")
    digests = [json.loads((tmp_path / name / "alignments.json").read_bytes())["clips"] for name in "ab"]
    assert digests[0] == digests[1] and len(digests[0]) == 80
    made_up.texts["u07"] += " " + VOCABULARY[0]
    options = {"recipe": "fastspeech2", "folders": {"alignments": tmp_path / "a"}}
    write_audio(path := made_up.folder / "u08.wav", np.roll(soundfile.read(path)[0], 3000))
    report = speechpack.prepare(made_up.write_list(), tmp_path / "fs.h5", **options)
    assert reasons(report) == {"u07": "other_words", "u08": "other_sound"}
    warnings = speechpack.update(tmp_path / "fs.h5", allow="other_sound")["warnings"]
    assert [own["id"] for own in warnings if own["reason"] == "other_sound"] == ["u08"]


def test_a_silent_clip_with_only_a_remark_is_in_the_ledger(made_up, tmp_path):
    write_audio(made_up.folder / "u05.wav", np.random.default_rng(0).normal(0, 0.001, RATE) + np.eye(1, RATE)[0] / 8)
    made_up.texts["u05"] = "(1 second of silence)"
    assert reasons(speechpack.align(packed(made_up), tmp_path / "aligned"))["u05"] == "not_aligned"


def test_a_dropped_clip_loses_its_textgrid(made_up, tmp_path):
    speechpack.align(bundle := packed(made_up), aligned := tmp_path / "aligned", allow="wrong_text")
    speechpack.update(bundle, corrections=write(tmp_path / "drop.csv", "id,action,text\nu03,drop,\n"))
    notes = speechpack.align(bundle, aligned, allow="wrong_text")["notes"]
    assert "u03.TextGrid" not in files_in(aligned) and any("u03" in note for note in notes)


def test_aligning_some_clips_keeps_the_others_files_and_ledger_and_mixes_no_units(made_up, tmp_path):
    made_up.texts["u70"] = made_up.texts["u71"]
    speechpack.align(bundle := packed(made_up), aligned := tmp_path / "aligned")
    before = files_in(aligned)
    speechpack.prepare(made_up.folder, tmp_path / "some.h5", recipe="waveform", limit=60)
    speechpack.align(tmp_path / "some.h5", aligned, allow="wrong_text")
    assert before.keys() <= files_in(aligned).keys() and files_in(aligned)["u75.TextGrid"] == before["u75.TextGrid"]
    assert reasons(json.loads((aligned / "alignments.json").read_bytes()))["u70"] == "wrong_text"
    with pytest.raises(speechpack.SpeechpackError, match="would mix lexicon"):
        speechpack.align(bundle, aligned, lexicon=write(tmp_path / "lex", "a AH\n"), where="id != 'u75'")


def test_a_keep_overrules_the_model_only_for_the_words_that_were_kept(made_up, tmp_path):
    texts = made_up.texts
    texts["u10"] = texts["u11"]
    bundle = packed(made_up, corrections=write(tmp_path / "keep.csv", "id,action,text\nu10,keep,\nu20,keep,\n"))
    texts["u20"] = texts["u21"]
    made_up.write_list()
    for _ in range(2):
        assert reasons(speechpack.update(bundle), "warnings") == {"u10": "kept", "u20": "kept_other_words"}
    skipped = reasons(speechpack.align(bundle, tmp_path / "aligned"))
    assert skipped["u20"] == "wrong_text" and "u10" not in skipped
    again = write(tmp_path / "again.csv", f"id,action,text\nu20,keep,{texts['u20']}\n")
    assert reasons(speechpack.update(bundle, corrections=again), "warnings")["u20"] == "kept"


@pytest.mark.parametrize("name", ["u03.TextGrid", "alignments.json"])
def test_force_replaces_no_file_of_the_users(made_up, tmp_path, name):
    mine = write(tmp_path / "mine" / name, "my own")
    with pytest.raises(speechpack.SpeechpackError, match="was not written by"):
        speechpack.align(packed(made_up), mine.parent, force=True, allow="wrong_text")
    assert files_in(mine.parent) == {name: b"my own"}


def test_a_folder_of_other_files_is_refused(example_bundle, tmp_path):
    write(tmp_path / "mfa/a.TextGrid", "mine")
    before = files_in(tmp_path / "mfa")
    with pytest.raises(speechpack.SpeechpackError, match="not empty"):
        speechpack.align(example_bundle, tmp_path / "mfa")
    assert files_in(tmp_path / "mfa") == before


def test_a_lexicon_gives_the_phones_and_its_missing_words_are_named(made_up, tmp_path):
    lexicon = write(
        tmp_path / "lex.txt", "".join(f"{own.upper()}  {' '.join(own.upper())}\n" for own in VOCABULARY[1:])
    )
    report = speechpack.align(packed(made_up), tmp_path / "aligned", lexicon=lexicon, allow="wrong_text")
    lacking = {id for id, text in made_up.texts.items() if VOCABULARY[0] in text.split()}
    assert {own["id"] for own in report["warnings"] if own["reason"] == "unknown_words"} == lacking
    words = made_up.texts[id := min(lacking)].split()
    phones = [phone for word in words for phone in (["spn"] if word == VOCABULARY[0] else word.upper())]
    assert [own.label for own in tier(tmp_path / f"aligned/{id}.TextGrid", "phones")] == phones


def test_lexicons_of_cmudict_and_mfa_are_read(tmp_path):
    path = write(tmp_path / "lex", "\ufeff;;; note\r\nREAD  R IY1 D\r\nREAD(2)  R EH1 D\r\nété\t0.99\t0.2\te t e\r\n")
    assert read_lexicon(path) == {"read": ("R", "IY1", "D"), "été": ("e", "t", "e")}
    with pytest.raises(speechpack.SpeechpackError, match=r"bad:2: 'b' has no phones"):
        read_lexicon(write(tmp_path / "bad", "a AH\nb\n"))


def test_words_with_several_readings_are_not_sure():
    words = Pronouncer(by_letters, {}).words("Dr. Oak paid $3 (in cash) to NATO, U.S. привет—ok")
    assert [word.text for word in words if word.is_sure] == ["Oak", "paid", "to", "привет", "ok"]


@needs("espeak-ng")
def test_a_word_of_one_letter_is_not_spelled_out():
    def phones(language, text):
        return ["".join(word.units) for word in Pronouncer(by_espeak(language), {}).words(text)]

    assert phones("fr", "Il y a deux")[1] == "i" and phones("fr", "y")[0].startswith("iɡ")
    assert phones("en-us", "in a boat")[1] == "ɐ" and phones("en-us", "a b c")[0] == "eɪ"
    assert phones("ru", "он в саду")[1] == "f"
