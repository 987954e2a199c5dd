"""Tiny corpora cut from the example's real speech, and ways to run and read what is made of them."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import speechpack
from speechpack import kernel
from speechpack.api.bundle import reader_of
from speechpack.bundle.checksums import checksums
from speechpack.cli import cli
from speechpack.recipe.builtin import builtin_paths

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "librivox"
SHARED = ROOT.parent / "shared" / "data"
FIXTURES = Path(__file__).parent / "fixtures"
RATE = 16000
RECIPES_WITHOUT_FOLDERS = [name for name in builtin_paths() if name != "fastspeech2"]
WORDS = ["pear", "lake", "quiet", "ferry", "oak", "gate", "jazz", "vex", "humble", "windy", "cold"]
COMMAND = [sys.executable, "-m", "speechpack"]


@cache
def _all_speech():
    return np.concatenate([soundfile.read(path, dtype="int16")[0] for path in sorted(EXAMPLE.glob("*.wav"))])


def speech(seconds=0.5, number=0):
    """Real speech as int16 at 16 kHz; each number gives another stretch."""
    start = 4000 + number * 3001 % 200_000
    return np.resize(_all_speech()[start:], round(seconds * RATE))


def write_audio(path, samples=None, rate=RATE, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        options.setdefault("format", path.suffix[1:].upper())
        soundfile.write(file, speech() if samples is None else samples, rate, **options)
    return path


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def sentence(number):
    return f"{WORDS[number % 11].title()} {WORDS[number // 11 % 11]} {WORDS[number * 7 % 11]}."


def write_corpus(folder, count, speakers=0):
    lines = ["id\ttext\tspeaker"] if speakers else []
    for number in range(count):
        write_audio(folder / "wavs" / f"u{number:03}.wav", speech(0.3 + number * 37 % 10 * 0.06, number))
        lines.append(f"u{number:03}\t{sentence(number)}" + (f"\ts{number % speakers}" if speakers else ""))
    write(folder / "prompts.tsv", "\n".join(lines) + "\n")
    return folder


STORES = {"compact": "mel", "flac": "audio", "opus": "audio", "source": "audio"}
"""Each with the stream that has it in ``with_stores``."""


def with_stores(store):
    """A recipe with small mels, and the samples behind them."""
    mel = {"win": 256, "hop": 128, "n_fft": 256, "pad": [64, 64], "n_mels": 12}
    streams = {"mel": mel, "audio": {"kind": "waveform", "dtype": "int16", "align": "mel"}, "text": {}}
    changes = [f"streams.{STORES[store]}.store={store}"] if store in STORES else []
    return speechpack.load_recipe({"audio": {"sample_rate": RATE}, "streams": streams}, changes)


def run(*arguments, code=0):
    """Run a command in this process. An exception that would print a traceback fails the test."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, standalone_mode=False)
    assert result.return_value == code, result.output
    return result


def run_json(*arguments, code=0):
    return json.loads(run(*arguments, "--json", code=code).stdout)


def run_process(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def contents(path):
    """All of a bundle's utterances, in a form that can be compared."""
    with speechpack.open(path) as bundle:
        return {u.id: (u.transcript, u.speaker, {name: u[name].tolist() for name in u}) for u in bundle}


def spelled_contents(path):
    """The same with the text's symbols in the place of their ids, which depend on a bundle's past."""
    with speechpack.open(path) as bundle:
        labels = bundle.streams["text"].labels
    return {id: (*row, own | {"text": [labels[n] for n in own["text"]]}) for id, (*row, own) in contents(path).items()}


def all_but_origin(path, *ignored):
    """The checksum of every dataset and attribute, and the header without how and from where it was made."""
    with h5py.File(path) as h5:
        header = json.loads(h5["speechpack/header"][()].tobytes()) | {"made_with": None, "places": None}
        return checksums(h5) | dict.fromkeys(ignored) | {"speechpack/header": header}


def stored_column(bundle, name):
    return reader_of(bundle).numbers(name)


def rewrite_header(path, change):
    """Change a bundle's header in place, with valid checksums, as if another release had written it."""
    with h5py.File(path, "r+") as h5:
        header = json.loads(h5["speechpack/header"][()].tobytes())
        change(header)
        del h5["speechpack/header"], h5["speechpack/checksums"]
        h5["speechpack/header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        h5["speechpack/checksums"] = np.frombuffer(json.dumps(checksums(h5)).encode(), np.uint8)


def reasons(report, key="skipped"):
    return {entry["id"]: entry["reason"] for entry in report[key] if entry["id"]}


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()
    }


IS_WINDOWS = sys.platform == "win32"
on_posix = pytest.mark.skipif(
    IS_WINDOWS, reason="it needs what Windows lacks: fork, links, signals, limits or odd names"
)
with_kaldi = pytest.mark.skipif(IS_WINDOWS, reason="there, Kaldi's library opens no path with an accent")
START_METHODS = ["spawn"] if IS_WINDOWS else ["fork", "spawn"]


def limited(name, most):
    """The options for ``run_process`` that set a resource limit, such as NOFILE."""
    import resource

    return {"preexec_fn": lambda: resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def returnn_reads(paths):
    """The tags and arrays as RETURNN's own reader gives them."""
    from returnn.datasets.hdf import HDFDataset

    dataset = HDFDataset(files=list(map(str, paths)), cache_byte_size=0)
    dataset.initialize()
    dataset.init_seq_order(epoch=1)
    dataset.load_seqs(0, dataset.num_seqs)
    return {
        dataset.get_tag(n): {key: dataset.get_data(n, key) for key in dataset.get_data_keys()}
        for n in range(dataset.num_seqs)
    }


def assert_returnn_agrees(path):
    theirs = returnn_reads(sorted(path.glob("*.h5")) if path.is_dir() else [path])
    with speechpack.open(path) as bundle:
        assert list(theirs) == bundle.ids
        for utterance in bundle:
            for name in utterance:
                key = "data" if name == bundle.inputs else name
                np.testing.assert_array_equal(theirs[utterance.id][key], utterance[name], strict=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


KERNELS = [kernel.Kernel(name) for name in kernel.choices() if name != kernel.NUMPY]
"""The kernel at each instruction set that this CPU has."""
needs_kernel = pytest.mark.skipif(
    not KERNELS and not os.environ.get("SPEECHPACK_REQUIRE_KERNEL"), reason="speechpack was built without a C compiler"
)
