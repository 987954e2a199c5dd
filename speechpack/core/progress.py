"""Progress on stderr: a bar on a terminal, and an occasional line in a batch job's log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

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
