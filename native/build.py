"""Compiles the kernel with GCC or Clang. `python native/build.py` rebuilds it in a checkout."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parent
MODULE = "speechpack/kernel/_native" + (".pyd" if sys.platform == "win32" else ".abi3.so")

_BIT_COUNTING = ["-mbmi", "-mbmi2", "-mlzcnt"]
_INSTRUCTION_SETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {"avx512": ["-mavx512f", "-mavx512bw", *_BIT_COUNTING], "avx2": ["-mavx2", *_BIT_COUNTING], "sse2": []},
    "aarch64": {"neon": []},
    "arm64": {"neon": []},
}
_PORTABLE = ("module.c", "fft.c", "plan.c", "resampler.c", "quality.c", "moments.c", "pitch.c", "hmm.c", "compact.c")
# These come after the user's CFLAGS, since the results' bits depend on them.
FLAGS = [
    "-O3",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-fno-math-errno",
    "-ffp-contract=off",
]


class BuildError(Exception):
    """There is no working compiler, or the kernel has no code for its target."""


def _run(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        raise BuildError(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def _words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, "").replace(os.sep, "/"))


def compile_kernel(output: Path) -> None:
    """Build the extension module. The variables CC, CFLAGS and LDFLAGS work as they usually do."""
    compiler = _words("CC") or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    target = _run([*compiler, "-dumpmachine"]).strip()
    sets = _INSTRUCTION_SETS.get(target.partition("-")[0])
    if sets is None or "msvc" in target:
        raise BuildError(f"the kernel has no code for {target}; on Windows it needs MinGW-w64")
    is_for_windows = "mingw" in target or "windows" in target
    flags = [*_words("CFLAGS"), *FLAGS, "-I", sysconfig.get_path("include")]
    if is_for_windows and "clang" not in _run([*compiler, "--version"]):
        flags.append("-Wa,-muse-unaligned-vector-move")  # there, GCC does not align the stack for its wide vectors
    units = {
        name: [str(SOURCES / "routines.c"), f'-DINSTRUCTION_SET="sets/{name}.h"', *options]
        for name, options in sets.items()
    }
    units |= {name: [str(SOURCES / name)] for name in _PORTABLE}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as threads:
        objects = {name: f"{folder}/{name}.o" for name in units}
        list(threads.map(_run, ([*compiler, *flags, "-c", *units[name], "-o", objects[name]] for name in units)))
        linking = ["-shared", *_words("LDFLAGS"), "-lm"]
        linking += FLAGS  # linked with fast math, the module would change the arithmetic of the whole process
        if is_for_windows:
            linking += ["-static", "-L", f"{sys.base_prefix}/libs", "-lpython3"]
        elif sys.platform == "darwin":
            linking += ["-undefined", "dynamic_lookup"]
        _run([*compiler, *objects.values(), *linking, "-o", str(output)])


if __name__ == "__main__":
    try:
        compile_kernel(Path(sys.argv[1]) if sys.argv[1:] else SOURCES.parent / MODULE)
    except BuildError as error:
        sys.exit(str(error))
