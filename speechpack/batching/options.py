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
        rules = {
            "give one of batch_size, max_frames and frames": [
                self.batch_size,
                self.max_frames,
                self.frames,
            ].count(None)
            == 2,
            "chunk, crop, bptt and frames exclude each other": sum(values[key] is not None for key in _WINDOWS) < 2,
            "rank must be below world_size": self.rank < self.world_size,
            "overlap goes with bptt": not self.overlap or self.bptt is not None,
            "chunk_step goes with chunk, and a larger step would lose frames": (self.chunk_step or 0)
            <= (self.chunk or 0),
            "the window must be a multiple of reduction_factor": (self.window or 0) % self.reduction_factor == 0,
            "frames have no time axis, so no reduction_factor or stop_tokens": not self.frames
            or (self.reduction_factor == 1 and not self.stop_tokens),
            f"unknown order {self.order!r}; {hint(self.order, get_args(Order))}": self.order in get_args(Order),
        }
        for problem in (problem for problem, holds in rules.items() if not holds):
            raise UsageError(f"batches: {problem}")

    @property
    def window(self) -> int | None:
        """The frames of each row, where they are fixed."""
        return self.chunk or self.crop or self.bptt

    @property
    def shuffled(self) -> bool:
        return self.order in ("random", "bucketed")

    def random(self, *purpose: int, epoch: int | None = None) -> np.random.Generator:
        """A generator of its own for each purpose, so that no option disturbs another's draw."""
        return np.random.default_rng([self.seed, self.epoch if epoch is None else epoch, *purpose])
