"""The sound that an export writes: a bundle's own waveform, or else that of its sources."""

import io
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from speechpack.api.source_audio import SourceAudio
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.verifying import checked_blocks
from speechpack.core.arrays import Array, as_samples
from speechpack.core.progress import Advance
from speechpack.features.quantizing import to_int16
from speechpack.storage.archives import Archives


class ExportedSound:
    def __init__(self, bundle: BundleReader, root: Path | None, archives: Archives, advance: Advance) -> None:
        self._bundle, self._root, self._archives, self._advance = bundle, root, archives, advance
        self.has_root = root is not None
        self.scaled: list[str] = []
        """The ids of the utterances that were made quieter, to fit 16 bits."""

    @cached_property
    def _sources(self) -> SourceAudio | None:
        if self._bundle.own_waveform or self._root is None:
            self._bundle.audio(0)  # which refuses a bundle without a waveform
            return None
        return SourceAudio(self._bundle, self._root, self._archives)

    @cached_property
    def rate(self) -> int:
        if self._sources:
            return self._sources.rate
        return round(self._bundle.streams[self._bundle.own_waveform or ""].frame_rate or 0)

    def each(self, indices: Iterable[int]) -> Iterator[tuple[int, Array]]:
        """Each utterance's samples within -1..1 and without padding, in the order in which they are best read."""
        bundle, sources = self._bundle, self._sources
        try:
            for index in sorted(indices, key=sources.order if sources else None):
                samples = sources.read(index) if sources else self._stored(index)
                if bundle.recipe and (duration := bundle[index].duration):
                    samples = samples[: round(duration * self.rate)]
                if (peak := float(np.abs(samples).max(initial=0))) > 1:
                    samples = samples / np.float32(peak)
                    self.scaled.append(bundle.ids[index])
                yield index, samples
                self._advance(1)
        finally:
            if sources:
                sources.close()

    def _stored(self, index: int) -> Array:
        blocks = checked_blocks(self._bundle, self._bundle.own_waveform or "", index)
        return np.concatenate([np.zeros(0, np.float32), *map(as_samples, blocks)])

    def as_flac(self, samples: Array) -> bytes:
        import soundfile

        soundfile.write(data := io.BytesIO(), to_int16(samples), self.rate, "PCM_16", format="FLAC")
        return data.getvalue()
