"""Finds out, without writing anything, whether a run would only write the same output again."""

from collections.abc import Sequence
from functools import partial

from speechpack.bundle.columns import are_equal
from speechpack.bundle.reader import BundleReader
from speechpack.commands.prepare.building import ShardResult
from speechpack.commands.prepare.describing import table_of
from speechpack.commands.prepare.earlier_rows import Fingerprints
from speechpack.commands.prepare.facts import as_dict
from speechpack.commands.prepare.journal import Outcome
from speechpack.commands.prepare.labels import Labels
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.reuse import ReuseSource
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.commands.prepare.worker import BatchWorker
from speechpack.core.arrays import Array
from speechpack.core.ledger import Ledger
from speechpack.corpus.listing import Listing
from speechpack.streams.extractor import Extractor


def recall(plans: Sequence[ShardPlan], source: ReuseSource, pool: Pool) -> list[ShardResult] | None:
    """The results that the shards would have, if they need no audio that the earlier output lacks."""
    extractor = Extractor(plans[0].recipe)
    if source.obstacle or any(name not in source.streams for name in extractor.streams):
        return None
    skipped = {entry.id for entry in source.ledger.skipped}
    stored_ids, next_index = source.bundle.ids, 0
    results, retried = [], []
    for plan in plans:
        result, again = ShardResult(plan, extractor), []
        for position, utterance in enumerate(plan.utterances):
            if stored_ids[next_index : next_index + 1] == [utterance.id]:
                if not _recall_one(plan, position, source.outcome(next_index, utterance.id), result):
                    return None
                next_index += 1
            elif utterance.id in skipped:
                again.append(position)
            else:
                return None
        results.append(result)
        retried.append(again)
    if next_index < len(stored_ids):
        return None
    fail_again = (_fail_again(*shard, extractor, pool) for shard in zip(plans, retried, results, strict=True))
    if not all(fail_again):
        return None
    first = 0
    for plan, result in zip(plans, results, strict=True):
        labels = Labels(plan, extractor, result.packed, result.facts, partial(_read, source, first))
        first += len(result.packed)
        for name in plan.labellers:
            result.crcs[name][result.packed] = labels.crcs(name)
    return results


def _read(source: ReuseSource, first: int, name: str, number: int) -> Array:
    return source.bundle.read(source.streams[name], first + number)


def _recall_one(plan: ShardPlan, position: int, outcome: Outcome, result: ShardResult) -> bool:
    """Record a stored utterance, if its sources are unchanged."""
    assert plan.identities is not None
    if outcome.notes is None or not as_dict(plan.identities, position).items() <= outcome.facts.items():
        return False
    return result.record(position, outcome)


def _fail_again(plan: ShardPlan, positions: list[int], result: ShardResult, extractor: Extractor, pool: Pool) -> bool:
    """Whether the utterances that were skipped are still unusable. A bundle has no digest of those."""
    worker = BatchWorker(plan.recipe, Fingerprints.of(extractor), plan.raw_rate, journal=None)
    for task, outcome in pool.map(worker, plan.batches(positions, pool.jobs)):
        result.record(task.position, outcome)
        if task.position not in result.faults:
            return False
    return True


def holds_the_same(
    bundle: BundleReader, plans: Sequence[ShardPlan], results: Sequence[ShardResult], listing: Listing, ledger: Ledger
) -> bool:
    """Whether all that would be written around the rows is in the bundle already."""
    shards = [(plan, result) for plan, result in zip(plans, results, strict=True) if len(result.packed)]
    if len(shards) != len(bundle.files) or ledger.document() != bundle.ledger().document():
        return False
    if list(plans[0].streams.items()) != list(bundle.streams.items()):
        return False
    for (plan, result), file in zip(shards, bundle.files, strict=True):
        table = table_of(plan, result, listing)
        if sorted(table) != sorted(file.column_names()):
            return False
        if not all(are_equal(column, file.read_column(name)) for name, column in table.items()):
            return False
    return True
