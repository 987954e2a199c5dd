"""Padded batches against RETURNN and against a copy from RAM; and a bundle of a million utterances."""

import contextlib
import io
import statistics
import tempfile
from pathlib import Path

import numpy as np
from common import build_corpus, time_of
from returnn.datasets.hdf import HDFDataset

import speechpack

ROUNDS = 15


def padded(pieces: list[np.ndarray]) -> np.ndarray:
    batch = np.empty((len(pieces), max(map(len, pieces)), pieces[0].shape[1]), pieces[0].dtype)
    for row, piece in zip(batch, pieces, strict=True):
        row[: len(piece)], row[len(piece) :] = piece, 0
    return batch


def compare_readers(path: Path) -> None:
    """All three make the same batches of 32 mels, from a warm file cache."""
    bundle = speechpack.open(path)
    sequence = speechpack.batches(bundle, batch_size=32, streams=["mel"])
    positions = {id: number for number, id in enumerate(bundle.ids)}
    plan = [[positions[id] for id in batch.ids] for batch in sequence]
    in_memory = [utterance["mel"] for utterance in bundle]
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = HDFDataset(files=[str(path)], cache_byte_size=0)
        dataset.initialize()
        dataset.init_seq_order(epoch=1)
    readers = {
        "speechpack": lambda: (batch["mel"] for batch in sequence),
        "RETURNN": lambda: (padded([dataset.get_data(n, "data") for n in rows]) for rows in plan),
        "a copy from RAM": lambda: (padded([in_memory[n] for n in rows]) for rows in plan),
    }
    for batch, *others in zip(sequence, *(read() for read in readers.values()), strict=True):
        assert all(np.array_equal(batch["mel"][batch["mel_mask"]], other[batch["mel_mask"]]) for other in others)
    rounds = [{name: time_of(lambda: sum(map(len, read()))) for name, read in readers.items()} for _ in range(ROUNDS)]  # noqa: B023
    for name in readers:
        microseconds = statistics.median(times[name] for times in rounds) / len(bundle) * 1e6
        ratio = statistics.median(times[name] / times["speechpack"] for times in rounds)
        print(f"{name}: {microseconds:.1f} µs an utterance, {ratio:.2f}x speechpack's time")


def time_a_million(path: Path) -> None:
    rows = np.zeros((250, 1), np.float16)
    with speechpack.Writer(path, {"x": {"dim": 1, "dtype": "float16"}}) as writer:
        for number, length in enumerate(np.random.default_rng(0).integers(25, 250, 1_000_000).tolist()):
            writer.add(f"speaker{number % 1000:04}-{number:07}", {"x": rows[:length]}, transcript="some words")
    actions = {
        "open": lambda: len(speechpack.open(path)),
        "open, plan with batch_size, first batch": lambda: speechpack.batches(path, batch_size=32)[0],
        "open, plan with max_frames, first batch": lambda: speechpack.batches(path, max_frames=4000)[0],
    }
    for name, action in actions.items():
        print(f"a million utterances, {name}: {statistics.median(time_of(action) for _ in range(5)):.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        speechpack.prepare(build_corpus(Path(name, "corpus"), 2), Path(name, "mels.h5"))
        compare_readers(Path(name, "mels.h5"))
        time_a_million(Path(name, "million.h5"))
