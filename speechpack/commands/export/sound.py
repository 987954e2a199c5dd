"""The sound that an export writes: the bundle's, or that of its sources at another rate."""

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from speechpack import kernel
from speechpack.api.sound import wav_bytes
from speechpack.audio.clip import resampled_whole
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, UsageError, option, some
from speechpack.core.ledger import Entry
from speechpack.core.terminal import Advance
from speechpack.features.chain import loudest_target
from speechpack.features.quantizers import to_integers

Rate: TypeAlias = int | Literal["source"] | None
"""None stands for the bundle's own."""

_LEAST_RATE, _MOST_RATE = 1000, 384_000


def check_sound_options(rate: Rate, bits: int | None) -> None:
    if rate not in (None, "source") and not (isinstance(rate, int) and _LEAST_RATE <= rate <= _MOST_RATE):
        raise UsageError(f"{option('rate')} takes {_LEAST_RATE} to {_MOST_RATE} Hz, or `source`, not {rate!r}")
    if bits not in (None, 16, 24):
        raise UsageError(f"{option('bits')} takes 16 or 24, not {bits!r}")


@dataclass
class _Record:
    """What was noticed in all parts of an export."""

    scaled: list[str] = field(default_factory=list)
    highest_peak: float = 0.0
    """Before any clip was made quieter. It is NaN once a stored waveform, which may have been, is among them."""
    resampled_again: int = 0
    upsampled: int = 0


@dataclass
class ExportedSound:
    bundle: BundleReader
    wanted_rate: Rate = None
    wanted_bits: int | None = None
    advance: Advance = lambda count: None
    _record: _Record = field(default_factory=_Record)

    def of(self, selection: BundleReader) -> "ExportedSound":
        """The sound of some of the utterances, which counts towards this one's progress and remarks."""
        return replace(self, bundle=selection)

    @property
    def is_as_stored(self) -> bool:
        return self.wanted_rate is None and self.wanted_bits is None

    @property
    def bits(self) -> int:
        return self.wanted_bits or 16

    @cached_property
    def rates(self) -> Array:
        """That of each utterance."""
        own = [self.bundle.audio_rate_of(part) for part in self.bundle.parts if len(part)]  # or else there is no sound
        if self.wanted_rate != "source":
            return np.full(len(self.bundle), self.wanted_rate or self.bundle.audio_rate)
        rates = np.repeat(own, [len(part) for part in self.bundle.parts if len(part)])
        sources = self.bundle.numbers("source_rate")
        return rates if sources is None else np.where(sources > 0, sources, rates)

    @property
    def rate(self) -> int:
        """For a format that has only one."""
        if len(rates := np.unique(self.rates).tolist()) > 1:
            raise UsageError(
                f"this format needs one rate, and the sources have {some(rates)} Hz; give {option('rate')} one"
            )
        return int(rates[0])

    def seconds(self, index: int, count: int) -> float:
        return count / int(self.rates[index])

    def each(self, indices: Iterable[int]) -> Iterator[tuple[int, Array]]:
        """Each utterance's samples within -1..1 and without padding, in the order in which they are best read."""
        record = self._record
        for index in self.bundle.in_reading_order(indices):
            samples = self._samples(index, int(self.rates[index]))
            if (peak := float(np.abs(samples).max(initial=0))) > 1:
                samples = samples / np.float32(peak)
                record.scaled.append(self.bundle.id_of(index))
            record.highest_peak = float(np.maximum(record.highest_peak, peak))
            yield index, samples
            self.advance(1)

    def _samples(self, index: int, rate: int) -> Array:
        bundle, part = self.bundle, self.bundle.part_of(index)
        own_rate, sources = bundle.audio_rate_of(part), bundle.numbers("source_rate")
        self._record.upsampled += rate != own_rate and sources is not None and 0 < sources[index] < rate
        if rate != own_rate and not part.waveform:
            return bundle.sources_of(index).read(bundle, index, rate)
        header = part.files[0].header
        is_the_sources = header and header.recipe and part.waveform in header.recipe["streams"]
        if (
            part.sources
            and is_the_sources
            and part.waveform not in bundle.replaced
            and (rate != own_rate or self.bits > 16)
        ):
            with suppress(SpeechpackError):  # a bundle that stores a waveform needs no corpus
                return part.sources.read(bundle, index, rate)
        samples = bundle.audio(index)
        if bundle.recipe_at(index) and (duration := bundle[index].duration):
            samples = samples[: round(duration * own_rate)]
        if part.waveform:
            self._record.highest_peak = math.nan
            self._record.resampled_again += rate != own_rate and sources is not None and sources[index] != own_rate
        return resampled_whole(samples, own_rate, rate, kernel.choose())

    def as_wav(self, index: int, samples: Array) -> bytes:
        return wav_bytes(samples, int(self.rates[index]), bits=self.bits)

    def as_flac(self, index: int, samples: Array) -> bytes:
        import soundfile

        aligned = to_integers(samples, self.bits) << (32 - self.bits)
        soundfile.write(data := io.BytesIO(), aligned, int(self.rates[index]), f"PCM_{self.bits}", format="FLAC")
        return data.getvalue()

    def warnings(self) -> list[Entry]:
        return [
            Entry(id, "over_full_scale", f"it was made quieter, to fit {self.bits} bits") for id in self._record.scaled
        ]

    def notes(self) -> Iterator[str]:
        record, recipes = self._record, [part.files[0].recipe for part in self.bundle.parts if len(part)]
        if record.resampled_again:
            what = f"{record.resampled_again} clips were resampled a second time, from the stored waveform"
            yield f"{what}, since their sources were not found as they were; see {option('audio_root')}"
        if record.upsampled:
            yield f"{record.upsampled} clips have sources at a lower rate, so they lack the highest frequencies"
        first, *others = [recipe and recipe["audio"]["normalize"] for recipe in recipes]
        if record.highest_peak > 0 and isinstance(first, dict) and all(own == first for own in others):
            yield loudest_target(first, record.highest_peak)
