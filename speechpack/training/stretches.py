"""For ``order="shards"``: the stretches of files through which an epoch goes, and reading them ahead."""

from collections.abc import Sequence

import numpy as np

from speechpack.bundle.files import BundleFile
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array, boundaries, joined
from speechpack.storage import system
from speechpack.training.options import Options

_STRETCH_BYTES = 1 << 28
_MOST_MIXED = 4  # stretches whose utterances are shuffled together
_LEAST_GROUPS = 8  # for each rank, since two ranks both read the group at which they meet
_MOST_SHARERS = 8  # ranks on one machine
_GAP_BYTES = 1 << 16  # reading over a gap of this size costs less than another request
_SHARDS = 6  # the seed of their order


class Stretches:
    """Each shard is one stretch, or several of equally many utterances if it is large."""

    def __init__(self, bundle: BundleReader) -> None:
        known: dict[BundleFile, int] = {}
        file_numbers, positions = [], []
        for part in bundle.parts:
            files, numbers, own = part.files.holders()
            table = np.array([known.setdefault(file, len(known)) for file in files], np.int32)
            file_numbers.append(table[part.take(numbers)])
            positions.append(part.take(own))
        self.files, self.positions = list(known), joined(positions)
        counts = np.array([max(1, -(-file.hdf.size // _STRETCH_BYTES)) for file in self.files])
        self.file_numbers = np.arange(len(counts)).repeat(counts)
        """For each stretch."""
        numbers, sizes = joined(file_numbers), np.array(list(map(len, self.files)))
        self.numbers = boundaries(counts)[numbers] + self.positions * counts[numbers] // sizes[numbers]
        """For each utterance, its stretch."""

    def groups(self, utterances: Array, options: Options) -> Array:
        """For each utterance, the turn of its group of stretches. Those of one file follow each other."""
        random = options.random(_SHARDS, epoch=options.whole_epoch)
        used = random.permutation(np.unique(self.numbers[utterances]))
        used = used[np.argsort(random.permutation(len(self.files))[self.file_numbers[used]], kind="stable")]
        turns = np.zeros(len(self.file_numbers), np.int64)
        turns[used] = np.arange(len(used)) // np.clip(len(used) // (_LEAST_GROUPS * options.world_size), 1, _MOST_MIXED)
        return np.asarray(turns[self.numbers[utterances]])


class ReadAhead:
    """Has the stretches read that one rank's batches need now, and those that they need next."""

    def __init__(self, stretches: Stretches, utterances: Array, steps: Array, names: Sequence[str], ranks: int) -> None:
        """The ``utterances`` are in the order of the ``steps`` at which they are needed."""
        self._stretches, self._utterances, self._names = stretches, utterances, names
        self._share = 1 / min(ranks, _MOST_SHARERS)
        self._numbers = stretches.numbers[utterances]
        used, firsts = np.unique(self._numbers, return_index=True)
        lasts = len(steps) - 1 - np.unique(self._numbers[::-1], return_index=True)[1]
        order = np.argsort(firsts)
        self._used, self._first_steps, self._last_steps = used[order], steps[firsts[order]], steps[lasts[order]]
        self._asked: set[int] = set()

    def at(self, step: int) -> None:
        begun = int(np.searchsorted(self._first_steps, step, "right"))
        needed = self._used[:begun][self._last_steps[:begun] >= step].tolist()
        wanted = [*needed, *self._used[begun : begun + len(needed)].tolist()]
        files = [self._stretches.files[self._stretches.file_numbers[number]] for number in wanted]
        for number, file in zip(wanted, files, strict=True):
            if number not in self._asked and not file.hdf.is_remote:
                self._read(number, file)
        self._asked = set(wanted)
        remote = list(dict.fromkeys(file.hdf for file in files if file.hdf.is_remote))
        sizes = np.cumsum([hdf.size for hdf in remote])
        fitting = [hdf for hdf, size in zip(remote, sizes, strict=True) if size <= hdf.room * self._share]
        while fitting:
            fitting = fitting[0].fetch_ahead(fitting)

    def _read(self, number: int, file: BundleFile) -> None:
        positions = np.unique(self._stretches.positions[self._utterances[self._numbers == number]])
        descriptor = file.hdf.descriptor()
        for starts, stops in filter(None, (file.opened().extents(name, positions) for name in self._names)):
            breaks = np.flatnonzero(starts[1:] - stops[:-1] > _GAP_BYTES)
            starts, stops = starts[np.r_[0, breaks + 1]], stops[np.r_[breaks, -1]]
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                system.read_ahead(descriptor.number, start, stop)
