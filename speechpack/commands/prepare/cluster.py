"""Builds shards on a Dask cluster whose workers share a file system with this machine."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from speechpack import kernel
from speechpack.commands.prepare.build import ShardBuilder, ShardResult, shard_folder
from speechpack.commands.prepare.plan import ShardPlan
from speechpack.commands.prepare.pool import Pool
from speechpack.core.errors import SpeechpackError, require
from speechpack.core.terminal import Advance
from speechpack.core.version import __version__
from speechpack.streams.extractor import NUMERICS

_CONNECT_TIMEOUT_S = 15
_LOOK_EVERY_S = 1


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of a cluster whose scheduler, and whose workers so far, have this speechpack."""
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
        yield client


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
        return work and cluster._build_shard(*pickle.loads(work))

    return run_if_alike


def _check(who: str, answer: object) -> None:
    if isinstance(answer, str):
        is_engine = answer.endswith("its kernel")
        advice = f", or set {kernel.VARIABLE}={kernel.NUMPY} on the one that has the kernel" if is_engine else ""
        raise SpeechpackError(
            f"{who} has {answer}, and this machine {_installation()}; install it in the same way on both{advice}"
        )


def _build_shard(plan: ShardPlan, folder: Path, shard: int) -> ShardResult:
    if not folder.is_dir() or not Path(plan.manifest.sounds.location(0).container).exists():
        raise SpeechpackError(f"a Dask worker cannot see the corpus or {folder}; put both on a shared file system")
    return ShardBuilder(plan, shard_folder(folder, shard), Pool(0)).build(lambda count: None)


def _as_completed(client: Any, futures: list[Any], progress: bool) -> Iterator[Any]:
    """Says so whenever the scheduler is left without workers."""
    distributed, waiting, had_workers = require("distributed", "cluster", "--scheduler"), set(futures), True
    while waiting:
        with suppress(TimeoutError):
            distributed.wait(waiting, _LOOK_EVERY_S, "FIRST_COMPLETED")
        done = {future for future in waiting if future.done()}
        yield from done
        waiting -= done
        has_workers = bool(done or client.nthreads())
        if progress and had_workers and not has_workers:
            address = client.scheduler.address
            print(
                f"waiting for workers: the scheduler has none; start one with `dask worker {address}`", file=sys.stderr
            )
        had_workers = has_workers


def build_on_cluster(
    client: Any, plans: Sequence[ShardPlan], folder: Path, advance: Advance, progress: bool
) -> list[ShardResult]:
    """A shard whose worker dies is built again elsewhere, and carries on from its journal."""
    distributed = require("distributed", "cluster", "--scheduler")
    # Plans go as bytes, since Dask would search every utterance for futures.
    futures = [
        client.submit(_remote(), __version__, _installation(), pickle.dumps((plan, folder, shard)), pure=False)
        for shard, plan in enumerate(plans)
    ]
    try:
        with client.as_current():
            for future in _as_completed(client, futures, progress):
                _check("a Dask worker", result := future.result())
                advance(len(result.facts))
        return [future.result() for future in futures]
    except distributed.KilledWorker as error:
        raise SpeechpackError(
            "one shard killed several Dask workers. Run the command without --scheduler: it keeps the finished "
            "work, and sets aside the utterance that causes this"
        ) from error
    except (CancelledError, ConnectionError, distributed.comm.CommClosedError) as error:
        raise SpeechpackError(
            "the Dask scheduler went away; start it again, and the same command carries on"
        ) from error
