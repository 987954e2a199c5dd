"""The settings of spectra, mels and cepstra."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from speechpack.core.settings import AudioStreamSettings, FloatType, FolderName, Positive, described

MAX_VALUES_PER_SECOND = 20_000_000
"""The limit on a stream's spectra, and on its rows, for a second of audio. Common recipes need under 200,000."""
MAX_VALUES_PER_LENGTH = 250_000_000
"""The limit on the rows of one utterance that ``audio.length`` fixes."""
MAX_FILTER_WEIGHTS = 10_000_000

_Samples: TypeAlias = Annotated[int, Meta(ge=0, le=1 << 16)]


class Linear(AudioStreamSettings, frozen=True, kw_only=True):
    """A spectrum of `n_fft // 2 + 1` bins, with 1 + (samples + left + right - win) // hop frames.

    A second of audio may give at most 20 million values, in its spectra and in its rows.
    """

    win: Annotated[int, described("Samples in a frame.", ge=2, le=1 << 16)] = 1024
    hop: Annotated[int, described("Samples between frames.", ge=1, le=1 << 16)] = 256
    n_fft: Annotated[int, described("Frames are filled with zeros to this size.", ge=2, le=1 << 16)] = 1024
    pad: Annotated[tuple[_Samples, _Samples], described("Samples added on the left and right.")] = (0, 0)
    pad_mode: Annotated[Literal["zeros", "reflect", "symmetric"], described("What is added.")] = "reflect"
    remove_dc: Annotated[bool, described("Subtract each frame's mean.")] = False
    frame_preemphasis: Annotated[float, described("Pre-emphasis within each frame.", ge=0, le=1)] = 0.0
    window: Annotated[Literal["hann", "povey"], described("Periodic Hann, or Kaldi's window.")] = "hann"
    power: Annotated[float, described("1 for magnitudes, 2 for power.", gt=0, le=4)] = 1.0
    eps: Annotated[float, described("Added to the squared magnitude.", ge=0, le=1)] = 0.0
    log: Annotated[Literal["ln", "log10"] | None, described("The logarithm, if any.")] = "ln"
    floor: Annotated[float, described("The minimum input of the logarithm.", ge=1e-37, le=1e30)] = 1e-5
    top: Annotated[Positive | None, described("Raise values to the utterance's maximum minus this.")] = None
    gain: Annotated[float, described("A factor, after the logarithm.", gt=0, le=1e6)] = 1.0
    offset: Annotated[float, described("Added after `gain`.", ge=-1e6, le=1e6)] = 0.0
    clip: Annotated[tuple[float, float] | None, described("The minimum and maximum value, after `offset`.")] = None
    deltas: Annotated[int, described("Append differences up to this order, as Kaldi does.", ge=0, le=3)] = 0
    dtype: FloatType = "float32"
    folder: FolderName = None


class Mel(Linear, frozen=True, kw_only=True):
    """A spectrum through a bank of triangular filters. It has the keys of `linear`, and these."""

    n_mels: Annotated[int, described("The number of filters. Times the bins, at most 10 million.", ge=1, le=1024)] = 80
    fmin: Annotated[float, described("Where the first filter starts, in Hz.", ge=0)] = 0.0
    fmax: Annotated[Positive | None, described("Where the last ends; by default at half the rate.")] = None
    mel_scale: Annotated[Literal["slaney", "htk"], described("The formula from Hz to mel.")] = "slaney"
    mel_slope: Annotated[Literal["hz", "mel"], described("The scale on which the sides are straight.")] = "hz"
    mel_norm: Annotated[bool, described("Give filters equal area, not equal height.")] = True


class Mfcc(Mel, frozen=True, kw_only=True):
    """Cepstra of a mel spectrum. It has the keys of `mel`, and these."""

    n_ceps: Annotated[int, described("The number of coefficients kept.", ge=1)] = 13
    lifter: Annotated[float, described("The length of the sine lifter; 0 is none.", ge=0)] = 22.0
    energy_c0: Annotated[bool, described("Replace the first coefficient by the frame's log energy.")] = False
