"""A ``DataLoader`` that trainers cannot shorten. Only ``Batches.loader`` imports this module, and with it torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from torch import distributed
from torch.utils.data import DataLoader, Dataset, DistributedSampler, default_convert

from speechpack.core.errors import UsageError
from speechpack.training.batch import Batch
from speechpack.training.options import Options

_LEAST_TRIALS, _MOST_TRIALS, _TRIAL_UTTERANCES = 4, 100, 100_000  # the epochs of a small corpus vary more


class Setting(NamedTuple):
    """The options in which one epoch of one rank differs from the user's."""

    epoch: int
    rank: int
    world_size: int
    steps: int


class _Epochs(Dataset[Batch]):
    """The data set. An index says which epoch it is of, so that persistent workers follow too."""

    def __init__(self, plan: Callable[..., Sequence[Batch]], options: Options, utterances: int) -> None:
        self._plan, self._options, self.drops_last = plan, options, options.drop_last
        self._trials = min(max(_TRIAL_UTTERANCES // utterances, _LEAST_TRIALS), _MOST_TRIALS)
        self._last: tuple[Setting, Sequence[Batch]] | None = None
        self._steps: dict[int, int] = {}

    def batches(self, setting: Setting) -> Sequence[Batch]:
        if self._last is None or self._last[0] != setting:
            self._last = setting, self._plan(**setting._asdict())
        return self._last[1]

    def setting(self, epoch: int) -> Setting:
        rank, size = self._options.rank, self._options.world_size
        if not self._options.has_ranks and distributed.is_available() and distributed.is_initialized():
            rank, size = distributed.get_rank(), distributed.get_world_size()
        if size not in self._steps:
            self._steps[size] = self._count_steps(size)
        return Setting(self._options.epoch + epoch, rank, size, self._steps[size])

    def _count_steps(self, size: int) -> int:
        """Trainers ask for the length once, and rely on it. So it is that of the longest epoch, with room."""
        options = self._options
        epochs = range(options.epoch, options.epoch + max(self._trials, options.sub_epochs))
        counts = [len(self.batches(Setting(epoch, 0, size, 0))) for epoch in epochs]
        room = 2 * (max(counts) - min(counts)) + bool(options.max_frames and options.shuffled)
        if not room or options.keeps_batches_whole:
            return max(min(counts), 1)
        return max(len(self.batches(Setting(epoch, 0, size, max(counts) + room))) for epoch in epochs)

    def __len__(self) -> int:
        return self.setting(0).steps

    def __getitem__(self, index: tuple[Setting, int] | int) -> Batch:
        """An epoch whose batches cannot be halved to reach the length begins again. A plain number is of the first."""
        setting, number = (self.setting(0), index) if isinstance(index, int) else index
        batches = self.batches(setting)
        return batches[number % len(batches)]


class _Sampler(DistributedSampler[Any]):
    """Lightning would divide the batches of any other type of sampler among the ranks once more."""

    def __init__(self, epochs: _Epochs) -> None:
        self._epochs, self.epoch, self.first, self.shuffle = epochs, 0, 0, False

    def __len__(self) -> int:
        return len(self._epochs)

    def __iter__(self) -> Iterator[tuple[Setting, int]]:
        setting = self._epochs.setting(self.epoch)
        count = len(self._epochs.batches(setting))
        if not count or (count > setting.steps and not self._epochs.drops_last):
            raise UsageError(
                f"epoch {setting.epoch} has {count} batches, and the loader's length is {setting.steps}; make a new "
                "loader for each epoch, or use batch_size"
            )
        return ((setting, number) for number in range(self.first, setting.steps))


class _Loader(DataLoader[Batch]):
    """For its ``overfit_batches``, Lightning makes another one of these, with a plain sampler."""

    sampler: _Sampler
    _done = 0
    _resumed: dict[str, int] | None = None

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        """It starts only when a batch is wanted, since a Lightning that resumes sets the epoch after this call."""
        resumed, self._resumed = self._resumed, None
        is_resumed = resumed and resumed["epoch"] == getattr(self.sampler, "epoch", None)
        self._done = self.sampler.first = resumed["done"] if resumed and is_resumed else 0
        for batch in super().__iter__():
            self._done += 1
            yield batch

    def state_dict(self) -> dict[str, int]:
        """Lightning keeps this in its checkpoints."""
        return {"epoch": getattr(self.sampler, "epoch", 0), "done": self._done}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._resumed = state

    def set_epoch(self, epoch: int) -> None:
        """The Hugging Face Trainer calls this, and Lightning the sampler's."""
        self.sampler.set_epoch(epoch)


def _the_only(finish: Callable[[Batch], Any], batches: list[Batch]) -> Any:
    return finish(batches[0])


def new_loader(
    plan: Callable[..., Sequence[Batch]], options: Options, utterances: int, loader_options: dict[str, Any]
) -> Any:
    if taken := loader_options.keys() & {"batch_size", "shuffle", "sampler", "batch_sampler", "drop_last"}:
        raise UsageError(f"loader: the batches decide `{min(taken)}`; leave it out here")
    epochs = _Epochs(plan, options, utterances)
    # Each "batch" of the DataLoader is one of ours. With batch_size=None, accelerate could not skip any to resume.
    finish = partial(_the_only, loader_options.pop("collate_fn", None) or default_convert)
    loader = _Loader(epochs, batch_size=1, sampler=_Sampler(epochs), collate_fn=finish, **loader_options)
    vars(loader.batch_sampler)["set_epoch"] = loader.sampler.set_epoch  # a Trainer that resumes keeps only this part
    return loader
