import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from containers import archived, table_of, write_parquet, write_shard
from distributed import Client, LocalCluster
from helpers import files_in, needs_kernel, speech, wait_until, write_audio

import speechpack


@pytest.fixture(scope="module")
def client():
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("kill", [False, True])
def test_a_cluster_writes_the_bytes_of_a_local_run(client, tmp_path, kill):
    for number in range(40):
        write_audio(tmp_path / f"c/u{number:02}.wav", speech(5, number) * (number != 9))
    options = {
        "overrides": ["streams.mel.hop=16", "streams.mel.n_mels=8", "streams.mel.n_fft=4096"],
        "shard_size": "1MB",
    }
    local = speechpack.prepare(tmp_path / "c", tmp_path / "local", **options)
    victim = min(client.run(os.getpid).values())
    with ThreadPoolExecutor() as threads:
        address = client.scheduler.address
        running = threads.submit(speechpack.prepare, tmp_path / "c", tmp_path / "far", scheduler=address, **options)
        if kill:
            wait_until(lambda: len(list(tmp_path.rglob("*.journal"))) >= 4)
            os.kill(victim, signal.SIGKILL)
            assert not running.done()
        assert running.result()["skipped"] == local["skipped"] != []
    assert files_in(tmp_path / "far") == files_in(tmp_path / "local")


@pytest.mark.parametrize("container", ["parquet", "tar.gz"])
def test_a_cluster_reads_containers(client, tmp_path, container):
    for shard in range(2):
        write_shard(tmp_path / f"shards/{shard}.tar", range(6 * shard, 6 * shard + 6))
    corpus = tmp_path / f"corpus.{container}"
    if container == "parquet":
        write_parquet(corpus, table_of(range(12)))
    else:
        archived(tmp_path / "shards", corpus)
    local = speechpack.prepare(corpus, tmp_path / "local", shard_size="50kB")
    speechpack.prepare(corpus, tmp_path / "far", shard_size="50kB", scheduler=client.scheduler.address)
    assert local["packed"] == 12 and local["shards"] > 1
    assert files_in(tmp_path / "far") == files_in(tmp_path / "local")


@needs_kernel
def test_workers_must_share_the_clients_engine(client, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHPACK_KERNEL", "numpy")
    with pytest.raises(speechpack.SpeechpackError, match=r"worker has .* with its kernel, .* without its kernel"):
        speechpack.prepare(corpus, tmp_path / "far", shard_size="1MB", scheduler=client.scheduler.address)


def test_a_scheduler_needs_shards(corpus, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match="--shard-size"):
        speechpack.prepare(corpus, tmp_path / "out", scheduler="tcp://127.0.0.1:1")
