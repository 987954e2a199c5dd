"""Streams that are compressed, or left in the corpus, behave as plain ones do."""

import io
import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
import soundfile
from helpers import (
    EXAMPLE,
    RATE,
    STORES,
    contents,
    files_in,
    returnn_reads,
    run,
    speech,
    with_stores,
    write,
    write_audio,
    write_corpus,
)

import speechpack
from speechpack import transforms
from speechpack.audio.recording import Recording
from speechpack.storage import system


def prepared(corpus, output, store, **options):
    speechpack.prepare(corpus, output, recipe=with_stores(store), **options)
    return output


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    corpus = write_corpus(folder / "corpus", 8, speakers=2)
    write_audio(corpus / "wavs/u003.wav", speech(18))  # it has several blocks in every store
    return {store: prepared(corpus, folder / f"{store}.h5", store) for store in ("plain", *STORES)}


@pytest.fixture
def no_decoding(monkeypatch):
    return lambda: monkeypatch.delattr(Recording, "clip")


def signal_to_noise_db(clean, other):
    return 10 * np.log10(np.square(clean, dtype=float).sum() / np.square(other - clean.astype(float)).sum())


@pytest.mark.parametrize("store", STORES)
def test_rows_are_the_plain_ones_or_as_near_as_promised(bundles, store, either_engine):
    with speechpack.open(bundles["plain"]) as plain, speechpack.open(bundles[store]) as bundle:
        assert store in {stream.store for stream in bundle.streams.values()}
        for ours, theirs in zip(bundle, plain, strict=True):
            assert all((ours[name].dtype, ours[name].shape) == (own.dtype, own.shape) for name, own in theirs.items())
            assert np.abs(ours["mel"] - theirs["mel"]).max() <= (store == "compact") / 64
            if store == "opus":
                assert signal_to_noise_db(theirs["audio"], ours["audio"]) > 12
            else:
                assert np.array_equal(ours["audio"], theirs["audio"]) and np.array_equal(ours.audio(), theirs.audio())


@pytest.mark.parametrize("store", STORES)
def test_a_crop_is_that_of_the_whole(bundles, store):
    bundle = pickle.loads(pickle.dumps(speechpack.open(bundles[store])))
    whole = dict(bundle["u003"])
    for batch in speechpack.batches(bundle, batch_size=8, ids=["u003"], chunk=301, streams=["mel", "audio"]):
        for row, start in enumerate(batch["offsets"]):
            count = batch.lengths["mel"][row]
            assert np.array_equal(batch["mel"][row, :count], whole["mel"][start:][:count])
            assert np.array_equal(
                batch["audio"][row, : 128 * count] * 32768, whole["audio"][128 * start :][: 128 * count]
            )


def test_opus_has_its_bitrate_and_no_click_between_blocks(bundles):
    ours, theirs = (speechpack.open(bundles[store])["u003"]["audio"][:, 0].astype(float) for store in ("opus", "plain"))
    errors = np.abs(ours - theirs)
    for seam in (1 << 17, 2 << 17):
        assert (
            errors[seam - 40 : seam + 40].max()
            < 1.5 * errors[np.r_[seam - 3000 : seam - 40, seam + 40 : seam + 3000]].max()
        )
    with h5py.File(bundles["opus"]) as h5:
        assert 27_000 < 8 * h5["speechpack/utterances/size/audio"][3] / 18 < 36_000


@pytest.mark.parametrize(("rate", "dtype"), [(8000, "float16"), (22050, "float32"), (44100, "int16")])
def test_opus_takes_any_rate_and_type(tmp_path, rate, dtype):
    write_audio(tmp_path / "c/a.wav", speech(1.2))
    settings = {"audio.sample_rate": rate, "streams.audio.dtype": dtype}
    for store in ("plain", "opus"):
        overrides = settings | {"streams.audio.store": store}
        speechpack.prepare(tmp_path / "c", tmp_path / f"{store}.h5", recipe="waveform", overrides=overrides)
    plain, opus = (speechpack.open(tmp_path / f"{store}.h5")[0]["audio"] for store in ("plain", "opus"))
    assert (opus.dtype, opus.shape) == (dtype, plain.shape) and signal_to_noise_db(
        plain, opus
    ) > 8  # it has 10 at 24 kHz


def test_compact_filterbanks_of_real_speech_take_about_a_fifth(tmp_path):
    speechpack.prepare(EXAMPLE, tmp_path / "b.h5", recipe="kaldi-fbank", overrides=["streams.fbank.store=compact"])
    with h5py.File(tmp_path / "b.h5") as h5:
        assert len(h5["speechpack/streams/fbank/encoded"]) < 0.26 * 4 * 80 * h5["speechpack/lengths"][:, 0].sum()


@pytest.mark.parametrize("recipe", ["whisper-80", "tacotron2", "parakeet", "kaldi-mfcc", "w2v-bert"])
def test_the_step_follows_the_recipes_scale(corpus, tmp_path, recipe):
    name = speechpack.load_recipe(recipe)["inputs"]
    name = name if name != "text" else "mel"
    speechpack.prepare(corpus, tmp_path / "plain.h5", recipe=recipe)
    speechpack.prepare(corpus, tmp_path / "compact.h5", recipe=recipe, overrides=[f"streams.{name}.store=compact"])
    options = {"batch_size": 6, "shuffle": False, "pad_to": 100}
    plain, compact = (speechpack.batches(tmp_path / f"{own}.h5", **options)[0][name] for own in ("plain", "compact"))
    assert 0 < np.abs(plain - compact).max() < min(1.01 / 64, plain.std() / 100)


def test_the_blocks_of_a_waveform_are_files_that_other_tools_read(bundles):
    for store, block_rows in {"flac": 1 << 16, "opus": 1 << 17}.items():
        with h5py.File(bundles[store]) as h5:
            data = h5["speechpack/streams/audio/encoded"][: h5["speechpack/utterances/size/audio"][0]].tobytes()
        rows = speechpack.open(bundles[store])[0]["audio"][:, 0]
        assert int.from_bytes(data[:8], "little") == len(rows) < block_rows
        assert np.frombuffer(data[8:40], "<f8")[[0, 2, 3]] == pytest.approx([rows.mean(), rows.min(), rows.max()])
        assert np.abs(soundfile.read(io.BytesIO(data[44:]))[0][: len(rows)] * 32768 - rows).max() <= 0.5


@pytest.mark.parametrize("store", STORES)
def test_returnn_refuses_such_a_bundle_and_it_has_format_2(bundles, tmp_path, store):
    with pytest.raises(KeyError, match="seqLengths"):
        returnn_reads([bundles[store]])
    with h5py.File(bundles[store]) as h5, h5py.File(bundles["plain"]) as plain:
        assert [own["speechpack"].attrs["format_version"] for own in (h5, plain)] == [2, 1]
    speechpack.import_bundle(bundles[store], tmp_path / "shards", shard_size="1GB")
    assert json.loads((tmp_path / "shards/index.json").read_bytes())["format_version"] == 2


@pytest.mark.parametrize("store", STORES)
def test_commands_copy_the_bytes_and_measure_the_rows(bundles, tmp_path, store):
    path, expected = bundles[store], contents(bundles[store])
    speechpack.split(path, tmp_path / "parts", test=2, shard_size="100kB")
    assert contents(tmp_path / "parts/train") | contents(tmp_path / "parts/test") == expected
    with speechpack.Writer(tmp_path / "more.h5", {"x": {"dim": 1}}, base=path) as writer:
        for id in expected:
            writer.add(id, {"x": np.zeros((1, 1))})
    assert all(own[2].items() >= expected[id][2].items() for id, own in contents(tmp_path / "more.h5").items())
    for copy in (tmp_path / "parts/test", tmp_path / "more.h5"):
        assert store in {stream.store for stream in speechpack.open(copy).streams.values()}
        assert speechpack.inspect(copy, verify=True)["ok"]
    for name in ("mel", "audio"):
        rows = np.concatenate([own[2][name] for own in expected.values()])
        found = speechpack.stats(path)["streams"][name]
        np.testing.assert_allclose([found["mean"], found["std"]], [rows.mean(0), rows.std(0)], rtol=1e-5)
    speechpack.export_bundle(path, tmp_path / "wav", format="wav")
    heard = soundfile.read(next(tmp_path.rglob("wav/**/u003.wav")), dtype="int16")[0]
    assert np.array_equal(heard, np.ravel(expected["u003"][2]["audio"])[: len(heard)]) and len(heard) > 17.9 * RATE


@pytest.mark.parametrize("store", ["flac", "source"])
def test_transforms_give_what_they_give_of_plain_rows(bundles, store):
    def first(path):
        chain = [transforms.Speed([0.9, 1.1]), transforms.Noise(path), transforms.Features("kaldi-fbank")]
        return speechpack.batches(path, batch_size=8, streams="fbank", transform=chain)[0]["fbank"]

    assert np.array_equal(first(bundles[store]), first(bundles["plain"]))


def test_a_mix_of_stores_is_read_and_is_plain_once_stored(bundles, tmp_path):
    mix = speechpack.mix(bundles)
    speechpack.import_bundle(mix, tmp_path / "all.h5")
    with speechpack.open(tmp_path / "all.h5") as stored:
        assert {stream.store for stream in stored.streams.values()} == {"plain"} and len(stored) == 40
        for store, path in bundles.items():
            for name, rows in speechpack.open(path)["u003"].items():
                assert np.array_equal(stored[f"{store}/u003"][name], rows)
    report = speechpack.prepare(
        bundles["plain"].with_name("corpus"), tmp_path / "b.h5", recipe=with_stores("plain"), reuse=tmp_path / "all.h5"
    )
    assert report["reused"] == 0


@pytest.mark.parametrize(("old", "new"), [*(("plain", new) for new in STORES), ("flac", "plain"), ("flac", "opus")])
def test_another_store_is_converted_without_decoding_and_equals_a_fresh_run(bundles, no_decoding, old, new):
    corpus, output = bundles[old].with_name("corpus"), bundles[old].with_name(f"{old}-to-{new}.h5")
    no_decoding()
    assert speechpack.prepare(corpus, output, recipe=with_stores(new), reuse=bundles[old])["reused"] == 8
    assert output.read_bytes() == bundles[new].read_bytes()


@pytest.mark.parametrize("old", ["compact", "opus", "source"])
def test_what_a_store_has_lost_is_computed_again(bundles, old):
    corpus, output = bundles[old].with_name("corpus"), bundles[old].with_name(f"{old}-to-plain.h5")
    counts = speechpack.prepare(corpus, output, recipe=with_stores("plain"), reuse=bundles[old])["reused_streams"]
    assert (counts["mel"], counts["audio"]) == ((0, 8) if old == "compact" else (8, 0))
    assert output.read_bytes() == bundles["plain"].read_bytes()


def test_a_store_changes_when_the_corpus_is_gone_unless_that_would_lose_something(corpus, tmp_path):
    path = prepared(corpus, tmp_path / "b.h5", "plain", exclude=["u001"])
    fresh = prepared(corpus, tmp_path / "fresh.h5", "flac", exclude=["u001"])
    corpus.rename(tmp_path / "away")
    assert speechpack.update(path, overrides=["streams.audio.store=flac"])["decisions"]["excluded"] == 1
    assert path.read_bytes() == fresh.read_bytes()
    for source in (corpus, path):
        small = prepared(source, tmp_path / "small", "compact", reuse=path, shard_size="60kB", force=True)
        assert [stream.store for stream in speechpack.open(small).streams.values()][:2] == ["compact", "plain"]
    for bundle, change in {path: "streams.audio.store=source", small: "streams.mel.store=plain"}.items():
        assert "without its corpus" in run("update", bundle, "--set", change, code=1).stderr
    (tmp_path / "away").rename(corpus)
    assert speechpack.update(path)["unchanged"]


@pytest.mark.parametrize("store", ["flac", "opus"])
def test_a_compressed_waveform_is_a_corpus(bundles, tmp_path, store):
    speechpack.prepare(bundles[store], tmp_path / "b.h5", recipe="waveform")
    with speechpack.open(tmp_path / "b.h5") as ours, speechpack.open(bundles[store]) as theirs:
        assert np.array_equal(ours["u003"]["audio"], theirs["u003"]["audio"])


@pytest.mark.parametrize("store", STORES)
def test_damage_is_found_is_not_copied_and_is_repaired(bundles, tmp_path, store):
    corpus, name = shutil.copytree(bundles[store].with_name("corpus"), tmp_path / "corpus"), STORES[store]
    path = prepared(corpus, tmp_path / "b.h5", store)
    whole = path.read_bytes()
    for place in (2, 20, -1):
        with h5py.File(path, "r+") as h5:
            h5[f"speechpack/streams/{name}/encoded"][place] ^= 1
        report = speechpack.inspect(path, verify=True)
        assert report["damaged_streams"] == {"u007" if place < 0 else "u000": [name]}
        assert "damaged" in run("split", path, "-o", tmp_path / "parts", "--test", 1, code=1).stderr
        assert speechpack.update(path, force=True)["reused"] == 7 and path.read_bytes() == whole


@pytest.mark.parametrize("store", ["compact", "flac", "opus"])
def test_any_damaged_byte_gives_rows_of_the_right_shape_or_a_clear_error(corpus, tmp_path, store, either_engine):
    path, name, errors = prepared(corpus, tmp_path / "b.h5", store, limit=1), STORES[store], 0
    with h5py.File(path) as h5:
        offset, size = (own := h5[f"speechpack/streams/{name}/encoded"]).id.get_offset(), len(own)
    whole, shape = path.read_bytes(), speechpack.open(path)[0][name].shape
    for place in offset + np.r_[0:60:4, np.random.default_rng(0).integers(size, size=15)]:
        write(tmp_path / "bad.h5", whole[:place] + bytes([whole[place] ^ 0x95]) + whole[place + 1 :])
        try:
            with speechpack.open(tmp_path / "bad.h5") as bundle:
                assert bundle[0][name].shape == shape
        except speechpack.SpeechpackError as error:
            errors += "'u000' cannot be decoded" in str(error)
    assert errors > 5


def test_sound_in_place_needs_its_corpus_unchanged(corpus, tmp_path):
    path = prepared(corpus, tmp_path / "b.h5", "source")
    write_audio(corpus / "wavs/u002.wav", speech(0.54, 99))
    with pytest.raises(speechpack.SpeechpackError, match="has changed since it was packed"):
        list(speechpack.batches(path, batch_size=6))
    assert speechpack.inspect(path, verify=True)["damaged"] == ["u002"]
    corpus.rename(tmp_path / "moved")
    with pytest.raises(speechpack.SpeechpackError, match="audio_root"):
        speechpack.open(path)[0]["audio"]
    assert len(speechpack.open(path, audio_root=tmp_path / "moved")[0]["audio"])
    assert speechpack.batches(path, batch_size=6, streams="mel")[0]["mel"].any()
    speechpack.split(path, tmp_path / "parts", test=1)
    assert len(files_in(tmp_path / "parts")) == 2


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_a_segment_of_a_long_source_is_read_alone_and_still_checked(tmp_path, monkeypatch, suffix, either_engine):
    sound = np.resize(speech(24), 520 * RATE)  # too large to be read at once
    source = write_audio(tmp_path / f"c/long.{suffix}", sound)
    rows = [{"id": f"s{n}", "file": source.name, "start": n, "end": n + 9, "text": "a b"} for n in (10, 200)]
    speechpack.prepare(
        rows, tmp_path / "b.h5", recipe="waveform", overrides=["streams.audio.store=source"], audio_root=source.parent
    )
    counts, pread = [], system.pread
    monkeypatch.setattr(system, "pread", lambda *arguments: counts.append(len(data := pread(*arguments))) or data)
    assert np.array_equal(speechpack.open(tmp_path / "b.h5")["s200"]["audio"][:, 0], sound[200 * RATE :][: 9 * RATE])
    assert sum(counts) < source.stat().st_size / 5
    sound[205 * RATE] += 1
    write_audio(source, sound)
    with speechpack.open(tmp_path / "b.h5") as bundle:
        assert len(bundle["s10"].audio()) == 9 * RATE
        with pytest.raises(speechpack.SpeechpackError, match="has changed"):
            bundle["s200"].audio()


@pytest.mark.parametrize(
    ("recipe", "change", "message"),
    [
        ("vits", "streams.linear.store=compact", "is for logarithms"),
        ("hifigan", "streams.mel.store=flac", "compact"),
        ("waveform", "streams.audio={store: flac, dtype: float32}", "int16"),
        ("wav2vec2", "streams.audio.store=opus", "standardised"),
        ("waveform", "streams.audio={store: source, folder: clean}", "own audio"),
    ],
)
def test_a_store_that_cannot_hold_a_stream_is_refused(recipe, change, message):
    with pytest.raises(speechpack.SpeechpackError, match=message):
        speechpack.load_recipe(recipe, [change])


@pytest.mark.parametrize("store", STORES)
def test_a_writer_takes_an_encoded_stream_as_a_declaration(bundles, tmp_path, store):
    with speechpack.open(bundles[store]) as base:
        streams = {name: base.streams[name] for name in ("mel", "audio")}
        with speechpack.Writer(tmp_path / "new.h5", streams, base=base) as writer:
            for own in base:
                writer.add(own.id, {name: own[name] for name in streams})
    assert contents(tmp_path / "new.h5") == contents(bundles[store])


def test_sound_in_place_merges_with_another_store(bundles, tmp_path):
    report = speechpack.import_bundle([bundles["source"], bundles["flac"]], tmp_path / "both.h5", prefix=True)
    with speechpack.open(tmp_path / "both.h5") as both:
        assert report["packed"] == 16 and np.array_equal(both[0]["audio"], both[8]["audio"])


def test_an_exact_store_is_no_difference_from_a_recipe(bundles):
    passed = {store for store, path in bundles.items() if speechpack.inspect(path, against=bundles["plain"])["ok"]}
    assert passed == {"plain", "flac", "source"}


def test_converting_without_the_corpus_loses_nothing(corpus, tmp_path):
    bundle, decided = prepared(corpus, tmp_path / "b.h5", "plain"), tmp_path / "decided.h5"
    prepared(corpus, decided, "plain", exclude=["u001"])
    speechpack.split(bundle, tmp_path / "parts", test=2, no_copy=True)
    shutil.rmtree(corpus / "wavs")
    with pytest.raises(speechpack.SpeechpackError, match="convert the bundle alone: speechpack prepare"):
        speechpack.update(bundle, overrides=["streams.audio.store=flac"])
    shutil.rmtree(corpus)
    before, part = files_in(tmp_path), tmp_path / "parts/test.h5"
    with pytest.raises(speechpack.SpeechpackError, match="only exact copy"):
        speechpack.update(bundle, overrides=["streams.audio.store=opus"])
    with pytest.raises(speechpack.SpeechpackError, match="keeps other decisions"):
        prepared(corpus, decided, "flac", reuse=bundle, force=True)
    with pytest.raises(speechpack.SpeechpackError, match="mistyped"):
        prepared(tmp_path / "mistyped", tmp_path / "new.h5", "flac", reuse=bundle)
    with pytest.raises(speechpack.SpeechpackError, match="is being read"):
        prepared(part, bundle, "flac", reuse=part, force=True)
    with pytest.raises(speechpack.SpeechpackError, match="is being read"):
        speechpack.Writer(bundle, {"new": {"dim": 1}}, base=part, force=True).__enter__()
    assert files_in(tmp_path) == before
    assert speechpack.update(bundle, overrides=["streams.audio.store=opus"], force=True)["packed"]
