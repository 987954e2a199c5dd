"""Every array that the upstream programs wrote, against what a bundle stores."""

import re

import numpy as np
import pytest
from helpers import stored_column, write

import speechpack
from speechpack.features.quantizers import Codes, dequantize, quantize

pytestmark = pytest.mark.usefixtures("either_engine")

MEL, WHISPER, MFCC, EXACT, AUDIO = (5e-3, 2e-5), (2e-4, 2e-6), (5e-3, 2e-4), (0, 0), (1e-6, 1e-6)
HIRES = ["streams.mfcc.n_mels=40", "streams.mfcc.n_ceps=40", "streams.mfcc.fmax=7600", "streams.mfcc.energy_c0=no"]
CASES = [  # the file, its output, the recipe, overrides, the stream, and the largest and mean error allowed
    ("tacotron2", "mel", "tacotron2", [], "mel", (1e-3, 1e-5)),
    ("tacotron2", "linear", "tacotron2", [], "linear", (1e-3, 1e-5)),
    ("tacotron2", "audio", "tacotron2", [], "audio", AUDIO),
    ("tacotron2-mulaw", "mel", "tacotron2-mulaw", [], "mel", (1e-3, 1e-5)),
    ("tacotron2-mulaw", "audio", "tacotron2-mulaw", [], "audio", EXACT),
    ("tacotron2-nvidia", "mel", "tacotron2-nvidia", [], "mel", MEL),
    ("hifigan", "mel", "hifigan", [], "mel", MEL),
    ("hifigan", "mel_train", "hifigan-train", [], "mel", MEL),
    ("vits", "mel", "vits", [], "mel", MEL),
    ("vits", "linear", "vits", [], "linear", (1e-4, 1e-6)),
    ("bigvgan-24k", "mel", "bigvgan-24k", [], "mel", MEL),
    ("bigvgan-24k", "mel_train", "bigvgan-24k-train", [], "mel", MEL),
    ("vocos-24k", "mel", "vocos-24k", [], "mel", MEL),
    ("f5-tts", "mel", "f5-tts", [], "mel", MEL),
    *((name, "mel", name, [], "mel", WHISPER) for name in ("whisper-80", "whisper-128")),
    *((name, "mel_30s", name, ["audio.length=480000"], "mel", WHISPER) for name in ("whisper-80", "whisper-128")),
    ("kaldi-fbank", "fbank", "kaldi-fbank", [], "fbank", MEL),
    ("kaldi-fbank", "fbank_nosnip", "kaldi-fbank", ["streams.fbank.pad=[120, 200]"], "fbank", MEL),
    ("kaldi-fbank", "fbank_deltas", "kaldi-fbank", ["streams.fbank.deltas=2"], "fbank", MEL),
    ("lhotse-fbank", "fbank", "lhotse-fbank", [], "fbank", MEL),
    ("kaldi-mfcc", "mfcc", "kaldi-mfcc", [], "mfcc", MFCC),
    ("kaldi-mfcc", "mfcc_deltas", "kaldi-mfcc", ["streams.mfcc.deltas=2"], "mfcc", MFCC),
    ("kaldi-mfcc", "mfcc_hires", "kaldi-mfcc", HIRES, "mfcc", MFCC),
    *(("mulaw", how, "mulaw", [f"streams.audio.rounding={how}"], "audio", EXACT) for how in ("floor", "round", "ceil")),
    ("samplernn", "audio", "samplernn", [], "audio", EXACT),
]


def pack(shared, tmp_path, clips, recipe, overrides=()):
    prompts = write(tmp_path / "prompts.tsv", "".join(f"{clip}\tsome text\n" for clip in clips))
    speechpack.prepare(shared / "golden", tmp_path / "out.h5", prompts=prompts, recipe=recipe, overrides=overrides)
    return speechpack.open(tmp_path / "out.h5")


@pytest.mark.parametrize(("file", "output", "recipe", "overrides", "stream", "tolerance"), CASES)
def test_features_match_upstream(shared, tmp_path, file, output, recipe, overrides, stream, tolerance):
    golden = np.load(shared / "golden" / f"{file}.npz")
    clips = [
        key.partition(".")[0] for key in golden if key.endswith(f".{output}") and key.partition(".")[0][-1].isdigit()
    ]
    assert clips
    with pack(shared, tmp_path, clips, recipe, overrides) as bundle:
        for clip in clips:
            ours, theirs = bundle[clip][stream].astype(float), golden[f"{clip}.{output}"].astype(float)
            ours = ours[:, 0] if bundle.streams[stream].kind == "waveform" else ours - 128 * (output == "ceil")
            assert ours.shape == theirs.shape
            assert np.abs(ours - theirs).max() <= tolerance[0]
            assert np.abs(ours - theirs).mean() <= tolerance[1]


def test_trim_bounds_match_upstream(shared, tmp_path):
    golden = np.load(shared / "golden" / "tacotron2.npz")
    with pack(shared, tmp_path, ["edge22", "quiet22", "tight22"], "tacotron2") as bundle:
        bounds = np.stack([stored_column(bundle, "trim_start"), stored_column(bundle, "trim_stop")], axis=1)
        assert bounds.tolist() == [golden[f"{clip}.trim"].tolist() for clip in bundle.ids]


@pytest.mark.parametrize("rounding", ["floor", "round", "ceil"])
def test_every_16_bit_value_gets_the_upstream_code(shared, rounding):
    golden, settings = np.load(shared / "golden" / "mulaw.npz"), Codes(rounding=rounding)
    codes = quantize(np.arange(-32768, 32768) / 32768, settings).astype(int) - 128 * (rounding == "ceil")
    np.testing.assert_array_equal(codes, golden[f"ramp.{rounding}"])
    np.testing.assert_allclose(dequantize(np.arange(256), settings), golden[f"decode.{rounding}"], atol=1e-6)


@pytest.mark.parametrize("recipe", ["tacotron2", "tacotron2-nvidia", "samplernn"])
def test_text_matches_upstream(shared, recipe):
    golden, front_end = np.load(shared / "golden" / f"{recipe}.npz"), speechpack.FrontEnd(recipe)
    assert front_end.recipe["streams"]["text"]["symbols"] == golden["text.symbols"].tolist()
    for raw, ids in zip(golden["text.raw"].tolist(), golden["text.ids"], strict=True):
        said = re.sub("(?i)PStwelve", "twelve pounds", front_end.decode(ids[ids >= 0]))  # upstream's words for £12
        assert front_end.decode(front_end.encode(raw)) == said
        assert "£" in raw or front_end.encode(raw).tolist() == ids[ids >= 0].tolist()
