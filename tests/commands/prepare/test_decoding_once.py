"""Audio whose length no header gives is still decoded only once, in little more room than the bundle takes."""

import subprocess
from collections import Counter

import numpy as np
import pytest
from helpers import contents, files_in, needs, on_posix, reasons, speech, write, write_audio

import speechpack
from speechpack.audio.recording import Recording
from speechpack.storage import system

TRIMMING = {"recipe": "waveform", "overrides": ["audio.sample_rate=16000", "audio.trim={}"]}


class Decodings(Counter):
    """How often each file was decoded, by its digest. Ctrl-C comes when ``most`` would be passed."""

    most = None


@pytest.fixture
def decoded(monkeypatch):
    counts, blocks = Decodings(), Recording.blocks

    def counted(recording, *arguments, **options):
        if counts.total() == counts.most:
            counts.most = None
            raise KeyboardInterrupt
        counts[recording.source.digest()] += 1
        return blocks(recording, *arguments, **options)

    monkeypatch.setattr(Recording, "blocks", counted)
    return counts


def write_clips(folder, suffix, count=6, seconds=0.5):
    for number in range(count):
        write_audio(folder / f"u{number}.{suffix}", np.pad(speech(seconds + number / 10, number), 5000))
    return folder


@pytest.mark.parametrize("suffix", ["flac", "wav", "ogg"])
def test_a_recipe_that_resamples_and_trims(tmp_path, decoded, suffix):
    corpus = write_clips(tmp_path / "c", suffix)
    write_audio(corpus / f"silent.{suffix}", np.zeros(9000))
    report = speechpack.prepare(corpus, tmp_path / "out.h5", recipe="tacotron2", overrides=["filters.max_frames=85"])
    assert list(decoded.values()) == [1] * 7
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


def test_samples_that_need_no_decoding_are_read_twice_and_give_the_same_rows(tmp_path, decoded):
    for suffix, reads in (("flac", 1), ("wav", 2)):
        speechpack.prepare(write_clips(tmp_path / suffix, suffix), tmp_path / f"{suffix}.h5", **TRIMMING)
        assert list(decoded.values()) == [reads] * 6
        decoded.clear()
    assert contents(tmp_path / "flac.h5") == contents(tmp_path / "wav.h5")


def test_a_rerun_decodes_only_what_was_skipped(tmp_path, decoded):
    write_audio(write_clips(tmp_path / "c", "flac") / "silent.flac", np.zeros(9000))
    speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", **TRIMMING)
    decoded.clear()
    assert speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", **TRIMMING)["unchanged"]
    assert decoded.total() == 1


def stop(corpus, output, decoded, after):
    """Stop a run after so many files. Returns the files of its hidden folder that hold anything."""
    decoded.clear()
    decoded.most = after
    with pytest.raises(KeyboardInterrupt):
        speechpack.prepare(corpus, output, **TRIMMING)
    decoded.clear()
    return [path for path in sorted(output.parent.rglob("*")) if path.is_file() and path.stat().st_size]


def test_a_stopped_run_decodes_only_the_rest(tmp_path, decoded):
    corpus = write_clips(tmp_path / "c", "flac", seconds=5)
    speechpack.prepare(corpus, tmp_path / "whole/out.h5", **TRIMMING)
    stop(corpus, tmp_path / "a/out.h5", decoded, after=4)
    assert speechpack.prepare(corpus, tmp_path / "a/out.h5", **TRIMMING)["reused"] == 4
    assert list(decoded.values()) == [1, 1]
    assert files_in(tmp_path / "a") == files_in(tmp_path / "whole")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: write(path, bytes(path.stat().st_size)),
        lambda path: write(path, path.read_bytes()[:-20]),
    ],
    ids=["lost", "zeroed", "cut"],
)
def test_whatever_a_stopped_run_left_may_be_damaged(tmp_path, decoded, damage):
    corpus = write_clips(tmp_path / "c", "flac", count=3, seconds=5)
    speechpack.prepare(corpus, tmp_path / "whole/out.h5", **TRIMMING)
    for number in range(len(stop(corpus, tmp_path / "counted/out.h5", decoded, after=2))):
        output = tmp_path / f"{number}/out.h5"
        damage(stop(corpus, output, decoded, after=2)[number])
        assert speechpack.prepare(corpus, output, **TRIMMING)["reused"] < 2
        assert files_in(output.parent) == files_in(tmp_path / "whole")
    assert number > 0


@on_posix
@pytest.mark.parametrize("stopped_after", [None, 900])
def test_waiting_rows_do_not_double_the_room_that_a_run_takes(tmp_path, decoded, monkeypatch, stopped_after):
    clip, output = write_audio(tmp_path / "clip.flac", speech(0.5)).read_bytes(), tmp_path / "a/out.h5"
    for number in range(1000):
        write(tmp_path / f"c/{number}.flac", clip)
    if stopped_after:
        stop(tmp_path / "c", output, decoded, stopped_after)
    used, pwrite = [], system.pwrite

    def measured(*arguments):
        used.append(sum(512 * path.stat().st_blocks for path in output.parent.rglob("*")))
        return pwrite(*arguments)

    monkeypatch.setattr(system, "pwrite", measured)
    size = speechpack.prepare(tmp_path / "c", output, **TRIMMING)["bytes"]
    assert 0 < max(used) < 1.5 * size
