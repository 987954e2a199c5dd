"""The kernel on CPUs that this machine does not have, by emulation."""

import platform
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from flac_writer import write_flac
from helpers import ROOT, speech, write

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 is the reference")]

NATIVE = ROOT / "native"
FLAGS = runpy.run_path(str(NATIVE / "build.py"))["FLAGS"]


def flac_frames(folder, depth):
    samples = np.stack([speech(0.2, 0), speech(0.2, 1)], axis=1).astype(int) * (1 if depth == 16 else 255)
    return write(folder / f"{depth}.frames", b"".join(write_flac(samples, depth, [100], np.random.default_rng(0))[1:]))


def checksums(folder, compiler, instruction_set, *options, emulator=()):
    sources = [
        Path(__file__).with_name("checksums.c"),
        *(NATIVE / f"{n}.c" for n in ("fft", "plan", "resampler", "quality", "moments", "pitch")),
    ]
    program, chosen = folder / instruction_set, f'-DINSTRUCTION_SET="sets/{instruction_set}.h"'
    subprocess.run([compiler, *FLAGS, *options, chosen, "-I", NATIVE, *sources, "-lm", "-o", program], check=True)
    return subprocess.check_output(
        [*emulator, program, *(flac_frames(folder, depth) for depth in (16, 24))], text=True
    ).splitlines()


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    lines = checksums(tmp_path_factory.mktemp("sse2"), "gcc", "sse2")
    assert len({line.split()[-1] for line in lines}) == len(lines) > 60
    assert [line.split()[:2] for line in lines[-2:]] == [["flac", "1"]] * 2
    return lines


def test_arm_gives_the_same_bits(tmp_path, reference):
    assert checksums(tmp_path, "aarch64-linux-gnu-gcc", "neon", "-static", emulator=["qemu-aarch64"]) == reference


def test_avx512_gives_the_same_bits(tmp_path, reference):
    """qemu has no AVX-512, so SIMDe stands in for its instructions."""
    header = "#define SIMDE_NO_NATIVE\n#define SIMDE_ENABLE_NATIVE_ALIASES\n#include <simde/x86/avx512.h>\n"
    write(tmp_path / "immintrin.h", header)
    assert checksums(tmp_path, "gcc", "avx512", "-I", tmp_path, "-Wno-psabi") == reference


@pytest.mark.parametrize(("cpu", "choices"), [("Nehalem", "sse2 numpy"), ("Haswell", "avx2 sse2 numpy")])
def test_an_older_cpu_gets_what_it_can_run(cpu, choices, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it would make numpy use this machine's instructions
    code = (
        "import speechpack, numpy; from speechpack import kernel;"
        "speechpack.FrontEnd('hifigan').features(numpy.sin(numpy.arange(9000.0))); print(*kernel.choices())"
    )
    found = subprocess.check_output(["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", code], text=True)
    assert found.strip() == choices
