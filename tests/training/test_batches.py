import multiprocessing
import os
import pickle
import shutil
import threading
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from helpers import START_METHODS, STORES, with_stores
from hypothesis import given
from hypothesis import strategies as st

import speechpack


@pytest.fixture(scope="module")
def bundle(rich_bundle):
    return speechpack.open(rich_bundle)


@pytest.fixture(scope="module")
def in_each_store(bundle, rich_bundle):
    """With the corpus of `rich_bundle`, in one file or in shards."""
    corpus, sizes = rich_bundle.with_name("corpus"), {"compact": "44kB", "flac": "100kB"}
    for store in STORES:
        speechpack.prepare(corpus, corpus.with_name(store), recipe=with_stores(store), shard_size=sizes.get(store))
    return {"plain": bundle} | {store: speechpack.open(corpus.with_name(store)) for store in STORES}


def same(one, other):
    return one.ids == other.ids and one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def frames_in(batch, options):
    """Each frame that a batch trains on, as (id, position, values)."""
    if "frames" in options:
        return list(zip(batch.ids, batch["offsets"].tolist(), batch["mel"], strict=True))
    offsets = batch.get("offsets", np.zeros(len(batch.ids), int)) - options.get("overlap", 0)
    assert (batch.masks["mel"].sum(1) == batch.lengths["mel"]).all()
    return [(batch.ids[r], int(offsets[r] + t), batch["mel"][r, t]) for r, t in np.argwhere(batch["mel_mask"])]


SIZES = st.one_of(
    st.fixed_dictionaries({"batch_size": st.integers(2, 50)}),
    st.fixed_dictionaries({"max_frames": st.integers(220, 900)}),
)
WINDOWS = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"reduction_factor": st.integers(2, 4)}),
    st.fixed_dictionaries({"chunk": st.integers(9, 70)}),
    st.fixed_dictionaries({"bptt": st.integers(9, 70), "overlap": st.integers(0, 12)}),
)
MODES = st.one_of(
    st.builds(dict.__or__, SIZES, WINDOWS),
    st.fixed_dictionaries({"frames": st.integers(30, 900), "buffer_frames": st.integers(1, 2000)}),
)
ORDERS = st.sampled_from(["stored", "ascending", "descending", "random", "bucketed", "shards"])


@given(st.sampled_from(["plain", *STORES]), MODES, ORDERS, st.integers(0, 3), st.integers(1, 3), st.integers(1, 2))
def test_every_mode_gives_each_frame_once_repeats_itself_and_resumes(
    in_each_store, store, mode, order, seed, ranks, sub_epochs
):
    bundle, streams = in_each_store[store], ["mel"] if "frames" in mode else ["mel", "audio"]
    stored, seen = {utterance.id: utterance["mel"] for utterance in bundle}, Counter()
    sounds = {utterance.id: utterance["audio"].reshape(-1, 128) / 32768 for utterance in bundle}
    for epoch in range(sub_epochs, 2 * sub_epochs):
        options = dict(
            mode, order=order, seed=seed, epoch=epoch, sub_epochs=sub_epochs, world_size=ranks, streams=streams
        )
        per_rank = [speechpack.batches(bundle, rank=rank, **options) for rank in range(ranks)]
        assert len({len(sequence) for sequence in per_rank}) == 1
        for batch in (batch for sequence in per_rank for batch in sequence):
            frames = frames_in(batch, options)
            seen.update((id, position) for id, position, _ in frames)
            assert np.array_equal([values for *_, values in frames], [stored[id][n] for id, n, _ in frames])
            if "audio" in streams and frames:
                heard = batch["audio"][batch["audio_mask"]].reshape(-1, 128)
                assert np.array_equal(heard, [sounds[id][n] for id, n, _ in frames])
            assert 0 < len(batch.ids) <= mode.get("batch_size", mode.get("frames", 1000))
            assert batch["mel"][..., 0].size <= mode.get("max_frames", np.inf)
        again, k = pickle.loads(pickle.dumps(speechpack.batches(bundle, **options))), len(per_rank[0]) // 2
        assert all(same(*pair) for pair in zip(again[k:], list(per_rank[0])[k:], strict=True))
    assert seen == Counter((id, n) for id, rows in stored.items() for n in range(len(rows)))


def test_orders_and_selections(bundle):
    def ids(**options):
        return [id for batch in speechpack.batches(bundle, batch_size=6, **options) for id in batch.ids]

    def lengths(**options):
        return [len(bundle[id]["mel"]) for id in ids(**options)]

    assert ids(shuffle=False) == bundle.ids
    assert lengths(order="ascending") == sorted(lengths()) == lengths(order="descending")[::-1]
    assert ids() == ids(seed=0, epoch=0) != ids(epoch=1) != ids(seed=1)
    assert ids(ids=["u007", "u002"], shuffle=False) == ["u007", "u002"]
    assert 900 < sum(lengths(max_total_frames=1000)) <= 1000
    assert len(ids(drop_last=True)) == 36 and set(ids(drop_last=True)) != set(ids(drop_last=True, epoch=1))
    assert [len(ids(drop_last=True, world_size=4, rank=rank)) for rank in range(4)] == [6] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of batch_size"),
        ({"max_frames": 50}, r"'u\d+' takes \d+ frames"),
        ({"batch_size": 1, "world_size": 3}, "3 ranks cannot"),
        ({"batch_size": 8, "world_size": 41, "bptt": 5}, "41 ranks cannot"),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 2, "streams": ["mell"]}, "did you mean 'mel'"),
        ({"batch_size": 2, "ids": ["u001", "u001"]}, "twice"),
        ({"batch_size": 2, "sort_by": "audio", "bptt": 100}, "multiples"),
        ({"frames": 8, "streams": ["mel", "text"]}, "does not have a row for each frame"),
        ({"batch_size": 2, "normalize": {"text": True}}, "no mean"),
        ({"batch_size": 2, "normalize": (0, 1)}, "dict by stream"),
        ({"batch_size": 2, "max_total_frames": 3}, "no utterance"),
    ],
)
def test_what_cannot_be_done_is_said_at_once(bundle, options, message):
    with pytest.raises(speechpack.SpeechpackError, match=message):
        speechpack.batches(bundle, **options)


def test_bucketing_pads_little_and_changes_companions(tmp_path):
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 2}}) as writer:
        for number, frames in enumerate(np.random.default_rng(0).integers(86, 862, 1310)):  # 2 hours of 1 to 10 s
            writer.add(f"u{number}", {"x": np.zeros((frames, 2))})
    first, second = (list(speechpack.batches(tmp_path / "b.h5", batch_size=32, epoch=epoch)) for epoch in (0, 1))
    assert 1 - sum(b["x_mask"].sum() for b in first) / sum(b["x_mask"].size for b in first) < 0.05
    before, after = ({id: set(b.ids) - {id} for b in epoch for id in b.ids} for epoch in (first, second))
    assert np.mean([len(before[id] & after[id]) / len(before[id]) for id in before]) < 0.6


def test_types_and_each_streams_own_silence(bundle):
    batch = speechpack.batches(bundle, batch_size=2, shuffle=False)[0]
    assert {name: batch[name].dtype.name for name in batch.lengths} == dict.fromkeys(
        ["mel", "audio"], "float32"
    ) | dict.fromkeys(["codes", "text", "speaker"], "int64")
    assert [batch[name][0, -1].ravel()[0] for name in ("mel", "audio", "codes")] == [np.log(np.float32(1e-5)), 0, 128]
    np.testing.assert_array_equal(batch["audio"][1], bundle[1]["audio"] / 32768)
    other = speechpack.batches(
        bundle, batch_size=2, shuffle=False, pad={"codes": -100}, time_first=True, one_hot="text"
    )[0]
    np.testing.assert_array_equal(other["mel"], batch["mel"].swapaxes(0, 1))
    np.testing.assert_array_equal(other["text"].argmax(-1), batch["text"].T)
    assert other["codes"][-1, 0] == -100


def test_min_max_bins_are_padded_with_each_utterances_own_zero(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "b.h5", recipe="samplernn", overrides=["streams.audio.frame_size=2"])
    batch = speechpack.batches(tmp_path / "b.h5", batch_size=6, shuffle=False, bptt=64, overlap=4)[0]
    for id, rows in zip(batch.ids, batch["audio"], strict=True):
        samples = speechpack.FrontEnd("waveform").features(corpus / f"wavs/{id}.wav")["audio"].astype(float)
        assert (rows[:4] == int(-samples.min() / np.ptp(samples) * 255)).all()


def test_normalize(bundle, tmp_path):
    batch = speechpack.batches(bundle, batch_size=40, normalize=True)[0]
    real = batch["mel"][batch["mel_mask"]]
    np.testing.assert_allclose([real.mean(0), real.std(0) - 1], 0, atol=1e-4)
    np.testing.assert_array_equal(batch["audio"], speechpack.batches(bundle, batch_size=40)[0]["audio"])
    assert (batch["mel"][~batch["mel_mask"]] <= real.min(0)).all()
    given = speechpack.batches(bundle, batch_size=1, shuffle=False, normalize={"mel": (1, 2), "audio": (0, [0.5])})[0]
    np.testing.assert_allclose(given["mel"][0], (bundle[0]["mel"] - 1) / 2)
    np.testing.assert_allclose(given["audio"][0], bundle[0]["audio"] / 16384)
    with speechpack.Writer(tmp_path / "c.h5", {"x": {"dim": 2, "dtype": "float16"}}) as writer:
        writer.add("a", {"x": [[0.1, 1], [0.1, 3], [0.1, 2]]})
    constant = speechpack.batches(tmp_path / "c.h5", batch_size=1, normalize=True)[0]["x"]
    assert constant.dtype == np.float32 and (constant[..., 0] == 0).all()


def test_tacotron(bundle):
    batch = speechpack.batches(bundle, batch_size=7, order="random", reduction_factor=5, stop_tokens=True)[0]
    parts = batch.divide(3)
    assert [id for part in parts for id in part.ids] == batch.ids and [len(part.ids) for part in parts] == [2, 2, 3]
    for part in (batch, *parts):
        width, lengths = part["mel"].shape[1], part.lengths["mel"]
        assert width == -(-lengths.max() // 5) * 5 == part["audio"].shape[1] / 128
        assert part["text"].shape[1] == part.lengths["text"].max()
        np.testing.assert_array_equal(part["stop_tokens"], np.arange(width) >= lengths[:, None] - 1)


def test_truncated_backpropagation(bundle):
    options = {"ids": ["u000", "u001"], "shuffle": False, "sort_by": "codes", "streams": ["codes", "text"]}
    chunks = list(speechpack.batches(bundle, batch_size=2, bptt=1000, overlap=16, **options))
    assert len(chunks) == -(-len(bundle[1]["codes"]) // 1000)
    assert [bool(chunk["reset"]) for chunk in chunks] == [True] + [False] * (len(chunks) - 1)
    assert (chunks[0]["codes"][:, :16] == 128).all()
    for before, chunk in pairwise(chunks):
        np.testing.assert_array_equal(chunk["codes"][:, :16], before["codes"][:, -16:])
        np.testing.assert_array_equal(chunk["text"], before["text"])
        assert not chunk["codes_mask"][:, :16].any()


def test_context_is_stacked_earliest_first(bundle):
    rows = np.pad(bundle[0]["mel"], ((2, 2), (0, 0)))
    expected = np.concatenate([rows[n : n + len(rows) - 4] for n in range(5)], axis=1)
    options = {"context": 2, "pad": 0, "ids": ["u000"]}
    np.testing.assert_array_equal(speechpack.batches(bundle, batch_size=1, **options)[0]["mel"][0], expected)
    for block in speechpack.batches(bundle, frames=5, buffer_frames=10, **options):
        np.testing.assert_array_equal(block["mel"], expected[block["offsets"]])
    for batch in speechpack.batches(bundle, batch_size=1, chunk=10, chunk_step=4, **options):
        assert batch["offsets"][0] % 4 == 0
        np.testing.assert_array_equal(batch["mel"][batch["mel_mask"]], expected[batch["offsets"][0] :][:10])


def test_frames_are_mixed_across_utterances_with_their_labels(bundle):
    block = speechpack.batches(bundle, frames=64)[0]
    assert len(set(block.ids)) > 15 and set(block) == {"mel", "speaker", "offsets"}
    assert block["speaker"].tolist() == [int(id[1:]) % 4 for id in block.ids]


def test_crops_keep_the_waveform_aligned(bundle):
    first, second = (speechpack.batches(bundle, batch_size=40, shuffle=False, crop=48, epoch=e)[0] for e in (0, 1))
    assert (first["offsets"] != second["offsets"]).any() and first.lengths["mel"].min() < 48
    assert (first["mel"].shape[1], first["audio"].shape[1]) == (48, 48 * 128)
    for row, (utterance, start) in enumerate(zip(bundle, first["offsets"], strict=True)):
        assert first.lengths["mel"][row] == min(48, len(utterance["mel"]))
        np.testing.assert_array_equal(first["mel"][row][first["mel_mask"][row]], utterance["mel"][start:][:48])
        samples = utterance["audio"][start * 128 :][: 48 * 128] / 32768
        np.testing.assert_array_equal(first["audio"][row][first["audio_mask"][row]], samples)


def test_prefetch_raises_in_the_caller_and_stops_with_it():
    def failing():
        yield 1
        raise ZeroDivisionError

    assert list(speechpack.prefetch(range(9))) == list(range(9))
    with pytest.raises(ZeroDivisionError):
        list(speechpack.prefetch(failing()))
    for _ in speechpack.prefetch(iter(int, 1)):
        break
    assert "speechpack-prefetch" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("method", START_METHODS)
def test_other_processes(bundle, rich_bundle, method):
    sequence = speechpack.batches(bundle, batch_size=8, normalize=True)[1:]
    path_bytes = len(pickle.dumps(str(rich_bundle))) + len(pickle.dumps(rich_bundle))
    assert len(pickle.dumps(bundle)) - path_bytes < 400 and len(pickle.dumps(sequence)) < 3000
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert all(same(*pair) for pair in zip(pool.apply(list, (sequence,)), sequence, strict=True))


def test_a_replaced_bundle_gives_the_old_data_or_an_error(rich_bundle, example_bundle, tmp_path):
    sequence = speechpack.batches(shutil.copy(rich_bundle, tmp_path / "b.h5"), batch_size=8)
    before, pickled = sequence[2], pickle.dumps(sequence)
    os.rename(tmp_path / "b.h5", tmp_path / "old.h5")
    shutil.copy(example_bundle, tmp_path / "b.h5")
    assert same(sequence[2], before)
    with pytest.raises(speechpack.SpeechpackError, match="replaced"):
        pickle.loads(pickled)[2]
    sequence = speechpack.batches(tmp_path / "b.h5", batch_size=2)
    shutil.copy(rich_bundle, tmp_path / "b.h5")
    with pytest.raises(speechpack.SpeechpackError, match="changed"):
        sequence[0]


def test_sizes_count_a_stream_that_was_asked_for(bundle):
    assert speechpack.batches(bundle, batch_size=2, streams="audio", crop=512)[0]["audio"].shape == (2, 512, 1)
    batch = speechpack.batches(bundle, batch_size=4, sort_by="audio", crop=512)[0]
    assert batch["mel"].shape == (4, 4, 12) and not (batch["offsets"] % 128).any()
    assert len(speechpack.batches(bundle, batch_size=4, streams="text")[0].divide(2)) == 2
