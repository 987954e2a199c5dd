"""A bundle's moments and counts: from what it stores where it can, and from its rows where it must."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from speechpack.arrays import Array
from speechpack.bundle.moments import Moments, count_labels, merged
from speechpack.bundle.reader import Bundle
from speechpack.errors import SpeechpackError


def _blocks(bundle: Bundle, name: str, indices: Iterable[int]) -> Iterator[Array]:
    return (block for index in indices for block in bundle.blocks(name, index))


def moments_of(bundle: Bundle, name: str, indices: Iterable[int] | None = None) -> Moments:
    width = bundle.streams[name].width
    if indices is None:
        stored = [part.moments(name, "moments") for part in bundle.parts]
        if all(stored):
            return merged(filter(None, stored), width)
    blocks = _blocks(bundle, name, range(len(bundle)) if indices is None else indices)
    return merged(map(Moments.of, blocks), width)


def counts_of(bundle: Bundle, name: str, indices: Iterable[int] | None = None) -> Array:
    """How often each id of a sparse stream occurs."""
    if indices is None:
        stored = [counts for part in bundle.parts if (counts := part.label_counts(name)) is not None]
        if len(stored) == len(bundle.parts):
            total: Array = np.sum(stored, axis=0)
            return total
    blocks = _blocks(bundle, name, range(len(bundle)) if indices is None else indices)
    return count_labels(blocks, bundle.streams[name].dim)


def symbol_counts(bundle: Bundle, name: str, indices: Iterable[int] | None = None) -> dict[str, int]:
    """The symbols that occur, most frequent first."""
    counts, labels = counts_of(bundle, name, indices), bundle.streams[name].labels or []
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    return {labels[id] if len(labels) == len(counts) else str(id): int(counts[id]) for id in order}


def by_speaker(bundle: Bundle, purpose: str) -> dict[str, list[int]]:
    """Each speaker's utterances. Those whose speaker is unknown are under the empty name."""
    speakers = bundle.texts("speaker")
    if speakers is None:
        raise SpeechpackError(f"{purpose} needs speakers, and {bundle.name} has none")
    groups = defaultdict(list)
    for index, speaker in enumerate(speakers):
        groups[speaker].append(index)
    return dict(sorted(groups.items()))
