"""With torch: a DataLoader, both examples, and a pretrained recogniser that listens to what is stored."""

import difflib
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import EXAMPLE, ROOT, START_METHODS

import speechpack

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("method", START_METHODS)
def test_a_dataloader_yields_what_plain_iteration_does(rich_bundle, method):
    import torch

    sequence = speechpack.batches(rich_bundle, batch_size=6, normalize=True, stop_tokens=True, reduction_factor=2)
    loader = torch.utils.data.DataLoader(sequence, batch_size=None, num_workers=2, multiprocessing_context=method)
    for theirs, ours in zip(loader, sequence, strict=True):
        assert theirs.ids == ours.ids and theirs.keys() == ours.keys()
        assert all(torch.equal(theirs[key], torch.from_numpy(ours[key])) for key in ours)
        assert isinstance(theirs.lengths["mel"], torch.Tensor)
        assert theirs.divide(2)[0]["mel"].shape == ours.divide(2)[0]["mel"].shape


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ([ROOT / "examples/train_torch.py", "out/librivox.h5"], r"loss (\S+)"),
        (["-m", "returnn", ROOT / "examples/returnn.config"], r"Total train loss: (\S+)"),
    ],
)
def test_the_examples_train(tmp_path, arguments, pattern):
    speechpack.prepare(EXAMPLE, tmp_path / "out/librivox.h5")
    speechpack.split(tmp_path / "out/librivox.h5", tmp_path / "out/splits", test=1)
    output = subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)
    losses = list(map(float, re.findall(pattern, output)))
    assert len(losses) >= 8 and losses[-1] < 0.6 * losses[0], output


@pytest.fixture(scope="module")
def transcribe():
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperTokenizer

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    tokenizer = WhisperTokenizer.from_pretrained("openai/whisper-tiny")

    def transcribe(mel):
        # The encoder wants 30 s, and this is what silence becomes after these frames.
        padded = np.pad(mel, ((0, 3000 - len(mel)), (0, 0)), constant_values=max(mel.max() - 2, -1.5))
        ids = model.generate(torch.from_numpy(padded.T[None].copy()), language="en", max_new_tokens=60)
        return tokenizer.decode(ids[0], skip_special_tokens=True)

    return transcribe


@pytest.mark.parametrize("recipe", ["whisper-80", "hifigan", "mulaw"])
def test_whisper_understands_what_is_stored(transcribe, tmp_path, recipe):
    speechpack.prepare(EXAMPLE, tmp_path / "b.h5", recipe=recipe)
    said, heard = [], []
    for utterance in speechpack.open(tmp_path / "b.h5"):
        if recipe == "whisper-80":
            mel = utterance["mel"]
        else:
            speechpack.inspect(tmp_path / "b.h5", id=utterance.id, wav=tmp_path / "heard.wav")
            mel = speechpack.FrontEnd("whisper-80").features(tmp_path / "heard.wav")["mel"]
        said += utterance.transcript.split()
        heard += re.findall(r"[a-z']+", transcribe(mel).lower())
    agreement = difflib.SequenceMatcher(None, said, heard).ratio()
    print(f"{recipe}: {agreement:.2f} of the words agree")
    assert agreement > 0.85, " ".join(heard)
