"""A ``DataLoader`` that trainers cannot shorten. Only ``Batches.loader`` imports this module, and with it torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torch import distributed
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from speechpack.batching.batch import Batch
from speechpack.batching.options import Options
from speechpack.core.errors import UsageError

_TRIAL_EPOCHS = 8


class Setting(NamedTuple):
    """The options in which one epoch of one rank differs from the user's."""

    epoch: int
    rank: int
    world_size: int
    steps: int


class _Epochs(Dataset[Batch]):
    """The data set. An index says which epoch it is of, so that persistent workers follow too."""

    def __init__(self, plan: Callable[..., Sequence[Batch]], options: Options) -> None:
        self._plan, self._options = plan, options
        self._last: tuple[Setting, Sequence[Batch]] | None = None
        self._steps: dict[int, int] = {}

    def batches(self, setting: Setting) -> Sequence[Batch]:
        if self._last is None or self._last[0] != setting:
            self._last = setting, self._plan(**setting._asdict())
        return self._last[1]

    def setting(self, epoch: int) -> Setting:
        rank, size = self._options.rank, self._options.world_size
        if size == 1 and distributed.is_available() and distributed.is_initialized():
            rank, size = distributed.get_rank(), distributed.get_world_size()
        if size not in self._steps:
            self._steps[size] = self._count_steps(size)
        return Setting(self._options.epoch + epoch, rank, size, self._steps[size])

    def _count_steps(self, size: int) -> int:
        """Trainers ask for the length once, and cut a longer epoch short. So it is that of the longest, with room."""
        options = self._options
        epochs = range(options.epoch, options.epoch + max(_TRIAL_EPOCHS, options.sub_epochs))
        counts = [len(self.batches(Setting(epoch, 0, size, 0))) for epoch in epochs]
        room = max(counts) - min(counts) + bool(options.max_frames and options.shuffled)
        for steps in range(max(counts) + room, max(counts), -1):
            try:
                return min(len(self.batches(Setting(epoch, 0, size, steps))) for epoch in epochs)
            except UsageError:  # there are too few rows
                continue
        return max(counts)

    def __len__(self) -> int:
        return self.setting(0).steps

    def __getitem__(self, index: tuple[Setting, int]) -> Batch:
        return self.batches(index[0])[index[1]]


class _Sampler(DistributedSampler[Any]):
    """Lightning would divide the batches of any other type of sampler among the ranks once more."""

    def __init__(self, epochs: _Epochs) -> None:
        self._epochs, self.epoch, self.shuffle = epochs, 0, False

    def __len__(self) -> int:
        return len(self._epochs)

    def __iter__(self) -> Iterator[tuple[Setting, int]]:
        setting = self._epochs.setting(self.epoch)
        if (count := len(self._epochs.batches(setting))) > setting.steps:
            raise UsageError(
                f"epoch {setting.epoch} has {count} batches, and the loader's length is {setting.steps}; make a new "
                "loader for each epoch, or use batch_size"
            )
        return ((setting, number) for number in range(count))


class _Loader(DataLoader[Batch]):
    sampler: _Sampler

    def set_epoch(self, epoch: int) -> None:
        """The Hugging Face Trainer calls this, and Lightning the sampler's."""
        self.sampler.set_epoch(epoch)


def new_loader(plan: Callable[..., Sequence[Batch]], options: Options, loader_options: dict[str, Any]) -> Any:
    if taken := loader_options.keys() & {"batch_size", "shuffle", "sampler", "batch_sampler", "drop_last"}:
        raise UsageError(f"loader: the batches decide `{min(taken)}`; leave it out here")
    epochs = _Epochs(plan, options)
    return _Loader(epochs, batch_size=None, sampler=_Sampler(epochs), **loader_options)
