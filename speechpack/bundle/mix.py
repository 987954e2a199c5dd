"""Several readers as one. Nothing is copied: ids and class ids are translated as they are read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speechpack.bundle.decisions import KINDS_OF_SYMBOL
from speechpack.bundle.origins import is_another_corpus
from speechpack.bundle.parts import AudioSources, FileSet, Part
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo, stream_difference
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, some


class CannotMix(BundleError):
    """Two bundles' rows do not mean the same."""


class Ingredient(NamedTuple):
    """A reader, and how a mix shows it."""

    name: str
    """For messages."""
    bundle: BundleReader
    prefix: str = ""
    speaker_prefix: str = ""
    repeat: float = 1


def unite_labels(vocabularies: Sequence[list[str]]) -> tuple[list[str], list[Array]]:
    """All labels, and for each vocabulary the new id of each old one. The first keeps its ids, and new labels follow.

    >>> labels, tables = unite_labels([["a", "b", "a"], ["c", "b"]])
    >>> labels, [table.tolist() for table in tables]
    (['a', 'b', 'a', 'c'], [[0, 1, 2], [3, 1]])
    """
    first, *others = vocabularies
    known = set(first)
    labels = [*first, *dict.fromkeys(label for own in others for label in own if label not in known)]
    ids = {label: number for number, label in enumerate(labels)}
    tables = (range(len(own)) if own == labels[: len(own)] else [ids[label] for label in own] for own in vocabularies)
    return labels, [np.array(table, np.int32) for table in tables]


def mix_of(ingredients: Sequence[Ingredient], name: str, owned: Sequence[FileSet | AudioSources] = ()) -> BundleReader:
    """The streams that all have, with their vocabularies united. Their recipes are the caller's to compare."""
    first, *others = (ingredient.bundle for ingredient in ingredients)
    streams: dict[str, StreamInfo] = {}
    tables: list[dict[str, Array]] = [{} for _ in ingredients]
    for stream in first.streams:
        if all(stream in other.streams for other in others):
            streams[stream], new_ids = _united(stream, ingredients)
            for own, table in zip(tables, new_ids, strict=False):
                own[stream] = table
    parts = [
        _within(part, ingredient, own)
        for ingredient, own in zip(ingredients, tables, strict=True)
        for part in ingredient.bundle.parts
    ]
    return BundleReader(parts, name, streams, owned)


def _united(name: str, ingredients: Sequence[Ingredient]) -> tuple[StreamInfo, list[Array]]:
    """A stream of the mix and, if the vocabularies differ, each ingredient's new class ids."""
    streams = [ingredient.bundle.streams[name] for ingredient in ingredients]
    if any(stream.model != streams[0].model for stream in streams):
        raise CannotMix(
            f"stream {name!r} has different subwords, which cannot be united; prepare the corpora with one "
            f"`streams.{name}.vocabulary`"
        )
    vocabularies = [
        [ingredient.speaker_prefix + label if stream.kind == "speaker" else label for label in stream.labels or ()]
        for ingredient, stream in zip(ingredients, streams, strict=True)
    ]
    has_names = all(stream.sparse and not stream.sound and len(stream.labels or ()) == stream.dim for stream in streams)
    tables: list[Array] = []
    if has_names and any(own != streams[0].labels for own in vocabularies):
        labels, tables = unite_labels(vocabularies)
        shared: dict[str, Any] = {"labels": labels, "dim": len(labels), "dtype": tables[0].dtype, "pad": streams[0].pad}
        streams = [replace(stream, **shared) for stream in streams]
    for ingredient, stream in zip(ingredients, streams, strict=True):
        if difference := stream_difference(streams[0], stream):
            both = f"{ingredients[0].name} and {ingredient.name}"
            raise CannotMix(f"{both} cannot be joined: stream {name!r} differs in its {difference}")
    return streams[0], tables


def _within(part: Part, ingredient: Ingredient, tables: dict[str, Array]) -> Part:
    """A part as the mix shows it. It may have been part of another mix."""
    inner = part.label_tables
    return replace(
        part,
        prefix=ingredient.prefix + part.prefix,
        speaker_prefix=ingredient.speaker_prefix + part.speaker_prefix,
        repeat=float(ingredient.repeat) * part.repeat,
        label_tables={**inner, **{name: own[inner[name]] if name in inner else own for name, own in tables.items()}},
    )


def with_earlier_ids(mix: BundleReader, stored: Iterable[Path]) -> BundleReader:
    """The mix with the class ids that it had when it was stored. Else a corpus's new symbol shifts the next one's."""
    is_named = any(part.prefix for part in mix.parts)  # it is a mix, even if it has only one corpus just now
    united = [name for name in mix.streams if is_named or any(name in part.label_tables for part in mix.parts)]
    for path in stored if united else ():
        with suppress(BundleError), BundleReader.open([path]) as earlier:
            if is_another_corpus(earlier, mix):
                continue
            streams, tables = dict(mix.streams), dict[str, Array]()
            for name in (name for name in united if _is_continued(name, earlier, mix)):
                if earlier.streams[name].labels != mix.streams[name].labels:
                    labels, (_, tables[name]) = unite_labels([own.streams[name].labels or [] for own in (earlier, mix)])
                    streams[name] = replace(streams[name], labels=labels, dim=len(labels))
            return BundleReader([_within(part, Ingredient("", mix), tables) for part in mix.parts], mix.name, streams)
    return mix


def _is_continued(name: str, earlier: BundleReader, mix: BundleReader) -> bool:
    """Whether a stream has the same kind of symbols and padding as before, and a fixed table is still in its place."""
    old, new = earlier.streams.get(name), mix.streams[name]
    if not old or not old.labels or not new.labels or (old.kind, old.pad, old.model) != (new.kind, new.pad, new.model):
        return False
    was, now = ((bundle.recipe or {}).get("streams", {}).get(name, {}) for bundle in (earlier, mix))
    fixed = len(now.get("symbols") or ())
    return all(was.get(key) == now.get(key) for key in KINDS_OF_SYMBOL) and old.labels[:fixed] == new.labels[:fixed]


def extended_tables(mix: BundleReader) -> Iterator[str]:
    """A warning for each fixed table of symbols that has grown, since a model may have been made for its size."""
    settings, stored = (mix.recipe or {}).get("streams", {}), mix.parts[0].files[0].streams
    for name, stream in mix.streams.items():
        if settings.get(name, {}).get("symbols") and (added := (stream.labels or [])[stored[name].dim :]):
            yield (
                f"the fixed table of stream {name!r} has grown from {stored[name].dim} to {stream.dim} symbols, by "
                f"{some(map(repr, added))}; to keep its size, prepare the corpora with one `streams.{name}.vocabulary`"
            )
