"""The transforms of waveforms and of features."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from speechpack.api.bundle import Bundle, BundleLike, reader_of
from speechpack.api.front_end import FrontEnd, extractor_of
from speechpack.audio.clip import resampled_length, resampled_whole
from speechpack.bundle.schema import TAIL, StreamInfo
from speechpack.core.arrays import Array, as_samples, fit
from speechpack.core.errors import Fault, SpeechpackError, UsageError, at_least, hint, several
from speechpack.kernel import extremes
from speechpack.recipe.loader import Overrides, RecipeLike
from speechpack.training.source import as_transforms_see_it, batch_dtype
from speechpack.training.transform import Arrays, Ending, Function, Streams, Transform, as_range, as_share

_LEAST_FACTOR, _MOST_FACTOR = 0.25, 4
_LEAST_PADDING_S = 0.01
_FILTER_REACH = 128  # samples


def _resampled(samples: Array, step: float, count: int) -> Array:
    """``count`` samples, of which each is ``step`` of the old ones after the last."""
    import soxr

    return fit(samples if step == 1 else soxr.resample(samples, step, 1, "HQ"), count)


def _shows_level(stream: StreamInfo) -> bool:
    """Whether it was computed from the samples, and changes with their level. Pitch and labels do not."""
    return "spectral" in stream.traits or (stream.kind in ("codes", "energy", "means") and not stream.has_gaps)


class SoundTransform(Transform):
    wants = "a waveform: name it in `streams`, or store one with the recipe `waveform`"

    def works_on(self, stream: StreamInfo) -> bool:
        return stream.kind == "waveform" and stream.width == 1

    def targets(self, streams: Streams) -> list[str]:
        """The corpus's own sound comes before paired audio."""
        return sorted(super().targets(streams), key=lambda name: "paired" in streams[name].traits)

    def is_tied_to_frames(self, stream: StreamInfo) -> bool:
        is_timed = stream.frame_rate or stream.kind in ("durations", "means") or "timed" in stream.traits
        return bool(is_timed) and not self.works_on(stream)

    def drop_stale(self, arrays: dict[str, Array], streams: Streams) -> None:
        for name in streams.keys() - self.streams_after(streams).keys():
            del arrays[name]


class Speed(SoundTransform):
    """Plays each utterance at one of some speeds, which changes its pitch too, as Kaldi and lhotse do.

    Stored features, durations and other streams that follow time would no longer fit, so the batches lack them.

    Args:
        factors: The speeds to choose from. Above 1 is faster and shorter.
    """

    def __init__(self, factors: float | Iterable[float] = (0.9, 1.0, 1.1)) -> None:
        self._factors = np.array(list(factors) if isinstance(factors, Iterable) else [factors], float)
        if not len(self._factors) or not all(_LEAST_FACTOR <= factor <= _MOST_FACTOR for factor in self._factors):
            raise UsageError(f"Speed takes factors from {_LEAST_FACTOR} to {_MOST_FACTOR}, not {factors!r}")

    def _new_lengths(self, lengths: Array | int, draws: Array | float) -> tuple[Array, Array]:
        factors = self._factors[np.multiply(draws, len(self._factors)).astype(int)]
        return factors, np.maximum(np.rint(lengths / factors), 1).astype(np.int64)

    def streams_after(self, streams: Streams) -> Streams:
        return {name: stream for name, stream in streams.items() if not self.is_tied_to_frames(stream)}

    def lengths_after(self, lengths: dict[str, Array], streams: Streams, draws: Array) -> dict[str, Array]:
        waveforms = (name for name, stream in streams.items() if self.works_on(stream))
        return lengths | {name: self._new_lengths(lengths[name], draws)[1] for name in waveforms}

    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        self.drop_stale(arrays, streams)
        for name in self.targets(streams):
            factor, count = self._new_lengths(len(arrays[name]), draw)
            arrays[name] = _resampled(arrays[name], float(factor), int(count))


class Gain(SoundTransform):
    """Makes each utterance louder or quieter. Nothing is clipped.

    Stored spectra, energy and sample codes would no longer fit, so the batches lack them. A `Writer`'s streams stay.
    `Normalize` takes the level out of log features again, except where they touch their floor.

    Args:
        db: The least and the greatest change, in decibels.
    """

    def __init__(self, db: float | tuple[float, float] = (-6, 6)) -> None:
        self._db = as_range("Gain: db", db)

    def streams_after(self, streams: Streams) -> Streams:
        return {name: stream for name, stream in streams.items() if not _shows_level(stream)}

    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        self.drop_stale(arrays, streams)
        gain = np.float32(10 ** (rng.uniform(*self._db) / 20))
        arrays |= {name: arrays[name] * gain for name in self.targets(streams)}


class RecordedTransform(SoundTransform):
    """Changes the corpus's own sound with that of another bundle. Paired audio is a target, and stays."""

    def __init__(self, recordings: BundleLike, probability: float) -> None:
        self._recordings = reader_of(recordings)
        self._probability = as_share(f"{type(self).__name__}: probability", probability)
        self._rate = self._recordings.audio_rate

    def streams_after(self, streams: Streams) -> Streams:
        return {name: own for name, own in streams.items() if not _shows_level(own) or "paired" in own.traits}

    def targets(self, streams: Streams) -> list[str]:
        return super().targets({name: own for name, own in streams.items() if "paired" not in own.traits})

    def _without_zeros(self, clip: Array, index: int) -> Array:
        if not len(sound := np.trim_zeros(clip)):
            what = f"{self._recordings.id_of(index)!r} of {self._recordings.name}"
            raise SpeechpackError(f"{type(self).__name__}: {what} is silent; leave it out")
        return sound

    @abstractmethod
    def changed(self, samples: Array, step: float, rng: np.random.Generator) -> Array:
        """Each of the samples is ``step`` of the recordings' own after the last."""

    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        name = self.targets(streams)[0]
        self.drop_stale(arrays, streams)
        if rng.random() < self._probability:
            step = self._rate / (streams[name].frame_rate or self._rate)
            arrays[name] = self.changed(arrays[name].ravel(), step, rng).reshape(arrays[name].shape)


def _energy(samples: Array) -> float:
    return float(np.einsum("i,i->", samples, samples))


class Noise(RecordedTransform):
    """Adds a stretch of another bundle's sound to the first waveform. A clip that is too short is repeated.

    The zeros with which a clip is padded are passed over.

    Stored spectra, energy and sample codes would no longer fit, so the batches lack them. Those of paired audio stay,
    and so do a `Writer`'s streams, such as a codec's tokens: they are targets.

    Args:
        noises: A bundle that stores a waveform, at any rate, or that was opened with its `audio_root`.
        snr_db: The least and the greatest ratio of the utterance's mean power to that of the noise.
        probability: The share of the utterances that get noise.
    """

    def __init__(
        self, noises: BundleLike, snr_db: float | tuple[float, float] = (10, 20), *, probability: float = 1.0
    ) -> None:
        self._snr_db = as_range("Noise: snr_db", snr_db)
        super().__init__(noises, probability)

    def _stretch(self, count: int, rng: np.random.Generator) -> Array:
        noises, stored = self._recordings, self._recordings.own_waveform
        index = int(rng.integers(len(noises)))
        if stored and (spare := noises.lengths[stored].item(index) - count) >= 0:
            start = int(rng.integers(spare + 1))
            if (stretch := as_samples(noises.read(stored, index, start, start + count)))[[0, -1]].any():
                return stretch
        clip = noises.audio(index).ravel()
        sound = self._without_zeros(clip, index)
        clip = sound if len(clip) - len(sound) > _LEAST_PADDING_S * self._rate else clip
        start = int(rng.integers(len(clip) - count + 1 if len(clip) >= count else len(clip)))
        start += int(np.argmax(clip[start:] != 0))  # a pause may be longer than the stretch
        return np.resize(np.roll(clip, -start), count)

    def changed(self, samples: Array, step: float, rng: np.random.Generator) -> Array:
        noise = _resampled(self._stretch(int(np.ceil(len(samples) * step)), rng), step, len(samples))
        noise_energy = _energy(noise)
        if not noise_energy:
            return samples
        gain = np.float32(np.sqrt(_energy(samples) / noise_energy / 10 ** (rng.uniform(*self._snr_db) / 10)))
        return np.asarray(samples + gain * noise)


class Reverb(RecordedTransform):
    """Plays the first waveform in a room, by convolving it with one of some impulse responses.

    The response's strongest sample counts as the direct sound, so nothing is delayed, and times and durations stay
    right. The length and the mean power stay too, as in Kaldi and lhotse. The batches lack the same streams as after
    `Noise`.

    Args:
        responses: A bundle that stores a waveform, at any rate, or that was opened with its `audio_root`.
        probability: The share of the utterances that get a room.
    """

    def __init__(self, responses: BundleLike, *, probability: float = 1.0) -> None:
        super().__init__(responses, probability)

    def changed(self, samples: Array, step: float, rng: np.random.Generator) -> Array:
        index = int(rng.integers(len(self._recordings)))
        response = self._without_zeros(self._recordings.audio(index).ravel(), index)
        if step != 1:  # the resampler's filter needs room around the peak
            response = np.pad(response, math.ceil(_FILTER_REACH * max(step, 1)))
            response = _resampled(response, step, math.ceil(len(response) / step))
        direct = int(np.abs(response).argmax())
        response = response[: direct + len(samples)]
        size = 1 << (len(samples) + len(response) - 2).bit_length()
        wet = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)[direct:][: len(samples)]
        return np.asarray(wet * np.sqrt(_energy(samples) / (_energy(wet) or 1)), samples.dtype)


class Features(SoundTransform):
    """Adds a recipe's audio streams, such as `mel` or `fbank`, computed from the first waveform as `FrontEnd` does.

    They replace stored streams of the same names, and the first spectral one measures time. Stored streams that no
    longer fit are left out: labels, pitch, energy and paired audio in other frames, the means of pitch or energy that
    is made anew, all that follows time if the recipe trims, labels if it pads to a length, and all that shows the
    level if it normalises. Where only the last frames differ in number, durations and labels are made to agree.
    Streams of paired audio are never made.

    Args:
        recipe: A recipe, or a bundle that was made from it.
        overrides: Changes to the recipe, as `"KEY=VALUE"` strings or as a dict of dotted keys.
    """

    def __init__(self, recipe: Bundle | RecipeLike, overrides: Overrides = ()) -> None:
        self._front_end = FrontEnd(recipe, overrides)
        self.recipe = self._front_end.recipe
        self._rate: int = self.recipe["audio"]["sample_rate"]
        streams = extractor_of(self._front_end).streams
        settings = self.recipe["streams"]
        unpaired = (name for name in streams if not settings[name].get("folder"))
        self.made = {name: as_transforms_see_it(streams[name], settings[name]) for name in unpaired}

    def undoes(self, earlier: Transform) -> bool:
        is_standardized = all("standardized" in own.traits for own in self.made.values())
        has_own_level = is_standardized or extractor_of(self._front_end).chain.audio.normalize is not None
        return isinstance(earlier, Gain) and has_own_level

    def targets(self, streams: Streams) -> list[str]:
        """Standardised samples have lost their level."""
        return super().targets({name: own for name, own in streams.items() if "standardized" not in own.traits})

    def streams_after(self, streams: Streams) -> Streams:
        kept = (name for name in streams if name not in self.made and self._still_fits(streams[name], streams))
        return {**self.made, **{name: streams[name] for name in kept}}

    def _still_fits(self, stream: StreamInfo, streams: Streams) -> bool:
        chain, made = extractor_of(self._front_end).chain, self.made.values()
        is_sound = self.works_on(stream) or "paired" in stream.traits
        if not chain.keeps_length and (is_sound or self.is_tied_to_frames(stream)):
            return False
        if chain.audio.normalize is not None and (is_sound or _shows_level(stream)):
            return False
        if stream.kind == "means":
            return not any(own.has_gaps if stream.has_gaps else own.kind == "energy" for own in made)
        if stream.kind == "durations" or (stream.frame_rate and stream.kind in ("alignment", "pitch", "energy")):
            has_frames = self._frames_of(stream, streams) or stream.frame_rate in (own.frame_rate for own in made)
            return bool(has_frames) and chain.audio.length is None
        if not stream.frame_rate or any(own.frame_rate == stream.frame_rate for own in made):
            return True
        if "paired" in stream.traits:
            return all(own.sound != stream.sound for own in made)
        replaced = (own for name, own in streams.items() if name in self.made and not own.sound)
        return all(own.frame_rate != stream.frame_rate for own in replaced)

    def _in_step(self, streams: Streams) -> dict[str, str]:
        """For each stored stream that stays and counts frames, the new one whose frames those are."""
        kept = {name: own for name, own in self.streams_after(streams).items() if name not in self.made}
        following = {name: own for name, own in kept.items() if "spectral" not in own.traits or "paired" in own.traits}
        return {name: new for name, own in following.items() if (new := self._frames_of(own, streams))}

    def _frames_of(self, stream: StreamInfo, streams: Streams) -> str | None:
        """The new spectra that have a stream's frames. Durations without a recipe may count those of any stream."""
        rates = [stream.frame_rate or stream.counted_rate]
        if stream.kind == "durations" and not stream.counted_rate:
            rates = [own.frame_rate for own in streams.values()]
        return next((name for name, own in self.made.items() if own.spectral and own.frame_rate in rates), None)

    def _count(self, lengths: Any, stream: StreamInfo) -> Any:
        """The samples at the recipe's rate. A clip that is shorter than one window is padded."""
        resampled = resampled_length(lengths, round(stream.frame_rate or self._rate), self._rate)
        return np.maximum(resampled, extractor_of(self._front_end).least_samples)

    def lengths_after(self, lengths: dict[str, Array], streams: Streams, draws: Array) -> dict[str, Array]:
        name = self.targets(streams)[0]
        counts = self._count(lengths[name].astype(np.int64), streams[name])
        made = extractor_of(self._front_end).count_rows_of_many(counts)
        following = {own: made[new] for own, new in self._in_step(streams).items() if streams[own].frame_rate}
        return lengths | {name: made[name] for name in self.made} | following

    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        name = self.targets(streams)[0]
        samples, stream = np.ascontiguousarray(arrays[name], np.float32).ravel(), streams[name]
        rate, count = round(stream.frame_rate or self._rate), int(self._count(len(samples), stream))
        audio, has_text = extractor_of(self._front_end).chain.audio, any(own.kind == "text" for own in streams.values())
        if has_text and audio.length and count > audio.length and audio.trim is None:
            raise Fault(
                "cut_to_length", "audio.length would cut its sound, and not its text; select shorter utterances"
            )
        self.drop_stale(arrays, streams)
        extractor = extractor_of(self._front_end)
        samples = resampled_whole(samples, rate, self._rate, extractor.kernel, count)
        signals = extractor.signals_of(samples, max(map(abs, extremes(samples))))
        extracted, facts = extractor.extract(signals), extractor.facts(signals)
        for made in self.made:
            rows = extracted[made].astype(batch_dtype(self.made[made]), copy=False)
            arrays[made] = rows / np.float32(unit) if (unit := self.made[made].full_scale) != 1 else rows
            if isinstance(tail := facts.get(f"{TAIL}/{made}"), bytes):
                arrays.endings[made] = Ending(np.frombuffer(tail, np.float32), rows[-1].copy())
        for own, new in self._in_step(streams).items():
            arrays[own] = _with_frames(arrays[own], len(arrays[new]), are_durations=streams[own].kind == "durations")


def _with_frames(rows: Array, count: int, *, are_durations: bool) -> Array:
    """
    >>> _with_frames(np.array([2, 1]), 4, are_durations=True), _with_frames(np.array([2, 1]), 3, are_durations=False)
    (array([2, 2]), array([2, 1, 1]))
    """
    if not are_durations:
        return np.take(rows, np.arange(count), axis=0, mode="clip")
    ends = np.minimum(np.cumsum(rows, axis=0), count)
    ends[-1] = count
    return np.asarray(np.diff(ends, axis=0, prepend=0))


_LEAST_STD = 1e-5


class SpectralTransform(Transform):
    wants = "a spectral stream; put Features before it, or name its `streams`"

    def __init__(self, streams: str | Iterable[str] | None) -> None:
        self._names = None if streams is None else several(streams)

    def works_on(self, stream: StreamInfo) -> bool:
        return stream.spectral

    def _chosen(self, streams: Streams) -> list[str]:
        """Of other features, which may be an embedding or a target, only the first counts, and only without spectra."""
        spectra = [name for name, stream in streams.items() if "spectral" in stream.traits]
        return self._names or spectra or [name for name, stream in streams.items() if self.works_on(stream)][:1]

    def targets(self, streams: Streams) -> list[str]:
        choices = [name for name, stream in streams.items() if stream.dense and not stream.holds_ids]
        for name in self._names or ():
            if name not in choices:
                raise UsageError(f"{type(self).__name__}: no stream {name!r} has features; {hint(name, choices)}")
        return self._chosen(streams) or super().targets({})

    def check(self, streams: Streams, earlier: Iterable[Function]) -> None:
        """Other features that outlast a change of the sound are targets."""
        is_changed = any(isinstance(transform, SoundTransform) for transform in earlier)
        inputs = {name: own for name, own in streams.items() if "spectral" in own.traits}
        self.targets(inputs if is_changed and self._names is None else streams)


class SpecAugment(SpectralTransform):
    """Replaces random bands and stretches of the features with their mean (Park et al., 2019). Time is not warped.

    Cepstra differ in scale, so each gets its own mean. So does each block of deltas, and each stacked frame,
    where the same bands are masked.

    Args:
        frequency_masks: The number of bands.
        frequency_width: The most bins in one. The default is a third of them, which is 27 of 80.
        time_masks: The number of stretches.
        time_width: The most frames in one.
        time_share: The greatest share of the utterance that all stretches together may cover.
        streams: The streams to mask. The default is a recipe's spectra, but for those of paired audio, or else the
            first other features.
    """

    def __init__(
        self,
        *,
        frequency_masks: int = 2,
        frequency_width: int | None = None,
        time_masks: int = 2,
        time_width: int = 100,
        time_share: float = 0.2,
        streams: str | Iterable[str] | None = None,
    ) -> None:
        super().__init__(streams)
        at_least(0, frequency_masks=frequency_masks, frequency_width=frequency_width)
        at_least(0, time_masks=time_masks, time_width=time_width)
        self._bands, self._stretches = (frequency_masks, frequency_width), (time_masks, time_width)
        self._time_share = as_share("SpecAugment: time_share", time_share)

    def _chosen(self, streams: Streams) -> list[str]:
        return super()._chosen({name: own for name, own in streams.items() if "paired" not in own.traits})

    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        for name in self.targets(streams):
            arrays[name] = arrays[name].copy()
            rows = arrays[name].reshape(len(arrays[name]), streams[name].blocks, -1)
            means = rows.mean(axis=0 if streams[name].kind == "mfcc" else (0, 2), keepdims=True)
            means, (count, width), (bands, bins) = np.broadcast_to(means, rows.shape), self._stretches, self._bands
            _mask(rows, count, min(width, int(self._time_share * len(rows) / max(count, 1))), means, rng)
            _mask(rows.T, bands, round(len(rows.T) / 3) if bins is None else bins, means.T, rng)


def _mask(rows: Array, count: int, widest: int, values: Array, rng: np.random.Generator) -> None:
    for _ in range(count):
        width = rng.integers(min(widest, len(rows)) + 1)
        start = rng.integers(len(rows) - width + 1)
        rows[start : start + width] = values[start : start + width]


class Normalize(SpectralTransform):
    """Gives each dimension of each utterance the mean 0, and pads it with 0. Of pitch, only voiced frames count.

    Args:
        variance: Also give it the standard deviation 1, unless it is constant.
        streams: The streams to normalise. The default is a recipe's spectra, or else the first other features.
    """

    def __init__(self, *, variance: bool = True, streams: str | Iterable[str] | None = None) -> None:
        super().__init__(streams)
        self._variance = variance

    def remarks(self, earlier: Iterable[Function]) -> list[str]:
        if {Gain, Features} <= set(map(type, earlier)):
            return [
                "Gain has hardly any effect on features that Normalize follows, since that takes the level out again"
            ]
        return []

    def streams_after(self, streams: Streams) -> Streams:
        chosen = self._chosen(streams)
        return {name: replace(stream, pad=0) if name in chosen else stream for name, stream in streams.items()}

    def apply(self, arrays: Arrays, streams: Streams, rng: np.random.Generator, draw: float) -> None:
        for name in self.targets(streams):
            rows = arrays[name] = arrays[name].astype(np.float32)
            places = rows.any(axis=1) if streams[name].has_gaps else slice(None)
            if len(values := rows[places]):
                values -= values.mean(axis=0, dtype=np.float64).astype(np.float32)
                std = np.sqrt(np.square(values).mean(axis=0)) if self._variance else np.float32(1)
                rows[places] = values / np.where(std > _LEAST_STD, std, 1)
