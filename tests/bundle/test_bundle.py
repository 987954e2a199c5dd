"""The format, its reader, and what ``prepare`` promises about its output."""

import json
import os
import shutil
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest
from helpers import (
    EXAMPLE,
    all_but_origin,
    assert_returnn_agrees,
    contents,
    files_in,
    reasons,
    run,
    run_json,
    speech,
    write,
    write_audio,
    write_corpus,
)

import speechpack


@pytest.mark.parametrize("recipe", ["hifigan", "tacotron2", "mulaw", "samplernn", "hifigan-train"])
def test_returnn_reads_what_we_read_and_jobs_change_no_byte(tmp_path, recipe):
    for jobs in (1, 2):
        speechpack.prepare(EXAMPLE, tmp_path / f"{jobs}.h5", recipe=recipe, jobs=jobs)
    assert (tmp_path / "1.h5").read_bytes() == (tmp_path / "2.h5").read_bytes()
    assert_returnn_agrees(tmp_path / "1.h5")


def test_the_reader(example_bundle):
    with speechpack.open(example_bundle) as bundle:
        utterance = bundle["sense_and_sensibility_01_austen_64kb-0880"]
        assert (len(bundle), bundle.ids[1], bundle[-4].id, bundle[np.int64(1)].id) == (5, *[utterance.id] * 3)
        assert (utterance.transcript, utterance.speaker, utterance.extra) == (
            "he was not an ill disposed young man",
            None,
            {},
        )
        assert utterance.duration == pytest.approx(2.99, abs=1e-3)
        assert utterance["mel"].shape == (bundle.lengths["mel"][1], bundle.streams["mel"].dim) == (257, 80)
        assert "".join(bundle.streams["text"].labels[id] for id in utterance["text"]) == utterance.transcript
        assert bundle.recipe == speechpack.load_recipe("hifigan")
        assert utterance.id in bundle and "sense" not in bundle
        for wrong, error in ((5, IndexError), ("sense", KeyError), (utterance.id + "x", speechpack.SpeechpackError)):
            with pytest.raises(error):
                bundle[wrong]
    with pytest.raises(speechpack.SpeechpackError, match="closed"):
        utterance["mel"]


def test_a_stranger_can_read_it_from_the_specification(rich_bundle):
    with h5py.File(rich_bundle) as h5, speechpack.open(rich_bundle) as bundle:
        header = json.loads(h5["speechpack/header"][()].tobytes())
        names = [header["inputs"], *sorted(h5["targets/data"])]
        ends = np.cumsum(h5["seqLengths"][:, names.index("audio")])
        dataset = h5["targets/data/audio"]
        rows = np.memmap(rich_bundle, dataset.dtype, "r", dataset.id.get_offset(), dataset.shape)[ends[6] : ends[7]]
        np.testing.assert_array_equal(rows, bundle[7]["audio"])
        assert zlib.crc32(rows) == h5["speechpack/utterances/crc32/audio"][7]
        column = h5["speechpack/utterances/transcript"]
        assert column["utf8"][slice(*column["ends"][6:8])].tobytes().decode() == bundle[7].transcript


def test_unknown_additions_are_ignored_and_a_newer_format_is_named(example_bundle, tmp_path):
    path = shutil.copy(example_bundle, tmp_path / "later.h5")
    with h5py.File(path, "r+") as h5:
        h5["speechpack/later"], h5["speechpack/utterances/later/x"] = [1, 2], [3]
    assert contents(path) == contents(example_bundle)
    assert speechpack.inspect(path, verify=True)["ok"]
    assert speechpack.split(path, tmp_path / "parts", test=1)["parts"]["test"]["utterances"] == 1
    with h5py.File(path, "r+") as h5:
        h5["speechpack"].attrs["format_version"] = 7
    assert "format version 7" in run("inspect", path, code=1).stderr


def test_reading_loads_nothing_heavy(example_bundle):
    code = f"""
import sys, speechpack
assert "numpy" not in sys.modules
speechpack.batches(speechpack.open({str(example_bundle)!r}), batch_size=2, normalize=True)[0]
print(*sorted(sys.modules.keys() & {{"click", "soundfile", "soxr", "torch", "msgspec", "yaml"}}))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_public_names_all_load_and_none_is_a_submodule():
    assert all(callable(getattr(speechpack, name)) for name in speechpack.__all__)
    assert not {name.removesuffix(".py") for name in os.listdir(speechpack.__path__[0])} & set(speechpack.__all__)


def test_bad_audio_is_skipped_with_its_reason_and_the_bundle_keeps_the_ledger(corpus, tmp_path):
    (corpus / "wavs/u001.wav").rename(corpus / "wavs/spare.wav")
    write(corpus / "wavs/u002.wav", b"not a wav file at all")
    write_audio(corpus / "wavs/u003.wav", np.zeros(8000))
    report = run_json("prepare", corpus, "-o", tmp_path / "out.h5")
    assert reasons(report) == {"u001": "missing_audio", "u002": "not_audio", "u003": "silent"}
    assert (report["listed"], report["packed"], report["unlisted"]) == (6, 3, ["wavs/spare.wav"])
    stored = run_json("inspect", tmp_path / "out.h5", "--skipped")
    assert all(stored[key] == report[key] for key in ("skipped", "warnings", "unlisted"))
    assert "u003" in run("inspect", tmp_path / "out.h5", "--skipped").stdout
    assert "every sample is 0" in run("inspect", tmp_path / "out.h5", "--id", "u003", code=1).stderr
    assert str(tmp_path).encode() not in (tmp_path / "out.h5").read_bytes()
    assert_returnn_agrees(tmp_path / "out.h5")


@pytest.mark.parametrize(
    ("faults", "allowed", "code"), [(10, None, 0), (11, None, 1), (1, "0", 1), (3, "10%", 0), (4, "0.1", 1)]
)
def test_too_many_faults_publish_nothing(tmp_path, faults, allowed, code):
    corpus = write_corpus(tmp_path / "c", 30)
    for number in range(faults):
        write_audio(corpus / f"wavs/u{number:03}.wav", np.zeros(8000))
    options = ["--max-skipped", allowed] if allowed else []
    report = run_json("prepare", corpus, "-o", tmp_path / "out/x.h5", "-r", "waveform", *options, code=code)
    assert len(report["skipped"]) == faults
    assert (tmp_path / "out").exists() == (code == 0)


def test_a_corpus_without_transcripts_packs_without_text_and_says_so(tmp_path):
    write_audio(tmp_path / "c/a.wav", speech(1))
    report = speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="tacotron2-nvidia")
    assert report["streams"] == ["mel"] and "no_transcripts" in [entry["reason"] for entry in report["warnings"]]
    assert_returnn_agrees(tmp_path / "out.h5")


@pytest.mark.parametrize("kind", ["text", "empty", "hdf5", "cut", "folder", "missing"])
@pytest.mark.parametrize("command", ["inspect", "stats"])
def test_what_is_no_bundle_gets_one_clear_line(example_bundle, tmp_path, command, kind):
    path = tmp_path / "x.h5"
    if kind == "hdf5":
        h5py.File(path, "w").close()
    elif kind == "folder":
        path.mkdir()
    elif kind != "missing":
        write(path, {"text": b"hello", "empty": b"", "cut": example_bundle.read_bytes()[:100_000]}[kind])
    (line,) = run(command, path, code=1).stderr.splitlines()
    assert line.startswith("error: ") and "x.h5" in line


def test_bundles_are_read_as_one_only_if_they_are_alike(tmp_path):
    corpus = write_corpus(tmp_path / "c", 8, speakers=2)
    vocabulary = f"streams.text.vocabulary={tmp_path / 'all.h5'}"
    speechpack.prepare(corpus, tmp_path / "all.h5")
    speechpack.prepare(corpus, tmp_path / "a.h5", speakers="s0", overrides=[vocabulary])
    speechpack.prepare(corpus, tmp_path / "b.h5", speakers="s1", overrides=[vocabulary])
    assert contents([tmp_path / "b.h5", tmp_path / "a.h5"]) == contents(tmp_path / "all.h5")
    for problem, options in {
        "vocabulary": {},
        "recipes differ": {"overrides": [vocabulary, "streams.mel.fmax=7000"]},
        "streams differ": {"recipe": "mulaw"},
        "duplicate ids": {"overrides": [vocabulary], "speakers": "s0"},
    }.items():
        speechpack.prepare(corpus, tmp_path / "b.h5", force=True, forget=True, **{"speakers": "s1", **options})
        with pytest.raises(speechpack.SpeechpackError, match=problem):
            speechpack.open([tmp_path / "a.h5", tmp_path / "b.h5"])


def test_shards(tmp_path):
    corpus = write_corpus(tmp_path / "c", 20)
    write_audio(corpus / "wavs/u000.wav", np.zeros(90_000))  # a whole shard is lost late
    speechpack.prepare(corpus, tmp_path / "one.h5")
    report = run_json("prepare", corpus, "-o", tmp_path / "many", "--shard-size", "120kB")
    files = files_in(tmp_path / "many")
    assert list(files) == [f"{n:05}.h5" for n in range(report["shards"])] + ["index.json"] and report["shards"] > 3
    assert max(map(len, files.values())) < 130_000
    assert contents(tmp_path / "many") == contents(tmp_path / "one.h5")
    assert_returnn_agrees(tmp_path / "many")
    many, one = (speechpack.inspect(tmp_path / name, verify=True) for name in ("many", "one.h5"))
    assert "--shard-size 120kB" in many.pop("made_with") and one.pop("made_with") and many == one
    means = [speechpack.stats(tmp_path / name)["streams"]["mel"]["mean"] for name in ("many", "one.h5")]
    np.testing.assert_allclose(*means, rtol=1e-12)
    for name in ("many", "one.h5"):
        speechpack.split(tmp_path / name, tmp_path / f"{name}-parts", test=3)
    for part in ("train.h5", "test.h5"):
        assert all_but_origin(tmp_path / "many-parts" / part) == all_but_origin(tmp_path / "one.h5-parts" / part)
    shutil.copy(tmp_path / "many/00001.h5", tmp_path / "many/00002.h5")
    assert "not the shard" in run("stats", tmp_path / "many", code=1).stderr
    speechpack.prepare(corpus, tmp_path / "many", shard_size="1GB", force=True)
    assert list(files_in(tmp_path / "many")) == ["00000.h5", "index.json"]
