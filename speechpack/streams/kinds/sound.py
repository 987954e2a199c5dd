"""Streams that hold the samples themselves: waveforms, and quantised ones such as mu-law codes."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, as_samples, fit, spans
from speechpack.core.settings import AlignedTo, AudioStreamSettings, Conflicts, FolderName, described
from speechpack.features.chain import BLOCK_SAMPLES, Audio, Signal
from speechpack.features.framing import Linear, count_frames
from speechpack.features.quantizers import Codes, code_dtype, dequantize, quantize, to_int16
from speechpack.features.standard import Standardize, standardized
from speechpack.streams.kind import Kind, Maker
from speechpack.streams.recipe import Recipe

_MOST_OPUS_RATE = 48000


class SoundMaker(Maker):
    frame_size = 1
    """Samples in a row."""

    def __init__(self, align: str | None, folder: str | None, recipe: Recipe) -> None:
        self.folder = folder
        self.frames = recipe.spectrum(align) if align else None
        self.borrowed = self.frames and (self.frames.win, self.frames.hop, self.frames.pad)

    def count_rows(self, num_samples: int) -> int:
        if self.frames:
            num_samples = count_frames(num_samples, self.frames) * self.frames.hop
        return -(-num_samples // self.frame_size)

    def pieces(self, signal: Signal, dtype: type[np.floating]) -> Iterator[Array]:
        """Yield the samples in pieces of whole rows."""
        size = self.frame_size
        for start, stop in spans(self.count_rows(signal.length) * size, BLOCK_SAMPLES // size * size):
            yield signal.waveform(start, stop, dtype)


def sound_conflicts(align: str | None, recipe: Recipe) -> Conflicts:
    if align is not None:
        yield from recipe.align_conflicts(align, Linear)


class Waveform(AudioStreamSettings, frozen=True, kw_only=True):
    """Samples, stored as (samples, 1)."""

    dtype: Annotated[Literal["float32", "float16", "int16"], described("The stored type.")] = "float32"
    standardize: Annotated[
        Standardize | None, described("As for spectra. The bundle's sound then comes from its corpus.")
    ] = None
    align: AlignedTo = None
    folder: FolderName = None
    store: Annotated[
        Literal["plain", "flac", "opus", "source"],
        described("[How it is kept](storing.md): as it is, without loss, at 32 kbit/s, or only in the corpus."),
    ] = "plain"


class WaveformMaker(SoundMaker):
    def __init__(self, name: str, settings: Waveform, recipe: Recipe) -> None:
        super().__init__(settings.align, settings.folder, recipe)
        self._standardize = settings.standardize
        self.least_samples = 1 + (settings.standardize or Standardize()).ddof
        rate = recipe.audio.sample_rate
        self.stream = StreamInfo("waveform", np.dtype(settings.dtype), (1,), 1, frame_rate=rate, store=settings.store)

    def blocks(self, signal: Signal) -> Iterator[Array]:
        dtype = self.stream.dtype
        if self._standardize:
            count = min(signal.stop - signal.start, signal.length)  # padding does not count, and stays 0
            samples = standardized(signal.waveform(0, count)[:, None], self._standardize)
            yield fit(samples[:, 0], self.count_rows(signal.length))[:, None].astype(dtype, copy=False)
            return
        for samples in self.pieces(signal, np.float32):
            rows = to_int16(samples) if dtype.kind == "i" else samples.astype(dtype, copy=False)
            yield rows[:, None]


def _waveform_conflicts(settings: Waveform, recipe: Recipe) -> Conflicts:
    yield from sound_conflicts(settings.align, recipe)
    if settings.standardize and settings.dtype == "int16":
        yield "dtype", "standardised samples pass full scale, so store them as float32 or float16"
    if settings.standardize and settings.store in ("flac", "opus"):
        yield "store", f"{settings.store} cannot hold standardised samples, which pass full scale; use plain or source"
    elif settings.store == "flac" and settings.dtype != "int16":
        yield "store", f"flac holds integers, and the stream's dtype is {settings.dtype}; set that to int16 as well"
    if settings.store == "opus" and recipe.audio.sample_rate > _MOST_OPUS_RATE:
        yield "store", f"opus holds at most {_MOST_OPUS_RATE} Hz; lower audio.sample_rate, or use flac"
    if settings.store == "source" and settings.folder:
        yield "store", "`source` reads the corpus's own audio, and not that of a `folder`; use flac"


def _as_sound(rows: Array, settings: Waveform, audio: Audio) -> Array:
    samples = as_samples(rows)
    return samples / np.abs(samples).max(initial=1) if settings.standardize else samples


WAVEFORM = Kind(
    settings=Waveform,
    maker=WaveformMaker,
    traits=frozenset({"sound"}),
    conflicts=_waveform_conflicts,
    stores_integer_samples=lambda settings: settings.dtype == "int16",
    inverse=_as_sound,
    fidelity=4,
)


class CodesMaker(SoundMaker):
    def __init__(self, name: str, settings: Codes, recipe: Recipe) -> None:
        super().__init__(settings.align, settings.folder, recipe)
        self.settings, self.frame_size = settings, settings.frame_size
        self.columns = {"zero_code": "<i4"}
        is_framed = self.frame_size > 1
        self.stream = StreamInfo(
            "codes",
            code_dtype(settings),
            (self.frame_size,) if is_framed else (),
            self.frame_size if is_framed else settings.levels,
            labels=None if is_framed else [str(code) for code in range(settings.levels)],
            frame_rate=recipe.audio.sample_rate / self.frame_size,
            pad=int(quantize(np.zeros(1), settings)[0]),
            levels=settings.levels,
        )

    def blocks(self, signal: Signal) -> Iterator[Array]:
        for samples in self.pieces(signal, np.float64):
            yield quantize(samples, self.settings).reshape(-1, *self.stream.shape)

    def facts(self, signal: Signal) -> dict[str, int | bytes]:
        return {"zero_code": int(quantize(signal.level(np.zeros(1)), self.settings)[0])}


CODES = Kind(
    settings=Codes,
    maker=CodesMaker,
    traits=frozenset({"sound", "ids"}),
    conflicts=lambda settings, recipe: sound_conflicts(settings.align, recipe),
    stores_integer_samples=lambda settings: True,
    inverse=lambda rows, settings, audio: dequantize(rows.reshape(-1), settings),
    fidelity=3,
)
