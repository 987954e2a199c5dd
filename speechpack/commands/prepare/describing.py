"""What ``prepare`` stores beside the rows: the header and the columns."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from speechpack.bundle.columns import Table, Texts, fixed_width
from speechpack.bundle.copying import checksum_columns
from speechpack.bundle.finishing import FilledDraft
from speechpack.bundle.header import BundleHeader
from speechpack.commands.prepare import facts
from speechpack.commands.prepare.building import ShardResult
from speechpack.commands.prepare.shard_plan import ShardPlan
from speechpack.corpus.listing import Listing
from speechpack.streams.extractor import NUMERICS, Extractor, required_tools
from speechpack.streams.stored import current_revisions

_TEXT_COLUMNS = ("transcript", "raw_transcript", "speaker", "split", "extra")


def header_of(extractor: Extractor) -> BundleHeader:
    recipe, kernel_streams = extractor.recipe, extractor.kernel_streams if extractor.kernel else None
    revisions, tools = current_revisions(recipe), required_tools(recipe)
    return BundleHeader("prepare", recipe.document(), NUMERICS, revisions, tools, kernel_streams)


def filled_drafts(plans: Sequence[ShardPlan], results: Sequence[ShardResult], listing: Listing) -> list[FilledDraft]:
    return [
        FilledDraft(
            result.draft,
            fixed_width(plan.utterances[position].id for position in result.packed),
            partial(table_of, plan, result, listing),
        )
        for plan, result in zip(plans, results, strict=True)
        if result.draft
    ]


def table_of(plan: ShardPlan, result: ShardResult, listing: Listing) -> Table:
    """The columns of a shard's packed utterances."""
    packed = result.packed
    utterances = [plan.utterances[position] for position in packed.tolist()]
    table = facts.to_table(result.facts, packed) | checksum_columns(
        {n: crcs[packed] for n, crcs in result.crcs.items()}
    )
    table["duration"] = (result.facts["trim_stop"] - result.facts["trim_start"])[packed] / plan.recipe.audio.sample_rate
    table["source"] = Texts.of(listing.roots.name(utterance.location) for utterance in utterances)
    for name in _TEXT_COLUMNS:
        if any(map(attrgetter(name), utterances)):
            table[name] = Texts.of(map(attrgetter(name), utterances))
    return table
