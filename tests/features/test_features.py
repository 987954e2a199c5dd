"""The feature pipeline against independent implementations, and the audio chain."""

import pickle

import kaldi_native_fbank as knf
import librosa
import numpy as np
import pytest
import soundfile
from helpers import RATE, RECIPES_WITHOUT_FOLDERS, reasons, run, speech, write, write_audio

import speechpack
from speechpack.features.framing import padded_slice

SAMPLES = speech(3.3).astype(np.float32) / 32768


def features(recipe, *overrides, samples=SAMPLES):
    return speechpack.FrontEnd(recipe, overrides).features(samples)


def assert_close(ours, theirs, most=5e-3, mean=2e-5):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() < most
    assert np.abs(ours - theirs).mean() < mean


@pytest.mark.slow
def test_hifigan_matches_librosa(either_engine):
    spectrum = librosa.stft(np.pad(SAMPLES, 384, "reflect"), n_fft=1024, hop_length=256, center=False)
    mels = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000) @ np.sqrt(np.abs(spectrum) ** 2 + 1e-9)
    assert_close(features("hifigan")["mel"], np.log(np.maximum(mels, 1e-5)).T)


@pytest.mark.slow
def test_vocos_matches_librosa(either_engine):
    bank = librosa.filters.mel(sr=24000, n_fft=1024, n_mels=100, htk=True, norm=None)
    mels = bank @ np.abs(librosa.stft(SAMPLES, n_fft=1024, hop_length=256, pad_mode="reflect"))
    assert_close(features("vocos-24k")["mel"], np.log(np.maximum(mels, 1e-7)).T)


def test_tacotron2_and_energy_match_librosa(either_engine):
    emphasised = np.append(SAMPLES[0], SAMPLES[1:] - 0.97 * SAMPLES[:-1].astype(float))
    emphasised *= 0.999 / np.abs(emphasised).max()
    spectrum = np.abs(librosa.stft(emphasised, n_fft=2048, hop_length=275, win_length=1100, pad_mode="constant")).T
    ours = features("tacotron2", "audio.trim=null", "streams.energy={}")
    decibels = 20 * np.log10(np.maximum(spectrum**2, 1e-5)) - 20
    assert_close(ours["linear"], np.clip(8 * (decibels + 100) / 100 - 4, -4, 4), 1e-3, 1e-5)
    np.testing.assert_allclose(ours["energy"][:, 0], np.linalg.norm(spectrum, axis=1), rtol=1e-4)
    assert len(ours["audio"]) == 275 * len(ours["mel"])


@pytest.mark.parametrize("snip", [True, False])
@pytest.mark.parametrize("stream", ["fbank", "mfcc"])
def test_kaldi_recipes_match_kaldi_native_fbank(either_engine, stream, snip):
    options = knf.FbankOptions() if stream == "fbank" else knf.MfccOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, snip
    options.mel_opts.num_bins = 80 if stream == "fbank" else 23
    peer = (knf.OnlineFbank if stream == "fbank" else knf.OnlineMfcc)(options)
    peer.accept_waveform(RATE, (SAMPLES * 32768).tolist())
    peer.input_finished()
    theirs = np.array([peer.get_frame(n) for n in range(peer.num_frames_ready)])
    ours = features(f"kaldi-{stream}", f"streams.{stream}.pad={[0, 0] if snip else [120, 200]}")[stream]
    assert_close(ours, theirs, 5e-3, 2e-5 if stream == "fbank" else 2e-4)


def test_mu_law_matches_librosa():
    ours = features("mulaw", "streams.audio.rounding=ceil")["audio"]
    np.testing.assert_array_equal(ours.astype(int) - 128, librosa.mu_compress(SAMPLES.astype(float)))


def test_trimming_matches_librosa_and_keeps_a_margin():
    padded = np.pad(SAMPLES, 9000)
    start, stop = librosa.effects.trim(padded, top_db=40)[1]
    np.testing.assert_array_equal(
        features("waveform", "audio.trim={}", samples=padded)["audio"][:, 0], padded[start:stop] * 32768
    )
    assert len(features("waveform", "audio.trim.keep_ms=100", samples=padded)["audio"]) == stop - start + 3200


@pytest.mark.parametrize("mode", ["zeros", "reflect", "symmetric"])
def test_any_slice_is_padded_as_numpy_pads(mode):
    values = np.arange(1.0, 7)
    whole = np.pad(values, 5, "constant" if mode == "zeros" else mode)
    for start in range(-5, 11):
        for stop in range(start + 1, 12):
            np.testing.assert_array_equal(padded_slice(values, start, stop, mode), whole[start + 5 : stop + 5])


def test_levels():
    def leveled(level, samples=SAMPLES):
        return features("waveform", "streams.audio.dtype=float32", f"audio.normalize={level}", samples=samples)["audio"]

    assert np.abs(leveled(0.5)).max() == pytest.approx(0.5)
    assert 10 * np.log10(np.mean(leveled("{rms_db: -30}") ** 2)) == pytest.approx(-30, abs=0.01)
    # By BS.1770, a full-scale tone of 997 Hz measures -3.01 LUFS.
    tone = leveled("{lufs: -23.01}", 0.5 * np.sin(2 * np.pi * 997 * np.arange(2 * RATE) / RATE))
    assert 20 * np.log10(tone.max()) == pytest.approx(-20, abs=0.1)
    assert np.isfinite(leveled("{lufs: -23}", SAMPLES[:2000])).all()


def test_frames_of_bins_are_padded_with_the_code_of_zero():
    flat = features("samplernn", samples=SAMPLES[:1003])["audio"]
    framed = features("samplernn", "streams.audio.frame_size=4", samples=SAMPLES[:1003])["audio"]
    low, high = SAMPLES[:1003].min(), SAMPLES[:1003].max()
    assert framed.shape == (251, 4)
    assert framed.ravel().tolist() == [*flat, int(-low / (high - low) * 255)]
    assert len(features("samplernn", "streams.audio.frame_size=4", samples=SAMPLES[:1000])["audio"]) == 250


@pytest.mark.parametrize("recipe", RECIPES_WITHOUT_FOLDERS)
def test_inference_equals_what_is_stored_and_degenerate_audio_is_skipped(tmp_path, recipe):
    write_audio(tmp_path / "c/good.wav", speech(3))
    write_audio(tmp_path / "c/silent.wav", np.zeros(8000))
    write_audio(tmp_path / "c/constant.wav", np.full(8000, 0.25))
    write_audio(tmp_path / "c/one.wav", np.array([0.5]))
    text = "Dr. Oak paid $3."
    write(tmp_path / "c/prompts.tsv", "".join(f"{id}\t{text}\n" for id in ("good", "silent", "constant", "one")))
    report = speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe=recipe, allow="dropped_symbols")
    assert reasons(report) == {"silent": "silent", "constant": "silent", "one": "too_short"}
    front_end = pickle.loads(pickle.dumps(speechpack.FrontEnd(tmp_path / "out.h5")))
    with speechpack.open(tmp_path / "out.h5") as bundle:
        for made in (front_end.features(tmp_path / "c/good.wav"), front_end.features(speech(3), RATE)):
            if "text" in bundle.streams:
                made["text"] = front_end.encode(text)
            assert made.keys() == bundle.streams.keys()
            for name, rows in made.items():
                np.testing.assert_array_equal(rows, bundle[0][name], strict=True)


def test_float16_is_stored_unless_it_overflows(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "half.h5", overrides=["streams.mel.dtype=float16"])
    with speechpack.open(tmp_path / "half.h5") as bundle:
        full = speechpack.FrontEnd("hifigan").features(corpus / "wavs/u000.wav")["mel"]
        np.testing.assert_array_equal(bundle[0]["mel"], full.astype(np.float16), strict=True)
    with pytest.raises(speechpack.SpeechpackError, match="float16 cannot hold"):
        features("kaldi-fbank", "streams.fbank.dtype=float16", "streams.fbank.log=null")


def test_filters_are_in_the_ledger_and_are_no_faults(corpus, tmp_path):
    overrides = {"filters.min_duration_s": 0.35, "filters.max_frames": 60, "filters.max_characters": 16}
    report = speechpack.prepare(corpus, tmp_path / "out.h5", overrides=overrides, max_skipped=0)
    assert set(reasons(report).values()) == {"filtered_duration", "filtered_frames", "filtered_characters"}


@pytest.mark.parametrize("trim", [[], ["audio.trim={top_db: 80}"]])
def test_audio_that_a_fixed_length_would_cut_is_left_out(corpus, tmp_path, trim):
    output, cut = tmp_path / "out.h5", {"u001": "cut_to_length", "u004": "cut_to_length"}
    assert (
        reasons(speechpack.prepare(corpus, output, recipe="whisper-80", overrides=["audio.length=9600", *trim])) == cut
    )
    assert speechpack.update(output)["unchanged"]
    assert reasons(speechpack.update(output, allow="cut_to_length"), "warnings") == cut
    assert reasons(speechpack.update(output, allow="")) == cut


@pytest.mark.parametrize("recipe", ["hifigan", "whisper-80", "kaldi-fbank", "vits", "mulaw", "tacotron2-nvidia"])
def test_stored_rows_turn_back_into_like_sound(tmp_path, recipe):
    original = write_audio(tmp_path / "c/a.wav", speech(1.5))
    speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe=recipe)
    stream = ["--stream", "linear"] * (recipe == "vits")
    run("inspect", tmp_path / "out.h5", "--id", "a", "--wav", tmp_path / "heard.wav", *stream)
    judge = speechpack.FrontEnd("whisper-80")
    before, after = (judge.features(path)["mel"][:140, :70] for path in (original, tmp_path / "heard.wav"))
    assert soundfile.info(tmp_path / "heard.wav").duration == pytest.approx(1.5, abs=0.03)
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.97


def test_cepstra_say_that_they_cannot_be_inverted(corpus, tmp_path):
    speechpack.prepare(corpus, bundle := tmp_path / "out.h5", recipe="kaldi-mfcc")
    result = run("inspect", bundle, "--id", "u000", "--wav", tmp_path / "heard.wav", "--stream", "mfcc", code=1)
    assert "cannot be inverted" in result.stderr
