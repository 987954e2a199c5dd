"""Long recordings that are joined from real clips, so that the place of every clip's speech is known."""

import csv
import gzip
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
import soxr
from helpers import EXAMPLE, RATE

ASTERISK = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
ASTERISK_TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
HOP = RATE // 100
needs_asterisk = pytest.mark.skipif(not ASTERISK.is_dir(), reason="asterisk-core-sounds-en-wav is not installed")


class Joined(NamedTuple):
    samples: np.ndarray
    clips: list
    """The start and end of each clip's speech."""
    is_speech: np.ndarray
    """For each 10 ms, whether it is within 30 dB of its clip's loudest."""


def example_clips():
    return sorted(EXAMPLE.glob("*.wav"))


def example_texts():
    return re.findall(r"<s> (.*) </s>", (EXAMPLE / "transcription").read_text("utf-8"))


def asterisk_texts():
    with gzip.open(ASTERISK_TEXTS, "rt") as lines:
        pairs = [line.split(":", 1) for line in lines if ":" in line and not line.startswith(";")]
    return {name: text.strip() for name, text in pairs if (ASTERISK / f"{name}.wav").exists()}


def join(paths, pauses=(0.5, 1.4), snr_db=50, seed=0):
    random, parts, masks, clips = np.random.default_rng(seed), [], [], []
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32")
        samples = soxr.resample(samples - samples.mean(), rate, RATE)
        frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
        is_loud = frames.var(axis=1) > frames.var(axis=1).max() / 1000
        first, last = np.flatnonzero(is_loud)[[0, -1]]
        pause = round(100 * random.uniform(*pauses))
        start = sum(map(len, masks)) + pause
        parts += [np.zeros(pause * HOP), frames[first : last + 1].ravel() * 0.05 / frames[is_loud].std()]
        masks += [np.zeros(pause, bool), is_loud[first : last + 1]]
        clips.append((start / 100, (start + last + 1 - first) / 100))
    samples = np.concatenate([*parts, np.zeros(RATE)])
    samples += random.normal(0, 0.05 * 10 ** (-snr_db / 20), len(samples))
    return Joined(samples.astype(np.float32), clips, np.concatenate([*masks, np.zeros(101, bool)]))


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [row | {"start": float(row["start"]), "end": float(row["end"])} for row in rows]


def spans_of(path):
    return [(row["start"], row["end"]) for row in rows_of(path)]


def errors(joined, spans):
    """The share of cuts that are inside speech, and the share of speech that is in no segment."""
    is_kept = np.zeros_like(joined.is_speech)
    for start, end in spans:
        is_kept[round(100 * start) : round(100 * end)] = True
    inside = [joined.is_speech[int(100 * time)] for span in spans for time in span]
    return np.mean(inside), (joined.is_speech & ~is_kept).sum() / joined.is_speech.sum()


def holds_just(span, clip, clips):
    """Whether a segment has all of one clip's speech and none of another's, to 50 ms."""
    shared = {other: min(span[1], other[1]) - max(span[0], other[0]) for other in clips}
    return shared.pop(clip) >= clip[1] - clip[0] - 0.05 and max(shared.values()) <= 0.05
