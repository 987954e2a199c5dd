"""The options of ``speechpack.batches``, checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from speechpack.core.errors import UsageError, at_least, hint

Order: TypeAlias = Literal["stored", "ascending", "descending", "random", "bucketed"]
_WINDOWS = ("chunk", "crop", "bptt", "frames")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The validated arguments of ``speechpack.batches``."""

    batch_size: int | None
    max_frames: int | None
    streams: tuple[str, ...] | None
    order: Order
    sort_by: str
    seed: int
    epoch: int
    drop_last: bool
    ids: tuple[str, ...] | None
    sub_epochs: int
    max_total_frames: int | None
    rank: int
    world_size: int
    time_first: bool
    one_hot: bool | tuple[str, ...]
    pad: float | Mapping[str, float] | None
    reduction_factor: int
    stop_tokens: bool
    context: int
    chunk: int | None
    chunk_step: int | None
    crop: int | None
    bptt: int | None
    overlap: int
    frames: int | None
    buffer_frames: int

    def __post_init__(self) -> None:
        values: dict[str, Any] = vars(self)
        counts = (
            "batch_size",
            "max_frames",
            "sub_epochs",
            "max_total_frames",
            "world_size",
            "reduction_factor",
        )
        at_least(1, **{key: values[key] for key in (*counts, *_WINDOWS, "chunk_step", "buffer_frames")})
        at_least(0, **{key: values[key] for key in ("seed", "epoch", "rank", "context", "overlap")})
        if [self.batch_size, self.max_frames, self.frames].count(None) != 2:
            raise UsageError("batches: give one of batch_size, max_frames and frames")
        if sum(values[key] is not None for key in _WINDOWS) > 1:
            raise UsageError("batches: chunk, crop, bptt and frames exclude each other")
        if self.rank >= self.world_size:
            raise UsageError("batches: rank must be below world_size")
        if self.overlap and self.bptt is None:
            raise UsageError("batches: overlap needs bptt")
        if (self.chunk_step or 0) > (self.chunk or 0):
            raise UsageError("batches: chunk_step needs chunk, and a step larger than chunk would lose frames")
        if (self.window or 0) % self.reduction_factor != 0:
            raise UsageError("batches: the window must be a multiple of reduction_factor")
        if self.frames and (self.reduction_factor != 1 or self.stop_tokens):
            raise UsageError("batches: frames have no time axis, so reduction_factor and stop_tokens cannot be used")
        if self.order not in get_args(Order):
            raise UsageError(f"batches: unknown order {self.order!r}; {hint(self.order, get_args(Order))}")

    @property
    def window(self) -> int | None:
        """The frames of each row, where they are fixed."""
        return self.chunk or self.crop or self.bptt

    @property
    def shuffled(self) -> bool:
        return self.order in ("random", "bucketed")

    def random(self, *purpose: int, epoch: int | None = None) -> np.random.Generator:
        """A separate random generator for each purpose, so that one option does not change another's random choices."""
        return np.random.default_rng([self.seed, self.epoch if epoch is None else epoch, *purpose])
