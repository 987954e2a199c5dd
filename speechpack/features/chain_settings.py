"""The settings of the audio chain."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from speechpack.core.settings import Count, Settings, described
from speechpack.features.quantizing import Codes
from speechpack.features.silence import Trim


class Loudness(Settings, frozen=True, kw_only=True):
    """A level to bring each utterance to. Give one of the two."""

    rms_db: Annotated[Annotated[float, Meta(ge=-100, le=0)] | None, described("RMS in dBFS.")] = None
    lufs: Annotated[
        Annotated[float, Meta(ge=-70, le=0)] | None, described("BS.1770 loudness (the `loudness` extra).")
    ] = None


class Audio(Settings, frozen=True, kw_only=True):
    """The audio chain. Its steps run in this order."""

    channel: Annotated[
        Count | Literal["mix"], described("The channel to use, from 0. A corpus's own choice comes first.")
    ] = "mix"
    sample_rate: Annotated[int, described("Audio at another rate is resampled.", ge=1000, le=384_000)] = 22050
    trim: Annotated[Trim | None, described("Trim silence; `{}` takes the defaults.")] = None
    preemphasis: Annotated[float, described("k in x[n] - k x[n-1], for spectra only.", ge=0, le=1)] = 0.0
    normalize: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | Literal["minmax"] | Loudness | None,
        described("A peak, `minmax` (to -1..1) or a loudness."),
    ] = None
    gate: Annotated[
        Count | None, described("Cut the ends up to the first code that is further than this from silence.")
    ] = None
    length: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 27)] | None, described("Pad with zeros, or cut, to this many samples.")
    ] = None
    scale: Annotated[float, described("A factor on the samples, for spectra only.", gt=0, le=1 << 24)] = 1.0

    @property
    def picked_channel(self) -> int | None:
        """None for the mix."""
        return self.channel if isinstance(self.channel, int) else None


class Chain(NamedTuple):
    """Everything in a recipe that decides the samples from which its streams are made."""

    audio: Audio
    gate_codes: Codes | None
    """The codes in which ``audio.gate`` is measured."""
    stores_integers: bool
    """Whether a stream would clip above full scale, so that a louder utterance must be scaled down."""

    @property
    def keeps_length(self) -> bool:
        """Whether an utterance's length follows from its header alone."""
        return self.audio.trim is None and self.audio.gate is None
