import os

import h5py
import numpy as np
import pytest
from helpers import files_in, run, sentence, speech, write, write_audio, write_corpus

import speechpack
from speechpack.commands.prepare import journal


@pytest.mark.parametrize("options", [{}, {"recipe": "tacotron2-mulaw"}, {"shard_size": "150kB"}])
def test_only_what_changed_is_computed_and_the_bytes_are_those_of_a_fresh_run(tmp_path, options):
    corpus = write_corpus(tmp_path / "c", 24)
    write_audio(corpus / "wavs/u010.wav", np.zeros(8000))
    write_audio(corpus / "wavs/u011.wav", np.stack([speech(), 0 * speech()], axis=1))
    assert speechpack.prepare(corpus, tmp_path / "old/out", **options)["reused"] == 0
    assert speechpack.prepare(corpus, tmp_path / "old/out", **options)["reused"] == 23

    changed = corpus / "wavs/u002.wav"  # new samples under the old size and time stamp
    status = changed.stat()
    write_audio(changed, speech((status.st_size - 44) / 32000, 77))
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.utime(corpus / "wavs/u003.wav")
    write_audio(corpus / "wavs/added.wav")
    (corpus / "wavs/u004.wav").unlink()
    lines = (corpus / "prompts.tsv").read_text("utf-8").replace(f"u004\t{sentence(4)}\n", "")
    write(corpus / "prompts.tsv", lines.replace("u005\t", "u005\tOak ") + "added\tOak\n")

    report = speechpack.prepare(corpus, tmp_path / "old/out", **options)
    assert (report["packed"], report["reused"]) == (23, 21)
    speechpack.prepare(corpus, tmp_path / "fresh/out", **options)
    assert files_in(tmp_path / "old") == files_in(tmp_path / "fresh")


def test_a_new_table_that_moves_ids_is_warned_about(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "out.h5", recipe="waveform")
    labels = speechpack.open(tmp_path / "out.h5").streams["text"].labels
    (warning,) = speechpack.update(tmp_path / "out.h5", overrides={"streams.text.symbols": labels[::-1]})["warnings"]
    assert warning["reason"] == "vocabulary_changed" and speechpack.inspect(tmp_path / "out.h5")["warnings"] == []


def test_new_numerics_end_reuse(corpus, tmp_path, monkeypatch):
    speechpack.prepare(corpus, tmp_path / "out.h5")
    monkeypatch.setattr(journal, "NUMERICS", journal.NUMERICS + 1)
    assert speechpack.prepare(corpus, tmp_path / "out.h5")["reused"] == 0


@pytest.mark.parametrize("change", ["foreign", "recipe", "fewer ids", "attribute", "rows", "split"])
def test_only_an_unmodified_output_of_the_same_job_is_replaced_without_force(corpus, tmp_path, change):
    output, options = tmp_path / "train.h5", []
    speechpack.prepare(corpus, output)
    if change == "foreign":
        write(output, "my thesis")
    elif change == "split":
        speechpack.split(output.rename(tmp_path / "all.h5"), tmp_path, test=1)
    elif change in ("recipe", "fewer ids"):
        options = ["--set", "streams.mel.n_mels=40"] if change == "recipe" else ["--limit", "5"]
    else:
        with h5py.File(output, "r+") as h5:
            if change == "rows":
                h5["inputs"][3, 3] = 0
            else:
                h5.attrs["mine"] = 1
    before = files_in(tmp_path)
    assert "--force" in run("prepare", corpus, "-o", output, *options, code=1).stderr
    assert files_in(tmp_path) == before
    run("prepare", corpus, "-o", output, *options, "--force")
    assert files_in(tmp_path) != before
