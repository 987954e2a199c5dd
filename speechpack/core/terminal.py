"""What a run shows in a terminal, and takes from it: users' text, progress and Ctrl-C."""

import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeAlias, TypeVar

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Show control characters, and those that change the writing direction, as escapes.

    >>> printable("red\x1b[31m")
    'red\\x1b[31m'
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


Advance: TypeAlias = Callable[[float], object]

_LOG_EVERY_S = 30


@contextmanager
def show_progress(what: str, total: int | None, *, shown: bool, unit: str = " utterances") -> Iterator[Advance]:
    """Yield a function to call with each number of units done. The unit "B" is shown as kB, MB and so on."""
    if shown and sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would be running when workers are forked
        is_scaled = unit in ("B", " s")
        with tqdm(desc=what, total=total, unit=unit, unit_scale=is_scaled, leave=False, delay=0.3) as bar:
            yield bar.update
        return
    done, last = 0.0, time.monotonic()

    def advance(count: float) -> None:
        nonlocal done, last
        done += count
        if shown and time.monotonic() - last > _LOG_EVERY_S:
            last = time.monotonic()
            print(f"{what}: {done:,.0f}{f' of {total:,}' if total else ''} {unit.strip()}", file=sys.stderr, flush=True)

    yield advance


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
