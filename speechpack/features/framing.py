"""The settings of spectra, mels and cepstra, and the overlapping frames that they are taken from."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from speechpack.core.arrays import Array
from speechpack.core.settings import AudioStreamSettings, FloatType, FolderName, Positive, described
from speechpack.features.standard import Standardize

MAX_VALUES_PER_SECOND = 20_000_000
"""The limit on a stream's spectra, and on its rows, for a second of audio. Common recipes need under 200,000."""
MAX_VALUES_PER_LENGTH = 250_000_000
"""The limit on the rows of one utterance that ``audio.length`` fixes."""
MAX_FILTER_WEIGHTS = 10_000_000

_Samples: TypeAlias = Annotated[int, Meta(ge=0, le=1 << 16)]


class Linear(AudioStreamSettings, frozen=True, kw_only=True):
    """A spectrum of `n_fft // 2 + 1` bins, with 1 + (samples + left + right - win) // hop frames.

    A second of audio may give at most 20 million values, in its spectra and in its rows.
    """

    win: Annotated[int, described("Samples in a frame.", ge=2, le=1 << 16)] = 1024
    hop: Annotated[int, described("Samples between frames.", ge=1, le=1 << 16)] = 256
    n_fft: Annotated[int, described("Frames are filled with zeros to this size.", ge=2, le=1 << 16)] = 1024
    pad: Annotated[tuple[_Samples, _Samples], described("Samples added on the left and right.")] = (0, 0)
    pad_mode: Annotated[Literal["zeros", "reflect", "symmetric"], described("What is added.")] = "reflect"
    remove_dc: Annotated[bool, described("Subtract each frame's mean.")] = False
    frame_preemphasis: Annotated[float, described("Pre-emphasis within each frame.", ge=0, le=1)] = 0.0
    window: Annotated[
        Literal["hann", "symmetric_hann", "hamming", "povey"],
        described("`hann` is periodic, and the others are symmetric. `povey` is Kaldi's."),
    ] = "hann"
    power: Annotated[float, described("1 for magnitudes, 2 for power.", gt=0, le=4)] = 1.0
    eps: Annotated[float, described("Added to the squared magnitude.", ge=0, le=1)] = 0.0
    log: Annotated[Literal["ln", "log10"] | None, described("The logarithm, if any.")] = "ln"
    log_eps: Annotated[float, described("Added to the input of the logarithm.", ge=0, le=1)] = 0.0
    floor: Annotated[float, described("The minimum input of the logarithm.", ge=1e-37, le=1e30)] = 1e-5
    top: Annotated[Positive | None, described("Raise values to the utterance's maximum minus this.")] = None
    gain: Annotated[float, described("A factor, after the logarithm.", gt=0, le=1e6)] = 1.0
    offset: Annotated[float, described("Added after `gain`.", ge=-1e6, le=1e6)] = 0.0
    clip: Annotated[tuple[float, float] | None, described("The minimum and maximum value, after `offset`.")] = None
    standardize: Annotated[Standardize | None, described("By the utterance's own mean; `{}` also by its std.")] = None
    deltas: Annotated[int, described("Append differences up to this order, as Kaldi does.", ge=0, le=3)] = 0
    stack: Annotated[int, described("Frames side by side in each row. Those left over are dropped.", ge=1, le=16)] = 1
    row_multiple: Annotated[int, described("Drop the last rows, down to a multiple of this.", ge=1, le=16)] = 1
    dtype: FloatType = "float32"
    folder: FolderName = None
    store: Annotated[
        Literal["plain", "compact"], described("`compact` rounds logarithms, to [a fifth of the size](storing.md).")
    ] = "plain"

    @property
    def starts_early(self) -> bool:
        """Whether its first frames are only padding, so that row n does not lie at n hops."""
        return self.pad[0] > self.win

    @property
    def has_row_for_each_frame(self) -> bool:
        return self.stack == self.row_multiple == 1

    @property
    def has_plain_rows(self) -> bool:
        """Whether each row shows the level of one frame, at its usual time."""
        return self.has_row_for_each_frame and not self.starts_early and self.standardize is None


class Mel(Linear, frozen=True, kw_only=True):
    """A spectrum through a bank of triangular filters. It has the keys of `linear`, and these."""

    n_mels: Annotated[int, described("The number of filters. Times the bins, at most 10 million.", ge=1, le=1024)] = 80
    fmin: Annotated[float, described("Where the first filter starts, in Hz.", ge=0)] = 0.0
    fmax: Annotated[Positive | None, described("Where the last ends; by default at half the rate.")] = None
    mel_scale: Annotated[Literal["slaney", "htk"], described("The formula from Hz to mel.")] = "slaney"
    mel_slope: Annotated[Literal["hz", "mel"], described("The scale on which the sides are straight.")] = "hz"
    mel_norm: Annotated[bool, described("Give filters equal area, not equal height.")] = True
    mel_rate: Annotated[
        Annotated[int, Meta(ge=1000, le=384_000)] | None, described("Lay the filters out as if this were the rate.")
    ] = None


class Mfcc(Mel, frozen=True, kw_only=True):
    """Cepstra of a mel spectrum. It has the keys of `mel`, and these."""

    n_ceps: Annotated[int, described("The number of coefficients kept.", ge=1)] = 13
    lifter: Annotated[float, described("The length of the sine lifter; 0 is none.", ge=0)] = 22.0
    energy_c0: Annotated[bool, described("Replace the first coefficient by the frame's log energy.")] = False


def count_frames(num_samples: int, settings: Linear) -> int:
    """Count the whole windows that fit in the padded signal.

    >>> count_frames(16_000, Linear(win=400, hop=160))
    98
    """
    return max(0, 1 + (num_samples + sum(settings.pad) - settings.win) // settings.hop)


def count_rows(num_samples: int, settings: Linear) -> int:
    rows = count_frames(num_samples, settings) // settings.stack
    return rows - rows % settings.row_multiple


def padded_slice(samples: Array, start: int, stop: int, mode: str) -> Array:
    """``samples[start:stop]``, with what lies outside mirrored or zero. A mirror must fit in the signal.

    >>> padded_slice(np.array([1, 2, 3]), -2, 4, "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    >>> padded_slice(np.array([1, 2, 3]), -2, 4, "symmetric").tolist()
    [2, 1, 1, 2, 3, 3]
    """
    count = len(samples)
    inside = samples[max(start, 0) : max(stop, 0)]
    if start >= 0 and stop <= count:
        return inside
    before, after = max(0, min(stop, 0) - start), max(0, stop - max(start, count))
    if mode == "zeros":
        return np.concatenate([np.zeros(before, samples.dtype), inside, np.zeros(after, samples.dtype)])
    edge = int(mode == "reflect")  # a reflection does not repeat the edge
    left_end, right_start = max(-start, 0) + edge, max(start - count, 0) + edge
    left, right = samples[left_end - before : left_end], samples[::-1][right_start : right_start + after]
    return np.concatenate([left[::-1], inside, right])


def as_frames(samples: Array, win: int, hop: int) -> Array:
    """A (frames, win) view of contiguous samples."""
    size = samples.itemsize
    return np.ndarray((1 + (len(samples) - win) // hop, win), samples.dtype, samples, 0, (hop * size, size))


def window(settings: Linear) -> Array:
    period = settings.win if settings.window == "hann" else settings.win - 1
    cosine = np.cos(2 * np.pi * np.arange(settings.win) / period)
    if settings.window == "hamming":
        return 0.54 - 0.46 * cosine
    return (0.5 - 0.5 * cosine) ** 0.85 if settings.window == "povey" else 0.5 - 0.5 * cosine
