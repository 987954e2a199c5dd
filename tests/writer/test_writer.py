import numpy as np
import pytest
from helpers import assert_returnn_agrees, contents, files_in

import speechpack

STREAMS = {"feats": {"dim": 3, "frame_rate": 100}, "units": {"sparse": True}, "tone": {"labels": ["low", "hïgh"]}}


def rows(count):
    return {"feats": np.full((count, 3), count), "units": np.arange(count), "tone": [1]}


def test_any_order_gives_the_same_proper_bundle(tmp_path):
    for name, order in (("a.h5", [2, 5, 3]), ("b.h5", [5, 3, 2])):
        with speechpack.Writer(tmp_path / name, STREAMS) as writer:
            for count in order:
                writer.add(f"u{count}", rows(count), transcript="x" * count, speaker="ann", extra={"n": count})
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()
    with speechpack.open(tmp_path / "a.h5") as bundle:
        assert (bundle.ids, bundle.streams["units"].dim, bundle.recipe) == (["u2", "u3", "u5"], 5, None)
        assert (bundle[1].transcript, bundle[1].extra, bundle[1].duration) == ("xxx", {"n": 3}, 0.03)
    assert speechpack.inspect(tmp_path / "a.h5", verify=True)["ok"]
    assert_returnn_agrees(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("id", "change", "message"),
    [
        ("a", {}, "added already"),
        ("nul\0", {}, "NUL"),
        ("b", {"feats": np.ones((2, 4))}, "shape"),
        ("b", {"feats": np.ones((0, 3))}, "no rows"),
        ("b", {"feats": np.full((1, 3), 1e60)}, "too large"),
        ("b", {"tone": [2]}, "within 0..1"),
        ("b", {"units": [0.5]}, "cannot hold"),
        ("b", {"other": [1]}, "give the streams"),
    ],
)
def test_a_refused_utterance_leaves_no_trace(tmp_path, id, change, message):
    with speechpack.Writer(tmp_path / "b.h5", STREAMS) as writer:
        writer.add("a", rows(2))
        with pytest.raises(speechpack.SpeechpackError, match=message):
            writer.add(id, rows(3) | change)
        writer.add("c", rows(1))
    assert contents(tmp_path / "b.h5")["c"][2] == {"feats": [[1, 1, 1]], "units": [0], "tone": [1]}


@pytest.mark.parametrize("error", [ZeroDivisionError, FileNotFoundError])
def test_an_exception_publishes_nothing_and_stays_the_callers(tmp_path, error):
    with pytest.raises(error), speechpack.Writer(tmp_path / "b.h5", STREAMS) as writer:
        writer.add("a", rows(2))
        raise error
    assert list(tmp_path.iterdir()) == []


def test_a_copy_with_a_new_stream(rich_bundle, tmp_path):
    speechpack.split(rich_bundle, tmp_path / "parts", test=5)
    base = speechpack.open(tmp_path / "parts/test.h5")
    with speechpack.Writer(tmp_path / "b.h5", {"pitch": {"dim": 1}}, base=base) as writer:
        for utterance in list(base)[::-1]:
            writer.add(utterance.id, {"pitch": utterance["mel"][:, 0]})
    copied = contents(tmp_path / "b.h5")
    assert all(streams.pop("pitch") == [row[:1] for row in streams["mel"]] for _, _, streams in copied.values())
    assert copied == contents(tmp_path / "parts/test.h5")
    assert speechpack.stats(tmp_path / "b.h5")["train"] == speechpack.stats(base)["train"] != {}
    before = files_in(tmp_path)
    for force, message in ((False, "force=True"), (True, "4 utterances were not added")):
        writing = speechpack.Writer(tmp_path / "b.h5", {"pitch": {"dim": 1}}, base=base, force=force)
        with pytest.raises(speechpack.SpeechpackError, match=message), writing as writer:
            writer.add(base.ids[0], {"pitch": [1.0]})
    assert files_in(tmp_path) == before


def write_timed(path, frame_rate, lengths, durations):
    with speechpack.Writer(path, {"x": {"dim": 1, "frame_rate": frame_rate}}) as writer:
        for number, (length, duration) in enumerate(zip(lengths, durations, strict=True)):
            writer.add(f"u{number}", {"x": np.ones(length)}, duration=duration)


@pytest.mark.parametrize(
    ("frame_rate", "lengths", "durations"),
    [
        (50, [100], [1]),
        (50, [100, 100], [1, 1]),
        (75, [100, 200, 300], [1, 2, 3]),
        (100, [49, 149, 99], [1, 3, None]),
        (80, [431, 862], [5, 10]),
        (16000, [50, 120], [1, 2.4]),
        (-50, [50], [None]),
    ],
)
def test_a_frame_rate_that_the_durations_contradict_is_refused(tmp_path, frame_rate, lengths, durations):
    with pytest.raises(speechpack.SpeechpackError, match=r"'x'.*frame_rate"):
        write_timed(tmp_path / "b.h5", frame_rate, lengths, durations)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("lengths", "durations"),
    [
        pytest.param([4, 49, 151], [0.1, 1, 3], id="the ends"),
        pytest.param([26, 76, 177], [2, 3, 5], id="a long window"),
        pytest.param([1500], [3], id="Whisper's window"),
        pytest.param([400, 400, 400], [1, 3, 12], id="padded or cut"),
        pytest.param([250, 250, 500], [1, 3, 6], id="padded to multiples"),
        pytest.param([50, 100, 500], [1, 2, 1], id="one odd duration"),
        pytest.param([50, 100], [None, None], id="no durations"),
    ],
)
def test_other_framing_and_padding_do_not_contradict_a_frame_rate(tmp_path, lengths, durations):
    write_timed(tmp_path / "b.h5", 50, lengths, durations)
    assert [len(utterance["x"]) for utterance in speechpack.open(tmp_path / "b.h5")] == lengths


def test_a_long_run_with_a_wrong_frame_rate_fails_early(tmp_path):
    lengths = iter(range(100, 400))
    with pytest.raises(speechpack.SpeechpackError, match="about 100 rows a second"):
        write_timed(tmp_path / "b.h5", 50, lengths, np.arange(100, 400) / 100)
    assert len(list(lengths)) > 100


def test_the_bases_durations_check_a_frame_rate(rich_bundle, tmp_path):
    def write_pitch(frame_rate):
        with speechpack.Writer(tmp_path / "b.h5", {"f0": {"dim": 1, "frame_rate": frame_rate}}, base=base) as writer:
            for utterance in list(base)[::-1]:
                writer.add(utterance.id, {"f0": utterance["mel"][:, 0]})

    base = speechpack.open(rich_bundle)
    with pytest.raises(speechpack.SpeechpackError, match="about 12"):
        write_pitch(200)
    write_pitch(125)
