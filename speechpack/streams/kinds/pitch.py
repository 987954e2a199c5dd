"""The pitch of each frame."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.settings import AudioStreamSettings, Conflicts, described
from speechpack.features.chain import Signal
from speechpack.features.framing import Linear, count_frames
from speechpack.features.pitch import track_pitch
from speechpack.kernel import Kernel
from speechpack.streams.kind import Kind, Maker
from speechpack.streams.recipe import Recipe


class Pitch(AudioStreamSettings, frozen=True, kw_only=True):
    """For each frame, F0 in Hz, or 0 where the sound is unvoiced."""

    align: Annotated[str | None, described("The spectral stream whose frames to use; by default the first.")] = None
    fmin: Annotated[float, described("The lowest pitch, in Hz.", ge=25, le=1000)] = 50.0
    fmax: Annotated[float, described("The highest pitch, in Hz.", ge=100, le=2000)] = 650.0
    log: Annotated[bool, described("Store the natural logarithm. Unvoiced frames stay 0.")] = False
    interpolate: Annotated[
        bool, described("Draw straight lines through unvoiced frames, and hold the first and the last pitch.")
    ] = False


class PitchMaker(Maker):
    def __init__(self, name: str, settings: Pitch, recipe: Recipe) -> None:
        self.settings, self.rate = settings, recipe.audio.sample_rate
        self.frames = frames = recipe.spectrum(settings.align)
        self.folder, self.borrowed = frames.folder, (frames.win, frames.hop, frames.pad, frames.folder)
        self.stream = StreamInfo("pitch", np.dtype(np.float32), (1,), 1, frame_rate=self.rate / frames.hop)

    def count_rows(self, num_samples: int) -> int:
        return count_frames(num_samples, self.frames)

    def can_use(self, kernel: Kernel) -> bool:
        return True

    def blocks(self, signal: Signal) -> Iterator[Array]:
        settings, frames = self.settings, self.frames
        numbers = np.arange(self.count_rows(signal.length))
        centres = numbers * frames.hop - frames.pad[0] + frames.win / 2
        samples = signal.waveform(0, signal.length)
        pitch = track_pitch(samples, self.rate, centres, frames.hop, settings.fmin, settings.fmax, self.kernel)
        voiced = np.flatnonzero(pitch)
        if settings.log:
            pitch[voiced] = np.log(pitch[voiced])
        if settings.interpolate and len(voiced):
            pitch = np.interp(numbers, voiced, pitch[voiced]).astype(np.float32)
        yield pitch[:, None]


def _conflicts(settings: Pitch, recipe: Recipe) -> Conflicts:
    yield from recipe.align_conflicts(settings.align, Linear)
    if settings.fmin >= settings.fmax:
        yield "fmin", f"{settings.fmin:g} Hz is not below fmax; lower it"


PITCH = Kind(settings=Pitch, maker=PitchMaker, traits=frozenset({"voiced"}), conflicts=_conflicts)
