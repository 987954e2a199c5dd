"""The audio chain after resampling, and its settings: trim, pre-emphasis, level, gate and length."""

from collections.abc import Mapping
from math import floor, gcd, log10
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from speechpack.core.arrays import Array, fit, spans
from speechpack.core.errors import Fault, require
from speechpack.core.settings import Count, Settings, described
from speechpack.features.framing import as_frames, padded_slice
from speechpack.features.quantizers import Codes, quantize
from speechpack.features.spectrum import preemphasize
from speechpack.kernel import extremes

_BLOCK_FRAMES = 4096


class Trim(Settings, frozen=True, kw_only=True):
    """Cuts the silence off both ends."""

    top_db: Annotated[float, described("Frames this far below the loudest are silence.", gt=0, le=200)] = 40.0
    win: Annotated[int, described("Samples in a frame.", ge=2, le=1 << 16)] = 2048
    hop: Annotated[int, described("Samples between frames.", ge=1, le=1 << 16)] = 512
    keep_ms: Annotated[float, described("A margin of silence to keep at each end.", ge=0, le=60_000)] = 0.0


def trim_bounds(samples: Array, settings: Trim, sample_rate: int) -> tuple[int, int]:
    """The samples to keep, as librosa 0.5 finds them: its frames are centred, and reflect at the ends."""
    win, hop, half = settings.win, settings.hop, settings.win // 2
    if len(samples) <= half:
        return 0, len(samples)
    piece = gcd(win, hop)  # frames overlap, so each piece is squared once and frames add pieces up
    energies = []
    for first, stop in spans(1 + (len(samples) + 2 * half - win) // hop, _BLOCK_FRAMES):
        block = padded_slice(samples, first * hop - half, (stop - 1) * hop - half + win, "reflect")
        pieces = block.reshape(-1, piece)
        sums = np.einsum("ij,ij->i", pieces, pieces).astype(np.float64)
        energies.append(as_frames(sums, win // piece, hop // piece).sum(axis=1))
    energy = np.maximum(np.concatenate(energies) / win, 1e-10)
    loud = np.flatnonzero(energy > energy.max() * 10 ** (-settings.top_db / 10))
    margin = round(settings.keep_ms * sample_rate / 1000)
    return max(0, int(loud[0]) * hop - margin), min(len(samples), (int(loud[-1]) + 1) * hop + margin)


class Loudness(Settings, frozen=True, kw_only=True):
    """A level to bring each utterance to. Give one of the two."""

    rms_db: Annotated[Annotated[float, Meta(ge=-100, le=0)] | None, described("RMS in dBFS.")] = None
    lufs: Annotated[
        Annotated[float, Meta(ge=-70, le=0)] | None, described("BS.1770 loudness (the `loudness` extra).")
    ] = None


def loudest_target(target: Mapping[str, float | None], peak: float) -> str:
    """A note, given the keys of a ``Loudness`` and the highest peak that it gives.

    >>> loudest_target({"rms_db": None, "lufs": -16}, 2)
    'the loudest target that fits all clips is -22.1 LUFS'
    """
    level, unit = (target["rms_db"] or 0, "dB RMS") if target["lufs"] is None else (target["lufs"], "LUFS")
    return f"the loudest target that fits all clips is {floor(10 * (level - 20 * log10(peak))) / 10:g} {unit}"


class Audio(Settings, frozen=True, kw_only=True):
    """The audio chain. Its steps run in this order."""

    channel: Annotated[
        Count | Literal["mix"], described("The channel to use, from 0. A corpus's own choice comes first.")
    ] = "mix"
    sample_rate: Annotated[int, described("Audio at another rate is resampled.", ge=1000, le=384_000)] = 22050
    trim: Annotated[Trim | None, described("Trim silence; `{}` takes the defaults.")] = None
    preemphasis: Annotated[float, described("k in x[n] - k x[n-1], for spectra only.", ge=0, le=1)] = 0.0
    normalize: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | Literal["minmax"] | Loudness | None,
        described("A peak, `minmax` (to -1..1) or a loudness."),
    ] = None
    gate: Annotated[
        Count | None, described("Cut the ends up to the first code that is further than this from silence.")
    ] = None
    length: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 27)] | None, described("Pad with zeros, or cut, to this many samples.")
    ] = None
    scale: Annotated[float, described("A factor on the samples, for spectra only.", gt=0, le=1 << 24)] = 1.0

    @property
    def picked_channel(self) -> int | None:
        """None for the mix."""
        return self.channel if isinstance(self.channel, int) else None


class Chain(NamedTuple):
    """Everything in a recipe that decides the samples from which its streams are made."""

    audio: Audio
    gate_codes: Codes | None
    """The codes in which ``audio.gate`` is measured."""
    stores_integers: bool
    """Whether a stream would clip above full scale, so that a louder utterance must be scaled down."""

    @property
    def keeps_length(self) -> bool:
        """Whether an utterance's length follows from its header alone."""
        return self.audio.trim is None and self.audio.gate is None


BLOCK_SAMPLES = 1 << 16
_LUFS_BLOCK_S = 0.4


class Level(NamedTuple):
    """Maps x to (x - centre) / extent * target."""

    centre: float = 0.0
    extent: float = 1.0
    target: float = 1.0

    def __call__(self, samples: Array) -> Array:
        if self == _UNCHANGED:
            return samples
        result: Array = (samples - self.centre if self.centre else samples) / self.extent
        result *= self.target
        return result


_UNCHANGED = Level()


class Signal(Struct, frozen=True, gc=False):
    """An utterance after the chain. Its waveform and spectral branches are computed from ``samples`` on demand."""

    samples: Array
    """The samples after trimming, otherwise unchanged."""
    start: int
    stop: int
    """The gate keeps ``samples[start:stop]``."""
    trimmed: int
    """How many samples trimming took from the front."""
    length: int
    """The samples that streams see, padding included."""
    preemphasis: float
    level: Level
    spectral_level: Level
    overshoot: float
    """The peak that the level aimed at, if above full scale."""

    @property
    def bounds(self) -> tuple[int, int]:
        """What was kept of the resampled audio."""
        return self.trimmed + self.start, self.trimmed + min(self.stop, self.start + self.length)

    def waveform(self, start: int, stop: int, dtype: type[np.floating] = np.float32) -> Array:
        """A stretch of the waveform branch, with silence past its end."""
        kept = self.samples[self.start : self.stop][: self.length]
        return self.level(fit(kept[start:stop], stop - start).astype(dtype, copy=False))

    def spectral(self) -> Array:
        """The branch from which spectra are taken."""
        samples = preemphasize(self.samples, self.preemphasis) if self.preemphasis else self.samples
        return fit(self.spectral_level(samples[self.start : self.stop]), self.length)

    def paired(self, samples: Array) -> "Signal":
        """Another recording of the same length, cut and scaled as this one was, so that the two stay aligned."""
        return replace(self, samples=samples[self.trimmed : self.trimmed + len(self.samples)])


def run_chain(samples: Array, chain: Chain, source_peak: float, *, bounds_only: bool = False) -> Signal:
    """Run the chain on mono float32 samples at the recipe's rate. ``bounds_only`` skips what it can."""
    audio = chain.audio
    start, stop = trim_bounds(samples, audio.trim, audio.sample_rate) if audio.trim else (0, len(samples))
    samples = samples[start:stop]
    if stop <= start:
        raise Fault("silent", "trimming left nothing; check the recording")
    level = spectral_level = _UNCHANGED
    overshoot = 0.0
    if not bounds_only or audio.gate is not None:
        level, spectral_level, overshoot = _levels(samples, chain, source_peak)
    signal = Signal(samples, 0, len(samples), start, len(samples), audio.preemphasis, level, spectral_level, overshoot)
    if audio.gate is not None and chain.gate_codes:
        start, stop = _gate(signal, chain.gate_codes, audio.gate)
        signal = replace(signal, start=start, stop=stop, length=stop - start)
    return signal if audio.length is None else replace(signal, length=audio.length)


def _levels(samples: Array, chain: Chain, source_peak: float) -> tuple[Level, Level, float]:
    """The levels of the waveform and of the spectral branch, and the peak if it would pass full scale."""
    audio = chain.audio
    if audio.normalize is not None and not isinstance(audio.normalize, Loudness):
        level = _by_extremes(samples, audio.normalize)
        if audio.preemphasis:
            return level, _by_extremes(preemphasize(samples, audio.preemphasis), audio.normalize), 0.0
        return level, level, 0.0
    if audio.normalize is None and source_peak <= 1:
        return _UNCHANGED, _UNCHANGED, 0.0
    gain = _loudness_gain(samples, audio.normalize, audio.sample_rate) if audio.normalize else 1.0
    peak = gain * max(map(abs, extremes(samples)))
    level = Level(target=gain / peak if peak > 1 and chain.stores_integers else gain)
    return level, level, peak if peak > 1 else 0.0


def _by_extremes(samples: Array, target: float | str) -> Level:
    low, high = extremes(samples)
    if low == high:
        raise Fault("silent", "the trimmed audio is constant, so it cannot be normalised; check the recording")
    if isinstance(target, str):
        return Level((high + low) / 2, (high - low) / 2)
    return Level(0.0, max(high, -low), target)


def _loudness_gain(samples: Array, target: Loudness, sample_rate: int) -> float:
    if target.lufs is None:
        assert target.rms_db is not None
        power = np.einsum("i,i->", samples, samples, dtype=np.float64) / len(samples)
        change_db = target.rms_db - 10 * np.log10(power) if power else np.inf
    else:
        meter = require("pyloudnorm", "loudness", "LUFS loudness").Meter(sample_rate, filter_class="DeMan")
        # A clip shorter than the meter's block is measured on repeats of itself.
        whole = np.resize(samples, max(len(samples), int(_LUFS_BLOCK_S * sample_rate) + 1))
        change_db = target.lufs - meter.integrated_loudness(whole.astype(np.float64))
    if not np.isfinite(change_db):
        raise Fault("silent", "too quiet for its loudness to be measured; check the recording")
    return float(10 ** (change_db / 20))


def _gate(signal: Signal, settings: Codes, threshold: int) -> tuple[int, int]:
    """Tacotron-2's gate, which drops the last loud sample too."""
    zero = int(quantize(np.zeros(1), settings)[0])
    first = last = -1
    for start, stop in spans(signal.length, BLOCK_SAMPLES):
        codes = quantize(signal.waveform(start, stop, np.float64), settings).astype(np.int32)
        if len(loud := np.flatnonzero(np.abs(codes - zero) > threshold)):
            first, last = start + int(loud[0]) if first < 0 else first, start + int(loud[-1])
    if first == last:
        raise Fault("silent", "nothing passes the recipe's gate; check the recording, or lower audio.gate")
    return first, last
