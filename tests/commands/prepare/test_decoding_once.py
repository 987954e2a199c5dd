"""Audio whose length no header gives is still decoded only once."""

import os
import subprocess
from collections import Counter

import numpy as np
import pytest
from helpers import contents, files_in, needs, reasons, speech, write_audio

import speechpack
from speechpack.audio.recording import Recording
from speechpack.commands.prepare import build, command, plan, pool


@pytest.fixture
def decoded(monkeypatch):
    """How often each file was decoded, by its digest."""
    counts, clip = Counter(), Recording.clip

    def counted(recording, *arguments):
        counts[recording.source.digest()] += 1
        return clip(recording, *arguments)

    monkeypatch.setattr(command, "Pool", lambda jobs: pool.Pool(0))
    monkeypatch.setattr(Recording, "clip", counted)
    return counts


def write_clips(folder, suffix, count=6):
    for number in range(count):
        write_audio(folder / f"u{number}.{suffix}", np.pad(speech(0.5 + number / 10, number), 5000))
    return folder


@pytest.mark.parametrize("suffix", ["flac", "wav", "ogg"])
def test_a_trimming_recipe(tmp_path, decoded, suffix):
    corpus = write_clips(tmp_path / "c", suffix)
    write_audio(corpus / f"silent.{suffix}", np.zeros(9000))
    report = speechpack.prepare(corpus, tmp_path / "out.h5", recipe="tacotron2", overrides=["filters.max_frames=85"])
    assert set(decoded.values()) == {1} and len(decoded) == 7
    assert set(reasons(report).values()) == {"silent", "filtered_frames"} and report["reused"] == 0
    front_end, stored = speechpack.FrontEnd("tacotron2"), contents(tmp_path / "out.h5")
    assert len(stored) > 1 and speechpack.inspect(tmp_path / "out.h5", verify=True)["ok"]
    for id, (_, _, streams) in stored.items():
        assert streams == {name: rows.tolist() for name, rows in front_end.features(corpus / f"{id}.{suffix}").items()}


@needs("ffmpeg")
@pytest.mark.parametrize(("suffix", "options"), [("m4a", []), ("mp3", ["-write_xing", "0"])])
def test_files_that_declare_no_exact_length(tmp_path, decoded, suffix, options):
    (tmp_path / "c").mkdir()
    for clip in write_clips(tmp_path / "wav", "wav", 3).iterdir():
        subprocess.run(
            ["ffmpeg", "-v", "error", "-i", clip, *options, tmp_path / f"c/{clip.stem}.{suffix}"], check=True
        )
    assert speechpack.prepare(tmp_path / "c", tmp_path / "out.h5")["packed"] == 3
    assert list(decoded.values()) == [1, 1, 1]


def test_samples_that_need_no_decoding_are_read_again_and_give_the_same_rows(tmp_path, decoded, monkeypatch):
    options = {"recipe": "whisper-80", "overrides": ["audio.trim={}"]}
    speechpack.prepare(write_clips(tmp_path / "flac", "flac"), tmp_path / "flac.h5", **options)
    monkeypatch.delattr("speechpack.commands.prepare.worker.Spool")
    speechpack.prepare(write_clips(tmp_path / "wav", "wav"), tmp_path / "wav.h5", **options)
    assert contents(tmp_path / "flac.h5") == contents(tmp_path / "wav.h5")


@pytest.mark.parametrize("spools_are", ["kept", "lost", "damaged"])
def test_a_run_that_stops_after_decoding_carries_on(tmp_path, decoded, monkeypatch, spools_are):
    corpus = write_clips(tmp_path / "c", "flac")
    speechpack.prepare(corpus, tmp_path / "whole/out.h5", recipe="tacotron2")
    with monkeypatch.context() as patch, pytest.raises(speechpack.SpeechpackError, match="carries on"):
        patch.setattr(build, "Draft", lambda *arguments: os.rename("", ""))
        speechpack.prepare(corpus, tmp_path / "a/out.h5", recipe="tacotron2")
    for spool in (tmp_path / "a").rglob("*.spool"):
        if spools_are == "lost":
            spool.unlink()
        elif spools_are == "damaged":
            spool.write_bytes(bytes(spool.stat().st_size))
    decoded.clear()
    report = speechpack.prepare(corpus, tmp_path / "a/out.h5", recipe="tacotron2")
    assert (report["reused"], decoded.total()) == ((6, 0) if spools_are == "kept" else (0, 6))
    assert files_in(tmp_path / "a") == files_in(tmp_path / "whole")


def test_spools_are_removed_as_their_rows_are_copied(tmp_path, decoded, monkeypatch):
    left, record = [], build.ShardResult.record

    def counting(result, *arguments):
        left.append(len(list(tmp_path.rglob("*.spool"))))
        return record(result, *arguments)

    monkeypatch.setattr(build.ShardResult, "record", counting)
    monkeypatch.setattr(plan, "_BATCH_UTTERANCES", 1)
    speechpack.prepare(write_clips(tmp_path / "c", "flac"), tmp_path / "out.h5", recipe="tacotron2")
    assert left == [1, 2, 3, 4, 5, 6, 6, 5, 4, 3, 2, 1]
