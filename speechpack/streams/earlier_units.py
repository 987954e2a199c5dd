"""Recovers the symbols of transcripts from an earlier bundle, so that slow steps such as phonemising run once."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.verifying import checked_blocks
from speechpack.core.errors import BundleError
from speechpack.streams.labeller import StoredStream
from speechpack.text.settings import Text
from speechpack.text.vocabulary import Vocabulary


class SourceText(NamedTuple):
    """All that decides an utterance's symbols, besides the stream's settings."""

    text: str
    language: str


class JoinedUnits(str):
    """A transcript's symbols in one string, which takes far less memory than a list."""

    __slots__ = ()

    def units(self) -> list[str]:
        return self.split("\0")


class EarlierUnits:
    """Finds a text in streams that were made with the same settings. Their ids may differ, but not their symbols."""

    def __init__(
        self,
        streams: Iterable[StoredStream],
        settings: Text,
        texts_of: Callable[[BundleReader, Text], Iterable[SourceText | None]],
    ) -> None:
        self._sources: list[tuple[StoredStream, Vocabulary, dict[SourceText | None, int]]] = []
        for stream in streams:
            bundle, name = stream
            if not any(entry.reason == "dropped_symbols" for entry in bundle.ledger().warnings):
                positions = {text: index for index, text in enumerate(texts_of(bundle, settings))}
                self._sources.append((stream, Vocabulary(bundle.streams[name].labels or [], settings), positions))

    def find(self, text: SourceText) -> JoinedUnits | None:
        """The symbols of a text, if an earlier stream has all of them, undamaged."""
        for (bundle, name), vocabulary, positions in self._sources:
            if text in positions:
                with suppress(BundleError):
                    ids = [id for block in checked_blocks(bundle, name, positions[text]) for id in block.tolist()]
                    if vocabulary.special.get("unknown") not in ids:
                        return JoinedUnits("\0".join(vocabulary.decode(ids)))
        return None
