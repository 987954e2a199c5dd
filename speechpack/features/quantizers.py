"""Converts samples to codes and back, with mu-law or uniform steps."""

from typing import Annotated, Literal

import numpy as np

from speechpack.core.arrays import Array
from speechpack.core.settings import AlignedTo, AudioStreamSettings, FolderName, described


class Codes(AudioStreamSettings, frozen=True, kw_only=True):
    """Quantised samples, from 0 to `levels - 1`."""

    mu: Annotated[float, described("The mu-law's constant; 0 gives uniform steps.", ge=0, le=1 << 20)] = 255.0
    levels: Annotated[int, described("The number of codes.", ge=2, le=1 << 16)] = 256
    rounding: Annotated[
        Literal["floor", "round", "ceil"], described("Round like Tacotron-2, torchaudio or librosa (plus 128).")
    ] = "round"
    frame_size: Annotated[int, described("Codes in a row. The last row is padded.", ge=1, le=1 << 16)] = 1
    align: AlignedTo = None
    folder: FolderName = None


def code_dtype(settings: Codes) -> np.dtype[np.integer]:
    return np.dtype(np.uint8 if settings.levels <= 256 else np.int32)


def quantize(samples: Array, settings: Codes) -> Array:
    """Codes from 0 to ``levels - 1``, computed in float64.

    >>> quantize(np.array([-1.0, 0.0, 1.0]), Codes(rounding="floor")).tolist()
    [0, 127, 255]
    """
    values = np.clip(samples, -1, 1).astype(np.float64, copy=False)
    if settings.mu:
        values = np.copysign(np.log1p(settings.mu * np.abs(values)) / np.log1p(settings.mu), values)
    values = (values + 1) / 2 * (settings.levels - 1)
    if settings.rounding == "round":
        values += 0.5
    codes: Array = (np.ceil if settings.rounding == "ceil" else np.floor)(values).astype(code_dtype(settings))
    return codes


def dequantize(codes: Array, settings: Codes) -> Array:
    """Decode codes to float32 samples, in the same way as the toolkit that each rounding comes from."""
    if settings.rounding == "ceil":
        values = codes.astype(np.float64) / (settings.levels // 2) - 1
    else:
        values = 2 * codes.astype(np.float64) / (settings.levels - 1) - 1
    if settings.mu:
        values = np.sign(values) * np.expm1(np.abs(values) * np.log1p(settings.mu)) / settings.mu
    return values.astype(np.float32)


def to_integers(samples: Array, bits: int) -> Array:
    """As int32, of which full scale takes so many bits."""
    scale = 1 << (bits - 1)
    pcm: Array = np.clip(np.rint(samples * scale), -scale, scale - 1).astype(np.int32)
    return pcm


def to_int16(samples: Array) -> Array:
    pcm: Array = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    return pcm
