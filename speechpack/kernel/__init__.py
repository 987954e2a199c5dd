"""The compiled kernel, whose source is in ``native/``. Where it is missing, its callers use numpy."""

import os
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError

VARIABLE = "SPEECHPACK_KERNEL"
NUMPY = "numpy"
MAX_FLAC_DEPTH = 24
PAD_MODES = ("zeros", "reflect", "symmetric")

try:
    _native: Any = import_module(f"{__name__}._native")
except ImportError:
    _native = None

HOW_TO_BUILD = (
    "get a C compiler and Python's headers (on Debian: gcc and python3-dev), and install speechpack again "
    "with pip's --force-reinstall --no-cache-dir or uv's --reinstall --no-cache. "
    "With SPEECHPACK_REQUIRE_KERNEL=1 set, the install shows why the kernel is not built"
)


class Framing(NamedTuple):
    """How samples become spectra. The recipe's keys have the same names."""

    win: int
    hop: int
    n_fft: int
    pad_left: int = 0
    pad_mode: int = 0
    """An index into ``PAD_MODES``."""
    remove_dc: bool = False
    frame_preemphasis: float = 0.0
    power: int = 2
    eps: float = 0.0


class Output(NamedTuple):
    """What one stream takes from each spectrum. The steps are taken in this order."""

    width: int
    filters: Array | None = None
    """(width, n_fft // 2 + 1) float32. Without them, the lowest ``width`` bins are taken."""
    log_factor: float = 0.0
    """A factor on the natural logarithm, or 0 for no logarithm."""
    log_eps: float = 0.0
    log_floor: float = 0.0
    gain: float = 1.0
    offset: float = 0.0
    least: float = -np.inf
    most: float = np.inf


class FlacFormat(NamedTuple):
    """What every frame of a FLAC stream must agree with."""

    rate: int
    channels: int
    depth: int


class FlacFrame(NamedTuple):
    offset: int
    number: int
    """Its own, or that of its first sample."""
    size: int
    """The samples in each channel."""
    numbers_samples: bool


class Kernel:
    """The kernel at one instruction set. All sets give the same bits. Arrays are contiguous float32 unless stated."""

    def __init__(self, name: str) -> None:
        self.name = name

    def can_transform(self, n_fft: int) -> bool:
        return bool(_native.can_transform(n_fft))

    def plan(self, framing: Framing, window: Array, outputs: tuple[Output, ...]) -> object:
        """The tables for ``analyse``. They serve any instruction set and any number of threads."""
        return _native.plan(framing, window, outputs)

    def analyse(
        self, plan: object, samples: Array, first: int, rows: tuple[Array, ...], energies: Array | None
    ) -> None:
        """Fill each output's (frames, width) rows, from frame ``first`` on, and each frame's sum of squares."""
        _native.analyse(self.name, plan, samples, first, len(rows[0]), rows, energies)

    def convert(self, data: memoryview, width: int) -> Array:
        """Little-endian integers of 2, 3 or 4 bytes as floats in -1..1."""
        samples = np.empty(data.nbytes // width, np.float32)
        _native.convert(self.name, data, width, samples)
        return samples

    def extremes(self, samples: Array) -> tuple[float, float]:
        """The least and the greatest value, or NaN twice."""
        found: tuple[float, float] = _native.extremes(self.name, samples)
        return found

    def quality(self, plan: object, samples: Array, frame_size: int, low: float, high: float) -> tuple[Any, ...]:
        """The fields of ``features.quality._Counts``. The plan gives the spectra for the bandwidth."""
        counts: tuple[Any, ...] = _native.quality(self.name, plan, samples, frame_size, low, high)
        return counts

    def add_moments(self, rows: Array, rows_before: int, moments: Array) -> bool:
        """Add rows to the float64 (4, width) moments of earlier ones, unless a value is not finite."""
        is_added: bool = _native.add_moments(self.name, rows, rows_before, moments)
        return is_added

    def resample(self, samples: Array, rate: int, new_rate: int, count: int) -> Array | None:
        """``count`` samples at the new rate, or None if there is no FFT for the ratio of the rates."""
        if (resampler := _resampler(rate, new_rate)) is None:
            return None
        result = np.empty(count, np.float32)
        _native.resample(self.name, resampler, samples, result)
        return result

    def decode_flac(self, format: FlacFormat, data: memoryview, number: int, room: int) -> tuple[Array, int, int]:
        """Decode frames from the first byte on, up to one that is cut off, damaged or out of turn, or has no room.

        ``number`` is that of the first frame, or -1 for any. Returns the (samples, channels), the count of bytes that
        they took, and the number of the next frame.
        """
        samples = np.empty((room, format.channels), np.float32)
        count, used, number = _native.decode_flac(self.name, format, data, number, samples)
        return samples[:count], used, number

    def find_flac_frame(self, format: FlacFormat, data: memoryview) -> FlacFrame | None:
        """The first whole frame in any stretch of a stream."""
        found = _native.find_flac_frame(self.name, format, data)
        return FlacFrame(*found) if found else None

    def encode_compact(self, levels: Array, num_blocks: int) -> tuple[Array, Array]:
        """The joined blocks of (rows, width) levels, and their sizes. Both are of C's int."""
        data, sizes = np.empty(levels.nbytes + 3 * len(levels) + 8, np.uint8), np.empty(num_blocks, np.intc)
        _native.encode_compact(levels, data, sizes)
        return data[: sizes.sum()], sizes

    def decode_compact(self, data: Array, sizes: Array, count: int, width: int) -> Array:
        """The reverse. Raises ``ValueError`` if a block is malformed."""
        levels = np.empty((count, width), np.intc)
        _native.decode_compact(data, sizes, levels)
        return levels

    def compare_lags(self, samples: Array, centres: Array, window: int, num_lags: int) -> Array:
        """YIN's (frames, lags) differences around ``centres`` of C's int. The window is a multiple of 16."""
        differences = np.empty((len(centres), num_lags), np.float32)
        _native.compare_lags(self.name, samples, centres, window, num_lags, differences)
        return differences

    def cheapest_path(self, costs: Array, octaves: Array, jump_cost: float, voicing_cost: float) -> Array:
        """The state of each frame, from (frames, states) tables in which state 0 is unvoiced."""
        path = np.empty(len(costs), np.uint8)
        _native.cheapest_path(costs, octaves, jump_cost, voicing_cost, path)
        return path

    def score_states(self, frames: Array, gaussians: Array, firsts: Array, stops: Array) -> Array:
        """The (frames, states) log-likelihoods under each state's best Gaussian. Whole numbers are C's int."""
        scores = np.empty((len(frames), len(firsts)), np.float32)
        _native.score_states(self.name, frames, gaussians, firsts, stops, scores)
        return scores

    def forced_path(self, scores: Array, states: Array, jumps: Array, early_end: int) -> Array | None:
        """The place of each frame in a ``Chain`` of ``kernel.h``, or None if the frames are too few."""
        path = np.empty(len(scores), np.intc)
        return path if np.isfinite(_native.forced_path(scores, states, jumps, early_end, path)) else None

    def free_path(self, scores: Array, states_per_unit: int, entry_cost: float) -> Array:
        """The state of each frame, where any unit may follow any other."""
        path = np.empty(len(scores), np.intc)
        _native.free_path(scores, states_per_unit, entry_cost, path)
        return path


@lru_cache(maxsize=32)
def _resampler(rate: int, new_rate: int) -> object:
    return _native.resampler(rate, new_rate)


_chosen: Kernel | None = None


def choices() -> list[str]:
    """What can run here, the fastest first."""
    return [*(_native.instruction_sets() if _native else ()), NUMPY]


def choose() -> Kernel | None:
    """The kernel at the fastest instruction set, or at the one that the variable names. None means numpy."""
    global _chosen
    _chosen = _named(os.environ.get(VARIABLE))
    return _chosen


def last_chosen() -> Kernel | None:
    """What ``choose`` last gave, for work whose result is the same either way. Reading the variable is slow."""
    return _chosen


def chosen_name() -> str:
    return kernel.name if (kernel := choose()) else NUMPY


@cache
def _named(name: str | None) -> Kernel | None:
    chosen = name.strip().lower() if name else choices()[0]
    if chosen not in choices():
        advice = "" if _native else f", or {HOW_TO_BUILD}"
        raise UsageError(f"{VARIABLE} is {name!r}, and this machine has {', '.join(choices())}; unset it{advice}")
    return None if chosen == NUMPY else Kernel(chosen)


def is_installed() -> bool:
    return _native is not None


def from_integers(data: memoryview, width: int, order: str = "<") -> Array:
    """Signed integers of ``width`` bytes as float32 in -1..1.

    >>> from_integers(memoryview(bytes([0, 0, 64, 0, 0, 128])), 3).tolist()
    [0.5, -1.0]
    """
    if order == "<" and width > 1 and (engine := last_chosen()):
        return engine.convert(data, width)
    if width == 3:
        triples = np.frombuffer(data, np.uint8).reshape(-1, 3)
        wide = np.zeros((len(triples), 4), np.uint8)
        wide[:, 1:] = triples if order == "<" else triples[:, ::-1]
        return from_integers(wide.ravel().data, 4)
    samples = np.frombuffer(data, f"{order}i{width}").astype(np.float32)
    samples *= np.float32(2.0 ** (1 - 8 * width))
    return samples


def extremes(samples: Array) -> tuple[float, float]:
    """The least and the greatest of contiguous float32 samples. Both are NaN if any sample is."""
    if engine := last_chosen():
        return engine.extremes(samples)
    return float(samples.min()), float(samples.max())
