"""A run's shards: where they begin, which of the earlier ones stay as they are, and who builds the others.

A bundle in one file is one shard. Only the first has the ledger, and only it and the last have the record, so all
others are finished by whoever builds them.
"""

import os
import shutil
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechpack.bundle.files import BundleFile
from speechpack.bundle.index import SealedShard
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import ORDER_COLUMN
from speechpack.bundle.shards import BYTES_PER_FILE, shard_name, shard_ranges
from speechpack.commands.prepare.build import (
    Sealer,
    ShardBuilder,
    ShardResult,
    keeps_changing,
    list_order,
    shard_folder,
)
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.reuse import ReuseSource, adopt
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.core.errors import Fault
from speechpack.core.ledger import Ledger
from speechpack.core.terminal import Advance

MOST_GROWTH = 1.5


def cut_into_shards(
    ids: Texts, sizes: Array, shard_bytes: int, earlier: Sequence[tuple[str, str]], growth: float
) -> list[range]:
    """Shards keep the ids that they had, from their first to their last, and end where a fresh run's would if they can.

    The last shard is cut again, and so is any that has grown too much.

    >>> ids, sizes = Texts.of("abcdef"), np.full(6, 100_000)
    >>> cut_into_shards(ids, sizes, 250_000, [("a", "c"), ("d", "e")], MOST_GROWTH)
    [range(0, 3), range(3, 5), range(5, 6)]
    """
    fresh = shard_ranges(sizes, shard_bytes)
    if not earlier:
        return fresh
    fresh_firsts, firsts = [*(own.start for own in fresh), len(ids)], {0, len(ids)}
    for (_, last), (first, _) in pairwise(earlier):
        least, most = bisect_right(ids, last), bisect_left(ids, first)
        firsts.add(min(fresh_firsts[bisect_left(fresh_firsts, least)], most))
    ranges = []
    for start, stop in pairwise(sorted(firsts)):
        if stop == len(ids) or sizes[start:stop].sum() > growth * (shard_bytes - BYTES_PER_FILE):
            pieces = shard_ranges(sizes[start:stop], shard_bytes)
            ranges += [range(start + own.start, start + own.stop) for own in pieces]
        else:
            ranges.append(range(start, stop))
    return ranges


class ShardJob(NamedTuple):
    number: int
    plan: ShardPlan
    folder: Path
    sealer: Sealer | None

    def run(self, pool: Pool, advance: Advance) -> ShardResult:
        result = ShardBuilder(self.plan, self.folder, pool).build(advance)
        if self.sealer and result.draft:
            self.sealer.seal(self.plan, result, Ledger(), None)
        return result


def _run_alone(jobs: Sequence[ShardJob]) -> list[ShardResult]:
    return [job.run(Pool(0), lambda count: None) for job in jobs]


@dataclass
class _Shard:
    """One that has utterances."""

    path: Path
    count: int
    list_order: Array | None
    kept: BundleFile | None = None
    unsealed: tuple[ShardPlan, ShardResult] | None = None


class Shards:
    """Call ``keep`` for those that are unchanged, ``build`` for the others, and then ``seal``."""

    def __init__(
        self, plan: ShardPlan, ranges: Sequence[range], sources: Sequence[ReuseSource], sealer: Sealer, folder: Path
    ) -> None:
        self.whole, self.ranges, self._sources, self._sealer, self._folder = plan, ranges, sources, sealer, folder
        self._shards: dict[int, _Shard] = {}

    def plan(self, number: int) -> ShardPlan:
        return self.whole.take(np.arange(self.ranges[number].start, self.ranges[number].stop))

    def keep(self, number: int, plan: ShardPlan, result: ShardResult, file: BundleFile) -> None:
        self._shards[number] = _Shard(file.hdf.absolute_path, len(file), list_order(plan, result), kept=file)

    def _job(self, number: int, *, is_sealed: bool) -> ShardJob:
        plan, folder = self.plan(number), shard_folder(self._folder, number)
        adopt(self._sources, plan, folder)
        return ShardJob(number, plan.alone(), folder, self._sealer if is_sealed else None)

    def build(
        self, numbers: Sequence[int], pool: Pool, cluster: Pool | None, advance: Advance
    ) -> Iterator[tuple[int, ShardPlan, ShardResult]]:
        """Each worker takes whole shards while there are enough for all. They share the last ones' utterances."""
        ends = 0, len(self.ranges) - 1
        count = len(numbers) if cluster else (len(numbers) - 1) // pool.jobs * pool.jobs if pool.jobs > 1 else 0
        whole, shared = numbers[: max(count, 0)], list(numbers[max(count, 0) :])
        jobs = ([self._job(number, is_sealed=number not in ends)] for number in whole)
        for job, result in (cluster or pool).map(_run_alone, jobs):
            if isinstance(result, Fault):  # when its utterances are shared, the one that kills workers is found
                shared.append(job.number)
            else:
                advance(len(job.plan))
                yield self._built(job, result)
        for number in shared:
            job = self._job(number, is_sealed=number not in ends)
            yield self._built(job, job.run(pool, advance))

    def _built(self, job: ShardJob, result: ShardResult) -> tuple[int, ShardPlan, ShardResult]:
        if result.draft:
            unsealed = None if job.sealer else (job.plan, result)
            order = list_order(job.plan, result)
            self._shards[job.number] = _Shard(result.draft.path, len(result.packed), order, unsealed=unsealed)
        return job.number, job.plan, result

    def seal(self, ledger: Ledger, record: bytes | None, pool: Pool) -> None:
        """Give the first and the last shard what only they have, and take it from any that has ceased to be one."""
        first, last = min(self._shards), max(self._shards)
        for number, shard in sorted(self._shards.items()):
            own_ledger = ledger if number == first else Ledger()
            own_record = record if number in (first, last) else None
            if shard.kept:
                if shard.kept.ledger().document() == own_ledger.document() and shard.kept.record() == own_record:
                    continue
            elif not shard.unsealed and number not in (first, last):
                continue
            plan, result = shard.unsealed or self._built_again(number, pool)
            assert result.draft
            self._sealer.seal(plan, result, own_ledger, own_record)
            self._shards[number] = _Shard(result.draft.path, shard.count, shard.list_order)

    def _built_again(self, number: int, pool: Pool) -> tuple[ShardPlan, ShardResult]:
        """Its rows exist, so they are only copied or checked."""
        job = self._job(number, is_sealed=False)
        result, held = job.run(pool, lambda count: None), self._shards[number].count
        if len(result.packed) != held:
            raise keeps_changing()
        return job.plan, result

    def are_those_of(self, bundle: BundleReader) -> bool:
        """Whether all were kept, and the bundle has no others."""
        shards = [shard for _, shard in sorted(self._shards.items())]
        if [shard.kept for shard in shards] != bundle.files:
            return False
        stored = (file.read_column(ORDER_COLUMN) for file in bundle.files)
        return all(map(np.array_equal, (shard.list_order for shard in shards), stored))  # type: ignore[arg-type]

    def sealed(self) -> list[SealedShard]:
        """A kept shard whose number has changed gets a second name, which is then published."""
        sealed: list[SealedShard] = []
        for _, shard in sorted(self._shards.items()):
            path, name = shard.path, shard_name(len(sealed))
            if shard.kept and self._sealer.sharded and path.name != name:
                (path := self._folder / name).unlink(missing_ok=True)
                try:
                    os.link(shard.path, path)
                except OSError:  # some file systems have no links
                    shutil.copyfile(shard.path, path)
            sealed.append(SealedShard(path, shard.list_order))
        return sealed
