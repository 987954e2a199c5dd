"""Copies audio out of Parquet files where building shards would read each row group again and again.

Shards hold runs of ids. If ids are in another order than the rows, each shard needs a few rows of every row group.
"""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.commands.prepare.sources import Task
from speechpack.core.progress import show_progress
from speechpack.storage.cells import Cell
from speechpack.storage.members import DamagedMember, Member

_MAX_READS_OF_A_GROUP = 3


def is_scattered(plans: Sequence[ShardPlan]) -> bool:
    needed = [{u.audio.order[:-1] for u in plan.utterances if isinstance(u.audio, Cell)} for plan in plans]
    groups = len(set().union(*needed))
    return sum(map(len, needed)) > _MAX_READS_OF_A_GROUP * groups


def gather(plan: ShardPlan, folder: Path, pool: Pool, progress: bool) -> None:
    """Copy the cells into files in ``folder``, in one pass, and make those the utterances' audio."""
    positions = [position for position, utterance in enumerate(plan.utterances) if isinstance(utterance.audio, Cell)]
    with show_progress("copying audio", len(positions), shown=progress) as advance:
        for task, member in pool.map(partial(_copy_cells, folder), plan.batches(positions, pool.jobs)):
            advance(1)
            if isinstance(member, Member):  # else reading the cell reports its fault
                plan.utterances[task.position].audio = member


def _copy_cells(folder: Path, tasks: Sequence[Task]) -> list[Member | None]:
    path, copies = folder / f"cells-{tasks[0].position}", dict[Cell, Member | None]()
    with path.open("wb") as file:
        for cell in (task.location for task in tasks):
            if isinstance(cell, Cell) and cell not in copies:
                try:
                    data = cell.read()
                except DamagedMember:
                    continue
                copies[cell] = Member(cell.path, os.fspath(path), file.tell(), len(data))
                file.write(data)
    return [copies.get(task.location) if isinstance(task.location, Cell) else None for task in tasks]
