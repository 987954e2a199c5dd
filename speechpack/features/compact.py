"""Log features as whole steps, which are predicted from their neighbours and Rice-coded. See docs/format.md.

The kernel and numpy give the same bytes, and refuse the same ones.
"""

import math

import numpy as np

from speechpack import kernel
from speechpack.core.arrays import Array, boundaries, fit, spans, steps_within
from speechpack.features.framing import Linear

BLOCK_ROWS = 16
LEVEL_LIMIT = 1 << 23
_MAX_PARAMETER = 26
_STEP_IN_NEPERS = 1 / 32
_USUAL_DEVIATION_IN_NEPERS = 4  # of a band's power over one utterance
_VALUES_AT_ONCE = 1 << 18


def step_for(settings: Linear) -> float:
    """The largest power of two that is at most 1/32 of a natural logarithm, on the stream's own scale.

    >>> step_for(Linear()), step_for(Linear(log="log10", gain=0.25))
    (0.03125, 0.001953125)
    """
    scale = settings.gain / (1 if settings.log == "ln" else math.log(10))
    if settings.standardize and settings.standardize.variance:
        scale = 1 / _USUAL_DEVIATION_IN_NEPERS
    return 2.0 ** math.floor(math.log2(scale * _STEP_IN_NEPERS))


def encode(levels: Array) -> tuple[Array, Array]:
    """The joined blocks of (rows, width) int32, and their sizes."""
    if engine := kernel.choose():
        return engine.encode_compact(levels, -(-len(levels) // BLOCK_ROWS))
    blocks = [_encode_block(levels[start:stop].astype(np.int64)) for start, stop in spans(len(levels), BLOCK_ROWS)]
    return np.concatenate(blocks), np.array(list(map(len, blocks)), np.intc)


def decode(data: Array, sizes: Array, count: int, width: int) -> Array:
    """The (count, width) levels of some blocks. Raises ``ValueError`` if they are malformed."""
    if engine := kernel.choose():
        return engine.decode_compact(data, sizes, count, width)
    starts, levels = boundaries(sizes).tolist(), np.empty((count, width), np.int32)
    for start, stop in spans(count, BLOCK_ROWS * max(1, _VALUES_AT_ONCE // (BLOCK_ROWS * width))):
        blocks = ((data[starts[n] : starts[n + 1]], count - n * BLOCK_ROWS) for n in _blocks_of(start, stop))
        errors = [fit(_read_errors(own, min(left, BLOCK_ROWS), width), BLOCK_ROWS) for own, left in blocks]
        restored = _restore(np.stack(errors)).reshape(-1, width)[: stop - start]
        _require(restored.min() >= -LEVEL_LIMIT and restored.max() <= LEVEL_LIMIT)
        levels[start:stop] = restored
    return levels


def _blocks_of(start: int, stop: int) -> range:
    return range(start // BLOCK_ROWS, -(-stop // BLOCK_ROWS))


def _predict(left: Array, above: Array, corner: Array) -> Array:
    return np.asarray((5 * left + 6 * above - 3 * corner + 4) >> 3)


def _encode_block(levels: Array) -> Array:
    errors, width = levels.copy(), levels.shape[1]
    errors[0, 1:] -= levels[0, :-1]
    errors[1:, 0] -= levels[:-1, 0]
    errors[1:, 1:] -= _predict(levels[1:, :-1], levels[:-1, 1:], levels[:-1, :-1])
    codes = (errors << 1) ^ (errors >> 63)
    parameters = np.searchsorted(2 * width << np.arange(_MAX_PARAMETER + 1), codes.sum(axis=1))
    shifts = parameters.repeat(width)
    low = (codes.ravel().repeat(shifts) >> steps_within(shifts)) & 1
    ones = np.cumsum((codes.ravel() >> shifts) + 1) - 1
    high = np.zeros(ones[-1] + 1, bool)
    high[ones] = True
    return np.concatenate([parameters.astype(np.uint8), *(np.packbits(own, bitorder="little") for own in (low, high))])


def _read_errors(block: Array, count: int, width: int) -> Array:
    _require(len(block) > count and block[-1] and block[:count].max() <= _MAX_PARAMETER)
    shifts, bits = block[:count].astype(np.int64).repeat(width), np.unpackbits(block[count:], bitorder="little")
    starts = boundaries(shifts)
    ones = np.flatnonzero(bits[-(-starts[-1] // 8) * 8 :])
    _require(len(ones) == count * width)
    sums = boundaries(bits[: starts[-1]] << steps_within(shifts))
    codes = (np.diff(ones, prepend=-1) - 1) << shifts | np.diff(sums[starts])
    return np.asarray((codes >> 1) ^ -(codes & 1)).reshape(count, width)


def _restore(values: Array) -> Array:
    """Turn (blocks, rows, width) errors into levels. The values on one diagonal do not depend on each other."""
    width = values.shape[2]
    values[:, 0] = values[:, 0].cumsum(axis=1)
    values[:, :, 0] = values[:, :, 0].cumsum(axis=1)
    for diagonal in range(2, BLOCK_ROWS + width - 1):
        rows = np.arange(max(1, diagonal - width + 1), min(BLOCK_ROWS, diagonal))
        columns = diagonal - rows
        neighbours = values[:, rows, columns - 1], values[:, rows - 1, columns], values[:, rows - 1, columns - 1]
        values[:, rows, columns] += _predict(*neighbours)
    return values


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("a block is malformed")
