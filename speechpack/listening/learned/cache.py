"""What was learned from a corpus, kept in the user's cache so that no run learns it twice."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import xxhash
from msgspec import msgpack

from speechpack.core.errors import SpeechpackError
from speechpack.storage.cache import cache_folder, read_cached, write_cached

T = TypeVar("T")

_REVISION = 2


def cached(key: object, kind: type[T], compute: Callable[[], T]) -> T:
    """A cache that cannot be written only costs time."""
    name = xxhash.xxh3_128_hexdigest(repr((_REVISION, kind.__name__, key)).encode())
    with suppress(SpeechpackError):
        if (data := read_cached(cache_folder("learned") / name, np.dtype(np.uint8))) is not None:
            return msgpack.decode(data.tobytes(), type=kind, dec_hook=_as_array)
    result = compute()
    with suppress(SpeechpackError, OSError):
        write_cached(
            cache_folder("learned") / name, [np.frombuffer(msgpack.encode(result, enc_hook=_as_plain), np.uint8)]
        )
    return result


def _as_plain(array: Any) -> object:
    return array.dtype.str, array.shape, array.tobytes()


def _as_array(kind: type, plain: Any) -> object:
    dtype, shape, data = plain
    return np.frombuffer(data, dtype).reshape(shape).copy()
