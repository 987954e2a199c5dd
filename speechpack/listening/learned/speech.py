"""A bundle's speech as cepstra: from its stored mels or filterbanks, or else from its sound."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import xxhash

from speechpack import kernel
from speechpack.bundle.groups import numbered
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array, one_blas_thread
from speechpack.core.terminal import show_progress
from speechpack.features.filterbank import cepstral_matrix, mel_filters
from speechpack.features.framing import Mel, Mfcc
from speechpack.features.spectrum import Request, new_analyser
from speechpack.recipe.loader import resolve

NUM_CEPSTRA = 13
MAX_CLIP_S = 180
"""A longer clip is not heard, since the table of its paths grows with the square of its length."""

_BANDS = 26
_FRAME_RATES = 70, 135
_RANGE = 13.0  # nats below a clip's loudest band. Without a floor, the kind of silence would count for much
_PREEMPHASIS = 0.97
_FRAMES_OF_SPEAKER = 300  # the weight of a clip's speaker in its mean, and that of the corpus in a speaker's
_COSINES = np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(NUM_CEPSTRA)) / _BANDS).astype(np.float32)


def _own_bands(rate: int, highest_hz: float, n_fft: int) -> Array:
    """The (bins, bands) weights that all sources of frames are brought to."""
    return mel_filters(Mel(n_fft=n_fft, n_mels=_BANDS, fmin=60, fmax=highest_hz, mel_scale="htk", mel_norm=False), rate)


def _highest_hz(bundle: BundleReader, rate: int) -> float:
    """Sound that was upsampled has nothing above its source's band."""
    sources = bundle.numbers("source_rate")
    usual = float(np.median(sources[sources > 0])) if sources is not None and (sources > 0).any() else rate
    return min(7600, 0.475 * min(rate, usual))


def _emphasis(n_fft: int, rate: int) -> Array:
    """For each bin, the gain in power that pre-emphasis has at 16 kHz."""
    angles = 2 * np.pi * np.minimum(np.arange(n_fft // 2 + 1) * rate / n_fft, 8000) / 16000
    return np.asarray(1 + _PREEMPHASIS**2 - 2 * _PREEMPHASIS * np.cos(angles))[:, None]


class _Sound:
    def __init__(self, bundle: BundleReader) -> None:
        self._bundle, self._rate = bundle, bundle.audio_rate
        win, hop = round(0.025 * self._rate), round(0.01 * self._rate)
        n_fft, pad = 1 << (win - 1).bit_length(), (win - hop) // 2
        self._settings = Mel(win=win, hop=hop, n_fft=n_fft, pad=(pad, pad), pad_mode="zeros", power=2, remove_dc=True)
        filters = _own_bands(self._rate, _highest_hz(bundle, self._rate), n_fft=n_fft) * _emphasis(n_fft, self._rate)
        self._analyse = new_analyser(kernel.last_chosen(), self._settings, [Request(0, filters.astype(np.float32))])
        self.frame_s, self.first_s = hop / self._rate, ((win - hop) / 2 - pad) / self._rate

    def order(self) -> list[int]:
        return self._bundle.in_reading_order(range(len(self._bundle)))

    def powers(self, index: int) -> Array:
        blocks = [block.spectrum for (block,) in self._analyse(self._bundle.audio(index))]
        return np.concatenate([np.zeros((0, _BANDS), np.float32), *blocks])


class _Mels:
    def __init__(self, bundle: BundleReader, name: str, settings: Mel, rate: int, *, is_emphasised: bool) -> None:
        self._bundle, self._name, self._settings = bundle, name, settings
        stored = mel_filters(settings, rate)
        highest = min(_highest_hz(bundle, rate), settings.fmax or rate)
        own = _own_bands(rate, highest, n_fft=settings.n_fft) * (
            1 if is_emphasised else _emphasis(settings.n_fft, rate)
        )
        self._areas = stored.sum(axis=0)
        shares = stored / stored.max(axis=0)
        self._pooling = ((shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)).T @ own).astype(np.float32)
        self._from_cepstra = np.linalg.pinv(cepstral_matrix(settings)) if isinstance(settings, Mfcc) else np.zeros(0)
        self.frame_s = settings.hop / rate
        self.first_s = ((settings.win - settings.hop) / 2 - settings.pad[0]) / rate

    def order(self) -> list[int]:
        return list(range(len(self._bundle)))

    def powers(self, index: int) -> Array:
        s, blocks = self._settings, list(self._bundle.checked_blocks(self._name, index))
        rows = np.concatenate(blocks or [self._bundle.read(self._name, index)]).astype(np.float64)
        rows = rows[:, : rows.shape[1] // (1 + s.deltas)]
        if isinstance(s, Mfcc):
            rows[:, 0] *= math.sqrt(s.n_mels) if s.energy_c0 else 1
            rows = rows @ self._from_cepstra
        rows = (rows - s.offset) / s.gain
        mels = rows if s.log is None else np.exp(rows * (math.log(10) if s.log == "log10" else 1))
        return np.asarray(np.maximum(mels / self._areas, 0) ** (2 / s.power) @ self._pooling)


def _source_of(bundle: BundleReader) -> _Sound | _Mels:
    recipe = resolve(bundle.recipe) if bundle.recipe else None
    for name, settings in recipe.streams.items() if recipe else ():
        if isinstance(settings, Mel) and name in bundle.streams and name not in bundle.replaced and not settings.folder:
            assert recipe
            rate, is_emphasised = recipe.audio.sample_rate, bool(settings.frame_preemphasis or recipe.audio.preemphasis)
            is_fine_enough = _FRAME_RATES[0] <= rate / settings.hop <= _FRAME_RATES[1] and settings.n_mels > NUM_CEPSTRA
            if is_fine_enough and settings.has_plain_rows:
                return _Mels(bundle, name, settings, rate, is_emphasised=is_emphasised)
    return _Sound(bundle)


class Speech:
    """The cepstra of every clip. They wait in a file, at 9 MB for an hour."""

    def __init__(self, bundle: BundleReader, file: IO[bytes], progress: bool) -> None:
        source, self._file = _source_of(bundle), file
        self.frame_s, self._first_s = source.frame_s, source.first_s
        self.lengths, self._offsets = np.zeros((2, len(bundle)), np.int64)
        """The frames of each clip. One that is too long has none."""
        self.speakers = np.unique(
            numbered([own or "?" for own in bundle.texts("speaker") or [""] * len(bundle)]), return_inverse=True
        )[1]
        sums, digests = np.zeros((self.speakers.max() + 1, 2, NUM_CEPSTRA)), np.zeros(len(bundle), np.uint64)
        with show_progress("reading", len(bundle), shown=progress) as advance:
            for index in source.order():
                if (seconds := bundle[index].duration or 0) <= MAX_CLIP_S:
                    powers = source.powers(index)[: math.ceil(seconds / self.frame_s) or None]  # less any padding
                    floor = max(float(powers.max(initial=0)) * math.exp(-_RANGE), 1e-30)
                    cepstra = (np.log(powers + floor) @ _COSINES).astype(np.float16)
                    self.lengths[index], self._offsets[index] = len(cepstra), file.tell()
                    file.write(cepstra.tobytes())
                    digests[index] = xxhash.xxh3_64_intdigest(cepstra.tobytes())
                    sums[self.speakers[index]] += [(cepstra.astype(float) ** power).sum(axis=0) for power in (1, 2)]
                advance(1)
        counts = np.bincount(self.speakers, self.lengths)[:, None, None]
        moments = (sums + _FRAMES_OF_SPEAKER * sums.sum(axis=0) / max(counts.sum(), 1)) / (counts + _FRAMES_OF_SPEAKER)
        self._means = moments[:, 0].astype(np.float32)
        self._deviations = np.sqrt(np.maximum(moments[:, 1] - moments[:, 0] ** 2, 1e-2)).astype(np.float32)
        self.digest = xxhash.xxh3_128_hexdigest(digests.tobytes() + self.speakers.tobytes())

    def cepstra(self, index: int) -> Array:
        self._file.seek(self._offsets[index])
        data = self._file.read(2 * NUM_CEPSTRA * self.lengths[index])
        return np.frombuffer(data, np.float16).reshape(-1, NUM_CEPSTRA).astype(np.float32)

    def normalised(self, index: int) -> Array:
        """Without what its speaker and its microphone have in all frames."""
        speaker = self.speakers[index]
        cepstra = self.cepstra(index) - self._means[speaker]
        return np.asarray(
            (cepstra - cepstra.sum(axis=0) / (len(cepstra) + _FRAMES_OF_SPEAKER)) / self._deviations[speaker]
        )

    def start_of(self, frame: int) -> float:
        """The time between its centre and that of the frame before."""
        return max(self._first_s + frame * self.frame_s, 0)

    def sample(self, indices: Array, seconds: float) -> list[int]:
        """Some of these clips, from all over the corpus, that last about so long together."""
        shuffled = np.random.default_rng(0).permutation(indices)
        return sorted(
            shuffled[: 1 + np.searchsorted(np.cumsum(self.lengths[shuffled]), seconds / self.frame_s)].tolist()
        )


@contextmanager
def speech_of(bundle: BundleReader, progress: bool) -> Iterator[Speech]:
    """Within this block, results do not depend on the number of cores."""
    kernel.choose()
    with tempfile.TemporaryFile() as file, one_blas_thread():
        yield Speech(bundle, file, progress)
