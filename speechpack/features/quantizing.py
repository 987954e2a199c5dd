"""Samples to codes and back: mu-law, or even steps."""

import numpy as np

from speechpack.arrays import Array
from speechpack.recipe.settings import Codes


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
    """The samples that the makers of each rounding decode to, as float32."""
    if settings.rounding == "ceil":
        values = codes.astype(np.float64) / (settings.levels // 2) - 1
    else:
        values = 2 * codes.astype(np.float64) / (settings.levels - 1) - 1
    if settings.mu:
        values = np.sign(values) * np.expm1(np.abs(values) * np.log1p(settings.mu)) / settings.mu
    return values.astype(np.float32)


def to_int16(samples: Array) -> Array:
    pcm: Array = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    return pcm
