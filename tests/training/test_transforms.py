"""Transforms, and the options that shape an epoch around them."""

import multiprocessing
import pickle
from collections import Counter

import numpy as np
import pytest
from helpers import RATE, START_METHODS, speech, write_audio, write_corpus
from hypothesis import given, settings
from hypothesis import strategies as st

import speechpack
from speechpack import transforms as T


@pytest.fixture(scope="module")
def bundle(rich_bundle):
    return speechpack.open(rich_bundle)


@pytest.fixture(scope="module")
def noises(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noises")
    for number, seconds in enumerate((0.2, 3)):
        write_audio(folder / f"c/{number}.wav", 0.3 * np.sin(2 * np.pi * 1000 * np.arange(seconds * 8000) / 8000), 8000)
    speechpack.prepare(folder / "c", folder / "n.h5", recipe="waveform", overrides=["audio.sample_rate=8000"])
    return speechpack.open(folder / "n.h5")


def tag(arrays, rng):
    return arrays | {"draw": rng.random(), "voiced": arrays["audio"][:, 0] > 0}


def same(one, other):
    have_same_rows = one.ids == other.ids and getattr(one, "reference_ids", 0) == getattr(other, "reference_ids", 0)
    return have_same_rows and one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def rows_of(batches, name):
    return {id: rows[mask] for b in batches for id, rows, mask in zip(b.ids, b[name], b.masks[name], strict=True)}


def augmented(bundle, noises, **options):
    parts = {"a": bundle.select("id < 'u008'"), "b": bundle.select("id > 'u033'")}
    both = speechpack.mix(parts, repeat={"b": 2}, same_speakers=True)
    chain = [T.Speed([0.8, 1, 1.2]), T.Gain(), T.Noise(noises), tag, T.Features("kaldi-fbank"), T.SpecAugment()]
    return speechpack.batches(both, **{"transform": chain, "reference": "speaker"} | options)


SIZES = st.one_of(
    st.fixed_dictionaries({"batch_size": st.integers(2, 9)}, optional={"crop": st.integers(5, 40)}),
    st.fixed_dictionaries({"max_frames": st.integers(220, 500)}, optional={"max_batch_size": st.integers(2, 5)}),
)


@settings(max_examples=15)
@given(SIZES, st.integers(0, 3), st.integers(1, 3), st.booleans(), st.sampled_from(["bucketed", "random", "ascending"]))
def test_an_epoch_is_whole_within_its_bounds_repeats_itself_and_resumes(
    bundle, noises, size, epoch, ranks, balance, order
):
    options = size | {"epoch": epoch, "world_size": ranks, "balance_ranks": balance, "order": order}
    per_rank = [list(augmented(bundle, noises, rank=rank, **options)) for rank in range(ranks)]
    batches = [batch for own in per_rank for batch in own]
    expected = {f"a/u{n:03}": 1 for n in range(8)} | {f"b/u{n:03}": 2 for n in range(34, 40)}
    assert Counter(id for batch in batches for id in batch.ids) == expected
    for batch in batches:
        assert batch["fbank"][..., 0].size <= size.get("max_frames", np.inf) and "mel" not in batch
        assert len(batch.ids) <= size.get("max_batch_size", size.get("batch_size", 99))
        assert np.array_equal(batch["speaker"], batch["reference_speaker"])
        assert all(ours != theirs for ours, theirs in zip(batch.ids, batch.reference_ids, strict=True))
    # The generator depends on nothing that the batching decides.
    draws = sorted(draw for batch in batches for draw in batch["draw"])
    assert draws == sorted(augmented(bundle, noises, batch_size=20, epoch=epoch, reference=None)[0]["draw"])
    assert len(set(draws)) == 20
    again, k = pickle.loads(pickle.dumps(augmented(bundle, noises, **options))), len(per_rank[0]) // 2
    assert {len(own) for own in per_rank} == {len(again)}
    assert all(same(*pair) for pair in zip(again[k:], per_rank[0][k:], strict=True))


@pytest.mark.parametrize("method", START_METHODS)
def test_another_process_gives_the_same(bundle, noises, method):
    batches = augmented(bundle, noises, max_frames=300, epoch=3)
    ours = list(batches)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert all(same(*pair) for pair in zip(pool.apply(list, [batches[1:]]), ours[1:], strict=True))


def test_speed_gain_and_noise_do_what_they_say(bundle, noises):
    def heard(transform, **options):
        return rows_of(
            speechpack.batches(bundle, batch_size=8, streams="audio", transform=transform, **options), "audio"
        )

    clean = {u.id: u.audio()[:, None] for u in bundle}
    factors = [
        {id: round(len(clean[id]) / len(own), 2) for id, own in heard(T.Speed(), epoch=n).items()} for n in (0, 1)
    ]
    assert set(factors[0].values()) == {0.9, 1.0, 1.1} and factors[0] != factors[1]
    tone = T.Speed(1.25)({"audio": np.sin(2 * np.pi * 400 * np.arange(RATE) / RATE)}, np.random.default_rng(0))["audio"]
    np.testing.assert_allclose(tone[99:-99], np.sin(2 * np.pi * 500 * np.arange(12800) / RATE)[99:-99], atol=1e-3)
    np.testing.assert_allclose(heard(T.Gain(20))["u003"], 10 * clean["u003"], rtol=1e-6)
    ratios = []
    for id, noisy in heard(T.Noise(noises, snr_db=(10, 20))).items():
        added = (noisy - clean[id])[:, 0]
        ratios.append(10 * np.log10(np.mean(clean[id] ** 2) / np.mean(added**2)))
        assert np.abs(np.fft.rfft(added, RATE)).argmax() == 1000
    assert 10 <= min(ratios) < 12 and 18 < max(ratios) <= 20
    assert 10 < sum(np.array_equal(own, clean[id]) for id, own in heard(T.Noise(noises, probability=0.5)).items()) < 30


@pytest.mark.parametrize("recipe", ["kaldi-fbank", "hifigan-train", "tacotron2"])
def test_features_are_those_of_the_front_end(bundle, recipe):
    expected = speechpack.FrontEnd(recipe).features(bundle["u004"].audio(), RATE)
    main = next(name for name, rows in expected.items() if rows.shape[1] == 80)
    batches = speechpack.batches(
        bundle, batch_size=3, streams=[main, "text"], transform=T.Features(recipe), ids=bundle.ids[:5]
    )
    np.testing.assert_array_equal(rows_of(batches, main)["u004"], expected[main])
    assert "audio" not in batches[0]


def test_windows_of_made_features_keep_step_with_the_audio(bundle):
    chain = [T.Speed(0.9), T.Features("hifigan-train")]
    whole = speechpack.batches(bundle, batch_size=4, transform=chain, ids=bundle.ids[:4])
    mels, audio = rows_of(whole, "mel"), rows_of(whole, "audio")
    for mode in ({"crop": 8}, {"bptt": 8}):
        for batch in speechpack.batches(bundle, batch_size=4, transform=chain, ids=bundle.ids[:4], **mode):
            for row, (id, start) in enumerate(zip(batch.ids, batch["offsets"], strict=True)):
                assert np.array_equal(batch["mel"][row][batch.masks["mel"][row]], mels[id][start:][:8])
                assert np.array_equal(batch["audio"][row][batch.masks["audio"][row]], audio[id][256 * start :][:2048])


def test_masks_and_normalising_by_utterance(bundle):
    batch = speechpack.batches(bundle, batch_size=8, transform=T.Normalize(), order="random")[0]
    for rows, mask in zip(batch["mel"], batch.masks["mel"], strict=True):
        np.testing.assert_allclose([rows[mask].mean(0), rows[mask].std(0) - 1], 0, atol=1e-4)
        assert not rows[~mask].any()
    masked = rows_of(speechpack.batches(bundle, batch_size=8, transform=T.SpecAugment(frequency_width=3)), "mel")
    changes = [masked[u.id] != u["mel"] for u in bundle]
    assert 0.15 < max(own.all(1).mean() for own in changes) <= 0.2 and 3 < max(own.all(0).sum() for own in changes) <= 6
    assert np.unique(masked["u000"][changes[0]]) == pytest.approx([bundle[0]["mel"].mean()])


def test_a_transform_of_the_users_can_call_ours_and_write_in_place(bundle):
    def own(arrays, rng):
        arrays["audio"] *= 0.5
        return T.Features("kaldi-fbank")(arrays, rng)

    batch = speechpack.batches(bundle, batch_size=2, shuffle=False, transform=own)[0]
    expected = speechpack.FrontEnd("kaldi-fbank").features(bundle[0].audio() / 2)["fbank"]
    np.testing.assert_array_equal(rows_of([batch], "fbank")["u000"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": T.Speed(), "streams": ["audio", "mel"]}, "no longer fits"),
        ({"transform": T.Gain(), "streams": "mel"}, "Gain needs a waveform"),
        ({"transform": T.SpecAugment(), "streams": "audio"}, "put Features before it"),
        ({"transform": [T.Features("kaldi-fbank"), T.Speed()]}, "Features after them"),
        ({"transform": T.Features("kaldi-fbank"), "normalize": {"fbank": True}}, "put Normalize"),
        ({"transform": T.Gain}, "is no transform"),
        ({"transform": lambda arrays, rng: None}, "must return a dict"),
        ({"transform": lambda arrays, rng: {"mel": arrays["mel"].T}}, "with time first"),
        ({"transform": lambda arrays, rng: {"mel": arrays["mel"].repeat(9, 0)}}, "longer than max_frames"),
        ({"transform": lambda arrays, rng: {"mel": arrays["mel"][1:]}, "crop": 4}, "windows do not fit"),
        ({"pad_to": 50}, "above pad_to .50.; raise it, or .* skip_long"),
        ({"pad_to": {"mell": 50}}, "did you mean 'mel'"),
        ({"max_frames": None, "batch_size": 2, "skip_long": True}, "needs max_frames or pad_to"),
    ],
)
def test_what_cannot_be_done_is_said(bundle, options, message):
    with pytest.raises(speechpack.UsageError, match=message):
        list(speechpack.batches(bundle, **{"max_frames": 400} | options))


def test_long_utterances_are_left_out_and_counted(bundle):
    long = [u.id for u in bundle if len(u["mel"]) > 80]
    for limit in ({"max_frames": 80}, {"batch_size": 4, "pad_to": 80}):
        with pytest.warns(match=f"leaves out {len(long)} of 40"):
            batches = speechpack.batches(bundle, skip_long=True, reference="speaker", **limit)
        assert batches.left_out == long and sorted([*long, *(id for b in batches for id in b.ids)]) == bundle.ids
        assert not {id for batch in batches for id in batch.reference_ids} & {*long}
    part = batches[0].divide(2)[1]
    assert (part["mel"].shape[1], part["audio"].shape[1], part["reference_mel"].shape[1]) == (80, 80 * 128, 80)


def test_references_are_whole_vary_and_stay_among_the_ids(bundle):
    def references(**options):
        batch = speechpack.batches(bundle, batch_size=40, shuffle=False, reference="speaker", crop=8, **options)[0]
        for id, rows, length in zip(
            batch.reference_ids, batch["reference_mel"], batch.lengths["reference_mel"], strict=True
        ):
            assert np.array_equal(rows[:length], bundle[id]["mel"])
        return batch.reference_ids

    assert references() != references(epoch=1)
    with pytest.warns(match="reference leaves out 1 of 40"):
        assert references(ids=["u000", "u004", "u001"]) == ["u004", "u000"]


@pytest.mark.parametrize("options", [{}, {"skip_long": True, "pad_to": 5}])
def test_no_utterance_is_its_own_reference(tmp_path, options):
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1}}) as writer:
        for id in ("a1", "a2", "b1", "c1", "c9", "_1", "_2"):
            writer.add(id, {"x": np.zeros(int(id[1]))}, speaker=id[0].strip("_"))
    with pytest.warns(match="leaves out"):
        batches = speechpack.batches(tmp_path / "b.h5", batch_size=9, reference="speaker", **options)
    pairs = {"a1": "a2", "a2": "a1"} | ({} if options else {"c1": "c9", "c9": "c1"})
    assert dict(zip(batches[0].ids, batches[0].reference_ids, strict=True)) == pairs
    assert batches.left_out == ["_1", "_2", "b1"] + (["c1", "c9"] if options else [])
    with pytest.raises(speechpack.UsageError, match="none has another"):
        speechpack.batches(tmp_path / "b.h5", batch_size=9, reference="speaker", ids=["a1", "b1"], **options)


def test_balanced_ranks_hardly_wait(tmp_path):
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1}}) as writer:
        for number, frames in enumerate(np.random.default_rng(0).integers(10, 300, 1000)):
            writer.add(f"u{number}", {"x": np.zeros(frames)})

    def idle(**options):
        ranks = [speechpack.batches(tmp_path / "b.h5", batch_size=8, rank=n, world_size=4, **options) for n in range(4)]
        work = np.array([[batch["x"].size for batch in own] for own in ranks])
        assert abs(np.corrcoef(work[0], range(work.shape[1]))[0, 1]) < 0.5  # the steps are still shuffled
        return 1 - work.mean() / work.max(axis=0).mean()

    assert idle(balance_ranks=True) < 0.05 and idle() > 0.25


def test_a_batch_that_is_rebuilt_from_its_items_keeps_its_ids(bundle):
    batch = speechpack.batches(bundle, batch_size=4, transcripts=True, reference="speaker")[0]
    rebuilt = pickle.loads(pickle.dumps(type(batch)({key: values.copy() for key, values in batch.items()})))
    assert (rebuilt.ids, rebuilt.transcripts) == (batch.ids, [bundle[id].transcript for id in batch.ids])
    assert rebuilt.divide(2)[1].reference_ids == batch.reference_ids[2:] and not hasattr(rebuilt, "to")


def test_whisper_is_padded_with_each_utterances_own_floor(tmp_path):
    corpus = write_corpus(tmp_path / "c", 3)
    speechpack.prepare(corpus, tmp_path / "b.h5", recipe="whisper-80", overrides=["streams.audio={kind: waveform}"])
    front_end = speechpack.FrontEnd("whisper-80", ["audio.length=32000"])
    for options in ({}, {"transform": T.Features("whisper-80")}, {"transform": lambda arrays, rng: arrays}):
        batch = speechpack.batches(tmp_path / "b.h5", batch_size=3, pad_to=200, **options)[0]
        for id, rows in zip(batch.ids, batch["mel"], strict=True):
            expected = front_end.features(corpus / f"wavs/{id}.wav")["mel"]
            np.testing.assert_allclose(rows, expected, atol=1e-6)


@pytest.mark.parametrize("samples", [400, 7999, 8000, 8039, 8121, 15700, 15900, 16000])
def test_whisper_is_padded_exactly_wherever_the_sound_ends_and_after_a_split(tmp_path, samples, either_engine):
    for name in "ab":
        write_audio(tmp_path / f"c/{name}.wav", speech(1, "ab".index(name))[:samples])
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", recipe="whisper-128")
    speechpack.split(tmp_path / "b.h5", tmp_path / "s", parts={"train": ["a"], "test": ["b"]})
    expected = speechpack.FrontEnd("whisper-128", ["audio.length=16000"]).features(tmp_path / "c/b.wav")["mel"]
    batch = speechpack.batches(tmp_path / "s/test.h5", batch_size=1, pad_to=100)[0]
    np.testing.assert_allclose(batch["mel"][0], expected, atol=1e-5)


def test_a_room_adds_its_echo_and_delays_nothing(bundle, tmp_path):
    response = np.zeros(4000)
    response[[700, 1500]] = 0.8, 0.4
    write_audio(tmp_path / "r/room.wav", response)
    speechpack.prepare(tmp_path / "r", tmp_path / "r.h5", recipe="waveform")
    heard = speechpack.batches(bundle, batch_size=8, streams="audio", transform=T.Reverb(tmp_path / "r.h5"))
    for id, samples in rows_of(heard, "audio").items():
        dry = bundle[id].audio()
        wet = dry + 0.5 * np.pad(dry, (800, 0))[: len(dry)]
        np.testing.assert_allclose(samples.ravel(), wet * np.linalg.norm(dry) / np.linalg.norm(wet), atol=1e-4)
    assert "mel" not in speechpack.batches(bundle, batch_size=1, transform=T.Reverb(tmp_path / "r.h5"))[0]


def test_standardised_samples_are_no_sound_to_make_features_of(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "b.h5", recipe="wav2vec2")
    with pytest.raises(speechpack.UsageError, match="needs a waveform"):
        speechpack.batches(tmp_path / "b.h5", batch_size=2, transform=T.Features("kaldi-fbank"))
    with speechpack.open(tmp_path / "b.h5") as bundle:
        assert bundle[0]["audio"].std() == pytest.approx(1, abs=1e-3) and np.abs(bundle[0].audio()).max() < 1


def test_columns_follow_their_rows(tmp_path):
    write_corpus(tmp_path / "c", 6)
    rows = [{"file": f"wavs/u00{n}.wav", "text": "a", **({"language": f"l{n}"} if n else {})} for n in range(6)]
    speechpack.prepare(rows, tmp_path / "b.h5", audio_root=tmp_path / "c")
    mixed = speechpack.mix({"x": tmp_path / "b.h5"})
    for batch in speechpack.batches(mixed, batch_size=4, columns=["language", "duration", "speaker"]):
        for part in (batch, *batch.divide(2), pickle.loads(pickle.dumps(batch))):
            assert part.columns["language"] == [None if id.endswith("0") else f"l{id[-1]}" for id in part.ids]
            assert part.columns["duration"] == [mixed[id].duration for id in part.ids]
            assert part.columns["speaker"] == [None] * len(part.ids)
    with pytest.raises(speechpack.UsageError, match="language"):
        speechpack.batches(mixed, batch_size=4, columns="langauge")


@pytest.mark.parametrize(("temperature", "ratio"), [(1, 4), (2, 2), (float("inf"), 1)])
def test_a_temperature_evens_the_hours_of_corpora_out(tmp_path, temperature, ratio):
    for name, count, seconds in (("big", 16, 0.4), ("small", 8, 0.2)):
        for number in range(count):
            write_audio(tmp_path / f"{name}/{number}.wav", speech(seconds, number))
        speechpack.prepare(tmp_path / name, tmp_path / f"{name}.h5", recipe="waveform")
    mixed = speechpack.mix({name: tmp_path / f"{name}.h5" for name in ("big", "small")}, temperature=temperature)
    seconds = Counter()
    for id in (
        id for epoch in range(6) for own in speechpack.batches(mixed, batch_size=8, epoch=epoch) for id in own.ids
    ):
        seconds[id.partition("/")[0]] += mixed[id].duration
    assert seconds["big"] / seconds["small"] == pytest.approx(ratio, rel=0.02)
    assert seconds.total() == pytest.approx(6 * 8, rel=0.02)


def test_a_copy_of_the_audio_is_cropped_with_it_and_stale_streams_go(bundle):
    batch = speechpack.batches(bundle, batch_size=4, crop=8, transform=lambda own, rng: own | {"clean": own["audio"]})[
        0
    ]
    assert np.array_equal(batch["clean"], batch["audio"])
    assert "codes" in speechpack.batches(bundle, batch_size=1, transform=T.Features("hifigan"))[0]
    assert "codes" not in speechpack.batches(bundle, batch_size=1, transform=T.Features("tacotron2"))[0]


def test_noise_that_is_padded_with_zeros_is_still_heard(bundle, tmp_path):
    write_audio(tmp_path / "n/a.wav", np.concatenate([speech(0.2), np.zeros(5 * RATE, np.int16)]))
    speechpack.prepare(tmp_path / "n", tmp_path / "n.h5", recipe="waveform")
    noisy = speechpack.batches(bundle, batch_size=8, streams="audio", transform=T.Noise(tmp_path / "n.h5", 10))
    for id, samples in rows_of(noisy, "audio").items():
        clean = bundle[id].audio()
        assert np.sum(clean**2) / np.sum((samples.ravel() - clean) ** 2) == pytest.approx(10, rel=0.01)
