"""The kernel's resampler, against soxr."""

import numpy as np
import pytest
import soxr
from helpers import KERNELS, RATE, needs_kernel, speech, write_audio

import speechpack
from speechpack import kernel
from speechpack.audio.clip import resampled_length, resampled_whole

pytestmark = needs_kernel

RATES = [8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000]
SIMPLE = [(32000, 16000), (48000, 16000), (8000, 16000), (8000, 32000), (16000, 24000), (32000, 24000), (24000, 32000)]


def noise(count):
    return np.random.default_rng(count).normal(0, 0.1, count).astype(np.float32)


@pytest.mark.parametrize(("rate", "new_rate"), SIMPLE)
def test_simple_ratios_give_the_samples_of_soxr(rate, new_rate):
    ours, theirs = resampled_whole(noise(rate), rate, new_rate, KERNELS[0]), soxr.resample(noise(rate), rate, new_rate)
    assert 0 < np.abs(ours - theirs).max() < 3e-7


@pytest.mark.parametrize("new_rate", [16000, 22050, 24000, 48000])
@pytest.mark.parametrize("rate", RATES)
def test_every_length_has_the_delay_of_soxr_and_the_same_bits_in_every_instruction_set(rate, new_rate):
    for count in (2, 7, 300, 2561, 70_001) if rate != new_rate else ():
        samples = noise(count) * np.hanning(count).astype(np.float32)
        length, theirs = resampled_length(count, rate, new_rate), soxr.resample(samples, rate, new_rate)
        results = [engine.resample(samples, rate, new_rate, length) for engine in KERNELS]
        assert len({own.tobytes() for own in results}) == 1 and len(theirs) == length
        assert np.abs(results[0] - theirs).max(initial=0) < (1e-3 if count > 100 else 2e-2)


@pytest.mark.parametrize("recipe", ["hifigan", "kaldi-fbank", "whisper-128", "bigvgan-24k"])
@pytest.mark.parametrize("rate", [16000, 22050, 32000, 44100, 48000])
def test_log_mels_of_short_clips_that_start_in_mid_wave(recipe, rate):
    front_end = speechpack.FrontEnd(recipe)
    new_rate = front_end.recipe["audio"]["sample_rate"]
    for number in range(4):
        samples = soxr.resample(speech(1, number) / np.float32(32768), RATE, rate)[rate // 4 : -rate // 4]
        samples += noise(len(samples)) / 1000
        (ours,) = front_end.features(samples, rate).values()
        (theirs,) = front_end.features(soxr.resample(samples, rate, new_rate)).values()
        assert np.abs(ours - theirs).mean() < 3e-4


def test_a_tone_above_the_new_band_leaves_no_alias():
    tone = np.sin(2 * np.pi * 11_100 / 48000 * np.arange(48000)).astype(np.float32)
    assert np.abs(resampled_whole(tone, 48000, 22050, KERNELS[0])[500:-500]).max() < 10 ** (-115 / 20)


@pytest.mark.parametrize(("rate", "new_rate"), [(17600, 16000), (16001, 16000), (768_000, 1000)])
def test_other_ratios_go_to_soxr(rate, new_rate):
    assert KERNELS[0].resample(noise(9), rate, new_rate, 9) is None
    assert np.array_equal(
        resampled_whole(noise(rate), rate, new_rate, KERNELS[0]), soxr.resample(noise(rate), rate, new_rate)
    )


@pytest.mark.parametrize("engine", [kernel.choices()[0], kernel.NUMPY])
def test_a_bundles_sources_and_front_end_resample_as_it_was_packed(tmp_path, monkeypatch, engine):
    path = write_audio(tmp_path / "c/a.wav", speech(1), 44100)
    with monkeypatch.context() as patch:
        patch.setenv(kernel.VARIABLE, engine)
        speechpack.prepare(
            path.parent, tmp_path / "sound.h5", recipe="waveform", overrides=["streams.audio.dtype=float32"]
        )
        speechpack.prepare(path.parent, tmp_path / "mels.h5", recipe="whisper-80")
    stored = speechpack.open(tmp_path / "sound.h5")["a"]["audio"]
    assert np.array_equal(speechpack.FrontEnd(tmp_path / "sound.h5").features(path)["audio"], stored)
    assert np.array_equal(speechpack.open(tmp_path / "mels.h5")["a"].audio(), stored[:, 0])
