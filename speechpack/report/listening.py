"""A stored stream as sound."""

import struct

from speechpack.arrays import Array
from speechpack.bundle.reader import Bundle
from speechpack.errors import SpeechpackError
from speechpack.features.inversion import as_samples, can_invert, to_sound
from speechpack.features.quantizing import to_int16
from speechpack.recipe.loading import resolve


class Listener:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.recipe = resolve(bundle.recipe) if bundle.recipe else None

    def is_audible(self, name: str) -> bool:
        stream = self.bundle.stream(name)
        if stream.kind == "waveform" and stream.frame_rate:
            return True
        return self.recipe is not None and can_invert(self.recipe.streams.get(name))

    def best_stream(self) -> str | None:
        """The stream that sounds most like the recording."""
        order = ("waveform", "codes", "linear", "mel")
        names = filter(self.is_audible, self.bundle.streams)
        return min(names, key=lambda name: order.index(self.bundle.streams[name].kind), default=None)

    def sound(self, name: str, rows: Array) -> tuple[Array, int]:
        """Float32 samples, and their rate."""
        stream = self.bundle.stream(name)
        if not self.is_audible(name):
            why = f"its kind is {stream.kind}" if self.recipe else "the file does not say how it was made"
            best = self.best_stream()
            advice = f"try --stream {best}" if best else "only waveforms, codes, spectra and mels from a recipe can"
            raise SpeechpackError(f"stream {name!r} cannot be inverted into sound: {why}; {advice}")
        if stream.kind == "waveform":
            return as_samples(rows), round(stream.frame_rate or 0)
        assert self.recipe is not None
        return to_sound(rows, self.recipe.streams[name], self.recipe.audio), self.recipe.audio.sample_rate


def wav_bytes(samples: Array, rate: int, *, as_floats: bool = False) -> bytes:
    """A mono WAV file: 16-bit, or else float32."""
    data = samples.astype("<f4") if as_floats else to_int16(samples).astype("<i2")
    layout = struct.pack(
        "<HHIIHH", 3 if as_floats else 1, 1, rate, rate * data.itemsize, data.itemsize, 8 * data.itemsize
    )
    head = struct.pack("<4sI8sI16s4sI", b"RIFF", 36 + data.nbytes, b"WAVEfmt ", 16, layout, b"data", data.nbytes)
    return head + data.tobytes()
