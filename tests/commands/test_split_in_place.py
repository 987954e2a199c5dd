"""`split --no-copy`: parts that only point into their bundle."""

import pickle
import shutil

import h5py
import numpy as np
import pytest
import soundfile
from helpers import contents, files_in, returnn_reads, run, speech, with_stores, write, write_audio, write_corpus

import speechpack


@pytest.fixture(params=[("plain", None), ("flac", "100kB"), ("source", None)], ids=str)
def bundle(tmp_path, request):
    store, shard_size = request.param
    corpus = write_corpus(tmp_path / "project/c", 12, speakers=3)
    speechpack.prepare(corpus, tmp_path / "project/b", recipe=with_stores(store), shard_size=shard_size)
    run("split", tmp_path / "project/b", "-o", tmp_path / "project/parts", "--test", 3, "--no-copy")
    return tmp_path / "project/b"


def test_they_read_as_copies_do_and_hold_no_rows(bundle, tmp_path):
    speechpack.split(bundle, tmp_path / "copies", test=3)
    for name in ("train.h5", "test.h5"):
        part, copy = bundle.with_name("parts") / name, tmp_path / "copies" / name
        assert contents(part) == contents(copy) and speechpack.stats(part) == speechpack.stats(copy)
        assert speechpack.inspect(part, verify=True)["ok"]
        ours, theirs = (speechpack.batches(own, batch_size=9, normalize=True, transcripts=True) for own in (part, copy))
        ours = pickle.loads(pickle.dumps(ours))
        assert ours[0].transcripts == theirs[0].transcripts
        assert all(np.array_equal(ours[0][key], values) for key, values in theirs[0].items())
        with h5py.File(part) as h5:
            assert h5["speechpack"].attrs["format_version"] == 2 and not len(h5["inputs"])
        with pytest.raises(KeyError, match="seqLengths"):
            returnn_reads([part])


def test_they_move_with_their_bundle_and_not_without_it(bundle, tmp_path):
    expected = contents(bundle.with_name("parts") / "test.h5")
    moved = bundle.parent.rename(tmp_path / "moved")
    assert contents(moved / "parts/test.h5") == expected
    with pytest.raises(speechpack.SpeechpackError, match=r"only points into .* move or copy the two together"):
        speechpack.open(shutil.copy(moved / "parts/test.h5", tmp_path))


def test_they_refuse_a_changed_bundle_until_update_which_keeps_the_parts(bundle):
    parts = bundle.with_name("parts")
    before = speechpack.open(parts / "test.h5").ids
    speechpack.split(parts / "train.h5", inner := bundle.with_name("inner"), dev=2, no_copy=True)
    assert contents(inner / "dev.h5").items() <= contents(bundle).items()
    write_corpus(bundle.with_name("c"), 14, speakers=3)
    write_audio(bundle.with_name("c") / "wavs/u013.wav", speech(0.4, 77))
    speechpack.update(bundle)
    for part in (parts / "train.h5", parts / "test.h5", inner / "dev.h5"):
        with pytest.raises(speechpack.SpeechpackError, match="has changed since; `speechpack update"):
            speechpack.open(part)
    assert speechpack.update(parts)["remembered"] == 12
    assert speechpack.open(parts / "test.h5").ids == before and len(speechpack.open(parts / "train.h5")) == 11
    assert "--no-copy" in speechpack.inspect(parts / "train.h5")["made_with"]
    speechpack.split(bundle, parts)
    assert speechpack.open(parts / "test.h5").ids == before


def test_a_copy_of_one_stands_alone_and_never_replaces_the_bundle(bundle, tmp_path):
    part, before = bundle.with_name("parts") / "test.h5", files_in(bundle.parent)
    shards = ["--shard-size", "1GB"] * bundle.is_dir()
    assert "is being read" in run("import", part, "-o", bundle, "--force", *shards, code=1).stderr
    assert files_in(bundle.parent) == before
    speechpack.import_bundle(part, tmp_path / "copy.h5")
    expected = contents(part)
    bundle.rename(tmp_path / "gone")
    assert contents(tmp_path / "copy.h5") == expected


def test_a_selection_and_several_bundles_can_be_pointed_into_and_a_mix_cannot(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "all.h5")
    speechpack.split(tmp_path / "all.h5", tmp_path / "halves", test=3)
    halves = [tmp_path / "halves/test.h5", tmp_path / "halves/train.h5"]
    chosen = speechpack.open(halves).select('id != "u002"')
    speechpack.split(chosen, tmp_path / "parts", dev=1, no_copy=True, ignore_official=True)
    found = contents(tmp_path / "parts/train.h5") | contents(tmp_path / "parts/dev.h5")
    assert found == {id: own for id, own in contents(tmp_path / "all.h5").items() if id != "u002"}
    with pytest.raises(speechpack.SpeechpackError, match="with `import` first"):
        speechpack.split(speechpack.mix({"a": tmp_path / "all.h5"}), tmp_path / "other", test=1, no_copy=True)


def test_a_clip_that_is_encoded_anew_keeps_its_part_though_its_rows_are_gone(bundle):
    corpus, parts = bundle.with_name("c"), bundle.with_name("parts")
    held_out = list(contents(parts / "test.h5"))
    samples, rate = soundfile.read(old := corpus / f"wavs/{held_out[0]}.wav")
    old.unlink()
    write_audio(corpus / "wavs/renamed.flac", 0.9 * samples, rate)
    write(corpus / "prompts.tsv", (corpus / "prompts.tsv").read_text("utf-8").replace(held_out[0], "renamed"))
    report = speechpack.update(parts)
    assert set(contents(parts / "test.h5")) == {"renamed", *held_out[1:]}
    assert "earlier_part" in {own["reason"] for own in report["warnings"]}


def test_copied_parts_of_sound_in_place_outlast_a_source_that_is_gone(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "b.h5", recipe="waveform", overrides=["streams.audio.store=source"])
    speechpack.split(tmp_path / "b.h5", tmp_path / "parts", test=2)
    gone, kept = contents(tmp_path / "parts/test.h5")
    samples, rate = soundfile.read(corpus / f"wavs/{gone}.wav")
    (corpus / f"wavs/{gone}.wav").unlink()
    write_audio(corpus / "wavs/renamed.flac", 0.9 * samples, rate)
    write(corpus / "prompts.tsv", (corpus / "prompts.tsv").read_text("utf-8").replace(gone, "renamed"))
    speechpack.update(tmp_path / "parts")
    assert set(contents(tmp_path / "parts/test.h5")) == {"renamed", kept}


def test_a_part_from_a_backup_moves_no_utterance(bundle):
    parts = bundle.with_name("parts")
    backup = (parts / "train.h5").read_bytes()
    speechpack.update(parts, exclude=[next(iter(contents(parts / "test.h5")))])
    write(parts / "train.h5", backup)
    with pytest.raises(speechpack.SpeechpackError, match="from different runs"):
        speechpack.update(parts)
