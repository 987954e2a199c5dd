"""Corpora in zips and tars."""

import gzip
import io
import os
import shutil
import tarfile
import tracemalloc
import zipfile
from collections import namedtuple

import layout_fixtures
import numpy as np
import pytest
import soundfile
from containers import archived, clip, write_shard, write_tar, write_zip
from helpers import RATE, all_but_origin, contents, files_in, reasons, run, speech, write, write_audio

import speechpack
from speechpack.commands.prepare.decisions import RunDecisions
from speechpack.storage.archives import Archives

SMALL = {"list.tsv": "a\tOne.\nb\tTwo.\n", "a.flac": clip(0), "b.flac": clip(1)}


def pack(corpus, **options):
    return speechpack.prepare(corpus, corpus.parent / "out/out.h5", **{"recipe": "waveform"} | options)


def leave_no_room(monkeypatch):
    """Enough of the disk is free for a small bundle, and too little to begin unpacking."""
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: namedtuple("Usage", "free")(1 << 23))


def corpus_warnings(report):
    return {entry["reason"]: entry["detail"] for entry in report["warnings"] if not entry["id"]}


@pytest.mark.parametrize("suffix", [".zip", ".tar", ".tar.bz2"])
def test_an_archive_gives_the_bundle_of_its_folder_and_leaves_nothing(corpus, tmp_path, suffix):
    archive = archived(corpus, tmp_path / f"download{suffix}")
    speechpack.prepare(corpus, tmp_path / "folder.h5")
    assert pack(archive, dry_run=True)["packed"] == 6 and not (tmp_path / "out").exists()
    pack(archive.rename(tmp_path / "no suffix"), recipe="hifigan")
    assert all_but_origin(tmp_path / "out/out.h5") == all_but_origin(tmp_path / "folder.h5")
    assert pack(tmp_path / "no suffix", recipe="hifigan")["unchanged"] and os.listdir(tmp_path / "out") == ["out.h5"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_compressions_in_a_zip(tmp_path, method):
    assert pack(write_zip(tmp_path / "a.zip", SMALL, method))["packed"] == 2


@pytest.mark.slow
def test_a_large_compressed_member_is_not_held_in_memory(tmp_path):
    long = io.BytesIO()
    soundfile.write(long, np.concatenate([speech(1), np.zeros(40_000_000, np.int16)]), RATE, format="WAV")
    rows = "id\tfile\tstart\tend\ttext\na\tlong.wav\t0\t1\tOne.\n"
    archive = write_zip(tmp_path / "a.zip", {"list.tsv": rows, "long.wav": long.getvalue()})
    pack(archive, recipe="whisper-80")
    tracemalloc.start()
    try:
        assert len(speechpack.open(tmp_path / "out/out.h5", audio_root=archive)["a"].audio()) == RATE
        assert tracemalloc.get_traced_memory()[1] < long.tell() / 2
    finally:
        tracemalloc.stop()


def test_a_list_beside_or_inside_an_archive(corpus, tmp_path):
    archive = archived(corpus, tmp_path / "download.zip")
    assert pack(archive, prompts=corpus / "prompts.tsv")["packed"] == 6
    assert pack(archive, prompts=f"{archive}/top/prompts.tsv", force=True)["packed"] == 6
    archived(corpus / "wavs", corpus / "wavs.tar.gz")
    shutil.rmtree(corpus / "wavs")
    assert pack(corpus, force=True)["packed"] == 6
    assert list(contents(tmp_path / "out/out.h5")) == [f"u00{n}" for n in range(6)]


def test_a_download_beside_its_unpacked_files_is_not_read(corpus):
    archived(corpus, corpus / "wavs.tar.gz")
    report = pack(corpus)
    assert report["listed"] == 6 and not report["warnings"] and "wavs.tar.gz" in "".join(report["notes"])
    (corpus / "wavs.tar.gz").rename(corpus / "test-clean.tar.gz")
    assert "test-clean.tar.gz" in corpus_warnings(pack(corpus))["unread_archives"]


def test_shards_beside_a_loose_example_are_not_passed_over_in_silence(tmp_path):
    write_shard(tmp_path / "c/0.tar", range(3))
    write_audio(tmp_path / "c/example.wav")
    assert "--layout webdataset" in corpus_warnings(pack(tmp_path / "c"))["unread_archives"]
    assert pack(tmp_path / "c", layout="webdataset", force=True)["packed"] == 3


def test_members_cannot_lead_outside(tmp_path):
    secret = write_audio(tmp_path / "secret.flac")
    members = SMALL | {"../up.flac": clip(), f"{tmp_path}/absolute.flac": clip()}
    path = write_tar(tmp_path / "a.tar", members | {"list.tsv": "a\tOne.\nlink\tTwo.\nout\tThree.\n"})
    with tarfile.open(path, "a") as tar:
        for name, target in (("link.flac", "b.flac"), ("out.flac", str(secret))):
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, target
            tar.addfile(info)
    before = files_in(tmp_path)
    report = pack(write(tmp_path / "a.tgz", gzip.compress(path.read_bytes())))
    assert report["packed"] == 2 and reasons(report)["out"] == "missing_audio"
    assert "../up.flac" in corpus_warnings(report)["odd_members"]
    assert files_in(tmp_path).keys() - before.keys() == {"a.tgz", "out/out.h5"}


@pytest.mark.parametrize("kind", ["a huge member", "a high ratio", "a full disk"])
def test_what_will_not_fit_is_refused_before_it_is_written(tmp_path, monkeypatch, kind):
    info = tarfile.TarInfo("a.wav")
    info.size = 1 << 40 if kind == "a huge member" else 0
    zeros = gzip.compress(bytes(1 << 24)) * (2400 if kind == "a high ratio" else 1)
    path, free = write(tmp_path / "a.tar.gz", gzip.compress(info.tobuf()) + zeros), 0 if "full" in kind else 1 << 30
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: namedtuple("Usage", "free")(free))
    with pytest.raises(speechpack.SpeechpackError, match=r"a\.tar\.gz needs at least .* free; make room"):
        pack(path)
    assert os.listdir(tmp_path) == ["a.tar.gz"]
    with pytest.raises(speechpack.SpeechpackError, match="needs at least"):
        Archives(tmp_path / "unpacked").enter([str(path)])
    assert sum(file.stat().st_size for file in (tmp_path / "unpacked").iterdir()) <= free / 8


@pytest.mark.slow
def test_a_stopped_run_does_not_unpack_again(corpus, tmp_path, monkeypatch):
    archive = archived(corpus, tmp_path / "download.tar.gz")
    with monkeypatch.context() as patch, pytest.raises(speechpack.SpeechpackError, match="carries on"):
        patch.setattr(RunDecisions, "complete", lambda *_: os.rename("", ""))  # the disk fails once all is packed
        pack(archive)
    leave_no_room(monkeypatch)
    assert pack(archive)["reused"] == 6 and os.listdir(tmp_path / "out") == ["out.h5"]


def test_a_flipped_bit_never_gives_other_audio(tmp_path):
    members = {"list.tsv": SMALL["list.tsv"], "a.wav": clip(0, format="WAV"), "b.wav": clip(1, format="WAV")}
    stored = bytearray(write_zip(tmp_path / "a.zip", members, zipfile.ZIP_STORED).read_bytes())
    stored[5000] ^= 1
    assert reasons(pack(write(tmp_path / "a.zip", bytes(stored)))) == {"a": "corrupt"}
    packed = bytearray(gzip.compress(write_tar(tmp_path / "a.tar", members).read_bytes(), compresslevel=0))
    packed[5000] ^= 1
    with pytest.raises(speechpack.SpeechpackError, match="none of it can be trusted"):
        pack(write(tmp_path / "a.tgz", bytes(packed)), force=True)


def test_a_download_that_failed_is_named(tmp_path):
    write(tmp_path / "c/0.tar", "version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in run("prepare", tmp_path / "c", "-o", tmp_path / "out.h5", code=1).stderr
    cut = write(tmp_path / "a.zip", write_zip(tmp_path / "a.zip", SMALL).read_bytes()[:-200])
    assert "cut off" in run("prepare", cut, "-o", tmp_path / "out.h5", code=1).stderr


def test_an_archive_is_never_the_output(corpus, tmp_path):
    archive = archived(corpus, tmp_path / "download.tar").rename(tmp_path / "download.h5")
    with pytest.raises(speechpack.SpeechpackError, match="being read"):
        speechpack.prepare(archive, archive, force=True)


def test_only_the_wanted_splits_of_fleurs_are_unpacked(tmp_path, monkeypatch):
    layout_fixtures.fleurs(tmp_path / "c")
    leave_no_room(monkeypatch)
    assert pack(tmp_path / "c", splits="test")["packed"] == 1
    with pytest.raises(speechpack.SpeechpackError, match="to be unpacked"):
        pack(tmp_path / "c", force=True)


@pytest.mark.parametrize("into", ["", "audio_{}", "all"])
def test_a_nemo_set_that_the_user_unpacked(tmp_path, into):
    layout_fixtures.nemotarred(root := tmp_path / "c")
    pack(root)
    before = contents(tmp_path / "out/out.h5")
    for number in range(2):
        shutil.unpack_archive(root / f"audio_{number}.tar", root / into.format(number))
    report = pack(root, force=True, max_skipped=0)
    assert contents(tmp_path / "out/out.h5") == before and not report["warnings"]


@pytest.mark.parametrize("zeroed", ["one sample", "the rest"])
def test_a_stretch_of_zeros_is_damage_and_two_joined_tars_are_not(tmp_path, zeroed):
    data = b"".join(write_shard(tmp_path / "a.tar", numbers).read_bytes() for numbers in (range(3), range(3, 6)))
    report = pack(write(tmp_path / "a.tar", data))
    assert report["packed"] == 6 and not report["warnings"]
    start, stop = data.index(b"u001.json"), data.index(b"u002.json")
    rest = bytes(stop - start) + data[stop:] if zeroed == "one sample" else bytes(1 << 25)
    report = pack(write(tmp_path / "a.tar", data[:start] + rest), force=True)
    assert report["packed"] == (5 if zeroed == "one sample" else 1)
    assert list(reasons(report).values()) == ["damaged_container"]


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
@pytest.mark.parametrize("zeros", ["to the end", "a hole"])
def test_zeros_in_an_unfinished_download_never_become_audio(tmp_path, compression, zeros):
    members = {}
    for number in range(6):
        members |= {f"u{number}.txt": "Some words.", f"u{number}.wav": clip(number, format="WAV")}
    data = write_tar(tmp_path / "whole.tar", members, compression).read_bytes()
    for start in range(len(data) // 9, len(data) * 6 // 9, len(data) // 9):
        stop = len(data) if zeros == "to the end" else start + len(data) // 4
        try:
            report = pack(write(tmp_path / "a.tar", data[:start] + bytes(stop - start) + data[stop:]), force=True)
        except speechpack.SpeechpackError as error:
            assert "fetch it again" in str(error) + str(error.report)
            continue
        assert "damaged_container" in corpus_warnings(report)
        for utterance in speechpack.open(tmp_path / "out/out.h5"):
            assert utterance["audio"][:, 0].tolist() == speech(0.5, int(utterance.id[1])).tolist()


def test_one_folder_spread_over_several_zips(tmp_path):
    write_zip(tmp_path / "c/voice-001.zip", {"voice/list.tsv": SMALL["list.tsv"], "voice/wavs/a.flac": clip()})
    write_zip(tmp_path / "c/voice-002.zip", {"voice/wavs/b.flac": clip(1)})
    pack(tmp_path / "c", max_skipped=0)
    assert list(contents(tmp_path / "out/out.h5")) == ["a", "b"]


def test_names_in_a_legacy_code_page_are_named_as_the_cause(tmp_path):
    data = write_zip(tmp_path / "a.zip", SMALL | {"grXn.flac": clip()}).read_bytes()
    report = pack(write(tmp_path / "a.zip", data.replace(b"grXn", "grün".encode("cp850"))))
    assert "not in UTF-8" in corpus_warnings(report)["odd_members"]


@pytest.mark.parametrize(
    ("layout", "name"), [("fleurs", "data/de_de/test.tsv"), ("mls", "mls_german/test/transcripts.txt")]
)
def test_a_split_whose_list_was_saved_in_another_form_is_not_lost(tmp_path, layout, name):
    getattr(layout_fixtures, layout)(root := tmp_path / "c")
    write_audio(root / "mls_german/test/audio/5/7/5_7_000001.flac")
    write(root / name, '"2.wav","ja gut"\n' if layout == "fleurs" else '"5_7_000001","ja gut"\n')
    assert pack(root, splits="test", max_skipped=0)["packed"] == 1
