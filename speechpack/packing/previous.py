"""The output of an earlier run: whether it may be replaced, and what of it can be used again."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from speechpack.bundle import shards
from speechpack.bundle.columns import fixed_width
from speechpack.bundle.comparing import differences
from speechpack.bundle.native import NativeFile
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.verifying import changed_objects, damaged_rows
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.core.ledger import WHOLE_CORPUS, Entry
from speechpack.packing import facts, journal
from speechpack.packing.journal import Outcome
from speechpack.packing.shard_plan import ShardPlan
from speechpack.storage.publishing import refuse_existing
from speechpack.streams.extractor import NUMERICS
from speechpack.streams.recipe import Recipe

_LEAST_SHARE_KEPT = 0.9
_PLANNING_WARNINGS = ("duplicate_id", "alignment_gap")  # every run finds these again by itself


def open_previous(output: Path, *, sharded: bool, force: bool) -> BundleReader | None:
    """Open what is at ``output``, refusing all but an unmodified output of ``prepare``."""
    if not output.exists():
        return None
    if not (output.is_dir() if sharded else output.is_file()):
        wanted = "with --shard-size, -o names a folder" if sharded else "-o names a file, such as corpus.h5"
        raise SpeechpackError(f"{output} is in the way: {wanted}; choose another output")
    paths = [output]
    if sharded and not (output / shards.INDEX).exists():
        paths = shards.shards_in(output)  # a run was stopped while it published
        if not paths and not force and any(not path.name.startswith(".") for path in output.iterdir()):
            raise refuse_existing(output, "holds other files")
    if force or not paths:
        return None
    try:
        bundle = BundleReader(paths)
        if any(part.header.get("made_by") != "prepare" for part in bundle.parts):
            raise refuse_existing(output, "was not written by `prepare`")
        is_modified = any(changed_objects(part, count_added=True) for part in bundle.parts)
        if is_modified or next(damaged_rows(bundle), None):
            raise refuse_existing(output, "was modified or damaged after `prepare` wrote it")
    except BundleError as error:
        raise refuse_existing(output, "exists, and is no sound bundle") from error
    return bundle


def check_replaceable(previous: BundleReader, output: Path, recipe: Recipe, ids: Sequence[str]) -> None:
    if changed := list(map(str, differences(previous.recipe, recipe.document()))):
        raise refuse_existing(output, f"was made with another recipe ({'; '.join(changed[:3])})")
    lost = int(np.isin(previous.tags, fixed_width(ids), invert=True).sum())
    is_published = output.is_file() or (output / shards.INDEX).exists()
    if is_published and len(previous) - lost < _LEAST_SHARE_KEPT * len(previous):
        raise refuse_existing(output, f"holds {len(previous)} utterances, of which this run would lose {lost}")


def renumbered(previous: BundleReader, streams: Mapping[str, StreamInfo]) -> Iterator[Entry]:
    """Warn of symbols whose id changes, since a model trained on the old ids would misread the new."""
    for name, stream in streams.items():
        ids = {label: number for number, label in enumerate(stream.labels or ())}
        old = previous.streams[name].labels or ()
        if moved := [label for number, label in enumerate(old) if ids.get(label, number) != number]:
            yield Entry(
                WHOLE_CORPUS,
                "vocabulary_changed",
                f"{len(moved)} symbols of stream {name!r} have new ids, such as {moved[0]!r}. To pin the "
                f"vocabulary, add --force --set streams.{name}.vocabulary=FILE, where FILE is a bundle or split "
                "that has the old ids, or a list of symbols",
            )


def adopt(previous: BundleReader, jobs: Sequence[ShardPlan], folder: Path) -> None:
    """Enter the old rows in the journal, where a run finds them as it would its own."""
    for shard in range(len(jobs)):
        journal.adopted_path(folder, shard).unlink(missing_ok=True)
    if any(part.header["numerics"] != NUMERICS for part in previous.parts):
        return
    firsts = [job.utterances[0].id for job in jobs[1:]]
    for shard, outcomes in groupby(_outcomes(previous, jobs[0].recipe), lambda o: bisect_right(firsts, o.id)):
        journal.append(str(journal.adopted_path(folder, shard)), outcomes)


def _outcomes(previous: BundleReader, recipe: Recipe) -> Iterator[Outcome]:
    ledger, notes = previous.ledger(), defaultdict(list)
    yield from (Outcome(entry.id, fault=(entry.reason, "")) for entry in ledger.skipped)
    for id, reason, detail in ledger.warnings:
        if reason not in _PLANNING_WARNINGS:
            notes[id].append((reason, detail))
    for part in previous.parts:
        assert isinstance(part, NativeFile)
        table, file = facts.from_part(part, recipe), os.fsencode(part.file.path.absolute())
        crcs = {name: np.asarray(part.column(f"crc32/{name}")) for name in recipe.audio_streams()}
        for index, tag in enumerate(part.tags):
            rows = {name: (part.offset_of(name, index), crcs[name].item(index)) for name in crcs}
            values = dict(zip(table.dtype.names or (), table[index].item(), strict=True))
            yield Outcome(tag.decode(), values, notes.get(tag.decode(), []), None, file, rows)
