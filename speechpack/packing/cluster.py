"""Builds shards on a Dask cluster whose workers share a file system with this machine."""

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from speechpack import kernel
from speechpack.audio.source import container_of
from speechpack.core.errors import SpeechpackError, require
from speechpack.core.progress import Advance
from speechpack.core.version import __version__
from speechpack.packing.building import ShardBuilder, ShardResult, shard_folder
from speechpack.packing.pool import Pool
from speechpack.packing.shard_plan import ShardPlan
from speechpack.streams.extractor import NUMERICS

_CONNECT_TIMEOUT_S = 15


@contextmanager
def connect(address: str) -> Iterator[Any]:
    distributed = require("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpeechpackError(f"no Dask scheduler answers at {address}; start one with `dask scheduler`") from error
    with client:
        yield client


def _installation() -> str:
    """What the client and every worker must share for the bytes to be the same. The instruction set may differ."""
    return f"speechpack {__version__} (numerics {NUMERICS}) {'with' if kernel.choose() else 'without'} its kernel"


def _build_shard(installation: str, plan: bytes, folder: Path, shard: int) -> ShardResult:
    if installation != _installation():
        raise SpeechpackError(
            f"a Dask worker has {_installation()}, and this machine {installation}; install it in the same way on "
            f"both, or set {kernel.VARIABLE}={kernel.NUMPY} on the one that has the kernel"
        )
    unpacked: ShardPlan = pickle.loads(plan)
    if not folder.is_dir() or not Path(container_of(unpacked.utterances[0].location)).exists():
        raise SpeechpackError(f"a Dask worker cannot see the corpus or {folder}; put both on a shared file system")
    return ShardBuilder(unpacked, shard_folder(folder, shard), Pool(0)).build(lambda count: None)


def build_on_cluster(client: Any, plans: Sequence[ShardPlan], folder: Path, advance: Advance) -> list[ShardResult]:
    """A shard whose worker dies is built again elsewhere, and carries on from its journal."""
    distributed = require("distributed", "cluster", "--scheduler")
    # Plans go as bytes, since Dask would search every utterance for futures.
    futures = [
        client.submit(_build_shard, _installation(), pickle.dumps(plan), folder, shard, pure=False)
        for shard, plan in enumerate(plans)
    ]
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            advance(len(future.result().facts))
        return [future.result() for future in futures]
    except distributed.KilledWorker as error:
        raise SpeechpackError(
            "one shard killed several Dask workers. Run the command without --scheduler: it keeps the finished "
            "work, and sets aside the utterance that causes this"
        ) from error
    except CancelledError as error:
        raise SpeechpackError(
            "the Dask scheduler went away; start it again, and the same command carries on"
        ) from error
