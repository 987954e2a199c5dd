"""A stored stream as sound."""

import struct
from collections.abc import Callable

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array, as_samples
from speechpack.core.errors import SpeechpackError, option
from speechpack.features.quantizers import to_integers
from speechpack.recipe.loader import resolve
from speechpack.streams.kinds import KINDS, kind_of


class SoundDecoder:
    """Turns a bundle's stored rows back into samples."""

    def __init__(self, bundle: BundleReader) -> None:
        self.bundle = bundle
        self.recipe = resolve(bundle.recipe) if bundle.recipe else None

    def _inverse(self, name: str) -> Callable[[Array], tuple[Array, int]] | None:
        stream = self.bundle.stream(name)
        if self.recipe is None or name not in self.recipe.streams or name in self.bundle.replaced:
            rate = stream.frame_rate if stream.kind == "waveform" else None  # this one needs no recipe
            return (lambda rows: (as_samples(rows), round(rate))) if rate else None
        settings, audio = self.recipe.streams[name], self.recipe.audio
        if inverse := kind_of(settings).inverse:
            return lambda rows: (inverse(rows, settings, audio), audio.sample_rate)
        return None

    def best_stream(self) -> str | None:
        """The stream that sounds most like the recording."""
        names = filter(self._inverse, self.bundle.streams)
        return max(names, key=lambda name: KINDS[self.bundle.streams[name].kind].fidelity, default=None)

    def sound(self, name: str, rows: Array) -> tuple[Array, int]:
        """Float32 samples, and their rate."""
        if inverse := self._inverse(name):
            return inverse(rows)
        why = (
            f"its kind is {self.bundle.streams[name].kind}" if self.recipe else "the file does not say how it was made"
        )
        best = self.best_stream()
        advice = f"try --stream {best}" if best else "only waveforms, codes, spectra and mels from a recipe can"
        advice += f". {option('audio_root')} gives the sound of the source" if self.recipe else ""
        raise SpeechpackError(f"stream {name!r} cannot be inverted into sound: {why}; {advice}")


def wav_bytes(samples: Array, rate: int, *, bits: int = 16, software: str = "") -> bytes:
    """A mono WAV file of 16- or 24-bit integers, or 32-bit floats. A last chunk names the ``software``, if given."""
    size = bits // 8
    words = samples.astype("<f4") if bits == 32 else to_integers(samples, bits).astype("<i4")
    data = words[:, None].view(np.uint8)[:, :size].tobytes()
    body = data + bytes(len(data) % 2)
    if software:
        length = len(software) // 2 * 2 + 2  # it ends with a NUL, and is even
        body += struct.pack(f"<4sI8sI{length}s", b"LIST", 12 + length, b"INFOISFT", length, software.encode())
    layout = struct.pack("<HHIIHH", 3 if bits == 32 else 1, 1, rate, rate * size, size, bits)
    return struct.pack("<4sI8sI16s4sI", b"RIFF", 36 + len(body), b"WAVEfmt ", 16, layout, b"data", len(data)) + body
