import numpy as np
import pytest
import soundfile
from helpers import EXAMPLE, RATE, assert_returnn_agrees, speech, write, write_audio
from layout_fixtures import textgrid

import speechpack

PITCH = ["streams.pitch={}"]


def pitch_of(samples, *overrides):
    return speechpack.FrontEnd("whisper-80", [*PITCH, *overrides]).features(samples)["pitch"][:, 0]


@pytest.mark.parametrize(("low", "high", "harmonics"), [(80, 400, (1, 8)), (300, 90, (2, 8)), (55, 640, (1, 2))])
def test_a_glide_is_followed_even_without_its_fundamental(either_engine, low, high, harmonics):
    truth = low * (high / low) ** np.linspace(0, 1, 2 * RATE)
    phase = 2 * np.pi * np.cumsum(truth) / RATE
    found = pitch_of(np.pad(0.1 * sum(np.sin(n * phase) for n in range(*harmonics)), (0, RATE // 2)))
    np.testing.assert_allclose(found[3:197], truth[::160][3:197], rtol=0.02)
    assert not found[204:].any()


def test_no_bright_tone_is_an_octave_low():
    for pitch in range(400, 650, 5):
        tone = sum(np.sin(2 * np.pi * pitch * n * np.arange(4000) / RATE) / n for n in range(1, 8))
        assert np.median(pitch_of(0.2 * tone)) == pytest.approx(pitch, rel=0.02)


def test_noise_is_unvoiced_and_has_no_line_through_it():
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    assert not pitch_of(noise).any() and not pitch_of(noise, "streams.pitch={log: true, interpolate: true}").any()


@pytest.mark.heavy
def test_real_speech_agrees_with_pyin():
    import librosa

    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(EXAMPLE.glob("*.wav"))])
    ours = pitch_of(samples)
    theirs = librosa.pyin(samples, fmin=50, fmax=650, sr=RATE, frame_length=1024, hop_length=160)[0][: len(ours)]
    voiced = (ours > 0) & np.isfinite(theirs)
    assert voiced.sum() > 0.7 * np.isfinite(theirs).sum()
    assert np.mean(np.abs(ours[voiced] / theirs[voiced] - 1) > 0.2) < 0.01


def test_the_logarithm_and_the_lines_through_unvoiced_frames():
    plain = pitch_of(speech(2))
    voiced = np.flatnonzero(plain)
    logs = pitch_of(speech(2), "streams.pitch.log=true")
    np.testing.assert_allclose(logs, np.log(np.where(plain, plain, 1)), rtol=1e-6)
    lines = pitch_of(speech(2), "streams.pitch.interpolate=true")
    np.testing.assert_allclose(lines, np.interp(range(len(plain)), voiced, plain[voiced]), rtol=1e-6)
    assert 0.3 < len(voiced) / len(plain) < 0.9


def test_statistics_and_normalising_count_voiced_frames_alone(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "all", overrides=PITCH, shard_size="30kB")
    speechpack.split(tmp_path / "all", tmp_path, test=1)
    for source in (tmp_path / "all", speechpack.open(tmp_path / "all").select(ids=["u001"]), tmp_path / "train.h5"):
        bundle = source if isinstance(source, speechpack.Bundle) else speechpack.open(source)
        pitch = np.concatenate([utterance["pitch"] for utterance in bundle])
        voiced, report = pitch[pitch > 0], speechpack.stats(source)["streams"]["pitch"]
        assert report["frames"] == len(voiced) < len(pitch) == bundle.lengths["mel"].sum()
        assert report["mean"] + report["std"] + report["min"] == pytest.approx(
            [voiced.mean(), voiced.std(), voiced.min()]
        )
    speechpack.stats(tmp_path / "train.h5", output=tmp_path / "stats.npz")
    for normalize in (True, tmp_path / "stats.npz"):
        batch = speechpack.batches(tmp_path / "test.h5", batch_size=1, normalize=normalize, reduction_factor=7)[0]
        own = speechpack.open(tmp_path / "test.h5")[0]["pitch"]
        own = np.pad(own, ((0, -len(own) % 7), (0, 0)))
        np.testing.assert_allclose(batch["pitch"][0], (own > 0) * (own - voiced.mean()) / voiced.std(), atol=1e-4)
    assert_returnn_agrees(tmp_path / "train.h5")


def test_means_over_each_phone(tmp_path):
    phones = [(0, 0.3, ""), (0.3, 0.604, "HH"), (0.604, 0.6041, "T"), (0.6041, 1.5, "AY"), (1.5, 2, "")]
    for number in range(3):
        write_audio(tmp_path / f"c/{number}.wav", np.pad(speech(1.5, number), (8000, 0)))
        write(tmp_path / f"c/{number}.TextGrid", textgrid({"words": [(0, 2, "hi")], "phones": phones}, 2))
    streams = {"pitch": {}, "energy": {}, "durations": {"kind": "alignment", "output": "durations"}}
    streams |= {
        f"phone_{name}": {"kind": "alignment", "output": "means", "align": name} for name in ("pitch", "energy")
    }
    options = {"recipe": {"extends": "whisper-80", "streams": streams}, "shard_size": "130kB"}
    speechpack.prepare(tmp_path / "c", tmp_path / "b", **options)
    for utterance in speechpack.open(tmp_path / "b"):
        ends = utterance["durations"].cumsum()[:-1]
        pitch, energy = (np.split(utterance[name], ends) for name in ("pitch", "energy"))
        expected = [own[own > 0].mean() if own.any() else 0 for own in pitch]
        assert (
            utterance["phone_pitch"][:, 0] == pytest.approx(expected) and expected[0] == expected[2] == 0 < expected[3]
        )
        assert utterance["phone_energy"][:, 0] == pytest.approx([own.mean() if len(own) else 0 for own in energy])
    assert speechpack.stats(tmp_path / "b")["streams"]["phone_pitch"]["min"][0] > 50
    written = (tmp_path / "b/00001.h5").stat().st_ino
    speechpack.prepare(tmp_path / "c", tmp_path / "b", **options)
    assert (tmp_path / "b/00001.h5").stat().st_ino == written
    with pytest.raises(speechpack.UsageError, match="whose means"):
        speechpack.load_recipe("hifigan", ["streams.m={kind: alignment, output: means}"])
