"""The one way to finish a bundle, however its rows were written: seal, index and publish."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from speechpack.bundle import shards
from speechpack.bundle.columns import Table
from speechpack.bundle.draft import Draft
from speechpack.bundle.guarding import replaceable_shards
from speechpack.bundle.header import BundleHeader
from speechpack.bundle.shards import IndexEntry
from speechpack.core.arrays import Array
from speechpack.core.errors import some
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger
from speechpack.features.moments import Moments
from speechpack.storage.publishing import Workspace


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

    @property
    def paths(self) -> list[Path]:
        """The files that hold utterances."""
        if not self.sharded:
            return [self.output]
        return [self.output / shards.shard_name(number) for number in range(len(self.drafts))]


def finish(workspace: Workspace, bundles: Sequence[NewBundle], stale: Iterable[Path] = ()) -> list[Entry]:
    """Publish bundles together, and return warnings for the report.

    They replace the earlier shards in their folders, and the ``stale`` files go too.
    """
    finished: dict[Path, Path] = {}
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


def _seal(bundle: NewBundle) -> dict[Path, Path]:
    """Returns each finished file by the name that it is to get. The index comes last."""
    finished: dict[Path, Path] = {}
    entries = []
    for path, filled in zip(bundle.paths, bundle.drafts, strict=True):
        ledger = Ledger() if finished else bundle.ledger  # the first shard has it all
        checksum = filled.draft.seal(filled.tags, filled.table(), bundle.header, ledger, bundle.train_moments)
        finished[path] = filled.draft.path
        entries.append(IndexEntry(path.name, len(filled.tags), checksum))
    if bundle.sharded:
        index = bundle.drafts[0].draft.path.with_suffix(".index")
        shards.write_index(index, entries)
        finished[bundle.output / shards.INDEX] = index
    return finished
