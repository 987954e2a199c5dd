"""Training from a real S3 server on loopback: SeaweedFS, whose program is `weed`."""

import json
import multiprocessing
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from helpers import needs, with_stores, write, write_corpus

import speechpack
from speechpack.storage.remote import Access

pytestmark = [pytest.mark.heavy, needs("weed")]

URL, KEY, SECRET = "s3://corpus/shards", "reader", "not-for-print"


class Server:
    def __init__(self, folder):
        with ExitStack() as stack:
            sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
            ports = [own.getsockname()[1] for own in sockets]
        names = [f"-{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        write(folder / "s3.json", json.dumps({"identities": [identity]}))
        self._command = ["weed", "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        self._command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-master.electionTimeout=1s"]
        self._command += [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
        self._folder, self.options = (
            folder,
            {"endpoint_url": f"http://127.0.0.1:{ports[0]}", "key": KEY, "secret": SECRET},
        )

    def start(self):
        self._process = subprocess.Popen(self._command, cwd=self._folder, stderr=subprocess.DEVNULL)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def upload(self, folder):
        import s3fs

        for _ in range(60):
            with suppress(Exception):
                files = s3fs.S3FileSystem(**self.options, skip_instance_cache=True)
                files.makedirs("corpus", exist_ok=True)
                return files.put(str(folder), URL, recursive=True)
            time.sleep(1)
        raise TimeoutError("the server has not started")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    speechpack.prepare(
        write_corpus(folder / "c", 120), folder / "shards", recipe=with_stores("flac"), shard_size="130kB"
    )
    return folder / "shards"


@pytest.fixture(scope="module")
def server(local, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        (server := Server(tmp_path_factory.mktemp("weed"))).start()
        try:
            server.upload(local)
            yield server
        finally:
            server.kill()


@pytest.fixture
def fetches(tmp_path, monkeypatch):
    """Counts those of every process."""
    monkeypatch.setenv("SPEECHPACK_CACHE", str(tmp_path / "cache"))
    log, pieces = write(tmp_path / "fetches", ""), Access.pieces

    def logged(access, url, size):
        with log.open("a") as file:
            file.write(f"{url}\n")
        return pieces(access, url, size)

    monkeypatch.setattr(Access, "pieces", logged)
    return lambda: Counter(url for url in log.read_text("utf-8").split() if url.endswith(".h5"))


def epoch_of(bundle, rank, epoch=0):
    return speechpack.batches(bundle, batch_size=3, order="shards", rank=rank, world_size=2, epoch=epoch)


def summary(batch):
    return list(batch.ids), float(np.asarray(batch["audio"], float).sum())


def train(options, cache_size, rank, state, answers, pause=None):
    """One rank's epoch with two forked workers, from a checkpoint if there is one."""
    loader = epoch_of(speechpack.open(URL, storage_options=options, cache_size=cache_size), rank).loader(num_workers=2)
    if state:
        loader.load_state_dict(state)
    seen = []
    for batch in loader:
        seen.append(summary(batch))
        if pause and len(seen) == 2:
            pause.wait()
            pause.wait()
    answers.put((rank, seen))


def run_ranks(server, local, state=None, meanwhile=None):
    """Both ranks' batches. Their cache holds a third of the shards."""
    context, size = multiprocessing.get_context("fork"), sum(own.stat().st_size for own in local.iterdir()) // 3
    answers, pause = context.Queue(), meanwhile and context.Barrier(3)
    ranks = [context.Process(target=train, args=(server.options, size, n, state, answers, pause)) for n in (0, 1)]
    for rank in ranks:
        rank.start()
    if meanwhile:
        pause.wait(120)
        meanwhile(lambda: pause.wait(10))
    seen = dict(answers.get(timeout=120) for _ in ranks)
    for rank in ranks:
        rank.join()
    return [seen[0], seen[1]]


def test_two_ranks_with_forked_workers_see_each_utterance_once_and_fetch_each_shard_about_once(server, local, fetches):
    seen, count = run_ranks(server, local), len(list(local.glob("*.h5")))
    assert seen == [list(map(summary, epoch_of(local, rank))) for rank in (0, 1)]
    assert sorted(id for batches in seen for ids, _ in batches for id in ids) == speechpack.open(local).ids
    assert len(fetches()) == count > 15 and fetches().total() <= count + 2


def test_they_resume_exactly_without_the_shards_behind_them(server, local, fetches):
    seen = run_ranks(server, local, state={"epoch": 0, "done": 12})
    assert seen == [list(map(summary, epoch_of(local, rank)[12:])) for rank in (0, 1)]
    assert fetches().total() < 0.7 * len(list(local.glob("*.h5")))


def test_they_survive_a_restart_of_the_server(server, local, fetches):
    def restart(go_on):
        server.kill()
        go_on()
        time.sleep(3)
        assert len(fetches()) < len(list(local.glob("*.h5")))
        server.start()

    assert run_ranks(server, local, meanwhile=restart) == [list(map(summary, epoch_of(local, rank))) for rank in (0, 1)]


def test_a_wrong_secret_is_refused_and_is_not_shown(server, fetches):
    with pytest.raises(speechpack.SpeechpackError, match="check the credentials") as error:
        speechpack.open(URL, storage_options=server.options | {"secret": "a-wrong-secret"})
    assert "a-wrong-secret" not in str(error.value)
