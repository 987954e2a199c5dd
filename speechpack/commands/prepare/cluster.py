"""A Dask cluster as a pool. Its workers share a file system with this machine."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from speechpack import kernel
from speechpack.commands.prepare.pool import B, Pool, R
from speechpack.core.errors import Fault, SpeechpackError, require
from speechpack.core.version import __version__
from speechpack.streams.extractor import NUMERICS

_CONNECT_TIMEOUT_S = 15
_LOOK_EVERY_S = 1
_BATCHES_IN_A_TASK = 8


@contextmanager
def connect(address: str, work_folder: Path, progress: bool) -> Iterator[Pool]:
    """A cluster whose scheduler, and whose workers so far, have this speechpack."""
    distributed = require("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpeechpackError(f"no Dask scheduler answers at {address}; start one with `dask scheduler`") from error
    with client:
        ask = _remote()
        _check(f"the Dask scheduler at {address}", client.run_on_scheduler(ask, __version__, None))
        for worker, answer in client.run(ask, __version__, _installation(), on_error="ignore").items():
            _check(f"the Dask worker at {worker}", answer)
        yield _Cluster(client, work_folder, progress)


def _installation() -> str:
    """What the client and every worker must share for the bytes to be the same. The instruction set may differ."""
    return f"speechpack {__version__} (numerics {NUMERICS}) {'with' if kernel.choose() else 'without'} its kernel"


def _remote() -> Callable[..., Any]:
    """An inner function is sent as code and not by its name, so it also runs where speechpack is missing."""

    def run_if_alike(version: str, installation: str | None, work: bytes | None = None) -> Any:
        """Returns what the machine has, as a text, if that differs. Otherwise, the result of the pickled work."""
        try:
            if (own_version := import_module("speechpack").__version__) != version:  # every release has it there
                return f"speechpack {own_version}"
            from speechpack.commands.prepare import cluster  # a global name would be imported before this check

            if installation not in (None, cluster._installation()):
                return cluster._installation()
        except Exception as error:
            return f"no working speechpack ({error})"
        return work and cluster._run(*pickle.loads(work))

    return run_if_alike


def _check(who: str, answer: object) -> None:
    if isinstance(answer, str):
        is_engine = answer.endswith("its kernel")
        advice = f", or set {kernel.VARIABLE}={kernel.NUMPY} on the one that has the kernel" if is_engine else ""
        raise SpeechpackError(
            f"{who} has {answer}, and this machine {_installation()}; install it in the same way on both{advice}"
        )


def _run(work: Callable[[Any], R], batches: Sequence[Any], paths: Sequence[str]) -> list[R]:
    """A worker that does not see the ``paths`` would take every file for missing."""
    if missing := [path for path in paths if not os.path.exists(path)]:
        advice = "put the corpus and the output on a shared file system"
        raise SpeechpackError(f"a Dask worker cannot see {missing[0]}; {advice}")
    return list(map(work, batches))


class _Cluster(Pool):
    """The work of a worker that dies is done again elsewhere, and a shard then carries on from its journal."""

    def __init__(self, client: Any, work_folder: Path, progress: bool) -> None:
        super().__init__(1)
        self._client, self._work_folder, self._progress = client, work_folder, progress
        self._distributed = require("distributed", "cluster", "--scheduler")
        self._count_workers()

    def _count_workers(self) -> bool:
        """Returns whether there are any."""
        threads = sum(self._client.nthreads().values())
        self.jobs = max(threads, 1)
        return bool(threads)

    def map_batches(self, work: Callable[[B], R], batches: Iterable[B]) -> Iterator[tuple[B, R | Fault]]:
        try:
            with self._client.as_current():
                yield from self._results(work, _in_tasks(batches))
        except self._distributed.KilledWorker as error:
            raise SpeechpackError(
                "one shard killed several Dask workers. Run the command without --scheduler: it keeps the finished "
                "work, and sets aside the utterance that causes this"
            ) from error
        except (CancelledError, ConnectionError, self._distributed.comm.CommClosedError) as error:
            raise SpeechpackError(
                "the Dask scheduler went away; start it again, and the same command carries on"
            ) from error

    def _results(self, work: Callable[[B], R], tasks: Iterator[list[B]]) -> Iterator[tuple[B, R]]:
        """Says so whenever the scheduler is left without workers."""
        running: dict[Any, list[B]] = {}
        had_workers = True
        while True:
            running |= {self._send(work, own): own for own in islice(tasks, max(2 * self.jobs - len(running), 0))}
            if not running:
                return
            with suppress(TimeoutError):
                self._distributed.wait(list(running), _LOOK_EVERY_S, "FIRST_COMPLETED")
            done = [future for future in running if future.done()]
            for future in done:
                _check("a Dask worker", results := future.result())
                yield from zip(running.pop(future), results, strict=True)
            has_workers = self._count_workers() or bool(done)
            if self._progress and had_workers and not has_workers:
                advice = f"start one with `dask worker {self._client.scheduler.address}`"
                print(f"waiting for workers: the scheduler has none; {advice}", file=sys.stderr)
            had_workers = has_workers

    def _send(self, work: Callable[[B], R], batches: list[B]) -> Any:
        """It goes as bytes, since Dask would search every utterance for futures."""
        task = pickle.dumps((work, batches, [os.fspath(self._work_folder), *self.needed_paths]))
        return self._client.submit(_remote(), __version__, _installation(), task, pure=False)


def _in_tasks(batches: Iterable[B]) -> Iterator[list[B]]:
    """A task costs Dask some 10 ms, so batches of utterances go several at a time. A shard is a batch of one."""
    task: list[B] = []
    for batch in batches:
        task.append(batch)
        if len(batch) == 1 or len(task) == _BATCHES_IN_A_TASK:
            yield task
            task = []
    yield from [task] * bool(task)
