"""One utterance's rows of an encoded stream, as bytes and back. docs/format.md specifies them.

The bytes are a head, the size of each block, and the blocks, each of which is decoded alone.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from speechpack import kernel
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array, as_samples, fit, joined, spans
from speechpack.core.errors import Fault
from speechpack.features.moments import Tally

ReadBytes: TypeAlias = Callable[[int, int], Array]
"""Gives an utterance's bytes from a start to a stop, as uint8."""

LOSSLESS, LOSSY = ("plain", "flac"), ("compact", "opus")
OPUS_BITRATE = 32_000
_BLOCK_ROWS = {"compact": 16, "flac": 1 << 16, "opus": 1 << 17}
_OPUS_LEAD, _OPUS_TRAIL = 2048, 512  # samples around a block, so that the codec has settled at its edges
_USUAL_BYTES_PER_VALUE = {"compact": 0.9, "flac": 1.2, "source": 0}
_COUNT = struct.Struct("<q")
_MOMENTS_BYTES = 4 * 8


class Malformed(Exception):
    """The bytes are not those of the rows that they should hold."""


def usual_bytes_per_second(stream: StreamInfo) -> float:
    if stream.store == "opus":
        return OPUS_BITRATE / 8
    return _USUAL_BYTES_PER_VALUE.get(stream.store, stream.dtype.itemsize) * stream.width * (stream.frame_rate or 0)


def encode(stream: StreamInfo, rows: Array) -> Array:
    blocks, sizes = _encode_blocks(stream, rows)
    head = _COUNT.pack(len(rows))
    if stream.sound:
        heard = _decode_blocks(stream, blocks, sizes, 0, len(rows), len(rows)) if stream.store == "opus" else rows
        head += _tally(stream, heard).tobytes()
    return np.concatenate([np.frombuffer(head, np.uint8), sizes.astype("<i4").view(np.uint8), blocks])


def decode(stream: StreamInfo, read: ReadBytes, size: int, count: int, start: int, stop: int) -> Array:
    """Some of the ``count`` rows that ``size`` bytes hold."""
    if start >= stop:
        return np.empty((0, *stream.shape), stream.dtype)
    block_rows, table_start = _BLOCK_ROWS[stream.store], _head_bytes(stream)
    table_stop = table_start + 4 * -(-count // block_rows)
    if table_stop > size or _COUNT.unpack_from((head := read(0, table_stop)).data)[0] != count:
        raise Malformed
    sizes, first = head[table_start:].view("<i4"), start // block_rows
    if sizes.min() < 0 or table_stop + sizes.sum() != size:
        raise Malformed
    offset, sizes = table_stop + int(sizes[:first].sum()), sizes[first : -(-stop // block_rows)]
    try:
        rows = _decode_blocks(stream, read(offset, offset + int(sizes.sum())), sizes, first * block_rows, stop, count)
    except ValueError as error:
        raise Malformed from error
    return rows[start - first * block_rows : stop - first * block_rows]


def decode_whole(stream: StreamInfo, data: Array) -> Array:
    if len(data) < _head_bytes(stream) or (count := _COUNT.unpack_from(data.data)[0]) < 0:
        raise Malformed
    return decode(stream, lambda start, stop: data[start:stop], len(data), count, 0, count)


def tally_of(stream: StreamInfo, data: Array) -> Array:
    """The (4, width) moments of the rows. A waveform's are in its head, since it is slow to decode, or is not there."""
    if not stream.sound:
        return _tally(stream, decode_whole(stream, data))
    if len(data) < _head_bytes(stream):
        raise Malformed
    return data[_COUNT.size : _head_bytes(stream)].view("<f8").reshape(4, 1)


def converted(blocks: Iterable[Array], old: StreamInfo, new: StreamInfo) -> Iterator[Array]:
    """An utterance as one store holds it, from its blocks as another does."""
    if old.store == new.store:
        yield from blocks
        return
    stored = joined(list(blocks))
    rows = decode_whole(old, stored) if old.is_encoded else stored
    yield encode(new, rows) if new.is_encoded else rows


def _head_bytes(stream: StreamInfo) -> int:
    return _COUNT.size + _MOMENTS_BYTES * stream.sound


def _tally(stream: StreamInfo, rows: Array) -> Array:
    tally = Tally(stream.width, kernel.choose())
    for start, stop in spans(len(rows), stream.block_rows):
        tally.add(np.ascontiguousarray(rows[start:stop]))
    return tally.values


def _encode_blocks(stream: StreamInfo, rows: Array) -> tuple[Array, Array]:
    """The joined blocks, and their sizes."""
    from speechpack.audio import encoders
    from speechpack.features import compact

    if stream.store == "compact":
        levels = np.rint(rows.astype(np.float32, copy=False) * np.float32(1 / stream.step))
        if not np.abs(levels).max() <= compact.LEVEL_LIMIT:
            raise Fault("out_of_range", "its features are too large for `store: compact`; lower the recipe's offset")
        return compact.encode(levels.astype(np.intc))
    files = []
    for start, stop in spans(len(rows), _BLOCK_ROWS[stream.store]) if stream.store != "source" else ():
        if stream.store == "flac":
            files.append(encoders.to_flac(rows[start:stop]))
        else:
            first, end = max(start - _OPUS_LEAD, 0), stop + _OPUS_TRAIL
            samples = fit(as_samples(rows[first:end]), end - first)
            files.append(encoders.to_opus(samples, round(stream.frame_rate or 0), OPUS_BITRATE))
    return np.frombuffer(b"".join(files), np.uint8), np.array(list(map(len, files)), np.intc)


def _decode_blocks(stream: StreamInfo, data: Array, sizes: Array, first_row: int, stop: int, count: int) -> Array:
    """The rows from the first of these blocks on, at least up to ``stop``. The utterance has ``count``."""
    from speechpack.audio import encoders
    from speechpack.features import compact
    from speechpack.features.quantizers import to_int16

    block_rows = _BLOCK_ROWS[stream.store]
    if stream.store == "compact":
        held = min(len(sizes) * block_rows, count - first_row)
        if held * stream.width > 8 * len(data):  # each value takes a bit at least
            raise Malformed
        levels = compact.decode(data, sizes.astype(np.intc), held, stream.width)
        return np.multiply(levels, stream.step, dtype=np.float32, casting="unsafe").astype(stream.dtype, copy=False)
    pieces = []
    for start, size in zip(range(first_row, stop, block_rows), sizes.tolist(), strict=True):
        block, data = data[:size], data[size:]
        if stream.store == "flac":
            pieces.append(encoders.from_flac(block, min(block_rows, count - start)))
        else:
            lead = min(start, _OPUS_LEAD)
            samples = encoders.from_opus(block, lead + min(block_rows, stop - start))[lead:]
            pieces.append(to_int16(samples) if stream.dtype == np.int16 else samples.astype(stream.dtype))
    return joined(pieces)
