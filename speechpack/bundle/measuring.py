"""A bundle's moments and counts: from what it stores where it can, and from its rows where it must."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.rows import count_labels
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError
from speechpack.features.moments import Moments, merged


def _blocks(bundle: BundleReader, name: str, indices: Iterable[int]) -> Iterator[Array]:
    return (block for index in indices for block in bundle.blocks(name, index))


def moments_of(bundle: BundleReader, name: str, indices: Iterable[int] | None = None) -> Moments:
    width = bundle.streams[name].width
    if indices is None:
        stored = [part.moments(name, "moments") for part in bundle.parts]
        if all(stored):
            return merged(filter(None, stored), width)
    blocks = _blocks(bundle, name, range(len(bundle)) if indices is None else indices)
    return merged(map(Moments.of, blocks), width)


def counts_of(bundle: BundleReader, name: str, indices: Iterable[int] | None = None) -> Array:
    """How often each id of a sparse stream occurs."""
    if indices is None:
        stored = [counts for part in bundle.parts if (counts := part.label_counts(name)) is not None]
        if len(stored) == len(bundle.parts):
            total: Array = np.sum(stored, axis=0)
            return total
    blocks = _blocks(bundle, name, range(len(bundle)) if indices is None else indices)
    return count_labels(blocks, bundle.streams[name].dim)


def symbol_counts(bundle: BundleReader, name: str, indices: Iterable[int] | None = None) -> dict[str, int]:
    """The symbols that occur, most frequent first."""
    counts, labels = counts_of(bundle, name, indices), bundle.streams[name].labels or []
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


def summarise_durations(seconds: Array) -> dict[str, float]:
    figures = {"total": np.sum, "min": np.min, "median": np.median, "mean": np.mean, "max": np.max}
    return {f"{name}_s": float(figure(seconds)) for name, figure in figures.items()}  # type: ignore[operator]
