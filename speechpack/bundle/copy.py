"""A new bundle: copied from rows that exist already, in any selection or order, and then sealed and published."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np

from speechpack.bundle import shards
from speechpack.bundle.checksums import refuse_changed
from speechpack.bundle.decisions import Counts, counts_of
from speechpack.bundle.differences import Document, recipe_conflict
from speechpack.bundle.draft import Draft, RowWriter
from speechpack.bundle.mix import with_earlier_ids
from speechpack.bundle.origins import as_origins, is_from_a_split
from speechpack.bundle.outputs import replaceable_shards
from speechpack.bundle.places import AUDIO, COPIED_FROM, ORIGINS, Places, as_stored, places_of, united
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import MIXED_REVISIONS, PART_COLUMN, RECIPE_COLUMN, BundleHeader, StreamInfo
from speechpack.bundle.shards import BYTES_PER_UTTERANCE, IndexEntry, shard_ranges
from speechpack.bundle.splits import are_held_out, is_official_selection, part_names
from speechpack.bundle.statistics import count_labels, moments_of_training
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


@dataclass(frozen=True)
class NewBundle:
    output: Path
    """A file, or a folder if ``sharded``."""
    sharded: bool
    drafts: Sequence[FilledDraft]
    header: BundleHeader
    ledger: Ledger
    train_moments: Mapping[str, Moments] = field(default_factory=dict)
    record: bytes | None = None

    @property
    def paths(self) -> list[Path]:
        """The files that hold utterances."""
        if not self.sharded:
            return [self.output]
        return [self.output / shards.shard_name(number) for number in range(len(self.drafts))]


def finish(
    workspace: Workspace,
    bundles: Sequence[NewBundle],
    stale: Iterable[Path] = (),
    beside: Mapping[Path, Path] | None = None,
) -> list[Entry]:
    """Publish bundles together, with the finished files ``beside`` them, and return warnings for the report.

    They replace the earlier shards in their folders, and the ``stale`` files go too.
    """
    finished = dict(beside or {})
    stale = list(stale)
    for bundle in bundles:
        if bundle.sharded:
            stale += replaceable_shards(bundle.output, bundle.paths)
        finished |= _seal(bundle)
    workspace.publish(finished, stale)
    return [warning for bundle in bundles if bundle.sharded for warning in _warn_of_strays(bundle)]


def _warn_of_strays(bundle: NewBundle) -> Iterator[Entry]:
    if strays := sorted(set(shards.named_like_shards(bundle.output)) - set(bundle.paths)):
        detail = (
            f"{some(strays)} look like shards, but are not part of this bundle; a pattern such as *.h5 includes them"
        )
        yield Entry(WHOLE_CORPUS, "stray_shards", detail)


def stored_header(header: BundleHeader, folder: Path) -> BundleHeader:
    """A new bundle's header, as a file in this folder holds it."""
    return replace(header, places=as_stored(header.places or {}, folder) or None)


def _seal(bundle: NewBundle) -> dict[Path, Path]:
    """Returns each finished file by the name that it is to get. The index comes last."""
    finished: dict[Path, Path] = {}
    entries, header = [], stored_header(bundle.header, bundle.paths[0].parent)
    for path, filled in zip(bundle.paths, bundle.drafts, strict=True):
        ledger = Ledger() if finished else bundle.ledger  # the first shard has it all
        record = bundle.record if filled is bundle.drafts[0] or filled is bundle.drafts[-1] else None
        checksum = filled.draft.seal(filled.tags, filled.table(), header, ledger, bundle.train_moments, record)
        finished[path] = filled.draft.path
        entries.append(IndexEntry(path.name, len(filled.tags), checksum))
    if bundle.sharded:
        index = bundle.drafts[0].draft.path.with_suffix(".index")
        shards.write_index(index, entries)
        finished[bundle.output / shards.INDEX] = index
    return finished


@dataclass
class Rows:
    """One stream's rows, wherever they are stored."""

    stream: StreamInfo
    lengths: Array
    blocks: Callable[[int], Iterable[Array]]

    def take(self, indices: Array) -> "Rows":
        return Rows(self.stream, self.lengths[indices], lambda position: self.blocks(indices.item(position)))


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
        rows = {
            name: Rows(stream, bundle.lengths[name], partial(bundle.checked_blocks, name))
            for name, stream in with_all_classes(bundle).streams.items()
        }
        names = [name for name in bundle.column_names() if not name.startswith("crc32/")]
        bundle.load_columns(names)
        table = {name: column for name in names if (column := bundle.column(name)) is not None}
        header = _with_own_recipe(shared_header(file.header for file in bundle.leading_files), bundle)
        table.pop(RECIPE_COLUMN, None)
        if header.recipe and (others := _other_recipes(bundle, header.recipe)):
            header = replace(header, recipes=others, numerics=None)
            table[RECIPE_COLUMN] = Texts.of(_recipe_keys(bundle, others))
        header, record = replace(header, places=_places(bundle)), None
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
            found.append({name: places[name] for name in kept})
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
        self, contents: Contents, indices: Array, folder: Path, shard_bytes: int | None, advance: Advance | None = None
    ) -> None:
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
            sizes += rows.lengths * rows.stream.row_bytes
        for column in contents.table.values():
            if isinstance(column, Texts):
                sizes += np.diff(column.ends, prepend=0)
        return sizes[self.indices]

    def _fill(self, indices: Array, path: Path) -> FilledDraft:
        contents, rows = self._contents, self._contents.rows
        streams = {name: source.stream for name, source in rows.items()}
        draft = Draft(path, streams, contents.inputs, {name: source.lengths[indices] for name, source in rows.items()})
        crcs = {name: np.zeros(len(indices), np.uint32) for name in rows}
        with RowWriter(path, streams) as writer:
            places = (np.arange(*span) for span in spans(len(indices), 1024))
            all_slots = (slots for some in places for slots in draft.all_slots(streams, some))
            for position, (index, slots) in enumerate(zip(map(int, indices), all_slots, strict=True)):
                blocks = ((name, block) for name, source in rows.items() for block in source.blocks(index))
                for name, crc in writer.write(slots, blocks).items():
                    assert crc is not None, "fewer rows than their length says"
                    crcs[name][position] = crc
                if self._advance:
                    self._advance(1)

        def table() -> Table:
            return {name: take(column, indices) for name, column in contents.table.items()} | checksum_columns(crcs)

        return FilledDraft(draft, contents.tags[indices], table)

    def as_bundle(self, output: Path, made_by: str, ledger: Ledger | None = None, part: str | None = None) -> NewBundle:
        """The copy, ready for ``finish``."""
        contents = self._contents
        header, ledger = (
            replace(contents.header, made_by=made_by, part=part or contents.header.part),
            ledger or contents.ledger,
        )
        return NewBundle(output, self._sharded, self.drafts, header, ledger, contents.train_moments, contents.record)


def checksum_columns(crcs: Mapping[str, Array]) -> Table:
    return {f"crc32/{name}": values for name, values in crcs.items()}
