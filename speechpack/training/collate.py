"""Turns the planned rows into a batch."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from speechpack.bundle.groups import numbered
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import CRC, SEGMENT_COLUMNS, StreamInfo
from speechpack.bundle.selection import Columns
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, hint
from speechpack.storage.hdf import decoded
from speechpack.training import order
from speechpack.training.batch import Batch, Padding, new_batch
from speechpack.training.options import Options
from speechpack.training.order import Uses
from speechpack.training.plan import Plan, fitting
from speechpack.training.source import BatchStreams, Source
from speechpack.training.stretches import Stretches


class _Others:
    """For each utterance, those of a pool that have its owner and another sound."""

    def __init__(self, owners: Array, sounds: Array, pool: Array) -> None:
        self._count = len(owners)
        self._lowest_keys = owners * self._count
        self._own_keys = self._lowest_keys + sounds
        self._pool = pool[np.argsort(self._own_keys[pool], kind="stable")]
        self._keys = self._own_keys[self._pool]
        first, own, after, stop = self._places(np.arange(self._count))
        self.exist = stop - first > after - own

    def _places(self, utterances: Array) -> Array:
        """Where those of each one's owner begin in the pool, those with its own sound begin and end, and all end."""
        lowest, own = self._lowest_keys[utterances], self._own_keys[utterances]
        return np.searchsorted(self._keys, [lowest, own, own + 1, lowest + self._count])

    def draw(self, utterances: Array, uniform: Array) -> Array:
        first, own, after, stop = self._places(utterances)
        steps = (uniform * (stop - first - (after - own))).astype(np.int64)
        return np.asarray(self._pool[first + (after - first + steps) % (stop - first)])


class References:
    """They come from the utterances that ``ids`` allows, and that are not too long."""

    def __init__(self, source: Source, options: Options) -> None:
        bundle, self._draws = source.bundle, source.draws
        bundle.load_columns(["speaker", "samples_digest", f"{CRC}/{bundle.main_stream}", *SEGMENT_COLUMNS])
        if (speakers := bundle.texts("speaker")) is None:
            raise UsageError(f"batches: reference='speaker' needs speakers, and {bundle.name} has none")
        numbers: dict[str | int, int] = {}  # an unknown speaker is nobody else
        named = (numbers.setdefault(speaker or index, len(numbers)) for index, speaker in enumerate(speakers))
        owners, allowed = np.fromiter(named, np.int64, len(bundle)), order.chosen(bundle, options)
        pool = allowed[fitting(source, Uses.once(allowed), options)] if options.skip_long else allowed
        digests = bundle.numbers("samples_digest")  # a copy of an utterance's sound is no other utterance
        sounds = np.arange(len(bundle)) if digests is None else numbered(bytes(own).rstrip(b"\0") for own in digests)
        if digests is not None:
            sounds = _with_copies(bundle, sounds, pool)
        self._near = self._anywhere = _Others(owners, sounds, pool)
        if options.order == "shards":  # those of the same stretch are being read anyway
            in_stretch = np.unique(Stretches(bundle).numbers * len(bundle) + owners, return_inverse=True)[1]
            self._near = _Others(in_stretch, sounds, pool)
        self.exist = self._anywhere.exist
        """For each utterance of the bundle, whether another can be its reference."""
        self.alone = pool[~self.exist[pool]]
        if len(pool) and len(self.alone) == len(pool):
            raise UsageError(
                f"batches: reference='speaker' needs two utterances of one speaker, and among those of {bundle.name} "
                "that are used, none has another; add more, or leave `reference` out"
            )

    def of(self, uses: Uses) -> Uses:
        uniform, are_near = self._draws.uniform(uses, "reference"), self._near.exist[uses.utterances]
        others = self._anywhere.draw(uses.utterances, uniform)
        others[are_near] = self._near.draw(uses.utterances[are_near], uniform[are_near])
        return Uses.once(others)


def _with_copies(bundle: BundleReader, sounds: Array, pool: Array) -> Array:
    """These groups, joined where stored rows are equal, or a segment of the pool lies almost wholly within another."""
    from speechpack.bundle.shared_sound import Joined, overlaps

    groups, used = Joined(sounds), np.unique(pool)
    main = bundle.main_stream
    if main in (bundle.recipe or {}).get("streams", ()) and (checksums := bundle.numbers(f"{CRC}/{main}")) is not None:
        keys = checksums.astype(np.uint64) << np.uint64(32) | bundle.lengths[main].astype(np.uint64)
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        for index in np.flatnonzero(firsts[inverse] != np.arange(len(keys))).tolist():
            groups.join(index, firsts.item(inverse.item(index)))
    for overlap in overlaps(bundle if len(used) == len(bundle) else bundle.select(used)) if len(used) else ():
        if overlap.share >= _SAME_STRETCH:
            groups.join(used.item(overlap.longer), used.item(overlap.shorter))
    return groups.firsts()


_SAME_STRETCH = 0.9
REFERENCE = "reference_"
_SLACK_FRAMES = 3  # tools differ by so many in how they frame the ends


def rows_per_frame(stream: StreamInfo, lengths: Array, main: StreamInfo, frames: Array) -> Fraction | None:
    """How a stream keeps step with the main one, if it follows time at all."""
    if stream is main or (not stream.is_sequence and np.array_equal(lengths, frames)):
        return Fraction(1)
    if stream.frame_rate and main.frame_rate:
        return Fraction(stream.frame_rate / main.frame_rate).limit_denominator(1 << 17)
    if stream.is_sequence:
        return None
    if np.abs(lengths - frames).max() <= _SLACK_FRAMES:
        return Fraction(1)
    multiple = int(lengths[0] // max(frames[0], 1))  # another tool's waveform shows its hop by its lengths alone
    return Fraction(multiple) if multiple and np.array_equal(lengths, frames * multiple) else None


def _starts_early(source: Source, name: str) -> bool:
    recipes = [source.bundle.recipe, *(getattr(own, "recipe", None) for own in source.options.transform)]
    found = [own["streams"][name] for own in recipes if isinstance(own, dict) and name in own["streams"]]
    return bool(found and "win" in found[-1] and found[-1]["pad"][0] > found[-1]["win"])


def _ratios(source: Source, options: Options) -> dict[str, Fraction]:
    everyone, main = Uses.once(np.arange(len(source.bundle))), options.sort_by
    frames, ratios = source.planned_lengths(main, everyone), {}
    for name, stream in source.streams.items():
        if name in source.hidden and name != main:
            continue
        if ratio := rows_per_frame(stream, source.planned_lengths(name, everyone), source.streams[main], frames):
            ratios[name] = ratio
            if options.window and name != main and _starts_early(source, name) != _starts_early(source, main):
                raise UsageError(
                    f"batches: {name!r} and {main!r} begin at different times, because of the recipe's `pad`, so "
                    "windows cannot cut them in step; leave one out of streams"
                )
            sizes = (options.window, options.overlap, options.chunk_step)
            if options.window and any((size or 0) * ratio % 1 for size in sizes):
                raise UsageError(
                    f"batches: a row of {name!r} spans {1 / ratio} of {main!r}, so it cannot follow these windows; "
                    f"make their sizes multiples of that, count in sort_by={name!r}, or leave it out of streams"
                )
    return ratios


class Collator:
    """Batches whose rows are utterances, or windows of them."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.options, ratios = source, options, _ratios(source, options)
        self.references = References(source, options) if options.reference else None
        self._columns = Columns(source.bundle, options.columns)
        if self._columns.unknown:
            name = next(iter(self._columns.unknown))
            raise UsageError(f"batches: there is no column {name!r}; {hint(name, self._columns.all_names())}")
        usable = self.references.exist if self.references else np.ones(len(source.bundle), bool)
        self.plan = Plan(source, options, math.lcm(*(ratio.denominator for ratio in ratios.values())), usable)
        window = options.window and options.window + options.overlap
        fixed = {prefix + name: length for name, length in options.pad_to.items() for prefix in ("", REFERENCE)}
        self.padding = Padding(options.sort_by, ratios, options.reduction_factor, window, options.time_first, fixed)

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, number: int) -> Batch:
        options, bundle, (uses, offsets) = self.options, self.source.bundle, self.plan[number]
        rows, padding = self.source.rows(uses), self.padding
        if options.transform:
            padding = self._checked(rows, uses)
        arrays = self._padded(rows, padding, offsets, options.stop_tokens)
        if options.window:
            arrays["offsets"] = offsets
        if options.bptt:
            arrays["reset"] = np.array(not offsets[0])
        lists: dict[str, Any] = {"ids": decoded(bundle.tags[uses.utterances])}
        if options.transcripts:
            lists["transcripts"] = [bundle.text_of("transcript", index) for index in uses.utterances.tolist()]
        if options.columns:
            lists["columns"] = self._columns.of(uses.utterances)
        if self.references:
            others = self.references.of(uses)
            whole = padding._replace(ratios={}, window=None)
            padded = self._padded(self.source.rows(others), whole, offsets, stop_tokens=False)
            arrays |= {REFERENCE + key: values for key, values in padded.items()}
            lists["reference_ids"] = decoded(bundle.tags[others.utterances])
        return new_batch(arrays, padding, **lists)

    def _checked(self, rows: BatchStreams, uses: Uses) -> Padding:
        """Refuse lengths that the plan did not foresee. A new array with the lengths of a stream is cut as that is."""
        options, main = self.options, self.options.sort_by
        frames = rows.lengths[main]
        if options.window and not np.array_equal(frames, self.source.planned_lengths(main, uses)):
            raise UsageError(
                f"batches: a transform or a recipe's trimming has changed the length of {main!r}, so the planned "
                "windows do not fit; use Speed for that, or cut the windows in a transform of your own"
            )
        limits = dict(options.pad_to)
        if options.max_frames and not options.window:
            most = options.max_frames // len(frames)
            limits.setdefault(main, most - most % options.reduction_factor)
        for name, limit in limits.items():
            if name in rows.lengths and rows.lengths[name].max() > limit:
                raise UsageError(
                    f"batches: a transform has made {name!r} longer than max_frames or pad_to allow; only Speed and "
                    "Features, placed in the list itself, can be planned for. Use batch_size, or do not lengthen it"
                )
        ratios = {
            name: ratio
            for name in rows.lengths.keys() - self.source.streams.keys()
            for like, ratio in self.padding.ratios.items()
            if np.array_equal(rows.lengths[name], self.source.planned_lengths(like, uses))
        }
        for name in rows.lengths.keys() - self.source.streams.keys() - ratios.keys() if options.window else ():
            self._refuse_outdated_copy(name, rows.lengths[name], uses)
        return self.padding._replace(ratios={**self.padding.ratios, **ratios})

    def _refuse_outdated_copy(self, name: str, lengths: Array, uses: Uses) -> None:
        for stored, loader in self.source.loaders.items():
            if loader.stream.frame_rate and np.array_equal(lengths, loader.bundle.lengths[stored][uses.utterances]):
                raise UsageError(
                    f"batches: {name!r} has the length of the stored {stored!r}, which a later transform has changed, "
                    "so windows cannot cut it in step; make it after Speed, and use Features that do not replace that"
                )

    def _laid_out(self, values: Array) -> Array:
        return np.ascontiguousarray(values.swapaxes(0, 1)) if self.options.time_first else values

    def _padded(self, rows: BatchStreams, padding: Padding, offsets: Array, stop_tokens: bool) -> dict[str, Array]:
        """Each stream with its mask and lengths."""
        spans = {
            name: self._span(own, padding.window and padding.ratios.get(name), offsets)
            for name, own in rows.lengths.items()
        }
        widths = padding.widths({name: int(lengths.max()) for name, (_, _, lengths) in spans.items()})
        timed, arrays = {}, {}
        for name, form in rows.forms.items():
            starts, overlap, lengths = spans[name]
            steps = np.arange(widths[name], dtype=np.min_scalar_type(widths[name]))
            mask = steps < (lengths + overlap).astype(steps.dtype)[:, None]  # a narrow type compares faster
            values = _load(rows, name, starts - overlap, starts + lengths, mask)
            mask[:, :overlap] = False  # context is never a target
            timed[name], timed[f"{name}_mask"] = self._laid_out(form.finish(values)), self._laid_out(mask)
            arrays[f"{name}_lengths"] = lengths
        if stop_tokens:
            last = rows.lengths[padding.main] - 1 - offsets + self.options.overlap
            timed["stop_tokens"] = self._laid_out((np.arange(widths[padding.main]) >= last[:, None]).astype(np.float32))
        return timed | arrays | rows.constants

    def _span(self, lengths: Array, ratio: Fraction | int | None, offsets: Array) -> tuple[Array, int, Array]:
        """Where each row's own steps start, how many steps of overlap come before them, and their count."""
        options = self.options
        if not options.window or not ratio:
            return np.zeros_like(lengths), 0, lengths
        starts = offsets * ratio.numerator // ratio.denominator
        return starts, int(options.overlap * ratio), np.clip(lengths - starts, 0, int(options.window * ratio))


def _load(rows: BatchStreams, name: str, starts: Array, stops: Array, filled: Array) -> Array:
    """Load rows, each step with its context side by side, earliest first."""
    context, width = rows.forms[name].context, filled.shape[1]
    values = rows.load(name, starts - context, stops + context, width + 2 * context)
    if not context:
        return values
    stacked = values[:, np.arange(width)[:, None] + np.arange(2 * context + 1)]
    silence = rows.load(name, stops, stops, 1)
    stacked = np.where(filled.reshape(*filled.shape, *(1,) * (stacked.ndim - 2)), stacked, silence[:, None])
    return stacked.reshape(len(filled), width, -1)
