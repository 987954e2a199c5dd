import pickle

import numpy as np
import pytest
from helpers import contents, files_in, reasons, run, run_json, speech, write, write_audio
from hypothesis import given
from hypothesis import strategies as st

import speechpack
from speechpack.core.where import Condition

ROW = {"id": "a7", "speaker": "103", "duration": 2.5, "transcript": "Café, it's late", "split": None}
ROW |= {
    "dnsmos": "3,5",
    "my col": 4,
    "class": "x",
    "ok": True,
    "said": "TRUE",
    "tags": ["p", 7],
    "code": "007",
    "gap": "N/A",
}
TRUE = [
    'duration < 15 and speaker != "bob" and dnsmos >= 3',
    "1 < duration <= 2.5 and not duration > -1e9 > 0",
    'speaker == 103 and speaker == "103" and speaker in [7, 103] and speaker not in ("10", "bob")',
    '"Cafe\u0301" in transcript and "`x`" not in transcript',
    "split == None and split != 'train' and split not in ['dev'] and not split > 'a'",
    "`my col` == '4' and `class` in {'x'} and `my col` > dnsmos",
    "ok == true and said == True and 7 in tags and 'q' not in tags",
    "code == 7 and code != '7' and (id > 'a1' or duration > 9)",
    "not gap < 3 and not gap >= 3\n and speaker not in ('1034')",
]


@pytest.mark.parametrize("text", TRUE)
def test_conditions(text):
    assert Condition(text)(ROW) is True and Condition(f"not ({text})")(ROW) is False


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "duration",
            "1 < 2",
            "duration = 3",
            "duration < 3 AND id == 'a'",
            "duration < 3 && id",
            "duration < 15s",
        ),
        *("__import__('os').system('true') == id", "id.upper() == 'A'", "id[0] == 'a'", "(lambda: 1)() < duration"),
        *(
            "f'{id}' == id",
            "[x for x in id] == id",
            "(x := 1) < duration",
            "duration * 9**9**9 > 1",
            "id in [id]",
            "id == b'a'",
        ),
        *("not " * 5000 + "id == 1", "(" * 5000 + "id", "id == 'a\0'", "id == " + "1" * 5000, "transcript > 3"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(speechpack.UsageError, match="where: "):
        Condition(text)(ROW)


@given(
    st.lists(
        st.sampled_from([*ROW, *"<>()[],-'`.*", "==", " in ", " not ", " and ", " or ", "3", "'a'", " "]), max_size=9
    )
)
def test_any_text_is_a_condition_or_a_usage_error(pieces):
    try:
        assert Condition("".join(pieces))(ROW) in (True, False)
    except speechpack.UsageError as error:
        assert str(error).startswith("where: ")


WHERE = 'speaker != "s1" and duration > 0.5'


def wanted(path):
    return [u.id for u in speechpack.open(path) if u.speaker != "s1" and u.duration > 0.5]


@pytest.fixture(scope="module")
def copied(rich_bundle, tmp_path_factory):
    """The same selection as a bundle of its own."""
    folder = tmp_path_factory.mktemp("copied")
    speechpack.split(rich_bundle, folder, parts={"train": wanted(rich_bundle)})
    return folder / "train.h5"


def test_a_selection_is_a_bundle(rich_bundle, copied, tmp_path):
    speechpack.import_bundle(rich_bundle, tmp_path / "shards", shard_size="100KB")
    for path in (rich_bundle, tmp_path / "shards"):
        whole = speechpack.open(path)
        with whole.select(where="duration > 0.5") as longer:
            selected = pickle.loads(pickle.dumps(longer.select(where='speaker != "s1"')))
        assert 0 < len(selected) < len(longer) < len(whole) and "u001" in whole and "u001" not in selected
        assert selected.ids == wanted(rich_bundle) == whole.select(ids=selected.ids[::-1] * 2).ids
        np.testing.assert_array_equal(selected[-1].audio(), whole[selected.ids[-1]].audio())
        options = {"max_frames": 300, "seed": 1, "epoch": 0, "normalize": True}
        for ours, theirs in zip(*(speechpack.batches(b, **options) for b in (selected, copied)), strict=True):
            assert ours.ids == theirs.ids and np.array_equal(ours["text"], theirs["text"])
            np.testing.assert_allclose(ours["mel"], theirs["mel"], atol=1e-5)


@pytest.mark.slow
def test_functions_that_take_bundles_keep_to_a_selection(rich_bundle, copied, tmp_path):
    whole = speechpack.open(rich_bundle)
    selected = whole.select(WHERE)
    halves = [selected.select(ids=selected.ids[:3]), selected.select(ids=selected.ids[3:])]
    for source in (selected, halves):
        speechpack.import_bundle(source, tmp_path / "imported.h5", force=True)
        assert contents(tmp_path / "imported.h5") == contents(copied)
        assert speechpack.stats(source)["symbols"] == speechpack.stats(copied)["symbols"]
        assert speechpack.export_bundle(source, tmp_path / "out", format="nemo", force=True)["utterances"] == len(
            selected
        )
    with speechpack.Writer(tmp_path / "more.h5", {"x": {"dim": 1}}, base=selected) as writer:
        for id in selected.ids:
            writer.add(id, {"x": [1.0]})
    assert speechpack.open(tmp_path / "more.h5").ids == selected.ids
    with pytest.raises(speechpack.SpeechpackError, match="duplicate"):
        speechpack.stats([selected, halves[0]])


def test_every_command_takes_where(rich_bundle, copied, tmp_path):
    ids = wanted(rich_bundle)
    ours, theirs = run_json("stats", rich_bundle, "--where", WHERE), run_json("stats", copied)
    assert ours["symbols"] == theirs["symbols"] and ours["streams"]["mel"]["mean"] == pytest.approx(
        theirs["streams"]["mel"]["mean"]
    )
    assert (
        run_json("inspect", rich_bundle, "--where", WHERE, "--verify")["findings"]
        == run_json("inspect", copied)["findings"]
    )
    report = run_json("split", rich_bundle, "-o", tmp_path / "parts", "--test", 3, "--where", WHERE)
    assert reasons(report, "left_out") == {
        id: "filtered_where" for id in speechpack.open(rich_bundle).ids if id not in ids
    }
    assert len(speechpack.inspect(tmp_path / "parts/test.h5")["skipped"]) == 40 - len(ids)
    run("export", tmp_path / "parts", "-o", tmp_path / "out", "--format", "ljspeech", "--where", "speaker == 's2'")
    assert len(list((tmp_path / "out/wavs").iterdir())) == sum(int(id[1:]) % 4 == 2 for id in ids)
    report = run_json(
        "prepare", rich_bundle.parent / "corpus", "-o", tmp_path / "b.h5", "--where", WHERE, "--max-skipped", 0
    )
    assert speechpack.open(tmp_path / "b.h5").ids == ids and set(reasons(report).values()) == {"filtered_where"}


def test_measures_mistyped_names_and_empty_selections(rich_bundle, tmp_path):
    bundle = speechpack.open(rich_bundle)
    measures = {id: speechpack.inspect(bundle, id=id)["utterance"]["measures"] for id in bundle.ids[:8]}
    quiet = [id for id, own in measures.items() if own["speech_db"] - own["noise_db"] < 22]
    assert 0 < len(quiet) < 8 and bundle.select("snr_db < 22", ids=list(measures)).ids == quiet
    assert "did you mean 'snr_db'" in run("stats", rich_bundle, "--where", "snr > 3", code=2).stderr
    assert "no utterance" in run("inspect", rich_bundle, "--where", "duration > 99", code=1).stderr
    corpus = rich_bundle.parent / "corpus"
    assert (
        "did you mean 'speaker'"
        in run("prepare", corpus, "-o", tmp_path / "b.h5", "--where", "speker == 1", code=2).stderr
    )
    with pytest.raises(KeyError, match="u0011"):
        bundle.select(ids=["u0011"])
    assert not files_in(tmp_path)


def test_the_corpus_columns_and_lengths_that_only_decoding_tells(tmp_path):
    write_audio(tmp_path / "c/a.wav", speech(1))
    write_audio(tmp_path / "c/b.wav", speech(1, 1))
    for name, seconds in (("c", 1), ("d", 3)):
        data = write_audio(tmp_path / f"c/{name}.mp3", speech(seconds)).read_bytes()
        write(tmp_path / f"c/{name}.mp3", data.replace(b"Xing", b"none"))
    write(tmp_path / "c/prompts.csv", "id;text;dnsmos\na;One;3,5\nb;Two;\nc;Three;10\nd;Four;4\ngone;Five;2\n")
    report = speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", where="dnsmos >= 3", max_skipped=0)
    assert reasons(report) == {"b": "filtered_where", "gone": "filtered_where"}
    assert [entry["detail"][:29] for entry in report["warnings"] if entry["reason"] == "missing_values"] == [
        "1 utterances have no `dnsmos`"
    ]
    assert speechpack.open(tmp_path / "b.h5").select("dnsmos < 5").ids == ["a", "d"]
    speechpack.prepare(tmp_path / "c", tmp_path / "short.h5", where="duration < 2")
    assert speechpack.open(tmp_path / "short.h5").ids == ["a", "b", "c"]
