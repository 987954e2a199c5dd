"""The source's sound from any bundle, and the formats of trainers."""

import csv
import io
import json
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller

import numpy as np
import pytest
import soundfile
from containers import archived
from helpers import START_METHODS, files_in, reasons, run, run_json, speech, write, write_audio
from layout_fixtures import json_lines

import speechpack
from speechpack.audio import sndfile
from speechpack.commands.export.command import CORPUS_EXPORTERS

CHAIN = {"audio.trim": {"top_db": 20}, "audio.normalize": 0.8, "audio.sample_rate": 22050}
TEXTS = {
    "wavs/agent-pass": '"Go," she said.',
    "ann/1": 'An "open quote, and a tab\there',
    "bob/1": "Either | or",
    "día 2.5": "Día; 12 años",
    "../up": "Two\nlines",
    "CON": '"All in quotes."',
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """An awkward corpus, with its mels in two parts, and its samples after the same chain."""
    folder, rows = tmp_path_factory.mktemp("source"), []
    for number, (id, text) in enumerate(TEXTS.items()):
        write_audio(folder / f"c/{number}.flac", np.pad(speech(0.6, number), 4000))
        facts = {"speaker": f"s{number % 2}", "score": [1, 2.5][number % 2], "mixed": [1, "a"][number % 2]}
        rows.append({"id": id, "audio_filepath": f"{number}.flac", "text": text, "file": "old.wav", **facts})
    write(folder / "c/list.jsonl", json_lines(rows))
    speechpack.prepare(
        folder / "c", folder / "mels.h5", overrides=CHAIN | {"streams.text.steps": ["numbers", "lowercase"]}
    )
    speechpack.prepare(
        folder / "c", folder / "sound.h5", recipe="waveform", overrides=CHAIN | {"streams.audio.dtype": "float32"}
    )
    speechpack.split(folder / "mels.h5", folder / "splits", dev=2, test=1)
    return folder


def part_of(source):
    return {id: part for part in ("train", "dev", "test") for id in speechpack.open(source / f"splits/{part}.h5").ids}


def assert_is_its_sound(source, id, samples):
    np.testing.assert_allclose(samples, speechpack.open(source / "sound.h5")[id].audio(), atol=1 / 32768, strict=True)


def test_the_source_gives_what_would_have_been_stored(source, tmp_path):
    stored = speechpack.open(source / "sound.h5")
    np.testing.assert_array_equal(stored[0].audio(), stored[0]["audio"][:, 0], strict=True)
    for root in (source / "c", source / "c/list.jsonl", archived(source / "c", tmp_path / "c.tar.gz")):
        for utterance in pickle.loads(pickle.dumps(speechpack.open(source / "splits/train.h5", audio_root=root))):
            np.testing.assert_array_equal(utterance.audio(), stored[utterance.id].audio(), strict=True)


def test_other_processes_can_read_it(source, tmp_path):
    bundle = speechpack.open(source / "mels.h5", audio_root=archived(source / "c", tmp_path / "c.tar.gz"))
    first = bundle[0].audio()
    with ProcessPoolExecutor(1, multiprocessing.get_context(START_METHODS[0])) as executor:
        np.testing.assert_array_equal(executor.submit(methodcaller("audio"), bundle[0]).result(), first)
    np.testing.assert_array_equal(bundle[0].audio(), first)


def test_a_source_that_is_missing_or_changed_is_an_error(source, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match=r"no longer at .*give audio_root"):
        speechpack.open(shutil.copy(source / "mels.h5", tmp_path))[0].audio()
    with pytest.raises(speechpack.UsageError, match="does not exist"):
        speechpack.open(source / "mels.h5", audio_root=tmp_path / "nowhere")
    root = shutil.copytree(source / "c", tmp_path / "c")
    utterance = speechpack.open(source / "mels.h5", audio_root=root)["ann/1"]
    utterance.audio()
    shutil.copy(root / "2.flac", root / "1.flac")
    with pytest.raises(speechpack.SpeechpackError, match=r"1\.flac.*ann/1.*has changed"):
        utterance.audio()
    failed = run("export", source / "mels.h5", "-o", tmp_path / "out", "--format", "nemo", "--audio-root", root, code=1)
    assert "has changed" in failed.stderr and not (tmp_path / "out").exists()
    (root / "1.flac").unlink()
    with pytest.raises(speechpack.SpeechpackError, match=r"1\.flac.*is not in"):
        utterance.audio()


def test_segments_of_one_recording_in_any_order_and_decoded_once_for_an_export(tmp_path, monkeypatch):
    write_audio(tmp_path / "c/long.ogg", speech(3))
    write(
        tmp_path / "c/list.tsv", "id\tfile\tstart\tend\ttext\nc\tlong\t0\t1\tA\nb\tlong\t0.5\t2\tB\na\tlong\t2\t3\tC\n"
    )
    speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="whisper-80", allow="overlapping_cue")
    whole = soundfile.read(tmp_path / "c/long.ogg", dtype="float32")[0]
    bundle = speechpack.open(tmp_path / "out.h5", audio_root=tmp_path / "c")
    for id, start, stop in [("a", 32000, 48000), ("c", 0, 16000), ("b", 8000, 32000), ("b", 8000, 32000)]:
        np.testing.assert_array_equal(bundle[id].audio(), whole[start:stop])
    calls, blocks = [], sndfile.blocks
    monkeypatch.setattr(sndfile, "blocks", lambda *arguments: calls.append(1) or blocks(*arguments))
    assert speechpack.export_bundle(bundle, tmp_path / "export", format="wav")["utterances"] == 3
    assert len(calls) == 1


def test_inspect_plays_the_source_or_says_how(source, tmp_path):
    arguments = ["inspect", shutil.copy(source / "mels.h5", tmp_path), "--id", "ann/1", "--wav", tmp_path / "heard.wav"]
    assert "--audio-root" in run(*arguments).stderr
    assert "rebuilt" not in run(*arguments, "--audio-root", source / "c").stderr
    assert_is_its_sound(source, "ann/1", soundfile.read(tmp_path / "heard.wav", dtype="float32")[0])


def export(source, folder, format, *options, bundle="splits"):
    return run_json("export", source / bundle, "-o", folder, "--format", format, *options)


@pytest.mark.parametrize("format", CORPUS_EXPORTERS)
def test_an_export_goes_back_in_with_the_same_utterances(source, tmp_path, format):
    apart = shutil.copy(source / "mels.h5", tmp_path)
    assert "--audio-root" in run("export", apart, "-o", tmp_path / "out", "--format", format, code=1).stderr
    changed = reasons(export(source, tmp_path / "out", format), "warnings")
    assert changed.keys() == {"ljspeech": {"bob/1", "../up"}}.get(format, set())
    first = files_in(tmp_path / "out")
    export(source, tmp_path / "out", format, "--force")
    assert files_in(tmp_path / "out") == first and not any("%" in name for name in first)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    report = speechpack.prepare(moved, tmp_path / "back.h5", recipe="waveform", overrides={"audio.sample_rate": 22050})
    assert not report["warnings"] and not report["unlisted"]
    back, parts = speechpack.open(tmp_path / "back.h5"), part_of(source)
    assert back.ids == sorted(TEXTS)
    for utterance, original in zip(back, speechpack.open(source / "mels.h5"), strict=True):
        text = (
            TEXTS[utterance.id].replace("|", " ").replace("\n", " ") if utterance.id in changed else TEXTS[utterance.id]
        )
        assert (utterance.transcript, utterance.speaker, utterance.split) == (
            text,
            original.speaker,
            parts[utterance.id],
        )
        assert_is_its_sound(source, utterance.id, utterance.audio())


def test_coqui_and_piper_read_the_same_text(source, tmp_path):
    export(source, tmp_path / "out", "ljspeech", bundle="mels.h5")
    lines = (tmp_path / "out/metadata.csv").read_text("utf-8").splitlines()
    by_splitting = [[cell.strip() for cell in line.split("|")] for line in lines]
    assert by_splitting == [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter="|")]
    assert ["agent-pass", "s0", '"Go," she said.'] in by_splitting and [
        "_CON",
        "s1",
        '"All in quotes."',
    ] in by_splitting
    assert sorted(os.listdir(tmp_path / "out/wavs")) == sorted(f"{row[0]}.wav" for row in by_splitting)


def test_the_training_list_holds_only_the_training_part(source, tmp_path):
    export(source, tmp_path / "out", "f5")
    for name, part in {"metadata": "train", "metadata_val": "dev", "metadata_test": "test"}.items():
        header, *rows = csv.reader((tmp_path / f"out/{name}.csv").read_text("utf-8").splitlines(), delimiter="|")
        wanted = [TEXTS[id].replace("\n", " ") for id, own in part_of(source).items() if own == part]
        assert header == ["audio_file", "text"] and [text for _, text in rows] == wanted
        assert all(os.path.isabs(path) and os.path.isfile(path) for path, _ in rows)


def test_text_after_the_recipes_steps(source, tmp_path):
    export(source, tmp_path / "out", "nemo", "--clean-text", bundle="mels.h5")
    rows = {row["id"]: row for row in map(json.loads, (tmp_path / "out/manifest.json").read_text("utf-8").splitlines())}
    assert (rows["día 2.5"]["text"], rows["día 2.5"]["raw_text"]) == ("día; twelve años", TEXTS["día 2.5"])
    assert rows["ann/1"]["duration"] == pytest.approx(
        soundfile.info(rows["ann/1"]["audio_filepath"]).duration, abs=1e-6
    )


def test_a_stored_waveform_needs_no_source_and_loses_its_padding(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "out.h5", recipe="waveform", overrides=["audio.length=32000"])
    speechpack.export_bundle(tmp_path / "out.h5", tmp_path / "out", format="ljspeech")
    assert (tmp_path / "out/wavs/u003.wav").read_bytes() == (corpus / "wavs/u003.wav").read_bytes()
    assert (tmp_path / "out/metadata.csv").read_text("utf-8").startswith("u000|Pear pear pear.|Pear pear pear.\n")


def test_an_export_never_replaces_what_it_reads(source, tmp_path):
    export(source, tmp_path / "out", "ljspeech")
    speechpack.prepare(tmp_path / "out", tmp_path / "again.h5")
    with pytest.raises(speechpack.SpeechpackError, match="being read"):
        speechpack.export_bundle(
            tmp_path / "again.h5", tmp_path / "out", format="f5", audio_root=tmp_path / "out", force=True
        )


@pytest.mark.parametrize(("format", "limit"), [("huggingface", "PARQUET_BYTES"), ("webdataset", "TAR_BYTES")])
def test_large_parts_become_several_shards(source, tmp_path, monkeypatch, format, limit):
    monkeypatch.setattr(f"speechpack.commands.export.speech.{limit}", 20_000)
    monkeypatch.setattr("speechpack.commands.export.speech._GROUP_ROWS", 1)
    export(source, tmp_path / "out", format, bundle="mels.h5")
    assert len([name for name in files_in(tmp_path / "out") if name.endswith((".tar", ".parquet"))]) > 2
    report = speechpack.prepare(tmp_path / "out", tmp_path / "back.h5")
    assert report["packed"] == 6 and not report["warnings"]


@pytest.mark.heavy
class TestWithTheRealLibraries:
    def test_datasets(self, source, tmp_path):
        import datasets

        export(source, tmp_path / "out", "huggingface")
        loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")
        assert loaded["train"].features["audio"] == datasets.Audio(sampling_rate=22050)
        loaded = loaded.cast_column("audio", datasets.Audio(decode=False))
        found = {row["id"]: (row["text"], split) for split in loaded for row in loaded[split]}
        assert found == {id: (TEXTS[id], part.replace("dev", "validation")) for id, part in part_of(source).items()}
        for row in loaded["train"]:
            assert_is_its_sound(
                source, row["id"], soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="float32")[0]
            )

        labelled = loaded.class_encode_column("speaker")
        labelled.save_to_disk(tmp_path / "saved")
        for split in labelled:
            labelled[split].to_parquet(tmp_path / f"hub/data/{split}-00000-of-00001.parquet")
        for folder in ("saved", "hub"):
            self.assert_goes_in(source, tmp_path / folder, part_of(source))

    def test_webdataset(self, source, tmp_path):
        import webdataset

        export(source, tmp_path / "out", "webdataset", bundle="mels.h5")
        samples = list(webdataset.WebDataset([str(tmp_path / "out/shard-000000.tar")], shardshuffle=False).decode())
        assert {sample["json"]["id"]: sample["txt"] for sample in samples} == TEXTS
        (tmp_path / "theirs").mkdir()
        with webdataset.ShardWriter(str(tmp_path / "theirs/%06d.tar"), maxcount=4, verbose=0) as writer:
            for sample in samples:
                assert_is_its_sound(
                    source, sample["json"]["id"], soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")[0]
                )
                writer.write({key: sample[key] for key in ("__key__", "flac", "json")})
        self.assert_goes_in(source, tmp_path / "theirs", {})

    @pytest.mark.parametrize("codec", ["flac", "original"])
    def test_lhotse(self, source, tmp_path, codec):
        import lhotse

        export(source, tmp_path / "out", "lhotse")
        for part in ("train", "dev", "test"):
            recordings, supervisions, cuts = (
                lhotse.load_manifest(tmp_path / f"out/{kind}_{part}.jsonl.gz")
                for kind in ("recordings", "supervisions", "cuts")
            )
            lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
            lhotse.validate(cuts, read_data=True)
            for cut in cuts:
                assert (cut.supervisions[0].text, part_of(source)[cut.id]) == (TEXTS[cut.id], part)
                assert_is_its_sound(source, cut.id, cut.load_audio()[0])
            (tmp_path / f"shar/{part}").mkdir(parents=True)
            cuts = cuts.modify_ids(lambda id: id.replace("../", ""))
            cuts.to_shar(tmp_path / f"shar/{part}", fields={"recording": codec}, shard_size=2)
        self.assert_goes_in(source, tmp_path / "shar", part_of(source))

    @staticmethod
    def assert_goes_in(source, corpus, parts):
        output = corpus.with_suffix(".h5")
        speechpack.prepare(corpus, output, recipe="waveform", overrides={"audio.sample_rate": 22050}, max_skipped=0)
        for utterance, original in zip(speechpack.open(output), speechpack.open(source / "mels.h5"), strict=True):
            assert (utterance.id, utterance.transcript) == (original.id, original.transcript)
            assert (utterance.speaker, utterance.split) == (original.speaker, parts.get(original.id))
            assert_is_its_sound(source, utterance.id, utterance.audio())


@pytest.mark.parametrize("format", [*CORPUS_EXPORTERS, "f5"])
def test_parts_with_other_names_come_back(source, tmp_path, format):
    speechpack.split(source / "sound.h5", tmp_path / "splits", parts={"dev-clean": ["ann/1"], "train": ["bob/1"]})
    speechpack.export_bundle(tmp_path / "splits", tmp_path / "out", format=format)
    speechpack.prepare(tmp_path / "out", tmp_path / "back.h5")
    assert {u.id: u.split for u in speechpack.open(tmp_path / "back.h5")} == {"ann/1": "dev-clean", "bob/1": "train"}
