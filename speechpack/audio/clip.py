"""Decoded audio as one channel of checked samples: a whole clip, or blocks of any number."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import xxhash
from msgspec import Struct

from speechpack.audio.header import Note
from speechpack.core.arrays import Array, fit
from speechpack.core.errors import Fault
from speechpack.kernel import Kernel, extremes

Count = TypeVar("Count", int, Array)

_MAX_PEAK = 16.0  # beyond this, samples are on another scale, not merely loud
_LOSSY_PEAK = 1.2  # lossy codecs overshoot by themselves
_SILENT_CHANNEL = 1e-5  # of the loudest channel's energy
_TRACE = 0.03  # of the loudest channel's energy, which is 15 dB less
_CANCELLED = 0.01  # of the channels' mean energy
_PICK = "pick one with --set audio.channel=0"


class Original(NamedTuple):
    """A sound that can be decoded at several rates, as it is at its own."""

    length: int
    rate: int
    digest: bytes


class Clip(Struct, gc=False):
    """Mono float32 samples at the source's rate, or at a lower one if they have an ``original``."""

    samples: Array
    rate: int
    low: float
    high: float
    peak: float
    notes: list[Note]
    original: Original | None = None

    def digest(self) -> bytes:
        """The same for the same sound, in whatever file it lies."""
        return self.original.digest if self.original else xxhash.xxh3_128_digest(self.samples.data, self.rate)

    @property
    def seconds(self) -> float:
        return self.original.length / self.original.rate if self.original else len(self.samples) / self.rate

    def length_at(self, rate: int) -> int:
        length, own_rate = self.original[:2] if self.original else (len(self.samples), self.rate)
        return resampled_length(length, own_rate, rate)

    def resampled(self, rate: int, engine: Kernel | None) -> Array:
        if rate == self.rate and not self.original:
            return self.samples
        return resampled_whole(self.samples, self.rate, rate, engine, self.length_at(rate))


def resampled_whole(samples: Array, rate: int, new_rate: int, engine: Kernel | None, count: int | None = None) -> Array:
    """Resample float32 samples: in the kernel if one is given and it takes the ratio, and else with soxr."""
    count = resampled_length(len(samples), rate, new_rate) if count is None else count
    if rate == new_rate:
        return fit(samples, count)
    if engine and (result := engine.resample(np.ascontiguousarray(samples), rate, new_rate, count)) is not None:
        return result
    import soxr

    return fit(soxr.resample(samples, rate, new_rate, "HQ"), count)


def resampled_length(count: Count, old_rate: int | Count, new_rate: int) -> Count:
    """The number of samples after resampling, rounded to the nearest integer.

    >>> resampled_length(8000, 16000, 22050)
    11025
    """
    length: Count = (2 * count * new_rate + old_rate) // (2 * old_rate)
    return length


def check_channel(channel: int | None, channels: int) -> None:
    if channel is not None and not 0 <= channel < channels:
        raise Fault("bad_channel", f"channel {channel} (counted from 0) was requested, but the file has {channels}")


def to_clip(blocks: Iterable[Array], rate: int, channels: int, channel: int | None, *, lossy: bool = False) -> Clip:
    """Pick a channel, or mix them all, from blocks of (samples, channels)."""
    check_channel(channel, channels)
    notes: list[Note] = []
    if channel is None and channels > 1:
        samples = _mix(blocks, channels, notes)
    else:
        samples = _join(block[:, channel or 0] for block in blocks)
    low, high = extremes(samples)
    peak = max(high, -low)
    if not math.isfinite(high - low):
        raise _not_finite()
    if peak > _MAX_PEAK:
        raise Fault("out_of_range", f"float samples reach {peak:.4g}, not 1; divide them by their full scale")
    if low == high:
        raise Fault("silent", f"every sample is {high:g}; check the recording")
    if peak > (_LOSSY_PEAK if lossy else 1):
        detail = "floats are stored unclipped, and a recipe with integer samples scales the clip down to fit"
        notes.append(("over_full_scale", f"the peak is {peak:.2f}; {detail}"))
    return Clip(samples, rate, low, high, peak, notes)


def with_speech_in_first_channel(blocks: Iterable[Array]) -> Iterator[Array]:
    """The same blocks, and then a fault if the first channel, which nobody chose, has only a trace of the sound."""
    energies = []
    for block in blocks:
        energies.append([_energy(column) for column in block.T])
        yield block
    if (totals := np.sum(energies, axis=0))[0] < _TRACE * totals.max():
        what = f"no channel is named, and channel {totals.argmax()} is far louder than the first"
        raise Fault("bad_channel", f"{what}; name each one's side in reco2file_and_channel, or set audio.channel")


def _not_finite() -> Fault:
    return Fault("not_finite", "some samples are NaN or infinite; make the file again")


def _join(pieces: Iterator[Array]) -> Array:
    first, second = next(pieces), next(pieces, None)
    if second is None:
        return np.ascontiguousarray(first)
    data = bytearray()  # grows in place, where concatenating would need twice the memory
    for piece in chain([first, second], pieces):
        data += np.ascontiguousarray(piece).data.cast("B")
    return np.frombuffer(data, np.float32)


def _mix(blocks: Iterable[Array], channels: int, notes: list[Note]) -> Array:
    energies = np.zeros(channels)

    def summed(block: Array) -> Array:
        total = np.zeros(len(block), np.float32)
        for number, column in enumerate(block.T):
            energies[number] += _energy(column)
            total += column
        return total

    with np.errstate(all="ignore"):  # non-finite samples are rejected later
        samples = _join(map(summed, blocks))
        silent = np.flatnonzero(energies < _SILENT_CHANNEL * energies.max())
        live = channels - len(silent)
        samples /= np.float32(live)
    if _energy(samples) < _CANCELLED * energies.sum() / live < math.inf:
        raise Fault("channels_cancel", f"the channels cancel each other when mixed; {_PICK}")
    if len(silent):
        notes.append(("silent_channel", f"channel {silent[0]} is silent, and was not counted in the mix"))
    return samples


def _energy(samples: Array) -> float:
    return float(np.einsum("i,i->", samples, samples))


def one_channel(blocks: Iterable[Array], channel: int | None) -> Iterator[Array]:
    """Pick a channel from blocks of (samples, channels), or mix them all."""
    for block in blocks:
        channels = block.shape[1]
        check_channel(channel, channels)
        if not np.isfinite(block).all():
            raise _not_finite()
        is_mixed = channel is None and channels > 1
        yield block @ np.full(channels, 1 / channels, np.float32) if is_mixed else block[:, channel or 0]


def resampled(blocks: Iterable[Array], rate: int, new_rate: int) -> Iterator[Array]:
    if rate == new_rate:
        yield from blocks
        return
    import soxr

    stream = soxr.ResampleStream(rate, new_rate, 1, quality="HQ")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def windows(blocks: Iterable[Array], size: int, context: int = 0) -> Iterator[Array]:
    """Regroup samples by ``size``, each group with up to ``context`` more on both sides. The last may be shorter.

    >>> [window.tolist() for window in windows([np.arange(3), np.arange(3, 7)], size=3, context=1)]
    [[0, 1, 2, 3], [2, 3, 4, 5, 6], [5, 6]]
    """
    held: list[Array] = []
    count = before = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= before + size + context:
            samples = np.concatenate(held)
            while len(samples) >= before + size + context:
                yield samples[: before + size + context]
                samples, before = samples[before + size - context :], context
            held, count = [samples], len(samples)
    while count > before:
        samples = np.concatenate(held)
        yield samples
        held = [samples[before + size - context :]]
        count, before = len(held[0]), context
