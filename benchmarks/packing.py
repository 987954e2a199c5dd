"""`speechpack prepare` against its peers: whole processes in turn, with the same workers and the same results."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import SPEECHPACK, build_corpus, compile_speechpack, measure

import speechpack

CONTESTS = [  # the recipe, the corpus, and the peers
    ("hifigan", {}, ["torchaudio_hifigan", "lhotse_hifigan"]),
    ("tacotron2", {}, ["librosa_tacotron2"]),
    ("kaldi-fbank", {"rate": 16000, "suffix": "flac"}, ["lhotse_kaldi_fbank"]),
]
MAX_MEAN_DIFFERENCE = 4e-5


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=2)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", help="one recipe")
    options = parser.parse_args()
    compile_speechpack()
    print("| Recipe | Peer | Peer s | speechpack s | Ratio (range) | Peer MB | speechpack MB | Difference |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for recipe, form, peers in (contest for contest in CONTESTS if options.only in (None, contest[0])):
            corpus = build_corpus(folder / form.get("suffix", "wav"), options.hours, **form)
            costs: dict[str, list] = {name: [] for name in ("speechpack", *peers)}
            for _ in range(options.rounds):
                (folder / "out.h5").unlink(missing_ok=True)
                ours = [*SPEECHPACK, "prepare", corpus, "-o", folder / "out.h5", "-r", recipe, "-j", options.workers]
                costs["speechpack"].append(measure(*ours))
                for peer in peers:
                    shutil.rmtree(folder / peer, ignore_errors=True)
                    script = Path(__file__).with_name("peers.py")
                    costs[peer].append(measure(sys.executable, script, peer, corpus, folder / peer, options.workers))
            our_seconds, our_megabytes = np.median(costs["speechpack"], axis=0)
            for peer in peers:
                ratios = [a.seconds / b.seconds for a, b in zip(costs[peer], costs["speechpack"], strict=True)]
                seconds, megabytes = np.median(costs[peer], axis=0)
                difference = largest_mean_difference(folder / "out.h5", folder / peer)
                print(
                    f"| {recipe} | {peer.partition('_')[0]} | {seconds:.2f} | {our_seconds:.2f} "
                    f"| {statistics.median(ratios):.1f} ({min(ratios):.1f}-{max(ratios):.1f}) "
                    f"| {megabytes:.0f} | {our_megabytes:.0f} | {difference:.0e} |",
                    flush=True,
                )
                if not difference < MAX_MEAN_DIFFERENCE:
                    raise SystemExit(f"{peer} and speechpack disagree, so their times cannot be compared")
                shutil.rmtree(folder / peer)
    pairs = [(measure(*SPEECHPACK, "--help"), measure(sys.executable, "-c", "import click")) for _ in range(15)]
    print(f"\n--help takes {statistics.median(a.seconds / b.seconds for a, b in pairs):.1f}x `import click`")


if __name__ == "__main__":
    main()
