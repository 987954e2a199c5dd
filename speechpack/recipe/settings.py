"""Every key of a recipe, with its default, its range and the words that docs/recipe-keys.md shows."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, to_builtins


def _doc(description: str, **limits: Any) -> Meta:
    return Meta(description=description, **limits)


_Samples: TypeAlias = Annotated[int, Meta(ge=0, le=1 << 16)]
_Seconds: TypeAlias = Annotated[float, Meta(ge=0)]
_Count: TypeAlias = Annotated[int, Meta(ge=0)]
_Positive: TypeAlias = Annotated[float, Meta(gt=0)]
_Folder: TypeAlias = Annotated[
    str | None, _doc("Take the files from the folder of this name (`--folder NAME=DIR`), matched by id.")
]
_Symbols: TypeAlias = Annotated[
    list[str] | None, _doc("The symbol table, in order of id. By default it is built from the corpus.")
]
_Vocabulary: TypeAlias = Annotated[
    str | None,
    _doc("Read `symbols` from a bundle, a JSON list, a text file with one a line, or a sentencepiece model."),
]
_Float: TypeAlias = Annotated[Literal["float32", "float16"], _doc("The stored type.")]
Step: TypeAlias = str | dict[str, dict[str, str]]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Trim(Settings, frozen=True, kw_only=True):
    """Cuts the silence off both ends."""

    top_db: Annotated[float, _doc("Frames this far below the loudest are silence.", gt=0, le=200)] = 40.0
    win: Annotated[int, _doc("Samples in a frame.", ge=2, le=1 << 16)] = 2048
    hop: Annotated[int, _doc("Samples between frames.", ge=1, le=1 << 16)] = 512
    keep_ms: Annotated[float, _doc("A margin of silence to keep at each end.", ge=0, le=60_000)] = 0.0


class Loudness(Settings, frozen=True, kw_only=True):
    """A level to bring each utterance to. Give one of the two."""

    rms_db: Annotated[Annotated[float, Meta(ge=-100, le=0)] | None, _doc("RMS in dBFS.")] = None
    lufs: Annotated[Annotated[float, Meta(ge=-70, le=0)] | None, _doc("BS.1770 loudness (the `loudness` extra).")] = (
        None
    )


class Audio(Settings, frozen=True, kw_only=True):
    """The audio chain. Its steps run in this order."""

    channel: Annotated[
        _Count | Literal["mix"], _doc("The channel to use, from 0. A corpus's own choice comes first.")
    ] = "mix"
    sample_rate: Annotated[int, _doc("Audio at another rate is resampled.", ge=1000, le=384_000)] = 22050
    trim: Annotated[Trim | None, _doc("Trim silence; `{}` takes the defaults.")] = None
    preemphasis: Annotated[float, _doc("k in x[n] - k x[n-1], for spectra only.", ge=0, le=1)] = 0.0
    normalize: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | Literal["minmax"] | Loudness | None,
        _doc("A peak, `minmax` (to -1..1) or a loudness."),
    ] = None
    gate: Annotated[
        _Count | None, _doc("Cut the ends up to the first code that is further than this from silence.")
    ] = None
    length: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 27)] | None, _doc("Pad with zeros, or cut, to this many samples.")
    ] = None
    scale: Annotated[float, _doc("A factor on the samples, for spectra only.", gt=0, le=1 << 24)] = 1.0

    @property
    def picked_channel(self) -> int | None:
        """None for the mix."""
        return self.channel if isinstance(self.channel, int) else None


class Filters(Settings, frozen=True, kw_only=True):
    """Which utterances to keep. The others are in the ledger, and do not count as faults."""

    min_duration_s: Annotated[_Seconds | None, _doc("Seconds, after trimming.")] = None
    max_duration_s: Annotated[_Seconds | None, _doc("Seconds, after trimming.")] = None
    min_frames: Annotated[_Count | None, _doc("Rows of the first spectral stream, else of the sound.")] = None
    max_frames: Annotated[_Count | None, _doc("Rows of the first spectral stream, else of the sound.")] = None
    min_characters: Annotated[_Count | None, _doc("Characters of the transcript.")] = None
    max_characters: Annotated[_Count | None, _doc("Characters of the transcript.")] = None


class StreamSettings(Settings, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    pass


class Linear(StreamSettings, frozen=True, kw_only=True):
    """A spectrum of `n_fft // 2 + 1` bins, with 1 + (samples + left + right - win) // hop frames."""

    win: Annotated[int, _doc("Samples in a frame.", ge=2, le=1 << 16)] = 1024
    hop: Annotated[int, _doc("Samples between frames.", ge=1, le=1 << 16)] = 256
    n_fft: Annotated[int, _doc("Frames are filled with zeros to this size.", ge=2, le=1 << 16)] = 1024
    pad: Annotated[tuple[_Samples, _Samples], _doc("Samples added on the left and right.")] = (0, 0)
    pad_mode: Annotated[Literal["zeros", "reflect", "symmetric"], _doc("What is added.")] = "reflect"
    remove_dc: Annotated[bool, _doc("Subtract each frame's mean.")] = False
    frame_preemphasis: Annotated[float, _doc("Pre-emphasis within each frame.", ge=0, le=1)] = 0.0
    window: Annotated[Literal["hann", "povey"], _doc("Periodic Hann, or Kaldi's window.")] = "hann"
    power: Annotated[float, _doc("1 for magnitudes, 2 for power.", gt=0, le=4)] = 1.0
    eps: Annotated[float, _doc("Added to the squared magnitude.", ge=0, le=1)] = 0.0
    log: Annotated[Literal["ln", "log10"] | None, _doc("The logarithm, if any.")] = "ln"
    floor: Annotated[float, _doc("The least value under the logarithm.", ge=1e-37, le=1e30)] = 1e-5
    top: Annotated[_Positive | None, _doc("Raise values to the utterance's maximum less this.")] = None
    gain: Annotated[float, _doc("A factor, after the logarithm.", gt=0, le=1e6)] = 1.0
    offset: Annotated[float, _doc("Added after `gain`.", ge=-1e6, le=1e6)] = 0.0
    clip: Annotated[tuple[float, float] | None, _doc("The least and greatest value, after `offset`.")] = None
    deltas: Annotated[int, _doc("Append differences up to this order, as Kaldi does.", ge=0, le=3)] = 0
    dtype: _Float = "float32"
    folder: _Folder = None


class Mel(Linear, frozen=True, kw_only=True):
    """A spectrum through a bank of triangular filters. It has the keys of `linear`, and these."""

    n_mels: Annotated[int, _doc("The number of filters.", ge=1, le=1024)] = 80
    fmin: Annotated[float, _doc("Where the first filter starts, in Hz.", ge=0)] = 0.0
    fmax: Annotated[_Positive | None, _doc("Where the last ends; by default at half the rate.")] = None
    mel_scale: Annotated[Literal["slaney", "htk"], _doc("The formula from Hz to mel.")] = "slaney"
    mel_slope: Annotated[Literal["hz", "mel"], _doc("The scale on which the sides are straight.")] = "hz"
    mel_norm: Annotated[bool, _doc("Give filters equal area, not equal height.")] = True


class Mfcc(Mel, frozen=True, kw_only=True):
    """Cepstra of a mel spectrum. It has the keys of `mel`, and these."""

    n_ceps: Annotated[int, _doc("The number of coefficients kept.", ge=1)] = 13
    lifter: Annotated[float, _doc("The length of the sine lifter; 0 is none.", ge=0)] = 22.0
    energy_c0: Annotated[bool, _doc("Replace the first coefficient by the frame's log energy.")] = False


class Energy(StreamSettings, frozen=True, kw_only=True):
    """For each frame, the L2 norm of its magnitude spectrum, as FastSpeech 2 defines energy."""

    align: Annotated[str | None, _doc("The spectral stream whose frames to use; by default the first.")] = None
    dtype: _Float = "float32"


_Aligned: TypeAlias = Annotated[
    str | None, _doc("Pad with zeros, or cut, to the frames of this spectral stream times its hop.")
]


class Waveform(StreamSettings, frozen=True, kw_only=True):
    """Samples, stored as (samples, 1)."""

    dtype: Annotated[Literal["float32", "float16", "int16"], _doc("The stored type.")] = "float32"
    align: _Aligned = None
    folder: _Folder = None


class Codes(StreamSettings, frozen=True, kw_only=True):
    """Quantised samples, from 0 to `levels - 1`."""

    mu: Annotated[float, _doc("The mu-law's constant; 0 gives even steps.", ge=0, le=1 << 20)] = 255.0
    levels: Annotated[int, _doc("The number of codes.", ge=2, le=1 << 16)] = 256
    rounding: Annotated[
        Literal["floor", "round", "ceil"], _doc("As Tacotron-2, torchaudio or librosa (plus 128) rounds.")
    ] = "round"
    frame_size: Annotated[int, _doc("Codes in a row. The last row is padded.", ge=1, le=1 << 16)] = 1
    align: _Aligned = None
    folder: _Folder = None


class Text(StreamSettings, frozen=True, kw_only=True):
    """A transcript as ids."""

    source: Annotated[str, _doc("`transcript`, `raw_transcript`, or another column.")] = "transcript"
    steps: Annotated[tuple[Step, ...], _doc("What is done to the text, in order.")] = ("nfc",)
    language: Annotated[str, _doc("The language of `numbers`, `ipa` and `phonemes`.")] = "en-us"
    units: Annotated[Literal["characters", "bytes", "tokens", "phonemes", "subwords"], _doc("What a symbol is.")] = (
        "characters"
    )
    arpabet: Annotated[bool, _doc("Read `{HH AH0}` as the symbols `@HH` and `@AH0`.")] = False
    symbols: _Symbols = None
    vocabulary: _Vocabulary = None
    vocab_size: Annotated[int, _doc("The most subwords to learn from the corpus.", ge=8, le=1 << 20)] = 1000
    model: Annotated[str | None, _doc("A sentencepiece model in base64, as `vocabulary` leaves it.")] = None
    pad: Annotated[str | None, _doc("The symbol that pads batches.")] = "<pad>"
    unknown: Annotated[str | None, _doc("The symbol for what the table lacks; null drops it.")] = "<unk>"
    start: Annotated[str | None, _doc("A symbol put first.")] = None
    end: Annotated[str | None, _doc("A symbol put last.")] = None
    blank: Annotated[str | None, _doc("A symbol put between the others and around them.")] = None


class Speaker(StreamSettings, frozen=True, kw_only=True):
    """The speaker's id, with the names as labels."""

    align: Annotated[str | None, _doc("Repeat the id for each row of this stream.")] = None
    symbols: _Symbols = None
    vocabulary: _Vocabulary = None


class Alignment(StreamSettings, frozen=True, kw_only=True):
    """Timed labels from a TextGrid, `.lab`, `.PHN` or master label file."""

    output: Annotated[
        Literal["frames", "labels", "durations"],
        _doc("A label for each frame, each label once, or the frames that each lasts."),
    ] = "frames"
    align: Annotated[str | None, _doc("The stream whose rows are the frames; by default the first.")] = None
    tier: Annotated[str, _doc("The TextGrid tier. For TIMIT, `words` reads `.WRD`.")] = "phones"
    folder: _Folder = None
    silence: Annotated[str, _doc("The label of gaps and of empty intervals.")] = "sil"
    label_map: Annotated[
        str | dict[str, str] | None,
        _doc("Renames labels: a mapping, a file of pairs, `timit48` or `timit39`. An empty name deletes."),
    ] = None
    symbols: _Symbols = None
    vocabulary: _Vocabulary = None


KINDS: dict[str, type[StreamSettings]] = {
    kind.__name__.lower(): kind for kind in (Linear, Mel, Mfcc, Energy, Waveform, Codes, Text, Speaker, Alignment)
}
AudioStream: TypeAlias = Linear | Energy | Waveform | Codes


class Recipe(Settings, frozen=True, kw_only=True):
    audio: Audio
    filters: Filters
    streams: dict[str, StreamSettings]
    inputs: str

    def document(self) -> dict[str, Any]:
        """The recipe as plain data, with every key."""
        document: dict[str, Any] = _with_lists(to_builtins(self))
        return document

    def audio_streams(self) -> dict[str, AudioStream]:
        return {name: stream for name, stream in self.streams.items() if isinstance(stream, AudioStream)}

    def paired_folders(self) -> list[str]:
        """The names of the folders, other than the corpus, from which streams take their audio."""
        return sorted({folder for s in self.audio_streams().values() if (folder := getattr(s, "folder", None))})

    def main_stream(self) -> str:
        """The stream that measures time: the first spectral one, else the first made from audio."""
        streams = self.audio_streams()
        return min(streams, key=lambda name: not isinstance(streams[name], Linear))

    def spectrum(self, name: str | None) -> Linear:
        """The settings of the spectral stream that an ``align`` key names."""
        stream = self.streams[name or self.main_stream()]
        assert isinstance(stream, Linear)
        return stream


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value
