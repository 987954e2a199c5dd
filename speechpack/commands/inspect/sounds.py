"""The review page's sound: the clips that it holds, and where the others lie in the corpus's files.

A browser lets a page play a linked file, but not read it. So the page links to none, and takes the files from a folder
that the reviewer opens. Those it can check against their digests, and cut at the very sample.
"""

import base64
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np

from speechpack.api.sound import SoundDecoder
from speechpack.api.sources import Origin, SourceAudio, origin_of
from speechpack.audio.clip import resampled
from speechpack.audio.recording import Recording
from speechpack.bundle.decisions import Decision
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError
from speechpack.core.terminal import interrupt_deferred, show_progress
from speechpack.storage.paths import basename, nfc

_PLAYABLE = re.compile(rb"fLaC|OggS|ID3|\xff[\xe0-\xff]|....ftyp|\x1a\x45\xdf\xa3", re.DOTALL)
_PLAYABLE_WAV = ("<i2", "<i3", "<i4", "<f4")
_MAX_DECODED_SAMPLES = 1 << 29  # a browser decodes a whole file at once
_MAX_REBUILT, _MAX_REBUILT_S = 75, 900  # each takes a good part of a second
_LONG_S = 120
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class Mp3(NamedTuple):
    compression: float
    highest_rate: int
    bytes_per_s: int
    """About the most that speech takes in a data URL."""

    def size(self, seconds: float) -> float:
        return (seconds + 0.25) * self.bytes_per_s

    def encode(self, samples: Array, rate: int) -> str:
        import soundfile

        new_rate = next(allowed for allowed in _MP3_RATES if allowed >= min(rate, self.highest_rate))
        samples = np.concatenate([*resampled([samples.astype(np.float32)], rate, new_rate), np.zeros(1, np.float32)])
        data = io.BytesIO()
        with interrupt_deferred():
            soundfile.write(data, np.clip(samples, -1, 1), new_rate, format="MP3", compression_level=self.compression)
        return data_url("audio/mpeg", data.getvalue())


_FINE, _SMALL = Mp3(0.5, 48000, 12_000), Mp3(0.9, 24000, 6000)


class Sound(NamedTuple):
    kind: Literal["source", "stored", "rebuilt"]
    samples: Array
    rate: int


class SourceFile(NamedTuple):
    """One that a browser can decode."""

    name: str
    size: int
    digest: str
    rate: int
    frames: int


class Stretch(NamedTuple):
    """A clip's samples in one of the ``SourceFile``s."""

    file: int
    start: int
    stop: int
    channel: int | None


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


class PageSounds:
    def __init__(
        self, bundle: BundleReader, rows: Sequence[int | Decision], needs_sources: bool, progress: bool
    ) -> None:
        """A row is an utterance's position, or the decision that left a clip out.

        With ``needs_sources``, it is an error if an utterance's source is missing or has changed.
        """
        self._bundle, self._rows, self._needs_sources, self._progress = bundle, rows, needs_sources, progress
        roots = dict.fromkeys(root for part in bundle.parts if part.sources for root in part.sources.roots)
        self._sources = SourceAudio(tuple(roots))
        self._part_numbers = np.repeat(np.arange(len(bundle.parts)), list(map(len, bundle.parts)))
        self._decoder = SoundDecoder(bundle)
        self.stream = self._decoder.best_stream()
        self._rebuilt_s: list[float] = []
        self._origins = [self._origin(clip) if roots else None for clip in rows]
        self.files: dict[SourceFile, int] = {}
        self.stretches = list(self._stretches())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._sources.close()

    def _origin(self, clip: int | Decision) -> Origin | None:
        if isinstance(clip, Decision):
            return Origin.of_source(clip.id, clip.source) if clip.source else None
        with suppress(SpeechpackError):
            return origin_of(self._bundle, clip)
        return None

    def _seconds(self, row: int) -> float:
        clip, durations = self._rows[row], self._bundle.durations
        if isinstance(clip, Decision):
            return clip.seconds
        return 0 if durations is None else float(durations[clip])

    # The corpus's files

    def _stretches(self) -> Iterator[Stretch | None]:
        known: dict[tuple[str, bytes], SourceFile | None] = {}
        with show_progress("finding sources", len(self._rows), shown=self._progress) as advance:
            for clip, origin in zip(self._rows, self._origins, strict=True):
                if origin and (origin.name, origin.digest) not in known:
                    known[origin.name, origin.digest] = self._source_file(origin)
                file = origin and known[origin.name, origin.digest]
                yield self._stretch(clip, origin, file) if origin and file else None
                advance(1)

    def _source_file(self, origin: Origin) -> SourceFile | None:
        """Only its header is read. The browser checks the rest."""
        with suppress(SpeechpackError, Fault, OSError):
            location = self._sources.locate(origin)
            if location.path != location.container:
                return None
            with Recording(location, origin.rate) as recording:
                source, header = recording.source, recording.header
                is_wav = source.head[:4] == b"RIFF" and header.encoding in _PLAYABLE_WAV
                if (is_wav or _PLAYABLE.match(source.head)) and header.frames * header.channels <= _MAX_DECODED_SAMPLES:
                    name = nfc(basename(location.path))
                    return SourceFile(name, source.size, origin.digest[8:].hex(), header.rate, header.frames)
        return None

    def _stretch(self, clip: int | Decision, origin: Origin, file: SourceFile) -> Stretch:
        segment, bundle = origin.segment, self._bundle
        start = round(segment.start * file.rate)
        stop = file.frames if segment.end is None else min(round(segment.end * file.rate), file.frames)
        firsts, lasts = bundle.numbers("trim_start"), bundle.numbers("trim_stop")
        if isinstance(clip, int) and firsts is not None and lasts is not None:
            scale = file.rate / self._rate(clip)
            start, stop = start + round(firsts.item(clip) * scale), min(stop, start + round(lasts.item(clip) * scale))
        return Stretch(self.files.setdefault(file, len(self.files)), start, stop, segment.channel)

    def _rate(self, index: int) -> int:
        return int((self._bundle.recipe_at(index) or {})["audio"]["sample_rate"])

    # The clips that the page holds

    def held(self, first: Iterable[int], room: int) -> dict[int, tuple[str, str]]:
        """By row, the kind and the data URL of as many whole clips as there is room for."""
        rows, count = dict.fromkeys(first), len(self._rows)
        others = sorted(
            range(count), key=lambda row: (isinstance(self._rows[row], Decision), bool(self.stretches[row]))
        )
        waiting = sorted(dict.fromkeys(chain(rows, others)), key=lambda row: self._seconds(row) > _LONG_S)
        mp3 = _FINE if sum(_FINE.size(self._seconds(row)) for row in waiting) <= room else _SMALL
        held: dict[int, tuple[str, str]] = {}
        with show_progress("encoding sound", None, shown=self._progress) as advance:
            while batch := self._next_batch(waiting, mp3, room):
                urls = {}
                for row in sorted(batch, key=self._reading_order):
                    if sound := self._true_sound(row):
                        urls[row] = sound.kind, mp3.encode(sound.samples, sound.rate)
                        advance(1)
                for row in batch:
                    if row not in urls and (sound := self._rebuilt_sound(row)):
                        urls[row] = sound.kind, mp3.encode(sound.samples, sound.rate)
                        advance(1)
                    if row in urls:
                        if (room := room - len(urls[row][1])) < 0:
                            return held
                        held[row] = urls[row]
        return held

    def _next_batch(self, waiting: list[int], mp3: Mp3, room: float) -> list[int]:
        """Take from ``waiting`` the rows that are likely to fit. Those that are too long for the room are given up."""
        batch, planned, taken = [], 0.0, 0
        for row in waiting:
            size = mp3.size(self._seconds(row))
            if size <= room:
                if (planned := planned + size) > room:
                    break
                batch.append(row)
            taken += 1
        del waiting[:taken]
        return batch

    def _reading_order(self, row: int) -> tuple[object, ...]:
        """A compressed recording, or archive, is decoded from its start whenever a clip lies before the last."""
        with suppress(SpeechpackError):
            if origin := self._origins[row]:
                return 1, *self._sources.locate(origin).order, origin.segment.start
        return 0, row

    def _true_sound(self, row: int) -> Sound | None:
        clip, origin, bundle = self._rows[row], self._origins[row], self._bundle
        if isinstance(clip, Decision):
            with suppress(SpeechpackError):
                if origin:
                    decoded = self._sources.clip(origin)
                    return Sound("source", decoded.samples, decoded.rate)
            return None
        part = bundle.parts[self._part_numbers[clip]]
        if part.waveform:
            with suppress(SpeechpackError):  # its rows are damaged
                rate = round(part.files[0].streams[part.waveform].frame_rate or 0)
                return _unpadded(Sound("stored", bundle.audio(clip), rate), self._seconds(row))
        try:
            if origin:
                return _unpadded(
                    Sound("source", self._sources.read(bundle, clip), self._rate(clip)), self._seconds(row)
                )
        except SpeechpackError:
            if self._needs_sources:
                raise
        return None

    def _rebuilt_sound(self, row: int) -> Sound | None:
        clip, bundle, name, seconds = self._rows[row], self._bundle, self.stream, self._seconds(row)
        if isinstance(clip, Decision) or name is None or name == bundle.own_waveform:
            return None
        if len(self._rebuilt_s) >= _MAX_REBUILT or sum(self._rebuilt_s) + seconds > _MAX_REBUILT_S:
            return None
        self._rebuilt_s.append(seconds)
        unpadded = math.ceil(seconds * (bundle.streams[name].frame_rate or 0)) + 1
        rows = bundle.read(name, clip, 0, min(bundle.lengths[name].item(clip), unpadded))
        return Sound("rebuilt", *self._decoder.sound(name, rows))


def _unpadded(sound: Sound, seconds: float) -> Sound:
    """Without the silence that brought it to the recipe's length."""
    count = round(seconds * sound.rate)
    return sound if sound.samples[count:].any() else sound._replace(samples=sound.samples[:count])
