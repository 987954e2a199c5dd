import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from containers import archived, table_of, write_parquet, write_shard
from distributed import Client, LocalCluster
from helpers import (
    COMMAND,
    files_in,
    needs,
    needs_kernel,
    run,
    speech,
    wait_until,
    with_stores,
    write,
    write_audio,
    write_corpus,
)

import speechpack
from speechpack.bundle.draft import Draft

pytestmark = pytest.mark.slow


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
            psutil.Process(victim).kill()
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


@needs("espeak-ng")
def test_headers_phonemes_and_seals_are_the_workers_work(client, tmp_path, monkeypatch):
    changes = ["streams.text={units: phonemes, language: en-us}"]
    corpus, options = write_corpus(tmp_path / "c", 12), {"recipe": with_stores("flac"), "overrides": changes}
    count = speechpack.prepare(corpus, tmp_path / "local", shard_size="70kB", **options)["shards"]
    sealed, seal = [], Draft.seal
    monkeypatch.setattr(Draft, "seal", lambda *arguments, **more: sealed.append(seal(*arguments, **more)))
    monkeypatch.delattr("speechpack.audio.recording.read_header")
    monkeypatch.delattr("speechpack.text.phonemes.marked_phones")
    speechpack.prepare(corpus, tmp_path / "far", shard_size="70kB", scheduler=client.scheduler.address, **options)
    assert files_in(tmp_path / "far") == files_in(tmp_path / "local") and len(sealed) == 2 < count


@needs_kernel
def test_workers_must_share_the_clients_engine(client, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHPACK_KERNEL", "numpy")
    with pytest.raises(
        speechpack.SpeechpackError, match=r"worker at \S+ has .* with its kernel, .* without its kernel"
    ):
        speechpack.prepare(corpus, tmp_path / "far", shard_size="1MB", scheduler=client.scheduler.address)


def test_a_scheduler_needs_shards(corpus, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match="--shard-size"):
        speechpack.prepare(corpus, tmp_path / "out", scheduler="tcp://127.0.0.1:1")


@contextmanager
def dask(folder, *arguments, speechpack_is=None):
    """A scheduler or worker of its own on loopback. ``speechpack_is`` replaces the package's code for it."""
    (folder := folder / arguments[0]).mkdir(exist_ok=True)
    if speechpack_is:
        write(folder / "speechpack.py", speechpack_is)
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"]
    process = subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], cwd=folder, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def scheduler(folder, **options):
    with dask(folder, "scheduler", "--port", 0, "--scheduler-file", folder / "s.json", **options):
        wait_until(lambda: (folder / "s.json").exists() and (folder / "s.json").read_text("utf-8").endswith("}"))
        yield json.loads((folder / "s.json").read_text("utf-8"))["address"]


@pytest.mark.parametrize(
    ("code", "has"),
    [("import speechpack_is_missing", "no working speechpack"), ("__version__ = '0.1'", "speechpack 0.1")],
)
def test_a_scheduler_without_this_speechpack_gets_one_line(corpus, tmp_path, code, has):
    with scheduler(tmp_path, speechpack_is=code) as address:
        result = run("prepare", corpus, "-o", tmp_path / "out", "--shard-size", "1GB", "--scheduler", address, code=1)
    assert (
        result.stderr.startswith(f"error: the Dask scheduler at {address} has {has}") and result.stderr.count("\n") == 1
    )


@pytest.mark.parametrize("code", [None, "import speechpack_is_missing"])
def test_waiting_is_said_and_a_worker_that_comes_later_is_checked_too(corpus, tmp_path, code):
    with scheduler(tmp_path) as address:
        arguments = ["prepare", corpus, "-o", tmp_path / "out", "--shard-size", "1GB", "--scheduler", address]
        with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr.readline().startswith("waiting for workers")
            with dask(tmp_path, "worker", address, "--no-nanny", speechpack_is=code):
                rest = process.stderr.read()
    assert process.returncode == bool(code) and "Traceback" not in rest
    assert rest.startswith("error: a Dask worker has no working speechpack") == bool(code)
