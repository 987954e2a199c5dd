"""Time and peak memory as a corpus grows tenfold, and for one utterance of an hour. Needs about 10 GB of disk."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import EXAMPLE, SPEECHPACK, build_corpus, compile_speechpack, measure

CORPORA = {  # hours, and the shortest and longest clip in seconds
    "2 h, clips up to 30 s": (2, (1, 30)),
    "20 h, clips up to 30 s": (20, (1, 30)),
    "20,000 short clips": (20_000 * 0.15 / 3600, (0.15, 0.15)),
    "200,000 short clips": (200_000 * 0.15 / 3600, (0.15, 0.15)),
}


def main(folder: Path) -> None:
    corpus, bundle = folder / "corpus", folder / "out" / "bundle.h5"
    commands = {
        "prepare": ["prepare", corpus, "-o", bundle, "-j", 2],
        "prepare again": ["prepare", corpus, "-o", bundle, "-j", 2],
        "split": ["split", bundle, "-o", folder / "out", "--test", "5%"],
        "stats": ["stats", bundle],
        "inspect --verify": ["inspect", bundle, "--verify"],
    }
    print(f"| Corpus | {' | '.join(commands)} |\n{'|---' * (len(commands) + 1)}|")
    for name, (hours, seconds) in CORPORA.items():
        build_corpus(corpus, hours, seconds=seconds)
        costs = [measure(*SPEECHPACK, *command) for command in commands.values()]
        cells = " | ".join(f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in costs)
        print(f"| {name} | {cells} |", flush=True)
        shutil.rmtree(corpus)
        shutil.rmtree(bundle.parent)
    corpus.mkdir()
    speech = soundfile.read(min(EXAMPLE.glob("*.wav")), dtype="int16")[0]
    soundfile.write(corpus / "hour.wav", np.resize(speech, 3600 * 22050), 22050)
    cost = measure(*SPEECHPACK, "prepare", corpus, "-o", bundle, "-r", "vits")
    print(f"\nOne hour as vits: {bundle.stat().st_size / 1e6:.0f} MB written, with a peak of {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    compile_speechpack()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
