"""Every writer can write shards, and the reader opens few of them at a time."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from helpers import IS_WINDOWS, assert_returnn_agrees, contents, files_in, limited, run_json

import speechpack


def write_shards(folder, count, value=0, **options):
    with speechpack.Writer(folder, {"x": {"dim": 2}}, shard_size="1kB", **options) as writer:
        for number in range(count):
            writer.add(f"u{number:03}", {"x": np.full((3, 2), number + value)}, transcript=f"text {number}")
    return folder


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("many") / "shards", 40)


@pytest.mark.slow
def test_split_writes_each_part_as_a_folder(rich_bundle, tmp_path):
    speechpack.split(rich_bundle, tmp_path / "files", test=5, dev=5)
    report = run_json("split", rich_bundle, "-o", tmp_path / "parts", "--test", 5, "--dev", 5, "--shard-size", "200kB")
    assert report["parts"]["train"]["path"] == str(tmp_path / "parts/train")
    sizes = [len(data) for data in files_in(tmp_path / "parts/train").values()]
    assert len(sizes) > 4 and max(sizes) < 230_000
    for name in report["parts"]:
        assert contents(tmp_path / "parts" / name) == contents(tmp_path / f"files/{name}.h5")
        assert speechpack.inspect(tmp_path / "parts" / name, verify=True)["ok"]
    assert_returnn_agrees(tmp_path / "parts/train")
    means = [speechpack.stats(tmp_path / name)["train"]["mel"]["mean"] for name in ("parts/test", "files/test.h5")]
    np.testing.assert_allclose(*means, rtol=1e-12)

    report = speechpack.split(rich_bundle, tmp_path / "parts", test=5, shard_size="1GB", forget=True)
    assert report["removed"] == [str(tmp_path / "parts/dev")]
    assert sorted(os.listdir(tmp_path / "parts")) == ["test", "train"] and len(files_in(tmp_path / "parts")) == 4
    speechpack.split(rich_bundle, tmp_path / "parts", test=5, dev=5, forget=True)
    assert files_in(tmp_path / "parts") == files_in(tmp_path / "files")


def test_a_sharded_part_is_not_replaced_while_it_is_read(rich_bundle, tmp_path):
    speechpack.split(rich_bundle, tmp_path, test=5, shard_size="1GB")
    with pytest.raises(speechpack.SpeechpackError, match="is being read"):
        speechpack.split(tmp_path / "train", tmp_path, test=5, shard_size="1GB", force=True)


def test_import_and_writer_write_shards(many, tmp_path):
    assert len(files_in(many)) == 41
    speechpack.import_bundle(many, tmp_path / "one.h5")
    run_json("import", tmp_path / "one.h5", "-o", tmp_path / "few", "--shard-size", "44kB")
    assert len(files_in(tmp_path / "few")) == 4 and contents(tmp_path / "few") == contents(many)
    with pytest.raises(speechpack.SpeechpackError, match="already exists"):
        write_shards(tmp_path / "few", 1)
    assert list(files_in(write_shards(tmp_path / "few", 1, force=True))) == ["00000.h5", "index.json"]


def test_a_shard_opens_when_it_is_needed(many):
    def open_shards():
        return sorted({os.path.basename(f.path) for f in psutil.Process().open_files() if str(many) in f.path})

    with speechpack.open(many) as bundle:
        assert (len(bundle), list(bundle.streams), bundle[7].transcript, bundle[7].id) == (40, ["x"], "text 7", "u007")
        assert open_shards() == ["00007.h5"]
    assert open_shards() == []
    with pytest.raises(speechpack.SpeechpackError, match="closed"):
        bundle[9]["x"]


@pytest.mark.slow
def test_more_shards_than_descriptors(many, tmp_path):
    code = f"""
import glob, speechpack
many, out = {str(many)!r}, {str(tmp_path)!r}
assert speechpack.stats(many)["streams"]["x"]["mean"] == [19.5, 19.5]
assert speechpack.inspect(sorted(glob.glob(many + "/*.h5")), verify=True)["ok"]
assert speechpack.import_bundle(glob.glob(many + "/*.h5"), out + "/all.h5")["packed"] == 40
speechpack.split(many, out, test=4, shard_size="1kB")
batches = speechpack.prefetch(speechpack.batches(out + "/train", batch_size=30))
print(sum(len(batch.ids) for batch in batches))"""
    limit = {} if IS_WINDOWS else limited("NOFILE", 24)
    assert subprocess.check_output([sys.executable, "-c", code], text=True, **limit) == "36\n"


def test_threads_never_read_through_a_descriptor_that_was_given_away(many, monkeypatch):
    monkeypatch.setattr("speechpack.storage.system.most_open_files", lambda: 16)
    bundle = speechpack.open(many)
    with ThreadPoolExecutor(4) as threads:
        numbers = np.random.default_rng(0).integers(40, size=3000).tolist()
        assert list(threads.map(lambda number: bundle[number]["x"][0, 0], numbers)) == numbers


def test_shards_that_are_replaced_give_old_rows_or_an_error(many, tmp_path):
    bundle = speechpack.open(shutil.copytree(many, tmp_path / "s"))
    pickled = pickle.dumps(bundle)
    assert bundle[0]["x"][0, 0] == 0
    write_shards(tmp_path / "s", 40, value=100, force=True)
    assert bundle[0]["x"][0, 0] == 0
    for late in (bundle, pickle.loads(pickled)):
        with pytest.raises(speechpack.SpeechpackError, match="replaced"):
            late[5]["x"]


@pytest.mark.slow
def test_threads_can_open_the_same_shard_at_once(many, monkeypatch):
    monkeypatch.setattr("speechpack.storage.system.most_open_files", lambda: 8)
    numbers = np.arange(40).repeat(3).tolist()
    for _ in range(5):
        with speechpack.open(many) as bundle, ThreadPoolExecutor(6) as threads:
            assert list(threads.map(lambda number: bundle[number]["x"][0, 0], numbers)) == numbers
