"""Test data never reaches training: not through a corpus's own splits, shared sound, or a later run."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import (
    EXAMPLE,
    RATE,
    contents,
    files_in,
    reasons,
    rewrite_header,
    run,
    run_json,
    sentence,
    speech,
    write,
    write_audio,
)
from layout_fixtures import commonvoice

import speechpack


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pack(count, first=0, **columns):
    """A corpus of the clips from ``first`` up to ``count``. Each column is a function of the clip's number."""
    lines = ["\t".join(["id", "text", *columns])]
    for number in range(first, count):
        write_audio(f"c/u{number:02}.wav", speech(0.1, number))
        lines.append("\t".join([f"u{number:02}", sentence(number), *(str(own(number)) for own in columns.values())]))
    write("c/prompts.tsv", "\n".join(lines))
    return run("prepare", "c", "-o", "b.h5", "-r", "waveform", "--force")


def pack_texts(texts):
    """A clip's sound changes with its text."""
    for id, text in texts.items():
        write_audio(f"c/{id}.wav", speech(0.1, sum(text.encode()) % 1000))
    write("c/prompts.tsv", "".join(f"{id}\t{text}\n" for id, text in texts.items()))
    speechpack.prepare("c", "b.h5", recipe="waveform", force=True)


def pack_cuts(spans):
    write_audio("c/talk.wav", speech(10))
    rows = (f"{id}\ttalk.wav\t{start}\t{end}\tWords of {id}" for id, (start, end) in spans.items())
    write("c/list.tsv", "\n".join(["id\tfile\tstart\tend\ttext", *rows]))
    speechpack.prepare("c", "b.h5", recipe="waveform", force=True, allow="overlapping_cue")


def split(**options):
    return ids_of(speechpack.split("b.h5", "s", **options))


def ids_of(report):
    return {name: set(contents(part["path"])) for name, part in report["parts"].items()}


def sizes(parts):
    return {name: len(ids) for name, ids in parts.items()}


def official(number):
    return "test" if number < 4 else "train"


# A corpus's own splits


@pytest.mark.parametrize("held_out", ["test", "dev-clean", "validation", "eval92"])
@pytest.mark.parametrize("size", ["--test", "--dev"])
def test_sizes_alone_are_refused_with_commands_that_work(held_out, size):
    pack(20, split=lambda n: held_out if n < 4 else "train")
    said = run("split", "b.h5", "-o", "s", size, 3, code=1).stderr
    keeping, pooling = (shlex.split(line)[2:] for line in said.splitlines() if line.startswith("try: "))
    held = {id for name, ids in ids_of(run_json(*keeping)).items() if name != "train" for id in ids}
    assert held >= {"u00", "u01", "u02", "u03"}
    assert sizes(ids_of(run_json(*pooling, "--forget"))) == {"train": 17, size[2:]: 3}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (lambda n: "", {"train": 38, "test": 2}),
        (official, {"train": 34, "dev": 2, "test": 4}),
        (lambda n: "test" if n < 4 else "", {"train": 34, "dev": 2, "test": 4}),
        (lambda n: "dev" if n > 36 else official(n), {"train": 33, "dev": 3, "test": 4}),
    ],
)
def test_the_split_that_prepare_suggests(names, expected):
    suggested = pack(40, split=names).stderr.partition(", then speechpack ")[2]
    parts = ids_of(run_json(*shlex.split(suggested)))
    assert sizes(parts) == expected and (not names(0) or parts["test"] == {"u00", "u01", "u02", "u03"})


def test_the_suggested_command_drops_the_options_of_a_draw():
    pack(8, split=official, speaker=lambda n: n // 2)
    said = run("split", "b.h5", "-o", "s", "--test", 2, "--by", "speaker", code=1).stderr
    assert sizes(ids_of(run_json(*shlex.split(said.splitlines()[1])[2:]))) == {"train": 4, "test": 4}


def test_parts_are_not_pooled_by_a_second_split():
    pack(12)
    split(test=3)
    assert "test: 3" in run("split", "s/train.h5", "s/test.h5", "-o", "again", "--test", 2, code=1).stderr
    assert sizes(ids_of(speechpack.split("s/train.h5", "again", dev=2))) == {"train": 7, "dev": 2}


@pytest.mark.parametrize("options", [{"official": True}, {"official": True, "dev": 6}, {"parts": "lists"}])
def test_a_copy_of_a_test_clip_is_left_out_of_the_other_parts(options):
    pack(12, split=official)
    shutil.copy("c/u01.wav", "c/u09.wav")
    speechpack.update("b.h5")
    if "parts" in options:
        options = {"parts": {"tr": [f"u{n:02}" for n in range(4, 12)], "eval": ["u00", "u01"]}}
    report = speechpack.split("b.h5", "s", **options)
    assert reasons(report, "left_out")["u09"] == "shares_sound" and not any(own["audio"] for own in report["shared"])


# Groups


def test_by_recording_and_by_a_column():
    for number in range(4):
        write_audio(f"c/{number}.wav", speech(1, 20 * number))
    rows = [f"{n}{t}\t{n}.wav\t0.{2 * t}\t0.{2 * t + 1}\tSome words\tbook {t}" for n in range(4) for t in range(1, 4)]
    write("c/list.tsv", "\n".join(["id\tfile\tstart\tend\ttext\tbook", *rows]))
    speechpack.prepare("c", "b.h5", recipe="waveform")
    for by, place, count in (("recording", 0, 3), ("book", 1, 4)):
        test = split(test=count, by=by, forget=True)["test"]
        assert len(test) == count and len({id[place] for id in test}) == 1
    assert "did you mean 'book'" in run("split", "b.h5", "-o", "t", "--test", 3, "--by", "boook", code=2).stderr


# Later runs


@pytest.mark.parametrize(
    "options",
    [
        {"test": "20%", "dev": 4},
        {"test": "20%", "stratify": True},
        {"test": "20%", "multiple_of": 4},
        {"test": "20%", "by": "speaker"},
        {"test": "20%", "by": ["speaker", "text"]},
        {"dev": "20%", "shard_size": "50kB"},
    ],
)
def test_growth_moves_nobody_and_fills_the_sizes(tmp_path, options):
    speaker = (lambda n: f"s{n % 3}") if "stratify" in options else (lambda n: f"s{n // 2}")
    pack(20, speaker=speaker)
    before = split(**options)
    pack(60, speaker=speaker)
    report = speechpack.update("s")
    after, files = ids_of(report), files_in(tmp_path / "s")
    assert all(before[name] <= after[name] for name in before) and report["remembered"] == 20
    assert len(after.get("test") or after["dev"]) == 12 and sum(sizes(after).values()) == 60
    assert "by" not in options or report["shared"][0]["speakers"] == 0
    assert "stratify" not in options or report["parts"]["test"]["speakers"] == 3
    assert split(**options) == after and files_in(tmp_path / "s") == files


def test_a_clip_returns_to_its_part_even_if_that_file_was_lost(tmp_path):
    pack(12)
    before = split(test=4)
    gone = [min(before["test"]), min(before["train"])]
    speechpack.update("s", exclude=gone)
    (tmp_path / "s/test.h5").unlink()
    pack(30)
    table = write("back.csv", "id,action\n" + "".join(f"{id},keep\n" for id in gone))
    after = ids_of(speechpack.update("s", corrections=table))
    assert after["test"] == before["test"] and after["train"] > before["train"]


def test_other_options_never_move_a_clip_unless_the_split_is_forgotten():
    pack(20, speaker=lambda n: f"s{n % 4}")
    before = split(test=4, dev=2)
    report = speechpack.split("b.h5", "s", test=6, seed=5)
    assert ids_of(report) == before and [entry["reason"] for entry in report["warnings"]] == ["parts_kept"]
    for options in (["--by", "speaker"], ["--part", f"train={write('all', chr(10).join(contents('b.h5')))}"]):
        assert "--forget" in run("split", "b.h5", "-o", "s", *options, code=1).stderr
    assert sizes(split(test=6, seed=5, forget=True)) == {"train": 14, "test": 6}


def test_a_corpus_that_names_its_test_set_later_is_not_split_on():
    pack(12)
    split(test=2)
    pack(12, split=official)
    assert "held-out splits of its own" in run("update", "s", code=1).stderr
    assert "would change their part" in run("split", "b.h5", "-o", "s", "--official", code=1).stderr


def test_a_speaker_who_is_corrected_into_the_test_set_leaves_train():
    pack(12, speaker=lambda n: f"s{n // 2}")
    before = split(test=2, by="speaker")
    wrong, held = (int(min(before[name])[1:]) for name in ("train", "test"))
    pack(12, speaker=lambda n: f"s{(held if n == wrong else n) // 2}")
    report = speechpack.update("s")
    assert reasons(report, "left_out") == {f"u{wrong:02}": "links_parts"} and ids_of(report)["test"] == before["test"]


def test_a_new_cut_stays_in_its_part_or_in_none_if_it_spans_two():
    spans = {f"a{n}": (n, n + 1) for n in range(8)}
    pack_cuts(spans)
    before = split(parts={"train": ["a0", "a1", "a2", "a3"], "test": ["a4", "a5", "a6", "a7"]})
    assert sizes(split(test=4)) == sizes(before)
    pack_cuts({"a0": (0, 1), "b1": (1.2, 2.9), "b3": (3.5, 4.5), "b5": (5.1, 5.9), "a6": (6, 7), "a7": (7, 8)})
    assert split() == {"train": {"a0", "b1"}, "test": {"b5", "a6", "a7"}}
    pack_cuts(spans | {"bridge": (3.5, 4.6)})
    report = speechpack.split("b.h5", "s")
    assert ids_of(report) == before and reasons(report, "left_out") == {"bridge": "links_parts"}


def test_a_split_remembers_its_exclusions_and_its_condition(tmp_path):
    pack(12)
    before = split(test=2, exclude=["u03"], where='id != "u04" and snr_db > -99')
    assert split() == before and sum(sizes(before).values()) == 10
    write("c/prompts.tsv", (tmp_path / "c/prompts.tsv").read_text("utf-8").replace("u03\t", "v03\t"))
    (tmp_path / "c/u03.wav").rename("c/v03.wav")
    assert reasons(speechpack.update("s", where="snr_db > -99"), "left_out") == {"v03": "excluded"}
    assert not speechpack.update("s", corrections=write("k.csv", "id,action\nv03,keep"))["left_out"]
    assert sum(sizes(split(exclude=["u03"])).values()) == 12


def test_lists_are_remembered_and_only_a_changed_one_says_anything_new():
    pack(6)
    lists = {"train": ["u00", "u01", "u02"], "test": ["u03"]}
    before = split(parts=lists)
    pack(8)
    assert ids_of(speechpack.update("s")) == before
    assert split(parts={"train": ["u00", "u07"], "test": ["u03"]}) == {"train": {"u00", "u07"}, "test": {"u03"}}


def test_a_part_holds_no_text_that_a_correction_replaced(tmp_path):
    pack(6, shouted=lambda n: sentence(n).upper())
    speechpack.update("b.h5", corrections=write("k.csv", "id,action,text\nu01,keep,Redacted\nu02,drop,"))
    split(test=2)
    for data in files_in(tmp_path / "s").values():
        assert not any(text.encode() in data for n in (1, 2) for text in (sentence(n), sentence(n).upper()))
    assert speechpack.open(["s/train.h5", "s/test.h5"])["u01"].transcript == "Redacted"


def test_what_update_cannot_split_again_is_said(tmp_path):
    pack(8)
    speechpack.split(speechpack.open("b.h5").select(where='id != "u01"'), "chosen", test=2)
    assert "a selection, a mix or a URL" in run("update", "chosen", code=1).stderr
    before = split(test=2)
    (tmp_path / "c").rename("away")
    assert run_json("update", "s")["warnings"][0]["reason"] == "not_updated"
    (tmp_path / "b.h5").rename("new.h5")
    assert "speechpack split BUNDLE -o s" in run("update", "s", code=1).stderr
    assert ids_of(run_json("split", "new.h5", "-o", "s")) == before


# Sound that was held out once


@pytest.mark.parametrize("method", [{"official": True}, {"parts": "lists"}, {"dev": 1, "where": 'split == "train"'}])
@pytest.mark.parametrize("change", [{}, {"exclude": ["u01"]}, {"corrections": "k.csv"}])
def test_a_copy_of_a_test_clip_stays_out_of_train_whatever_becomes_of_that_clip(method, change):
    pack(12, split=official)
    shutil.copy("c/u01.wav", "c/u09.wav")
    write("k.csv", "id,text\nu01,Other words")
    speechpack.update("b.h5")
    if "parts" in method:
        method = {"parts": {"train": [f"u{n:02}" for n in range(4, 12)], "test": ["u00", "u01"]}}
    before = split(**method)
    report = speechpack.update("s", **change)
    assert ids_of(report) == {name: ids - set(change.get("exclude", ())) for name, ids in before.items()}
    assert reasons(report, "left_out")["u09"] == "shares_sound"


def test_only_a_segment_that_overlaps_a_held_out_one_is_left_out():
    pack_cuts({"a": (0, 1), "bridge": (0.5, 1.5), "b": (1, 2), "c": (3, 4), "d": (5, 6)})
    report = speechpack.split("b.h5", "s", parts={"train": ["a", "bridge", "d"], "test": ["b", "c"]})
    assert reasons(report, "left_out") == {"bridge": "shares_sound"} and report["shared"][0]["audio"] == 0
    pack_cuts({"a": (0, 1), "b": (1, 2), "new": (3.5, 4.5), "d": (5, 6)})
    assert split(parts={"train": ["a", "new", "d"], "test": ["b"]})["train"] == {"a", "d"}


def test_an_export_of_official_splits_keeps_held_out_sound_out_of_train(tmp_path):
    pack(8, split=official)
    shutil.copy("c/u01.wav", "c/u06.wav")
    speechpack.update("b.h5")
    report = speechpack.export_bundle("b.h5", "e", format="ljspeech", where='split == "train"')
    assert reasons(report, "warnings") == {"u06": "shares_sound"}
    assert [line[:3] for line in (tmp_path / "e/metadata.csv").read_text("utf-8").splitlines()] == ["u04", "u05", "u07"]


def test_an_export_of_two_splits_keeps_the_test_sound_of_one_out_of_the_other():
    pack(8, split=official)
    split(official=True)
    write_audio("d/other.wav", speech(0.1, 30)), write("d/prompts.tsv", "copy\tWords\nother\tMore")
    shutil.copy("c/u01.wav", "d/copy.wav")
    speechpack.prepare("d", "d.h5", recipe="waveform")
    speechpack.split("d.h5", "t", parts={"train": ["copy", "other"]})
    report = speechpack.export_bundle(["s", "t"], "e", format="ljspeech")
    assert reasons(report, "warnings") == {"copy": "shares_sound"} and report["utterances"] == 9


def test_a_selection_still_knows_the_test_set_that_it_leaves_out():
    pack(12, split=official)
    shutil.copy("c/u01.wav", "c/u09.wav")
    speechpack.update("b.h5")
    with speechpack.open("b.h5") as bundle:
        train = bundle.select(where='split == "train"')
        assert reasons(speechpack.split(train, "s", dev=2), "left_out") == {"u09": "shares_sound"}
        assert reasons(speechpack.export_bundle(train, "e", format="nemo"), "warnings") == {"u09": "shares_sound"}


@pytest.mark.parametrize("row", ["u01,keep,Corrected words", "u01,drop,"])
def test_a_quieter_copy_that_comes_after_a_decision_on_its_test_clip_stays_out(row):
    pack(8, split=official)
    write_audio("c/u01.wav", speech(2, 40))
    speechpack.update("b.h5")
    split(official=True)
    speechpack.update("s", corrections=write("k.csv", f"id,action,text\n{row}"))
    write_audio("c/copy.wav", speech(2, 40) // 2)
    with open("c/prompts.tsv", "a", encoding="utf-8") as file:
        file.write(f"\ncopy\t{sentence(1)}\ttrain")
    assert reasons(speechpack.update("s"), "left_out") == {"copy": "shares_sound"}


@pytest.mark.parametrize("ids", [["u01"], ["padded", "longer"]])
def test_a_test_clip_that_left_does_not_come_back_padded_for_training(ids):
    pack(8, split=official)
    split(official=True)
    rows = [row for row in Path("c/prompts.tsv").read_text().splitlines() if not row.startswith("u01")]
    write("c/prompts.tsv", "\n".join(rows))
    speechpack.update("s")
    for number, id in enumerate(ids, 1):
        write_audio(f"c/{id}.wav", np.pad(speech(0.1, 1), number * RATE))
        rows.append(f"{id}\t{sentence(1).upper() if id == 'longer' else sentence(1)}\ttrain")
    write("c/prompts.tsv", "\n".join(rows))
    assert reasons(speechpack.update("s"), "left_out") == dict.fromkeys(ids, "shares_sound")


def test_new_clips_that_begin_as_departed_ones_ended_are_not_taken_for_their_pieces():
    stay = {"a": "Kites need wind", "b": "Owls hunt at night"}
    pack_texts(stay | {"c": "We painted the garden fence", "d": "A fox slept behind the garden fence"})
    split(test=1, seed=next(n for n in range(50) if is_drawn_alone("d", n)))
    pack_texts(stay | {"x": "The garden fence fell over in March", "y": "The garden fence is older than the house"})
    assert set().union(*split().values()) == {"a", "b", "x", "y"}


def is_drawn_alone(id, seed):
    return ids_of(speechpack.split("b.h5", f"try{seed}", test=1, seed=seed))["test"] == {id}


def test_a_piece_that_is_named_after_a_listed_test_clip_stays_out_of_train_though_its_words_are_common():
    pack(8, split=official)
    split(official=True)
    write_audio("c/u01_2.wav", speech(0.1, 1)[800:])
    with open("c/prompts.tsv", "a", encoding="utf-8") as file:
        file.write(f"\nu01_2\t{sentence(1).split()[-1]}\ttrain")
    assert reasons(speechpack.update("s"), "left_out") == {"u01_2": "shares_sound"}


def test_levelled_clips_that_sound_alike_keep_their_parts_through_a_change_of_recipe():
    def pack_at(divisor, recipe):
        for number in range(8):
            write_audio(
                f"c/u{number}.wav", np.concatenate([speech(0.5 + number / 5, 40 * number), speech(1.5)]) // divisor
            )
        speechpack.prepare("c", "b.h5", recipe=recipe, force=True)

    pack_at(1, "kaldi-fbank")
    before = split(test=4)
    pack_at(2, "hifigan")
    assert split() == before


def test_parts_from_a_bundle_with_other_ids_of_symbols_say_so():
    texts = {"a": "mmm", "b": "nnn", "c": "ooo"}
    pack_texts(texts)
    split(test=1)
    Path("b.h5").unlink()
    pack_texts(texts | {"d": "aaa"})
    assert "vocabulary_changed" in {own["reason"] for own in speechpack.split("b.h5", "s")["warnings"]}


def test_a_test_set_that_a_pooled_corpus_gains_is_not_pooled_unasked():
    def own_split(number):
        return "dev" if number < 2 else "train" if number < 8 else "test"

    pack(8, split=own_split)
    split(test=2, ignore_official=True)
    pack(10, split=own_split)
    assert "gained held-out splits (test: 2)" in run("update", "s", code=1).stderr
    assert sizes(split(ignore_official=True)) == sizes(split()) == {"train": 8, "test": 2}


def test_a_test_clip_that_is_renamed_while_it_is_dropped_keeps_its_part_when_it_is_repaired():
    def list_as(texts):
        write("c/prompts.tsv", "".join(f"{id}\t{text}\n" for id, text in texts.items()))
        return ids_of(speechpack.update("s"))

    texts = {id: f"Words of {id}" for id in "abcd"}
    pack_texts(texts)
    dropped = min(split(test=2)["test"])
    speechpack.update("s", exclude=[dropped])
    Path(f"c/{dropped}.wav").rename("c/z.wav")
    texts |= {"z": texts.pop(dropped), "e": "Fifth", "f": "Sixth"}
    for number, id in enumerate("ef"):
        write_audio(f"c/{id}.wav", speech(0.2, number))
    assert len(list_as(texts)["test"]) == 2
    write_audio("c/z.wav", soundfile.read("c/z.wav")[0] / 2)
    assert "z" in list_as(texts | {"z": "Quite another text"})["test"]


def test_kaldi_features_of_train_and_test_are_not_pooled_unasked_after_an_import():
    pack(8)
    before = split(test=2)
    speechpack.export_bundle("s", "k", format="kaldi")
    speechpack.import_bundle(["k/train/feats.scp", "k/test/feats.scp"], "k.h5")
    assert "--official" in run("split", "k.h5", "-o", "t", "--test", "3", code=1).stderr
    assert {
        name: part["utterances"] for name, part in speechpack.split("k.h5", "t", official=True)["parts"].items()
    } == sizes(before)


def test_what_prepare_made_of_a_part_goes_out_of_date_with_it():
    pack(8)
    split(test=2)
    speechpack.prepare("s/train.h5", "mels.h5")
    speechpack.update("s", corrections=write("k.csv", "id,text\nu00,Other words"))
    assert "out of date" in run("export", "mels.h5", "-o", "e", "--format", "npy", code=1).stderr
    speechpack.update("mels.h5")
    assert run_json("export", "mels.h5", "-o", "e", "--format", "npy")["utterances"] == 6


def test_an_official_test_set_that_an_earlier_release_pooled_is_not_exported_unasked():
    pack(12, split=official)
    before = split(test=2, ignore_official=True)
    for name in before:
        rewrite_header(f"s/{name}.h5", lambda header: header.pop("made_with"))
    assert "--ignore-official" in run("export", "s", "-o", "e", "--format", "f5", code=1).stderr
    assert split(test=2, ignore_official=True) == before
    assert run_json("export", "s", "-o", "e", "--format", "f5")["utterances"] == 12


def write_copy(base, output):
    with speechpack.Writer(output, {"score": {"dim": 1}}, base=base, force=True) as writer:
        for utterance in writer.pending():
            writer.add(utterance.id, {"score": [[0.5]]})


def merge_copy(base, output):
    speechpack.import_bundle(base, output, force=True)


@pytest.mark.parametrize("copy", [write_copy, merge_copy])
def test_parts_of_a_copy_go_out_of_date_with_what_was_copied(copy):
    pack(8)
    copy("b.h5", "first.h5")
    copy("first.h5", "copy.h5")
    before = ids_of(speechpack.split("copy.h5", "s", test=2))
    speechpack.update("b.h5", corrections=write("k.csv", "id,text\nu00,Other words"))
    for command in (["export", "s", "-o", "e", "--format", "f5"], ["update", "s"]):
        assert "b.h5 has changed" in run(*command, code=1).stderr
    assert "b.h5, which has changed" in run_json("export", "copy.h5", "-o", "snapshot", "--format", "f5")["notes"][0]
    copy("b.h5", "first.h5")
    copy("first.h5", "copy.h5")
    assert ids_of(speechpack.update("s")) == before
    run("export", "s", "-o", "e", "--format", "f5")
    assert "Other words" in "".join(path.read_text("utf-8-sig") for path in Path("e").glob("*.csv"))


@pytest.mark.parametrize("change", [{"exclude": ["u00"]}, {"overrides": ["streams.mel={}"]}])
def test_parts_of_a_bundle_that_prepare_made_from_another_go_out_of_date_with_that(change):
    pack(8)
    speechpack.prepare("b.h5", "mels.h5")
    speechpack.split("mels.h5", "s", test=2)
    packed = speechpack.update("b.h5", **change)["packed"]
    assert "b.h5 has changed" in run("export", "s", "-o", "e", "--format", "npy", code=1).stderr
    speechpack.update("s")
    assert run_json("export", "s", "-o", "e", "--format", "npy")["utterances"] == packed


def test_a_copy_that_is_behind_can_be_split_as_it_is():
    pack(8)
    merge_copy("b.h5", "copy.h5")
    speechpack.update("b.h5", exclude=["u00"])
    assert speechpack.split("copy.h5", "s", test=2)["warnings"][0]["reason"] == "not_updated"
    assert run_json("export", "s", "-o", "e", "--format", "f5")["utterances"] == 8


def test_export_says_when_it_cannot_find_the_bundle_of_its_parts():
    pack(8)
    split(test=2)
    assert "as they are" not in str(run_json("export", "s", "-o", "e", "--format", "f5")["notes"])
    shutil.copytree("s", "data/s")
    assert "as they are" in str(run_json("export", "data/s", "-o", "e2", "--format", "f5")["notes"])


@pytest.mark.parametrize("store", [merge_copy, write_copy, lambda mix, _: speechpack.split(mix, "s", test=1)])
def test_a_stored_mix_keeps_its_ids_when_its_first_corpus_gains_symbols(store):
    def stored(first_text, names):
        for number, (name, text) in enumerate({"en": first_text, "fr": "abé"}.items()):
            for take in range(2):
                write_audio(f"{name}/{take}.wav", speech(0.1, 2 * number + take))
            write(f"{name}/prompts.tsv", f"0\tab\n1\t{text}\n")
            speechpack.prepare(name, f"{name}.h5", recipe="waveform", force=True)
        with speechpack.mix(dict(zip(names, ["en.h5", "fr.h5"], strict=True))) as mix:
            store(mix, "both.h5")
        with speechpack.open(["both.h5"] if Path("both.h5").exists() else ["s/train.h5", "s/test.h5"]) as both:
            labels = list(both.streams["text"].labels)
            assert all(own.transcript in "".join(labels[id] for id in own["text"]) for own in both)
            return labels

    before = stored("ba", ["a", "b"])
    assert stored("baz", ["en", "fr"]) == [*before, "z"]


@pytest.mark.parametrize("left_out_by", [None, "bundle", "split"])
def test_the_pieces_of_a_clip_keep_its_part_and_clips_of_two_parts_are_not_joined(left_out_by):
    texts = {f"u{n}": f"The first half of {n}, and then {n} goes on." for n in range(8)}
    pack_texts(texts)
    before = split(test=3)
    (cut, appended, _), (longer, *_) = sorted(before["test"]), sorted(before["train"])
    if left_out_by:
        speechpack.update("s", exclude=[cut, appended]) if left_out_by == "bundle" else split(exclude=[cut, appended])
        assert split()["test"] == before["test"] - {cut, appended}
    texts["x"], texts["y"] = texts.pop(cut).split(",")
    texts[longer] += " " + texts.pop(appended)
    pack_texts(texts)
    report = speechpack.split("b.h5", "s")
    assert ids_of(report) == {
        "train": before["train"] - {longer},
        "test": before["test"] - {cut, appended} | {"x", "y"},
    }
    assert list(reasons(report, "left_out")) == [longer]


@pytest.mark.parametrize("by", [(), "speaker"])
def test_without_the_file_of_train_none_of_it_is_drawn(by):
    pack(12, speaker=lambda n: n // 2)
    before = split(test=4, by=by)
    Path("s/train.h5").unlink()
    report = speechpack.update("s", exclude=sorted(before["test"])[:2])
    assert ids_of(report)["train"] == before["train"] and "train was missing" in str(report["warnings"])


@pytest.mark.parametrize(("name", "gain"), [("talk", 1), ("talk", 0.7), ("edited", 0.7)])
def test_cuts_keep_their_part_when_an_edit_shifts_their_recording(name, gain):
    def repack(name, sound, spans):
        shutil.rmtree("c", ignore_errors=True)
        write_audio(f"c/{name}.wav", sound)
        rows = (f"{number}\t{name}.wav\t{start:.2f}\t{end:.2f}" for number, (start, end) in enumerate(spans))
        write("c/list.tsv", "\n".join(["id\tfile\tstart\tend", *rows]))
        speechpack.prepare("c/list.tsv", "b.h5", recipe="waveform", force=True)

    whole = np.concatenate([soundfile.read(path)[0] for path in sorted(EXAMPLE.glob("*.wav"))])
    spans = [(2 * number + 1.5, 2 * number + 3.3) for number in range(9)]
    repack("talk", whole, spans)
    before = split(test=4)
    # The first 1.5 s go, and every other clip is cut in two.
    later = [(number, start - 1.5, end - 1.5) for number, (start, end) in enumerate(spans)]
    cuts = [(n, span) for n, a, b in later for span in ([(a, a + 0.9), (a + 0.9, b)] if n % 2 else [(a, b)])]
    repack(name, gain * whole[round(1.5 * RATE) :], [span for _, span in cuts])
    assert split() == {
        part: {str(id) for id, (number, _) in enumerate(cuts) if str(number) in ids} for part, ids in before.items()
    }


def test_a_clip_that_gains_words_of_another_part_from_a_moved_cut_is_left_out():
    texts = {f"u{n}": f"Clip {n} has begun here, and then {n} goes on." for n in range(6)}
    pack_texts(texts)
    before = split(test=2)
    held, trained = min(before["test"]), min(before["train"])
    moved, texts[held] = texts[held].split(",")
    pack_texts(texts | {trained: f"{texts[trained]} {moved}"})
    assert split() == {"train": before["train"] - {trained}, "test": before["test"]}


def test_the_pieces_of_a_clip_that_is_still_listed_join_it():
    rows = []

    def add(id, sound, text):
        write_audio(f"c/{id}.wav", sound)
        rows.append(f"{id}\t{text}\n")
        write("c/prompts.tsv", "".join(rows))
        speechpack.prepare("c", "b.h5", recipe="waveform", force=True)

    sounds = {f"u{n}": soundfile.read(path)[0] for n, path in enumerate(sorted(EXAMPLE.glob("*.wav")))}
    for id, sound in sounds.items():
        add(id, sound, f"The first half of {id}, and then {id} goes on.")
    (held,) = split(test=1)["test"]
    first, second = np.array_split(sounds[held], 2)
    add("x", first, f"The first half of {held},")
    add("y", second, f"and then {held} goes on.")
    add("read again", speech(1), f"The first half of {held}")
    assert split()["test"] == {held, "x", "y"}
    trained = min(sounds.keys() - {held})
    add("z", sounds[trained][RATE // 2 :], f"half of {trained}, and then {trained} goes on.")
    assert "z" in split(test=6)["train"]


def test_pieces_go_by_their_words_when_their_recording_is_shifted_too():
    def repack(lead, cuts):
        write_audio("c/talk.wav", np.concatenate([np.zeros(lead * RATE), speech(8)]))
        rows = (f"{id}\ttalk.wav\t{start + lead}\t{end + lead}\t{text}" for id, start, end, text in cuts)
        write("c/list.tsv", "\n".join(["id\tfile\tstart\tend\ttext", *rows]))
        speechpack.prepare("c", "b.h5", recipe="waveform", force=True)

    repack(0, [(f"u{n}", n, n + 1, f"Clip {n} has begun here, and then {n} goes on.") for n in range(8)])
    before = split(test=3)
    firsts = [(f"u{n}a", n, n + 0.5, f"Clip {n} has begun here,") for n in range(8)]
    repack(3, firsts + [(f"u{n}b", n + 0.5, n + 1, f"and then {n} goes on.") for n in range(8)])
    assert split() == {name: {id + half for id in ids for half in "ab"} for name, ids in before.items()}


def test_a_test_segment_that_has_left_keeps_its_place_when_its_recording_changes():
    def repack(name, spans, lead=0):
        shutil.rmtree("c", ignore_errors=True)
        write_audio(f"c/{name}", np.concatenate([np.zeros(lead * RATE), speech(10)]), subtype="PCM_16")
        rows = (f"{id}\t{name}\t{start + lead}\t{end + lead}" for id, (start, end) in spans.items())
        write("c/list.tsv", "\n".join(["id\tfile\tstart\tend", *rows]))
        speechpack.prepare("c/list.tsv", "b.h5", recipe="waveform", force=True)

    spans = {f"u{number}": (number, number + 0.75) for number in range(1, 9)}
    repack("talk.wav", spans)
    gone = min(split(test=2)["test"])
    start, end = spans.pop(gone)
    for name, lead in (("talk.wav", 0), ("padded.wav", 1)):
        repack(name, spans, lead)
        split()
    repack("padded.wav", spans | {"again": (start + 0.25, end)}, lead=1)
    assert "again" in split(test=1)["test"]


def test_repeating_the_bundles_condition_leaves_that_of_the_split():
    pack(12, speaker=lambda n: n % 6)
    split(test=6)
    speechpack.update("s", where="speaker != '0'")
    before = split(where="speaker != '1'")
    assert ids_of(speechpack.update("s", where="speaker != '0'")) == before
    assert speechpack.update("s", where="speaker != '2'")["warnings"][0]["reason"] == "replaced_condition"


def test_an_excluded_copy_of_a_test_clip_stays_the_excluded_one_when_both_are_renamed():
    def repack(prefix, **options):
        rows = [f"{prefix}{n}\t{n}.wav\tSame words\t{name}\n" for n, name in enumerate(["train", "train", "test"])]
        write("c/list.tsv", "id\tfile\ttext\tsplit\n" + "".join(rows))
        return reasons(speechpack.prepare("c", "b.h5", recipe="waveform", force=True, **options))

    for number in range(3):
        write_audio(f"c/{number}.wav", speech(0.1, number % 2))
    assert repack("u", exclude=["u0"]) == {"u0": "excluded"}
    assert repack("en") == {"en0": "excluded"}


def test_a_new_file_excludes_a_clip_that_was_kept_and_the_old_one_is_named():
    pack(8)
    split(test=2, exclude=write("jan.txt", "u01\n"))
    speechpack.update("s", corrections=write("k.csv", "id,action\nu01,keep\n"))
    report = speechpack.split("b.h5", "s", exclude="jan.txt")
    assert not report["left_out"] and "old_decisions" in str(report["warnings"])
    assert list(reasons(speechpack.split("b.h5", "s", exclude=write("mar.txt", "u01\n")), "left_out")) == ["u01"]


def test_sizes_do_not_stand_in_the_way_of_a_corpus_that_shrinks():
    pack(12)
    before = split(test=5)
    kept = {min(before["train"]), min(before["test"])}
    after = ids_of(speechpack.update("s", exclude=sorted(before["train"].union(before["test"]) - kept)))
    assert after == {name: ids & kept for name, ids in before.items()}


def test_update_of_parts_mends_the_shards_of_their_bundle():
    pack(8)
    speechpack.prepare("c", "shards", recipe="waveform", shard_size="20KB")
    before = ids_of(speechpack.split("shards", "s", test=2))
    Path("shards/index.json").unlink()
    assert ids_of(speechpack.update("s")) == before


def test_of_two_duplicates_the_held_out_one_is_spared():
    pack(12, split=lambda n: "test" if n > 8 else "train")
    shutil.copy("c/u10.wav", "c/u01.wav")
    speechpack.update("b.h5")
    speechpack.inspect("b.h5", flagged="bad.txt")
    assert {"u01", "u10"}.intersection(Path("bad.txt").read_text().split()) == {"u01"}


def test_a_part_that_is_out_of_date_is_not_split_on():
    pack(12)
    split(test=2)
    speechpack.split("s/train.h5", "inner", dev=2)
    speechpack.update("b.h5", exclude=["u00"])
    assert "speechpack update s`" in run("update", "inner", code=1).stderr


# Clips and groups that change


@pytest.mark.parametrize("by", [(), "speaker"])
def test_clips_that_are_renamed_and_trimmed_at_once_keep_their_parts(by):
    pack(20, speaker=lambda n: f"s{n // 2}")
    before = split(test=4, dev=2, by=by)
    shutil.rmtree("c")
    for number in range(20):
        write_audio(f"c/v{number:02}.flac", speech(0.09, number))
    write("c/prompts.tsv", "id\ttext\tspeaker\n" + "".join(f"v{n:02}\t{sentence(n)}\tx{n // 2}\n" for n in range(20)))
    after = ids_of(speechpack.update("s", force=True))
    assert after == {name: {id.replace("u", "v") for id in ids} for name, ids in before.items()}


@pytest.mark.parametrize(("has_speakers", "seconds"), [(True, 0.1), (False, 1.5)])
def test_readings_of_one_sentence_keep_their_parts_when_all_are_renumbered_and_trimmed(has_speakers, seconds):
    """Clips that are too short to compare go by their speakers, and the others by their takes."""

    def write_readings(first, cut):
        shutil.rmtree("c", ignore_errors=True)
        for number in range(8):
            write_audio(f"c/{first + number}.wav", speech(seconds, 9 * number)[cut * (8 - number) :])
        speaker = "\ts{}" if has_speakers else ""
        rows = (f"{first + number}\tThe same words{speaker.format(number)}" for number in range(8))
        write("c/prompts.tsv", "\n".join(["id\ttext" + "\tspeaker" * has_speakers, *rows]))
        speechpack.prepare("c", "b.h5", recipe="waveform", force=True)

    write_readings(10, 0)
    before = split(test=3)
    write_readings(11, 100)
    assert split() == {name: {str(int(id) + 1) for id in ids} for name, ids in before.items()}


def test_a_corrected_clip_is_known_by_its_words_in_the_corpus():
    pack(8)
    speechpack.update("b.h5", corrections=write("k.csv", "id,text\n" + "".join(f"u{n:02},Fixed\n" for n in range(8))))
    before = split(test=3)
    for number in range(8):
        write_audio(f"c/u{number + 1:02}.wav", speech(0.1, number) // 2)
    write("c/prompts.tsv", "".join(f"u{number + 1:02}\t{sentence(number)}\n" for number in range(8)))
    after = ids_of(speechpack.update("s", force=True))
    assert after == {name: {f"u{int(id[1:]) + 1:02}" for id in ids} for name, ids in before.items()}


def test_an_exclusion_outlives_another_encoding_and_is_set_aside_for_another_take(tmp_path):
    pack(8)
    split(test=2, exclude=["u03", "u04"])
    write_audio("c/v03.wav", speech(0.1, 3) // 2), write_audio("c/u04.wav", speech(0.3, 50))
    write("c/prompts.tsv", (tmp_path / "c/prompts.tsv").read_text("utf-8").replace("u03\t", "v03\t"))
    report = speechpack.update("s")
    assert (reasons(report, "left_out"), reasons(report, "warnings")) == ({"v03": "excluded"}, {"u04": "set_aside"})


def test_a_selected_official_test_set_is_normalised_by_train():
    pack(8, split=official)
    speechpack.prepare("c", "x.h5", recipe="kaldi-fbank")
    speechpack.split("x.h5", "s", official=True)
    with speechpack.open("x.h5") as bundle:
        sources = bundle.select(where='split == "test"'), "stored.h5", "s/test.h5"
        speechpack.import_bundle(sources[0], "stored.h5")
        selected, stored, part = (speechpack.batches(own, batch_size=4, normalize=True)[0]["fbank"] for own in sources)
    assert selected == pytest.approx(part, abs=1e-5) and stored == pytest.approx(part, abs=1e-5)


def test_a_selection_of_mixed_parts_is_normalised_like_the_mix():
    for name, first in (("x", 0), ("y", 20)):
        shutil.rmtree("c", ignore_errors=True)
        pack(first + 6, first)
        speechpack.prepare("c", f"{name}.h5", recipe="kaldi-fbank")
        speechpack.split(f"{name}.h5", name, test=1)
    with speechpack.mix({"x": "x/test.h5", "y": "y/test.h5"}) as both:
        whole = speechpack.batches(both, ids=both.ids[:1], batch_size=1, normalize=True)[0]
        selected = speechpack.batches(both.select(ids=both.ids[:1]), batch_size=1, normalize=True)[0]
    assert (whole["fbank"] == selected["fbank"]).all()


def test_new_cuts_of_a_recording_that_was_levelled_keep_their_parts():
    pack_cuts({f"a{n}": (n, n + 0.9) for n in range(8)})
    before = split(test=3)
    write_audio("c/talk.wav", speech(10) // 2)
    write(
        "c/list.tsv", "id\tfile\tstart\tend\ttext\n" + "".join(f"b{n}\ttalk.wav\t{n}.1\t{n}.8\tNew\n" for n in range(8))
    )
    after = ids_of(speechpack.update("s", force=True))
    assert after == {name: {id.replace("a", "b") for id in ids} for name, ids in before.items()}


@pytest.mark.parametrize("part", ["test", "train"])
def test_a_speaker_who_was_away_returns_to_the_same_part(part):
    pack(12, speaker=lambda n: f"s{n // 2}")
    away = int(min(split(test=4, by="speaker")[part])[1:]) // 2
    speechpack.update("s", exclude=[f"u{2 * away:02}", f"u{2 * away + 1:02}"])
    pack(14, speaker=lambda n: f"s{n // 2 if n < 12 else away}")
    assert split(test=6 if part == "train" else 2)[part] >= {"u12", "u13"}


def test_parts_without_a_record_keep_their_exclusions_and_their_speakers_apart():
    pack(12, speaker=lambda n: f"s{n // 2}")
    before = split(test=2, by="speaker", exclude=["u00"])
    for name in before:
        rewrite_header(f"s/{name}.h5", lambda header: header.pop("made_with"))
    held = int(min(before["test"])[1:]) // 2
    pack(14, speaker=lambda n: f"s{n // 2 if n < 12 else held}")
    assert split(test=2) == before | {"test": before["test"] | {"u12", "u13"}}


# Where the corpus says what is held out


@pytest.mark.parametrize("names", [("train", "devel"), ("train", "held-out"), ("tr", "cv"), ("si284", "et05")])
def test_a_split_beside_one_for_training_is_not_pooled_whatever_its_name(names):
    pack(8, split=lambda n: names[n > 5])
    assert f"{names[1]}: 2" in run("split", "b.h5", "-o", "s", "--test", 1, code=1).stderr


def test_lists_do_not_train_on_an_official_test_set_unasked():
    pack(8, split=official)
    lists = {"train": ["u03", "u04"], "dev": ["u05"]}
    with pytest.raises(speechpack.SpeechpackError, match=r"\(test: 1\).*ignore_official"):
        split(parts=lists)
    assert split(parts=lists, ignore_official=True)["train"] == {"u03", "u04"}


def test_an_utterance_that_several_splits_list_is_held_out():
    pack(4)
    listed = {"all": range(4), "train": range(3), "test": (2, 3)}
    write("c/prompts.tsv", "id\ttext\tsplit\n" + "".join(f"u{n:02}\tWords\t{s}\n" for s in listed for n in listed[s]))
    speechpack.update("b.h5", max_skipped=5)
    assert split(official=True) == {"train": {"u00", "u01"}, "test": {"u02", "u03"}}
    assert reasons(speechpack.prepare("c", "train.h5", splits="train")) == {"u02": "shares_sound"}


@pytest.mark.parametrize("arguments", [["cv", "--split", "validated"], ["cv/en/validated.tsv"]])
def test_the_validated_clips_of_common_voice_keep_their_test_set(tmp_path, arguments):
    commonvoice(tmp_path / "cv")
    run("prepare", *arguments, "-o", "b.h5")
    assert "test: 1" in run("split", "b.h5", "-o", "s", "--test", 1, code=1).stderr
    assert contents("b.h5").keys() == {"cv_1", "cv_2"}


def test_features_that_are_made_from_a_test_part_are_not_normalised_by_themselves():
    pack(8)
    split(test=2)
    for name in ("train", "test"):
        speechpack.prepare(f"s/{name}.h5", f"{name}.h5", recipe="kaldi-fbank")
    assert speechpack.batches("train.h5", batch_size=2, normalize=True)[0].ids
    with pytest.raises(speechpack.SpeechpackError, match="no training part"):
        speechpack.batches("test.h5", batch_size=2, normalize=True)


def _example_speech():
    return np.concatenate([soundfile.read(path)[0] for path in sorted(EXAMPLE.glob("*.wav"))])


@pytest.mark.parametrize("recipe", ["waveform", "kaldi-fbank", "tacotron2"])
@pytest.mark.parametrize("pieces", [[(0, 1.9)], [(0, 0.9), (0.9, 1.8)], [(0.3, 1.5)]])
def test_a_shift_is_found_by_sound_when_every_cut_changes_too(recipe, pieces):
    def repack(lead, spans):
        write_audio("c/talk.wav", np.concatenate([np.zeros(round(lead * RATE)), _example_speech()]))
        rows = (f"{id}\ttalk.wav\t{start + lead:.3f}\t{end + lead:.3f}" for id, (start, end) in enumerate(spans))
        write("c/list.tsv", "\n".join(["id\tfile\tstart\tend", *rows]))
        speechpack.prepare("c/list.tsv", "b.h5", recipe=recipe, force=True)

    repack(0, [(2 * number, 2 * number + 1.8) for number in range(11)])
    before = split(test=4)
    repack(3.137, [(2 * number + start, 2 * number + end) for number in range(11) for start, end in pieces])
    ids = range(11 * len(pieces))
    assert split() == {part: {str(id) for id in ids if str(id // len(pieces)) in own} for part, own in before.items()}


@pytest.mark.parametrize("later_recipe", ["kaldi-fbank", "tacotron2", "waveform"])
def test_clip_files_without_words_are_followed_by_sound_when_they_are_cut_up(later_recipe):
    def repack(clips, recipe="kaldi-fbank"):
        shutil.rmtree("c", ignore_errors=True)
        for id, sound in clips.items():
            write_audio(f"c/{id}.wav", sound)
        speechpack.prepare("c", "b.h5", recipe=recipe, force=True)

    clips = dict(zip("abcdef", np.array_split(_example_speech(), 6), strict=True))
    repack(clips)
    before = split(test=2)
    halves = {f"{n}{id}": 0.8 * half for id, sound in clips.items() for n, half in enumerate(np.array_split(sound, 2))}
    repack(halves, later_recipe)
    assert split() == {part: {n + id for id in ids for n in "01"} for part, ids in before.items()}


@pytest.mark.parametrize("is_official", [True, False])
def test_a_split_that_the_corpus_gains_joins_the_drawn_one_of_its_name(is_official):
    def name(number):
        return "dev" if number >= 12 else official(number) if is_official else ""

    pack(12, split=name)
    before = split(official=is_official, dev=2)
    pack(15, split=name)
    after = before | {"dev": before["dev"] | {"u12", "u13", "u14"}}
    assert split(official=not is_official) == after and split() == after


@pytest.mark.parametrize("format", ["ljspeech", "f5", "wav"])
def test_an_export_keeps_its_parts_when_rows_are_edited(format):
    pack(8, speaker=lambda n: f"s {n % 2}")
    before = split(test=3)
    run("export", "s", "-o", "e", "--format", format)
    path = next(own for own in (Path("e/metadata.csv"), Path("e/train/filelist.txt")) if own.exists())
    *rows, last = path.read_text().splitlines()
    write(path, "\r\n".join([*rows, f"{last} Edited", "no separator"]))
    assert list(reasons(speechpack.prepare("e", "again.h5", recipe="waveform")).values()) == ["malformed_line"]
    with speechpack.open("again.h5") as again, speechpack.open("b.h5") as first:
        assert {name: {own.id for own in again if own.split == name} for name in before} == before
        assert [own.speaker for own in again] == [own.speaker for own in first]
        assert again[max(before["train"])].transcript.endswith(" Edited")


def test_cuts_keep_their_parts_when_their_recording_is_reordered_and_then_cut_again():
    def repack(name, order, spans):
        shutil.rmtree("c", ignore_errors=True)
        write_audio(f"c/{name}", np.concatenate([np.pad(sounds[number], RATE // 4) for number in order]))
        write("c/list.tsv", "id\tfile\tstart\tend\n" + "".join(f"{id}\t{name}\t{a}\t{b}\n" for id, a, b in spans))
        speechpack.prepare("c/list.tsv", "b.h5", recipe="kaldi-fbank", force=True)

    sounds, order = np.split(_example_speech()[: 24 * RATE], 12), [11, 10, 3, 4, 5, 0, 9, 1, 7, 2, 8, 6]
    repack("talk.wav", range(12), [(f"a{n}", 2.5 * n + 0.25, 2.5 * n + 2.25) for n in range(12)])
    held = {int(id[1:]) for id in split(test=5)["test"]}
    repack("new.wav", order, [(f"b{own}", 2.5 * n + 0.15, 2.5 * n + 2.4) for n, own in enumerate(order)])
    assert split() == {"train": {f"b{n}" for n in set(order) - held}, "test": {f"b{n}" for n in held}}
    repack("new.wav", order, [(f"c{n}", 5 * n + 0.15, 5 * n + 4.9) for n in range(6)])
    counts = {f"c{n}": len(held.intersection(order[2 * n : 2 * n + 2])) for n in range(6)}
    assert {id: name for name, ids in split().items() for id in ids} == {
        id: "test" if count else "train" for id, count in counts.items() if count != 1
    }


def test_a_part_that_loses_all_its_utterances_waits_for_new_ones():
    pack(12)
    before = split(test=2, dev=2)
    report = speechpack.update("s", exclude=sorted(before.pop("dev")))
    assert ids_of(report) == before and "dev has no utterances left" in str(report["warnings"])
    assert not Path("s/dev.h5").exists()
    pack(14)
    assert split() == before | {"dev": {"u12", "u13"}}


@pytest.mark.parametrize("others", ["", "3,drop,\n"])
def test_a_row_that_is_edited_after_its_clip_got_another_id_is_refused(others):
    def pack_from(first):
        for number in range(6):
            write_audio(f"c/{number}.wav", speech(0.1, number))
        write("c/l.tsv", "id\tfile\ttext\n" + "".join(f"{first + n}\t{n}.wav\t{sentence(n)}\n" for n in range(6)))
        speechpack.prepare("c", "b.h5", recipe="waveform")

    pack_from(0)
    speechpack.update("b.h5", corrections=write("k.csv", f"id,action,text\n1,keep,One fixed\n{others}"))
    pack_from(1)
    with pytest.raises(speechpack.SpeechpackError, match=r"k\.csv:2: .* now '2'"):
        speechpack.update("b.h5", corrections=write("k.csv", f"id,action,text\n1,keep,One fixed.\n{others}"))
    speechpack.update("b.h5", corrections=write("k.csv", f"id,action,text\n2,keep,One fixed.\n{others}"))
    with speechpack.open("b.h5") as bundle:
        assert [bundle[id].transcript for id in "12"] == [sentence(0), "One fixed."]


def test_pieces_that_are_named_after_a_clip_take_its_part_after_it_has_left():
    for number in range(1, 9):
        write_audio(f"c/u{number}.wav", speech(0.5, number))
    speechpack.prepare("c", "b.h5")
    cut, *_ = sorted(held := split(test=2)["test"])
    speechpack.update("s", exclude=[cut])
    speechpack.update("s", exclude=[cut])
    Path(f"c/{cut}.wav").unlink()
    for number, ending in enumerate(["a", "_2", "0"]):
        write_audio(f"c/{cut}{ending}.wav", speech(0.2, 20 + number))
    assert ids_of(speechpack.update("s"))["test"] == held - {cut} | {f"{cut}a", f"{cut}_2"}


def test_a_table_of_columns_that_is_made_anew_applies_whole_and_a_changed_text_is_named():
    def pack_from(first, last_text):
        texts = [*map(sentence, range(5)), last_text]
        write("c/l.tsv", "id\tfile\ttext\n" + "".join(f"{first + n}\t{n}.wav\t{texts[n]}\n" for n in range(6)))
        return speechpack.prepare("c", "b.h5", recipe="waveform")

    def score(first):
        rows = (f"{first + n},{value}\n" for n, value in enumerate([first, 7, 7, 3, 4, 5]))
        speechpack.update("b.h5", columns=write("q.csv", "id,q\n" + "".join(rows)))

    for number in range(6):
        write_audio(f"c/{number}.wav", speech(0.1, number))
    pack_from(0, "Wrong")
    speechpack.update("b.h5", columns=write("q.csv", "id,q\n" + "".join(f"{n},{n + 5}\n" for n in range(6))))
    speechpack.update("b.h5", corrections=write("k.csv", "id,text\n5,Better\n"))
    assert "overruled_text" in str(pack_from(1, "Best")["warnings"])
    score(1)
    with speechpack.open("b.h5") as bundle:
        assert [int(own.extra["q"]) for own in bundle] == [1, 7, 7, 3, 4, 5] and bundle["6"].transcript == "Better"
