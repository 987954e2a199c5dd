"""`speechpack segment`: cutting by energy against real time, and the aligner on one hour and on four."""

import argparse
import os
import pickle
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import EXAMPLE, SPEECHPACK, compile_speechpack, measure, warm

from speechpack.commands.segment.alignment import cut_by_script
from speechpack.commands.segment.cuts import Lengths
from speechpack.commands.segment.script import Script
from speechpack.listening.emissions import Emissions
from speechpack.listening.spelling import Speller

MODEL = "facebook/wav2vec2-base-960h"
RATE = 16000
ALPHABET = "abcdefghijklmnopqrstuvwxyz"


def example_speech() -> np.ndarray:
    """The example's five sentences, each after a pause."""
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted(EXAMPLE.glob("*.wav"))]
    return np.concatenate([np.pad(clip - clip.mean(), (RATE // 2, 0)) for clip in clips])


def time_energy(folder: Path, rounds: int) -> None:
    print("| Recording | Seconds | Times real time | MB |\n|---|---|---|---|")
    for hours, rate, suffix in [(1, 22050, "wav"), (10, 22050, "wav"), (1, 44100, "flac"), (1, 44100, "mp3")]:
        path, speech = folder / "audio" / f"talk.{suffix}", soxr.resample(example_speech(), RATE, rate)
        path.parent.mkdir(exist_ok=True)
        with soundfile.SoundFile(path, "w", rate, 1) as file:
            for start in range(0, hours * 3600 * rate, len(speech)):
                file.write(speech[: hours * 3600 * rate - start])
        warm(path.parent)
        command = [*SPEECHPACK, "segment", path, "-o", folder / "list.tsv", "--vad", "energy", "--force"]
        seconds, megabytes, _ = np.median([measure(*command) for _ in range(rounds)], axis=0)
        what = f"{hours} h of {suffix.upper()} at {rate / 1000:g} kHz"
        print(f"| {what} | {seconds:.2f} | {3600 * hours / seconds:,.0f} | {megabytes:.0f} |", flush=True)
        path.unlink()


def write_books(folder: Path, all_hours: list[int]) -> None:
    """What the model hears in the example, again and again with its letters swapped, so that no line repeats."""
    from speechpack.listening.models import CtcModel, Pretrained

    heard = CtcModel(Pretrained(MODEL, "cpu")).listen("example", lambda: [example_speech()])
    lines = [line.split("</s>")[0].removeprefix("<s>") for line in (EXAMPLE / "transcription").read_text().splitlines()]
    letters, random = [heard.spellings.index(letter) for letter in ALPHABET], np.random.default_rng(0)
    for hours in all_hours:
        frames, script = [], []
        while len(frames) * len(heard.frames) * heard.frame_ms < hours * 3_600_000:
            swapped = np.arange(len(heard.spellings))
            swapped[letters] = random.permutation(letters)
            frames.append(heard.frames.copy())
            frames[-1]["tokens"] = swapped[heard.frames["tokens"]]
            table = str.maketrans(ALPHABET, "".join(heard.spellings[token] for token in swapped[letters]))
            script += [line.translate(table) for line in lines]
        emissions = Emissions(np.concatenate(frames), heard.frame_ms, heard.blank, heard.spellings)
        (folder / f"{hours}.book").write_bytes(pickle.dumps((emissions, script)))


def align_book(path: Path) -> None:
    """Runs in a process of its own, which has no model."""
    with path.open("rb") as file:
        emissions, lines = pickle.load(file)
    start = time.perf_counter()
    speller = Speller(ALPHABET, lambda word: list(map(emissions.spellings.index, word)), emissions.blank, None)
    script = Script(list(enumerate(lines)), speller, "en")
    result = cut_by_script(emissions, script, Lengths(1000, 15_000), len(emissions.frames) * emissions.frame_ms)
    found = len({span.text for span in result.segments} & {line.strip() for line in lines})
    path.with_suffix(".result").write_text(f"{time.perf_counter() - start} {found} {len(lines)}")


def time_aligner(folder: Path, rounds: int) -> None:
    os.environ["SPEECHPACK_CACHE"] = str(folder)
    runs: dict[int, list[tuple[float, ...]]] = {1: [], 4: []}
    write_books(folder, list(runs))
    for _ in range(rounds):
        for hours, own in runs.items():
            cost = measure(sys.executable, __file__, "--align", folder / f"{hours}.book")
            own.append((*map(float, (folder / f"{hours}.result").read_text().split()), cost.megabytes))
    print("\n| Emissions | Lines found | Seconds | Against one hour | MB |\n|---|---|---|---|---|")
    for hours, own in runs.items():
        seconds, found, lines, megabytes = np.median(own, axis=0)
        ratio = statistics.median(run[0] / first[0] for run, first in zip(own, runs[1], strict=True))
        print(f"| {hours} h | {found:,.0f} of {lines:,.0f} | {seconds:.1f} | {ratio:.1f} | {megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["energy", "aligner"])
    parser.add_argument("--align", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.align:
        align_book(options.align)
        return
    compile_speechpack()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name:
        if options.only != "aligner":
            time_energy(Path(name), options.rounds)
        if options.only != "energy":
            time_aligner(Path(name), options.rounds)


if __name__ == "__main__":
    main()
