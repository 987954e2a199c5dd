"""Worker processes that may die, and that never outlive their parent."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any, Protocol, Self, TypeVar

from speechpack.core.arrays import keep_heap, one_blas_thread
from speechpack.core.errors import Fault, SpeechpackError
from speechpack.storage import system

T = TypeVar("T", covariant=True)
R = TypeVar("R")


class Items(Protocol[T]):
    """A batch of work."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[T]: ...

    def __getitem__(self, part: slice, /) -> Self: ...


B = TypeVar("B", bound=Items[Any])

_MAX_DEATHS_IN_A_ROW = 20
_WAKE_EVERY_S = 0.2  # on Windows, Ctrl-C does not end a wait


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    import loky  # here, since workers and runs that are given `jobs` do not need it

    return int(loky.cpu_count())


def _tune_process() -> None:
    one_blas_thread()
    keep_heap()


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the MP3 decoder prints there; errors come back as values
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _tune_process()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned worker would run the user's script again, of which it needs nothing."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class Pool:
    """Runs a function on batches of items: in this process, if ``jobs`` is 0 or child processes are forbidden."""

    def __init__(self, jobs: int) -> None:
        self.jobs = 0 if multiprocessing.current_process().daemon else min(jobs, system.MAX_WORKERS)
        self._executor: ProcessPoolExecutor | None = None
        self._deaths = 0
        self.needed_paths: list[str] = []
        """What a worker on another machine must be able to see."""
        if not self.jobs:
            _tune_process()

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        if self.jobs and self._executor is None:
            context = multiprocessing.get_context("fork" if system.is_safe_to_fork() else "spawn")
            self._executor = ProcessPoolExecutor(self.jobs, context, _start_worker)
            # A child that collected this process's garbage could wait for ever on threads that it does not have.
            was_frozen = gc.get_freeze_count()
            gc.freeze()
            try:
                self._submit(len, [0])  # an executor starts its workers when it first has work
            finally:
                if not was_frozen:
                    gc.unfreeze()

    def stop(self) -> None:
        if executor := self._executor:
            self._executor = None
            for process in list(executor._processes.values()):
                process.kill()
            executor.shutdown(cancel_futures=True)

    def _submit(self, work: Callable[[B], R], batch: B) -> Future[R]:
        self.start()
        assert self._executor is not None
        try:
            with _main_hidden():
                return self._executor.submit(work, batch)
        except BrokenProcessPool as error:
            failed: Future[R] = Future()
            failed.set_exception(error)
            return failed

    def map(self, work: Callable[[Any], Sequence[R]], batches: Iterable[Items[T]]) -> Iterator[tuple[T, R | Fault]]:
        """Yield each item with its result, in any order. An item that kills its worker gets a fault."""
        for batch, results in self.map_batches(work, batches):
            yield from zip(batch, [results] if isinstance(results, Fault) else results, strict=True)

    def map_batches(self, work: Callable[[B], R], batches: Iterable[B]) -> Iterator[tuple[B, R | Fault]]:
        """The same for work that gives one result for a whole batch. A batch that gets a fault has just one item."""
        batches = iter(batches)
        if not self.jobs:
            yield from ((batch, work(batch)) for batch in batches)
        running: dict[Future[R], B] = {}
        while True:
            running |= {self._submit(work, batch): batch for batch in islice(batches, 2 * self.jobs - len(running))}
            if not running:
                return
            for future in wait(running, _WAKE_EVERY_S, FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenProcessPool):
                    self.stop()
                    yield from self._one_at_a_time(work, deque(running.values()))
                    running.clear()
                    break
                yield running.pop(future), future.result()

    def _one_at_a_time(self, work: Callable[[B], R], suspects: deque[B]) -> Iterator[tuple[B, R | Fault]]:
        """Run again what was under way when a worker died, halving any batch that kills one again."""
        while suspects:
            batch = suspects.popleft()
            try:
                results = self._submit(work, batch).result()
            except BrokenProcessPool:
                self.stop()
                if len(batch) > 1:
                    suspects.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
                    continue
                self._deaths += 1
                if self._deaths > _MAX_DEATHS_IN_A_ROW:
                    raise SpeechpackError("every worker dies, whatever it is given; check the memory limit") from None
                yield batch, Fault("worker_died", "it killed its worker twice; check the file and the memory limit")
            else:
                self._deaths = 0
                yield batch, results
