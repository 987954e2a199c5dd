"""`speechpack prepare` against its peers: whole processes in turn, with the same workers and the same results."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import SPEECHPACK, build_corpus, compile_speechpack, measure, warm

import speechpack
from speechpack import kernel


class Contest(NamedTuple):
    recipe: str
    corpus: str
    peers: list[str]


CORPORA = {  # in the shapes of LJSpeech, LibriSpeech, VCTK, a studio's files, Common Voice and MLS
    "wav": {"hours": 2, "seconds": (3, 10)},
    "wav-10h": {"hours": 10, "seconds": (3, 10)},
    "flac": {"hours": 2, "seconds": (3, 10), "suffix": "flac"},
    "flac-16k": {"hours": 2, "seconds": (8, 16), "rate": 16000, "suffix": "flac"},
    "flac-48k": {"hours": 2, "seconds": (1, 5), "rate": 48000, "suffix": "flac"},
    "wav-44k": {"hours": 2, "seconds": (2, 10), "rate": 44100},
    "mp3-48k": {"hours": 2, "seconds": (2, 8), "rate": 48000, "suffix": "mp3"},
    "opus-16k": {"hours": 2, "seconds": (10, 20), "rate": 16000, "suffix": "opus"},
    "short-wav": {"hours": 4000 * 0.15 / 3600, "seconds": (0.15, 0.15)},
    "short-wav-2h": {"hours": 2, "seconds": (0.15, 0.15)},
}
CONTESTS = [
    Contest("hifigan", "wav", ["torchaudio_hifigan", "lhotse_hifigan"]),
    Contest("hifigan", "wav-10h", ["torchaudio_hifigan"]),
    Contest("hifigan", "flac", ["torchaudio_hifigan"]),
    Contest("kaldi-fbank", "flac-16k", ["torchaudio_kaldi_fbank", "lhotse_kaldi_fbank"]),
    Contest("hifigan", "flac-48k", ["torchaudio_hifigan"]),
    Contest("hifigan", "wav-44k", ["torchaudio_hifigan"]),
    Contest("whisper-80", "mp3-48k", ["torchaudio_whisper"]),
    Contest("hifigan", "mp3-48k", ["torchaudio_hifigan"]),
    Contest("kaldi-fbank", "opus-16k", ["torchaudio_kaldi_fbank"]),
    Contest("hifigan", "short-wav", ["torchaudio_hifigan"]),
    Contest("hifigan", "short-wav-2h", ["torchaudio_hifigan"]),
    Contest("tacotron2", "wav", ["librosa_tacotron2"]),
]
MAX_MEAN_DIFFERENCE = 4e-5
MAX_WHEN_RESAMPLED = 3e-4  # the peers resample with soxr


def largest_mean_difference(bundle_path: Path, output: Path) -> float:
    """Of any stream of every tenth utterance. Shapes must agree, but for the frames that lhotse adds."""
    with speechpack.open(bundle_path) as bundle:
        utterances = list(bundle)[::10]
        if (output / "cuts.jsonl").exists():
            cuts = map(json.loads, (output / "cuts.jsonl").read_text().splitlines())
            files = {
                c["recording"]["id"]: Path(c["features"]["storage_path"], c["features"]["storage_key"]) for c in cuts
            }
            pairs = ((rows := u[bundle.inputs], np.load(files[u.id])[: len(rows)]) for u in utterances)
        else:
            pairs = ((u[f.name], np.load(f / f"{u.id}.npy")) for u in utterances for f in output.iterdir())
        return max(float(np.abs(ours - theirs).mean()) for ours, theirs in pairs)


def run_contest(contest: Contest, corpus: Path, folder: Path, workers: int, rounds: int) -> None:
    """Print a row of the table for each peer."""
    bundle, script = folder / "out.h5", Path(__file__).with_name("peers.py")
    costs: dict[str, list] = {name: [] for name in ("speechpack", *contest.peers)}
    for _ in range(rounds):
        bundle.unlink(missing_ok=True)
        ours = [*SPEECHPACK, "prepare", corpus, "-o", bundle, "-r", contest.recipe, "-j", workers]
        warm(corpus)
        costs["speechpack"].append(measure(*ours))
        for peer in contest.peers:
            shutil.rmtree(folder / peer, ignore_errors=True)
            warm(corpus)
            costs[peer].append(measure(sys.executable, script, peer, corpus, folder / peer, workers))
    recipe = speechpack.load_recipe(contest.recipe)
    our_seconds, our_megabytes, _ = np.median(costs["speechpack"], axis=0)
    for peer in contest.peers:
        ratios = [a.seconds / b.seconds for a, b in zip(costs[peer], costs["speechpack"], strict=True)]
        seconds, megabytes, _ = np.median(costs[peer], axis=0)
        difference = largest_mean_difference(bundle, folder / peer)
        print(
            f"| {contest.recipe} | {contest.corpus} | {peer.partition('_')[0]} | {seconds:.2f} | {our_seconds:.2f} "
            f"| {statistics.median(ratios):.1f} ({min(ratios):.1f}-{max(ratios):.1f}) "
            f"| {megabytes:.0f} | {our_megabytes:.0f} | {difference:.0e} |",
            flush=True,
        )
        is_resampled = CORPORA[contest.corpus].get("rate", 22050) != recipe["audio"]["sample_rate"]
        if not difference < (MAX_WHEN_RESAMPLED if is_resampled else MAX_MEAN_DIFFERENCE):
            raise SystemExit(f"{peer} and speechpack disagree, so their times cannot be compared")
        shutil.rmtree(folder / peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", help="one recipe")
    parser.add_argument("--corpus", choices=CORPORA, help="one corpus")
    parser.add_argument("--keep", type=Path, help="a folder in which the corpora stay for the next run")
    options = parser.parse_args()
    compile_speechpack()
    print(f"Kernel: {kernel.chosen_name()}\n")
    print("| Recipe | Corpus | Peer | Peer s | speechpack s | Ratio (range) | Peer MB | speechpack MB | Difference |")
    print("|---|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for contest in CONTESTS:
            if options.only in (None, contest.recipe) and options.corpus in (None, contest.corpus):
                corpus = build_corpus(Path(options.keep or name, contest.corpus), **CORPORA[contest.corpus])
                run_contest(contest, corpus, Path(name), options.workers, options.rounds)
    pairs = [(measure(*SPEECHPACK, "--help"), measure(sys.executable, "-c", "import click")) for _ in range(15)]
    print(f"\n--help takes {statistics.median(a.seconds / b.seconds for a, b in pairs):.1f}x `import click`")


if __name__ == "__main__":
    main()
