from collections import Counter

import kaldi_native_io
import numpy as np
import pytest
from helpers import run, run_json, with_kaldi
from returnn.datasets.normalization_data import NormalizationData
from returnn.datasets.util.feature_extraction import ExtractAudioFeatures

import speechpack
from speechpack.bundle.reader import BundleReader
from speechpack.formats.statistics import read_statistics


def frames(path, name="mel", speaker=None):
    with speechpack.open(path) as bundle:
        return np.concatenate([u[name] for u in bundle if speaker in (None, u.speaker)]).astype(np.float64)


def assert_describes(figures, rows):
    assert figures["frames"] == len(rows)
    for key in ("mean", "std", "min", "max"):
        np.testing.assert_allclose(figures[key], getattr(rows, key)(axis=0), rtol=1e-9, atol=1e-9)


def test_stored_moments_agree_with_numpy_and_need_no_frames(rich_bundle, monkeypatch):
    rows = {name: frames(rich_bundle, name) for name in ("mel", "audio")}
    symbols = Counter("".join(utterance.transcript for utterance in speechpack.open(rich_bundle)))
    monkeypatch.delattr(BundleReader, "read")
    report = run_json("stats", rich_bundle)
    assert report["streams"].keys() == rows.keys() and report["symbols"]["text"] == symbols
    assert report["durations"]["total_s"] == pytest.approx(22.8)
    for name in rows:
        assert_describes(report["streams"][name], rows[name])


def test_by_speaker(rich_bundle):
    assert_describes(
        speechpack.stats(rich_bundle, by="speaker")["speakers"]["s2"]["streams"]["mel"],
        frames(rich_bundle, speaker="s2"),
    )
    assert "Speaker s2" in run("stats", rich_bundle, "--by", "speaker").stdout


def test_a_mean_far_from_zero(tmp_path):
    rows = 1e9 + np.random.default_rng(0).normal(0, 0.01, (70_000, 3))
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 3, "dtype": "float64"}}) as writer:
        for number, piece in enumerate(np.split(rows, [1, 10, 50_000])):
            writer.add(str(number), {"x": piece})
    np.testing.assert_allclose(
        speechpack.stats(tmp_path / "b.h5")["streams"]["x"]["std"], (rows - 1e9).std(0), rtol=1e-6
    )


@pytest.mark.parametrize("format", ["npz", "json", "kaldi", "returnn", "returnn-hdf", "mxnet"])
def test_normalize_reads_every_format_back(rich_bundle, tmp_path, format):
    run("stats", rich_bundle, "-o", tmp_path / "s", "--format", format)
    batch = speechpack.batches(rich_bundle, batch_size=40, shuffle=False, normalize=tmp_path / "s")[0]
    rows = frames(rich_bundle)
    expected = (rows - rows.mean(0)) / rows.std(0, ddof=format == "mxnet")
    np.testing.assert_allclose(batch["mel"][batch["mel_mask"]], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["s.npz", "s.json", "s.ark"])
def test_statistics_by_speaker_normalise_each_speaker(rich_bundle, tmp_path, name):
    speechpack.stats(rich_bundle, by="speaker", output=tmp_path / name)
    batch = speechpack.batches(rich_bundle, batch_size=40, shuffle=False, normalize=tmp_path / name)[0]
    own = batch["mel"][1::4][batch["mel_mask"][1::4]]
    np.testing.assert_allclose([own.mean(0), own.std(0) - 1], 0, atol=1e-4)


@with_kaldi
def test_the_toolkits_load_their_files(rich_bundle, tmp_path):
    rows = frames(rich_bundle)
    for format in ("kaldi", "returnn", "returnn-hdf"):
        speechpack.stats(rich_bundle, output=tmp_path / format, format=format)
    cmvn = kaldi_native_io.DoubleMatrix.read(str(tmp_path / "kaldi")).numpy()
    np.testing.assert_allclose(cmvn, [[*rows.sum(0), len(rows)], [*(rows**2).sum(0), 0]])
    data = NormalizationData(str(tmp_path / "returnn-hdf"))
    np.testing.assert_allclose([data.inputMean, data.inputVariance], [rows.mean(0), rows.var(0)])
    files = {"norm_mean": str(tmp_path / "returnn.mean.txt"), "norm_std_dev": str(tmp_path / "returnn.std_dev.txt")}
    extractor = ExtractAudioFeatures(num_feature_filters=12, **files)
    np.testing.assert_allclose([extractor.norm_mean, extractor.norm_std_dev], [rows.mean(0), rows.std(0)], rtol=1e-6)


def test_our_files_agree_with_those_of_the_tools_themselves(shared, tmp_path):
    foreign = shared / "foreign"
    speechpack.import_bundle(foreign / "kaldi/feats.ark", tmp_path / "b.h5")
    for source, format, theirs in [
        (tmp_path / "b.h5", "mxnet", "mxnet/train.stats"),
        (tmp_path / "b.h5", "kaldi", "kaldi/cmvn_global.mat"),
        (tmp_path / "b.h5", "kaldi", "kaldi/cmvn_global.txt"),
        (foreign / "returnn/spec_stereo.hdf", "returnn-hdf", "returnn/stereo_norm.hdf"),
        (foreign / "returnn/spec_stereo.hdf", "returnn", "returnn/stats.mean.txt"),
    ]:
        speechpack.stats(source, output=tmp_path / format, format=format)
        ours, theirs = (list(read_statistics(path).values()) for path in (tmp_path / format, foreign / theirs))
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(one[None], other[None], rtol=1e-4)
    assert (tmp_path / "mxnet").read_bytes()[:12] == (foreign / "mxnet/train.stats").read_bytes()[:12]


def test_statistics_never_replace_a_bundle(rich_bundle, example_bundle):
    for output in (rich_bundle, example_bundle):
        assert "would be lost" in run("stats", rich_bundle, "-o", output, code=1).stderr


def test_a_file_that_fits_two_streams_needs_a_choice(tmp_path):
    with speechpack.Writer(tmp_path / "b.h5", {"noisy": {"dim": 2}, "clean": {"dim": 2}}) as writer:
        writer.add("a", {"noisy": np.eye(2), "clean": 5 * np.eye(2)})
    speechpack.stats(tmp_path / "b.h5", streams="clean", output=tmp_path / "s.mat")
    with pytest.raises(speechpack.SpeechpackError, match="say which"):
        speechpack.batches(tmp_path / "b.h5", batch_size=1, normalize=tmp_path / "s.mat")
    batch = speechpack.batches(tmp_path / "b.h5", batch_size=1, normalize={"clean": tmp_path / "s.mat"})[0]
    assert batch["clean"].tolist() == [[[1, -1], [-1, 1]]]
