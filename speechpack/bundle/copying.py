"""Makes a bundle from rows that exist already, in any selection or order."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.bundle.columns import Table, take
from speechpack.bundle.draft import Draft
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.rows import RowWriter, count_labels
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.verifying import checked_blocks, refuse_changed
from speechpack.core.arrays import Array
from speechpack.core.ledger import WHOLE_CORPUS, Ledger
from speechpack.core.progress import Advance
from speechpack.features.moments import Moments


@dataclass
class Rows:
    """One stream's rows, wherever they lie."""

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
    header: dict[str, Any] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    train_moments: dict[str, Moments] = field(default_factory=dict)

    @classmethod
    def of(cls, bundle: BundleReader) -> "Contents":
        refuse_changed(bundle)
        rows = {
            name: Rows(_labelled(bundle, name), bundle.lengths[name], partial(checked_blocks, bundle, name))
            for name in bundle.streams
        }
        names = (name for name in bundle.column_names() if not name.startswith("crc32/"))
        table = {name: column for name in names if (column := bundle.column(name)) is not None}
        header = {key: bundle.parts[0].header.get(key) for key in ("recipe", "numerics", "tools")}
        ledger = bundle.ledger()
        for name in bundle.unread():
            ledger.warn(WHOLE_CORPUS, "not_carried_over", f"`{name}` is dropped: a bundle has no place for it")
        return cls(bundle.tags, rows, bundle.inputs, table, header, ledger)


def _labelled(bundle: BundleReader, name: str) -> StreamInfo:
    """Other tools' files may declare fewer classes than they use, and name none."""
    stream = bundle.streams[name]
    if not stream.sparse or all(part.header for part in bundle.parts):
        return stream
    blocks = (block for index in range(len(bundle)) for block in bundle.blocks(name, index))
    return stream.with_classes(len(count_labels(blocks, max(stream.dim, 1))))


class Copy:
    """Writes the rows of some utterances, in order of id. ``seal`` makes the file a bundle."""

    def __init__(self, contents: Contents, indices: Array, path: Path, advance: Advance | None = None) -> None:
        self.contents = contents
        self.indices = indices[np.argsort(contents.tags[indices], kind="stable")]
        rows = contents.rows
        streams = {name: source.stream for name, source in rows.items()}
        self.draft = Draft(path, streams, contents.inputs, {n: r.lengths[self.indices] for n, r in rows.items()})
        self._crcs = {name: np.zeros(len(indices), np.uint32) for name in rows}
        with RowWriter(path, streams) as writer:
            for position, index in enumerate(map(int, self.indices)):
                blocks = ((name, block) for name, source in rows.items() for block in source.blocks(index))
                for name, crc in writer.write(self.draft.slots(position), blocks).items():
                    assert crc is not None, "fewer rows than their length says"
                    self._crcs[name][position] = crc
                if advance:
                    advance(1)

    def seal(self, made_by: str, ledger: Ledger | None = None) -> Path:
        contents = self.contents
        table = {name: take(column, self.indices) for name, column in contents.table.items()}
        header = {"made_by": made_by, "recipe": None, **contents.header}
        tags = contents.tags[self.indices]
        self.draft.seal(
            tags,
            table | checksum_columns(self._crcs),
            header,
            ledger or contents.ledger,
            contents.train_moments,
        )
        return self.draft.path


def checksum_columns(crcs: Mapping[str, Array]) -> Table:
    return {f"crc32/{name}": values for name, values in crcs.items()}
