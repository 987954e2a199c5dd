"""``speechpack.batches``: an epoch as an immutable sequence, which ``speechpack.prefetch`` reads ahead."""

import copy
import queue
import sys
import threading
import warnings
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Literal, NamedTuple, TypeVar, overload

from speechpack.api.bundle import BundleLike, reader_of
from speechpack.bundle.namesakes import refuse_namesakes
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import first_timed
from speechpack.core.arrays import Array, keep_heap
from speechpack.core.errors import UsageError, at_least, hint, several, some
from speechpack.storage.hdf import decoded
from speechpack.storage.remote import Access
from speechpack.training.batch import Batch
from speechpack.training.collate import REFERENCE, Collator
from speechpack.training.frames import FrameBlocks, labels_frames
from speechpack.training.normalize import Normalize, resolve_scales
from speechpack.training.options import Options, Order
from speechpack.training.source import Loader, Source, TransformedSource, loaded_stream, stages
from speechpack.training.transform import Function, Streams, Transform, made_by


class Choice(NamedTuple):
    loaded: list[str]
    hidden: list[str]
    """Those of them that only the transforms get."""
    sort_by: str
    untouched: list[str]
    """Those of them that no transform replaces or removes."""


def _choose_stored(bundle: BundleReader, wanted: Sequence[str], sort_by: str | None, has_frames: bool) -> Choice:
    sort_by = sort_by or bundle.main_of(wanted) or bundle.main_stream
    for name in (*wanted, sort_by):
        bundle.stream(name)
    names = [name for name, stream in bundle.streams.items() if stream.kind != "strings"]
    names = list(wanted) or [name for name in names if not has_frames or labels_frames(bundle, name, sort_by)]
    return Choice(names, [], sort_by, names)


def _refuse_idle(transforms: Sequence[Function], found: Sequence[Streams], hidden: Collection[str]) -> None:
    """Refuse a transform whose work no batch would show. ``found`` has the streams before each, and after the last."""
    for number, transform in enumerate(transforms):
        if not isinstance(transform, Transform) or not all(isinstance(own, Transform) for own in transforms):
            return
        changed = set(transform.made or transform.targets(found[number]))
        for later, before, after in zip(
            transforms[number + 1 :], found[number + 1 :], found[number + 2 :], strict=False
        ):
            assert isinstance(later, Transform)
            is_passed_on = later.made and later.targets(before)[0] in changed and not later.undoes(transform)
            changed = (changed & after.keys()) - later.made.keys() | (later.made.keys() if is_passed_on else set())
        if not changed.difference(hidden):
            raise UsageError(
                f"batches: {type(transform).__name__} would do nothing where it stands, since what it changes is "
                "replaced or not in the batches; put transforms of sound before Features, and others after it. A "
                "recipe's audio.normalize undoes any Gain"
            )


def _choose_transformed(
    bundle: BundleReader, wanted: Sequence[str], sort_by: str | None, transforms: Sequence[Function]
) -> Choice:
    """``wanted`` may name streams that the transforms make. The waveform is then loaded for them."""
    made = made_by(transforms)
    for name in (*wanted, *filter(None, [sort_by])):
        if name not in bundle.streams and name not in made:
            raise UsageError(f"batches: there is no stream {name!r}; {hint(name, [*made, *bundle.streams])}")
    loaded = [name for name in wanted if name in bundle.streams]
    loaded = loaded if wanted else [name for name, stream in bundle.streams.items() if stream.kind != "strings"]
    needed = [bundle.own_waveform if made else None, sort_by]
    hidden = [name for name in dict.fromkeys(needed) if name in bundle.streams and name not in loaded and name]

    def stages_of(names: list[str]) -> list[Streams]:
        return stages({name: loaded_stream(bundle, name) for name in bundle.streams if name in names}, transforms)

    sort_by = sort_by or first_timed(stages_of(loaded + hidden)[-1])
    if not sort_by:
        sort_by = bundle.main_stream
        hidden += [] if sort_by in loaded else [sort_by]
    streams = (found := stages_of(loaded + hidden))[-1]
    for name in (*wanted, *made, sort_by):
        if name not in streams:
            raise UsageError(
                f"batches: after Speed, Gain, Noise, Reverb, or Features with other frames or another level, {name!r} "
                "no longer fits the sound; make it with Features after them, or do not ask for it"
            )
    _refuse_idle(transforms, found, [name for name in hidden if name not in made])
    loaded = [name for name in bundle.streams if name in (*loaded, *hidden)]
    return Choice(loaded, hidden, sort_by, [name for name in loaded if name in streams and name not in made])


def _refuse_window_in_samples(bundle: BundleReader, choice: Choice, window: int) -> None:
    """Where transforms take the spectra away, the waveform measures time. A size that was meant in frames is tiny."""
    stored, now = bundle.main_of(choice.loaded), bundle.streams.get(choice.sort_by)
    least = _LEAST_WINDOW_S * (now.frame_rate or 0) if now and now.sound else 0
    if stored and bundle.streams[stored].spectral and window < least:
        raise UsageError(
            f"batches: after these transforms {stored!r} no longer fits the sound, so a window of {window} would "
            f"count samples, not frames; put Features after them, or write sort_by={choice.sort_by!r}"
        )


_LEAST_WINDOW_S = 0.05
_OWN_KEYS = ("offsets", "reset", "stop_tokens")
_ONLY_STORED = "normalize does not apply to what Features makes, so put Normalize() or a transform of your own after it"


class Batches(Sequence[Batch]):
    """One epoch as an immutable sequence of `Batch`, as `speechpack.batches` returns it.

    It depends on its arguments alone. `len` is exact, `batches[k:]` resumes after k steps, and it can be pickled, or
    given to `torch.utils.data.DataLoader(batches, batch_size=None)`.
    """

    def __init__(self, bundle: BundleReader, options: Options, choice: Choice, normalize: Normalize) -> None:
        self._bundle, self._options, self._choice = bundle, options, choice
        self._check_names()
        if options.reference or any(bundle.streams[name].kind == "speaker" for name in choice.loaded):
            refuse_namesakes(bundle)
        made = made_by(options.transform)
        is_file = isinstance(normalize, str | PathLike)
        if (made and (is_file or normalize is True)) or (isinstance(normalize, Mapping) and normalize.keys() & made):
            raise UsageError(f"batches: {_ONLY_STORED}; to normalise others, name them, as in {{'mel': FILE}}")
        self._scales, remarks = resolve_scales(bundle, normalize, choice.untouched)
        self._numbers = range(len(self._items))
        if options.drop_last and not self._numbers and options.ids != ():
            raise UsageError(f"batches: {_empty_epoch(options)}")
        for remark in (*remarks, *self._remarks()):
            warnings.warn(remark, stacklevel=3)  # at the line that called `batches`

    def _check_names(self) -> None:
        bundle, options, made = self._bundle, self._options, made_by(self._options.transform)
        names = [*made, *self._choice.loaded]
        if all(isinstance(transform, Transform) for transform in options.transform):  # else any name may appear
            padded = options.pad if isinstance(options.pad, Mapping) else ()
            for name in {*padded, *(options.one_hot if isinstance(options.one_hot, tuple) else ())} - {*made}:
                bundle.stream(name)
        if unknown := options.pad_to.keys() - {*names, options.sort_by}:
            raise UsageError(f"batches: pad_to names no stream of these batches; {hint(min(unknown), names)}")
        added = _OWN_KEYS if options.window or options.frames or options.stop_tokens else ()
        if taken := set(names) & {*added, *(REFERENCE + name for name in names if options.reference)}:
            raise UsageError(f"batches: the stream {min(taken)!r} has the name of an array that this mode adds")
        if options.context and options.sort_by not in names:
            raise UsageError(f"batches: context stacks the frames of {options.sort_by!r}; add it to streams")
        if options.transcripts and not bundle.has_column("transcript"):
            raise UsageError(f"batches: {bundle.name} has no transcripts")

    def _remarks(self) -> Iterator[str]:
        items, transforms = self._items, self._options.transform
        if self._options.order not in ("shards", "stored") and _outgrows_cache(self._bundle):
            yield f"{self._bundle.name} is larger than its cache, so this order fetches shards many times; use 'shards'"
        for number, transform in enumerate(transforms):
            yield from transform.remarks(transforms[:number]) if isinstance(transform, Transform) else ()
        for name, loader in items.source.loaders.items() if isinstance(items, Collator) else ():
            is_packed_without = loader.has_tail and not loader.has_tails and name in self._choice.untouched
            if is_packed_without and not (self._bundle.recipe or {})["audio"]["length"]:
                yield f"pad_to: the last frames of {name!r} are not exact; `speechpack update` adds what they need"
        if isinstance(items, Collator) and len(items.plan.too_long):
            yield f"skip_long leaves out {self._counted(items.plan.too_long)}"
        if isinstance(items, Collator) and items.references and len(items.references.alone):
            yield f"reference leaves out {self._counted(items.references.alone)}, whose speaker has no other sound"

    def _counted(self, indices: Array) -> str:
        return f"{len(indices)} of {len(self._bundle)} utterances ({some(decoded(self._bundle.tags[indices]), 3)})"

    @cached_property
    def _items(self) -> Collator | FrameBlocks:
        bundle, options, choice = self._bundle, self._options, self._choice
        keep_heap()
        loaders = {name: Loader(bundle, name, options, self._scales.get(name)) for name in choice.loaded}
        if options.frames:
            return FrameBlocks(bundle, options, loaders)
        if options.transform:
            return Collator(TransformedSource(bundle, options, loaders, choice.hidden), options)
        return Collator(Source(bundle, options, loaders), options)

    @property
    def left_out(self) -> list[str]:
        """The ids that `skip_long` or `reference` leave out of this epoch, on all ranks together."""
        items = self._items
        return decoded(self._bundle.tags[items.plan.left_out]) if isinstance(items, Collator) else []

    def loader(self, **options: Any) -> Any:
        """A torch `DataLoader` of all epochs from this one on, for Lightning, the Hugging Face Trainer or your loop.

        Unless `world_size` was given, it takes the rank and the number of ranks from `torch.distributed`. Its
        `set_epoch`, which those trainers call, moves it on. Trainers need one length for all epochs, so where the
        number of batches varies, some are halved. If `drop_last` keeps them whole, a few more are dropped instead. An
        epoch that is still short of that length repeats its first batches.

        Args:
            options: The `DataLoader`'s own, such as `num_workers`, `pin_memory` and `collate_fn`.
        """
        from speechpack.training.torch_loader import new_loader

        if self._numbers != range(len(self._items)):
            raise UsageError("a loader runs whole epochs; give a slice to DataLoader(batches, batch_size=None)")
        return new_loader(self._changed, self._options, len(self._bundle), options)

    def _changed(self, **options: Any) -> "Batches":
        other = copy.copy(self)
        other._options = replace(self._options, **options)
        other._numbers = range(len(other._items))
        return other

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


def _outgrows_cache(bundle: BundleReader) -> bool:
    if not any(file.hdf.is_remote for file in bundle.files):  # this tells the sizes that an old index lacks
        return False
    remote = [hdf for part in bundle.parts for hdf in part.files.with_targets() if hdf.is_remote]
    return sum(hdf.size for hdf in remote) > min(hdf.room for hdf in remote)


def _usual_order(bundle: BundleReader, balances_ranks: bool) -> Order:
    return "shards" if _outgrows_cache(bundle) and not balances_ranks else "bucketed"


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
    world_size: int | None = None,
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
    max_batch_size: int | None = None,
    skip_long: bool = False,
    balance_ranks: bool = False,
    pad_to: int | Mapping[str, int] | None = None,
    transcripts: bool = False,
    columns: str | Iterable[str] = (),
    reference: Literal["speaker"] | None = None,
    transform: Function | Iterable[Function] | None = None,
) -> Batches:
    """Plan one epoch of padded batches, for one rank. Give one of `batch_size`, `max_frames` and `frames`.

    Sizes count the rows ("frames") of the stream `sort_by`. `chunk`, `crop`, `bptt` and `frames` exclude each other.

    Args:
        bundle: An open bundle, its path or URL, or a list of these.
        batch_size: The number of utterances in a batch.
        max_frames: Instead, a bound on the number of utterances times the longest. An utterance above it is an error.
        streams: Load only these streams. Those that `Features` makes may be named too.
        shuffle: False means `order="stored"`.
        order: `bucketed` (the default: similar lengths together, in other groups each epoch), `random`, `ascending`,
            `descending`, `stored`, or [`shards`](remote.md#the-order-of-shards): bucketed within a few shards at a
            time, which is the default for a URL that is larger than its cache.
        sort_by: The stream that measures time. The default is the first spectral one of `streams`, else the
            waveform, else the inputs.
        seed: Another seed gives other orders and crops.
        epoch: The epoch's number. Each has a new order.
        drop_last: Drop the utterances that do not fill a batch on every rank. It is an error if that leaves none.
        ids: Use only these utterances; with `shuffle=False`, in this order.
        sub_epochs: Cut an epoch into N parts. `epoch` then counts parts, and N in a row cover everything once.
        max_total_frames: End the epoch at this many frames.
        rank: This process's number, from 0.
        world_size: The number of processes, by default 1. Each gets equally many batches, and each utterance is seen
            once. Batches are divided to achieve that, or it is an error.
        normalize: True normalises spectral streams and pitch by the training part's mean and std, or by the bundle's
            own if it has none. A held-out part that lacks them is refused. Or a file from `stats`. Or a choice for
            each stream: `{"mel": True, "energy": (mean, std)}`. A constant dimension is only centred. It is an
            error if True finds no spectral stream, or if a file lacks one.
        time_first: Give arrays as (time, batch, ...).
        one_hot: True turns all streams of one id a row into one-hot vectors. Or the names of some.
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
        max_batch_size: With `max_frames`, the most utterances in a batch.
        skip_long: Leave out the utterances that are above `max_frames` or `pad_to`. It warns with their count.
        balance_ranks: Give all ranks batches of like lengths in each step, so that none waits for another.
        pad_to: Pad `sort_by` to this many frames, or each of some streams to its own number. Features with a `top`,
            such as Whisper's, are then those of the sound with silence after it.
        transcripts: Add `batch.transcripts`.
        columns: Add `batch.columns[NAME]` for some of the names that `where` knows, such as `language` or `duration`.
            They are the stored ones, whatever transforms do.
            A table's cells are strings, and an utterance that lacks a value has None.
        reference: `"speaker"` adds, for each row, another whole utterance of its speaker: the arrays `reference_NAME`,
            and `batch.reference_ids`. An utterance whose speaker has no other is left out, with a warning.
        transform: What to do to each utterance before padding, in order: those of `speechpack.transforms`, or any
            picklable `f(arrays, rng)` that returns a dict of arrays.
    """
    source = reader_of(bundle, Access())
    if not shuffle and order in ("random", "bucketed", "shards"):
        raise UsageError(f"batches: order={order!r} shuffles, so it cannot go with shuffle=False")
    wanted = [] if streams is None else several(streams)
    transforms = tuple(transform) if isinstance(transform, Iterable) else () if transform is None else (transform,)
    if transforms:
        choice = _choose_transformed(source, wanted, sort_by, transforms)
        if (window := crop or chunk or bptt) and not sort_by:
            _refuse_window_in_samples(source, choice, window)
    else:
        choice = _choose_stored(source, wanted, sort_by, bool(frames))
    options = Options(
        batch_size=batch_size,
        max_frames=max_frames,
        order=order or (_usual_order(source, balance_ranks) if shuffle else "stored"),
        sort_by=choice.sort_by,
        seed=seed,
        epoch=epoch,
        drop_last=drop_last,
        ids=None if ids is None else tuple(several(ids)),
        sub_epochs=sub_epochs,
        max_total_frames=max_total_frames,
        rank=rank,
        world_size=1 if world_size is None else world_size,
        has_ranks=world_size is not None,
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
        max_batch_size=max_batch_size,
        skip_long=skip_long,
        balance_ranks=balance_ranks,
        pad_to=dict(pad_to) if isinstance(pad_to, Mapping) else {} if pad_to is None else {choice.sort_by: pad_to},
        transcripts=transcripts,
        columns=tuple(several(columns)),
        reference=reference,
        transform=transforms,
    )
    return Batches(source, options, choice, normalize)


T = TypeVar("T")


def prefetch(batches: Iterable[T], depth: int = 2) -> Generator[T, None, None]:
    """Yield the same items, while a thread reads ahead.

    The thread's errors are raised here, and it ends when this generator is closed or dropped.

    Args:
        batches: Any iterable, such as the result of `speechpack.batches`.
        depth: The most items to read ahead.
    """
    at_least(1, depth=depth)
    return _prefetched(batches, depth)


def _prefetched(batches: Iterable[T], depth: int) -> Generator[T, None, None]:
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room, stopped = threading.Semaphore(depth), threading.Event()

    def read() -> None:
        try:
            items = iter(batches)
            while room.acquire() and not stopped.is_set():
                ready.put((next(items), None))
        except BaseException as error:  # the end of the items, too
            ready.put((None, error))

    thread = threading.Thread(target=read, name="speechpack-prefetch", daemon=True)
    thread.start()
    try:
        while True:
            item, error = ready.get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            room.release()
            yield item
    finally:
        stopped.set()
        room.release()
        if thread is not threading.current_thread() and not sys.is_finalizing():
            thread.join()
