"""Runs the trainers' own code, in the environment that .ci/trainers makes. It prints its result as JSON, last."""

import json
import shlex
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
import torch


def coqui(usage):
    from TTS.config import BaseDatasetConfig
    from TTS.tts.configs.vits_config import VitsConfig
    from TTS.tts.datasets import load_tts_samples
    from TTS.utils.audio import AudioProcessor

    exec("\n".join(usage), {"BaseDatasetConfig": BaseDatasetConfig, "config": (config := VitsConfig())})
    config.audio.do_trim_silence = False
    audio = AudioProcessor(config.audio)  # it refuses a file at another rate

    def clip(own):
        return [own["text"], own["speaker_name"], len(audio.load_wav(own["audio_file"]))]

    return [list(map(clip, part)) for part in load_tts_samples(config)]


def piper(usage):
    """Its model is built, so that its own parser checks the flags. Only its silence trimming is off."""
    from piper.train.__main__ import VitsLightningCLI
    from piper.train.vits.dataset import VitsDataModule
    from piper.train.vits.lightning import VitsModel

    flags = [*shlex.split(usage[0])[4:], "--data.trim_silence", "false", "--trainer.accelerator", "cpu"]
    with patch("sys.argv", ["piper"]):
        data = VitsLightningCLI(VitsModel, VitsDataModule, args=flags, run=False).datamodule
    data.prepare_data()
    data.setup("fit")
    names = {number: name for name, number in data.piper_config.speaker_id_map.items()}
    clips = data.train_dataset.dataset.utts
    return [[own.text, names.get(own.speaker_id), len(torch.load(own.audio_norm_path))] for own in clips]


def f5(usage):
    from f5_tts.train.datasets import prepare_csv_wavs as script

    pairs = script.read_audio_text_pairs(path := shlex.split(usage[0])[2])
    _, durations, _ = script.prepare_csv_wavs_dir(path, num_workers=1)
    return [[text, None, round(24000 * seconds)] for (_, text), seconds in zip(pairs, durations, strict=True)]


def styletts2(usage):
    from styletts2.meldataset import FilePathDataset, symbols

    settings = {key: json.loads(value) for key, _, value in (line.partition(": ") for line in usage[1:])}
    lines = Path(settings["train_data"]).read_text("utf-8").splitlines()
    data = FilePathDataset(lines, settings["root_path"], OOD_data=settings["train_data"], min_length=1)
    return [["".join(symbols[id] for id in own[2][1:-1]), own[0], len(own[-1]) - 10000] for own in data]


def features(paths):
    """Saves each front end's features beside the file that has its rate."""
    import torchaudio
    from matcha.utils.audio import hann_window, mel_basis, mel_spectrogram
    from matcha.utils.model import normalize
    from styletts2.meldataset import FilePathDataset

    def as_hifigan(samples, *settings):
        mel_basis.clear(), hann_window.clear()
        return mel_spectrogram(samples, *settings)[0]

    for path in map(Path, paths):
        samples, rate = soundfile.read(path, dtype="float32")
        samples = torch.from_numpy(samples)[None]
        if rate == 16000:  # as wespeaker/cli/speaker.py calls it; WeSpeaker has no package
            fbank = torchaudio.compliance.kaldi.fbank(samples * 32768, num_mel_bins=80, window_type="hamming")
            found = {"wespeaker": (fbank - fbank.mean(dim=0)).T}
        elif rate == 22050:
            found = {"matcha": normalize(as_hifigan(samples, 1024, 80, rate, 256, 1024, 0, 8000), -5.536622, 2.116101)}
        else:
            path.with_suffix(".txt").write_text("a\nb\n")
            data = FilePathDataset([f"{path.name}|a|0"], path.parent, OOD_data=path.with_suffix(".txt"), min_length=1)
            found = {"styletts2": data[0][1], "cosyvoice2": as_hifigan(samples, 1920, 80, rate, 480, 1920, 0, 8000)}
        np.savez(path.with_suffix(".npz"), **{name: own.numpy().T for name, own in found.items()})


if __name__ == "__main__":
    jobs = json.load(sys.stdin)
    print("\n" + json.dumps({name: globals()[name.partition(" ")[0]](given) for name, given in jobs.items()}))
