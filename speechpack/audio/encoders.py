"""Short stretches of one channel as FLAC and Opus files, whose bytes depend on the samples alone, and back.

Decoding raises ``ValueError`` for bytes that do not give the samples that are asked for.
"""

import io
from typing import Any

import numpy as np

from speechpack import kernel
from speechpack.audio import ogg
from speechpack.core.arrays import Array
from speechpack.storage import system

_FLAC_FORMAT = kernel.FlacFormat(rate=16000, channels=1, depth=16)  # FLAC does not need the true rate
_FLAC_HEAD_BYTES = 42  # the signature and the first block of metadata
_LAST_METADATA = 0x80
_LEAST_OPUS_BITRATE, _OPUS_BITRATE_RANGE = 6000, 250_000  # libsndfile's, from compression level 1 to 0


def _written(samples: Array, rate: int, **options: Any) -> bytes:
    import soundfile

    soundfile.write(file := io.BytesIO(), samples, rate, **options)
    return file.getvalue()


def _read(data: Array, count: int, dtype: str) -> Array:
    import soundfile

    try:
        with soundfile.SoundFile(system.descriptor_of_bytes(data.tobytes()) or io.BytesIO(data.data)) as file:
            return np.asarray(file.read(count, dtype, always_2d=True) if file.channels == 1 else ())
    except RuntimeError as error:
        raise ValueError("a block cannot be decoded") from error


def _exactly(samples: Array, count: int) -> Array:
    if len(samples) != count:
        raise ValueError("a block lacks samples")
    return samples


def to_flac(samples: Array) -> bytes:
    """From int16. The metadata that names the encoder is left out."""
    data, position = _written(samples, _FLAC_FORMAT.rate, format="FLAC", subtype="PCM_16"), 4
    while True:
        is_last = data[position] & _LAST_METADATA
        position += 4 + int.from_bytes(data[position + 1 : position + 4])
        if is_last:
            return data[:4] + bytes([_LAST_METADATA]) + data[5:_FLAC_HEAD_BYTES] + data[position:]


def from_flac(data: Array, count: int) -> Array:
    """All ``count`` samples, as (samples, 1) int16."""
    if not (engine := kernel.choose()):
        return _exactly(_read(data, count, "int16"), count)
    samples = engine.decode_flac(_FLAC_FORMAT, data[_FLAC_HEAD_BYTES:].data, 0, count)[0]
    samples *= np.float32(32768)
    return _exactly(samples, count).astype(np.int16)


def to_opus(samples: Array, rate: int, bitrate: int) -> bytes:
    """From float32. Opus has only five rates, so samples at another are passed off as being at the next higher one."""
    own_rate = ogg.opus_rate_for(rate)
    level = 1 - (bitrate * own_rate / rate - _LEAST_OPUS_BITRATE) / _OPUS_BITRATE_RANGE
    return ogg.anonymous(_written(samples, own_rate, format="OGG", subtype="OPUS", compression_level=max(level, 0)))


def from_opus(data: Array, count: int) -> Array:
    """The first ``count`` samples, as (samples, 1) float32."""
    return _exactly(_read(data, count, "float32"), count)
