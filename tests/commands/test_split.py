import itertools

import layout_fixtures
import numpy as np
import pytest
from helpers import assert_returnn_agrees, contents, files_in, reasons, run, run_json, speech, write, write_audio
from hypothesis import given, settings
from hypothesis import strategies as st

import speechpack


def make(path, rows):
    """A bundle from rows of (id, speaker, text, a number that stands for the audio)."""
    with speechpack.Writer(path, {"x": {"dim": 2}}, force=True) as writer:
        for id, speaker, text, audio in rows:
            writer.add(id, {"x": [[audio, 0]]}, speaker=speaker, transcript=text, duration=2)
    return path


def members(path, **options):
    report = speechpack.split(path, path.parent / "parts", forget=True, **options)
    return {name: set(speechpack.open(part["path"]).ids) for name, part in report["parts"].items()}, report


def plain(count):
    return [(f"u{n}", f"s{n % 5}", f"text {n}", n) for n in range(count)]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 25), st.booleans(), st.integers(0, 400)), min_size=25, max_size=50
    ),
    st.sampled_from([[], ["speaker"], ["text"], ["speaker", "text"]]),
    st.sampled_from([None, 4]),
    st.sampled_from([1, 1, 2]),
    st.integers(0, 9),
)
def test_parts_are_disjoint_and_complete_and_no_group_is_divided(tmp_path, drawn, by, dev, multiple, seed):
    rows = [(f"u{n}", f"s{s}", f"Text, {t}!" if loud else f"text {t}", a) for n, (s, t, loud, a) in enumerate(drawn)]
    try:
        parts, report = members(
            make(tmp_path / "b.h5", rows), test="20%", dev=dev, by=by, seed=seed, multiple_of=multiple
        )
    except speechpack.SpeechpackError as error:
        assert any(why in str(error) for why in ("parts need as many", "too few", "no whole groups"))
        return
    assert all(parts.values()) and (len(by) == 2 or not report["left_out"])
    assert sorted([*itertools.chain(*parts.values()), *reasons(report, "left_out")]) == sorted(row[0] for row in rows)
    assert all(len(ids) % multiple == 0 for name, ids in parts.items() if name != "train")
    for column in [3] + [{"speaker": 0, "text": 1}[key] for key in by]:
        for one, other in itertools.combinations(parts.values(), 2):
            assert not {drawn[int(id[1:])][column] for id in one} & {drawn[int(id[1:])][column] for id in other}


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 29), st.integers(0, 99))
def test_one_utterance_more_or_less_changes_at_most_one_member(tmp_path, removed, seed):
    rows = plain(30)
    before = members(make(tmp_path / "b.h5", rows), test=8, dev=4, seed=seed)[0]
    after = members(make(tmp_path / "b.h5", rows[:removed] + rows[removed + 1 :]), test=8, dev=4, seed=seed)[0]
    assert len(after["test"]) == 8 and all(len(after[part] - before[part]) <= 1 for part in ("test", "dev"))


def test_membership_is_the_same_on_any_machine_and_in_any_release(tmp_path):
    import hashlib

    expected = sorted((row[0] for row in plain(30)), key=lambda id: hashlib.sha256(f"7\0{id}".encode()).digest())
    assert members(make(tmp_path / "b.h5", plain(30)), test=5, seed=7)[0]["test"] == set(expected[:5])


@pytest.mark.parametrize(
    ("size", "options", "count"),
    [(7, {}, 7), ("10%", {}, 5), (0.2, {}, 10), ("21.5s", {}, 11), (11, {"multiple_of": 4}, 8)],
)
def test_sizes(tmp_path, size, options, count):
    parts = members(make(tmp_path / "b.h5", plain(50)), test=size, **options)[0]
    assert (len(parts["test"]), len(parts["train"])) == (count, 50 - count)


def test_speakers_who_all_read_the_same_sentences(tmp_path):
    rows = [(f"{s}-{t}", f"s{s}", f"text {t}", 100 * s + t) for s in range(10) for t in range(20)]
    parts, report = members(make(tmp_path / "b.h5", rows), test=12, by=["speaker", "text"])
    assert 10 <= len(parts["test"]) <= 14 and len(parts["train"]) > 100
    assert report["shared"] == [{"parts": ["train", "test"], "speakers": 0, "sentences": 0, "audio": 0}]
    assert set(reasons(report, "left_out").values()) == {"links_parts"}


def test_stratified(tmp_path):
    rows = plain(50) + [(f"r{n}", "rare", "x", 100 + n) for n in range(3)]
    report = members(make(tmp_path / "b.h5", rows), test=11, dev=6, stratify=True)[1]
    assert [(part["speakers"], part["utterances"]) for part in report["parts"].values()] == [(6, 36), (6, 6), (6, 11)]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--test", "1", "--by", "speaker"], 1, "has none"),
        (["--test", "5"], 1, "none to train on"),
        (["--test", "1", "--multiple-of", "2"], 1, "fewer than"),
        (["--official"], 1, "no official splits"),
        (["--test", "lots"], 2, "not a valid size"),
        (["--test", "1.5"], 2, "not a valid size"),
        ([], 2, "say how"),
    ],
)
def test_what_cannot_be_met_is_refused(example_bundle, tmp_path, options, code, message):
    assert message in run("split", example_bundle, "-o", tmp_path / "parts", *options, code=code).stderr
    assert not (tmp_path / "parts").exists()


def test_one_speaker_cannot_be_split_by_speaker(tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match="only 1"):
        members(make(tmp_path / "b.h5", plain(50)[::5]), test=1, by="speaker")


def test_the_same_audio_in_another_format_stays_on_its_side(tmp_path):
    for number, suffix in itertools.product(range(4), ("wav", "flac")):
        write_audio(tmp_path / f"c/{number}{suffix}.{suffix}", speech(0.2, number))
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5")
    for seed in range(4):
        assert len({id[0] for id in members(tmp_path / "b.h5", test=2, seed=seed)[0]["test"]}) == 1


def test_parts_are_whole_bundles_with_the_training_statistics(rich_bundle, tmp_path):
    report = run_json("split", rich_bundle, "-o", tmp_path, "--test", 4, "--dev", "10%")
    assert contents([part["path"] for part in report["parts"].values()]) == contents(rich_bundle)
    assert_returnn_agrees(tmp_path / "test.h5")
    train = np.concatenate([utterance["mel"] for utterance in speechpack.open(tmp_path / "train.h5")])
    test = speechpack.open(tmp_path / "test.h5")
    batch = speechpack.batches(test, batch_size=1, shuffle=False, normalize=True)[0]
    np.testing.assert_allclose(batch["mel"][0], (test[0]["mel"] - train.mean(0)) / train.std(0), atol=1e-4)


def test_symbols_that_train_never_sees_and_ids_in_no_list(example_bundle, tmp_path):
    ids = speechpack.open(example_bundle).ids
    lists = [
        f"train={write(tmp_path / 'a', chr(10).join(ids[1:3]))}",
        f"held={write(tmp_path / 'b', ids[0] + chr(10) + 'x')}",
    ]
    report = run_json("split", example_bundle, "-o", tmp_path / "p", "--part", lists[0], "--part", lists[1])
    assert report["unseen_symbols"] == {"held": {"text": ["j"]}}
    assert reasons(report, "left_out") == dict.fromkeys(ids[3:], "in_no_part")
    assert report["warnings"][0]["reason"] == "unknown_ids"
    with pytest.raises(speechpack.SpeechpackError, match="cannot name"):
        speechpack.split(example_bundle, tmp_path / "p", parts={"../x": ids})
    with pytest.raises(speechpack.SpeechpackError, match="in two parts"):
        speechpack.split(example_bundle, tmp_path / "p", parts={"a": ids, "b": ids[:1]})


def test_official(tmp_path):
    layout_fixtures.kaldi(tmp_path / "c")
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5")
    assert members(tmp_path / "b.h5", official=True)[0] == {"train": {"ann-1", "ann-2"}, "test": {"x"}}


def test_earlier_parts_go_and_other_files_stay(example_bundle, tmp_path):
    write(tmp_path / "mine.h5", "mine")
    speechpack.split(example_bundle, tmp_path, test=1, dev=1)
    assert speechpack.split(example_bundle, tmp_path, test=2, forget=True)["removed"] == [str(tmp_path / "dev.h5")]
    (tmp_path / "test.h5").rename(tmp_path / "kept.h5")
    speechpack.split(example_bundle, tmp_path, test=2)
    assert list(files_in(tmp_path)) == ["kept.h5", "mine.h5", "test.h5", "train.h5"]
    assert "would be lost" in run("split", tmp_path / "train.h5", "-o", tmp_path, "--test", 1, "--force", code=1).stderr
    write(tmp_path / "test.h5", "mine too")
    assert "--force" in run("split", example_bundle, "-o", tmp_path, "--test", 1, code=1).stderr
    assert (tmp_path / "test.h5").read_text("utf-8") == "mine too"
