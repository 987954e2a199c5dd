"""Bundles behind URLs, from a web server on loopback that can fail, hang or garble."""

import multiprocessing
import pickle
import shutil
import threading
import time
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import FIXTURES, START_METHODS, contents, wait_until, with_stores, write_corpus

import speechpack
from speechpack.storage import system

SECRET = "hunter2-secret"
LOGIN = {"headers": {"X-Key": SECRET}}


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        server, name = self.server, self.path.rpartition("/")[2]
        if self.headers["X-Key"] != server.key:
            return self.send_error(403, f"Key {self.headers['X-Key']} is wrong")
        if self.command == "GET":
            server.fetched[name] += 1
        trouble = server.troubles[name].pop(0) if self.command == "GET" and server.troubles.get(name) else None
        if trouble == "hang":
            time.sleep(1)
        elif trouble == "garble":
            data = bytearray((server.folder / self.path[1:]).read_bytes())
            data[len(data) // 3] ^= 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(data)
        elif trouble:
            self.send_error(trouble)
        return None if trouble else super().send_head()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    corpus = write_corpus(folder / "c", 40, speakers=2)
    speechpack.prepare(corpus, folder / "shards", recipe=with_stores("flac"), shard_size="100kB")
    speechpack.split(folder / "shards", folder / "parts", test=4, no_copy=True)
    shutil.copytree(FIXTURES / "format-1-shards", folder / "old")
    return folder


@pytest.fixture
def server(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHPACK_CACHE", str(tmp_path / "cache"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    server.folder, server.key, server.fetched, server.troubles = folder, None, Counter(), {}
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def cached_bytes(tmp_path):
    return sum(path.stat().st_size for path in (tmp_path / "cache/fetched").iterdir() if path.is_file())


@pytest.mark.parametrize("name", ["shards", "shards/", "shards/index.json", "shards/00002.h5", "parts/test.h5", "old"])
def test_a_url_reads_as_its_path_does(server, folder, name):
    assert contents(f"{server.url}/{name}") == contents(folder / name)


def test_planning_fetches_no_shard_and_an_epoch_each_once(server, folder, tmp_path):
    most = 4 * max(path.stat().st_size for path in folder.glob("shards/*.h5"))
    bundle = speechpack.open(f"{server.url}/shards", cache_size=most)
    ours = speechpack.batches(bundle, batch_size=2, normalize=True, transcripts=True)
    assert list(server.fetched) == ["index.json"]
    ours[0]
    wait_until(lambda: len(server.fetched) > 2)  # the next shard comes before it is needed
    for batch, local in zip(
        ours, speechpack.batches(folder / "shards", batch_size=2, normalize=True, order="shards"), strict=True
    ):
        assert batch.ids == local.ids and all(np.array_equal(batch[key], local[key]) for key in local)
        assert cached_bytes(tmp_path) <= most or not system.CAN_REPLACE_OPEN_FILES  # there, open files stay listed
    assert set(server.fetched.values()) == {1} and len(server.fetched) == len(list(folder.glob("shards/*")))
    with pytest.warns(UserWarning, match="larger than its cache"):
        speechpack.batches(bundle, batch_size=2, order="random")


def test_what_was_fetched_serves_the_next_program(server):
    for _ in range(2):
        contents(f"{server.url}/shards")
    assert {count for name, count in server.fetched.items() if name.endswith(".h5")} == {1}


@pytest.mark.parametrize("trouble", [500, 404, "hang", "garble"])
def test_a_request_is_tried_again_and_is_then_a_clear_error(server, folder, trouble):
    server.troubles = {"00000.h5": [trouble], "00001.h5": [trouble] * 100}
    bundle = speechpack.open(f"{server.url}/shards", timeout=0.8)
    assert np.array_equal(bundle[0]["audio"], speechpack.open(folder / "shards")[0]["audio"])
    with pytest.raises(speechpack.SpeechpackError, match=r"shards/00001.h5.* \d+ times"):
        list(speechpack.batches(bundle, batch_size=40))
    server.troubles.clear()
    assert len(speechpack.batches(bundle, batch_size=40)[0].ids) == 40


def test_what_is_not_there_and_a_cache_too_small_are_said(server):
    with pytest.raises(speechpack.SpeechpackError, match="no bundle's file"):
        speechpack.open(f"{server.url}/nothing")
    with pytest.raises(speechpack.SpeechpackError, match="cache_size is 30,000"):
        speechpack.open(f"{server.url}/shards", cache_size="30kB")[0]["audio"]


def test_credentials_are_neither_stored_nor_printed(server, tmp_path):
    server.key = SECRET
    bundle = speechpack.open(f"{server.url}/shards", storage_options=LOGIN)
    speechpack.split(bundle, tmp_path / "parts", test=2)
    pickled = pickle.dumps(sequence := speechpack.batches(bundle, batch_size=2))
    assert pickle.loads(pickled)[0].ids == sequence[0].ids
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    server.key, shown = "another", [repr(bundle), repr(sequence)]
    for url in (f"{server.url}/shards", f"http://me:{SECRET}@127.0.0.1:1/a", f"{server.url}/a.h5?key={SECRET}"):
        with pytest.raises(speechpack.SpeechpackError, match="storage_options") as error:
            speechpack.open(url, storage_options=LOGIN)
        assert not error.value.__cause__ and not error.value.__context__
        shown.append(str(error.value))
    assert not any(SECRET.encode() in data for data in [pickled, *stored, *map(str.encode, shown)])


def ids_of(sequence):
    return [id for batch in sequence for id in batch.ids]


@pytest.mark.slow
@pytest.mark.parametrize("method", START_METHODS)
def test_workers_share_one_cache(server, method):
    server.key = SECRET
    bundle = speechpack.open(f"{server.url}/parts/train.h5", storage_options=LOGIN)
    (sequence := speechpack.batches(bundle, batch_size=1, order="shards"))[0]
    with multiprocessing.get_context(method).Pool(3) as pool:
        seen = pool.map(ids_of, [sequence[start::3] for start in range(3)])
    assert sorted(id for ids in seen for id in ids) == bundle.ids
    assert {count for name, count in server.fetched.items() if name.startswith("0")} == {1}


def test_a_changed_folder_is_fetched_only_where_it_changed(server, folder):
    corpus = write_corpus(folder / "changing/c", 30)
    options = {"recipe": with_stores("flac"), "shard_size": "100kB"}
    speechpack.prepare(corpus, folder / "changing/shards", **options)
    contents(url := f"{server.url}/changing/shards")
    first, _, *rest = (corpus / "prompts.tsv").read_text("utf-8").splitlines(keepends=True)
    (corpus / "prompts.tsv").write_text("".join([first, *rest]), "utf-8")
    speechpack.prepare(corpus, folder / "changing/shards", **options)
    server.fetched.clear()
    assert len(contents(url)) == 29
    assert {name for name in server.fetched if name.endswith(".h5")} == {"00000.h5"}


def test_commands_take_an_opened_url(server, folder, tmp_path):
    with speechpack.open(f"{server.url}/shards") as bundle:
        speechpack.import_bundle(bundle, tmp_path / "copy.h5")
        speechpack.inspect(bundle, html=tmp_path / "page.html")
    assert contents(tmp_path / "copy.h5") == contents(folder / "shards")
    assert "u039" in (tmp_path / "page.html").read_text("utf-8")


def test_a_mix_is_evened_without_fetching(server):
    mixed = speechpack.mix({"a": f"{server.url}/shards", "b": f"{server.url}/shards/"}, temperature=2)
    assert len(speechpack.batches(mixed, batch_size=4)) == 20
    assert not any(name.endswith(".h5") for name in server.fetched)


def test_references_come_from_the_shard_that_is_being_read(server, folder):
    shard_of = {id: path for path in (folder / "shards").glob("*.h5") for id in contents(path)}
    with speechpack.open(f"{server.url}/shards") as bundle:
        speaker_of = {own.id: own.speaker for own in bundle}
        epoch = speechpack.batches(bundle, batch_size=4, reference="speaker", order="shards")
        pairs = [pair for batch in epoch for pair in zip(batch.ids, batch.reference_ids, strict=True)]
    alike = Counter((shard_of[id], speaker_of[id]) for id in shard_of)
    assert len(pairs) == 40 and max(alike.values()) > 1
    for id, other in pairs:
        assert id != other and speaker_of[id] == speaker_of[other]
        assert (shard_of[id] == shard_of[other]) == (alike[shard_of[id], speaker_of[id]] > 1)
