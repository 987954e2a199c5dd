"""What the benchmarks share: corpora of real speech, and processes timed from outside."""

import compileall
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

import speechpack

EXAMPLE = Path(__file__).parent.parent / "examples" / "librivox"
SPEECHPACK = [sys.executable, "-m", "speechpack"]
# Some machines pin OpenBLAS to an older CPU's kernels; every contestant gets the machine's best.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}

# A child's peak memory counts its parent's at the fork, so commands are started from this small one.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
_, status, usage = os.wait4(pid, 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(time.perf_counter() - start, megabytes, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident size of the largest process."""
    cpu_s: float
    """Of all its processes."""


def compile_speechpack() -> None:
    """An installed package comes with its bytecode, and a checkout may have none."""
    compileall.compile_dir(Path(speechpack.__file__).parent, quiet=1)


def measure(*command: object) -> Cost:
    os.sync()  # so that no run pays for the writes of the one before
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)], env=ENVIRONMENT, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def warm(corpus: Path) -> None:
    """Read a corpus into the file cache. Some virtual machines empty that within a minute."""
    for path in corpus.rglob("*"):
        if path.is_file():
            path.read_bytes()


def time_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


_ENCODINGS = {
    "wav": {"format": "WAV", "subtype": "PCM_16"},
    "flac": {"format": "FLAC", "subtype": "PCM_16"},
    "mp3": {
        "format": "MP3",
        "subtype": "MPEG_LAYER_III",
        "bitrate_mode": "CONSTANT",
        "compression_level": 0.88,
    },  # 64 kbit/s
    "opus": {"format": "OGG", "subtype": "OPUS"},
}


def build_corpus(folder: Path, hours: float, *, rate: int = 22050, suffix: str = "wav", seconds=(1, 10)) -> Path:
    """Different stretches of the example's speech, at different levels, in LJSpeech layout. A finished one is kept."""
    if (folder / "metadata.csv").exists():
        return folder
    speech = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in sorted(EXAMPLE.glob("*.wav"))])
    speech = np.tile(soxr.resample(speech, 16000, rate), 3)  # 74 s
    words = [word for word in (EXAMPLE / "transcription").read_text().split() if word.isalpha()] * 3
    random, lines, left = np.random.default_rng(0), [], hours * 3600
    (folder / "wavs").mkdir(parents=True, exist_ok=True)
    while left > 1e-6:
        id, length, start = f"LJ{len(lines):07}", random.uniform(*seconds), random.random() / 3
        clip = speech[int(start * len(speech)) :][: int(length * rate)] * random.uniform(0.5, 1)
        # Dither fills the bands that resampling left empty, as a microphone's own noise would.
        soundfile.write(data := io.BytesIO(), clip + random.normal(0, 1e-4, len(clip)), rate, **_ENCODINGS[suffix])
        (folder / "wavs" / f"{id}.{suffix}").write_bytes(data.getvalue())
        text = " ".join(words[int(start * len(words)) :][: 1 + int(length * 2.8)])
        lines.append(f"{id}|{text}|{text}\n")
        left -= length
    (folder / "metadata.csv").write_text("".join(lines))
    return folder
