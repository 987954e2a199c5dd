"""Lightning, the Hugging Face Trainer, and Whisper's own tokenizer and feature extractor."""

import ast
import json
import os
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import soundfile
from helpers import EXAMPLE, ROOT, write, write_corpus

import speechpack

pytestmark = pytest.mark.heavy

ON_LOOPBACK = os.environ | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
TRAINER = """
import json, sys, torch, transformers, speechpack

class Model(torch.nn.Linear):
    def forward(self, mel, **others):
        return super().forward(mel).square().mean(),

class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        batches = speechpack.batches(sys.argv[1], max_frames=400, streams="mel")
        return batches.loader(num_workers=1, persistent_workers=True)

    def compute_loss(self, model, batch, **options):
        seen.append(batch.ids)
        return super().compute_loss(model, batch, **options)

seen = []
arguments = transformers.TrainingArguments("out", num_train_epochs=4, use_cpu=True, ddp_backend="gloo")
Trainer(Model(12, 1), arguments).train()
json.dump(seen, open(f"{arguments.process_index}.json", "w"))
"""


def python(*arguments, cwd):
    return subprocess.check_output([sys.executable, *arguments], cwd=cwd, env=ON_LOOPBACK, text=True, timeout=500)


def test_lightning_on_two_ranks_sees_each_utterance_once_and_learns(tmp_path):
    speechpack.prepare(EXAMPLE, tmp_path / "audio.h5", recipe="waveform")
    speechpack.prepare(write_corpus(tmp_path / "babble", 3), tmp_path / "noises.h5", recipe="waveform")
    output = python(ROOT / "examples/train_lightning.py", "audio.h5", "noises.h5", cwd=tmp_path)
    steps = re.findall(r"epoch (\d+), rank (\d): loss (\S+) on (\[.*\])", output)
    seen = Counter((int(epoch), id) for epoch, _, _, ids in steps for id in ast.literal_eval(ids))
    assert seen == {(epoch, id): 1 for epoch in range(15) for id in speechpack.open(tmp_path / "audio.h5").ids}
    assert Counter(rank for _, rank, _, _ in steps) == {"0": len(steps) / 2, "1": len(steps) / 2}
    first, last = (np.mean([float(loss) for epoch, _, loss, _ in steps if epoch == own]) for own in ("0", "14"))
    assert last < 0.6 * first


def test_the_trainer_on_two_ranks_sees_each_utterance_once_in_new_batches(rich_bundle, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    python(*launcher, write(tmp_path / "train.py", TRAINER), rich_bundle, cwd=tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text("utf-8")) for rank in range(2)]
    count = len(ranks[0]) // 4
    epochs = [[id for own in ranks for ids in own[n * count :][:count] for id in ids] for n in range(4)]
    assert all(sorted(ids) == speechpack.open(rich_bundle).ids for ids in epochs) and len(set(map(tuple, epochs))) == 4


def test_ids_survive_the_move_to_a_device(rich_bundle):
    from lightning.fabric.utilities.apply_func import move_data_to_device

    batch = next(iter(speechpack.batches(rich_bundle, batch_size=4, shuffle=False).loader()))
    moved = move_data_to_device(batch, "meta")
    assert moved.ids == ["u000", "u001", "u002", "u003"] and moved.lengths["mel"].device.type == "meta"


def test_whisper_learns_from_just_what_its_own_processor_gives(tmp_path):
    from transformers import AutoProcessor

    output = python(ROOT / "examples/finetune_whisper.py", EXAMPLE, "out", cwd=tmp_path)
    losses = list(map(float, re.findall(r"'loss': '?([\d.e-]+)", output)))
    assert len(losses) >= 6 and np.mean(losses[-2:]) < 0.6 * np.mean(losses[:2]), output

    processor = AutoProcessor.from_pretrained("openai/whisper-tiny", language="en", task="transcribe")
    batch = speechpack.batches(tmp_path / "out/train.h5", batch_size=9, pad_to=3000, transcripts=True)[0]
    assert batch["text"].tolist() == processor.tokenizer(batch.transcripts, padding=True)["input_ids"]
    assert processor.tokenizer.decode(batch["text"][0, :3]) == "<|startoftranscript|><|en|><|transcribe|>"
    for id, ours in zip(batch.ids, batch["mel"], strict=True):
        samples, rate = soundfile.read(EXAMPLE / f"{id}.wav")
        theirs = processor.feature_extractor(samples, sampling_rate=rate)["input_features"][0].T
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(("step", "workers"), [(5, 0), (7, 1), (10, 0)])
def test_lightning_resumes_where_it_stopped(rich_bundle, tmp_path, step, workers):
    import lightning
    import torch

    def seen(resumed=None):
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.seen = torch.nn.Linear(12, 1), []

            def training_step(self, batch):
                self.seen.append(batch.ids)
                return self.layer(batch["mel"]).mean()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
        trainer = lightning.Trainer(max_epochs=3, logger=False, callbacks=saving, enable_progress_bar=False)
        loader = speechpack.batches(rich_bundle, batch_size=8).loader(num_workers=workers)
        trainer.fit(model := Model(), loader, ckpt_path=resumed)
        return model.seen

    assert seen()[step:] == seen(tmp_path / f"step={step}.ckpt")


def test_the_trainer_resumes_where_it_stopped(rich_bundle, tmp_path):
    import torch
    import transformers

    def seen(resumed=None):
        class Trainer(transformers.Trainer):
            def compute_loss(self, model, batch, **options):
                found.append(batch.ids)
                return model(batch["mel"]).mean()

        found, arguments = [], transformers.TrainingArguments(tmp_path, num_train_epochs=3, use_cpu=True, save_steps=7)
        trainer = Trainer(torch.nn.Linear(12, 1), arguments)
        trainer.get_train_dataloader = speechpack.batches(rich_bundle, batch_size=8).loader
        trainer.train(resumed)
        return found

    assert seen()[7:] == seen(str(tmp_path / "checkpoint-7"))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1, "sub_epochs": 3},
        {"batch_size": 4, "drop_last": True, "max_total_frames": 900},
        {"max_frames": 130},
    ],
)
def test_a_loader_reaches_its_length_by_halving_dropping_or_repeating(rich_bundle, options):
    loader = speechpack.batches(rich_bundle, streams="mel", **options).loader()
    for epoch in range(30):
        loader.set_epoch(epoch)
        ids, plain = [batch.ids for batch in loader], speechpack.batches(rich_bundle, epoch=epoch, **options)
        planned = [batch.ids for batch in plain]
        assert len(ids) == len(loader)
        if "max_frames" in options:
            assert sorted(id for own in ids for id in own) == sorted(id for own in planned for id in own)
        elif "drop_last" in options:
            assert ids == planned[: len(ids)]
        else:
            assert ids in (planned, planned + planned[:1])
        assert "batch_size" not in options or {len(own) for own in ids} == {options["batch_size"]}
