"""Failed writes, kills and full disks: no output is ever half written, and the next run carries on."""

import errno
import gc
import itertools
import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest
from helpers import (
    COMMAND,
    IS_WINDOWS,
    STORES,
    files_in,
    limited,
    on_posix,
    reasons,
    run_process,
    speech,
    wait_until,
    with_stores,
    write,
    write_audio,
    write_corpus,
)

import speechpack
from speechpack.commands.prepare import command, pool, worker
from speechpack.storage import system
from speechpack.storage.workspace import Workspace


@contextmanager
def failing(number):
    """Make the Nth write, sync, rename or removal fail. Yields the count."""
    calls = SimpleNamespace(value=0)

    def wrapped(real):
        def call(*arguments, **options):
            calls.value += 1
            if calls.value == number:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(system, "pwrite", wrapped(system.pwrite))
        for name in ("write", "fsync", "replace", "ftruncate", "unlink"):
            patch.setattr(os, name, wrapped(getattr(os, name)))
        yield calls


def published(folder):
    return {name: data for name, data in files_in(folder).items() if ".partial" not in name}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "store"),
    [
        *itertools.product(["prepare", "shards", "split"], ["plain"]),
        *itertools.product(["prepare"], STORES),
        *[("shards", "flac"), ("split", "compact"), ("no-copy", "source")],
    ],
)
def test_every_failing_write_leaves_old_or_new_and_the_next_run_succeeds(tmp_path, monkeypatch, job, store):
    # Hundreds of runs follow, so they neither fork nor wait for the disk.
    monkeypatch.setattr(command, "Pool", lambda jobs: pool.Pool(0))
    monkeypatch.setattr(os, "fsync", os.fstat)
    corpus = write_corpus(tmp_path / "c", 3 if job in ("split", "no-copy") else 2)
    options = {
        "recipe": "waveform" if store == "plain" else with_stores(store),
        "jobs": 1,
        "overrides": ["streams.text=null"],
    }
    speechpack.prepare(corpus, tmp_path / "all.h5", **options)

    def make(folder, is_new):
        if job in ("split", "no-copy"):
            sizes = {"test": 1} if is_new else {"test": 1, "dev": 1}
            return speechpack.split(
                tmp_path / "all.h5", folder, **sizes, seed=is_new, forget=True, no_copy=job != "split"
            )
        return speechpack.prepare(corpus, folder / "out", shard_size="1kB" if job == "shards" else None, **options)

    make(tmp_path / "old", False)
    write_audio(corpus / "wavs/u000.wav", speech(0.3, 50))
    make(tmp_path / "new", True)
    old, new, work = files_in(tmp_path / "old"), files_in(tmp_path / "new"), tmp_path / "work"
    for number in itertools.count(1, 1 if store == "plain" or job == "prepare" else 7):  # most write the structure
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(tmp_path / "old", work)
        with failing(number) as calls:
            try:
                make(work, True)
            except speechpack.SpeechpackError as error:
                assert "No space left" in str(error)
        left = published(work)
        assert left.items() <= old.items() or left.items() <= new.items(), number
        if job == "prepare" or "out/index.json" in left:
            assert left in (old, new), number
        make(work, True)
        assert files_in(work) == new, number
        if calls.value < number:
            break
    assert number > 30


@pytest.fixture(scope="module")
def slow_job(tmp_path_factory):
    """A command that takes a second or so, and the bundle that it makes."""
    folder = tmp_path_factory.mktemp("slow")
    for number in range(60):
        write_audio(folder / f"c/u{number:02}.wav", speech(5, number))
    arguments = [
        "prepare",
        folder / "c",
        "--set",
        "streams.mel.hop=16",
        "--set",
        "streams.mel.n_mels=8",
        "--set",
        "streams.mel.n_fft=4096",
        "--json",
        "-j",
        "2",
    ]
    whole = tmp_path_factory.mktemp("whole") / "out.h5"  # as far from the corpus as each test's own output
    assert run_process(*arguments, "-o", whole).returncode == 0
    return arguments, whole.read_bytes()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", [pytest.param("interrupt", marks=on_posix), "kill"])
def test_a_stopped_run_carries_on_and_no_worker_outlives_it(slow_job, tmp_path, how):
    arguments, whole = slow_job
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments), "-o", tmp_path / "out.h5"],
        stderr=subprocess.PIPE,
        preexec_fn=None if IS_WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: sum(path.stat().st_size for path in tmp_path.rglob("*.journal")) > 4000)
    workers = psutil.Process(process.pid).children()
    process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode in ((1, -9) if how == "kill" else (130,))
    assert len(workers) == 2
    wait_until(lambda: all(map(is_gone, workers)))
    assert not (tmp_path / "out.h5").exists()
    assert 0 < json.loads(run_process(*arguments, "-o", tmp_path / "out.h5").stdout)["reused"] < 60
    assert os.listdir(tmp_path) == ["out.h5"] and (tmp_path / "out.h5").read_bytes() == whole


@pytest.mark.slow
@pytest.mark.parametrize("store", STORES)
def test_a_run_with_any_store_carries_on_after_each_of_several_kills(slow_job, tmp_path, store):
    changes = ["--set", f"streams.{STORES[store]}.store={store}"]
    arguments = [*slow_job[0], "--set", "streams.audio={kind: waveform, dtype: int16}", *changes, "--limit", 30]
    assert run_process(*arguments, "-o", tmp_path / "whole/out.h5").returncode == 0
    for pattern in ("*.journal", "*.rows"):
        with subprocess.Popen([*COMMAND, *map(str, arguments), "-o", tmp_path / "kills/out.h5"]) as process:
            wait_until(lambda: process.poll() is not None or any(map(holds_something, tmp_path.rglob(pattern))))  # noqa: B023
            process.kill()
    assert json.loads(run_process(*arguments, "-o", tmp_path / "kills/out.h5").stdout)["reused"] > 0
    assert files_in(tmp_path / "kills") == files_in(tmp_path / "whole")


def holds_something(path):
    with suppress(FileNotFoundError):
        return path.stat().st_size > 1000
    return False


@pytest.mark.slow
@pytest.mark.parametrize("short_by", [5_000_000, 3000])
@on_posix
def test_a_full_disk_is_a_clear_error_and_costs_no_finished_work(slow_job, tmp_path, short_by):
    arguments, whole = slow_job
    limit = len(whole) - short_by
    full = run_process(
        *arguments,
        "-o",
        tmp_path / "out.h5",
        **limited("FSIZE", limit),
    )
    assert full.returncode == 1 and "carries on" in full.stderr and "Traceback" not in full.stderr
    assert not (tmp_path / "out.h5").exists()
    assert json.loads(run_process(*arguments, "-o", tmp_path / "out.h5").stdout)["reused"] > 20
    assert files_in(tmp_path) == {"out.h5": whole}


def test_resuming_trusts_neither_old_rows_nor_old_sources(corpus, tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(speechpack.SpeechpackError):
        patch.setattr(os, "replace", lambda *paths: os.rename("", ""))
        speechpack.prepare(corpus, tmp_path / "a/out.h5")
    with next(tmp_path.rglob("*.rows")).open("r+b") as draft:
        draft.seek(5000)
        draft.write(b"lost in a power cut")
    write_audio(corpus / "wavs/u005.wav", speech(0.6, 99))
    assert speechpack.prepare(corpus, tmp_path / "a/out.h5")["reused"] == 4
    speechpack.prepare(corpus, tmp_path / "b/out.h5")
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")


@pytest.mark.parametrize("always", [True, False])
@pytest.mark.slow
@on_posix
def test_a_dying_worker_costs_only_the_utterance_that_kills_it(tmp_path, monkeypatch, always):
    corpus, measure = write_corpus(tmp_path / "c", 12), worker.measure_quality
    write_audio(corpus / "wavs/u007.wav", speech(1))

    def deadly(samples, *others):
        if len(samples) == 16000 and (always or not (tmp_path / "died").exists()):
            write(tmp_path / "died", "")
            os.kill(os.getpid(), signal.SIGKILL)
        return measure(samples, *others)

    monkeypatch.setattr(worker, "measure_quality", deadly)
    report = speechpack.prepare(corpus, tmp_path / "out.h5", jobs=2)
    assert reasons(report) == ({"u007": "worker_died"} if always else {})
    assert (tmp_path / "died").exists() and report["reused"] == 0
    assert speechpack.inspect(tmp_path / "out.h5", verify=True)["ok"]


def test_a_second_run_is_told_that_the_output_is_in_use(corpus, tmp_path):
    with Workspace(tmp_path / "out.h5"):
        result = run_process("prepare", corpus, "-o", tmp_path / "out.h5")
    assert result.returncode == 1 and "in use" in result.stderr


@pytest.mark.slow
@on_posix
def test_workers_do_not_collect_their_parents_garbage(tmp_path):
    class Garbage:
        def __del__(self):
            write(tmp_path / str(os.getpid()), "")

    gc.disable()
    try:
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        with pool.Pool(1) as workers:
            assert len(list(workers.map(collect, [[0]]))) == 1
    finally:
        gc.enable()
    gc.collect()
    assert os.listdir(tmp_path) == [str(os.getpid())]


def collect(batch):
    return [gc.collect()]
