"""Exports through the trainers' own loaders, and recipes against their upstreams' own code."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from helpers import EXAMPLE, speech, write_audio

import speechpack

pytestmark = pytest.mark.heavy

MEL, AUDIO = (5e-3, 2e-5), (1e-6, 1e-6)  # the largest and the mean error, as for the other recipes
CLIPS = sorted(EXAMPLE.glob("*.wav"))
TEXTS = [
    '"Go," she said.',
    'An "open quote',
    "Either | or",
    '"All in quotes."',
    "It's café time",
    "Plain words.",
    "No.",
]
SPEAKERS = ["ann", 'bob "b" | c', "007"]


def upstream(jobs, folder):
    if not (python := os.environ.get("SPEECHPACK_TRAINERS_PYTHON")):
        pytest.skip("it needs the environment that .ci/trainers makes")
    command = [python, Path(__file__).with_name("upstream.py")]
    result = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, cwd=folder, check=False)
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout.splitlines()[-1])


def test_the_trainers_read_their_exports_with_the_printed_settings(tmp_path):
    rows = []
    for number, text in enumerate(TEXTS):
        write_audio(tmp_path / f"c/{number}.wav", np.repeat(speech(1 + number / 10, number), 3), 48000)
        rows.append({"file": f"{number}.wav", "text": text, "speaker": SPEAKERS[number % 3], "language": "en"})
    speechpack.prepare(rows, tmp_path / "b.h5", audio_root=tmp_path / "c", recipe="whisper-80")
    speechpack.split(tmp_path / "b.h5", tmp_path / "s", parts={"train": list("01234"), "dev": ["5"], "test": ["6"]})
    jobs = {
        name: speechpack.export_bundle(tmp_path / "s", tmp_path / f"it's {name}", format=name)["usage"]
        for name in ("coqui", "piper", "f5", "styletts2")
    }
    alone = speechpack.export_bundle(tmp_path / "s", tmp_path / "one", format="piper", where="speaker == 'ann'")
    read = upstream(jobs | {"piper alone": alone["usage"]}, tmp_path)

    def clips(numbers, rate, has_speakers=True):
        return [[TEXTS[n], SPEAKERS[n % 3] if has_speakers else None, round(rate * (1 + n / 10))] for n in numbers]

    assert read["coqui"] == [clips(range(5), 22050), clips([5], 22050)]
    assert read["piper"] == clips(range(5), 22050) and read["piper alone"] == clips([0, 3], 22050, False)
    assert read["f5"] == clips(range(5), 24000, False)
    assert [own[1:] for own in read["styletts2"]] == [[(1, 2, 0)[n % 3], 24000 + 2400 * n] for n in range(5)]
    assert read["styletts2"][0][0] == '" ɡˈoʊ , " ʃiː sˈɛd .'


def stored(recipe, paths, folder, overrides=()):
    speechpack.prepare(
        [{"file": own} for own in paths],
        folder / "b.h5",
        recipe=recipe,
        overrides=overrides,
        force=True,
        audio_root=paths[0].parent,
    )
    with speechpack.open(folder / "b.h5") as bundle:
        return [np.array(own[bundle.recipe["inputs"]]) for own in bundle]


def assert_close(ours, theirs, tolerance):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= tolerance[0] and np.abs(ours - theirs).mean() <= tolerance[1]


@pytest.fixture(scope="module")
def by_rate(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("rates"), {}
    for rate in (16000, 22050, 24000):
        for number, clip in enumerate(CLIPS):
            samples = soxr.resample(soundfile.read(clip)[0], 16000, rate)[: -1 - 97 * number]
            paths.setdefault(rate, []).append(write_audio(folder / f"{rate}/{number}.wav", samples, rate))
    upstream({"features": [str(path) for own in paths.values() for path in own]}, folder)
    return paths


@pytest.mark.parametrize("recipe", ["matcha", "cosyvoice2", "styletts2", "wespeaker"])
def test_a_recipe_matches_its_trainer(by_rate, tmp_path, recipe, either_engine):
    paths = by_rate[speechpack.load_recipe(recipe)["audio"]["sample_rate"]]
    for path, ours in zip(paths, stored(recipe, paths, tmp_path), strict=True):
        assert_close(ours, np.load(path.with_suffix(".npz"))[recipe], MEL)


@pytest.mark.parametrize("name", ["parakeet", "parakeet 128", "w2v-bert", "speecht5", "wav2vec2"])
def test_a_recipe_matches_its_feature_extractor(tmp_path, name, either_engine):
    import transformers

    def theirs(samples):
        if name == "speecht5":
            return transformers.SpeechT5FeatureExtractor()(audio_target=samples, sampling_rate=16000)["input_values"][0]
        if name == "wav2vec2":
            return transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16000)["input_values"][0][:, None]
        extractor = transformers.SeamlessM4TFeatureExtractor()
        if name != "w2v-bert":
            extractor = transformers.ParakeetFeatureExtractor(feature_size=128 if "128" in name else 80)
        found = extractor(samples, sampling_rate=16000, return_tensors="np")
        return found["input_features"][0][found["attention_mask"][0].astype(bool)]

    overrides = ["streams.mel.n_mels=128"] * ("128" in name)
    for path, ours in zip(CLIPS, stored(name.split()[0], CLIPS, tmp_path, overrides), strict=True):
        assert_close(ours, theirs(soundfile.read(path, dtype="float32")[0]), AUDIO if name == "wav2vec2" else MEL)


def test_the_pretrained_wav2vec2_transcribes_what_is_stored(tmp_path):
    import difflib

    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained("facebook/wav2vec2-base-960h")
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    speechpack.prepare(EXAMPLE, tmp_path / "b.h5", recipe="wav2vec2")
    said, heard = [], []
    with speechpack.open(tmp_path / "b.h5") as bundle, torch.no_grad():
        assert dict(zip(bundle.streams["text"].labels, range(99), strict=False)) == processor.tokenizer.get_vocab()
        for own in bundle:
            assert own["text"].tolist() == processor.tokenizer(own.transcript.upper())["input_ids"]
            said += speechpack.FrontEnd(bundle).decode(own["text"]).split()
            heard += processor.decode(model(torch.tensor(own["audio"].T)).logits[0].argmax(dim=1)).split()
    assert difflib.SequenceMatcher(None, said, heard).ratio() > 0.9, heard
