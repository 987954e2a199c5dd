"""The decoders under libFuzzer, AddressSanitizer and UBSan. With FUZZ_SECONDS set, each runs for that long."""

import io
import os
import platform
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, needs, speech, write

from speechpack import kernel
from speechpack.features import compact

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(platform.machine() != "x86_64", reason="it is built for x86-64")]

SECONDS = os.environ.get("FUZZ_SECONDS")


def write_seeds(folder):
    """Short streams of both encoders, each after the three bytes that fuzz_flac.c starts with."""
    folder.mkdir()
    settings = product([1, 2, 6], [("PCM_S8", 8), ("PCM_16", 16), ("PCM_24", 24)], [None, 2, 12, 32])
    for number, (channels, (subtype, depth), order) in enumerate(settings):
        sound = np.stack([speech(0.6, number)[-600 // channels :] * (1 - n / 9) for n in range(channels)], 1) / 32768
        soundfile.write(encoded := io.BytesIO(), sound, 16000, subtype, format="FLAC")
        data = encoded.getvalue()
        if order:
            options = f"-frame_size 64 -min_prediction_order {order} -max_prediction_order {order} -f flac -"
            data = subprocess.check_output(["ffmpeg", "-v", "error", "-i", "-", *options.split()], input=data)
            depth = max(depth, 16)
        first = kernel.choose().find_flac_frame(kernel.FlacFormat(16000, channels, depth), memoryview(data))
        (folder / str(number)).write_bytes(bytes([channels - 1, depth - 1, 100]) + data[first.offset :])
    return folder


def fuzz(folder, source, options, seeds):
    sanitizers = [
        "-fsanitize=fuzzer,address,undefined",
        "-fno-sanitize-recover=all",
        "-fno-sanitize-coverage=trace-cmp",
    ]
    source, program = Path(__file__).with_name(source), folder / "fuzz"
    subprocess.check_call(
        ["clang", "-g", "-O1", "-w", *sanitizers, *options, "-I", ROOT / "native", source, "-o", program]
    )
    length = f"-max_total_time={SECONDS}" if SECONDS else "-runs=20000"
    memory = ["-rss_limit_mb=0", "-malloc_limit_mb=2048"]  # its peak would begin at that of this process
    command = [program, "-seed=1", "-max_len=4096", *memory, length, seeds]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    print(done.stderr[-3000:])
    return done.returncode == 0 and "DONE" in done.stderr


@needs("clang")
@needs("ffmpeg")
@pytest.mark.timeout(600 + int(SECONDS or 0))
@pytest.mark.parametrize(("name", "options"), [("sse2", []), ("avx2", ["-mavx2", "-mbmi", "-mbmi2", "-mlzcnt"])])
def test_no_input_breaks_the_flac_decoder(tmp_path, name, options):
    if name not in kernel.choices():
        pytest.skip(f"this CPU has no {name}")
    chosen = [f'-DINSTRUCTION_SET="sets/{name}.h"', *options]
    assert fuzz(tmp_path, "fuzz_flac.c", chosen, write_seeds(tmp_path / "inputs"))


@needs("clang")
@pytest.mark.timeout(600 + int(SECONDS or 0))
def test_no_input_breaks_the_decoder_of_compact_rows(tmp_path):
    for count, width, bits in product([1, 2, 16], [1, 7, 80], [0, 5, 23]):
        levels = np.random.default_rng(0).integers(1 << bits, size=(count, width), dtype=np.intc)
        write(
            tmp_path / f"inputs/{count}-{width}-{bits}",
            bytes([count - 1, width - 1]) + compact.encode(levels)[0].tobytes(),
        )
    assert fuzz(tmp_path, "fuzz_compact.c", [], tmp_path / "inputs")
