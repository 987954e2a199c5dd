"""The peers, each as a careful user would write it: tables built once, one thread each, forked workers.

    python peers.py NAME CORPUS OUTPUT WORKERS

Each writes OUTPUT/<stream>/<id>.npy, except lhotse, which keeps its own manifest. None checks its input, takes
statistics or syncs its output, as speechpack does.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

import numpy as np
import soundfile

FORK = multiprocessing.get_context("fork")
_extract = None


def _save(paths):
    path, output, new_rate = paths
    samples, rate = soundfile.read(path, dtype="float32")
    if rate != new_rate:
        import soxr

        samples = soxr.resample(samples, rate, new_rate)
    for name, rows in _extract(samples).items():
        np.save(output / name / path.stem, rows)


def in_a_pool(extract, streams, corpus, output, workers, rate=22050):
    global _extract
    _extract = extract
    for name in streams:
        (output / name).mkdir(parents=True)
    with FORK.Pool(workers) as pool:
        pool.map(_save, [(path, output, rate) for path in sorted((corpus / "wavs").iterdir())], chunksize=16)


def hifigan_in_torch():
    import torch
    import torchaudio

    power = torchaudio.transforms.Spectrogram(1024, hop_length=256, center=False, power=2)
    bank = torchaudio.functional.melscale_fbanks(513, 0, 8000, 80, 22050, "slaney", "slaney")

    @torch.inference_mode()
    def extract(samples):
        padded = torch.nn.functional.pad(torch.from_numpy(samples)[None], (384, 384), "reflect")[0]
        return (power(padded).add_(1e-9).sqrt_().T @ bank).clamp_(min=1e-5).log_().numpy()

    return extract


def torchaudio_hifigan(corpus, output, workers):
    extract = hifigan_in_torch()
    in_a_pool(lambda samples: {"mel": extract(samples)}, ["mel"], corpus, output, workers)


def torchaudio_kaldi_fbank(corpus, output, workers):
    import torch
    from torchaudio.compliance import kaldi

    @torch.inference_mode()
    def extract(samples):
        return {"fbank": kaldi.fbank(torch.from_numpy(samples)[None] * 32768, num_mel_bins=80).numpy()}

    in_a_pool(extract, ["fbank"], corpus, output, workers, 16000)


def torchaudio_whisper(corpus, output, workers):
    import torch
    import torchaudio

    mels = torchaudio.transforms.MelSpectrogram(
        16000, 400, hop_length=160, n_mels=80, norm="slaney", mel_scale="slaney"
    )

    @torch.inference_mode()
    def extract(samples):
        rows = mels(torch.from_numpy(samples)).T[:-1].clamp_(min=1e-10).log10_()
        return {"mel": rows.clamp_(min=rows.max() - 8).add_(4).div_(4).numpy()}

    in_a_pool(extract, ["mel"], corpus, output, workers, 16000)


def librosa_tacotron2(corpus, output, workers):
    import librosa
    from scipy.signal import get_window

    bank = librosa.filters.mel(sr=22050, n_fft=2048, n_mels=80, fmin=55, fmax=7600)
    window = get_window("hann", 1100).astype(np.float32)

    def scaled(power):
        return np.clip(1.6 * np.log10(np.maximum(power, 1e-5)) + 2.4, -4, 4).T

    def extract(samples):
        # librosa.effects.trim no longer reflects at the ends, as the version that Tacotron-2 pins did.
        levels = librosa.feature.rms(y=samples, frame_length=2048, hop_length=512, pad_mode="reflect")[0]
        loud = np.flatnonzero(levels > levels.max() / 100)
        samples = samples[loud[0] * 512 : (loud[-1] + 1) * 512]
        emphasised = np.append(samples[0], samples[1:] - 0.97 * samples[:-1])
        emphasised *= 0.999 / np.abs(emphasised).max()
        power = np.abs(librosa.stft(emphasised, n_fft=2048, hop_length=275, win_length=1100, window=window)) ** 2
        audio = librosa.util.fix_length(samples * (0.999 / np.abs(samples).max()), size=275 * power.shape[1])
        return {"mel": scaled(bank @ power), "linear": scaled(power), "audio": audio[:, None]}

    extract(np.ones(4096, np.float32))  # what librosa loads on first use is loaded once, before the fork
    in_a_pool(extract, ["mel", "linear", "audio"], corpus, output, workers)


def in_lhotse(extract, frame_shift, corpus, output, workers):
    """lhotse insists on its own frame count, so the last frame is repeated to reach it."""
    import lhotse
    from lhotse.utils import compute_num_frames

    global _extract, Extractor
    _extract = extract

    class Extractor(lhotse.Fbank):
        def extract(self, samples, sampling_rate):
            rows = _extract(samples[0])
            count = compute_num_frames(samples.shape[1] / sampling_rate, frame_shift, sampling_rate)
            return np.pad(rows, ((0, count - len(rows)), (0, 0)), "edge")

    recordings = lhotse.RecordingSet.from_recordings(
        map(lhotse.Recording.from_file, sorted((corpus / "wavs").iterdir()))
    )
    with ProcessPoolExecutor(workers, FORK) as executor:
        cuts = lhotse.CutSet.from_manifests(recordings).compute_and_store_features(
            Extractor(lhotse.FbankConfig(frame_shift=frame_shift)),
            output,
            num_jobs=workers,
            storage_type=lhotse.NumpyFilesWriter,
            executor=executor,
            progress_bar=False,
        )
    cuts.to_file(output / "cuts.jsonl")


def lhotse_hifigan(corpus, output, workers):
    in_lhotse(hifigan_in_torch(), 256 / 22050, corpus, output, workers)


def lhotse_kaldi_fbank(corpus, output, workers):
    import lhotse

    fbank = lhotse.Fbank(lhotse.FbankConfig(snip_edges=True, high_freq=0))
    in_lhotse(lambda samples: fbank.extract(samples[None] * 32768, 16000), 0.01, corpus, output, workers)


if __name__ == "__main__":
    name, corpus, output, workers = sys.argv[1:]
    globals()[name](Path(corpus), Path(output), int(workers))
