"""Audio of any length, as an iterator of blocks."""

from collections.abc import Iterable, Iterator

import numpy as np

from speechpack.audio.checks import check_channel
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault


def one_channel(blocks: Iterable[Array], channel: int | None) -> Iterator[Array]:
    """Pick a channel from blocks of (samples, channels), or mix them all."""
    for block in blocks:
        channels = block.shape[1]
        check_channel(channel, channels)
        if not np.isfinite(block).all():
            raise Fault("not_finite", "some samples are NaN or infinite; make the file again")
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
