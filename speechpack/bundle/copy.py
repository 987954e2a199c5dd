"""A new bundle: copied from rows that exist already, in any selection or order, and then sealed and published."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, cast

import msgspec
import numpy as np

from speechpack.bundle.checksums import refuse_changed
from speechpack.bundle.decisions import Counts, counts_of
from speechpack.bundle.differences import Document, recipe_conflict
from speechpack.bundle.draft import Draft, Pointers, RowWriter
from speechpack.bundle.index import SealedShard, write_index
from speechpack.bundle.mix import with_earlier_ids
from speechpack.bundle.origins import as_origins, is_from_a_split
from speechpack.bundle.outputs import replaceable_shards
from speechpack.bundle.places import AUDIO, COPIED_FROM, ORIGINS, POINTS_INTO, Places, as_stored, places_of, united
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import (
    CRC,
    MIXED_REVISIONS,
    ORDER_COLUMN,
    PART_COLUMN,
    RECIPE_COLUMN,
    SIZE,
    BundleHeader,
    StreamInfo,
)
from speechpack.bundle.shards import BYTES_PER_UTTERANCE, INDEX, named_like_shards, shard_name, shard_ranges
from speechpack.bundle.splits import are_held_out, is_official_selection, part_names
from speechpack.bundle.statistics import count_labels, moments_of_training
from speechpack.bundle.stores import LOSSY
from speechpack.core.arrays import Array, spans
from speechpack.core.columns import Table, Texts, take
from speechpack.core.errors import some
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger
from speechpack.core.terminal import Advance
from speechpack.features.moments import Moments
from speechpack.storage.paths import real
from speechpack.storage.workspace import Workspace


@dataclass(frozen=True)
class FilledDraft:
    """A draft with all its rows."""

    draft: Draft
    tags: Array
    table: Callable[[], Table]
    """Makes the columns, which are too large to keep for all shards at once."""


class SealedBundle(NamedTuple):
    """Finished files that wait for their names. A shard that has its name already stays as it is."""

    output: Path
    sharded: bool
    shards: Sequence[SealedShard]

    @property
    def paths(self) -> list[Path]:
        """The files that hold utterances."""
        return [self.output / shard_name(n) for n in range(len(self.shards))] if self.sharded else [self.output]


def finish(
    workspace: Workspace,
    bundles: Sequence[SealedBundle],
    stale: Iterable[Path] = (),
    beside: Mapping[Path, Path] | None = None,
) -> list[Entry]:
    """Publish bundles together, with the finished files ``beside`` them, and return warnings for the report.

    They replace the earlier shards in their folders, and the ``stale`` files go too.
    """
    finished, stale = dict(beside or {}), list(stale)
    for number, bundle in enumerate(bundles):
        finished |= {path: shard.path for path, shard in zip(bundle.paths, bundle.shards, strict=True)}
        if bundle.sharded:
            stale += replaceable_shards(bundle.output, bundle.paths)
            write_index(index := workspace.folder / f"{number}.index", bundle.shards)
            finished[bundle.output / INDEX] = index
    kept = {name for name, path in finished.items() if name.absolute() == path}
    changed = {name: path for name, path in finished.items() if name not in kept}
    workspace.publish(changed, [path for path in stale if path not in kept])
    return [warning for bundle in bundles if bundle.sharded for warning in _warn_of_strays(bundle)]


def _warn_of_strays(bundle: SealedBundle) -> Iterator[Entry]:
    if strays := sorted(set(named_like_shards(bundle.output)) - set(bundle.paths)):
        detail = (
            f"{some(strays)} look like shards, but are not part of this bundle; a pattern such as *.h5 includes them"
        )
        yield Entry(WHOLE_CORPUS, "stray_shards", detail)


def stored_header(header: BundleHeader, folder: Path) -> BundleHeader:
    """A new bundle's header, as a file in this folder holds it."""
    return replace(header, places=as_stored(header.places or {}, folder) or None)


@dataclass
class Rows:
    """One stream's rows, wherever they are stored."""

    stream: StreamInfo
    lengths: Array
    blocks: Callable[[int], Iterable[Array]]
    """Of an encoded stream, its bytes."""
    sizes: Array | None = None
    """The number of those."""

    @classmethod
    def of(cls, bundle: BundleReader, name: str) -> "Rows":
        """Encoded rows are copied as they are, unless the files keep them in different stores."""
        stream, lengths = bundle.streams[name], bundle.lengths[name]
        if {file.streams[name].store for file in bundle.leading_files} == {stream.store} != {"plain"}:
            return cls(stream, lengths, partial(bundle.stored_blocks, name), bundle.numbers(f"{SIZE}/{name}"))
        return cls(stream.stored_as("plain"), lengths, partial(bundle.checked_blocks, name))

    def take(self, indices: Array) -> "Rows":
        sizes = None if self.sizes is None else self.sizes[indices]
        return Rows(self.stream, self.lengths[indices], lambda position: self.blocks(indices.item(position)), sizes)


@dataclass
class Contents:
    """All that goes into a bundle, in any order."""

    tags: Array
    rows: dict[str, Rows]
    inputs: str | None
    table: Table = field(default_factory=dict)
    header: BundleHeader = field(default_factory=BundleHeader)
    ledger: Ledger = field(default_factory=Ledger)
    train_moments: dict[str, Moments] = field(default_factory=dict)
    record: bytes | None = None

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return {name: rows.stream for name, rows in self.rows.items()}

    @classmethod
    def for_copy(cls, bundle: BundleReader, output: Path) -> "Contents":
        """A copy records what it was made from. That of a part goes out of date with the part's own bundle."""
        contents = cls.of(bundle, replaced=[output])
        if not is_from_a_split(bundle):
            origins = as_origins(bundle, COPIED_FROM).items()
            others = {name: [path for path in paths if real(path) != real(output)] for name, paths in origins}
            contents.header = replace(contents.header, places=united([contents.header.places or {}, others]))
        if not contents.record and (counts := counts_of(bundle)):
            contents.record = msgspec.json.encode(Counts(counts=counts))
        contents.train_moments = bundle.train_moments()
        if is_official_selection(bundle) and are_held_out(bundle).any():
            with_mean = (name for name, stream in bundle.streams.items() if stream.has_mean)
            contents.train_moments = {name: moments_of_training(bundle, name) for name in with_mean}
        return contents

    @classmethod
    def of(cls, bundle: BundleReader, replaced: Iterable[Path]) -> "Contents":
        """``replaced`` are the earlier outputs, whose symbols keep their ids."""
        refuse_changed(bundle)
        bundle = with_earlier_ids(bundle, replaced)
        with_classes = with_all_classes(bundle)
        rows = {name: Rows.of(with_classes, name) for name in bundle.streams}
        names = [name for name in bundle.column_names() if not name.startswith((f"{CRC}/", f"{SIZE}/"))]
        bundle.load_columns(names)
        table = {name: column for name in names if (column := bundle.column(name)) is not None}
        header = _with_own_recipe(shared_header(file.header for file in bundle.leading_files), bundle)
        table.pop(RECIPE_COLUMN, None)
        if header.recipe and (others := _other_recipes(bundle, header.recipe)):
            header = replace(header, recipes=others, numerics=None)
            table[RECIPE_COLUMN] = Texts.of(_recipe_keys(bundle, others))
        header, record = replace(_with_stores(header, rows, bundle), places=_places(bundle)), None
        if bundle.is_as_stored and bundle.header:
            header, record = replace(header, made_with=bundle.header.made_with), bundle.files[0].record()
        ledger = bundle.ledger()
        for name in bundle.unread():
            ledger.warn(WHOLE_CORPUS, "not_carried_over", f"`{name}` is dropped: a bundle has no place for it")
        contents = cls(bundle.tags, rows, bundle.inputs, table, header, ledger, record=record)
        contents.set_parts(part_names(bundle))
        return contents

    def set_parts(self, names: Sequence[str]) -> None:
        """Record each utterance's part: in the header if all share it, and else in a column."""
        self.table.pop(PART_COLUMN, None)
        if len(set(names)) > 1:
            self.table[PART_COLUMN] = Texts.of(names)
        self.header = replace(self.header, part=None if PART_COLUMN in self.table else names[0] or None)


def _places(bundle: BundleReader) -> Places:
    """A copy keeps those of the audio and of its origins. Only a copy of one whole bundle has use for the others."""
    found = []
    for part in filter(len, bundle.parts):
        for places in map(places_of, part.files.leading):
            kept = (name for name in places if bundle.is_as_stored or name == AUDIO or name.startswith(ORIGINS))
            found.append({name: places[name] for name in kept if not name.startswith(POINTS_INTO)})
            if part.sources:
                found[-1][AUDIO] = list(map(str, part.sources.roots))
    return united(found)


def shared_header(headers: Iterable[BundleHeader | None]) -> BundleHeader:
    """The header of a copy of several files. It claims only the revisions and tools that all of them share."""
    first, *rest = everyone = [header or BundleHeader() for header in headers]
    if any(other.recipe is None for other in rest):
        return BundleHeader()
    revisions = {}
    for kind in dict.fromkeys(kind for header in everyone for kind in header.revisions or ()):
        found = {(header.revisions or {}).get(kind, 1) for header in everyone}
        revisions[kind] = found.pop() if len(found) == 1 else MIXED_REVISIONS
    is_alike = all((other.numerics, other.kernel_streams) == (first.numerics, first.kernel_streams) for other in rest)
    return replace(
        first,
        part=None,
        cache=None,
        recipes=None,
        made_with=None,
        places=None,
        points_into=None,
        points_at=None,
        replaced=sorted({name for header in everyone for name in header.replaced or ()}) or None,
        numerics=first.numerics if is_alike else None,
        kernel_streams=first.kernel_streams if is_alike else None,
        revisions=revisions or None,
        tools=first.tools if all(other.tools == first.tools for other in rest) else {},
    )


def _with_own_recipe(header: BundleHeader, bundle: BundleReader) -> BundleHeader:
    """A mix may lack streams of its first corpus, and have more symbols than that one's recipe fixes."""
    if header.recipe is None or (recipe := bundle.recipe) is None:
        return header
    streams = dict(recipe["streams"])
    for name, settings in streams.items():
        if name not in bundle.streams:
            header = replace(header, numerics=None)
        elif settings.get("symbols") and name not in bundle.replaced:
            streams[name] = settings | {"symbols": bundle.streams[name].labels}
    return replace(header, recipe=recipe | {"streams": streams})


def _with_stores(header: BundleHeader, rows: Mapping[str, Rows], bundle: BundleReader) -> BundleHeader:
    """A stream of several stores is plain in a copy. What those have lost stays lost, so no run may reuse it."""
    if (recipe := header.recipe) is None:
        return header
    streams = dict(recipe["streams"])
    for name in streams.keys() & rows.keys():
        if len(stores := {file.streams[name].store for file in bundle.leading_files}) > 1:
            streams[name] = streams[name] | {"store": "plain"}
            header = header if stores.isdisjoint(LOSSY) else replace(header, numerics=None)
    return replace(header, recipe=recipe | {"streams": streams})


def _other_recipes(bundle: BundleReader, main: Document) -> dict[str, Document]:
    """Those of a mix's corpora that make rows otherwise than the main one, each under a key."""
    headers = [file.header for part in filter(len, bundle.parts) for file in part.files.leading if file.header]
    recipes = (recipe for header in headers for recipe in (header.recipe, *(header.recipes or {}).values()))
    return {_key_of(recipe): recipe for recipe in recipes if recipe and recipe_conflict(main, recipe)}


def _recipe_keys(bundle: BundleReader, others: Mapping[str, Document]) -> Iterator[str]:
    """Each utterance's key, which is empty for the main recipe."""
    for recipe, run in groupby(map(bundle.recipe_at, range(len(bundle)))):
        key = _key_of(recipe)
        yield from (key if key in others else "" for _ in run)


def _key_of(recipe: Document | None) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:8]


def with_all_classes(bundle: BundleReader) -> BundleReader:
    """Other tools' files may declare fewer classes than they use, and name none."""
    streams = dict(bundle.streams)
    for name, stream in streams.items():
        if stream.sparse and not bundle.has_checksums:
            blocks = (block for index in range(len(bundle)) for block in bundle.blocks(name, index))
            streams[name] = stream.with_classes(len(count_labels(blocks, max(stream.dim, 1))))
    return BundleReader(bundle.parts, bundle.name, streams)


class Copy:
    """Writes the rows of some utterances, in order of id, into one draft or into one for each shard."""

    def __init__(
        self,
        contents: Contents,
        indices: Array,
        folder: Path,
        shard_bytes: int | None,
        advance: Advance | None = None,
        positions: Array | None = None,
    ) -> None:
        """With the ``positions`` that all utterances have in their files, it only points at their rows."""
        self._positions = positions
        self._contents, self._sharded, self._advance = contents, shard_bytes is not None, advance
        self.indices = indices[np.argsort(contents.tags[indices], kind="stable")]
        ranges = shard_ranges(self._sizes(), shard_bytes) if shard_bytes else [range(len(indices))]
        folder.mkdir()
        self.drafts = [
            self._fill(self.indices[own.start : own.stop], folder / f"{number}.rows")
            for number, own in enumerate(ranges)
        ]

    def _sizes(self) -> Array:
        """About how many bytes each utterance takes."""
        contents = self._contents
        sizes = np.full(len(contents.tags), BYTES_PER_UTTERANCE + contents.tags.itemsize)
        for rows in contents.rows.values():
            sizes += rows.lengths * rows.stream.row_bytes if rows.sizes is None else rows.sizes
        for column in contents.table.values():
            if isinstance(column, Texts):
                sizes += np.diff(column.ends, prepend=0)
        return sizes[self.indices]

    def _lay_out(self, indices: Array, path: Path) -> Draft:
        contents, rows = self._contents, {name: own.take(indices) for name, own in self._contents.rows.items()}
        sizes = {name: own.sizes for name, own in rows.items() if own.sizes is not None}
        layout = path, contents.streams, contents.inputs, {name: own.lengths for name, own in rows.items()}, sizes
        if self._positions is None:
            return Draft(*layout)

        def blocks(name: str) -> Iterator[Array]:
            return chain.from_iterable(map(rows[name].blocks, range(len(indices))))

        return Pointers(*layout, positions=self._positions[indices], blocks=blocks)

    def _fill(self, indices: Array, path: Path) -> FilledDraft:
        contents, rows = self._contents, self._contents.rows
        streams = {name: source.stream for name, source in rows.items()}
        draft = self._lay_out(indices, path)
        crcs = {name: np.zeros(len(indices), np.uint32) for name in rows}
        with RowWriter(path, streams) as writer:
            places = (np.arange(*span) for span in spans(len(indices), 1024))
            all_slots = (slots for some in places for slots in draft.all_slots(streams, some))
            for position, (index, slots) in enumerate(zip(map(int, indices), all_slots, strict=True)):
                blocks = ((name, block) for name, source in rows.items() for block in source.blocks(index))
                for name, crc in writer.write(slots, blocks, in_place=self._positions is not None).items():
                    assert crc is not None, "fewer rows than their length says"
                    crcs[name][position] = crc
                if self._advance:
                    self._advance(1)

        def table() -> Table:
            return {name: take(column, indices) for name, column in contents.table.items()} | checksum_columns(crcs)

        return FilledDraft(draft, contents.tags[indices], table)

    def seal(self, output: Path, made_by: str, ledger: Ledger | None = None, part: str | None = None) -> SealedBundle:
        contents, shards = self._contents, []
        header = replace(contents.header, made_by=made_by, part=part or contents.header.part)
        header = stored_header(header, output if self._sharded else output.parent)
        for filled in self.drafts:
            is_first, table = filled is self.drafts[0], filled.table()
            own_ledger = (ledger or contents.ledger) if is_first else Ledger()
            record = contents.record if is_first or filled is self.drafts[-1] else None
            order = table.pop(ORDER_COLUMN, None) if self._sharded else None
            filled.draft.seal(filled.tags, table, header, own_ledger, contents.train_moments, record)
            shards.append(SealedShard(filled.draft.path, cast("Array | None", order)))
        return SealedBundle(output, self._sharded, shards)


def checksum_columns(crcs: Mapping[str, Array]) -> Table:
    return {f"{CRC}/{name}": values for name, values in crcs.items()}
