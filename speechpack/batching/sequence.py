"""``speechpack.batches``: an epoch as an immutable sequence."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

from speechpack.batching.batch import Batch
from speechpack.batching.collating import Collator
from speechpack.batching.frames import FrameBlocks, labels_frames
from speechpack.batching.loading import Loader
from speechpack.batching.normalizing import Normalize, resolve_scales
from speechpack.batching.options import Options, Order
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import keep_heap
from speechpack.core.errors import UsageError, several
from speechpack.inference.reader import BundleLike, reader_of

_OWN_KEYS = ("offsets", "reset", "stop_tokens")


class Batches(Sequence[Batch]):
    """One epoch as an immutable sequence of `Batch`, as `speechpack.batches` returns it.

    It depends on its arguments alone. `len` is exact, `batches[k:]` resumes after k steps, and it can be pickled, or
    given to `torch.utils.data.DataLoader(batches, batch_size=None)`.
    """

    def __init__(self, bundle: BundleReader, options: Options, normalize: Normalize) -> None:
        self._bundle, self._options = bundle, options
        self._names = list(options.streams or self._default_streams())
        named = [*self._names, options.sort_by, *(options.pad if isinstance(options.pad, Mapping) else ())]
        for name in (*named, *(options.one_hot if isinstance(options.one_hot, tuple) else ())):
            bundle.stream(name)
        if (options.window or options.frames or options.stop_tokens) and (taken := set(self._names) & set(_OWN_KEYS)):
            raise UsageError(f"batches: the stream {min(taken)!r} has the name of an array that this mode adds")
        if options.context and options.sort_by not in self._names:
            raise UsageError(f"batches: context stacks the frames of {options.sort_by!r}; add it to streams")
        self._scales, remarks = resolve_scales(bundle, normalize, self._names)
        self._numbers = range(len(self._items))
        if options.drop_last and not self._numbers and options.ids != ():
            remarks.append(_empty_epoch(options))
        for remark in remarks:
            warnings.warn(remark, stacklevel=3)  # at the line that called `batches`

    def _default_streams(self) -> list[str]:
        bundle, options = self._bundle, self._options
        names = [name for name, stream in bundle.streams.items() if stream.kind != "strings"]
        bundle.stream(options.sort_by)
        return [name for name in names if not options.frames or labels_frames(bundle, name, options.sort_by)]

    @cached_property
    def _items(self) -> Collator | FrameBlocks:
        bundle, options = self._bundle, self._options
        keep_heap()
        loaders = {name: Loader(bundle, name, options, self._scales.get(name)) for name in self._names}
        return (FrameBlocks if options.frames else Collator)(bundle, options, loaders)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_items"}

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Batch]:
        return (self._items[number] for number in self._numbers)

    @overload
    def __getitem__(self, key: int) -> Batch: ...
    @overload
    def __getitem__(self, key: slice) -> "Batches": ...
    def __getitem__(self, key: int | slice) -> "Batch | Batches":
        if not isinstance(key, slice):
            return self._items[self._numbers[key]]
        rest = copy.copy(self)
        vars(rest).update(vars(self), _numbers=self._numbers[key])
        return rest

    def __repr__(self) -> str:
        return f"<{len(self)} batches of {self._bundle.name}>"


def _empty_epoch(options: Options) -> str:
    size = next(name for name in ("batch_size", "max_frames", "frames") if getattr(options, name))
    ranks = f" on each of {options.world_size} ranks" if options.world_size > 1 else ""
    return (
        f"drop_last=True leaves this epoch with no batches, since its data does not fill one of "
        f"{size}={getattr(options, size)}{ranks}; lower {size}, or write drop_last=False"
    )


def batches(
    bundle: BundleLike,
    *,
    batch_size: int | None = None,
    max_frames: int | None = None,
    streams: str | Iterable[str] | None = None,
    shuffle: bool = True,
    order: Order | None = None,
    sort_by: str | None = None,
    seed: int = 0,
    epoch: int = 0,
    drop_last: bool = False,
    ids: Iterable[str] | None = None,
    sub_epochs: int = 1,
    max_total_frames: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    normalize: Normalize = False,
    time_first: bool = False,
    one_hot: bool | str | Iterable[str] = False,
    pad: float | Mapping[str, float] | None = None,
    reduction_factor: int = 1,
    stop_tokens: bool = False,
    context: int = 0,
    chunk: int | None = None,
    chunk_step: int | None = None,
    crop: int | None = None,
    bptt: int | None = None,
    overlap: int = 0,
    frames: int | None = None,
    buffer_frames: int = 100_000,
) -> Batches:
    """Plan one epoch of padded batches, for one rank. Give one of `batch_size`, `max_frames` and `frames`.

    Sizes count the rows ("frames") of the stream `sort_by`. `chunk`, `crop`, `bptt` and `frames` exclude each other.

    Args:
        bundle: An open bundle, its path, or a list of these.
        batch_size: The number of utterances in a batch.
        max_frames: Instead, a bound on the number of utterances times the longest. An utterance above it is an error.
        streams: Load only these streams.
        shuffle: False means `order="stored"`.
        order: `bucketed` (the default: similar lengths together, in other groups each epoch), `random`, `ascending`,
            `descending` or `stored`.
        sort_by: The stream that measures time. The default is the first spectral one of `streams`, else the
            waveform, else the inputs.
        seed: Another seed gives other orders and crops.
        epoch: The epoch's number. Each has a new order.
        drop_last: Drop the utterances that do not fill a batch on every rank. It warns if that leaves none.
        ids: Use only these utterances; with `shuffle=False`, in this order.
        sub_epochs: Cut an epoch into N parts. `epoch` then counts parts, and N in a row cover everything once.
        max_total_frames: End the epoch at this many frames.
        rank: This process's number, from 0.
        world_size: The number of processes. Each gets equally many batches, and each utterance is seen once. Batches
            are divided to achieve that, or it is an error.
        normalize: True normalises spectral streams by the training part's mean and std, or else by the bundle's own.
            Or a file from `stats`. Or a choice for each stream: `{"mel": True, "energy": (mean, std)}`. A constant
            dimension is only centred. It warns if True finds no spectral stream, or if a file passes over a stream.
        time_first: Give arrays as (time, batch, ...).
        one_hot: True turns all sparse streams into one-hot vectors. Or the names of some.
        pad: A value to pad with, or one for each stream. By default each has its own silence: the floor of a
            log-mel, the utterance's code of 0.0, or the pad id.
        reduction_factor: Pad the frames to a multiple of this.
        stop_tokens: Add `stop_tokens`, which is 1 from each utterance's last frame on.
        context: Put frames t-k to t+k of `sort_by` side by side, earliest first. Padding lies beyond the ends;
            `pad=0` gives RETURNN's.
        chunk: Cut each utterance into chunks of this many frames.
        chunk_step: The frames from one chunk's start to the next. The default is `chunk`.
        crop: Take one random stretch of this many frames from each utterance.
        bptt: Give each batch as consecutive chunks of this many frames. `reset` is true on the first.
        overlap: With `bptt`, begin each chunk with this many masked steps from before it.
        frames: Give blocks of this many single frames, shuffled across utterances.
        buffer_frames: With `frames`, shuffle within a buffer of this many.
    """
    source = reader_of(bundle)
    if not shuffle and order in ("random", "bucketed"):
        raise UsageError(f"batches: order={order!r} shuffles, so it cannot go with shuffle=False")
    chosen = None if streams is None else tuple(several(streams))
    options = Options(
        batch_size=batch_size,
        max_frames=max_frames,
        streams=chosen,
        order=order or ("bucketed" if shuffle else "stored"),
        sort_by=sort_by or source.main_of(chosen or ()) or source.main_stream,
        seed=seed,
        epoch=epoch,
        drop_last=drop_last,
        ids=None if ids is None else tuple(several(ids)),
        sub_epochs=sub_epochs,
        max_total_frames=max_total_frames,
        rank=rank,
        world_size=world_size,
        time_first=time_first,
        one_hot=one_hot if isinstance(one_hot, bool) else tuple(several(one_hot)),
        pad=dict(pad) if isinstance(pad, Mapping) else pad,
        reduction_factor=reduction_factor,
        stop_tokens=stop_tokens,
        context=context,
        chunk=chunk,
        chunk_step=chunk_step,
        crop=crop,
        bptt=bptt,
        overlap=overlap,
        frames=frames,
        buffer_frames=buffer_frames,
    )
    return Batches(source, options, normalize)
