"""``speechpack.prefetch``: the next batches are read while the model works."""

import queue
import sys
import threading
from collections.abc import Generator, Iterable
from typing import Any, TypeVar

from speechpack.core.errors import at_least

T = TypeVar("T")


def prefetch(batches: Iterable[T], depth: int = 2) -> Generator[T, None, None]:
    """Yield the same items, while a thread reads ahead.

    The thread's errors are raised here, and it ends when this generator is closed or dropped.

    Args:
        batches: Any iterable, such as the result of `speechpack.batches`.
        depth: The most items to read ahead.
    """
    at_least(1, depth=depth)
    return _prefetched(batches, depth)


def _prefetched(batches: Iterable[T], depth: int) -> Generator[T, None, None]:
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room, stopped = threading.Semaphore(depth), threading.Event()

    def read() -> None:
        try:
            items = iter(batches)
            while room.acquire() and not stopped.is_set():
                ready.put((next(items), None))
        except BaseException as error:  # the end of the items, too
            ready.put((None, error))

    thread = threading.Thread(target=read, name="speechpack-prefetch", daemon=True)
    thread.start()
    try:
        while True:
            item, error = ready.get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            room.release()
            yield item
    finally:
        stopped.set()
        room.release()
        if thread is not threading.current_thread() and not sys.is_finalizing():
            thread.join()
