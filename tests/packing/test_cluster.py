import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster
from helpers import files_in, speech, wait_until, write_audio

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
    options = {"overrides": ["streams.mel.hop=16", "streams.mel.n_mels=8"], "shard_size": "1MB"}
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


def test_a_scheduler_needs_shards(corpus, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match="--shard-size"):
        speechpack.prepare(corpus, tmp_path / "out", scheduler="tcp://127.0.0.1:1")
