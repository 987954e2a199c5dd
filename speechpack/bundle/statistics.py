"""A bundle's moments and counts: the stored ones, or else measured from its rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypedDict

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.splits import split_names, training_names
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.core.limits import MAX_CLASSES
from speechpack.features.moments import Moments, merged


def _blocks(bundle: BundleReader, name: str, indices: Iterable[int]) -> Iterator[Array]:
    return (block for index in indices for block in bundle.blocks(name, index))


def moments_of(bundle: BundleReader, name: str, indices: Iterable[int] | None = None) -> Moments:
    stream = bundle.streams[name]
    if indices is None and (stored := bundle.stored_moments(name)):
        return stored
    return measure_blocks(_blocks(bundle, name, range(len(bundle)) if indices is None else indices), stream)


def moments_of_training(bundle: BundleReader, name: str) -> Moments:
    """Those of the training utterances in its files, whether they are selected or not."""
    whole, trained = bundle.unselected(), training_names(bundle)
    indices = [index for index, split in enumerate(split_names(whole)) if split in trained or not split]
    return moments_of(whole, name, None if len(indices) == len(whole) else indices)


def _counts_of(bundle: BundleReader, name: str, indices: Iterable[int] | None = None) -> Array:
    """How often each id of a sparse stream occurs."""
    if indices is None and bundle.is_whole and not any(name in part.label_tables for part in bundle.parts):
        total = np.zeros(bundle.streams[name].dim, np.int64)
        for file in bundle.files:
            if (counts := file.label_counts(name)) is None or counts.shape != total.shape:
                break
            total += counts
        else:
            return total
    blocks = _blocks(bundle, name, range(len(bundle)) if indices is None else indices)
    return count_labels(blocks, bundle.streams[name].dim)


def symbol_counts(bundle: BundleReader, name: str, indices: Iterable[int] | None = None) -> dict[str, int]:
    return by_symbol(_counts_of(bundle, name, indices), bundle.streams[name])


def by_symbol(counts: Array, stream: StreamInfo) -> dict[str, int]:
    """The counts of the symbols that occur, most frequent first."""
    labels = stream.labels or []
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    return {labels[id] if len(labels) == len(counts) else str(id): int(counts[id]) for id in order}


def by_speaker(bundle: BundleReader, purpose: str) -> dict[str, list[int]]:
    """Each speaker's utterances. Those whose speaker is unknown are under the empty name."""
    speakers = bundle.texts("speaker")
    if speakers is None:
        raise SpeechpackError(f"{purpose} needs speakers, and {bundle.name} has none")
    groups = defaultdict(list)
    for index, speaker in enumerate(speakers):
        groups[speaker].append(index)
    return dict(sorted(groups.items()))


class DurationsReport(TypedDict):
    """The lengths of utterances, in seconds.

    Attributes:
        total_s: Of all together.
        min_s: Of the shortest.
        median_s: The median.
        mean_s: The mean.
        max_s: Of the longest.
    """

    total_s: float
    min_s: float
    median_s: float
    mean_s: float
    max_s: float


def summarise_durations(seconds: Array) -> DurationsReport:
    return {
        "total_s": float(seconds.sum()),
        "min_s": float(seconds.min()),
        "median_s": float(np.median(seconds)),
        "mean_s": float(seconds.mean()),
        "max_s": float(seconds.max()),
    }


def count_labels(blocks: Iterable[Array], classes: int) -> Array:
    """How often each id occurs. Negative ids, which some tools use for "none", are not counted."""
    counts = np.zeros(classes, np.int64)
    for block in blocks:
        if block.max(initial=0) >= MAX_CLASSES:
            raise BundleError(f"the class id {block.max()} is over the limit of {MAX_CLASSES:,}; check the file")
        found = np.bincount((block if block.dtype.kind == "u" else block[block >= 0]).astype(np.intp))
        if len(found) > len(counts):
            counts = np.pad(counts, (0, len(found) - len(counts)))
        counts[: len(found)] += found
    return counts


def measure_blocks(blocks: Iterable[Array], stream: StreamInfo) -> Moments:
    if stream.has_gaps:
        blocks = (block[block.any(axis=1)] for block in blocks)
    return merged((Moments.of(block) for block in blocks if len(block)), stream.width)
