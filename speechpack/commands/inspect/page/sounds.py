"""The sound of a page's rows: clips inside the page, and links to the source files that a browser can play."""

import base64
import io
import os
import re
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from speechpack.api.sound import SoundDecoder
from speechpack.api.source_audio import SourceAudio
from speechpack.audio.streaming import resampled
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.interrupts import interrupt_deferred
from speechpack.core.progress import show_progress
from speechpack.storage.paths import seen_from

_PLAYABLE = re.compile(rb"fLaC|OggS|ID3|\xff[\xe0-\xff]|....ftyp|\x1a\x45\xdf\xa3", re.DOTALL)
_PLAYABLE_WAV = ("<i2", "<i3", "<i4", "<f4")
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_MAX_REBUILT = 75  # each takes a good part of a second
_MAX_S, _MAX_REBUILT_S = 60, 12


class Link(NamedTuple):
    url: str
    """Relative to the page."""
    start: float
    end: float | None


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


class PageSounds:
    def __init__(self, bundle: BundleReader, sources: SourceAudio | None, progress: bool) -> None:
        self._bundle, self._sources, self._progress = bundle, sources, progress
        self._decoder = SoundDecoder(bundle)
        self._stream = bundle.own_waveform or self._decoder.best_stream()
        self.is_rebuilt = not sources and not bundle.own_waveform
        self.max_s = _MAX_REBUILT_S if self.is_rebuilt else _MAX_S

    @property
    def description(self) -> str:
        """What the page says beside its player."""
        if self.is_rebuilt:
            return f"The sound is rebuilt from “{self._stream}”, so it is rough; --audio-root gives the source."
        return "The sound of the source." if self._sources else "The sound as it is stored."

    def links(self, indices: Iterable[int], page: Path) -> dict[int, Link]:
        """Each source is checked against its digest."""
        if not (sources := self._sources):
            return {}
        links, in_order, home = {}, sorted(indices, key=sources.order), os.path.abspath(page.parent)
        with show_progress("checking sources", len(in_order), shown=self._progress) as advance:
            for index in in_order:
                with sources.checked(index) as (location, recording, segment):
                    head, header = recording.source.head, recording.header
                    is_playable = _PLAYABLE.match(head) or (head[:4] == b"RIFF" and header.encoding in _PLAYABLE_WAV)
                    if isinstance(location, str) and is_playable and (segment.channel is None or header.channels == 1):
                        path = seen_from(home, location)
                        url = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
                        links[index] = Link(url, segment.start, segment.end)
                advance(1)
        return links

    def clips(self, wanted: Iterable[int], others: Iterable[int], most_bytes: int) -> dict[int, str]:
        """Data URLs, for as many as there is room for. The ``wanted`` ones come first."""
        if not self._sources and not self._stream:
            return {}
        clips = {}
        with show_progress("encoding sound", None, shown=self._progress) as advance:
            for index in islice(dict.fromkeys(chain(wanted, others)), _MAX_REBUILT if self.is_rebuilt else None):
                url = data_url("audio/mpeg", _mp3(*self._sound(index)))
                if (most_bytes := most_bytes - len(url)) < 0:
                    break
                clips[index] = url
                advance(1)
        return clips

    def _sound(self, index: int) -> tuple[Array, int]:
        if self._sources:
            return self._sources.read(index)[: self.max_s * self._sources.rate], self._sources.rate
        bundle, name = self._bundle, self._stream or ""
        count = min(bundle.lengths[name].item(index), round(self.max_s * (bundle.streams[name].frame_rate or 0)))
        return self._decoder.sound(name, bundle.read(name, index, 0, count))


def _mp3(samples: Array, rate: int) -> bytes:
    import soundfile

    new_rate = next((allowed for allowed in _MP3_RATES if allowed >= rate), _MP3_RATES[-1])
    samples = np.concatenate([*resampled([samples.astype(np.float32)], rate, new_rate), np.zeros(1, np.float32)])
    with interrupt_deferred():
        soundfile.write(data := io.BytesIO(), np.clip(samples, -1, 1), new_rate, format="MP3", compression_level=0.5)
    return data.getvalue()
