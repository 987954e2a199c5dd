"""The options of ``speechpack.batches``, checked against each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from speechpack.core.errors import UsageError, at_least, hint

Order: TypeAlias = Literal["stored", "ascending", "descending", "random", "bucketed", "shards"]
_WINDOWS = ("chunk", "crop", "bptt", "frames")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The validated arguments of ``speechpack.batches``."""

    batch_size: int | None
    max_frames: int | None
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
    max_batch_size: int | None = None
    pad_to: Mapping[str, int] = field(default_factory=dict)
    skip_long: bool = False
    balance_ranks: bool = False
    reference: str | None = None
    transcripts: bool = False
    columns: tuple[str, ...] = ()
    transform: tuple[Callable[..., Any], ...] = ()
    has_ranks: bool = False
    """Whether ``world_size`` was given."""
    steps: int = 0
    """The least number of batches for each rank. A ``DataLoader`` needs the same in every epoch."""

    def __post_init__(self) -> None:
        values: dict[str, Any] = vars(self)
        counts = (
            "batch_size",
            "max_frames",
            "max_batch_size",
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
        if self.order == "shards" and self.balance_ranks:
            raise UsageError("batches: with order='shards' each rank keeps to its own shards; leave balance_ranks out")
        self._check_rows()

    def _check_rows(self) -> None:
        at_least(1, **{f"pad_to for {name!r}": length for name, length in self.pad_to.items()})
        pads = self.pad.values() if isinstance(self.pad, Mapping) else [self.pad]
        if not all(pad is None or np.ndim(pad) == 0 for pad in pads):
            raise UsageError("batches: pad takes one number, or a dict with one for each stream")
        if self.max_batch_size and not self.max_frames:
            raise UsageError("batches: max_batch_size goes with max_frames; alone, write batch_size")
        if self.skip_long and not self.pad_to and (not self.max_frames or self.window):
            raise UsageError("batches: skip_long needs max_frames or pad_to to say what is long, and no window")
        if self.sort_by in self.pad_to and (self.window or self.pad_to[self.sort_by] % self.reduction_factor):
            raise UsageError("batches: pad_to must be a multiple of reduction_factor, and a window has its own length")
        if self.reference not in (None, "speaker"):
            raise UsageError(f"batches: reference takes 'speaker', not {self.reference!r}")
        if self.frames and (self.transform or self.reference or self.pad_to or self.transcripts or self.columns):
            raise UsageError("batches: frames cannot go with transform, reference, pad_to, transcripts or columns")

    @property
    def whole_epoch(self) -> int:
        return self.epoch // self.sub_epochs

    @property
    def window(self) -> int | None:
        """The frames of each row, where they are fixed."""
        return self.chunk or self.crop or self.bptt

    @property
    def keeps_batches_whole(self) -> bool:
        """Whether each has just the size that was asked for, so that none may be halved."""
        return self.drop_last and not self.max_frames and not self.bptt

    @property
    def shuffled(self) -> bool:
        return self.order in ("random", "bucketed", "shards")

    def random(self, *purpose: int, epoch: int | None = None) -> np.random.Generator:
        """A separate random generator for each purpose, so that one option does not change another's random choices."""
        return np.random.default_rng([self.seed, self.epoch if epoch is None else epoch, *purpose])
