"""Reads several sources as one. An id belongs to the first source that has it, and gets only that source's data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.bundle.copying import Contents
from speechpack.commands.import_ import gathering
from speechpack.commands.import_.descriptions import Claim, cannot_join, refuse_different, united
from speechpack.commands.import_.formats import IMPORTERS
from speechpack.commands.import_.gathering import ImportedStream
from speechpack.commands.import_.relabelling import in_vocabulary
from speechpack.commands.import_.source import LABELS, Entries, ImportSource, renamed
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, some
from speechpack.core.ledger import WHOLE_CORPUS
from speechpack.formats.manifest import read_manifest


def read_source(path: Path, format: str) -> ImportSource:
    """Read a source. A folder that ``export`` wrote gets its ids and its streams' descriptions back."""
    source, manifest = IMPORTERS[format].read(path), read_manifest(path)
    if not manifest:
        return source
    ids = manifest["ids"]
    source.known |= {name: manifest["streams"][name] for name in source.streams if name in manifest["streams"]}
    source.streams = {name: renamed(entries, lambda key: ids.get(key, key)) for name, entries in source.streams.items()}
    source.texts = {
        column: {ids.get(key, key): value for key, value in texts.items()} for column, texts in source.texts.items()
    }
    if "speaker" in source.texts:
        source.texts["speaker"] = {id: manifest["speakers"].get(key, "") for id, key in source.texts["speaker"].items()}
        _name_only_speaker(source)
    return source


def _name_only_speaker(source: ImportSource) -> None:
    """A manifest may lack a vocabulary of one symbol. Two sources' only speakers must not share an id."""
    speakers = set(source.texts["speaker"].values())
    for known in source.known.values():
        if known.get("kind") == "speaker" and not known.get("labels") and len(speakers) == 1 and all(speakers):
            known["labels"] = list(speakers)


class CombinedSources:
    """Sources that have the same streams. Call ``contents`` once, and then ``texts``."""

    def __init__(self, paths: Sequence[Path], formats: Sequence[str], prefixes: Sequence[str]) -> None:
        self._names, self._prefixes = list(map(str, paths)), prefixes
        self._sources = [read_source(path, format) for path, format in zip(paths, formats, strict=True)]
        self.streams = list(self._sources[0].streams)
        for name, source in zip(self._names, self._sources, strict=True):
            if set(source.streams) != set(self.streams):
                why = f"their streams differ ({some(self.streams)} and {some(source.streams)})"
                raise cannot_join(self._names[0], name, why)
        self._known = {stream: united(stream, self._claims(stream))[0] for stream in self.streams}
        self._owners: dict[str, int] = {}
        self._shared_ids: set[str] = set()
        self._strays: list[str] = []
        self.contested: set[str] = set()
        """The ids under which several sources have different features."""

    def contents(self, gather: Callable[[str, Entries, Mapping[str, Any]], ImportedStream]) -> Contents:
        """Read every stream, and join them by id."""
        first, *others = self.streams
        gathered = gather(first, self._entries(first), self._known[first])
        self.contested = self._shared_ids & gathered.differing()
        contents = gathering.start(first, gathered)
        for stream in others:
            frames = gathering.frames_of(contents) if stream == LABELS else None
            gathering.join(contents, stream, gather(stream, self._entries(stream), self._known[stream]), frames)
        contents.ledger.unlisted += sorted(set(self._strays))
        for stream in contents.rows:
            self._finish_description(contents, stream)
        return contents

    def texts(self) -> dict[str, dict[str, str]]:
        """The transcripts and speakers, by column and id."""
        texts: dict[str, dict[str, str]] = {}
        for number, (source, prefix) in enumerate(zip(self._sources, self._prefixes, strict=True)):
            for column, values in source.texts.items():
                own = {prefix + id: value for id, value in values.items() if self._owners.get(prefix + id) == number}
                texts.setdefault(column, {}).update(own)
        return texts

    def _claims(self, stream: str) -> list[Claim]:
        sources = zip(self._names, self._sources, strict=True)
        return [Claim(name, source.known.get(stream, {})) for name, source in sources]

    def _entries(self, stream: str) -> Iterator[tuple[str, Array | Fault]]:
        """One stream's entries from all sources. The first stream decides which source owns each id."""
        sample_types: list[Claim] = []
        for number, (name, known) in enumerate(self._claims(stream)):
            entries = renamed(self._sources[number].streams[stream], self._prefixes[number].__add__)
            if labels := self._known[stream].get("labels"):
                entries = in_vocabulary(entries, known["labels"], labels)
            is_unchecked_sound = known.get("kind") == "waveform"
            for id, rows in entries:
                if is_unchecked_sound and not isinstance(rows, Fault):
                    is_unchecked_sound = False
                    sample_types.append(Claim(name, {"samples": _sample_type(known.get("dtype", rows.dtype))}))
                    refuse_different(stream, "samples", [sample_types[0], sample_types[-1]])
                if stream == self.streams[0]:
                    if self._owners.setdefault(id, number) != number:
                        self._shared_ids.add(id)
                    yield id, rows
                elif self._owners.get(id, number) == number:
                    yield id, rows
                elif id not in self._shared_ids:
                    self._strays.append(id)

    def _finish_description(self, contents: Contents, stream: str) -> None:
        """Add what importers learn only as they read the arrays."""
        known, left_out = united(stream, self._claims(stream))
        rows = contents.rows[stream]
        rows.stream = replace(rows.stream, frame_rate=known.get("frame_rate"), pad=known.get("pad", 0))
        if left_out:
            detail = f"stream {stream!r} has no {' or '.join(left_out)}, since only some of the sources give it"
            contents.ledger.warn(WHOLE_CORPUS, "not_carried_over", f"{detail}; import them separately to keep it")


def _sample_type(dtype: Any) -> str:
    """Integer samples are on another scale than floats, so one stream cannot hold both."""
    return "floats" if np.dtype(dtype).kind == "f" else "integers"
