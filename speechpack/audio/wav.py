"""Reads WAV headers. Audio libraries are not used for this, because they hide a wrong declared length."""

import struct
from typing import NamedTuple

import numpy as np

from speechpack.audio import pcm
from speechpack.audio.containers import (
    Chunk,
    ChunkFormat,
    end_before_metadata,
    has_unknown_tail,
    left_out,
    read_chunks,
    read_compressed,
    wave_codec,
)
from speechpack.audio.header import Header, Note, bad_header
from speechpack.audio.source import AudioBytes
from speechpack.core.arrays import Array

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_ENCODINGS = {(_PCM, 1): "u1", (_PCM, 2): "i2", (_PCM, 3): "i3", (_PCM, 4): "i4"} | {
    (_FLOAT, 4): "f4",
    (_FLOAT, 8): "f8",
    (6, 1): "alaw",
    (7, 1): "ulaw",
}
_SIZED_AS_PCM = (0x92, 0xF1AC)  # AC-3 for S/PDIF, and FLAC
_USUAL = struct.Struct("<4s8x10sHIIH6sI")
_FORMATS = {order: ChunkFormat(12, f"{order}4sI", 2, has_plain_names=True) for order in "<>"}
# What programs write as the size when their output is a pipe.
_PLACEHOLDERS = (0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_NO_LENGTH: Note = "bad_header", "the header gives no length, so all bytes after it were taken as audio"
_WINDOW = 1 << 14
_QUIET = 0.003  # of full scale
_MODERATE = 0.1  # random bytes have a level of 0.16 as mu-law or A-law
_LOUD = 0.3  # and of 0.5 as linear samples


def read_wav(source: AudioBytes) -> Header:
    return _read_usual(source) or read_any_wav(source)


def _read_usual(source: AudioBytes) -> Header | None:
    """Most files are 16-bit samples after a faultless header of 44 bytes. Those need no walk through the chunks."""
    if source.size <= _USUAL.size:
        return None
    riff, format, channels, rate, byte_rate, block, data, size = _USUAL.unpack_from(source.head)
    if (riff, format, data, size) != (b"RIFF", b"fmt \x10\0\0\0\1\0", b"\x10\0data", source.size - _USUAL.size):
        return None
    if not channels or block != 2 * channels or byte_rate != rate * block:
        return None
    return Header(rate, channels, size // block, size // block, "pcm", offset=_USUAL.size, encoding="<i2")


def read_any_wav(source: AudioBytes) -> Header:
    order = ">" if source.read(0, 4) == b"RIFX" else "<"
    format = _FORMATS[order]
    chunks = read_chunks(source, format)
    fields = source.read(chunk.start, min(chunk.size, 40)) if (chunk := chunks.get(b"fmt ")) else b""
    if len(fields) < 16:
        raise bad_header("there is no format chunk before the data")
    code, channels, rate, byte_rate, block, bits = struct.unpack_from(f"{order}HHIIHH", fields)
    if code == _EXTENSIBLE and len(fields) >= 26:
        (code,) = struct.unpack_from(f"{order}H", fields, 24)
    if not channels or not block:
        raise bad_header("it gives no channels")
    data = _find_data(source, chunks, block)
    start, size = data.start, data.size
    held = source.size - start
    has_tail = has_unknown_tail(source, format, data)
    notes: tuple[Note, ...] = ()
    if has_tail and not size:
        size, has_tail, notes = end_before_metadata(source, format, start) - start, False, (_NO_LENGTH,)
    if code not in (_PCM, _FLOAT, 6, 7):
        if (bits, block, byte_rate) == (16, 2 * channels, rate * block) and code not in _SIZED_AS_PCM:
            raise bad_header(f"it names {wave_codec(code)}, but gives the sizes of plain samples")
        header = read_compressed(source, "wav", f"{wave_codec(code)} in WAV", size, held)
        header = header.replace(exact=False, lossy=True, notes=(left_out(held - size),) if has_tail else notes)
        return header if size > held else header.replace(declared=None)  # a codec's frame count is a guess
    width, odd = divmod(block, channels)
    if odd or (code, width) not in _ENCODINGS or not ((bits + 7) // 8 == width or (bits, width) == (24, 4)):
        raise bad_header(f"{channels} channels of {bits} bits do not make blocks of {block} bytes")
    if byte_rate != rate * block:
        notes += (("bad_header", f"the header's rate ({rate} Hz) and byte rate disagree; check the speed"),)
    frames = min(size, held) // block
    encoding = order + _ENCODINGS[code, width]
    header = Header(rate, channels, frames, size // block, "pcm", offset=start, encoding=encoding, notes=notes)
    return _with_tail(source, format, header, data, block) if has_tail else header


def _find_data(source: AudioBytes, chunks: dict[bytes, Chunk], block: int) -> Chunk:
    """The data chunk, with RF64's long size, or with the rest of the file if its size is a placeholder."""
    start, size = chunks[b"data"].start, chunks[b"data"].size
    if size == 0xFFFFFFFF and b"ds64" in chunks:
        size = int.from_bytes(source.read(chunks[b"ds64"].start + 8, 8), "little") or size
    if size in _PLACEHOLDERS or size == 0x7FFFF000 // block * block:
        size = min(size, source.size - start)
    return Chunk(start, size)


def _with_tail(source: AudioBytes, format: ChunkFormat, header: Header, data: Chunk, block: int) -> Header:
    """Keep what follows the declared audio if it is sound, as when a recorder died before it updated the header."""
    end = data.start + data.size
    frames = (end_before_metadata(source, format, end) - data.start) // block
    longer = header.replace(frames=frames, declared=frames)
    is_another_file = b"RIFF" in source.read(end, 5)
    second_start = source.size - 8 - int.from_bytes(source.read(4, 4), "little")
    if 0 < second_start < end and source.read(second_start, data.start) == source.read(0, data.start):
        raise bad_header("the file begins again within its audio, as when a download starts over")
    if is_another_file or not _continues(source, longer, header.frames):
        return header.replace(notes=(left_out(source.size - end), *header.notes))
    detail = (
        f"the header declares {header.frames:,} samples, but the sound goes on to {frames:,}, as when a recorder "
        "stops before it updates the header; all of it was used, so listen to its end"
    )
    return longer.replace(notes=(("bad_header", detail), *header.notes))


class _Texture(NamedTuple):
    """Means over a stretch of samples."""

    offset: float
    level: float
    """The distance from zero, once the recording's own offset is removed."""
    step: float
    """The distance from one sample to the next."""


@np.errstate(all="ignore")
def _continues(source: AudioBytes, header: Header, declared: int) -> bool:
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
