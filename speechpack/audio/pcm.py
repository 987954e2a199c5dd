"""Uncompressed samples, decoded straight from the file's bytes."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from speechpack.audio.header import BLOCK_SAMPLES, Header
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array
from speechpack.kernel import from_integers
from speechpack.storage.members import Member


class BareSamples(Member, frozen=True, kw_only=True):
    """A location that holds the samples of one channel with no header, as a bundle's waveform does."""

    rate: int
    encoding: str


def bare_header(source: AudioBytes, rate: int, encoding: str) -> Header:
    """For the samples of one channel, with nothing around them."""
    return Header(rate, 1, source.size // _decoder(encoding)[0], None, "pcm", encoding=encoding)


def blocks(source: AudioBytes, header: Header, start: int, stop: int | None) -> Iterator[Array]:
    """Yield (samples, channels) float32."""
    width, decode = _decoder(header.encoding)
    size = width * header.channels
    stop = header.frames if stop is None else min(stop, header.frames)
    step = max(1, BLOCK_SAMPLES // header.channels)
    for first in range(start, stop, step):
        data = source.view(header.offset + first * size, min(step, stop - first) * size)
        yield decode(data[: len(data) // size * size]).reshape(-1, header.channels)


@cache
def _decoder(encoding: str) -> tuple[int, Callable[[memoryview], Array]]:
    """The bytes in a sample, and the function that makes floats of them."""
    order, name = encoding[0], encoding[1:]
    if name in ("ulaw", "alaw", "u1"):
        table = _table(name)
        return 1, lambda data: table.take(np.frombuffer(data, np.uint8))
    width = int(name[1:])
    if name.startswith("i"):
        return width, partial(from_integers, width=width, order=order)
    return width, lambda data: to_float(np.frombuffer(data, encoding))


def to_float(samples: Array) -> Array:
    """Signed integers become -1..1; floats keep their scale."""
    if samples.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return samples.astype(np.float32)
    floats = samples.astype(np.float32)
    floats *= np.float32(2.0 ** (1 - 8 * samples.itemsize))
    return floats


def _table(name: str) -> Array:
    """The value of each byte, by ITU-T G.711 for the two companded encodings."""
    codes = np.arange(256)
    if name == "u1":
        values = (codes - 128) * 256
    else:
        bits = codes ^ (0xFF if name == "ulaw" else 0x55)
        exponent, mantissa = bits >> 4 & 7, bits & 15
        if name == "ulaw":
            values = ((mantissa * 8 + 132) << exponent) - 132
        else:
            values = np.where(exponent, (mantissa * 8 + 132) << exponent, mantissa * 16 + 8)
        values = np.where(codes & 128, values, -values)
    return to_float(values.astype(np.int16))
