"""Whatever has the same source and fingerprint is copied, and the result has the bytes of a fresh run."""

import os
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from helpers import contents, files_in, needs, reasons, rewrite_header, run, speech, write, write_audio, write_corpus

import speechpack
from speechpack.storage import system
from speechpack.streams.kinds import KINDS
from speechpack.streams.kinds.spectral import SharedTransform
from speechpack.text import phonemes

COUNT = 8
CLEAN = "streams.clean={kind: waveform, folder: clean}"


@pytest.fixture
def corpus(tmp_path):
    write_corpus(tmp_path / "clean", COUNT)
    return write_corpus(tmp_path / "c", COUNT, speakers=2)


def repack(corpus, before, after):
    """Pack, change the options, and pack with reuse. Returns that report, once its bytes are a fresh run's.

    The symbols are numbered afresh, as in that run.
    """
    folder = corpus.parent
    speechpack.prepare(corpus, folder / "reused/out", jobs=1, **before)
    report = speechpack.prepare(corpus, folder / "reused/out", reuse=folder / "reused/out", forget=True, **after)
    speechpack.prepare(corpus, folder / "fresh/out", jobs=1, **after)
    assert files_in(folder / "reused") == files_in(folder / "fresh")
    return report


def copied(report):
    """The streams that were copied for every utterance. All others must have been computed for every one."""
    assert set(report["reused_streams"].values()) <= {0, report["packed"]}
    return {name for name, count in report["reused_streams"].items() if count}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "before", "after", "expected"),
    [
        ("hifigan", [], ["streams.text.steps=[lowercase]"], {"mel"}),
        ("hifigan", [], ["filters.max_duration_s=0.6"], {"mel", "text"}),
        ("hifigan", [], ["streams.energy={}"], {"mel", "text"}),
        ("hifigan", [], ["streams.speaker={}", "inputs=text"], {"mel", "text"}),
        ("hifigan", [], ["streams.audio={kind: waveform, dtype: int16}"], {"mel", "text"}),
        ("hifigan", [], ["streams.mel.n_mels=40"], {"text"}),
        ("hifigan", [], ["audio.normalize=0.9"], {"text"}),
        ("hifigan", ["streams.energy={}"], ["streams.energy={}", "streams.mel.fmax=7000"], {"energy", "text"}),
        ("hifigan", ["streams.energy={}"], ["streams.energy={}", "streams.mel.window=povey"], {"text"}),
        ("hifigan-train", [], ["streams.mel.n_mels=40"], {"audio"}),
        ("hifigan-train", [], ["streams.mel.hop=128"], set()),
        ("vits", [], ["streams.linear=null", "streams.audio.align=mel", "inputs=mel"], {"mel", "audio", "text"}),
        ("kaldi-mfcc", [], ["streams.energy={}"], {"mfcc", "text"}),
        ("mulaw", [], ["streams.audio=null", "streams.renamed={kind: codes}", "inputs=renamed"], {"renamed", "text"}),
        ("tacotron2-mulaw", [], ["streams.audio.rounding=ceil"], {"text"}),  # its gate is measured in these codes
        ("hifigan", [], [CLEAN], {"mel", "text"}),
        ("hifigan", [CLEAN], [], {"mel", "text"}),
        ("hifigan", [CLEAN], [CLEAN, "streams.text=null"], {"mel", "clean"}),
    ],
)
def test_only_the_streams_that_changed_are_computed(corpus, recipe, before, after, expected):
    report = repack(corpus, {"recipe": recipe, "overrides": before}, {"recipe": recipe, "overrides": after})
    assert copied(report) == expected


@pytest.mark.parametrize("recipe", ["hifigan", "tacotron2"])
@pytest.mark.parametrize(
    "change", [{"overrides": ["streams.text.steps=[lowercase]", "filters.max_frames=50"]}, {"speakers": "s1"}]
)
def test_new_text_steps_filters_or_subsets_take_no_transform(corpus, tmp_path, monkeypatch, recipe, change):
    speechpack.prepare(corpus, tmp_path / "old", recipe=recipe, shard_size="500kB")
    monkeypatch.delattr(SharedTransform, "blocks")
    report = speechpack.prepare(corpus, tmp_path / "new.h5", recipe=recipe, reuse=tmp_path / "old", **change)
    assert 0 < report["packed"] == report["reused"] < COUNT


def test_a_wider_subset_computes_only_what_it_adds(corpus):
    report = repack(corpus, {"limit": 3, "shard_size": "70kB"}, {"shard_size": "90kB"})
    assert (report["reused"], report["reused_streams"]) == (3, {"mel": 3, "text": 3})


def test_audio_is_known_by_its_contents_and_not_by_its_name(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "old.h5")
    (corpus / "wavs/u000.wav").rename(corpus / "wavs/spare")
    (corpus / "wavs/u001.wav").rename(corpus / "wavs/u000.wav")
    (corpus / "wavs/spare").rename(corpus / "wavs/u001.wav")
    assert speechpack.prepare(corpus, tmp_path / "old.h5")["reused"] == COUNT
    speechpack.prepare(corpus, tmp_path / "fresh.h5")
    assert (tmp_path / "old.h5").read_bytes() == (tmp_path / "fresh.h5").read_bytes()


def test_a_changed_partner_costs_only_its_own_stream(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "old.h5", overrides=[CLEAN])
    write_audio(tmp_path / "clean/wavs/u000.wav", speech(0.3, 70))
    report = speechpack.prepare(corpus, tmp_path / "old.h5", overrides=[CLEAN])
    assert report["reused_streams"] == {"mel": COUNT, "text": COUNT, "clean": COUNT - 1}


def test_an_integer_stream_changes_the_mel_of_a_clip_above_full_scale(corpus):
    write_audio(corpus / "wavs/u002.wav", speech() / np.abs(speech()).max() * 1.5, subtype="FLOAT")
    report = repack(corpus, {}, {"overrides": ["streams.codes={}"]})
    assert report["reused_streams"]["mel"] == COUNT - 1
    assert reasons(report, "warnings") == {"u002": "over_full_scale"}


def test_several_bundles_and_the_parts_of_a_split_all_give(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "all.h5")
    speechpack.split(tmp_path / "all.h5", tmp_path, test=3)
    speechpack.prepare(corpus, tmp_path / "sound.h5", recipe={"streams": {"waveform": {}}})
    donors = [tmp_path / name for name in ("train.h5", "test.h5", "sound.h5")]
    report = speechpack.prepare(corpus, tmp_path / "out.h5", overrides=["streams.waveform={}"], reuse=donors)
    assert copied(report) == {"mel", "text", "waveform"}


def test_a_new_revision_of_a_kind_ends_the_reuse_of_that_kind(corpus, tmp_path, monkeypatch):
    speechpack.prepare(corpus, tmp_path / "out.h5", recipe="hifigan-train")
    monkeypatch.setitem(KINDS, "mel", replace(KINDS["mel"], revision=KINDS["mel"].revision + 1))
    assert copied(speechpack.prepare(corpus, tmp_path / "out.h5", recipe="hifigan-train")) == {"audio"}


@needs("espeak-ng")
def test_phonemes_are_not_made_twice_although_their_ids_move(corpus, tmp_path, monkeypatch):
    options = {"overrides": ["streams.text.units=phonemes", "streams.text.language=en", "streams.text.blank=<pad>"]}
    speechpack.prepare(corpus, tmp_path / "all.h5", **options)
    speechpack.prepare(corpus, tmp_path / "fresh.h5", limit=2, **options)
    monkeypatch.delattr(phonemes, "ipa")
    speechpack.prepare(corpus, tmp_path / "two.h5", limit=2, reuse=tmp_path / "all.h5", **options)
    assert (tmp_path / "two.h5").read_bytes() == (tmp_path / "fresh.h5").read_bytes()


@pytest.mark.parametrize("unknown", ["null", "_"])
def test_symbols_that_a_table_lacks_are_counted_again(corpus, unknown):
    table = ["streams.text.symbols=[_, a, e, o, ' ']", "streams.text.pad=null", f"streams.text.unknown={unknown}"]
    options = {"overrides": table, "allow": "dropped_symbols"}
    report = repack(corpus, options, options | {"limit": 4})
    assert any("in 4 utterances" in entry["detail"] for entry in report["warnings"])


def test_damaged_rows_are_computed_again(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "out.h5")
    whole = (tmp_path / "out.h5").read_bytes()
    with h5py.File(tmp_path / "out.h5", "r+") as h5:
        h5["inputs"][3, 3], h5["targets/data/text"][-1] = 0, 2
    report = speechpack.prepare(corpus, tmp_path / "out.h5", reuse=tmp_path / "out.h5")
    assert report["reused_streams"] == {"mel": COUNT - 1, "text": COUNT - 1}
    assert (tmp_path / "out.h5").read_bytes() == whole


@pytest.mark.parametrize("options", [{}, {"shard_size": "100kB"}, {"recipe": "tacotron2-mulaw"}, {"overrides": CLEAN}])
def test_a_rerun_with_nothing_changed_writes_nothing(corpus, tmp_path, monkeypatch, options):
    write_audio(corpus / "wavs/u001.wav", np.zeros(8000))
    write_audio(corpus / "wavs/u002.wav", np.stack([speech(), 0 * speech()], axis=1))
    (corpus / "wavs/u003.wav").unlink()
    first = speechpack.prepare(corpus, tmp_path / "out/b", **options)
    monkeypatch.delattr("speechpack.storage.system.pwrite")
    monkeypatch.delattr("os.replace")
    again = speechpack.prepare(corpus, tmp_path / "out/b", **options)
    assert again["unchanged"] and again["reused"] == again["packed"] and not first["unchanged"]
    assert all(again[key] == first[key] for key in ("packed", "skipped", "warnings", "hours", "bytes", "shards"))
    assert os.listdir(tmp_path / "out") == ["b"]


def test_a_rerun_finds_again_the_faults_that_need_more_than_a_length(corpus, tmp_path):
    write_audio(tmp_path / "clean/wavs/u000.wav", speech(2))
    for id, count in (("u001", 2000), ("u002", 8000)):  # both are too quiet, and the first is also too short
        write_audio(corpus / f"wavs/{id}.wav", 1e-6 * np.sin(np.arange(count)), subtype="FLOAT")
    overrides = [CLEAN, "audio.trim={}", "audio.normalize={lufs: -23}"]
    options = {"recipe": "waveform", "overrides": [*overrides, "audio.sample_rate=16000", "filters.min_duration_s=0.2"]}
    report = repack(corpus, {**options, "overrides": options["overrides"][:-1]}, options)
    assert reasons(report).items() >= {"u000": "length_mismatch", "u001": "filtered_duration", "u002": "silent"}.items()
    assert speechpack.prepare(corpus, tmp_path / "reused/out", **options)["unchanged"]


def replace_text(path, old, new):
    write(path, path.read_text("utf-8").replace(old, new, 1))


def overwrite_unnoticed(path):
    """Other samples, under the same size and time stamp."""
    status = path.stat()
    write(path, path.read_bytes()[:-2] + b"\x11\x11")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "samples": lambda corpus: overwrite_unnoticed(corpus / "wavs/u007.wav"),
    "partner": lambda corpus: overwrite_unnoticed(corpus.parent / "clean/wavs/u007.wav"),
    "repaired audio": lambda corpus: write_audio(corpus / "wavs/u001.wav", speech(0.72)),
    "another fault": lambda corpus: write_audio(corpus / "wavs/u001.wav", np.full(11520, 0.5)),
    "unlisted audio": lambda corpus: write_audio(corpus / "wavs/spare.wav"),
    "file name": lambda corpus: (corpus / "wavs/u007.wav").rename(corpus / "wavs/u007.WAV"),
    "speaker": lambda corpus: replace_text(corpus / "prompts.tsv", "s1\nu004", "s0\nu004"),
    "transcript": lambda corpus: replace_text(corpus / "prompts.tsv", "Oak pear", "oak pear"),
    "alignment": lambda corpus: write(corpus / "wavs/u007.lab", "0.0 0.2 a\n0.2 0.3 b\n"),
    "shard size": lambda corpus: {"shard_size": "1MB"},
    "exclusion": lambda corpus: {"exclude": ["u001"]},
    "correction": lambda corpus: {"corrections": write(corpus.parent / "c.tsv", "id\taction\ttext\nu003\tkeep\t\n")},
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_rerun_notices_each_change(corpus, tmp_path, change):
    write_audio(corpus / "wavs/u001.wav", np.zeros(11520))
    for number in range(COUNT):
        write(corpus / f"wavs/u{number:03}.lab", "0.0 0.1 a\n0.1 0.3 b\n")
    options = {"overrides": ["streams.alignment={}", "streams.text=null", CLEAN], "shard_size": "200kB"}
    options["allow"] = "alignment_gap"  # the labels cover only the start of each clip
    speechpack.prepare(corpus, tmp_path / "old", **options)
    changed = CHANGES[change](corpus)
    options |= changed if isinstance(changed, dict) else {}
    report = speechpack.prepare(corpus, tmp_path / "old", **options)
    assert not report["unchanged"]
    assert report["packed"] - report["reused"] == (change in ("samples", "partner", "repaired audio"))
    fresh = speechpack.prepare(corpus, tmp_path / "fresh", **options)
    assert all(report[key] == fresh[key] for key in ("skipped", "warnings"))
    read = contents if change == "repaired audio" else files_in  # with one clip more, a fresh run has other boundaries
    assert read(tmp_path / "old") == read(tmp_path / "fresh")


def test_a_rerun_notices_a_column_that_is_gone(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "out.h5")
    write_corpus(corpus, COUNT)
    assert not speechpack.prepare(corpus, tmp_path / "out.h5")["unchanged"]
    assert [speaker for _, speaker, _ in contents(tmp_path / "out.h5").values()] == [None] * COUNT


def test_only_naming_the_output_permits_replacing_it(corpus, tmp_path):
    output, change = tmp_path / "my bundle.h5", ["--set", "streams.energy={}"]
    speechpack.prepare(corpus, output, reuse=output)  # there is nothing to reuse yet
    copy = shutil.copy(output, tmp_path / "copy.h5")
    assert (
        f"--reuse {system.quote(str(output))}"
        in run("prepare", corpus, "-o", output, *change, "--reuse", copy, code=1).stderr
    )
    assert "would give: mel" in run("prepare", corpus, "-o", output, *change, "--reuse", output, "-n").stderr
    assert f"mel {COUNT}" in run("prepare", corpus, "-o", output, *change, "--reuse", output).stdout
    assert "audio.sample_rate" in run("prepare", corpus, "-o", output, "-r", "whisper-80", "--reuse", output).stderr


def test_streams_that_no_recipe_made_are_not_lost_by_reuse(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "base.h5")
    with speechpack.Writer(tmp_path / "out.h5", {"mine": {"dim": 1}}, base=tmp_path / "base.h5") as writer:
        for id in speechpack.open(tmp_path / "base.h5").ids:
            writer.add(id, {"mine": [1.0]})
    with pytest.raises(speechpack.SpeechpackError, match=r"would be lost \(mine\)"):
        speechpack.prepare(corpus, tmp_path / "out.h5", reuse=tmp_path / "out.h5")
    assert speechpack.prepare(corpus, tmp_path / "out.h5", reuse=tmp_path / "out.h5", force=True)["reused"] == COUNT


@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_the_whole_shards_of_a_damaged_folder_give_and_their_warnings_are_found_again(corpus, tmp_path, damage):
    write_audio(corpus / "wavs/u005.wav", np.stack([speech(), 0 * speech()], axis=1))
    output = tmp_path / "out"
    speechpack.prepare(corpus, output, shard_size="1kB")
    whole = files_in(output)
    if damage == "cut":
        write(output / "00000.h5", whole["00000.h5"][:5000])  # the shard with the ledger
    else:
        (output / "00000.h5").unlink()
    assert speechpack.prepare(corpus, output, shard_size="1kB", reuse=output)["reused"] == COUNT - 1
    assert files_in(output) == whole


def test_a_merge_of_two_releases_gives_the_streams_whose_code_is_the_same(corpus, tmp_path):
    parts = [tmp_path / "s0.h5", tmp_path / "s1.h5"]
    for part in parts:
        speechpack.prepare(corpus, part, speakers=part.stem)
    rewrite_header(parts[1], lambda header: header["revisions"].update(text=99))
    speechpack.import_bundle(parts, tmp_path / "both.h5")
    assert copied(speechpack.prepare(corpus, tmp_path / "out.h5", reuse=tmp_path / "both.h5")) == {"mel"}
