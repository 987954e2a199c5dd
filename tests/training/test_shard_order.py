import math
import shutil
from collections import Counter

import numpy as np
import pytest

import speechpack
from speechpack.training import stretches

PER_SHARD = 10


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """An utterance's number is in its rows."""
    path = tmp_path_factory.mktemp("order") / "shards"
    with speechpack.Writer(path, {"x": {"dim": 50}}, shard_size=40_000 + PER_SHARD * 10_300) as writer:
        for number in range(36 * PER_SHARD):
            writer.add(f"u{number:03}", {"x": np.full((45 + number % PER_SHARD, 50), number)}, transcript="a")
    assert len(list(path.glob("*.h5"))) == 36
    return path


def shards_by_batch(sequence):
    return [{int(id[1:]) // PER_SHARD for id in batch.ids} for batch in sequence]


def test_planning_opens_no_shard(shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "copy")
    for path in copy.glob("*.h5"):
        path.write_bytes(b"")
    for order in ("shards", "bucketed"):
        options = {"max_frames": 400, "order": order, "normalize": True, "transcripts": True, "world_size": 2}
        assert len(speechpack.batches(copy, **options)) == len(speechpack.batches(shards, **options)) > 20
    assert speechpack.open(copy).ids == speechpack.open(shards).ids


@pytest.mark.parametrize(("ranks", "mixed"), [(1, 4), (2, 2), (5, 1)])
@pytest.mark.parametrize("size", [{"batch_size": 4}, {"max_frames": 300}, {"batch_size": 7, "chunk": 20}], ids=str)
def test_each_rank_goes_through_a_few_shards_at_a_time(shards, ranks, mixed, size):
    readers = Counter()
    for rank in range(ranks):
        used = shards_by_batch(speechpack.batches(shards, **size, order="shards", world_size=ranks, rank=rank))
        in_use = [set().union(*used[: n + 1]) & set().union(*used[n:]) for n in range(len(used))]
        assert mixed <= max(map(len, in_use)) <= 2 * mixed
        readers.update(set().union(*used))
    assert len(readers) == 36 and readers.total() <= 36 + 2 * mixed * (ranks - 1)


def test_each_epoch_has_other_shards_together(shards):
    first, second = (shards_by_batch(speechpack.batches(shards, batch_size=8, order="shards", epoch=n)) for n in (0, 1))
    assert set().union(*first[:5]) != set().union(*second[:5]) and np.mean(list(map(len, first))) > 3


def test_a_large_file_is_taken_in_stretches_which_are_read_ahead(shards, tmp_path, monkeypatch):
    speechpack.import_bundle(shards, tmp_path / "one.h5")
    speechpack.split(tmp_path / "one.h5", tmp_path / "parts", test=1, no_copy=True)
    monkeypatch.setattr(stretches, "_STRETCH_BYTES", 400_000)
    asked = []
    monkeypatch.setattr(stretches.system, "read_ahead", lambda descriptor, start, stop: asked.append(stop - start))
    for batch in speechpack.batches(tmp_path / "parts/train.h5", batch_size=1, order="shards"):
        assert batch["x"][0, 0, 0] == int(batch.ids[0][1:]) and asked
    assert len(asked) == math.ceil((tmp_path / "one.h5").stat().st_size / 400_000) > 5
    assert sum(asked) == pytest.approx(360 * 49.5 * 200, rel=0.01)
