"""Values less their utterance's mean, and over its standard deviation, as many models take them."""

from typing import Annotated

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.core.settings import Settings, described

_BLOCK_VALUES = 1 << 16


class Standardize(Settings, frozen=True, kw_only=True):
    """Gives each dimension of each utterance the mean 0, and divides it by sqrt(variance + variance_eps) + std_eps."""

    variance: Annotated[bool, described("False only subtracts the mean.")] = True
    ddof: Annotated[int, described("The variance is a sum over the frames' count less this.", ge=0, le=1)] = 0
    variance_eps: Annotated[float, described("Added to the variance.", ge=0, le=1)] = 0.0
    std_eps: Annotated[float, described("Added to the standard deviation.", ge=0, le=1)] = 0.0


def standardized(rows: Array, settings: Standardize) -> Array:
    """A new array. A constant dimension becomes 0.

    >>> standardized(np.array([[1, 5], [3, 5]], np.float32), Standardize()).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """
    centred: Array = rows - rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    if settings.variance:
        blocks = (centred[start:stop] for start, stop in spans(len(rows), 1 + _BLOCK_VALUES // rows.shape[1]))
        squares = sum(np.square(block).sum(axis=0, dtype=np.float64) for block in blocks)
        deviations = np.sqrt(squares / (len(rows) - settings.ddof) + settings.variance_eps) + settings.std_eps
        centred /= np.where(deviations > 0, deviations, 1).astype(np.float32)
    return centred
