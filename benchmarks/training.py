"""Augmented batches against lhotse's, and pitch against librosa's pyin. All run in one process, on one thread."""

import statistics
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import lhotse
import librosa
import numpy as np
import soundfile
import torch
from common import build_corpus, time_of
from lhotse import dataset

import speechpack
from speechpack import transforms as T

ROUNDS, RATE = 5, 16000
SPEEDS, SNR_DB = [0.9, 1.0, 1.1], (10, 20)
EXAMPLE = Path(__file__).parent.parent / "examples/librivox"


def compare(title: str, hours: float, actions: Mapping[str, Callable[[], object]]) -> None:
    """The first action is ours."""
    for action in actions.values():
        action()
    rounds = np.array([[time_of(action) for action in actions.values()] for _ in range(ROUNDS)])
    ours, theirs = np.median(rounds, axis=0) / hours
    ratios = rounds[:, 1] / rounds[:, 0]
    spread = f"{statistics.median(ratios):.1f} ({ratios.min():.1f}-{ratios.max():.1f})"
    print(f"| {title} | {list(actions)[1]} | {theirs:.1f} | {ours:.1f} | {spread} |")


def cuts_of(corpus: Path) -> dict[str, lhotse.MonoCut]:
    cuts = {path.stem: lhotse.Recording.from_file(path).to_cut() for path in sorted(corpus.glob("wavs/*"))}
    for id, cut in cuts.items():
        cut.supervisions = [lhotse.SupervisionSegment(id, id, 0, cut.duration, text="some words")]
    return cuts


def compare_augmentation(folder: Path, suffix: str, store: str) -> None:
    """Both make the same batches of 32 utterances. lhotse reads the files that the bundles were made from."""
    corpus = build_corpus(folder / f"speech-{suffix}", 0.5, rate=RATE, suffix=suffix)
    noises = build_corpus(folder / f"noises-{suffix}", 0.1, rate=RATE, suffix=suffix, seconds=(12, 20))
    for source in (corpus, noises):
        overrides = {"streams.audio.store": store}
        speechpack.prepare(source, source.with_suffix(".h5"), recipe="waveform", overrides=overrides, force=True)
    chain = [T.Speed(SPEEDS), T.Noise(noises.with_suffix(".h5"), SNR_DB), T.Features("kaldi-fbank"), T.SpecAugment()]
    ours = speechpack.batches(corpus.with_suffix(".h5"), batch_size=32, streams="fbank", transform=chain)
    cuts = cuts_of(corpus)
    plan = [lhotse.CutSet.from_cuts(cuts[id] for id in batch.ids) for batch in ours]
    mixing = dataset.CutMix(
        lhotse.CutSet.from_cuts(cuts_of(noises).values()), SNR_DB, p=1, pad_to_longest=False, random_mix_offset=True
    )
    theirs = dataset.K2SpeechRecognitionDataset(
        cut_transforms=[dataset.PerturbSpeed([0.9, 1.1], p=2 / 3), mixing],
        input_strategy=dataset.OnTheFlyFeatures(lhotse.Fbank()),
        input_transforms=[dataset.SpecAugment(time_warp_factor=None, num_frame_masks=2, p=1)],
    )
    actions = {
        "speechpack": lambda: sum(len(batch["fbank"]) for batch in ours),
        "lhotse": lambda: sum(len(theirs[batch]["inputs"]) for batch in plan),
    }
    compare(f"Augmented batches: {suffix.upper()}, `{store}`", 0.5, actions)


def compare_pitch() -> None:
    """Our time includes the log-mels whose frames the pitch follows."""
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted(EXAMPLE.glob("*.wav"))]
    front_end = speechpack.FrontEnd("whisper-80", ["streams.pitch={}"])
    settings = {"fmin": 50, "fmax": 650, "sr": RATE, "frame_length": 1024, "hop_length": 160}
    actions = {
        "speechpack": lambda: [front_end.features(clip)["pitch"][:, 0] for clip in clips],
        "`librosa.pyin`": lambda: [librosa.pyin(clip, **settings)[0][:-1] for clip in clips],
    }
    compare("Pitch", sum(map(len, clips)) / RATE / 3600, actions)
    ours, theirs = (np.concatenate(action()) for action in actions.values())
    both = (ours > 0) & np.isfinite(theirs)
    far_off, other_voicing = np.abs(ours[both] / theirs[both] - 1) > 0.2, (ours > 0) != np.isfinite(theirs)
    print(f"\nOver 20% apart: {far_off.mean():.2%} of the frames that both call voiced.")
    print(f"The voicing differs in {other_voicing.mean():.0%} of all frames.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Work | Peer | Peer s an hour | speechpack s an hour | Ratio (range) |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for suffix, store in [("wav", "plain"), ("flac", "flac"), ("flac", "source")]:
            compare_augmentation(Path(name), suffix, store)
    compare_pitch()
