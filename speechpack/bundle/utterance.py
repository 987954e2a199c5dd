"""One utterance of a bundle."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from speechpack.core.arrays import Array

if TYPE_CHECKING:
    from speechpack.bundle.reader import BundleReader


class Utterance(Mapping[str, Array]):
    """One utterance of a bundle. `utterance["mel"]` reads a stream's rows, as they are stored, into a new array.

    Iterating gives the names of the streams. What the corpus does not say is None.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, bundle: "BundleReader", index: int) -> None:
        self._bundle, self._index = bundle, index

    def __getitem__(self, name: str) -> Array:
        return self._bundle.read(name, self._index)

    def __iter__(self) -> Iterator[str]:
        return iter(self._bundle.streams)

    def __len__(self) -> int:
        return len(self._bundle.streams)

    def __repr__(self) -> str:
        return f"<utterance {self.id!r}: {', '.join(self)}>"

    def audio(self) -> Array:
        """The sound as float32 (samples,), at the recipe's rate, and trimmed and levelled as it says.

        It is the stored waveform if there is one. Otherwise the bundle needs an `audio_root`, where the source is
        read and checked against its digest. A source that has changed is an error.
        """
        return self._bundle.audio(self._index)

    def _text(self, name: str) -> str | None:
        return self._bundle.text_of(name, self._index)

    @property
    def id(self) -> str:
        """The name that is unique in the bundle."""
        return self._bundle.id_of(self._index)

    @property
    def transcript(self) -> str | None:
        """The text as the corpus gives it, before the recipe's steps."""
        return self._text("transcript")

    @property
    def raw_transcript(self) -> str | None:
        """The text before the corpus's makers normalised it, where they give both. Otherwise, the transcript."""
        return self._text("raw_transcript") or self.transcript

    @property
    def speaker(self) -> str | None:
        """The speaker's name."""
        return self._text("speaker") or None

    @property
    def split(self) -> str | None:
        """The corpus's own split, such as `train`."""
        return self._text("split") or None

    @property
    def duration(self) -> float | None:
        """The length in seconds, after trimming."""
        file, position = self._bundle.locate(self._index)
        stored, main = file.column("duration"), self._bundle.main_stream
        if isinstance(stored, np.ndarray) and stored[position] >= 0:
            return float(stored[position])
        rate = file.streams[main].frame_rate
        return float(file.lengths[main][position] / rate) if rate else None

    @property
    def extra(self) -> dict[str, Any]:
        """The corpus's other columns, by name."""
        try:
            return dict(json.loads(self._text("extra") or "{}"))
        except (ValueError, TypeError, RecursionError) as error:
            raise self._bundle.locate(self._index)[0].hdf.damaged("the column `extra` is not JSON") from error
