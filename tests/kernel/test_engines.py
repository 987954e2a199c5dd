"""Choosing between the kernel and numpy, and what a bundle and a user are told of it."""

import pickle
import sys
import threading

import numpy as np
import pytest
from helpers import KERNELS, contents, needs_kernel, run, run_json, speech, write_audio

import speechpack
from speechpack import kernel
from speechpack.recipe.builtin import builtin_paths
from speechpack.recipe.loader import resolve
from speechpack.streams.extractor import Extractor

pytestmark = needs_kernel


@pytest.mark.parametrize("recipe", builtin_paths())
def test_the_kernel_computes_every_built_in_spectrum(recipe):
    extractor = Extractor(resolve(recipe))
    spectral = [name for name, stream in extractor.streams.items() if stream.spectral or name in ("pitch", "energy")]
    assert extractor.kernel_streams == spectral


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["hifigan", "tacotron2", "kaldi-mfcc", "whisper-80"])
def test_every_instruction_set_gives_the_same_bundle(corpus, tmp_path, monkeypatch, recipe):
    for engine in KERNELS:
        monkeypatch.setenv(kernel.VARIABLE, engine.name)
        assert speechpack.prepare(corpus, tmp_path / f"{engine.name}.h5", recipe=recipe)["kernel"] == engine.name
        assert speechpack.prepare(corpus, tmp_path / f"{KERNELS[0].name}.h5", recipe=recipe)["unchanged"]
    assert len({path.read_bytes() for path in tmp_path.glob("*.h5")}) == 1


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("rate", "reused"), [(16000, 6), (22050, 0)])
def test_only_sound_that_was_not_resampled_is_reused_across_engines(corpus, tmp_path, monkeypatch, order, rate, reused):
    first, second = [kernel.choices()[0], kernel.NUMPY][::order]
    options = {"recipe": "vits", "overrides": [f"audio.sample_rate={rate}"]}
    monkeypatch.setenv(kernel.VARIABLE, first)
    speechpack.prepare(corpus, tmp_path / "out.h5", **options)
    monkeypatch.setenv(kernel.VARIABLE, second)
    report = speechpack.prepare(corpus, tmp_path / "out.h5", **options)
    assert report["reused_streams"] == {"linear": 0, "mel": 0, "audio": reused, "text": 6}
    assert any("linear, mel" in note and "last bits" in note for note in report["notes"])
    speechpack.prepare(corpus, tmp_path / "fresh.h5", **options)
    assert (tmp_path / "out.h5").read_bytes() == (tmp_path / "fresh.h5").read_bytes()


def test_a_bundle_joined_from_both_engines_gives_nothing(corpus, tmp_path, monkeypatch):
    speechpack.prepare(corpus, tmp_path / "a.h5", limit=3)
    with monkeypatch.context() as patch:
        patch.setenv(kernel.VARIABLE, kernel.NUMPY)
        speechpack.prepare(corpus, tmp_path / "b.h5", exclude=["u000", "u001", "u002"])
    run("import", tmp_path / "a.h5", tmp_path / "b.h5", "-o", tmp_path / "both.h5")
    assert speechpack.prepare(corpus, tmp_path / "out.h5", reuse=tmp_path / "both.h5")["reused"] == 0


def test_a_front_end_uses_the_engine_that_made_its_bundle(corpus, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(kernel.VARIABLE, kernel.NUMPY)
        speechpack.prepare(corpus, tmp_path / "out.h5")
    stored, clip = contents(tmp_path / "out.h5")["u000"][2]["mel"], corpus / "wavs/u000.wav"
    assert pickle.loads(pickle.dumps(speechpack.FrontEnd(tmp_path / "out.h5"))).features(clip)["mel"].tolist() == stored
    assert speechpack.FrontEnd("hifigan").features(clip)["mel"].tolist() != stored


@pytest.mark.parametrize("setting", ["streams.mel.n_fft=1100", "streams.mel.power=1.5"])
def test_numpy_computes_what_the_kernel_lacks(corpus, tmp_path, monkeypatch, setting):
    overrides = [setting, "audio.sample_rate=16000"]
    report = speechpack.prepare(corpus, tmp_path / "out.h5", overrides=overrides)
    assert any("mel is computed with numpy" in note for note in report["notes"])
    monkeypatch.setenv(kernel.VARIABLE, kernel.NUMPY)
    report = speechpack.prepare(corpus, tmp_path / "other.h5", overrides=overrides, reuse=tmp_path / "out.h5")
    assert report["reused_streams"]["mel"] == 6 and not any("numpy" in note for note in report["notes"])


def test_an_installation_without_the_kernel_says_how_to_get_it(corpus, tmp_path, monkeypatch, request):
    request.addfinalizer(kernel.choose)
    monkeypatch.setattr(kernel, "_native", None)
    monkeypatch.setattr(kernel, "_named", kernel._named.__wrapped__)
    request.addfinalizer(monkeypatch.undo)
    assert "C compiler" in run("prepare", corpus, "-o", tmp_path / "out.h5").stderr
    assert run_json("prepare", corpus, "-o", tmp_path / "out.h5")["kernel"] == "numpy"
    monkeypatch.setenv(kernel.VARIABLE, KERNELS[0].name)
    assert "C compiler" in run("prepare", corpus, "-o", tmp_path / "other.h5", code=2).stderr


def test_an_unknown_instruction_set_is_refused(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv(kernel.VARIABLE, "mmx")
    result = run("prepare", corpus, "-o", tmp_path / "out.h5", code=2)
    assert "SPEECHPACK_KERNEL" in result.stderr and ", ".join(kernel.choices()) in result.stderr


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32"])
def test_both_engines_decode_the_same_samples(tmp_path, monkeypatch, subtype):
    clip = write_audio(tmp_path / "a.wav", speech(1) / 32768 * 0.77, subtype=subtype)
    with_kernel = speechpack.FrontEnd("waveform", ["streams.audio.dtype=float32"]).features(clip)
    monkeypatch.setenv(kernel.VARIABLE, kernel.NUMPY)
    with_numpy = speechpack.FrontEnd("waveform", ["streams.audio.dtype=float32"]).features(clip)
    np.testing.assert_array_equal(with_kernel["audio"], with_numpy["audio"])


def test_other_threads_run_while_the_kernel_works():
    samples, rows = np.ones(1 << 17, np.float32), np.zeros((100_000, 1), np.float32)
    plan = KERNELS[0].plan(kernel.Framing(1024, 1, 1024), samples[:1024], (kernel.Output(1),))
    thread = threading.Thread(target=KERNELS[0].analyse, args=(plan, samples, 0, (rows,), None))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # the thread now keeps the GIL until it lets go by itself
    try:
        thread.start()
        was_finished = bool(rows[-1, 0])
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert rows.all() and not was_finished
