"""What each `store` takes on disk, and how fast it is written and read, with lilcom beside `compact`."""

import statistics
import tempfile
from pathlib import Path

import lilcom
import numpy as np
from common import SPEECHPACK, build_corpus, measure, time_of

import speechpack

HOURS, ROUNDS = 0.5, 3
STREAMS = {
    "kaldi-fbank": ("fbank", 32, ["plain", "compact"]),
    "waveform": ("audio", 8192, ["plain", "flac", "opus", "source"]),
}


def seconds_to_read(path: Path, name: str, **options: int) -> float:
    epoch = speechpack.batches(path, batch_size=32, streams=name, **options)
    return statistics.median(time_of(lambda: sum(len(batch.ids) for batch in epoch)) for _ in range(ROUNDS))


def main(folder: Path) -> None:
    corpus = build_corpus(folder / "corpus", HOURS, rate=16000, suffix="flac", seconds=(8, 16))
    print("| Recipe | Store | MB an hour | Share | Largest error | Packing, CPU s | Reading, s an hour | A crop, µs |")
    print("|---" * 8 + "|")
    for recipe, (name, crop, stores) in STREAMS.items():
        for store in stores:
            path, plain = (folder / f"{recipe}-{own}.h5" for own in (store, "plain"))
            cost = measure(
                *SPEECHPACK, "prepare", corpus, "-o", path, "-r", recipe, "--set", f"streams.{name}.store={store}"
            )
            pairs = list(zip(speechpack.open(path), speechpack.open(plain), strict=True))
            error = max(np.abs(ours[name].astype(float) - theirs[name]).max() for ours, theirs in pairs)
            size, whole_s = path.stat().st_size, seconds_to_read(path, name)
            cells = f"{size / 1e6 / HOURS:.1f} | {size / plain.stat().st_size:.3f} | {error:g} | {cost.cpu_s:.1f}"
            crop_us = seconds_to_read(path, name, crop=crop) / len(pairs) * 1e6
            print(f"| {recipe} | {store} | {cells} | {whole_s / HOURS:.2f} | {crop_us:.0f} |", flush=True)
    rows = [utterance["fbank"] for utterance in speechpack.open(folder / "kaldi-fbank-plain.h5")]
    packed = [lilcom.compress(own, tick_power=-5) for own in rows]
    error = max(np.abs(lilcom.decompress(data) - own).max() for data, own in zip(packed, rows, strict=True))
    size, seconds = sum(map(len, packed)), time_of(lambda: list(map(lilcom.decompress, packed)))
    cells = f"{size / 1e6 / HOURS:.1f} | {size / sum(own.nbytes for own in rows):.3f} | {error:g}"
    print(f"| kaldi-fbank | lilcom, rows alone | {cells} | | {seconds / HOURS:.2f} | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
