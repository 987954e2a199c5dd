"""What becomes of a split's parts: in exports, in copies, in normalisation, and when their bundle changes."""

import json
import shutil

import numpy as np
import pytest
from containers import archived
from helpers import files_in, run, write, write_audio, write_corpus

import speechpack
from speechpack.commands.export.command import CORPUS_EXPORTERS
from speechpack.storage import workspace

pytestmark = pytest.mark.filterwarnings("ignore:mix. several corpora have the speakers")

IDS = [f"u{number:03}" for number in range(6)]
PARTS = {"train": IDS[:3], "dev": IDS[3:4], "test": IDS[4:]}
LISTS = {"kaldi": "feats.scp", "npy": "transcripts", "tacotron2": "train.txt", "wav": "filelist.txt"}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    speechpack.prepare(write_corpus(folder / "c", 6, speakers=2), folder / "all.h5")
    speechpack.split(folder / "all.h5", folder / "s", parts=PARTS)
    return folder


@pytest.fixture
def project(template, tmp_path):
    """Since it is a copy, every test is also one of a project that was moved."""
    return shutil.copytree(template, tmp_path / "project")


def exported(bundle, folder, **options):
    """The ids in each list of an export as LJSpeech."""
    speechpack.export_bundle(bundle, folder, format="ljspeech", force=True, **options)
    lines = {path.stem: path.read_text("utf-8").splitlines() for path in folder.glob("*.csv")}
    return {name: sorted(line.split("|")[0] for line in own) for name, own in lines.items()}


APART = {"metadata": PARTS["train"], "metadata_val": PARTS["dev"], "metadata_test": PARTS["test"]}


def splits_of(path):
    with speechpack.open(path) as bundle:
        return {utterance.id: utterance.split for utterance in bundle}


def by_id(parts):
    return {id: part for part, ids in parts.items() for id in ids}


def add_stream(base, output):
    with speechpack.Writer(output, {"f": {"dim": 1}}, base=base, force=True) as writer:
        for utterance in writer.pending():
            writer.add(utterance.id, {"f": np.arange(3) + 10 * int(utterance.id[-1])})
    return output


def take_back(folder, output, format):
    if format in ("wav", *CORPUS_EXPORTERS):
        report = speechpack.prepare(folder, output)
    else:
        report = speechpack.import_bundle(folder, output)
    assert not report["skipped"] and not report["warnings"] and not report["unlisted"]
    return output


@pytest.mark.parametrize("format", LISTS)
def test_each_part_gets_a_folder_and_comes_back(project, tmp_path, format):
    both = speechpack.mix({"a b": speechpack.open([project / f"s/{part}.h5" for part in PARTS])})
    out = tmp_path / "out"
    assert speechpack.export_bundle(both, out, format=format)["utterances"] == 6
    assert sorted(path.name for path in out.iterdir()) == ["dev", "export.json", "test", "train"]
    for part, ids in PARTS.items():
        listed = (out / part / LISTS[format]).read_text("utf-8")
        assert [id for id in IDS if id in listed] == ids
    back = speechpack.open(take_back(out, tmp_path / "back.h5", format))
    facts = {u.id: (u.transcript, u.speaker if format != "tacotron2" else None, by_id(PARTS)[u.id[-4:]]) for u in both}
    assert {u.id: (u.transcript, u.speaker, u.split) for u in back} == facts
    assert format == "wav" or all(np.array_equal(u["mel"], both[u.id]["mel"]) for u in back)
    assert splits_of(take_back(out / "test", tmp_path / "test.h5", format)) == dict.fromkeys(both.ids[4:], "test")


def test_folders_of_parts_are_replaced_like_any_export(project, tmp_path):
    out = tmp_path / "out"
    speechpack.export_bundle(project / "s/train.h5", out / "train", format="kaldi")
    assert (out / "train/feats.scp").is_file()
    assert "--force" in run("export", project / "s", "-o", out, "--format", "npy", code=1).stderr
    speechpack.export_bundle(project / "s", out, format="npy", force=True)
    assert not (out / "train/feats.scp").exists()
    write(out / "test/mine", "stays")
    first = files_in(out)
    speechpack.export_bundle(project / "s", out, format="npy", force=True)
    assert files_in(out) == first
    write(out / "train/transcripts", "edited")
    with pytest.raises(speechpack.SpeechpackError, match="never replaced"):
        speechpack.export_bundle(project / "s", out, format="npy", force=True)
    speechpack.export_bundle(project / "all.h5", out, format="kaldi", force=True)
    assert [name for name in files_in(out) if "/" in name] == ["test/mine", "train/transcripts"]
    assert not (out / "dev").exists()


def test_a_corpus_keeps_its_own_splits_and_the_rest_is_no_training_data(tmp_path):
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1}}) as writer:
        for id, split in zip(IDS, ["train", "test/train", "rest", None, "Test", "test"], strict=True):
            writer.add(id, {"x": [float(IDS.index(id))]}, split=split)
    report = speechpack.export_bundle(tmp_path / "b.h5", tmp_path / "out", format="kaldi")
    assert "`rest_` has the utterances that are in no split" in report["notes"][1]
    assert len(list(tmp_path.glob("out/*/feats.scp"))) == 6
    assert (tmp_path / "out/train/utt2spk").read_text() == "u000 u000\n"
    assert splits_of(take_back(tmp_path / "out", tmp_path / "back.h5", "kaldi")) == splits_of(tmp_path / "b.h5")


@pytest.mark.parametrize("format", [*CORPUS_EXPORTERS, "f5"])
def test_parts_with_like_names_stay_apart(project, tmp_path, format):
    names = ["train", "train-dev", "train_dev", "dev", "val", "validation"]
    speechpack.split(project / "all.h5", project / "t", parts={name: [id] for name, id in zip(names, IDS, strict=True)})
    speechpack.export_bundle(project / "t", tmp_path / "out", format=format)
    patterns = {
        "nemo": ("*_manifest.json", "train_manifest.json"),
        "lhotse": ("cuts_*", "cuts_train.*"),
        "huggingface": ("data/*", "data/train-*"),
        "webdataset": ("*.tar", "train-*"),
    }
    every, training = patterns.get(format, ("*.csv", "metadata.csv"))
    assert [len(list((tmp_path / "out").glob(pattern))) for pattern in (every, training)] == [6, 1]
    speechpack.prepare(tmp_path / "out", tmp_path / "back.h5")
    back = splits_of(tmp_path / "back.h5")
    assert list(back) == IDS and [id for id, split in back.items() if split == "train"] == ["u000"]


def test_a_part_is_for_training_if_it_is_the_only_one_that_is_not_held_out(project, tmp_path):
    speechpack.split(project / "all.h5", project / "t", parts={"tr": IDS[:4], "eval": IDS[4:]})
    assert exported(project / "t", tmp_path / "out") == {"metadata": IDS[:4], "metadata_test": IDS[4:]}
    speechpack.split(project / "all.h5", project / "u", parts={"train": IDS[:3], "cv": IDS[3:4], "test": IDS[4:]})
    (project / "u/train.h5").unlink()
    assert exported(project / "u", tmp_path / "out") == {"metadata_cv": IDS[3:4], "metadata_test": IDS[4:]}
    (project / "u/cv.h5").unlink()
    assert exported(project / "u", tmp_path / "out") == {"metadata_test": IDS[4:]}
    speechpack.export_bundle(project / "u", tmp_path / "t2", format="tacotron2")
    assert list(tmp_path.rglob("train.txt")) == [tmp_path / "t2/test/train.txt"]


def test_renamed_parts_and_stray_copies(project, tmp_path):
    folder = project / "s"
    shutil.copy(folder / "test.h5", folder / "train_more.h5")
    (folder / "train.h5").rename(folder / "mine.h5")
    assert exported(folder, tmp_path / "out") == APART
    shutil.copy(folder / "mine.h5", folder / "mine2.h5")
    with pytest.raises(speechpack.SpeechpackError, match="each the part 'train'"):
        exported(folder, tmp_path / "out")
    (folder / "mine.h5").unlink()
    (folder / "mine2.h5").unlink()
    shutil.copy(project / "all.h5", folder / "train.h5")
    with pytest.raises(speechpack.SpeechpackError, match="no part of the split"):
        exported(folder, tmp_path / "out")


def test_a_part_stays_that_part_in_its_copies(project, tmp_path):
    folder, out = project / "s", tmp_path / "out"
    speechpack.import_bundle([folder / f"{part}.h5" for part in PARTS], tmp_path / "merged.h5")
    assert exported(add_stream(tmp_path / "merged.h5", tmp_path / "more.h5"), out) == APART
    assert exported(add_stream(folder / "test.h5", tmp_path / "train.h5"), out) == {"metadata_test": IDS[4:]}
    speechpack.import_bundle(speechpack.mix({"a": folder / "test.h5", "b": folder / "test.h5"}), tmp_path / "mix.h5")
    assert list(exported(tmp_path / "mix.h5", out)) == ["metadata_test"]
    add_stream(folder / "train.h5", folder / "train.h5")
    assert exported(folder, out) == APART
    assert "only some of the parts have f" in speechpack.export_bundle(folder, tmp_path / "k", format="npy")["notes"][0]


def normalised(bundle, name, normalize=True):
    return speechpack.batches(bundle, batch_size=1, ids=["u005"], normalize={name: normalize})[0][name]


def test_held_out_parts_are_never_normalised_by_themselves(project, tmp_path):
    train, test = (add_stream(project / f"s/{part}.h5", tmp_path / f"{part}.h5") for part in ("train", "test"))
    np.testing.assert_array_equal(normalised(test, "mel"), normalised(project / "s/test.h5", "mel"))
    with pytest.raises(speechpack.UsageError, match=r"stats TRAINING_PART.*normalize=FILE"):
        normalised(test, "f")
    values = np.concatenate([utterance["f"] for utterance in speechpack.open(train)])
    expected = (speechpack.open(test)["u005"]["f"] - values.mean()) / values.std()
    speechpack.stats(train, output=tmp_path / "stats.npz")
    speechpack.import_bundle([train, test], tmp_path / "both.h5")
    only_test = speechpack.open(tmp_path / "both.h5").select(ids=IDS[4:])
    for bundle, normalize in ((test, tmp_path / "stats.npz"), ([train, test], True), (only_test, True)):
        np.testing.assert_allclose(normalised(bundle, "f", normalize)[0], expected, rtol=1e-5)
    assert abs(speechpack.batches(train, batch_size=3, normalize={"f": True})[0]["f"].mean()) < 1e-6


def test_exported_parts_are_still_normalised_by_the_training_part(project, tmp_path):
    speechpack.export_bundle(project / "s", tmp_path / "out", format="kaldi")
    back = take_back(tmp_path / "out", tmp_path / "back.h5", "kaldi")
    np.testing.assert_allclose(normalised(back, "mel"), normalised(project / "s/test.h5", "mel"), atol=1e-5)
    with pytest.raises(speechpack.UsageError, match="no training part"):
        normalised(take_back(tmp_path / "out/test", tmp_path / "test.h5", "kaldi"), "mel")


def test_parts_with_no_training_part_have_no_statistics(project):
    speechpack.split(project / "all.h5", project / "t", parts={"a": IDS[:2], "b": IDS[2:4], "eval": IDS[4:]})
    for part in ("a", "eval"):
        with pytest.raises(speechpack.UsageError, match="no training part"):
            speechpack.batches(project / f"t/{part}.h5", batch_size=1, normalize=True)


def correct(project, output="all.h5", **options):
    prompts = project / "c/prompts.tsv"
    write(prompts, prompts.read_text("utf-8").replace("u004\tOak", "u004\tElm"))
    speechpack.prepare(project / "c", project / output, **options)


def test_parts_that_are_out_of_date_are_refused(project, tmp_path):
    test = project / "s/test.h5"
    speechpack.split(project / "all.h5", project / "shards", parts=PARTS, shard_size="20kB")
    speechpack.split(project / "s/train.h5", project / "inner", test=1)
    speechpack.import_bundle(speechpack.mix({"a": test, "b": project / "s/dev.h5"}), project / "mix.h5")
    copies = [project / "mix.h5", add_stream(test, project / "more.h5")]
    for bundle in (project / "shards", project / "inner", *copies):
        exported(bundle, tmp_path / "out")
    correct(project)
    views = [speechpack.open(test).select(ids=["u005"]), speechpack.mix({"a": project / "all.h5", "b": test})]
    advice = dict.fromkeys([project / "s", project / "inner", *views], "update [^`]*project/s['\"]?`")
    advice |= {project / "shards": "update [^`]*project/shards['\"]?`"} | dict.fromkeys(copies, "update` on the folder")
    for bundle, pattern in advice.items():
        with pytest.raises(speechpack.SpeechpackError, match=rf"out of date, since .*all\.h5 has changed.*{pattern}"):
            exported(bundle, tmp_path / "new")
    assert not (tmp_path / "new").exists()
    speechpack.split(project / "all.h5", project / "s", parts=PARTS)
    exported(project / "s", tmp_path / "new")
    assert "Elm" in (tmp_path / "new/metadata_test.csv").read_text("utf-8")


def test_a_bundle_of_shards_is_followed_too(project, tmp_path):
    speechpack.prepare(project / "c", project / "big", shard_size="40kB")
    speechpack.split(project / "big", project / "big/s", parts=PARTS)
    assert exported(project / "big/s", tmp_path / "out") == APART
    correct(project, "big", shard_size="40kB")
    with pytest.raises(speechpack.SpeechpackError, match="out of date"):
        exported(project / "big/s", tmp_path / "out")


def test_parts_are_not_out_of_date_while_their_utterances_are_the_same(project, tmp_path):
    speechpack.prepare(project / "c", project / "all.h5", force=True)
    assert exported(project / "s", tmp_path / "out") == APART
    write(project / "c/prompts.tsv", (project / "c/prompts.tsv").read_text("utf-8") + "lost\tNo audio.\tann\n")
    assert speechpack.prepare(project / "c", project / "all.h5")["skipped"]
    assert exported(project / "s", tmp_path / "out") == APART


def test_parts_that_were_handed_on_are_exported(project, example_bundle, tmp_path):
    theirs = shutil.copytree(project / "s", tmp_path / "theirs/s")
    correct(project)
    assert speechpack.export_bundle(theirs, tmp_path / "a", format="kaldi")["utterances"] == 6
    shutil.copy(example_bundle, tmp_path / "theirs/all.h5")
    assert speechpack.export_bundle(theirs, tmp_path / "b", format="kaldi")["utterances"] == 6


@pytest.mark.parametrize("kind", ["folder", "archive", "prompts", "parquet"])
def test_the_corpus_is_found_until_it_moves_apart(project, tmp_path, kind):
    corpus, options = project / "c", {}
    if kind == "archive":
        corpus = archived(corpus, project / "c.tar.gz")
    elif kind == "prompts":
        options = {"prompts": (corpus / "prompts.tsv").rename(project / "list.tsv")}
    elif kind == "parquet":
        speechpack.export_bundle(project / "all.h5", corpus := project / "hub", format="huggingface")
    speechpack.prepare(corpus, project / "out/b.h5", **options)
    speechpack.split(project / "out/b.h5", project / "out/s", parts=PARTS)
    moved = project.rename(tmp_path / "moved")
    assert exported(moved / "out/s", tmp_path / "out") == APART
    with speechpack.open(moved / "out/b.h5") as bundle:
        assert len(bundle[0].audio()) == round(bundle[0].duration * 22050)
    apart = (moved / corpus.name).rename(tmp_path / corpus.name)
    with pytest.raises(speechpack.SpeechpackError, match=r"no longer at .*give audio_root"):
        exported(moved / "out/s", tmp_path / "out")
    assert exported(moved / "out/s", tmp_path / "out", audio_root=apart) == APART


def test_a_stored_mix_finds_both_corpora_and_keeps_an_unsplit_one_out_of_training(project, example_bundle, tmp_path):
    both = speechpack.mix({"a": speechpack.open(sorted(project.glob("s/*.h5"))), "b": example_bundle})
    speechpack.import_bundle(both, tmp_path / "mix.h5")
    lists = exported(tmp_path / "mix.h5", tmp_path / "out")
    assert len(lists.pop("metadata_rest")) == 5 and lists == APART
    assert len(json.loads((tmp_path / "out/export.json").read_bytes())["ids"]) == 11


def test_lists_are_published_after_their_sound(project, tmp_path, monkeypatch):
    order = []
    monkeypatch.setattr("speechpack.storage.workspace.Workspace.publish", lambda _, new, old: order.extend(new))
    (tmp_path / "out/wavs").mkdir(parents=True)  # as a killed run leaves it
    speechpack.export_bundle(project / "all.h5", tmp_path / "out", format="ljspeech")
    assert [path.name for path in order] == [*(f"{id}.wav" for id in IDS), "metadata.csv", "export.json"]


def test_features_may_be_exported_beside_the_corpus_but_not_over_it(project):
    speechpack.export_bundle(project / "all.h5", project, format="kaldi", force=True)
    assert (project / "feats.scp").is_file()
    for output, format in ((project, "nemo"), (project / "c", "kaldi")):
        with pytest.raises(speechpack.SpeechpackError, match="being read"):
            speechpack.export_bundle(project / "all.h5", output, format=format, force=True)


def test_nemos_speakers_keep_their_numbers_in_each_part_and_as_the_corpus_grows(tmp_path):
    def numbers(source, folder):
        speechpack.export_bundle(source, tmp_path / folder, format="nemo", force=True)
        lines = (line for path in (tmp_path / folder).glob("*manifest.json") for line in path.read_text().splitlines())
        return {row["speaker_name"]: row["speaker"] for row in map(json.loads, lines)}

    listed = write_corpus(tmp_path / "c", 6, speakers=3) / "prompts.tsv"
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", recipe="waveform")
    speechpack.split(tmp_path / "b.h5", tmp_path / "s", parts={"train": ["u000", "u001"], "test": ["u002"]})
    assert numbers(tmp_path / "s/test.h5", "test") == {"s2": 2}
    assert numbers(tmp_path / "b.h5", "all") == {"s0": 0, "s1": 1, "s2": 2}
    listed.write_text(listed.read_text().replace("s0", "ann", 1))
    speechpack.update(tmp_path / "b.h5")
    assert numbers(tmp_path / "b.h5", "all") == {"s0": 0, "s1": 1, "s2": 2, "ann": 3}


def test_no_part_of_an_export_that_was_killed_while_it_moved_its_files_is_read(project, tmp_path):
    speechpack.export_bundle(project / "all.h5", tmp_path / "out", format="ljspeech")
    write(tmp_path / "out/.partial/speechpack" / workspace._LOG, "[]")
    for folder in ("out", "out/wavs"):
        with pytest.raises(speechpack.SpeechpackError, match="was not finished"):
            speechpack.prepare(tmp_path / folder, tmp_path / "again.h5")


@pytest.mark.parametrize("format", ["ljspeech", "huggingface", "nemo"])
def test_an_export_inside_its_corpus_is_not_read_as_more_of_it(tmp_path, format):
    write_audio(tmp_path / "c/wavs/a.wav")
    write(tmp_path / "c/metadata.csv", "a|Some words.\n")
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", recipe="waveform")
    speechpack.export_bundle(tmp_path / "b.h5", tmp_path / "c/out", format=format)
    assert speechpack.update(tmp_path / "b.h5")["unchanged"]
    assert speechpack.prepare(tmp_path / "c/out", tmp_path / "again.h5")["packed"] == 1
