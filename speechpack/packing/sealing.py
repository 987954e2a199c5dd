"""Turns built shards into bundles, and gives them their names."""

from collections.abc import Sequence
from pathlib import Path

from speechpack.bundle import shards
from speechpack.bundle.columns import Table, Texts, fixed_width
from speechpack.bundle.copying import checksum_columns
from speechpack.core.ledger import Ledger
from speechpack.corpus.listing import Listing
from speechpack.packing import facts
from speechpack.packing.building import ShardResult
from speechpack.packing.shard_plan import ShardPlan
from speechpack.storage.publishing import publish
from speechpack.streams.extractor import NUMERICS, required_tools

_TEXT_COLUMNS = ("transcript", "raw_transcript", "speaker", "split", "extra")


def seal_and_publish(
    output: Path, jobs: Sequence[ShardPlan], built: Sequence[ShardResult], listing: Listing, *, sharded: bool
) -> list[Path]:
    """Returns the published bundle files. The first of them holds the ledger."""
    recipe = jobs[0].recipe
    header = {
        "made_by": "prepare",
        "recipe": recipe.document(),
        "numerics": NUMERICS,
        "tools": required_tools(recipe),
    }
    sealed: list[Path] = []
    for job, shard in zip(jobs, built, strict=True):
        if shard.draft:
            tags = fixed_width(job.utterances[position].id for position in shard.packed)
            shard.draft.seal(tags, _table(job, shard, listing), header, Ledger() if sealed else listing.ledger)
            sealed.append(shard.draft.path)
    if not sharded:
        publish({output: sealed[0]})
        return [output]
    names = [output / shards.shard_name(number) for number in range(len(sealed))]
    index = sealed[0].with_name(shards.INDEX)
    shards.write_index(index, sealed)
    finished = dict(zip(names, sealed, strict=True)) | {output / shards.INDEX: index}
    publish(finished, stale=[output / shards.INDEX, *shards.shards_in(output)])
    return names


def _table(job: ShardPlan, built: ShardResult, listing: Listing) -> Table:
    packed = built.packed
    utterances = [job.utterances[position] for position in packed]
    table = facts.to_table(built.facts, packed) | checksum_columns({n: crcs[packed] for n, crcs in built.crcs.items()})
    table["duration"] = (built.facts["trim_stop"] - built.facts["trim_start"])[packed] / job.recipe.audio.sample_rate
    table["source"] = Texts.of(listing.roots.name(utterance.location) for utterance in utterances)
    for name in _TEXT_COLUMNS:
        if any(getattr(utterance, name) for utterance in utterances):
            table[name] = Texts.of(getattr(utterance, name) for utterance in utterances)
    return table
