"""Holds Ctrl-C back while a C library calls Python, since the library would drop the exception."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """A Ctrl-C within the block takes effect at its end."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)


def between_interrupts(items: Iterable[T]) -> Iterator[T]:
    """Yield items, and let Ctrl-C take effect only between the making of one and the next."""
    iterator = iter(items)
    while True:
        with interrupt_deferred():
            taken = list(islice(iterator, 1))
        if not taken:
            return
        yield taken[0]
