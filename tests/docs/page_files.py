"""What each page takes for granted: small corpora under the names that it uses, and a reader's own models.

A function writes the files into the working folder, and may return names for the page's Python blocks.
"""

import json
import shutil
import textwrap
from pathlib import Path

import numpy as np
from helpers import ROOT, sentence, speech, write, write_audio, write_corpus
from layout_fixtures import textgrid
from long_recordings import example_clips, example_texts, join
from made_up_speech import MadeUpCorpus

import speechpack


def bundle(name, count=6, speakers=2, **options):
    speechpack.prepare(write_corpus(Path(f"{name}-corpus"), count, speakers), f"{name}.h5", **options)


def ljspeech(count):
    for number in range(count):
        write_audio(f"LJSpeech-1.1/wavs/LJ001-{number:04}.wav", speech(0.2, number), 22050)
    write("LJSpeech-1.1/metadata.csv", "".join(f"LJ001-{n:04}|{sentence(n)}|{sentence(n)}\n" for n in range(count)))


def kaldi_features():
    """Frames with their labels, as Kaldi's text archives."""
    ids = ["a", "b", "c"]
    matrix = " [\n" + "\n".join(f"  {frame} {frame % 7}" for frame in range(120)) + " ]\n"
    for id in ids:
        write(f"data/train/{id}.mat", matrix)
    write("data/train/feats.scp", "".join(f"{id} data/train/{id}.mat\n" for id in ids))
    write("data/train/text", "".join(f"{id} {sentence(number)}\n" for number, id in enumerate(ids)))
    write("ali.ark", "".join(f"{id} {' '.join('012' * 40)}\n" for id in ids))


def clone():
    shutil.copytree(ROOT / "examples", "examples")


def augmenting():
    write_corpus(Path("english"), 4)
    write_corpus(Path("french"), 3)
    write_audio("noises/hiss.wav", np.random.default_rng(0).normal(0, 0.1, 8000))
    write_audio("rooms/hall.wav", np.random.default_rng(1).normal(0, 0.1, 4000) * np.geomspace(1, 1e-3, 4000))


def batches():
    bundle("tts", 24)
    bundle("whisper", recipe="whisper-80")
    bundle("codes", recipe="mulaw", overrides={"streams.audio": None, "streams.codes": {}, "inputs": "codes"})
    bundle("hifigan-train", 16, recipe="hifigan-train")
    bundle("samplernn", recipe="samplernn")
    kaldi_features()
    speechpack.import_bundle("data/train/feats.scp", "kaldi.h5", labels="ali.ark")


def trainers():
    import lightning
    import torch
    import transformers

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(80, 1)

        def forward(self, mel, **others):
            return (self.layer(mel).square().mean(),)

        def training_step(self, batch):
            return self(**batch)[0]

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    arguments = transformers.TrainingArguments("out", num_train_epochs=2, use_cpu=True, report_to="none")
    return {
        "model": Model(),
        "lightning_trainer": lightning.Trainer(max_epochs=2, accelerator="cpu", logger=False),
        "hugging_face_trainer": transformers.Trainer(Model(), arguments),
    }


def bundle_format():
    bundle("corpus")
    speechpack.prepare("corpus-corpus", "shards", shard_size="1GB")


def downloads():
    ljspeech(110)
    shutil.make_archive("LJSpeech-1.1", "bztar", base_dir="LJSpeech-1.1")
    shutil.rmtree("LJSpeech-1.1")


def inspecting():
    for number in range(7, 11):
        write_audio(f"corpus/a{number}.wav", speech(0.5, number) * np.hanning(8000) / 32768)
    write("corpus/prompts.tsv", "".join(f"a{number}\t{sentence(number)}\n" for number in range(7, 11)))


def interop():
    kaldi_features()
    bundle("tacotron2", recipe="tacotron2")
    speechpack.export_bundle("tacotron2.h5", "training_data", format="tacotron2")
    ljspeech(4)
    speechpack.prepare("LJSpeech-1.1", "lj.h5")
    bundle("vctk")
    return {"codec": lambda samples: np.ones((round(75 * len(samples) / 22050), 8), int)}


def large_corpora():
    write_corpus(Path("corpus"), 20)


def layouts():
    write_corpus(Path(), 3)
    Path("prompts.tsv").rename("list.tsv")
    write_audio("data/a.flac")
    write_audio("data/b.sph", np.stack([speech(), speech(number=1)], axis=1), format="NIST")
    for name in ("c.wav", "d.wav", "e.mp3"):
        write_audio(f"data/{name}")


def layout_files():
    for number, id in enumerate(["ann_1", "bob_1"]):
        write_audio(f"corpus/train/waves/{id[:3]}/{id}.wav", speech(0.5, number))
    write("corpus/train/prompts.txt", "ann_1 Good morning.\nbob_1 Come in.\n")
    write("corpus/speakers.csv", "Name,Sex\nann,f\nbob,m\n")


def long_recordings():
    script = " ".join(f"{text.capitalize()}." for text in example_texts())
    script = script.replace("mister john dashwood", "Mr. John Dashwood").replace("ill disposed", "ill-disposed")
    write_audio("book/chapter1.mp3", join(example_clips()[:2]).samples)
    write_audio("book/chapter2.flac", join(example_clips()[2:]).samples)
    write("book/Sense and Sensibility.txt", "CHAPTER 1\r\n\r\n" + textwrap.fill(script, 60, break_on_hyphens=False))
    write_audio("talks/talk.wav", join(example_clips()[1:3]).samples)


def learning():
    MadeUpCorpus(Path("corpus"))


def recipes():
    speechpack.prepare(write_corpus(Path("corpus"), 3), "corpus.h5")
    pieces = ["<|endoftext|>", *sorted(set("".join(map(sentence, range(3)))))]
    model = {"type": "BPE", "vocab": {piece: id for id, piece in enumerate(pieces)}, "merges": []}
    write("my-whisper/tokenizer.json", json.dumps({"version": "1.0", "model": model}))
    for number in range(3):
        write(f"textgrids/u{number:03}.TextGrid", textgrid({"phones": [(0, 0.1, "p"), (0.1, 0.3, "E")]}, 0.3))
        write_audio(f"noisy/{number}.wav", speech(0.5, number) + speech(0.5, number + 5) // 8)
        write_audio(f"clean/{number}.wav", speech(0.5, number))


def selecting():
    write_corpus(Path("corpus"), 40)
    rows = [f"u{n:03}\t{sentence(n)}\t{['ann', 'bob', 'eve'][n % 3]}\t{2.5 + n % 4 / 2}\n" for n in range(40)]
    write("corpus/prompts.tsv", "id\ttext\tspeaker\tdnsmos\n" + "".join(rows))


def splits():
    bundle("corpus", 20, 10)
    write_corpus(Path("benchmark"), 24)
    rows = [f"u{n:03}\t{sentence(n)}\t{'train' if n > 3 else 'test'}\n" for n in range(24)]
    write("benchmark/prompts.tsv", "id\ttext\tsplit\n" + "".join(rows))
    speechpack.prepare("benchmark", "benchmark.h5")
    write("train.ids", "u000\nu001\nu002\n")
    write("test.ids", "u003\n")


def for_trainers():
    for number in range(12):
        write_audio(f"corpus/u{number}.wav", speech(1, number), 44100 if number % 2 else 16000)
    write("corpus/prompts.tsv", "".join(f"u{number}\t{sentence(number)}\n" for number in range(12)))


def updating():
    write_corpus(Path("corpus"), 6)


def storing():
    write_corpus(Path("corpus"), 6)


def remote():
    """fsspec reads a local folder in the same way as any other."""
    speechpack.prepare(write_corpus(Path("corpus"), 6), "shards", shard_size="100kB")
    return {"url": f"file://{Path('shards').absolute().as_posix()}", "options": {}}


SETUPS = {
    "README.md": clone,
    "1-prepare.md": clone,
    "augmenting.md": augmenting,
    "batches.md": batches,
    "downloads.md": downloads,
    "format.md": bundle_format,
    "inspecting.md": inspecting,
    "interop.md": interop,
    "large-corpora.md": large_corpora,
    "learning.md": learning,
    "layout-files.md": layout_files,
    "audio.md": layouts,
    "layouts.md": layouts,
    "long-recordings.md": long_recordings,
    "recipes.md": recipes,
    "remote.md": remote,
    "storing.md": storing,
    "selecting.md": selecting,
    "splits.md": splits,
    "trainers.md": for_trainers,
    "updating.md": updating,
}
HEAVY_SETUPS = {"batches.md": trainers}
