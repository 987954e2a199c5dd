"""Judges whether the bytes after a file's declared audio are more of the recording, or junk."""

from typing import NamedTuple

import numpy as np

from speechpack.audio import pcm
from speechpack.audio.header import Header
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array

_WINDOW = 1 << 14
_QUIET = 0.003  # of full scale
_MODERATE = 0.1  # random bytes have a level of 0.16 as mu-law or A-law
_LOUD = 0.3  # and of 0.5 as linear samples


class _Texture(NamedTuple):
    """Means over a stretch of samples."""

    offset: float
    level: float
    """The distance from zero, once the recording's own offset is removed."""
    step: float
    """The distance from one sample to the next."""


@np.errstate(all="ignore")
def continues(source: AudioBytes, header: Header, declared: int) -> bool:
    """Whether the frames from ``declared`` to ``header.frames`` are mostly sound.

    Sound swings around the recording's zero, and it is moderate in level, or smooth, or much like the declared audio.
    Text and tables stay on one side of zero, and compressed data is loud and rough. Padding is no evidence.
    """
    before = _samples(source, header, max(0, declared - 4 * _WINDOW), declared)
    zero = float(before.mean()) if len(before) >= _WINDOW // 16 else 0.0
    known = _texture(before, zero)
    loud = _MODERATE if header.encoding.endswith("law") else _LOUD
    sound = junk = 0
    for start in range(declared, header.frames, _WINDOW):
        window = _texture(_samples(source, header, start, start + _WINDOW), zero)
        if window.step == 0:
            continue
        if _is_sound(window, known, loud):
            sound += 1
        elif not window.level < _QUIET:  # junk that is read as floats gives NaN
            junk += 1
    return sound > junk


def _samples(source: AudioBytes, header: Header, start: int, stop: int) -> Array:
    """One channel after the other, without zeros, which would make a little junk in padding look quiet."""
    blocks = [block.T.ravel() for block in pcm.blocks(source, header, start, stop)]
    samples = np.concatenate([np.zeros(0), *blocks])
    return np.asarray(samples[samples != 0])


def _texture(samples: Array, zero: float) -> _Texture:
    if len(samples) < 2:
        return _Texture(0, 0, 0)
    centred = samples - zero
    return _Texture(float(centred.mean()), float(np.abs(centred).mean()), float(np.abs(np.diff(centred)).mean()))


def _is_sound(window: _Texture, known: _Texture, loud: float) -> bool:
    is_centred = abs(window.offset) < max(window.level / 2, known.level / 10)  # a faint ending may drift
    is_smooth = window.step < window.level < loud  # a step of white noise is 1.4 times its level
    is_alike = window.step <= 2 * known.step and window.level <= 2 * known.level
    return is_centred and (window.level < _MODERATE or is_smooth or is_alike)
