"""`Writer` for a slow model: a cache, skips, codebooks and replaced streams."""

import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from helpers import ROOT, assert_returnn_agrees, files_in, reasons, speech, wait_until, write, write_audio, write_corpus

import speechpack

CODES = {"codes": {"sparse": True, "dim": 1024, "shape": [4], "frame_rate": 50}}
SCRIPT = """
import sys, time, speechpack
sys.path += [sys.argv[1], sys.argv[1] + "/writer"]
from test_cached_writer import encode
encode(sys.argv[2], sys.argv[3], lambda id: id == "u004" and (open("reached", "w"), time.sleep(60)))
"""


def codec(samples):
    return (np.abs(samples[: len(samples) // 320 * 320].reshape(-1, 320)[:, :4]) * 1023).astype(int)


def encode(base, output, before=lambda id: None, cache="v1", **options):
    """Returns the ids that were pending."""
    with speechpack.Writer(output, CODES, base=base, cache=cache, **options) as writer:
        pending = writer.pending()
        for utterance in pending:
            before(utterance.id)
            if utterance.id == "u001":
                writer.skip(utterance.id, ValueError("too noisy"))
            else:
                writer.add(utterance.id, {"codes": codec(utterance.audio())})
        assert writer.pending() == []
        return [utterance.id for utterance in pending]


@pytest.fixture
def base(tmp_path):
    write_corpus(tmp_path / "c", 6, speakers=2)
    return pack(tmp_path)


def pack(folder):
    speechpack.prepare(
        folder / "c", folder / "base.h5", recipe="waveform", overrides=["streams.speaker={}"], force=True
    )
    return folder / "base.h5"


@pytest.mark.parametrize("suffix", ["log", "spool"])
def test_a_killed_run_loses_only_the_utterance_in_hand(base, tmp_path, suffix):
    process = subprocess.Popen([sys.executable, "-c", SCRIPT, ROOT / "tests", base, "out.h5"], cwd=tmp_path)
    wait_until((tmp_path / "reached").exists)
    process.kill()
    process.wait()
    (torn,) = tmp_path.glob(f".out.h5.partial/*/*.{suffix}")
    torn.write_bytes(torn.read_bytes()[:-5])  # as if the power had gone too
    assert encode(base, tmp_path / "out.h5") == ["u003", "u004", "u005"]
    encode(base, tmp_path / "whole.h5")
    assert (tmp_path / "out.h5").read_bytes() == (tmp_path / "whole.h5").read_bytes()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("shard_size", [None, "30kB"])
def test_only_new_and_changed_utterances_are_pending(base, tmp_path, shard_size):
    def stop(id):
        if id == "u002":
            raise KeyboardInterrupt

    output = tmp_path / "kept/out"
    with pytest.raises(KeyboardInterrupt):
        encode(base, output, stop, shard_size=shard_size)
    assert encode(base, output, shard_size=shard_size) == ["u002", "u003", "u004", "u005"]
    assert encode(base, output, shard_size=shard_size) == []

    prompts = tmp_path / "c/prompts.tsv"  # a new character and a new speaker move the ids of all others
    write(prompts, prompts.read_text("utf-8").replace("u004\tOak", "u004\tElm") + "a\t!Añadido\tabe\n")
    write_audio(tmp_path / "c/wavs/a.wav", speech(0.5, 50))
    write_audio(tmp_path / "c/wavs/u002.wav", speech(0.5, 51))
    write(prompts, prompts.read_text("utf-8").replace("u005\t", "u006\tAnd "))
    (tmp_path / "c/wavs/u005.wav").unlink()
    assert encode(pack(tmp_path), output, shard_size=shard_size) == ["a", "u002", "u004"]
    (tmp_path / "fresh").mkdir()
    encode(base, tmp_path / "fresh/out", shard_size=shard_size)
    assert files_in(tmp_path / "fresh").items() <= files_in(tmp_path / "kept").items()
    assert reasons(speechpack.inspect(output)) == {"u001": "left_out_by_writer", "u006": "missing_audio"}

    with pytest.raises(speechpack.SpeechpackError, match="force"):
        encode(base, output, cache="v2", shard_size=shard_size)
    assert len(encode(base, output, cache="v2", shard_size=shard_size, force=True)) == 6


def test_damaged_rows_are_made_again_and_the_base_may_be_the_output(base, tmp_path):
    encode(base, tmp_path / "out.h5")
    data, rows = (tmp_path / "out.h5").read_bytes(), speechpack.open(tmp_path / "out.h5")["u003"]["codes"].tobytes()
    write(tmp_path / "out.h5", data.replace(rows, bytes(len(rows))))
    assert encode(base, tmp_path / "out.h5") == ["u003"] and (tmp_path / "out.h5").read_bytes() == data
    assert len(encode(base, base, force=True)) == 6 and encode(base, base) == []


@pytest.mark.parametrize("shard_size", [None, "30kB"])
def test_a_narrower_base_discards_nothing(base, tmp_path, shard_size):
    output, bundle = tmp_path / "kept/out", speechpack.open(base)
    encode(base, output, shard_size=shard_size)
    whole = files_in(output.parent)
    speechpack.split(base, tmp_path / "s", test=2)
    for narrow in (bundle.select(ids=["u003"]), bundle.select(ids=["u001", "u004"]), tmp_path / "s/test.h5"):
        assert encode(narrow, output, shard_size=shard_size) == []
    assert speechpack.open(output).ids == [id for id in speechpack.open(narrow).ids if id != "u001"]
    assert encode(base, output, shard_size=shard_size) == []
    assert files_in(output.parent) == whole  # and so there is no spare file


def test_another_corpus_with_the_same_ids_has_results_of_its_own(base, tmp_path):
    write_corpus(tmp_path / "d/c", 6, speakers=2)
    for number in range(6):
        write_audio(tmp_path / f"d/c/wavs/u{number:03}.wav", speech(0.5, 40 + number))
    other = pack(tmp_path / "d")
    for corpus, pending in ((base, 6), (other, 6), (base, 0), (other, 0)):
        assert len(encode(corpus, tmp_path / "out.h5")) == pending
        assert all(np.array_equal(u["codes"], codec(u.audio())) for u in speechpack.open(tmp_path / "out.h5"))


@pytest.mark.parametrize("trial", ["u000", "u001", "u005"])
def test_a_trial_keeps_the_results_of_a_stopped_run(base, tmp_path, trial):
    def stop(id):
        if id == "u004":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encode(base, tmp_path / "out.h5", stop)
    with pytest.raises(speechpack.SpeechpackError, match="no utterance") if trial == "u001" else nullcontext():
        encode(speechpack.open(base).select(ids=[trial]), tmp_path / "out.h5")
    pending = {"u000": ["u004", "u005"], "u001": ["u001", "u004", "u005"], "u005": ["u004"]}
    assert encode(base, tmp_path / "out.h5") == pending[trial]


def test_a_result_follows_its_sound_and_gives_way_to_a_newer_one(base, tmp_path):
    encode(base, tmp_path / "out.h5")
    prompts = tmp_path / "c/prompts.tsv"
    write(prompts, prompts.read_text("utf-8").replace("u004\tOak", "u004\tElm").replace("u00", "v00", 3))
    for number in range(3):
        (tmp_path / f"c/wavs/u00{number}.wav").rename(tmp_path / f"c/wavs/v00{number}.wav")
    assert encode(pack(tmp_path), tmp_path / "out.h5") == ["u004"]
    assert reasons(speechpack.inspect(tmp_path / "out.h5")) == {"v001": "left_out_by_writer"}
    assert all(np.array_equal(u["codes"], codec(u.audio())) for u in speechpack.open(tmp_path / "out.h5"))
    assert not list(tmp_path.glob(".*"))


def test_the_spare_file_is_checked(base, tmp_path):
    output, spare, one = tmp_path / "out.h5", tmp_path / ".out.h5.spare", speechpack.open(base).select(ids=["u000"])
    encode(base, output)
    with speechpack.open(output) as whole:
        rows = whole["u003"]["codes"].tobytes()
    encode(one, output)
    write(spare, spare.read_bytes().replace(rows, bytes(len(rows))))
    assert encode(base, output) == ["u003"]
    encode(one, output)
    assert encode(one, output, cache="v2", force=True) == ["u000"] and not spare.exists()
    write(spare, "mine")
    with pytest.raises(speechpack.SpeechpackError, match="never replaced"):
        encode(base, output, cache="v2")
    assert spare.read_text() == "mine"


def test_codebooks_are_ids_that_keep_step_with_the_audio(base, tmp_path):
    encode(base, tmp_path / "out.h5")
    speechpack.split(tmp_path / "out.h5", tmp_path, test=1)
    bundle = speechpack.open(tmp_path / "train.h5")
    stream = bundle.streams["codes"]
    assert (stream.sparse, stream.dim, stream.shape) == (True, 1024, (4,))
    assert "codes" not in speechpack.stats(bundle)["streams"]
    for options in ({"crop": 1600}, {"crop": 5, "sort_by": "codes"}):
        batch = speechpack.batches(bundle, batch_size=4, **options)[0]
        assert batch["codes"].dtype == np.int64 and batch["offsets"].any()
        np.testing.assert_array_equal(batch["codes"], [codec(audio[:, 0]) for audio in batch["audio"]])
    with pytest.raises(speechpack.UsageError, match="no mean"):
        speechpack.batches(bundle, batch_size=4, normalize={"codes": True})
    with speechpack.Writer(tmp_path / "b.h5", {"codes": stream}) as writer:
        with pytest.raises(speechpack.UsageError, match=r"within 0\.\.1023"):
            writer.add("a", {"codes": [[0, 1, 2, 1024]]})
        writer.add("a", {"codes": [[0, 1, 2, 1023]]})
    assert_returnn_agrees(tmp_path / "out.h5")


def test_a_replaced_stream_is_not_taken_for_the_recipes(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "a.h5")
    with speechpack.Writer(tmp_path / "b.h5", {"mel": {"dim": 80}}, base=tmp_path / "a.h5") as writer:
        for utterance in writer.pending():
            writer.add(utterance.id, {"mel": utterance["mel"] + 1})
    before, after = speechpack.open(tmp_path / "a.h5"), speechpack.open(tmp_path / "b.h5")
    assert list(after.streams) == ["mel", "text"] and np.array_equal(after[2]["mel"], before[2]["mel"] + 1)
    assert speechpack.prepare(corpus, tmp_path / "c.h5", reuse=tmp_path / "b.h5")["reused"] == 0
    assert not speechpack.inspect(after, against="hifigan")["ok"]
    with pytest.raises(speechpack.UsageError, match="a Writer"):
        speechpack.mix({"a": before, "b": after})
    report = speechpack.inspect(after, verify=True, html=tmp_path / "page.html")
    assert report["ok"] and "replaced_stream" in [entry["reason"] for entry in report["warnings"]]
